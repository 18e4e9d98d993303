"""Aligned tables and readable units for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from unicodedata import combining, east_asian_width

from ..export._text import printable

# A longer cell runs over, so that one huge name does not pad every row to its length.
_WIDEST_COLUMN = 48


def format_time(micros: int) -> str:
    if micros < 1000:
        return f"{micros} us"
    if micros < 999_995:  # from here on it would round to 1000.00 ms
        return f"{micros / 1e3:.2f} ms"
    return f"{micros / 1e6:,.2f} s"


def table_lines(rows: Sequence[Sequence[str]], numeric_columns: int) -> Iterator[str]:
    """Align the first `numeric_columns` columns right and the others left."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [min(max(map(_width, column)), _WIDEST_COLUMN) for column in zip(*cells)]
    for row in cells:
        padded = []
        for column, (cell, width) in enumerate(zip(row, widths)):
            padding = " " * (width - _width(cell))
            padded.append(padding + cell if column < numeric_columns else cell + padding)
        yield "  ".join(padded).rstrip()


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(2 if east_asian_width(char) in "WF" else not combining(char) for char in text)
