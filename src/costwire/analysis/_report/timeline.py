"""The report's timelines: which traces get one, and each as columns of numbers for the page.

Besides the ops, a timeline has some of the host's other events. It also has a *strip* for each
worker, which gives the cause of every instant.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Set
from heapq import nlargest
from itertools import accumulate, chain, compress, count, groupby, islice, repeat
from operator import itemgetter, lt, sub
from typing import Any, NamedTuple, Union

from ..._notes import FileLabels, Note, counted
from ..._trace.events import UNCOUNTED
from ..._trace.intervals import Spans, TimeSet
from ..._trace.model import Step, Trace, micros
from ..._trace.ops import Kind
from ..._trace.vocabulary.activities import Activity
from .._causes.explanations import CAUSES
from .._causes.findings import Finding, evidence_in, names_in
from .._causes.subjects import LEAST_SHARE, Subject
from .._causes.totals import CauseTotals, TraceSplit
from .._causes.workers import Cause
from .._schedule import TypicalStep
from .._timelines.lanes import by_thread, extent, slices_of, steps_in_lanes
from .ops import Nesting, OpFacts

MOST_FIRST_TRACES, MOST_FIRST_EVENTS = 20, 200_000
_MOST_EXAMPLES = 16

_Topic = Union[Cause, Subject]

MOST_EVENTS = 500_000  # in all timelines together
_MOST_STRIPS = 8
_STRIPS = "Where the time goes"  # the heading of the strips, where other tracks have a device

# The host's activities that are drawn. Each has the cause that colours it, and its caption.
_HOST_EVENTS: dict[Activity | None, tuple[Cause | None, str]] = {
    Activity.CALL: (None, "calling"),  # no colour, as a call lasts while its ops run
    **{
        activity: (cause, doing)
        for cause, row in CAUSES.items()
        for activity, doing in row.host_events.items()
    },
}


class _ExampleTrace(NamedTuple):
    """A trace, and the time that one cause or subject has in it."""

    time: float
    trace: Trace


class CausesAndTraces(CauseTotals):
    """Totals by cause that also keep a few traces to draw.

    They are the first traces, those with long steps, and the best example of each possible finding.
    """

    names_folders = False

    def __init__(self) -> None:
        super().__init__()
        self.traces = 0
        self.first: list[Trace] = []
        self.with_long_steps: list[Trace] = []
        self.examples: dict[_Topic, _ExampleTrace] = {}  # the traces in which each takes longest
        self.files_of_steps: list[Sequence[str]] = []  # one entry for each of `first_steps`

    def add(self, trace: Trace) -> None:
        # This trace's subjects go into an empty table, as subtracting large tables is slow.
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
        """Return the trace in which the finding's subject, or else its cause, takes longest."""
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
        if len(self.first) == self.traces:  # every trace so far has been kept
            traces = [*self.first, *first][:MOST_FIRST_TRACES]
            sizes = accumulate(len(trace.events) for trace in traces)
            fitting = sum(size <= MOST_FIRST_EVENTS for size in sizes)
            self.first = traces[: max(fitting, 1)]
        self.traces += count
        long = {id(row.step) for row in self.long_steps}
        self.with_long_steps = [
            trace
            for trace in (*self.with_long_steps, *with_long_steps)
            if not long.isdisjoint(map(id, trace.steps))
        ]
        best = dict(self.examples)
        for topic, example in examples.items():
            if topic not in best or example.time > best[topic].time:
                best[topic] = example
        self.examples = dict(nlargest(_MOST_EXAMPLES, best.items(), key=lambda item: item[1].time))
        self.files_of_steps += files_of_steps[: len(self.first_steps) - len(self.files_of_steps)]


class Drawn:
    """The traces that get a timeline. Steps are found by identity, as their numbers can repeat."""

    def __init__(
        self, kept: CausesAndTraces, typical: TypicalStep, findings: Sequence[Finding]
    ) -> None:
        self.is_typical = bool(typical and kept.first and not kept.first[0].process)
        self.shown_first = typical.trace() if self.is_typical else next(iter(kept.first), None)
        self.examples = list(map(kept.example_of, findings))
        self._slow = {id(row.step) for row in kept.long_steps[: len(kept.slow_steps())]}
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
        """Name a trace's files, unless all traces start with the same file."""
        label = self._labels.get(files[0]) if files else None
        return f"{label} and {len(files) - 1:,} more" if label and len(files) > 1 else label


