"""The hardware that a cost estimate assumes."""

from __future__ import annotations

from collections.abc import Mapping

from .. import INT64, STRING, Message, field, mapping, message


@message("tensorflow.DeviceProperties")
class DeviceProperties(Message):
    """A CPU or GPU. Cache and memory sizes are in bytes."""

    type: str = field(1, STRING)
    vendor: str = field(2, STRING)
    model: str = field(3, STRING)
    frequency: int = field(4, INT64)  # MHz
    num_cores: int = field(5, INT64)
    environment: Mapping[str, str] = mapping(6, STRING, STRING)  # tool or library to version
    num_registers: int = field(7, INT64)  # per core
    l1_cache_size: int = field(8, INT64)
    l2_cache_size: int = field(9, INT64)
    l3_cache_size: int = field(10, INT64)
    shared_memory_size_per_multiprocessor: int = field(11, INT64)
    memory_size: int = field(12, INT64)
    bandwidth: int = field(13, INT64)  # of the memory, in KB/s
