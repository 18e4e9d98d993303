"""`costwire calls`: each thread's tree of calls, folded so that it fits one screen."""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from .._notes import counted
from .._trace.call_tree import FrameKind
from ..analysis._calls import CallFrame, Calls, ThreadCalls, calls
from ..analysis._causes.frames import with_place
from ..analysis._common.units import format_share, format_time
from . import answer
from .table import Column, table_lines, text_column

EXAMPLES = """\
  costwire calls logs/                     what each thread called, on one screen
  costwire calls logs/ --step 7            only during one step
  costwire calls logs/ --all               with libraries' frames and small branches
  costwire calls logs/ --format json       every frame, as a list for each thread
"""

_ROWS = 28  # of frames and threads
_LEAST_SHARE = 0.01  # of the largest row's time
_LEAST_SHARE_IN_LIBRARY = 0.05  # of the recording
_NEARLY_ALL = 0.9
_DEEPEST_IN_LIBRARY = 2
_DEEPEST_INDENT = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="fold nothing in the table")
    answer.add_output(parser, table_rows=None)


def run(arguments: argparse.Namespace) -> None:
    result = answer.analyse(calls, arguments)
    answer.show(result, arguments, lambda result, _: _screen(result, arguments.all))


class _Branch:
    """A row of the table: a thread, or a frame with what is folded into it."""

    def __init__(self, name: str, caller: _Branch | None = None, kind: str = "") -> None:
        self.name, self.caller, self.kind = name, caller, kind
        self.depth: int = caller.depth + 1 if caller else 0
        is_library = kind == FrameKind.LIBRARY
        self.library_depth: int = caller.library_depth + 1 if caller and is_library else 0
        self.callees: dict[str, _Branch] = {}
        self.calls, self.total, self.idle, self.waiting = 0, 0.0, 0.0, 0.0
        self.folded: defaultdict[str, float] = defaultdict(float)  # their own time, by name
        self.weight = 0.0  # rows with the least are left out first

    def add(self, frame: CallFrame) -> _Branch:
        name = with_place(frame.name, frame.source_line)
        name += f" [{frame.kind}]" if frame.kind in (FrameKind.COMPILED, FrameKind.STEP) else ""
        branch = self.callees.setdefault(name, _Branch(name, self, frame.kind))
        branch.calls += frame.calls
        branch.total += frame.total_us
        branch.idle += frame.idle_us or 0
        branch.waiting += frame.waiting_us
        return branch

    def walk(self) -> Iterator[_Branch]:
        stack = [self]
        while stack:
            yield (branch := stack.pop())
            stack += sorted(branch.callees.values(), key=lambda callee: callee.total)

    @property
    def own_time(self) -> float:
        return max(self.total - sum(callee.total for callee in self.callees.values()), 0)

    @property
    def label(self) -> str:
        text = "  " * min(self.depth, _DEEPEST_INDENT) + self.name
        inner = [name for name, time in self.folded.items() if 2 * time > self.total]
        return " ... ".join([text, *inner])


def _screen(result: Calls, shows_all: bool) -> Iterator[str]:
    whole = result.recording_us
    heading = f"{format_time(whole)} on {counted(len(result.threads), 'thread')}"
    if result.idle_us is not None and whole:
        heading += f"; the devices were idle for {format_share(result.idle_us / whole)} of it"
    yield heading
    threads = [_tree_of(thread, whole, shows_all) for thread in result.threads]
    shown = threads if shows_all else _largest(result, threads)
    if rows := [branch for thread in shown for branch in thread.walk()]:
        yield from ("", *table_lines(_columns(result), rows))
    if hidden := len(threads) - len(shown):
        yield f"({counted(hidden, 'more thread')}, which --all shows)"


def _columns(result: Calls) -> list[Column]:
    def figure(title: str, text: Callable[[_Branch], str]) -> Column:
        return Column(title, lambda branch: text(branch) if branch.caller else "")

    columns = [
        figure("total", lambda branch: format_time(branch.total)),
        figure("own", lambda branch: format_time(branch.own_time)),
        figure("idle", lambda branch: format_time(branch.idle)),
        figure("calls", lambda branch: f"{branch.calls:,}"),
        text_column("thread and function", lambda branch: branch.label),
    ]
    return [column for column in columns if column.title != "idle" or result.idle_us is not None]


def _tree_of(thread: ThreadCalls, whole: float, shows_all: bool) -> _Branch:
    """The callees of a folded frame move up to its caller."""
    branches = [_Branch(thread.name)]  # the one that takes the callees at each depth
    for frame in thread.frames:
        del branches[frame.depth + 1 :]
        branch = branches[-1]
        if shows_all or not _is_folded(frame, branch, whole):
            branch = branch.add(frame)
        elif branch.kind == FrameKind.LIBRARY and frame.kind == FrameKind.LIBRARY:
            branch.folded[frame.name] += frame.self_us
        branches.append(branch)
    return branches[0]


def _is_folded(frame: CallFrame, caller: _Branch, whole: float) -> bool:
    """A library's frame shows where the program enters the library, and where its time divides."""
    if frame.kind != FrameKind.LIBRARY:
        return frame.kind == FrameKind.WRAPPER
    if caller.kind not in (FrameKind.LIBRARY, FrameKind.COMPILED):
        return False
    divides = _LEAST_SHARE_IN_LIBRARY * whole <= frame.total_us < _NEARLY_ALL * caller.total
    return not divides or caller.library_depth >= _DEEPEST_IN_LIBRARY


def _largest(result: Calls, threads: list[_Branch]) -> list[_Branch]:
    """Cut off small branches until the rest fits. Another thread's waiting does not count."""
    in_pool: Counter[str] = Counter()
    for thread, top in zip(result.threads, threads):
        pool = thread.name.partition(" #")[0]
        in_pool[pool] += 1
        # Of a pool's threads, the busiest says enough.
        share = 1 if in_pool[pool] == 1 or thread.runs_the_loop else 0
        for branch in reversed(list(top.walk())):
            time = branch.total if thread.runs_the_loop else branch.total - branch.waiting
            branch.weight = max(branch.weight, share * time)
            if branch.caller:
                branch.caller.weight = max(branch.caller.weight, branch.weight)
    rows = (branch for top in threads for branch in top.walk())
    largest = sorted(rows, key=lambda branch: -branch.weight)[:_ROWS]  # callers stay first
    least = _LEAST_SHARE * largest[0].weight if largest else 0
    kept = {branch for branch in largest if branch.weight >= least}
    for branch in kept:
        branch.callees = {name: callee for name, callee in branch.callees.items() if callee in kept}
    return [top for top in threads if top in kept and top.callees]
