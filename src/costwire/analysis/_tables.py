"""What all results have in common: frozen rows, pickling, flat tables and a notebook's view."""

from __future__ import annotations

import re
import sys
from collections import namedtuple
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields, is_dataclass
from functools import cache
from importlib import import_module
from typing import Any, TypeVar, cast

from .._errors import Error, quoted
from .._message import dataclass_transform
from .._notes import Note, printable

T = TypeVar("T")

_PACKAGE = __name__.rpartition(".")[0]
_CLASSES: dict[str, type] = {}  # the results and rows that are imported so far, by name

_COLUMN_TYPES = {"str": str, "int": int, "float": float, "bool": bool}
_SEQUENCES = ("tuple[str, ...]", "tuple[int, ...]")  # these become text
_NOTEBOOK_ROWS = 20


def unpickle(name: str, row: tuple[Any, ...] | None = None, parent: str | None = None) -> Any:
    """`pickle` calls this to rebuild a result or a row, so that private modules can move."""
    package = import_module(_PACKAGE)
    for public_name in package.__all__:
        if name not in _CLASSES:
            getattr(package, public_name)  # loads one more analysis, which registers its classes
    if name not in _CLASSES:
        raise Error(f"this pickle holds a {name!r}, which is from a later version of costwire")
    return object.__new__(_CLASSES[name]) if row is None else flat_row(_CLASSES[name], parent, *row)


unpickle.__module__ = _PACKAGE  # so that pickles refer to it by its public name


class Row:
    """A result or one of its rows. Users keep these as pickles, so names must not change."""

    def __reduce__(self) -> tuple[Any, ...]:
        # Notes are stored as plain text, so that a pickle names no private class.
        state = vars(self).copy()
        for name in state.keys() & {"notes", "obstacles", "reasons"}:
            state[name] = tuple(map(str, state[name]))
        return unpickle, (type(self).__name__,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        # An older pickle lacks the fields that were added since. They get their defaults.
        for field in fields(cast(Any, self)):
            vars(self)[field.name] = state.get(field.name, field.default)


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # `dataclass` is slow to generate a missing one
    _CLASSES[cls.__name__] = cls
    return dataclass(frozen=True)(cls)


class Result(Row):
    """A frozen answer. Its fields are the keys of the command's JSON."""

    notes: tuple[Note, ...]

    def rows(self, table: str | None = None) -> list[Any]:
        """Flat named tuples for a data frame.

        By default they are the rows of the command's CSV. `table` names another field, or one
        inside it, such as "allocators.live".
        """

        return flat_rows(self._table()[1]) if table is None else rows_of_table(self, table)

    def _repr_html_(self) -> str:

        return as_html(self._parts(), self.notes)

    def _parts(self) -> Mapping[str, Any]:
        """What a notebook shows."""
        return {name: value for name, value in vars(self).items() if name != "notes"}

    def _table(self) -> tuple[Any, Iterable[Any]]:
        """The class of the rows, and the rows."""
        raise NotImplementedError


def plain(value: Any) -> Any:
    """Turn a result into what JSON can hold."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return value


@cache
def row_type(cls: type, parent: str | None = None) -> Any:
    """Make a named tuple of the plain fields of `cls`. `parent` names an extra first column.

    Its fields have types, because polars would otherwise guess them from the first rows.
    """
    columns: dict[str, type] = {parent: str} if parent else {}
    for field in fields(cls):
        annotation = str(field.type).removesuffix(" | None")
        if annotation in _COLUMN_TYPES or annotation in _SEQUENCES:
            columns[field.name] = _COLUMN_TYPES.get(annotation, str)
    flat = namedtuple("flat", columns)  # type: ignore[misc]
    members = {
        "__annotations__": columns,
        "__reduce__": lambda row: (unpickle, (cls.__name__, tuple(row), parent)),
    }
    return type(cls.__name__, (flat,), {"__slots__": (), **members})


def flat_row(cls: type, parent: str | None, *values: Any) -> Any:
    """Make a flat row. Columns that an older pickle lacks become None."""
    flat = row_type(cls, parent) if parent else row_type(cls)
    return flat(*values, *[None] * (len(flat._fields) - len(values)))


# The pickles of format versions 1 and 2 name these two.
_nested_row = flat_row


def _row(cls: type, *values: Any) -> Any:
    return flat_row(cls, None, *values)


def flat_rows(items: Iterable[Any]) -> list[Any]:
    rows = []
    for item in items:
        flat = row_type(item.__class__)
        rows.append(flat(*[_cell(name, getattr(item, name)) for name in flat._fields]))
    return rows


def rows_of_table(result: Any, table: str) -> list[Any]:
    """`table` is a dotted path to a tuple of rows, or just the last name of that path."""
    paths = list(_table_paths(type(result)))
    path = next((path for path in paths if table in (path, path.rpartition(".")[2])), None)
    if path is None:
        raise Error(f"no table is called {quoted(table)}; there are {', '.join(paths)}")
    outer, _, inner = path.rpartition(".")
    holder = getattr(result, outer) if outer else result
    if not isinstance(holder, tuple):
        return flat_rows(getattr(holder, inner) if holder else ())
    # Each row says which outer row it is from, such as the allocator of a live tensor.
    column = outer.removesuffix("s")
    return [
        flat_row(item.__class__, column, parent.name, *flat_rows([item])[0])
        for parent in holder
        for item in getattr(parent, inner) or ()
    ]


def _table_paths(cls: Any, prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each tuple of rows in a result class."""
    for field in fields(cls):
        found = re.match(r"(tuple\[)?([A-Z]\w*)", str(field.type))
        inner: Any = found and getattr(sys.modules[cls.__module__], found[2])
        if found and is_dataclass(inner):
            if found[1]:
                yield prefix + field.name
            yield from _table_paths(inner, f"{prefix}{field.name}.")


def _cell(name: str, value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    return f"[{','.join(map(str, value))}]" if name == "shape" else " ".join(map(str, value))


def as_html(parts: Mapping[str, Any], notes: Iterable[str]) -> str:
    """Show the plain values in one line, and each row or tuple of rows as a table."""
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
