"""Passes for a profile's memory: its allocation events, and the plans of its programs."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from math import inf
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

from .... import DecodeError, Error
from ...._notes import Note, loss
from ...columns import picked
from ...events import NO_ID, EventType, Program, Role, Stats
from ...fields import dtype_name
from ...intervals import NO_LABEL, Timetable
from ...memory import Allocator, Block, Footprint, MemoryPlan, StepLevel
from ...model import Step, Trace
from ...ops import Tensor
from ...requirements import Data, Requirements
from ...vocabulary.profiles import ALLOCATION, DEVICE_ALLOCATOR
from ..load.op_details import parse_tensor

if TYPE_CHECKING:
    from ...hlo.program import CompiledProgram

_MEANING_OF_PEAK = Note("A peak is allocated plus reserved bytes, with what was there before.")
_CORRUPT = loss("The memory plan of {} is corrupt.", "program")
_NONE_RAN = Note("No program is seen to run, so the plans are of all that were compiled.")
_REGIONS = {"output": "output", "temp": "temp", "persist": "persistent"}

_Key = tuple[str, "int | None"]  # an allocator's name, and the ordinal of its device


class _MemoryLabel:
    """What the events of one type have in common."""

    def __init__(self, name: str, stats: Stats) -> None:
        ordinal = stats.get("device_ordinal", stats.get("index_on_host"))
        self.key: _Key = stats.get("allocator_name", ""), ordinal
        self.is_allocation = name == ALLOCATION
        self.op: str | None = stats.get("tf_op")
        dimensions = parse_tensor(stats.get("shape", "")).dimensions
        self.tensor = Tensor(dtype_name(stats.get("data_type", 0)), dimensions)
        self.region = _REGIONS.get(stats.get("region_type", ""))


class _Changes(NamedTuple):
    """One allocator's allocations and frees, as columns in order of time."""

    times: Sequence[int]
    allocated: Sequence[int]  # the bytes in use after the change
    sizes: Sequence[int]
    reserved: Sequence[int]
    available: Sequence[int]
    lifetime_peaks: Sequence[int]
    addresses: Sequence[int]
    labels: Sequence[_MemoryLabel]

    def live_after(self, count: int) -> list[int]:
        """The allocations among the first `count` changes that none of those undoes."""
        latest = dict(zip(self.addresses, range(count)))
        latest.pop(NO_ID, None)
        return sorted(row for row in latest.values() if self.labels[row].is_allocation)


def replay_memory(trace: Trace, requirements: Requirements, only_step: int | None) -> None:
    """Find each allocator's peak and growth. With `only_step`, the peak is within that step.

    Reads: `MEMORY` events, `Trace.steps`. Writes: `Trace.memory`.
    """
    by_allocator, provenance = _by_allocator(trace), trace.facts.provenance
    trace.memory.peak_note = _MEANING_OF_PEAK
    if only_step is None and provenance and provenance.steps:
        only_step = provenance.steps[0].number
    steps = _in_order(trace.steps if by_allocator else ())
    timetable = Timetable((*w, index) for index, step in enumerate(steps) for w in step.windows)
    numbers = {index: step.number for index, step in enumerate(steps)}
    namesakes = Counter(name for name, _ in by_allocator)
    levels: list[tuple[int, StepLevel]] = []
    for (name, ordinal), changes in by_allocator.items():
        if ordinal is not None and (not name or namesakes[name] > 1):
            name = f"{name}:{ordinal}" if name else str(ordinal)  # a TPU's allocators have no names
        indexes = timetable.fill_in([NO_LABEL] * len(changes.times), changes.times)
        in_steps = list(map(numbers.get, indexes))
        rows = [row for row, step in enumerate(in_steps) if only_step in (None, step)]
        allocator = _allocator(name, changes, in_steps, rows, requirements)
        for label, size in dict.fromkeys(
            zip(picked(changes.labels, rows), picked(changes.sizes, rows))
        ):
            if label.is_allocation and label.op and label.region:
                trace.memory.add_footprint(label.op, name, Footprint(**{label.region: size}))
        if allocator.peak is not None:
            trace.memory.allocators.append(allocator)
        levels += _step_levels(name, changes, steps)
    trace.memory.step_levels = [row for _, row in sorted(levels) if only_step in (None, row.step)]


def output_tensors(trace: Trace) -> dict[str, set[Tensor]]:
    """The tensors that each op allocated for its results, by the op's name."""
    found: defaultdict[str, set[Tensor]] = defaultdict(set)
    for label in _labels(trace).values():
        if label.is_allocation and label.op and label.region == "output":
            found[label.op].add(label.tensor)
    return found


