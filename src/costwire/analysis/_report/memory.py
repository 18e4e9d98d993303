"""Each allocator's peak and its level over time, and each program's memory plan."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from ..._trace.model import PS_PER_US, Allocator, MemoryPlan, Op
from .._memory import memory_result, notes_on_columns, notes_on_peaks
from .._memory_totals import MemoryTotals
from .._result import plain
from .ops import OpFacts

_MOST_GROWTH_ROWS = 1000
_CURVE_BUCKETS = 1000
_ENOUGH_TIMES = 20  # for a time axis, even if many records share each time


def memory_data(totals: MemoryTotals, ran: Iterable[Op], facts: OpFacts) -> dict[str, Any]:
    result = memory_result(totals)
    for row in result.ops:
        facts.add(row.name, **{k: v for k, v in vars(row).items() if k.endswith("_bytes")})
    allocators = plain(result.allocators)
    for row, allocator in zip(allocators, totals.allocators()):
        # A step's id can be too large for JavaScript's numbers.
        row["peak_step"] = None if allocator.peak_step is None else str(allocator.peak_step)
        row["has_times"] = _times_tell_records_apart(allocator)
        row["curve"] = _curve(allocator, row["has_times"])
        for block in (*row["live"], *(row["never_freed"] or ())):
            block["op"] = None if block["op"] is None else facts.id(block["op"])
    growth = [{**vars(row), "step": str(row.step)} for row in result.growth[-_MOST_GROWTH_ROWS:]]
    notes = [*notes_on_peaks(totals), *notes_on_columns(totals)]  # the summary has the others
    programs = plain(result.programs)
    _link_to_ops(programs, totals.plans(), ran, facts)
    return {"allocators": allocators, "programs": programs, "growth": growth, "notes": notes}


def _link_to_ops(
    programs: list[dict[str, Any]], plans: list[MemoryPlan], ran: Iterable[Op], facts: OpFacts
) -> None:
    """A buffer gets the id of the op that made it, if the names leave no doubt which that is."""
    names: defaultdict[tuple[str, str | None] | None, set[str]] = defaultdict(set)
    for op in ran:
        names[op.program_and_name].add(op.name)
    namesakes = Counter((plan.program, plan.space) for plan in plans)
    for program, plan in zip(programs, plans):
        for buffer in program["live"] if namesakes[plan.program, plan.space] == 1 else ():
            if len(own := names[plan.program, buffer["op"]]) == 1:
                buffer["made_by"] = facts.id(min(own))


def _times_tell_records_apart(allocator: Allocator) -> bool:
    """A log may have no times, or a clock that counts whole seconds."""
    records, times = len(allocator.levels), len(set(allocator.times))
    return len(allocator.times) == records and times > max(min(records // 4, _ENOUGH_TIMES), 1)


def _curve(allocator: Allocator, has_times: bool) -> list[tuple[float, float, float]]:
    """Each point has its time or its number, its level, and the reserved part of that."""
    levels, reserved = allocator.levels, allocator.reserved

    def point(place: float, record: int) -> tuple[float, float, float]:
        return place, levels[record], reserved[record] if reserved else 0

    if has_times:
        return [point(allocator.times[record] / PS_PER_US, record) for record in _thinned(levels)]
    changes = [next(equal) for _, equal in groupby(range(len(levels)), key=levels.__getitem__)]
    return [point(place + 1, changes[place]) for place in _thinned([levels[c] for c in changes])]


def _thinned(levels: Sequence[float]) -> list[int]:
    """The places of a few thousand levels, which include the first and every high and low."""
    size, level = len(levels) // _CURVE_BUCKETS + 1, levels.__getitem__
    kept = {0} if levels else set()
    for start in range(0, len(levels), size):
        bucket = range(start, min(start + size, len(levels)))
        kept |= {min(bucket, key=level), max(bucket, key=level), bucket[-1]}
    return sorted(kept)
