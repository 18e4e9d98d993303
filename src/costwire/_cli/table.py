"""Aligned tables. On a terminal they fit its width, and have bars and colour."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from unicodedata import combining, east_asian_width

from .._notes import printable
from ..analysis._common.units import MISSING, format_share
from .terminal import BAR_WIDTH, Terminal, terminal

# In a pipe a longer cell runs over, so that one huge name does not pad every row to its length.
_WIDEST_COLUMN = 48
_NARROWEST_COLUMN = 12
_ROOM_FOR_NAMES = 24  # bars and minor columns are left out to keep this much
_GAP = "  "


class Column(NamedTuple):
    title: str
    cell: Callable[[Any], str | None]
    is_figure: bool = True
    is_optional: bool = False  # left out where no row has a value
    is_minor: bool = False  # left out where a terminal would cut the names too short
    widest: int | None = None  # a longer text is shortened, even in a pipe
    bar: Callable[[Any], float] | None = None  # the share to draw after it
    style: Callable[[Any], str | None] | None = None


def text_column(title: str, cell: Callable[[Any], str | None], is_optional: bool = False) -> Column:
    return Column(title, cell, False, is_optional)


def share_column(title: str, share: Callable[[Any], float]) -> Column:
    return Column(title, lambda row: format_share(share(row)), bar=share)


class _FilledColumn:
    def __init__(self, column: Column, cells: Sequence[str | None]) -> None:
        self.column = column
        self.cells = [column.title, *(printable(MISSING if c is None else c) for c in cells)]
        if column.widest:
            self.cells = [shortened(cell, column.widest) for cell in self.cells]
        self.width = max(map(_width, self.cells))


def table_lines(
    columns: Sequence[Column], rows: Sequence[Any], top: int | None = None, rest: Any = None
) -> Iterator[str]:
    """Show the first `top` rows. Then show the row `rest` for the others, or else count them."""
    shown, hidden = list(rows[:top]), len(rows[top:]) if top else 0
    if hidden and rest:
        shown.append(rest)
    filled = [_FilledColumn(column, [column.cell(row) for row in shown]) for column in columns]
    filled = [f for f in filled if not f.column.is_optional or set(f.cells[1:]) - {"", MISSING}]
    screen = terminal()
    if screen:
        filled = _without_minor(filled, screen)
        filled = _with_bars(filled, shown, screen)
        _fit(filled, screen)
    for line, row in enumerate([None, *shown]):
        cells = []
        for item in filled:
            cell, column = item.cells[line], item.column
            width = item.width if screen else min(item.width, _WIDEST_COLUMN)
            padding = " " * (width - _width(cell))
            if screen and line == 0:
                cell = screen.styled(cell, "bold")
            elif screen and column.style:
                cell = screen.styled(cell, column.style(row))
            cells.append(padding + cell if column.is_figure else cell + padding)
        yield _GAP.join(cells).rstrip()
    if hidden and not rest:
        yield f"({hidden:,} more)"


def _width_needed(filled: list[_FilledColumn]) -> int:
    *others, names = filled
    widths = (f.width if f.column.is_figure else min(f.width, _NARROWEST_COLUMN) for f in others)
    return sum(width + len(_GAP) for width in widths) + min(names.width, _ROOM_FOR_NAMES)


def _without_minor(filled: list[_FilledColumn], screen: Terminal) -> list[_FilledColumn]:
    kept = list(filled)
    for item in reversed(filled):
        if item.column.is_minor and _width_needed(kept) > screen.width:
            kept.remove(item)
    return kept


def _with_bars(
    filled: list[_FilledColumn], rows: Sequence[Any], screen: Terminal
) -> list[_FilledColumn]:
    if _width_needed(filled) + BAR_WIDTH + len(_GAP) > screen.width:
        return filled
    with_bars = []
    for item in filled:
        with_bars.append(item)
        if share := item.column.bar:
            column = Column("", str, is_figure=False, style=lambda row: "cyan")
            with_bars.append(_FilledColumn(column, [screen.bar(share(row)) for row in rows]))
    return with_bars


def _fit(filled: list[_FilledColumn], screen: Terminal) -> None:
    """Narrow the widest text column until the table fits. The names may be twice as wide."""
    texts = [item for item in filled if not item.column.is_figure]
    for item in texts:
        item.width = min(item.width, screen.width)
    for _ in range(sum(item.width + len(_GAP) for item in filled) - len(_GAP) - screen.width):
        if wide := [item for item in texts if item.width > _NARROWEST_COLUMN]:
            max(wide, key=lambda item: item.width / (2 if item is filled[-1] else 1)).width -= 1
    for item in texts:
        item.cells = [shortened(cell, item.width) for cell in item.cells]


def shortened(text: str, width: int) -> str:
    """Cut out the middle, as names differ at both ends."""
    if _width(text) <= width:
        return text
    ellipsis = screen.ellipsis if (screen := terminal()) else "..."
    room = width - len(ellipsis)
    return _leading(text, room // 2) + ellipsis + _leading(text[::-1], room - room // 2)[::-1]


def _leading(text: str, width: int) -> str:
    kept = text[:width]
    while _width(kept) > width:
        kept = kept[:-1]
    return kept


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(map(_char_width, text))


def _char_width(char: str) -> int:
    if east_asian_width(char) in "WF":
        return 2
    return 0 if combining(char) else 1
