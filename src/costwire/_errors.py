"""The exceptions that costwire raises."""

from __future__ import annotations

_LONGEST_QUOTE = 40


class Error(ValueError):
    """Base class of every error that costwire raises for bad data or a bad schema."""


class _FieldError(Error):
    """An error inside a message. Its path grows as it passes each enclosing field."""

    def __init__(self, reason: str, path: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    def _inside(self, name: str, index: object = None) -> None:
        step = name if index is None else f"{name}[{index!r}]"
        self.path = f"{step}.{self.path}" if self.path else step


class DecodeError(_FieldError):
    """The bytes are not a valid message.

    `offset` is where the innermost unreadable field starts, and `path` names it, as in
    `dev_stats[0].node_stats[7].node_name`.
    """

    def __init__(self, reason: str, offset: int = 0, path: str = "") -> None:
        super().__init__(reason, path)
        self.offset = offset

    def __str__(self) -> str:
        field = f" in {self.path}" if self.path else ""
        return f"{self.reason} at byte {self.offset}{field}"


class CutOffError(DecodeError):
    """The input ends inside the field or record at `offset`."""


class LimitError(DecodeError):
    """The input may be sound, and is past a limit that the user can raise."""


class ParseError(DecodeError):
    """Text format or JSON is not a valid message.

    `offset` counts characters, and `line` and `column` count from 1. A wrong value in
    well-formed JSON has a `path` alone, and those two are None.
    """

    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        place = f" at line {self.line}, column {self.column}" if self.line else ""
        return f"{self.reason}{place}{f' in {self.path}' if self.path else ''}"


class EncodeError(_FieldError):
    """The field that `path` names holds a value that it cannot carry."""

    def __str__(self) -> str:
        return f"{self.path}: {self.reason}" if self.path else self.reason


def quoted(text: str) -> str:
    """Show a piece of the input in an error."""
    return repr(text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}...")
