"""One compiled program: the instructions that an analysis needs, and its memory plan.

XLA assigns each value to an allocation. Arguments, outputs and constants last for the whole run.
The temporaries share one allocation, the heap, and XLA lists the order in which it allocates and
frees them. The peak is the lasting memory plus the heap's highest level, as it is in xprof.

An allocation is in a numbered memory space, and what a number means depends on the device. A GPU's
main memory has several. Each has a heap of its own, so their peaks add up.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from ... import DecodeError, iter_decode
from ...protos._hlo import (
    ALLOC,
    FREE,
    GPU_ATTRIBUTE,
    SHARE_WITH,
    BufferAllocationProto,
    BufferAssignmentProto,
    HeapEvent,
    HloProto,
    LogicalBufferProto,
)
from ..memory import HOST_MEMORY, MAIN_MEMORY, Buffer, Footprint, MemoryPlan, Purpose
from ..ops import UNKNOWN_TENSOR, Op
from ..requirements import Requirements
from .formulas import has_scratch_output
from .instructions import find_instructions

_LARGEST_TABLE = 4096  # bytes. A tuple up to this size only holds the addresses of its elements
# Today 7 holds the buffers of collectives. On a GPU 1 did, and 2 can hold the temporaries.
_MAIN_ON_A_GPU, _MAIN_ELSEWHERE = (MAIN_MEMORY, 1, 2, 7), (MAIN_MEMORY, 7)
_ON_A_TPUS_CHIP = (1, 2, 3, 4, 6)


class _LiveMemory(NamedTuple):
    """A piece of memory that is in use at the peak."""

    size: int
    purpose: Purpose
    values: Sequence[LogicalBufferProto]  # several if they use the memory one after another


class CompiledProgram:
    """Looks up `names`, the instructions that ran, and reads the memory plan if that is required.

    Corrupt instructions raise `DecodeError`. A corrupt plan only sets `plan_error`.
    """

    def __init__(
        self, data: bytes, program: str, names: Collection[str], requirements: Requirements
    ) -> None:
        self._program, self._assignment = program, _BufferAssignment(b"")
        self.plan_error: DecodeError | None = None
        try:
            self._assignment = _BufferAssignment(data if requirements.peaks else b"")
        except DecodeError as error:
            self.plan_error = error
        self._has_tensors = bool(self._assignment.live) and requirements.tensors
        keys = {*names, *(self._assignment.instructions_at_peaks() if self._has_tensors else ())}
        self.instructions = find_instructions(data, keys, names, requirements) if keys else {}

    def plans(self, ran_on_a_device: bool = False) -> list[MemoryPlan]:
        """Return a plan for each memory space that the program uses."""
        assignment = self._assignment
        plans = [self._plan(space, pieces) for space, pieces in assignment.live.items() if pieces]
        maybe_main = {MAIN_MEMORY, *(plan.space for plan in plans if plan.is_unknown_space)}
        total = sum(plan.peak for plan in plans if plan.space in maybe_main)
        return [
            plan._replace(
                doubtful_peak=total - plan.peak if plan.space in maybe_main else 0,
                is_for_an_accelerator=ran_on_a_device or assignment.is_for_an_accelerator,
            )
            for plan in plans
        ]

    def _plan(self, space: int, pieces: Sequence[_LiveMemory]) -> MemoryPlan:
        assignment, sizes = self._assignment, Counter[Purpose]()
        for piece in pieces:
            sizes[piece.purpose] += piece.size
        known = MAIN_MEMORY, HOST_MEMORY, *(() if assignment.is_for_a_gpu else _ON_A_TPUS_CHIP)
        return MemoryPlan(
            self._program,
            space,
            sizes,
            self._op(assignment.peak_at[space]),
            list(map(self._buffer, pieces)) if self._has_tensors else (),
            gaps=max(assignment.reserved[space] - sum(sizes.values()), 0),
            is_unknown_space=space not in known,
        )

    def footprint(self, name: str) -> Footprint | None:
        """The memory that an instruction writes. That is 0 if it only renames or reshapes."""
        if not self._has_tensors or not (instruction := self.instructions.get(name)):
            return None
        outputs = (instruction.shapes and instruction.shapes.outputs) or ()
        has_scratch = has_scratch_output(instruction.op.type, outputs)
        scratch_index = (len(outputs) - 1,) if has_scratch else None
        values_of = self._assignment.by_instruction
        output = temp = 0
        for value in values_of.get(instruction.op.name) or values_of.get(instruction.id, []):
            index = _index_in_result(value)
            if index == scratch_index:
                temp += value.size
            elif instruction.result(index).dtype != "tuple":  # a tuple only holds addresses
                output += value.size
        return Footprint(temp=temp, output=output)

    def _op(self, key: int | str) -> Op | None:
        if key == "" or not (instruction := self.instructions.get(key)):
            return None
        return instruction.value_op._replace(program_and_name=(self._program, instruction.op.name))

    def _buffer(self, piece: _LiveMemory) -> Buffer:
        """Describe a piece of memory by one of the values that use it.

        For an argument that is the parameter, and for an output the last value. For a temporary
        it is the first value that has a scope, because a loop's state starts as a nameless copy.
        """
        values = piece.values[::-1] if piece.purpose is Purpose.OUTPUT else piece.values
        known = [(v, maker) for v in values if (maker := self.instructions.get(_maker_of(v)))]
        if not known:
            return Buffer(None, UNKNOWN_TENSOR, piece.size, piece.purpose)
        if piece.purpose in (Purpose.ARGUMENT, Purpose.DONATED):
            value, maker = min(known, key=lambda pair: pair[1].op.type != "parameter")
        else:
            value, maker = min(known, key=lambda pair: not pair[1].op.made_from)
        op, tensor = self._op(_maker_of(value)), maker.result(_index_in_result(value))
        is_read = any(instruction.is_read_by_backward for _, instruction in known)
        return Buffer(op, tensor, piece.size, piece.purpose, is_read)


class _BufferAssignment:
    """Finds what is in each memory space at its peak. XLA calls a space's number its `color`."""

    def __init__(self, data: bytes) -> None:
        plan = next(iter_decode(HloProto, data, "buffer_assignment"), BufferAssignmentProto())
        self.live: defaultdict[int, list[_LiveMemory]] = defaultdict(list)  # by space
        self.peak_at: defaultdict[int, str] = defaultdict(str)  # an instruction's name, by space
        self.reserved: Counter[int] = Counter()  # the size of all allocations, by space
        self._highest_heap: Counter[int] = Counter()  # by space. It decides `peak_at`
        self._values = {value.id: value for value in plan.logical_buffers if value.size > 0}
        self.by_instruction: defaultdict[int | str, list[LogicalBufferProto]] = defaultdict(list)
        for value in self._values.values():
            self.by_instruction[_maker_of(value)].append(value)

        allocations = [each for each in plan.buffer_allocations if not each.is_thread_local]
        keys = iter_decode(HloProto, data, "hlo_module.frontend_attributes.map.key")
        self.is_for_a_gpu = GPU_ATTRIBUTE in keys
        self.is_for_an_accelerator = self.is_for_a_gpu or any(each.color for each in allocations)
        index_of = {}  # of each value's allocation
        for position, allocation in enumerate(allocations):
            self.reserved[self._space_of(allocation)] += max(allocation.size, 0)
            for assigned in allocation.assigned:
                index_of[assigned.logical_buffer_id] = position
        heaps: set[int | None] = set()
        for trace in plan.heap_simulator_traces:
            # A trace's `buffer_allocation_index` can be wrong, so its first value decides.
            index = index_of.get(trace.events[0].buffer_id) if trace.events else None
            if index is not None and _purpose(allocations[index]) is Purpose.TEMP:
                self._add_heap(self._space_of(allocations[index]), trace.events)
                heaps.update(index_of.get(event.buffer_id) for event in trace.events)
        for index, allocation in enumerate(allocations):
            if index not in heaps and allocation.size > 0:
                self._add_lasting(allocation)

    def instructions_at_peaks(self) -> Iterator[int | str]:
        """Yield the id or the name of each instruction that runs at a peak or has a value there."""
        for space, pieces in self.live.items():
            yield self.peak_at[space]
            for piece in pieces:
                yield from map(_maker_of, piece.values)

    def _space_of(self, allocation: BufferAllocationProto) -> int:
        main = _MAIN_ON_A_GPU if self.is_for_a_gpu else _MAIN_ELSEWHERE
        return MAIN_MEMORY if allocation.color in main else allocation.color

    def _add_lasting(self, allocation: BufferAllocationProto) -> None:
        """Add an allocation that lasts for the whole run. Its largest values describe it."""
        ids = sorted(assigned.logical_buffer_id for assigned in allocation.assigned)
        values = [self._values[id] for id in ids if id in self._values]
        largest, purpose = max((value.size for value in values), default=0), _purpose(allocation)
        is_table = allocation.is_tuple and largest <= _LARGEST_TABLE
        if values and not (is_table and purpose is Purpose.TEMP):
            values = [value for value in values if value.size == largest]
            piece = _LiveMemory(allocation.size, purpose, values)
            self.live[self._space_of(allocation)].append(piece)

    def _add_heap(self, space: int, events: Sequence[HeapEvent]) -> None:
        """Replay the events once to find the highest level, and again to see what is live then."""
        heap, highest, until_peak = _Heap(self._values), 0, 0
        for count, event in enumerate(events, 1):
            heap.apply(event)
            if heap.level > highest:
                highest, until_peak = heap.level, count
        heap = _Heap(self._values)
        for event in events[:until_peak]:
            heap.apply(event)
        at_peak = dict(heap.live)
        for event in events[until_peak:]:  # values that share that memory later join its lists
            heap.apply(event)
        pieces = self.live[space]
        for root, values in at_peak.items():
            pieces.append(_LiveMemory(self._values[root].size, Purpose.TEMP, values))
        if highest > self._highest_heap[space]:
            self._highest_heap[space] = highest
            self.peak_at[space] = events[until_peak - 1].instruction_name


