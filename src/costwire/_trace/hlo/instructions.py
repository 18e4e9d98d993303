"""Looking up instructions in a program: their types, scopes, source lines, shapes and work."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import chain, islice
from typing import NamedTuple, TypeVar

from ... import iter_decode
from ...protos._hlo import (
    PRIMITIVE_TYPES,
    HloComputationProto,
    HloInstructionProto,
    HloProto,
    OpMetadata,
    ShapeProto,
    StackFrameIndexProto,
)
from ..ops import UNKNOWN_TENSOR, Exchange, Kind, Op, Shapes, Tensor
from ..requirements import Requirements
from ..vocabulary.scopes import BACKWARD_SIGN, SCAN_STACKS, made_from_name, users_line
from .collectives import GROUP_FIELDS, Exchanges
from .formulas import WORK_FIELDS
from .work import ModuleWork

T = TypeVar("T")

_METADATA = ("op_name", "source_file", "source_line", "stack_frame_id")
_FIELDS = ("name", "opcode", "fusion_kind", "called_computation_ids")
_SHAPE_FIELDS = ("id", "operand_ids", "shape")
_MOST_INPUTS = 4096  # tensors of one instruction, as many instructions can take one huge tuple
_DEEPEST_STACK = 100  # frames, as a corrupt stack can be a cycle

_HANDING_ON = ("bitcast", "tuple", "get-tuple-element", "opt-barrier", "while")
_RESHAPES = ("bitcast", "broadcast", "copy", "reshape")
_LONGEST_CHAIN = 4  # of reshapes between a value and the op that stacks it


class Instruction(NamedTuple):
    op: Op  # without a device
    id: int
    shapes: Shapes | None
    shape: ShapeProto | None  # of its result
    # Memory plans use these two.
    value_op: Op  # `op`, but if it stacks a value, with the scope and the line that made the value
    is_read_by_backward: bool

    def result(self, index: Sequence[int]) -> Tensor:
        """The part of the result at `index`, which has a position for each level of tuples."""
        shape = self.shape
        for position in index:
            shape = _numbered(shape.tuple_shapes, position + 1) if shape else None
        return (
            Tensor("tuple") if shape and shape.tuple_shapes else next(tensors_of(shape), Tensor())
        )


def find_instructions(
    data: bytes, keys: Iterable[int | str], recorded: Collection[str], requirements: Requirements
) -> dict[int | str, Instruction]:
    """Return the instruction of each key that has one. A key is an id, a name or a kernel's name.

    `recorded` names the instructions that have events.
    """
    fields = [*_FIELDS, *(f"metadata.{name}" for name in _METADATA)]
    if requirements.tensors:
        fields += _SHAPE_FIELDS
    module_work, exchanges = None, Exchanges(data)
    if requirements.work:
        fields += WORK_FIELDS + GROUP_FIELDS
        module_work = ModuleWork(payloads_of(data), recorded, requirements.comparison)
    only = ["id", "root_id", *(f"instructions.{name}" for name in fields)]
    lines = SourceLines(next(iter_decode(HloProto, data, "hlo_module.stack_frame_index"), None))
    wanted: dict[int | str, list[int | str]] = {}  # the keys, by the id or the kernel that they fit
    for key in keys:
        fits = key if isinstance(key, int) else as_kernel_name(key.removesuffix(".kd"))
        wanted.setdefault(fits, []).append(key)
    found: dict[int | str, Instruction] = {}
    flow = _ValueFlow(lines)
    last_metadata: dict[int, OpMetadata] = {}  # by computation, for a fusion that has none itself
    for computation in iter_decode(HloProto, data, "hlo_module.computations", only=only):
        shapes = _shapes(computation.instructions) if requirements.tensors else {}
        if requirements.peaks and requirements.tensors:
            flow.add(computation)
        if module_work:
            module_work.add(computation, shapes)
        exchanges.add(computation, shapes)
        for each in computation.instructions:
            metadata = each.metadata if each.metadata and each.metadata.op_name else None
            if metadata:
                last_metadata[computation.id] = metadata
            elif each.opcode == "fusion" and each.called_computation_ids:
                metadata = last_metadata.get(each.called_computation_ids[0])
            # A key can fit several instructions. It gets the one of that name, or else the first.
            fitting = (*wanted.get(as_kernel_name(each.name), ()), *wanted.get(each.id, ()))
            if not (its_keys := [key for key in fitting if key == each.name or key not in found]):
                continue
            exchange = exchanges.by_name.get(each.name)
            made_from = made_from_name(metadata.op_name) if metadata else None
            op = Op(each.name, _category(each, exchange), "", Kind.KERNEL, made_from)
            if module_work:
                work, signature = module_work.describe(each)
                if exchange and work and not work.flops:  # its peak is not that of the memory
                    work = None
                op = op._replace(work=work, exchange=exchange, signature=signature)
            op = value_op = op.with_source(lines.line_of(metadata or each.metadata))
            if maker := flow.stacked_by(each):
                value_op = op._replace(made_from=made_from_name(maker.op_name), source_line=None)
                value_op = value_op.with_source(lines.line_of(maker))
            is_read = each.id in flow.read_by_backward
            instruction = Instruction(
                op, each.id, shapes.get(each.id), each.shape, value_op, is_read
            )
            found.update(dict.fromkeys(its_keys, instruction))
    return found


def payloads_of(data: bytes) -> list[bytes]:
    """The configurations that a program stores apart from their instructions."""
    return list(iter_decode(HloProto, data, "hlo_module.payloads"))


def as_kernel_name(name: str) -> str:
    return re.sub(r"\W", "_", name)


class SourceLines:
    """Finds the "path:line" in the user's code that an instruction came from."""

    def __init__(self, index: StackFrameIndexProto | None) -> None:
        self._index = index or StackFrameIndexProto()
        self._of_frame = cache(lambda frame: users_line(islice(self._stack(frame), _DEEPEST_STACK)))

    def line_of(self, metadata: OpMetadata | None) -> str | None:
        if not metadata:
            return None
        direct = [f"{metadata.source_file}:{metadata.source_line}"] if metadata.source_file else []
        return users_line(filter(None, [*direct, self._of_frame(metadata.stack_frame_id)]))

    def _stack(self, number: int) -> Iterator[str]:
        index = self._index
        while frame := _numbered(index.stack_frames, number):
            location = _numbered(index.file_locations, frame.file_location_id)
            if not location or not (file := _numbered(index.file_names, location.file_name_id)):
                return
            yield f"{file}:{location.line}"
            number = frame.parent_frame_id


