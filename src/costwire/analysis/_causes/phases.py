"""The parts of a program in its author's terms, such as set-up, training and evaluation."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from math import inf
from statistics import median_low
from typing import NamedTuple

from ..._trace.call_tree import CallTree, Frame, FrameKind
from ..._trace.intervals import NO_TIME, Spans, TimeSet
from ..._trace.vocabulary.activities import Activity
from .frames import FEWEST_EAGER_FUNCTIONS
from .workers import Host

_LEAST_SHARE = 0.05  # of the recording, for a function that is not compiled
_PERIODS_IN_A_PAUSE = 20  # idle time is a pause if it lasts this many times the time between calls
_NEARLY_ALL = 0.9
_DEEPEST_CALLBACK = 16  # frames
OUTSIDE = ", outside the steps"


class PhaseTime(NamedTuple):
    name: str
    calls: int
    time: int
    durations: Sequence[int]  # of each call, if those are known


def phases_of(host: Host, steps: TimeSet, computing: TimeSet, idle: TimeSet) -> Iterator[PhaseTime]:
    """Divide the recording into phases. Large functions take time first, and calls the rest.

    A library's function takes only `idle` time, in which the devices wait for Python code or input.
    """
    recording = unassigned = TimeSet.of_intervals([host.trace.recordings[host.name]])
    least = _LEAST_SHARE * recording.length
    calling, in_eager_code = host.times(Activity.CALL), NO_TIME
    in_main_calls = TimeSet.of(*(spans for _, spans in host.main_calls))
    for function in _large_functions(host, computing, least):
        times = TimeSet.of(*function.calls) & unassigned
        if function.is_eager:
            in_eager_code |= times
        elif not function.is_users:
            times &= idle
        else:
            times -= in_main_calls
            if not times & calling:  # it starts no ops, so those that run meanwhile are not its
                times -= computing
        if times.length >= least > 0:
            lengths = chain.from_iterable(map(recording.lengths_within, function.calls))
            durations = [time for time in lengths if time]
            yield PhaseTime(function.name, len(durations), times.length, durations)
            unassigned -= times
    # A long pause belongs to no function, not even to the one that was called last.
    starts = sorted(start for _, spans in host.main_calls for start in spans.starts)
    period = median_low([b - a for a, b in zip(starts, starts[1:])] or [0])
    shortest = 0 if host.serves_requests else min(round(2 * least), _PERIODS_IN_A_PAUSE * period)
    pauses = idle - idle.no_longer_than(shortest)
    yield from _of_calls(host, steps, unassigned - pauses, in_eager_code)


class _Function(NamedTuple):
    """A function that can be a phase, with its calls on all driving threads."""

    name: str
    calls: list[Spans]
    is_users: bool = True
    is_eager: bool = False  # it runs many small compiled functions, which then belong to it


def _large_functions(host: Host, computing: TimeSet, least: float) -> list[_Function]:
    """The user's functions come before a library's, as they say more."""
    found: dict[tuple[str, bool], _Function] = {}
    dispatching = host.in_or_between_calls - computing
    for tree in host.trees:
        if tree.is_driving:
            for function in _functions_in(tree, dispatching, least):
                key = function.name, function.is_users
                found.setdefault(key, function._replace(calls=[])).calls.extend(function.calls)
    large = (f for f in found.values() if sum(spans.total for spans in f.calls) >= least)
    return sorted(large, key=lambda function: not function.is_users)


def _functions_in(tree: CallTree, dispatching: TimeSet, least: float) -> Iterator[_Function]:
    """The outermost of the user's functions inside the loops, and the library's that loops call."""
    users: set[Frame] = set()
    loops = (frame for frame in tree.frames if frame.is_loop and frame.kind is FrameKind.FUNCTION)
    main_file = next((loop.op.source_file for loop in loops), None)
    for frame in tree.walk(lambda f: f not in users and f.kind is not FrameKind.COMPILED):
        is_eager = _is_eager(tree, frame, dispatching)
        is_part = frame.is_users and not frame.only_leads_on
        if is_eager or (is_part and not _calls_back(tree, frame, main_file)):
            users.add(frame)
            yield _Function(frame.name, [frame.spans], is_eager=is_eager)
    in_order = sorted(tree.outermost, key=lambda frame: frame.time)
    for frame in {frame.op.name: frame for frame in in_order}.values():
        is_runtime = frame.name == frame.op.name  # a Python function's name has lost its prefix
        is_tiny = frame.time < _LEAST_SHARE * least
        if frame.kind is FrameKind.LIBRARY and not is_runtime and not is_tiny:
            yield _Function(frame.name, tree.calls_of(frame), is_users=False)
    names = {frame.op.name for frame in users}
    for op, calls in tree.short_calls.items():
        if op.name in names:
            yield _Function(op.subject, [calls.spans])
    for op, calls in tree.short_functions.items():
        is_large = op.name not in names and calls.total >= least
        if is_large and not tree.in_outermost.count_of(calls.spans):
            yield _Function(op.subject, [calls.spans])


def _calls_back(tree: CallTree, frame: Frame, main_file: str | None) -> bool:
    """Tell whether a function only leads back into the program's main file, as a library's can."""
    least = _NEARLY_ALL * frame.time
    inner = (f for f in tree.walk(lambda f: f.time >= least, frame) if f.time >= least)
    files = {each.op.source_file for each in islice(inner, _DEEPEST_CALLBACK)}
    return frame.op.source_file != main_file and main_file in files


def _is_eager(tree: CallTree, frame: Frame, dispatching: TimeSet) -> bool:
    """Tell whether a function's time mostly goes to calling compiled functions one by one."""
    if not frame.is_users or frame.is_anonymous or len(frame.spans.starts) < 2:
        return False
    if len(tree.compiled_calls(frame)) < FEWEST_EAGER_FUNCTIONS:
        return False
    return 2 * frame.time_within(dispatching) >= frame.time


def _of_calls(
    host: Host, steps: TimeSet, unassigned: TimeSet, in_eager_code: TimeSet
) -> Iterator[PhaseTime]:
    """Each main function first gets the time of its ops, as those can run after later calls."""
    trace, main, times = host.trace, host.main_calls, Counter[str]()
    # Only a host's marks say which calls belong to the steps.
    in_steps = set()
    if trace.process and trace.process.has_step_numbers and not trace.steps[0].device_windows:
        in_steps = {name for name, spans in main if any(at in steps for at in spans.starts)}
    calls, durations = [], defaultdict[str, list[int]](list)
    for name, spans in main:
        pending = [end - start for start, end in host.spans[Activity.PENDING].get(name, ())]
        for (start, end), duration in zip_longest(spans, pending):
            if start not in in_eager_code:
                phase = name + OUTSIDE if name in in_steps and start not in steps else name
                calls.append((start, end, phase))
                if duration is not None:
                    durations[phase].append(duration)
    calls.sort()
    counts = Counter(name for _, _, name in calls)
    if len(main) > 1:
        for name, spans in _ops_by_function(host).items():
            in_ops = TimeSet.of(spans) & unassigned
            outside = (in_ops - steps).length if name + OUTSIDE in counts else 0
            times.update({name: in_ops.length - outside, name + OUTSIDE: outside})
            unassigned -= in_ops
    for name, start, end in _turns(host, calls):
        times[name] += unassigned.length_within(start, end)
    return (PhaseTime(name, n, times[name], durations[name]) for name, n in counts.items())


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
