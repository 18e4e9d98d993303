"""The FLOPs and bytes of XLA's instructions, counted as XLA's own cost analysis does.

XLA counts functions such as `exp` apart from its FLOPs. Here each counts as one FLOP.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from hashlib import sha256
from itertools import product
from math import gcd, prod

from ...protos._hlo import HloComputationProto, HloInstructionProto, WindowDimension
from ..ops import Shapes, Signature, Tensor, Work
from ..work.model import (
    FROM_HLO,
    NOT_COUNTABLE,
    bytes_of,
    dimensions_of,
    inner_size,
    number_type,
    size_of,
)

WORK_FIELDS = (
    *("window", "convolution_dimension_numbers", "dot_dimension_numbers"),
    *("ragged_dot_dimension_numbers", "fft_length"),
    *("custom_call_target", "backend_config", "backend_config_payload"),
)

_LONGEST_WINDOW = 4096  # elements along one axis, as `_positions_inside` loops over them
_SLICES = ("slice", "dynamic-slice", "gather")  # they read only as much as they write
_UPDATE = "dynamic-update-slice"  # it works in place
WITHOUT_WORK = ("parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all")
_REPEATERS = ("while", "call")  # their work is that of the computations that they run
CONTAINERS = (*_REPEATERS, "conditional")

# The settings that are read from an instruction's configuration, which is in JSON.
LONGEST_CONFIG = 10_000  # bytes that are searched
_LEFT_CONTRACTING = re.compile(rb'"lhs_contracting_dimensions"\s*:\s*\[([0-9",\s]{0,200})\]')
_SCORES = re.compile(rb'"dimensions"\s*:\s*\[([0-9",\s]{0,200})\]')  # of an attention's scores
_MASK = re.compile(rb'"mask_type"\s*:\s*"(NO_MASK|CAUSAL|PADDING|PADDING_CAUSAL|ALIBI)"')
_WINDOW = re.compile(rb'"(?:sliding_window_length"\s*:\s*"?[1-9]|is_paged_attention"\s*:\s*t)')
_TRIP_COUNT = re.compile(rb'"known_trip_count"\s*:\s*\{\s*"n"\s*:\s*"?([0-9]{1,18})')
SETTINGS = _LEFT_CONTRACTING, _SCORES, _MASK, _WINDOW, _TRIP_COUNT


def _config_of(proto: HloInstructionProto, payloads: Sequence[bytes]) -> bytes:
    """An instruction's configuration, which may be one of the program's `payloads`."""
    if payload := proto.backend_config_payload:
        return (payload.value or b"") if payload.id is None else payloads[payload.id]
    return proto.backend_config


def call_counts(proto: HloInstructionProto, payloads: Sequence[bytes]) -> list[int] | None:
    """How often an instruction runs each of its computations. None for a loop of unknown length."""
    if proto.opcode != "while":
        return [1] * len(proto.called_computation_ids)
    with suppress(LookupError):
        count = int(_TRIP_COUNT.findall(_config_of(proto, payloads)[:LONGEST_CONFIG])[0])
        return [count, count + 1]  # its body, and its condition
    return None


def has_scratch_output(opcode: str | None, outputs: Sequence[Tensor]) -> bool:
    """A library call gets its scratch space as a last output of plain bytes."""
    if opcode != "custom-call" or len(outputs) < 2:
        return False
    return outputs[-1].dtype in ("s8", "u8") and len(outputs[-1].dimensions or ()) == 1


class _Operation:
    """An instruction with its shapes. Its counts raise one of `NOT_COUNTABLE` if unknown."""

    def __init__(self, proto: HloInstructionProto, shapes: Shapes, module: ModuleWork) -> None:
        self.proto, self.module = proto, module
        self.inputs, self.outputs = shapes.inputs or (), shapes.outputs or ()
        self.kind = proto.custom_call_target if proto.opcode == "custom-call" else proto.opcode
        if has_scratch_output(proto.opcode, self.outputs):
            self.outputs = self.outputs[:-1]

    def size(self, operand: int | None = None) -> int:
        """The number of elements in an operand, or by default in the result."""
        return size_of(self.outputs[0] if operand is None else self.inputs[operand])

    def called(self, index: int = 0) -> int:
        """The FLOPs of a computation that it applies, such as the `add` of a sum."""
        return self.module.flops[self.proto.called_computation_ids[index]]

    def repeated(self, amounts: Mapping[int, int]) -> int:
        """The FLOPs or bytes of a loop or a call. `amounts` has those of each computation."""
        counts = call_counts(self.proto, self.module.payloads)
        if counts is None:
            raise LookupError
        pairs = zip(counts, self.proto.called_computation_ids)
        return _plausible(sum(count * amounts[id] for count, id in pairs))

    def window_size(self) -> int:
        window = self.proto.window.dimensions if self.proto.window else ()
        return size_of(Tensor(None, tuple(axis.size for axis in window)))

    def flops(self) -> int:
        return _plausible(FLOPS[self.kind](self))

    def _config(self) -> bytes | None:
        with suppress(LookupError):
            return _config_of(self.proto, self.module.payloads)
        return None

    def setting(self, pattern: re.Pattern[bytes]) -> bytes | None:
        found = pattern.search(_config_of(self.proto, self.module.payloads), endpos=LONGEST_CONFIG)
        return found and found[found.lastindex or 0]

    def arithmetic(self) -> tuple[str | None, bool]:
        """Return the dtype in which it computes, and whether it multiplies matrices."""
        called = self.proto.called_computation_ids
        inner = self.module.products.get(called[0]) if called else None
        if inner and self.kind in ("fusion", *_REPEATERS):
            return inner.arithmetic()
        is_product = self.kind in _PRODUCTS
        tensors = self.inputs[:2] if is_product else (*self.inputs[:8], *self.outputs[:1])
        dtypes = {number_type(tensor.dtype) or "" for tensor in tensors}
        return max(dtypes, key=_dtype_rank, default=None) or None, is_product

    def bytes(self) -> int:
        if self.proto.opcode == "fusion":
            return self.module.fused_bytes[self.proto.called_computation_ids[0]]
        if self.proto.opcode in _REPEATERS:
            return self.repeated(self.module.bytes)
        if self.proto.opcode in _SLICES:
            return 2 * bytes_of(self.outputs) + bytes_of(self.inputs[1:])
        if self.proto.opcode == _UPDATE:
            return bytes_of(self.inputs[1:2]) + bytes_of(self.inputs[1:])
        if self.proto.opcode == "scatter":  # it reads and writes only the rows that it updates
            return 2 * bytes_of(self.inputs[-1:]) + bytes_of(self.inputs[-2:])
        return bytes_of([*self.inputs, *self.outputs])

    def signature(self) -> Signature:
        """A hash of all that decides its work, for when that work cannot be counted."""
        proto, module = self.proto, self.module
        called = proto.called_computation_ids
        inner = [module.signatures[id] for id in called if id in module.signatures]
        counted = [module.flops.get(id) for id in called]
        facts = self.kind, self.inputs, self.outputs, proto.window, self._config(), inner, counted
        is_open = proto.opcode == "conditional" or call_counts(proto, module.payloads) is None
        return _signature(facts, is_open or any(part.depends_on_data for part in inner))


def _signature(facts: object, depends_on_data: bool) -> Signature:
    digest = sha256(ascii(facts).encode()).hexdigest()
    return Signature(digest, has_attributes=True, depends_on_data=depends_on_data)


def _plausible(amount: int) -> int:
    if not 0 <= amount < 2**127:  # corrupt computations could nest until a count has any size
        raise ValueError
    return amount


class ModuleWork:
    """Counts the work of a program. Add the computations in the program's order."""

    def __init__(self, payloads: Sequence[bytes], recorded: Collection[str]) -> None:
        """`recorded` names the instructions that have events."""
        self.payloads, self._recorded_names = payloads, recorded
        self._recorded: set[int] = set()  # the computations in which any instruction has events
        # The key of these is the id of a computation. What cannot be counted is missing.
        self.flops: dict[int, int] = {}
        self.bytes: dict[int, int] = {}  # if its instructions run one by one
        self.fused_bytes: dict[int, int] = {}  # if it runs as a fusion
        self.signatures: dict[int, Signature] = {}  # if its FLOPs are not known
        self.roots: dict[int, _Operation] = {}  # the instruction that gives its result
        self.products: dict[int, _Operation] = {}  # its largest matrix product

    def add(self, computation: HloComputationProto, shapes: Mapping[int, Shapes]) -> None:
        """`shapes` has those of the computation's instructions, by id."""
        by_id = {p.id: _Operation(p, shapes[p.id], self) for p in computation.instructions}
        working = [each for each in by_id.values() if each.proto.opcode not in WITHOUT_WORK]
        self._count(computation.id, working)
        self._count_as_fusion(computation.id, computation.root_id, by_id)
        if computation.id not in self.flops:
            parts = [each.signature() for each in working]
            depends_on_data = any(part.depends_on_data for part in parts)
            self.signatures[computation.id] = _signature(sorted(parts), depends_on_data)
        for each in working:
            if each.proto.name in self._recorded_names or self._has_events_inside(each.proto):
                self._recorded.add(computation.id)

    def _has_events_inside(self, proto: HloInstructionProto) -> bool:
        """Tell whether this is a loop, a call or a conditional whose inner ops have events."""
        called = proto.called_computation_ids
        return proto.opcode in CONTAINERS and not self._recorded.isdisjoint(called)

    def _count(self, computation_id: int, working: Collection[_Operation]) -> None:
        with suppress(*NOT_COUNTABLE):
            self._add_flops(computation_id, working)
        with suppress(*NOT_COUNTABLE):
            self.bytes[computation_id] = sum(map(_Operation.bytes, working))

    def _count_as_fusion(self, id: int, root_id: int, by_id: Mapping[int, _Operation]) -> None:
        with suppress(*NOT_COUNTABLE):
            self.roots[id] = by_id[root_id]
            self.fused_bytes[id] = _fused_bytes(by_id, by_id[root_id])

    def _add_flops(self, computation_id: int, instructions: Collection[_Operation]) -> None:
        self.flops[computation_id] = sum(each.flops() for each in instructions)
        products = [each for each in instructions if each.kind in _PRODUCTS]
        for each in instructions:
            called = each.proto.called_computation_ids
            products.extend(self.products[id] for id in called if id in self.products)
        if products:
            self.products[computation_id] = max(products, key=_Operation.flops)

    def describe(self, proto: HloInstructionProto, shapes: Shapes) -> Work | Signature | None:
        """An instruction's work, or else its signature. None if the ops inside it are counted."""
        if proto.opcode == "conditional" or self._has_events_inside(proto):
            return None
        instruction = _Operation(proto, shapes, self)
        return self._work_of(instruction) or instruction.signature()

    def _work_of(self, instruction: _Operation) -> Work | None:
        """If only the FLOPs can be counted, the result has no bytes."""
        proto, work = instruction.proto, None
        with suppress(*NOT_COUNTABLE):
            if proto.opcode == "async-start":  # it runs one instruction on another stream
                instruction = self.roots[proto.called_computation_ids[0]]
            work = Work(instruction.flops(), None, FROM_HLO, None, *instruction.arithmetic())
            work = work._replace(bytes=instruction.bytes())
        return work


