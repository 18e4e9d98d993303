"""Reading the events of a line quickly, without building a message for each.

A large profile has a million small events, but only a few thousand *layouts*: which fields an
event has, and how many bytes each takes. Each layout is parsed once. After that, an event's
bytes are read as one integer, and a bit mask clears the values that differ between executions
(times, ids, and stats that nobody asked for). What is left is a dictionary key. Finding it
proves that the event is valid and has that layout, and gives the event's *type*: what the
caller made of its metadata id and labels when it first saw them.

The times and numbers of the events that matter are cut out as bytes, and are decoded a whole
column at a time. An event that is encoded in an unusual way goes through the general decoder.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from operator import itemgetter
from struct import Struct, unpack
from typing import Any, Generic, NamedTuple, TypeVar

from .... import encode
from ...._decode import Shared, read_message
from ...._limits import current_limits
from ...._plan import plan_for
from ...._wire import scan_field
from ....protos import XEvent, XLine, XStat
from ....wire import read_varint
from .lines import EVENT_TAG, LINE_DEPTH, Line

M = TypeVar("M")

_BATCH_BYTES = 1 << 17
_LONGEST_CACHED = 1024  # bytes of an event
_CACHE_BYTES = 1 << 25  # past this the caches start again, so that memory stays bounded
_MOST_ALIKE = 8  # layouts that are kept for one key or one length

# An event's tag, its first length byte, and the top bit of every other byte, which shows where
# each varint ends. Few layouts have the same bits under this mask.
_KEY_MASK = int.from_bytes(b"\xff\xff" + b"\x80" * _LONGEST_CACHED, "little")
_NO_VARINT = (-1, -1)  # the span of a group that did not match
_IGNORED: Any = object()  # the type of an event that the caller does not want

_VARINT, _LENGTH = rb"[\x80-\xff]{0,9}[\0-\x7f]", rb"[\x80-\xff]{0,4}[\0-\x7f]"
# The fields of `XEvent` and `XStat` in the order of their numbers, as every writer puts them.
_EVENT_START = re.compile(
    rb"\x22%b(?:\x08(%b))?(?:\x10(%b))?(?:\x18(%b))?" % (_LENGTH, _VARINT, _VARINT, _VARINT)
)
_STAT = re.compile(
    rb"\x22(?P<length>%b)(?:\x08(?P<id>%b))?(?:[\x18\x20](?P<integer>%b)|\x38(?P<reference>%b)"
    rb"|\x11(?P<double>.{8})|\x2a(?P<text>%b)|\x32(?P<bytes>%b))?"
    % (_LENGTH, _VARINT, _VARINT, _VARINT, _LENGTH, _LENGTH),
    re.DOTALL,
)
_OCCURRENCES = re.compile(rb"\x28%b" % _VARINT)
_KNOWN_FIELDS = (
    *(f"events.{name}" for name in ("metadata_id", "offset_ps", "duration_ps", "num_occurrences")),
    "events.stats.metadata_id",
    *(
        f"events.stats.{kind}_value"
        for kind in ("double", "uint64", "int64", "str", "bytes", "ref")
    ),
)


class Batch(Generic[M]):
    """Consecutive events of a line. Each column has one item for each event."""

    def __init__(
        self,
        types: list[M],
        names: Sequence[str],
        varints: list[bytes],
        byte_range: tuple[int, int],
    ) -> None:
        """`varints` has each event's offset, duration and a value for each of `names`."""
        width = 2 + len(names)
        self.types, self.byte_range = types, byte_range
        self.offsets = decode_varints(varints[0::width])
        self.durations = decode_varints(varints[1::width])
        self._varints, self._width = varints, width
        self._columns = {name: index for index, name in enumerate(names, 2)}

    def varints(self, name: str) -> list[bytes]:
        """A stat's column, still encoded, as a caller seldom needs to decode all its rows."""
        if name not in self._columns:
            return [b""] * len(self.types)
        return self._varints[self._columns[name] :: self._width]


class _Layout(NamedTuple):
    structure_mask: int  # keeps only what makes the layout: tags, lengths and stat ids
    structure: int
    labels: list[slice]  # the fields that `classify` gets as they are
    zeroed_stats: bytes  # the stats that `classify` gets with a value of 0


