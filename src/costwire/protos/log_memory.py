"""The messages on `__LOG_MEMORY__` lines.

A negative `step_id` marks work outside any step: -1 constant folding, -2 kernel
construction, -3 a tensor made by outside code, -4 a network buffer, -5 a buffer for copying
a proto from the GPU, -6 unknown.
"""

from __future__ import annotations

from .. import BOOL, INT32, INT64, STRING, UINT64, Message, field, message
from .tensor_description import TensorDescription


@message("tensorflow.MemoryLogStep")
class MemoryLogStep(Message):
    """The start of a step. `handle` describes its feeds and fetches."""

    step_id: int = field(1, INT64)
    handle: str = field(2, STRING)


@message("tensorflow.MemoryLogTensorAllocation")
class MemoryLogTensorAllocation(Message):
    """A kernel allocated a tensor's buffer."""

    step_id: int = field(1, INT64)
    kernel_name: str = field(2, STRING)
    tensor: TensorDescription | None = field(3, TensorDescription)


@message("tensorflow.MemoryLogTensorDeallocation")
class MemoryLogTensorDeallocation(Message):
    """A tensor's buffer was freed. Its size is only in the matching allocation."""

    allocation_id: int = field(1, INT64)
    allocator_name: str = field(2, STRING)


@message("tensorflow.MemoryLogTensorOutput")
class MemoryLogTensorOutput(Message):
    """A kernel set its output number `index`. This allocates nothing."""

    step_id: int = field(1, INT64)
    kernel_name: str = field(2, STRING)
    index: int = field(3, INT32)
    tensor: TensorDescription | None = field(4, TensorDescription)


@message("tensorflow.MemoryLogRawAllocation")
class MemoryLogRawAllocation(Message):
    """A buffer that belongs to no tensor was allocated, such as scratch space or a copy.

    The `MemoryLogRawDeallocation` with the same `allocator_name` and `allocation_id` frees it.
    """

    step_id: int = field(1, INT64)
    operation: str = field(2, STRING)  # the kernel's name, or an activity such as a memcpy
    num_bytes: int = field(3, INT64)
    ptr: int = field(4, UINT64)  # the buffer's address
    allocation_id: int = field(5, INT64)  # 0 if the allocator keeps no ids
    allocator_name: str = field(6, STRING)


@message("tensorflow.MemoryLogRawDeallocation")
class MemoryLogRawDeallocation(Message):
    """A raw buffer was freed."""

    step_id: int = field(1, INT64)
    operation: str = field(2, STRING)
    allocation_id: int = field(3, INT64)
    allocator_name: str = field(4, STRING)
    # A queued GPU kernel may still use it; a second record frees it.
    deferred: bool = field(5, BOOL)
