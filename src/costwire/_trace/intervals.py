"""Arithmetic on time intervals, in which overlapping time counts once."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, chain, compress, islice
from math import inf
from operator import gt, sub

from .model import Interval, Spans

_ALL_TIME = array("q", [-(2**63), 2**63 - 1])
_NEAR = 7  # edges


def union(intervals: Iterable[Interval]) -> list[Interval]:
    """Return intervals that cover the same time, are sorted and do not overlap."""
    return union_of_columns(*zip(*intervals))


def union_of_columns(starts: Iterable[int] = (), ends: Iterable[int] = ()) -> list[Interval]:
    """As `union`, for the starts and the ends of the intervals, each in any order."""
    starts, ends = sorted(starts), sorted(ends)
    # There is a gap wherever n intervals have ended before interval n + 1 starts.
    gaps = list(map(gt, starts[1:], ends))
    return list(zip(compress(starts, [True, *gaps]), compress(ends, [*gaps, True])))


def length(intervals: Iterable[Interval]) -> int:
    return sum([end - start for start, end in intervals])


def overlap(first: Sequence[Interval], second: Sequence[Interval]) -> int:
    """The time that two unions share."""
    if not first:
        return 0
    start, end = first[0][0], first[-1][1]
    second = second[
        max(bisect_right(second, (start, inf)) - 1, 0) : bisect_right(second, (end, inf))
    ]
    if len(second) == 1 and second[0][0] <= start and end <= second[0][1]:
        return length(first)
    return length(first) + length(second) - length(union([*first, *second]))


class TimeSet:
    """A set of instants, with `&`, `|` and `-`. It takes 16 bytes for each interval."""

    def __init__(self, edges: array[int]) -> None:
        self._edges = edges  # each interval's start and end in turn, sorted

    @classmethod
    def of(cls, *parts: Spans) -> TimeSet:
        starts = array("q", sorted(chain.from_iterable(part.starts for part in parts)))
        ends = array("q", sorted(chain.from_iterable(part.ends for part in parts)))
        gaps = bytes(map(gt, islice(starts, 1, None), ends))  # as in `union_of_columns`
        intervals = zip(compress(starts, b"\1" + gaps), compress(ends, gaps + b"\1"))
        return cls(array("q", chain.from_iterable(intervals)))

    @classmethod
    def of_intervals(cls, intervals: Iterable[Interval]) -> TimeSet:
        return cls.of(Spans(*zip(*intervals)))

    def __bool__(self) -> bool:
        return bool(self._edges)

    def __iter__(self) -> Iterator[Interval]:
        edges = iter(self._edges)
        return zip(edges, edges)

    def __contains__(self, time: int) -> bool:
        return bool(bisect_right(self._edges, time) & 1)

    def __and__(self, other: TimeSet) -> TimeSet:
        few, many = (self, other) if len(self._edges) < len(other._edges) else (other, self)
        edges, shared, last = many._edges, array("q"), 0
        size = len(edges)
        for start, end in few:
            if start < end:
                stop = last + _NEAR  # a short search is enough where the sets are of like size
                if stop >= size or edges[stop] < end:
                    stop = size
                # An odd position is inside an interval of `many`.
                first = bisect_right(edges, start, last, stop)
                last = bisect_left(edges, end, first, stop)
                if first & 1:
                    shared.append(start)
                shared += edges[first:last]
                if last & 1:
                    shared.append(end)
        return TimeSet(shared)

    def __or__(self, other: TimeSet) -> TimeSet:
        return TimeSet.of(self.spans(), other.spans()) if self and other else self or other

    def __sub__(self, other: TimeSet) -> TimeSet:
        if not other:
            return self
        return self & TimeSet(_ALL_TIME[:1] + other._edges + _ALL_TIME[1:])

    def spans(self) -> Spans:
        return Spans(self._edges[0::2], self._edges[1::2])

    def gaps(self) -> TimeSet:
        """The time between the intervals."""
        return TimeSet(self._edges[1:-1])

    def no_longer_than(self, longest: int) -> TimeSet:
        """The intervals that are this short."""
        is_short = map(longest.__ge__, self._lengths())
        return TimeSet(array("q", chain.from_iterable(compress(self, is_short))))

    def not_touching(self, times: Iterable[int]) -> TimeSet:
        """The intervals that have none of these sorted times inside them or at an end."""
        edges, kept, last = self._edges, array("q"), 0
        for time in times:
            # Rounding to even positions takes in the whole of each interval that is touched.
            kept += edges[last : bisect_left(edges, time, last) & ~1]
            last = bisect_right(edges, time, last) + 1 & ~1
        return TimeSet(kept + edges[last:])

    @cached_property
    def length(self) -> int:
        return sum(self._lengths())

    def length_within(self, start: int, end: int) -> int:
        edges, sums = self._edges, self._sums
        first, last = bisect_right(edges, start), bisect_right(edges, end)
        total = sums[last >> 1] - sums[first >> 1]
        if first & 1:
            total -= start - edges[first - 1]
        return total + end - edges[last - 1] if last & 1 else total

    @cached_property
    def _sums(self) -> array[int]:
        """The length of the first n intervals, for each n."""
        return array("q", accumulate(self._lengths(), initial=0))

    def _lengths(self) -> Iterator[int]:
        return map(sub, self._edges[1::2], self._edges[0::2])


class Timetable:
    """Finds the label of the (start, end, label) that holds a point.

    If several hold it, the one that started last wins.
    """

    def __init__(self, intervals: Iterable[tuple[int, int, int]]) -> None:
        self._changes: list[float] = []
        self._labels: list[int | None] = [None]  # before the first change, and after each
        self._open: list[tuple[int, int]] = []  # (end, label)
        for start, end, label in sorted(intervals):
            self._close_before(start)
            self._open.append((end, label))
            self._changes.append(start)
            self._labels.append(label)
        self._close_before(inf)

    def at(self, point: int) -> int | None:
        return self._labels[bisect_right(self._changes, point)]

    def fill_in(self, labels: Iterable[int | None], points: Iterable[int]) -> list[int | None]:
        """Replace each None in `labels` with the label at the corresponding point."""
        own, changes = self._labels, self._changes
        return [
            own[bisect_right(changes, point)] if label is None else label
            for label, point in zip(labels, points)
        ]

    def _close_before(self, time: float) -> None:
        while self._open and (end := self._open[-1][0]) < time:
            while self._open and self._open[-1][0] <= end:
                self._open.pop()
            self._changes.append(end + 1)
            self._labels.append(self._open[-1][1] if self._open else None)
