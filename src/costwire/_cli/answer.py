"""What the commands that run an analysis share: their options, the call, and the output."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, suppress
from functools import partial
from itertools import chain
from math import inf
from typing import TYPE_CHECKING, TypeVar

from .. import Error
from .._collect.collect import InputsWithOptions, SideError
from .._notes import Importance, Note
from .._trace.ops import Kind
from ..analysis._common.selection import pattern
from ..analysis._tables import Result, plain, row_type
from ..readers._record import Meter
from . import inputs, jobs
from .terminal import print_notes, progress

if TYPE_CHECKING:
    from concurrent.futures import Executor

    from .._share.redact import StandInRedactor

T = TypeVar("T")
R = TypeVar("R", bound=Result)

REDACTED = Note("Redacted. Known op types, shapes, sizes, times and the structure still show.")

_TABLE_ROWS = 20
_OPTIONS = (  # these go to the analysis under the same names
    *("step", "tag", "step_function", "by", "depth", "kind", "name", "device"),
    *("sort", "peak_flops", "peak_bandwidth", "fail_work_above", "fail_above", "fail_memory_above"),
)
_RATE = r"(?i)\s*([0-9.]+(?:e\+?[0-9]+)?)\s*(?:([kMGTP])(i?))?(?:(?:FLOP|(?-i:B))(?:/?s)?)?\s*"


def add_output(
    parser: argparse.ArgumentParser,
    table_rows: int | None = _TABLE_ROWS,
    more_formats: Sequence[str] = (),
) -> None:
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
    formats = "table", "json", "csv", *more_formats
    add("--format", choices=formats, default="table", help="(default: table)")
    add("-v", "--verbose", action="store_true", help="show every note under a table")


def add_selection(parser: argparse.ArgumentParser, groupings: Sequence[str] = ()) -> None:
    """Without `groupings`, add only the filters."""
    add = parser.add_argument_group("selection").add_argument
    kind = "only this kind (default: all but wait and runtime)"
    if groupings:
        add("--by", choices=groupings, default="op", help="what a row sums (default: op)")
        add(
            "--depth",
            type=_positive,
            metavar="N",
            help="levels (default: 1 of a scope, all of a layer)",
        )
        kind = "the time to rank (default: kernels if there are any, else the host)"
    add("--kind", choices=[kind.value for kind in Kind], help=kind)
    add(
        "--name",
        type=accepted_by(pattern),
        metavar="REGEX",
        help="only ops with this in their name",
    )
    add(
        "--device",
        type=accepted_by(pattern),
        metavar="REGEX",
        help="only devices with this in their name",
    )


def add_peaks(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group(
        "what one device can do (default: from the profile)"
    ).add_argument
    add("--peak-flops", type=_rate, metavar="RATE", help="FLOPs a second, such as 125T or 1.25e14")
    add(
        "--peak-bandwidth", type=_rate, metavar="RATE", help="bytes a second, such as 900G or 838Gi"
    )


def add_jobs(parser: argparse.ArgumentParser, use: str = "") -> None:
    purpose = f"processes that read files at once{use} (default: 1, or 2 to compare large files)"
    parser.add_argument("-j", "--jobs", type=_positive, metavar="N", help=purpose)


def add_redact(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--redact",
        action="store_true",
        help="give names stand-ins, and keep only known types, shapes, times and structure",
    )


def redactor(arguments: argparse.Namespace) -> StandInRedactor | None:
    if not vars(arguments).get("redact"):
        return None
    from .._share.redact import StandInRedactor

    return StandInRedactor()


def analyse(
    function: Callable[..., T],
    arguments: argparse.Namespace,
    *sides: list[str],
    **named_files: str | None,
) -> T:
    """Call an analysis on each side's files, or on FILE, with the options that the command has."""
    sides = sides or (arguments.files,)
    files = [*chain(*sides), *filter(None, named_files.values())]
    inputs.check_standard_input(arguments, files)
    with _processes(arguments, sides, files) as executor, progress() as meter:
        return _call(function, arguments, sides, named_files, meter, executor)


