"""Copies of a message with some fields replaced, or with another message merged in."""

from __future__ import annotations

from typing import Any

from ._declare import builder, post_init
from ._decode import decode
from ._encode import encode
from ._errors import distinct_names
from ._message import M, Schema, schema_of


def replace(message: M, /, **changes: Any) -> M:
    """Return a copy with `changes`. Setting a oneof's member clears the other members."""
    schema = schema_of(message)
    values = [*schema.values_of(message)]
    needs_checks = schema.has_check
    for name in changes:
        slot = schema.plain_slots.get(name)
        if slot is None:
            _replace_any(schema, values, name, changes)
            needs_checks = True
        else:
            values[slot] = changes[name]
    copy: M = (schema.builder or builder(type(message)))(*values)
    copy.__class__ = type(message)
    if needs_checks:
        post_init(copy)
    return copy


def _replace_any(schema: Schema, values: list[Any], name: str, changes: dict[str, Any]) -> None:
    """Clear a oneof's other members. Remember the slot of a field that needs no such care."""
    field, slot = schema.field(name), schema.slots.index(name)
    if field.oneof and changes[name] is not None:
        for member in schema.oneofs[field.oneof]:
            values[schema.slots.index(member.name)] = changes.get(member.name)
    values[slot] = changes[name]
    if not (field.repeated or field.key or field.oneof):
        schema.plain_slots[name] = slot


def merge(base: M, update: M) -> M:
    """Return `base` with every field that is present in `update` merged in.

    Scalars, oneofs and map entries are replaced, repeated and unknown fields are joined, and
    sub-messages are merged in turn.
    """
    if type(base) is not type(update):
        raise TypeError("cannot merge {} into {}".format(*distinct_names(type(update), type(base))))
    return decode(type(base), encode(base) + encode(update))
