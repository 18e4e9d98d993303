"""The totals of each run on one side of a comparison.

A run is one profile, or the steps in one file of step stats. Runs are kept apart because a
machine's speed varies far more between runs than between the steps of one run.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from itertools import accumulate

from ..._notes import Note
from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED
from ..._trace.intervals import TimeSet
from ..._trace.model import CallCounts, Trace
from ..._trace.ops import OP_KINDS, Kind, Op
from ..._trace.vocabulary.activities import COMPILING, INPUT_PIPELINE, Activity
from ..._trace.vocabulary.ops import copies_to_a_device
from .._causes.totals import CauseTotals
from .._common.totals import StepSums, TimeTotals

# If work was queued when the recording began, one step can show the ops of this many steps.
_MOST_STEPS_IN_ONE = 3

# A *unit* is what counts as one step: a key of `CallCounts.counts`, or one of these two.
EACH_STEP, WHOLE = "", "(the whole recording)"

_MOST_RUNS = 10


class ExecutionCounts:
    """How often each op runs, counted so that the machine's speed does not change the result."""

    def __init__(self) -> None:
        self.steps = 0
        # For each op, the number of steps in which it ran once, twice and so on.
        self._steps_by_count: defaultdict[Op, Counter[int]] = defaultdict(Counter)
        self._assumed: Counter[Op] = Counter()  # what giving steps the usual counts has added
        self.outside: Counter[Op] = Counter()
        self.left_out: set[Op] = set()  # ops that are recorded only when they are slow

    def add(self, trace: Trace, sums: StepSums) -> None:
        is_counted = list(map(_is_model_work, trace.ops))
        if trace.lacks_cheap_ops:
            for index, op in enumerate(trace.ops):
                is_on_host = op.kind in (Kind.CPU, Kind.LAUNCH) and not op.program_and_name
                if is_counted[index] and is_on_host:
                    self.left_out.add(op)
                    is_counted[index] = False
        firsts: dict[Op, int] = {}  # a trace can list the same op twice
        first_equal = [firsts.setdefault(op, index) for index, op in enumerate(trace.ops)]

        def counts(step: int) -> Counter[int]:
            found: Counter[int] = Counter()
            for op, count in sums.of(step)[1].items():
                if count and is_counted[op]:
                    found[first_equal[op]] += count
            return found

        usual, varying = _middle_steps(trace, counts)
        seen: Counter[tuple[int, int]] = Counter()  # the number of steps, by op and count
        for step in map(counts, range(len(trace.steps))):
            # The profiler can start and stop while work is queued. The first steps then show ops
            # of earlier steps, and the last steps lack ops. Such steps get the usual counts.
            if all(op in varying or n <= _MOST_STEPS_IN_ONE * usual[op] for op, n in step.items()):
                completed = {**step, **usual}
                seen.update(completed.items())
                if completed != step:
                    self._assumed.update({trace.ops[op]: n - step[op] for op, n in usual.items()})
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
        self._assumed.update(other._assumed)
        self.outside.update(other.outside)
        self.left_out |= other.left_out

    def in_steps(self) -> Counter[Op]:
        return Counter({op: _total(steps) for op, steps in self._steps_by_count.items()})

    def in_a_part(self, share: Fraction, knows_steps: bool) -> Iterator[tuple[Op, float, float]]:
        """Yield each op's least and most executions in a recording of `share` of these steps.

        Occasional work, such as an evaluation, would occur in it a whole number of times.
        """
        # Not a set: its order differs from run to run, and so would the last digit of a sum.
        for op in dict.fromkeys([*self._steps_by_count, *self.outside]):
            steps_by_count, once = self._steps_by_count.get(op, Counter()), self.outside[op]
            each_step = min(steps_by_count) if sum(steps_by_count.values()) == self.steps else 0
            extra = _total(steps_by_count) - each_step * self.steps
            occasions = sum(steps for count, steps in steps_by_count.items() if count > each_step)
            # What ran outside the steps may be one more occasion, and not work that runs once.
            if once and (occasions or not knows_steps):
                extra, occasions, once = extra + once, occasions + 1, 0
            always = each_step * self.steps * share.numerator / share.denominator + once
            least, most = whole_occasions(occasions, share)
            each = extra / (occasions or 1)
            # If the steps are a guess, one with unusual counts may be whole as it was recorded.
            doubt = 0 if knows_steps else self._assumed[op] * share.numerator / share.denominator
            yield op, always + least * each - max(doubt, 0), always + most * each - min(doubt, 0)


def whole_occasions(count: int, share: Fraction) -> tuple[int, int]:
    whole, rest = divmod(count * share.numerator, share.denominator)
    return whole, whole + bool(rest)


def _is_model_work(op: Op) -> bool:
    """An input pipeline works ahead while it has time, so its counts depend on the machine."""
    if op.activity is Activity.HOST_COPY:
        return True
    return op.kind in OP_KINDS and op.activity not in (*INPUT_PIPELINE, Activity.INPUT_WAIT)


def _total(steps_by_count: Counter[int]) -> int:
    return sum(count * steps for count, steps in steps_by_count.items())


