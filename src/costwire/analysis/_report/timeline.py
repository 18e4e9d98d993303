"""The timeline, as columns of numbers for the page to draw.

Besides the ops it has some of the host's other events, and a strip for each worker that gives the
cause of every instant. The strips are added to a copy of the trace, so that all are laid out alike.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from copy import copy, deepcopy
from functools import cached_property
from heapq import nlargest
from itertools import accumulate, compress, islice, takewhile
from typing import Any, NamedTuple, Union

from ..._notes import Note, counted
from ..._trace.events import UNCOUNTED
from ..._trace.file_labels import FileLabels
from ..._trace.intervals import Interval
from ..._trace.model import Activity, Kind, Op, Step, Trace, micros
from .._causes.evidence import evidence_in
from .._causes.findings import Finding
from .._causes.split import LEAST_SHARE, TraceSplit
from .._causes.subjects import Subject
from .._causes.table import CAUSES
from .._causes.totals import CauseTotals
from .._causes.workers import FRAMES, Cause
from .._schedule import TypicalStep
from .._timelines.lanes import Lanes, by_thread, extent, in_lanes, numbered_steps
from .ops import Nesting, OpFacts

MOST_FIRST_TRACES, MOST_FIRST_EVENTS = 20, 200_000
_MOST_EXAMPLES = 16

_Topic = Union[Cause, Subject]

MOST_EVENTS = 500_000  # in all timelines together
_MOST_STRIPS = 8
_STRIPS = "Where the time goes"  # stands in place of a device

# The host's events that are shown, with the cause whose colour each gets and what it is called.
_HOST_EVENTS: dict[Activity | None, tuple[Cause | None, str]] = {
    Activity.CALL: (None, "calling"),  # it lasts while its ops run, so it is not all dispatch
    **{
        activity: (cause, doing)
        for cause, row in CAUSES.items()
        for activity, doing in row.host_events.items()
    },
}


class _ExampleTrace(NamedTuple):
    time: float
    trace: Trace


class CausesAndTraces(CauseTotals):
    """It also keeps the first traces, those with long steps, and the best for each finding."""

    def __init__(self) -> None:
        super().__init__()
        self.traces = 0
        self.first: list[Trace] = []
        self.with_long_steps: list[Trace] = []
        self.examples: dict[_Topic, _ExampleTrace] = {}  # the trace with the most time for each
        self.files_of_steps: list[Sequence[str]] = []  # beside `first_steps`

    def add(self, trace: Trace) -> None:
        # The subjects of earlier traces are set aside, so that the work does not grow with them.
        causes_before, subjects = self.in_recording, self.subject_times
        self.subject_times = defaultdict(float)
        super().add(trace)
        of_trace, self.subject_times = self.subject_times, subjects
        for subject, time in of_trace.items():
            subjects[subject] += time
        if trace.has_start_times:
            causes = self.in_recording - causes_before
            least = LEAST_SHARE * sum(causes.values())
            times: list[tuple[_Topic, float]] = [*causes.items(), *of_trace.items()]
            examples = {
                topic: _ExampleTrace(time, trace) for topic, time in times if time >= least > 0
            }
            self._keep(1, [trace], [trace], examples, [trace.files] * len(trace.steps))

    def merge(self, other: CauseTotals) -> None:
        assert isinstance(other, CausesAndTraces)
        super().merge(other)
        self._keep(
            other.traces, other.first, other.with_long_steps, other.examples, other.files_of_steps
        )

    def example_of(self, finding: Finding) -> Trace | None:
        """The trace with the most time of the finding's subject, or else of its cause."""
        of_subject = (
            example
            for topic, example in self.examples.items()
            if isinstance(topic, Subject)
            and (topic.cause, topic.name) == (finding.cause, finding.subject)
        )
        of_cause = (example for topic, example in self.examples.items() if topic == finding.cause)
        found = next(of_subject, None) or next(of_cause, None)
        return found.trace if found else None

    def _keep(
        self,
        count: int,
        first: list[Trace],
        with_long_steps: list[Trace],
        examples: dict[_Topic, _ExampleTrace],
        files_of_steps: list[Sequence[str]],
    ) -> None:
        if len(self.first) == self.traces:  # none is left out so far
            traces = [*self.first, *first][:MOST_FIRST_TRACES]
            sizes = accumulate(len(trace.events) for trace in traces)
            self.first = traces[: len([*takewhile(MOST_FIRST_EVENTS.__ge__, sizes)]) or 1]
        self.traces += count
        long = {id(own.step) for own in self.long_steps}
        self.with_long_steps = [
            trace
            for trace in (*self.with_long_steps, *with_long_steps)
            if not long.isdisjoint(map(id, trace.steps))
        ]
        best = dict(self.examples)
        for topic, example in examples.items():
            best[topic] = max(best.get(topic, example), example, key=lambda own: own.time)
        self.examples = dict(nlargest(_MOST_EXAMPLES, best.items(), key=lambda own: own[1].time))
        self.files_of_steps += files_of_steps[: len(self.first_steps) - len(self.files_of_steps)]


