"""Where a tensor's buffer came from."""

from __future__ import annotations

from .. import BOOL, INT64, STRING, UINT64, Message, field, message


@message("tensorflow.AllocationDescription")
class AllocationDescription(Message):
    """One buffer from an allocator. `allocated_bytes` may exceed what was requested."""

    requested_bytes: int = field(1, INT64)
    allocated_bytes: int = field(2, INT64)
    allocator_name: str = field(3, STRING)
    allocation_id: int = field(4, INT64)  # unique within the allocator; 0 if it keeps no ids
    has_single_reference: bool = field(5, BOOL)
    ptr: int = field(6, UINT64)  # the buffer's address
