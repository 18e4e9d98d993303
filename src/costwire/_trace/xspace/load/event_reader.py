"""Reading the events of a line quickly, without building a message for each.

A large profile has a million small events, but only a few thousand *layouts*: which fields an
event has, and how many bytes each takes. Each layout is parsed once. After that, an event's
bytes are read as one integer, and a bit mask clears the values that differ between executions
(times, ids, and stats that nobody asked for). What is left is a dictionary key. Finding it
proves that the event is valid and has that layout, and gives the event's *type*: what the
caller made of its metadata id and labels when it first saw them.

The times and numbers of the events that matter are cut out as bytes, and are decoded a whole
column at a time. An event that is encoded in an unusual way goes through the general decoder,
and long runs of events without stats go through `plain_events`, which is quicker still.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Container, Iterator, Mapping, Sequence
from itertools import compress
from operator import itemgetter
from struct import Struct
from typing import Any, Generic, NamedTuple, TypeVar

from .... import encode
from ...._decode import Shared, read_message
from ...._limits import current_limits
from ...._plan import plan_for
from ...._wire import scan_field
from ....protos import XEvent, XLine, XStat
from ....wire import read_varint
from .batches import FIRST_STAT, Batch, Row
from .lines import EVENT_TAG, LINE_DEPTH, Line
from .plain_events import PlainEvents, columns_of

M = TypeVar("M")

_PART_BYTES = 1 << 16  # a batch is read in parts of this size, until it has enough events
_EVENTS_IN_A_BATCH = 4096
_SHORTEST_RUN = 300  # bytes of plain events. Looking for a shorter run costs more than it saves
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
_ONLY_AN_ID = re.compile(rb"\x08%b" % _VARINT)
_OCCURRENCES = re.compile(rb"\x28%b" % _VARINT)
_KNOWN_FIELDS = (
    *(f"events.{name}" for name in ("metadata_id", "offset_ps", "duration_ps", "num_occurrences")),
    "events.stats.metadata_id",
    *(
        f"events.stats.{kind}_value"
        for kind in ("double", "uint64", "int64", "str", "bytes", "ref")
    ),
)


class _Layout(NamedTuple):
    structure_mask: int  # keeps only what makes the layout: tags, lengths and stat ids
    structure: int
    labels: list[slice]  # the fields that `classify` gets as they are
    zeroed_stats: bytes  # the stats that `classify` gets with a value of 0


# A matcher is a plain tuple, as that is the quickest to unpack. It has:
# - a mask that keeps an event's structure and labels,
# - the known types, by an event's bits under that mask,
# - a function that cuts the row of varints out of the event at an offset,
# - and the layout.
_Cut = Callable[[bytes, int], Row]
_Matcher = tuple[int, dict[int, Any], _Cut, _Layout]
_NO_MATCHER: Any = (0, {}, None, None)


class EventReader(Generic[M]):
    """Reads lines whose events have one type for each metadata id and set of labels.

    - `labels` has the ids of the stats that can change an event's type.
    - `numbers` has the names, by id, of the integer stats that differ between executions.
    - `flags` has the ids of the stats that matter only by being there.
    - `classify` gets an `XEvent` without times, and returns None to skip all such events.
    - `is_minor` tells whether the short events of a type may be left out of the batches. None is at
      the start of a line. `left_out` counts them, and with `keeps_minor`, `minor_events` has them.

    The `XEvent` has the labels, and the flags and numbers with a value of 0. The real numbers are
    in `Batch.numbers`, as signed 64-bit integers. One that is not stored as a single integer
    stays in the `XEvent`, and has 0 in its column. So a value is always the sum of the two.
    """

    def __init__(
        self,
        labels: Container[int],
        numbers: Mapping[int, str],
        flags: Collection[int],
        classify: Callable[[XEvent], M | None],
        is_minor: Callable[[M], bool] | None = None,
        keeps_minor: bool = False,
    ) -> None:
        self.left_out = 0
        # Columns of ids, offsets and durations. Set it to None to skip those of one line.
        self.minor_events: list[Sequence[Sequence[int]]] | None = []
        self.minor_types: dict[int, M] = {}  # by metadata id
        self._is_minor, self._plain = is_minor, PlainEvents(keeps_minor)
        self._labels, self._numbers, self._classify = labels, numbers, classify
        self._zeroed = {
            id: encode(XEvent(stats=(XStat(metadata_id=id, int64_value=0),)))
            for id in (*numbers, *flags)
        }
        self._columns: dict[str, int] = {}  # each number's place in a row, in the order met
        self._matchers: dict[int, list[_Matcher]] = {}  # by an event's bits under `_KEY_MASK`
        self._by_length: dict[int, list[_Matcher]] = {}
        # Most events have the layout of the last one with their size, so that is tried first.
        self._latest: dict[int, _Matcher] = defaultdict(lambda: _NO_MATCHER)
        self._types: dict[bytes, M] = {}  # by the encoded `XEvent` that `classify` got
        self._stats: Shared = {}  # the decoder's cache, as many types have a stat in common
        self._cached_bytes = 0
        self._event_plan = plan_for(XEvent)
        self._line_plan = plan_for(XLine, _KNOWN_FIELDS)
        self._room = current_limits().max_depth - LINE_DEPTH

    def read(self, data: bytes, line: Line, only_start: bool = False) -> Iterator[Batch[M]]:
        """Yield the events that have a type. A `DecodeError` has no reliable position.

        With `only_start`, batches are small, for a caller that stops after a few events.
        """
        pos = line.first_event
        part_bytes, enough = (4096, 1) if only_start else (_PART_BYTES, _EVENTS_IN_A_BATCH)
        while pos < line.end:
            types: list[M] = []
            rows: list[Row] = []
            start = pos
            while pos < line.end and len(types) < enough:
                stop = min(pos + part_bytes, line.end)
                if stop + _LONGEST_CACHED > line.end:  # here a known event could be cut off
                    line.read_rest(data, pos)
                if pos > line.first_event and self._plain.is_ready_after(stop - pos):
                    pos = self._read_with_runs(data, line, pos, stop, types, rows)
                else:
                    pos = self._read_each(data, line, pos, stop, types, rows)
            if types:
                yield Batch(types, rows, self._columns, (start, pos))

    def _read_with_runs(
        self, data: bytes, line: Line, pos: int, stop: int, types: list[M], rows: list[Row]
    ) -> int:
        """Take turns between the two ways to read. Where runs are short, look for them seldom."""
        distance = 1
        while pos < stop:
            found, skipped, end = self._plain.read(data, pos, stop)
            self.left_out += skipped if self._is_minor else 0
            its_types: list[Any] = list(map(self._types.get, map(itemgetter(0), found)))
            if None in its_types:
                its_types = [self._type_of(row[0]) for row in found]
            if _IGNORED in its_types:
                is_kept = [each is not _IGNORED for each in its_types]
                its_types, found = (
                    list(compress(its_types, is_kept)),
                    list(compress(found, is_kept)),
                )
            types += its_types
            rows += found
            distance = 1 if end - pos >= _SHORTEST_RUN else 4 * distance + 100
            pos = self._read_each(data, line, end, min(end + distance, stop), types, rows)
        if self.minor_events is not None and (kept := b"".join(self._plain.skipped)):
            self.minor_events.append(columns_of(kept))
        self._plain.skipped.clear()
        return pos

    def _read_each(
        self, data: bytes, line: Line, pos: int, stop: int, types: list[M], rows: list[Row]
    ) -> int:
        """This loop runs for every event that is in no run."""
        matchers_for, as_integer, latest = self._matchers.get, int.from_bytes, self._latest
        while pos < stop:
            # If the field is not a short event, `after` is wrong, but then no layout matches.
            size = data[pos + 1]
            if size > 127:
                size += (data[pos + 2] - 1 << 7) + 1
            after = pos + (size + 2)
            bits = as_integer(data[pos:after], "little")
            mask, known, cut, _ = latest[size]
            event_type = known.get(bits & mask)
            if event_type is None:
                for matcher in matchers_for(bits & _KEY_MASK, ()):
                    mask, known, cut, _ = latest[size] = matcher
                    event_type = known.get(bits & mask)
                    if event_type is not None:
                        break
                else:
                    pos = self._read_new_field(data, line, pos, types, rows)
                    continue
            if event_type is not _IGNORED:
                types.append(event_type)
                rows.append(cut(data, pos))
            pos = after
        return pos

    def _read_new_field(
        self, data: bytes, line: Line, pos: int, types: list[M], rows: list[Row]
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
            self._latest.clear()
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
        mask, known, cut, layout = matcher
        description = b"".join(map(event.__getitem__, layout.labels)) + layout.zeroed_stats
        event_type = known[bits & mask] = self._type_of(description)
        self._cached_bytes += len(event) + 100
        if event_type is not _IGNORED:
            types.append(event_type)
            rows.append(cut(event, 0))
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

    def _type_of(self, description: bytes) -> M:
        event_type = self._types.get(description)
        if event_type is None:
            size = len(description)
            decoded = read_message(self._event_plan, description, 0, size, self._room, self._stats)
            found = self._classify(decoded)
            event_type = self._types[description] = _IGNORED if found is None else found
            self._cached_bytes += size + 100 if found is None else 0
            is_minor = bool(found and self._is_minor(found)) if self._is_minor else found is None
            if is_minor and _ONLY_AN_ID.fullmatch(description):
                self._plain.skip(description[1:])
                if found:
                    self.minor_types[decoded.metadata_id] = found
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

        if start.end() == len(event):
            id_size, offset_size, duration_size = (len(field) for field in start.groups(b""))
            self._plain.add_shape((id_size, offset_size, duration_size))
        spans = {1: start.span(2), 2: start.span(3)}  # by the place in the row
        for name, ((id, stat, _), *repeats) in numbers.items():
            if stat["integer"] and not repeats:
                place = self._columns.setdefault(name, FIRST_STAT + len(self._columns))
                spans[place] = stat.span("integer")
                zeroed += self._zeroed[id]
            else:
                labels += (field for _, _, field in numbers[name])
        structure_mask = int.from_bytes(structure, "little")
        bits = int.from_bytes(event, "little") & structure_mask
        columns = [spans.get(place, _NO_VARINT) for place in range(max(spans) + 1)]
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
    return mask, {}, _cutter(columns), layout


def _cutter(columns: list[tuple[int, int]]) -> _Cut:
    present = [span for span in columns if span != _NO_VARINT]
    if present != sorted(present):  # a `Struct` cannot go back
        in_order = [_NO_VARINT, *sorted(present)]
        cut, rearranged = _cutter(in_order), itemgetter(*map(in_order.index, columns))
        return lambda data, pos: rearranged(cut(data, pos))
    formats, pos = [], 0
    for first, last in columns:
        formats.append(f"{max(first - pos, 0)}x{last - first}s")
        pos = max(pos, last)
    return Struct("".join(formats)).unpack_from


def _int64(varint: bytes) -> int:
    """Decode a varint as an int64. Most have one byte."""
    value = varint[0] if len(varint) == 1 else read_varint(varint)[0]
    return value - (1 << 64) if value >> 63 else value
