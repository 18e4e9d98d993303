"""What all results have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar, cast

from .._message import dataclass_transform
from .._notes import Note
from . import unpickle

T = TypeVar("T")

CLASSES: dict[str, type] = {}  # of the results and rows imported so far, by the name in a pickle


class Row:
    """A result or one of its rows. Users keep these as pickles."""

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickle names neither a private module nor the class of a note.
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
    CLASSES[cls.__name__] = cls
    return dataclass(frozen=True)(cls)


class Result(Row):
    """A frozen answer. Its fields are the keys of the command's JSON."""

    notes: tuple[Note, ...]

    def rows(self, table: str | None = None) -> list[Any]:
        """Flat named tuples for a data frame.

        By default they are the rows of the command's CSV. `table` names another field, or one
        inside it, such as "allocators.live".
        """
        from ._tables import flat_rows, rows_of_table

        return flat_rows(self._table()[1]) if table is None else rows_of_table(self, table)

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
