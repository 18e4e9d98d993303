"""A program's memory plan, from the buffers that XLA assigned to it.

Arguments, outputs and constants last for the whole run. The temporaries share one allocation, and
XLA keeps a trace of when each is made and freed. The peak is what lasts, plus the highest point of
that trace. xprof counts in the same way.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ... import iter_decode
from ...protos._hlo import (
    ALLOC,
    FREE,
    SHARE_WITH,
    BufferAllocationProto,
    BufferAssignmentProto,
    HeapEvent,
    HloProto,
    Location,
    LogicalBufferProto,
)
from ..memory import Purpose

_LARGEST_TABLE = 4096  # bytes, of the addresses in a tuple


class Held(NamedTuple):
    """Memory that is in use at the peak."""

    size: int
    purpose: Purpose
    values: Sequence[LogicalBufferProto]  # several, if they take turns in it


class Space:
    """One memory space at its peak."""

    def __init__(self) -> None:
        self.held: list[Held] = []
        self.peak_at = ""  # the name of an instruction

    def sizes(self) -> Counter[Purpose]:
        sizes: Counter[Purpose] = Counter()
        for own in self.held:
            sizes[own.purpose] += own.size
        return sizes


class Buffers:
    """It is false for a program that has none assigned yet."""

    def __init__(self, data: bytes) -> None:
        plan = next(iter_decode(HloProto, data, "buffer_assignment"), BufferAssignmentProto())
        self._values = {own.id: own for own in plan.logical_buffers if own.size > 0}
        self.spaces: defaultdict[int, Space] = defaultdict(Space)
        self.by_instruction: defaultdict[int | str, list[LogicalBufferProto]] = defaultdict(list)
        for value in self._values.values():
            self.by_instruction[instruction_of(value)].append(value)

        allocations = [own for own in plan.buffer_allocations if not own.is_thread_local]
        index_of = {
            a.logical_buffer_id: i for i, own in enumerate(allocations) for a in own.assigned
        }
        traced: set[int | None] = set()
        for trace in plan.heap_simulator_traces:
            # A trace's own `buffer_allocation_index` can be wrong.
            index = index_of.get(trace.events[0].buffer_id) if trace.events else None
            if index is not None and _purpose(allocations[index]) is Purpose.TEMP:
                self._add_peak(self.spaces[allocations[index].color], trace.events)
                traced.update(index_of.get(event.buffer_id) for event in trace.events)
        for index, own in enumerate(allocations):
            if index not in traced and own.size > 0 and (values := self._largest_in(own)):
                held = Held(own.size, _purpose(own), values)
                is_table = own.is_tuple and values[0].size <= _LARGEST_TABLE
                if not (is_table and held.purpose is Purpose.TEMP):
                    self.spaces[own.color].held.append(held)

    def __bool__(self) -> bool:
        return bool(self.spaces)

    def instructions_at_peaks(self) -> Iterator[int | str]:
        """By their ids or names."""
        for space in self.spaces.values():
            yield space.peak_at
            for own in space.held:
                yield from map(instruction_of, own.values)

    def _largest_in(self, allocation: BufferAllocationProto) -> list[LogicalBufferProto]:
        ids = sorted(own.logical_buffer_id for own in allocation.assigned)
        values = [self._values[id] for id in ids if id in self._values]
        largest = max((value.size for value in values), default=0)
        return [value for value in values if value.size == largest]

    def _add_peak(self, space: Space, events: Sequence[HeapEvent]) -> None:
        heap, highest, count = _Heap(self._values), 0, 0
        for position, event in enumerate(events, 1):
            heap.apply(event)
            if heap.level > highest:
                highest, count = heap.level, position
        heap = _Heap(self._values)
        for event in events[:count]:
            heap.apply(event)
        live = dict(heap.live)
        for event in events[count:]:  # more values may come to share what is live
            heap.apply(event)
        space.held += (Held(self._values[root].size, Purpose.TEMP, live[root]) for root in live)
        space.peak_at = space.peak_at or (events[count - 1].instruction_name if count else "")


class _Heap:
    """A value can share the memory of an earlier one, which is its root."""

    def __init__(self, values: Mapping[int, LogicalBufferProto]) -> None:
        self.level = 0
        self.live: dict[int, list[LogicalBufferProto]] = {}  # by root, since it was last free
        self._values = values
        self._roots: dict[int, int] = {}
        self._users: Counter[int] = Counter()

    def apply(self, event: HeapEvent) -> None:
        id = event.buffer_id
        if event.kind == SHARE_WITH:
            shared = event.share_with_canonical_id
            self._roots[id] = self._roots.get(shared, shared)
        if (root := self._roots.get(id, id)) not in self._values:
            return
        if event.kind in (ALLOC, SHARE_WITH):
            self._users[root] += 1
            self.level += self._values[root].size * (root not in self.live)
            self.live.setdefault(root, []).append(self._values.get(id, self._values[root]))
        elif event.kind == FREE and root in self.live:
            self._users[root] -= 1
            if not self._users[root]:
                self.level -= self._values[root].size
                del self.live[root]


def instruction_of(value: LogicalBufferProto) -> int | str:
    place = value.defined_at or Location()
    return place.instruction_name or place.instruction_id


def _purpose(allocation: BufferAllocationProto) -> Purpose:
    if allocation.is_entry_computation_parameter:
        return Purpose.DONATED if allocation.maybe_live_out else Purpose.ARGUMENT
    if allocation.is_constant:
        return Purpose.CONSTANT
    return Purpose.OUTPUT if allocation.maybe_live_out else Purpose.TEMP
