"""Building a trace from a program that was compiled, and perhaps never ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import repeat

from ... import DecodeError, Error, encode, iter_decode, replace
from ..._notes import Note
from ...protos._hlo import HloProto
from ...readers._record import Entry
from ..fields import has_field
from ..model import Content, Trace
from ..ops import Kind, Op, Signature
from ..requirements import Requirements
from .formulas import call_counts
from .instructions import payloads_of
from .program import CompiledProgram
from .work import CONTAINERS, WITHOUT_WORK, digest_of

_FIELDS = ("name", "opcode", "called_computation_ids", "backend_config", "backend_config_payload")
_CALLERS = (*CONTAINERS, "async-start")
_MOST_RUNS = 2**63

_UNKNOWN_COUNT = Note(
    "The ops in {} count once, as only a run shows how often they repeat.", "loop"
)
_BRANCHES = Note("Every branch of {} counts, as only a run shows which is taken.", "conditional")
_NOT_OPTIMIZED = Note(
    "This program is not optimized yet, so its ops are not fused and it has no memory plan. The "
    "file that ends in after_optimizations.hlo.pb has both."
)


def program_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    for entry in entries:
        try:
            yield _trace(entry, requirements)
        except DecodeError as error:
            raise entry.corrupt(error) from None


def _trace(entry: Entry, requirements: Requirements) -> Trace:
    trace, data = Trace(Content.PROGRAM), entry.content
    if not has_field(entry, "buffer_assignment"):
        if entry.file:  # XLA's dump folder has the optimized program too
            return trace
        if not requirements.work:
            raise Error(f"no memory plan found. {_NOT_OPTIMIZED}")
        trace.notes[_NOT_OPTIMIZED] = 1
    name = next(iter_decode(HloProto, data, "hlo_module.name"), "") or "program"
    runs, open_loops = _runs(data, trace.notes) if requirements.tensors else (Counter[str](), [])
    program = CompiledProgram(data, name, runs, requirements)
    if program.plan_error:
        raise program.plan_error
    trace.memory.plans = [plan.with_capacity(entry.dump.device_bytes) for plan in program.plans()]
    for short_name, count in runs.items():
        instruction = program.instructions[short_name]
        # The programs in a dump folder use the same names for their instructions.
        full_name = f"{name}{entry.dump.suffix}/{short_name}" if entry.file else short_name
        op = instruction.op._replace(name=full_name, program_and_name=(name, short_name))
        if requirements.work:
            trace.planned_runs[op] = count
        if instruction.shapes:
            trace.shapes[full_name] = instruction.shapes
        if footprint := program.footprint(short_name):
            trace.memory.add_footprint(full_name, "", footprint)
    if open_loops and requirements.comparison:
        # Anything in a program can decide when its loops end, so their signature covers it all.
        signature = Signature(_digest(data), has_attributes=True)
        for loop in open_loops:
            op = Op(f"{name}/{loop}", "while", "", Kind.KERNEL, program_and_name=(name, loop))
            trace.open_loops.append(op._replace(signature=signature))
    return trace


def _digest(data: bytes) -> str:
    """A hash of a program's instructions and constants, without their names and source lines."""
    instructions = iter_decode(HloProto, data, "hlo_module.computations.instructions")
    return digest_of(encode(replace(each, name="", metadata=None)) for each in instructions)


def _runs(data: bytes, notes: Counter[Note]) -> tuple[Counter[str], list[str]]:
    """Count the runs of each instruction that does work, and name the loops of unknown length."""
    only = ["id", *(f"instructions.{name}" for name in _FIELDS)]
    computations = list(iter_decode(HloProto, data, "hlo_module.computations", only=only))
    entry_id = next(iter_decode(HloProto, data, "hlo_module.entry_computation_id"), 0)
    if computations and all(each.id != entry_id for each in computations):
        entry_id = computations[-1].id
    calls, runs, payloads = Counter({entry_id: 1}), Counter[str](), payloads_of(data)
    open_loops = []
    for computation in reversed(computations):  # so that callers come first
        count = min(calls.pop(computation.id, 0), _MOST_RUNS)
        if not count:
            continue
        for each in computation.instructions:
            if each.opcode not in _CALLERS:
                if each.opcode not in WITHOUT_WORK and not each.opcode.endswith("-done"):
                    runs[each.name] += count
                continue
            if (counts := call_counts(each, payloads)) is None:
                open_loops.append(each.name)
            if each.opcode == "conditional":
                notes[_BRANCHES] += 1
            for id, times in zip(each.called_computation_ids, counts or repeat(1)):
                calls[id] += count * times
    notes[_UNKNOWN_COUNT] = len(open_loops)
    return runs, open_loops
