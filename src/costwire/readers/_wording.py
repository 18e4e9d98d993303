"""Counts and lists, as notes and errors word them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from .._errors import quoted

_MOST_LISTED = 12


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def worded(caveats: Mapping[tuple[str, str], int]) -> list[str]:
    """Turn (sentence, noun) and its count into a note. A sentence without a noun is whole."""
    return [
        sentence.replace("{}", counted(count, noun)) if noun else sentence
        for (sentence, noun), count in sorted(caveats.items())
        if count
    ]


def skipped_notes(skipped: set[str] | None) -> list[str]:
    names = [quoted(name) for name in sorted(skipped or ())]
    return [f"Skipped what the schema does not have: {listed(names, 'and')}."] if names else []


def listed(names: Sequence[str], conjunction: str) -> str:
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 1], f"{len(names) - _MOST_LISTED + 1} more"]
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last
