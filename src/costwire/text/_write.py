"""Messages to text format, laid out as Google's writer does."""

from __future__ import annotations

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
    size(message)  # the encoder checks every type and range, and the nesting
    lines: list[str] = []
    _write_fields(lines, message, "")
    return "".join(lines)


def bytes_literal(raw: bytes) -> str:
    return f'"{_escaped(raw)}"'


def string_literal(text: str) -> str:
    escaped = text.translate(_ASCII_ESCAPES)
    if not escaped.isprintable():  # terminals act on some characters beyond ASCII too
        escaped = "".join(c if c.isprintable() else _escaped(c.encode()) for c in escaped)
    return f'"{escaped}"'


def _escaped(raw: bytes) -> str:
    return raw.decode("latin-1").translate(_BYTE_ESCAPES)


def _write_fields(lines: list[str], message: Message, indent: str) -> None:
    for field, value in present_fields(message):
        label = indent + field.name
        if field.key:
            for key in sorted(value):
                lines.append(f"{label} {{\n{indent}  key: {_literal(field.key, key)}\n")
                _write_value(lines, f"{indent}  value", field._scalar, value[key], f"{indent}  ")
                lines.append(f"{indent}}}\n")
        else:
            for item in value if field.repeated else (value,):
                _write_value(lines, label, field._scalar, item, indent)


def _write_value(
    lines: list[str], label: str, kind: Scalar | None, value: Any, indent: str
) -> None:
    if kind:
        lines.append(f"{label}: {_literal(kind, value)}\n")
    else:
        lines.append(f"{label} {{\n")
        _write_fields(lines, value, f"{indent}  ")
        lines.append(f"{indent}}}\n")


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
