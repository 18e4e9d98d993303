"""What all results have in common."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, fields, is_dataclass
from typing import Any, TypeVar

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

    def rows(self) -> list[dict[str, Any]]:
        """The main table, as the command's CSV has it."""
        return [
            {name: _cell(value) for name, value in vars(row).items()} for row in self._table()[1]
        ]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        """The class of the rows, and the rows."""
        raise NotImplementedError


def columns(result: Result) -> list[str]:
    return [field.name for field in fields(result._table()[0])]


def plain(value: Any) -> Any:
    """Turn a result into what JSON can hold."""
    if isinstance(value, tuple):
        return [plain(item) for item in value]
    if is_dataclass(value):
        value = vars(value)
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    return value


def _cell(value: Any) -> Any:
    if not isinstance(value, tuple):
        return value
    is_shape = all(isinstance(item, int) for item in value)
    return f"[{','.join(map(str, value))}]" if is_shape and value else " ".join(value)