def memory_times_for(trace: Trace, number: int) -> set[int]:
    """The times of the events that trimming must keep for one step's peaks, growth and tensors."""
    steps = _in_order(trace.steps)
    edges = _growth_edges(steps)
    places = [place for place, step in enumerate(steps) if step.number == number]
    first = edges[places[0]]
    last = max(edges[places[-1] + 1] - 1, steps[places[-1]].windows[-1][1])
    times: set[int] = set()
    for changes in _by_allocator(trace).values():
        low, high = bisect_left(changes.times, first), bisect_right(changes.times, last)
        times.update(changes.times[row] for row in changes.live_after(low))
        times.update(changes.times[max(low - 1, 0) : high])  # with the level at the start
    return times


def _labels(trace: Trace) -> dict[EventType, _MemoryLabel]:
    """A label for each type of event that records a level."""
    types = dict.fromkeys(chain(*(section.types for section in trace.sections_with(Role.MEMORY))))
    return {
        event_type: _MemoryLabel(event_type.name, event_type.stats)
        for event_type in types
        if "bytes_allocated" in event_type.stats or "bytes_reserved" in event_type.stats
    }


def _by_allocator(trace: Trace) -> dict[_Key, _Changes]:
    by_type = _labels(trace)
    labels: list[Any] = []
    columns = [array("q") for _ in _Changes._fields[:-1]]
    for section in trace.sections_with(Role.MEMORY):
        sizes = zip(section.stat("allocation_bytes", 0), section.stat("requested_bytes", 0))
        values = (
            section.starts,
            section.stat("bytes_allocated", 0),
            [allocated or requested for allocated, requested in sizes],
            section.stat("bytes_reserved", 0),
            section.stat("bytes_available", 0),
            section.stat("peak_bytes_in_use", 0),
            section.stat("addr"),
        )
        labels += map(by_type.get, section.types)
        for column, more in zip(columns, values):
            column.extend(more)
    rows: defaultdict[_Key, list[int]] = defaultdict(list)
    for row, label in enumerate(labels):
        if label:
            rows[label.key].append(row)

    def changes(in_order: list[int]) -> _Changes:
        for column in columns[1], columns[0]:  # by time, and then by the bytes in use
            in_order.sort(key=column.__getitem__)
        numbers: list[Any] = [array("q", [column[row] for row in in_order]) for column in columns]
        return _Changes._make([*numbers, [labels[row] for row in in_order]])

    return {key: changes(its_rows) for key, its_rows in rows.items()}


def _allocator(
    name: str,
    changes: _Changes,
    steps: Sequence[int | None],
    rows: Sequence[int],
    requirements: Requirements,
) -> Allocator:
    """Only the changes at `rows` count for its levels. `steps` has the step of every change."""
    allocator = Allocator(name)
    if not rows:
        return allocator
    allocated, reserved = picked(changes.allocated, rows), picked(changes.reserved, rows)
    levels = list(map(add, allocated, reserved))
    allocator.times, allocator.levels = array("d", picked(changes.times, rows)), array("d", levels)
    allocator.reserved = array("d", reserved)
    allocator.peak = peak = max(levels)
    at_peak = rows[levels.index(peak)]
    allocator.peak_at, allocator.peak_step = changes.times[at_peak], steps[at_peak]
    allocator.reserved_at_peak = changes.reserved[at_peak]
    allocator.peak_in_use = max(0, *allocated)
    allocator.lifetime_peak = max(0, *picked(changes.lifetime_peaks, rows)) or None
    pairs = zip(levels, picked(changes.available, rows))
    allocator.capacity = max([0, *(level + free for level, free in pairs if free > 0)]) or None

    def blocks_after(count: int) -> list[Block]:
        live = ((row, changes.labels[row]) for row in changes.live_after(count))
        return [
            Block(label.op, changes.sizes[row], label.tensor, steps[row]) for row, label in live
        ]

    if requirements.tensors or requirements.causes:
        allocator.live_at_peak = blocks_after(at_peak + 1)
        allocator.never_freed = blocks_after(len(steps))
    return allocator


def _in_order(steps: Iterable[Step]) -> list[Step]:
    return sorted((step for step in steps if step.number is not None), key=lambda s: s.windows[0])


