"""Messages to JSON, laid out as Google's writer does."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Iterator
from functools import cache
from math import isfinite
from operator import index
from typing import Any

from .._encode import size
from .._errors import EncodeError
from .._kinds import BOOL, BYTES, STRING, EnumKind, Float
from .._message import Message, present_fields
from ..text._common import shortest
from ._names import json_keys

# Leaving a message to the encoder saves memory but costs time, so only long lists wait.
_MOST_MESSAGES_AT_ONCE = 16


def dumps(message: Message, *, compact: bool = False, proto_names: bool = False) -> str:
    """Return the message as JSON, or raise `EncodeError`. Unknown fields are left out.

    `compact` writes one line without spaces. `proto_names` writes `node_name` for `nodeName`.
    """
    return _encoder(compact, proto_names).encode(as_json(message, proto_names))


def as_json(message: Message, proto_names: bool = False) -> dict[str, Any]:
    """The members for `json_pieces`. The messages of a long list are expanded in their turn."""
    size(message)  # the encoder checks every type and range, and the nesting
    return _object(message, proto_names)


def json_pieces(members: dict[str, Any]) -> Iterator[str]:
    return _encoder(compact=False, proto_names=False).iterencode(members)


@cache
def _encoder(compact: bool, proto_names: bool) -> json.JSONEncoder:
    return json.JSONEncoder(
        indent=None if compact else 2,
        separators=(",", ":" if compact else ": "),
        default=lambda message: _object(message, proto_names),
        check_circular=False,
    )


def _object(message: Message, proto_names: bool) -> dict[str, Any]:
    members: dict[str, Any] = {}
    keys = json_keys(message._schema, EncodeError)
    for field, value in present_fields(message):
        name, kind = field.proto_name if proto_names else keys[field], field._scalar
        if field.key:
            # The JSON encoder turns the keys that are numbers or booleans into strings.
            members[name] = {
                _value(field.key, key, proto_names): _value(kind, value[key], proto_names)
                for key in sorted(value)
            }
        elif not field.repeated:
            members[name] = _value(kind, value, proto_names)
        elif kind is None and len(value) > _MOST_MESSAGES_AT_ONCE:
            members[name] = list(value)
        else:
            members[name] = [_value(kind, item, proto_names) for item in value]
    return members


def _value(kind: Any, value: Any, proto_names: bool) -> Any:
    if kind is None:
        return _object(value, proto_names)
    if kind is STRING:
        return value
    if kind is BYTES:
        return b64encode(value).decode()
    if kind is BOOL:
        return bool(value)
    if isinstance(kind, Float):
        real = shortest(kind, value)
        return real if isfinite(real) else json.dumps(real)  # "NaN" or "Infinity"
    number = int(index(value))
    if isinstance(kind, EnumKind) and number in kind._members:
        return kind._members[number].name
    return str(number) if kind._mask >> 32 else number
