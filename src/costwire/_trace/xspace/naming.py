"""The pass that names a profile's ops. What each is called depends on what else it holds."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from itertools import chain

from ... import DecodeError
from ..._notes import loss
from ..model import Footprint, Kind, Op, Shapes
from ..names import is_function_call
from ..requirements import Requirements
from ..vocabulary import activity_of
from .event_types import EventType, Role
from .memory import output_tensors
from .op_work import Arguments, add_work_from_shapes
from .plane import Program
from .profile import Profile

_NEVER = 2**63
_BAD_HLO = loss("The HLO of {} is corrupt, so its ops may lack a type and a scope.", "program")

# XLA names an instruction after its opcode, and puts "fusion" in the name of most fusions.
TYPE_IN_NAME = re.compile(
    r".*(fusion).*|(custom-call|dot|convolution|copy|while|call|conditional|sort|gather|scatter"
    r"|transpose|broadcast|concatenate|reduce|reduce-window|select-and-scatter|dynamic-slice"
    r"|dynamic-update-slice|(?:all-reduce|all-gather|all-to-all|reduce-scatter|collective-permute)"
    r"(?:-start|-done)?)(?:\.\w+)*",
    re.DOTALL,
)


def name_ops(profile: Profile, requirements: Requirements) -> None:
    """Set the trace's ops and shapes, and each event type's `op_index`."""
    trace, recorded = profile.trace, [*profile.having(Role.OP), *profile.having(Role.RUNTIME)]
    types = dict.fromkeys(chain.from_iterable(own.types for _, own in recorded))
    indexes: dict[tuple[Op, Program | None, Arguments | None], int] = {}
    for event_type, op in _on_their_devices(types):
        key = op, event_type.program, event_type.arguments
        event_type.op_index = indexes.setdefault(key, len(indexes))
    ops, programs = [key[0] for key in indexes], [key[1] for key in indexes]
    shapes = _first_shapes(profile) if any(own.shapes for own in types) else {}
    if requirements.work:
        add_work_from_shapes(ops, [key[2] for key in indexes], output_tensors(profile))
    footprints = _add_from_programs(profile, programs, ops, shapes, requirements)
    launchers = {own.launcher for own in types}
    trace.ops, profile.programs = list(_final(ops, programs, launchers, requirements)), programs
    for index, found in shapes.items():
        trace.shapes.setdefault(trace.ops[index].name, found)
    profile.footprints = footprints


def _add_from_programs(
    profile: Profile,
    programs: list[Program | None],
    ops: list[Op],
    shapes: dict[int, Shapes],
    requirements: Requirements,
) -> dict[int, Footprint]:
    footprints: dict[int, Footprint] = {}
    for program, indexes in _by_program(programs).items():
        try:
            footprints |= _add_from_hlo(profile, program, indexes, ops, shapes, requirements)
        except DecodeError:
            profile.trace.notes[_BAD_HLO] += 1
            profile.corrupt_plans += 1
    return footprints


def _on_their_devices(types: Collection[EventType]) -> Iterator[tuple[EventType, Op]]:
    """XLA can treat a CPU as several devices, whose ops all run on the host's threads."""
    on_cpu = [own for own in types if own.program and own.op and own.op.kind is Kind.CPU]
    ordinals = {own: own.stats["device_ordinal"] for own in on_cpu if "device_ordinal" in own.stats}
    has_several = len(set(ordinals.values())) > 1
    for own in types:
        assert own.op is not None
        if has_several and own in ordinals:
            yield own, own.op._replace(device=f"{own.op.device}:{ordinals[own]}")
        else:
            yield own, own.op


def _first_shapes(profile: Profile) -> dict[int, Shapes]:
    """The shapes of each op's first execution, the earliest first."""
    firsts: dict[EventType, int] = {}
    for _, own in profile.having(Role.OP):
        for event_type, start in zip(own.types, own.starts):
            if start < firsts.get(event_type, _NEVER):
                firsts[event_type] = start
    shapes: dict[int, Shapes] = {}
    for event_type in sorted(firsts, key=firsts.__getitem__):
        if event_type.shapes:
            shapes.setdefault(event_type.op_index, event_type.shapes)
    return shapes


