"""Messages as values: equality, hashing, repr, pickling, and questions about their fields."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from ._errors import Error, quoted, type_name
from ._field import Field
from ._frozen_map import FrozenMap
from ._kinds import Float
from ._lazy import lazy

if TYPE_CHECKING:  # a base that is a dataclass lets `replace` take a message of any class
    from dataclasses import dataclass as _dataclass

    from typing_extensions import dataclass_transform as dataclass_transform
else:

    def dataclass_transform(**_: object) -> Callable[[Any], Any]:
        return lambda decorated: decorated

    _dataclass = dataclass_transform


# The slot, and constructor keyword, that holds the bytes of unknown fields.
UNKNOWN = "_unknown"


class Schema:
    """All that is known about a message class. What is costly is built on first use."""

    def __init__(self, full_name: str, fields: Iterable[Field]) -> None:
        self.full_name = full_name
        self.fields = tuple(sorted(fields, key=lambda field: field.number))
        self.by_name = {field.name: field for field in self.fields}
        self.collections = [field for field in self.fields if field.repeated or field.key]
        self.oneofs: dict[str, list[Field]] = {}
        for field in self.fields:
            if field.oneof:
                self.oneofs.setdefault(field.oneof, []).append(field)
        # The order of a message's "values": fields by number, then the unknown bytes.
        self.slots = (*self.by_name, UNKNOWN)
        self.values_of: Callable[[Any], tuple[Any, ...]] = (
            attrgetter(*self.slots) if self.fields else lambda message: (message._unknown,)
        )
        self.has_check = False  # whether the user wrote an `__attrs_post_init__`
        # Decoding, encoding and `replace` keep their tables here.
        self.builder: Callable[..., Any] | None = None
        self.read_plan: Any = None
        self.partial_plans: dict[object, Any] = {}
        self.write_plan: Any = None
        self.plain_slots: dict[str, int] = {}

    def field(self, name: str) -> Field:
        if name not in self.by_name:
            known = ", ".join(self.by_name) or "none"
            raise Error(f"{self.full_name} has no field {quoted(name)}; its fields are: {known}")
        return self.by_name[name]

    @lazy
    def comparable(self) -> Callable[[Any], tuple[Any, ...]]:
        if not any(isinstance(field.kind, Float) for field in self.fields):
            return self.values_of
        return lambda message: (
            *map(Field._comparable, self.fields, self.values_of(message)),
            message._unknown,
        )


@_dataclass(frozen=True, eq=False, init=False)
class Message:
    """Base class of messages. It has no public attributes, so no field name collides.

    `attrs.asdict` shows private parts. For built-in types, use `to_dict` and `from_dict`.
    """

    __slots__ = ()
    _schema: ClassVar[Schema]

    def __eq__(self, other: object) -> bool:
        if type(other) is not type(self):
            return NotImplemented
        comparable = self._schema.comparable
        return comparable(self) == comparable(other)

    def __hash__(self) -> int:
        return hash(self._schema.comparable(self))

    def __repr__(self) -> str:
        arguments = [f"{name}={value!r}" for name, value in _set_values(self).items()]
        return f"{type(self).__qualname__}({', '.join(arguments)})"

    def __reduce__(self) -> tuple[Any, ...]:
        # By name and in built-in types, so that a pickle outlives additions to the schema.
        state = {
            name: dict(value) if type(value) is FrozenMap else value
            for name, value in _set_values(self).items()
        }
        return type(self), (), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        type(self).__init__(self, **state)


M = TypeVar("M", bound=Message)


def present_fields(message: Message) -> Iterator[tuple[Field, Any]]:
    schema = message._schema
    for field, value in zip(schema.fields, schema.values_of(message)):
        if value is field._default:
            continue
        # A float is set unless it is stored as zero bytes, which its truth does not tell.
        if (value and not isinstance(field.kind, Float)) or field._is_set(value):
            yield field, value


def _set_values(message: Message) -> dict[str, Any]:
    found = {field.name: value for field, value in present_fields(message)}
    unknown = getattr(message, UNKNOWN)
    return {**found, UNKNOWN: unknown} if unknown else found


def class_schema(cls: type[Message]) -> Schema:
    if not isinstance(cls, type) or "_schema" not in cls.__dict__:
        got = f"a {type_name(cls)} object"
        if isinstance(cls, type):
            got = f"{cls.__qualname__} from {cls.__module__}"
        raise TypeError(f"expected a class declared with @message, got {got}")
    return cls._schema


def schema_of(message: Message) -> Schema:
    schema = type(message).__dict__.get("_schema")
    if type(schema) is Schema:
        return schema
    if not isinstance(message, Message):
        raise TypeError(f"expected a message, got {type_name(message)}")
    return class_schema(type(message))


def fields(cls: type[Message] | Message) -> tuple[Field, ...]:
    """Return the fields of a message class or message, in number order."""
    return (schema_of(cls) if isinstance(cls, Message) else class_schema(cls)).fields


def full_name(cls: type[Message] | Message) -> str:
    """Return the name, with its package, that a message or its class was declared under."""
    return (schema_of(cls) if isinstance(cls, Message) else class_schema(cls)).full_name


def has_field(message: Message, name: str) -> bool:
    """Tell whether `encode` would write the field.

    Sub-messages, `optional` fields and oneof members are present unless None. Any other
    field is present unless it is zero or empty.
    """
    return schema_of(message).field(name)._is_set(getattr(message, name))


def which_oneof(message: Message, oneof: str) -> str | None:
    """Return the name of the member of `oneof` that is set, if any."""
    schema = schema_of(message)
    if oneof not in schema.oneofs:
        known = ", ".join(schema.oneofs) or "none"
        raise Error(f"{schema.full_name} has no oneof {quoted(oneof)}; its oneofs are: {known}")
    names = (field.name for field in schema.oneofs[oneof])
    return next((name for name in names if getattr(message, name) is not None), None)


def unknown_fields(message: Message) -> bytes:
    """Return the bytes of the fields that this message's class does not declare."""
    unknown: bytes = schema_of(message).values_of(message)[-1]
    return unknown
