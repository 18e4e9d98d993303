"""The ops, functions and input stages that hold the time of a cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..._trace.intervals import Spans, TimeSet
from ..._trace.vocabulary.activities import STAGES, Activity
from ..._trace.vocabulary.ops import StagePath, stage_path
from .frames import Culprit, behind_waits, on_driving_threads
from .workers import Cause, CauseIntervals, Host, Worker

LEAST_SHARE = 0.1  # of the time, for a cause or a function to be a finding
LEAST_SHARE_OF_CAUSE = 0.25  # for a subject to explain its cause
MOST_FINDINGS = 3  # of functions, for one cause
MOST_STAGES = 200


class Subject(NamedTuple):
    cause: Cause
    activity: Activity | None  # None for a device that is done with a step before the others
    name: str
    source_line: str = ""


class Blame(NamedTuple):
    """The time that one subject holds."""

    subject: Subject
    time: int
    occurrences: int
    culprit: Culprit | None = None  # if the subject is one of the user's functions


def blames(worker: Worker, part: CauseIntervals, least: float) -> Iterator[Blame]:
    """Find a part's subjects. A function with less than `least` time leaves it to its caller."""
    host, (cause, activities, times) = worker.host, part
    for activity in activities:
        if activity is Activity.FRAME:
            for culprit in on_driving_threads(host, times, least):
                yield _of_culprit(cause, culprit)
            continue
        named = (host if activity is Activity.COMPUTE else worker).by_subject(activity)
        found = [Blame(Subject(cause, activity, n), *overlap(times, spans)) for n, spans in named]
        behind = None
        if activity in (Activity.INPUT_WAIT, Activity.CALLBACK) and host.frames:
            behind = behind_waits(host, times, TimeSet.of(*(spans for _, spans in named)))
        if activity is Activity.CALLBACK:
            yield _of_callbacks(found, behind, times.length)
        else:
            yield from found
            if behind:
                yield _of_culprit(cause, behind)


def _of_callbacks(found: list[Blame], function: Culprit | None, time: int) -> Blame:
    """A callback's op and its Python frames are the same calls, so they get one subject."""
    subject, _, calls, _ = max(found, key=lambda blame: blame.time)
    if not function or function.time < LEAST_SHARE_OF_CAUSE * time:
        return Blame(subject, time, calls)
    subject = subject._replace(name=function.name, source_line=function.source_line)
    return Blame(subject, time, calls, function)


def _of_culprit(cause: Cause, culprit: Culprit) -> Blame:
    subject = Subject(cause, Activity.FRAME, culprit.name, culprit.source_line)
    return Blame(subject, culprit.time, culprit.calls, culprit)


def overlap(times: TimeSet, spans: Spans) -> tuple[int, int]:
    """How much of the spans' time is within `times`, and how many spans have some there."""
    lengths = times.lengths_within(spans)
    return sum(lengths), len(lengths) - lengths.count(0)


class Pipeline:
    """The input stages of one host as a tree. Its root, the empty path, stands for the model."""

    def __init__(self, host: Host) -> None:
        spans: defaultdict[StagePath, list[Spans]] = defaultdict(list)
        for subject, calls in host.by_subject(*STAGES):
            spans[stage_path(subject)].append(calls)
        self._times = {path: TimeSet.of(*calls) for path, calls in spans.items()}
        longest = sorted(self._times, key=lambda path: (-self._times[path].length, path))
        self._children: defaultdict[StagePath, set[StagePath]] = defaultdict(set)
        for path in longest[:MOST_STAGES]:
            for depth in range(len(path)):
                self._children[path[:depth]].add(path[: depth + 1])
        # A call that began before the profile has no event. But a stage without background threads
        # must have been running whenever its input was.
        buffered = {stage_path(subject) for subject, _ in host.by_subject(Activity.BUFFERED_STAGE)}
        for path in sorted(self._children.keys() - buffered - {()}, key=len, reverse=True):
            inputs = (self._times[child].spans() for child in self._children[path])
            self._times[path] = TimeSet.of(*spans.get(path, ()), *inputs)

    def self_times(self, waiting: TimeSet, path: StagePath = ()) -> Iterator[tuple[StagePath, int]]:
        """Give each instant of waiting to the deepest stage that ran along with all above it."""
        overlaps = {child: waiting & self._times[child] for child in self._children.get(path, ())}
        # If two children run together, one may be inside the other. So the shorter goes first.
        for child in sorted(overlaps, key=lambda child: (overlaps[child].length, child)):
            yield from self.self_times(waiting & overlaps[child], child)
            waiting -= overlaps[child]
        if path:
            yield path, waiting.length