# A matcher is a plain tuple, as that is the quickest to unpack. It has:
# - a mask that keeps an event's structure and labels,
# - the known types, by an event's bits under that mask,
# - a function that cuts the varints out of the event at an offset,
# - a function that puts those varints in the order of the columns,
# - and the layout.
_Matcher = tuple[int, dict[int, Any], Callable[[bytes, int], Any], Callable[[Any], Any], _Layout]
_NO_MATCHER: Any = (0, {}, None, None, None)


class EventReader(Generic[M]):
    """Reads lines whose events have one type for each metadata id and set of labels.

    - `labels` has the ids of the stats that can change an event's type.
    - `numbers` has the names, by id, of the integer stats that differ between executions.
    - `flags` has the ids of the stats that matter only by being there.
    - `classify` gets an `XEvent` without times, and returns None to skip all such events.

    The `XEvent` has the labels, and the flags and numbers with a value of 0. The real numbers are
    in `Batch.varints`, as signed 64-bit integers. One that is not stored as a single integer
    stays in the `XEvent`, and has 0 in its column. So a value is always the sum of the two.
    """

    def __init__(
        self,
        labels: Container[int],
        numbers: Mapping[int, str],
        flags: Collection[int],
        classify: Callable[[XEvent], M | None],
    ) -> None:
        self._labels, self._numbers, self._classify = labels, numbers, classify
        self._zeroed = {
            id: encode(XEvent(stats=(XStat(metadata_id=id, int64_value=0),)))
            for id in (*numbers, *flags)
        }
        self._names = list(dict.fromkeys(numbers.values()))
        self._matchers: dict[int, list[_Matcher]] = {}  # by an event's bits under `_KEY_MASK`
        self._by_length: dict[int, list[_Matcher]] = {}
        self._types: dict[bytes, M] = {}  # by the encoded `XEvent` that `classify` got
        self._stats: Shared = {}  # the decoder's cache, as many types have a stat in common
        self._cached_bytes = 0
        self._event_plan = plan_for(XEvent)
        self._line_plan = plan_for(XLine, _KNOWN_FIELDS)
        self._room = current_limits().max_depth - LINE_DEPTH

    def read(self, data: bytes, line: Line, batch_bytes: int = _BATCH_BYTES) -> Iterator[Batch[M]]:
        """Yield the events that have a type. A `DecodeError` has no reliable position."""
        pos = line.first_event
        while pos < line.end:
            types: list[M] = []
            varints: list[bytes] = []
            stop = min(pos + batch_bytes, line.end)
            if stop + _LONGEST_CACHED > line.end:  # here a known event could be cut off
                line.read_rest(data, pos)
            start, pos = pos, self._read_batch(data, line, pos, stop, types, varints)
            if types:
                yield Batch(types, self._names, varints, (start, pos))

    def _read_batch(
        self, data: bytes, line: Line, pos: int, stop: int, types: list[M], varints: list[bytes]
    ) -> int:
        """This loop runs for every event."""
        matchers_for, as_integer = self._matchers.get, int.from_bytes
        # Most events have the layout of the last one with their size, so that is tried first.
        latest: dict[int, _Matcher] = defaultdict(lambda: _NO_MATCHER)
        while pos < stop:
            # If the field is not a short event, `after` is wrong, but then no layout matches.
            size = data[pos + 1]
            if size > 127:
                size += (data[pos + 2] - 1 << 7) + 1
            after = pos + (size + 2)
            bits = as_integer(data[pos:after], "little")
            mask, known, cut, in_column_order, _ = latest[size]
            event_type = known.get(bits & mask)
            if event_type is None:
                for matcher in matchers_for(bits & _KEY_MASK, ()):
                    mask, known, cut, in_column_order, _ = latest[size] = matcher
                    event_type = known.get(bits & mask)
                    if event_type is not None:
                        break
                else:
                    pos = self._read_new_field(data, line, pos, types, varints)
                    continue
            if event_type is not _IGNORED:
                types.append(event_type)
                varints += in_column_order(cut(data, pos))
            pos = after
        return pos

    def _read_new_field(
        self, data: bytes, line: Line, pos: int, types: list[M], varints: list[bytes]
    ) -> int:
        """Read a field that is in no cache, and return the offset of the next one."""
        after = pos + data[pos + 1] + 2 if pos + 1 < line.end else line.end + 1
        if data[pos] != EVENT_TAG or after > min(line.end, pos + 129):  # no short, whole event
            tag, _, _, after = scan_field(data, pos, line.end)
            if tag != EVENT_TAG:
                line.read_rest(data, pos)
                return after
        if self._cached_bytes > _CACHE_BYTES:
            self._matchers.clear()
            self._by_length.clear()
            # The caller keeps the other types, so making them again would only take more memory.
            self._types = {key: kept for key, kept in self._types.items() if kept is not _IGNORED}
            self._cached_bytes = -len(self._types) * 100  # so they are not filtered again too soon
        event = data[pos:after]
        bits = int.from_bytes(event, "little")
        matcher = self._matcher_for(event, bits)
        if matcher is None:
            event = encode(read_message(self._line_plan, data, pos, after, self._room, {}))
            bits = int.from_bytes(event, "little")
            matcher = self._matcher_for(event, bits)
            assert matcher is not None  # the encoder writes fields in the usual way
        mask, known, cut, in_column_order, layout = matcher
        event_type = known[bits & mask] = self._type_of(event, layout)
        self._cached_bytes += len(event) + 100
        if event_type is not _IGNORED:
            types.append(event_type)
            varints += in_column_order(cut(event, 0))
        return after

    def _matcher_for(self, event: bytes, bits: int) -> _Matcher | None:
        with_key = self._matchers.get(bits & _KEY_MASK, [])
        if matcher := _matching(with_key, bits):
            return matcher
        # A layout with a double has many keys, as the top bits of the double's bytes vary.
        with_length = self._by_length.get(len(event), [])
        matcher = _matching(with_length, bits) or self._parse_layout(event)
        if matcher and len(event) <= _LONGEST_CACHED:
            self._matchers[bits & _KEY_MASK] = [*with_key[1 - _MOST_ALIKE :], matcher]
            others = [other for other in with_length if other is not matcher]
            self._by_length[len(event)] = [*others[1 - _MOST_ALIKE :], matcher]
            self._cached_bytes += 4 * len(event) + 1000
        return matcher

    def _type_of(self, event: bytes, layout: _Layout) -> M:
        description = b"".join(map(event.__getitem__, layout.labels)) + layout.zeroed_stats
        event_type = self._types.get(description)
        if event_type is None:
            size = len(description)
            decoded = read_message(self._event_plan, description, 0, size, self._room, self._stats)
            found = self._classify(decoded)
            event_type = self._types[description] = _IGNORED if found is None else found
            self._cached_bytes += size + 100 if found is None else 0
        return event_type

    def _parse_layout(self, event: bytes) -> _Matcher | None:
        """Return None if the event is invalid, or is encoded in an unusual way."""
        start = _EVENT_START.match(event)
        if not start:
            return None
        structure = bytearray(b"\xff" * len(event))
        for first, last in map(start.span, (1, 2, 3)):
            structure[first:last] = b"\x80" * (last - first)
        labels = [slice(start.start(1) - 1, start.end(1))] if start[1] else []
        numbers: dict[str, list[tuple[int, re.Match[bytes], slice]]] = {}
        pos, zeroed = start.end(), b""
        while stat := _STAT.match(event, pos):
            end = _clear_value(stat, structure)
            if end is None:
                return None
            id = _int64(stat["id"] or b"\0")
            if id in self._labels:
                labels.append(slice(pos, end))
            elif id in self._numbers:
                numbers.setdefault(self._numbers[id], []).append((id, stat, slice(pos, end)))
            else:
                zeroed += self._zeroed.get(id, b"")
            pos = end
        if pos < len(event):
            if start[2] or not _OCCURRENCES.fullmatch(event, pos):
                return None
            labels.append(slice(pos, len(event)))

        columns = [start.span(2), start.span(3), *[_NO_VARINT] * len(self._names)]
        for name, ((id, stat, _), *repeats) in numbers.items():
            if stat["integer"] and not repeats:
                columns[2 + self._names.index(name)] = stat.span("integer")
                zeroed += self._zeroed[id]
            else:
                labels += (field for _, _, field in numbers[name])
        structure_mask = int.from_bytes(structure, "little")
        bits = int.from_bytes(event, "little") & structure_mask
        return _matcher(_Layout(structure_mask, bits, labels, zeroed), columns)


