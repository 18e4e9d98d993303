"""Steps that are calls of a function, and counts of what a profile repeats. This has no pass."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median_high
from typing import NamedTuple

from ...._errors import Error, quoted
from ...._notes import Note, listed
from ...events import Program, Role
from ...intervals import Interval, union
from ...model import MARK_KIND, REPEATS, CallCounts, Trace
from ...ops import Kind
from ...vocabulary import python
from ...vocabulary.ops import INPUT_REQUEST, gets_input
from ...vocabulary.profiles import MODULE, RUNTIME_EVENT, without_last_number
from .functions import (
    CalledFunction,
    FunctionSizes,
    called_functions,
    is_program_of,
    main_loop,
    separate_calls,
    training_programs,
)
from .marks import MarkedSteps, StepMark
from .program_runs import ProgramRuns
from .recording import profiler_span

_Choose = Callable[[Sequence[CalledFunction]], "CalledFunction | None"]


class InferredSteps(NamedTuple):
    function: str
    windows: list[Interval]  # of each step
    step_of_run: dict[int, int]  # set if the steps are the runs of a program on a device

    @property
    def note(self) -> Note:
        what = f"{'run' if self.step_of_run else 'call'} of {quoted(self.function)}"
        return Note(f"The profile marks no steps, so they are inferred: one for each {what}.")


def infer_steps(trace: Trace, runs: ProgramRuns, preferred: str) -> InferredSteps | None:
    """Go by the main loop's function, or else by the requests for input."""
    choose = partial(main_loop, preferred=preferred)
    return _from_compiled(trace, runs, choose) or _from_inputs(trace)


def chosen_steps(trace: Trace, runs: ProgramRuns, name: str) -> InferredSteps:
    """Go by the annotation of this name, or else the compiled function, or else the Python one.

    The Python function comes last because a compiled one has frames too, while it is traced.
    """
    annotations: list[Interval] = []
    frames: defaultdict[str, list[Interval]] = defaultdict(list)
    for section in trace.sections_with(Role.CHOSEN):
        for event_type, span in zip(section.types, section.spans):
            if event_type.name.startswith(python.PREFIX):
                frames[event_type.name.removeprefix(python.PREFIX)].append(span)
            else:
                annotations.append(span)
    if annotations:
        return InferredSteps(name, _ending_with(trace, separate_calls(annotations)), {})
    compiled: set[str] = set()  # for the errors below

    def choose(functions: Sequence[CalledFunction]) -> CalledFunction | None:
        compiled.update(function.name for function in functions)
        return next((f for f in functions if f.name == name or is_program_of(f.name, name)), None)

    if found := _from_compiled(trace, runs, choose):
        return found
    namesakes = [other for other in compiled if other.rpartition("#")[0] == name] or list(frames)
    if len(namesakes) > 1:
        choices = listed(list(map(quoted, sorted(namesakes))), "or")
        raise Error(f"several functions are called {quoted(name)}; name {choices}")
    if not frames:
        others = listed([quoted(other) for other in sorted(compiled)] or ["none"], "and")
        raise Error(f"the profile has no call of {quoted(name)}; its compiled functions: {others}")
    calls = next(iter(frames.values()))
    return InferredSteps(name, _ending_with(trace, separate_calls(calls)), {})


def _program_of(trace: Trace, runs: ProgramRuns, run: int) -> str:
    """The name of a run's program, without the id, which changes when it is compiled again."""
    found = MODULE.fullmatch(runs.names[run])
    return trace.programs.name_of(Program(found[1], int(found[2]))) if found else runs.names[run]


def _from_compiled(trace: Trace, runs: ProgramRuns, choose: _Choose) -> InferredSteps | None:
    if found := _from_modules(trace, runs, choose):
        return found
    main = choose(called_functions(trace))
    return InferredSteps(main.name, _ending_with(trace, main.spans), {}) if main else None


def _from_modules(trace: Trace, runs: ProgramRuns, choose: _Choose) -> InferredSteps | None:
    """Step k is the k-th run of the main program on every device."""
    times: Counter[str] = Counter()
    runs_of: defaultdict[str, dict[str, array[int]]] = defaultdict(dict)  # by program and device
    for device in runs.modules:
        for run in runs.in_order(device):
            name = _program_of(trace, runs, run)
            times[name] += runs.ends[run] - runs.starts[run]
            if device not in runs_of[name]:
                runs_of[name][device] = array("I")
            runs_of[name][device].append(run)
    training = training_programs(trace) if len(times) > 1 else set()

    def function(name: str) -> CalledFunction:
        most_runs = max(runs_of[name].values(), key=len)
        spans = [(runs.starts[run], runs.ends[run]) for run in most_runs]
        return CalledFunction(name, spans, times[name], name in training)

    if not (main := choose(list(map(function, times)))):
        return None
    spans, step_of_run = main.spans, {}
    for on_device in runs_of[main.name].values():
        for step, run in enumerate(on_device):
            step_of_run[run] = step
            if runs.ends[run] > spans[step][1]:
                spans[step] = spans[step][0], runs.ends[run]
    return InferredSteps(main.name, _ending_with(trace, spans), step_of_run)


