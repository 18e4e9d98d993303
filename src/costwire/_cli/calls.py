"""`costwire calls`: each thread's tree of calls, folded so that it fits one screen."""

from __future__ import annotations

import argparse
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator

from .._notes import counted
from ..analysis._call_folding import Branch, fold
from ..analysis._calls import Calls, calls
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
_DEEPEST_INDENT = 30


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--all", action="store_true", help="fold nothing in the table")
    answer.add_output(parser, table_rows=None)


def run(arguments: argparse.Namespace) -> None:
    result = answer.analyse(calls, arguments)
    answer.show(result, arguments, lambda result, _: _screen(result, arguments.all))


def _screen(result: Calls, shows_all: bool) -> Iterator[str]:
    whole = result.recording_us
    heading = f"{format_time(whole)} on {counted(len(result.threads), 'thread')}"
    if result.idle_us is not None and whole:
        heading += f"; the devices were idle for {format_share(result.idle_us / whole)} of it"
    yield heading
    threads = [fold(thread, whole, shows_all)[0] for thread in result.threads]
    shown = threads if shows_all else _largest(result, threads)
    if rows := [branch for thread in shown for branch in thread.walk()]:
        yield from ("", *table_lines(_columns(result), rows))
    if hidden := len(threads) - len(shown):
        yield f"({counted(hidden, 'more thread')}, which --all shows)"


def _columns(result: Calls) -> list[Column]:
    def figure(title: str, text: Callable[[Branch], str]) -> Column:
        return Column(title, lambda branch: text(branch) if branch.caller else "")

    columns = [
        figure("total", lambda branch: format_time(branch.total)),
        figure("own", lambda branch: format_time(branch.own_time)),
        figure("idle", lambda branch: format_time(branch.idle)),
        figure("calls", lambda branch: f"{branch.calls:,}"),
        text_column("thread and function", _indented),
    ]
    return [column for column in columns if column.title != "idle" or result.idle_us is not None]


def _indented(branch: Branch) -> str:
    return "  " * min(branch.depth, _DEEPEST_INDENT) + branch.label


def _largest(result: Calls, threads: list[Branch]) -> list[Branch]:
    """Cut off small branches until the rest fits. Another thread's waiting does not count."""
    in_pool: Counter[str] = Counter()
    weights: defaultdict[Branch, float] = defaultdict(float)  # the lightest are left out first
    for thread, top in zip(result.threads, threads):
        pool = thread.name.partition(" #")[0]
        in_pool[pool] += 1
        # Of a pool's threads, the busiest says enough.
        share = 1 if in_pool[pool] == 1 or thread.runs_the_loop else 0
        for branch in reversed(list(top.walk())):
            time = branch.total if thread.runs_the_loop else branch.total - branch.waiting
            weights[branch] = max(weights[branch], share * time)
            if branch.caller:
                weights[branch.caller] = max(weights[branch.caller], weights[branch])
    rows = (branch for top in threads for branch in top.walk())
    largest = sorted(rows, key=lambda branch: -weights[branch])[:_ROWS]  # callers stay first
    least = _LEAST_SHARE * weights[largest[0]] if largest else 0
    kept = {branch for branch in largest if weights[branch] >= least}
    for branch in kept:
        branch.callees = {name: callee for name, callee in branch.callees.items() if callee in kept}
    return [top for top in threads if top in kept and top.callees]
