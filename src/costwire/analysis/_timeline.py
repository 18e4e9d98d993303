"""Events in lanes, such that none hides another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from ._model import DAY_PS, Content, Interval, Trace


class Placed(NamedTuple):
    lane: int
    start: int
    end: int
    event: int  # of the trace; ~event is one of its `context`


class Lanes:
    """Gives intervals, which come in order of their starts, the first free lane."""

    def __init__(self) -> None:
        self._busy: list[tuple[int, int]] = []  # (end, lane)
        self._free: list[int] = []

    def take(self, start: int, end: int) -> int:
        while self._busy and self._busy[0][0] <= start:
            heappush(self._free, heappop(self._busy)[1])
        lane = heappop(self._free) if self._free else len(self._busy)
        heappush(self._busy, (end, lane))
        return lane


def owner_of(trace: Trace, event: int) -> tuple[Trace, int]:
    """The trace or its context, and the event's index there."""
    return (trace, event) if event >= 0 else (trace.context or trace, ~event)


def numbered_steps(trace: Trace) -> list[tuple[int, int, int]]:
    """Start, end and number, in order. A step that devices run at different times has several."""
    return sorted(
        (start, end, step.number)
        for step in trace.steps
        if step.number is not None
        for start, end in step.windows[None]
    )


def extent(trace: Trace, with_context: bool) -> Interval:
    """What a timeline shows. An event on another clock does not stretch it."""
    windows = [window for step in trace.steps for window in step.windows[None]]
    if not trace.other_steps:
        windows.append((0, trace.span))
        if with_context and (context := trace.context):
            windows += zip(context.starts, map(sum, zip(context.starts, context.durations)))
            ends = (int(allocator.times[i]) for allocator in trace.allocators for i in (0, -1))
            windows += [(time, time) for time in ends if abs(time) <= trace.span + DAY_PS]
    return min(start for start, _ in windows), max(end for _, end in windows)


def threads(
    trace: Trace, context_within: Interval | None = None
) -> list[tuple[str, str, list[int]]]:
    """The device, the name and the events of each thread, accelerators first."""
    found: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for event in trace.events():
        found[trace.ops[trace.op_indexes[event]].device, trace.thread_indexes[event]].append(event)
    if context_within and (context := trace.context):
        first, last = context_within
        for event, (start, duration) in enumerate(zip(context.starts, context.durations)):
            if duration and start < last and start + duration > first:
                device = context.ops[context.op_indexes[event]].device
                found[device, context.thread_indexes[event]].append(~event)
    listing = [
        (device, trace.threads[thread], events) for (device, thread), events in found.items()
    ]
    return sorted(listing, key=_order)


def _order(thread: tuple[str, str, list[int]]) -> tuple[bool, str, str]:
    device, name, _ = thread
    return not device.startswith("/device:"), device, name


def in_lanes(
    trace: Trace, events: Iterable[int], shown: Interval, may_nest: bool
) -> Iterator[Placed]:
    """Give each event the first free lane. With `may_nest`, one can also lie inside another."""
    first, last = shown
    spans = []
    for event in events:
        owner, index = owner_of(trace, event)
        start, end = owner.starts[index], owner.starts[index] + owner.durations[index]
        spans.append((min(max(start, first), last), -min(max(end, first), last), event))
    spans.sort()
    may_nest &= trace.content is Content.PROFILE or trace.self_times is not trace.durations
    around: list[int] = []  # the ends of the events open in lane 0, if they may nest
    lanes = Lanes()
    for start, negated_end, event in spans:
        end = -negated_end
        while around and around[-1] <= start:
            around.pop()
        if may_nest and (not around or end <= around[-1]):
            around.append(end)
            yield Placed(0, start, end, event)
        else:
            yield Placed(lanes.take(start, end) + may_nest, start, end, event)
