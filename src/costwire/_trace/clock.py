"""Finding the wall time of a trace in which some start times are on another clock."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from typing import NamedTuple

from .._notes import loss
from .columns import added, shifted
from .model import DAY_US, PS_PER_US, Trace

LONGEST_US = 30 * DAY_US  # a longer duration is really a date, from an unset start time
LONGEST_PS = LONGEST_US * PS_PER_US
DATES_US = range(10**15, 4 * 10**15)  # the years 2001 to 2096

_LONGEST_SPAN_US = 32 * DAY_US  # a column of picoseconds holds 106 days
_SLICE = 1 << 13

IMPOSSIBLE_DURATION = loss("Left out {} with a negative duration or one over 30 days.", "record")
_OTHER_CLOCK = loss(
    "The wall time leaves out {} on another clock, over a day from the rest.", "record"
)


class _ClockRange(NamedTuple):
    """The time that some executions cover, if they seem to be on one clock."""

    start: int
    end: int
    executions: int

    def joined(self, other: _ClockRange) -> _ClockRange:
        start, end = min(self.start, other.start), max(self.end, other.end)
        return _ClockRange(start, end, self.executions + other.executions)


class WallClock:
    """Finds the span of a trace, leaving out executions that are on another clock.

    It takes times in the recording's own unit, as a date in picoseconds does not fit a column.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace = trace
        self._ticks_per_us = PS_PER_US // trace.resolution
        self._day = DAY_US * self._ticks_per_us
        self._by_day: dict[int, list[int]] = {}

    def observe(self, start: int, duration: int, executions: int = 1) -> None:
        day, end = start // self._day, start + duration
        span = self._by_day.get(day) or self._by_day.setdefault(day, [start, end, 0])
        if start < span[0]:
            span[0] = start
        if end > span[1]:
            span[1] = end
        span[2] += executions

    def observe_all(self, starts: array[int], durations: array[int]) -> None:
        first = min(starts)
        if first // self._day == max(starts) // self._day:
            self.observe(first, max(added(starts, durations)) - first, len(starts))
        else:
            for start, duration in zip(starts, durations):
                self.observe(start, duration)

    def settle(self, events: int) -> int:
        """Set the trace's start and span, and return that start in the recording's unit.

        The starts of the first `events` events become picoseconds from the trace's start. Those on
        another clock are moved so that they begin with the trace, and start within it.
        """
        trace, spans = self._trace, self._clocks()
        origin, end, executions = max(spans, key=self._credibility, default=_ClockRange(0, 0, 0))
        starts, unit = trace.events.starts, trace.resolution
        if len(spans) > 1:
            trace.notes[_OTHER_CLOCK] = sum(s.executions for s in spans) - executions
            firsts = [span.start for span in spans]
            offsets = (s - firsts[bisect_right(firsts, s) - 1] for s in starts[:events])
            starts[:events] = array("q", (min(at, end - origin) * unit for at in offsets))
        else:
            shift_times(starts, range(events), origin, unit)
        trace.start_ps, trace.span = origin * unit, (end - origin) * unit
        return origin

    def _clocks(self) -> list[_ClockRange]:
        joined: list[_ClockRange] = []
        longest = _LONGEST_SPAN_US * self._ticks_per_us
        for span in sorted(_ClockRange(*span) for span in self._by_day.values()):
            is_near = joined and span.start - joined[-1].end <= self._day
            if is_near and span.end - joined[-1].start <= longest:
                joined[-1] = joined[-1].joined(span)
            else:
                joined.append(span)
        return joined

    def _credibility(self, span: _ClockRange) -> tuple[bool, int, bool]:
        # A clock with real dates beats one with more records, unless it has only a single record.
        is_dated = span.start // self._ticks_per_us in DATES_US
        return is_dated and span.executions > 1, span.executions, is_dated


def shift_times(times: array[int], rows: range, origin: int, unit: int = 1) -> None:
    """Make these rows count from `origin`. It works in slices, to avoid copying the column."""
    for first in range(rows.start, rows.stop, _SLICE):
        part = slice(first, min(first + _SLICE, rows.stop))
        if unit == 1:
            times[part] = shifted(times[part], -origin)
        else:
            times[part] = array("q", [(time - origin) * unit for time in times[part]])
