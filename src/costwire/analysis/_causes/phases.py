"""The parts of a program in its author's terms, such as set-up, training and evaluation."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import chain
from math import inf
from statistics import median_low
from typing import NamedTuple

from ..._trace.intervals import Spans, TimeSet
from ..._trace.ops import Op
from ..._trace.vocabulary.activities import Activity
from .workers import Host

_LEAST_SHARE = 0.05  # of the recording, for a function that is not compiled
_PERIODS_IN_A_PAUSE = 20  # idle time is a pause if it lasts this many times the time between calls
OUTSIDE = ", outside the steps"


class PhaseTime(NamedTuple):
    name: str
    calls: int
    time: int


def phases_of(host: Host, steps: TimeSet, computing: TimeSet, idle: TimeSet) -> Iterator[PhaseTime]:
    """Divide the recording into phases. Large functions take time first, and calls the rest.

    A library's function takes only `idle` time, which nothing else explains.
    """
    unassigned = TimeSet.of_intervals([host.trace.recordings[host.name]])
    least = _LEAST_SHARE * unassigned.length
    calling = host.times(Activity.CALL)
    in_main_calls = TimeSet.of(*(spans for _, spans in host.main_calls))
    for activity in (Activity.FRAME, Activity.LIBRARY):
        for name, calls in _outermost_functions(host, activity).items():
            if sum(calls.ends) - sum(calls.starts) < least:
                continue
            times = (TimeSet.of(calls) & unassigned) - in_main_calls
            if activity is Activity.LIBRARY:
                times &= idle
            elif not times & calling:  # it starts no ops, so those that run meanwhile are not its
                times -= computing
            if times.length >= least > 0:
                yield PhaseTime(name, len(calls.starts), times.length)
                unassigned -= times
    # A long pause belongs to no function, not even to the one that was called last.
    starts = sorted(start for _, spans in host.main_calls for start in spans.starts)
    period = median_low([b - a for a, b in zip(starts, starts[1:])] or [0])
    pauses = idle - idle.no_longer_than(min(round(2 * least), _PERIODS_IN_A_PAUSE * period))
    yield from _of_calls(host, steps, unassigned - pauses)


def _outermost_functions(host: Host, activity: Activity) -> dict[str, Spans]:
    """The calls on the driving threads that could be phases, by name."""
    trace = host.trace
    can_be_a_phase = [_can_be_a_phase(op, activity) for op in trace.ops]
    frames = chain(*(host.frames.get(thread, ()) for thread in sorted(trace.driving_threads)))
    by_name: defaultdict[str, Spans] = defaultdict(Spans)
    for event in trace.events.outermost([e for e in frames if can_be_a_phase[trace.events.ops[e]]]):
        by_name[trace.op_of(event).subject].add(*trace.events.span(event))
    return by_name


def _can_be_a_phase(op: Op, activity: Activity) -> bool:
    """An event of the runtime cannot, and neither can a nameless function such as `<lambda>`."""
    is_runtime = activity is Activity.LIBRARY and op.name == op.subject
    return op.activity is activity and not is_runtime and not op.subject.startswith("<")


def _of_calls(host: Host, steps: TimeSet, unassigned: TimeSet) -> Iterator[PhaseTime]:
    """Each main function first gets the time of its ops, as those can run after later calls."""
    trace, main, times = host.trace, host.main_calls, Counter[str]()
    # Only a host's marks say which calls belong to the steps.
    in_steps = set()
    if trace.process and trace.process.has_step_numbers and not trace.steps[0].device_windows:
        in_steps = {name for name, spans in main if any(at in steps for at in spans.starts)}
    calls = sorted(
        (start, end, name + OUTSIDE if name in in_steps and start not in steps else name)
        for name, spans in main
        for start, end in spans
    )
    counts = Counter(name for _, _, name in calls)
    if len(main) > 1:
        for name, spans in _ops_by_function(host).items():
            in_ops = TimeSet.of(spans) & unassigned
            outside = (in_ops - steps).length if name + OUTSIDE in counts else 0
            times.update({name: in_ops.length - outside, name + OUTSIDE: outside})
            unassigned -= in_ops
    for name, start, end in _turns(host, calls):
        times[name] += unassigned.length_within(start, end)
    return (PhaseTime(name, count, times[name]) for name, count in counts.items())


def _ops_by_function(host: Host) -> dict[str, Spans]:
    trace = host.trace
    found = {name: Spans() for name, _ in host.main_calls if trace.main_functions[name]}
    by_program = {program: found[name] for name in found for program in trace.main_functions[name]}
    targets = [
        by_program.get(op.program_and_name[0])
        if op.program_and_name and op.host == host.name
        else None
        for op in trace.ops
    ]
    trace.events.add_to(targets)
    return found


def _turns(host: Host, calls: list[tuple[int, int, str]]) -> Iterator[tuple[str, int, int]]:
    """Yield (name, start, end). A function's turn lasts until another function is called.

    If a step starts or ends between the two calls, the turn changes at that edge.
    """
    if not calls:
        return iter(())
    names, starts, edges, last_call = list[str](), list[int](), host.step_edges, -inf
    for start, _, name in calls:
        if not names or name != names[-1]:
            position = bisect_right(edges, start)
            has_edge = position and edges[position - 1] > last_call
            names.append(name)
            starts.append(edges[position - 1] if has_edge else start)
        last_call = start
    return zip(names, starts, [*starts[1:], max(calls[-1][1], host.end_of_work)])
