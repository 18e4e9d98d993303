"""One step of an `XSpace`, with just enough context to give the same answers as the whole.

The context is what else went on during the step, and a few events from other times. Those show
what the step alone cannot, such as that a device has kernels or that a function was called before.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import nsmallest
from itertools import chain, compress, count, islice
from typing import Any

from .. import decode, replace
from .._trace.events import Role, Thread, rows_of
from .._trace.fields import items
from .._trace.intervals import TimeSet, Timetable
from .._trace.model import Step, Trace
from .._trace.ops import Kind
from .._trace.requirements import START_TIMES
from .._trace.vocabulary import profiles
from .._trace.vocabulary.activities import COMPILING, Activity
from .._trace.xspace.build import build_trace
from .._trace.xspace.load.event_reader import EventReader
from .._trace.xspace.load.lines import Line
from .._trace.xspace.load.loader import PLANE_WITHOUT_LINES, find_lines, load_events, located_errors
from .._trace.xspace.load.plane import KEPT_STEP
from .._trace.xspace.load.sections import HOST_START, line_start_ps
from .._trace.xspace.passes.main_calls import versions_during
from .._trace.xspace.passes.memory import memory_times_for
from .._trace.xspace.passes.table import op_events
from ..protos import XEvent, XPlane, XSpace, XStat, XStatMetadata
from ..readers._provenance import KeptStep, Provenance, StepWindow, with_provenance
from ..readers._record import Entry
from ..wire import iter_fields

_REQUIREMENTS = START_TIMES._replace(causes=True, trimming=True)
_CONTEXT = -1  # in place of the index of a kept step


def trimmed_profile(
    entry: Entry, number: int, step_function: str | None
) -> tuple[XSpace | None, list[int]]:
    """Return the step, if the profile has it, and the numbers of its other steps."""
    entry = entry._replace(content=entry.encoded())
    requirements = _REQUIREMENTS.with_steps_of(step_function)
    lines = find_lines(entry)  # loading completes their headers, which is slow to do again
    trace = build_trace(load_events(entry, requirements, lines), requirements, None)
    others = [step.number for step in trace.steps if step.number not in (None, number)]
    if not any(step.number == number for step in trace.steps):
        return None, others
    trimmer = _Trimmer(trace, entry.content, number)
    provenance = Provenance(
        is_redacted=bool(trace.facts.provenance and trace.facts.provenance.is_redacted),
        whole_until_ns=0 if trace.lacks_events else None,
        steps=tuple(map(trimmer.kept_step, trimmer.steps)),
        start_ns=trace.facts.start_ns,
        had_other_steps=bool(others or trace.other_steps),
    )
    planes = _trimmed_planes(entry, lines, trimmer)
    texts: Any = {name: tuple(items(entry, name)) for name in ("errors", "warnings", "hostnames")}
    return with_provenance(XSpace(planes=planes, **texts), provenance), others


def _trimmed_planes(entry: Entry, lines: list[list[Line]], trimmer: _Trimmer) -> tuple[XPlane, ...]:
    with located_errors(entry):
        outlines = items(entry, "planes", PLANE_WITHOUT_LINES)
        return tuple(map(trimmer.plane, outlines, lines))


class _Trimmer:
    """Chooses the events to keep. Its times are on the trace's clock."""

    def __init__(self, trace: Trace, data: bytes, number: int) -> None:
        self._trace, self._data = trace, data
        events, late_ends = trace.events, trace.facts.late_ends
        chosen = [index for index, step in enumerate(trace.steps) if step.number == number]
        self.steps = [trace.steps[index] for index in chosen]
        self._timetable = Timetable((*w, n) for n, s in enumerate(self.steps) for w in s.windows)
        self._op_events = op_events(trace)
        self._ops_by_thread = trace.sections_by_thread(Role.OP)
        self._marks_by_thread = trace.sections_by_thread(Role.MARK)
        in_steps = list(compress(count(), map(set(chosen).__contains__, events.steps)))
        self._compiles = events.spans(list(trace.events_doing(*COMPILING)))
        self._first, self._last = self._span_of(in_steps)
        for event in late_ends.keys() & self._meanwhile():  # their `end:` events must be kept too
            self._first = min(self._first, events.starts[event])
            self._last = max(self._last, late_ends[event])
        meanwhile = self._meanwhile()
        self._hlo = self._hlo_for(meanwhile)
        self._memory_times = memory_times_for(trace, number)
        self._threads = {thread.position: thread for thread in trace.threads}

        # For each thread, by an event's start in the file: the index of its step, or `_CONTEXT`.
        self._fates: defaultdict[Thread, dict[int, int]] = defaultdict(dict)
        for event in chain(meanwhile, self._telling_ops(meanwhile), self._telling_calls()):
            self._keep(event, _CONTEXT)
        for event in trace.events_doing(Activity.DEVICE_WAIT):  # it may be an event at each end
            span, thread = events.span(event), trace.threads[events.threads[event]]
            if span[0] <= self._last and span[1] >= self._first:
                self._fates[thread].update(dict.fromkeys(span, _CONTEXT))
        # Ops come first in the table. Going backwards lets them win over events with equal starts.
        for event in reversed(in_steps):
            self._keep(event, chosen.index(events.steps[event]))

    def _keep(self, event: int, fate: int) -> None:
        events = self._trace.events
        thread, start = self._trace.threads[events.threads[event]], events.starts[event]
        for ops in self._ops_by_thread[thread]:
            if event in ops.rows and HOST_START in ops.stats:
                start = ops.stats[HOST_START][event - ops.rows.start]
        self._fates[thread][start] = fate

    def _span_of(self, in_steps: Iterable[int]) -> tuple[int, int]:
        """The time of the steps, of their ops, and of any compiling that overlaps those."""
        events = self._trace.events
        spans = [window for step in self.steps for window in step.windows]
        spans += events.spans([event for event in in_steps if event in self._op_events])
        first, last = min(spans)[0], max(end for _, end in spans)
        spans += (span for span in self._compiles if span[0] <= last and span[1] >= first)
        return min(spans)[0], max(end for _, end in spans)

    def _meanwhile(self) -> list[int]:
        """The ops' events that overlap the time which is kept."""
        events, first, last = self._trace.events, self._first, self._last
        rows = zip(self._op_events, events.starts, events.durations)
        return [event for event, start, duration in rows if first - duration <= start <= last]

    def _hlo_for(self, kept: Iterable[int]) -> set[bytes | None]:
        programs, types = self._trace.programs, self._trace.events.types
        needed = {types[event].program for event in kept}
        compiles = TimeSet.of(self._compiles)
        if compiles.length_within(self._first, self._last):  # the version before shows what changed
            needed.update(*versions_during(self._trace, self._first, self._last).values())
        if not any(programs.of_ops):  # then the plans of all compiled programs count
            needed.update(programs.with_hlo)
        return {programs.hlo_of(program) for program in needed if program} - {None}

    def _telling_ops(self, kept: list[int]) -> Iterator[int]:
        """Executions from other times, without which the kept ops would be read differently.

        There is one for each kind of work on each device, and one for each namesake of a kept op.
        """
        trace, programs = self._trace, self._trace.programs.of_ops
        an_event = dict(zip(trace.events.ops, self._op_events))
        kept_ops = {trace.events.ops[event] for event in kept}
        names = [op.program_and_name[1] if op.program_and_name else op.name for op in trace.ops]
        kept_names = {names[index] for index in kept_ops}
        shown: set[Hashable] = set()
        for index in [*kept_ops, *an_event]:
            op, name = trace.ops[index], names[index]
            facts: set[Hashable] = {(op.device, op.kind, op.activity)}
            if name in kept_names:
                facts.add((name, op.kind, programs[index] if index < len(programs) else None))
            if index not in kept_ops and not facts <= shown:
                yield an_event[index]
            shown |= facts

    def _telling_calls(self) -> Iterator[int]:
        """One Python call, and the first call of each function that is compiled again."""
        trace, events = self._trace, self._trace.events
        again = {
            trace.op_of(event).subject
            for event in trace.events_doing(Activity.RECOMPILE)
            if events.starts[event] <= self._last and events.end(event) >= self._first
        }
        calls = [e for e in trace.events_doing(Activity.CALL) if trace.op_of(e).subject in again]
        calls.sort(key=lambda call: events.starts[call], reverse=True)
        yield from {trace.op_of(event).subject: event for event in calls}.values()
        in_python = [op.kind is Kind.RUNTIME and op.source_line for op in trace.ops]
        yield from nsmallest(1, events.with_ops(in_python), key=lambda call: events.starts[call])

    def kept_step(self, step: Step) -> KeptStep:
        origin = self._trace.facts.origin
        windows = [
            StepWindow(start_ps=start + origin, end_ps=end + origin, device=device)
            for device, times in {**step.device_windows, "": step.windows}.items()
            for start, end in times
        ]
        return KeptStep(number=step.number or 0, wall_ps=step.wall or 0, windows=tuple(windows))

    def plane(self, plane: XPlane, all_lines: list[Line]) -> XPlane:
        names = plane.stat_metadata
        known = (id for id in names if names[id].name == KEPT_STEP)
        stat_id = next(chain(known, (id for id in count(1) if id not in names)))
        names = {**names, stat_id: XStatMetadata(id=stat_id, name=KEPT_STEP)}
        reader = EventReader((), {}, (), lambda event: True)
        kept = [tuple(self._events(plane, line, reader, stat_id)) for line in all_lines]
        events = list(chain(*kept))
        ids = {event.metadata_id for event in events}
        # An eager call counts as an op only if the plane has no name for its kernel.
        kept_names = (meta.name for id, meta in plane.event_metadata.items() if id in ids)
        kernels = {
            "{0}:{0}".format(name.removeprefix(profiles.EAGER_PREFIX)) for name in kept_names
        }
        # One name for each framework shows whether an annotation can be an op.
        for shows in (
            profiles.JAX_CALL.fullmatch,
            lambda name: name.startswith(profiles.TENSORFLOW_RUNS),
        ):
            ids.update(islice((i for i, m in plane.event_metadata.items() if shows(m.name)), 1))
        is_device = plane.name.startswith(profiles.DEVICE_PLANES)
        metadata = {
            id: meta
            for id, meta in plane.event_metadata.items()
            if id in ids
            or meta.name in kernels
            or (
                is_device and profiles.MODULE.fullmatch(meta.name)
            )  # it names the program of some ops
            or any(stat.bytes_value in self._hlo for stat in meta.stats)
        }
        holders: list[Any] = [plane, *events, *metadata.values()]
        used = {id for each in holders for s in each.stats for id in (s.metadata_id, s.ref_value)}
        lines = (
            replace(line.header, events=line_events)
            for line, line_events in zip(all_lines, kept)
            if line_events
        )
        return replace(
            plane,
            lines=tuple(lines),
            event_metadata=metadata,
            stat_metadata={id: meta for id, meta in names.items() if id in used},
        )

    def _events(
        self, plane: XPlane, line: Line, reader: EventReader[bool], stat_id: int
    ) -> Iterator[XEvent]:
        thread, first, last = self._threads.get(line.position), self._first, self._last
        fates = self._fates[thread] if thread else {}
        marks = self._marks_of(thread) if thread else set()
        is_device = plane.name.startswith(profiles.DEVICE_PLANES)
        has_ops = thread and self._ops_by_thread[thread]
        for start, event in self._candidates(line, reader, fates.keys() | self._memory_times):
            metadata = plane.event_metadata.get(event.metadata_id)
            name = metadata.name if metadata else ""
            overlap = min(start + event.duration_ps, last) - max(start, first)
            if name in (profiles.ALLOCATION, profiles.DEALLOCATION):
                fate = 0 if start in self._memory_times else None
            elif (name, start) in marks or (is_device and not has_ops):
                # Most of a neighbour's mark or module lies outside, even if the two overlap.
                fate = _CONTEXT if 2 * overlap >= min(event.duration_ps, last - first) else None
            elif (fate := fates.get(start)) is None and overlap >= 0 and not is_device:
                fate = _CONTEXT if (step := self._timetable.at(start)) is None else step
            if fate is not None:
                stats = [stat for stat in event.stats if stat.metadata_id != stat_id]
                if fate:
                    stats.append(XStat(metadata_id=stat_id, int64_value=fate))
                event = replace(event, stats=tuple(stats))
                skew = thread.skew if thread else None
                yield event if skew is None else _on_device_clock(event, plane, skew)

    def _candidates(
        self, line: Line, reader: EventReader[bool], wanted: set[int]
    ) -> Iterator[tuple[int, XEvent]]:
        """Decode only the events that overlap the step, or that have one of the `wanted` starts."""
        line.read_rest(self._data, line.first_event)
        shift = line_start_ps(line.header, self._trace.facts.start_ns) - self._trace.facts.origin
        first, last = self._first - shift, self._last - shift
        offsets = {start - shift for start in wanted}
        parts = (Line(self._data, *part) for part in self._bytes_to_search(line, sorted(wanted)))
        for batch in chain.from_iterable(reader.read(self._data, part) for part in parts):
            rows = zip(batch.offsets, batch.durations)
            flags = [first - length <= at <= last or at in offsets for at, length in rows]
            if not any(flags):
                continue
            fields = iter_fields(self._data, *batch.byte_range)
            for field in compress(filter(line.is_event, fields), flags):
                event = decode(XEvent, self._data[field.start : field.end])
                yield (event.offset_ps or 0) + shift, event

    def _bytes_to_search(self, line: Line, wanted: list[int]) -> Iterator[tuple[int, int]]:
        """The line's bytes, less the ranges whose events are all at times that are not kept."""
        thread, pos, origin = (
            self._threads.get(line.position),
            line.first_event,
            self._trace.facts.origin,
        )
        extents = thread.extents if thread else ()
        for (start, end), (first, last) in extents:
            has_wanted = bisect_left(wanted, first - origin) < bisect_right(wanted, last - origin)
            if not has_wanted and (last - origin < self._first or first - origin > self._last):
                if pos < start:
                    yield pos, start
                pos = end
        yield pos, line.end

    def _marks_of(self, thread: Thread) -> set[tuple[str, int]]:
        """The name and the start of each step mark."""
        events = self._trace.events
        marks = rows_of(self._marks_by_thread[thread])
        return {(events.types[mark].name, events.starts[mark]) for mark in marks}


def _on_device_clock(event: XEvent, plane: XPlane, skew: int) -> XEvent:
    """The skew is estimated from a line's first events, so it would differ once those are gone."""
    for stat in event.stats:
        metadata = plane.stat_metadata.get(stat.metadata_id)
        if metadata and metadata.name == "device_offset_ps":
            offset = (stat.int64_value or stat.uint64_value or 0) + skew
            return replace(event, offset_ps=offset) if abs(offset) < 2**63 else event
    return event
