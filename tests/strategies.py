"""Hypothesis strategies, derived from the declarations."""

from functools import cache

from demo import is_message, record, varint
from hypothesis import strategies as st

import costwire as cw


def _integers(low, high):
    edges = [
        sign * 2**bits + step for sign in (1, -1) for bits in range(0, 65, 7) for step in (-1, 0)
    ]
    return st.integers(low, high) | st.sampled_from(
        [low, high, *(edge for edge in edges if low <= edge <= high)]
    )


_SCALARS = {
    **dict.fromkeys((cw.INT32, cw.SINT32, cw.SFIXED32), _integers(-(2**31), 2**31 - 1)),
    **dict.fromkeys((cw.INT64, cw.SINT64, cw.SFIXED64), _integers(-(2**63), 2**63 - 1)),
    **dict.fromkeys((cw.UINT32, cw.FIXED32), _integers(0, 2**32 - 1)),
    **dict.fromkeys((cw.UINT64, cw.FIXED64), _integers(0, 2**64 - 1)),
    cw.BOOL: st.booleans(),
    cw.FLOAT: st.floats(width=32),
    cw.DOUBLE: st.floats(),
    cw.STRING: st.text(max_size=6) | st.integers(120, 135).map(lambda size: "x" * size),
    cw.BYTES: st.binary(max_size=6),
}


def _values(kind, depth):
    if is_message(kind):
        return messages(kind, depth - 1)
    if kind in _SCALARS:
        return _SCALARS[kind]
    return st.sampled_from(list(kind)) | _SCALARS[cw.INT32].map(kind)


@cache
def _field_values(field, depth):
    values = _values(field.kind, depth)
    if field.key:
        return st.dictionaries(_SCALARS[field.key], values, max_size=3)
    return st.lists(values, max_size=3) if field.repeated else values


@cache
def messages(cls, depth=3):
    fields = [field for field in cw.fields(cls) if depth or not is_message(field.kind)]
    if not fields:
        return st.just(cls())

    @st.composite
    def build(draw):
        chosen = st.lists(st.sampled_from(fields), max_size=4 + 2 * depth, unique_by=_exclusive)
        return cls(**{field.name: draw(_field_values(field, depth)) for field in draw(chosen)})

    return build()


def _exclusive(field):
    return field.oneof or field.number


def unknown_records(numbers=st.integers(1, 24)):  # noqa: B008
    """Well-framed fields whose numbers may belong to fields of another wire type."""

    def of_number(number):
        return st.one_of(
            _SCALARS[cw.UINT64].map(lambda value: varint(number << 3) + varint(value)),
            st.binary(min_size=8, max_size=8).map(lambda raw: varint(number << 3 | 1) + raw),
            st.binary(max_size=4).map(lambda raw: record(number, raw)),
            st.just(varint(number << 3 | 3) + b"\x08\x01" + varint(number << 3 | 4)),
            st.binary(min_size=4, max_size=4).map(lambda raw: varint(number << 3 | 5) + raw),
        )

    return numbers.flatmap(of_number)


def merged_encodings(cls):
    """Valid bytes that no encoder writes: messages end to end, among unknown fields."""
    pieces = messages(cls).map(cw.encode) | unknown_records(st.integers(5000, 5003))
    return st.lists(pieces, min_size=1, max_size=4).map(b"".join)


@st.composite
def mutated_encodings(draw, cls):
    data = bytearray(draw(merged_encodings(cls)))
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(data)))
        replacement = draw(st.binary(max_size=2) | unknown_records())
        removed = draw(st.sampled_from([len(replacement), len(replacement), 0, 1, len(data)]))
        data[start : start + removed] = replacement
    return bytes(data)


@st.composite
def paths(draw, cls):
    """A dotted field path from `cls`."""
    names = []
    while is_message(cls) and len(names) < 4 and (not names or draw(st.integers(0, 3))):
        field = draw(st.sampled_from(cw.fields(cls)))
        names.append(field.name)
        cls = field.kind
    return ".".join(names)


@st.composite
def mutated_text(draw, texts):
    text = draw(texts)
    pieces = st.sampled_from([*"{}[]<>:,;-.\"'\\#\n0e", "null", "name", "\ud800"]) | st.text(
        max_size=2
    )
    for _ in range(draw(st.integers(1, 3))):
        start = draw(st.integers(0, len(text)))
        text = text[:start] + draw(pieces) + text[start + draw(st.integers(0, 3)) :]
    return text
