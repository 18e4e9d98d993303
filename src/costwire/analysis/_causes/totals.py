"""The time of each cause, and the evidence for findings, summed over all traces."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum, auto
from functools import cached_property, partial
from itertools import chain
from statistics import median
from typing import Any, NamedTuple

from ..._notes import Note
from ..._trace.intervals import NO_TIME, Interval, Spans, TimeSet, Timetable
from ..._trace.model import Step, Trace
from ..._trace.ops import Kind
from ..._trace.vocabulary.activities import COMPILING, Activity
from ..._trace.vocabulary.ops import StagePath, stage_path, starts_an_iterator
from .._common.totals import MOST_SAMPLED
from .._roofline.collectives import CollectiveTimes
from .compiled_calls import CompiledCalls
from .frames import Culprit
from .leaks import Leaks
from .phases import phases_of
from .slow_steps import (
    MOST_SLOW_STEPS,
    TIMES_THE_MEDIAN,
    LongStep,
    SlowStep,
    long_step,
    longest,
    slow_steps,
)
from .subjects import (
    LEAST_SHARE,
    LEAST_SHARE_OF_DISPATCH,
    Blame,
    Blamer,
    Pipeline,
    Subject,
)
from .workers import MOST_WORKERS, Cause, CauseIntervals, Host, Worker, find_workers

_LEAST_TIME_BETWEEN_STEPS = 0.1  # of the time from the first step to the last
# The causes whose findings say where in the program their time is spent.
_PLACED = (Cause.INPUT, Cause.TRANSFER, Cause.DISPATCH)
_CAUSES = list(Cause)  # the order of the times in a list of times by cause

_LACKS_WORK = Note(
    "The model's ops or kernels are not recorded, so compute cannot be told from idle time. A GPU "
    "needs CUPTI and device_tracer_level=1. On a CPU, TensorFlow leaves out cheap ops by default."
)
_TOO_MANY_WORKERS = Note(f"The breakdown is the mean of only {MOST_WORKERS} devices.")


class Period(IntEnum):  # an `IntEnum` hashes faster than an `Enum`
    """Where some time lies, relative to the steps."""

    BEFORE = auto()  # before all of them
    STEP = auto()
    GAP = auto()  # between two
    ELSEWHERE = auto()  # a step runs, but only on other devices
    AFTER = auto()


# A part of a recording. The number is the index of a step, or of the step that follows a gap.
_Part = tuple[Period, "int | None"]


class TimedStep(NamedTuple):
    step: Step
    times: Sequence[int]  # in the order of `Cause`
    with_gap: Sequence[int]  # the same, counted from the end of the step before


class Compiles:
    """When one function was traced or compiled."""

    def __init__(self) -> None:
        self.count = 0
        self.after_warm_up = 0  # how many of those came after the warm-up
        self.steps: set[int | None] = set()  # the numbers of those that had one; None for no step
        self.is_first_call = True  # it was compiled only once, in its first call

    @property
    def is_warm_up(self) -> bool:
        return not self.after_warm_up

    def add(
        self, count: int, steps: Iterable[int | None], after_warm_up: int, is_first_call: bool
    ) -> None:
        self.is_first_call &= is_first_call and not self.count
        self.after_warm_up += after_warm_up
        self.count += count
        self.steps.update(steps)


class CauseTotals:
    """A collector. A time is the mean over the workers, and a count is the highest."""

    names_folders = True  # false if the findings go into a file that may be passed on

    def __init__(self) -> None:
        self.steps = 0
        self.times = {period: Counter[Cause]() for period in Period}
        self.long_gaps: Counter[Cause] = Counter()  # the gaps of the traces in which they matter
        self.first_steps: list[TimedStep] = []
        self.long_steps: list[LongStep] = []  # the longest first
        self.warm_up = 0.0  # the time spent compiling during the warm-up
        self.call_overhead = 0.0  # the dispatch that comes with each call, and not with each op
        self.steps_with_read_backs = 0

        self.workers = 1
        self.devices: set[str] = set()  # the workers, unless those are hosts
        self.libraries: set[str] = set()
        self.lacks_work = self.has_accelerators = False
        self.has_too_many_workers = False
        self.lacks_events = False  # a trace that lost events is not judged

        self.subject_times: defaultdict[Subject, float] = defaultdict(float)
        self.subject_counts: defaultdict[Subject, float] = defaultdict(float)
        self.worker_times: defaultdict[tuple[str, Cause], float] = defaultdict(float)  # not means
        self.stage_times: defaultdict[StagePath, float] = defaultdict(float)
        self.phase_times: defaultdict[str, float] = defaultdict(float)
        self.phase_calls: defaultdict[str, float] = defaultdict(float)
        self.phase_durations: defaultdict[str, array[int]] = defaultdict(partial(array, "q"))
        # Each of these keeps the example that holds the most time.
        self.culprits: dict[Subject, Culprit] = {}
        self.places: dict[Cause, Culprit] = {}
        self.folders: dict[str, str] = {}  # by worker, as in `Trace.folders`
        self.fixed_stages: set[StagePath] = set()  # their parallelism is not tuned
        self.compiles: defaultdict[str, Compiles] = defaultdict(Compiles)
        self.calls = CompiledCalls()
        self.leaks = Leaks()
        self.collectives = CollectiveTimes(finds_exposed=False)

    def add(self, trace: Trace) -> None:
        self.lacks_events |= trace.lacks_events
        if not trace.has_start_times or trace.lacks_events:
            return
        split = TraceSplit(trace)
        split.add_to(self)
        self.calls.add(split.workers[0].host, split.step_extents, self.compiles)
        self.calls.read_versions(trace, self._functions_to_explain())
        self.leaks.add(trace)
        if split.has_collectives:
            self.collectives.add(trace)
        self.steps += len(trace.steps)
        self.libraries |= trace.libraries
        self.lacks_work |= split.lacks_work
        self.has_accelerators |= split.has_accelerators
        self.has_too_many_workers |= split.has_too_many_workers
        if self.names_folders:
            self.folders |= {w.name: trace.folders.get(w.host.name, "") for w in split.workers}
        self.fixed_stages.update(
            stage_path(op.subject) for op in trace.ops if op.has_fixed_parallelism
        )
        self.devices.update(worker.device for worker in split.workers if worker.is_a_device)
        self.workers = max(self.workers, len(split.workers))

    def _functions_to_explain(self) -> Iterator[str]:
        """Those that were compiled again, and the one that is the slowest to call."""
        if self.time_of(Cause.COMPILE) >= LEAST_SHARE * self.whole:
            yield from (name for name, found in self.compiles.items() if not found.is_first_call)
        if self.time_of(Cause.DISPATCH) >= LEAST_SHARE_OF_DISPATCH * self.whole:
            yield from (subject.name for subject in self.subjects(Cause.DISPATCH)[:1])

    def merge(self, other: CauseTotals) -> None:
        self.steps += other.steps
        for period, times in other.times.items():
            self.times[period].update(times)
        self.long_gaps.update(other.long_gaps)
        self.first_steps += other.first_steps[: MOST_SAMPLED - len(self.first_steps)]
        self.long_steps = longest([*self.long_steps, *other.long_steps])
        self.warm_up += other.warm_up
        self.call_overhead += other.call_overhead
        self.steps_with_read_backs += other.steps_with_read_backs
        self.workers = max(self.workers, other.workers)
        self.devices |= other.devices
        self.libraries |= other.libraries
        self.lacks_work |= other.lacks_work
        self.has_accelerators |= other.has_accelerators
        self.has_too_many_workers |= other.has_too_many_workers
        self.lacks_events |= other.lacks_events
        for sums, others in zip(self._sums(), other._sums()):
            for key, value in others.items():
                sums[key] += value
        for name, durations in other.phase_durations.items():
            self.phase_durations[name] += durations
        for subject, culprit in other.culprits.items():
            _keep_larger(self.culprits, subject, culprit)
        for cause, culprit in other.places.items():
            _keep_larger(self.places, cause, culprit)
        self.folders |= other.folders
        self.fixed_stages |= other.fixed_stages
        for name, more in other.compiles.items():
            self.compiles[name].add(more.count, more.steps, more.after_warm_up, more.is_first_call)
        self.calls.merge(other.calls)
        self.leaks.merge(other.leaks)
        self.collectives.merge(other.collectives)

    def _sums(self) -> tuple[defaultdict[Any, float], ...]:
        by_subject = self.subject_times, self.subject_counts
        by_name = self.phase_times, self.phase_calls
        return *by_subject, *by_name, self.worker_times, self.stage_times

    def notes(self) -> Iterator[Note]:
        if self.lacks_work:
            yield _LACKS_WORK
        if self.has_too_many_workers:
            yield _TOO_MANY_WORKERS

    @property
    def in_steps(self) -> Counter[Cause]:
        return self.times[Period.STEP]

    @property
    def in_recording(self) -> Counter[Cause]:
        return sum(self.times.values(), Counter())

    @property
    def whole(self) -> int:
        return sum(map(self.time_of, Cause))

    def time_of(self, cause: Cause) -> int:
        return sum(times[cause] for times in self.times.values())

    def times_by_worker(self, cause: Cause) -> dict[str, float]:
        return {
            worker: self.worker_times.get((worker, cause), 0) for worker, _ in self.worker_times
        }

    def place(self, cause: Cause) -> Culprit:
        """Where the loop is during most of a cause's time. It has no name if that is unknown."""
        return self.places.get(cause, Culprit())

    def label(self, worker: str) -> str:
        return f"{worker} ({self.folders[worker]})" if self.folders.get(worker) else worker

    @property
    def starts_an_iterator_in_each_step(self) -> bool:
        starts = (s for s in self.subjects(Cause.INPUT) if starts_an_iterator(s.name))
        iterators = sum(self.subject_counts[subject] for subject in starts)
        return max(self.calls.keras_loops, iterators) >= self.steps > 1

    def read_back_remark(self) -> str:
        """A sentence of evidence, if every step reads results back."""
        if self.steps < 2 or self.steps_with_read_backs < self.steps:
            return ""
        return " Every step also reads results back, so the host cannot run ahead."

    def slow_steps(self) -> tuple[SlowStep, ...]:
        return slow_steps(self.long_steps, [step.with_gap for step in self.first_steps])

    def subjects(self, cause: Cause) -> list[Subject]:
        """The costliest comes first."""
        times = self.subject_times
        found = [subject for subject in times if subject.cause is cause]
        return sorted(found, key=lambda subject: (-round(times[subject]), subject.name))


