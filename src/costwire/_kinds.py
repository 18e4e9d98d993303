"""The 15 scalar kinds and open enums: how one value goes on and comes off the wire."""

from __future__ import annotations

import enum
import struct
from operator import index
from typing import Any

from ._errors import EncodeError, distinct_names, type_name
from ._wire import I32, I64, LEN, MAX_LENGTH, MAX_VARINT, VARINT, append_varint


class Enum(enum.IntEnum):
    """Base class of enums. A number without a name is kept, with `name` None."""

    @classmethod
    def _missing_(cls, value: object) -> Enum | None:
        if not isinstance(value, int):
            return None
        # Not cached: hostile input could otherwise grow the class without bound.
        unnamed: Any = int.__new__(cls, value)
        unnamed._name_, unnamed._value_ = None, int(value)
        return unnamed  # type: ignore[no-any-return]

    def __repr__(self) -> str:
        cls = type(self).__qualname__
        return f"{cls}.{self._name_}" if self._name_ else f"{cls}({self._value_})"

    # Python versions differ on these four, and some rely on a name.
    __str__ = int.__repr__
    __format__ = int.__format__  # type: ignore[assignment]
    __hash__ = int.__hash__

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return type(self), (self._value_,)


class Scalar:
    """The kind of a field that holds no message."""

    # Integers from 0 to this are their own varint, which the codec's loops do inline.
    _plain_max = -1

    def __init__(self, name: str, wire_type: int, default: object) -> None:
        self.name = name
        self._wire_type = wire_type
        self._default = default

    def __repr__(self) -> str:
        return self.name.upper()

    def __reduce__(self) -> str:
        return self.name.upper()

    def _read(self, raw: Any) -> Any:
        """Convert a varint's number, or any other wire type's bytes."""
        raise NotImplementedError

    def _write(self, out: bytearray, value: Any) -> None:
        """Check `value` and append it, without a tag."""
        raise NotImplementedError

    def _wrong_type(self, value: object) -> EncodeError:
        return EncodeError(f"expected {self.name}, got {type_name(value)}")


class _Integer(Scalar):
    def __init__(self, name: str, bits: int, signed: bool, wire_type: int = VARINT) -> None:
        super().__init__(name, wire_type, 0)
        self._mask = (1 << bits) - 1
        self._min = -(1 << bits - 1) if signed else 0
        self._max = self._min + self._mask

    def _checked(self, value: Any) -> int:
        if isinstance(value, bool):
            raise self._wrong_type(value)
        try:
            number = index(value)
        except TypeError:
            raise self._wrong_type(value) from None
        if not self._min <= number <= self._max:
            raise EncodeError(f"out of range for {self.name} ({self._min} to {self._max})")
        return number


class _Varint(_Integer):
    def __init__(self, name: str, bits: int, signed: bool) -> None:
        super().__init__(name, bits, signed)
        self._plain_max = self._max

    def _read(self, raw: int) -> int:
        return (raw - self._min & self._mask) + self._min

    def _write(self, out: bytearray, value: Any) -> None:
        append_varint(out, self._checked(value) & MAX_VARINT)


class _ZigZag(_Integer):
    def _read(self, raw: int) -> int:
        return (raw & self._mask) >> 1 ^ -(raw & 1)

    def _write(self, out: bytearray, value: Any) -> None:
        number = self._checked(value)
        append_varint(out, number << 1 ^ number >> 63)


class _FixedWidth(Scalar):
    _struct: struct.Struct

    def _read(self, raw: bytes) -> Any:
        return self._struct.unpack(raw)[0]

    def _layout(self, count: int) -> str:
        """The `struct` format of that many packed values."""
        return f"<{count}{self._struct.format[1:]}"


class _Fixed(_Integer, _FixedWidth):
    def __init__(self, name: str, layout: str) -> None:
        self._struct = struct.Struct(layout)
        bits = 8 * self._struct.size
        super().__init__(name, bits, layout.islower(), I32 if bits == 32 else I64)

    def _write(self, out: bytearray, value: Any) -> None:
        out += self._struct.pack(self._checked(value))


