"""Declarations: `field`, `repeated`, `mapping`, and `message`, which makes the attrs class."""

from __future__ import annotations

import keyword
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

# The one import of attrs. `attr` keeps working when it is itself vendored; `attrs` does not.
import attr

from ._errors import EncodeError, Error, type_name
from ._field import Field, Kind
from ._frozen_map import FrozenMap
from ._kinds import BYTES, Float, Scalar
from ._message import UNKNOWN, M, Message, Schema, dataclass_transform
from ._wire import MAX_FIELD_NUMBER

_POST_INIT, _CLASS_POST_INIT = "__attrs_post_init__", "__class_post_init__"
_ATTRS_FIELD = type(attr.ib())


def field(
    number: int,
    kind: Kind,
    *,
    optional: bool = False,
    oneof: str | None = None,
    deprecated: bool = False,
    name: str | None = None,
) -> Any:
    """Declare a field with one value. With `optional` or `oneof`, None means absent.

    `name` is its name in text format and JSON, if that differs from the attribute's.
    """
    return Field(
        number, kind, optional=optional, oneof=oneof, deprecated=deprecated, proto_name=name
    )


def repeated(
    number: int,
    kind: Kind,
    *,
    packed: bool = True,
    deprecated: bool = False,
    name: str | None = None,
) -> Any:
    """Declare a field that holds a tuple."""
    return Field(number, kind, repeated=True, packed=packed, deprecated=deprecated, proto_name=name)


def mapping(
    number: int, key: Scalar, value: Kind, *, deprecated: bool = False, name: str | None = None
) -> Any:
    """Declare a field that holds a read-only mapping."""
    return Field(number, value, key=key, deprecated=deprecated, proto_name=name)


@dataclass_transform(kw_only_default=True, frozen_default=True)
def message(full_name: str) -> Callable[[type[M]], type[M]]:
    """Make a `Message` subclass a frozen, slotted, keyword-only attrs class."""
    if not isinstance(full_name, str):
        raise Error('@message needs the full name of the message: @message("package.Name")')

    def declare(cls: type[M]) -> type[M]:
        schema = Schema(full_name, _checked_fields(cls))
        cls._schema = schema
        schema.has_check = hasattr(cls, _POST_INIT)
        if schema.has_check:  # it stays in the class, where attrs mends its use of `super()`
            setattr(cls, _CLASS_POST_INIT, getattr(cls, _POST_INIT))
        if schema.has_check or schema.collections or schema.oneofs:
            setattr(cls, _POST_INIT, post_init)
        attributes = {field.name: _attribute(field) for field in schema.fields}
        attributes[UNKNOWN] = attr.ib(default=b"", alias=UNKNOWN, kw_only=True)
        # attrs writes only __init__; Message has the rest, which halves the time to import.
        declared = attr.s(
            these=attributes,
            frozen=True,
            slots=True,
            eq=False,
            repr=False,
            weakref_slot=False,
            getstate_setstate=False,
        )(cls)
        for name in schema.by_name:
            if name not in vars(declared):  # Python mangles a slot called `__name`
                setattr(declared, name, vars(declared)[f"_{cls.__name__.lstrip('_')}{name}"])
        return declared

    return declare


