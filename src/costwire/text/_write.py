"""Messages to text format, laid out as Google's writer does."""

from __future__ import annotations

from collections.abc import Iterator
from operator import index
from typing import Any

from .._encode import size
from .._kinds import BOOL, BYTES, STRING, EnumKind, Float, Scalar
from .._message import Message, present_fields
from ._common import shortest

_BYTE_ESCAPES = {
    **{byte: f"\\{byte:03o}" for byte in (*range(32), *range(127, 256))},
    **{ord(char): f"\\{letter}" for char, letter in zip("\t\n\r\"'\\", "tnr\"'\\")},
}
_ASCII_ESCAPES = {byte: escape for byte, escape in _BYTE_ESCAPES.items() if byte < 128}


def dumps(message: Message) -> str:
    """Return the message as text, or raise `EncodeError`. Unknown fields are left out."""
    return "".join(text_pieces(message))


def text_pieces(message: Message) -> Iterator[str]:
    size(message)  # the encoder checks every type and range, and the nesting
    return _lines(message, "")


def bytes_literal(raw: bytes) -> str:
    return f'"{_escaped(raw)}"'


def string_literal(text: str) -> str:
    escaped = text.translate(_ASCII_ESCAPES)
    if not escaped.isprintable():  # terminals act on some characters beyond ASCII too
        escaped = "".join(c if c.isprintable() else _escaped(c.encode()) for c in escaped)
    return f'"{escaped}"'


def _escaped(raw: bytes) -> str:
    return raw.decode("latin-1").translate(_BYTE_ESCAPES)


def _lines(message: Message, indent: str) -> Iterator[str]:
    # Values are written inline, as a generator shared with entries slows every line beneath it.
    for field, value in present_fields(message):
        label, kind = indent + field.proto_name, field._scalar
        if field.key:
            yield from _entry_lines(field, value, indent)
            continue
        for item in value if field.repeated else (value,):
            if kind:
                yield f"{label}: {_literal(kind, item)}\n"
            else:
                yield f"{label} {{\n"
                yield from _lines(item, f"{indent}  ")
                yield f"{indent}}}\n"


def _entry_lines(field: Any, entries: Any, indent: str) -> Iterator[str]:
    for key in sorted(entries):
        yield f"{indent}{field.proto_name} {{\n{indent}  key: {_literal(field.key, key)}\n"
        if field._scalar:
            yield f"{indent}  value: {_literal(field._scalar, entries[key])}\n"
        else:
            yield f"{indent}  value {{\n"
            yield from _lines(entries[key], f"{indent}    ")
            yield f"{indent}  }}\n"
        yield f"{indent}}}\n"


def _literal(kind: Scalar, value: Any) -> str:
    if kind is STRING:
        return string_literal(value)
    if kind is BYTES:
        return bytes_literal(value)
    if kind is BOOL:
        return "true" if value else "false"
    if isinstance(kind, Float):
        return repr(shortest(kind, value))
    number = int(index(value))
    if isinstance(kind, EnumKind) and number in kind._members:
        return kind._members[number].name
    return str(number)
