"""Strategies for any message class, derived from its declaration."""

from __future__ import annotations

from functools import cache
from typing import Any, cast

from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from .._encode import encode
from .._field import Field
from .._kinds import BOOL, BYTES, DOUBLE, FLOAT, INT32, STRING, UINT64, EnumKind, Scalar
from .._message import M, Message, fields
from ..wire import EGROUP, I32, I64, LEN, SGROUP, VARINT, append_varint

_NOT_INTEGERS: dict[Scalar, SearchStrategy[Any]] = {
    BOOL: st.booleans(),
    FLOAT: st.floats(width=32),
    DOUBLE: st.floats(),
    # From 128 bytes, a length takes two.
    STRING: st.text(max_size=6) | st.integers(120, 135).map(lambda size: "x" * size),
    BYTES: st.binary(max_size=6),
}
_RESERVED_NUMBERS = st.integers(19000, 19003)  # no class can declare these


def messages(cls: type[M], *, depth: int = 3) -> SearchStrategy[M]:
    """Valid messages of any class, with sub-messages down to `depth` levels."""
    return _messages(cast(Any, cls), max(depth, 0))


def encodings(cls: type[Message]) -> SearchStrategy[bytes]:
    """Valid bytes, such as no encoder writes: messages end to end, among unknown fields."""
    pieces = messages(cls).map(encode) | _RESERVED_NUMBERS.flatmap(_records)
    return st.lists(pieces, min_size=1, max_size=4).map(b"".join)


def mutated_encodings(cls: type[Message]) -> SearchStrategy[bytes]:
    """Encodings with a few bytes changed, added or cut. Some are still valid."""

    @st.composite
    def mutated(draw: st.DrawFn) -> bytes:
        data = bytearray(draw(encodings(cls)))
        for _ in range(draw(st.integers(1, 3))):
            start = draw(st.integers(0, len(data)))
            new = draw(st.binary(max_size=2) | st.integers(1, 24).flatmap(_records))
            removed = draw(st.sampled_from([len(new), len(new), 0, 1, len(data)]))
            data[start : start + removed] = new
        return bytes(data)

    return mutated()


@cache
def _messages(cls: Any, depth: int) -> SearchStrategy[Any]:
    possible = [field for field in fields(cls) if depth or field._scalar]
    if not possible:
        return st.just(cls())
    chosen = st.lists(
        st.sampled_from(possible),
        max_size=4 + 2 * depth,
        unique_by=lambda field: field.oneof or field.number,
    )

    @st.composite
    def message(draw: st.DrawFn) -> Any:
        return cls(**{field.name: draw(_field_values(field, depth)) for field in draw(chosen)})

    return message()


@cache
def _field_values(field: Field, depth: int) -> SearchStrategy[Any]:
    values = _scalars(field._scalar) if field._scalar else _messages(field.kind, depth - 1)
    if field.key:
        return st.dictionaries(_scalars(field.key), values, max_size=3)
    return st.lists(values, max_size=3) if field.repeated else values


@cache
def _scalars(kind: Any) -> SearchStrategy[Any]:
    if kind in _NOT_INTEGERS:
        return _NOT_INTEGERS[kind]
    if isinstance(kind, EnumKind):
        return st.sampled_from(list(kind._cls)) | _scalars(INT32).map(kind._cls)
    # A varint grows by a byte at each of these.
    edges = [s * 2**bits + step for s in (1, -1) for bits in range(0, 65, 7) for step in (-1, 0)]
    edges = [kind._min, kind._max, *(edge for edge in edges if kind._min <= edge <= kind._max)]
    return st.integers(kind._min, kind._max) | st.sampled_from(edges)


def _records(number: int) -> SearchStrategy[bytes]:
    """A well-framed field of each wire type."""

    def tag(wire_type: int) -> bytes:
        return _varint(number << 3 | wire_type)

    return st.one_of(
        _scalars(UINT64).map(lambda value: tag(VARINT) + _varint(value)),
        st.binary(min_size=8, max_size=8).map(lambda raw: tag(I64) + raw),
        st.binary(max_size=4).map(lambda raw: tag(LEN) + _varint(len(raw)) + raw),
        st.just(tag(SGROUP) + b"\x08\x01" + tag(EGROUP)),
        st.binary(min_size=4, max_size=4).map(lambda raw: tag(I32) + raw),
    )


def _varint(value: int) -> bytes:
    out = bytearray()
    append_varint(out, value)
    return bytes(out)
