"""What an op's event records besides its name: shapes, work, and where the op comes from."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .... import INT64, DecodeError, Message, decode, encode, field, message, repeated
from ...events import EventType, Stats
from ...ops import UNKNOWN_TENSOR, Arguments, Kind, Op, Shapes, Tensor, Work
from ...vocabulary.activities import Activity
from ...vocabulary.ops import activity_of, is_function_call, launch_of
from ...vocabulary.profiles import HLO_CALL, split_scoped_name
from ...vocabulary.scopes import made_from_name, users_line
from ...work.model import RECORDED, exchange_in_text

_MAIN_MEMORY = 1  # XLA's number for HBM. The other spaces are on the chip
_HLO_ATTRIBUTE = re.compile(r"\), [a-z_]+=")
_HLO_SHAPE = re.compile(r"\b[a-z][a-z0-9]{1,15}\[[0-9,<=?]*\]")  # `<=8` and `?` are dynamic
_TENSOR = re.compile(r"([^\[]*)\[((?:[0-9]{1,18}(?:,[0-9]{1,18})*)?)\]")


@message("tensorflow.profiler.OpMetrics.MemoryAccessed")
class _Access(Message):
    memory_space: int = field(2, INT64)
    bytes_accessed: int = field(3, INT64)


@message("tensorflow.profiler.MemoryAccessBreakdown")
class _Accesses(Message):
    memory_accessed: tuple[_Access, ...] = repeated(1, _Access)


def xla_op(name: str, stats: Stats, device: str, kind: Kind, kernel: str | None = None) -> Op:
    name = name.rpartition("::")[2] or name  # inside a loop it is `while.3::fusion.2`
    op = Op(name, stats.get("hlo_category"), device, kind, _made_from(stats), kernel=kernel)
    return op.with_source(users_line(_source_lines(stats))) if "source" in stats else op


def _source_lines(stats: Stats) -> Iterator[str]:
    """Yield "path:line" from the innermost frame out. The stack can be recorded in either order."""
    innermost = stats["source"]
    yield innermost
    stack = [frame.rpartition(":")[0] for frame in stats.get("source_stack", "").splitlines()]
    yield from stack if stack[:1] == [innermost] else reversed(stack)


def _made_from(stats: Stats) -> str | None:
    """The framework's op. A GPU records it in `prefix` and `name`, and other devices in `tf_op`."""
    prefix, name = stats.get("prefix", ""), stats.get("name", "")
    if not name:
        name, op_type = split_scoped_name(stats.get("tf_op", ""))
        if is_function_call(op_type):  # the op that launched the whole program
            return None
    elif not name.startswith(prefix):
        name = f"{prefix}/{name}"
    return made_from_name(name) if "/" in name else None


def parse_tensor(text: str) -> Tensor:
    """Read `half[4,1]` or `[4,1]`. Any other text is kept as the dtype."""
    found = _TENSOR.fullmatch(text)
    if not found:
        return Tensor(text) if text else UNKNOWN_TENSOR
    return Tensor(found[1] or None, tuple(map(int, found[2].replace(",", " ").split())))


def shapes_of(name: str, stats: Stats) -> Shapes | None:
    """From the stat `shape`, or from an event's name if that is an HLO instruction."""
    if stats.get("shape", "").startswith("("):  # (half[4,1];int32[])
        return Shapes(tuple(map(parse_tensor, stats["shape"][1:-1].split(";"))))
    instruction = name.partition(" = ")[2]
    call = HLO_CALL.search(instruction)
    if not call:
        return None
    operands = _HLO_ATTRIBUTE.split(instruction[call.end() :], maxsplit=1)[0]
    return Shapes(_tensors_in(operands), _tensors_in(instruction[: call.start()]))


def _tensors_in(hlo: str) -> tuple[Tensor, ...]:
    return tuple(map(parse_tensor, _HLO_SHAPE.findall(hlo)))


def add_work(event_type: EventType, op: Op) -> None:
    """Set the type's op, with what the event records of its work, its launch and its exchange."""
    name, stats, shapes = event_type.name, event_type.stats, event_type.shapes
    work, launch = _recorded_work(stats), launch_of(name, stats.get("kernel_details", ""))
    if work or launch:
        op = op._replace(work=work, launch=launch)
    if " = " in name and activity_of(op.name, op.type, op.kind) is Activity.COLLECTIVE:
        call = HLO_CALL.search(name.partition(" = ")[2])
        op = op._replace(
            exchange=exchange_in_text(call[1] if call else "", shapes or Shapes(), name)
        )
    event_type.op = op
    if shapes and not event_type.program:
        event_type.arguments = Arguments(shapes.inputs, stats.get("equation"))


def _recorded_work(stats: Stats) -> Work | None:
    flops, accessed = stats.get("flops") or stats.get("model_flops", 0), stats.get("bytes_accessed")
    # XLA cannot see into a custom call, so there 0 FLOPs means that it does not know.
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
