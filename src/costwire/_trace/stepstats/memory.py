"""The memory and the tensors in `StepStats`. docs/method/memory.md gives the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any, NamedTuple

from ..._notes import Note
from ..fields import tensor_of
from ..memory import Allocator, Block, Footprint, Ledger
from ..model import DAY_PS, PS_PER_US, Trace
from ..ops import UNKNOWN_TENSOR, Shapes, Tensor
from ..requirements import Requirements
from ..vocabulary.ops import BOOKKEEPING
from ..vocabulary.step_stats import inputs_in_label, split_input, split_transfer, task_of

_IN_USE_FIELDS = ("memory.allocator_name", "memory.allocator_bytes_in_use")
_PEAK_FIELDS = (*_IN_USE_FIELDS, "memory.allocation_records")
_TENSOR_FIELDS = ("output", "memory_stats")
_SHAPE_FIELDS = (
    "output.slot",
    "output.tensor_description.dtype",
    "output.tensor_description.shape",
)

_MEANING_OF_PEAK = Note(
    "A peak is what one step allocated. In use also has what was there before, but it is a "
    "lower bound, as it is only sampled."
)
_NO_RECORDS = Note("Without allocation records, the peak of an allocator is not recorded.")


def memory_fields(requirements: Requirements) -> tuple[str, ...]:
    """The fields of `NodeExecStats` to decode for `MemoryBuilder`."""
    fields: tuple[str, ...] = ()
    if requirements.tensors:
        fields = _SHAPE_FIELDS if requirements.only_shapes else _TENSOR_FIELDS
    if requirements.peaks:
        return _PEAK_FIELDS + fields
    return _IN_USE_FIELDS + fields if requirements.causes else fields


class _OutputTensor(NamedTuple):
    start: int  # of the execution
    tensor: Tensor
    buffer: tuple[str, int] | None  # allocator and address
    size: int


class _Account:
    """The records of one allocator."""

    def __init__(self) -> None:
        self.net: defaultdict[int, int] = defaultdict(int)  # the change in each microsecond
        self.in_use = 0  # the highest sample
        self.lifetimes: list[tuple[int, float, Block]] = []  # as `_lifetimes` yields them


class MemoryBuilder:
    """Adds the allocators, the footprints and the shapes of one step to a trace."""

    def __init__(self, trace: Trace, requirements: Requirements) -> None:
        self._trace = trace
        self._wants_tensors = requirements.tensors
        self._wants_bytes = requirements.tensors and not requirements.only_shapes
        # By allocator and task, as every process uses the same names for its allocators.
        self._accounts: defaultdict[tuple[str, str], _Account] = defaultdict(_Account)
        # These two describe the first execution of each op, by the op's name.
        self._inputs: dict[str, tuple[int, list[str]]] = {}  # its start, and its inputs' names
        self._outputs: defaultdict[str, dict[int, _OutputTensor]] = defaultdict(dict)  # by slot
        self._watches_shapes = requirements.work and not requirements.only_shapes
        self._changing: set[str] = set()  # ops whose executions differ in their outputs

    def watching(self, device: str, nodes: Iterable[Any]) -> Iterator[Any]:
        """Read the memory of each `NodeExecStats` and yield it, so that it is decoded once."""
        task = task_of(device)
        for node in nodes:
            for used in node.memory:
                account = self._accounts[used.allocator_name, task]
                account.in_use = max(account.in_use, used.allocator_bytes_in_use)
                for record in used.allocation_records:
                    account.net[record.alloc_micros] += record.alloc_bytes
                if self._wants_bytes and used.allocation_records:
                    account.lifetimes += _lifetimes(node, used)
            if self._wants_tensors and node.node_name not in BOOKKEEPING:
                self._add_tensors(device, node)
            yield node

    def finish(self, step: int | None, origin: int) -> None:
        trace = self._trace
        trace.memory.peak_note = _MEANING_OF_PEAK
        is_distributed = len({task for _, task in self._accounts if task}) > 1
        for (name, task), account in self._accounts.items():
            if name or account.net or account.in_use:
                name = f"{task}/{name}" if is_distributed else name
                allocator = _replay(name, account, origin, trace.span)
                allocator.peak_step = step
                trace.memory.allocators.append(allocator)
                if allocator.peak is None:
                    trace.memory.notes[_NO_RECORDS] = 1
        if self._outputs:
            for name in self._inputs.keys() | self._outputs.keys():
                trace.shapes[name] = self._shapes_of(name)
            for key, used in trace.memory.footprints.items():
                if used.output and (shared := self._bytes_shared_with_inputs(key[0])):
                    output = max(used.output - shared, 0)
                    trace.memory.footprints[key] = used._replace(output=output)

    def has_fixed_shapes(self, name: str) -> bool:
        """Tell whether an op's shapes in the trace hold for all of its executions."""
        inputs = map(split_input, self._inputs.get(name, (0, []))[1])
        producers = [producer for producer, port in inputs if port is not None]
        senders = (transfer[0] for transfer in map(split_transfer, producers) if transfer)
        return self._changing.isdisjoint([name, *producers, *senders])

    def _add_tensors(self, device: str, node: Any) -> None:
        name, start = node.node_name, node.all_start_micros
        if self._wants_bytes and (node.output or node.memory_stats):
            self._trace.memory.add_footprint(name, device, _footprint(node))
        if name not in self._inputs or start <= self._inputs[name][0]:
            inputs = inputs_in_label(name, node.timeline_label)
            if inputs is not None:
                self._inputs[name] = min((start, inputs), self._inputs.get(name, (start, inputs)))
        for output in node.output:
            slots = self._outputs[name]
            known = slots.get(output.slot)
            watched = output.tensor_description if self._watches_shapes else None
            if known and watched and tensor_of(watched) != known.tensor:
                self._changing.add(name)
            if output.tensor_description and (not known or start <= known.start):
                tensor = tensor_of(output.tensor_description)
                # If two start together, their text decides, so the file's order does not matter.
                if not known or start < known.start or str(tensor) < str(known.tensor):
                    buffer = output.tensor_description.allocation_description
                    place = (buffer.allocator_name, buffer.ptr) if buffer and buffer.ptr else None
                    size = max(buffer.requested_bytes, 0) if buffer else 0
                    slots[output.slot] = _OutputTensor(start, tensor, place, size)

    def _shapes_of(self, name: str) -> Shapes:
        slots = self._outputs.get(name, {})
        outputs = tuple(slots[slot].tensor for slot in sorted(slots))
        inputs = tuple(found.tensor if found else UNKNOWN_TENSOR for found in self._inputs_of(name))
        return Shapes(inputs if name in self._inputs else None, outputs or None)

    def _bytes_shared_with_inputs(self, name: str) -> int:
        """A Reshape, or an op that works in place, hands on the buffer of an input."""
        buffers = {found.buffer for found in self._inputs_of(name) if found} - {None}
        outputs = self._outputs.get(name, {}).values()
        return sum(output.size for output in outputs if output.buffer in buffers)

    def _inputs_of(self, name: str) -> Iterator[_OutputTensor | None]:
        """For each data input of an op, yield the output that feeds it, or None if unknown."""
        for producer, port in map(split_input, self._inputs.get(name, (0, []))[1]):
            if port is None:
                continue
            slots = self._outputs.get(producer)
            if slots is None and (transfer := split_transfer(producer)):
                # A receiving node has no record, and its name does not say which output it gets.
                sent = self._outputs.get(transfer[0], {})
                yield next(iter(sent.values())) if len(sent) == 1 else None
            else:
                yield slots.get(port) if slots else None


