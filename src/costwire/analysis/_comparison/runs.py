"""Telling a side's runs apart, as the steps of one run say nothing about the next run."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from copy import copy
from fractions import Fraction
from itertools import accumulate, compress
from math import ceil, floor

from ..._notes import Note
from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED
from ..._trace.intervals import TimeSet, outermost
from ..._trace.model import OF_PIPELINE, OP_KINDS, Activity, Calls, Kind, Op, Trace
from ..._trace.vocabulary import copies_to_a_device
from .._causes.totals import CauseTotals
from .._common.totals import StepSums, TimeTotals

_MOST_STEPS_IN_ONE = 3  # whose ops a step can show, if the recording began while they were queued

EACH_STEP, WHOLE = "", "(the whole recording)"  # units, besides the keys of `Calls.counts`

_MOST_RUNS = 10


class ExecutionCounts:
    """A collector."""

    def __init__(self) -> None:
        self.steps = 0
        # For each op, the number of steps in which it ran once, twice and so on.
        self._steps_by_count: defaultdict[Op, Counter[int]] = defaultdict(Counter)
        self.outside: Counter[Op] = Counter()
        self.left_out: set[Op] = set()  # the recording shows only some of their executions

    def add(self, trace: Trace) -> None:
        # A pipeline works ahead for as long as it has time.
        of_model = [
            op.activity is Activity.HOST_COPY
            or (op.kind in OP_KINDS and op.activity not in (*OF_PIPELINE, Activity.INPUT_WAIT))
            for op in trace.ops
        ]
        for index, op in enumerate(trace.ops if trace.lacks_cheap_ops else ()):
            if of_model[index] and op.kind in (Kind.CPU, Kind.LAUNCH) and not op.program_and_name:
                self.left_out.add(op)
                of_model[index] = False
        sums, firsts = StepSums(trace), dict[Op, int]()
        first_equal = [firsts.setdefault(op, index) for index, op in enumerate(trace.ops)]

        def counts(step: int) -> Counter[int]:
            found = Counter[int]()
            for op, count in sums.of(step)[1].items():
                if count and of_model[op]:
                    found[first_equal[op]] += count
            return found

        (usual, varying), seen = _middle_steps(trace, counts), Counter[tuple[int, int]]()
        for step in map(counts, range(len(trace.steps))):
            # The profiler can start and stop while work is queued. The first steps then show some
            # ops of earlier ones, and the last lack some of their own. They count as usual steps.
            if all(op in varying or n <= _MOST_STEPS_IN_ONE * usual[op] for op, n in step.items()):
                seen.update({**step, **usual}.items())
            else:
                seen.update(step.items())
        for (index, count), steps in seen.items():
            self._steps_by_count[trace.ops[index]][count] += steps
        outside = counts(OUTSIDE_STEPS).items()
        self.outside.update({trace.ops[op]: count for op, count in outside if count > usual[op]})
        self.steps += len(trace.steps)

    def merge(self, other: ExecutionCounts) -> None:
        self.steps += other.steps
        for op, steps_by_count in other._steps_by_count.items():
            self._steps_by_count[op].update(steps_by_count)
        self.outside.update(other.outside)
        self.left_out |= other.left_out

    def in_steps(self) -> Counter[Op]:
        return Counter({op: _total(steps) for op, steps in self._steps_by_count.items()})

    def in_a_part(self, share: Fraction, knows_steps: bool) -> Iterator[tuple[Op, float, float]]:
        """The least and the most that each op would run in a recording of this share of the steps.

        What comes only in some steps, such as an evaluation, comes a whole number of times.
        """
        for op in {*self._steps_by_count, *self.outside}:
            steps_by_count, once = self._steps_by_count.get(op, Counter()), self.outside[op]
            each_step = min(steps_by_count) if sum(steps_by_count.values()) == self.steps else 0
            extra = _total(steps_by_count) - each_step * self.steps
            occasions = sum(steps for count, steps in steps_by_count.items() if count > each_step)
            if once and (occasions or not knows_steps):  # it may be the last of those
                extra, occasions, once = extra + once, occasions + 1, 0
            always = each_step * self.steps * share.numerator / share.denominator + once
            least, most = whole_occasions(occasions, share)
            each = extra / (occasions or 1)
            yield op, always + least * each, always + most * each


def whole_occasions(count: int, share: Fraction) -> tuple[int, int]:
    return floor(count * share), ceil(count * share)


def _total(steps_by_count: Counter[int]) -> int:
    return sum(count * steps for count, steps in steps_by_count.items())


def _middle_steps(
    trace: Trace, counts: Callable[[int], Counter[int]]
) -> tuple[Counter[int], set[int]]:
    """The ops that run equally often in each of the middle steps, and the other ops of those."""
    steps = next((n for n in range(len(trace.steps), 0, -1) if counts(n - 1)), 0)
    if not (edge := steps // 4):
        return Counter(), set()
    usual, seen = counts(edge), set[int]()
    for step in map(counts, range(edge, steps - edge)):
        usual = Counter({op: count for op, count in usual.items() if step[op] == count})
        seen.update(step)
    return usual, seen - usual.keys()


class RunTotals:
    """A collector for one profile, or for the steps in one file of step stats."""

    def __init__(self) -> None:
        self.causes = CauseTotals()
        self.times = TimeTotals()  # here only what precedes or follows all steps is outside them
        self.executions = ExecutionCounts()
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
            outside = list(
                compress(range(len(trace.events)), map(OUTSIDE_STEPS.__eq__, trace.events.steps))
            )
            self.works_late = _works_late(trace, outside)
            _add_gaps_to_steps(trace, outside, self.works_late)
            _leave_out_autotuning(trace)
        self.times.add(trace)
        self.executions.add(trace)

    def merge(self, other: RunTotals) -> None:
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


class SideRuns:
    """A collector. To keep its memory small, it keeps only the first few runs and the fastest."""

    def __init__(self) -> None:
        self.steps = 0
        self.notes: Counter[Note] = Counter()  # those of all traces
        self.planned = TimeTotals()  # of programs that are only compiled
        self.programs: Counter[str] = Counter()  # the number of those, by name
        self.open_loops: Counter[Op] = Counter()
        self._count = 0
        self._kept: list[RunTotals] = []
        self._single_steps = RunTotals()  # files with one step each make one run together
        self._open = RunTotals()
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

    def merge(self, other: SideRuns) -> None:
        self._close()
        other._close()
        self.steps += other.steps
        self.notes.update(other.notes)
        self.planned.merge(other.planned)
        self.programs += other.programs
        self.open_loops += other.open_loops
        self._single_steps.merge(other._single_steps)
        self._keep(other._kept, other._count)

    def finish(self) -> tuple[list[RunTotals], int]:
        """The runs that are kept, the fastest first, and the number of all runs."""
        self._close()
        others = [self._single_steps] if self._single_steps.steps else []
        return sorted(self._kept + others, key=RunTotals.pace), self._count + len(others)

    def _close(self) -> None:
        if self._open.steps:
            run, self._open = self._open, RunTotals()
            if run.is_profile or run.steps > 1:
                self._keep([run], 1)
            else:
                self._single_steps.merge(run)

    def _keep(self, runs: list[RunTotals], count: int) -> None:
        self._count += count
        self._kept += runs
        if others := self._kept[_MOST_RUNS - 1 :]:
            self._kept[_MOST_RUNS - 1 :] = [min(others, key=RunTotals.pace)]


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
