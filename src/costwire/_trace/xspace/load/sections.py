"""Sorting the events that are read into sections, with times on the whole profile's clock."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, compress, count, islice, repeat
from operator import attrgetter, lt
from statistics import median_high
from typing import Any

from ....protos import XLine
from ...call_tree import ShortCalls
from ...clock import DATES_US, IMPOSSIBLE_DURATION, LONGEST_PS
from ...columns import added, fit_seven_bytes, picked, shifted
from ...events import (
    NO_ID,
    Events,
    EventType,
    Role,
    Section,
    ShortFrames,
    Thread,
)
from ...model import DAY_US, PS_PER_NS, Trace
from .batches import Batch
from .classifier import NO_START
from .lines import Line
from .plane import KEPT_STEP, Plane

Roles = tuple[Role, ...]

HOST_START = "host start"  # a column of stats, for ops whose start is by their device's clock

_DAY_NS = DAY_US * 1000
_EVENTS_FOR_SKEW = 100

_STEP_STATS = ("group_id", "correlation_id", KEPT_STEP)
_AMOUNTS = ("bytes_allocated", "bytes_reserved", "bytes_available", "peak_bytes_in_use")
_AMOUNTS_AND_SIZES = (*_AMOUNTS, "allocation_bytes", "requested_bytes")
# The stats that each role needs as columns.
_STATS = {
    Role.OP: (*_STEP_STATS, "run_id", "_p", "id"),
    Role.RUNTIME: (*_STEP_STATS, "id"),
    Role.MARK: ("step_num", "group_id"),
    Role.MODULE: ("_ct", "_c", "run_id"),
    Role.MEMORY: (*_AMOUNTS_AND_SIZES, "addr"),
    Role.OP_END: ("_c",),
    Role.LAUNCH: ("correlation_id",),
    Role.PRODUCER: ("_pt", "_p"),
    Role.CONSUMER: ("_ct", "_c"),
    Role.RUN_ID: ("run_id", "device_ordinal"),
}
_ZERO_IF_ABSENT = {KEPT_STEP, "_pt", "_ct", *_AMOUNTS_AND_SIZES}  # the others are `NO_ID`


class ThreadSections:
    """The sections of one thread. Each has a separate table until the pass `join_sections`."""

    def __init__(self, trace: Trace, thread: Thread, line_start: int) -> None:
        self._trace, self._thread, self._line_start = trace, thread, line_start
        self.sections: dict[Roles, Section] = {}
        self.short_events = 0  # of the runtime, which were left out for being too short
        # What follows from a type is worked out once, as a batch can have thousands of types.
        self._types: set[EventType] = set()
        self._stat_names: set[str] = set()
        self._has_notes = self._has_short_types = False
        # While a batch is sorted, its rows go into these lists: by their roles, or for short calls
        # by their type. Each type has one list for its long events, and one for its short ones.
        self._rows: defaultdict[Roles | EventType, list[int]] = defaultdict(list)
        self._if_long: dict[EventType, list[int]] = {}
        self._if_short: dict[EventType, list[int]] = {}
        self._stats: defaultdict[Roles, _StatColumns] = defaultdict(_StatColumns)

    def add(self, batch: Batch[EventType]) -> None:
        self._meet(distinct := set(batch.types))
        host_starts, starts, durations = self._times(batch, distinct)
        if self._thread.is_host:
            self._thread.first_start = min(self._thread.first_start, min(starts))
        types = _without_impossible_times(batch.types, starts, durations)
        if types is not batch.types:
            self._meet(distinct := set(types))
        if self._has_notes:
            self._trace.notes.update(event_type.note for event_type in types if event_type.note)
        if self._thread.short_frames and self._has_short_types:
            _keep_short_frames(self._thread.short_frames, types, batch.offsets, durations)
        for key, rows in self._sorted_rows(types, distinct, durations):
            its_starts, its_durations = picked(starts, rows), picked(durations, rows)
            if isinstance(key, EventType):
                if key not in (short_calls := self._thread.short_calls):
                    short_calls[key] = ShortCalls(array("q"), array("I"))
                short_calls[key].starts += array("q", its_starts)
                short_calls[key].durations += array("I", its_durations)
                continue
            if key not in self.sections:
                self.sections[key] = Section(Events(), self._thread, key)
            section, its_types = self.sections[key], picked(types, rows)
            self._stats[key].extend(section, batch, rows, its_types)
            if Role.OP in key and (HOST_START in section.stats or host_starts is not starts):
                if HOST_START not in section.stats:
                    section.stats[HOST_START] = section.starts
                section.stats[HOST_START] += _as_int64(picked(host_starts, rows))
            section.events.types += its_types
            section.events.starts += array("q", its_starts)
            section.events.durations += array("q", its_durations)
            section.rows = range(len(section.events))

    def _meet(self, types: set[EventType]) -> None:
        for each in types - self._types:
            self._types.add(each)
            self._stat_names.update(each.stats)
            self._has_notes |= bool(each.note)
            self._has_short_types |= bool(each.shortest)
            others = tuple(role for role in each.roles if role is not Role.RUNTIME)
            self._if_long[each] = self._rows[each.roles]
            self._if_short[each] = self._rows[
                each if each.keeps_short_calls and not others else others
            ]

    def _times(
        self, batch: Batch[EventType], distinct: set[EventType]
    ) -> tuple[Sequence[int], Sequence[int], Sequence[int]]:
        """The starts by the host's clock, and the starts and durations by the most exact clock."""
        line_start, skew = self._line_start, self._thread.skew
        starts = host_starts = _shifted(batch.offsets, line_start)
        durations: Sequence[int] = batch.durations
        stat_names = self._stat_names
        if skew is not None and "device_offset_ps" in stat_names:
            fallbacks = (offset - skew for offset in batch.offsets)
            offsets = _stat(batch, distinct, "device_offset_ps", fallbacks)
            starts = _shifted(offsets, line_start + skew)
        if "device_duration_ps" in stat_names:
            durations = _stat(batch, distinct, "device_duration_ps", durations)
        return host_starts, starts, durations

    def _sorted_rows(
        self, types: Sequence[EventType], distinct: set[EventType], durations: Sequence[int]
    ) -> Iterator[tuple[Roles | EventType, Sequence[int]]]:
        """Group a batch's rows as `_rows` does, and leave out the events without any role."""
        if not self._has_short_types and len(roles := {each.roles for each in distinct}) == 1:
            yield from ((key, range(len(types))) for key in roles if key)
            return
        if_long, if_short = self._if_long, self._if_short
        for row, event_type, duration in zip(count(), types, durations):
            (if_long if duration >= event_type.shortest else if_short)[event_type].append(row)
        if self._trace.facts.counts_runtime:
            self.short_events += sum(map(lt, durations, map(attrgetter("shortest"), types)))
        for key, rows in self._rows.items():
            if key and rows:
                yield key, rows
            rows.clear()


