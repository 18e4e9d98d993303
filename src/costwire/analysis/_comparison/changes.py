"""A figure on each side, and the range that the recordings allow for it."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf, isclose

from ..._trace.model import micros
from .._result import Row, frozen

_WORDS = {"us": ("slower", "faster"), "bytes": ("bigger", "smaller")}


@frozen
class Change(Row):
    """The mean time of a step or the highest peak on each side, in `unit`."""

    name: str
    unit: str  # "us" or "bytes"
    before: float | None
    after: float | None
    noise: float | None  # the change that chance would explain, where BEFORE's steps show that
    verdict: str  # slower, faster, bigger, smaller, added, removed, noise or same
    middle_growth: float | None = None  # with several runs, that between the sides' middle runs
    least: float | None = None  # the range of `after` that the recordings allow
    most: float | None = None  # None if they set no limit

    @property
    def growth(self) -> float | None:
        """The change as a share of `before`, such as 0.1 for 10% more."""
        return growth(self.before, self.after)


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
    """Times are given in picoseconds. `others` are as for `range_of`."""
    in_unit = micros if unit == "us" else round
    was, now, band = (
        None if value is None else in_unit(value) for value in (before, after, chance)
    )
    if was is None or now is None:
        return Change(name, unit, was, now, None, "added" if was is None else "removed")
    is_chance = band is not None and abs(now - was) <= band
    verdict = "same" if was == now else "noise" if is_chance else _WORDS[unit][now < was]
    no_change = [(1, 1)] if is_chance else []
    least, most = range_of(was, now, [*others, *no_change])
    return Change(name, unit, was, now, band, verdict, None, least, most)


def range_of(
    before: float, after: float, others: Iterable[tuple[float, float]]
) -> tuple[float, float | None]:
    """The least and the most for `after`, if `before` stays as it is.

    `others` has a (before, after) for each other reading. Only the ratio of each pair matters.
    """
    values = [after]
    for was, now in others:
        if was:
            values.append(before * now / was)
        else:  # any growth from 0 is without limit
            values.append(inf if now and (before or now == inf) else now or before)
    least, most = (after if isclose(v, after) else v for v in (min(values), max(values)))
    return least, None if most == inf else most
