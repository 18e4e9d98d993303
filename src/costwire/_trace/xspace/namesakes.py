"""The pass that tells apart compiled functions of one name, such as lambdas.

One function also has several programs if it is compiled again, but the ops of those come from the
same code. So programs are of different functions if no op of one has the origin of another's op.
The functions are numbered in the order in which they first run: `<lambda>#1`, `<lambda>#2`.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping

from ..intervals import Timetable
from ..model import Op
from .calls import outermost_calls
from .event_types import Role
from .functions import is_program_of, rename_calls
from .marks import Mark
from .plane import Program
from .profile import Profile
from .program_runs import ProgramRuns
from .steps import sort_into_steps


def tell_namesakes_apart(profile: Profile) -> None:
    by_name: defaultdict[str, dict[Program, list[Op]]] = defaultdict(dict)
    for op, program in zip(profile.trace.ops, profile.programs):
        if program and op.made_from:
            by_name[program.name].setdefault(program, []).append(op)
    functions = [_functions(name, ops) for name, ops in by_name.items() if len(ops) > 1]
    if namesakes := [found for found in functions if len(set(found.values())) > 1]:
        in_order = _programs_in_order(profile)
        for function_of in namesakes:
            numbers: dict[Program, int] = {}
            for program in sorted(function_of, key=lambda program: in_order.get(program, 0)):
                number = numbers.setdefault(function_of[program], len(numbers) + 1)
                profile.suffixes[program] = f"#{number}"
        _number_calls(profile)
        ops = profile.trace.ops
        for index, (op, program) in enumerate(zip(ops, profile.programs)):
            if program and op.program_and_name:
                origin = profile.name_of(program), op.program_and_name[1]
                ops[index] = op._replace(program_and_name=origin)


def _functions(name: str, ops: Mapping[Program, list[Op]]) -> dict[Program, Program]:
    """For each program, the first one that is compiled from the same function."""
    # An eager op has only the line of its caller, which differs from one program to the next.
    has_lines = "lambda" in name or any(len({op.source_line for op in o}) > 1 for o in ops.values())
    first_with: dict[Hashable, Program] = {}
    function_of = {}
    for program, its_ops in ops.items():
        origins = [(op.made_from, has_lines and op.source_line) for op in its_ops]
        function_of[program] = next(filter(None, map(first_with.get, origins)), program)
        first_with.update(dict.fromkeys(origins, function_of[program]))
    return function_of


def _programs_in_order(profile: Profile) -> dict[Program | None, int]:
    """When each first runs."""
    starts: dict[Program | None, int] = {}
    for program, start in _by_program(profile, profile.trace.events.starts):
        starts[program] = min(start, starts.get(program, start))
    return starts


def _by_program(profile: Profile, column: Iterable[int]) -> Iterable[tuple[Program | None, int]]:
    return zip(map(profile.programs.__getitem__, profile.trace.events.ops), column)


def _number_calls(profile: Profile) -> None:
    """A call's program is found as a step's ops are, by taking each call for a step."""
    events = profile.trace.events
    calls = [
        Mark(start, end, None, thread=thread.index, name=call.function)
        for thread in profile.threads
        for start, end, call in outermost_calls(thread, Role.CALL)
    ]
    column = events.steps[:]
    sort_into_steps(profile, ProgramRuns(profile), [[call] for call in calls], {})
    suffixes = {
        index: profile.suffixes[program]
        for program, index in dict.fromkeys(_by_program(profile, events.steps))
        if program in profile.suffixes
        and index >= 0
        and is_program_of(program.name, calls[index].name)
    }
    events.steps = column

    for thread, recorded in profile.having(Role.CALL):
        at = Timetable((*calls[i].span, i) for i in suffixes if calls[i].thread == thread.index).at
        indexes = enumerate(map(at, recorded.starts))
        rename_calls((recorded, row, suffixes[i]) for row, i in indexes if i is not None)
