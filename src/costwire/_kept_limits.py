"""Letting a decoder or an iterator keep the limits under which it was made."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import wraps
from typing import Any, TypeVar, cast

from ._limits import IN_FORCE, Limits, current_limits

MakesIterator = TypeVar("MakesIterator", bound=Callable[..., Iterator[Any]])
_END = object()


def call_under(kept: Limits, function: Callable[..., Any], *arguments: Any) -> Any:
    token = IN_FORCE.set(kept)
    try:
        return function(*arguments)
    finally:
        IN_FORCE.reset(token)


def keeps_limits(function: MakesIterator) -> MakesIterator:
    """Make the iterator that a function returns run under the limits of that call."""

    def under(kept: Limits, items: Iterator[Any]) -> Iterator[Any]:
        while True:
            is_in_force = current_limits() is kept
            item = next(items, _END) if is_in_force else call_under(kept, next, items, _END)
            if item is _END:
                return
            yield item

    @wraps(function)
    def keeping(*arguments: Any, **keywords: Any) -> Iterator[Any]:
        return under(current_limits(), function(*arguments, **keywords))

    return cast(MakesIterator, keeping)
