"""The wall time and the op time of both sides, with their ranges and what made them grow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from math import inf
from statistics import median_low
from typing import NamedTuple

from ..._trace.vocabulary.ops import stage_name
from .._causes.phases import OUTSIDE
from .._causes.totals import CauseTotals, Period
from .._causes.workers import Cause
from .._common.selection import NO_SCOPE, NOT_RECORDED
from .changes import Change, OpChange, change_of, growth, noise_of_mean_step
from .op_rows import slowed_alike
from .runs import RunTotals
from .sides import OpFigures, Side, Sides

BEFORE, STEPS, AFTER = "before the steps", "steps", "after the steps"

_LEAST_SHARE = 0.25  # of a cause's growth, for a subject to explain it
_MOST_SUBJECTS = 3

_Subjects = Mapping[str, OpFigures]

_TimeOf = Callable[[Side, RunTotals], "float | None"]  # None if the run lacks the figure


class WallTime(NamedTuple):
    """A run's picoseconds by part and cause, for BEFORE's number of steps.

    The time that a warm-up spends compiling is left out.
    """

    parts: dict[str, dict[Cause, float]]

    @property
    def total(self) -> float:
        return sum(map(self.of_part, self.parts))

    def of_part(self, part: str) -> float:
        return sum(self.parts[part].values())

    def of_cause(self, cause: Cause) -> float:
        return sum(times[cause] for times in self.parts.values())


def wall_of(side: Side, run: RunTotals) -> WallTime:
    totals, scale = run.causes, float(side.scale(run))
    before, after = Counter(totals.times[Period.BEFORE]), Counter(totals.times[Period.AFTER])
    first = Counter(dict(zip(Cause, totals.first_steps[0].times)))
    others = totals.in_recording - before - first - after  # with the gap before each step
    warm_up = round(totals.warm_up)
    for times in (before, first, others, after):
        left_out = min(times[Cause.COMPILE], warm_up)
        times[Cause.COMPILE], warm_up = times[Cause.COMPILE] - left_out, warm_up - left_out
    if run.works_late:
        others, after = others + after, Counter()
    # The first step has no gap before it, so it is kept as it is and only the others are scaled.
    if run.has_ends and not run.works_late and min(run.steps, scale * run.steps) > 1:
        first_scale, scale = 1.0, (scale * run.steps - 1) / (run.steps - 1)
    else:
        first_scale = scale
    return WallTime(
        {
            BEFORE: {cause: before[cause] for cause in Cause},
            STEPS: {cause: first[cause] * first_scale + others[cause] * scale for cause in Cause},
            AFTER: {cause: after[cause] for cause in Cause},
        }
    )


def subject_that_grew(
    sides: Sides, cause: Cause, growth: float, *tables: Sequence[OpChange]
) -> str:
    """Name what explains much of a cause's growth: functions, stages, or a row of `tables`."""
    if cause is not Cause.COMPUTE:
        pairs = zip(_subjects(sides.old, cause), _subjects(sides.new, cause))
        return next(filter(None, (_most_grown(sides, *pair, growth) for pair in pairs)), "")
    # If there are several compiled functions, naming the one that grew helps more than an op.
    old, new = _phases(sides.old), _phases(sides.new)
    function = _most_grown(sides, old, new, growth) if len({*old, *new}) > 1 else ""
    if function or growth <= 0:
        return function
    return next((rows[0].name for rows in tables if _is_led_by_one(rows)), "")


def _is_led_by_one(rows: Sequence[OpChange]) -> bool:
    if not rows or rows[0].verdict == "noise" or rows[0].name in (NO_SCOPE, NOT_RECORDED):
        return False
    has_half = 2 * rows[0].change_us >= sum(row.change_us for row in rows) > 0
    return has_half and not slowed_alike(rows)


def _most_grown(sides: Sides, old: _Subjects, new: _Subjects, growth: float) -> str:
    scale, grown = float(sides.new.scale(sides.new.run)), {}
    for name, (time, count) in new.items():
        was = old.get(name, OpFigures())
        # A subject that runs once, or as often as in BEFORE, does not scale with the steps.
        grown[name] = time * (1 if round(count) in (1, round(was.calls)) else scale) - was.time
    names = sorted(grown, key=lambda name: (-grown[name], name))[:_MOST_SUBJECTS]
    return ", ".join(name for name in names if name and grown[name] >= _LEAST_SHARE * growth > 0)


