"""Passes that correct the recorded times. docs/method/profiles.md gives the rules."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, islice, repeat
from math import inf
from operator import gt, lt, sub
from typing import Any, NamedTuple

from ...clock import WallClock, shift_times
from ...events import NO_ID, Role, Section, Thread
from ...model import DAY_PS, PS_PER_NS, PS_PER_US, Trace
from ...vocabulary.activities import Activity
from ...vocabulary.ops import activity_of_type
from ...vocabulary.profiles import END_PREFIX
from ..load.loader import LEFT_OUT_RUNTIME
from ..load.sections import HOST_START
from .table import op_events

_CLOCK_JITTER = 2 * PS_PER_US


class _LateEnd(NamedTuple):
    """An `end:` event that comes after the event of its op."""

    op_event: int
    thread: Thread
    time: int


def end_kernels_in_turn(trace: Trace) -> None:
    """End each kernel when the next on its stream starts, as an end can be recorded late.

    Reads: times. Writes: `durations`.
    """
    durations = trace.events.durations
    for section in trace.sections_with(Role.OP):
        if not section.thread.is_stream:
            continue
        starts = section.starts
        if not any(map(gt, section.ends, islice(starts, 1, None))):
            continue
        following: Iterable[Any] = starts[1:]
        if not all(map(lt, starts, following)):
            distinct = sorted(set(starts))
            following = map(dict(zip(distinct, distinct[1:])).get, starts, repeat(inf))
        for event, room in zip(section.rows, map(sub, following, starts)):
            if room < durations[event] - _CLOCK_JITTER:
                durations[event] = room


def align_clocks(trace: Trace) -> None:
    """Make every time count from the trace's start, and drop runtime events that are far off.

    Reads: times. Writes: `starts`, `Trace.start_ps`, `Trace.span`, `facts.origin`.
    """
    events, clock, ops = trace.events, WallClock(trace), op_events(trace)
    # The runtime's events do not stretch the wall time, unless they are all that there is.
    for section in trace.sections_with(Role.OP if ops else Role.RUNTIME, Role.MARK):
        clock.observe_all(section.starts, section.durations)
    trace.facts.origin = origin = clock.settle(len(ops))
    trace.start_ps += trace.facts.start_ns * PS_PER_NS
    if origin:
        shift_times(events.starts, range(len(ops), len(events)), origin)
        for section in trace.sections:
            if host_starts := section.stats.get(HOST_START):
                shift_times(host_starts, range(len(section)), origin)
    _drop_distant_events(trace)


def _drop_distant_events(trace: Trace) -> None:
    """A runtime event or a call that is over a day from the ops is on another clock."""
    first, last = -DAY_PS, trace.span + DAY_PS
    is_near: dict[Section, list[bool]] = {}
    for section in trace.sections_with(Role.RUNTIME, Role.CALL, Role.EAGER_CALL):
        if section.roles[0] in (Role.OP, Role.MARK):
            continue
        if min(section.starts) < first or max(section.ends) > last:
            is_near[section] = [first <= start and end <= last for start, end in section.spans]
    if is_near:
        _keep_rows(trace, is_near)
    if trace.facts.counts_runtime:
        trace.notes[LEFT_OUT_RUNTIME] += sum(flags.count(False) for flags in is_near.values())


def _keep_rows(trace: Trace, flags_by_section: dict[Section, list[bool]]) -> None:
    """Remove the rows that have a false flag. A section without flags keeps all its rows."""
    events, is_kept, first = trace.events, bytearray(), 0
    for section in trace.sections:
        flags = flags_by_section.get(section) or [True] * len(section)
        is_kept.extend(flags)
        for column in section.stats.values():
            column[:] = array("q", compress(column, flags))
        section.rows = range(first, first + sum(flags))
        first = section.rows.stop
    trace.sections = [section for section in trace.sections if section]
    events.types = list(compress(events.types, is_kept))
    for column in events.number_columns:
        column[:] = array(column.typecode, compress(column, is_kept))
    events.supporting = range(sum(is_kept[: events.supporting.start]), len(events))


def find_asynchronous_ends(trace: Trace) -> None:
    """Find when XLA ops on a CPU ended, if their events cover only the hand-off to the thread pool.

    The pool's task that finishes such an op goes on to run the ops that were waiting for it, and
    only then records `end: name`. So the op ended when that task reached its first event.

    Reads: `OP_END` and `TASK` events. Writes: `facts.late_ends`, `facts.true_ends`.
    """
    events = trace.events
    by_thread: defaultdict[Thread, list[_LateEnd]] = defaultdict(list)
    for late in _late_ends(trace):
        trace.facts.late_ends[late.op_event] = late.time
        # A loop or a call does no work itself. Its ops have separate events, on any thread.
        is_container = activity_of_type(trace.op_of(late.op_event).type) is Activity.CONTAINER
        if not is_container and events.end(late.op_event) < late.time <= trace.span + DAY_PS:
            by_thread[late.thread].append(late)
    tasks = trace.sections_by_thread(Role.TASK)
    ops_and_ends = trace.sections_by_thread(Role.OP, Role.OP_END)
    for thread, late_ends in by_thread.items():
        task_starts = [-inf, *_sorted_starts(tasks[thread])]
        starts = array("q", _sorted_starts(ops_and_ends[thread]))
        for event, _, time in late_ends:
            earliest = max(events.end(event), task_starts[bisect_right(task_starts, time) - 1])
            trace.facts.true_ends[event] = starts[bisect_left(starts, earliest)]


def extend_asynchronous_ops(trace: Trace) -> None:
    """Reads: `facts.true_ends`. Writes: `durations`, `self_times`, `Trace.span`."""
    events = trace.events
    for event, end in trace.facts.true_ends.items():
        extra = end - events.end(event)
        events.durations[event] += extra
        events.self_times[event] += extra
        trace.span = max(trace.span, end)


def _sorted_starts(sections: Sequence[Section]) -> list[int]:
    return sorted(chain.from_iterable(section.starts for section in sections))


def _late_ends(trace: Trace) -> Iterator[_LateEnd]:
    """Most ends are inside their op's event. Those change nothing, and are left out."""
    ends = trace.sections_with(Role.OP_END)
    if not ends:
        return iter(())
    has_links = any("_c" in section.stats for section in ends)
    return _late_ends_by_link(trace) if has_links else _late_ends_by_name(trace)