class TraceSplit:
    """Divides one trace's time among the causes, for each worker and each part of the recording."""

    def __init__(self, trace: Trace) -> None:
        self._trace, steps = trace, trace.steps
        workers = find_workers(trace, TimeSet.of_intervals(chain(*(s.windows for s in steps))))
        self.workers = workers[:MOST_WORKERS]
        self.has_too_many_workers = len(workers) > MOST_WORKERS
        kinds = {op.kind for op in trace.ops}
        self.has_accelerators = Kind.KERNEL in kinds
        self.lacks_work = trace.lacks_work or (
            not self.has_accelerators
            and (Kind.LAUNCH in kinds or (Kind.CPU not in kinds and kinds != {Kind.RUNTIME}))
        )
        self.has_collectives = any(w.by_subject(Activity.COLLECTIVE) for w in self.workers)

        self._weight = 1 / len(self.workers)  # of one worker's time in a mean
        self._pipelines = {host: Pipeline(host) for host in {w.host for w in self.workers}}
        self.step_extents = TimeSet.of_intervals(map(_extent, steps))
        self._gaps: dict[int, Interval] = {}  # by the index of the step that follows
        if trace.recordings:
            step_at = {_extent(step)[0]: index for index, step in enumerate(steps)}
            self._gaps = {step_at[end]: (start, end) for start, end in self.step_extents.gaps()}

        # Each part's times by cause, summed over the workers.
        self._times: defaultdict[_Part, list[int]] = defaultdict(lambda: [0] * len(_CAUSES))
        self._idle: dict[Host, TimeSet] = {}  # when the devices waited for Python code or input
        self._counts: defaultdict[Subject, Counter[str]] = defaultdict(Counter)  # by worker

    def intervals(self) -> Iterator[tuple[Worker, Iterator[CauseIntervals]]]:
        """The instants that the breakdown gives to each cause. The busiest worker comes first."""
        for worker in self.workers:
            explained = TimeSet.of_intervals(window for _, window in self._windows_of(worker))
            yield worker, worker.split(explained, self.lacks_work)

    def add_to(self, totals: CauseTotals) -> None:
        for worker in self.workers:
            self._add_worker(totals, worker)
        for subject, by_worker in self._counts.items():
            totals.subject_counts[subject] += max(by_worker.values())
        means = {part: _means(sums, self._workers_in(part)) for part, sums in self._times.items()}
        self._add_periods(totals, means)
        self._add_steps(totals, means)
        self._add_phases(totals)
        self._add_compiles_and_read_backs(totals)

    def _windows_of(self, worker: Worker) -> list[tuple[_Part, Interval]]:
        """The times to explain for one worker, each with its part of the recording."""
        steps = self._trace.steps
        windows: list[tuple[_Part, Interval]] = [
            ((Period.STEP, index), window)
            for index, step in enumerate(steps)
            for window in _within_wall_time(step, worker.device)
        ]
        if not (recording := self._trace.recordings.get(worker.host.name)):
            return windows
        (first, last), (began, ended) = recording, self.step_extents.hull()
        outside: list[tuple[_Part, Interval]] = [
            ((Period.BEFORE, None), (first, began)),
            *(((Period.GAP, index), gap) for index, gap in self._gaps.items()),
            ((Period.AFTER, None), (ended, last)),
        ]
        # Devices can run a step at different times, so that it spans more than its wall time.
        if any(step.device_windows for step in steps):
            counted = TimeSet.of_intervals(_time_counted(step, worker.device) for step in steps)
            in_steps = TimeSet.of_intervals(window for _, window in windows)
            holes = self.step_extents - counted - in_steps
            outside += (((Period.ELSEWHERE, None), hole) for hole in holes)
        for part, (start, end) in outside:
            if max(start, first) < min(end, last):
                windows.append((part, (max(start, first), min(end, last))))
        return windows

    def _add_worker(self, totals: CauseTotals, worker: Worker) -> None:
        windows = self._windows_of(worker)
        spans = Spans(*zip(*(window for _, window in windows)))
        sums = [self._times[part] for part, _ in windows]
        explained = TimeSet.of(spans)
        blamer, parts = Blamer(worker, explained), defaultdict[Cause, list[TimeSet]](list)
        idle = NO_TIME
        for found in worker.split(explained, self.lacks_work):
            if found.times:
                parts[found.cause].append(found.times)
                if Activity.FRAME in found.activities or found.cause is Cause.INPUT:
                    idle |= found.times
                position = _CAUSES.index(found.cause)
                for by_cause, time in zip(sums, found.times.lengths_within(spans)):
                    by_cause[position] += time
                totals.worker_times[worker.name, found.cause] += found.times.length
                for blame in blamer.blames(found, LEAST_SHARE * explained.length):
                    self._add_blame(totals, worker, blame)
                self._add_details(totals, worker, found)
        self._idle.setdefault(worker.host, idle)
        if worker is self.workers[0] and worker.host.trees:
            _add_places(totals, blamer, parts, explained.length)
        for name, calls in worker.host.by_subject(Activity.CALL):
            subject = Subject(Cause.DISPATCH, Activity.CALL, name)
            self._add_blame(totals, worker, Blame(subject, *explained.overlap(calls)))
        self._add_waits_for_slowest(totals, worker)

    def _add_waits_for_slowest(self, totals: CauseTotals, worker: Worker) -> None:
        """A step lasts as long as on its slowest device. A device that is done earlier waits."""
        cause = Cause.COLLECTIVE if self.has_collectives else Cause.HOST
        position, waits = _CAUSES.index(cause), []
        for index, step in enumerate(self._trace.steps):
            windows = step.windows_of(worker.device)
            wait = (step.wall or 0) - sum([end - start for start, end in windows])
            if windows and wait > 0:
                self._times[Period.STEP, index][position] += wait
                waits.append(wait)
        if waits:
            totals.worker_times[worker.name, cause] += sum(waits)
            self._add_blame(totals, worker, Blame(Subject(cause, None, ""), sum(waits), len(waits)))

    def _add_details(self, totals: CauseTotals, worker: Worker, found: CauseIntervals) -> None:
        host, times = worker.host, found.times
        if found.cause is Cause.COMPILE:
            totals.warm_up += (times & host.warm_up).length * self._weight
        if found.cause is Cause.DISPATCH:
            totals.call_overhead += (times & host.call_overhead).length * self._weight
        if found.cause is Cause.INPUT:
            for path, time in self._pipelines[host].self_times(times):
                totals.stage_times[path] += time * self._weight

    def _add_blame(self, totals: CauseTotals, worker: Worker, blame: Blame) -> None:
        if blame.occurrences:
            totals.subject_times[blame.subject] += blame.time * self._weight
            self._counts[blame.subject][worker.name] += blame.occurrences
            if blame.culprit:
                culprit = blame.culprit._replace(worker=worker.name)
                _keep_larger(totals.culprits, blame.subject, culprit)

    def _workers_in(self, part: _Part) -> int:
        """A step's mean leaves out the processes that did not record it."""
        period, index = part
        if period is not Period.STEP or index is None:
            return len(self.workers)
        step = self._trace.steps[index]
        return sum([bool(step.windows_of(worker.device)) for worker in self.workers])

    def _add_periods(self, totals: CauseTotals, means: dict[_Part, Sequence[int]]) -> None:
        rows: defaultdict[Period, list[Sequence[int]]] = defaultdict(list)
        for (period, _), times in means.items():
            rows[period].append(times)
        sums = {period: dict(zip(_CAUSES, map(sum, zip(*rows[period])))) for period in Period}
        for period, by_cause in sums.items():
            totals.times[period].update(by_cause)
        in_gaps = sum(sums[Period.GAP].values())
        if in_gaps >= _LEAST_TIME_BETWEEN_STEPS * (in_gaps + self.step_extents.length):
            totals.long_gaps.update(sums[Period.GAP])

    def _add_steps(self, totals: CauseTotals, means: dict[_Part, Sequence[int]]) -> None:
        timed, no_times = [], [0] * len(_CAUSES)
        for index, step in enumerate(self._trace.steps):
            times = with_gap = means.get((Period.STEP, index), no_times)
            if gap := means.get((Period.GAP, index)):
                with_gap = [in_step + in_gap for in_step, in_gap in zip(times, gap)]
            timed.append(TimedStep(step, times, with_gap))
        totals.first_steps += timed[: MOST_SAMPLED - len(totals.first_steps)]

        # Step stats have one step in each trace, so there any step may turn out to be slow.
        walls = [sum(step.with_gap) for step in timed]
        least = TIMES_THE_MEDIAN * median(walls) if len(walls) > 2 else 0
        if len(totals.long_steps) == MOST_SLOW_STEPS:
            least = max(least, totals.long_steps[-1].time + 1)
        long = [index for index, wall in enumerate(walls) if wall >= least]
        for index in sorted(long, key=lambda index: -walls[index])[:MOST_SLOW_STEPS]:
            step, _, with_gap = timed[index]
            start, end = _extent(step)
            window = self._gaps[index][0] if index in self._gaps else start, end
            found = long_step(step, window, with_gap, self.workers, self.lacks_work)
            totals.long_steps = longest([*totals.long_steps, found])

    def _add_phases(self, totals: CauseTotals) -> None:
        busiest = {worker.host: worker for worker in reversed(self.workers)}
        calls: Counter[str] = Counter()
        for host, worker in busiest.items():
            if host.name in self._trace.recordings:
                computing = worker.activities.times(Activity.COMPUTE)
                idle = self._idle.get(host, NO_TIME)
                for phase in phases_of(host, self.step_extents, computing, idle):
                    totals.phase_times[phase.name] += phase.time / len(busiest)
                    calls[phase.name] = max(calls[phase.name], phase.calls)
                    totals.phase_durations[phase.name].extend(phase.durations)
        for name, count in calls.items():
            totals.phase_calls[name] += count

    @cached_property
    def _steps_by_time(self) -> Timetable:
        """A gap belongs to the step that follows it."""
        steps = enumerate(self._trace.steps)
        windows = [(*window, index) for index, step in steps for window in step.windows]
        return Timetable([*windows, *((a, b - 1, index) for index, (a, b) in self._gaps.items())])

    def _add_compiles_and_read_backs(self, totals: CauseTotals) -> None:
        """All hosts run the same program, so the first worker's host stands for all."""
        steps, host = self._trace.steps, self.workers[0].host
        read_backs = (self._steps_by_time.at(_middle(s)) for s in host.times(Activity.READ_BACK))
        totals.steps_with_read_backs += len(set(read_backs) - {None})
        recording = self._trace.recordings.get(host.name)
        for activity in COMPILING:
            for function, spans in host.by_subject(activity):
                for span in spans:
                    index = self._steps_by_time.at(middle := _middle(span))
                    if index is None and not (recording and recording[0] <= middle <= recording[1]):
                        continue
                    number = None if index is None else steps[index].number
                    is_unnumbered_step = index is not None and number is None
                    numbers = [] if is_unnumbered_step else [number]
                    is_late, is_first = span[0] not in host.warm_up, activity is Activity.COMPILE
                    totals.compiles[function].add(1, numbers, is_late, is_first)