def _keep_short_frames(
    kept: ShortFrames, types: Sequence[EventType], offsets: Sequence[int], durations: Sequence[int]
) -> None:
    is_short = map(lt, durations, map(attrgetter("shortest"), types))
    if rows := [row for row in compress(count(), is_short) if durations[row] > 0]:
        its_types = picked(types, rows)
        kept.types.update(zip(its_types, its_types))
        times = (array("q", picked(column, rows)) for column in (offsets, durations))
        kept.batches.append((its_types, *times))


def _without_impossible_times(
    types: list[EventType], starts: Sequence[int], durations: Sequence[int]
) -> list[EventType]:
    """Give each event with an impossible time a type that has a note and no role."""
    if not _are_usual(starts) and (min(starts) < -LONGEST_PS or max(starts) > LONGEST_PS):
        left_out = EventType("", {}, note=NO_START)
        types = [t if abs(start) <= LONGEST_PS else left_out for t, start in zip(types, starts)]
    if not _are_usual(durations) and (min(durations) < 0 or max(durations) > LONGEST_PS):
        left_out = EventType("", {}, note=IMPOSSIBLE_DURATION)
        rows = zip(types, starts, durations)
        types = [
            t if 0 <= duration <= LONGEST_PS or abs(start) > LONGEST_PS else left_out
            for t, start, duration in rows
        ]
    return types


def _are_usual(times: Sequence[int]) -> bool:
    return isinstance(times, array) and fit_seven_bytes(times)


def _shifted(times: Sequence[int], shift: int) -> Sequence[int]:
    if not shift:
        return times
    if isinstance(times, array) and fit_seven_bytes(times) and abs(shift) <= LONGEST_PS:
        return shifted(times, shift)
    return [time + shift for time in times]  # these may not fit a column, and are left out later