class Drawn:
    """The traces that get a timeline. A step is told by its identity, as numbers can repeat."""

    def __init__(
        self, kept: CausesAndTraces, typical: TypicalStep, findings: Sequence[Finding]
    ) -> None:
        self.is_typical = bool(typical and kept.first and not kept.first[0].process)
        self.shown_first = typical.trace() if self.is_typical else next(iter(kept.first), None)
        self.examples = list(map(kept.example_of, findings))
        self._slow = {id(own.step) for own in kept.long_steps[: len(kept.slow_steps())]}
        with_slow = (t for t in kept.with_long_steps if any(map(self.is_slow, t.steps)))
        traces = dict.fromkeys([*kept.first, self.shown_first, *self.examples, *with_slow])
        self.traces = [trace for trace in traces if trace and trace.ops]
        self.count = kept.traces
        self._places = {id(s): place for place, t in enumerate(self.traces) for s in t.steps}
        all_files = [*kept.files_of_steps, *(trace.files for trace in self.traces)]
        labels, paths = FileLabels(), dict.fromkeys(files[0] for files in all_files if files)
        self._labels = {path: labels.of(path) for path in paths} if len(paths) > 1 else {}

    def is_slow(self, step: Step) -> bool:
        return id(step) in self._slow

    def place_of(self, step: Step) -> int | None:
        return self._places.get(id(step))

    def label(self, files: Sequence[str]) -> str | None:
        """What tells a trace's files from those of the others, if they differ."""
        label = self._labels.get(files[0]) if files else None
        return label and label + f" and {len(files) - 1:,} more" * (len(files) > 1)


def timelines_data(
    drawn: Drawn, critical: Set[int], findings: Sequence[Finding], nesting: Nesting, facts: OpFacts
) -> dict[str, Any] | None:
    """The `critical` events are of the trace that is shown first."""
    traces = drawn.traces
    if not traces:
        return None
    events = sum(len(trace.events) for trace in traces)

    def place_of(trace: Trace | None) -> int:
        return traces.index(trace) if trace and trace in traces else 0

    def timeline(trace: Trace) -> dict[str, Any]:
        own = len(trace.events) / events if events > MOST_EVENTS else 1
        drawing = _Drawing(trace, most_events=int(own * MOST_EVENTS))
        on_path = critical if trace is drawn.shown_first else set()
        columns = _timeline(drawing, on_path, findings, nesting, facts)
        return {"name": _name(drawn, trace), **columns}

    return {
        "traces": list(map(timeline, traces)),
        "first": place_of(drawn.shown_first),
        "of_findings": [place_of(trace or drawn.shown_first) for trace in drawn.examples],
        "notes": [_note_on_others(drawn)] if drawn.count > len(traces) else [],
    }


