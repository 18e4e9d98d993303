"""Strategies for any message class, derived from its declaration.

An example is deep but not large: a field is likely to be set until the example has it once,
and unlikely from then on. As in real files, some lack sub-messages and some have unknown fields.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import cache
from typing import Any

from hypothesis import reject
from hypothesis import strategies as st
from hypothesis.strategies import SearchStrategy

from .._encode import encode
from .._errors import EncodeError, Error, quoted
from .._field import Field
from .._kinds import BOOL, BYTES, DOUBLE, FLOAT, INT32, STRING, UINT64, EnumKind, Scalar
from .._message import UNKNOWN, M, Message, class_schema, fields
from .._plan import resolve_path
from .._wire import EGROUP, I32, I64, LEN, SGROUP, VARINT, varint

_NOT_INTEGERS: dict[Scalar, SearchStrategy[Any]] = {
    BOOL: st.booleans(),
    FLOAT: st.floats(width=32),
    DOUBLE: st.floats(),
    # From 128 bytes, a length takes two.
    STRING: st.text(max_size=6) | st.integers(120, 135).map(lambda size: "x" * size),
    BYTES: st.binary(max_size=6),
}
_COUNTS = st.sampled_from([1, 1, 2, 3])
# No class can declare these numbers.
UNKNOWN_FIELD = st.integers(19000, 19003).flatmap(lambda number: _records(number))

# The chance that a field is set, if the example does not have it yet.
_NEW_SCALAR = 0.6
_NEW_MESSAGE = st.sampled_from([0.95, 0.5, 0.5])  # drawn once for an example
# How many fields of a message are set, on average, of those that the example already has.
_MESSAGES_AGAIN, _SCALARS_AGAIN = 0.5, 3
# Hypothesis often reuses or zeroes its draws, and one such draw cuts off a whole branch. So most
# examples have every new sub-message, whatever is drawn. Shrinking turns this off first.
_IS_FULL = st.sampled_from([False, True, True, True])
_SOMETIMES = st.sampled_from([False, False, True])
_ATTEMPTS = 12  # at a message that its class's own check accepts

# For each field, a strategy for its value, or the overrides inside it.
_Overrides = dict[Field, Any]


def messages(
    cls: type[M],
    *,
    depth: int = 10,
    overrides: Mapping[str, SearchStrategy[Any]] | None = None,
    unknown_fields: bool = True,
) -> SearchStrategy[M]:
    """Valid messages of any class, with sub-messages down to `depth` levels.

    `overrides` gives the strategy for the field at a dotted path. Every example has that field.
    Turn `unknown_fields` off for a round trip through text or JSON, which cannot hold them.
    """
    class_schema(cls)
    tree = _override_tree(cls, overrides or {})

    @st.composite
    def message(draw: st.DrawFn) -> M:
        example = _MessageDrawer(draw, has_unknown=unknown_fields and draw(_SOMETIMES))
        drawn: M | None = example.message(cls, depth, tree)
        return reject() if drawn is None else drawn

    return message()


def encodings(cls: type[Message]) -> SearchStrategy[bytes]:
    """Valid bytes, such as no encoder writes: messages end to end, among unknown fields."""
    pieces = (messages(cls) | messages(cls, depth=2)).map(encode) | UNKNOWN_FIELD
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


def _override_tree(cls: type[Message], overrides: Mapping[str, Any]) -> _Overrides:
    root: _Overrides = {}
    for path, strategy in overrides.items():
        if not isinstance(strategy, SearchStrategy):
            raise TypeError(f"the override for {quoted(path)} must be a strategy, as from st.just")
        branch, route = root, resolve_path(cls, path)
        for level, field in enumerate(route, 1):
            is_last = level == len(route)
            for other in branch:
                is_shared = other is field and not is_last and type(branch[other]) is dict
                if _slot(other) == _slot(field) and not is_shared:
                    raise Error(f"{quoted(path)} clashes with another override at {other._label}")
            branch = branch.setdefault(field, strategy if is_last else {})
    return root


class _MessageDrawer:
    def __init__(self, draw: st.DrawFn, has_unknown: bool) -> None:
        self.draw = draw
        self.has_unknown = has_unknown
        self.seen: set[Field] = set()
        self.new_message = draw(_NEW_MESSAGE)
        self.is_full = draw(_IS_FULL)

    def message(self, cls: type[Message], depth: int, overrides: _Overrides) -> Any:
        """Return None if the class's own check refuses every attempt."""
        for _ in range(_ATTEMPTS):
            if (message := _accepted(cls, self.values(cls, depth, overrides))) is not None:
                return message
        return None

    def values(self, cls: type[Message], depth: int, overrides: _Overrides) -> dict[str, Any]:
        chosen = {_slot(field): field for field in (*self.choose(cls, depth), *overrides)}.values()
        self.seen.update(chosen)
        values = {f.name: self.value(f, depth, overrides.get(f, {})) for f in chosen}
        if self.has_unknown and self.draw(st.booleans()):
            values[UNKNOWN] = self.draw(UNKNOWN_FIELD)
        return values

    def choose(self, cls: type[Message], depth: int) -> list[Field]:
        """The fields to set, in random order. Of the members of a oneof, the last one counts."""
        possible = [field for field in fields(cls) if depth > 0 or field._scalar]
        scalars = sum(bool(field._scalar) for field in possible)
        # A random byte for each field is cheap to draw. It shrinks to 0, which leaves it out.
        rolls = self.draw(_rolls(len(possible)))
        chosen = []
        for roll, field in sorted(zip(rolls, possible), key=lambda pair: pair[0]):
            is_new = field not in self.seen
            if field._scalar:
                chance = _NEW_SCALAR if is_new else min(_NEW_SCALAR, _SCALARS_AGAIN / scalars)
            else:
                chance = self.new_message if is_new else _MESSAGES_AGAIN / (len(possible) - scalars)
            if roll > 256 * (1 - chance) or (self.is_full and is_new and not field._scalar):
                chosen.append(field)
        return chosen

    def value(self, field: Field, depth: int, override: Any) -> Any:
        if isinstance(override, SearchStrategy):
            return self.draw(override)

        def item() -> Any:
            if field._scalar:
                return self.draw(_scalars(field._scalar))
            message = self.message(field.kind, depth - 1, override)
            return reject() if message is None and override else message

        if not field.repeated and not field.key:
            return item()
        count = self.draw(_COUNTS)
        if field.key:
            entries = {self.draw(_scalars(field.key)): item() for _ in range(count)}
            return {key: value for key, value in entries.items() if value is not None}
        return [value for _ in range(count) if (value := item()) is not None]


def _accepted(cls: type[Message], values: dict[str, Any]) -> Message | None:
    try:
        return cls(**values)
    except Exception as error:
        # An `EncodeError` is the constructor's own, and means that an override is wrong.
        if isinstance(error, EncodeError) or not cls._schema.has_check:
            raise
    return None


def _slot(field: Field) -> object:
    """A message can hold one field for each slot."""
    return field.oneof or field.number


@cache
def _rolls(count: int) -> SearchStrategy[bytes]:
    return st.binary(min_size=count, max_size=count)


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
        return varint(number << 3 | wire_type)

    return st.one_of(
        _scalars(UINT64).map(lambda value: tag(VARINT) + varint(value)),
        st.binary(min_size=8, max_size=8).map(lambda raw: tag(I64) + raw),
        st.binary(max_size=4).map(lambda raw: tag(LEN) + varint(len(raw)) + raw),
        st.just(tag(SGROUP) + b"\x08\x01" + tag(EGROUP)),
        st.binary(min_size=4, max_size=4).map(lambda raw: tag(I32) + raw),
    )
