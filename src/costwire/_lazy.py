"""Attributes that are worked out, and modules that are imported, on first use."""

from __future__ import annotations

from collections.abc import Callable
from importlib import import_module
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without the lock that it has before Python 3.12.

    Working out a field's kind can import a module. With the lock held, that would wait for
    ever on a thread that is importing the module and needs the lock for its fields.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        # Of threads that race, all get the first result.
        value: T = vars(instance).setdefault(self._compute.__name__, self._compute(instance))
        return value


def import_part(package: str, module: str, name: str) -> Any:
    """Import the module that has the package's attribute `name`, if this copy has the module."""
    try:
        return import_module(f".{module}", package)
    except ModuleNotFoundError as error:
        if error.name != f"{package}.{module}":
            raise
    raise AttributeError(f"{package}.{name} was left out of this copy; see costwire vendor --help")
