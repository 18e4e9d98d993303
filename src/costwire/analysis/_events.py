"""`events`: one row for each execution of an op, with none counted twice."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Container, Iterable, Iterator
from functools import partial
from heapq import merge
from operator import itemgetter
from typing import TYPE_CHECKING, Any, NamedTuple

from .._collect.collect import AnalysisInputs, collect
from .._notes import Note, with_counts
from .._trace.events import OUTSIDE_STEPS, UNCOUNTED
from .._trace.intervals import Timetable
from .._trace.model import Trace, micros
from .._trace.nesting import in_order, parts_of
from .._trace.ops import Kind, Op
from .._trace.requirements import START_TIMES
from ._common.selection import Selection, default_kinds
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from ._causes.findings import Finding

_LAUNCH_AND_KERNEL = Note(
    "A GPU op has a launch row on the host and a kernel row on the GPU; sum one kind at a time.",
)


@frozen
class Event(Row):
    """One execution of an op."""

    name: str
    type: str | None
    device: str
    thread: str | None
    kind: str
    step: int | None
    start_us: float  # after the start of the recording
    duration_us: float
    self_us: float
    kernel: str | None
    source_line: str | None


@frozen
class Events(Result):
    events: tuple[Event, ...]  # by start
    notes: tuple[Note, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return Event, self.events


class EventStream(NamedTuple):
    """Like `Events`, but each row is made on demand, as a tuple of the fields of `Event`."""

    rows: Iterator[tuple[Any, ...]]
    length: int
    notes: tuple[Note, ...]


def events(
    source: AnalysisInputs,
    *,
    kind: str | None = None,
    name: str | None = None,
    device: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
    finding: Finding | None = None,
) -> Events:
    """List every execution once, in order of its start. The filters are those of `ops`.

    Without a `kind`, it lists kernels, copies, launches and CPU ops. With a `finding` of `why` for
    the same source, it lists the events that the finding is about.
    """
    stream = stream_events(
        source,
        kind=kind,
        name=name,
        device=device,
        step=step,
        tag=tag,
        step_function=step_function,
        executor=executor,
        finding=finding,
    )
    return Events(tuple(Event(*row) for row in stream.rows), stream.notes)


def stream_events(
    source: AnalysisInputs,
    *,
    kind: str | None,
    name: str | None,
    device: str | None,
    step: int | None,
    tag: str | None,
    step_function: str | None,
    executor: Executor | None,
    finding: Finding | None = None,
) -> EventStream:
    selection = Selection(kind=kind, name=name, device=device)
    makers = [partial(_EventLists, selection, finding)]
    requirements = selection.added_to(
        START_TIMES._replace(causes=bool(finding), step_function=step_function)
    )
    collected = collect(source, requirements, makers, step, tag, executor)
    lists = collected[_EventLists].lists
    chosen, notes = selection.chosen(collected[_EventLists].ops)
    if selection.kind:
        notes += selection.kinds(chosen, is_measured=True)[1]
    elif not finding and {Kind.LAUNCH, Kind.KERNEL} <= {op.kind for op in chosen}:
        notes.append(_LAUNCH_AND_KERNEL)
    start_ps = min(listing.start_ps for listing in lists)
    by_start = merge(*(listing.rows(start_ps) for listing in lists), key=itemgetter(0))
    return EventStream(
        map(itemgetter(1), by_start),
        sum(len(listing.starts) for listing in lists),
        (*collected.notes, *notes, *with_counts(collected[_EventLists].notes)),
    )


class _EventList:
    """The chosen events of one trace, in columns that are sorted by start."""

    def __init__(self, trace: Trace, ops: list[Op], chosen: array[int]) -> None:
        self.start_ps, self.ops = trace.start_ps, ops
        self.threads = [thread.name for thread in trace.threads]
        self.step_numbers = {index: step.number for index, step in enumerate(trace.steps)}
        events = trace.events
        order, no_ranks = array("I"), dict.fromkeys(range(len(trace.ops)), 0)
        for keys in in_order(parts_of(events, chosen, no_ranks)):
            order.extend([key[-1] for key in keys])

        def ordered(column: array[int]) -> array[int]:
            return array(column.typecode, map(column.__getitem__, order))

        self.starts, self.durations = ordered(events.starts), ordered(events.durations)
        self.self_times = ordered(events.self_times) if events.can_nest else self.durations
        self.op_indexes, self.thread_indexes = ordered(events.ops), ordered(events.threads)
        self.steps = ordered(events.steps)
        if UNCOUNTED in self.steps:
            self._assign_steps(trace)

    def _assign_steps(self, trace: Trace) -> None:
        """Runtime events that a finding is about have no step. Each gets the one it starts in."""
        steps = Timetable((*span, i) for i, step in enumerate(trace.steps) for span in step.windows)
        for row, start in enumerate(self.starts):
            if self.steps[row] == UNCOUNTED:
                step = steps.at(start)
                self.steps[row] = OUTSIDE_STEPS if step is None else step

    def rows(self, zero_ps: int) -> Iterator[tuple[int, tuple[Any, ...]]]:
        """Yield (start in picoseconds, row), with starts counted from `zero_ps`."""
        shift = self.start_ps - zero_ps
        times = zip(self.starts, self.durations, self.self_times)
        indexes = zip(self.op_indexes, self.thread_indexes, self.steps)
        for (start, duration, self_time), (op_index, thread, step) in zip(times, indexes):
            op, start, number = self.ops[op_index], shift + start, self.step_numbers.get(step)
            place = op.device, self.threads[thread] or None, op.kind.value, number
            in_us = micros(start), micros(duration), micros(self_time)
            yield start, (op.name, op.type, *place, *in_us, op.kernel, op.source_path)


class _EventLists:
    """A collector that keeps the chosen events of every trace, at about 36 bytes each."""

    def __init__(self, selection: Selection, finding: Finding | None) -> None:
        self._selection, self._finding = selection, finding
        self.lists: list[_EventList] = []
        self.ops: dict[Op, Op] = {}  # so that the traces of many steps share equal ops
        self.notes: Counter[Note] = Counter()

    def add(self, trace: Trace) -> None:
        selection, column = self._selection, trace.events.ops
        ops = [self.ops.setdefault(op, op) for op in trace.ops]
        kinds: Container[str] = default_kinds({op.kind for op in trace.ops})
        candidates: Iterable[int] = trace.events.counted()
        if self._finding:
            from ._causes.findings import events_of  # slow to import, and rarely needed
            from ._timelines.lanes import extent

            ops = [op._replace(name=op.subject) if op.kind is Kind.RUNTIME else op for op in ops]
            kinds, candidates = list(Kind), ()
            if trace.has_start_times:
                candidates = events_of(self._finding, trace, extent(trace))
        kinds = (selection.kind,) if selection.kind else kinds
        is_chosen = [op.kind in kinds and selection.has_op(op) for op in ops]
        chosen = array("I", (event for event in candidates if is_chosen[column[event]]))
        self.lists.append(_EventList(trace, ops, chosen))
        self.notes.update(trace.notes)

    def merge(self, other: _EventLists) -> None:
        self.lists += other.lists
        self.ops.update(other.ops)
        self.notes.update(other.notes)
