"""The ways to count steps that two recordings allow.

If one side does more than the other, either it is a longer recording, or each step does more. Marks
tell which. Without them, a function that recurs all through both sides, equally often, shows that
they are equally long. If there is none, every way to count stays open, and each is a *reading*.
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from ..._trace.model import MARK_KIND, REPEATS
from .runs import EACH_STEP, WHOLE, Run


class Reading(NamedTuple):
    """What counts as one step on each side, as `Run.count` takes it."""

    before: str
    after: str


def readings_of(old: Sequence[Run], new: Sequence[Run]) -> list[Reading]:
    """The first is the one to show. The others give the shortest and the longest AFTER."""
    if old[0].lacks_steps:  # then extra calls are extra work
        return [Reading(WHOLE, WHOLE)]
    runs = [*old, *new]
    has_marks = all(run.calls.has_marks for run in runs)
    before, after = units_of(old, has_marks), units_of(new, has_marks)
    if shared := [unit for unit in before if unit in after]:
        readings = [Reading(unit, unit) for unit in shared]
    else:  # they were renamed
        readings = list(map(Reading._make, product(before or [EACH_STEP], after or [EACH_STEP])))
    for reading in readings:
        if _shows_equal_lengths(reading, old, new):
            return [reading]

    def scale(reading: Reading) -> Fraction:
        return Fraction(old[0].count(reading.before), new[0].count(reading.after))

    if not has_marks:
        readings.append(Reading(WHOLE, WHOLE))
    others = {scale(r): r for r in (min(readings, key=scale), max(readings, key=scale))}
    others.pop(scale(readings[0]), None)
    return [readings[0], *others.values()]


def units_of(runs: Sequence[Run], are_marks: bool) -> list[str]:
    """The kinds of mark, or else the functions, that all the runs repeat, the likeliest first."""
    calls = runs[0].calls
    candidates = frozenset[str]().union(*(run.calls.candidates for run in runs))
    names = [name for name in candidates if name.startswith(MARK_KIND) == are_marks]
    least = {name: min(run.calls.counts.get(name, 0) for run in runs) for name in names}
    units = [n for n in names if least[n] >= REPEATS or (least[n] and n == calls.main)]
    return sorted(units, key=lambda name: (name != calls.main, -least[name], name))


def _shows_equal_lengths(reading: Reading, old: Sequence[Run], new: Sequence[Run]) -> bool:
    units = [*((run, reading.before) for run in old), *((run, reading.after) for run in new)]
    if not all(unit in run.calls.recurring for run, unit in units):
        return False
    # What comes every fifth step comes three times in 15 steps, and in 19. Only the ends differ.
    between, outside = map(set, zip(*(run.calls.recurring[unit] for run, unit in units)))
    only_ends_differ = len(between) == 1 and len(outside) > 1
    return len({run.count(unit) for run, unit in units}) == 1 and not only_ends_differ
