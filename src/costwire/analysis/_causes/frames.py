"""Which function holds some time, such as that in which the devices were idle."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from ..._trace.call_tree import CallTree, Frame, FrameKind, ThreadState
from ..._trace.intervals import TimeSet

FEWEST_EAGER_FUNCTIONS = 4  # a function that calls so many compiled ones runs op by op

_MOST_DESCRIBED = 20  # culprits. The smaller ones have only a name, a time and a count
_MOST_NAMED = 100  # frames that `heaviest_frames` chooses from
_MOST_SHORT_FUNCTIONS = 3
_LONGEST_PATH = 12  # frames
_LEAST_SHARE_SPLIT = 0.1  # of `least`, for a frame's callees to be looked at
_GAP = "..."


class Relation(Enum):
    """What a function on another thread has to do with a stall."""

    AWAITED = auto()  # its calls end just as the stalls do
    REQUESTING = auto()  # the same, but it does no work: it only sends requests
    COMPETING = auto()  # it runs Python all the while


class Claim(NamedTuple):
    """The time that one frame holds."""

    tree: CallTree
    frame: Frame
    time: int
    inner: Sequence[Frame] = ()  # the chain of callees in which it spends most of that time
    inner_time: int = 0  # that of the last of those
    is_blocked: bool = False  # it mostly waits for another thread

    @property
    def innermost(self) -> Frame:
        return self.inner[-1] if self.inner else self.frame


class Culprit(NamedTuple):
    """What a finding can say of a function. Unlike a claim, it does not keep a tree in memory."""

    name: str = ""
    source_line: str = ""
    time: int = 0
    calls: int = 0
    kind: FrameKind = FrameKind.LIBRARY
    is_loop: bool = False  # then the time is that of its code around the steps
    path: str = ""
    inside: str = ""  # what it mostly spends the time in, such as "time.sleep"
    inside_time: int = 0
    state: ThreadState = ThreadState.NATIVE  # for most of the time
    compiled_calls: frozenset[str] = frozenset()  # the functions that it calls itself
    is_in_eager_calls: bool = False  # the time mostly goes to a library's code around those
    worker: str = ""
    other: Culprit | None = None  # the function on another thread that holds it up
    relation: Relation | None = None  # set in that other function

    @property
    def place(self) -> str:
        return with_place(self.name, self.source_line)


def on_driving_threads(
    trees: Sequence[CallTree], times: TimeSet, least: float, only_users: bool = False
) -> list[Claim]:
    """Each instant goes to the first thread that works then. The rest goes to the first thread."""
    driving, claims = [tree for tree in trees if tree.is_driving], list[Claim]()
    for tree in driving[1:]:
        if its_times := (times & tree.working) - driving[0].working:
            claims += claims_in(tree, its_times, least / len(driving), only_users)
            times -= its_times
    if driving:
        claims += _claims_with_short_calls(driving[0], times, least, only_users)
    return merged(claims)


def _claims_with_short_calls(
    tree: CallTree, times: TimeSet, least: float, only_users: bool
) -> Iterator[Claim]:
    """A loop can spend its time in very many calls, each too short to be in the tree."""
    least_part = _LEAST_SHARE_SPLIT * least
    longest = [item for item in tree.short_functions.items() if item[1].total >= least_part > 0]
    if longest:
        in_loops = times - tree.in_outermost
        for op, calls in longest[:_MOST_SHORT_FUNCTIONS]:
            if (its_times := in_loops & TimeSet.of(calls.spans)).length >= least_part:
                around = tree.times_within(its_times).items()
                callers = [frame for frame, time in around if 2 * time > its_times.length]
                frame = Frame(op.subject, op, callers[-1] if callers else None)
                frame.kind = FrameKind.FUNCTION
                frame.state = ThreadState.PYTHON
                yield Claim(tree, frame, its_times.length)
                in_loops, times = in_loops - its_times, times - its_times
    yield from claims_in(tree, times, least, only_users)


def claims_in(
    tree: CallTree,
    times: TimeSet,
    least: float,
    only_users: bool = False,
    is_candidate: Callable[[Frame], bool] = lambda frame: True,
) -> Iterator[Claim]:
    """Give each instant to the innermost of the user's functions that has `least` time in all.

    A helper that several functions call leaves its time to them, as they say more. The loop gets
    only the time that its callees leave. A library's function can claim time only if the loop
    itself calls it.
    """
    unclaimed = tree.times_within(times, _LEAST_SHARE_SPLIT * least)
    named: dict[Frame | None, Frame | None] = {None: None}  # the nearest at or around each frame
    leads_on: set[Frame | None] = {None}  # the frames whose callees count as the loop's
    callers: defaultdict[str, set[str]] = defaultdict(set)
    for frame in unclaimed:
        around = named[frame.caller]
        is_named = frame.is_users and is_candidate(frame) and not (frame.is_anonymous and around)
        named[frame] = frame if is_named else around
        if around:
            callers[frame.op.name].add(around.op.name)
        if frame.caller in leads_on and frame.only_leads_on:
            leads_on.add(frame)

    claimed, blocked = Counter[Frame](), Counter[Frame]()
    heaviest: dict[Frame, Frame] = {}  # among each frame's callees that claim nothing
    for frame in reversed(unclaimed):  # callees come first
        time = unclaimed[frame] = max(unclaimed[frame] - claimed[frame], 0)
        around = named[frame.caller]
        if named[frame] is frame:
            is_large = time >= least and len(callers[frame.op.name]) == 1
            claims = not around or around.is_loop or is_large
        elif only_users or frame in leads_on or frame.caller not in leads_on:
            claims = False
        else:
            claims = not around or bool(frame.op.source_line and time >= least)
        if frame.state is ThreadState.BLOCKED:
            blocked[frame] = time
        if claims and time:
            inner = [frame]
            while (callee := heaviest.get(inner[-1])) and 2 * unclaimed[callee] >= time:
                inner.append(callee)
            is_blocked = 2 * blocked[frame] >= time
            yield Claim(tree, frame, time, inner[1:], unclaimed[inner[-1]], is_blocked)
        if caller := frame.caller:
            claimed[caller] += claimed[frame] + (time if claims else 0)
            if not claims:
                blocked[caller] += blocked[frame]
                if caller not in heaviest or time > unclaimed[heaviest[caller]]:
                    heaviest[caller] = frame


def merged(claims: Iterable[Claim]) -> list[Claim]:
    """Join the claims of each function, keeping the largest one's details. Sort by time."""
    found: dict[str, Claim] = {}
    for claim in sorted(claims, key=lambda claim: -claim.time):
        name = claim.frame.op.name
        known = found.get(name)
        found[name] = known._replace(time=known.time + claim.time) if known else claim
    return sorted(found.values(), key=lambda claim: (-claim.time, claim.frame.name))


