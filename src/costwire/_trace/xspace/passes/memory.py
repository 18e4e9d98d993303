"""Passes for a profile's memory: its allocation events, and the plans of its programs."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING, NamedTuple

from .... import DecodeError, Error
from ...._notes import Note, loss
from ...events import NO_ID, EventType, Program, Role, Stats
from ...fields import dtype_name
from ...intervals import Timetable
from ...memory import Allocator, Block, Footprint, Ledger, MemoryPlan, StepLevel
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


class _MemoryLabel(NamedTuple):
    """What the events of one type have in common."""

    key: _Key
    is_allocation: bool
    op: str | None
    tensor: Tensor
    region: str | None


class _LevelChange(NamedTuple):
    time: int
    allocated: int  # the bytes in use after the change
    size: int
    reserved: int
    available: int
    lifetime_peak: int
    address: int
    label: _MemoryLabel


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

    def step_at(time: int) -> int | None:
        return None if (index := timetable.at(time)) is None else steps[index].number

    namesakes = Counter(name for name, _ in by_allocator)
    levels: list[tuple[int, StepLevel]] = []
    for (name, ordinal), changes in by_allocator.items():
        if ordinal is not None and (not name or namesakes[name] > 1):
            name = f"{name}:{ordinal}" if name else str(ordinal)  # a TPU's allocators have no names
        wants_blocks = requirements.tensors or requirements.causes
        allocator = _replay(trace, Ledger(name), changes, step_at, only_step, wants_blocks)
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
        before = [change for change in changes if change.time < first]
        latest = {change.address: change for change in before if change.address != NO_ID}
        times.update(change.time for change in latest.values() if change.label.is_allocation)
        times.update(change.time for change in before[-1:])  # the level at the start
        times.update(change.time for change in changes if first <= change.time <= last)
    return times


def _labels(trace: Trace) -> dict[EventType, _MemoryLabel]:
    """A label for each type of event that records a level."""
    types = dict.fromkeys(chain(*(section.types for section in trace.sections_with(Role.MEMORY))))
    return {
        event_type: _label(event_type.name, event_type.stats)
        for event_type in types
        if "bytes_allocated" in event_type.stats or "bytes_reserved" in event_type.stats
    }


def _by_allocator(trace: Trace) -> dict[_Key, list[_LevelChange]]:
    by_allocator: defaultdict[_Key, list[_LevelChange]] = defaultdict(list)
    labels = _labels(trace)
    for section in trace.sections_with(Role.MEMORY):
        sizes = zip(section.stat("allocation_bytes", 0), section.stat("requested_bytes", 0))
        rows = zip(
            section.starts,
            section.stat("bytes_allocated", 0),
            (allocated or requested for allocated, requested in sizes),
            section.stat("bytes_reserved", 0),
            section.stat("bytes_available", 0),
            section.stat("peak_bytes_in_use", 0),
            section.stat("addr"),
            map(labels.get, section.types),
        )
        for change in map(_LevelChange._make, rows):
            if change.label:
                by_allocator[change.label.key].append(change)
    for changes in by_allocator.values():
        changes.sort(key=attrgetter("time", "allocated"))
    return by_allocator


def _replay(
    trace: Trace,
    ledger: Ledger,
    changes: list[_LevelChange],
    step_at: Callable[[int], int | None],
    only_step: int | None,
    wants_blocks: bool,
) -> Allocator:
    allocator, in_use, capacity, lifetime_peak = ledger.allocator, 0, 0, 0
    for time, allocated, size, reserved, available, peak, address, label in changes:
        step = step_at(time)
        if wants_blocks and address != NO_ID:
            ledger.free(address)
            if label.is_allocation:
                ledger.allocate(address, Block(label.op, size, label.tensor, step))
        if only_step is None or only_step == step:
            level = allocated + reserved
            allocator.reserved.append(reserved)
            if ledger.reach(level, time, step):
                allocator.reserved_at_peak = reserved
            in_use, lifetime_peak = max(in_use, allocated), max(lifetime_peak, peak)
            if available > 0:
                capacity = max(capacity, level + available)
            if label.is_allocation and label.op and label.region:
                used = Footprint(**{label.region: size})
                trace.memory.add_footprint(label.op, allocator.name, used)
    allocator.peak_in_use = in_use
    allocator.capacity, allocator.lifetime_peak = capacity or None, lifetime_peak or None
    allocator.never_freed = [block for _, block in ledger.live.values()]
    return ledger.close()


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
    allocator: str, changes: list[_LevelChange], steps: Sequence[Step]
) -> Iterator[tuple[int, StepLevel]]:
    """Yield (position, levels) for each step in which the allocator was used."""
    times, first = [change.time for change in changes], changes[0]
    initial = (
        first.allocated - first.size if first.label.is_allocation else first.allocated + first.size
    )
    cuts = [bisect_left(times, edge) for edge in _growth_edges(steps)]
    for position, (step, low, high) in enumerate(zip(steps, cuts, cuts[1:])):
        if low < high:
            start, last = changes[low - 1].allocated if low else initial, changes[high - 1]
            peak = max(start, *[change.allocated + change.reserved for change in changes[low:high]])
            number = step.number or 0
            yield position, StepLevel(number, allocator, peak, start, last.allocated, last.reserved)


def _label(name: str, stats: Stats) -> _MemoryLabel:
    key = stats.get("allocator_name", ""), stats.get("device_ordinal", stats.get("index_on_host"))
    dimensions = parse_tensor(stats.get("shape", "")).dimensions
    tensor = Tensor(dtype_name(stats.get("data_type", 0)), dimensions)
    region = _REGIONS.get(stats.get("region_type", ""))
    return _MemoryLabel(key, name == ALLOCATION, stats.get("tf_op"), tensor, region)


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
