"""`calls`: what each thread of a program called, and for how long the devices were idle then."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from .._collect.collect import AnalysisInputs, collect
from .._notes import Note, warnings_first, with_counts
from .._trace.call_tree import CallTree, Frame, FrameKind, ThreadState
from .._trace.intervals import Spans, TimeSet
from .._trace.model import Trace, micros
from .._trace.requirements import CALLS
from ._causes.workers import find_workers
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

_NO_PYTHON = Note(
    "No Python calls are recorded, so this shows only annotations and compiled calls. Record with "
    "python_tracer_level=1 in the profiler's options to see more."
)
_IDLE_IS_UNKNOWN = Note("The devices' work is not fully recorded, so their idle time is unknown.")


@frozen
class CallFrame(Row):
    """All calls of one function from one chain of callers."""

    name: str
    source_line: str | None
    depth: int  # its caller is the nearest frame above it whose depth is one less
    calls: int
    total_us: float
    self_us: float  # the total, less that of its callees
    idle_us: float | None  # the part of the total in which no device worked
    kind: str  # as in `FrameKind`
    waiting_us: float  # the part of the total in which it waited for another thread or process
    thread: str


@frozen
class ThreadCalls(Row):
    name: str
    runs_the_loop: bool
    frames: tuple[CallFrame, ...]  # each before its callees, and the longest callee first


@frozen
class Calls(Result):
    recording_us: float
    idle_us: float | None
    threads: tuple[ThreadCalls, ...]  # those that run the loop first, and then the busiest
    notes: tuple[Note, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return CallFrame, (frame for thread in self.threads for frame in thread.frames)


def calls(
    source: AnalysisInputs,
    *,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
) -> Calls:
    """Give each thread's tree of Python calls, annotations and compiled calls."""
    requirements = CALLS.with_steps_of(step_function)
    collected = collect(source, requirements, (CallTotals,), step, tag, executor)
    totals = collected[CallTotals]
    return calls_result(totals, [*with_counts(totals.notes), *collected.notes])


def calls_result(totals: CallTotals, input_notes: Iterable[Note] = ()) -> Calls:
    notes = list(input_notes)
    if not totals.has_python:
        notes.append(_NO_PYTHON)
    if not totals.knows_idle:
        notes.append(_IDLE_IS_UNKNOWN)
    threads = [thread.result(name, totals.knows_idle) for name, thread in totals.threads.items()]
    return Calls(
        recording_us=micros(totals.recording),
        idle_us=micros(totals.idle) if totals.knows_idle else None,
        threads=tuple(sorted(threads, key=lambda t: (not t.runs_the_loop, -busy_time(t)))),
        notes=tuple(warnings_first(notes)),
    )


def busy_time(thread: ThreadCalls) -> float:
    in_code = sum(frame.self_us for frame in thread.frames if frame.kind != FrameKind.WRAPPER)
    return in_code - waiting_time(thread)


def waiting_time(thread: ThreadCalls) -> float:
    return sum(frame.waiting_us for frame in thread.frames if not frame.depth)


class _FrameKey(NamedTuple):
    """Says which frame this is, so that equal frames of several recordings can be added up."""

    caller: int  # the index of the caller's key, or -1
    name: str
    source_line: str | None
    kind: FrameKind


class _Figures:
    __slots__ = ("calls", "idle", "is_blocked", "total")

    def __init__(self) -> None:
        self.calls = self.total = self.idle = 0
        self.is_blocked = False


