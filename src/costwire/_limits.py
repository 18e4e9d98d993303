"""The limits on input, and the words that refuse what is past them."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from ._errors import Error, LimitError


class Limits(NamedTuple):
    max_depth: int = 100
    max_message_size: int = 2**31 - 1
    max_unzipped_size: int | None = None  # None goes by the zipped size
    max_line_length: int = 2**25
    max_number_length: int = 2**12
    are_options: bool = False  # whether the user sets them on the command line


# A level of nesting is a few Python calls, and the deepest must fit the C stack of a thread.
_FRAMES_PER_LEVEL, _SPARE_FRAMES = 6, 200
_DEEPEST, ENDLESS = 300, 2**63
SHORT_NUMBER = 32  # no limit is below this, so parsers need not look for one

ALLOWED = {
    "max_depth": range(1, _DEEPEST + 1),
    "max_message_size": range(1, ENDLESS),
    "max_unzipped_size": range(1, ENDLESS),
    "max_line_length": range(1, ENDLESS),
    "max_number_length": range(SHORT_NUMBER, ENDLESS),
}

IN_FORCE = ContextVar("costwire.limits", default=Limits())  # noqa: B039 - a tuple
current_limits = IN_FORCE.get


def limits(
    *,
    max_depth: int | None = None,
    max_message_size: int | None = None,
    max_unzipped_size: int | None = None,
    max_line_length: int | None = None,
    max_number_length: int | None = None,
) -> AbstractContextManager[None]:
    """Raise or lower limits for what this thread or task does inside a `with` block.

    A decoder or an iterator keeps the limits under which it was made.
    """
    given = (max_depth, max_message_size, max_unzipped_size, max_line_length, max_number_length)
    changes = {name: value for name, value in zip(Limits._fields, given) if value is not None}
    for name, value in changes.items():
        allowed = ALLOWED[name]
        if type(value) is not int or value not in allowed:
            raise Error(f"{name} is a whole number from {allowed[0]} to {allowed[-1]:,}")
    return changed_limits(**changes)


@contextmanager
def changed_limits(**changes: Any) -> Iterator[None]:
    depth = changes.get("max_depth")
    if depth and frames_for(depth) > sys.getrecursionlimit():
        raise Error(f"max_depth={depth} needs sys.setrecursionlimit({frames_for(depth)})")
    token = IN_FORCE.set(current_limits()._replace(**changes))
    try:
        yield
    finally:
        IN_FORCE.reset(token)


def frames_for(depth: int) -> int:
    return _FRAMES_PER_LEVEL * depth + _SPARE_FRAMES


def raised_by(name: str) -> str:
    how = f"--{name.replace('_', '-')}" if current_limits().are_options else f"limits({name}=...)"
    return f"({how} raises this limit)"


def too_deep() -> str:
    return f"nesting is deeper than {current_limits().max_depth} levels {raised_by('max_depth')}"


def check_size(size: int, what: str, offset: int = 0) -> None:
    most = current_limits().max_message_size
    if size > most:
        raise LimitError(f"{what} is over {most:,} bytes {raised_by('max_message_size')}", offset)
