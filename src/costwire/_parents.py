"""The messages around an item, for `iter_decode(..., parents=True)`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any

from ._decode import Draft, finish, read_message
from ._errors import DecodeError
from ._field import Field
from ._limits import check_size
from ._message import Message
from ._plan import SKIP_BYTES, SKIP_OTHER, SKIP_VARINT, plan_for

# Each new version of a parent copies its collections. If they grew between every two items, that
# would take quadratic time, so the bytes copied may be only this many times the bytes read.
_MOST_COPYING = 256


class ParentSoFar:
    """The fields that a message has had so far, except the one that the path follows."""

    def __init__(self, cls: type[Message], followed: Field, room: int) -> None:
        self._plan = plan_for(cls, [name for name in cls._schema.by_name if name != followed.name])
        self._room = room
        self._values = Draft(self._plan, self._plan.defaults)
        self._message = finish(self._plan, self._values)
        # The offset and bytes of each new field. Those after the last item are never decoded.
        self._unread: list[tuple[int, bytes]] = []
        self._size = self._size_of_collections = self._copied = 0
        self._has_grown = False

    def add(self, tag: int, data: Any, offset: int, end: int) -> None:
        action, slot, _, _ = self._plan.steps.get(tag) or self._plan.step_for(tag)
        if action in (SKIP_VARINT, SKIP_BYTES, SKIP_OTHER):
            return
        self._size += end - offset
        check_size(self._size, "the parent", offset)
        self._unread.append((offset, data[offset:end]))
        if slot in self._plan.growing:
            self._size_of_collections += end - offset
            self._has_grown = True

    def message(self) -> Any:
        """The same object is returned until another field is added."""
        if self._unread:
            self._check_copying(self._unread[-1][0])
            for offset, raw in self._unread:
                read_message(self._plan, raw, 0, len(raw), self._room, {}, offset, self._values)
            self._unread.clear()
            self._message = finish(self._plan, self._values)
        return self._message

    def _check_copying(self, offset: int) -> None:
        if self._has_grown:
            if self._copied > _MOST_COPYING * offset:
                reason = "the parent grows between too many of its items to be given with each"
                raise DecodeError(reason, offset)
            self._copied += self._size_of_collections
            self._has_grown = False


def with_parents(message: Any, route: Sequence[Field]) -> Iterator[tuple[Any, ...]]:
    """For each value at the end of `route` in a decoded message, yield a tuple of the messages
    on the way and then the value."""
    field, *rest = route
    for found in values_of_field(message, field):
        if not rest:
            yield (found,)
            continue
        inner = found[1] if field.key else found
        parent = without(inner, rest[0])
        label = (found[0], parent) if field.key else parent
        for below in with_parents(inner, rest):
            yield (label, *below)


def values_of_field(message: Message, field: Field) -> Any:
    """A repeated field's items, a map's pairs, or a single value unless it is absent."""
    value = getattr(message, field.name)
    if field.key:
        return value.items()
    if field.repeated:
        return value
    return () if value is None else (value,)


def without(message: Message, field: Field) -> Any:
    """Unlike `replace`, this does not run the class's own check, as no decoding does."""
    values = list(message._schema.values_of(message))
    values[message._schema.slots.index(field.name)] = field._default
    return finish(plan_for(type(message)), values)
