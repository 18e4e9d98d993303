"""Finding the lines of an encoded `XSpace` without reading their events."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ...._decode import read_message
from ...._limits import current_limits
from ...._plan import plan_for
from ...._wire import LEN, scan_field
from ....protos import XLine
from ....wire import iter_fields
from ...vocabulary import profiles

EVENT_TAG = 4 << 3 | LEN  # of `XLine.events`
LINE_DEPTH = 2  # how deep an `XLine` is nested in an `XSpace`
HEADER_FIELDS = ("id", "display_id", "name", "display_name", "timestamp_ns", "duration_ps")

_PLANES, _LINES = 1, 3  # the numbers of `XSpace.planes` and `XPlane.lines`


class Line:
    """The `XLine` in `data[start:end]`.

    Only a walk over the events finds the fields that follow them. Reading the events is such a
    walk, so `header` lacks those fields until the events are read or `read_rest` is called.
    """

    def __init__(
        self, data: bytes, start: int, end: int, position: tuple[int, int] = (0, 0)
    ) -> None:
        self.position = position  # of its plane in the file, and of itself in that plane
        self.first_event, self.end = start, end  # they are equal if it has no events
        while self.first_event < end:
            tag, _, _, after = scan_field(data, self.first_event, end)
            if tag == EVENT_TAG:
                break
            self.first_event = after
        self._start, self._is_whole = start, False
        self.header = _header(data[start : self.first_event])

    @staticmethod
    def is_event(field: Any) -> bool:
        return bool(field.number << 3 | field.wire_type == EVENT_TAG)

    def read_rest(self, data: bytes, pos: int) -> None:
        """Complete the header, and check that no field is cut off.

        `pos` is where to go on. Between `first_event` and it there must be only events.
        """
        if not self._is_whole and (rest := data[_skip_events(data, pos, self.end) : self.end]):
            self.header = _header(data[self._start : self.first_event] + rest)
        self._is_whole = True


class DeviceLines:
    """A device's lines that have events, by what their names say that they hold."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self.steps: list[Line] = []
        self.streams: list[Line] = []
        self.derived: list[Line] = []
        self.side: list[Line] = []
        self.unknown: list[Line] = []
        for line in lines:
            if line.first_event < line.end:
                self._list_for(line.header.name).append(line)

    def derived_named(self, names: Iterable[str]) -> list[Line]:
        return [line for line in self.derived if line.header.name in names]

    def _list_for(self, name: str) -> list[Line]:
        if name == profiles.STEP_LINE:
            return self.steps
        if name.startswith(profiles.STREAM_PREFIX):
            return self.streams
        if name in profiles.DERIVED_LINES:
            return self.derived
        return self.side if name in profiles.SIDE_LINES else self.unknown


def lines_by_plane(data: bytes) -> list[list[Line]]:
    return [
        [
            Line(data, *line, position=(plane_index, line_index))
            for line_index, line in enumerate(_values(data, *plane, _LINES))
        ]
        for plane_index, plane in enumerate(_values(data, 0, len(data), _PLANES))
    ]


def _header(data: bytes) -> XLine:
    plan, room = plan_for(XLine, HEADER_FIELDS), current_limits().max_depth
    header: XLine = read_message(plan, data, 0, len(data), room - LINE_DEPTH, {})
    return header


def _skip_events(data: bytes, pos: int, end: int) -> int:
    """Return the offset of the first field that is not a complete event under 16 kB."""
    last, event_tag, previous = end - 2, EVENT_TAG, pos
    while pos < last and data[pos] == event_tag:
        previous, size = pos, data[pos + 1]
        if size > 127:
            if data[pos + 2] > 127:
                break
            size += (data[pos + 2] - 1 << 7) + 1
        pos += size + 2
    return pos if pos <= end else previous


def _values(data: bytes, start: int, end: int, number: int) -> list[tuple[int, int]]:
    fields = iter_fields(data, start, end)
    return [(f.start, f.end) for f in fields if f.number == number and f.wire_type == LEN]