def _processes(
    arguments: argparse.Namespace, sides: Sequence[list[str]], files: list[str]
) -> AbstractContextManager[Executor | None]:
    is_redacting = vars(arguments).get("redact")  # then one process must choose all stand-ins
    if arguments.jobs is None and not is_redacting and jobs.are_worth_a_helper(sides):
        return jobs.helper(arguments)
    return jobs.executor(arguments, files)


def _call(
    function: Callable[..., T],
    arguments: argparse.Namespace,
    sides: Sequence[list[str]],
    named_files: dict[str, str | None],
    meter: Meter | None,
    executor: Executor | None,
) -> T:
    options = {name: value for name, value in vars(arguments).items() if name in _OPTIONS}
    if "by" in options:
        options["by"] = options["by"] or "op"
    how = arguments.type, arguments.input_format, arguments.salvage, meter, redactor(arguments)
    for name, file in named_files.items():  # --type and --from do not apply to these
        if file is not None:
            options[name] = InputsWithOptions(inputs.path_or_stdin(file), None, None, *how[2:])
    is_one_task = arguments.jobs is None  # then an executor is the helper, which reads a whole side
    paths = [list(map(inputs.path_or_stdin, side)) for side in sides]
    requests = [InputsWithOptions(side, *how, is_one_task) for side in paths]
    return _naming_files(partial(function, *requests, executor=executor, **options), sides)


def _naming_files(analysis: Callable[[], T], sides: Sequence[list[str]]) -> T:
    try:
        return analysis()
    except OSError as error:
        raise inputs.unreadable(error) from None
    except SideError as error:
        raise inputs.FileError(sides[0 if error.is_before else 1], error.error) from None


def show(
    result: R, arguments: argparse.Namespace, table: Callable[[R, int], Iterable[str]]
) -> None:
    """Print a result in the chosen format. `table(result, top)` gives the lines of its table."""
    if arguments.format == "json":
        import json  # slow to import

        document = plain(result)
        if arguments.top:
            document["ops"] = document["ops"][: arguments.top]
        print(json.dumps(document, indent=2))
    elif arguments.format == "csv":
        show_csv(result._table()[0], result.rows()[: arguments.top], result.notes)
    else:
        show_table(
            table(result, arguments.top or arguments.table_rows), result.notes, arguments.verbose
        )


def show_csv(row_class: type, rows: Iterable[Iterable[object]], notes: Sequence[Note]) -> None:
    from ..export._csv import write_csv

    write_csv(sys.stdout, chain([row_type(row_class)._fields], rows))
    print_notes(notes, sys.stderr)


def show_table(lines: Iterable[str], notes: Sequence[Note], verbose: bool) -> None:
    if warnings := [note for note in notes if note.importance is Importance.FIRST]:
        print_notes(warnings, sys.stdout)
        print()
    notes = [n for n in notes if n not in warnings and (verbose or n.importance is Importance.KEY)]
    print(*lines, sep="\n")
    if notes:
        print()
        print_notes(notes, sys.stdout)


def _positive(text: str) -> int:
    if not text.isdecimal() or not 0 < len(text.lstrip("0")) < 19:
        raise argparse.ArgumentTypeError(f"expected a number from 1 up, got {text!r}")
    return int(text)


def _rate(text: str) -> float:
    with suppress(ValueError):
        if found := re.fullmatch(_RATE, text, re.ASCII):
            power = "KMGTP".index(found[2].upper()) + 1 if found[2] else 0
            rate: float = float(found[1]) * (1024 if found[3] else 1000) ** power
            if 1 <= rate < inf:
                return rate
    raise argparse.ArgumentTypeError(f"expected a rate such as 900G or 9e11, got {text!r}")


def accepted_by(check: Callable[[str], object]) -> Callable[[str], str]:
    """Make an argparse `type` that returns the text as it is, unless `check` raises an `Error`."""

    def checked(text: str) -> str:
        try:
            check(text)
        except Error as error:
            raise argparse.ArgumentTypeError(str(error)) from None
        return text

    return checked
