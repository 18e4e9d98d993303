"""The result of `diff`, and the arithmetic that its figures share: growth, range and noise.

*Noise* is the change that chance would explain. It is estimated from BEFORE, so that a regression
cannot hide itself by making AFTER's steps less steady.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import combinations
from math import comb, inf, isclose, sqrt
from statistics import stdev
from typing import Any

from ..._notes import Note
from ..._trace.model import micros
from .._tables import Result, Row, frozen

_MOST_STEPS = 200  # limits the cost of comparing every step with every other
_FEWEST_PAIRS = 3  # with only two steps, the sides often vary alike by chance
_QN_FACTOR = 2.222  # makes Rousseeuw and Croux's Qn estimate the deviation of normal noise


@frozen
class Change(Row):
    """The mean time of a step or the highest peak on each side, in `unit`."""

    name: str
    unit: str  # "us" or "bytes"
    before: float | None
    after: float | None
    noise: float | None  # the change that chance would explain; None if that is not known
    verdict: str  # slower, faster, bigger, smaller, added, removed, noise or same
    middle_growth: float | None = None  # with several runs: the growth of the median run
    least: float | None = None  # the range of `after` that the recordings allow
    most: float | None = None  # None if they set no limit

    @property
    def growth(self) -> float | None:
        """The change as a share of `before`, such as 0.1 for 10% more."""
        return growth(self.before, self.after)


@frozen
class OpChange(Row):
    """An op's mean time in a step, None where it is absent."""

    name: str
    before_us: float | None
    after_us: float | None
    change_us: float
    noise_us: float | None
    verdict: str
    before_type: str | None
    after_type: str | None
    before_output_bytes: int | None
    after_output_bytes: int | None
    shapes_changed: bool
    before_inputs: tuple[str, ...] | None
    after_inputs: tuple[str, ...] | None
    before_outputs: tuple[str, ...] | None
    after_outputs: tuple[str, ...] | None
    before_calls: float | None = None  # in as many steps as BEFORE has
    after_calls: float | None = None
    before_call_us: float | None = None  # the mean of one call
    after_call_us: float | None = None
    change_from_calls_us: float | None = None  # these two add up to `change_us`
    change_from_speed_us: float | None = None


@frozen
class WorkGrowth(Row):
    name: str  # an op or a group; for compiles, a function
    change: float


@frozen
class WorkChange(Row):
    """An amount for each step, or the number of compiles. None is not recorded."""

    name: str
    before: float | None
    after: float | None
    grown: tuple[WorkGrowth, ...]  # the few that grew the most
    least: float | None = None  # the range of `after` that the recordings allow
    most: float | None = None  # None if they set no limit

    @property
    def growth(self) -> float | None:
        """The change as a share of `before`, such as 0.1 for 10% more."""
        return growth(self.before, self.after)


@frozen
class CauseChange(Row):
    """The mean time of a cause in a step."""

    cause: str  # as in the breakdown of `why`
    before_us: float
    after_us: float
    change_us: float
    subject: str = ""  # the functions, stages or op that grew, if the recordings show any


@frozen
class PartChange(Row):
    """The time before the steps, of the steps or after them, divided by the number of steps."""

    name: str
    before_us: float
    after_us: float
    change_us: float


@frozen
class Diff(Result):
    before_steps: int  # in all runs
    after_steps: int
    wall: Change | None  # None unless both sides have it
    op_time: Change | None  # the sum of `ops`
    allocators: tuple[Change, ...]  # their peaks
    ops: tuple[OpChange, ...]  # largest change first
    notes: tuple[Note, ...]
    breakdown: tuple[CauseChange, ...] = ()  # by cause; adds up to `wall`; largest change first
    parts: tuple[PartChange, ...] = ()  # before, in and after the steps; also adds up to `wall`
    work: tuple[WorkChange, ...] = ()
    uncounted_work: WorkChange | None = None  # the bytes of the ops whose FLOPs are not known
    shows_work: bool | None = None  # false if most op time is in ops of which nothing is known
    steps: int | None = None  # in one run of BEFORE; both sides are scaled to this many
    before_runs: int | None = None
    after_runs: int | None = None
    machine_is_likely_cause: bool | None = None
    obstacles: tuple[Note, ...] = ()  # why no threshold can be judged
    programs: tuple[Change, ...] = ()  # their planned peaks, the highest first
    grouping: str | None = None  # a value of `by` that tells more than single ops do
    groups: tuple[OpChange, ...] = ()  # the rows of that grouping
    gate: str | None = None  # "passed", "failed" or "undecided"; None without a threshold
    reasons: tuple[Note, ...] = ()  # for the gate's outcome

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpChange, self.ops


