"""The passes that find which event is inside which, and from that each event's self time.

Events of one thread can overlap without one containing the other. An annotation, for example,
starts inside the Python call that opens it. For the time of the overlap, the later event then
becomes the parent, unless the earlier one has a role that comes first in `NESTING_ROLES`. So ops
nest in the same way whether or not the runtime's events are loaded, and so do calls.
"""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress
from operator import itemgetter

from .events import NO_OP, NO_PARENT, Events, Role, new_column
from .model import Trace
from .ops import Kind

# The roles of the events that nest, the firmest first. Other events have no parent, and are none.
NESTING_ROLES = (Role.OP, Role.CALL, Role.EAGER_CALL, Role.RUNTIME, Role.MARK)
# An event that outlasts more open events than this gets no children, which keeps the time linear.
_MOST_OUTLASTED = 1000


def nest_events(
    trace: Trace, groups: Iterable[Sequence[int]], keeps_order: bool = False
) -> list[array[int]]:
    """Find each event's parent. Each group has events of one thread that may be inside each other.

    With `keeps_order`, return each group's events in an order in which parents come first.

    Reads: times, and the ops' names. Writes: `parents`.
    """
    events = trace.events
    events.parents = events.parents or new_column("i", NO_PARENT, len(events))
    ranks: dict[int, int] = {}
    orders = []
    for group in groups:
        ranks = ranks or _ranks_by_name(trace)
        orders.append(order := array("I"))
        for batch in _nest_group(events, group, ranks):
            if keeps_order:
                order.extend(map(itemgetter(-1), batch))
    return orders


def _ranks_by_name(trace: Trace) -> dict[int, int]:
    """Of two events with the same times, the one whose op has the lower rank is the parent.

    Going by names makes the result independent of the order in the file.
    """
    keys = [(op.kind is not Kind.RUNTIME, op.name, op.type or "") for op in trace.ops]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return {NO_OP: -1, **{index: rank_of[key] for index, key in enumerate(keys)}}


def _nest_group(
    events: Events, group: Sequence[int], ranks: dict[int, int]
) -> Iterator[list[tuple[int, int, int, int]]]:
    """Yield each batch once it is nested, as sorted keys that end with the event."""
    starts, durations, ops, parents = events.starts, events.durations, events.ops, events.parents
    # The events that are still open, outermost first. Negating their ends sorts them for `bisect`.
    open_events, negated_ends = [NO_PARENT], [-(2**63)]
    for batch in events.in_batches(group):
        in_order = sorted([(starts[e], -durations[e], ranks[ops[e]], e) for e in batch])
        for start, negated_duration, _, event in in_order:
            negated_end = negated_duration - start
            while negated_ends[-1] > negated_end:  # the innermost open event ends too soon
                if negated_ends[-1] < -start and _is_firmer(events, open_events[-1], event):
                    position = bisect_right(negated_ends, negated_end)
                    parents[event] = open_events[position - 1]
                    if len(open_events) - position <= _MOST_OUTLASTED:
                        open_events.insert(position, event)
                        negated_ends.insert(position, negated_end)
                    break
                del open_events[-1], negated_ends[-1]
            else:
                parents[event] = open_events[-1]
                open_events.append(event)
                negated_ends.append(negated_end)
        yield in_order


def _is_firmer(events: Events, earlier: int, later: int) -> bool:
    if max(earlier, later) >= len(events.types):  # step stats and derived events have no roles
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
    events.self_times = new_column("q", 0, len(events))
    events.self_times[:] = events.durations
    for event, parent in _inside(events, op_events, among=op_events):
        _subtract(events, event, parent)
    if runtime_events:
        both = range(runtime_events.stop)
        for event, parent in _inside(events, both, among=both):
            if parent in runtime_events:
                _subtract(events, event, parent)
    waits = events.with_ops([op.kind is Kind.WAIT for op in trace.ops])
    _add_pauses(trace, list(waits), op_events)


def _inside(events: Events, rows: range, among: range) -> Iterator[tuple[int, int]]:
    """Yield each of `rows` that has an ancestor in `among`, with the nearest such ancestor."""
    parents = events.parents[rows.start : rows.stop]
    if parents.count(NO_PARENT) == len(rows):
        return iter(())
    inner = array("I", compress(rows, map(NO_PARENT.__ne__, parents)))
    outer = array("i", events.nearest_around(inner, among))
    return compress(zip(inner, outer), map(NO_PARENT.__ne__, outer))


def _subtract(events: Events, event: int, parent: int) -> None:
    events.self_times[parent] = max(events.self_times[parent] - events.durations[event], 0)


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
