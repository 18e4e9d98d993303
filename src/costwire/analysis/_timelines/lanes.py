"""Arranging a trace's events by thread and in lanes, so that none hides another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from ..._trace.intervals import Interval
from ..._trace.model import Kind, Trace


class Placed(NamedTuple):
    lane: int
    start: int
    end: int
    event: int


class Lanes:
    """Gives each interval the first free lane. They must come in order of their starts."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int]] = []  # (end, lane)
        self._free: list[int] = []

    def take(self, start: int, end: int) -> int:
        while self._busy and self._busy[0][0] <= start:
            heappush(self._free, heappop(self._busy)[1])
        lane = heappop(self._free) if self._free else len(self._busy)
        heappush(self._busy, (end, lane))
        return lane


def numbered_steps(trace: Trace) -> list[tuple[int, int, int]]:
    """Sorted (start, end, number). A step that devices run at different times has several."""
    return sorted(
        (start, end, step.number)
        for step in trace.steps
        if step.number is not None
        for start, end in step.windows
    )


def extent(trace: Trace) -> Interval:
    """The time that the chosen steps cover, or the whole trace if none was left out."""
    windows = [window for step in trace.steps for window in step.windows]
    if not trace.other_steps:
        windows += [(0, trace.span), *trace.recordings.values()]
    return min(start for start, _ in windows), max(end for _, end in windows)


def by_thread(trace: Trace, events: Iterable[int]) -> list[tuple[str, str, list[int]]]:
    """The device, the name and the events of each thread, accelerators first."""
    found: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for event in events:
        found[trace.op_of(event).device, trace.events.threads[event]].append(event)
    threads = [(device, trace.threads[index], own) for (device, index), own in found.items()]
    return sorted(threads, key=lambda t: (not t[0].startswith("/device:"), t[0], t[1]))


def in_lanes(
    trace: Trace, events: Iterable[int], shown: Interval, may_nest: bool
) -> Iterator[Placed]:
    """Clip events to `shown`, and give each a lane. With `may_nest`, lane 0 holds nested ones."""
    first, last = shown
    spans = []
    for event in events:
        start, end = (
            trace.events.starts[event],
            trace.events.starts[event] + trace.events.durations[event],
        )
        # With equal times, a runtime event goes around an op, and around the ones recorded earlier.
        is_runtime = trace.op_of(event).kind is Kind.RUNTIME
        order = ~event if is_runtime else event
        spans.append((min(max(start, first), last), -min(max(end, first), last), order, event))
    spans.sort()
    may_nest = may_nest and trace.events.can_nest
    first_flat_lane = 1 if may_nest else 0
    around: list[int] = []  # the ends of the events that are open in lane 0
    lanes = Lanes()
    for start, negated_end, _, event in spans:
        end = -negated_end
        while around and around[-1] <= start:
            around.pop()
        if may_nest and (not around or end <= around[-1]):
            around.append(end)
            yield Placed(0, start, end, event)
        else:
            yield Placed(first_flat_lane + lanes.take(start, end), start, end, event)
