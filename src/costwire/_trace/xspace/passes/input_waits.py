"""The frames in which Python code waits for its input, or for a request. This has no pass."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence

from ...call_tree import CallTree, Frame, FrameKind, ThreadState, times_of
from ...events import Thread
from ...intervals import NO_TIME, Spans, TimeSet
from ...model import Trace
from ...vocabulary import python
from ...vocabulary.activities import Activity


def add_waits_for_input(trace: Trace, trees: Mapping[Thread, CallTree]) -> None:
    """With several threads, the program waits only while none of those that drive it works."""
    driving = {thread: tree for thread, tree in trees.items() if tree.is_driving}
    waits = {thread: list(_waits_in(tree)) for thread, tree in driving.items()}
    # A server can start a thread for each request. A loop on the main thread is not such a server.
    roots = (frame for tree in driving.values() for frame in tree.callees[None])
    if driving and all(python.THREAD_START.match(frame.op.name) for frame in roots):
        waits |= {t: list(_listening(tree)) for t, tree in trees.items() if not tree.is_driving}
    if not (waits := {thread: frames for thread, frames in waits.items() if frames}):
        return
    at_work = NO_TIME
    if len(driving.keys() | waits.keys()) > 1:
        times = (tree.working - times_of(waits.get(t, ())) for t, tree in driving.items())
        at_work = TimeSet.of(*(each.spans() for each in times))
    for thread, frames in waits.items():
        for frame in frames:
            spans = TimeSet.of(frame.spans) - at_work if at_work else frame.spans
            trace.add_derived_events(thread, Activity.INPUT_WAIT, frame.op.subject, spans)


def _listening(tree: CallTree) -> Iterator[Frame]:
    for frame in tree.frames:
        is_blocked = frame.state is ThreadState.BLOCKED
        if is_blocked and frame.caller and python.LISTENS.match(frame.caller.op.name):
            yield frame


def _waits_in(tree: CallTree) -> Iterator[Frame]:
    """Only the outermost, as one wait can call another."""
    found: set[Frame] = set()
    calls = (f for f in tree.frames if f.is_loop and f.kind is FrameKind.COMPILED)
    call_starts = sorted(start for call in calls for start in call.spans.starts)
    for frame in tree.walk(lambda f: f not in found and f.kind is not FrameKind.COMPILED):
        if not frame.is_loop and _may_bring_input(frame) and _recurs(frame, tree, call_starts):
            found.add(frame)
            yield frame


def _may_bring_input(frame: Frame) -> bool:
    caller = frame.caller
    if python.FETCHES.match(frame.op.name):
        # A `with` statement also calls `next`, on the generator of its context manager.
        return not caller or caller.op.source_file != python.CONTEXT_MANAGERS
    if not python.AWAITS_WORK.match(frame.op.name):
        return False
    if caller and not (caller.op.source_line or caller.is_users or caller.is_loop):
        caller = caller.caller  # past a built-in function, such as a file's `readline`
    # Deep inside a library, such a wait is for the answer to the program's own request.
    return not caller or caller.is_loop or caller.is_users


def _recurs(wait: Frame, tree: CallTree, call_starts: Sequence[int]) -> bool:
    """A future, an event or a condition can stand for anything, so most calls must follow one."""
    if wait.name not in (python.FUTURE, python.WAIT):
        return True
    # A program waits on a condition only if nothing is ready, so go by the function that checks.
    # An event's `wait` differs from a condition's in that it calls the other.
    is_condition = wait.name == python.WAIT and not any(
        c.op.source_line for c in tree.callees[wait]
    )
    occasions: Sequence[Spans] = [wait.spans]
    if is_condition:
        if not wait.caller or wait.caller.is_loop:
            return True
        occasions = tree.calls_of(wait.caller)
    following = {bisect_right(call_starts, end) for spans in occasions for end in spans.ends}
    return 2 * len(following) > len(call_starts)
