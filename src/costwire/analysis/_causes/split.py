"""Dividing one trace's time among the causes, and finding the subjects of each."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from statistics import median
from typing import TYPE_CHECKING

from ..._trace.intervals import NO_TIME, Interval, Spans, TimeSet, Timetable
from ..._trace.model import Activity, Kind, Step, Trace
from .._common.totals import MOST_SAMPLED
from .phases import phases_of
from .slow_steps import MOST_SLOW_STEPS, TIMES_THE_MEDIAN, LongStep, longest
from .stages import Pipeline
from .subjects import Blame, Subject, blames, overlap, subject_of_step
from .workers import MOST_WORKERS, Cause, Host, Layer, Worker, find_workers

if TYPE_CHECKING:
    from .totals import CauseTotals

LEAST_SHARE = 0.1  # of the time, for a cause or a function to be a finding

_LEAST_TIME_BETWEEN_STEPS = 0.1  # of the time from the first step to the last

_Window = tuple[int, int, int]  # a column of `TraceSplit.times`, a start and an end


class TraceSplit:
    def __init__(self, trace: Trace) -> None:
        self.trace, steps = trace, trace.steps
        self._in_steps = TimeSet.of_intervals(chain(*(step.windows for step in steps)))
        self.workers = find_workers(trace, self._in_steps)
        self.has_too_many_workers = len(self.workers) > MOST_WORKERS
        del self.workers[MOST_WORKERS:]
        self._weight = 1 / len(self.workers)
        kinds = {op.kind for op in trace.ops}
        self.has_accelerators = Kind.KERNEL in kinds
        self.lacks_work = trace.lacks_work or (
            not self.has_accelerators
            and (Kind.LAUNCH in kinds or (Kind.CPU not in kinds and kinds != {Kind.RUNTIME}))
        )
        self.has_collectives = any(worker.of(Activity.COLLECTIVE) for worker in self.workers)
        self._pipelines = {host: Pipeline(host) for host in {w.host for w in self.workers}}
        self._hulls = TimeSet.of_intervals(map(_hull, steps))
        # The time between two steps counts for the later one.
        starting = {_hull(step)[0]: index for index, step in enumerate(steps)}
        gaps = self._hulls.gaps() if trace.recordings else ()
        self._gaps = {starting[end]: (start, end) for start, end in gaps}
        # For each cause, summed over the workers: its time in each step, then in the gap before
        # each, and last before all steps, after them, and while other devices run a step.
        self._times = {cause: [0] * (2 * len(steps) + 3) for cause in Cause}
        self._idle: dict[Host, TimeSet] = {}  # when only the host's own code ran
        self._counts: defaultdict[Subject, Counter[str]] = defaultdict(Counter)  # by worker

    def layers(self) -> Iterator[tuple[Worker, Iterator[Layer]]]:
        """The instants that the breakdown gives to each cause. The busiest worker comes first."""
        for worker in self.workers:
            yield worker, worker.split(_as_set(self._windows_of(worker)), self.lacks_work)

    def add_to(self, totals: CauseTotals) -> None:
        steps, workers = self.trace.steps, self.workers
        for worker in workers:
            self._add_worker(totals, worker)
        for subject, by_worker in self._counts.items():
            totals.subject_counts[subject] += max(by_worker.values())

        # A step's mean leaves out the processes that did not record it.
        present = [sum(bool(step.windows_of(w.device)) for w in workers) for step in steps]
        present += [len(workers)] * (len(steps) + 3)
        *means, before, after, holes = map(_means, zip(*self._times.values()), present)
        in_steps, in_gaps = means[: len(steps)], means[len(steps) :]
        between = _by_cause(in_gaps)
        totals.in_steps.update(_by_cause(in_steps))
        totals.outside_steps.update(between + _by_cause([before, after, holes]))
        totals.before_steps.update(_by_cause([before]))
        totals.after_steps.update(_by_cause([after]))
        gaps = sum(between.values())
        if gaps >= _LEAST_TIME_BETWEEN_STEPS * (gaps + self._hulls.length):
            totals.between_steps.update(between)
        with_gaps = [
            [a + b for a, b in zip(own, gap)] if index in self._gaps else own
            for index, (own, gap) in enumerate(zip(in_steps, in_gaps))
        ]
        room = MOST_SAMPLED - len(totals.first_steps)
        totals.add_steps(steps[:room], in_steps, with_gaps)
        self._add_long_steps(totals, with_gaps)
        self._add_phases(totals)
        self._add_compiles_and_read_backs(totals)

    def _windows_of(self, worker: Worker) -> list[_Window]:
        """The time to explain. The windows of the steps come first."""
        steps = self.trace.steps
        windows = [
            (index, *window)
            for index, step in enumerate(steps)
            for window in _within_wall_time(step, worker.device)
        ]
        if recording := self.trace.recordings.get(worker.host.name):
            (first, last), (began, ended) = recording, self._hulls.hull()
            outside = [(len(steps) + index, *gap) for index, gap in self._gaps.items()]
            outside += [(2 * len(steps), first, began), (2 * len(steps) + 1, ended, last)]
            # Devices can run a step at different times, so that it spans more than its wall time.
            if any(step.device_windows for step in steps):
                counted = TimeSet.of_intervals(_time_counted(step, worker.device) for step in steps)
                holes = self._hulls - counted - _as_set(windows)
                outside += ((2 * len(steps) + 2, *hole) for hole in holes)
            clipped = (
                (column, max(start, first), min(end, last)) for column, start, end in outside
            )
            windows += (window for window in clipped if window[1] < window[2])
        return windows

    def _add_worker(self, totals: CauseTotals, worker: Worker) -> None:
        steps, windows = self.trace.steps, self._windows_of(worker)
        spans = Spans((window[1] for window in windows), (window[2] for window in windows))
        covered = TimeSet.of(spans)
        for layer in worker.split(covered, self.lacks_work):
            if layer.times:
                times = self._times[layer.cause]
                for (column, _, _), time in zip(windows, layer.times.lengths_within(spans)):
                    times[column] += time
                totals.worker_times[worker.name, layer.cause] += layer.times.length
                for blame in blames(worker, layer, LEAST_SHARE * covered.length):
                    self._blame(totals, worker, blame)
                self._add_details(totals, worker, layer)
        for name, spans in worker.host.of(Activity.CALL):
            subject = Subject(Cause.DISPATCH, Activity.CALL, name)
            self._blame(totals, worker, Blame(subject, *overlap(covered, spans)))

        # A step lasts as long as on its slowest device, and the others wait for that one.
        early = [step.wall or 0 if step.windows_of(worker.device) else 0 for step in steps]
        for column, start, end in windows:
            if column < len(steps):
                early[column] -= end - start
        if any(early):
            cause = Cause.COLLECTIVE if self.has_collectives else Cause.HOST
            for index, time in enumerate(early):
                self._times[cause][index] += time
            totals.worker_times[worker.name, cause] += sum(early)
            blame = Blame(Subject(cause, None, ""), sum(early), sum(map(bool, early)))
            self._blame(totals, worker, blame)

    def _add_details(self, totals: CauseTotals, worker: Worker, layer: Layer) -> None:
        if Activity.FRAME in layer.activities:
            self._idle.setdefault(worker.host, layer.times)
        if layer.cause is Cause.COMPILE:
            totals.warm_up += (layer.times & worker.host.warm_up).length * self._weight
        if layer.cause is Cause.DISPATCH:
            in_calls = layer.times & worker.host.call_overhead
            totals.call_overhead += in_calls.length * self._weight
        if layer.cause is Cause.INPUT:
            for path, time in self._pipelines[worker.host].own_times(layer.times):
                totals.stage_times[path] += time * self._weight

    def _blame(self, totals: CauseTotals, worker: Worker, blame: Blame) -> None:
        if blame.occurrences:
            totals.subject_times[blame.subject] += blame.time * self._weight
            self._counts[blame.subject][worker.name] += blame.occurrences
            if blame.culprit:
                totals.culprits.setdefault(blame.subject, blame.culprit)

    def _add_long_steps(self, totals: CauseTotals, with_gaps: Sequence[Sequence[int]]) -> None:
        """Step stats have one step in a trace, so only all traces together show the slow ones."""
        steps, walls = self.trace.steps, list(map(sum, with_gaps))
        least = TIMES_THE_MEDIAN * median(walls) if len(walls) > 2 else 0
        if len(totals.long_steps) == MOST_SLOW_STEPS:
            least = max(least, totals.long_steps[-1].time + 1)
        long = [index for index, wall in enumerate(walls) if wall >= least]
        for index in sorted(long, key=lambda index: -walls[index])[:MOST_SLOW_STEPS]:
            start, end = _hull(steps[index])
            window = self._gaps.get(index, (start,))[0], end
            subjects = {
                cause: subject_of_step(self.workers, self.lacks_work, cause, window)
                for cause, time in zip(Cause, with_gaps[index])
                if 5 * time > walls[index]
            }
            step = LongStep(walls[index], steps[index], with_gaps[index], subjects)
            totals.long_steps = longest([*totals.long_steps, step])

    def _add_phases(self, totals: CauseTotals) -> None:
        firsts = {worker.host: worker for worker in reversed(self.workers)}
        calls: Counter[str] = Counter()
        for host, worker in firsts.items():
            if host.name in self.trace.recordings:
                for phase in phases_of(
                    host,
                    self._hulls,
                    worker.own.times(Activity.COMPUTE),
                    self._idle.get(host, NO_TIME),
                ):
                    totals.phase_times[phase.name] += phase.time / len(firsts)
                    calls[phase.name] = max(calls[phase.name], phase.calls)
        for name, count in calls.items():
            totals.phase_calls[name] += count

    @cached_property
    def _timetable(self) -> Timetable:
        steps = enumerate(self.trace.steps)
        windows = [(*window, index) for index, step in steps for window in step.windows]
        return Timetable([*windows, *((a, b - 1, index) for index, (a, b) in self._gaps.items())])

    def _add_compiles_and_read_backs(self, totals: CauseTotals) -> None:
        """Hosts run the same program, so the first worker's host stands for all."""
        steps, host = self.trace.steps, self.workers[0].host
        if not host.of(Activity.COMPILE, Activity.RECOMPILE, Activity.READ_BACK):
            return

        def step_of(span: Interval) -> int | None:
            return self._timetable.at(sum(span) // 2)

        read_backs = [i for i in map(step_of, host.times(Activity.READ_BACK)) if i is not None]
        totals.read_backs += len(read_backs)
        totals.steps_with_read_backs += len(set(read_backs))
        recording = self.trace.recordings.get(host.name)
        for activity in (Activity.COMPILE, Activity.RECOMPILE):
            is_first_call = activity is Activity.COMPILE
            for function, spans in host.of(activity):
                for span in spans:
                    index, middle = step_of(span), sum(span) // 2
                    if index is None and not (recording and recording[0] <= middle <= recording[1]):
                        continue
                    number = None if index is None else steps[index].number
                    is_late = span[0] not in host.warm_up
                    numbers = [] if number is None else [number]
                    totals.compiles[function].add(1, numbers, is_late, is_first_call)


def _hull(step: Step) -> Interval:
    return step.windows[0][0], step.windows[-1][1]


def _time_counted(step: Step, device: str) -> Interval:
    """A device's own part of a step, with its wait for the other devices."""
    (first, last), wall = _hull(step), step.wall or 0
    own = step.windows_of(device)
    start = min(own[0][0], max(last - wall, first)) if own else first
    return start, start + wall


def _as_set(windows: Iterable[_Window]) -> TimeSet:
    return TimeSet.of_intervals(window[1:] for window in windows)


def _by_cause(rows: Iterable[Sequence[int]]) -> Counter[Cause]:
    return Counter(dict(zip(Cause, map(sum, zip(*rows)))))


def _means(sums: Sequence[int], workers: int) -> Sequence[int]:
    """Whole picoseconds that still add up to the step's wall time."""
    if workers <= 1 or not any(sums):
        return sums
    means = [own // workers for own in sums]
    means[sums.index(max(sums))] += sum(sums) // workers - sum(means)
    return means


def _within_wall_time(step: Step, device: str) -> Iterator[Interval]:
    left = step.wall or 0
    for start, end in step.windows_of(device):
        yield start, min(end, start + left)
        left -= min(end - start, left)
