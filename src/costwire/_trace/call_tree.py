"""What one thread of the program called: its Python functions, annotations and compiled calls."""

from __future__ import annotations

from array import array
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from enum import Enum, IntEnum, auto
from functools import cached_property

from .columns import added, shifted
from .intervals import Spans, TimeSet
from .ops import Op


class FrameKind(str, Enum):
    """Whose code a frame is. For a Python function that is a guess."""

    FUNCTION = "function"  # the user's
    ANNOTATION = "annotation"
    STEP = "step"  # a step's mark
    COMPILED = "compiled"  # a call of a compiled function or of an eager op
    LIBRARY = "library"  # a library's function, a built-in one, or an event of the runtime
    WRAPPER = "wrapper"  # a library's function that only calls another, as a decorator does


class ThreadState(IntEnum):
    """What a thread does in a frame's own time."""

    PYTHON = auto()  # it may need the interpreter
    NATIVE = auto()
    ASLEEP = auto()
    BLOCKED = auto()  # it waits for another thread or process


class Frame:
    """All calls of one function from one chain of callers."""

    __slots__ = ("caller", "is_loop", "kind", "name", "op", "spans", "state")

    def __init__(self, name: str, op: Op, caller: Frame | None) -> None:
        self.name, self.op, self.caller = name, op, caller
        self.spans = Spans()  # of its calls, in order
        self.kind, self.state = FrameKind.LIBRARY, ThreadState.NATIVE
        self.is_loop = False  # it is or contains a step's mark, or a call of a main function

    @property
    def is_users(self) -> bool:
        return self.kind in (FrameKind.FUNCTION, FrameKind.ANNOTATION)

    @property
    def is_anonymous(self) -> bool:
        """Such as `<lambda>` or `<listcomp>`."""
        return self.name.startswith("<") and self.kind is not FrameKind.COMPILED

    @property
    def only_leads_on(self) -> bool:
        """Tell whether it says nothing about the code inside it."""
        is_transparent = self.is_loop or self.kind is FrameKind.WRAPPER or self.is_anonymous
        return is_transparent and self.kind is not FrameKind.COMPILED

    @property
    def time(self) -> int:
        return self.spans.total

    def time_within(self, times: TimeSet) -> int:
        """The part of its calls' time that is in `times`."""
        if not times:
            return 0
        (first, last), starts, ends = times.hull(), self.spans.starts, self.spans.ends
        near = slice(bisect_right(ends, first), bisect_left(starts, last))
        return sum(times.lengths_within(Spans(starts[near], ends[near])))

    def chain(self) -> list[Frame]:
        """Its callers from the outside in, and then itself."""
        frames = [self]
        while caller := frames[-1].caller:
            frames.append(caller)
        return frames[::-1]


class ShortCalls:
    """The calls of one function that are too short to be given a place in a tree.

    There can be millions, and most are only counted. So they become `Spans` only on demand.
    """

    def __init__(self, starts: array[int], durations: array[int], shift: int = 0) -> None:
        self.starts, self.durations, self._shift = starts, durations, shift

    def shifted(self, shift: int) -> ShortCalls:
        return ShortCalls(self.starts, self.durations, self._shift + shift)

    @cached_property
    def total(self) -> int:
        return sum(self.durations)

    @cached_property
    def spans(self) -> Spans:
        starts = shifted(self.starts, self._shift)
        return Spans(starts, added(starts, array("q", self.durations)))