def _name(drawn: Drawn, trace: Trace) -> str:
    number = None if trace.process else trace.steps[0].number
    parts = [drawn.label(trace.files), None if number is None else f"step {number}"]
    name = ", ".join(filter(None, parts)) or f"trace {drawn.traces.index(trace) + 1}"
    return f"{name} (typical)" if drawn.is_typical and trace is drawn.shown_first else name


def _note_on_others(drawn: Drawn) -> Note:
    first = drawn.traces[0]
    noun = "profile" if first.process else "step"
    has_numbers = not first.process and first.steps[0].number is not None
    how = "write a report with --step" if has_numbers else "report on its file alone"
    return Note(
        f"The timeline has {len(drawn.traces):,} of the {counted(drawn.count, noun)}. "
        f"To see another, {how}."
    )


def _timeline(
    drawing: _Drawing,
    critical: Set[int],
    findings: Sequence[Finding],
    nesting: Nesting,
    facts: OpFacts,
) -> dict[str, Any]:
    """Times are microseconds on the clock that the commands use. A lane's events never overlap."""
    drawing.add_host_events({finding.subject for finding in findings})
    drawing.add_strips()
    drawing.drop_shortest(keep=critical)
    step_lanes, time = Lanes(), micros
    return {
        "start": time(drawing.shown[0]),
        "end": time(drawing.shown[1]),
        "labels": [drawing.label(index, facts) for index in drawing.labels],
        "tracks": drawing.tracks(critical),
        "steps": [
            (step_lanes.take(start, end), time(start), time(end), str(number))
            for start, end, number in numbered_steps(drawing.original)
        ],
        "findings": [drawing.labels_of(finding, nesting) for finding in findings],
        "notes": drawing.notes,
    }


