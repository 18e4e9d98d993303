"""JSON's values as those of scalar fields."""

from __future__ import annotations

import re
from base64 import b64decode
from collections.abc import Callable
from functools import partial
from math import isinf
from typing import Any

from .._decode import NOT_UTF8
from .._errors import ParseError, quoted
from .._kinds import BOOL, BYTES, FLOAT, STRING, EnumKind, Float, Scalar
from ..text._common import UnknownEnumName, check_number_length, in_range, rounded_to_float32

_NUMBER = re.compile(r"(-?)([0-9]+)(?:\.([0-9]+))?(?:[eE]([+-]?)([0-9]+))?")
_BASE64 = re.compile(r"([A-Za-z0-9+/_-]*)={0,2}")
_MOST_DIGITS = 20  # of a 64-bit integer


class JsonNumber(str):
    """An unquoted number, kept as text so that no digit and no sign of zero is lost."""

    __slots__ = ()


def reader(kind: Scalar) -> Callable[[Any], Any]:
    if isinstance(kind, EnumKind):
        return partial(_enum, kind, dict(kind._cls.__members__))
    readers = {STRING: _string, BYTES: _bytes, BOOL: _bool}
    if kind in readers:
        return readers[kind]
    return partial(_float, kind) if isinstance(kind, Float) else _integer_reader(kind)


def expected(what: str, value: Any) -> ParseError:
    if isinstance(value, str):
        found = quoted(value)[1:-1] if type(value) is JsonNumber else f"the string {quoted(value)}"
    elif isinstance(value, (dict, list)):
        found = "an object" if type(value) is dict else "an array"
    else:
        found = "null" if value is None else str(value).lower()
    return ParseError(f"expected {what}, found {found}")


def _string(value: Any) -> str:
    if type(value) is not str:
        raise expected("a string", value)
    if not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise ParseError(NOT_UTF8) from None
    return value


def _bytes(value: Any) -> bytes:
    found = _BASE64.fullmatch(value) if type(value) is str else None
    if not found or len(found[1]) % 4 == 1:
        raise expected("a string of base64", value)
    # Either alphabet is valid, and Python 3.15 deprecates reading both with `altchars`.
    digits = found[1].replace("-", "+").replace("_", "/")
    return b64decode(digits + "=" * (-len(digits) % 4))


def _bool(value: Any) -> bool:
    if type(value) is not bool:
        raise expected("true or false", value)
    return value


def _integer_reader(kind: Any) -> Callable[[Any], int]:
    """Most of a trace is integers in plain digits, which need no pattern."""
    largest: int = kind._max

    def read(value: Any) -> int:
        if isinstance(value, str) and len(value) < 20 and value.isdecimal() and value.isascii():
            number = int(value)
            if number <= largest:
                return number
        return _integer(kind, value)

    return read


def _integer(kind: Any, value: Any) -> int:
    found = _NUMBER.fullmatch(value) if isinstance(value, str) else None
    if not found:
        raise expected("an integer", value)
    check_number_length(value)
    # By its digits: a float would round, and a huge exponent must not be carried out.
    sign, whole, fraction, exponent_sign, exponent = found.groups("")
    unpadded = (whole + fraction).rstrip("0")
    digits = unpadded.lstrip("0")
    if not digits:
        return 0
    shift = int(exponent_sign + (exponent.lstrip("0")[:_MOST_DIGITS] or "0"))
    zeros = shift + len(whole) - len(unpadded)
    if zeros < 0:
        raise expected("an integer", value)
    fits = len(digits) + zeros <= _MOST_DIGITS
    return in_range(kind, int(sign + digits + "0" * zeros) if fits else None)


def _float(kind: Scalar, value: Any) -> float:
    if value in ("NaN", "Infinity", "-Infinity"):
        return float(value)
    if not isinstance(value, str) or not _NUMBER.fullmatch(value):
        raise expected("a number", value)
    check_number_length(value)
    try:
        number = rounded_to_float32(float(value)) if kind is FLOAT else float(value)
        if not isinf(number):
            return number
    except OverflowError:
        pass
    raise ParseError(f"out of range for {kind.name}")


def _enum(kind: EnumKind, members: dict[str, Any], value: Any) -> Any:
    if not isinstance(value, str):
        raise expected(f"a value of {kind.name}", value)
    if value in members:
        return members[value]
    if not _NUMBER.fullmatch(value):
        raise UnknownEnumName(f"{kind.name} has no value {quoted(value)}")
    return kind._cls(_integer(kind, value))
