"""The memory of a profile, from its allocation events."""

from __future__ import annotations

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from math import inf
from operator import attrgetter
from typing import NamedTuple

from ..._notes import Note
from ..intervals import Timetable
from ..ledger import Ledger
from ..model import Allocator, Block, Footprint, Step, StepLevel, Tensor, Trace
from ..requirements import Requirements
from ..tensors import dtype_name
from .batches import NO_ID
from .event_types import ALLOCATION, EventType, Role, parse_tensor
from .plane import Stats
from .profile import Profile

_MEANING_OF_PEAK = Note("A peak is allocated plus reserved bytes, with what was there before.")
_REGIONS = {"output": "output", "temp": "temp", "persist": "persistent"}

_Key = tuple[str, "int | None"]  # an allocator's name, and the ordinal of its device


class _Label(NamedTuple):
    """What the events of one type have in common."""

    key: _Key
    is_allocation: bool
    op: str | None
    tensor: Tensor
    region: str | None


class _Change(NamedTuple):
    time: int
    allocated: int  # afterwards
    size: int
    reserved: int
    available: int
    lifetime_peak: int
    address: int
    label: _Label


def replay_memory(profile: Profile, requirements: Requirements, only_step: int | None) -> None:
    """With `only_step`, just the time of that step counts towards a peak."""
    trace, by_allocator = profile.trace, _by_allocator(profile)
    trace.memory.peak_note = _MEANING_OF_PEAK
    if only_step is None and profile.marks and profile.marks.steps:
        only_step = profile.marks.steps[0].number
    steps = _in_order(trace.steps if by_allocator else ())
    timetable = Timetable((*w, index) for index, step in enumerate(steps) for w in step.windows)

    def step_at(time: int) -> int | None:
        return None if (index := timetable.at(time)) is None else steps[index].number

    namesakes = Counter(name for name, _ in by_allocator)
    levels: list[tuple[int, StepLevel]] = []
    for (name, ordinal), changes in by_allocator.items():
        if ordinal is not None and (not name or namesakes[name] > 1):
            name = f"{name}:{ordinal}" if name else str(ordinal)  # a TPU's have only numbers
        wants_blocks = requirements.tensors or requirements.causes
        allocator = _replay(trace, Ledger(name), changes, step_at, only_step, wants_blocks)
        if allocator.peak is not None:
            trace.memory.allocators.append(allocator)
        levels += _step_levels(name, changes, steps)
    trace.memory.step_levels = [row for _, row in sorted(levels) if only_step in (None, row.step)]


def output_tensors(profile: Profile) -> dict[str, set[Tensor]]:
    """The tensors that each op allocated for its results, by the op's name."""
    found: defaultdict[str, set[Tensor]] = defaultdict(set)
    for label in _labels(profile).values():
        if label.is_allocation and label.op and label.region == "output":
            found[label.op].add(label.tensor)
    return found


def memory_times_for(profile: Profile, number: int) -> set[int]:
    """The times of the events that a step's peaks, growth and live tensors need."""
    steps = _in_order(profile.trace.steps)
    edges = _growth_edges(steps)
    places = [place for place, step in enumerate(steps) if step.number == number]
    first = edges[places[0]]
    last = max(edges[places[-1] + 1] - 1, steps[places[-1]].windows[-1][1])
    times: set[int] = set()
    for changes in _by_allocator(profile).values():
        before = [change for change in changes if change.time < first]
        latest = {change.address: change for change in before if change.address != NO_ID}
        times.update(change.time for change in latest.values() if change.label.is_allocation)
        times.update(change.time for change in before[-1:])  # the level at the start
        times.update(change.time for change in changes if first <= change.time <= last)
    return times


def _labels(profile: Profile) -> dict[EventType, _Label]:
    """For the types of event that record a level."""
    types = dict.fromkeys(chain(*(own.types for _, own in profile.having(Role.MEMORY))))
    return {
        own: _label(own.name, own.stats)
        for own in types
        if "bytes_allocated" in own.stats or "bytes_reserved" in own.stats
    }


