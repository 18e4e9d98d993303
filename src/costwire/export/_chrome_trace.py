"""Traces as a timeline for Perfetto. docs/exports.md says what goes where."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache, cached_property
from tempfile import SpooledTemporaryFile
from typing import IO, NamedTuple

from ..analysis._executions import TooManyLinksError
from ..analysis._goal import TIMES
from ..analysis._model import DAY_PS, PS_PER_US, Content, Interval, Needs, Op, Trace
from ..analysis._reading import Source, gather_in_turn
from ..analysis._schedule import Schedule
from ..analysis._timeline import Lanes, Placed, extent, in_lanes, numbered_steps, owner_of, threads
from ..readers._wording import worded
from ._trace_events import TraceEvents, members

_TIMELINE = TIMES._replace(
    files="step stats or a profile",
    data="start times",
    contents=(Content.STEP_STATS, Content.PROFILE),
    needs=Needs.MEMORY | Needs.CONTEXT,
)
_KEPT_IN_MEMORY = 1 << 23
_FARTHEST_PS = 30 * DAY_PS
_LATEST_PS = 2**52 * PS_PER_US  # viewers hold microseconds in doubles

_MOVED = ("Moved {} in time, whose clock overlaps the one before or is far from it.", "trace")


def chrome_trace(source: Source, step: int | None, tag: str | None) -> tuple[IO[bytes], list[str]]:
    """Return the JSON in a temporary file for the caller to close, and the notes.

    It cannot go straight out, as a directory may yet turn out to hold something better.
    """
    with ExitStack() as on_failure:
        spool = on_failure.enter_context(SpooledTemporaryFile(_KEPT_IN_MEMORY))
        found = gather_in_turn(source, step, tag, _TIMELINE, lambda: _Writer(spool))
        notes = [*found.notes, *worded(found.collector.caveats)]
        found.collector.events.close(notes)
        spool.seek(0)
        on_failure.pop_all()
    return spool, notes


class _Writer:
    """Puts each trace on the output's clock. The first one replaces what the file held."""

    def __init__(self, spool: IO[bytes]) -> None:
        self.caveats: Counter[tuple[str, str]] = Counter()
        self._spool = spool
        self._origin = self._start = 0  # of the output, and of the first trace in it
        self._ends: dict[str, int] = {}  # of each file's last trace

    @cached_property
    def events(self) -> TraceEvents:
        self._spool.seek(0)
        self._spool.truncate()
        return TraceEvents(self._spool)

    def add(self, trace: Trace) -> bool:
        if not trace.steps or trace.steps[0].wall is None:
            return False
        file, shown = next(iter(trace.files), ""), extent(trace, with_context=True)
        shift = self._shift(trace, file, shown)
        suffix = "" if file == next(iter(self._ends)) else f" in {file}"
        self.caveats.update(trace.time_caveats)
        _Drawing(self.events, trace, shown, shift, suffix).draw(self._schedule(trace))
        return True

    def _shift(self, trace: Trace, file: str, shown: Interval) -> int:
        """Step stats keep their dates, as in TensorFlow's timeline. A profile starts at 0."""
        first, last = (trace.origin_ps + time * trace.tick_ps for time in shown)
        if not self._ends:
            keeps_date = trace.content is Content.STEP_STATS and 0 <= first < _LATEST_PS
            self._origin, self._start = (0, first) if keeps_date else (first, 0)
        start, earliest = first - self._origin, self._ends.get(file, 0)
        if start < earliest or abs(start - self._start) > _FARTHEST_PS:
            self.caveats[_MOVED] += 1
            start = max(earliest, self._start)
        self._ends[file] = start + last - first
        return start - shown[0] * trace.tick_ps

    def _schedule(self, trace: Trace) -> Schedule | None:
        graph = trace.read_graph(trace)
        try:
            return Schedule(graph, trace) if graph else None
        except TooManyLinksError as error:
            self.caveats[f"No arrows: {error}.", ""] = 1
            return None


class _Drawing(NamedTuple):
    """One trace's events."""

    events: TraceEvents
    trace: Trace
    shown: Interval
    shift: int  # in picoseconds
    suffix: str  # to the names of its processes

    def draw(self, schedule: Schedule | None) -> None:
        arrows = [(~call, kernel, "launch") for call, kernel in self.trace.launches]
        arrows += schedule.arrows() if schedule else ()
        ends = {event for source, target, _ in arrows for event in (source, target)}
        self._steps()
        # An arrow ends in the middle of a slice, so that it binds to no neighbour.
        middles = {
            event: (thread, (self._time(start) + self._time(end)) // 2)
            for thread, (_, start, end, event) in self._slices(schedule)
            if event in ends and end > start
        }
        for source, target, kind in arrows:
            if source in middles and target in middles:
                (thread, time), (other_thread, later) = middles[source], middles[target]
                if time < later and (thread != other_thread or kind != "dependency"):
                    self.events.arrow(kind, middles[source], middles[target])
        self._counters()

    def _slices(self, schedule: Schedule | None) -> Iterator[tuple[str, Placed]]:
        """Write each event, and yield it with its thread."""
        trace, describe = self.trace, cache(self._description)
        critical = schedule.events_on_path() if schedule else set()
        namesakes: Counter[tuple[str, str]] = Counter()
        for device, name, events in threads(trace, context_within=self.shown):
            namesakes[device, name] += 1
            for placed in in_lanes(trace, events, self.shown, may_nest=True):
                lane, start, end, event = placed
                thread = self._thread(
                    device or "device", name or "ops", lane, namesakes[device, name]
                )
                owner, index = owner_of(trace, event)
                description = describe(
                    owner.ops[owner.op_indexes[index]], owner is trace, event in critical
                )
                self.events.slice(description, thread, self._time(start), self._time(end))
                yield thread, placed

    def _description(self, op: Op, is_op: bool, is_critical: bool) -> str:
        if not is_op:
            return members(name=op.name, cat="runtime")
        inputs, outputs = self.trace.shapes.get(op.name, (None, None))
        facts = {
            "type": op.type,
            "made from": op.origin,
            "inputs": " ".join(inputs or ()),
            "outputs": " ".join(outputs or ()),
            "on critical path": is_critical,
        }
        return members(name=op.name, cat=op.kind.value, args={k: v for k, v in facts.items() if v})

    def _steps(self) -> None:
        lanes = Lanes()
        for start, end, number in numbered_steps(self.trace):
            thread = self._thread("Steps", "steps", lanes.take(start, end))
            description = members(name=f"step {number}", cat="step")
            self.events.slice(description, thread, self._time(start), self._time(end))

    def _counters(self) -> None:
        first, last = self.shown
        for allocator in self.trace.allocators:
            if allocator.times:
                name = members(name=allocator.name, pid=self.events.process(f"Memory{self.suffix}"))
                for time, level in zip(allocator.times, allocator.levels):
                    self.events.counter(
                        name, self._time(min(max(int(time), first), last)), int(level)
                    )

    def _thread(self, process: str, name: str, lane: int, namesake: int = 0) -> str:
        title = f"{name} ({lane + 1})" if lane else name
        return self.events.thread(process + self.suffix, title, (lane, namesake))

    def _time(self, ticks: int) -> int:
        return self.shift + ticks * self.trace.tick_ps
