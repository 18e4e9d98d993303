"""Counts and lists, as notes and errors word them."""

from __future__ import annotations

from collections.abc import Sequence

from .._errors import quoted

_MOST_LISTED = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def skipped_notes(skipped: set[str] | None) -> list[str]:
    names = [quoted(name) for name in sorted(skipped or ())]
    return [f"Skipped what the schema does not have: {listed(names, 'and')}."] if names else []


def listed(names: Sequence[str], conjunction: str) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1} more"]
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last
