"""Passes that relate the table's rows to each other, and the one that tidies it at the end."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import compress, count

from ...events import NO_ID, Role, rows_of
from ...model import ProfileFacts, Programs, Trace
from ...nesting import NESTING_ROLES, nest_events, set_self_times


def nest(trace: Trace) -> None:
    """Find which event is inside which. Every later pass and analysis asks `parents` for that.

    Reads: times, `ops`. Writes: `parents`, `self_times`, `pauses`.
    """
    nest_events(trace, _threads_that_nest(trace))
    ops = op_events(trace)
    runtime = range(ops.stop, trace.events.supporting.start)
    set_self_times(trace, ops, runtime if trace.facts.counts_runtime else range(0))


def op_events(trace: Trace) -> range:
    """The events of all ops, which are the table's first rows."""
    return range(sum(map(len, trace.sections_with(Role.OP))))


def _threads_that_nest(trace: Trace) -> Iterator[Sequence[int]]:
    for thread, sections in trace.sections_by_thread(*NESTING_ROLES).items():
        if len(sections) > 1:
            yield rows_of(sections)
        # On a GPU's stream, kernels can overlap, but none is a part of another.
        elif not thread.is_stream and not trace.events.are_in_sequence(sections[0].rows):
            yield sections[0].rows


def link_launches(trace: Trace) -> None:
    """Pair each kernel or copy with the runtime's event that launched it.

    Reads: the stat `correlation_id`. Writes: `Trace.launches`.
    """
    launches = dict(_correlation_ids(trace, Role.RUNTIME))
    trace.launches = [
        (launches[id], event) for id, event in _correlation_ids(trace, Role.OP) if id in launches
    ]


def _correlation_ids(trace: Trace, role: Role) -> Iterator[tuple[int, int]]:
    """Yield (id, event) for each event that has one."""
    for section in trace.sections_with(role):
        for id, event in zip(section.stats.get("correlation_id", ()), section.rows):
            if id != NO_ID:
                yield id, event


def drop_supporting_events(trace: Trace) -> None:
    """Free what only the passes needed. Afterwards every event has an op.

    Reads: `parents`. Writes: every column, `Trace.sections`, `Trace.programs`, `Trace.facts`.
    """
    events = trace.events
    first, last = events.supporting.start, events.supporting.stop
    if first < last and max(events.parents) >= first:
        orphans = array("I", compress(count(), map(first.__le__, events.parents[:first])))
        for event, parent in zip(orphans, events.nearest_around(orphans, range(first))):
            events.parents[event] = parent
    for column in (events.threads, events.starts, events.durations, events.ops, events.steps):
        del column[first:last]
    del events.parents[first:last], events.self_times[first:last]
    events.types, events.supporting = [], range(0)
    trace.sections, trace.programs, trace.facts = [], Programs(), ProfileFacts()
