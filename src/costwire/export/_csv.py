"""Rows as CSV that is safe to open in a spreadsheet."""

from __future__ import annotations

import csv
from collections.abc import Iterable
from typing import TextIO

from ..analysis._inert import printable


def write_csv(out: TextIO, rows: Iterable[Iterable[object]]) -> None:
    csv.writer(out, lineterminator="\n").writerows(map(_inert, row) for row in rows)


def _inert(cell: object) -> object:
    if not isinstance(cell, str):
        return cell
    text = printable(cell)
    # A spreadsheet runs a cell that starts like a formula, unless an apostrophe leads.
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
