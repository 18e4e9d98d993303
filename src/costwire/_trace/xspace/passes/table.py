"""Passes for the table itself: making it, relating its rows to each other, and tidying it."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import chain, compress

from ...events import (
    NO_ID,
    NO_OP,
    OUTSIDE_STEPS,
    UNCOUNTED,
    EventType,
    Role,
    Section,
    new_column,
    rows_of,
)
from ...model import ProfileFacts, Programs, Trace
from ...nesting import NESTING_ROLES, nest_events, set_self_times

# The roles of the events that only `find_asynchronous_ends` needs. They are the table's last rows.
_POOL_EVENTS = ((Role.OP_END,), (Role.TASK,))


def join_sections(trace: Trace) -> None:
    """Move the sections' events into the trace's table, in the order that `events.py` describes.

    The loader leaves this until the file's bytes are freed, as the table is larger than its parts.

    Reads: `Trace.sections`. Writes: every column, but no event has an op or a step yet.
    """
    events = trace.events
    trace.sections.sort(key=_position_in_table)
    size = sum(map(len, trace.sections))
    events.starts, events.durations = new_column("q", 0, size), new_column("q", 0, size)
    for section in trace.sections:
        part, first = section.events, len(events.types)
        section.events, section.rows = events, range(first, first + len(part))
        events.types += part.types
        events.starts[section.slice], events.durations[section.slice] = part.starts, part.durations
    events.ops = new_column("I", NO_OP, size)
    events.threads, events.steps = new_column("I", 0, size), new_column("i", UNCOUNTED, size)
    for section in trace.sections:
        events.threads[section.slice] = array("I", [section.thread.index]) * len(section)
    for section in counted_sections(trace):
        events.steps[section.slice] = array("i", [OUTSIDE_STEPS]) * len(section)
    events.supporting = range(sum(map(len, trace.sections_with(Role.OP, Role.RUNTIME))), size)


def _position_in_table(section: Section) -> tuple[int, bool, int, tuple[Role, ...]]:
    """`OP` or `RUNTIME` is always an event's first role, if it has either."""
    roles = section.roles
    return min(roles[0], Role.RUNTIME + 1), roles in _POOL_EVENTS, section.thread.index, roles


def drop_pool_events(trace: Trace) -> None:
    """On a CPU these are most of the rows, so dropping them before `nest` saves memory.

    Writes: every column, `Trace.sections`.
    """
    events = trace.events
    trace.sections = [section for section in trace.sections if section.roles not in _POOL_EVENTS]
    size = sum(map(len, trace.sections))
    del events.types[size:]
    for column in events.number_columns:
        del column[size:]
    events.supporting = range(events.supporting.start, size)


def nest(trace: Trace) -> None:
    """Find which event is inside which. Every later pass and analysis asks `parents` for that.

    Unless the runtime's events count in the steps, `build_call_trees` nests those that it needs.

    Reads: times, `ops`. Writes: `parents`, `self_times`, `pauses`.
    """
    nest_events(trace, _groups_that_nest(trace))
    ops = op_events(trace)
    runtime = range(ops.stop, trace.events.supporting.start)
    set_self_times(trace, ops, runtime if trace.facts.counts_runtime else range(0))


def op_events(trace: Trace) -> range:
    """The events of all ops, which are the table's first rows."""
    return range(sum(map(len, trace.sections_with(Role.OP))))


def first_starts_by_type(trace: Trace) -> dict[EventType, int]:
    """When each type of op first ran."""
    found: dict[EventType, int] = {}
    for event_type, start in zip(trace.events.types, trace.events.starts[: len(op_events(trace))]):
        if event_type not in found or start < found[event_type]:
            found[event_type] = start
    return found


def counted_sections(trace: Trace) -> list[Section]:
    """The sections whose events count in the steps."""
    if trace.facts.counts_runtime:
        return trace.sections_with(Role.OP, Role.RUNTIME)
    return trace.sections_with(Role.OP)


def _groups_that_nest(trace: Trace) -> Iterator[Sequence[int]]:
    """On each thread, nest the marks, the calls, and the ops with the runtime's events, each apart.

    That is quicker, and the steps then do not depend on which other events were loaded. Two of
    these groups become one if an event is in both, as an eager op is also a call.
    """
    counted = set(counted_sections(trace))
    for thread, sections in trace.sections_by_thread(*NESTING_ROLES).items():
        if thread.is_stream:  # kernels can overlap, but none is a part of another
            continue
        calls = [s for s in sections if Role.CALL in s.roles or Role.EAGER_CALL in s.roles]
        marks = [s for s in sections if Role.MARK in s.roles]
        with_ops = [section for section in sections if section in counted]
        for group in filter(None, (marks, with_ops)):
            if any(section in calls for section in group):
                calls += [section for section in group if section not in calls]
            elif len(group) > 1 or group is marks:
                yield rows_of(group)
            elif not trace.events.are_in_sequence(group[0].rows):
                yield group[0].rows
        if calls:
            yield rows_of(calls)


def link_launches(trace: Trace) -> None:
    """Pair each kernel or copy with the runtime's event that launched it.

    Reads: the stat `correlation_id`. Writes: `Trace.launches`.
    """
    launches = {id: event for event, id in events_with_id(trace, Role.RUNTIME, "correlation_id")}
    ops = events_with_id(trace, Role.OP, "correlation_id")
    trace.launches = [(launches[id], event) for event, id in ops if id in launches]


def events_with_id(trace: Trace, role: Role, stat: str) -> Iterator[tuple[int, int]]:
    """Yield (event, id) for each event of this role that has the stat."""
    for section in trace.sections_with(role):
        for event, id in zip(section.rows, section.stats.get(stat, ())):
            if id != NO_ID:
                yield event, id


def drop_supporting_events(trace: Trace) -> None:
    """Free what only the passes needed. Afterwards every event has an op.

    Reads: `parents`. Writes: every column, `Trace.sections`, `Trace.programs`, `Trace.facts`.
    """
    events = trace.events
    first, last = events.supporting.start, events.supporting.stop
    parents = events.parents
    if first < last:
        kept = range(first), range(last, len(events))
        late = (compress(rows, map(first.__le__, parents[rows.start : rows.stop])) for rows in kept)
        moved = array("I", chain(*late))  # the events whose parents are dropped or move up
        orphans = [event for event in moved if parents[event] < last]
        for event, parent in zip(orphans, events.nearest_around(orphans, range(first))):
            parents[event] = parent
        for event in moved:
            if parents[event] >= last:
                parents[event] -= last - first
    for column in events.number_columns:
        del column[first:last]
    events.types, events.supporting = [], range(0)
    trace.sections, trace.programs, trace.facts = [], Programs(), ProfileFacts()
