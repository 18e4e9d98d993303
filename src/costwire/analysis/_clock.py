"""Wall time from start times that cannot all be trusted."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

DAY_US = 86_400 * 10**6
_PLAUSIBLE_STARTS = range(10**15, 4 * 10**15)  # the years 2001 to 2096


class Span(NamedTuple):
    start_us: int
    end_us: int
    executions: int

    def joined(self, other: Span) -> Span:
        start, end = min(self.start_us, other.start_us), max(self.end_us, other.end_us)
        return Span(start, end, self.executions + other.executions)


class WallClock:
    """Finds the span of a step, leaving out executions that are on another clock."""

    def __init__(self) -> None:
        self._by_day: dict[int, list[int]] = {}

    def observe(self, start_us: int, duration_us: int) -> None:
        end_us = start_us + duration_us
        span = self._by_day.setdefault(start_us // DAY_US, [start_us, end_us, 0])
        if start_us < span[0]:
            span[0] = start_us
        if end_us > span[1]:
            span[1] = end_us
        span[2] += 1

    def measure(self) -> tuple[int, int]:
        """Return the wall time and the number of executions left out of it."""
        spans = _join_close(Span(*span) for span in self._by_day.values())
        step = max(spans, key=_credibility, default=Span(0, 0, 0))
        return step.end_us - step.start_us, sum(span.executions for span in spans) - step.executions


def _join_close(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for span in sorted(spans):
        if joined and span.start_us - joined[-1].end_us <= DAY_US:
            joined[-1] = joined[-1].joined(span)
        else:
            joined.append(span)
    return joined


def _credibility(span: Span) -> tuple[bool, int, bool]:
    # Real dates beat a relative clock, however busy, unless they are one stray record.
    is_dated = span.start_us in _PLAUSIBLE_STARTS
    return is_dated and span.executions > 1, span.executions, is_dated
