"""JSON to messages.

The standard library reads the syntax into a tree. In it a number is still text.
"""

from __future__ import annotations

import json
from collections import Counter
from functools import cache
from typing import Any, NoReturn

from .._errors import OUT_OF_MEMORY, ParseError, quoted
from .._field import Field
from .._frozen_map import FrozenMap
from .._kinds import BOOL
from .._limits import current_limits, too_deep
from .._message import M, full_name
from .._plan import Plan, plan_for
from ..text._common import (
    ParseLimitError,
    ParseStep,
    UnknownEnumName,
    as_text,
    located,
    no_such_field,
    set_twice,
    steps_of,
)
from ._names import json_keys
from ._scalars import JsonNumber, expected, reader

_BOOL_KEYS = {"true": True, "false": False}


def loads(cls: type[M], text: str | bytes, ignore_unknown: bool = False) -> M:
    """Parse `text` as a `cls`, or raise `ParseError`. The JSON may be inside a JSON string.

    `ignore_unknown` skips the fields and enum names that are not declared.
    """
    return from_tree(cls, read_tree(as_text(text)), set() if ignore_unknown else None)


def read_tree(text: str) -> Any:
    tree = _read_json(text)
    if type(tree) is not str or not tree.lstrip().startswith("{"):
        return tree
    try:  # json.dump(MessageToJson(message), file) encodes twice
        return _read_json(tree)
    except ParseError as error:
        error.reason = f"in the JSON inside the string: {error.reason}"
        raise


def from_tree(cls: type[M], tree: Any, skipped: set[str] | None = None) -> M:
    """If `skipped` is a set, unknown names are no error and are added to it."""
    message: M = _message(plan_for(cls), tree, current_limits().max_depth, skipped)
    return message


def _read_json(text: str) -> Any:
    try:
        return json.loads(
            text,
            object_pairs_hook=_object,
            parse_int=JsonNumber,
            parse_float=JsonNumber,
            parse_constant=_refuse_constant,
        )
    except json.JSONDecodeError as error:
        raise _malformed(error, text) from None
    except RecursionError:
        raise ParseLimitError(too_deep()) from None


def _malformed(error: json.JSONDecodeError, text: str) -> ParseError:
    ends_early = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
    cause = error.msg.removesuffix(" at").removesuffix(" starting")
    reason = f"JSON {'is cut off' if ends_early else 'is malformed'} ({cause})"
    if error.msg == "Extra data":
        reason = "more follows the end of the JSON, and a file holds one value"
    return located(ParseError(reason), text, error.pos)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        ((name, _),) = Counter(name for name, _ in pairs).most_common(1)
        raise ParseError(f"the key {quoted(name)} is set twice")
    return members


def _refuse_constant(name: str) -> NoReturn:
    raise ParseError(f'{name} is not JSON; write "{name}" in quotes')


@cache
def _steps(plan: Plan) -> dict[str, ParseStep]:
    steps = list(steps_of(plan, reader))
    keys = json_keys(plan.cls._schema, ParseError) if plan.cls else {}  # a map entry has no class
    by_name = {step.field.proto_name: step for step in steps}
    return {**by_name, **{keys[step.field]: step for step in steps if keys}}


def _message(plan: Plan, members: Any, room: int, skipped: set[str] | None) -> Any:
    steps, values, seen = _steps(plan), plan.defaults.copy(), 0
    if type(members) is not dict:
        raise expected("an object", members)
    if room < 0:
        raise ParseLimitError(too_deep())
    for name in members:  # CPython can crash if it has no memory to iterate over `items()`
        value = members[name]
        if name not in steps:
            if skipped is None:
                raise no_such_field(plan, name)
            skipped.add(name)
            continue
        slot, bit, field, read, inner, _ = step = steps[name]
        if value is None and not _takes_null(field):
            continue
        if seen & bit:
            raise ParseError(set_twice(plan, values, field))._inside(name)
        if field.repeated:
            values[slot] = _items(step, name, value, room, skipped)
        elif field.key:
            values[slot] = _entries(step, name, value, room, skipped)
        elif (item := _item(read, inner, name, None, value, room, skipped)) is None:
            continue
        else:
            values[slot] = item
        seen |= bit
    message = plan.build(*values)
    message.__class__ = plan.cls
    return message


def _takes_null(field: Field) -> bool:
    """In any other field, null stands for absent."""
    is_one_message = not (field._scalar or field.repeated or field.key)
    return is_one_message and full_name(field.kind) == "google.protobuf.Value"


def _item(
    read: Any, plan: Plan, name: str, index: object, value: Any, room: int, skipped: set[str] | None
) -> Any:
    """Return None for an enum name that is skipped."""
    try:
        return read(value) if read else _message(plan, value, room - 1, skipped)
    except ParseError as error:
        if skipped is None or type(error) is not UnknownEnumName:
            raise error._inside(name, index) from None
        skipped.add(value)
        return None
    except OUT_OF_MEMORY:
        pass  # the end of this block frees what the inner levels made
    raise MemoryError


def _items(step: ParseStep, name: str, array: Any, room: int, skipped: set[str] | None) -> Any:
    if type(array) is not list:
        raise expected("an array", array)._inside(name)
    items, read, inner = [], step.read, step.plan
    for index, value in enumerate(array):
        if (item := _item(read, inner, name, index, value, room, skipped)) is not None:
            items.append(item)
    return tuple(items)


def _entries(step: ParseStep, name: str, members: Any, room: int, skipped: set[str] | None) -> Any:
    if type(members) is not dict:
        raise expected("an object", members)._inside(name)
    if members and step.levels > room:
        raise ParseLimitError(too_deep())._inside(name)
    parts, entries = _steps(step.plan), {}
    read_key, read, inner = parts["key"].read, parts["value"].read, parts["value"].plan
    for text, value in members.items():
        written_key = _BOOL_KEYS.get(text, text) if step.field.key is BOOL else text
        key = _item(read_key, inner, name, text[:80], written_key, room, skipped)
        if key in entries:
            raise ParseError("the key is set twice")._inside(name, text[:80])
        if (item := _item(read, inner, name, text[:80], value, room - 1, skipped)) is not None:
            entries[key] = item
    return FrozenMap(entries)
