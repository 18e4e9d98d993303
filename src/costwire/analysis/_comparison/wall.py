"""The wall time of a run, by part and by cause, and what made it grow."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ..._trace.vocabulary import stage_name
from .._causes.phases import OUTSIDE
from .._causes.totals import CauseTotals
from .._causes.workers import Cause
from .._selection import NO_SCOPE, NOT_RECORDED
from .op_rows import OpChange, slowed_alike
from .runs import Run
from .sides import OpFigures, Side, Sides

BEFORE, STEPS, AFTER = "before the steps", "steps", "after the steps"

_LEAST_SHARE = 0.25  # of a cause's growth, for a subject to explain it
_MOST_NAMED = 3

_Subjects = Mapping[str, OpFigures]


class Wall(NamedTuple):
    """Picoseconds for as many steps as BEFORE has, without the compiling of a warm-up."""

    parts: dict[str, dict[Cause, float]]

    @property
    def total(self) -> float:
        return sum(map(self.of_part, self.parts))

    def of_part(self, part: str) -> float:
        return sum(self.parts[part].values())

    def of_cause(self, cause: Cause) -> float:
        return sum(times[cause] for times in self.parts.values())


def wall_of(side: Side, run: Run) -> Wall:
    totals, scale = run.causes, float(side.scale(run))
    before, after = Counter(totals.before_steps), Counter(totals.after_steps)
    first = Counter(dict(zip(Cause, totals.first_steps[0].times)))
    others = totals.in_recording - before - first - after  # each from the end of the step before
    warm_up = round(totals.warm_up)
    for times in (before, first, others, after):
        left_out = min(times[Cause.COMPILE], warm_up)
        times[Cause.COMPILE], warm_up = times[Cause.COMPILE] - left_out, warm_up - left_out
    if run.works_late:
        others, after = others + after, Counter()
    # No gap comes before the first step, so only the others show the time from one to the next.
    if run.has_ends and not run.works_late and min(run.steps, scale * run.steps) > 1:
        first_scale, scale = 1.0, (scale * run.steps - 1) / (run.steps - 1)
    else:
        first_scale = scale
    return Wall(
        {
            BEFORE: {cause: before[cause] for cause in Cause},
            STEPS: {cause: first[cause] * first_scale + others[cause] * scale for cause in Cause},
            AFTER: {cause: after[cause] for cause in Cause},
        }
    )


def subject_that_grew(
    sides: Sides, cause: Cause, growth: float, *tables: Sequence[OpChange]
) -> str:
    """The functions, the stages or a row of `tables` that explain much of a cause's growth."""
    if cause is not Cause.COMPUTE:
        pairs = zip(_subjects(sides.old, cause), _subjects(sides.new, cause))
        return next(filter(None, (_most_grown(sides, *pair, growth) for pair in pairs)), "")
    # Of several compiled functions, the one that grew says more than any of its ops.
    old, new = _phases(sides.old), _phases(sides.new)
    function = _most_grown(sides, old, new, growth) if len({*old, *new}) > 1 else ""
    rows = (rows[0].name for rows in tables if growth > 0 and _is_led_by_one(rows))
    return function or next(rows, "")


def _is_led_by_one(rows: Sequence[OpChange]) -> bool:
    if not rows or rows[0].verdict == "noise" or rows[0].name in (NO_SCOPE, NOT_RECORDED):
        return False
    return 2 * rows[0].change_us >= sum(row.change_us for row in rows) > 0 and not slowed_alike(
        rows
    )


def _most_grown(sides: Sides, old: _Subjects, new: _Subjects, growth: float) -> str:
    scale, grown = float(sides.new.scale(sides.new.run)), {}
    for name, (time, count) in new.items():
        was = old.get(name, OpFigures())
        # What runs once, or as often as before, does not come with each step.
        grown[name] = time * (1 if round(count) in (1, round(was.calls)) else scale) - was.time
    names = sorted(grown, key=lambda name: (-grown[name], name))[:_MOST_NAMED]
    return ", ".join(name for name in names if name and grown[name] >= _LEAST_SHARE * growth > 0)


def _phases(side: Side) -> _Subjects:
    totals = side.run.causes
    times = totals.phase_times.items()
    compiled = ((n, time) for n, time in times if n.removesuffix(OUTSIDE) in side.run.calls.counts)
    return {name: OpFigures(time, totals.phase_calls[name]) for name, time in compiled}


def _subjects(side: Side, cause: Cause) -> Iterator[_Subjects]:
    """Those that say the most come first."""
    totals = side.run.causes
    yield _named(totals, cause, only_functions=True)
    stages = totals.stage_times.items() if cause is Cause.INPUT else ()
    yield {stage_name(path): OpFigures(time, totals.steps) for path, time in stages}
    yield _named(totals, cause, only_functions=False)


def _named(totals: CauseTotals, cause: Cause, only_functions: bool) -> _Subjects:
    """By name alone, as an edit moves a function to another line."""
    found: dict[str, OpFigures] = {}
    for subject in totals.subjects(cause):
        if subject in totals.culprits or not only_functions:
            time, count = found.get(subject.name, OpFigures())
            time += totals.subject_times[subject]
            found[subject.name] = OpFigures(time, count + totals.subject_counts[subject])
    return found
