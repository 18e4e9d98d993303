"""Aligned tables for a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import combining, east_asian_width

from ..export._text import printable
from .units import MISSING

# A longer cell runs over, so that one huge name does not pad every row to its length.
_WIDEST_COLUMN = 48


class Column(NamedTuple):
    title: str
    cell: Callable[[Any], str | None]
    is_figure: bool = True
    is_optional: bool = False  # left out where no row has a value


def text_column(title: str, cell: Callable[[Any], str | None], is_optional: bool = False) -> Column:
    return Column(title, cell, False, is_optional)


def table_lines(
    columns: Sequence[Column], rows: Sequence[Any], top: int | None = None, rest: Any = None
) -> Iterator[str]:
    """Show `top` rows, then `rest` as a row for the others or else their number."""
    shown, hidden = list(rows[:top]), len(rows[top:]) if top else 0
    shown += [rest] if hidden and rest else []
    filled = [(column, [column.cell(row) for row in shown]) for column in columns]
    aligned = [
        _aligned(column, [printable(MISSING if cell is None else cell) for cell in cells])
        for column, cells in filled
        if not column.is_optional or any(cell not in (None, "", MISSING) for cell in cells)
    ]
    yield from ("  ".join(line).rstrip() for line in zip(*aligned))
    if hidden and not rest:
        yield f"({hidden:,} more)"


def _aligned(column: Column, cells: list[str]) -> list[str]:
    cells = [column.title, *cells]
    width = min(max(map(_width, cells)), _WIDEST_COLUMN)
    paddings = (" " * (width - _width(cell)) for cell in cells)
    return [pad + cell if column.is_figure else cell + pad for cell, pad in zip(cells, paddings)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else not combining(char) for char in text)
