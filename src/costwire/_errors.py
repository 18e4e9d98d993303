"""The exceptions that costwire raises."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from typing_extensions import Self

_LONGEST_QUOTE, _LONGEST_PATH = 40, 160

# Without memory, CPython can lose the first and raise the second.
OUT_OF_MEMORY = (MemoryError, SystemError)


class Error(ValueError):
    """Base class of every error that costwire raises for bad data or a bad schema."""


class _FieldError(Error):
    """An error inside a message. Its path grows as it passes each enclosing field."""

    def __init__(self, reason: str, path: str = "") -> None:
        super().__init__(reason)
        self.reason = reason
        self.path = path

    def _inside(self, name: str, index: object = None) -> Self:
        step = name if index is None else f"{name}[{index!r}]"
        self.path = f"{step}.{self.path}" if self.path else step
        return self

    def _in_path(self) -> str:
        return f" in {clipped(self.path)}" if self.path else ""


class DecodeError(_FieldError):
    """The bytes are not a valid message.

    `offset` is where the innermost unreadable field starts, and `path` names it, as in
    `dev_stats[0].node_stats[7].node_name`.
    """

    def __init__(self, reason: str, offset: int = 0, path: str = "") -> None:
        super().__init__(reason, path)
        self.offset = offset

    def __str__(self) -> str:
        return f"{self.reason} at byte {self.offset}{self._in_path()}"

    def _mark_as_corrupt(self) -> None:
        """The bytes around the damage are all there, so more input cannot mend it."""
        if type(self) is CutOffError:
            self.__class__ = DecodeError  # type: ignore[assignment]


class CutOffError(DecodeError):
    """The input ends inside the field or record at `offset`. More bytes could make it whole."""


class LimitError(DecodeError):
    """The input may be sound, and is past a limit that `limits` can raise."""


class ParseError(DecodeError):
    """Text format or JSON is not a valid message.

    `offset` counts characters, and `line` and `column` count from 1. A wrong value in
    well-formed JSON has a `path` alone, and those two are None.
    """

    line: int | None = None
    column: int | None = None

    def __str__(self) -> str:
        place = f" at line {self.line}, column {self.column}" if self.line else ""
        return f"{self.reason}{place}{self._in_path()}"


class EncodeError(_FieldError):
    """The field that `path` names holds a value that it cannot carry."""

    def __str__(self) -> str:
        return f"{clipped(self.path)}: {self.reason}" if self.path else self.reason


def quoted(value: object) -> str:
    """Show a piece of the input in an error."""
    if not isinstance(value, str):
        return clipped(repr(value).partition("\n")[0], 2 * _LONGEST_QUOTE)
    return repr(value if len(value) <= _LONGEST_QUOTE else f"{value[:_LONGEST_QUOTE]}...")


def clipped(text: str, most: int = _LONGEST_PATH) -> str:
    """Fit a text on a line, such as a path with a long key in it."""
    return text if len(text) <= most else f"{text[: most // 2]}...{text[-most // 2 :]}"


def type_name(value: object) -> str:
    """The name of the value's type, with its module unless it is built in."""
    return _with_module(type(value))


def distinct_names(*classes: type) -> list[str]:
    """The names of the classes, with their modules if two have one name."""
    names = [cls.__qualname__ for cls in classes]
    return names if len({*names}) == len(names) else [*map(_with_module, classes)]


def _with_module(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}".removeprefix("builtins.")