def _add_places(
    totals: CauseTotals, blamer: Blamer, parts: dict[Cause, list[TimeSet]], whole: int
) -> None:
    for cause in _PLACED:
        if sum(times.length for times in parts[cause]) >= LEAST_SHARE * whole / 2 > 0:
            times = TimeSet.of(*(times.spans() for times in parts[cause]))
            if cause is Cause.INPUT:
                place = blamer.place_of(times, only_users=False)
            else:
                place = blamer.place_with_rival(times)
            _keep_larger(totals.places, cause, place)


def _keep_larger(culprits: dict[Any, Culprit], key: object, culprit: Culprit) -> None:
    if key not in culprits or culprit.time > culprits[key].time:
        culprits[key] = culprit


def _middle(span: Interval) -> int:
    return sum(span) // 2


def _extent(step: Step) -> Interval:
    """From a step's start on the first device to its end on the last."""
    return step.windows[0][0], step.windows[-1][1]


def _time_counted(step: Step, device: str) -> Interval:
    """When a device runs a step, lengthened by its wait for the other devices."""
    (first, last), wall = _extent(step), step.wall or 0
    windows = step.windows_of(device)
    start = min(windows[0][0], max(last - wall, first)) if windows else first
    return start, start + wall


def _within_wall_time(step: Step, device: str) -> Iterator[Interval]:
    """A device's windows in a step, cut off once they add up to the step's wall time."""
    left = step.wall or 0
    for start, end in step.windows_of(device):
        yield start, min(end, start + left)
        left -= min(end - start, left)


def _means(sums: Sequence[int], workers: int) -> Sequence[int]:
    """Divide into whole picoseconds. The largest takes the rounding, so that the total is kept."""
    if workers <= 1 or not any(sums):
        return sums
    means = [time // workers for time in sums]
    means[sums.index(max(sums))] += sum(sums) // workers - sum(means)
    return means