def _dtype_rank(dtype: str) -> tuple[bool, int, str]:
    """Wider types rank higher. Integers rank below all floats, as they are mostly indexes."""
    return not dtype.startswith("int"), int(re.sub(r"\D", "", dtype) or -1), dtype


def _fused_bytes(instructions: Mapping[int, _Operation], root: _Operation) -> int:
    """A fusion reads its parameters and writes its root. What is between stays in registers."""
    uses: defaultdict[int, list[tuple[_Operation, int]]] = defaultdict(list)
    for user in instructions.values():
        for position, id in enumerate(user.proto.operand_ids):
            uses[id].append((user, position))
    total = 0
    for id, parameter in instructions.items():
        if parameter.proto.opcode == "parameter":
            whole = bytes_of(parameter.outputs)
            total += min(whole, sum(_bytes_read(*use, whole) for use in uses[id]))
    results = [root]
    if root.proto.opcode == "tuple":
        results = [instructions[id] for id in root.proto.operand_ids]
    for result in results:
        total += bytes_of(result.inputs[1:2] if result.proto.opcode == _UPDATE else result.outputs)
    return total


def _bytes_read(user: _Operation, position: int, whole: int) -> int:
    """How much `user` reads of its operand at `position`, which has `whole` bytes."""
    if position == 0 and user.proto.opcode in _SLICES:
        return bytes_of(user.outputs)
    return 0 if position == 0 and user.proto.opcode == _UPDATE else whole


