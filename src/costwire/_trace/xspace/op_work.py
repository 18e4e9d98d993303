"""The work of a profile's ops that comes from their events, and not from the HLO."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ... import INT64, DecodeError, Message, decode, encode, field, message, repeated
from ..model import Activity, Kind, Op, Shapes, Tensor, Trace
from ..vocabulary import activity_of_type
from ..work.model import RECORDED, Signature, Work
from ..work.tensorflow import work_of
from .plane import Stats

_MAIN_MEMORY = 1  # HBM, as against the chip's own memories


@message("tensorflow.profiler.OpMetrics.MemoryAccessed")
class _Access(Message):
    memory_space: int = field(2, INT64)
    bytes_accessed: int = field(3, INT64)


@message("tensorflow.profiler.MemoryAccessBreakdown")
class _Accesses(Message):
    memory_accessed: tuple[_Access, ...] = repeated(1, _Access)


class Arguments(NamedTuple):
    """What an event records of a TensorFlow op's call."""

    inputs: tuple[Tensor, ...] | None
    equation: str | None


def recorded_work(stats: Stats) -> Work | None:
    flops, accessed = stats.get("flops") or stats.get("model_flops", 0), stats.get("bytes_accessed")
    # XLA cannot see into a custom call, so there 0 means that it does not know.
    is_unknown = not flops and (not accessed or stats.get("hlo_category") == "custom-call")
    if is_unknown or min(flops, accessed or 0) < 0:
        return None
    accesses = _accesses(stats).memory_accessed
    off_chip = [max(a.bytes_accessed, 0) for a in accesses if a.memory_space == _MAIN_MEMORY]
    return Work(flops, accessed or None, RECORDED, sum(off_chip) if accesses else None)


def _accesses(stats: Stats) -> _Accesses:
    try:
        return decode(_Accesses, stats.get("memory_access_breakdown", b""))
    except DecodeError:
        return _Accesses()


def known_accesses(breakdown: bytes) -> bytes:
    """The stat `memory_access_breakdown`, with only the fields that are read here."""
    only = ("memory_accessed.memory_space", "memory_accessed.bytes_accessed")
    return encode(decode(_Accesses, breakdown, only=only))


def add_work_from_shapes(
    ops: list[Op], arguments: Sequence[Arguments | None], outputs: Mapping[str, set[Tensor]]
) -> None:
    """`outputs` has the tensors that each op allocated for its results, by the op's name."""
    by_name: defaultdict[str, set[Arguments]] = defaultdict(set)
    for op, call in zip(ops, arguments):
        if call:
            by_name[op.name].add(call)
    for index, (op, call) in enumerate(zip(ops, arguments)):
        calls = by_name.get(op.name, set())
        # Some profiles have the shapes only on the host's event, and not on its kernels.
        call = call or (next(iter(calls)) if len(calls) == 1 else None)
        if call and not op.work and op.kind is not Kind.COPY:
            attributes = {"equation": call.equation}
            work = work_of(op.type, Shapes(call.inputs), attributes)
            made = outputs.get(op.name, set())
            if (not work or work.bytes is None) and len(made) == len(calls) == 1:
                work = work_of(op.type, Shapes(call.inputs, tuple(made)), attributes) or work
            ops[index] = op._replace(work=work, signature=None if work else Signature(str(call)))


def drop_work_of_containers(trace: Trace) -> None:
    """The FLOPs of a loop or a branch are those of the ops inside it, if those are recorded."""
    events, ops = trace.events, trace.ops
    is_container = [op.work and activity_of_type(op.type) is Activity.CONTAINER for op in ops]
    for event in events.with_ops(is_container) if any(is_container) else ():
        if events.self_times[event] < events.durations[event] and trace.op_of(event).work:
            ops[events.ops[event]] = trace.op_of(event)._replace(work=None)
