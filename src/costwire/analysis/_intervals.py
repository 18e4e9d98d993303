"""Time that intervals cover, counted once."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from ._model import Interval


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Return the same time as intervals that are in order and apart."""
    joined: list[Interval] = []
    for start, end in sorted(intervals):
        if not joined or start > joined[-1][1]:
            joined.append((start, end))
        elif end > joined[-1][1]:
            joined[-1] = (joined[-1][0], end)
    return joined


def after(time: int, intervals: Iterable[Interval]) -> list[Interval]:
    return [(max(start, time), end) for start, end in intervals if end > time]


def length(intervals: Iterable[Interval]) -> int:
    return sum(end - start for start, end in intervals)


def overlap(first: Sequence[Interval], second: Sequence[Interval]) -> int:
    """The time that two unions share."""
    if first and len(second) == 1 and second[0][0] <= first[0][0] and first[-1][1] <= second[0][1]:
        return length(first)
    return length(first) + length(second) - length(union([*first, *second]))
