"""The passes that find which event is inside which, and from that each event's self time.

Events of one thread can overlap without one containing the other. An annotation, for example,
starts inside the Python call that opens it. For the time of the overlap, the later event then
becomes the parent, unless the earlier one has a role that comes first in `NESTING_ROLES`. So ops
nest in the same way whether or not the runtime's events are loaded, and so do calls.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Container, Iterable, Sequence
from itertools import compress, count
from math import inf

from .events import NO_OP, NO_PARENT, Events, Role
from .model import Trace
from .ops import Kind

# The roles of the events that nest, the firmest first. Other events have no parent, and are none.
NESTING_ROLES = (Role.OP, Role.CALL, Role.EAGER_CALL, Role.RUNTIME, Role.MARK)


def nest_events(trace: Trace, threads: Iterable[Sequence[int]]) -> None:
    """Find each event's parent. `threads` has the events of each thread on which some can nest.

    Reads: times, and the ops' names. Writes: `parents`.
    """
    events = trace.events
    events.parents = array("i", [NO_PARENT]) * len(events)
    ranks: dict[int, int] = {}
    for on_thread in threads:
        ranks = ranks or _ranks_by_name(trace)
        _nest_thread(events, on_thread, ranks)


def _ranks_by_name(trace: Trace) -> dict[int, int]:
    """Of two events with the same times, the one whose op has the lower rank is the parent.

    Going by names makes the result independent of the order in the file.
    """
    keys = [(op.kind is not Kind.RUNTIME, op.name, op.type or "") for op in trace.ops]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return {NO_OP: -1, **{index: rank_of[key] for index, key in enumerate(keys)}}


def _nest_thread(events: Events, on_thread: Sequence[int], ranks: dict[int, int]) -> None:
    starts, durations, ops, parents = events.starts, events.durations, events.ops, events.parents
    # The events that are still open, outermost first. Negating their ends sorts them for `bisect`.
    open_events, negated_ends = [NO_PARENT], [-inf]
    for batch in events.in_batches(on_thread):
        in_order = sorted([(starts[e], -durations[e], ranks[ops[e]], e) for e in batch])
        for start, negated_duration, _, event in in_order:
            negated_end = negated_duration - start
            while negated_ends[-1] > negated_end:
                if negated_ends[-1] < -start and _is_firmer(events, open_events[-1], event):
                    position = bisect_right(negated_ends, negated_end)
                    parents[event] = open_events[position - 1]
                    open_events.insert(position, event)
                    negated_ends.insert(position, negated_end)
                    break
                del open_events[-1], negated_ends[-1]
            else:
                parents[event] = open_events[-1]
                open_events.append(event)
                negated_ends.append(negated_end)


def _is_firmer(events: Events, earlier: int, later: int) -> bool:
    if not events.types:  # step stats have only ops
        return False
    for role in NESTING_ROLES:
        if role in events.types[later].roles:
            return False
        if role in events.types[earlier].roles:
            return True
    return False


def set_self_times(trace: Trace, op_events: range, runtime_events: range = range(0)) -> None:
    """Take each event's duration away from its parent's self time.

    An op loses only the time of other ops, so its self time is the same with or without the
    runtime's events. Those must follow the ops in the table.

    Reads: `parents`, `durations`. Writes: `self_times`, `pauses`.
    """
    events = trace.events
    events.self_times = events.durations[:]
    inner_ops = _with_parents(events, op_events)
    _subtract(events, inner_ops, among=op_events, from_parents=op_events)
    if runtime_events:
        inner = inner_ops + _with_parents(events, runtime_events)
        _subtract(events, inner, among=range(runtime_events.stop), from_parents=runtime_events)
    is_wait = [op.kind is Kind.WAIT for op in trace.ops]
    if any(is_wait):
        _add_pauses(trace, [e for e in inner_ops if is_wait[events.ops[e]]], op_events)


def _with_parents(events: Events, rows: range) -> array[int]:
    parents = events.parents[rows.start : rows.stop]
    if parents.count(NO_PARENT) == len(parents):
        return array("I")
    return array("I", compress(count(rows.start), map(NO_PARENT.__ne__, parents)))


def _subtract(
    events: Events, inner: Sequence[int], among: Container[int], from_parents: Container[int]
) -> None:
    self_times, durations = events.self_times, events.durations
    for event, parent in zip(inner, events.nearest_around(inner, among)):
        if parent in from_parents:
            self_times[parent] = max(self_times[parent] - durations[event], 0)


def _add_pauses(trace: Trace, waits: list[int], op_events: range) -> None:
    """Record that the ops around a wait do not work during it.

    The innermost op pauses for the wait. An op further out pauses for the whole of its child, whose
    time is counted separately. That is recorded once, however many waits the child has.
    """
    events, paused = trace.events, waits
    while paused:
        newly_paused = []
        for inner, outer in zip(paused, events.nearest_around(paused, op_events)):
            if outer != NO_PARENT and trace.op_of(outer).kind is not Kind.WAIT:
                if outer not in events.pauses:
                    newly_paused.append(outer)
                events.pauses.setdefault(outer, []).append(inner)
        paused = newly_paused
