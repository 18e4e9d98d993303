"""Passes that give each event its op. What an op is called depends on what else was recorded."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from .... import DecodeError
from ...._notes import loss
from ...events import EventType, Program, Role
from ...model import Trace
from ...ops import Arguments, Exchange, Kind, Op, Shapes, Signature, Tensor
from ...requirements import Requirements
from ...vocabulary.activities import Activity
from ...vocabulary.ops import activity_of, activity_of_type, is_function_call
from ...vocabulary.profiles import TYPE_IN_NAME
from ...work.tensorflow import work_of
from .instructions import count_transfers_once, numbered_namesakes
from .memory import output_tensors
from .table import first_starts_by_type

_BAD_HLO = loss("The HLO of {} is corrupt, so its ops may lack a type and a scope.", "program")


def name_ops(trace: Trace, requirements: Requirements) -> None:
    """Make one op for all types of event that describe the same one, and complete it from the HLO.

    Reads: `types`, the HLO. Writes: the column `ops`, `Trace.ops`, `Trace.shapes`, `programs`.
    """
    events, rows = trace.events, trace.events.supporting.start
    types = dict.fromkeys(islice(events.types, rows))
    if requirements.work:
        count_transfers_once(types)
    indexes: dict[tuple[Op, Program | None, Arguments | None], int] = {}
    for event_type, op in numbered_namesakes(_on_their_devices(types)):
        key = op, event_type.program, event_type.arguments
        event_type.op_index = indexes.setdefault(key, len(indexes))
    events.ops[:rows] = array("I", [each.op_index for each in islice(events.types, rows)])
    trace.ops = [op for op, _, _ in indexes]
    trace.programs.of_ops = [program for _, program, _ in indexes]

    shapes = _first_shapes(trace) if any(event_type.shapes for event_type in types) else {}
    if requirements.work:
        _add_work_from_shapes(trace.ops, [call for _, _, call in indexes], output_tensors(trace))
    _add_from_programs(trace, shapes, requirements)
    launchers = {event_type.launcher for event_type in types}
    trace.ops = list(_with_final_names(trace, launchers, requirements))
    for index, found in shapes.items():
        trace.shapes.setdefault(trace.ops[index].name, found)


def _on_their_devices(types: Collection[EventType]) -> Iterator[tuple[EventType, Op]]:
    """XLA can treat a CPU as several devices, whose ops all run on the host's threads."""
    on_cpu = [t for t in types if t.program and t.op and t.op.kind is Kind.CPU]
    ordinals = {t: t.stats["device_ordinal"] for t in on_cpu if "device_ordinal" in t.stats}
    has_several = len(set(ordinals.values())) > 1
    for event_type in types:
        op = event_type.op
        assert op is not None
        if has_several and event_type in ordinals:
            op = op._replace(device=f"{op.device}:{ordinals[event_type]}")
        yield event_type, op


def _first_shapes(trace: Trace) -> dict[int, Shapes]:
    """The shapes of each op's first execution, by the op's index. The earliest op comes first."""
    first_starts = first_starts_by_type(trace)
    shapes: dict[int, Shapes] = {}
    for event_type in sorted(first_starts, key=lambda event_type: first_starts[event_type]):
        if event_type.shapes:
            shapes.setdefault(event_type.op_index, event_type.shapes)
    return shapes


def _add_work_from_shapes(
    ops: list[Op], calls: Sequence[Arguments | None], outputs: Mapping[str, set[Tensor]]
) -> None:
    """Count the work of TensorFlow's ops. `outputs` has what each allocated, by the op's name."""
    calls_by_name: defaultdict[str, set[Arguments]] = defaultdict(set)
    for op, call in zip(ops, calls):
        if call:
            calls_by_name[op.name].add(call)
    for index, (op, call) in enumerate(zip(ops, calls)):
        all_calls = calls_by_name.get(op.name, set())
        # Some profiles have the shapes only on the host's event, and not on its kernels.
        if not call and len(all_calls) == 1:
            (call,) = all_calls
        if call and not op.work and op.kind is not Kind.COPY:
            attributes = {"equation": call.equation}
            work = work_of(op.type, Shapes(call.inputs), attributes)
            made = outputs.get(op.name, set())
            if (not work or work.bytes is None) and len(made) == len(all_calls) == 1:
                work = work_of(op.type, Shapes(call.inputs, tuple(made)), attributes) or work
            ops[index] = op._replace(work=work, signature=None if work else Signature(str(call)))


def _add_from_programs(trace: Trace, shapes: dict[int, Shapes], requirements: Requirements) -> None:
    by_program: defaultdict[Program, list[int]] = defaultdict(list)
    for index, program in enumerate(trace.programs.of_ops):
        if program:
            by_program[program].append(index)
    for program, indexes in by_program.items():
        try:
            _add_from_hlo(trace, program, indexes, shapes, requirements)
        except DecodeError:
            trace.notes[_BAD_HLO] += 1
            trace.programs.corrupt_plans += 1