def _product(op: _Operation, contracting: Sequence[int]) -> int:
    left = dimensions_of(op.inputs[0])
    return 2 * op.size() * prod(left[axis] for axis in set(contracting))


def _dot(op: _Operation) -> int:
    numbers = op.proto.dot_dimension_numbers
    return _product(op, numbers.lhs_contracting_dimensions if numbers else ())


def _gemm(op: _Operation) -> int:
    return _product(op, _numbers(op.setting(_LEFT_CONTRACTING)))


def _numbers(setting: bytes | None) -> list[int]:
    if setting is None:
        raise LookupError
    return list(map(int, re.findall(rb"[0-9]+", setting)))


def _ragged_dot(op: _Operation) -> int:
    """Each element of the left operand is multiplied once for each column of the right one."""
    columns, ragged = dimensions_of(op.inputs[1]), op.proto.ragged_dot_dimension_numbers
    if not ragged or not (axes := ragged.dot_dimension_numbers):
        return 2 * op.size(0) * columns[-1]
    others = {*axes.rhs_contracting_dimensions, *axes.rhs_batch_dimensions}
    others.update(ragged.rhs_group_dimensions)
    return 2 * op.size(0) * prod(size for axis, size in enumerate(columns) if axis not in others)


def _fft(op: _Operation) -> int:
    """For each element and each stage, four multiply-adds make one complex product."""
    lengths = dimensions_of(Tensor(None, op.proto.fft_length))
    return 8 * op.size(0) * prod(max(length.bit_length() - 1, 0) for length in lengths)


