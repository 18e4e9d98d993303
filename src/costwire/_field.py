"""What a declaration says about one field."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Union

from ._errors import Error, quoted
from ._frozen_map import EMPTY_MAP, FrozenMap
from ._kinds import Enum, EnumKind, Float, Scalar
from ._lazy import lazy
from ._wire import LEN

# A scalar kind, an enum or message class, or a function that returns one later.
Kind = Union[Scalar, type, Callable[[], Any]]


class Field:
    """One field of a message class, as `fields` returns it. Treat it as read-only.

    A map has `key` set to the kind of its keys, and `kind` is that of its values.
    """

    name = ""
    _label = ""  # `Class.field`, for errors

    def __init__(
        self,
        number: int,
        kind: Kind,
        *,
        proto_name: str | None = None,
        deprecated: bool = False,
        optional: bool = False,
        oneof: str | None = None,
        repeated: bool = False,
        packed: bool = False,
        key: Scalar | None = None,
    ) -> None:
        self.number = number
        self._declared_name = proto_name
        self.deprecated = deprecated
        self.optional = optional
        self.oneof = oneof
        self.repeated = repeated
        self.key = key
        self._declared_kind = kind
        self._wants_packing = packed

    def __repr__(self) -> str:
        return f"<Field {self._label} = {self.number}>"

    @property
    def proto_name(self) -> str:
        """The name in a `.proto` file, and so in text format and JSON."""
        return self.name if self._declared_name is None else self._declared_name

    @property
    def _is_deferred(self) -> bool:
        return callable(self._declared_kind) and not isinstance(self._declared_kind, type)

    @lazy
    def kind(self) -> Any:
        """A scalar kind such as `INT64`, an enum class or a message class."""
        kind: Any = self._declared_kind
        if self._is_deferred:
            try:
                kind = kind()
            except (NameError, AttributeError) as error:
                raise Error(f"{self._label}: its kind is not defined: {error}") from error
        if isinstance(kind, Scalar) or (
            isinstance(kind, type) and (issubclass(kind, Enum) or "_schema" in vars(kind))
        ):
            return kind
        problem = "is not a scalar kind, an Enum or a message class"
        raise Error(f"{self._label}: {quoted(kind)} {problem}")

    @lazy
    def packed(self) -> bool:
        """Whether the items are written in one run. Either form is read."""
        return self._wants_packing and self._wire_type != LEN

    @lazy
    def _scalar(self) -> Scalar | None:
        """How to read and write one value, or None if it is a message."""
        if isinstance(self.kind, Scalar):
            return self.kind
        return EnumKind(self.kind) if issubclass(self.kind, Enum) else None

    @property
    def _wire_type(self) -> int:
        return self._scalar._wire_type if self._scalar else LEN

    @lazy
    def _default(self) -> Any:
        if self.key:
            return EMPTY_MAP
        if self.repeated:
            return ()
        if self.optional or self.oneof or not self._scalar:
            return None
        return self._scalar._default

    def _comparable(self, value: Any) -> Any:
        """What equality and hashing see of `value`."""
        kind = self.kind
        if not isinstance(kind, Float) or value is None:
            return value
        if self.key:
            return FrozenMap({key: kind._comparable(item) for key, item in value.items()})
        return tuple(map(kind._comparable, value)) if self.repeated else kind._comparable(value)

    def _is_set(self, value: Any) -> bool:
        if self._default is None:
            return value is not None
        return bool(self._comparable(value) != self._comparable(self._default))