class EnumKind(_Varint):
    """An enum class seen as a scalar: an int32 whose values are its members."""

    def __init__(self, cls: type[Enum]) -> None:
        super().__init__(cls.__qualname__, 32, signed=True)
        self._plain_max = -1
        self._cls = cls
        self._members = {member.value: member for member in cls}
        self._default = cls(0)

    def _read(self, raw: int) -> Enum:
        member = self._members.get(raw)
        return self._cls(super()._read(raw)) if member is None else member

    def _write(self, out: bytearray, value: Any) -> None:
        if type(value) is not self._cls and isinstance(value, Enum):
            raise wrong_class(self._cls, value)
        super()._write(out, value)


class _Bool(Scalar):
    def _read(self, raw: int) -> bool:
        return raw & MAX_VARINT != 0

    def _write(self, out: bytearray, value: Any) -> None:
        is_numpy = getattr(value, "shape", None) == () and getattr(value, "dtype", None) == "bool"
        if not is_numpy and (not isinstance(value, int) or value not in (0, 1)):
            raise self._wrong_type(value)
        out.append(bool(value))


class Float(_FixedWidth):
    def __init__(self, name: str, wire_type: int, layout: str) -> None:
        super().__init__(name, wire_type, 0.0)
        self._struct = struct.Struct(layout)

    def _write(self, out: bytearray, value: Any) -> None:
        try:
            out += self._struct.pack(value)
        except (struct.error, OverflowError, TypeError):
            if isinstance(value, (int, float)):
                raise EncodeError(f"out of range for {self.name}") from None
            raise self._wrong_type(value) from None

    def _comparable(self, value: Any) -> object:
        """What equality sees: the stored bits, so a message equals its round trip."""
        try:
            return self._struct.pack(value) if value == value else "nan"
        except (struct.error, OverflowError, TypeError):
            return value


class _Bytes(Scalar):
    def _read(self, raw: bytes) -> Any:
        return raw

    def _write(self, out: bytearray, value: Any) -> None:
        if not isinstance(value, (bytes, bytearray)):
            raise self._wrong_type(value)
        append_varint(out, checked_length(len(value)))
        out += value


class _String(_Bytes):
    def _read(self, raw: bytes) -> str:
        return raw.decode()

    def _write(self, out: bytearray, value: Any) -> None:
        if not isinstance(value, str):
            raise self._wrong_type(value)
        try:
            raw = value.encode()
        except UnicodeEncodeError:
            raise EncodeError("string holds a surrogate, which UTF-8 cannot carry") from None
        super()._write(out, raw)


def wrong_class(cls: type, value: object) -> EncodeError:
    return EncodeError("expected {}, got {}".format(*distinct_names(cls, type(value))))


def checked_length(size: int) -> int:
    """Return `size` if a length prefix can hold it."""
    if size > MAX_LENGTH:
        raise too_long(size)
    return size


def too_long(size: int) -> EncodeError:
    return EncodeError(f"{size} bytes is over protobuf's 2 GiB limit")


INT32: Scalar = _Varint("int32", 32, signed=True)
INT64: Scalar = _Varint("int64", 64, signed=True)
UINT32: Scalar = _Varint("uint32", 32, signed=False)
UINT64: Scalar = _Varint("uint64", 64, signed=False)
SINT32: Scalar = _ZigZag("sint32", 32, signed=True)
SINT64: Scalar = _ZigZag("sint64", 64, signed=True)
FIXED32: Scalar = _Fixed("fixed32", "<I")
FIXED64: Scalar = _Fixed("fixed64", "<Q")
SFIXED32: Scalar = _Fixed("sfixed32", "<i")
SFIXED64: Scalar = _Fixed("sfixed64", "<q")
BOOL: Scalar = _Bool("bool", VARINT, False)
FLOAT: Scalar = Float("float", I32, "<f")
DOUBLE: Scalar = Float("double", I64, "<d")
STRING: Scalar = _String("string", LEN, "")
BYTES: Scalar = _Bytes("bytes", LEN, b"")