def _middle_steps(
    trace: Trace, counts: Callable[[int], Counter[int]]
) -> tuple[Counter[int], set[int]]:
    """In the middle half of the steps, find the counts that stay equal, and the ops that vary."""
    steps = next((n for n in range(len(trace.steps), 0, -1) if counts(n - 1)), 0)
    if not (edge := steps // 4):
        return Counter(), set()
    usual, seen = counts(edge), set[int]()
    for step in map(counts, range(edge, steps - edge)):
        usual = Counter({op: count for op, count in usual.items() if step[op] == count})
        seen.update(step)
    return usual, seen - usual.keys()


class RunTotals:
    """A collector for one run."""

    def __init__(self) -> None:
        self.causes = CauseTotals()
        self.times = TimeTotals()  # in which an op between two steps belongs to the later one
        self.executions = ExecutionCounts()
        self.calls = CallCounts()
        self.is_profile = self.lacks_steps = False
        self.has_ends = False  # true if the time before and after the steps is recorded too
        self.works_late = False  # see `_works_late`

    @property
    def steps(self) -> int:
        return self.times.steps

    def add(self, trace: Trace) -> None:
        self.causes.add(trace)
        self.calls = trace.calls
        self.is_profile, self.has_ends = bool(trace.process), bool(trace.recordings)
        self.lacks_steps = self.is_profile and trace.steps[0].number is None
        event_steps = None
        if self.has_ends:
            # A comparison gives some events other steps than the trace does.
            event_steps = trace.events.steps[:]
            for event in _host_copies(trace):
                event_steps[event] = OUTSIDE_STEPS
            outside = [event for event, step in enumerate(event_steps) if step == OUTSIDE_STEPS]
            self.works_late = _works_late(trace, outside)
            for event, step in _steps_after_gaps(trace, outside, self.works_late):
                event_steps[event] = step
            for event in _autotuning(trace):
                event_steps[event] = UNCOUNTED
        sums = StepSums(trace, event_steps)
        self.times.add(trace, sums)
        self.executions.add(trace, sums)

    def merge(self, other: RunTotals) -> None:
        """Add further steps. Only step stats are merged, as each profile is a run by itself."""
        self.causes.merge(other.causes)
        self.times.merge(other.times)
        self.executions.merge(other.executions)

    def count(self, unit: str) -> int:
        """The number of steps, if each is one `unit`."""
        return 1 if unit == WHOLE else self.calls.counts.get(unit, self.steps)

    def time(self) -> float:
        """The wall time without the warm-up. A cost model has none, so its op time is used."""
        wall = self.causes.whole - self.causes.warm_up
        return wall or sum(sums.time for sums in self.times.ops.values())

    def pace(self) -> float:
        return self.time() / self.count(self.calls.main)


class SideRuns:
    """A collector of one side's runs. To save memory, it keeps the first few and the fastest."""

    def __init__(self) -> None:
        self.steps = 0
        self.notes: Counter[Note] = Counter()  # from all traces, even those of dropped runs
        self.planned = TimeTotals()  # the programs that are compiled but never ran
        self.programs: Counter[str] = Counter()  # how many of those programs have each name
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
        """Return the runs that are kept, the fastest first, and the number of all runs."""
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


def _host_copies(trace: Trace) -> list[int]:
    """Find the calls that copy to the device. On a CPU, JAX has no other record of a copy.

    Only the threads of the program's loop count, as other threads load ahead while they have time.
    """
    if "jax" not in trace.libraries or any(op.kind is Kind.KERNEL for op in trace.ops):
        return []
    events = trace.events
    copies = [
        event
        for event in trace.events_doing(Activity.HOST_COPY)
        if events.threads[event] in trace.driving_threads
        and events.steps[event] == UNCOUNTED
        and copies_to_a_device(trace.op_of(event).name)
    ]
    return events.outermost(copies)


def _works_late(trace: Trace, outside: list[int]) -> bool:
    """Tell whether most op time follows the steps, although the host calls nothing after them.

    The steps then only queued that work, and the recording does not link it to them.
    """
    events, end = trace.events, max(step.windows[-1][1] for step in trace.steps)
    if any(events.starts[call] >= end for call in trace.events_doing(Activity.CALL)):
        return False
    times = events.sums().self_times
    whole = sum(time for op, time in times.items() if trace.ops[op].kind in OP_KINDS)
    late = (e for e in outside if events.starts[e] >= end)
    return 2 * sum(events.self_times[e] for e in late if trace.op_of(e).kind in OP_KINDS) > whole


def _steps_after_gaps(
    trace: Trace, outside: list[int], works_late: bool
) -> Iterator[tuple[int, int]]:
    """Yield each event between two steps with the later step. Late work goes to the last step."""
    first = min(step.windows[0][0] for step in trace.steps)
    ends = list(accumulate((step.windows[-1][1] for step in trace.steps), max))
    for event in outside:
        start = trace.events.starts[event]
        if first <= start and (start < ends[-1] or works_late):
            yield event, min(bisect_left(ends, start), len(ends) - 1)


def _autotuning(trace: Trace) -> list[int]:
    """Find the kernels and copies that a GPU only tries out. They are a part of compiling."""
    tuning = trace.times_doing(Activity.AUTOTUNE)
    if not tuning:
        return []
    compiles = trace.times_doing(*COMPILING)
    tuning |= TimeSet.of_intervals(span for span in compiles if tuning.length_within(*span))
    on_device = trace.events.with_ops([op.kind in (Kind.KERNEL, Kind.COPY) for op in trace.ops])
    return [event for event in on_device if trace.events.starts[event] in tuning]
