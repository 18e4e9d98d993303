"""Which of the user's functions ran during some times, such as while the devices were idle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from ..._trace.events import NO_PARENT
from ..._trace.intervals import NO_TIME, TimeSet
from ..._trace.model import Trace
from ..._trace.ops import Op
from ..._trace.vocabulary.activities import Activity
from .workers import Host

_MOST_FOLLOWED = 3  # blocked functions for which the other threads are searched
_LEAST_SHARE_OF_WAIT = 0.25  # for a function on another thread to be named in place of its caller


class Culprit(NamedTuple):
    """A function that holds some of the time."""

    name: str
    source_line: str
    time: int
    calls: int
    activity: Activity | None  # for a `LOOP`, the time is that of the code around the steps
    caller: str  # the user's function that calls it, unless that is the loop
    inside: str  # what it mostly spends that time in, such as "time.sleep"
    is_blocked: bool  # it mostly waits for another thread, and `inside` is what that thread runs

    @property
    def is_loop(self) -> bool:
        return self.activity is Activity.LOOP


class _CallNode:
    """All calls of one function from one chain of callers."""

    def __init__(self, op: Op, parent: _CallNode | None) -> None:
        self.op, self.parent = op, parent
        self.time = self.calls = 0
        self.claimed = 0  # the time that culprits inside it hold
        self.blocked = 0  # the part of the remaining time in which it waits for other threads
        self.heaviest: _CallNode | None = None  # among its callees that are not culprits
        # The nearest of the user's functions around it.
        self.caller: _CallNode | None = parent and (parent if parent.is_named else parent.caller)

    @property
    def is_named(self) -> bool:
        """Tell whether it is a function of the user's, other than one like `<listcomp>`."""
        is_users = self.op.activity in (Activity.FRAME, Activity.LOOP)
        return is_users and not (self.op.subject.startswith("<") and self.caller)

    @property
    def unclaimed(self) -> int:
        return self.time - self.claimed


def on_driving_threads(host: Host, times: TimeSet, least: float) -> list[Culprit]:
    """The culprits on the driving thread that explains the most time. See `_culprits`."""
    trace = host.trace
    driving = (frames for thread, frames in host.frames.items() if thread in trace.driving_threads)
    by_thread = (_merged(_culprits(trace, frames, times, least)) for frames in driving)
    culprits = max(by_thread, key=lambda found: sum(culprit.time for culprit in found), default=[])
    blocked = (index for index, culprit in enumerate(culprits) if culprit.is_blocked)
    for index in islice(blocked, _MOST_FOLLOWED):
        culprits[index] = _with_awaited_function(host, culprits[index], times)
    return culprits


def _with_awaited_function(host: Host, blocked: Culprit, times: TimeSet) -> Culprit:
    trace, frames = host.trace, chain.from_iterable(host.frames.values())
    calls = [event for event in frames if trace.op_of(event).subject == blocked.name]
    other = behind_waits(host, times & TimeSet.of(trace.events.spans(calls)), NO_TIME)
    if not other or 2 * other.time < blocked.time:
        return blocked._replace(inside="")
    return blocked._replace(inside=with_place(other.name, other.source_line))


def behind_waits(host: Host, times: TimeSet, waits: TimeSet) -> Culprit | None:
    """The function whose work is waited for. It runs inside a wait, or on another thread."""
    trace, events, found = host.trace, host.trace.events, list[Culprit]()
    for thread, frames in host.frames.items():
        if thread in trace.driving_threads:
            frames = [event for event in frames if waits.covers(*events.span(event))]
        blocked = [event for event in frames if trace.op_of(event).activity is Activity.BLOCKED]
        working = times - TimeSet.of(events.spans(blocked))
        frames = [event for event in frames if trace.op_of(event).activity is not Activity.LOOP]
        least = _LEAST_SHARE_OF_WAIT * times.length
        found += _culprits(trace, frames, working, least, only_users=True)
    first = next(iter(_merged(found)), None)
    return first and first._replace(time=min(first.time, times.length))


def _culprits(
    trace: Trace, frames: Sequence[int], times: TimeSet, least: float, only_users: bool = False
) -> Iterator[Culprit]:
    """Give each instant to the innermost of the user's functions that has `least` time in all.

    A helper that several functions call leaves its time to them, as they say more. The loop gets
    only the time that its functions leave. A library's function gets only the time in which none
    of the user's code is around it.
    """
    nodes = _call_tree(trace, frames, times)
    callers: defaultdict[str, set[str]] = defaultdict(set)
    for node in nodes:
        if node.caller:
            callers[node.op.name].add(node.caller.op.name)
    for node in reversed(nodes):  # callees come first
        caller = node.caller if node.caller and node.caller.op.activity is Activity.FRAME else None
        if node.is_named:
            claims = not caller or (node.unclaimed >= least and len(callers[node.op.name]) == 1)
        else:
            claims = not node.parent and not only_users
        node.blocked = node.time if node.op.activity is Activity.BLOCKED else node.blocked
        if claims and node.unclaimed > 0:
            yield _culprit(node, caller)
        if parent := node.parent:
            parent.claimed += node.time if claims else node.claimed
            if not claims:
                parent.blocked += node.blocked
                if not parent.heaviest or node.unclaimed > parent.heaviest.unclaimed:
                    parent.heaviest = node


def _culprit(node: _CallNode, caller: _CallNode | None) -> Culprit:
    op, is_loop = node.op, node.op.activity is Activity.LOOP
    inside = (
        node.heaviest if node.heaviest and 2 * node.heaviest.unclaimed >= node.unclaimed else None
    )
    is_blocked = 2 * node.blocked >= node.unclaimed
    return Culprit(
        op.subject,
        op.source_line or "",
        node.unclaimed,
        inside.calls if inside and is_loop else node.calls,
        op.activity,
        caller.op.subject if caller else "",
        with_place(inside.op.subject, inside.op.source_line) if inside and not is_blocked else "",
        is_blocked,
    )


def with_place(name: str, source_line: str | None) -> str:
    return f"{name} ({source_line})" if source_line else name


def _merged(culprits: Iterable[Culprit]) -> list[Culprit]:
    """Join the culprits of each function, keeping the costliest one's details. Sort by time."""
    found: dict[tuple[str, str], Culprit] = {}
    for culprit in sorted(culprits, key=lambda culprit: -culprit.time):
        key = culprit.name, culprit.source_line
        if known := found.get(key):
            culprit = known._replace(
                time=known.time + culprit.time, calls=known.calls + culprit.calls
            )
        found[key] = culprit
    return sorted(found.values(), key=lambda culprit: (-culprit.time, culprit.name))


def _call_tree(trace: Trace, frames: Sequence[int], times: TimeSet) -> list[_CallNode]:
    """The tree of one thread's frames that overlap `times`. A node comes after its parent."""
    events = trace.events
    lengths = dict(zip(frames, times.lengths_within(events.spans(frames))))
    nodes: dict[tuple[_CallNode | None, int], _CallNode] = {}  # by parent and op
    node_of: dict[int, _CallNode | None] = {NO_PARENT: None}
    for event, caller in events.as_tree([event for event in frames if lengths[event]]):
        key = node_of[caller], events.ops[event]
        if key not in nodes:
            nodes[key] = _CallNode(trace.op_of(event), node_of[caller])
        node = node_of[event] = nodes[key]
        node.time += lengths[event]
        node.calls += 1
    return list(nodes.values())