class _Heap:
    """Replays a heap's events. A value can share the memory of an earlier value, its *root*."""

    def __init__(self, values: Mapping[int, LogicalBufferProto]) -> None:
        self.level = 0
        # For each root whose memory is in use, the values that have used it since it was free.
        self.live: dict[int, list[LogicalBufferProto]] = {}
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
            if root not in self.live:
                self.level += self._values[root].size
            self.live.setdefault(root, []).append(self._values.get(id, self._values[root]))
        elif event.kind == FREE and root in self.live:
            self._users[root] -= 1
            if not self._users[root]:
                self.level -= self._values[root].size
                del self.live[root]


def _maker_of(value: LogicalBufferProto) -> int | str:
    """The name of the instruction that makes a value, or else its id."""
    place = value.defined_at
    return (place.instruction_name or place.instruction_id) if place else 0


def _index_in_result(value: LogicalBufferProto) -> Sequence[int]:
    return value.defined_at.shape_index if value.defined_at else ()


def _purpose(allocation: BufferAllocationProto) -> Purpose:
    if allocation.is_entry_computation_parameter:
        return Purpose.DONATED if allocation.maybe_live_out else Purpose.ARGUMENT
    if allocation.is_constant:
        return Purpose.CONSTANT
    return Purpose.OUTPUT if allocation.maybe_live_out else Purpose.TEMP
