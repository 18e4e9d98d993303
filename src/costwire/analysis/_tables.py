"""Results as flat rows for a data frame or CSV, and as a table in a notebook."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any

from ._inert import printable

_COLUMN_TYPES = {"str": str, "int": int, "float": float, "bool": bool}
_SEQUENCES = ("tuple[str, ...]", "tuple[int, ...]")  # these become text
_NOTEBOOK_ROWS = 20


@cache
def row_type(cls: type) -> Any:
    """A named tuple with typed fields. From dicts, polars would guess types by the first rows."""
    columns = {}
    for field in fields(cls):
        annotation = str(field.type).removesuffix(" | None")
        if annotation in _COLUMN_TYPES or annotation in _SEQUENCES:
            columns[field.name] = _COLUMN_TYPES.get(annotation, str)
    flat = namedtuple("flat", columns)  # type: ignore[misc]
    members = {"__annotations__": columns, "__reduce__": lambda row: (_row, (cls, *row))}
    return type(cls.__name__, (flat,), {"__slots__": (), **members})


def _row(cls: type, *values: Any) -> Any:
    return row_type(cls)(*values)


def flat_rows(items: Iterable[Any]) -> list[Any]:
    rows = []
    for item in items:
        flat = row_type(item.__class__)
        rows.append(flat(*[_cell(name, getattr(item, name)) for name in flat._fields]))
    return rows


def _cell(name: str, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return f"[{','.join(map(str, value))}]" if name == "shape" else " ".join(value)


def as_html(parts: Mapping[str, Any], notes: Iterable[str]) -> str:
    """Plain values make a first line, and each row or run of rows a table."""
    figures, tables = [], []
    for name, value in parts.items():
        items = value if isinstance(value, tuple) else (value,)
        if items and is_dataclass(items[0]):
            tables.append(_html_table(name, items))
        elif items and value is not None:
            figures.append(f"{name} <b>{' '.join(map(_html, items))}</b>")
    remarks = (f"<p>Note: {_html(note)}</p>" for note in notes)
    content = "".join([f"<p>{', '.join(figures)}</p>", *tables, *remarks])
    # The classes keep a notebook from typesetting a name with dollar signs as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{content}</div>'


def _html_table(name: str, items: Sequence[Any]) -> str:
    rows = flat_rows(items[:_NOTEBOOK_ROWS])
    used = [i for i, column in enumerate(zip(*rows)) if any(cell is not None for cell in column)]
    header = "".join(f"<th>{rows[0]._fields[index]}</th>" for index in used)
    body = "".join(f"<tr>{''.join(_html_cell(row[i]) for i in used)}</tr>" for row in rows)
    part = f", the first {len(rows)} of {len(items):,}" if len(items) > len(rows) else ""
    return (
        f"<p>{name}{part}</p><table><thead><tr>{header}</tr></thead><tbody>{body}</tbody></table>"
    )


def _html_cell(value: Any) -> str:
    side = "left" if isinstance(value, str) else "right"
    return f'<td style="text-align:{side}">{_html(value)}</td>'


def _html(value: Any) -> str:
    from html import escape  # slow to import

    if isinstance(value, float):
        return f"{value:,.3f}".rstrip("0").rstrip(".")
    return "" if value is None else escape(printable(str(value)))
