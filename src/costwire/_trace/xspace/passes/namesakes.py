"""Passes that tell apart different functions of one name, such as lambdas."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from copy import copy

from ...events import EventType, Program, Role, rows_of
from ...intervals import NO_LABEL
from ...model import Trace
from ...ops import HOST_KINDS, Op
from ...vocabulary.scopes import BACKWARD_SIGN
from .functions import first_starts_of, is_program_of, outermost_calls, sorter_by_call
from .program_runs import ProgramRuns


def tell_training_from_evaluation(trace: Trace) -> None:
    """Keras names its `tf.function`s for both alike. Rename the calls that compute no gradients.

    Reads: `CALL` events, `ops`. Writes: the calls' `types`, `facts.training_functions`.
    """
    events, training = trace.events, trace.facts.training_functions
    sections = trace.sections_with(Role.CALL)
    if not any("tf_function_call" in call.stats for s in sections for call in set(s.types)):
        return
    is_backward = [
        op.kind in HOST_KINDS and BACKWARD_SIGN.search(op.made_from or op.name) for op in trace.ops
    ]
    backward_starts = sorted(events.starts[event] for event in events.with_ops(is_backward))
    others = []
    for call in rows_of(sections):
        start, end = events.span(call)
        if bisect_left(backward_starts, start) < bisect_right(backward_starts, end):
            training.add(events.types[call].function)
        else:
            others.append(call)
    evaluating = [call for call in others if events.types[call].function in training]
    _rename_calls(trace, ((call, ", without gradients") for call in evaluating))


def tell_namesakes_apart(trace: Trace, runs: ProgramRuns) -> None:
    """Number functions of one name in the order in which they first run: `<lambda>#1`, and so on.

    One function also has several programs if it is compiled again, but their ops come from the same
    code. So programs are of different functions only if none of their ops share an origin.

    Reads: `ops`, `CALL` events. Writes: `programs.suffixes`, `Op.program_and_name`, calls' `types`.
    """
    programs = trace.programs
    by_name: defaultdict[str, dict[Program, list[Op]]] = defaultdict(dict)
    for op, program in zip(trace.ops, programs.of_ops):
        if program and op.made_from:
            by_name[program.name].setdefault(program, []).append(op)
    groups = [_first_programs(name, ops) for name, ops in by_name.items() if len(ops) > 1]
    namesakes = [first_of for first_of in groups if len(set(first_of.values())) > 1]
    if not namesakes:
        return
    first_starts = first_starts_of(trace)
    for first_of in namesakes:
        numbers: dict[Program, int] = {}
        for program in sorted(first_of, key=lambda program: first_starts.get(program, 0)):
            number = numbers.setdefault(first_of[program], len(numbers) + 1)
            programs.suffixes[program] = f"#{number}"
    _number_calls(trace, runs)
    for index, (op, program) in enumerate(zip(trace.ops, programs.of_ops)):
        if program and op.program_and_name:
            origin = programs.name_of(program), op.program_and_name[1]
            trace.ops[index] = op._replace(program_and_name=origin)


def _first_programs(name: str, ops: Mapping[Program, list[Op]]) -> dict[Program, Program]:
    """Map each of the programs with this name to the first one made from the same function."""
    # An eager op has only the line of its caller, which differs from one program to the next.
    has_lines = "lambda" in name or any(len({op.source_line for op in o}) > 1 for o in ops.values())
    first_with_origin: dict[Hashable, Program] = {}
    first_of = {}
    for program, its_ops in ops.items():
        origins = [(op.made_from, op.source_line if has_lines else None) for op in its_ops]
        first_of[program] = next(filter(None, map(first_with_origin.get, origins)), program)
        first_with_origin.update(dict.fromkeys(origins, first_of[program]))
    return first_of


def _number_calls(trace: Trace, runs: ProgramRuns) -> None:
    """Give each call its program's suffix."""
    events, programs = trace.events, trace.programs
    calls = outermost_calls(trace, Role.CALL)
    sorter = sorter_by_call(trace, runs, calls)
    suffixes: dict[int, str] = {}  # by the call's event
    for section in trace.sections_with(Role.OP):
        for op, index in dict.fromkeys(zip(events.ops[section.slice], sorter.steps_of(section))):
            program = programs.of_ops[op]
            if index != NO_LABEL and program and program in programs.suffixes:
                call = calls[index]
                if is_program_of(program.name, events.types[call].function):
                    suffixes[call] = programs.suffixes[program]
    _rename_calls(trace, suffixes.items())


def _rename_calls(trace: Trace, suffixes: Iterable[tuple[int, str]]) -> None:
    """Add a suffix to the name of the function that each of these events calls."""
    types = trace.events.types
    renamed: dict[tuple[EventType, str], EventType] = {}
    for call, suffix in suffixes:
        key = types[call], suffix
        if key not in renamed:
            renamed[key] = copy(types[call])
            renamed[key].function += suffix
        types[call] = renamed[key]