def _add_from_hlo(
    trace: Trace,
    program: Program,
    indexes: list[int],
    shapes: dict[int, Shapes],
    requirements: Requirements,
) -> None:
    """Fill in what the events of a program's ops lack, and keep the program's memory plans."""
    ops, programs = trace.ops, trace.programs
    lacking = [
        index
        for index in indexes
        if not ops[index].type
        or (requirements.tensors and index not in shapes)
        or (requirements.work and _lacks_work(ops[index]))
    ]
    if not (lacking or requirements.peaks) or not (hlo := programs.hlo_of(program)):
        return
    from ...hlo.program import CompiledProgram  # declaring its messages is slow

    wants_footprints = requirements.peaks and requirements.tensors
    needs_all = wants_footprints or (lacking and requirements.work)
    names = {ops[index].name for index in (indexes if needs_all else lacking)}
    compiled = CompiledProgram(hlo, program.name, names, requirements)
    programs.plans[program] = compiled.plans(ran_on_a_device=ops[indexes[0]].kind is not Kind.CPU)
    programs.corrupt_plans += bool(compiled.plan_error)
    for index in lacking:
        if found := compiled.instructions.get(ops[index].name):
            ops[index] = _completed(ops[index], found.op)
            if found.shapes:
                shapes.setdefault(index, found.shapes)
    if wants_footprints:
        footprints = {index: compiled.footprint(ops[index].name) for index in indexes}
        programs.footprints.update({index: used for index, used in footprints.items() if used})


def _lacks_work(op: Op) -> bool:
    exchange = op.exchange
    return not op.work or bool(exchange and not exchange.group_size and not exchange.started_by)


def _completed(op: Op, in_hlo: Op) -> Op:
    is_copy = op.kind is Kind.COPY
    return op.with_source(in_hlo.source_path)._replace(
        type=op.type or in_hlo.type,
        made_from=in_hlo.made_from or op.made_from,
        work=op.work or (None if is_copy else in_hlo.work),
        exchange=_fuller(in_hlo.exchange, op.exchange),
        signature=None if op.work or is_copy else in_hlo.signature,
    )


def _fuller(in_hlo: Exchange | None, in_text: Exchange | None) -> Exchange | None:
    if in_hlo and in_text and not in_hlo.group_size:
        return in_hlo._replace(group_count=in_text.group_count)
    return in_hlo or in_text


def _with_final_names(
    trace: Trace, launchers: set[str | None], requirements: Requirements
) -> Iterator[Op]:
    """Yield each op with its final name, type, kind and activity.

    `launchers` has the names of the host's ops that started a kernel.
    """
    pairs = list(zip(trace.ops, trace.programs.of_ops))
    runs_xla_on_host = any(program and op.kind is Kind.CPU for op, program in pairs)
    by_name: defaultdict[str, set[Program]] = defaultdict(set)
    for op, program in pairs:
        if program:
            by_name[op.name].add(program)
    namesakes = Counter((name, program.name) for name in by_name for program in by_name[name])
    for op, program in pairs:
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


def split_copies_from_sorts(trace: Trace) -> None:
    """On a CPU, a sort has an event for copying each operand, and then one for sorting them.

    All have the sort's name, so this gives the copies a separate op. An event is a copy if another
    of the same sort follows, with no op between them that repeats as those of a loop do.

    Reads: `starts`, the stat `run_id`. Writes: the column `ops`, `Trace.ops`, `programs.of_ops`.
    """
    events = trace.events
    is_sort = [op.type == "sort" and op.kind is Kind.CPU for op in trace.ops]
    if not any(is_sort):
        return
    runs: defaultdict[tuple[str, int], list[int]] = defaultdict(list)
    for section in trace.sections_with(Role.OP):
        for event, run in zip(section.rows, section.stat("run_id")):
            runs[trace.op_of(event).device, run].append(event)
    copy_ops: dict[int, int] = {}  # by the index of the sort
    for run_events in runs.values():
        counts = Counter(events.ops[event] for event in run_events)
        latest: dict[int, int] = {}  # the latest event of each sort
        for event in sorted(run_events, key=lambda event: events.starts[event]):
            index = events.ops[event]
            if index in latest:
                if index not in copy_ops:
                    copy_ops[index] = _add_copy_op(trace, index)
                events.ops[latest[index]] = copy_ops[index]
            if is_sort[index]:
                latest[index] = event
            elif counts[index] > 1:
                latest.clear()


def _add_copy_op(trace: Trace, sort_index: int) -> int:
    sort = trace.ops[sort_index]
    trace.ops.append(sort._replace(name=f"{sort.name}.copy", type="copy", work=None))
    trace.programs.of_ops.append(trace.programs.of_ops[sort_index])
    return len(trace.ops) - 1


def drop_work_of_containers(trace: Trace) -> None:
    """A loop or a branch has no work of its own if the ops inside it are recorded.

    Reads: `self_times`. Writes: `Op.work`.
    """
    events, ops = trace.events, trace.ops
    is_container = [op.work and activity_of_type(op.type) is Activity.CONTAINER for op in ops]
    for event in events.with_ops(is_container):
        if events.self_times[event] < events.durations[event] and trace.op_of(event).work:
            ops[events.ops[event]] = trace.op_of(event)._replace(work=None, signature=None)
