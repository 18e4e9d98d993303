"""The ops, functions and input stages that hold the time of a cause."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ..._trace.call_tree import Frame, ThreadState
from ..._trace.intervals import Spans, TimeSet
from ..._trace.vocabulary.activities import STAGES, Activity
from ..._trace.vocabulary.ops import StagePath, stage_path
from .frames import (
    Claim,
    Culprit,
    Relation,
    claims_in,
    culprits_of,
    heaviest_frames,
    merged,
    on_driving_threads,
    path_of,
)
from .threads import OtherThreads
from .workers import Cause, CauseIntervals, Host, Worker

LEAST_SHARE = 0.1  # of the time, for a cause or a function to be a finding
LEAST_SHARE_OF_DISPATCH = 0.25  # short steps have some of it, and the profiler adds more
LEAST_SHARE_OF_CAUSE = 0.25  # for a subject to explain its cause
TIMES_THE_MEAN = 1.5  # for the device or process that loses the most to be named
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
    culprit: Culprit | None = None  # if the subject is a function


class Blamer:
    """Finds one worker's subjects. `window` is all the time that is being explained."""

    def __init__(self, worker: Worker, window: TimeSet) -> None:
        self._worker, self._window, self._trees = worker, window, worker.host.trees
        self._computing = worker.activities.times(Activity.COMPUTE)
        self._others = OtherThreads(self._trees, window, self._computing)

    def blames(self, part: CauseIntervals, least: float) -> Iterator[Blame]:
        """A function with less than `least` time leaves it to its caller."""
        worker, (cause, activities, times) = self._worker, part
        for activity in activities:
            if activity is Activity.FRAME:
                yield from self._of_functions(times, least)
                continue
            named = (worker.host if activity is Activity.COMPUTE else worker).by_subject(activity)
            subjects = (Subject(cause, activity, name) for name, _ in named)
            overlaps = times.overlaps([spans for _, spans in named])
            found = [Blame(subject, *overlap) for subject, overlap in zip(subjects, overlaps)]
            if activity is Activity.CALLBACK:
                yield self._of_callbacks(found, times)
            elif activity is Activity.READ_BACK:
                yield self._of_read_backs(found, times, least)
            elif activity is Activity.COLLECTION:
                yield self._of_collections(found[0], times)
            else:
                yield from found
            if activity is Activity.INPUT_WAIT and (function := self._behind(activity, times)):
                yield _of_culprit(cause, function)

    def place_of(self, times: TimeSet, only_users: bool) -> Culprit:
        """The function in which the loop spends the most of `times`, or one without a name."""
        claims = on_driving_threads(self._trees, times, times.length / 2, only_users)
        if not claims or claims[0].time < LEAST_SHARE_OF_CAUSE * times.length:
            return Culprit()
        return next(culprits_of(claims, self._trees, self._window))

    def place_with_rival(self, times: TimeSet) -> Culprit:
        """For the host's side of calls and copies, which another thread can hold up."""
        place = self.place_of(times, only_users=True)
        if (times & self._worker.activities.times(Activity.COPY)).length * 2 >= times.length:
            return place
        return place._replace(other=self._others.competing(times))

    def _of_functions(self, times: TimeSet, least: float) -> Iterator[Blame]:
        claims = on_driving_threads(self._trees, times, least)
        for claim, culprit in zip(claims, culprits_of(claims, self._trees, self._window)):
            other = self._others.behind_claim(claim, times) if claim.time >= least else None
            if other and other.relation is Relation.COMPETING and self._waits_for_devices(claim):
                yield _of_rival(culprit._replace(other=other))
            else:
                yield _of_culprit(Cause.HOST, culprit._replace(other=other))
        if times.length - sum(claim.time for claim in claims) >= least and len(self._trees) > 1:
            untraced = times - self._trees[0].working - self._trees[0].blocked
            if rival := self._others.competing(untraced):
                yield _of_rival(Culprit(time=untraced.length, other=rival))

    def _waits_for_devices(self, claim: Claim) -> bool:
        """Such a frame has no work of its own that could explain its time."""
        frame = claim.innermost
        is_loops_call = claim.frame.is_loop or not claim.frame.is_users
        is_native = frame.state is ThreadState.NATIVE
        return is_loops_call and is_native and bool(self._computing.count_of(frame.spans))

    def _of_read_backs(self, found: list[Blame], times: TimeSet, least: float) -> Blame:
        """A read-back has several layers of events, so they all get one subject."""
        count = len(self._worker.host.times(Activity.READ_BACK) & self._window)
        subject = max(found, key=lambda blame: blame.time).subject
        if times.length < least:
            return Blame(subject, times.length, count)
        place = self.place_of(times, only_users=True)._replace(time=times.length)
        if rival := self._others.competing(times):
            return _of_rival(place._replace(other=rival, inside=subject.name))
        if place.name:
            subject = subject._replace(name=place.name, source_line=place.source_line)
        return Blame(subject, times.length, count, place)

    def _of_collections(self, blame: Blame, times: TimeSet) -> Blame:
        frames = heaviest_frames(self._trees, lambda f: f.op.activity is Activity.COLLECTION, times)
        count = self._window.count_of(self._worker.host.times(Activity.COLLECTION).spans())
        if not (frame := frames.get(blame.subject.name)):
            return blame
        named = [each for each in frame.chain() if each.is_users and not each.is_anonymous]
        name, line = (named[-1].name, named[-1].op.source_line or "") if named else ("", "")
        place = Culprit(name, line, blame.time, path=path_of(frame))
        return blame._replace(occurrences=count, culprit=place)

    def _of_callbacks(self, found: list[Blame], times: TimeSet) -> Blame:
        """A callback's op and its Python frames are the same calls, so they get one subject."""
        subject, _, calls, _ = max(found, key=lambda blame: blame.time)
        function = self._behind(Activity.CALLBACK, times)
        if not function or function.time < LEAST_SHARE_OF_CAUSE * times.length:
            return Blame(subject, times.length, calls)
        subject = subject._replace(name=function.name, source_line=function.source_line)
        return Blame(subject, times.length, calls, function)

    def _behind(self, activity: Activity, times: TimeSet) -> Culprit | None:
        """The function whose work is waited for. It runs inside the waits, or on another thread."""
        if not self._trees:
            return None
        named = self._worker.by_subject(activity)
        waits = TimeSet.of(*(spans for _, spans in named))
        least = LEAST_SHARE_OF_CAUSE * times.length

        def is_inside(frame: Frame) -> bool:
            return not frame.is_loop and waits.covers(frame.spans.starts[0], frame.spans.ends[0])

        claims = merged(
            claim
            for tree in self._trees
            if tree.is_driving or activity is Activity.CALLBACK
            for claim in claims_in(tree, times - tree.blocked, least, True, is_inside)
        )
        inside = next(culprits_of(claims, self._trees, self._window), None)
        if inside and 2 * inside.time >= times.length:
            return inside._replace(time=min(inside.time, times.length))
        found = filter(None, [inside, self._others.behind_waits(waits, times)])
        return max(found, key=lambda culprit: culprit.time, default=None)


def _of_culprit(cause: Cause, culprit: Culprit) -> Blame:
    subject = Subject(cause, Activity.FRAME, culprit.name, culprit.source_line)
    return Blame(subject, culprit.time, max(culprit.calls, 1), culprit)


def _of_rival(held_up: Culprit) -> Blame:
    """The subject is the function that has the interpreter, and not the one that waits for it."""
    assert held_up.other is not None
    return _of_culprit(Cause.HOST, held_up.other)._replace(time=held_up.time, culprit=held_up)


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
