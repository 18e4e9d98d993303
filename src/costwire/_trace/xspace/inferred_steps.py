"""Steps from the calls of a function: the one that the user names, or else the main loop's."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from statistics import median_high
from typing import NamedTuple

from ..._errors import Error, quoted
from ..._notes import Note, listed
from ..intervals import Interval, union
from ..model import Kind
from ..vocabulary import gets_input
from .event_types import Role
from .functions import (
    Function,
    called_functions,
    is_program_of,
    main_loop,
    separate_calls,
    training_programs,
)
from .plane import MODULE, Program
from .profile import Profile
from .program_runs import ProgramRuns

_INPUT = "IteratorGetNext"


_Choose = Callable[[Sequence[Function]], "Function | None"]


class Inferred(NamedTuple):
    function: str
    windows: list[Interval]  # of each step
    step_of_run: dict[int, int]  # set if the steps are the runs of a program on a device

    @property
    def note(self) -> Note:
        what = f"{'run' if self.step_of_run else 'call'} of {quoted(self.function)}"
        return Note(f"The profile marks no steps, so they are inferred: one for each {what}.")


def infer_steps(profile: Profile, runs: ProgramRuns, preferred: str) -> Inferred | None:
    """A `preferred` function makes the steps if it repeats."""
    choose = partial(main_loop, preferred=preferred)
    return _from_compiled(profile, runs, choose) or _from_inputs(profile)


def chosen_steps(profile: Profile, runs: ProgramRuns, name: str) -> Inferred:
    """Go by the annotation of this name, or else the compiled function, or else the Python one.

    A compiled function has Python frames too, but only while it is traced.
    """
    annotations: list[Interval] = []
    frames: defaultdict[str, list[Interval]] = defaultdict(list)
    for _, events in profile.having(Role.CHOSEN):
        for event, span in zip(events.types, zip(events.starts, events.ends())):
            if event.name.startswith("$"):
                frames[event.name[1:]].append(span)
            else:
                annotations.append(span)
    compiled: set[str] = set()

    def choose(functions: Sequence[Function]) -> Function | None:
        compiled.update(function.name for function in functions)
        return next((f for f in functions if f.name == name or is_program_of(f.name, name)), None)

    if not annotations and (found := _from_compiled(profile, runs, choose)):
        return found
    namesakes = [other for other in compiled if other.rpartition("#")[0] == name] or list(frames)
    if not annotations and len(namesakes) > 1:
        choices = listed(list(map(quoted, sorted(namesakes))), "or")
        raise Error(f"several functions are called {quoted(name)}; name {choices}")
    if not (spans := annotations or next(iter(frames.values()), [])):
        others = listed([quoted(other) for other in sorted(compiled)] or ["none"], "and")
        raise Error(f"the profile has no call of {quoted(name)}; its compiled functions: {others}")
    return Inferred(name, _ending_with(profile, separate_calls(spans)), {})


def program_of(profile: Profile, runs: ProgramRuns, run: int) -> str:
    """Without its id, which changes when it is compiled again."""
    found = MODULE.fullmatch(runs.names[run])
    return profile.name_of(Program(found[1], int(found[2]))) if found else runs.names[run]


def _from_compiled(profile: Profile, runs: ProgramRuns, choose: _Choose) -> Inferred | None:
    if found := _from_modules(profile, runs, choose):
        return found
    main = choose(called_functions(profile))
    return main and Inferred(main.name, _ending_with(profile, main.spans), {})


def _from_inputs(profile: Profile) -> Inferred | None:
    trace, events = profile.trace, profile.trace.events
    by_name: defaultdict[str, list[int]] = defaultdict(list)
    for event in events.with_ops(
        [op.kind is Kind.WAIT and gets_input(op.type) for op in trace.ops]
    ):
        by_name[trace.op_of(event).name].append(event)
    requests = max((union(events.spans(own)) for own in by_name.values()), key=len, default=[])
    # A request with nothing after it only found the end of the dataset.
    starts = [start for start, end in requests if end < trace.span]
    if len(starts) < 2:
        return None
    usual = median_high([later - earlier for earlier, later in zip(starts, starts[1:])])
    ends = [*starts[1:], min(starts[-1] + usual, trace.span)]
    return Inferred(_INPUT, list(zip(starts, ends)), {})


def _from_modules(profile: Profile, runs: ProgramRuns, choose: _Choose) -> Inferred | None:
    """Step k is the k-th run of the main program on every device."""
    times: Counter[str] = Counter()
    by_device: defaultdict[str, dict[str, array[int]]] = defaultdict(dict)  # by program first
    for device in runs.modules:
        for run in runs.in_order(device):
            name = program_of(profile, runs, run)
            times[name] += runs.ends[run] - runs.starts[run]
            if device not in by_device[name]:
                by_device[name][device] = array("I")
            by_device[name][device].append(run)
    training = training_programs(profile) if len(times) > 1 else set()

    def function(name: str) -> Function:
        own = max(by_device[name].values(), key=len)
        spans = [(runs.starts[run], runs.ends[run]) for run in own]
        return Function(name, spans, times[name], name in training)

    if not (main := choose(list(map(function, times)))):
        return None
    devices, spans = by_device[main.name].values(), main.spans
    step_of_run = {}
    for own_runs in devices:
        for step, run in enumerate(own_runs):
            step_of_run[run] = step
            if runs.ends[run] > spans[step][1]:
                spans[step] = spans[step][0], runs.ends[run]
    return Inferred(main.name, _ending_with(profile, spans), step_of_run)


def _ending_with(profile: Profile, spans: Sequence[Interval]) -> list[Interval]:
    """Steps that each end with a span, and so include the wait for input that comes before it."""
    ends = sorted(end for _, end in spans)
    gaps = [max(start - end, 0) for (start, _), end in zip(spans[1:], ends)]
    usual_gap = median_high(gaps or [0])
    first_start, began = min(spans[0][0], ends[0]), profile.program_span()[0] or 0
    return list(zip([max(first_start - usual_gap, min(first_start, began)), *ends], ends))
