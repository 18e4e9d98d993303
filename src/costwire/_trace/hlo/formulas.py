"""The FLOPs of one XLA instruction, counted as XLA's own cost analysis does.

XLA counts functions such as `exp` apart from its FLOPs. Here each counts as one FLOP.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from itertools import product
from math import gcd, prod

from ...protos._hlo import ALGORITHMS, PRECISIONS, HloInstructionProto, WindowDimension
from ..ops import Shapes, Tensor
from ..vocabulary.activities import XLA_COLLECTIVE
from ..work.model import NOT_COUNTABLE, dimensions_of, inner_size, size_of

WORK_FIELDS = (
    *("window", "convolution_dimension_numbers", "dot_dimension_numbers", "dimensions"),
    *("ragged_dot_dimension_numbers", "fft_length", "precision_config"),
    *("custom_call_target", "backend_config", "backend_config_payload"),
)

COLLECTIVE = re.compile(XLA_COLLECTIVE)
REPEATERS = ("while", "call", "async-start")  # their work is that of the computations that they run
SCRATCH_SPACE = "__nop"  # stands for the memory that cuDNN needs inside a fusion
_LONGEST_WINDOW = 4096  # elements along one axis, as `_positions_inside` loops over them
_MOST_WORK = 2**127  # corrupt computations could nest until a count has any size

# The settings that are read from an instruction's configuration, which is in JSON.
LONGEST_CONFIG = 10_000  # bytes that are searched
_LEFT_CONTRACTING = re.compile(rb'"lhs_contracting_dimensions"\s*:\s*\[([0-9",\s]{0,200})\]')
_SCORES = re.compile(rb'"dimensions"\s*:\s*\[([0-9",\s]{0,200})\]')  # of an attention's scores
_MASK = re.compile(rb'"mask_type"\s*:\s*"(NO_MASK|CAUSAL|PADDING|PADDING_CAUSAL|ALIBI)"')
_WINDOW = re.compile(rb'"(?:sliding_window_length"\s*:\s*"?[1-9]|is_paged_attention"\s*:\s*t)')
_TRIP_COUNT = re.compile(rb'"known_trip_count"\s*:\s*\{\s*"n"\s*:\s*"?([0-9]{1,18})')
_PRECISION = re.compile(rb'"operand_precision"\s*:\s*\[[DEFAULT",\s]{0,40}(HIGHEST|HIGH)"')
_ALGORITHM = re.compile(rb'"algorithm"\s*:\s*"ALG_DOT_(%b)"' % "|".join(ALGORITHMS).encode())
SETTINGS = _LEFT_CONTRACTING, _SCORES, _MASK, _WINDOW, _TRIP_COUNT, _PRECISION, _ALGORITHM


def _config_of(proto: HloInstructionProto, payloads: Sequence[bytes]) -> bytes | None:
    """An instruction's configuration, which may be one of the program's `payloads`."""
    if not (payload := proto.backend_config_payload):
        return proto.backend_config
    if payload.id is None:
        return payload.value or b""
    return payloads[payload.id] if 0 <= payload.id < len(payloads) else None


def call_counts(proto: HloInstructionProto, payloads: Sequence[bytes]) -> list[int] | None:
    """How often an instruction runs each of its computations. None for a loop of unknown length."""
    if proto.opcode != "while":
        return [1] * len(proto.called_computation_ids)
    if found := _TRIP_COUNT.search(_config_of(proto, payloads) or b"", endpos=LONGEST_CONFIG):
        return [int(found[1]), int(found[1]) + 1]  # its body, and its condition
    return None


def has_scratch_output(opcode: str | None, outputs: Sequence[Tensor]) -> bool:
    """A library call gets its scratch space as a last output of plain bytes."""
    if opcode != "custom-call" or len(outputs) < 2:
        return False
    return outputs[-1].dtype in ("s8", "u8") and len(outputs[-1].dimensions or ()) == 1


class Operation:
    """An instruction with its shapes. `called_flops` has the FLOPs of each computation, by id."""

    def __init__(
        self,
        proto: HloInstructionProto,
        shapes: Shapes,
        payloads: Sequence[bytes],
        called_flops: Mapping[int, int],
    ) -> None:
        self.proto, self._called_flops = proto, called_flops
        self.inputs, self.outputs = shapes.inputs or (), shapes.outputs or ()
        if has_scratch_output(proto.opcode, self.outputs):
            self.outputs = self.outputs[:-1]
        self.kind = proto.custom_call_target or proto.opcode
        self.config, self.call_counts = _config_of(proto, payloads), call_counts(proto, payloads)
        self.flops = self._count_flops()

    def _count_flops(self) -> int | None:
        """None without a formula, or with unusable shapes."""
        if formula := FLOPS.get(self.kind):
            with suppress(*NOT_COUNTABLE):
                return _plausible(formula(self))
            return None
        return 0 if COLLECTIVE.match(self.proto.opcode) else None

    def size(self, operand: int | None = None) -> int:
        """The number of elements in an operand, or by default in the result."""
        return size_of(self.outputs[0] if operand is None else self.inputs[operand])

    def called(self, index: int = 0) -> int:
        """The FLOPs of a computation that it applies, such as the `add` of a sum."""
        return self._called_flops[self.proto.called_computation_ids[index]]

    def repeated(self, amounts: Mapping[int, int] | None = None) -> int:
        """The FLOPs of a loop or a call, or else the sum of the `amounts` of its computations."""
        if self.call_counts is None:
            raise LookupError
        amounts = self._called_flops if amounts is None else amounts
        pairs = zip(self.call_counts, self.proto.called_computation_ids)
        return _plausible(sum(count * amounts[id] for count, id in pairs))

    def window_size(self) -> int:
        window = self.proto.window.dimensions if self.proto.window else ()
        return size_of(Tensor(None, tuple(axis.size for axis in window)))

    def setting(self, pattern: re.Pattern[bytes]) -> bytes | None:
        if self.config is None:
            raise LookupError
        found = pattern.search(self.config, endpos=LONGEST_CONFIG)
        return found and found[found.lastindex or 0]

    def precision(self) -> str | None:
        """XLA's name for a product's algorithm or precision, unless that is the default.

        A call to cuBLAS has both in its configuration, and other products have a field for them.
        """
        config = self.proto.precision_config
        if config and config.algorithm:
            return dict(enumerate(ALGORITHMS, 1)).get(config.algorithm, "UNKNOWN")
        if config and (level := max(config.operand_precision, default=0)):
            return PRECISIONS.get(level, "UNKNOWN")
        named = self.config and (self.setting(_ALGORITHM) or self.setting(_PRECISION))
        return named.decode() if named else None


def _plausible(amount: int) -> int:
    if not 0 <= amount < _MOST_WORK:
        raise ValueError
    return amount


def _product(op: Operation, contracting: Sequence[int]) -> int:
    left = dimensions_of(op.inputs[0])
    return 2 * op.size() * prod(left[axis] for axis in set(contracting))


def _dot(op: Operation) -> int:
    numbers = op.proto.dot_dimension_numbers
    return _product(op, numbers.lhs_contracting_dimensions if numbers else ())


def _gemm(op: Operation) -> int:
    return _product(op, _numbers(op.setting(_LEFT_CONTRACTING)))


def _numbers(setting: bytes | None) -> list[int]:
    if setting is None:
        raise LookupError
    return list(map(int, re.findall(rb"[0-9]+", setting)))


def _ragged_dot(op: Operation) -> int:
    """Each element of the left operand is multiplied once for each column of the right one."""
    columns, ragged = dimensions_of(op.inputs[1]), op.proto.ragged_dot_dimension_numbers
    if not ragged or not (axes := ragged.dot_dimension_numbers):
        return 2 * op.size(0) * columns[-1]
    others = {*axes.rhs_contracting_dimensions, *axes.rhs_batch_dimensions}
    others.update(ragged.rhs_group_dimensions)
    return 2 * op.size(0) * prod(size for axis, size in enumerate(columns) if axis not in others)


def _fft(op: Operation) -> int:
    """For each element and each stage, four multiply-adds make one complex product."""
    lengths = dimensions_of(Tensor(None, op.proto.fft_length))
    return 8 * op.size(0) * prod(max(length.bit_length() - 1, 0) for length in lengths)


def _attention(op: Operation) -> int:
    """Attention does two matrix products, and its gradient five. A causal mask halves them."""
    mask, scores = op.setting(_MASK) or b"", op.setting(_SCORES)
    if b"PADDING" in mask or op.setting(_WINDOW):  # the shapes do not show how much is skipped
        raise LookupError
    queries, keys, values = map(dimensions_of, op.inputs[:3])
    rows = prod(queries[:-1]) * (_numbers(scores)[-1] if scores else keys[1])
    with_keys, with_values = (3, 2) if "Backward" in op.kind else (1, 1)
    flops = 2 * rows * (with_keys * keys[-1] + with_values * values[-1])
    return flops // 2 if mask == b"CAUSAL" else flops


def _onednn_product(op: Operation) -> int:
    return 2 * op.size() * inner_size(*map(dimensions_of, (op.inputs[0], op.outputs[0])))


def _convolution(image: int, weights: int, result: int) -> Callable[[Operation], int]:
    """Each argument is the operand that has this role in the forward pass. -1 is the output."""

    def count(op: Operation) -> int:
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
    abs acos acosh add and asin asinh atan atan2 atanh cbrt ceil clamp compare complex convert cosh
    cosine count-leading-zeros divide erf exp2 exponential exponential-minus-one floor imag
    is-finite log log-plus-one log2 logistic maximum minimum mulhi multiply negate not or popcnt
    power real reduce-precision remainder round-nearest-afz round-nearest-even rsqrt select
    shift-left shift-right-arithmetic shift-right-logical sign sine sinh sqrt stochastic-convert
    subtract tan tanh xor
"""
_MOVEMENTS = """
    async-done async-update bitcast bitcast-convert broadcast concatenate constant copy copy-done
    copy-start dynamic-reshape dynamic-slice dynamic-update-slice gather get-dimension-size
    get-tuple-element iota pad parameter partition-id replica-id reshape reverse set-dimension-size
    shuffle slice transpose tuple
"""
_ATTENTIONS = product(("", "ScaleBias"), ["Softmax"], ("", "Dropout"), ("", "Backward"), ("", "F8"))
# The formulas for FLOPs, by opcode or by the target of a custom call.
PRODUCTS: dict[str, Callable[[Operation], int]] = {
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
FLOPS: dict[str, Callable[[Operation], int]] = {
    **PRODUCTS,
    **dict.fromkeys(_ELEMENT_WISE.split(), Operation.size),
    **dict.fromkeys([*_MOVEMENTS.split(), SCRATCH_SPACE], lambda _: 0),
    **dict.fromkeys(REPEATERS, Operation.repeated),
    "fma": lambda op: 2 * op.size(),
    "fusion": Operation.called,
    "reduce": lambda op: max(op.size(0) - op.size(), 0) * op.called(),
    "reduce-window": lambda op: op.size() * (op.window_size() - 1) * op.called(),
    "select-and-scatter": lambda op: (
        op.size(1) * ((op.window_size() - 1) * op.called() + op.called(1))
    ),
    "scan": lambda op: dimensions_of(op.inputs[0])[op.proto.dimensions[0]] * op.called(),
    "map": lambda op: op.size() * op.called(),
    "scatter": lambda op: op.size(-1) * op.called(),
    "sort": lambda op: op.size(0) * (op.size(0) - 1).bit_length(),
    "fft": _fft,
}
