"""Markdown, for a job summary or a pull request. Text from a trace stays text there."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from html import escape
from typing import Any

from .._notes import printable
from ..analysis._common.units import MISSING
from .table import Column

# An underscore inside a word means nothing.
_MARKUP = re.compile(r"[\\`*\[\]~$#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes links of addresses, "@name" and "#12" even if they are escaped. An invisible word
# joiner prevents that.
_LINK = re.compile(r"@|#(?=[0-9])|:(?=//)|www(?=\.)", re.IGNORECASE)


def escaped(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", escape(printable(text), quote=False))
    return _LINK.sub(r"\g<0>&NoBreak;", text).replace("|", "&#124;")


def table_lines(
    columns: Sequence[Column], rows: Sequence[Any], top: int | None = None
) -> Iterator[str]:
    filled = [(column, [column.cell(row) or MISSING for row in rows[:top]]) for column in columns]
    filled = [(c, cells) for c, cells in filled if not c.is_optional or set(cells) - {MISSING}]
    yield _line(escaped(column.title) for column, _ in filled)
    yield _line("--:" if column.is_figure else "---" for column, _ in filled)
    for cells in zip(*(cells for _, cells in filled)):
        yield _line(map(escaped, cells))
    if top and rows[top:]:
        yield from ("", f"({len(rows) - top:,} more)")


def _line(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cells)} |"