def _phases(side: Side) -> _Subjects:
    totals = side.run.causes
    times = totals.phase_times.items()
    compiled = ((n, time) for n, time in times if n.removesuffix(OUTSIDE) in side.run.calls.counts)
    return {name: OpFigures(time, totals.phase_calls[name]) for name, time in compiled}


def _subjects(side: Side, cause: Cause) -> Iterator[_Subjects]:
    """Yield tables of a cause's subjects, the most telling table first."""
    totals = side.run.causes
    yield _named(totals, cause, only_functions=True)
    stages = totals.stage_times.items() if cause is Cause.INPUT else ()
    yield {stage_name(path): OpFigures(time, totals.steps) for path, time in stages}
    yield _named(totals, cause, only_functions=False)


def _named(totals: CauseTotals, cause: Cause, only_functions: bool) -> _Subjects:
    """Add up subjects by name and ignore their lines, as an edit can move a function."""
    found: dict[str, OpFigures] = {}
    for subject in totals.subjects(cause):
        if subject in totals.culprits or not only_functions:
            time, count = found.get(subject.name, OpFigures())
            time += totals.subject_times[subject]
            found[subject.name] = OpFigures(time, count + totals.subject_counts[subject])
    return found


def wall_time_change(sides: Sides) -> Change:
    def time_of(side: Side, run: RunTotals) -> float | None:
        return wall_of(side, run).total if run.causes.steps else None

    before, after = (
        [sum(step.with_gap) for step in side.run.causes.first_steps]
        for side in (sides.old, sides.new)
    )
    others = []
    old, new, shared = sides.old, sides.new, min(len(before), len(after))
    # The share of occasional work depends on a recording's length, so also compare equal lengths.
    if len(before) == old.run.count(old.unit) != new.run.count(new.unit) == len(after):
        was = _cut_to(shared, old, before, sides.knows_steps)
        others.append((was, _cut_to(shared, new, after, sides.knows_steps)))
    return _time_change("wall", sides, time_of, before, after, others)


def _cut_to(count: int, side: Side, steps: Sequence[float], knows_steps: bool) -> float:
    """Return the wall time that the recording would have with only its first `count` steps."""
    wall = wall_of(side.whole(), side.run)
    if count == len(steps):
        return wall.total
    # The time after the last step may be occasional work, which a shorter recording would lack.
    recurring = max(steps) - min(steps) if knows_steps else inf
    return wall.total - sum(steps[count:]) - min(wall.of_part(AFTER), recurring)


def op_time_change(sides: Sides) -> Change:
    def time_of(side: Side, run: RunTotals) -> float | None:
        return None if side.rows.keys().isdisjoint(run.times.ops) else side.op_time(run)

    def steps(side: Side) -> list[float]:
        samples = side.run.times.samples(lambda op: op in side.rows or None)
        return [time for sample in samples.values() for time in sample.values]

    return _time_change("op", sides, time_of, steps(sides.old), steps(sides.new), [])


def _time_change(
    name: str,
    sides: Sides,
    time_of: _TimeOf,
    steps_before: Sequence[float],
    steps_after: Sequence[float],
    others: list[tuple[float, float]],
) -> Change:
    """Compare a time in the fastest runs. `others` has further (before, after) for its range."""
    old, new = sides.old, sides.new
    before, after = (
        [time for run in side.runs if (time := time_of(side, run)) is not None]
        for side in (old, new)
    )
    was, now = (runs[0] / sides.steps if runs else None for runs in (before, after))
    others += _by_other_readings(sides, time_of)
    if len(before) < 2 and len(after) < 2:
        resolution = max(old.run.times.resolution, new.run.times.resolution)
        chance = noise_of_mean_step(steps_before, steps_after, resolution)
        chance = chance and chance * old.run.steps / sides.steps
        return change_of(name, "us", was, now, chance, others)
    if not before or not after:
        return change_of(name, "us", was, now)
    # The fastest run may have been lucky, so the median runs must agree on the change.
    middles = median_low(before), median_low(after)
    change = change_of(name, "us", was, now, None, [*others, middles])
    middle = growth(*middles)
    is_luck = middle is not None and change.growth and middle * change.growth <= 0
    return replace(change, middle_growth=middle, verdict="noise" if is_luck else change.verdict)


def _by_other_readings(sides: Sides, time_of: _TimeOf) -> Iterator[tuple[float, float]]:
    old, new = sides.old, sides.new
    if not sides.knows_steps:
        was, now = (time_of(side.whole(), side.run) or 0 for side in (old, new))
        for reading in sides.readings:
            yield was / old.run.count(reading.before), now / new.run.count(reading.after)
