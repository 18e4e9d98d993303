"""Each trace as a timeline that is ready to draw: tracks, steps, arrows and memory curves."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, NamedTuple, Protocol, TypeVar

from ..._collect.collect import AnalysisInputs, collect
from ..._notes import Note
from ..._trace.intervals import Interval
from ..._trace.model import DAY_PS, Trace
from ..._trace.ops import Kind, Shapes
from ..._trace.requirements import START_TIMES
from .._schedule import Schedule
from .executions import TooManyLinksError
from .lanes import Slice, by_thread, extent, slices_of, steps_in_lanes

_REQUIREMENTS = START_TIMES._replace(peaks=True, tensors=True, runtime_events=True)


class Track(NamedTuple):
    device: str
    thread: str
    slices: Iterator[Slice]


class Timeline(NamedTuple):
    """Times are in picoseconds after `start_ps`. The iterators can be used once."""

    file: str
    start_ps: int  # by the clock of the recording
    length: int
    is_whole_run: bool
    steps: list[tuple[int, int, int, int]]  # (lane, start, end, number)
    tracks: Iterator[Track]
    arrows: list[tuple[int, int, str]]  # (from event, to event, kind)
    curves: list[tuple[str, Iterator[tuple[int, int]]]]  # (allocator, (time, bytes))
    shapes: Mapping[str, Shapes]


class TimelineWriter(Protocol):
    def write(self, timeline: Timeline) -> None: ...


W = TypeVar("W", bound=TimelineWriter)


def write_timelines(
    source: AnalysisInputs,
    make_writer: Callable[[], W],
    step: int | None,
    tag: str | None,
    step_function: str | None,
) -> tuple[W, list[Note], Counter[Note]]:
    """Hand each trace's timeline to a writer as soon as the trace is read.

    If a later input has a better kind of content, a new writer starts again. Return the last
    writer, the notes on the inputs, and the counted notes on the traces.
    """
    requirements = _REQUIREMENTS.with_steps_of(step_function)
    collected = collect(
        source, requirements, [lambda: _Sink(make_writer())], step, tag, can_merge=False
    )
    sink = collected[_Sink]
    return sink.writer, collected.notes, sink.notes


class _Sink(Generic[W]):
    """A collector that passes timelines on to a writer."""

    def __init__(self, writer: W) -> None:
        self.writer = writer
        self.notes: Counter[Note] = Counter()

    def add(self, trace: Trace) -> None:
        self.notes.update(trace.notes)
        schedule = None
        try:
            if graph := trace.graph():
                schedule = Schedule(graph, trace)
        except TooManyLinksError as error:
            self.notes[Note(f"No arrows: {error}.")] = 1
        self.writer.write(_timeline(trace, schedule))


def _timeline(trace: Trace, schedule: Schedule | None) -> Timeline:
    is_runtime = [op.kind is Kind.RUNTIME for op in trace.ops]
    runtime = list(trace.events.with_ops(is_runtime))
    shown = first, last = _shown(trace, runtime)
    starts, durations = trace.events.starts, trace.events.durations
    events = [event for event in trace.events.counted() if not is_runtime[trace.events.ops[event]]]
    # Runtime events in the shown time are drawn even if they belong to another step.
    events += (e for e in runtime if starts[e] < last and starts[e] + durations[e] > first)

    def time(in_trace: float) -> int:
        return min(max(int(in_trace), first), last) - first

    critical, arrows = set[int](), [(call, kernel, "launch") for call, kernel in trace.launches]
    if schedule:
        critical = schedule.events_on_path()
        arrows += schedule.arrows()
    return Timeline(
        file=next(iter(trace.files), ""),
        start_ps=trace.start_ps + first,
        length=time(last),
        is_whole_run=bool(trace.process),
        steps=[(lane, time(start), time(end), n) for lane, start, end, n in steps_in_lanes(trace)],
        tracks=(
            Track(device, name, slices_of(trace, rows, shown, critical, may_nest=True, zero=first))
            for device, name, rows in by_thread(trace, events)
        ),
        arrows=arrows,
        curves=[
            (allocator.name, zip(map(time, allocator.times), map(int, allocator.levels)))
            for allocator in trace.memory.allocators
            if allocator.times
        ],
        shapes=trace.shapes,
    )


def _shown(trace: Trace, runtime: list[int]) -> Interval:
    """Return the time to draw. For a whole run, it covers the runtime and the allocators too."""
    times = list(extent(trace))
    if trace.process and not trace.other_steps:
        starts, durations = trace.events.starts, trace.events.durations
        times.append(min((starts[event] for event in runtime), default=times[0]))
        times.append(max((starts[event] + durations[event] for event in runtime), default=times[0]))
        ends = (int(allocator.times[i]) for allocator in trace.memory.allocators for i in (0, -1))
        times += (time for time in ends if abs(time) <= trace.span + DAY_PS)
    return min(times), max(times)