def timelines_data(
    drawn: Drawn, critical: Set[int], findings: Sequence[Finding], nesting: Nesting, facts: OpFacts
) -> dict[str, Any] | None:
    """`critical` has the events on the critical path of the trace that is shown first."""
    traces = drawn.traces
    if not traces:
        return None
    events = sum(len(trace.events) for trace in traces)
    subjects = {name for finding in findings for name in names_in(finding)}

    def place_of(trace: Trace | None) -> int:
        return traces.index(trace) if trace and trace in traces else 0

    def timeline(trace: Trace) -> dict[str, Any]:
        share = len(trace.events) / events if events > MOST_EVENTS else 1
        on_path = critical if trace is drawn.shown_first else set()
        drawing = _Drawing(trace, on_path, subjects)
        drawing.drop_shortest(most=int(share * MOST_EVENTS))
        return {"name": _name(drawn, trace), **drawing.data(findings, nesting, facts)}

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


class _StripPart(NamedTuple):
    """Times of one cause in a worker's strip. The parts of a strip do not overlap."""

    worker: int
    cause: Cause
    spans: Spans


_Slice = tuple[int, int, int, int, bool]  # lane, start, end, label, and whether it is critical


class _Drawing:
    """What one trace's timeline shows. Of Python's functions, it shows only the `subjects`."""

    def __init__(self, trace: Trace, critical: Set[int], subjects: Set[str]) -> None:
        self._trace, self._critical, self._shown = trace, critical, extent(trace)
        self._notes: list[Note] = []
        self._events = array("I", trace.events.counted())
        self._is_host_op = [
            op.kind is Kind.RUNTIME
            and op.activity in _HOST_EVENTS
            and (op.activity is not Activity.FRAME or op.subject in subjects)
            for op in trace.ops
        ]
        self._leading_threads: set[int] = set()
        self._add_host_events()
        self._workers: list[str] = []
        self._strip_parts: list[_StripPart] = []
        if not trace.lacks_events:
            self._add_strips()

    def _add_host_events(self) -> None:
        events, (first, last) = self._trace.events, self._shown
        for event in events.with_ops(self._is_host_op):
            self._leading_threads.add(events.threads[event])
            is_shown = max(events.starts[event], first) < min(events.end(event), last)
            if is_shown and events.steps[event] == UNCOUNTED:
                self._events.append(event)

    def _add_strips(self) -> None:
        workers, shown = TraceSplit(self._trace).intervals(), TimeSet.of_intervals([self._shown])
        for index, (worker, parts) in enumerate(islice(workers, _MOST_STRIPS)):
            self._workers.append(worker.name or "CPU")
            for cause, _, times in parts:
                spans = (times & shown).spans()
                take_time = bytes(map(lt, spans.starts, spans.ends))
                self._strip_parts.append(_StripPart(index, cause, spans.where(take_time)))
        if next(workers, None):
            text = f"Causes are drawn for the {_MOST_STRIPS} busiest devices only."
            self._notes.append(Note(text))

    def drop_shortest(self, most: int) -> None:
        """Keep the critical path, the `most` longest ops, and as many of everything else."""
        total = self._size()
        if total <= most:
            return
        events = self._trace.events
        of_ops, of_host = array("I"), array("I")
        for event in self._events:
            (of_host if self._is_host_op[events.ops[event]] else of_ops).append(event)
        is_kept = _are_largest(map(events.durations.__getitem__, of_ops), most)
        kept = {*self._critical, *compress(of_ops, is_kept)}
        # The host's events compete with the strips' spans, so they take their flags in this order.
        lengths = (map(sub, part.spans.ends, part.spans.starts) for part in self._strip_parts)
        is_kept = _are_largest(chain(map(events.durations.__getitem__, of_host), *lengths), most)
        kept.update(compress(of_host, is_kept))
        self._events = array("I", filter(kept.__contains__, self._events))
        for index, part in enumerate(self._strip_parts):
            flags = bytes(islice(is_kept, len(part.spans.starts)))
            self._strip_parts[index] = part._replace(spans=part.spans.where(flags))
        if dropped := total - self._size():
            text = f"Left out {counted(dropped, 'short event')}; "
            self._notes.append(Note(f"{text}costwire convert --to trace keeps every op."))

    def _size(self) -> int:
        return len(self._events) + sum(len(part.spans.starts) for part in self._strip_parts)

    def data(self, findings: Sequence[Finding], nesting: Nesting, facts: OpFacts) -> dict[str, Any]:
        """Return the page's data, with times in microseconds from the start of the trace.

        A slice refers to a label by its position. The ops' labels come first, and then the strips'.
        """
        ops = sorted({self._trace.events.ops[event] for event in self._events})
        op_labels = {op: label for label, op in enumerate(ops)}
        parts = [part for part in self._strip_parts if part.spans.starts]
        labelled_parts = dict(enumerate(parts, start=len(ops)))

        def labels_of(finding: Finding) -> list[int]:
            is_evidence = _evidence_and_awaited(self._trace, finding, nesting)
            labels = [label for op, label in op_labels.items() if is_evidence[op]]
            return labels + [n for n, part in labelled_parts.items() if part.cause == finding.cause]

        return {
            "start": micros(self._shown[0]),
            "end": micros(self._shown[1]),
            "labels": [self._label(op, facts) for op in ops]
            + [{"name": part.cause.value, "cause": part.cause} for part in parts],
            "tracks": [*self._strips(labelled_parts), *self._tracks(op_labels)],
            "steps": [
                (lane, micros(start), micros(end), str(number))
                for lane, start, end, number in steps_in_lanes(self._trace)
            ],
            "findings": list(map(labels_of, findings)),
            "notes": self._notes,
        }

    def _label(self, index: int, facts: OpFacts) -> dict[str, Any]:
        """Describe what the events of one op have in common."""
        op = self._trace.ops[index]
        label: dict[str, Any]
        if self._is_host_op[index]:
            cause, doing = _HOST_EVENTS[op.activity]
            label = {"name": op.subject, "doing": doing, "cause": cause}
            label["source_line"] = op.source_line
        else:
            label = {"op": facts.id(op.name), "kind": op.kind, "type": op.type}
            label["bytes"] = op.copied_bytes
            if op.kind is Kind.KERNEL:
                label["kernel"] = facts.kernel_id(op.name, op.kernel)
        return {key: value for key, value in label.items() if value is not None}

    def _strips(self, parts: dict[int, _StripPart]) -> Iterator[dict[str, Any]]:
        for worker, name in sorted(enumerate(self._workers), key=itemgetter(1)):
            slices = sorted(
                (0, start, end, label, False)
                for label, part in parts.items()
                if part.worker == worker
                for start, end in part.spans
            )
            if slices:
                yield _track(_STRIPS, name, slices)

    def _tracks(self, op_labels: dict[int, int]) -> Iterator[dict[str, Any]]:
        """Yield a track for each thread. On a host, the threads with host events come first."""
        events, threads = self._trace.events, by_thread(self._trace, self._events)
        for device, of_device in groupby(threads, key=itemgetter(0)):
            for _, name, rows in sorted(of_device, key=lambda thread: self._follows(thread[2][0])):
                slices = (
                    (s.lane, s.start, s.end, op_labels[events.ops[s.event]], s.is_critical)
                    for s in slices_of(self._trace, rows, self._shown, self._critical)
                )
                yield _track(device, name, slices)

    def _follows(self, event: int) -> bool:
        return self._trace.events.threads[event] not in self._leading_threads