def _by_allocator(profile: Profile) -> dict[_Key, list[_Change]]:
    by_allocator: defaultdict[_Key, list[_Change]] = defaultdict(list)
    labels = _labels(profile)
    for _, own in profile.having(Role.MEMORY):
        sizes = zip(own.stat("allocation_bytes"), own.stat("requested_bytes"))
        rows = zip(
            own.starts,
            own.stat("bytes_allocated"),
            (allocated or requested for allocated, requested in sizes),
            *map(own.stat, ("bytes_reserved", "bytes_available", "peak_bytes_in_use", "addr")),
            map(labels.get, own.types),
        )
        for change in map(_Change._make, rows):
            if change.label:
                by_allocator[change.label.key].append(change)
    for changes in by_allocator.values():
        changes.sort(key=attrgetter("time", "allocated"))
    return by_allocator


def _replay(
    trace: Trace,
    ledger: Ledger,
    changes: list[_Change],
    step_at: Callable[[int], int | None],
    only_step: int | None,
    wants_blocks: bool,
) -> Allocator:
    allocator, in_use, capacity, lifetime_peak = ledger.allocator, 0, 0, 0
    for change in changes:
        label, step = change.label, step_at(change.time)
        if wants_blocks and change.address != NO_ID:
            ledger.free(change.address)
            if label.is_allocation:
                ledger.allocate(change.address, Block(label.op, change.size, label.tensor, step))
        if only_step in (None, step):
            level = change.allocated + change.reserved
            allocator.reserved.append(change.reserved)
            if ledger.reach(level, change.time, step):
                allocator.reserved_at_peak = change.reserved
            in_use = max(in_use, change.allocated)
            lifetime_peak = max(lifetime_peak, change.lifetime_peak)
            if change.available > 0:
                capacity = max(capacity, level + change.available)
            if label.is_allocation and label.op and label.region:
                used = Footprint(**{label.region: change.size})
                trace.memory.add_footprint(label.op, allocator.name, used)
    allocator.peak_in_use = in_use
    allocator.capacity, allocator.lifetime_peak = capacity or None, lifetime_peak or None
    allocator.never_freed = [block for _, block in ledger.live.values()]
    return ledger.close()


def _in_order(steps: Iterable[Step]) -> list[Step]:
    return sorted((step for step in steps if step.number is not None), key=lambda s: s.windows[0])


def _growth_edges(steps: Sequence[Step]) -> list[float]:
    """When the growth of each step starts, and when that of the last one ends.

    A step's results are often freed just after its mark, so it counts until the next one starts.
    """
    starts: list[float] = [step.windows[0][0] for step in steps]
    if len(steps) < 2:
        return [*starts, inf]
    gap = max(starts[-1] - steps[-2].windows[-1][1], 0)  # the last gets that of the one before it
    return [*starts, steps[-1].windows[-1][1] + gap + 1]


def _step_levels(
    allocator: str, changes: list[_Change], steps: Sequence[Step]
) -> Iterator[tuple[int, StepLevel]]:
    """Yield (position, levels) for each step in which the allocator was used."""
    starts = _growth_edges(steps)
    rows: dict[int, StepLevel] = {}
    first = changes[0]
    before = first.allocated + (-first.size if first.label.is_allocation else first.size)
    for change in changes:
        position = bisect_right(starts, change.time) - 1
        if 0 <= position < len(steps):
            number = steps[position].number or 0
            row = rows.get(position) or StepLevel(number, allocator, before, before, before)
            peak = max(row.peak, change.allocated + change.reserved)
            rows[position] = row._replace(peak=peak, end=change.allocated, reserved=change.reserved)
        before = change.allocated
    return iter(rows.items())


def _label(name: str, stats: Stats) -> _Label:
    key = stats.get("allocator_name", ""), stats.get("device_ordinal", stats.get("index_on_host"))
    dimensions = parse_tensor(stats.get("shape", "")).dimensions
    tensor = Tensor(dtype_name(stats.get("data_type", 0)), dimensions)
    region = _REGIONS.get(stats.get("region_type", ""))
    return _Label(key, name == ALLOCATION, stats.get("tf_op"), tensor, region)
