"""The steps that take far longer than the others, and what held each of them up."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import compress, count
from statistics import median
from typing import NamedTuple

from ..._trace.intervals import Interval, TimeSet
from ..._trace.model import PS_PER_US, Step, Trace, micros
from ..._trace.vocabulary.activities import WORK
from ..._trace.vocabulary.ops import stage_name
from .._tables import Row, frozen
from .subjects import LEAST_SHARE_OF_CAUSE, Blamer, Pipeline
from .workers import Cause, CauseIntervals, Host, Worker

MOST_SLOW_STEPS = 10
TIMES_THE_MEDIAN = 2

_FEWEST_STEPS = 4
_DEVIATIONS = 8  # times the median distance from the median. Noise seldom goes this far
_LEAST_EXCESS = 1000 * PS_PER_US
_LEAST_SHARE_OF_STEP = 0.2  # for the subject of a cause to be looked for
_MOST_WORKERS_SEARCHED = 16


@frozen
class SlowStep(Row):
    """A slow step. Its time includes any gap since the step before."""

    step: int | None
    wall_us: float
    cause: str  # the one that grew the most
    subject: str  # as in a finding. It is empty if the recording does not show one
    median_us: float  # of all steps


class LongStep(NamedTuple):
    """One of the longest steps so far. Only all traces together show whether it is slow."""

    time: int
    step: Step
    times: Sequence[int]  # in the order of `Cause`
    subjects: dict[Cause, str]


def longest(steps: Iterable[LongStep]) -> list[LongStep]:
    return nlargest(MOST_SLOW_STEPS, steps, key=lambda step: step.time)


def long_step(
    step: Step, window: Interval, times: Sequence[int], workers: Sequence[Worker], lacks_work: bool
) -> LongStep:
    """`window` and `times` include the gap before the step."""
    large = [cause for cause, time in zip(Cause, times) if time > _LEAST_SHARE_OF_STEP * sum(times)]
    subjects = {cause: _subject_in(window, cause, workers, lacks_work) for cause in large}
    return LongStep(sum(times), step, times, subjects)


def slow_steps(long: Sequence[LongStep], sample: Sequence[Sequence[int]]) -> tuple[SlowStep, ...]:
    """Choose the long steps that are slow. `sample` has the times of many steps, by cause."""
    if len(sample) < _FEWEST_STEPS:
        return ()
    walls = list(map(sum, sample))
    usual, usual_times = median(walls), list(map(median, zip(*sample)))
    deviation = median(abs(wall - usual) for wall in walls)
    least = max(TIMES_THE_MEDIAN * usual, usual + max(_DEVIATIONS * deviation, _LEAST_EXCESS))

    def row(slow: LongStep) -> SlowStep:
        growth = {cause: time - was for cause, time, was in zip(Cause, slow.times, usual_times)}
        cause = max(growth, key=lambda cause: growth[cause])
        subject = slow.subjects.get(cause, "")
        return SlowStep(slow.step.number, micros(slow.time), cause.value, subject, micros(usual))

    return tuple(row(step) for step in long if step.time >= least)


def _subject_in(window: Interval, cause: Cause, workers: Sequence[Worker], lacks_work: bool) -> str:
    """What holds most of a cause's time in one step, or "" if nothing stands out."""
    host = workers[0].host
    if cause is Cause.COMPUTE:
        return _unusual_call(host, window) or _longest_op(host.trace, window)
    if cause is Cause.DISPATCH:
        return _unusual_call(host, window)
    times, total, whole = Counter[str](), 0, TimeSet.of_intervals([window])
    for worker in workers[:_MOST_WORKERS_SEARCHED]:
        for part in worker.split(whole, lacks_work):
            if part.cause is cause and part.times:
                times.update(_times_by_subject(worker, part))
                total += part.times.length
    large = (name for name in times if times[name] >= LEAST_SHARE_OF_CAUSE * total)
    return min(large, key=lambda name: (-times[name], name), default="")


def _times_by_subject(worker: Worker, part: CauseIntervals) -> dict[str, int]:
    found = list(Blamer(worker, part.times).blames(part, part.times.length / 2))
    times = {blame.subject.name: blame.time for blame in found}
    if part.cause is not Cause.INPUT:
        return times
    # A function says more than a stage, and a stage says more than the wait itself.
    functions = {blame.subject.name: blame.time for blame in found if blame.culprit}
    stages = Pipeline(worker.host).self_times(part.times)
    return functions or {stage_name(path): time for path, time in stages} or times


def _unusual_call(host: Host, window: Interval) -> str:
    """A main function that this step calls more often than the mean step does."""
    (first, last), extra_calls = window, dict[str, float]()
    for name, calls in host.main_calls:
        in_window = sum(first <= start < last for start in calls.starts)
        extra_calls[name] = in_window - len(calls.starts) / len(host.trace.steps)
    name = max(extra_calls, key=lambda name: extra_calls[name], default="")
    return name if name and extra_calls[name] >= 0.5 else ""


def _longest_op(trace: Trace, window: Interval) -> str:
    events, times = trace.events, Counter[str]()
    for event in compress(count(), map(range(*window).__contains__, events.starts)):
        if (op := trace.op_of(event)).activity in WORK:
            times[op.name] += events.self_times[event]
    return min(times, key=lambda name: (-times[name], name), default="")
