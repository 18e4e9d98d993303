"""Passes that settle each event's activity, where its name does not. See docs/method/why.md."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

from ...._notes import warning
from ...columns import flags_of
from ...events import Role, Section, Thread
from ...intervals import ALL_TIME, NO_TIME, Interval, TimeSet, Timetable
from ...model import Trace
from ...ops import Kind
from ...vocabulary.activities import COMPILING, INPUT_PIPELINE, STAGES, Activity
from ...vocabulary.ops import GRAIN, is_autotuning, stage_path
from ...vocabulary.profiles import EXECUTOR, INPUT_THREAD, STAGE_FUNCTION
from .functions import main_functions, outermost_calls
from .table import events_with_id

_USUAL_TRACINGS = 2  # a function that creates variables is traced twice in its first call

_AUTOTUNED = warning(
    "The recording has a warm-up, in which the GPU autotunes: it tries several kernels for each "
    "op, with {}. Later steps do not do that.",
    "redzone check",
)


class _CompilingCall(NamedTuple):
    start: int
    end: int
    thread: Thread
    function: str
    tracings: int = 0  # if the call traced a `tf.function`, how often that has been traced so far


def label_activities(trace: Trace) -> None:
    """Separate the input pipeline's work from the model's, and add waits, calls and compiles.

    Reads: `Op.activity`, `parents`, marks and calls. Writes: the column `ops`, derived events,
    `Trace.main_functions`, `Trace.driving_threads`.
    """
    events = trace.events
    trace.main_functions = main_functions(trace)
    sections = trace.sections_by_thread(Role.OP, Role.RUNTIME)
    input_work = _times_of_input_work(trace, sections)
    unchanged = (None, Activity.FRAME, *INPUT_PIPELINE)
    may_change = [op.activity not in unchanged for op in trace.ops]
    for_input = [
        event
        for thread, times in input_work.items()
        for event in _with_ops(sections[thread], may_change)
        if times is ALL_TIME or events.starts[event] in times
    ]
    trace.set_activity(for_input, Activity.INPUT_WORK)

    trace.driving_threads = driving = _driving_threads(trace, input_work)
    waits = trace.events_doing(Activity.DEVICE_WAIT)
    trace.set_activity([event for event in waits if events.threads[event] not in driving], None)
    _add_awaits(trace)
    _add_waits_in_stages(trace, [s for i in sorted(driving) for s in sections[trace.threads[i]]])
    _add_calls_and_compiles(trace, input_work)


def _with_ops(sections: Sequence[Section], is_chosen: Sequence[object]) -> Iterator[int]:
    """As `Events.with_ops`, for the events of these sections only."""
    if not any(is_chosen):
        return
    for section in sections:
        yield from compress(section.rows, flags_of(section.events.ops[section.slice], is_chosen))


def _times_of_input_work(
    trace: Trace, sections: Mapping[Thread, list[Section]]
) -> dict[Thread, TimeSet]:
    """When each thread works for an input pipeline."""
    # An executor that runs a stage's function has the same id as the stage's call of it.
    executors: defaultdict[int, list[int]] = defaultdict(list)
    if call_ids := {id for _, id in _ids_of(trace, Role.OP, STAGE_FUNCTION)}:
        for event, id in _ids_of(trace, Role.RUNTIME, EXECUTOR):
            if id in call_ids:
                executors[trace.events.threads[event]].append(event)
    is_stage = [op.subject and op.activity in INPUT_PIPELINE for op in trace.ops]
    found = {}
    for thread in trace.threads:
        if INPUT_THREAD.match(thread.name):
            found[thread] = ALL_TIME
        elif work := [*_with_ops(sections[thread], is_stage), *executors[thread.index]]:
            found[thread] = TimeSet.of(trace.events.spans(work))
    return found


def _ids_of(trace: Trace, role: Role, subject: str) -> Iterator[tuple[int, int]]:
    """Yield (event, its stat `id`) for the events with this subject."""
    for event, id in events_with_id(trace, role, "id"):
        if trace.op_of(event).subject == subject:
            yield event, id


def _driving_threads(trace: Trace, input_work: Mapping[Thread, TimeSet]) -> set[int]:
    """The threads that run the program's loop. Only they can keep a device waiting."""
    main = trace.main_functions
    marking = {s.thread.index for s in trace.sections_with(Role.MARK) if s.thread.is_host}
    calling = {
        section.thread.index
        for section in trace.sections_with(Role.CALL) or trace.sections_with(Role.EAGER_CALL)
        if input_work.get(section.thread) is not ALL_TIME
        and (not main or any(call.function in main for call in section.types))
    }
    starting = {section.thread.index for section in trace.sections_with(Role.PROFILER)}
    return marking & calling or marking | calling or starting