def _attention(op: _Operation) -> int:
    """Attention does two matrix products, and its gradient five. A causal mask halves them."""
    mask, scores = op.setting(_MASK) or b"", op.setting(_SCORES)
    if b"PADDING" in mask or op.setting(_WINDOW):  # the shapes do not show how much is skipped
        raise LookupError
    queries, keys, values = map(dimensions_of, op.inputs[:3])
    rows = prod(queries[:-1]) * (_numbers(scores)[-1] if scores else keys[1])
    with_keys, with_values = (3, 2) if "Backward" in op.kind else (1, 1)
    flops = 2 * rows * (with_keys * keys[-1] + with_values * values[-1])
    return flops // 2 if mask == b"CAUSAL" else flops


def _onednn_product(op: _Operation) -> int:
    return 2 * op.size() * inner_size(*map(dimensions_of, (op.inputs[0], op.outputs[0])))


def _convolution(image: int, weights: int, result: int) -> Callable[[_Operation], int]:
    """Each argument is the operand that has this role in the forward pass. -1 is the output."""

    def count(op: _Operation) -> int:
        axes, window = op.proto.convolution_dimension_numbers, op.proto.window
        if not axes:
            raise LookupError
        tensors = (*op.inputs, op.outputs[0])
        x, w, y = (dimensions_of(tensors[role]) for role in (image, weights, result))
        spatial = axes.input_spatial_dimensions[: len(x)], axes.output_spatial_dimensions
        positions = [
            _positions_inside(axis, x[in_x], y[in_y])
            for axis, in_x, in_y in zip(window.dimensions if window else (), *spatial)
        ]
        if len(w) != len(positions) + 2:  # such as int8 with its features in vectors
            raise ValueError
        features = w[axes.kernel_input_feature_dimension] * y[axes.output_feature_dimension]
        return 2 * y[axes.output_batch_dimension] * features * prod(positions)

    return count


