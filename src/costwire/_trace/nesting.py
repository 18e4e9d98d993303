"""The passes that find which event is inside which, and from that each event's self time.

Events of one thread can overlap without one containing the other. An annotation, for example,
starts inside the Python call that opens it. For the time of the overlap, the later event then
becomes the parent, unless the earlier one has a role that comes first in `NESTING_ROLES`. So ops
nest in the same way whether or not the runtime's events are loaded, and so do calls.
"""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import itemgetter

from .events import NO_OP, NO_PARENT, Events, Role, new_column
from .model import Trace
from .ops import Kind

# The roles of the events that nest, the firmest first. Other events have no parent, and are none.
NESTING_ROLES = (Role.OP, Role.CALL, Role.EAGER_CALL, Role.RUNTIME, Role.MARK)
# An event that outlasts more open events than this gets no children, which keeps the time linear.
_MOST_OUTLASTED = 1000
_PART = 4096  # events

Key = tuple[int, ...]  # an event's start, its negated duration, and whatever breaks ties
Part = tuple[int, Iterable[Key]]  # the earliest start of some events, and their keys


def nest_events(trace: Trace, groups: Iterable[Sequence[int]]) -> None:
    """Find each event's parent. Each group has events of one thread that may be inside each other.

    Reads: times, and the ops' names. Writes: `parents`.
    """
    events = trace.events
    events.parents = events.parents or new_column("i", NO_PARENT, len(events))
    ranks: dict[int, int] = {}
    for group in groups:
        ranks = ranks or _ranks_by_name(trace)
        _nest_group(events, group, ranks)


def parts_of(events: Events, rows: Sequence[int], ranks: Mapping[int, int]) -> Iterator[Part]:
    """Divide events into parts for `in_order`. A key ends with the op's rank and the event."""
    starts, durations, ops = events.starts, events.durations, events.ops

    def keys(some: Sequence[int]) -> Iterator[Key]:
        yield from [(starts[e], -durations[e], ranks[ops[e]], e) for e in some]

    for first in range(0, len(rows), _PART):
        some = rows[first : first + _PART]
        yield min(map(starts.__getitem__, some)), keys(some)


def in_order(parts: Iterable[Part]) -> Iterator[list[Key]]:
    """Yield the keys of all parts, sorted, a few at a time. An event follows those around it.

    Events are mostly recorded in order, so this takes far less memory than sorting all at once.
    """
    later = sorted(parts, key=itemgetter(0), reverse=True)
    waiting: list[Key] = []
    left_over = 0
    while later:
        waiting += later.pop()[1]
        if not later or len(waiting) >= 2 * left_over:  # this keeps the time linear
            waiting.sort()
            cut = bisect_left(waiting, (later[-1][0],)) if later else len(waiting)
            yield waiting[:cut]
            del waiting[:cut]
            left_over = len(waiting)


def _ranks_by_name(trace: Trace) -> dict[int, int]:
    """Of two events with the same times, the one whose op has the lower rank is the parent.

    Going by names makes the result independent of the order in the file.
    """
    keys = [(op.kind is not Kind.RUNTIME, op.name, op.type or "") for op in trace.ops]
    rank_of = {key: rank for rank, key in enumerate(sorted(set(keys)))}
    return {NO_OP: -1, **{index: rank_of[key] for index, key in enumerate(keys)}}


def _nest_group(events: Events, group: Sequence[int], ranks: Mapping[int, int]) -> None:
    parents = events.parents
    # The events that are still open, outermost first. Negating their ends sorts them for `bisect`.
    open_events, negated_ends = [NO_PARENT], [-(2**63)]
    for keys in in_order(parts_of(events, group, ranks)):
        for start, negated_duration, _, event in keys:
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