class _Unannounced:
    """As a first base, it keeps a new class from the `__init_subclass__` of the others."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        pass


def builder(cls: type[Message]) -> Callable[..., Any]:
    """Return a class that takes trusted values in slot order, to be recast as `cls`.

    A frozen class pays a call for every field it sets. This subclass has the same layout
    and plain assignment, and `built.__class__ = cls` then freezes the result.
    """
    schema = cls._schema
    if schema.builder is None:
        positional = {name: attr.ib(alias=name) for name in schema.slots}
        plain = attr.make_class("Plain", positional, eq=False, repr=False)
        namespace = {
            "__slots__": (),
            "__init__": vars(plain)["__init__"],
            "__setattr__": object.__setattr__,
            "__delattr__": object.__delattr__,
        }
        schema.builder = type(f"{cls.__name__}Builder", (_Unannounced, cls), namespace)
    return schema.builder


def _checked_fields(cls: type) -> Iterable[Field]:
    if not issubclass(cls, Message) or any(hasattr(base, "_schema") for base in cls.__bases__):
        raise Error(f"{cls.__qualname__}: a message extends Message, and no other message")
    by_number: dict[int, Field] = {}
    for base in cls.__mro__[1:]:
        has_fields = any(isinstance(v, (Field, _ATTRS_FIELD)) for v in vars(base).values())
        if has_fields or getattr(base, "__attrs_attrs__", None):
            raise Error(f"{cls.__qualname__}: fields cannot be inherited from {base.__qualname__}")
    for name, field in vars(cls).items():
        label = f"{cls.__qualname__}.{name}"
        if type(field) is tuple and any(isinstance(item, Field) for item in field):
            raise Error(f"{label}: remove the comma after the declaration")
        if isinstance(field, _ATTRS_FIELD):
            raise Error(f"{label}: use costwire's field, repeated or mapping, not attrs' field")
        if not isinstance(field, Field):
            continue
        problem = _problem(name, field, by_number)
        if problem:
            raise Error(f"{label}: {problem}")
        field.name, field._label = name, label
        if not field._is_deferred:
            field.kind  # noqa: B018 - resolving it reports a bad kind now
        by_number[field.number] = field
    return by_number.values()


def _problem(name: str, field: Field, earlier: Mapping[int, Field]) -> str | None:
    number, key = field.number, field.key
    if field.name:
        return f"this declaration already serves {field._label}"
    if not name.isidentifier() or keyword.iskeyword(name) or name in ("self", "_schema", UNKNOWN):
        return "this name cannot be a keyword argument; choose another, and pass name="
    proto_name = field._declared_name
    if proto_name is not None and not (
        isinstance(proto_name, str) and proto_name.isidentifier() and proto_name.isascii()
    ):
        return "name= takes ASCII letters, digits and underscores, with no digit first"
    for other in earlier.values():
        if other.proto_name == (proto_name or name):
            return f"the name {other.proto_name!r} already belongs to {other.name}"
    if type(number) is not int or not 1 <= number <= MAX_FIELD_NUMBER:
        return f"field numbers run from 1 to {MAX_FIELD_NUMBER}"
    if 19000 <= number <= 19999:
        return "protobuf reserves the field numbers 19000 to 19999"
    if number in earlier:
        return f"number {number} already belongs to {earlier[number].name}"
    if field.optional and field.oneof:
        return "a member of a oneof is optional already"
    if key is not None and (not isinstance(key, Scalar) or isinstance(key, Float) or key is BYTES):
        return "a map's key is an integer kind, BOOL or STRING"
    return None


def _attribute(field: Field) -> Any:
    # attrs takes a third longer over kw_only on the class.
    declare = partial(attr.ib, alias=field.name, kw_only=True)
    if field._is_deferred and not (field.key or field.repeated):
        return declare(factory=lambda: field._default)  # it may turn out to be an enum
    return declare(default=field._default)


def post_init(self: Message) -> None:
    """Freeze the collections and run the checks. For a converter, attrs would import `inspect`."""
    schema = self._schema
    for field in schema.collections:
        value = getattr(self, field.name)
        if type(value) is not (FrozenMap if field.key else tuple):
            object.__setattr__(self, field.name, _frozen(field, value))
    for oneof in schema.oneofs:
        _refuse_two_members(self, oneof)
    if schema.has_check:
        getattr(self, _CLASS_POST_INIT)()


def _frozen(field: Field, value: Any) -> FrozenMap | tuple[Any, ...]:
    if field.key:
        if not isinstance(value, Mapping):
            raise EncodeError(f"expected a mapping, got {type_name(value)}", field._label)
        return FrozenMap(dict(value))
    if isinstance(value, (str, bytes, bytearray, Mapping)) or not isinstance(value, Iterable):
        raise EncodeError(f"expected a sequence of items, got {type_name(value)}", field._label)
    return tuple(value)


def _refuse_two_members(message: Message, oneof: str) -> None:
    members = message._schema.oneofs[oneof]
    names = [field.name for field in members if getattr(message, field.name) is not None]
    if len(names) > 1:
        label = f"{type(message).__qualname__}.{oneof}"
        raise EncodeError(f"a oneof takes one member, got {' and '.join(names)}", label)
