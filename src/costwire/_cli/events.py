"""`costwire events`: its arguments, and its rows, which are written as they are made."""

from __future__ import annotations

import argparse
import json
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields
from itertools import islice
from typing import Any

from ..analysis._common.units import format_time
from ..analysis._events import Event, stream_events
from . import answer
from .sections import TYPE_AND_NAME
from .table import Column, table_lines, text_column

EXAMPLES = """\
  costwire events step.pb                               the first 20 executions
  costwire events logs/ --format csv > events.csv       all of them, for pandas or polars
  costwire events host.xplane.pb --kind kernel --step 3     the GPU kernels of one step
  costwire events host.xplane.pb --kind runtime         what the host did besides ops
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    answer.add_selection(parser)
    answer.add_output(parser)


def run(arguments: argparse.Namespace) -> None:
    rows, length, notes = answer.analyse(stream_events, arguments)
    if arguments.format == "json":
        sys.stdout.writelines(_json(islice(rows, arguments.top), notes))
    elif arguments.format == "csv":
        answer.show_csv(Event, islice(rows, arguments.top), notes)
    else:
        shown = [Event(*row) for row in islice(rows, arguments.top or arguments.table_rows)]
        answer.show_table(_table(shown, length - len(shown)), notes, arguments.verbose)


def _json(rows: Iterable[tuple[Any, ...]], notes: Sequence[str]) -> Iterator[str]:
    keys, separator = [field.name for field in fields(Event)], "\n"
    yield '{\n  "events": ['
    for row in rows:
        yield f"{separator}    {json.dumps(dict(zip(keys, row)))}"
        separator = ",\n"
    yield f'\n  ],\n  "notes": {json.dumps(notes)}\n}}\n'


def _table(events: Sequence[Event], hidden: int) -> Iterator[str]:
    columns = [
        # Rounded to three digits, the starts of neighbouring events would look the same.
        Column("start", lambda row: f"{row.start_us:,.3f} us"),
        Column("time", lambda row: format_time(row.duration_us)),
        Column("self", lambda row: format_time(row.self_us), is_minor=True),
        Column("step", lambda row: None if row.step is None else str(row.step), is_optional=True),
        text_column("kind", lambda row: row.kind),
        text_column("device", lambda row: row.device or None)._replace(is_minor=True),
        text_column("thread", lambda row: row.thread, is_optional=True)._replace(is_minor=True),
        *TYPE_AND_NAME,
    ]
    yield from table_lines(columns, events)
    if hidden:
        yield f"({hidden:,} more; --format csv gives them all)"
