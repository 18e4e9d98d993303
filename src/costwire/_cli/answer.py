"""What the commands that analyse have in common: their options, and JSON and CSV."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Callable, Iterable
from itertools import chain
from typing import TypeVar

from .. import Error
from ..analysis._model import Kind
from ..analysis._reading import Request, SideError
from ..analysis._result import Result, plain
from ..analysis._selection import GROUPINGS, pattern
from . import jobs, source
from .progress import progress

T = TypeVar("T")
R = TypeVar("R", bound=Result)

_TABLE_ROWS = 20


def add_output(parser: argparse.ArgumentParser, table_rows: int | None = _TABLE_ROWS) -> None:
    add_jobs(parser)
    add = parser.add_argument_group("output").add_argument
    parser.set_defaults(top=None, table_rows=table_rows)
    if table_rows:
        add(
            "--top",
            type=lambda text: sys.maxsize if text == "all" else _positive(text),
            metavar="N",
            help=f"rows to show, or 'all' (default: {table_rows} in a table, else all)",
        )
    add("--format", choices=("table", "json", "csv"), default="table", help="(default: table)")


def add_selection(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("selection").add_argument
    add("--by", choices=GROUPINGS, default="op", help="what a row sums (default: op)")
    add("--depth", type=_positive, default=1, metavar="N", help="levels in a scope (default: 1)")
    add(
        "--kind",
        choices=[kind.value for kind in Kind],
        help="the time to rank (default: kernels if there are any, else the host)",
    )
    add("--name", type=_pattern, metavar="REGEX", help="only ops with this in their name")
    add("--device", type=_pattern, metavar="REGEX", help="only devices with this in their name")


def add_jobs(parser: argparse.ArgumentParser, use: str = "") -> None:
    purpose = f"processes that read files at once{use} (default: 1)"
    parser.add_argument("-j", "--jobs", type=_positive, default=1, metavar="N", help=purpose)


def analyse(
    function: Callable[..., T],
    arguments: argparse.Namespace,
    *sides: list[str],
    **named_files: str | None,
) -> T:
    """Call an analysis on each side's files, or on FILE, with the options that the command has."""
    names = ("step", "tag", "by", "depth", "kind", "name", "device")
    options = {name: value for name, value in vars(arguments).items() if name in names}
    sides = sides or (arguments.files,)
    files = [*chain(*sides), *filter(None, named_files.values())]
    source.check_standard_input(arguments, files)
    with progress() as meter, jobs.executor(arguments, files) as executor:
        how = arguments.type, arguments.source_format, arguments.salvage, meter
        for name, file in named_files.items():  # another kind of file, so with no --type
            options[name] = (
                None if file is None else Request(source.origin(file), None, None, *how[2:])
            )
        requests = [Request(list(map(source.origin, side)), *how) for side in sides]
        try:
            return function(*requests, executor=executor, **options)
        except OSError as error:
            raise source.unreadable(error) from None
        except SideError as error:
            raise source.FileError(sides[0 if error.is_before else 1], error.reason) from None


def show(
    result: R, arguments: argparse.Namespace, table: Callable[[R, int], Iterable[str]]
) -> None:
    """`table` gives the lines for a terminal, with at most so many rows."""
    if arguments.format == "json":
        document = plain(result)
        document["ops"] = document["ops"][: arguments.top]
        print(json.dumps(document, indent=2))
    elif arguments.format == "csv":
        from ..analysis._tables import row_type
        from ..export._csv import write_csv

        header = row_type(result._table()[0])._fields
        write_csv(sys.stdout, [header, *result.rows()[: arguments.top]])
        source.print_notes(result.notes, sys.stderr)
    else:
        print(*table(result, arguments.top or arguments.table_rows), sep="\n")
        if result.notes:
            print()
            source.print_notes(result.notes, sys.stdout)


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 19:
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, got {text!r}")
    return int(text)


def _pattern(text: str) -> str:
    try:
        return pattern(text).pattern
    except Error as error:
        raise argparse.ArgumentTypeError(str(error)) from None