def _matching(matchers: list[_Matcher], bits: int) -> _Matcher | None:
    for matcher in matchers:
        if bits & matcher[-1].structure_mask == matcher[-1].structure:
            return matcher
    return None


def _clear_value(stat: re.Match[bytes], structure: bytearray) -> int | None:
    """Take a stat's value out of the structure mask. Return where the stat ends, if it is valid."""
    event, kind = stat.string, stat.lastgroup or ""
    first, last = stat.span(kind)
    if kind in ("text", "bytes"):
        first, last = last, last + _int64(stat[kind])
    if last != stat.end("length") + _int64(stat["length"]) or last > len(event):
        return None
    if kind in ("double", "bytes"):
        structure[first:last] = bytes(last - first)
    elif kind in ("integer", "reference") or (kind == "text" and event[first:last].isascii()):
        structure[first:last] = b"\x80" * (last - first)
    elif kind == "text":  # stays in the mask, so that only this very string matches
        return last if _is_utf8(event[first:last]) else None
    return last


def _is_utf8(text: bytes) -> bool:
    try:
        text.decode()
    except UnicodeDecodeError:
        return False
    return True


def _matcher(layout: _Layout, columns: list[tuple[int, int]]) -> _Matcher:
    """`columns` has the (start, end) of each column's varint."""
    mask = layout.structure_mask
    for field in layout.labels:
        mask |= (1 << 8 * field.stop) - (1 << 8 * field.start)
    present = sorted(span for span in columns if span != _NO_VARINT)
    formats, pos = ["0s"], 0  # the empty first item stands in for each missing varint
    for first, last in present:
        formats.append(f"{first - pos}x{last - first}s")
        pos = last
    order = itemgetter(*[0 if span == _NO_VARINT else present.index(span) + 1 for span in columns])
    return mask, {}, Struct("".join(formats)).unpack_from, order, layout


