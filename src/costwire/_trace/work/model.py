"""How much an op computes and moves, and how much a device could."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import inf, prod
from typing import Any, NamedTuple

from ..ops import Exchange, Op, Shapes, Tensor, Work
from ..vocabulary.ops import TENSORFLOW_ALL_REDUCE

RECORDED, FROM_HLO, FROM_SHAPES = "recorded", "HLO", "shapes"  # values of `Work.origin`

_HIGHEST_RANK, _MOST_ELEMENTS = 32, 2**63
BITS_IN_NAME = re.compile(r"(?:b?float|complex|q?u?int|bf|[fsuc])([0-9]{1,3})")  # f8e5m2, int32
_OTHER_BITS = {"bool": 8, "pred": 8, "half": 16, "float": 32, "double": 64, "token": 0}
_FAMILIES = {"bf": "bfloat", "c": "complex", **dict.fromkeys(("f", "half", "double"), "float")}
# The forms in which an instruction's text lists its groups of devices.
_IOTA_GROUPS = re.compile(r"replica_groups=\[([0-9]{1,9}),([0-9]{1,9})\]<=")  # [4,2]<=[8]
_LISTED_GROUPS = re.compile(r"replica_groups=\{((?:\{[0-9,]+\},?)*)\}")  # {{0,1},{2,3}}
_MESH_GROUPS = re.compile(  # mesh['a'=4,'b'=2] {'b','a':(1)2}, where (1)2 is a part of size 2
    r"replica_groups=mesh\[([^\]]{0,2000})\][^{]{0,2000}\{([^}]{0,2000})\}"
)
_MESH_AXIS = re.compile(r"([^,=:]{1,100})(?:=|:\([0-9]+\))?([0-9]{0,9})")
_SPANS_PARTITIONS = ("all-reduce", "all-gather", "reduce-scatter")
FIRST_OPERAND = re.compile(r" %([^\s,)]+)")

# A formula raises one of these if the shapes that it needs are unknown or do not fit together.
NOT_COUNTABLE = (LookupError, ValueError, ZeroDivisionError)

_VECTOR = ("float64", "float32")
_MATRIX = ("float64", "float32", "float16", "bfloat16", "int8", "float8", "float4")
# A profile gives a GPU's size and clock, but not its peak rates.
# By vendor and compute capability: the dense FLOPs of one multiprocessor or compute unit in one
# cycle, for the dtypes in `_VECTOR` and in `_MATRIX`. 0 means unknown. Float32 matrices are
# multiplied in TF32 if the chip has that. Each row is from its maker's white paper. A chip that is
# not listed gets no peak, as one generation can be several times faster or slower than the last.
_FLOPS_PER_CYCLE = {
    ("Nvidia", 6, 0): ((64, 128), (64, 128, 256, 0, 0, 0, 0)),  # Tesla P100
    ("Nvidia", 6, 1): ((8, 256), (8, 256, 256, 0, 1024, 0, 0)),  # GeForce GTX 1080
    ("Nvidia", 7, 0): ((64, 128), (64, 128, 1024, 0, 512, 0, 0)),  # Volta: V100
    ("Nvidia", 7, 5): ((4, 128), (4, 128, 1024, 0, 2048, 0, 0)),  # Turing: T4
    ("Nvidia", 8, 0): ((64, 128), (128, 1024, 2048, 2048, 4096, 0, 0)),  # Ampere: A100
    ("Nvidia", 8, 6): ((4, 256), (4, 512, 1024, 1024, 2048, 0, 0)),  # Ampere GA102: A40
    ("Nvidia", 8, 9): ((4, 256), (4, 512, 1024, 1024, 2048, 2048, 0)),  # Ada: L40S
    ("Nvidia", 9, 0): ((128, 256), (256, 2048, 4096, 4096, 8192, 8192, 0)),  # Hopper: H100
    ("Nvidia", 10, 0): ((128, 256), (128, 4096, 8192, 8192, 16384, 16384, 32768)),  # B200
    ("Nvidia", 10, 3): ((0, 256), (0, 4096, 8192, 8192, 0, 16384, 32768)),  # B300
    ("AMD", 9, 4): ((128, 256), (256, 1024, 2048, 2048, 4096, 4096, 0)),  # CDNA 3: MI300X
    ("AMD", 9, 5): ((128, 256), (128, 256, 4096, 4096, 8192, 8192, 16384)),  # CDNA 4: MI355X
}
# These chips' tensor cores run at a share of the recorded clock, but for float64. The shares are
# from the descriptions of the chips in XLA's CUDA plug-in.
_TENSOR_CLOCK = {("Nvidia", 9, 0): 0.924, ("Nvidia", 10, 0): 0.934, ("Nvidia", 10, 3): 0.934}
# The bytes a second of the fastest model of each. ROCm can record half of these chips' bandwidth.
_HIGHEST_BANDWIDTH = {("AMD", 9, 4): 6.2e12, ("AMD", 9, 5): 8.2e12}
# Old profiles do not name the vendor. From this capability on, it could be Nvidia or AMD.
_FIRST_OF_AMD = (9, 0)
_AT_FULL_RATE_ON_A_TPU = ("float32", "bfloat16")  # it multiplies float32 numbers in 16 bits
_PASSES_ON_A_TPU = {"HIGH": 3, "HIGHEST": 6, "F32_F32_F32": 6}  # for a product of float32 numbers
# XLA names an algorithm after the dtypes of its operands and its sums, and its number of passes.
_ALGORITHM = re.compile(r"(?:ANY_)?T?(B?F[0-9]+)_.*?(?:_X([0-9]))?")


class Peaks(NamedTuple):
    flops_per_second: float | None = None
    bytes_per_second: float | None = None

    def overridden_by(self, other: Peaks) -> Peaks:
        return Peaks(*(new or old for old, new in zip(self, other)))


class Chip(NamedTuple):
    """A device's peaks. `matrix_rates` and `vector_rates` have the FLOP/s for each dtype."""

    peaks: Peaks = Peaks()  # for products of 16-bit matrices
    matrix_rates: Mapping[str, float] = {}
    vector_rates: Mapping[str, float] = {}  # empty on a TPU, which has one peak for everything
    memory_bytes: int | None = None

    def peaks_for(self, op: Op) -> Peaks:
        """The peaks that apply to an op, given its dtype and the units on which it runs.

        A product with an unknown FLOP rate gets no peaks, as the bandwidth alone would mislead.
        """
        work, rate = op.work, self.peaks.flops_per_second
        if not work or not work.flops:
            return self.peaks
        if work.is_product:
            rate = self._rate_of_product(work, op.launch.tensor_cores if op.launch else None)
        elif self.vector_rates:
            narrowest = "float64" if work.dtype in ("float64", "complex128") else "float32"
            rate = self.vector_rates.get(narrowest) if work.dtype else None
        if not rate and (work.is_product or not work.dtype):
            return Peaks()
        return self.peaks._replace(flops_per_second=rate)

    def _rate_of_product(self, work: Work, uses_tensor_cores: bool | None) -> float | None:
        dtype, precision = work.dtype or "", work.precision or ""
        algorithm = _ALGORITHM.fullmatch(precision)
        if precision and not algorithm and precision not in _PASSES_ON_A_TPU:
            return None
        rate, passes = self.matrix_rates.get(dtype), int((algorithm and algorithm[2]) or 1)
        if not self.vector_rates and dtype == "float32":
            passes *= _PASSES_ON_A_TPU.get(precision, 1)
        # Tensor cores round float32 numbers, so they are not used if all bits are asked for.
        is_exact = dtype == "float32" and precision in ("HIGHEST", "F32_F32_F32")
        if is_exact or uses_tensor_cores is False:
            rate = self.vector_rates.get(dtype, rate)
        return rate and rate / passes


