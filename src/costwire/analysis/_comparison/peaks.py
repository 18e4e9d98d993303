"""The memory peaks of both sides: those of the allocators, and those planned for each program."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from statistics import median

from ..._trace.memory import MAIN_MEMORY, MemoryPlan, Purpose
from .._memory_totals import MemoryTotals
from .changes import Change, change_of

_LEAST_PLANNED_PEAK = 0.1  # of the highest, for a program to be judged


def allocator_peaks(old: MemoryTotals, new: MemoryTotals) -> Iterator[Change]:
    """Compare each allocator's highest peak, as that is where it would run out of memory."""
    if not old.peaks or not new.peaks:
        return
    for name in sorted({*old.peaks, *new.peaks}):
        peaks = old.peaks[name].items if name in old.peaks else []
        chance = max(peaks) - median(peaks) if len(peaks) > 1 else None
        yield change_of(name, "bytes", old.highest_peak(name), new.highest_peak(name), chance)


def planned_peaks(old: MemoryTotals, new: MemoryTotals) -> list[Change]:
    """Compare each program's planned peak, the highest first."""
    before, after = old.plans(), new.plans()
    if not before or not after:
        return []
    old_highest, new_highest = (_highest_in_main_memory(plans) for plans in (before, after))
    pairs: list[tuple[MemoryPlan, MemoryPlan]] = []
    for key, most in _MATCHES:
        before, after = _match(before, after, key, most, pairs)
    if old_highest and new_highest and new_highest in after:  # a new program must not hide a peak
        after.remove(new_highest)
        pairs.append((old_highest, new_highest))
    rows = [
        *(_change(was, now) for was, now in pairs),
        *(change_of(plan.name, "bytes", plan.peak, None) for plan in before),
        *(change_of(plan.name, "bytes", None, plan.peak) for plan in after),
    ]
    return sorted(rows, key=lambda row: (-_size(row), row.growth is None, row.name))


def large_programs(programs: Sequence[Change]) -> list[Change]:
    """Leave out the many small programs that only set things up. They never run out of memory."""
    least = _LEAST_PLANNED_PEAK * max((row.after or 0 for row in programs), default=0)
    return [row for row in programs if _size(row) >= least]


def _highest_in_main_memory(plans: Sequence[MemoryPlan]) -> MemoryPlan | None:
    return next((plan for plan in plans if plan.space == MAIN_MEMORY), None)


def _change(was: MemoryPlan, now: MemoryPlan) -> Change:
    """If a memory space is unknown, one more reading has it in the main memory."""
    name = now.name if was.name == now.name else f"{was.name} -> {now.name}"
    together = was.peak + was.doubtful_peak, now.peak + now.doubtful_peak
    return change_of(name, "bytes", was.peak, now.peak, others=[together])


def _size(row: Change) -> float:
    return max(row.before or 0, row.after or 0)


def _match(
    before: list[MemoryPlan],
    after: list[MemoryPlan],
    key: Callable[[MemoryPlan], Hashable],
    most: int | None,
    pairs: list[tuple[MemoryPlan, MemoryPlan]],
) -> tuple[list[MemoryPlan], list[MemoryPlan]]:
    """Add plans with equal keys to `pairs`, the highest first, and return the unpaired plans."""
    alike: defaultdict[Hashable, tuple[list[MemoryPlan], ...]] = defaultdict(lambda: ([], []))
    for side, plans in enumerate((before, after)):
        for plan in plans:
            alike[key(plan)][side].append(plan)
    pairs += (pair for was, now in alike.values() for pair in zip(was[:most], now))
    paired = {id(plan) for pair in pairs for plan in pair}
    return [p for p in before if id(p) not in paired], [p for p in after if id(p) not in paired]


def _arguments(plan: MemoryPlan) -> Hashable:
    ops = (b.op for b in plan.live if b.purpose in (Purpose.ARGUMENT, Purpose.DONATED))
    return plan.space, frozenset(op.made_from for op in ops if op)


# What two plans must share to count as the same program, in the order in which it is tried. The
# number limits the pairs for each key, so that the highest plans of each name are paired first.
# The last two keys find a program that was renamed.
_MATCHES: list[tuple[Callable[[MemoryPlan], Hashable], int | None]] = [
    (lambda plan: plan.name, 1),
    (lambda plan: (plan.name, plan.peak), None),
    (lambda plan: plan.name, None),
    (lambda plan: (plan.space, plan.peak), None),
    (_arguments, None),
]
