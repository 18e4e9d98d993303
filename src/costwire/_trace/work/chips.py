"""The peak rates of accelerators. A profile gives a GPU's size and clock, but not these."""

from __future__ import annotations

from collections.abc import Mapping
from math import inf
from typing import Any

from .model import Chip, Peaks

_VECTOR = ("float64", "float32")
_MATRIX = ("float64", "float32", "float16", "bfloat16", "int8", "float8", "float4")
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
    ("Nvidia", 10, 0): ((128, 256), (128, 4096, 8192, 8192, 16384, 16384, 32768)),  # Blackwell
    ("AMD", 9, 4): ((128, 256), (256, 1024, 2048, 2048, 4096, 4096, 0)),  # CDNA 3: MI300X
    ("AMD", 9, 5): ((128, 256), (128, 256, 4096, 4096, 8192, 8192, 16384)),  # CDNA 4: MI355X
}
# The bytes a second of the fastest model of each. ROCm can record half of these chips' bandwidth.
_HIGHEST_BANDWIDTH = {("AMD", 9, 4): 6.2e12, ("AMD", 9, 5): 8.2e12}
# Old profiles do not name the vendor. From this capability on, it could be Nvidia or AMD.
_FIRST_OF_AMD = (9, 0)
_AT_FULL_RATE_ON_A_TPU = ("float32", "bfloat16")  # it multiplies float32 numbers in 16 bits


def chip_of(stats: Mapping[str, Any]) -> Chip:
    """Work out a device's peaks from the stats of its plane."""
    capability = stats.get("compute_cap_major", 0), stats.get("compute_cap_minor", 0)
    vendor = stats.get("device_vendor", "Nvidia" if capability < _FIRST_OF_AMD else "")
    model = (vendor, *capability)
    bandwidth = 1e9 * stats.get("peak_hbm_bw_gigabytes_per_second", 0)
    bandwidth = bandwidth or stats.get("memory_bandwidth", 0)
    if 2 * bandwidth <= _HIGHEST_BANDWIDTH.get(model, 0):
        bandwidth *= 2
    cycles = _rate(1e3 * stats.get("clock_rate", 0) * stats.get("core_count", 0))  # from kHz
    if cycles and model in _FLOPS_PER_CYCLE:
        vector_flops, matrix_flops = _FLOPS_PER_CYCLE[model]
        vector = {dtype: cycles * flops for dtype, flops in zip(_VECTOR, vector_flops) if flops}
        matrix = {dtype: cycles * flops for dtype, flops in zip(_MATRIX, matrix_flops) if flops}
        return Chip(Peaks(matrix["float16"], _rate(bandwidth)), matrix, vector)
    flops = _rate(1e12 * stats.get("peak_teraflops_per_second", 0))
    matrix = dict.fromkeys(_AT_FULL_RATE_ON_A_TPU, flops) if flops else {}
    return Chip(Peaks(flops, _rate(bandwidth)), matrix)


def _rate(value: float) -> float | None:
    return float(value) if 1 <= value < inf else None