class CallTree:
    """A frame does not refer to its callees, so that a deep tree pickles without recursion."""

    def __init__(self, thread_name: str, is_driving: bool) -> None:
        self.thread_name, self.is_driving = thread_name, is_driving
        self.host = ""  # as in `Op.host`
        self.frames: list[Frame] = []  # a frame comes after its caller
        self.short_calls: dict[Op, ShortCalls] = {}
        self.has_all_frames = False  # or else those under `SHORTEST_FRAME` are left out

    @cached_property
    def callees(self) -> defaultdict[Frame | None, list[Frame]]:
        """The outermost frames are those of None."""
        callees: defaultdict[Frame | None, list[Frame]] = defaultdict(list)
        for frame in self.frames:
            callees[frame.caller].append(frame)
        return callees

    def walk(self, enters: Callable[[Frame], object], top: Frame | None = None) -> Iterator[Frame]:
        """Yield the frames below `top`, each before its callees. `enters` can leave those out."""
        waiting = self.callees[top][::-1]
        while waiting:
            yield (frame := waiting.pop())
            if enters(frame):
                waiting += reversed(self.callees[frame])

    def times_within(self, times: TimeSet, least: float = 0) -> dict[Frame, int]:
        """Each frame's part of `times`. A frame with under `least` is not split, unless a loop."""
        found: dict[Frame, int] = {}
        for frame in self.walk(lambda f: f in found and (found[f] >= least or f.is_loop)):
            if time := frame.time_within(times):
                found[frame] = time
        return found

    def calls_of(self, function: Frame) -> list[Spans]:
        """All calls of a function, however short. For a library's, only those from the loops."""
        if function.is_users:
            return [calls.spans for calls in self._by_name[function.op.name]]
        calls = [frame.spans for frame in self.outermost if frame.op.name == function.op.name]
        if short := self.short_calls.get(function.op):
            from_loops = (call for call in short.spans if call[0] not in self.in_outermost)
            calls.append(Spans(*zip(*from_loops)))
        return calls

    @cached_property
    def _by_name(self) -> defaultdict[str, list[Frame | ShortCalls]]:
        found: defaultdict[str, list[Frame | ShortCalls]] = defaultdict(list)
        for frame in self.frames:
            found[frame.op.name].append(frame)
        for op, calls in self.short_calls.items():
            found[op.name].append(calls)
        return found

    @cached_property
    def short_functions(self) -> dict[Op, ShortCalls]:
        """The short calls of what seem to be the user's functions, the costliest first.

        Their callers are unknown, so go by the longer calls in the same file. If there are none,
        rule out a function that is no more frequent than a library's helper for compiled calls.
        """
        kinds: defaultdict[str, set[FrameKind]] = defaultdict(set)
        for frame in self.frames:
            kinds[frame.op.source_file].add(frame.kind)
        compiled = sum(len(f.spans.starts) for f in self.frames if f.kind is FrameKind.COMPILED)
        found = [
            (op, calls)
            for op, calls in self.short_calls.items()
            if op.source_file
            if FrameKind.FUNCTION in kinds[op.source_file]
            or (not kinds[op.source_file] and len(calls.starts) > compiled)
        ]
        return dict(sorted(found, key=lambda item: -item[1].total))

    def compiled_calls(self, top: Frame) -> frozenset[str]:
        """The compiled functions that a frame calls without going through the user's code."""
        if top.kind is FrameKind.COMPILED:
            return frozenset([top.name])
        below = self.walk(lambda f: not f.is_users and f.kind is not FrameKind.COMPILED, top)
        return frozenset(frame.name for frame in below if frame.kind is FrameKind.COMPILED)

    def around_calls(self, frame: Frame) -> list[Frame]:
        """Its callees that are compiled calls, or a library's code around those."""
        return [c for c in self.callees[frame] if not c.is_users and self.compiled_calls(c)]

    @cached_property
    def outermost(self) -> list[Frame]:
        """What the loops call."""
        return [f for f in self.walk(lambda frame: frame.only_leads_on) if not f.only_leads_on]

    @cached_property
    def in_outermost(self) -> TimeSet:
        return times_of(self.outermost)

    @cached_property
    def blocked(self) -> TimeSet:
        return times_of(frame for frame in self.frames if frame.state is ThreadState.BLOCKED)

    @cached_property
    def working(self) -> TimeSet:
        """A wrapper does not count: the tracer keeps a thread's first frames open after its end."""
        frames = self.walk(lambda frame: frame.kind is FrameKind.WRAPPER)
        return times_of(f for f in frames if f.kind is not FrameKind.WRAPPER) - self.blocked

    @cached_property
    def in_python(self) -> TimeSet:
        return self.working - times_of(f for f in self.frames if f.state is not ThreadState.PYTHON)

    def shifted(self, shift: int, host: str) -> CallTree:
        """A copy for a trace that joins several processes."""
        tree, copies = CallTree(self.thread_name, self.is_driving), dict[Frame, Frame]()
        for frame in self.frames:
            copy = copies[frame] = Frame(
                frame.name, frame.op, frame.caller and copies[frame.caller]
            )
            copy.kind, copy.state, copy.is_loop = frame.kind, frame.state, frame.is_loop
            copy.spans = frame.spans.shifted(shift)
        tree.host, tree.frames = host, list(copies.values())
        tree.has_all_frames = self.has_all_frames
        tree.short_calls = {op: calls.shifted(shift) for op, calls in self.short_calls.items()}
        return tree


def times_of(frames: Iterable[Frame]) -> TimeSet:
    return TimeSet.of(*(frame.spans for frame in frames))
