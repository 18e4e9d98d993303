"""`costwire diff`: its arguments and its tables."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, Union

from .._notes import Importance, counted, printable, shareable
from ..analysis._common.selection import GROUPINGS
from ..analysis._common.units import format_bytes, format_time, signed
from ..analysis._comparison.changes import CauseChange, Change, Diff, OpChange
from ..analysis._comparison.descriptions import differences, has_changed, verdict_counts
from ..analysis._comparison.gate import (
    WORK,
    growth_text,
    title,
)
from ..analysis._comparison.peaks import large_programs
from ..analysis._comparison.times import STEPS
from ..analysis._diff import diff
from . import answer, inputs, markdown
from .gate import add_thresholds, exit_status
from .table import Column, table_lines, text_column

EXAMPLES = """\
  costwire diff old.pb new.pb                           what got slower, faster or bigger
  costwire diff old_logs/ new_logs/ --by type           the mean step, by op type
  costwire diff old/*.pb --vs new/*.pb                  several files or runs on each side
  costwire diff old/ new/ --fail-work-above 2%          status 1 if a step does 2% more work
  costwire diff old/ new/ --fail-above 10%              status 1 if the program is 10% slower
  costwire diff dump/ new_dump/ --fail-memory-above 0%  status 1 if a planned peak is higher
  costwire diff a.log b.log --fail-memory-above 5%      status 1 if a peak is 5% higher
"""

_LEAST_SHARE_OF_PART = 0.01  # of the wall time, for the time around the steps to be shown
_MOST_PROGRAMS = 5


class _DiffTable(NamedTuple):
    columns: Sequence[Column]
    rows: Sequence[Any]
    share: float = 1  # of the default number of rows

    def top(self, arguments: argparse.Namespace) -> int:
        return int(arguments.top or self.share * arguments.table_rows)


_Block = Union[str, _DiffTable]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    inputs.add_other_side(parser)
    answer.add_selection(parser, GROUPINGS)
    parser.set_defaults(by=None)  # then the output starts with the grouping that says the most
    answer.add_output(parser, more_formats=["markdown"])
    add_thresholds(parser, has_filters=True)


def run(arguments: argparse.Namespace) -> int:
    sides = inputs.sides(arguments)
    if len(sides) != 2:
        arguments.refuse("give two files or directories, or put --vs between the two sides")
    result = answer.analyse(diff, arguments, *sides)
    _show(result, arguments)
    return exit_status(result.gate, result.reasons)


def _show(result: Diff, arguments: argparse.Namespace) -> None:
    # A reader that leaves early must not turn a failure into success.
    with suppress(BrokenPipeError):
        if arguments.format == "markdown":
            print(*_markdown(result, arguments), sep="\n")
        else:
            answer.show(result, arguments, lambda result, _: _lines(result, arguments))
        sys.stdout.flush()


def _lines(result: Diff, arguments: argparse.Namespace) -> Iterator[str]:
    if result.gate:
        yield f"gate: {result.gate}"
        yield from (f"  {printable(reason)}" for reason in result.reasons)
        yield ""
    for position, block in enumerate(_blocks(arguments.by, result)):
        if position:
            yield ""
        if isinstance(block, str):
            yield block
        elif not isinstance(block.rows[0], OpChange):
            yield from table_lines(block.columns, block.rows)
        else:
            top = block.top(arguments)
            header, *lines = table_lines(block.columns, block.rows, top)
            yield header
            for line, row in zip(lines, block.rows[:top]):
                yield line
                yield from (printable(f"    {detail}") for detail in differences(row))
            yield from lines[top:]


def _markdown(result: Diff, arguments: argparse.Namespace) -> Iterator[str]:
    yield f"### costwire diff: {result.gate}" if result.gate else "### costwire diff"
    yield from _bullets(shareable(result.reasons))
    for block in _blocks(arguments.by, result):
        yield ""
        if isinstance(block, str):
            yield markdown.escaped(block)
        elif not isinstance(block.rows[0], OpChange):
            yield from markdown.table_lines(block.columns, block.rows)
        else:
            details = text_column("details", lambda row: "; ".join(differences(row)), True)
            top = block.top(arguments)
            yield from markdown.table_lines([*block.columns, details], block.rows, top)
    notes = (n for n in result.notes if arguments.verbose or n.importance is not Importance.DETAIL)
    yield from _bullets(f"Note: {note}" for note in shareable(notes))


def _bullets(texts: Iterable[str]) -> list[str]:
    lines = [f"- {markdown.escaped(text)}" for text in texts]
    return ["", *lines] if lines else []


def _blocks(by: str | None, result: Diff) -> Iterator[_Block]:
    steps = result.steps or 1
    if max(result.before_steps, result.after_steps) > 1:
        yield _heading(result)
    # A function that is compiled again has more programs, which are no news by themselves.
    compared = {row.name for row in result.programs if row.growth is not None}
    programs = [
        row for row in result.programs if row.growth is not None or row.name not in compared
    ]
    peaks = [*result.allocators, *large_programs(programs)[:_MOST_PROGRAMS]]
    if overall := [*filter(None, (result.wall, result.op_time)), *peaks]:
        yield _DiffTable(
            [*_OVERALL_COLUMNS, text_column("", lambda row: title(row, result))], overall
        )
    if work := [row for row in result.work if row.before or row.after]:
        yield _DiffTable(_WORK_COLUMNS, work)
    times = _OP_COLUMNS[:3]
    if steps > 1:
        in_all = f"in {steps:,} steps"
        times.append(Column(in_all, lambda row: signed(row.change_us * steps, format_time)))
    least = _LEAST_SHARE_OF_PART * sum(part.before_us for part in result.parts)
    parts = [part for part in result.parts if max(part.before_us, part.after_us) > least]
    if any(part.name != STEPS for part in parts):
        yield _DiffTable([*times, text_column("part", lambda row: row.name)], parts)
    if causes := [row for row in result.breakdown if row.before_us or row.after_us]:
        yield _DiffTable([*times, text_column("cause", lambda row: _cause(row, least))], causes)
    if result.grouping and not by:
        yield from _rows(result.grouping, result.groups, 0.5)
        yield from _rows("op", result.ops, 0.5)
    elif result.ops:
        yield from _rows(by or "op", result.ops, 1)


def _rows(by: str, rows: Sequence[OpChange], share: float) -> Iterator[_Block]:
    yield f"by {by}: {verdict_counts(rows)}"
    if changed := list(filter(has_changed, rows)):
        yield _DiffTable([*_OP_COLUMNS, text_column(by, lambda row: row.name)], changed, share)


def _heading(result: Diff) -> str:
    runs = result.before_runs or 1, result.after_runs or 1
    if max(runs) > 1:
        return f"the mean step, in the fastest of {runs[0]:,} and of {counted(runs[1], 'run')}"
    return f"the mean step, of {result.before_steps:,} and {counted(result.after_steps, 'step')}"


def _cause(row: CauseChange, least: float) -> str:
    return f"{row.cause} ({row.subject})" if row.subject and row.change_us > least else row.cause


def _figure(change: Change, value: float | None) -> str:
    return format_time(value) if change.unit == "us" else format_bytes(value)


_STYLES = {
    **dict.fromkeys(("slower", "bigger", "added", "more calls"), "red"),
    **dict.fromkeys(("faster", "smaller", "removed", "fewer calls"), "green"),
}
_VERDICT = Column(
    "verdict", lambda row: row.verdict, False, style=lambda row: _STYLES.get(row.verdict, "dim")
)
_OVERALL_COLUMNS = [
    Column("before", lambda change: _figure(change, change.before)),
    Column("after", lambda change: _figure(change, change.after)),
    Column("change", lambda row: growth_text(row.growth)),
    Column("noise", lambda change: _figure(change, change.noise), is_optional=True),
    _VERDICT,
]
_WORK_COLUMNS = [
    Column("before", lambda row: WORK[row.name][1](row.before)),
    Column("after", lambda row: WORK[row.name][1](row.after)),
    Column("change", lambda row: growth_text(row.growth)),
    text_column("work", lambda row: WORK[row.name][0]),
]
_OP_COLUMNS = [
    Column("before", lambda row: format_time(row.before_us)),
    Column("after", lambda row: format_time(row.after_us)),
    Column("change", lambda row: signed(row.change_us, format_time)),
    Column("noise", lambda row: format_time(row.noise_us), is_optional=True, is_minor=True),
    _VERDICT,
]
