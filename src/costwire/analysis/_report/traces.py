"""Choosing the traces that get a timeline, without keeping all of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from heapq import nlargest
from itertools import accumulate, takewhile
from typing import NamedTuple, Union

from ..._trace.file_labels import FileLabels
from ..._trace.model import Step, Trace
from .._causes.findings import Finding
from .._causes.split import LEAST_SHARE
from .._causes.subjects import Subject
from .._causes.totals import CauseTotals
from .._causes.workers import Cause
from .._typical_step import TypicalStep

MOST_FIRST_TRACES, MOST_FIRST_EVENTS = 20, 200_000
_MOST_EXAMPLES = 16

_Topic = Union[Cause, Subject]


class _Example(NamedTuple):
    time: float
    trace: Trace


class CausesAndTraces(CauseTotals):
    """It also keeps the first traces, those with long steps, and the best for each finding."""

    def __init__(self) -> None:
        super().__init__()
        self.traces = 0
        self.first: list[Trace] = []
        self.with_long_steps: list[Trace] = []
        self.examples: dict[_Topic, _Example] = {}  # the trace with the most time for each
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
            examples = {topic: _Example(time, trace) for topic, time in times if time >= least > 0}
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
        examples: dict[_Topic, _Example],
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