def _growth_edges(steps: Sequence[Step]) -> list[float]:
    """When the growth of each step starts, and when that of the last one ends.

    A step's results are often freed just after its mark, so it counts until the next step.
    """
    starts: list[float] = [step.windows[0][0] for step in steps]
    if len(steps) < 2:
        return [*starts, inf]
    gap = max(starts[-1] - steps[-2].windows[-1][1], 0)  # the last step is given the gap before it
    return [*starts, steps[-1].windows[-1][1] + gap + 1]


def _step_levels(
    allocator: str, changes: _Changes, steps: Sequence[Step]
) -> Iterator[tuple[int, StepLevel]]:
    """Yield (position, levels) for each step in which the allocator was used."""
    allocated, reserved = changes.allocated, changes.reserved
    sign = -1 if changes.labels[0].is_allocation else 1
    initial = allocated[0] + sign * changes.sizes[0]
    cuts = [bisect_left(changes.times, edge) for edge in _growth_edges(steps)]
    for position, (step, low, high) in enumerate(zip(steps, cuts, cuts[1:])):
        if low < high:
            start, last = allocated[low - 1] if low else initial, high - 1
            peak = max(start, *map(add, allocated[low:high], reserved[low:high]))
            number = step.number or 0
            yield (
                position,
                StepLevel(number, allocator, peak, start, allocated[last], reserved[last]),
            )


def add_plans(trace: Trace, requirements: Requirements) -> None:
    """Keep the memory plans of the programs that ran in the chosen steps.

    A program that runs out of memory is compiled, but leaves no ops. So `memory` also gets those
    that cannot fit, and every analysis gets them all if none ran.

    Reads: `programs`, the allocators, the column `steps`. Writes: `Trace.memory`.
    """
    programs, capacity = trace.programs, _capacity(trace)
    plans = _plans_that_ran(trace) if any(programs.plans.values()) else []
    if not any(programs.of_ops):
        plans = list(_plans_of(trace, programs.with_hlo, requirements))
        trace.memory.notes[_NONE_RAN] = bool(plans)
    elif capacity and requirements.data is Data.MEMORY:
        plans += _too_large(trace, capacity, requirements)
    trace.memory.plans += (plan.with_capacity(capacity) for plan in plans)
    corrupt = trace.notes[_CORRUPT] = trace.memory.notes[_CORRUPT] = programs.corrupt_plans
    if corrupt and not trace.memory and requirements.data is Data.MEMORY:
        raise Error(f"no memory records found. {_CORRUPT.with_count(corrupt)}")


def _capacity(trace: Trace) -> int | None:
    """The memory of the smallest device. Its allocator may be allowed only a part of that."""
    of_allocators = [
        allocator.capacity
        for allocator in trace.memory.allocators
        if allocator.capacity and DEVICE_ALLOCATOR.fullmatch(allocator.name)
    ]
    of_chips = [chip.memory_bytes for chip in trace.chips.values() if chip.memory_bytes]
    return min(of_allocators or of_chips, default=None)


def _plans_that_ran(trace: Trace) -> list[MemoryPlan]:
    """This also adds the footprints of their ops."""
    programs, ops_that_ran = trace.programs, trace.events.sums().counts
    ran = {program for index, program in enumerate(programs.of_ops) if index in ops_that_ran}
    for index, footprint in programs.footprints.items():
        if index in ops_that_ran:
            trace.memory.add_footprint(trace.ops[index].name, trace.ops[index].device, footprint)
    return [plan for program, plans in programs.plans.items() if program in ran for plan in plans]


def _too_large(trace: Trace, capacity: int, requirements: Requirements) -> Iterator[MemoryPlan]:
    """The plans of the programs that have no ops and do not fit."""
    programs = trace.programs
    with_ops = {programs.hlo_of(program) for program in programs.plans}
    for program in programs.with_hlo:
        if programs.hlo_of(program) not in with_ops:
            outlines = _plans_of(trace, [program], requirements._replace(tensors=False))
            if any(plan.with_capacity(capacity).fits is False for plan in outlines):
                yield from _plans_of(trace, [program], requirements)


def _plans_of(
    trace: Trace, programs: Iterable[Program], requirements: Requirements
) -> Iterator[MemoryPlan]:
    for program in programs:
        compiled = _compiled(trace.programs.hlo_of(program) or b"", program.name, requirements)
        if compiled:
            yield from compiled.plans()
        if not compiled or compiled.plan_error:
            trace.programs.corrupt_plans += 1


def _compiled(hlo: bytes, name: str, requirements: Requirements) -> CompiledProgram | None:
    from ...hlo.program import CompiledProgram  # declaring its messages is slow

    try:
        return CompiledProgram(hlo, name, (), requirements)
    except DecodeError:
        return None