class _Drawing:
    def __init__(self, trace: Trace, most_events: int) -> None:
        self.original, self.shown, self.most_events = trace, extent(trace), most_events
        self.trace = copy(trace)
        self.trace.ops, self.trace.threads = trace.ops[:], trace.threads[:]
        self.trace.events = deepcopy(trace.events)
        self.events = array("I", trace.events.counted())
        self.causes: dict[int, Cause | None] = {}  # of each op that is no op of the recording
        self.leading_threads: set[int] = set()
        self.notes: list[Note] = []

    @cached_property
    def labels(self) -> dict[int, int]:
        """The position of each op that is drawn. Read it only when all events are added."""
        return {
            op: n for n, op in enumerate(sorted({self.trace.events.ops[e] for e in self.events}))
        }

    def add_host_events(self, subjects: Set[str]) -> None:
        """A Python function is shown only if it is one of the `subjects`."""
        events, (first, last) = self.trace.events, self.shown
        for index, op in enumerate(self.trace.ops):
            is_wanted = op.activity not in FRAMES or op.subject in subjects
            if op.kind is Kind.RUNTIME and op.activity in _HOST_EVENTS and is_wanted:
                self.causes[index] = _HOST_EVENTS[op.activity][0]
        for event in events.with_ops(
            [index in self.causes for index in range(len(self.trace.ops))]
        ):
            self.leading_threads.add(events.threads[event])
            is_shown = max(events.starts[event], first) < min(events.end(event), last)
            if is_shown and events.steps[event] == UNCOUNTED:
                self.events.append(event)

    def add_strips(self) -> None:
        workers = iter(()) if self.original.lacks_events else TraceSplit(self.original).layers()
        for worker, layers in islice(workers, _MOST_STRIPS):
            self.trace.threads.append(worker.name or "CPU")
            for cause, _, times in layers:
                op = Op(cause.value, None, _STRIPS, Kind.RUNTIME, subject=cause.value)
                self._add(op, cause, len(self.trace.threads) - 1, times)
        if next(workers, None):
            self.notes.append(
                Note(f"Causes are drawn for the {_MOST_STRIPS} busiest devices only.")
            )

    def _add(self, op: Op, cause: Cause | None, thread: int, spans: Iterable[Interval]) -> None:
        trace, (first, last) = self.trace, self.shown
        self.causes[len(trace.ops)] = cause
        for start, end in spans:
            if max(start, first) < min(end, last):
                self.events.append(len(trace.events))
                trace.events.add(len(trace.ops), start, end - start, thread)
        trace.ops.append(op)

    def drop_shortest(self, keep: Set[int]) -> None:
        """The recorded ops and the added events each have the full allowance."""
        if len(self.events) <= self.most_events:
            return
        kept, events = set(keep), self.trace.events
        for is_added in (False, True):
            group = (e for e in self.events if (events.ops[e] in self.causes) is is_added)
            kept.update(nlargest(self.most_events, group, key=events.durations.__getitem__))
        if dropped := len(self.events) - len(kept):
            self.events = array("I", filter(kept.__contains__, self.events))
            text = f"Left out {counted(dropped, 'short event')}; "
            self.notes.append(Note(f"{text}costwire convert --to trace keeps every op."))

    def label(self, index: int, facts: OpFacts) -> dict[str, Any]:
        """What the events of one op, or of one activity, have in common."""
        op = self.trace.ops[index]
        label: dict[str, Any]
        if index in self.causes:
            doing = _HOST_EVENTS[op.activity][1] if op.activity else None
            label = {"name": op.subject, "doing": doing, "cause": self.causes[index]}
            label["source_line"] = op.source_line
        else:
            label = {"op": facts.id(op.name), "kind": op.kind, "type": op.type}
            label["bytes"] = op.copied_bytes
            if op.kind is Kind.KERNEL:
                label["kernel"] = facts.kernel_id(op.name, op.kernel)
        return {key: value for key, value in label.items() if value is not None}

    def labels_of(self, finding: Finding, nesting: Nesting) -> list[int]:
        """The events of a finding's subject, those that they wait for, and its cause's instants."""
        ops, flags = self.trace.ops, evidence_in(self.trace, finding)
        names = {op.name for op in compress(ops, flags) if finding.cause == Cause.INPUT}
        awaited = {other for name in names for other, _ in nesting.awaited_by(name)}
        flags = [is_evidence or op.name in awaited for op, is_evidence in zip(ops, flags)]
        for index, cause in self.causes.items():
            flags[index] |= ops[index].device == _STRIPS and cause == finding.cause
        return [label for index, label in self.labels.items() if flags[index]]

    def tracks(self, critical: Set[int]) -> list[dict[str, Any]]:
        """The strips come first. On each host, the threads that drive the steps lead."""
        trace = self.trace
        threads = by_thread(trace, self.events)
        devices = dict.fromkeys([_STRIPS, *(device for device, _, _ in threads)])
        places = {device: place for place, device in enumerate(devices)}
        leading = self.leading_threads
        threads.sort(key=lambda t: (places[t[0]], trace.events.threads[t[2][0]] not in leading))
        return [
            {"device": device, "thread": name, "lanes": self._lanes(events, critical)}
            for device, name, events in threads
        ]

    def _lanes(self, events: Iterable[int], critical: Set[int]) -> list[dict[str, list[float]]]:
        lanes: dict[int, dict[str, list[float]]] = {}
        for lane, start, end, event in in_lanes(self.trace, events, self.shown, may_nest=False):
            if lane not in lanes:
                lanes[lane] = {"starts": [], "durations": [], "labels": [], "critical": []}
            columns = lanes[lane]
            if event in critical:
                columns["critical"].append(len(columns["starts"]))
            columns["starts"].append(micros(start))
            columns["durations"].append(micros(end - start))
            columns["labels"].append(self.labels[self.trace.events.ops[event]])
        return list(lanes.values())
