"""What the other threads do while the loop stalls.

A profile does not record who holds a lock, fills a queue, completes a future or has the
interpreter. Two signs serve for them all. A thread whose calls end just as the stalls do is what
the loop waits for. A thread that runs Python all through the stalls competes for the interpreter.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from heapq import nlargest

from ..._trace.call_tree import CallTree, Frame, FrameKind, ThreadState, times_of
from ..._trace.intervals import Interval, TimeSet, length
from ..._trace.model import PS_PER_US
from .frames import Claim, Culprit, Relation, claims_in, culprits_of, merged

_MOST_STALLS = 100  # only the longest are compared with the other threads
_FEWEST_STALLS = 3  # without a recorded wait, fewer could end together by chance
_LEAST_SHARE = 0.25  # of the stalls, for a function to be named in place of its caller
_ALL_THE_WHILE = 0.8
# A thread that wants the interpreter gets it after Python's switch interval of 5 ms.
_SHORTEST_SWITCH, _LONGEST_SWITCH = 4000 * PS_PER_US, 6000 * PS_PER_US
_LONGEST_WAKING = 1000 * PS_PER_US


class OtherThreads:
    """`window` is all the time that is being explained, and `computing` when the devices work."""

    def __init__(self, trees: Sequence[CallTree], window: TimeSet, computing: TimeSet) -> None:
        self._trees, self._window, self._computing = trees, window, computing

    def behind_claim(self, claim: Claim, times: TimeSet) -> Culprit | None:
        """The function that holds up a frame during `times`."""
        tree, frame = claim.tree, claim.innermost
        others = [other for other in self._trees if other is not tree]
        if not others or frame.state is ThreadState.ASLEEP:
            return None
        if claim.is_blocked:
            waits = tree.blocked & times_of([claim.frame])
            return self._awaited(others, waits, times & waits, is_recorded=True)
        stalls = (times & times_of([frame])) - times_of(tree.callees[frame])
        return self._awaited(others, stalls, stalls, is_recorded=False) or self.competing(stalls)

    def behind_waits(self, waits: TimeSet, times: TimeSet) -> Culprit | None:
        """The function that works for the loop's recorded waits."""
        others = [tree for tree in self._trees if not tree.is_driving]
        found = self._awaited(others, waits, times, is_recorded=True)
        return found or self._in_python_during(times, Relation.AWAITED)

    def competing(self, times: TimeSet) -> Culprit | None:
        """The function that has the interpreter during `times`, if those look like waits for it."""
        if all(tree.is_driving for tree in self._trees):
            return None
        stalls = times - times.no_longer_than(_SHORTEST_SWITCH)
        if 2 * stalls.length < times.length:
            return None
        return self._in_python_during(stalls, Relation.COMPETING)

    def _in_python_during(self, times: TimeSet, relation: Relation) -> Culprit | None:
        least = _ALL_THE_WHILE * times.length
        others = (tree for tree in self._trees if not tree.is_driving)
        busy = [tree for tree in others if (times & tree.in_python).length >= least > 0]
        return self._function(self._claims(busy, times), times, relation)

    def _awaited(
        self, others: Sequence[CallTree], stalls: TimeSet, times: TimeSet, is_recorded: bool
    ) -> Culprit | None:
        """`is_recorded` says that the stalls are known to be waits."""
        longest = nlargest(_MOST_STALLS, stalls, key=lambda stall: stall[1] - stall[0])
        ended = {tree: set(_stalls_ended_by(tree, longest, is_recorded)) for tree in others}
        explained = set[Interval]().union(*ended.values())
        if 2 * length(explained) < length(longest):
            return None
        if len(explained) < _FEWEST_STALLS and not is_recorded:
            return None
        claims = self._claims([tree for tree in others if ended[tree]], times)
        is_client = bool(claims) and self._only_sends_requests(claims[0])
        return self._function(claims, times, Relation.REQUESTING if is_client else Relation.AWAITED)

    def _claims(self, trees: Sequence[CallTree], times: TimeSet) -> list[Claim]:
        least = _LEAST_SHARE * times.length / max(len(trees), 1)
        return merged(
            claim
            for tree in trees
            for claim in claims_in(tree, times & tree.working, least, only_users=True)
        )

    def _function(self, claims: list[Claim], times: TimeSet, relation: Relation) -> Culprit | None:
        culprit = next(culprits_of(claims, self._trees, self._window), None)
        return culprit and culprit._replace(time=min(culprit.time, times.length), relation=relation)

    def _only_sends_requests(self, claim: Claim) -> bool:
        """A client waits for the loop's answers, or only sleeps between its requests."""
        outermost = next(frame for frame in claim.frame.chain() if frame.is_users)
        waiting = claim.tree.blocked & times_of([outermost]) & self._computing
        if 2 * waiting.length > self._computing.length:
            return True
        is_asleep = claim.innermost.state is ThreadState.ASLEEP
        return is_asleep and claim.frame is outermost and len(outermost.spans.starts) == 1


def _stalls_ended_by(
    tree: CallTree, stalls: Sequence[Interval], is_recorded: bool
) -> Iterator[Interval]:
    """The stalls in which a thread mostly works, and at whose end one of its calls ends."""
    busy = [(a, b) for a, b in stalls if 2 * tree.working.length_within(a, b) >= b - a]
    least = length(stalls) / _MOST_STALLS
    for frame, time in tree.times_within(TimeSet.of_intervals(busy), least).items():
        is_work = frame.state is not ThreadState.BLOCKED and frame.kind is not FrameKind.WRAPPER
        if is_work and time >= least:
            yield from (stall for stall in busy if _ends_with(frame, stall, is_recorded))


def _ends_with(frame: Frame, stall: Interval, is_recorded: bool) -> bool:
    (start, end), spans = stall, frame.spans
    if is_recorded:  # the waiting thread may wake before the call returns, or a switch after it
        early = late = min((end - start) // 4, _LONGEST_SWITCH)
        shortest = (end - start) // 10
    else:  # a call that ends after the stall may itself have been held up by it
        early, late = min((end - start) // 20, _LONGEST_WAKING), 0
        shortest = (end - start) // 2
    call = bisect_right(spans.ends, end + late) - 1
    if call < 0 or spans.ends[call] < end - early:
        return False
    return min(spans.ends[call], end) - max(spans.starts[call], start) >= shortest
