"""What ran in one step: when, where, and with what memory."""

from __future__ import annotations

from collections.abc import Mapping

from .. import INT32, INT64, STRING, UINT32, Message, field, mapping, message, repeated
from .allocation_description import AllocationDescription
from .tensor_description import TensorDescription


@message("tensorflow.AllocationRecord")
class AllocationRecord(Message):
    """One allocation, or with negative `alloc_bytes` one release."""

    alloc_micros: int = field(1, INT64)  # since the Unix epoch
    alloc_bytes: int = field(2, INT64)


@message("tensorflow.AllocatorMemoryUsed")
class AllocatorMemoryUsed(Message):
    """One op's use of one allocator, in bytes."""

    allocator_name: str = field(1, STRING)
    total_bytes: int = field(2, INT64)  # all that the op allocated
    peak_bytes: int = field(3, INT64)  # the most that it held at once
    live_bytes: int = field(4, INT64)  # what it had not freed
    # A sample of the whole allocator, not only this op.
    allocator_bytes_in_use: int = field(5, INT64)
    allocation_records: tuple[AllocationRecord, ...] = repeated(6, AllocationRecord)


@message("tensorflow.NodeOutput")
class NodeOutput(Message):
    """The tensor that an op produced as its output number `slot`."""

    slot: int = field(1, INT32)
    tensor_description: TensorDescription | None = field(3, TensorDescription)


@message("tensorflow.MemoryStats")
class MemoryStats(Message):
    """An op's scratch memory, and what it keeps from step to step, in bytes."""

    temp_memory_size: int = field(1, INT64)
    persistent_memory_size: int = field(3, INT64)
    persistent_tensor_alloc_ids: tuple[int, ...] = repeated(5, INT64)
    device_temp_memory_size: int = field(2, INT64, deprecated=True)
    device_persistent_memory_size: int = field(4, INT64, deprecated=True)
    device_persistent_tensor_alloc_ids: tuple[int, ...] = repeated(6, INT64, deprecated=True)


@message("tensorflow.NodeExecStats")
class NodeExecStats(Message):
    """One execution of one op. An op in a loop has one for each iteration.

    `all_start_*` and `scheduled_*` count from the Unix epoch, and `*_rel_*` from `all_start_*`.
    `op_*` covers the kernel alone and `all_*` the executor's work around it too. Old files and
    GPU streams lack the nanosecond fields.
    """

    node_name: str = field(1, STRING)
    all_start_micros: int = field(2, INT64)
    op_start_rel_micros: int = field(3, INT64)
    op_end_rel_micros: int = field(4, INT64)
    all_end_rel_micros: int = field(5, INT64)
    memory: tuple[AllocatorMemoryUsed, ...] = repeated(6, AllocatorMemoryUsed)
    output: tuple[NodeOutput, ...] = repeated(7, NodeOutput)
    timeline_label: str = field(8, STRING)  # "name = Type(inputs)" on host lanes
    scheduled_micros: int = field(9, INT64)
    thread_id: int = field(10, UINT32)
    referenced_tensor: tuple[AllocationDescription, ...] = repeated(11, AllocationDescription)
    memory_stats: MemoryStats | None = field(12, MemoryStats)
    all_start_nanos: int = field(13, INT64)
    op_start_rel_nanos: int = field(14, INT64)
    op_end_rel_nanos: int = field(15, INT64)
    all_end_rel_nanos: int = field(16, INT64)
    scheduled_nanos: int = field(17, INT64)


@message("tensorflow.DeviceStepStats")
class DeviceStepStats(Message):
    """The executions on one lane: a device, a GPU stream, or a view over several streams.

    Lanes can repeat each other's executions, so their times do not simply add up.
    """

    device: str = field(1, STRING)
    node_stats: tuple[NodeExecStats, ...] = repeated(2, NodeExecStats)
    thread_names: Mapping[int, str] = mapping(3, UINT32, STRING)  # by NodeExecStats.thread_id


@message("tensorflow.StepStats")
class StepStats(Message):
    """The executions of one step, lane by lane."""

    dev_stats: tuple[DeviceStepStats, ...] = repeated(1, DeviceStepStats)