def growth(before: float | None, after: float | None) -> float | None:
    if before is None or after is None:
        return None
    if not before:
        return inf if after else 0.0
    return (after - before) / before


def change_of(
    name: str,
    unit: str,
    before: float | None,
    after: float | None,
    chance: float | None = None,
    others: Iterable[tuple[float, float]] = (),
) -> Change:
    """Compare two figures. Give times in picoseconds, and `others` as for `range_of`."""
    in_unit = micros if unit == "us" else round
    was, now, band = (
        None if value is None else in_unit(value) for value in (before, after, chance)
    )
    if was is None or now is None:
        return Change(name, unit, was, now, None, "added" if was is None else "removed")
    is_chance = band is not None and abs(now - was) <= band
    if was == now:
        verdict = "same"
    elif is_chance:
        verdict = "noise"
    elif unit == "us":
        verdict = "faster" if now < was else "slower"
    else:
        verdict = "smaller" if now < was else "bigger"
    # Within the noise, no change at all is one more possibility.
    least, most = range_of(was, now, [*others, (1, 1)] if is_chance else others)
    return Change(name, unit, was, now, band, verdict, None, least, most)


def range_of(
    before: float, after: float, others: Iterable[tuple[float, float]]
) -> tuple[float, float | None]:
    """Return the least and the most that `after` could be, with `before` held fixed.

    `others` has a (before, after) pair for each other way to read the recordings. Only the ratio
    within each pair matters.
    """
    values = [after]
    for was, now in others:
        if was:
            values.append(before * now / was)
        elif now == inf or (now and before):  # growth from 0 has no limit
            values.append(inf)
        else:
            values.append(now or before)
    least, most = (after if isclose(v, after) else v for v in (min(values), max(values)))
    return least, None if most == inf else most


def noise_of_mean_step(
    before: Sequence[float], after: Sequence[float], resolution: float
) -> float | None:
    """Estimate the noise of the mean step, for the times that a threshold judges.

    Regular stalls, such as checkpoints, do not count as noise. Neither does variation that both
    sides share step by step, as with batches of several lengths.
    """
    if len(before) < 2:
        return None
    sample, pairs = before[:_MOST_STEPS], list(zip(before, after))
    distances = sorted(abs(a - b) for a, b in combinations(sample, 2))
    deviation = _QN_FACTOR * distances[comb(len(sample) // 2 + 1, 2) - 1]
    if len(pairs) >= _FEWEST_PAIRS and (later := sum(now for _, now in pairs)):
        scale = sum(was for was, _ in pairs) / later
        unshared = stdev([now * scale - was for was, now in pairs])
        deviation = unshared if 2 * unshared < deviation else deviation
    return max(_margin(2, 5, len(before), len(after) or 1) * deviation, resolution)


def noise_of_row(steps: Sequence[float], other_steps: int, resolution: float) -> float | None:
    """Estimate the noise of one op. The band is wider, as some of many ops stand out by chance."""
    if len(steps) < 2:
        return None
    return max(_margin(3, 10, len(steps), other_steps), 1) * max(stdev(steps), resolution)


def _margin(errors: float, for_few_steps: float, steps: int, other_steps: int) -> float:
    """Return the band in standard deviations of a step. Few steps widen it, as in Student's t."""
    return (errors + for_few_steps / (steps - 1)) * sqrt(1 / steps + 1 / other_steps)