class _ValueFlow:
    """Finds where values come from and go to. Add the computations in the program's order."""

    def __init__(self, lines: SourceLines) -> None:
        self._line_of = lines.line_of
        # These two are for the computation that was added last.
        self.read_by_backward: set[int] = set()  # the instructions whose results that pass reads
        self._by_id: dict[int, HloInstructionProto] = {}
        self._stacked: dict[int, OpMetadata | None] = {}  # `stacked_by` each computation's result

    def add(self, computation: HloComputationProto) -> None:
        self._by_id = {each.id: each for each in computation.instructions}
        self.read_by_backward = read = set[int]()
        for each in reversed(computation.instructions):  # so that readers come first
            is_backward = each.metadata and BACKWARD_SIGN.search(each.metadata.op_name)
            if is_backward or (each.id in read and each.opcode in _HANDING_ON):
                read.update(each.operand_ids)
        if root := self._by_id.get(computation.root_id):
            self._stacked[computation.id] = self.stacked_by(root)

    def stacked_by(self, each: HloInstructionProto) -> OpMetadata | None:
        """If an instruction stacks a value for `scan`, return the metadata of the value's maker.

        The stacking instruction has the source line of the loop, which says little.
        """
        if not each.metadata or not each.metadata.op_name.endswith(SCAN_STACKS):
            return None
        called, loop_line = each.called_computation_ids, self._line_of(each.metadata)
        if called and (inside := self._stacked.get(called[0])):
            return inside
        for id in each.operand_ids:
            operand = self._by_id.get(id)
            for _ in range(_LONGEST_CHAIN):
                maker = operand and operand.metadata
                if maker and "/" in maker.op_name and self._line_of(maker) != loop_line:
                    return maker
                if not (operand and operand.opcode in _RESHAPES and operand.operand_ids):
                    break
                operand = self._by_id.get(operand.operand_ids[0])
        return None


def _category(instruction: HloInstructionProto, exchange: Exchange | None) -> str | None:
    """The opcode, and for a fusion its kind too: `kLoop` gives "loop fusion", as on a TPU."""
    if exchange and instruction.opcode == "fusion":
        return exchange.opcode
    kind = instruction.fusion_kind.removeprefix("k").lower()
    return f"{kind} fusion" if kind else instruction.opcode or None


def _numbered(items: Sequence[T], number: int) -> T | None:
    """The item with this number, counting from 1, or None if there is none."""
    return items[number - 1] if 1 <= number <= len(items) else None


def _shapes(instructions: Collection[HloInstructionProto]) -> dict[int, Shapes]:
    """The input and output tensors of each instruction, by its id."""
    results = {each.id: tuple(tensors_of(each.shape)) for each in instructions}

    def inputs(each: HloInstructionProto) -> tuple[Tensor, ...]:
        if each.opcode == "get-tuple-element":  # its operand can be a loop's whole state
            return results[each.id]
        operands = (results.get(id, (UNKNOWN_TENSOR,)) for id in each.operand_ids)
        return tuple(islice(chain.from_iterable(operands), _MOST_INPUTS))

    return {each.id: Shapes(inputs(each), results[each.id]) for each in instructions}


def tensors_of(shape: ShapeProto | None) -> Iterator[Tensor]:
    """The tensors in a shape, with tuples flattened."""
    if shape is None:
        yield UNKNOWN_TENSOR
    elif (dtype := _dtype_of(shape)) in ("tuple", "buffer"):
        for inner in shape.tuple_shapes:
            yield from tensors_of(inner)
    else:
        yield Tensor(dtype, tuple(max(size, -1) for size in shape.dimensions))


def _dtype_of(shape: ShapeProto) -> str | None:
    """A dtype that XLA has added since is named by its number, as in `dtype38`."""
    number = shape.element_type
    return PRIMITIVE_TYPES.get(number) or (f"dtype{number}" if number > 0 else None)
