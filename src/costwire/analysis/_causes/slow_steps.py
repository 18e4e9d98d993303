"""The steps that take far longer than the others."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from heapq import nlargest
from statistics import median
from typing import NamedTuple

from ..._trace.model import PS_PER_US, Step, micros
from .._tables import Row, frozen
from .workers import Cause

MOST_SLOW_STEPS = 10
TIMES_THE_MEDIAN = 2

_FEWEST_STEPS = 4
_DEVIATIONS = 8  # times the median distance from the median. Noise seldom goes this far
_LEAST_EXCESS = 1000 * PS_PER_US


@frozen
class SlowStep(Row):
    """Its time includes any gap since the step before."""

    step: int | None
    wall_us: float
    cause: str  # the one that grew the most
    subject: str  # as in a finding. It is empty if the recording does not show one
    median_us: float  # of all steps


class LongStep(NamedTuple):
    time: int
    step: Step
    times: Sequence[int]  # in the order of `Cause`
    subjects: dict[Cause, str]


def longest(steps: Iterable[LongStep]) -> list[LongStep]:
    return nlargest(MOST_SLOW_STEPS, steps, key=lambda step: step.time)


def slow_steps(long: Sequence[LongStep], sample: Sequence[Sequence[int]]) -> tuple[SlowStep, ...]:
    """`sample` has the times of many steps by cause."""
    if len(sample) < _FEWEST_STEPS:
        return ()
    walls = list(map(sum, sample))
    usual, usual_times = median(walls), list(map(median, zip(*sample)))
    deviation = median(abs(wall - usual) for wall in walls)
    least = max(TIMES_THE_MEDIAN * usual, usual + max(_DEVIATIONS * deviation, _LEAST_EXCESS))

    def row(own: LongStep) -> SlowStep:
        growth = {cause: time - was for cause, time, was in zip(Cause, own.times, usual_times)}
        cause = max(growth, key=growth.__getitem__)
        subject = own.subjects.get(cause, "")
        return SlowStep(own.step.number, micros(own.time), cause.value, subject, micros(usual))

    return tuple(row(step) for step in long if step.time >= least)
