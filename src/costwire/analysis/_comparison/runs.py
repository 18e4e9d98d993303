"""Telling a side's runs apart, as the steps of one run say nothing about the next run."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from copy import copy
from itertools import accumulate, compress, count

from ..._notes import Note
from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED
from ..._trace.intervals import TimeSet, outermost
from ..._trace.model import OP_KINDS, Activity, Calls, Kind, Op, Trace
from ..._trace.vocabulary import copies_to_a_device
from .._causes.totals import CauseTotals
from .._totals import TimeTotals
from .executions import Executions

EACH_STEP, WHOLE = "", "(the whole recording)"  # units, besides the keys of `Calls.counts`

_MOST_RUNS = 10


class Run:
    """A collector for one profile, or for the steps in one file of step stats."""

    def __init__(self) -> None:
        self.causes = CauseTotals()
        self.times = TimeTotals()  # here only what precedes or follows all steps is outside them
        self.executions = Executions()
        self.calls = Calls()
        self.is_profile = self.has_ends = self.lacks_steps = self.works_late = False

    @property
    def steps(self) -> int:
        return self.times.steps

    def add(self, trace: Trace) -> None:
        self.causes.add(trace)
        self.calls = trace.calls
        self.is_profile, self.has_ends = bool(trace.process), bool(trace.recordings)
        self.lacks_steps = self.is_profile and trace.steps[0].number is None
        if self.has_ends:
            trace = copy(trace)  # other collectors read it too
            trace.events = copy(trace.events)
            trace.events.steps = trace.events.steps[:]
            _count_host_copies(trace)
            outside = list(compress(count(), map(OUTSIDE_STEPS.__eq__, trace.events.steps)))
            self.works_late = _works_late(trace, outside)
            _add_gaps_to_steps(trace, outside, self.works_late)
            _leave_out_autotuning(trace)
        self.times.add(trace)
        self.executions.add(trace)

    def merge(self, other: Run) -> None:
        """Add the steps of other step stats."""
        self.causes.merge(other.causes)
        self.times.merge(other.times)
        self.executions.merge(other.executions)

    def count(self, unit: str) -> int:
        """The number of steps, if each is one `unit`."""
        return 1 if unit == WHOLE else self.calls.counts.get(unit, self.steps)

    def time(self) -> float:
        """A cost model has only op times."""
        wall = self.causes.whole - self.causes.warm_up
        return wall or sum(sums.time for sums in self.times.ops.values())

    def pace(self) -> float:
        return self.time() / self.count(self.calls.main)


class Runs:
    """A collector. To keep its memory small, it keeps only the first few runs and the fastest."""

    def __init__(self) -> None:
        self.steps = 0
        self.notes: Counter[Note] = Counter()  # those of all traces
        self.planned = TimeTotals()  # of programs that are only compiled
        self.programs: Counter[str] = Counter()  # the number of those, by name
        self.open_loops: Counter[Op] = Counter()
        self._count = 0
        self._kept: list[Run] = []
        self._single_steps = Run()  # files with one step each make one run together
        self._open = Run()
        self._open_files: list[str] = []

    def add(self, trace: Trace) -> None:
        self.steps += len(trace.steps)
        self.notes.update(trace.notes)
        if trace.planned_runs:
            self.planned.add(trace)
            self.programs.update({plan.program for plan in trace.memory.plans})
            self.open_loops.update(trace.open_loops)
        if trace.process or trace.files != self._open_files:
            self._close()
        if trace.steps:
            self._open.add(trace)
            self._open_files = trace.files

    def merge(self, other: Runs) -> None:
        self._close()
        other._close()
        self.steps += other.steps
        self.notes.update(other.notes)
        self.planned.merge(other.planned)
        self.programs += other.programs
        self.open_loops += other.open_loops
        self._single_steps.merge(other._single_steps)
        self._keep(other._kept, other._count)

    def finish(self) -> tuple[list[Run], int]:
        """The runs that are kept, the fastest first, and the number of all runs."""
        self._close()
        others = [self._single_steps] if self._single_steps.steps else []
        return sorted(self._kept + others, key=Run.pace), self._count + len(others)

    def _close(self) -> None:
        if self._open.steps:
            run, self._open = self._open, Run()
            if run.is_profile or run.steps > 1:
                self._keep([run], 1)
            else:
                self._single_steps.merge(run)

    def _keep(self, runs: list[Run], count: int) -> None:
        self._count += count
        self._kept += runs
        if others := self._kept[_MOST_RUNS - 1 :]:
            self._kept[_MOST_RUNS - 1 :] = [min(others, key=Run.pace)]


def _count_host_copies(trace: Trace) -> None:
    """On a CPU, JAX records a copy to the device only as a call on the host.

    Other threads than the loop's load ahead for as long as they have time, so theirs do not count.
    """
    events = trace.events
    if "jax" in trace.libraries and not any(op.kind is Kind.KERNEL for op in trace.ops):
        copies = (
            (events.starts[event], events.end(event), event)
            for event in trace.events_doing(Activity.HOST_COPY)
            if events.threads[event] in trace.driving_threads
            and events.steps[event] == UNCOUNTED
            and copies_to_a_device(trace.op_of(event).name)
        )
        for _, _, event in outermost(copies):
            events.steps[event] = OUTSIDE_STEPS


def _works_late(trace: Trace, outside: list[int]) -> bool:
    """Tell whether most work follows the steps, although nothing is called after them.

    The steps then only queued it, and the recording does not link it to them.
    """
    events, end = trace.events, max(step.windows[-1][1] for step in trace.steps)
    if any(events.starts[call] >= end for call in trace.events_doing(Activity.CALL)):
        return False
    times = events.sums().self_times
    whole = sum(time for op, time in times.items() if trace.ops[op].kind in OP_KINDS)
    late = (e for e in outside if events.starts[e] >= end)
    return 2 * sum(events.self_times[e] for e in late if trace.op_of(e).kind in OP_KINDS) > whole


def _add_gaps_to_steps(trace: Trace, outside: list[int], works_late: bool) -> None:
    """What runs between two steps counts for the later one."""
    events, first = trace.events, min(step.windows[0][0] for step in trace.steps)
    ends = list(accumulate((step.windows[-1][1] for step in trace.steps), max))
    for event in outside:
        if first <= (start := events.starts[event]) and (start < ends[-1] or works_late):
            events.steps[event] = min(bisect_left(ends, start), len(ends) - 1)


def _leave_out_autotuning(trace: Trace) -> None:
    """The kernels that a GPU tries out are a part of compiling."""
    if tuning := trace.times_doing(Activity.AUTOTUNE):
        compiles = trace.times_doing(Activity.COMPILE, Activity.RECOMPILE)
        tuning |= TimeSet.of_intervals(span for span in compiles if tuning.length_within(*span))
        for event in trace.events.with_ops(
            [op.kind in (Kind.KERNEL, Kind.COPY) for op in trace.ops]
        ):
            if trace.events.starts[event] in tuning:
                trace.events.steps[event] = UNCOUNTED
