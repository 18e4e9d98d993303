"""Looking up XLA ops in the `HloProto` of their program."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from ... import iter_decode
from ...protos._hlo import (
    PRIMITIVE_TYPES,
    HloInstructionProto,
    HloProto,
    OpMetadata,
    ShapeProto,
    StackFrameIndexProto,
)
from ..ops import UNKNOWN_TENSOR, Kind, Op, Shapes, Signature, Tensor, Work
from ..requirements import Requirements
from ..vocabulary.scopes import users_line
from . import groups, work
from .values import Values

T = TypeVar("T")

_METADATA = ("op_name", "source_file", "source_line", "stack_frame_id")
_FIELDS = ("name", "opcode", "fusion_kind", "called_computation_ids")
_SHAPE_FIELDS = ("id", "operand_ids", "shape")
_MOST_INPUTS = 4096  # many instructions can take one huge tuple
_DEEPEST_STACK = 100  # a corrupt one can be a cycle


class Instruction(NamedTuple):
    op: Op  # without a device
    id: int
    shapes: Shapes | None
    shape: ShapeProto | None  # of its result
    # These are for memory plans.
    content: Op  # `op`, with the scope and the line of the value that its result holds
    is_read_by_backward: bool

    def result(self, index: Sequence[int]) -> Tensor:
        """`index` leads into tuples."""
        shape = self.shape
        for position in index:
            shape = _numbered(shape.tuple_shapes, position + 1) if shape else None
        return Tensor("tuple") if shape and shape.tuple_shapes else next(_tensors(shape), Tensor())


def find_instructions(
    data: bytes, keys: Iterable[int | str], recorded: Collection[str], requirements: Requirements
) -> dict[int | str, Instruction]:
    """A key is an instruction's id or name, or the name of its GPU kernel.

    `recorded` names the instructions that have events.
    """
    fields = [*_FIELDS, *(f"metadata.{name}" for name in _METADATA)]
    fields += _SHAPE_FIELDS if requirements.tensors else ()
    module_work = exchanges = None
    if requirements.work:
        fields += (*work.FIELDS, *groups.FIELDS)
        module_work = work.ModuleWork(payloads_of(data), recorded)
        exchanges = groups.Exchanges(data)
    only = ["id", "root_id", *(f"instructions.{name}" for name in fields)]
    sources = Sources(next(iter_decode(HloProto, data, "hlo_module.stack_frame_index"), None))
    wanted: dict[int | str, list[int | str]] = {}
    for key in keys:
        alike = key if isinstance(key, int) else as_kernel_name(key.removesuffix(".kd"))
        wanted.setdefault(alike, []).append(key)
    found: dict[int | str, Instruction] = {}
    values = Values(sources.line_of)
    last_metadata: dict[int, OpMetadata] = {}  # by computation. A callee comes before its caller
    for computation in iter_decode(HloProto, data, "hlo_module.computations", only=only):
        shapes = _shapes(computation.instructions) if requirements.tensors else {}
        if requirements.peaks and requirements.tensors:
            values.add(computation)
        if module_work and exchanges:
            module_work.add(computation, shapes)
            exchanges.add(computation, shapes)
        for each in computation.instructions:
            metadata = each.metadata if each.metadata and each.metadata.op_name else None
            if metadata:
                last_metadata[computation.id] = metadata
            elif each.opcode == "fusion" and each.called_computation_ids:
                metadata = last_metadata.get(each.called_computation_ids[0])
            own_keys = (*wanted.get(as_kernel_name(each.name), ()), *wanted.get(each.id, ()))
            if not (own_keys := tuple(k for k in own_keys if k == each.name or k not in found)):
                continue
            amount = module_work.describe(each, shapes[each.id]) if module_work else None
            op = Op(
                each.name,
                _category(each),
                "",
                Kind.KERNEL,
                metadata.op_name.partition(";")[0] if metadata else None,
                work=amount if isinstance(amount, Work) else None,
                exchange=exchanges.by_name.get(each.name) if exchanges else None,
                signature=amount if isinstance(amount, Signature) else None,
            ).with_source(sources.line_of(metadata or each.metadata))
            content = op
            if stacked := values.stacked_by(each):
                content = op._replace(made_from=stacked.op_name.partition(";")[0], source_line=None)
                content = content.with_source(sources.line_of(stacked))
            is_read = each.id in values.read_by_backward
            instruction = Instruction(
                op, each.id, shapes.get(each.id), each.shape, content, is_read
            )
            found.update(dict.fromkeys(own_keys, instruction))
    return found


def payloads_of(data: bytes) -> list[bytes]:
    return list(iter_decode(HloProto, data, "hlo_module.payloads"))


def as_kernel_name(name: str) -> str:
    return re.sub(r"\W", "_", name)


class Sources:
    """Finds the "path:line" that an instruction came from."""

    def __init__(self, index: StackFrameIndexProto | None) -> None:
        self._index = index or StackFrameIndexProto()
        self._of_frame = cache(lambda frame: users_line(islice(self._stack(frame), _DEEPEST_STACK)))

    def line_of(self, metadata: OpMetadata | None) -> str | None:
        if not metadata:
            return None
        own = [f"{metadata.source_file}:{metadata.source_line}"] if metadata.source_file else []
        return users_line(filter(None, [*own, self._of_frame(metadata.stack_frame_id)]))

    def _stack(self, number: int) -> Iterator[str]:
        index = self._index
        while frame := _numbered(index.stack_frames, number):
            location = _numbered(index.file_locations, frame.file_location_id)
            if not location or not (file := _numbered(index.file_names, location.file_name_id)):
                return
            yield f"{file}:{location.line}"
            number = frame.parent_frame_id


def _category(instruction: HloInstructionProto) -> str | None:
    """The opcode, and for a fusion its kind too: `kLoop` gives "loop fusion", as on a TPU."""
    kind = instruction.fusion_kind.removeprefix("k").lower()
    return f"{kind} fusion" if kind else instruction.opcode or None


def _numbered(items: Sequence[T], number: int) -> T | None:
    return items[number - 1] if 1 <= number <= len(items) else None


def _shapes(instructions: Collection[HloInstructionProto]) -> dict[int, Shapes]:
    """By the id of each instruction."""
    results = {each.id: tuple(_tensors(each.shape)) for each in instructions}

    def inputs(each: HloInstructionProto) -> tuple[Tensor, ...]:
        if each.opcode == "get-tuple-element":  # it would repeat a loop's whole state
            return results[each.id]
        operands = (results.get(id, (UNKNOWN_TENSOR,)) for id in each.operand_ids)
        return tuple(islice(chain.from_iterable(operands), _MOST_INPUTS))

    return {each.id: Shapes(inputs(each), results[each.id]) for each in instructions}


def _tensors(shape: ShapeProto | None) -> Iterator[Tensor]:
    """The tensors in a shape, with tuples flattened."""
    if shape is None:
        yield UNKNOWN_TENSOR
    elif (dtype := PRIMITIVE_TYPES.get(shape.element_type)) == "tuple":
        for inner in shape.tuple_shapes:
            yield from _tensors(inner)
    else:
        yield Tensor(dtype, tuple(max(size, -1) for size in shape.dimensions))
