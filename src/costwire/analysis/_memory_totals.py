"""Memory over all traces: each allocator's highest peak, and the most that each op took."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from .._notes import Note, listed, with_counts
from .._trace.memory import Allocator, Footprint, LogAccount, MemoryPlan, Outcome, StepLevel
from .._trace.model import Trace
from ._common.totals import Reservoir
from ._tables import Row, frozen


@frozen
class LogCoverage(Row):
    """How many of a log's records could be matched. Only records with an id can be."""

    allocations: int
    allocations_without_id: int
    frees_matched: int
    frees_unknown: int
    frees_without_id: int
    share: float  # the allocations and matched frees, as a share of all records


class MemoryTotals:
    """A collector of peaks and footprints."""

    def __init__(self) -> None:
        self.peak_note: Note | None = None
        self.peaks: dict[str, Reservoir[int]] = {}  # by allocator: its peak in each trace
        self.in_use: dict[str, int] = {}
        self.requested: dict[str, int] = {}
        self.footprints: dict[tuple[str, str], Footprint] = {}
        self.step_levels: list[StepLevel] = []
        self.logs: list[LogAccount] = []
        self._plans: dict[Hashable, MemoryPlan] = {}  # without repeats from other hosts and runs
        self._highest: dict[str, Allocator] = {}
        self._notes: Counter[Note] = Counter()

    def add(self, trace: Trace) -> None:
        if not trace.memory:
            return
        self.peak_note = trace.memory.peak_note
        self._notes.update(trace.memory.notes)
        self.step_levels += trace.memory.step_levels
        if trace.memory.log:
            self.logs.append(trace.memory.log)
        for plan in trace.memory.plans:
            self._plans.setdefault((plan.program, plan.space, *sorted(plan.sizes.items())), plan)
        self._add_footprints(trace.memory.footprints)
        for allocator in trace.memory.allocators:
            self._add_allocator(allocator)
            if allocator.peak is not None:
                self.peaks.setdefault(allocator.name, Reservoir()).add(allocator.peak)
            _keep_highest(self.in_use, allocator.name, allocator.peak_in_use)
            _keep_highest(self.requested, allocator.name, allocator.peak_requested)

    def merge(self, other: MemoryTotals) -> None:
        if other._highest or other.footprints or other.logs:
            self.peak_note = other.peak_note
        self._notes.update(other._notes)
        self.step_levels += other.step_levels
        self.logs += other.logs
        self._plans = other._plans | self._plans
        self._add_footprints(other.footprints)
        for name, allocator in other._highest.items():
            self._add_allocator(allocator)
            _keep_highest(self.in_use, name, other.in_use.get(name))
            _keep_highest(self.requested, name, other.requested.get(name))
        for name, peaks in other.peaks.items():
            self.peaks.setdefault(name, Reservoir()).merge(peaks.items, peaks.seen)

    def allocators(self) -> list[Allocator]:
        """Return each allocator as it was in the trace with its highest peak, highest first."""
        return sorted(self._highest.values(), key=lambda found: (-(found.peak or 0), found.name))

    def plans(self) -> list[MemoryPlan]:
        """The highest peak comes first."""
        return sorted(self._plans.values(), key=lambda plan: (-plan.peak, plan.program, plan.space))

    def highest_peak(self, allocator: str) -> int | None:
        return self._highest[allocator].peak if allocator in self._highest else None

    def coverage(self) -> LogCoverage | None:
        counts = sum((log.counts for log in self.logs), Counter[Outcome]())
        if not counts:
            return None
        share = (counts[Outcome.ALLOCATED] + counts[Outcome.FREED]) / sum(counts.values())
        return LogCoverage(
            allocations=counts[Outcome.ALLOCATED],
            allocations_without_id=counts[Outcome.ALLOCATED_WITHOUT_ID],
            frees_matched=counts[Outcome.FREED],
            frees_unknown=counts[Outcome.FREED_UNKNOWN_ID],
            frees_without_id=counts[Outcome.FREED_WITHOUT_ID],
            share=share,
        )

    def notes(self) -> list[Note]:
        notes = with_counts(self._notes)
        reserved = [a for a in self.allocators() if 2 * (a.reserved_at_peak or 0) > (a.peak or 0)]
        if reserved:
            share = min((a.reserved_at_peak or 0) / (a.peak or 1) for a in reserved)
            names = listed([repr(allocator.name) for allocator in reserved], "and")
            part = f"At least {int(100 * share)}% of the peak of {names}"
            notes.append(Note(f"{part} is reserved, not allocated."))
        return notes

    def notes_on_spaces(self) -> list[Note]:
        if not (names := [plan.name for plan in self.plans() if plan.is_unknown_space]):
            return []
        plans = listed(list(dict.fromkeys(names)), "and")
        return [Note(f"It is not known whether {plans} is a part of the device's main memory.")]

    def _add_footprints(self, footprints: dict[tuple[str, str], Footprint]) -> None:
        for key, used in footprints.items():
            if any(used):
                self.footprints[key] = self.footprints.get(key, used).highest(used)

    def _add_allocator(self, allocator: Allocator) -> None:
        known = self._highest.setdefault(allocator.name, allocator)
        if allocator.peak is not None and (known.peak is None or allocator.peak > known.peak):
            self._highest[allocator.name] = allocator


def _keep_highest(highest: dict[str, int], name: str, value: int | None) -> None:
    if value is not None:
        highest[name] = max(highest.get(name, value), value)
