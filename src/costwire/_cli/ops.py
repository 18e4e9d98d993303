"""`costwire ops`: its arguments and its three output formats."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any, TextIO

from .. import DecodeError, Error
from ..analysis._model import Kind
from ..analysis._ops import GROUPINGS, Ranking, Row, rank_ops
from ..analysis._step_stats import trace_from_bytes
from ..export._csv import write_csv
from ..readers._detect import LANE_PATHS, detect_trace_type
from ..readers._files import read_bytes
from .table import format_time, table_lines

_TABLE_ROWS = 20
_COLUMNS = ("name", "type", "count", "total_us", "share")  # the fields of a Row
_TRACE_TYPES = {cls.__name__: cls for cls in LANE_PATHS}

_EXAMPLES = """\
examples:
  costwire ops step.pb                        the 20 slowest ops
  costwire ops step.pb --by type --top 5      the five slowest op types
  costwire ops step.pb --by scope --depth 2   time by layer
  costwire ops gpu.pb.gz --kind copy          transfers to and from the GPUs
  costwire ops - --format csv < step.pb       every op, for a spreadsheet
"""


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "ops",
        help="rank the ops of a trace by time",
        description="Rank the ops of a trace by time.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.set_defaults(analyse=_analyse, show=_show)
    add = parser.add_argument
    add("file", metavar="FILE", help="binary RunMetadata or StepStats; - is standard input")
    add("--by", choices=GROUPINGS, default="op", help="what a row sums (default: op)")
    add("--depth", type=_positive, default=1, metavar="N", help="levels in a scope (default: 1)")
    add(
        "--kind",
        choices=[kind.value for kind in Kind],
        help="the time to rank (default: GPU kernels if there are any, else the host)",
    )
    add(
        "--top",
        type=lambda text: sys.maxsize if text == "all" else _positive(text),
        metavar="N",
        help=f"rows to show, or 'all' (default: {_TABLE_ROWS} in a table, else all)",
    )
    add("--format", choices=("table", "json", "csv"), default="table", help="(default: table)")
    add(
        "--type",
        type=lambda name: name.removeprefix("tensorflow."),
        choices=_TRACE_TYPES,
        help="the file's message type (default: told from its content)",
    )


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 19:
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, got {text!r}")
    return int(text)


def _analyse(arguments: argparse.Namespace) -> Ranking:
    data = read_bytes(arguments.file)
    cls = _TRACE_TYPES[arguments.type] if arguments.type else detect_trace_type(data)
    try:
        trace = trace_from_bytes(cls, data)
    except DecodeError as error:
        raise Error(f"corrupt {cls.__name__}: {error}") from None
    kind = Kind(arguments.kind) if arguments.kind else None
    return rank_ops(trace, arguments.by, kind, arguments.depth)


def _show(ranking: Ranking, arguments: argparse.Namespace) -> None:
    if arguments.format == "table":
        _print_table(ranking, arguments.by, arguments.top or _TABLE_ROWS)
    elif arguments.format == "json":
        _print_json(ranking, ranking.rows[: arguments.top])
    else:
        write_csv(sys.stdout, [_COLUMNS, *ranking.rows[: arguments.top]])
        sys.stdout.flush()  # a closed pipe must end the run before the notes
        _print_notes(ranking, sys.stderr)


def _print_json(ranking: Ranking, rows: tuple[Row, ...]) -> None:
    document = {
        "wall_us": ranking.wall_us,
        "steps": ranking.steps,
        "time_us": {kind.value: ranking.time_us.get(kind) for kind in Kind},
        "ranked": [kind.value for kind in ranking.kinds],
        "ops": [dict(zip(_COLUMNS, row)) for row in rows],
        "notes": ranking.notes,
    }
    print(json.dumps(document, indent=2))


def _print_table(ranking: Ranking, by: str, top: int) -> None:
    times = [f"{kind.value} {format_time(total)}" for kind, total in ranking.time_us.items()]
    print(", ".join([f"wall {format_time(ranking.wall_us)}", *times]), end="\n\n")

    table = [["total", "share", "count", *(["type"] if by == "op" else []), by]]
    rows, hidden = ranking.rows[:top], ranking.rows[top:]
    if hidden:
        _, _, *numbers = zip(*hidden)
        rows += (Row(f"({len(hidden):,} more)", "", *map(sum, numbers)),)
    for row in rows:
        op_type = ["?" if row.type is None else row.type] if by == "op" else []
        figures = [format_time(row.total_us), f"{row.share:.1%}", f"{row.executions:,}"]
        table.append([*figures, *op_type, row.name])
    print(*table_lines(table, numeric_columns=3), sep="\n")
    if ranking.notes:
        print()
        _print_notes(ranking, sys.stdout)


def _print_notes(ranking: Ranking, out: TextIO) -> None:
    for note in ranking.notes:
        print(f"note: {note}", file=out)