def _int64(varint: bytes) -> int:
    """Decode a varint as an int64. Most have one byte."""
    value = varint[0] if len(varint) == 1 else read_varint(varint)[0]
    return value - (1 << 64) if value >> 63 else value


def decode_varints(varints: Sequence[bytes]) -> Sequence[int]:
    """Decode varints as signed 64-bit integers, all at once. Empty bytes give 0.

    Each varint gets a slot of 8 or 16 bytes in one big integer. Each round then closes the gaps
    between neighbouring groups of bits, in all slots together: 7 + 7 bits, 14 + 14, and so on.
    """
    count = len(varints)
    for width in (8, 16):
        slots = _slots(width, count).pack(*varints)
        if slots[width - 1 :: width].isascii():  # each varint ends within its slot
            break
    packed = int.from_bytes(slots, "little")
    for gap, low, high in _group_masks(width, 1 << count.bit_length()):
        packed = packed & low | (packed & high) >> gap
    words = unpack(f"<{count * width // 8}q", packed.to_bytes(count * width, "little"))
    return words[:: width // 8]


@lru_cache(maxsize=2)  # for the columns of one batch
def _slots(width: int, count: int) -> Struct:
    return Struct(f"{width}s" * count)


@cache
def _group_masks(width: int, slots: int) -> list[tuple[int, int, int]]:
    """For each round: the bits of the gap, and masks for the low and high group of each pair."""
    rounds = []
    for size in (1, 2, 4, 8)[: width.bit_length() - 1]:
        pair = ((1 << 7 * size) - 1).to_bytes(2 * size, "little")
        low = int.from_bytes(pair * (width * slots // len(pair)), "little")
        rounds.append((size, low, low << 8 * size))
    return rounds
