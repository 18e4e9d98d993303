"""Messages as dicts, lists and other built-in types."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from ._copies import merge
from ._decode import decode
from ._encode import encode
from ._errors import OUT_OF_MEMORY, DecodeError, EncodeError, quoted, type_name
from ._field import Field
from ._kinds import EnumKind
from ._limits import current_limits
from ._message import UNKNOWN, M, Message, class_schema, present_fields, unknown_fields

_UNKNOWN_KEY = "#unknown"  # no field can have this name


def to_dict(message: Message) -> dict[str, Any]:
    """Return the fields that are set, by name, in built-in types.

    A repeated field is a list, and an enum value is its name, or its number if it has no name.
    The bytes of any unknown fields are under "#unknown".
    """
    unknown = unknown_fields(message)
    found: dict[str, Any] = {}
    for field, value in present_fields(message):
        if field.key:
            found[field.name] = {key: _plain(field, item) for key, item in value.items()}
        elif field.repeated:
            found[field.name] = [_plain(field, item) for item in value]
        else:
            found[field.name] = _plain(field, value)
    return {**found, _UNKNOWN_KEY: unknown} if unknown else found


def _plain(field: Field, value: Any) -> Any:
    if isinstance(field._scalar, EnumKind):
        return field.kind(value).name or int(value)
    if not field._scalar:
        return to_dict(value)
    return value.item() if hasattr(value, "item") else value  # NumPy's numbers have it


def from_dict(cls: type[M], data: Mapping[str, Any]) -> M:
    """Build a message from what `to_dict` returns. A wrong name or value raises `EncodeError`."""
    class_schema(cls)
    message: M = _message(cls, data, current_limits().max_depth)
    encode(message)  # it checks every type and range
    return message


def _message(cls: type[Message], data: Any, room: int) -> Any:
    if isinstance(data, cls):
        return data
    if not isinstance(data, Mapping):
        raise EncodeError(f"expected a dict, got {type_name(data)}")
    if room < 0:
        raise EncodeError(f"nested more than {current_limits().max_depth} deep")
    values = {}
    for name in data:  # CPython can crash if it has no memory to iterate over `items()`
        if name == _UNKNOWN_KEY:
            continue
        field = cls._schema.by_name.get(name)
        if field is None:
            known = ", ".join(cls._schema.by_name) or "none"
            reason = f"{cls.__qualname__} has no field {quoted(name)}; its fields are: {known}"
            raise EncodeError(reason)
        if (value := data[name]) is not None:
            values[name] = _field_value(field, value, room)
    unknown = data.get(_UNKNOWN_KEY)
    if unknown is not None:
        stored = _decoded_unknown(cls, unknown)
        if any(present_fields(stored)):  # the dict is from a class that did not declare these
            return merge(stored, cls(**values))
        values[UNKNOWN] = unknown_fields(stored)
    return cls(**values)


def _decoded_unknown(cls: type[Message], data: Any) -> Message:
    try:
        return decode(cls, data)
    except (DecodeError, TypeError) as error:
        raise EncodeError(str(error), _UNKNOWN_KEY) from None


def _field_value(field: Field, value: Any, room: int) -> Any:
    if field.key:
        if not isinstance(value, Mapping):
            raise EncodeError(f"expected a dict, got {type_name(value)}", field.name)
        return {key: _item_at(field, key, item, room) for key, item in value.items()}
    if not field.repeated:
        return _item_at(field, None, value, room)
    if not isinstance(value, Iterable) or isinstance(value, (str, bytes, Mapping)):
        raise EncodeError(f"expected a list, got {type_name(value)}", field.name)
    return [_item_at(field, index, item, room) for index, item in enumerate(value)]


def _item_at(field: Field, index: object, value: Any, room: int) -> Any:
    try:
        return _item(field, value, room)
    except EncodeError as error:
        raise error._inside(field.name, index) from None
    except OUT_OF_MEMORY:
        pass  # the end of this block frees what the inner levels made
    raise MemoryError


def _item(field: Field, value: Any, room: int) -> Any:
    if not field._scalar:
        return _message(field.kind, value, room - 1)
    if isinstance(field._scalar, EnumKind) and isinstance(value, str):
        if value not in field.kind.__members__:
            raise EncodeError(f"{field.kind.__qualname__} has no value {quoted(value)}")
        return field.kind[value]
    is_enum_number = isinstance(field._scalar, EnumKind) and type(value) is int
    return field.kind(value) if is_enum_number else value