def _positions_inside(axis: WindowDimension, inputs: int, outputs: int) -> int:
    """Count the (output, window element) pairs on one axis that read the input, not padding."""
    spacing = axis.base_dilation
    (few, few_step), (many, step) = sorted(
        [(axis.size, axis.window_dilation), (outputs, axis.stride)]
    )
    if few > _LONGEST_WINDOW or min(spacing, step) < 1:
        raise ValueError
    shared, total = gcd(step, spacing), 0
    period = spacing // shared
    for index in range(few):
        # Count each n for which offset + n * step is a multiple of `spacing` within the input.
        offset = index * few_step - axis.padding_low
        if offset % shared == 0:
            first = max(0, -(offset // step))
            last = min(many - 1, ((inputs - 1) * spacing - offset) // step)
            first += (-offset // shared * pow(step // shared, -1, period) - first) % period
            total += max((last - first) // period + 1, 0)
    return total


_ELEMENT_WISE = """
    abs acos acosh add and asin asinh atan2 atanh cbrt ceil clamp compare complex convert cosh
    cosine count-leading-zeros divide erf exp2 exponential exponential-minus-one floor imag
    is-finite log log-plus-one log2 logistic maximum minimum mulhi multiply negate not or popcnt
    power real reduce-precision remainder round-nearest-afz round-nearest-even rsqrt select
    shift-left shift-right-arithmetic shift-right-logical sign sine sinh sqrt subtract tan tanh xor
"""
_MOVEMENTS = """
    bitcast bitcast-convert broadcast concatenate constant copy dynamic-slice dynamic-update-slice
    gather get-tuple-element iota pad parameter partition-id replica-id reshape reverse slice
    transpose tuple
"""
_ATTENTIONS = product(("", "ScaleBias"), ["Softmax"], ("", "Dropout"), ("", "Backward"), ("", "F8"))
# The formulas for FLOPs, by opcode or by the target of a custom call.
_PRODUCTS: dict[str, Callable[[_Operation], int]] = {
    "dot": _dot,
    "scaled-dot": _dot,
    "ragged-dot": _ragged_dot,
    "convolution": _convolution(image=0, weights=1, result=-1),
    "__cublas$gemm": _gemm,
    "__cublas$lt$matmul": _gemm,
    "__cublas$lt$matmul$f8": _gemm,
    "__cublas$lt$matmul$mx": _gemm,
    "__onednn$matmul": _onednn_product,
    "__cudnn$convForward": _convolution(image=0, weights=1, result=-1),
    "__cudnn$convForwardGraph": _convolution(image=0, weights=1, result=-1),
    "__cudnn$convBiasActivationForward": _convolution(image=0, weights=1, result=-1),
    "__cudnn$convBackwardInput": _convolution(image=-1, weights=1, result=0),
    "__cudnn$convBackwardFilter": _convolution(image=0, weights=-1, result=1),
    **{f"__cudnn$fmha{''.join(words)}": _attention for words in _ATTENTIONS},
}
FLOPS: dict[str, Callable[[_Operation], int]] = {
    **_PRODUCTS,
    **dict.fromkeys(_ELEMENT_WISE.split(), _Operation.size),
    **dict.fromkeys(_MOVEMENTS.split(), lambda _: 0),
    **dict.fromkeys(_REPEATERS, lambda op: op.repeated(op.module.flops)),
    "fma": lambda op: 2 * op.size(),
    "fusion": _Operation.called,
    "reduce": lambda op: max(op.size(0) - op.size(), 0) * op.called(),
    "reduce-window": lambda op: op.size() * (op.window_size() - 1) * op.called(),
    "select-and-scatter": lambda op: (
        op.size(1) * ((op.window_size() - 1) * op.called() + op.called(1))
    ),
    "scatter": lambda op: op.size(-1) * op.called(),
    "sort": lambda op: op.size(0) * (op.size(0) - 1).bit_length(),
    "fft": _fft,
}
