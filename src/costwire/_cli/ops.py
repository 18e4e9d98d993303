"""`costwire ops`: its arguments and its three output formats."""

from __future__ import annotations

import argparse
import json
import sys
from typing import Any

from ..analysis._model import Kind
from ..analysis._ops import GROUPINGS, Ranking, Row, rank_ops
from ..analysis._steps import STEP_STATS_TYPES, traces
from ..analysis._totals import Totals
from ..export._csv import write_csv
from ..readers._record import Wanted
from . import source
from .table import format_time, table_lines

_TABLE_ROWS = 20
_COLUMNS = ("name", "type", "count", "total_us", "share")  # the fields of a Row
_WANTED = Wanted(
    "step stats",
    STEP_STATS_TYPES,
    "; record them with RunOptions(trace_level=RunOptions.FULL_TRACE)",
)

_EXAMPLES = """\
examples:
  costwire ops step.pb                        the 20 slowest ops
  costwire ops step.pb --by type --top 5      the five slowest op types
  costwire ops step.pb --by scope --depth 2   time by layer
  costwire ops logs/ --step 3                 one step in a TensorBoard log directory
  costwire ops gpu.pb.gz --kind copy          transfers to and from the GPUs
  costwire ops - --format csv < step.pb       every op, for a spreadsheet
"""


def add_command(commands: Any) -> None:
    parser = source.add_command(commands, "ops", "rank the ops of a trace by time", _EXAMPLES)
    parser.set_defaults(run=_run)
    add = parser.add_argument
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


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 19:
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, got {text!r}")
    return int(text)


def _run(arguments: argparse.Namespace) -> None:
    reader, totals = source.reader(arguments, _WANTED), Totals()
    for file, trace in traces(source.reading(reader)):
        totals.add(trace, file)
    if not totals.steps:
        raise reader.failure(f"no step stats found{_WANTED.advice}")
    kind = Kind(arguments.kind) if arguments.kind else None
    ranking = rank_ops(totals, arguments.by, kind, arguments.depth)
    _show(ranking._replace(notes=(*reader.notes, *ranking.notes)), arguments)


def _show(ranking: Ranking, arguments: argparse.Namespace) -> None:
    if arguments.format == "table":
        _print_table(ranking, arguments.by, arguments.top or _TABLE_ROWS)
    elif arguments.format == "json":
        _print_json(ranking, ranking.rows[: arguments.top])
    else:
        write_csv(sys.stdout, [_COLUMNS, *ranking.rows[: arguments.top]])
        source.print_notes(ranking.notes, sys.stderr)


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
    steps = [f"{ranking.steps:,} steps"] if ranking.steps > 1 else []
    print(", ".join([*steps, f"wall {format_time(ranking.wall_us)}", *times]), end="\n\n")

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
        source.print_notes(ranking.notes, sys.stdout)
