"""The memory and the tensors in `StepStats`. docs/memory.md gives the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf
from typing import Any

from .._model import DAY_US, Allocator, Block, Footprint, Needs, Shapes, Trace
from .naming import BOOKKEEPING, inputs_in_label, split_input, split_transfer, task_of
from .tensors import UNKNOWN, described, dimensions, dtype_name

_PEAK_FIELDS = (
    "memory.allocator_name",
    "memory.allocator_bytes_in_use",
    "memory.allocation_records",
)
_TENSOR_FIELDS = ("output", "memory_stats")

_NO_RECORDS = ("Without allocation records, the peak of an allocator is not recorded.", "")


def memory_fields(needs: Needs) -> tuple[str, ...]:
    return _PEAK_FIELDS * (Needs.PEAKS in needs) + _TENSOR_FIELDS * (Needs.TENSORS in needs)


class _Account:
    def __init__(self) -> None:
        self.net: defaultdict[int, int] = defaultdict(int)  # bytes by microsecond
        self.in_use = 0
        self.lifetimes: list[tuple[int, float, Block]] = []


class MemoryBuilder:
    def __init__(self, trace: Trace, needs: Needs) -> None:
        self._trace = trace
        self._wants_tensors = Needs.TENSORS in needs
        # Each process has allocators of its own, under the same names.
        self._accounts: defaultdict[tuple[str, str], _Account] = defaultdict(_Account)
        # For each op, from its first execution: (start, value).
        self._inputs: dict[str, tuple[int, list[str]]] = {}
        self._outputs: defaultdict[str, dict[int, tuple[int, str]]] = defaultdict(dict)

    def watching(self, device: str, nodes: Iterable[Any]) -> Iterator[Any]:
        """Pass the executions of a lane on, so that they are decoded only once."""
        task = task_of(device)
        for node in nodes:
            for used in node.memory:
                account = self._accounts[used.allocator_name, task]
                account.in_use = max(account.in_use, used.allocator_bytes_in_use)
                for record in used.allocation_records:
                    account.net[record.alloc_micros] += record.alloc_bytes
                if self._wants_tensors:
                    account.lifetimes += _lifetimes(node, used)
            if self._wants_tensors and node.node_name not in BOOKKEEPING:
                self._add_tensors(device, node)
            yield node

    def finish(self, origin: int) -> None:
        trace = self._trace
        is_distributed = len({task for _, task in self._accounts if task}) > 1
        for (name, task), account in self._accounts.items():
            if name or account.net or account.in_use:
                allocator = _allocator(
                    f"{task}/{name}" if is_distributed else name, account, origin, trace.span
                )
                allocator.peak_step = trace.steps[0].number
                trace.allocators.append(allocator)
                trace.memory_caveats[_NO_RECORDS] += allocator.peak is None
        if self._outputs:
            for name in self._inputs.keys() | self._outputs.keys():
                trace.shapes[name] = Shapes(self._input_shapes(name), self._output_shapes(name))

    def _add_tensors(self, device: str, node: Any) -> None:
        name, start = node.node_name, node.all_start_micros
        if node.output or node.memory_stats:
            self._trace.add_footprint(name, device, _footprint(node))
        if name not in self._inputs or start <= self._inputs[name][0]:
            inputs = inputs_in_label(name, node.timeline_label)
            if inputs is not None:
                self._inputs[name] = min((start, inputs), self._inputs.get(name, (start, inputs)))
        for output in node.output:
            slots = self._outputs[name]
            known = slots.get(output.slot)
            if output.tensor_description and (not known or start <= known[0]):
                first = (start, described(output.tensor_description))
                slots[output.slot] = min(first, known or first)

    def _output_shapes(self, name: str) -> tuple[str, ...] | None:
        slots = self._outputs.get(name)
        return tuple(slots[slot][1] for slot in sorted(slots)) if slots else None

    def _input_shapes(self, name: str) -> tuple[str, ...] | None:
        if name not in self._inputs:
            return None
        inputs = map(split_input, self._inputs[name][1])
        return tuple(self._shape_at(source, port) for source, port in inputs if port is not None)

    def _shape_at(self, name: str, port: int) -> str:
        slots = self._outputs.get(name)
        if slots is None and (transfer := split_transfer(name)):
            # A receiving node has no record, and its name does not say which output it carries.
            sent = self._outputs.get(transfer[0], {})
            return next(iter(sent.values()))[1] if len(sent) == 1 else UNKNOWN
        return slots[port][1] if slots and port in slots else UNKNOWN


def _allocator(name: str, account: _Account, origin: int, span: int) -> Allocator:
    allocator = Allocator(name)
    allocator.peak_in_use = account.in_use or None
    if not account.net:
        return allocator
    level = peak = 0
    peak_time = None
    for time, change in sorted(account.net.items()):
        level += change
        is_on_clock = abs(time - origin) <= span + DAY_US
        allocator.times.append(time - origin if is_on_clock else span * (time > origin))
        allocator.levels.append(level)
        if level > peak:
            peak, peak_time = level, time
    allocator.peak = peak
    if peak_time is not None:
        if abs(peak_time - origin) <= span + DAY_US:
            allocator.peak_at = peak_time - origin
        allocator.live_at_peak = [
            b for born, freed, b in account.lifetimes if born <= peak_time < freed
        ]
    return allocator


def _lifetimes(node: Any, used: Any) -> Iterator[tuple[int, float, Block]]:
    """Pair each release with the latest allocation of its size. Records carry no id."""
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
    # Scratch space goes before the op ends, so what lives longest is the output.
    for freed, born, size in sorted(spans, reverse=True):
        if tensors := outputs.get(size):
            tensor = tensors.pop()
            block = Block(node.node_name, size, dtype_name(tensor.dtype), dimensions(tensor.shape))
            yield born, freed, block
        else:
            yield born, freed, Block(node.node_name, size)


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