def _from_inputs(trace: Trace) -> InferredSteps | None:
    events = trace.events
    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for event in events.with_ops(
        [op.kind is Kind.WAIT and gets_input(op.type) for op in trace.ops]
    ):
        by_name[trace.op_of(event).name].append(event)
    requests = max((union(events.spans(found)) for found in by_name.values()), key=len, default=[])
    # A request with nothing after it only found the end of the dataset.
    starts = [start for start, end in requests if end < trace.span]
    if len(starts) < 2:
        return None
    usual = median_high([later - earlier for earlier, later in zip(starts, starts[1:])])
    ends = [*starts[1:], min(starts[-1] + usual, trace.span)]
    return InferredSteps(INPUT_REQUEST, list(zip(starts, ends)), {})


def _ending_with(trace: Trace, calls: Sequence[Interval]) -> list[Interval]:
    """Make steps that each end with a call, and so include the wait for input before it."""
    ends = sorted(end for _, end in calls)
    gaps = [max(start - end, 0) for (start, _), end in zip(calls[1:], ends)]
    usual_gap = median_high(gaps or [0])
    first_start, began = min(calls[0][0], ends[0]), profiler_span(trace)[0] or 0
    return list(zip([max(first_start - usual_gap, min(first_start, began)), *ends], ends))


def count_calls(
    trace: Trace,
    runs: ProgramRuns,
    marked: MarkedSteps,
    inferred: InferredSteps | None,
    preferred: str,
) -> CallCounts:
    """Count what a profile repeats, so that a comparison can tell how long each side is."""
    host_marks = [step[0] for step in marked if step[0].thread is not None]
    kinds, times = _kinds_of(host_marks), Counter[str]()
    for kind, mark in zip(kinds, host_marks):
        times[kind] += mark.end - mark.start
    calls = sorted((span, f.name) for f in called_functions(trace) for span in f.spans)
    sequences = [[name for _, name in calls]]
    for device in runs.modules:
        sequences.append([_program_of(trace, runs, run) for run in runs.in_order(device)])
    sizes = FunctionSizes(trace)
    counts, recurring, heavy = Counter(kinds), _recurring(kinds, set(kinds)), set(kinds)
    for sequence in filter(None, sequences):
        counts |= Counter(sequence)
        heavy |= sizes.heavy(set(sequence))
        recurring |= _recurring(sequence, heavy)
    main, has_marks = max(times, key=lambda kind: times[kind], default=""), bool(marked)
    # Without marks on the host, a TPU marks the run of every program as a step.
    if not host_marks and 0 < len(marked) <= max(map(len, runs.modules.values()), default=0):
        inferred = infer_steps(trace, runs, preferred)
    if inferred:
        counts[inferred.function] = len(inferred.windows)
        main, has_marks = inferred.function, False
    candidates = frozenset({*recurring, *heavy, main} & counts.keys())
    return CallCounts(counts, recurring, candidates, main, has_marks)


def _kinds_of(marks: Sequence[StepMark]) -> list[str]:
    """Each mark's name without its number.

    If the profiler starts or stops inside a mark, an event of the runtime takes that mark's place.
    It gets the kind of its neighbour.
    """
    kinds = [MARK_KIND + without_last_number(mark.name) for mark in marks]
    for edge, neighbour in (0, 1), (-1, -2):
        if len(marks) > 1 and RUNTIME_EVENT.match(marks[edge].name):
            kinds[edge] = kinds[neighbour]
    return kinds


def _recurring(sequence: Sequence[str], heavy: set[str]) -> dict[str, tuple[int, int]]:
    """Find the names that keep coming back between the calls of the loop, from start to end.

    The loop is the heavy functions that repeat. See `CallCounts.recurring` for the result. This
    goes by order and not by time, so every recording of one program gives the same answer.
    """
    counts = Counter(sequence)
    loops = {name for name in heavy if counts[name] >= REPEATS}
    seen, total = Counter[str](), 0
    # For each call, how many calls of other loop functions came before it.
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for name in sequence:
        positions[name].append(total - seen[name])
        if name in loops:
            seen[name], total = seen[name] + 1, total + 1
    found = {}
    for name, at in positions.items():
        longest_gap = max((later - earlier for earlier, later in zip(at, at[1:])), default=0)
        before, after = at[0], total - seen[name] - at[-1]
        if loops == {name} or (len(set(at)) >= REPEATS and max(before, after) <= 2 * longest_gap):
            found[name] = at[-1] - at[0], before + after
    return found
