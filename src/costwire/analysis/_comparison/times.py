"""The wall time and the op time of both sides, each with its noise and its range."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from math import inf
from statistics import median_low

from . import noise
from .changes import Change, change_of, growth
from .runs import Run
from .sides import Side, Sides
from .wall import AFTER, wall_of

_TimeOf = Callable[[Side, Run], "float | None"]  # None if the run lacks the figure


def wall_time(sides: Sides) -> Change:
    def time_of(side: Side, run: Run) -> float | None:
        return wall_of(side, run).total if run.causes.steps else None

    before, after = (
        [sum(step.with_gap) for step in side.run.causes.first_steps]
        for side in (sides.old, sides.new)
    )
    others = []
    old, new, shared = sides.old, sides.new, min(len(before), len(after))
    # What comes every few steps weighs more in one length than in another, so try equal lengths.
    if len(before) == old.run.count(old.unit) != new.run.count(new.unit) == len(after):
        was = _cut_to(shared, old, before, sides.knows_steps)
        others.append((was, _cut_to(shared, new, after, sides.knows_steps)))
    return _time("wall", sides, time_of, before, after, others)


def _cut_to(count: int, side: Side, steps: Sequence[float], knows_steps: bool) -> float:
    """The wall time, had the recording only its first steps."""
    wall = wall_of(side.whole(), side.run)
    if count == len(steps):
        return wall.total
    # What follows the last step may be what also comes between the others.
    recurring = max(steps) - min(steps) if knows_steps else inf
    return wall.total - sum(steps[count:]) - min(wall.of_part(AFTER), recurring)


def op_time(sides: Sides) -> Change:
    def time_of(side: Side, run: Run) -> float | None:
        return None if side.rows.keys().isdisjoint(run.times.ops) else side.op_time(run)

    def steps(side: Side) -> list[float]:
        samples = side.run.times.samples(lambda op: op in side.rows or None)
        return [time for sample in samples.values() for time in sample.values]

    return _time("op", sides, time_of, steps(sides.old), steps(sides.new), [])


def _time(
    name: str,
    sides: Sides,
    time_of: _TimeOf,
    steps_before: Sequence[float],
    steps_after: Sequence[float],
    others: list[tuple[float, float]],
) -> Change:
    old, new = sides.old, sides.new
    before, after = (
        [time for run in side.runs if (time := time_of(side, run)) is not None]
        for side in (old, new)
    )
    was, now = (runs[0] / sides.steps if runs else None for runs in (before, after))
    others += _by_other_readings(sides, time_of)
    if not before[1:] and not after[1:]:
        resolution = max(old.run.times.resolution, new.run.times.resolution)
        chance = noise.of_mean_step(steps_before, steps_after, resolution)
        chance = chance and chance * old.run.steps / sides.steps
        return change_of(name, "us", was, now, chance, others)
    if not before or not after:
        return change_of(name, "us", was, now)
    # A fastest run can be luck. The middle runs show whether the others agree.
    middles = median_low(before), median_low(after)
    change = change_of(name, "us", was, now, None, [*others, middles])
    middle = growth(*middles)
    is_luck = middle is not None and change.growth and middle * change.growth <= 0
    return replace(change, middle_growth=middle, verdict="noise" if is_luck else change.verdict)


def _by_other_readings(sides: Sides, time_of: _TimeOf) -> Iterator[tuple[float, float]]:
    old, new = sides.old, sides.new
    if sides.readings[1:]:
        was, now = (time_of(side.whole(), side.run) or 0 for side in (old, new))
        for reading in sides.readings:
            yield was / old.run.count(reading.before), now / new.run.count(reading.after)