def _add_awaits(trace: Trace) -> None:
    """The method `block_until_ready` of an array has no frame, only an event at each end."""
    for thread, sections in trace.sections_by_thread(Role.AWAIT).items():
        if thread.index in trace.driving_threads:
            edges = sorted(
                (time, "_p" in edge.stats)
                for section in sections
                for time, edge in zip(section.starts, section.types)
            )
            pairs = zip(edges, edges[1:])
            spans = [(start, end) for (start, opens), (end, again) in pairs if opens and not again]
            trace.add_derived_events(thread, Activity.DEVICE_WAIT, "block_until_ready", spans)


def _add_waits_in_stages(trace: Trace, driving: Sequence[Section]) -> None:
    """Grain has no `IteratorGetNext`. There, the loop waits while its thread runs a stage."""
    events = trace.events
    paths = [stage_path(op.subject) if op.activity in STAGES else () for op in trace.ops]
    if not any(paths):
        return
    has_waits = any(op.activity is Activity.INPUT_WAIT for op in trace.ops)
    waits = sorted(
        _with_ops(driving, [path and (path[0] == GRAIN or not has_waits) for path in paths])
    )
    if not waits and not has_waits:  # nothing shows who waits, so take each pipeline's last stage
        is_last = [path and len(path) == (2 if path[0] == GRAIN else 1) for path in paths]
        waits = list(events.with_ops(is_last))
    for event in waits:
        thread, stage = trace.threads[events.threads[event]], trace.op_of(event).subject
        trace.add_derived_events(thread, Activity.INPUT_WAIT, stage, [events.span(event)])


def _add_calls_and_compiles(trace: Trace, input_work: Mapping[Thread, TimeSet]) -> None:
    """Add the outermost calls, and replace the compiler's many events with one for each call."""
    events = trace.events
    compiler_events = list(trace.events_doing(Activity.COMPILE))
    compiling = TimeSet.of(events.spans(compiler_events))
    calls: defaultdict[tuple[Thread, str], list[Interval]] = defaultdict(list)
    candidates: list[_CompilingCall] = []
    for event in outermost_calls(trace, Role.CALL, Role.EAGER_CALL):
        thread, call = trace.threads[events.threads[event]], events.types[event]
        start, end = span = events.span(event)
        if start in input_work.get(thread, ()):
            continue
        calls[thread, call.function].append(span)
        if call.stats.get("tf_function_call", "").startswith("traced"):
            tracings = max(call.stats.get("tracing_count", 1), 1)
            candidates.append(_CompilingCall(start, end, thread, call.function, tracings))
        elif compiler_events and compiling.length_within(start, end):
            candidates.append(_CompilingCall(start, end, thread, call.function))
    first_calls: dict[str, int] = {}
    for (thread, function), spans in calls.items():
        trace.add_derived_events(thread, Activity.CALL, function, spans)
        first_calls[function] = min(spans[0][0], first_calls.get(function, spans[0][0]))
    compiles = list(_compiles(trace, candidates, compiler_events))
    trace.set_activity(compiler_events, None)
    for start, end, thread, function, tracings in compiles:
        is_repeat = first_calls.get(function, start) < start or tracings > _USUAL_TRACINGS
        activity = Activity.RECOMPILE if is_repeat else Activity.COMPILE
        trace.add_derived_events(thread, activity, function, [(start, end)])


