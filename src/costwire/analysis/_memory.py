"""`memory`: how much memory was in use, when and by what, and what compiled programs plan."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TYPE_CHECKING, Any

from .._collect.collect import AnalysisInputs, collect
from .._notes import Note
from .._trace.memory import Allocator, Block, Buffer, Footprint, MemoryPlan, Purpose
from .._trace.model import micros
from .._trace.requirements import MEMORY, RECORD_STEP_STATS
from .._trace.vocabulary.scopes import FORWARD, OTHER, layer_of, pass_of
from ._common.selection import NO_SCOPE
from ._memory_totals import LogCoverage, MemoryTotals
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

_WHAT_PLANS_LACK = Note(
    "A planned peak is the compiler's, for one run on one device. It leaves out other live arrays, "
    "gaps between buffers, code, and what libraries allocate for themselves."
)

_ARGUMENTS = (Purpose.ARGUMENT, Purpose.DONATED)

_NO_PEAKS = Note(
    f"No allocator is recorded, so neither is a peak; {RECORD_STEP_STATS} records both."
)
_OLD_FIELDS = Note("The host and device columns are the deprecated fields of an old TensorFlow.")


@frozen
class LiveBuffer(Row):
    op: str | None
    dtype: str | None
    shape: tuple[int, ...] | None
    bytes: int
    scope: str | None  # for an argument, its name
    source_line: str | None
    purpose: str  # argument, donated, output, constant or temp
    layer: str
    made_in: str  # the pass, such as forward or backward
    is_kept_for_backward: bool


@frozen
class LiveBytes(Row):
    name: str
    bytes: int


@frozen
class ProgramPeak(Row):
    """One program in one memory space. The four sizes after the peak add up to it."""

    name: str
    peak_bytes: int
    argument_bytes: int
    output_bytes: int  # without those that reuse donated arguments
    temp_bytes: int
    constant_bytes: int
    donated_bytes: int  # a part of the arguments
    kept_for_backward_bytes: int  # made in the forward pass, and read in the backward pass
    memory_space: int
    peak_op: str | None
    peak_layer: str | None
    peak_pass: str | None
    live: tuple[LiveBuffer, ...]  # largest first
    layers: tuple[LiveBytes, ...]
    passes: tuple[LiveBytes, ...]
    gap_bytes: int | None = None  # between the buffers. The runtime reserves these and the peak
    capacity_bytes: int | None = None  # of the device
    fits: bool | None = None


def _program_peak(plan: MemoryPlan) -> ProgramPeak:
    sizes, op = Counter(plan.sizes), plan.peak_op
    live = sorted(map(_live_buffer, plan.live), key=lambda row: (-row.bytes, row.op or ""))
    return ProgramPeak(
        name=plan.name,
        peak_bytes=plan.peak,
        argument_bytes=sum(sizes[purpose] for purpose in _ARGUMENTS),
        output_bytes=sizes[Purpose.OUTPUT],
        temp_bytes=sizes[Purpose.TEMP],
        constant_bytes=sizes[Purpose.CONSTANT],
        donated_bytes=sizes[Purpose.DONATED],
        kept_for_backward_bytes=sum(row.bytes for row in live if row.is_kept_for_backward),
        memory_space=plan.space,
        peak_op=op and op.name,
        peak_layer=(op and layer_of(op)) or None,
        peak_pass=op and pass_of(op),
        live=tuple(live),
        layers=_bytes_by(live, lambda row: row.layer),
        passes=_bytes_by(live, lambda row: row.made_in),
        gap_bytes=plan.gaps,
        capacity_bytes=plan.capacity,
        fits=plan.fits,
    )


def _live_buffer(buffer: Buffer) -> LiveBuffer:
    op = buffer.op
    scope = op and op.made_from
    if buffer.purpose in _ARGUMENTS:  # `params['w']` and `params['b']` both count under `params`
        argument = re.split(r"[.[]", scope or "")[0]
        layer, made_in = f"(argument {argument}".rstrip() + ")", OTHER
    elif op:
        layer, made_in = layer_of(op) or NO_SCOPE, pass_of(op)
    else:
        layer, made_in = NO_SCOPE, OTHER
    return LiveBuffer(
        op=op and op.name,
        dtype=buffer.tensor.dtype,
        shape=buffer.tensor.dimensions,
        bytes=buffer.size,
        scope=scope,
        source_line=op and op.source_line,
        purpose=buffer.purpose.value,
        layer=layer,
        made_in=made_in,
        is_kept_for_backward=made_in == FORWARD and buffer.is_read_by_backward,
    )


def _bytes_by(
    rows: Iterable[LiveBuffer], key: Callable[[LiveBuffer], str]
) -> tuple[LiveBytes, ...]:
    sizes: Counter[str] = Counter()
    for row in rows:
        sizes[key(row)] += row.bytes
    return tuple(
        LiveBytes(name, sizes[name]) for name in sorted(sizes, key=lambda n: (-sizes[n], n))
    )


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
    unattributed_bytes: int | None  # the part of the peak that no row of `live` explains
    live: tuple[Allocation, ...]  # at the peak, largest first
    never_freed: tuple[Allocation, ...] | None  # in a log
    # Only a profile has these.
    reserved_bytes: int | None = None  # the part of the peak that was only reserved
    lifetime_peak_bytes: int | None = None  # the most in use since the process began
    capacity_bytes: int | None = None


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
    reserved_bytes: int | None = None  # in a profile. It is in the peak, and not in `end_bytes`


@frozen
class Memory(Result):
    allocators: tuple[AllocatorPeak, ...]  # highest first; never to be added up
    devices: tuple[DeviceBytes, ...]
    ops: tuple[OpBytes, ...]  # largest first
    growth: tuple[StepGrowth, ...]  # in a log or a profile
    coverage: LogCoverage | None  # of a log
    notes: tuple[Note, ...]
    programs: tuple[ProgramPeak, ...] = ()  # as the compiler plans them; highest first

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpBytes, self.ops


def memory(
    source: AnalysisInputs,
    *,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
) -> Memory:
    """Find the peak of each allocator and program, what was live then, and what each op takes."""
    requirements = MEMORY.with_steps_of(step_function)
    collected = collect(source, requirements, [MemoryTotals], step, tag, executor)
    return memory_result(collected[MemoryTotals], collected.notes)


def memory_result(totals: MemoryTotals, notes: Iterable[Note] = ()) -> Memory:
    by_size = sorted(totals.footprints.items(), key=lambda item: (-_total(item[1]), item[0]))
    persistent: Counter[str] = Counter()
    for (_, device), used in by_size:
        persistent[device] += used.by_purpose()[2] or 0
    return Memory(
        allocators=tuple(_peak(totals, allocator) for allocator in totals.allocators()),
        devices=tuple(DeviceBytes(*item) for item in sorted(persistent.items()) if item[1]),
        ops=tuple(OpBytes(*key, *used) for key, used in by_size),
        growth=tuple(
            StepGrowth(step, allocator, peak, end, end - start, reserved)
            for step, allocator, peak, start, end, reserved in totals.step_levels
        ),
        coverage=totals.coverage(),
        notes=(*notes, *_notes_on_peaks(totals), *totals.notes(), *_notes_on_columns(totals)),
        programs=tuple(map(_program_peak, totals.plans())),
    )


def _notes_on_peaks(totals: MemoryTotals) -> list[Note]:
    """Say what the peaks measure, or why there are none."""
    notes = [totals.peak_note] if totals.peaks and totals.peak_note else []
    if totals.plans():
        notes += _WHAT_PLANS_LACK, *totals.notes_on_spaces()
    return notes if notes or totals.allocators() or totals.logs else [_NO_PEAKS]


def _notes_on_columns(totals: MemoryTotals) -> list[Note]:
    for used in totals.footprints.values():
        if used.host_temp or used.device_temp or used.device_persistent:
            return [_OLD_FIELDS]
    return []


def _peak(totals: MemoryTotals, allocator: Allocator) -> AllocatorPeak:
    name, peak, time = allocator.name, allocator.peak, allocator.peak_at
    attributed = sum(block.size for block in allocator.live_at_peak)
    kept = [log.never_freed[name] for log in totals.logs if name in log.never_freed]
    return AllocatorPeak(
        name=name,
        peak_bytes=peak,
        peak_at_us=None if time is None else micros(time),
        peak_step=allocator.peak_step,
        peak_in_use_bytes=totals.in_use.get(name),
        peak_requested_bytes=totals.requested.get(name),
        unattributed_bytes=None if peak is None else peak - attributed,
        live=_grouped(allocator.live_at_peak),
        never_freed=_grouped(chain(*kept)) if kept else None,
        reserved_bytes=allocator.reserved_at_peak,
        lifetime_peak_bytes=allocator.lifetime_peak,
        capacity_bytes=allocator.capacity,
    )


def _grouped(blocks: Iterable[Block]) -> tuple[Allocation, ...]:
    counts = Counter((block.op or None, *block.tensor, block.size) for block in blocks)
    rows = [Allocation(*key[:3], count, count * key[3]) for key, count in counts.items()]
    return tuple(
        sorted(rows, key=lambda r: (-r.bytes, r.op or "", r.count, str((r.dtype, r.shape))))
    )


def _total(used: Footprint) -> int:
    return sum(size or 0 for size in used)
