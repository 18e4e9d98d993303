"""Arranging a trace's events by thread and in lanes, so that none hides another when drawn."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from heapq import heappop, heappush
from typing import NamedTuple

from ..._trace.intervals import Interval
from ..._trace.model import Trace
from ..._trace.ops import Kind, Op


class Slice(NamedTuple):
    """An event as it is drawn."""

    lane: int
    start: int
    end: int
    event: int
    op: Op
    is_critical: bool  # true if it is on the critical path


class _Lanes:
    """Gives each interval the first free lane. The intervals must come in order of their starts."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int]] = []  # (end, lane)
        self._free: list[int] = []

    def take(self, start: int, end: int) -> int:
        if len(self._busy) == 1 and self._busy[0][0] <= start and not self._free:
            self._busy[0] = end, 0  # as is usual: one after the other, in the only lane
            return 0
        while self._busy and self._busy[0][0] <= start:
            heappush(self._free, heappop(self._busy)[1])
        lane = heappop(self._free) if self._free else len(self._busy)
        heappush(self._busy, (end, lane))
        return lane


def steps_in_lanes(trace: Trace) -> list[tuple[int, int, int, int]]:
    """Return (lane, start, end, number) for each window of each step that has a number."""
    windows = sorted(
        (start, end, step.number)
        for step in trace.steps
        if step.number is not None
        for start, end in step.windows
    )
    lanes = _Lanes()
    return [(lanes.take(start, end), start, end, number) for start, end, number in windows]


def extent(trace: Trace) -> Interval:
    """Return the time that the chosen steps cover, or the whole trace if all steps are chosen."""
    windows = [window for step in trace.steps for window in step.windows]
    if not trace.other_steps:
        windows += [(0, trace.span), *trace.recordings.values()]
    return min(start for start, _ in windows), max(end for _, end in windows)


def by_thread(trace: Trace, events: Iterable[int]) -> list[tuple[str, str, list[int]]]:
    """The device, the name and the events of each thread, accelerators first."""
    found: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    ops, thread_of = trace.events.ops, trace.events.threads
    for event in events:
        found[trace.ops[ops[event]].device, thread_of[event]].append(event)
    threads = [(device, trace.threads[index].name, rows) for (device, index), rows in found.items()]
    return sorted(threads, key=lambda t: (not t[0].startswith("/device:"), t[0], t[1]))


def slices_of(
    trace: Trace,
    events: Iterable[int],
    shown: Interval,
    critical: Set[int],
    may_nest: bool = False,
    zero: int = 0,
) -> Iterator[Slice]:
    """Clip one thread's events to `shown`, and give each a lane. Times count from `zero`.

    With `may_nest`, lane 0 holds all the events that nest properly, for a viewer to stack.
    """
    first, last = shown
    starts, durations, ops = trace.events.starts, trace.events.durations, trace.events.ops
    spans, runtime = [], Kind.RUNTIME
    for event in events:
        start, op = starts[event], trace.ops[ops[event]]
        end = start + durations[event]
        if start < first or end > last:
            start, end = min(max(start, first), last), min(max(end, first), last)
        # With equal times, a runtime event goes around an op and around earlier runtime events.
        spans.append((start, -end, -1 - event if op.kind is runtime else event, event, op))
    spans.sort()
    may_nest = may_nest and trace.events.can_nest
    first_flat_lane = 1 if may_nest else 0
    around: list[int] = []  # the ends of the events that are open in lane 0
    lanes = _Lanes()
    for start, negated_end, _, event, op in spans:
        end = -negated_end
        while around and around[-1] <= start:
            around.pop()
        if may_nest and (not around or end <= around[-1]):
            around.append(end)
            lane = 0
        else:
            lane = first_flat_lane + lanes.take(start, end)
        yield Slice(lane, start - zero, end - zero, event, op, event in critical)
