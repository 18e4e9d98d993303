"""How much change chance explains. BEFORE sets the band, so a regression cannot widen it."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations
from math import comb, sqrt
from statistics import stdev

_MOST_STEPS = 200  # as all pairs of them are compared
_FEWEST_PAIRS = 3  # two steps are often alike on both sides by chance
_QN_FACTOR = 2.222  # makes Rousseeuw and Croux's Qn estimate the deviation of normal noise


def of_mean_step(
    before: Sequence[float], after: Sequence[float], resolution: float
) -> float | None:
    """For a figure that a threshold judges. Regular stalls, such as checkpoints, are no noise.

    Nor are steps that differ in the same way on both sides, as with batches of several lengths.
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


def of_row(steps: Sequence[float], other_steps: int, resolution: float) -> float | None:
    """For one op among many. It is wider, as some of those would stand out by chance."""
    if len(steps) < 2:
        return None
    return max(_margin(3, 10, len(steps), other_steps), 1) * max(stdev(steps), resolution)


def _margin(errors: float, for_few_steps: float, steps: int, other_steps: int) -> float:
    """In deviations of one step. Few steps tell little about the spread, as in Student's t."""
    return (errors + for_few_steps / (steps - 1)) * sqrt(1 / steps + 1 / other_steps)