def _final(
    ops: list[Op],
    programs: list[Program | None],
    launchers: set[str | None],
    requirements: Requirements,
) -> Iterator[Op]:
    """Each op with its final name, type, kind and activity. `launchers` started a kernel."""
    runs_xla_on_host = any(program and op.kind is Kind.CPU for op, program in zip(ops, programs))
    by_name: defaultdict[str, set[Program]] = defaultdict(set)
    for op, program in zip(ops, programs):
        if program:
            by_name[op.name].add(program)
    namesakes = Counter((name, program.name) for name in by_name for program in by_name[name])
    for op, program in zip(ops, programs):
        name, op_type, kind, activity = op.name, op.type, op.kind, op.activity
        if program:
            if not op_type and (found := TYPE_IN_NAME.fullmatch(name)):
                op_type = found[1] or found[2]
            if len(by_name[name]) > 1:  # every program has a fusion.1
                number = f"({program.id})" if namesakes[name, program.name] > 1 else ""
                name = f"{program.name}{number}/{name}"
        elif kind is Kind.CPU and name in launchers:
            kind = Kind.LAUNCH
        elif kind is Kind.CPU and runs_xla_on_host and is_function_call(op_type):
            kind = Kind.WAIT
        if requirements.causes and not activity and kind is not Kind.RUNTIME:
            activity = activity_of(name, op_type, kind, op.made_from)
        if program or (kind, activity) != (op.kind, op.activity):
            origin = (program.name, op.name) if program else None
            op = op._replace(
                name=name, type=op_type, kind=kind, activity=activity, program_and_name=origin
            )
        yield op


def _by_program(programs: list[Program | None]) -> dict[Program, list[int]]:
    indexes: defaultdict[Program, list[int]] = defaultdict(list)
    for index, program in enumerate(programs):
        if program:
            indexes[program].append(index)
    return indexes


def _add_from_hlo(
    profile: Profile,
    program: Program,
    indexes: list[int],
    ops: list[Op],
    shapes: dict[int, Shapes],
    requirements: Requirements,
) -> dict[int, Footprint]:
    """Fill in what the events of these ops lack, and keep the program's memory plans."""
    lacking = [
        index
        for index in indexes
        if not ops[index].type
        or (requirements.tensors and index not in shapes)
        or (requirements.work and _lacks_work(ops[index]))
    ]
    if not (lacking or requirements.peaks) or not (data := profile.hlo_of(program)):
        return {}
    from ..hlo.program import CompiledProgram  # declaring its messages is slow

    with_footprints = indexes if requirements.peaks and requirements.tensors else []
    needs_all = with_footprints or (lacking and requirements.work)
    names = {ops[index].name for index in (indexes if needs_all else lacking)}
    compiled = CompiledProgram(data, program.name, names, requirements)
    profile.plans[program] = compiled.plans()
    profile.corrupt_plans += bool(compiled.plan_error)
    for index in lacking:
        op = ops[index]
        if found := compiled.instructions.get(op.name):
            in_hlo, is_copy = found.op, op.kind is Kind.COPY
            ops[index] = op.with_source(in_hlo.source_path)._replace(
                type=op.type or in_hlo.type,
                made_from=in_hlo.made_from or op.made_from,
                work=op.work or (None if is_copy else in_hlo.work),
                exchange=in_hlo.exchange or op.exchange,
                signature=None if op.work or is_copy else in_hlo.signature,
            )
            if found.shapes:
                shapes.setdefault(index, found.shapes)
    footprints = ((index, compiled.footprint(ops[index].name)) for index in with_footprints)
    return {index: footprint for index, footprint in footprints if footprint}


def _lacks_work(op: Op) -> bool:
    exchange = op.exchange
    return not op.work or bool(exchange and not exchange.group_size and not exchange.started_by)
