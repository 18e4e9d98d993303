"""Reading and changing the value at a path, and changing every message of a class."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from operator import is_
from typing import Any, NamedTuple, TypeVar

from ._copies import replace
from ._decode import decode
from ._errors import Error, clipped, distinct_names, quoted
from ._field import Field
from ._message import M, Message, Schema, class_schema, schema_of

Inner = TypeVar("Inner", bound=Message)

_KEY = r"""\+|-?[0-9]{1,20}|True|False|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_PATH_STEP = rf"(\w+)(?:\[({_KEY})\])?(?:\.(?=.)|\Z)"
# The index of a step that has none, and that of `[+]`.
_WHOLE_FIELD, _NEW_ITEM = object(), object()


class _PathStep(NamedTuple):
    field: Field
    key: Any  # an index, a map's key, _WHOLE_FIELD or _NEW_ITEM
    so_far: str  # the path up to here, for errors


def get(message: Message, path: str) -> Any:
    """Return the value at a path such as `output[0].tensor_description.dtype`.

    As in protobuf, it is never None: what is absent reads as zero, or as an empty message.
    """
    value: Any = message
    for step in _steps(schema_of(message), path):
        value = _value_at(value, step, may_append=False)
        if value is None:
            value = step.field._scalar._default if step.field._scalar else _empty(step.field)
    return value


def update(message: M, path: str, value: Any) -> M:
    """Return a copy with `value` at a path such as `dev_stats[0].thread_names[7]`.

    An absent sub-message or map entry on the way is created. The index after the last item, or
    `[+]`, appends. None clears a field, or removes an item or an entry, and creates nothing.
    """
    parents: list[tuple[Message, _PathStep]] = []
    inner: Any = message
    for step in _steps(schema_of(message), path):
        parent = _empty(parents[-1][1].field) if inner is None else inner
        parents.append((parent, step))
        inner = _value_at(parent, step, may_append=value is not None)
        if inner is None and value is None:
            return message
    for parent, (field, key, _) in reversed(parents):
        if key is not _WHOLE_FIELD:
            value = _with_item(getattr(parent, field.name), key, value)
        value = replace(parent, **{field.name: field._default if value is None else value})
    changed: M = value
    return changed


def _with_item(collection: Any, key: Any, item: Any) -> Any:
    if type(collection) is tuple and key in (_NEW_ITEM, len(collection)):
        return (*collection, item)
    changed: Any = list(collection) if type(collection) is tuple else dict(collection)
    if item is None:
        del changed[key]
    else:
        changed[key] = item
    return changed


def _value_at(message: Message, step: _PathStep, may_append: bool) -> Any:
    """Return None for what is absent."""
    field, key, so_far = step
    value = getattr(message, field.name)
    if key is _WHOLE_FIELD:
        return value
    if field.key:
        return value.get(key)
    if type(key) is int and -len(value) <= key < len(value):
        return value[key]
    if may_append and (key is _NEW_ITEM or (type(key) is int and key == len(value))):
        return None
    raise Error(f"{so_far}: there is no such item; the field has {len(value):,}")


def _empty(field: Field) -> Any:
    """Decoding makes one even of a class whose own check would refuse it."""
    return decode(field.kind, b"")


@lru_cache(maxsize=1024)
def _steps(schema: Schema, path: str) -> tuple[_PathStep, ...]:
    steps: list[_PathStep] = []
    for name, key, so_far in _parsed(path):
        if steps:
            schema = _schema_inside(steps[-1])
        field = schema.field(name)
        if field.key and key is not _WHOLE_FIELD and type(key) is not type(field.key._default):
            key_type = type(field.key._default).__name__
            raise Error(f"{so_far}: the keys of this map are of type {key_type}")
        if key is not _WHOLE_FIELD and not (field.key or field.repeated):
            raise Error(f"{so_far}: this field is neither repeated nor a map")
        steps.append(_PathStep(field, key, so_far))
    return tuple(steps)


def _schema_inside(step: _PathStep) -> Schema:
    if step.field._scalar:
        raise Error(f"{step.so_far} is not a message, so it has no fields")
    if (step.field.repeated or step.field.key) and step.key is _WHOLE_FIELD:
        raise Error(f"{step.so_far} holds several messages; pick one in square brackets")
    return class_schema(step.field.kind)


def _parsed(path: str) -> list[tuple[str, Any, str]]:
    """Each field's name, its index or key, and the path up to there."""
    steps: list[tuple[str, Any, str]] = []
    end, pattern = 0, re.compile(_PATH_STEP)
    while (found := pattern.match(path, end)) and (key := _key(found[2])) is not None:
        end = found.end()
        steps.append((found[1], key, clipped(path[:end].removesuffix("."))))
    if not steps or end < len(path):
        raise Error(f"{quoted(path)} is not a path such as node[0].attr['T'].type")
    return steps


def _key(text: str | None) -> Any:
    """Return None if the text is no Python literal."""
    if text in (None, "+"):
        return _NEW_ITEM if text else _WHOLE_FIELD
    from ast import literal_eval  # errors write a key with `repr`

    with suppress(SyntaxError, ValueError):
        return literal_eval(str(text))
    return None


def transform(message: M, cls: type[Inner], function: Callable[[Inner], Inner | None]) -> M:
    """Return a copy with `function(m)` in place of each message `m` of class `cls`, at any depth.

    None drops that message. Inner messages come first. What did not change is shared.
    """
    schema_of(message)
    target = None if cls is Message else class_schema(cls)

    def visit(current: Any) -> Any:
        changes: dict[str, Any] = {}
        for field in _fields_leading_to(current._schema, target):
            old = getattr(current, field.name)
            if not old:
                continue
            items = old.values() if field.key else old if field.repeated else (old,)
            new = [visit(item) for item in items]
            if all(map(is_, items, new)):
                continue
            if field.key:
                changes[field.name] = {key: m for key, m in zip(old, new) if m is not None}
            else:
                changes[field.name] = filter(None, new) if field.repeated else new[0]
        current = replace(current, **changes) if changes else current
        result = function(current) if isinstance(current, cls) else current
        if result is not None and type(result) is not type(current):
            wanted, got = distinct_names(type(current), type(result))
            raise TypeError(f"the function must return a {wanted} or None, not {got}")
        return result

    result: M | None = visit(message)
    if result is None:
        raise Error("the function dropped the outermost message, which leaves nothing to return")
    return result


@lru_cache(maxsize=1024)
def _fields_leading_to(schema: Schema, target: Schema | None) -> list[Field]:
    """The fields in which a `target` can occur. None stands for any message."""

    def leads_there(field: Field, seen: set[Schema]) -> bool:
        if field._scalar or (inner := field.kind._schema) in seen:
            return False
        seen.add(inner)
        return target in (None, inner) or any(leads_there(each, seen) for each in inner.fields)

    return [field for field in schema.fields if leads_there(field, set())]
