"""How much memory was in use, when, and by what."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from ._goal import RECORD_MEMORY_LOG, RECORD_STEP_STATS, Goal
from ._memory_totals import LogCoverage, MemoryTotals
from ._model import Allocator, Block, Content, Footprint, Needs, micros
from ._reading import Source, gather
from ._result import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MEMORY = Goal(
    "memory records",
    "a trace, profile, cost model or memory log",
    f"record step stats with {RECORD_STEP_STATS}, a log with {RECORD_MEMORY_LOG}, "
    "or a profile of a device whose allocator reports to it, as GPUs and TPUs do",
    list(Content),
    Needs.MEMORY,
)

_MEANING_OF_PEAK = {
    Content.STEP_STATS: "A peak is what one step allocated; in use also has what was there before.",
    Content.PROFILE: "A peak is allocated plus reserved bytes, with what was there before.",
    Content.MEMORY_LOG: "A peak is of what the log allocates, without what was there before.",
}
_NO_PEAKS = f"No allocator is recorded, so neither is a peak; {RECORD_STEP_STATS} records both."
_OLD_FIELDS = "The host and device columns are the deprecated fields of an old TensorFlow."


@frozen
class Allocation(Row):
    """Equal allocations that were live together. `bytes` is their total."""

    op: str | None
    dtype: str | None
    shape: tuple[int, ...] | None
    count: int
    bytes: int


@frozen
class AllocatorPeak(Row):
    name: str
    peak_bytes: int | None
    peak_at_us: float | None  # after the start of the step, profile or log
    peak_step: int | None
    peak_in_use_bytes: int | None
    peak_requested_bytes: int | None  # in a log
    unattributed_bytes: int | None  # of the peak, and in no row of `live`
    live: tuple[Allocation, ...]  # at the peak, largest first
    never_freed: tuple[Allocation, ...] | None  # in a log


@frozen
class OpBytes(Row):
    """The most that one execution of an op took. The last three are in old files only."""

    name: str
    device: str
    temp_bytes: int | None
    persistent_bytes: int | None
    output_bytes: int | None
    host_temp_bytes: int | None
    device_temp_bytes: int | None
    device_persistent_bytes: int | None


@frozen
class DeviceBytes(Row):
    name: str
    persistent_bytes: int


@frozen
class StepGrowth(Row):
    step: int
    allocator: str
    peak_bytes: int
    end_bytes: int
    growth_bytes: int  # since the step began


@frozen
class Memory(Result):
    allocators: tuple[AllocatorPeak, ...]  # highest first; never to be added up
    devices: tuple[DeviceBytes, ...]
    ops: tuple[OpBytes, ...]  # largest first
    growth: tuple[StepGrowth, ...]  # in a log
    coverage: LogCoverage | None  # of a log
    notes: tuple[str, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpBytes, self.ops


def memory(
    source: Source,
    *,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
) -> Memory:
    """Find each allocator's highest peak, what was live then, and what each op takes."""
    found = gather(source, step, tag, _MEMORY, MemoryTotals, executor)
    return account(found.collector, found.notes)


def account(totals: MemoryTotals, notes: Iterable[str] = ()) -> Memory:
    by_size = sorted(totals.footprints.items(), key=lambda item: (-_total(item[1]), item[0]))
    persistent: Counter[str] = Counter()
    for (_, device), used in by_size:
        persistent[device] += used.by_purpose()[2] or 0
    return Memory(
        allocators=tuple(_peak(totals, allocator) for allocator in totals.allocators()),
        devices=tuple(DeviceBytes(*item) for item in sorted(persistent.items()) if item[1]),
        ops=tuple(OpBytes(*key, *used) for key, used in by_size),
        growth=tuple(
            StepGrowth(step, allocator, peak, end, end - start)
            for log in totals.logs
            for step, allocator, peak, start, end in log.levels
        ),
        coverage=totals.coverage(),
        notes=(*notes, *_notes(totals)),
    )


def _notes(totals: MemoryTotals) -> Iterator[str]:
    if totals.peaks:
        yield _MEANING_OF_PEAK[totals.content]
    elif not totals.allocators() and not totals.logs:
        yield _NO_PEAKS
    yield from totals.notes()
    if any(
        used.host_temp or used.device_temp or used.device_persistent
        for used in totals.footprints.values()
    ):
        yield _OLD_FIELDS


def _peak(totals: MemoryTotals, allocator: Allocator) -> AllocatorPeak:
    name, peak, time = allocator.name, allocator.peak, allocator.peak_at
    attributed = sum(block.size for block in allocator.live_at_peak)
    kept = [block for log in totals.logs for block in log.never_freed.get(name, ())]
    return AllocatorPeak(
        name=name,
        peak_bytes=peak,
        peak_at_us=None if time is None else micros(time * totals.tick_ps),
        peak_step=allocator.peak_step,
        peak_in_use_bytes=totals.in_use.get(name),
        peak_requested_bytes=totals.requested.get(name),
        unattributed_bytes=None if peak is None else peak - attributed,
        live=_grouped(allocator.live_at_peak),
        never_freed=_grouped(kept) if totals.logs else None,
    )


def _grouped(blocks: Iterable[Block]) -> tuple[Allocation, ...]:
    counts = Counter((block.op or None, block.dtype, block.shape, block.size) for block in blocks)
    rows = [Allocation(*key[:3], count, count * key[3]) for key, count in counts.items()]
    return tuple(
        sorted(rows, key=lambda r: (-r.bytes, r.op or "", r.count, str((r.dtype, r.shape))))
    )


def _total(used: Footprint) -> int:
    return sum(size or 0 for size in used)
