"""Building a trace from a program that was compiled, and perhaps never ran."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ... import DecodeError, Error, iter_decode
from ..._notes import Note
from ...protos._hlo import HloInstructionProto, HloProto
from ...readers._record import Entry
from ..fields import has_field
from ..model import Content, Trace
from ..requirements import Requirements
from .instructions import payloads_of
from .program import CompiledProgram
from .work import TRIP_COUNT, WITHOUT_WORK, config_of

_FIELDS = ("name", "opcode", "called_computation_ids", "backend_config", "backend_config_payload")
_CALLERS = ("while", "call", "conditional", "async-start")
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
        if entry.file:  # a dump has the optimized form too
            return trace
        if not requirements.work:
            raise Error(f"no memory plan found. {_NOT_OPTIMIZED}")
        trace.notes[_NOT_OPTIMIZED] = 1
    name = next(iter_decode(HloProto, data, "hlo_module.name"), "") or "program"
    runs = _runs(data, trace.notes) if requirements.tensors else Counter[str]()
    program = CompiledProgram(data, name, runs, requirements)
    if program.plan_error:
        raise program.plan_error
    trace.memory.plans = program.plans()
    for own_name, count in (+runs).items():
        own = program.instructions[own_name]
        full_name = f"{name}/{own_name}" if entry.file else own_name  # as programs share names
        op = own.op._replace(name=full_name, program_and_name=(name, own_name))
        if requirements.work:
            trace.planned_runs[op] = count
        if own.shapes:
            trace.shapes[full_name] = own.shapes
        if footprint := program.footprint(own_name):
            trace.memory.add_footprint(full_name, "", footprint)
    return trace


def _runs(data: bytes, notes: Counter[Note]) -> Counter[str]:
    """How often each instruction that does any work runs, in one run of the program."""
    only = ["id", *(f"instructions.{name}" for name in _FIELDS)]
    computations = list(iter_decode(HloProto, data, "hlo_module.computations", only=only))
    entry_id = next(iter_decode(HloProto, data, "hlo_module.entry_computation_id"), 0)
    if computations and all(own.id != entry_id for own in computations):
        entry_id = computations[-1].id
    calls, runs, payloads = Counter({entry_id: 1}), Counter[str](), payloads_of(data)
    for computation in reversed(computations):  # a caller comes after its callees
        count = min(calls.pop(computation.id, 0), _MOST_RUNS)
        for each in computation.instructions if count else ():
            if each.opcode not in _CALLERS:
                if each.opcode not in WITHOUT_WORK and not each.opcode.endswith("-done"):
                    runs[each.name] += count
                continue
            turns = _trip_count(each, payloads) if each.opcode == "while" else 1
            notes[_UNKNOWN_COUNT] += turns is None
            notes[_BRANCHES] += each.opcode == "conditional"
            for position, id in enumerate(each.called_computation_ids):
                is_condition = each.opcode == "while" and position == 1  # it is tested once more
                calls[id] += count * (1 if turns is None else turns + is_condition)
    return runs


def _trip_count(loop: HloInstructionProto, payloads: list[bytes]) -> int | None:
    with suppress(LookupError):
        return int(TRIP_COUNT.findall(config_of(loop, payloads))[0])
    return None
