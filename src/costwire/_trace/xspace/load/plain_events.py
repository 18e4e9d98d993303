"""Reading a run of *plain* events with one regular expression.

A plain event has a metadata id, an offset and a duration, and nothing else. The Python tracer
writes millions of them in a row, and most are short calls that nobody asked for. The expression
steps over those, and cuts the others into their three fields, with no Python code for each event.

It is put together from what the event reader has met so far. An event that it does not match is no
error: it only ends the run.
"""

from __future__ import annotations

import re
from array import array
from collections import defaultdict

from .batches import Row, decode_slots

Shape = tuple[int, int, int]  # the bytes of an event's id, offset and duration

# 48 microseconds, which the last byte of a duration can show. It is under `SHORTEST_FRAME`.
SKIPPED_BELOW_PS = 23 << 21

_LONGEST_FIELD = 7  # bytes, so that it fits a slot of `columns_of`. That is nine minutes
_MOST_ID_GROUPS = 128  # of 128 ids each. The expression tries one group after the other
_WINDOW = 1 << 14  # bytes. Whatever follows a run in its window is copied
_BYTES_BETWEEN_BUILDS = 1 << 16  # more for each build, as compiling an expression is slow

_MORE, _LAST = rb"[\x80-\xff]", rb"[\0-\x7f]"  # the bytes of a varint
_HIGH_BYTES = bytes(range(0x80, 0x100))
_VARINTS_IN_AN_EVENT = 8  # a tag and a length, and each field's tag and value
_WITH_TOP_BIT = _HIGH_BYTES * 2  # tables for `bytes.translate`
_SPACE_AS_ZERO = bytes.maketrans(b" ", b"\0")
_TAB_AFTER_A_VARINT = b"\t" * 0x80 + bytes(0x80)


class PlainEvents:
    """With `keeps_skipped`, the bytes of the events that it steps over gather in `skipped`."""

    def __init__(self, keeps_skipped: bool) -> None:
        self.skipped: list[bytes] = []
        self._keeps_skipped = keeps_skipped
        self._shapes: dict[Shape, None] = {}
        # The first bytes of the ids to skip, by the bytes that follow. A set of bytes is one test.
        self._ids: defaultdict[bytes, set[int]] = defaultdict(set)
        self._pattern: re.Pattern[bytes] | None = None
        self._has_news, self._builds, self._bytes_since_build = False, 0, 0

    def add_shape(self, shape: Shape) -> None:
        if shape not in self._shapes and all(0 < size <= _LONGEST_FIELD for size in shape):
            self._shapes[shape], self._has_news = None, True

    def skip(self, encoded_id: bytes) -> None:
        """Skip the events with this metadata id that take less than `SKIPPED_BELOW_PS`."""
        if encoded_id[1:] in self._ids or len(self._ids) < _MOST_ID_GROUPS:
            self._ids[encoded_id[1:]].add(encoded_id[0])
            self._has_news = True

    def is_ready_after(self, bytes_read: int) -> bool:
        """Take in what was added, if that is worth it. Tell whether `read` can be called."""
        self._bytes_since_build += bytes_read
        is_due = self._bytes_since_build > _BYTES_BETWEEN_BUILDS * self._builds**2
        if self._has_news and self._shapes and is_due:
            self._pattern = re.compile(self._expression(), re.DOTALL)
            self._has_news, self._builds, self._bytes_since_build = False, self._builds + 1, 0
        return self._pattern is not None

    def read(self, data: bytes, start: int, stop: int) -> tuple[list[Row], int, int]:
        """Return the rows of the run at `start`, the number of events skipped, and its end."""
        assert self._pattern is not None
        end = min(start + _WINDOW, stop)
        rows = self._pattern.findall(data, start, end)
        if self._keeps_skipped:
            self.skipped += [row[0] for row in rows]
            rows = [row[1:] for row in rows]
        while rows and not rows[-1][0]:
            end -= len(rows.pop()[-1])
        varints = len(data[start:end].translate(None, _HIGH_BYTES))
        return rows, varints // _VARINTS_IN_AN_EVENT - len(rows), end

    def _expression(self) -> bytes:
        """It matches events to skip, and then either one plain event or all that is left."""
        shapes = sorted(self._shapes, key=lambda shape: abs(shape[2] - 3))  # the usual ones first
        varint = _MORE + b"*" + _LAST
        any_shape = b"|".join(_fields(shape, _LAST) for shape in shapes)
        rest = rb"(?:\x22(?=%b).(\x08%b)\x10(%b)\x18(%b)|(.*))" % (any_shape, *[varint] * 3)
        last_byte = rb"[\0-\x%02x]" % ((SKIPPED_BELOW_PS >> 21) - 1)
        short = [_fields(s, last_byte if s[2] == 4 else _LAST) for s in shapes if s[2] <= 4]
        skip = b""
        if short and self._ids:
            ids = b"|".join(_one_of(first, others) for others, first in self._ids.items())
            skip = rb"(?:\x22(?=...(?:%b))(?:%b))*" % (ids, b"|".join(short))
        return (b"(%b)" % skip if self._keeps_skipped else skip) + rest


def _one_of(first_bytes: set[int], others: bytes) -> bytes:
    """The expression for some ids, from their second byte on. That byte rules out the most."""
    first = re.escape(bytes(sorted(first_bytes)))
    return b"%b(?<=[%b].{%d})" % (re.escape(others), first, len(others))


def _fields(shape: Shape, last_byte: bytes) -> bytes:
    """The expression for an event's length and fields. `last_byte` is that of the duration."""
    id, offset, duration = (_MORE * (size - 1) for size in shape)
    fields = rb"\x08%b%b\x10%b%b\x18%b%b" % (id, _LAST, offset, _LAST, duration, last_byte)
    return rb"\x%02x%b" % (3 + sum(shape), fields)


def columns_of(events: bytes) -> list[array[int]]:
    """Decode plain events that `PlainEvents` has matched, into ids, offsets and durations.

    A tab goes after each varint, and `expandtabs` then gives each a slot of eight bytes.
    """
    spaced = bytearray(2 * len(events))
    spaced[0::2] = events.translate(_WITH_TOP_BIT)  # so that none is a tab or a line break
    spaced[1::2] = events.translate(_TAB_AFTER_A_VARINT)
    slots = array("q", spaced.translate(None, b"\0").expandtabs(8))
    columns = (slots[place::_VARINTS_IN_AN_EVENT].tobytes() for place in (3, 5, 7))
    return [decode_slots(column.translate(_SPACE_AS_ZERO), 8) for column in columns]
