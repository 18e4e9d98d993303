"""Attributes that are worked out, and modules that are imported, on first use."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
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


def import_attribute(package: str, name: str, module_of: Mapping[str, str]) -> Any:
    """A package's `__getattr__`. A name that `module_of` maps to itself is that module."""
    if name not in module_of:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    path = f"{package}.{module_of[name]}"
    try:
        module = import_module(path)
    except ModuleNotFoundError as error:
        if error.name != path:
            raise
        reason = "was left out of this copy; see costwire vendor --help"
        raise AttributeError(f"{package}.{name} {reason}") from None
    found = module if module_of[name] == name else getattr(module, name)
    setattr(sys.modules[package], name, found)
    return found