def dimensions_of(tensor: Tensor) -> tuple[int, ...]:
    dimensions = tensor.dimensions
    if dimensions is None or len(dimensions) > _HIGHEST_RANK or min(dimensions, default=0) < 0:
        raise LookupError("the shape is not recorded")
    if prod(dimensions) > _MOST_ELEMENTS:
        raise ValueError("no tensor is this large")
    return dimensions


def size_of(tensor: Tensor) -> int:
    return prod(dimensions_of(tensor))


def bytes_of(tensors: Iterable[Tensor]) -> int:
    return sum(-(-size_of(tensor) * _bits(tensor.dtype or "") // 8) for tensor in tensors)


def inner_size(left: Sequence[int], product: Sequence[int]) -> int:
    """The dimension that a matrix product sums over, whether or not `left` is transposed."""
    return {left[-1]: left[-2], left[-2]: left[-1]}[product[-2]]


@lru_cache(maxsize=128)
def number_type(dtype: str | None) -> str | None:
    """Name a dtype of TensorFlow or XLA by its family and width, as in `float8` or `int32`."""
    dtype = dtype or ""
    family = next((name for start, name in _FAMILIES.items() if dtype.startswith(start)), "int")
    try:
        return f"{family}{_bits(dtype)}"
    except LookupError:
        return None


def dtype_of_product(of_operands: str | None, precision: str | None) -> str | None:
    """An algorithm can round the operands to another dtype. TF32 counts as float32."""
    algorithm = _ALGORITHM.fullmatch(precision or "")
    return number_type(algorithm[1].lower()) if algorithm else of_operands


@lru_cache(maxsize=128)
def _bits(dtype: str) -> int:
    found = BITS_IN_NAME.match(dtype)
    return int(found[1]) if found else _OTHER_BITS[dtype.removesuffix("_ref")]


def counted_or_none(formula: Callable[[Any], int], argument: Any) -> int | None:
    try:
        return formula(argument)
    except NOT_COUNTABLE:
        return None


def exchange_of(
    opcode: str, shapes: Shapes, group_size: int | None = None, first_operand: str | None = None
) -> Exchange:
    """Describe a collective. `opcode` is XLA's, or the type of a TensorFlow op."""
    inputs, result = shapes.inputs or (), shapes.outputs or ()
    if TENSORFLOW_ALL_REDUCE.fullmatch(opcode):
        opcode, result = "all-reduce", inputs[:1] or result
    elif opcode.endswith("-start") and opcode != "all-reduce-start":
        result = result[len(inputs) : 2 * len(inputs)]  # its outputs begin with its inputs
    size = counted_or_none(bytes_of, result) if result else None
    kind = opcode.removesuffix("-start").removesuffix("-done")
    group_size = 2 if kind == "collective-permute" else group_size
    return Exchange(kind, size, group_size, first_operand if opcode.endswith("-done") else None)


def spans_partitions(opcode: str, has_channel: bool, has_global_ids: bool) -> bool:
    """Tell whether a collective's groups list replicas, each of which brings all its partitions."""
    return has_channel and not has_global_ids and opcode.startswith(_SPANS_PARTITIONS)


def exchange_in_text(opcode: str, shapes: Shapes, text: str) -> Exchange:
    """Describe a collective from the text of its instruction, which names a TPU's event."""
    (count, size), operand = _groups_in_text(text), FIRST_OPERAND.search(text)
    if spans_partitions(opcode, "channel_id=" in text, "use_global_device_ids=true" in text):
        size = None
    exchange = exchange_of(opcode, shapes, size, operand and operand[1])
    return exchange if exchange.group_size else exchange._replace(group_count=count)


def _groups_in_text(text: str) -> tuple[int | None, int | None]:
    """The number of groups, and the size of each."""
    if found := _IOTA_GROUPS.search(text):
        return int(found[1]), int(found[2]) or None
    if found := _LISTED_GROUPS.search(text):
        if not found[1]:  # one group has all devices
            return 1, None
        return found[1].count("{"), found[1].partition("}")[0].count(",") + 1
    if found := _MESH_GROUPS.search(text):
        mesh = {name.strip(): int(size or 0) for name, size in _MESH_AXIS.findall(found[1])}
        axes = _MESH_AXIS.findall(found[2])
        if size := prod(int(part or mesh.get(name.strip(), 0)) for name, part in axes):
            return prod(mesh.values()) // size, size if size < _MOST_ELEMENTS else None
    return None, None


def chip_of(stats: Mapping[str, Any]) -> Chip:
    """Work out a device's peaks from the stats of its plane."""
    capability = stats.get("compute_cap_major", 0), stats.get("compute_cap_minor", 0)
    vendor = stats.get("device_vendor", "Nvidia" if capability < _FIRST_OF_AMD else "")
    model = (vendor, *capability)
    bandwidth = 1e9 * stats.get("peak_hbm_bw_gigabytes_per_second", 0)
    bandwidth = bandwidth or stats.get("memory_bandwidth", 0)
    if 2 * bandwidth <= _HIGHEST_BANDWIDTH.get(model, 0):
        bandwidth *= 2
    memory = stats["memory_size"] if stats.get("memory_size", 0) > 0 else None
    cycles = _rate(1e3 * stats.get("clock_rate", 0) * stats.get("core_count", 0))  # from kHz
    if cycles and model in _FLOPS_PER_CYCLE:
        vector_flops, matrix_flops = _FLOPS_PER_CYCLE[model]
        vector = {dtype: cycles * flops for dtype, flops in zip(_VECTOR, vector_flops) if flops}
        matrix = {dtype: cycles * flops for dtype, flops in zip(_MATRIX, matrix_flops) if flops}
        for dtype in matrix.keys() - {"float64"}:
            matrix[dtype] *= _TENSOR_CLOCK.get(model, 1)
        return Chip(Peaks(matrix["float16"], _rate(bandwidth)), matrix, vector, memory)
    flops = _rate(1e12 * stats.get("peak_teraflops_per_second", 0))
    matrix = dict.fromkeys(_AT_FULL_RATE_ON_A_TPU, flops) if flops else {}
    return Chip(Peaks(flops, _rate(bandwidth)), matrix, memory_bytes=memory)


def _rate(value: float) -> float | None:
    return float(value) if 1 <= value < inf else None
