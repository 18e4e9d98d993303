"""Decoding the items at a field path one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ._decode import Shared, as_bytes, read_message
from ._errors import DecodeError, Error
from ._field import Field
from ._limits import current_limits, too_deep
from ._message import Message
from ._plan import Selection, plan_for, resolve_path, select
from .wire import LEN, Buffer, scan_field, scan_tag

# The stretches of the input that merge into one message.
Spans = Iterable[tuple[int, int]]
# The fields that lead to a message, each with the item's index if it is repeated.
Trail = tuple[tuple[str, Any], ...]

_LONGEST_COPIED = 1024  # bytes


def iter_decode(
    cls: type[Message], data: Buffer, path: str, *, only: Iterable[str] | None = None
) -> Iterator[Any]:
    """Yield the items at a dotted `path` in turn, without building the messages around them.

    A map gives (key, value) pairs. `only` lists the paths to keep inside each item.
    """
    return chain.from_iterable(iter_groups(cls, data, path, only=only))


def iter_groups(
    cls: type[Message], data: Buffer, path: str, *, only: Iterable[str] | None = None
) -> Iterator[Iterator[Any]]:
    """As `iter_decode`, with one iterator for each message that holds the items."""
    route = resolve_path(cls, path)
    if len(route) > current_limits().max_depth:
        raise Error(f"the path's {too_deep()}")
    if only is not None and route[-1]._scalar:
        raise Error(f"only= needs a path to messages, and {route[-1]._label} holds none")
    selection = select(route[-1].kind, only)
    buffer = as_bytes(data)
    return _Walk(buffer, route, selection).groups(cls, [(0, len(buffer))], ())


class _Walk:
    """Follows a route through the bytes as far as its last repeated field.

    Past that point, and at a map or a oneof, later bytes can override earlier ones, so the
    rest of the route is decoded in one piece.
    """

    def __init__(self, data: bytes, route: Sequence[Field], selection: Selection) -> None:
        self.data = data
        self.route = route
        self.shared: Shared = {}
        self.max_depth = current_limits().max_depth
        self.streamed = 0  # how many fields of the route are followed through the bytes
        for length, field in enumerate(route, 1):
            if field.key or field.oneof:
                break
            if field.repeated:
                self.streamed = length
        # Items that are not messages are read by decoding their record as the parent.
        by_record = self.streamed > 0 and route[self.streamed - 1]._scalar is not None
        self.depth = self.streamed - by_record
        self.rest = route[self.depth :]
        for field in reversed(self.rest):
            selection = {field.name: selection}
        self.selection = selection
        self.plan: Any = None

    def groups(self, cls: type[Message], spans: Spans, trail: Trail) -> Iterator[Iterator[Any]]:
        if len(trail) + 1 >= self.streamed:
            yield self.items(cls, spans, trail)
            return
        field = self.route[len(trail)]
        inner = ((start, end) for _, start, end in self.records(spans, field, trail))
        if field.repeated:
            for index, span in enumerate(inner):
                yield from self.groups(field.kind, [span], (*trail, (field.name, index)))
        else:
            yield from self.groups(field.kind, inner, (*trail, (field.name, None)))

    def items(self, cls: type[Message], spans: Spans, trail: Trail) -> Iterator[Any]:
        field = self.route[len(trail)]
        are_messages = self.depth > len(trail)
        self.plan = self.plan or plan_for(field.kind if are_messages else cls, self.selection)
        records: Iterable[tuple[int, int, int]] = (
            self.records(spans, field, trail) if self.streamed else [(0, 0, len(self.data))]
        )
        plan, data, shared, room = self.plan, self.data, self.shared, self.max_depth - self.depth
        for index, (offset, start, end) in enumerate(records):
            first = start if are_messages else offset
            # A short item is read from a copy, as Python need not allocate offsets up to 256.
            skipped = first if end - first <= _LONGEST_COPIED else 0
            try:
                if skipped:
                    item = read_message(plan, data[first:end], 0, end - first, room, shared)
                else:
                    item = read_message(plan, data, first, end, room, shared)
            except DecodeError as error:
                error.offset += skipped
                _locate(error, (*trail, (field.name, index)) if are_messages else trail)
                raise
            if self.rest:
                yield from _values_at(item, self.rest)
            else:
                yield item

    def records(self, spans: Spans, field: Field, trail: Trail) -> Iterator[tuple[int, int, int]]:
        """Yield (offset, value start, value end) for each occurrence of `field`."""
        tags = (field.number << 3 | LEN, field.number << 3 | field._wire_type)
        data, count = self.data, 0
        for pos, end in spans:
            while pos < end:
                # The usual record, with a one-byte tag and a length of one or two bytes.
                start = pos + 2
                if start < end and data[pos] == tags[0] < 128:
                    size = data[pos + 1]
                    if size > 127:
                        size, start = size + (data[start] - 1 << 7), start + 1
                    stop = start + size
                    if size < 1 << 14 and stop <= end:
                        count += 1
                        yield pos, start, stop
                        pos = stop
                        continue
                tag = 0
                try:
                    tag = scan_tag(data, pos, end)[0]
                    _, start, stop, after = scan_field(data, pos, end, self.max_depth - len(trail))
                except DecodeError as error:
                    if tag in tags:
                        error._inside(field.name, count if field.repeated else None)
                    _locate(error, trail)
                    raise
                if tag in tags:
                    count += 1
                    yield pos, start, stop
                pos = after


def _locate(error: DecodeError, trail: Trail) -> None:
    for name, index in reversed(trail):
        error._inside(name, index)


def _values_at(message: Message, route: Sequence[Field]) -> Iterator[Any]:
    field, *rest = route
    value = getattr(message, field.name)
    if field.key:
        found = value.values() if rest else value.items()
    elif field.repeated:
        found = value
    else:
        found = () if value is None else (value,)
    if rest:
        for item in found:
            yield from _values_at(item, rest)
    else:
        yield from found
