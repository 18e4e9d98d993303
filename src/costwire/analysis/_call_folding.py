"""A thread's calls as people want to see them: with most of the libraries' frames folded away."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from .._trace.call_tree import FrameKind
from ._calls import CallFrame, ThreadCalls
from ._causes.frames import with_place

_LEAST_SHARE_IN_LIBRARY = 0.05  # of the recording
_NEARLY_ALL = 0.9
_DEEPEST_IN_LIBRARY = 2


class Branch:
    """A thread, or a frame with what is folded into it."""

    def __init__(self, name: str, caller: Branch | None = None, kind: str = "") -> None:
        self.name, self.caller, self.kind = name, caller, kind
        self.depth: int = caller.depth + 1 if caller else 0
        is_library = kind == FrameKind.LIBRARY
        self.library_depth: int = caller.library_depth + 1 if caller and is_library else 0
        self.callees: dict[str, Branch] = {}
        self.calls, self.total, self.idle, self.waiting = 0, 0.0, 0.0, 0.0
        self.folded: defaultdict[str, float] = defaultdict(float)  # their own time, by name

    def add(self, frame: CallFrame) -> Branch:
        name = with_place(frame.name, frame.source_line)
        name += f" [{frame.kind}]" if frame.kind in (FrameKind.COMPILED, FrameKind.STEP) else ""
        if name not in self.callees:
            self.callees[name] = Branch(name, self, frame.kind)
        branch = self.callees[name]
        branch.calls += frame.calls
        branch.total += frame.total_us
        branch.idle += frame.idle_us or 0
        branch.waiting += frame.waiting_us
        return branch

    def walk(self) -> Iterator[Branch]:
        """Yield each branch before its callees, and the longest callee first."""
        stack = [self]
        while stack:
            yield (branch := stack.pop())
            stack += sorted(branch.callees.values(), key=lambda callee: callee.total)

    @property
    def own_time(self) -> float:
        return max(self.total - sum(callee.total for callee in self.callees.values()), 0)

    @property
    def label(self) -> str:
        """Its name, and that of a folded frame which has most of its time."""
        inner = [name for name, time in self.folded.items() if 2 * time > self.total]
        return " ... ".join([self.name, *inner])


def fold(thread: ThreadCalls, recording_us: float, shows_all: bool) -> tuple[Branch, list[Branch]]:
    """Return the thread's branch, and for each of its frames the branch that has the frame's time.

    The callees of a folded frame move up to its caller.
    """
    top, of_frames = Branch(thread.name), []
    callers = [top]  # the one that takes the callees at each depth
    for frame in thread.frames:
        del callers[frame.depth + 1 :]
        branch = callers[-1]
        if shows_all or not _is_folded(frame, branch, recording_us):
            branch = branch.add(frame)
        elif branch.kind == FrameKind.LIBRARY and frame.kind == FrameKind.LIBRARY:
            branch.folded[frame.name] += frame.self_us
        callers.append(branch)
        of_frames.append(branch)
    return top, of_frames


def _is_folded(frame: CallFrame, caller: Branch, whole: float) -> bool:
    """A library's frame shows where the program enters the library, and where its time divides."""
    if frame.kind != FrameKind.LIBRARY:
        return frame.kind == FrameKind.WRAPPER
    if caller.kind not in (FrameKind.LIBRARY, FrameKind.COMPILED):
        return False
    divides = _LEAST_SHARE_IN_LIBRARY * whole <= frame.total_us < _NEARLY_ALL * caller.total
    return not divides or caller.library_depth >= _DEEPEST_IN_LIBRARY
