"""Decoding the items at a field path one at a time."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from ._buffers import Readable, is_stream, read_some, read_up_to
from ._decode import LONGEST_COPIED, Shared, as_bytes, read_message, tag_at
from ._errors import CutOffError, DecodeError, Error
from ._field import Field
from ._kept_limits import keeps_limits
from ._limits import ENDLESS, check_size, current_limits, too_deep
from ._message import Message
from ._parents import ParentSoFar, values_of_field, with_parents, without
from ._plan import Plan, Selection, resolve_path, select, selected_plan
from ._wire import LEN, Buffer, cut_off, scan_field

# The stretches of the input that merge into one message.
_Ranges = Iterable[tuple[int, int]]
# One occurrence of a field: its offset, and its value's start and end.
_FieldRange = tuple[int, int, int]

_LOOK_BACK = 16  # bytes, which a tag and a varint fit in


@keeps_limits
def iter_decode(
    cls: type[Message],
    data: Buffer | Readable,
    path: str,
    *,
    only: Iterable[str] | None = None,
    parents: bool = False,
) -> Iterator[Any]:
    """Yield the items at a dotted `path` in turn, without building the messages around them.

    From a binary stream, each is yielded as soon as its bytes have come.
    A map gives (key, value) pairs. `only` lists the paths to keep inside each item.

    With `parents`, yield a tuple with a value for each name in the path, so the item is last.
    A parent has the fields that came before the item, except the one that the path follows.
    """
    return chain.from_iterable(iter_groups(cls, data, path, only=only, parents=parents))


def iter_groups(
    cls: type[Message],
    data: Buffer | Readable,
    path: str,
    *,
    only: Iterable[str] | None = None,
    parents: bool = False,
) -> Iterator[Iterator[Any]]:
    """As `iter_decode`, with one iterator for each message that holds the items."""
    route = resolve_path(cls, path)
    if len(route) > current_limits().max_depth:
        raise Error(f"the path's {too_deep()}")
    if only is not None and route[-1]._scalar:
        raise Error(f"only= needs a path to messages, and {route[-1]._label} holds none")
    selection = select(route[-1].kind, only)
    source: Any = data
    source = _Arriving(source) if is_stream(source) else as_bytes(source)
    walk = _Walk(cls, source, route, selection, parents)
    return walk.groups(_Level(walk), [(0, ENDLESS)])


class _Arriving:
    """A stream that can be indexed like bytes, from front to back. It never reads ahead."""

    def __init__(self, stream: Readable) -> None:
        self.stream = stream
        self.recent = b""
        self.end = 0  # the offset after `recent`

    def __len__(self) -> int:
        return self.end

    def __getitem__(self, index: Any) -> Any:
        start, stop = (index.start, index.stop) if type(index) is slice else (index, index + 1)
        while self.end < start:
            self.recent = read_some(self.stream, start - self.end)
            self.end += len(self.recent)
            if not self.recent:
                raise IndexError
        if self.end < stop:
            new = read_up_to(self.stream, stop - self.end)
            self.recent, self.end = self.recent[-_LOOK_BACK:] + new, self.end + len(new)
        first = start - self.end + len(self.recent)
        if first < 0:  # nothing else is read again from so far back
            raise CutOffError("group is cut off", start)
        return self.recent[slice(first, first + stop - start) if type(index) is slice else first]


class _Walk:
    """Follows a route through the bytes as far as its last repeated field.

    Past that point, and at a map or a oneof, later bytes can override earlier ones, so the
    rest of the route is decoded in one piece.

    The walk trusts the outermost lengths, and learns where the input ends by running into it.
    """

    def __init__(
        self,
        cls: type[Message],
        data: Any,
        route: Sequence[Field],
        selection: Selection,
        gives_parents: bool,
    ) -> None:
        self.data = data
        self.is_arriving = type(data) is _Arriving
        self.route = route
        self.classes = [cls, *(field.kind for field in route)]  # by depth
        self.gives_parents = gives_parents
        self.shared: Shared = {}
        self.streamed = 0  # how many fields of the route are followed through the bytes
        for length, field in enumerate(route, 1):
            if field.key or field.oneof:
                break
            if field.repeated:
                self.streamed = length
        # Items that are not messages are read by decoding their record as the parent.
        self.by_record = self.streamed > 0 and route[self.streamed - 1]._scalar is not None
        depth = self.streamed - self.by_record  # of the messages that are decoded
        self.rest = route[depth:]
        self.room = current_limits().max_depth - depth
        self.plan = self._plan(depth, selection)
        # The latest outermost field, and its place in an error's path.
        self.outermost: tuple[_FieldRange, tuple[str, Any] | None] = (0, 0, 0), None

    def _plan(self, depth: int, selection: Selection) -> Plan:
        for level in reversed(range(depth, len(self.route))):
            is_parent = self.gives_parents and level > 0
            others = self.classes[level]._schema.by_name if is_parent else ()
            selection = {**dict.fromkeys(others), self.route[level].name: selection}
        return selected_plan(self.classes[depth], selection)

    def groups(self, level: _Level, spans: _Ranges) -> Iterator[Iterator[Any]]:
        if level.depth + 1 >= self.streamed:
            yield self._items(level, spans) if self.streamed else self._items_of_whole()
            return
        inner = (record[1:] for record in level.records(spans))
        # The occurrences of a single sub-message merge into one.
        messages = ([span] for span in inner) if level.field.repeated else [inner]
        for inner_spans in messages:
            yield from self.groups(_Level(self, level), inner_spans)

    def _items_of_whole(self) -> Iterator[Any]:
        data = as_bytes(self.data.stream) if self.is_arriving else self.data
        whole = read_message(self.plan, data, 0, len(data), self.room, self.shared)
        yield from (with_parents if self.gives_parents else _values_at)(whole, self.rest)

    def _items(self, level: _Level, spans: _Ranges) -> Iterator[Any]:
        for record in level.records(spans):
            message = self._decoded(level, record)
            if self.gives_parents:
                yield from self._after_parents(level, message)
            elif self.rest:
                yield from _values_at(message, self.rest)
            else:
                yield message

    def _after_parents(self, level: _Level, message: Any) -> Iterable[tuple[Any, ...]]:
        parents = level.parents()
        if not self.rest:
            return [(*parents, message)]
        if not self.by_record:
            parents += (without(message, self.rest[0]),)
        return (parents + below for below in with_parents(message, self.rest))

    def _decoded(self, level: _Level, record: _FieldRange) -> Any:
        try:
            message = self._read(record)
        except DecodeError as error:
            error._mark_as_corrupt()
            raise level.located(error, is_in_field=not self.by_record) from None
        if message is None:
            raise self.cut_off()
        return message

    def _read(self, record: _FieldRange) -> Any:
        """Return None if the input ends inside the record."""
        offset, start, end = record
        if self.is_arriving:
            check_size(end - start, "the item", offset)
        if self.by_record:
            start = offset
        data, origin = self.data, 0
        if self.is_arriving or end - start <= LONGEST_COPIED:
            data, origin, start, end = data[start:end], start, 0, end - start
        if end > len(data):
            return None
        return read_message(self.plan, data, start, end, self.room, self.shared, origin)

    def cut_off(self) -> DecodeError:
        """The error that `decode` gives: it blames the outermost field."""
        (offset, start, stop), place = self.outermost
        error = cut_off(len(self.data) - start, stop - start, offset)
        return error._inside(*place) if place else error


class _Level:
    """One message on the route, in which the walk looks for the route's next field."""

    def __init__(self, walk: _Walk, outer: _Level | None = None) -> None:
        self.walk, self.outer = walk, outer
        self.depth: int = outer.depth + 1 if outer else 0
        self.field = field = walk.route[self.depth]
        self.tags = (field.number << 3 | LEN, field.number << 3 | field._wire_type)
        self.room = current_limits().max_depth - self.depth
        self.index = 0  # of the field's occurrence that is being read, or else of the next
        self.parent = None
        if walk.gives_parents and outer:
            self.parent = ParentSoFar(walk.classes[self.depth], field, self.room)

    def records(self, spans: _Ranges) -> Iterator[_FieldRange]:
        for pos, end in spans:
            while pos < end and (scanned := self._scan(pos, end)):
                tag, start, stop, after = scanned
                if not self.depth:
                    self._note_outermost(tag, (pos, start, stop))
                if tag in self.tags:
                    yield pos, start, stop
                    self.index += 1
                elif self.parent:
                    self._add_to_parent(tag, pos, after)
                pos = after

    def _scan(self, pos: int, end: int) -> tuple[int, int, int, int] | None:
        """As `scan_field`, or None at the end of the input."""
        try:
            return scan_field(self.walk.data, pos, end, self.room)
        except DecodeError as error:
            raise self._bad_field(error, pos, end) from None
        except IndexError:
            pass
        return self._scan_at_end(pos)

    def _scan_at_end(self, pos: int) -> tuple[int, int, int, int] | None:
        size = len(self.walk.data)
        if self.depth or pos > size:
            raise self.walk.cut_off()
        # Now that the end is known, a second scan can say what is missing.
        return self._scan(pos, size) if pos < size else None

    def _bad_field(self, error: DecodeError, pos: int, end: int) -> DecodeError:
        if self.depth:
            error._mark_as_corrupt()
        data = self.walk.data
        return self.located(error, tag_at(data, pos, min(end, len(data))) in self.tags)

    def _note_outermost(self, tag: int, record: _FieldRange) -> None:
        self.walk.outermost = record, self._place() if tag in self.tags else None

    def _add_to_parent(self, tag: int, offset: int, end: int) -> None:
        assert self.parent
        try:
            self.parent.add(tag, self.walk.data, offset, end)
        except DecodeError as error:
            raise self.located(error, is_in_field=False) from None

    def parents(self) -> tuple[Any, ...]:
        """This message and those around it, from the outside in, without the outermost."""
        if not (self.outer and self.parent):
            return ()
        outer_parents = self.outer.parents()
        try:
            return (*outer_parents, self.parent.message())
        except DecodeError as error:
            error._mark_as_corrupt()
            raise self.located(error, is_in_field=False) from None

    def _place(self) -> tuple[str, Any]:
        return self.field.name, self.index if self.field.repeated else None

    def located(self, error: DecodeError, is_in_field: bool) -> DecodeError:
        """Complete the error's path, from this message or from the field that it follows."""
        if is_in_field:
            error._inside(*self._place())
        return self.outer.located(error, is_in_field=True) if self.outer else error


def _values_at(message: Message, route: Sequence[Field]) -> Iterator[Any]:
    field, *rest = route
    if not rest:
        yield from values_of_field(message, field)
        return
    for found in values_of_field(message, field):
        yield from _values_at(found[1] if field.key else found, rest)
