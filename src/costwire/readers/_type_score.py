"""Scoring how well the start of some bytes fits a message type.

Almost any bytes decode without an error, because unknown fields and strings accept anything.
So the score counts the fields that the type explains, and the signs that it is the wrong type.
"""

from __future__ import annotations

import re
from codecs import utf_8_decode
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from .._decode import NOT_UTF8
from .._errors import CutOffError, DecodeError
from .._field import Field
from .._kinds import STRING
from .._message import Message
from .._plan import Plan, plan_for
from .._wire import LEN, scan_field, scan_length, scan_tag
from ..wire import iter_fields

_SAMPLE_FIELDS, _SAMPLE_DEPTH = 400, 100
_CONTROL = re.compile(rb"[\0-\x1f]")

# How many explained fields each sign of a wrong type cancels.
_NEW_FIELD = 2  # counted once, since a newer TensorFlow sets it on every node
_SET_AGAIN = 2  # legal, but writers do it only when files are joined
_ODD_STRING = 6
_WRONG_WIRE_TYPE = 8

_Scanned = tuple[int, int, int]  # a field's tag, and its value's start and end


class TypeScore:
    """How well each (start, end) of `data` reads as a `cls`. An end may lie past the data."""

    def __init__(self, cls: type[Message], data: bytes, spans: Iterable[tuple[int, int]]) -> None:
        self.cls = cls
        self.explained = self.doubt = 0
        self.damage: DecodeError | None = None
        self.runs_past_end = False
        self._data = data
        self._budget = _SAMPLE_FIELDS
        self._new_fields: set[tuple[Plan, int]] = set()
        self._telling_fields: set[Field] = set()
        try:
            for start, end in spans:
                self._walk(plan_for(cls), start, end, 0)
        except DecodeError as error:
            self.damage = error

    @property
    def variety(self) -> int:
        """How many different fields fit. One field that fits many times may be a coincidence."""
        return len(self._telling_fields)

    @property
    def is_clean(self) -> bool:
        return self.is_plausible and not self.doubt

    @property
    def is_plausible(self) -> bool:
        return not self.damage and self.explained >= max(self.doubt, 1)

    def _walk(self, plan: Plan, pos: int, end: int, depth: int) -> None:
        seen: defaultdict[int, int] = defaultdict(int)
        data = self._data
        stop = min(end, len(data))
        while pos < stop and self._budget > 0 and depth < _SAMPLE_DEPTH:
            self._budget -= 1
            scanned = _scan(data, pos, end)
            if scanned is None:
                self.runs_past_end = True
                return
            tag, _, after = scanned
            if after > end:
                raise DecodeError("a field runs past the end of its message", pos)
            self.runs_past_end |= after > len(data)
            offset, pos = pos, after

            slot, field = plan.fields.get(tag >> 3, (0, None))
            if field is None:
                self.doubt += _NEW_FIELD * ((plan, tag) not in self._new_fields)
                self._new_fields.add((plan, tag))
                continue
            _, known_slot, inner, _ = plan.steps.get(tag) or plan.step_for(tag)
            if known_slot != slot:
                self.doubt += _WRONG_WIRE_TYPE
                continue
            self.doubt += _SET_AGAIN * (slot in seen and not field.repeated and not field.key)
            seen[slot] += 1
            index = seen[slot] - 1 if field.repeated else None
            self._score_value(field, index, inner, scanned, offset, depth)

    def _score_value(
        self,
        field: Field,
        index: int | None,
        inner: Any,
        scanned: _Scanned,
        offset: int,
        depth: int,
    ) -> None:
        tag, start, end = scanned
        try:
            if inner is STRING:
                raw, is_partial = self._data[start:end], end > len(self._data)
                self.doubt += _ODD_STRING * _is_odd(field, raw, is_partial, offset)
            self._count(field, tag & 7 != LEN or inner is STRING or type(inner) is Plan)
            if type(inner) is Plan:
                self._walk(inner, start, end, depth + 1)
        except DecodeError as error:
            raise error._inside(field.name, index) from None

    def _count(self, field: Field, is_telling: bool) -> None:
        """Bytes and packed numbers take anything, so they tell nothing."""
        self.explained += 1
        if is_telling:
            self._telling_fields.add(field)


def _scan(data: bytes, pos: int, end: int) -> _Scanned | None:
    """None if the data stops inside the field's header, and before `end`."""
    stop = min(end, len(data))
    try:
        tag, start = scan_tag(data, pos, stop)
        if tag & 7 != LEN:
            return tag, start, scan_field(data, pos, stop)[3]
        size, start = scan_length(data, start, stop, pos)
    except CutOffError:
        if end <= len(data):
            raise
        return None
    return tag, start, start + size


def _is_odd(field: Field, raw: bytes, is_partial: bool, offset: int) -> bool:
    """Tell whether a string is more likely another kind of field. Raise if it is not UTF-8."""
    try:
        utf_8_decode(raw, "strict", not is_partial)
    except UnicodeDecodeError:
        raise DecodeError(NOT_UTF8, offset) from None
    if field.name == "op" and b"/" in raw:  # a device's name, not an op's type
        return True
    if not _CONTROL.search(raw):
        return False
    try:
        return is_partial or any(list(iter_fields(raw)))  # it reads as a message
    except DecodeError:
        return False