def _compiles(
    trace: Trace, calls: list[_CompilingCall], compiler_events: list[int]
) -> Iterator[_CompilingCall]:
    """A call compiles from its start until it launches what the compiler made, on any thread."""
    events = trace.events
    ends = dict(_ends_of_tracing(trace, calls))  # by the index of the call
    call_at = Timetable((call.start, call.end, index) for index, call in enumerate(calls))
    named = sorted((events.starts[e], e) for e in compiler_events if trace.op_of(e).subject)
    launches = []
    if compiler_events:
        launches = sorted(events.starts[e] for e in _runtime_events(trace, Activity.LAUNCH))
    for start, end in TimeSet.of(events.spans(compiler_events)):
        index = call_at.at(start)
        if index is not None and end <= calls[index].end:
            following = bisect_left(launches, end)
            end = min([calls[index].end, *launches[following : following + 1]])
            ends[index] = max(ends.get(index, end), end)
        else:  # ahead of time, as with `lower().compile()`. The compiler may name the module
            first = bisect_right(named, (start,))
            is_named = first < len(named) and named[first][0] < end
            event = named[first][1] if is_named else compiler_events[0]
            function = trace.op_of(event).subject if is_named else ""
            yield _CompilingCall(start, end, trace.threads[events.threads[event]], function)
    for index, end in ends.items():
        yield calls[index]._replace(end=end)


def _runtime_events(trace: Trace, activity: Activity) -> Iterator[int]:
    flags = [op.activity is activity and op.kind is Kind.RUNTIME for op in trace.ops]
    return trace.events.with_ops(flags)


def _ends_of_tracing(trace: Trace, calls: list[_CompilingCall]) -> Iterator[tuple[int, int]]:
    """Yield (index, end). TensorFlow optimizes a new graph until the moment that it runs it."""
    tracing = {index: call for index, call in enumerate(calls) if call.tracings}
    if not tracing:
        return
    run_starts: defaultdict[int, list[int]] = defaultdict(list)  # by thread
    for event in _runtime_events(trace, Activity.KERNEL_RUN):
        run_starts[trace.events.threads[event]].append(trace.events.starts[event])
    for starts in run_starts.values():
        starts.sort()
    for index, call in tracing.items():
        starts = run_starts[call.thread.index]
        last = bisect_right(starts, call.end) - 1
        yield index, starts[last] if last >= 0 and starts[last] >= call.start else call.end


def add_autotuning(trace: Trace) -> None:
    """Add an event for each time that a GPU tries kernels. It spans the trial's redzone checks.

    Checks are one trial if they fall in the same compile, or else are of the same op and step.

    Reads: `Op.kernel`, the compiles, the column `steps`. Writes: derived events.
    """
    events = trace.events
    checks = list(events.with_ops([is_autotuning(op) for op in trace.ops]))
    compiles = trace.times_doing(*COMPILING) if checks else NO_TIME
    trials: dict[tuple[int, object], Interval] = {}  # by thread and trial
    for event in checks:
        start, end = events.span(event)
        trial: object = trace.op_of(event).name, events.steps[event]
        if start in compiles:
            trial = compiles.start_of_interval_at(start)
        first, last = trials.get((events.threads[event], trial), (start, end))
        trials[events.threads[event], trial] = min(first, start), max(last, end)
    for (thread, _), span in trials.items():
        trace.add_derived_events(trace.threads[thread], Activity.AUTOTUNE, "autotuning", [span])
    if checks:  # checks in a recompile are not a warm-up
        again = trace.times_doing(Activity.RECOMPILE)
        trace.notes[_AUTOTUNED] = sum(events.starts[event] not in again for event in checks)
