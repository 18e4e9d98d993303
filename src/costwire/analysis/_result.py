"""What all results have in common."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar, cast

from .. import Error
from .._declare import dataclass_transform

T = TypeVar("T")


class Row:
    """Compared and shown by its fields. Generating these for each class would slow start-up."""

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and vars(other) == vars(self)

    def __hash__(self) -> int:
        return hash(tuple(vars(self).values()))

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({values})"


@dataclass_transform(frozen_default=True)
def frozen(cls: type[T]) -> type[T]:
    cls.__doc__ = cls.__doc__ or cls.__name__  # else dataclasses works one out, slowly
    return dataclass(frozen=True, eq=False, repr=False)(cls)


class Result(Row):
    """A frozen answer. Its fields are the keys of the command's JSON."""

    notes: tuple[str, ...]

    def rows(self, table: str | None = None) -> list[Any]:
        """Flat named tuples for a data frame: the command's CSV, or the field called `table`."""
        from ._tables import flat_rows

        if table is None:
            return flat_rows(self._table()[1])
        tables = [
            field.name
            for field in fields(cast(Any, self))
            if re.match(r"tuple\[[A-Z]", str(field.type))
        ]
        if table not in tables:
            raise Error(f"no table is called {table!r}; there are {', '.join(tables)}")
        return flat_rows(getattr(self, table))

    def _repr_html_(self) -> str:
        from ._tables import as_html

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