def _late_ends_by_link(trace: Trace) -> Iterator[_LateEnd]:
    starts, durations = trace.events.starts, trace.events.durations
    ends, ops = trace.sections_by_thread(Role.OP_END), trace.sections_by_thread(Role.OP)
    open_ops: dict[int, int] = {}  # by their links
    late: dict[int, tuple[Thread, int]] = {}
    for thread in trace.threads:
        end_times: dict[int, int] = {}  # by their links
        for section in ends[thread]:
            end_times.update(zip(section.stat("_c"), section.starts))
        for section in ops[thread]:
            for link, event in zip(section.stats.get("_p", ()), section.rows):
                if end_times.get(link, inf) <= starts[event] + durations[event]:
                    del end_times[link]
                else:
                    open_ops[link] = event
        late.update((link, (thread, time)) for link, time in end_times.items())
    open_ops.pop(NO_ID, None)
    return (_LateEnd(open_ops[link], *end) for link, end in late.items() if link in open_ops)


def _late_ends_by_name(trace: Trace) -> Iterator[_LateEnd]:
    """A Chrome trace has no links. There each end goes to the earliest open op of its name."""
    events = trace.events
    ends_by_name: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)  # (thread, time)
    for section in trace.sections_with(Role.OP_END):
        for end, time in zip(section.types, section.starts):
            ends_by_name[end.name.removeprefix(END_PREFIX)].append((section.thread.index, time))
    names = [op.program_and_name[1] if op.program_and_name else "" for op in trace.ops]
    executions: defaultdict[str, list[int]] = defaultdict(list)
    for event in sorted(events.with_ops([name in ends_by_name for name in names]), key=events.end):
        executions[names[events.ops[event]]].append(event)
    for name, op_executions in executions.items():
        ends, still_open = sorted(ends_by_name[name]), deque[int]()
        late = set(ends)
        for event in op_executions:
            thread = events.threads[event]
            first = bisect_left(ends, (thread, events.starts[event]))
            if first < len(ends) and ends[first] <= (thread, events.end(event)):
                late.discard(ends[first])
            else:
                still_open.append(event)
        for time, thread in sorted((time, thread) for thread, time in late):
            if still_open and events.starts[still_open[0]] <= time:
                yield _LateEnd(still_open.popleft(), trace.threads[thread], time)
