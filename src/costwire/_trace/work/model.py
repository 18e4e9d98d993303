"""How much an op computes and moves, and how much a device could."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from math import prod
from typing import Any, NamedTuple

from ..model import Op, Tensor

RECORDED, FROM_HLO, FROM_SHAPES = "recorded", "HLO", "shapes"

_HIGHEST_RANK, _MOST_ELEMENTS = 32, 2**63
_BITS_IN_NAME = re.compile(r"(?:b?float|complex|q?u?int|bf|[fsuc])([0-9]{1,3})")  # f8e5m2, int32
_OTHER_BITS = {"bool": 8, "pred": 8, "half": 16, "float": 32, "double": 64, "token": 0}
_FAMILIES = {"bf": "bfloat", "c": "complex", **dict.fromkeys(("f", "half", "double"), "float")}

# A formula raises one of these if the shapes that it needs are unknown or do not fit together.
NOT_COUNTABLE = (LookupError, ValueError, ZeroDivisionError)


class Work(NamedTuple):
    """One execution of an op. A multiplication with an addition is two FLOPs."""

    flops: int
    bytes: int | None  # read and written
    origin: str
    off_chip_bytes: int | None = None  # set if the others stay in the chip's own memory
    dtype: str | None = None  # in which it computes, as `number_type` names it
    is_product: bool = False  # of matrices. Those have units of their own, such as tensor cores


class Signature(NamedTuple):
    """What is recorded of an op whose work cannot be counted. Equal ops have equal signatures."""

    text: str  # stands for its shapes, and for its attributes if those are recorded
    has_attributes: bool = False
    depends_on_data: bool = False  # as a loop of unknown length does


class Exchange(NamedTuple):
    """One execution of a collective on one device. None is not recorded."""

    opcode: str  # such as "all-reduce", also for the start and the end of an asynchronous one
    bytes: int | None  # of its result
    group_size: int | None
    started_by: str | None = None  # for the end of an asynchronous one, the op that began it

    @property
    def bytes_sent(self) -> float | None:
        """The least that each device must send. An unknown group has two devices at least."""
        size, devices = self.bytes, self.group_size or 2
        if size is None:
            return None
        if self.opcode == "reduce-scatter":
            return size * (devices - 1)
        rounds = {"all-reduce": 2, "all-gather": 1, "all-to-all": 1}.get(self.opcode)
        if rounds:
            return rounds * size * (devices - 1) / devices
        return size if self.opcode == "collective-permute" else None


class Peaks(NamedTuple):
    flops_per_second: float | None = None
    bytes_per_second: float | None = None

    def overridden_by(self, other: Peaks) -> Peaks:
        return Peaks(*(theirs or own for own, theirs in zip(self, other)))


class Chip(NamedTuple):
    """What a device can do. The rates in the last two are FLOP/s by dtype."""

    peaks: Peaks = Peaks()  # for products of 16-bit matrices
    matrix_rates: Mapping[str, float] = {}
    vector_rates: Mapping[str, float] = {}  # empty on a TPU, which has one peak for everything

    def peaks_for(self, op: Op) -> Peaks:
        """A product whose own peak is unknown has none, as its bandwidth alone would mislead."""
        work, rate = op.work, self.peaks.flops_per_second
        if not work or not work.flops:
            return self.peaks
        if work.is_product:
            is_on_vector_units = op.launch and op.launch.tensor_cores is False
            vector_rate = self.vector_rates.get(work.dtype or "") if is_on_vector_units else None
            rate = vector_rate or self.matrix_rates.get(work.dtype or "")
        elif self.vector_rates:
            narrowest = "float64" if work.dtype in ("float64", "complex128") else "float32"
            rate = self.vector_rates[narrowest] if work.dtype else None
        if not rate and (work.is_product or not work.dtype):
            return Peaks()
        return self.peaks._replace(flops_per_second=rate)


class Launch(NamedTuple):
    """How a GPU kernel was started."""

    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None  # for each thread
    tensor_cores: bool | None = None  # whether it uses them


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
    """One name for TensorFlow's and XLA's, and for all formats of one width: `float8`, `int32`."""
    dtype = dtype or ""
    family = next((name for start, name in _FAMILIES.items() if dtype.startswith(start)), "int")
    try:
        return f"{family}{_bits(dtype)}"
    except LookupError:
        return None


@lru_cache(maxsize=128)
def _bits(dtype: str) -> int:
    found = _BITS_IN_NAME.match(dtype)
    return int(found[1]) if found else _OTHER_BITS[dtype.removesuffix("_ref")]


def counted_or_none(formula: Callable[[Any], int], argument: Any) -> int | None:
    try:
        return formula(argument)
    except NOT_COUNTABLE:
        return None
