"""The compiled functions that a program calls, and which of them do its work. This has no pass."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from statistics import median_low
from typing import NamedTuple

from ...events import Program, Role, rows_of
from ...intervals import Interval, union
from ...model import Trace
from ...vocabulary.profiles import function_key, program_key
from ...vocabulary.scopes import BACKWARD_SIGN
from .marks import StepMark, StepSorter
from .program_runs import ProgramRuns
from .table import first_starts_by_type, op_events

_LEAST_WORK = 0.05  # a main function does at least this share of all functions' work
_DWARFED = 10  # a function is not the loop if another does this many times its work
_NEARLY_AS_LONG = 0.7  # a function that goes on for this share of the longest runs alongside it


class CalledFunction(NamedTuple):
    name: str
    spans: list[Interval]  # of its calls, in order
    work: int  # their time, without compiling
    trains: bool  # it has a backward pass

    @property
    def loop_time(self) -> int:
        """How long all its calls would take at their usual pace."""
        starts = [start for start, _ in self.spans]
        return len(starts) * median_low([b - a for a, b in zip(starts, starts[1:])])


def outermost_calls(trace: Trace, *roles: Role) -> list[int]:
    """The calls that the program itself made, by thread and then in order.

    The others are inside these: JAX records each call twice, and tracing a function calls the
    functions that it uses.
    """
    by_thread = trace.sections_by_thread(*roles).values()
    return [call for sections in by_thread for call in trace.events.outermost(rows_of(sections))]


def sorter_by_call(trace: Trace, runs: ProgramRuns, calls: Sequence[int]) -> StepSorter:
    """Sorts ops into the calls that started them, in the same way as into steps."""
    events = trace.events
    marks = [[StepMark(*events.span(call), None, thread=events.threads[call])] for call in calls]
    return StepSorter(trace, runs, marks, {})


def first_starts_of(trace: Trace) -> dict[Program | None, int]:
    """When each program first ran."""
    starts: dict[Program | None, int] = {}
    for event_type, start in first_starts_by_type(trace).items():
        starts[event_type.program] = min(start, starts.get(event_type.program, start))
    return starts


def called_functions(trace: Trace) -> list[CalledFunction]:
    events, programs = trace.events, trace.programs
    spans: defaultdict[str, list[Interval]] = defaultdict(list)
    threads: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for call in outermost_calls(trace, Role.CALL):
        spans[events.types[call].function].append(events.span(call))
        threads[events.types[call].function][events.threads[call]] += 1
    # An asynchronous call returns at once, so the time of its program's ops says more.
    op_times: Counter[str] = Counter()
    if len(spans) > 1 and any(programs.of_ops):
        self_times = events.sums().self_times
        for index, program in enumerate(programs.of_ops):
            if program and index in self_times:
                op_times[program_key(programs.name_of(program))] += self_times[index]
    training = set(map(program_key, training_programs(trace))) if op_times else set()

    def function(name: str, calls: list[Interval]) -> CalledFunction:
        key, in_calls = function_key(name), len(calls) * median_low([b - a for a, b in calls])
        trains = name in trace.facts.training_functions or key in training
        # Replicas make each call together. A server's threads overlap only by chance.
        joined = separate_calls(calls)
        are_replicas = len(joined) == max(threads[name].values())
        return CalledFunction(
            name, joined if are_replicas else sorted(calls), op_times[key] or in_calls, trains
        )

    return [function(name, calls) for name, calls in sorted(spans.items())]


def separate_calls(spans: Iterable[Interval]) -> list[Interval]:
    """Join the calls that overlap, as on several threads. Those that only touch stay apart."""
    shortened = ((start, max(end - 1, start)) for start, end in spans)
    return [(start, end + 1) for start, end in union(shortened)]


def training_programs(trace: Trace) -> set[str]:
    """The names of the programs that have a backward pass."""
    return {
        trace.programs.name_of(program)
        for op, program in zip(trace.ops, trace.programs.of_ops)
        if program and BACKWARD_SIGN.search(op.made_from or "")
    }


def main_functions(trace: Trace) -> dict[str, set[str]]:
    """The functions that train or do much of the work, each with the names of its programs."""
    functions = called_functions(trace)
    programs: defaultdict[str, set[str]] = defaultdict(set)
    for program in filter(None, set(trace.programs.of_ops)):
        name = trace.programs.name_of(program)
        programs[program_key(name)].add(name)
    least = _LEAST_WORK * sum(function.work for function in functions)
    main = [function.name for function in functions if function.trains or function.work >= least]
    return {name: programs[function_key(name)] for name in main}


class FunctionSizes:
    """How much data each function moves, and which ones train. Neither depends on speed."""

    def __init__(self, trace: Trace) -> None:
        programs, counts = trace.programs, Counter(trace.events.ops[: len(op_events(trace))])
        self._bytes: Counter[str] = Counter()
        for index, (op, program) in enumerate(zip(trace.ops, programs.of_ops)):
            if program and op.work:
                key = program_key(programs.name_of(program))
                self._bytes[key] += counts[index] * (op.work.bytes or 0)
        self._training = set(map(program_key, training_programs(trace)))
        self._training.update(map(function_key, trace.facts.training_functions))

    def heavy(self, names: Collection[str]) -> set[str]:
        """Of these functions or programs, those that train, or else those that move much data."""
        keys = {name: {function_key(name), program_key(name)} for name in names}
        if training := {name for name in names if keys[name] & self._training}:
            return training
        sizes = {name: max(self._bytes[key] for key in keys[name]) for name in names}
        least = _LEAST_WORK * sum(sizes.values())
        return {name for name in names if sizes[name] >= least}


def main_loop(functions: Sequence[CalledFunction], preferred: str) -> CalledFunction | None:
    """The `preferred` function if it repeats, or else the one that trains or goes on the longest.

    Several can go on together, such as a step and an evaluation after every tenth step. Then it is
    the one with the most calls.
    """
    if chosen := [f for f in functions if f.name == preferred and len(f.spans) > 1]:
        return chosen[0]
    most = max((function.work for function in functions), default=0)
    repeating = [f for f in functions if len(f.spans) > 1 and f.work * _DWARFED >= most]
    repeating = [function for function in repeating if function.trains] or repeating
    longest = max((function.loop_time for function in repeating), default=0)
    together = [f for f in repeating if f.loop_time >= _NEARLY_AS_LONG * longest]
    return max(together, key=lambda function: (len(function.spans), function.work), default=None)


def is_program_of(program: str, function: str) -> bool:
    return program_key(program) == function_key(function)
