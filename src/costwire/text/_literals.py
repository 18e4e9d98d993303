"""The text format's numbers, names and escapes, as values."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from math import copysign, inf
from typing import Any

from .._decode import NOT_UTF8
from .._errors import ParseError, quoted
from .._kinds import BOOL, BYTES, FLOAT, STRING, EnumKind, Float, Scalar
from ._common import UnknownEnumName, check_number_length, in_range, rounded_to_float32

_INTEGER = re.compile(r"(-?)(?:0[xX]([0-9a-fA-F]+)|(0[0-7]*)|([1-9][0-9]*))")
_FLOAT = re.compile(r"(-?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)[fF]?")
_SPECIAL_FLOATS = ("inf", "infinity", "nan")
_BOOLS = {"true": True, "True": True, "t": True, "false": False, "False": False, "f": False}

# Anything but the escapes that Google's writers use, which mean the same in Python.
_RARE_ESCAPE = re.compile(rb"""\\(?![0-3][0-7][0-7]|[nrt"'\\])""")
_ESCAPE = re.compile(
    rb"\\(?:([0-7]{1,3})|x([0-9a-fA-F]{1,2})|(?:u|U(?=[0-9a-fA-F]{8}))"
    rb"((?<=u)[0-9a-fA-F]{4}|(?<=U).{8})|(.))",
    re.DOTALL,
)
_LETTER_ESCAPES = dict(zip(b"abfnrtv?\\'\"", b"\a\b\f\n\r\t\v?\\'\""))


def reader(kind: Scalar) -> Callable[[str], Any] | None:
    """Return the function that converts an unquoted value, or None if `kind` takes a string."""
    if kind is STRING or kind is BYTES:
        return None
    if kind is BOOL:
        return _bool
    if isinstance(kind, EnumKind):
        return partial(_enum, kind, dict(kind._cls.__members__))
    return partial(_float if isinstance(kind, Float) else _integer, kind)


def expected(what: str, token: str) -> ParseError:
    found = quoted(token) if token else "the end of the text"
    return ParseError(f"expected {what}, found {found}")


def unescape(body: str) -> bytes:
    """Return the bytes between a string's quotes."""
    try:
        raw = body.encode()
    except UnicodeEncodeError:
        raise ParseError(NOT_UTF8) from None
    if _RARE_ESCAPE.search(raw):
        return _ESCAPE.sub(_escaped_bytes, raw)
    return raw.decode("unicode_escape").encode("latin-1")


def _escaped_bytes(escape: re.Match[bytes]) -> bytes:
    octal, hexadecimal, code_point, letter = escape.groups()
    try:
        if code_point:
            return chr(int(code_point, 16)).encode()
        if letter:
            return bytes([_LETTER_ESCAPES[letter[0]]])
        return bytes([int(octal, 8) if octal else int(hexadecimal, 16)])
    except (KeyError, ValueError, OverflowError):
        raise ParseError(f"invalid escape {escape[0].decode('ascii', 'replace')}") from None


def _integer(kind: Any, word: str) -> int:
    found = _INTEGER.fullmatch(word)
    if not found:
        raise expected("an integer", word)
    sign, hexadecimal, _, decimal = found.groups()
    if decimal and len(decimal) <= 20:
        return in_range(kind, int(word))
    check_number_length(word)
    if decimal or (sign and not kind._min):  # the specification refuses even -0
        return in_range(kind, None)
    return in_range(kind, int(word, 16 if hexadecimal else 8))


def _float(kind: Scalar, word: str) -> float:
    found = _FLOAT.fullmatch(word)
    if not found and word.removeprefix("-").lower() not in _SPECIAL_FLOATS:
        raise expected("a decimal number", word)
    check_number_length(word)
    number = float(found[1] if found else word)
    try:
        return rounded_to_float32(number) if kind is FLOAT else number
    except OverflowError:
        return copysign(inf, number)


def _bool(word: str) -> bool:
    if word in _BOOLS:
        return _BOOLS[word]
    if not re.fullmatch(r"(?:0[xX])?0*[01]", word):
        raise expected("true or false", word)
    check_number_length(word)
    return word[-1] == "1"


def _enum(kind: EnumKind, members: dict[str, Any], word: str) -> Any:
    if word in members:
        return members[word]
    if word.isidentifier():
        raise UnknownEnumName(f"{kind.name} has no value {quoted(word)}")
    if not _INTEGER.fullmatch(word):
        raise expected(f"a value of {kind.name}", word)
    return kind._cls(_integer(kind, word))