def _track(device: str, thread: str, slices: Iterable[_Slice]) -> dict[str, Any]:
    """Store slices as columns, lane by lane. A lane's slices never overlap."""
    lanes: defaultdict[int, list[_Slice]] = defaultdict(list)
    for each in slices:
        lanes[each[0]].append(each)
    return {"device": device, "thread": thread, "lanes": list(map(_columns, lanes.values()))}


def _columns(lane: Sequence[_Slice]) -> dict[str, list[float]]:
    starts, ends, labels, are_critical = (list(map(itemgetter(n), lane)) for n in range(1, 5))
    return {
        "starts": list(map(micros, starts)),
        "durations": list(map(micros, map(sub, ends, starts))),
        "labels": labels,
        "critical": list(compress(count(), are_critical)),
    }


def _evidence_and_awaited(trace: Trace, finding: Finding, nesting: Nesting) -> list[bool]:
    """Flag the ops of a finding's subject. If they wait for input, also flag what they wait for."""
    flags = evidence_in(trace, finding)
    if finding.cause != Cause.INPUT:
        return flags
    names = {op.name for op in compress(trace.ops, flags)}
    awaited = {other for name in names for other, _ in nesting.awaited_by(name)}
    return [is_evidence or op.name in awaited for op, is_evidence in zip(trace.ops, flags)]


def _are_largest(values: Iterable[int], most: int) -> Iterator[int]:
    """Yield 1 for each value that is among the `most` largest, or else 0. The first win a tie."""
    column = array("q", values)
    if len(column) <= most:
        return repeat(1)
    flags = bytearray(len(column))
    for position in sorted(range(len(column)), key=column.__getitem__, reverse=True)[:most]:
        flags[position] = 1
    return iter(flags)