class _ThreadTotals:
    def __init__(self, is_driving: bool) -> None:
        self.is_driving, self.has_all_frames = is_driving, True
        self._indexes: dict[_FrameKey, int] = {}  # a frame comes after its caller
        self._figures: list[_Figures] = []

    def add(self, tree: CallTree, window: TimeSet, idle: TimeSet) -> None:
        self.has_all_frames &= tree.has_all_frames
        indexes: dict[Frame | None, int] = {None: -1}
        # The devices' work during each frame. It shrinks on the way down, mostly to nothing.
        busy: dict[Frame | None, TimeSet] = {None: window - idle}
        for frame in tree.walk(indexes.__contains__):
            spans, figures = frame.spans, _Figures()
            if window.covers(spans.starts[0], spans.ends[-1]):  # as is usual, and far quicker
                figures.calls, figures.total = len(spans.starts), spans.total
            else:
                figures.total, figures.calls = window.overlap(spans)
            if figures.calls:
                busy[frame], time_at_work = _during(busy[frame.caller], spans)
                figures.idle = figures.total - time_at_work
                figures.is_blocked = frame.state is ThreadState.BLOCKED
                key = _FrameKey(indexes[frame.caller], frame.name, frame.op.source_line, frame.kind)
                indexes[frame] = self._add(key, figures)

    def merge(self, other: _ThreadTotals) -> None:
        self.has_all_frames &= other.has_all_frames
        indexes = {-1: -1}
        for key, index in other._indexes.items():
            moved = key._replace(caller=indexes[key.caller])
            indexes[index] = self._add(moved, other._figures[index])

    def _add(self, key: _FrameKey, more: _Figures) -> int:
        index = self._indexes.setdefault(key, len(self._figures))
        if index == len(self._figures):
            self._figures.append(more)
        else:
            figures = self._figures[index]
            figures.calls += more.calls
            figures.total += more.total
            figures.idle += more.idle
        return index

    def result(self, name: str, knows_idle: bool) -> ThreadCalls:
        return ThreadCalls(name, self.is_driving, tuple(self._rows(name, knows_idle)))

    def _rows(self, thread: str, knows_idle: bool) -> Iterator[CallFrame]:
        keys, figures = list(self._indexes), self._figures
        callees: dict[int, list[int]] = {index: [] for index in range(-1, len(keys))}
        in_callees, waiting = Counter[int](), Counter[int]()
        for index in reversed(range(len(keys))):
            caller = keys[index].caller
            if figures[index].is_blocked:
                waiting[index] = figures[index].total
            callees[caller].append(index)
            in_callees[caller] += figures[index].total
            waiting[caller] += waiting[index]

        def longest_last(caller: int, depth: int) -> list[tuple[int, int]]:
            return [(i, depth) for i in sorted(callees[caller], key=lambda i: figures[i].total)]

        stack = longest_last(-1, 0)
        while stack:
            index, depth = stack.pop()
            (_, name, source_line, kind), total = keys[index], figures[index].total
            yield CallFrame(
                name,
                source_line,
                depth,
                figures[index].calls,
                micros(total),
                micros(max(total - in_callees[index], 0)),
                micros(figures[index].idle) if knows_idle else None,
                kind.value,
                micros(min(waiting[index], total)),
                thread,
            )
            stack += longest_last(index, depth + 1)


def _during(times: TimeSet, calls: Spans) -> tuple[TimeSet, int]:
    """The part of `times` in the calls, and its length in each call, added up."""
    if not times:
        return times, 0
    in_calls = TimeSet.of(calls)
    shared = times & in_calls
    are_apart = len(in_calls) == len(calls.starts)
    return shared, shared.length if are_apart else shared.overlap(calls)[0]


class CallTotals:
    """A collector. Threads of several recordings are added up if they get the same name."""

    names_folders = True  # false if the names go into a file that may be passed on

    def __init__(self) -> None:
        self.threads: dict[str, _ThreadTotals] = {}
        self.recording = self.idle = 0  # the mean over a run's processes
        self.has_python, self.knows_idle = False, True
        self.notes: Counter[Note] = Counter()

    def add(self, trace: Trace) -> None:
        in_steps = TimeSet.of_intervals(window for step in trace.steps for window in step.windows)
        workers = find_workers(trace, in_steps)
        hosts = sorted(
            {tree.host for tree in trace.whole_call_trees} | trace.recordings.keys()
        ) or [""]
        for host in hosts:
            recording = trace.recordings.get(host)
            window = TimeSet.of_intervals([recording]) if recording else in_steps
            busy = (worker.working.spans() for worker in workers if worker.host.name == host)
            idle = window - TimeSet.of(*busy)
            self.recording += window.length // len(hosts)
            self.idle += idle.length // len(hosts)
            self._add_threads(trace, host, window, idle)
        self.has_python |= "python tracer" in trace.libraries
        self.knows_idle &= not (trace.lacks_work or trace.lacks_events)
        self.notes.update(trace.notes)

    def _add_threads(self, trace: Trace, host: str, window: TimeSet, idle: TimeSet) -> None:
        repeats: Counter[str] = Counter()
        process = trace.folders.get(host, host) if self.names_folders else host
        for tree in trace.whole_call_trees:
            if tree.host == host and any(window.count_of(f.spans) for f in tree.callees[None]):
                name = _thread_name(tree, process)
                repeats[name] += 1
                name += f" #{repeats[name]}" if repeats[name] > 1 else ""
                thread = self.threads.setdefault(name, _ThreadTotals(tree.is_driving))
                thread.add(tree, window, idle)

    def merge(self, other: CallTotals) -> None:
        for name, thread in other.threads.items():
            self.threads.setdefault(name, _ThreadTotals(thread.is_driving)).merge(thread)
        self.recording += other.recording
        self.idle += other.idle
        self.has_python |= other.has_python
        self.knows_idle &= other.knows_idle
        self.notes.update(other.notes)


def _thread_name(tree: CallTree, process: str) -> str:
    """Python's threads all have the same name in a profile, so add what this one runs."""
    name = tree.thread_name or "thread"
    if tree.is_driving:
        name += " (the loop)"
    else:
        frames = tree.walk(lambda frame: frame.kind is FrameKind.WRAPPER or frame.is_anonymous)
        named = (f for f in frames if f.kind is not FrameKind.WRAPPER and not f.is_anonymous)
        first = max(named, key=lambda f: f.time_within(tree.working), default=None)
        name += f" ({first.name})" if first else ""
    return f"{process}: {name}" if process else name
