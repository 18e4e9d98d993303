"""`costwire path`: its arguments and its tables."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from functools import partial
from heapq import nlargest

from .. import Error
from ..analysis._common.selection import pattern
from ..analysis._common.units import format_time
from ..analysis._path import CriticalPath, checked_factor, path
from . import answer
from .sections import TYPE_AND_NAME, node_lines, path_line
from .table import Column, share_column, table_lines

EXAMPLES = """\
  costwire path step.pb                 the longest chain of ops that wait for each other
  costwire path logs/ --step 3          that of one step, and not of a typical one
  costwire path step.pb --top all       every execution on it
  costwire path step.pb --speed-up conv=2    the most to gain from convolutions twice as fast
  costwire path step.pb --format csv    every op, with its time on the path and its slack
"""

_NEARLY_CRITICAL = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--speed-up",
        type=_pattern_and_factor,
        action="append",
        dest="factors",
        metavar="REGEX=FACTOR",
        help="as if the ops with this in their name were that many times as fast; repeatable",
    )
    answer.add_output(parser, table_rows=15)


def run(arguments: argparse.Namespace) -> None:
    speed_up: dict[str, float] = {}
    for text, factor in arguments.factors or ():
        speed_up.pop(text, None)  # so that a repeated pattern counts as the later one
        speed_up[text] = factor
    answer.show(answer.analyse(partial(path, speed_up=speed_up), arguments), arguments, _table)


def _pattern_and_factor(text: str) -> tuple[str, float]:
    try:
        expression, factor = text.rsplit("=", 1)
        return pattern(expression).pattern, checked_factor(float(factor))
    except Error as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a form like conv=2, got {text!r}") from None


def _table(result: CriticalPath, top: int) -> Iterator[str]:
    yield path_line(result.length_us, result.share, len(result.nodes))
    yield ""
    on_path = [row for row in result.ops if row.path_count]
    if len(result.nodes) > max(top, len(on_path)):  # a loop, which reads better summed up
        columns = [
            Column("on path", lambda row: format_time(row.path_us)),
            share_column("share", lambda row: row.path_us / (result.length_us or 1)),
            Column("count", lambda row: f"{row.path_count:,}"),
        ]
        yield from table_lines([*columns, *TYPE_AND_NAME], on_path, top)
    else:
        longest = nlargest(top, range(len(result.nodes)), key=lambda i: result.nodes[i].duration_us)
        yield from node_lines([result.nodes[index] for index in sorted(longest)], result.length_us)
        if len(result.nodes) > top:
            yield f"({len(result.nodes) - top:,} shorter ones in between)"
    if off_path := [row for row in result.ops if not row.path_count]:
        yield from ("", "off the path, with the least slack")
        slack = Column("slack", lambda row: format_time(row.slack_us))
        rows = top if top >= len(off_path) else min(top, _NEARLY_CRITICAL)
        yield from table_lines([slack, *TYPE_AND_NAME], off_path, rows)
