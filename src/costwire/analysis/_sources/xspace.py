"""`XSpace` to the trace model. docs/ops.md gives the rules."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ...readers._record import Entry
from .._model import DAY_US, PS_PER_US, Content, Kind, Needs, Op, Shapes, Trace
from .clock import DATES_US, IMPOSSIBLE, LONGEST_US, WallClock
from .naming import BOOKKEEPING
from .nesting import subtract_nested
from .partial import groups, items
from .step_times import LEFT_OUT_BOOKKEEPING
from .xplane import (
    CLOCK_FIELDS,
    PLANE_FIELDS,
    XLA_LAUNCHERS,
    Plane,
    Program,
    Stats,
    is_eager_call,
    shapes_of,
)
from .xspace_context import Context
from .xspace_memory import MEMORY_EVENTS, MemoryEvents
from .xspace_steps import StepFinder, keep_only

_LONGEST_PS = LONGEST_US * PS_PER_US
_LONGEST_NOTE = 300
_EVENTS_FOR_SKEW = 100

_DERIVED = (
    "Left out {} such as name scopes and modules, whose time is that of the ops.",
    "device line",
)
_IDLE_DEVICES = ("No ops are recorded on {}.", "device plane")
_UNNAMED = ("Left out {} whose name is missing from the profile.", "event")
_UNPLACED = ("Left out {} with no start time, or one over 30 days from the rest.", "event")
_EAGER = ("The time of an eager call includes dispatch, as its kernel is not recorded apart.", "")
_XLA_CALLS = (
    "Left out calls of compiled functions, which wait for the XLA ops that are counted.",
    "",
)

_Line = tuple[Any, Iterable[Any]]  # an XLine, and its events


def profile_trace(entry: Entry, needs: Needs, only_step: int | None) -> Trace:
    builder = _Builder(needs, _start_ns(map(Plane, items(entry, "planes", CLOCK_FIELDS))))
    events = groups(entry, "planes.lines.events")
    # One at a time, as the names in a plane can take more room than its events.
    for plane in map(Plane, items(entry, "planes", PLANE_FIELDS)):
        lines = list(zip(plane.lines, events))
        if plane.name.startswith("/device:"):
            builder.add_device(plane, lines)
        else:
            builder.add_host(plane, lines)
    trace = builder.finish(only_step)
    for remark in chain(items(entry, "errors"), items(entry, "warnings")):
        note = (f"The profiler says: {remark[:_LONGEST_NOTE]}", "")
        trace.time_caveats[note] = trace.memory_caveats[note] = 1
    return trace


def _start_ns(planes: Iterable[Plane]) -> int:
    """The date from which lines with a relative timestamp count, as far as it is known."""
    declared: list[int] = []
    stamps: list[int] = []
    for plane in planes:
        declared.append(plane.stats.get("profile_start_time", 0))
        stamps += (line.timestamp_ns for line in plane.lines)
    dates = sorted(stamp for stamp in stamps if stamp // 1000 in DATES_US)
    if not dates:
        return 0
    usual = dates[len(dates) // 2]
    return int(min(date for date in declared + dates if abs(date - usual) <= DAY_US * 1000))


def _with_skew(plane: Plane, lines: Iterable[_Line]) -> tuple[list[_Line], int | None]:
    """Also return how far a TPU's own clock is behind the host's, going by the first events.

    Offsets are bent to fit the host's clock, until ops seem to be inside each other.
    """
    rejoined: list[_Line] = []
    skews = []
    for line, events in lines:
        rest = iter(events)
        first = list(islice(rest, _EVENTS_FOR_SKEW))
        rejoined.append((line, chain(first, rest)))
        for event in first:
            if (own := plane.describe(event)[1].get("device_offset_ps")) is not None:
                skews.append((event.offset_ps or 0) - own)
    return rejoined, sorted(skews)[len(skews) // 2] if skews else None


class _Builder:
    def __init__(self, needs: Needs, start_ns: int) -> None:
        self.trace = Trace(Content.PROFILE, tick_ps=1)
        self.needs, self.start_ns = needs, start_ns
        self.caveats = self.trace.time_caveats
        self.clock = WallClock(self.trace)
        self.steps, self.memory = StepFinder(), MemoryEvents(needs)
        self.context = Context() if Needs.CONTEXT in needs else None
        self.nesting_lines: list[range] = []
        self.index_of: dict[tuple[Op, Program | None], int] = {}
        self.first_shapes: dict[int, tuple[int, Shapes]] = {}

    def add_host(self, plane: Plane, lines: Iterable[_Line]) -> None:
        for line, events in lines:
            thread, first = len(self.trace.threads), self._begin(line)
            for start, duration, name, stats in self._timed(plane, line, events):
                if name in MEMORY_EVENTS:
                    if Needs.PEAKS in self.needs:
                        self.memory.add(name, start, stats)
                elif self.steps.see_host_event(plane.name, thread, start, duration, stats):
                    self.clock.observe(start, duration)
                elif (op := plane.host_op(name, stats)) and not self._waits_for_xla(plane, op):
                    self.caveats[_EAGER] += is_eager_call(name)
                    self._add(plane, op, start, duration, name, stats)
                elif self.context:
                    self.context.add(plane.name, thread, name, start, duration, stats)
            self.nesting_lines.append(range(first, len(self.trace.starts)))

    def add_device(self, plane: Plane, lines: Sequence[_Line]) -> None:
        has_streams = any(line.name.startswith("Stream #") for line, _ in lines)
        events_before = len(self.trace.starts)
        lines, skew = _with_skew(plane, lines)
        for line, events in lines:
            timed = self._timed(plane, line, events, skew)
            if line.name == "Steps":
                for start, duration, name, stats in timed:
                    self.clock.observe(start, duration)
                    self.steps.see_device_mark(plane.name, start, duration, name, stats)
            elif line.name.startswith("Stream #"):
                self._add_line(plane, line, timed, plane.stream_op)
            elif line.name in ("XLA Ops", "Sparse Core Ops") and not has_streams:
                self.nesting_lines.append(self._add_line(plane, line, timed, plane.xla_op))
            else:
                self.caveats[_DERIVED] += any(True for _ in events)
        self.caveats[_IDLE_DEVICES] += len(self.trace.starts) == events_before

    def finish(self, only_step: int | None) -> Trace:
        trace = self.trace
        trace.ops = self._final_ops()
        for index, (_, shapes) in sorted(self.first_shapes.items(), key=lambda item: item[1][0]):
            trace.shapes.setdefault(trace.ops[index].name, shapes)
        origin, wall = self.clock.settle()
        subtract_nested(trace, self.nesting_lines)
        trace.origin_ps += self.start_ns * 1000
        if self.context:
            self.context.fill_in(trace, origin, self.steps.correlations)
        if trace.ops:
            self.steps.fill_in(trace, origin, wall)
        if only_step is not None:
            keep_only(trace, only_step)
        self.memory.fill_in(trace, origin, is_one_step=only_step is not None)
        return trace

    def _timed(
        self, plane: Plane, line: Any, events: Iterable[Any], skew: int | None = None
    ) -> Iterator[tuple[int, int, str, Stats]]:
        stamp = line.timestamp_ns
        since_start = stamp - self.start_ns if stamp // 1000 in DATES_US else stamp
        # A line on a clock of its own keeps its durations, and begins with the profile.
        line_start = since_start * 1000 if abs(since_start) <= DAY_US * 1000 else 0
        for event in events:
            name, stats = plane.describe(event)
            start = line_start + (event.offset_ps or 0)
            if skew is not None and "device_offset_ps" in stats:
                start = line_start + stats["device_offset_ps"] + skew
            duration = stats.get("device_duration_ps", event.duration_ps)
            if name is None:
                self.caveats[_UNNAMED] += 1
            elif event.num_occurrences is not None or abs(start) > _LONGEST_PS:
                self.caveats[_UNPLACED] += 1
            elif not 0 <= duration <= _LONGEST_PS:
                self.caveats[IMPOSSIBLE] += 1
            else:
                yield start, duration, name, stats

    def _waits_for_xla(self, plane: Plane, op: Op) -> bool:
        waits = plane.runs_xla and (op.type or "").startswith(XLA_LAUNCHERS)
        self.caveats[_XLA_CALLS] += waits
        return waits

    def _begin(self, line: Any) -> int:
        self.trace.threads.append(line.display_name or line.name)
        return len(self.trace.starts)

    def _add_line(
        self,
        plane: Plane,
        line: Any,
        timed: Iterable[tuple[int, int, str, Stats]],
        op_of: Callable[[str, Stats], Op],
    ) -> range:
        first = self._begin(line)
        for start, duration, name, stats in timed:
            self._add(plane, op_of(name, stats), start, duration, name, stats)
        return range(first, len(self.trace.starts))

    def _add(
        self, plane: Plane, op: Op, start: int, duration: int, name: str, stats: Stats
    ) -> None:
        if op.name in BOOKKEEPING:
            self.caveats[LEFT_OUT_BOOKKEEPING] += 1
            return
        index = self.index_of.setdefault((op, plane.program(stats)), len(self.index_of))
        self.trace.add(index, start, duration, len(self.trace.threads) - 1)
        self.clock.observe(start, duration)
        self.steps.see_op(stats)
        if Needs.TENSORS in self.needs:
            known = self.first_shapes.get(index)
            if (not known or start < known[0]) and (shapes := shapes_of(name, stats)):
                self.first_shapes[index] = (start, shapes)

    def _final_ops(self) -> list[Op]:
        on_devices = {op.name for op, _ in self.index_of if op.kind is not Kind.CPU}
        programs: defaultdict[str, set[Program]] = defaultdict(set)
        for op, program in self.index_of:
            programs[op.name].update([program] if program else [])
        namesakes = Counter((name, program.name) for name in programs for program in programs[name])
        ops = []
        for op, program in self.index_of:
            if op.kind is Kind.CPU and op.name in on_devices and not program:
                op = op._replace(kind=Kind.LAUNCH)
            if program and len(programs[op.name]) > 1:  # every program has a fusion.1
                number = f"({program.id})" * (namesakes[op.name, program.name] > 1)
                op = op._replace(name=f"{program.name}{number}/{op.name}")
            ops.append(op)
        return ops