def _replay(name: str, account: _Account, origin: int, span: int) -> Allocator:
    """Records within one microsecond have no order, so only their sum sets the level."""
    ledger, level = Ledger(name), 0
    ledger.allocator.peak_in_use = account.in_use or None
    ledger.allocator.peak = 0 if account.net else None
    born: defaultdict[float, list[tuple[int, Block]]] = defaultdict(list)
    freed: defaultdict[float, list[int]] = defaultdict(list)
    for key, (born_at, freed_at, block) in enumerate(account.lifetimes):
        born[born_at].append((key, block))
        freed[freed_at].append(key)
    for micros in sorted(account.net):
        for key, block in born.get(micros, ()):
            ledger.allocate(key, block)
        for key in freed.get(micros, ()):
            ledger.free(key)
        level += account.net[micros]
        time = (micros - origin) * PS_PER_US
        if abs(time) <= span + DAY_PS:
            ledger.reach(level, time, None)
        elif ledger.reach(level, span if time > 0 else 0, None):  # it is from another clock
            ledger.allocator.peak_at = None
    return ledger.close()


def _lifetimes(node: Any, used: Any) -> Iterator[tuple[int, float, Block]]:
    """Yield (allocated at, freed at, block). Records have no id, so they are paired by size."""
    held: defaultdict[int, list[int]] = defaultdict(list)
    spans: list[tuple[float, int, int]] = []  # (freed, born, size)
    records = sorted((r.alloc_micros, -r.alloc_bytes) for r in used.allocation_records)
    for time, released in records:
        if released < 0:
            held[-released].append(time)
        elif held[released]:
            spans.append((time, held[released].pop(), released))
    spans += [(inf, born, size) for size, births in held.items() for born in births]
    outputs = _outputs_by_size(node, used.allocator_name)
    # Scratch space is freed before the op ends, so the block that lives longest is the output.
    for freed, born, size in sorted(spans, reverse=True):
        tensor = tensor_of(outputs[size].pop()) if outputs.get(size) else UNKNOWN_TENSOR
        yield born, freed, Block(node.node_name, size, tensor)


def _outputs_by_size(node: Any, allocator: str) -> dict[int, list[Any]]:
    found: dict[int, list[Any]] = {}
    for output in reversed(node.output):
        buffer = output.tensor_description and output.tensor_description.allocation_description
        if buffer and buffer.allocator_name == allocator:
            size = buffer.allocated_bytes or buffer.requested_bytes
            found.setdefault(size, []).append(output.tensor_description)
    return found


def _footprint(node: Any) -> Footprint:
    tensors = [output.tensor_description for output in node.output if output.tensor_description]
    buffers = [t.allocation_description for t in tensors if t.allocation_description]
    output = sum(max(buffer.requested_bytes, 0) for buffer in buffers) if buffers else None
    stats = node.memory_stats
    if stats is None:
        return Footprint(output=output)
    return Footprint(
        stats.temp_memory_size,
        stats.persistent_memory_size,
        output,
        device_temp=stats.device_temp_memory_size or None,
        device_persistent=stats.device_persistent_memory_size or None,
    )