class _StatColumns:
    """Fills in the stats of one section.

    A value is the sum of what the event's type holds and what the batch's column holds.
    """

    def __init__(self) -> None:
        self._types: set[EventType] = set()
        self._in_types: dict[str, dict[EventType, int]] = {}  # only the values that are not 0

    def extend(
        self,
        section: Section,
        batch: Batch[EventType],
        rows: Sequence[int],
        types: Sequence[EventType],
    ) -> None:
        """`types` has those of the rows."""
        needed = {name for role in section.roles for name in _STATS.get(role, ())}
        if needed and (new := set(types) - self._types):
            self._types |= new
            for name in needed:
                self._add_types(section, name, new)
        for name, in_types in self._in_types.items():
            values = batch.numbers(name, rows)
            if in_types:
                values = added(values, array("q", list(map(in_types.get, types, repeat(0)))))
            section.stats[name] += values

    def _add_types(self, section: Section, name: str, new: set[EventType]) -> None:
        default = 0 if name in _ZERO_IF_ABSENT else NO_ID
        if name not in self._in_types:
            if not any(name in each.stats for each in new):
                return
            section.stats[name] = array("q", [default]) * len(section)
            self._in_types[name], new = {}, self._types
        values = ((each, _signed(each.stats.get(name, default))) for each in new)
        self._in_types[name].update(pair for pair in values if pair[1])


def _stat(
    batch: Batch[EventType], distinct: Iterable[EventType], name: str, fallbacks: Iterable[Any]
) -> Sequence[Any]:
    """A numeric stat's value for each event. One without the stat gets its item of `fallbacks`."""
    numbers = batch.numbers(name)
    if {event_type.stats.get(name) for event_type in distinct} == {0}:
        return numbers
    rows = zip(batch.types, numbers, fallbacks)
    return [t.stats[name] + number if name in t.stats else other for t, number, other in rows]


def _signed(value: int) -> int:
    """An id can be stored as a signed or an unsigned number. This makes the two equal."""
    return (value + 2**63) % 2**64 - 2**63


def _as_int64(values: Sequence[int]) -> array[int]:
    try:
        return array("q", values)
    except OverflowError:
        return array("q", map(_signed, values))


def profile_start_ns(line_stamps: Iterable[int], planes: Iterable[Plane]) -> int:
    """The date that relative timestamps count from, or 0 if the profile has no date."""
    on_lines = _dates_among(line_stamps)
    declared = _dates_among(plane.stats.get("profile_start_time", 0) for plane in planes)
    usual = median_high(on_lines or declared or [0])
    return min((date for date in declared + on_lines if abs(date - usual) <= _DAY_NS), default=0)


def _dates_among(stamps_ns: Iterable[int]) -> list[int]:
    return [stamp for stamp in stamps_ns if stamp // 1000 in DATES_US]


def line_start_ps(line: XLine, start_ns: int) -> int:
    """How long after the profile's start a line starts. It is 0 for a line on another clock."""
    stamp = line.timestamp_ns
    since_start = stamp - start_ns if stamp // 1000 in DATES_US else stamp
    return since_start * PS_PER_NS if abs(since_start) <= _DAY_NS else 0


def device_clock_skew(data: bytes, plane: Plane, lines: Iterable[Line]) -> int | None:
    """How far a TPU's clock is behind the host's, or None if the plane has no such clock.

    By the host's clock, a TPU's ops can seem to be inside each other. So their starts are the
    device's offsets plus this skew, which is the median over the first events of each line.
    """
    if not plane.has_stat("device_offset_ps"):
        return None
    reader = plane.reader(lambda event: EventType("", plane.describe(event)[1]))

    def skews(line: Line) -> Iterator[int | None]:
        for batch in reader.read(data, line, only_start=True):
            on_device = _stat(batch, set(batch.types), "device_offset_ps", repeat(None))
            for host_offset, device_offset in zip(batch.offsets, on_device):
                yield None if device_offset is None else host_offset - device_offset

    first = chain.from_iterable(islice(skews(line), _EVENTS_FOR_SKEW) for line in lines)
    known = [skew for skew in first if skew is not None]
    return median_high(known) if known else None
