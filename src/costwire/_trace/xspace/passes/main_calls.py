"""Passes that link compiled functions to each call's work, and to each version's HLO."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

from ...events import Program, Role
from ...intervals import ALL_TIME, TimeSet
from ...model import Trace
from ...ops import Kind, Parameters
from ...vocabulary.activities import COMPILING, Activity
from ...vocabulary.profiles import function_key, program_key
from .functions import first_starts_of, sorter_by_call
from .program_runs import ProgramRuns


def add_pending_calls(trace: Trace, runs: ProgramRuns) -> None:
    """Add an event from each call of a main function until its work is done.

    A call can return before its work starts. Its time in the queue, behind the thread's call
    before it, is left out. A function gets no such events if the end of its work is unknown.

    Reads: the derived calls, links, `Trace.main_functions`. Writes: derived events, in the order of
    the calls.
    """
    events, main = trace.events, trace.main_functions
    calls = [e for e in trace.events_doing(Activity.CALL) if trace.op_of(e).subject in main]
    ends = dict(_work_ends(trace, runs, calls))
    starts, busy_until = dict[int, int](), dict[int, int]()  # by call, and by thread
    for call in sorted(ends, key=lambda call: events.starts[call]):
        start = events.starts[call]
        earlier_end = busy_until.get(events.threads[call], start)
        starts[call] = earlier_end if start < earlier_end < ends[call] else start
        busy_until[events.threads[call]] = ends[call]
    for (thread, op), some in groupby(ends, key=lambda e: (events.threads[e], trace.op_of(e))):
        spans = [(starts[call], ends[call]) for call in some]
        trace.add_derived_events(trace.threads[thread], Activity.PENDING, op.subject, spans)


def _work_ends(trace: Trace, runs: ProgramRuns, calls: list[int]) -> Iterator[tuple[int, int]]:
    """Yield each call with the time at which both it and its work have ended."""
    if not calls:
        return
    events, sorter = trace.events, sorter_by_call(trace, runs, calls)
    for section in trace.sections_with(Role.OP):
        if "correlation_id" in section.stats:
            sorter.steps_of(section)  # this finds when each call's kernels end
    by_function: defaultdict[str, dict[int, int]] = defaultdict(dict)
    for call, end in zip(calls, sorter.work_ends):
        by_function[trace.op_of(call).subject][call] = end
    has_kernels = any(op.kind is Kind.KERNEL for op in trace.ops)
    for function, ends in by_function.items():
        is_linked = any(end > events.starts[call] for call, end in ends.items())
        # Otherwise the ops run inside the call, as TensorFlow's do on a CPU.
        is_asynchronous = has_kernels or trace.lacks_work or trace.main_functions[function]
        if is_asynchronous and not is_linked:
            ends = _ends_by_order(trace, trace.main_functions[function], list(ends))
        yield from ((call, max(end, events.end(call))) for call, end in ends.items())


def _ends_by_order(trace: Trace, programs: set[str], calls: list[int]) -> dict[int, int]:
    """Without links, go by the ops that run once in each call. The result is empty if none does."""
    events, by_op = trace.events, defaultdict[int, list[int]](list)
    is_its = [op.program_and_name and op.program_and_name[0] in programs for op in trace.ops]
    for event in events.with_ops(is_its):
        by_op[events.ops[event]].append(events.end(event))
    once = [sorted(ends) for ends in by_op.values() if len(ends) == len(calls)]
    ends = dict(zip(sorted(calls, key=lambda call: events.starts[call]), map(max, zip(*once))))
    return {call: ends[call] for call in calls if ends}


def keep_versions(trace: Trace) -> None:
    """Keep the HLO of the main and the compiled functions, for their parameters.

    Reads: the compiles, `Trace.programs`, `Trace.steps`. Writes: `Trace.read_parameters`.
    """
    windows = [window for step in trace.steps for window in step.windows]
    chosen = TimeSet.of_intervals(windows) if trace.other_steps and windows else ALL_TIME
    hlo = {
        function: list(filter(None, map(trace.programs.hlo_of, programs)))
        for function, programs in versions_during(trace, *chosen.hull()).items()
    }
    trace.read_parameters = partial(_read_parameters, hlo)


def versions_during(trace: Trace, first: int, last: int) -> dict[str, list[Program]]:
    """Each function's programs that first ran in this time, in order, after the one before them."""
    programs = trace.programs
    compiled = {op.subject for op in trace.ops if op.activity in COMPILING}
    starts = first_starts_of(trace) if compiled else {}
    ran = [p for p in dict.fromkeys(programs.of_ops) if p and programs.hlo_of(p)]
    ran.sort(key=lambda program: starts.get(program, first))
    ran_by_key, all_by_key = _by_function(trace, ran), _by_function(trace, programs.with_hlo)
    versions = {}
    for function in compiled | trace.main_functions.keys():
        its_programs = ran_by_key[function_key(function)]
        if not its_programs and list(trace.main_functions) == [function]:
            its_programs = ran  # only JAX names a program after its function
        earlier = [program for program in its_programs if starts.get(program, first) < first]
        new = [p for p in its_programs if first <= starts.get(p, first) <= last]
        # A profile also has the HLO of a version that ran only before the profiler started.
        unused = set(all_by_key[function_key(function)]).difference(its_programs)
        if function in compiled and not earlier and len(new) == len(unused) == 1:
            earlier = list(unused)
        versions[function] = earlier[-1:] + new
    return versions


def _by_function(trace: Trace, programs: Sequence[Program]) -> defaultdict[str, list[Program]]:
    found: defaultdict[str, list[Program]] = defaultdict(list)
    for program in programs:
        found[program_key(trace.programs.name_of(program))].append(program)
    return found


def _read_parameters(versions: Mapping[str, Sequence[bytes]], function: str) -> list[Parameters]:
    if not versions.get(function):
        return []
    from ...hlo.parameters import parameters_of  # declaring its messages is slow

    found = list(map(parameters_of, versions[function]))
    return [parameters for parameters in found if parameters is not None]
