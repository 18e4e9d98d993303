"""Passes for a TPU's events, each of which is named by the text of an instruction."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy

from ...events import EventType, Program, Role
from ...intervals import Timetable
from ...model import Trace
from ...ops import Kind, Op, Work
from ...vocabulary.ops import asynchronous_part
from ...vocabulary.profiles import MODULE
from ...work.model import FIRST_OPERAND, RECORDED
from ..load.sections import HOST_START


def find_programs_of_ops(trace: Trace) -> None:
    """A TPU's Chrome trace drops the program of each op, but shows the module that it lies in.

    Reads: `MODULE` events, `starts`. Writes: the ops' `types`.
    """
    types = trace.events.types
    in_programs: dict[tuple[EventType, EventType], EventType] = {}  # by the op and the module
    for section in trace.sections_with(Role.OP):
        if not section.thread.has_modules or all(each.program for each in set(section.types)):
            continue
        modules = Timetable(
            (start, end, event)
            for of_modules in trace.sections_with(Role.MODULE)
            if of_modules.thread.plane == section.thread.plane
            for event, (start, end) in zip(of_modules.rows, of_modules.spans)
        )
        for event, start in zip(section.rows, section.stats.get(HOST_START) or section.starts):
            if not types[event].program and (module := modules.at(start)) is not None:
                if (key := (types[event], types[module])) not in in_programs:
                    in_programs[key] = copy(types[event])
                    in_programs[key].program = _program_named(types[module].name)
                types[event] = in_programs[key]


def _program_named(module: str) -> Program:
    found = MODULE.fullmatch(module)
    return Program(found[1], int(found[2]) % 2**64) if found else Program(module, None)


def count_transfers_once(types: Iterable[EventType]) -> None:
    """A TPU records a transfer's work with its start, and a part of it again with its end.

    Only the end's time depends on the size, so it gets the start's work, and the start gets none.
    """
    starts: dict[tuple[Program | None, str, str], EventType] = {}
    ends: list[tuple[EventType, Op]] = []
    for event_type in types:
        if (op := event_type.op) and op.work and (part := asynchronous_part(op)):
            if part == "start":
                starts[event_type.program, op.device, op.name] = event_type
            else:
                ends.append((event_type, op))
    for end, op in ends:
        operand = FIRST_OPERAND.search(end.name)
        start = starts.pop((end.program, op.device, operand[1]), None) if operand else None
        if start and start.op:
            end.op = op._replace(work=start.op.work)
            start.op = start.op._replace(work=Work(0, 0, RECORDED))


def numbered_namesakes(pairs: Iterable[tuple[EventType, Op]]) -> Iterator[tuple[EventType, Op]]:
    """Without a program, only the text of a TPU's instruction tells two of one name apart."""
    texts: defaultdict[str, dict[str, int]] = defaultdict(dict)
    for event_type, op in pairs:
        if op.kind is Kind.KERNEL and not event_type.program and event_type.name.startswith("%"):
            numbers = texts[op.name]
            if (number := numbers.setdefault(event_type.name, len(numbers) + 1)) > 1:
                op = op._replace(name=f"{op.name}#{number}")
        yield event_type, op