def culprits_of(
    claims: Sequence[Claim], trees: Sequence[CallTree], window: TimeSet
) -> Iterator[Culprit]:
    """Describe the claims. A function's calls are those in `window`, on any thread of its sort."""
    for rank, claim in enumerate(claims):
        frame, calls = claim.frame, len(claim.frame.spans.starts)
        culprit = Culprit(frame.name, frame.op.source_line or "", claim.time, calls, frame.kind)
        if rank < _MOST_DESCRIBED:
            alike = (tree for tree in trees if tree.is_driving == claim.tree.is_driving)
            calls = sum(window.count_of(spans) for t in alike for spans in t.calls_of(frame))
            culprit = _with_details(culprit._replace(calls=calls), claim)
        yield culprit


def _with_details(culprit: Culprit, claim: Claim) -> Culprit:
    frame, tree = claim.frame, claim.tree
    others = (c for c in claim.inner if c.name != frame.name and not c.is_anonymous)
    inside = next((c for c in others if c.kind not in (FrameKind.WRAPPER, FrameKind.STEP)), None)
    around_calls = tree.around_calls(frame)
    return culprit._replace(
        is_loop=frame.is_loop,
        path=path_of(claim.innermost),
        inside=with_place(inside.name, inside.op.source_line) if inside else "",
        inside_time=claim.inner_time,
        state=ThreadState.BLOCKED if claim.is_blocked else claim.innermost.state,
        compiled_calls=tree.compiled_calls(frame),
        is_in_eager_calls=2 * sum(callee.time for callee in around_calls) >= frame.time > 0,
    )


def path_of(frame: Frame) -> str:
    """The chain of calls down to a frame. Of a library's part, it has only the first and last."""
    names: list[str] = []
    shown = [each for each in frame.chain() if each.kind is not FrameKind.WRAPPER]
    entries = [i for i, each in enumerate(shown) if each.kind is not FrameKind.LIBRARY]
    if entries and shown[entries[-1]].kind is FrameKind.COMPILED:
        del shown[entries[-1] + 1 :]  # the runtime's side of a call
    for is_library, run in groupby(shown, key=lambda each: each.kind is FrameKind.LIBRARY):
        places = [with_place(each.name, each.op.source_line) for each in run]
        names += [places[0], _GAP, places[-1]] if is_library and len(places) > 3 else places
    if len(names) > _LONGEST_PATH:
        names[_LONGEST_PATH // 2 : -_LONGEST_PATH // 2] = [_GAP]
    return " > ".join(names)


def heaviest_frames(
    trees: Iterable[CallTree], is_wanted: Callable[[Frame], bool], times: TimeSet
) -> dict[str, Frame]:
    """Of the wanted frames of each name, the one with the most of `times`, or else the longest.

    Only the names with the most time are kept.
    """
    frames = (frame for tree in trees for frame in tree.frames if is_wanted(frame))
    in_order = sorted(frames, key=lambda frame: (frame.time_within(times), frame.time))
    return {frame.name: frame for frame in in_order[-_MOST_NAMED:]}


def with_place(name: str, source_line: str | None) -> str:
    """A line such as `<frozen os>:12` is in no file that the reader could open."""
    return (
        f"{name} ({source_line})" if source_line and not source_line.startswith("<frozen") else name
    )
