"""Bytes to messages.

One loop per message takes bytes from an iterator, looks each tag up in a plan, and fills a
list of values. An iterator is faster than offsets, but stops only at the end of its buffer.
So a short sub-message is read from a copy, and a long one in place, through `_tags_before`.

The loop does the common cases inline, with the fewest checks that can notice damage.
`read_message` catches that, and `_explain` reads the message again to say what is wrong.

A value that grows (a repeated field, a map, unknown bytes, a sub-message that occurs again)
stays mutable until its message ends. Nothing long is copied twice, so time is linear.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from ._buffers import Readable, checked_view, is_stream, read_up_to
from ._errors import OUT_OF_MEMORY, DecodeError, LimitError
from ._frozen_map import FrozenMap
from ._limits import check_size, current_limits, too_deep
from ._message import M, Message
from ._plan import (
    ADD_ENTRY,
    ADD_MESSAGE,
    ADD_PACKED,
    KEEP_UNKNOWN,
    OTHER_SCALAR,
    SET_MESSAGE,
    SET_TEXT,
    SET_VARINT,
    SKIP_BYTES,
    SKIP_VARINT,
    Plan,
    Step,
    plan_for,
)
from ._wire import VARINT, Buffer, scan_field, scan_length, scan_tag, scan_varint

# A table for each byte of a varint after the first: the worth of the 256 bytes at that place,
# and last the next table. The "- 1" cancels the top bit of the byte before. A look-up beats
# a mask and a shift on the nine-byte timestamps that fill a trace.
_SECOND_PLACE: list[Any] = []
for _shift in range(63, 0, -7):
    _SECOND_PLACE = [*range(-1 << _shift, 255 << _shift, 1 << _shift), _SECOND_PLACE]

LONGEST_COPIED = 4096  # bytes

# Equal small sub-messages (shapes, and the outputs of ops in a loop) become one object within
# a call. Every level takes two bytes, so with SHARED_ROOM none can hide nesting past the limit.
SHARED_SIZE = 64
SHARED_ROOM = SHARED_SIZE // 2
SHARED_COUNT = 4096  # of one class
Shared = dict[Plan, dict[bytes, Message]]

_LONGEST_REBUILT = 8  # a tuple this short grows faster by copying than by way of a list

NOT_UTF8 = "string is not valid UTF-8"
_DAMAGE = (IndexError, StopIteration, UnicodeDecodeError, DecodeError)


class Draft(list[Any]):
    """The values of a message that more bytes may still be merged into."""

    __slots__ = ("plan",)

    def __init__(self, plan: Plan, values: Iterable[Any]) -> None:
        super().__init__(values)
        self.plan = plan


class _Mapped:
    """An mmap whose iterator is like that of bytes: it gives numbers, and can be moved."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, index: Any) -> Any:
        return self._data[index]


def decode(cls: type[M], data: Buffer | Readable, *, only: Iterable[str] | None = None) -> M:
    """Decode `data` as a `cls`, or raise `DecodeError`. A binary stream is read to its end.

    `only` lists dotted field paths to keep. The rest is skipped unread and left at its
    default.
    """
    plan, limits = plan_for(cls, only), current_limits()
    if type(data) is not bytes or len(data) > limits.max_message_size:
        data = as_bytes(data)
    decoded: M = read_message(plan, data, 0, len(data), limits.max_depth, {})
    return decoded


def as_bytes(data: Any) -> bytes:
    """Return `data` as something whose slices are bytes: bytes and mmaps need no copy."""
    if is_stream(data):
        data = read_up_to(data, current_limits().max_message_size + 1)
    with checked_view(data) as view:
        check_size(view.nbytes, "the message")
        if view.ndim == 1 and type(data[:0]) is bytes:
            sliceable: Any = data if isinstance(data, bytes) else _Mapped(data)
            return sliceable  # type: ignore[no-any-return]
        return view.tobytes()


def read_message(
    plan: Plan,
    data: bytes,
    pos: int,
    end: int,
    room: int,
    shared: Shared,
    origin: int = 0,
    draft: Draft | None = None,
) -> Any:
    """Decode `data[pos:end]` and return the message, or merge it into `draft`.

    `room` is how many more levels may nest inside it. If `data` is a copy, `origin` is where
    it starts in the original, which is added to an error's offset.
    """
    values = plan.defaults.copy() if draft is None else draft
    rest: Any = iter(data)
    if pos:
        rest.__setstate__(pos)
    try:
        return _read_fields(plan, data, rest, end, room, shared, values)
    except _DAMAGE as error:
        offset = _field_at(data, pos, end, room, len(data) - rest.__length_hint__())
        raise _explain(error, plan, values, data, offset, end, room, origin) from None
    except OUT_OF_MEMORY:
        pass
    del values, draft  # the traceback would keep them, and leave the caller no memory
    shared.clear()
    raise MemoryError


def _read_fields(
    plan: Plan, data: bytes, rest: Any, end: int, room: int, shared: Shared, values: list[Any]
) -> Any:
    usual_steps = plan.usual_steps
    has_mutable_values = False
    length = len(data)
    for byte in rest if end == length else _tags_before(rest, length - end):
        step = usual_steps[byte]
        if step is None:
            tag = byte if byte < 128 else byte + _SECOND_PLACE[next(rest)]
            step = plan.inline_steps.get(tag)
            if step is None:
                offset = length - rest.__length_hint__() - (1 if byte < 128 else 2)
                tag, start = (byte, offset + 1) if byte < 128 else scan_tag(data, offset, end)
                step = plan.steps.get(tag) or plan.step_for(tag)
                if step[0] > ADD_MESSAGE:
                    stop = _read_rare_field(plan, step, values, data, offset, end, room, shared)
                    rest.__setstate__(stop)
                    has_mutable_values = True
                    continue
                rest.__setstate__(start)
            if step[3]:
                for rival in step[3]:
                    values[rival] = None
        action, slot, detail, _ = step

        number = next(rest)  # the first byte of a varint, or of a length
        if action == SET_VARINT:
            if number < 128:
                values[slot] = detail.one_byte_values[number]
                continue
            place = _SECOND_PLACE
            for byte in rest:
                number += place[byte]  # an eleventh byte has no table
                if byte < 128:
                    break
                place = place[256]
            else:
                raise IndexError
            values[slot] = number if number <= detail.plain_max else detail.read(number)
            continue
        if action == SKIP_VARINT:
            if number > 127:
                place = _SECOND_PLACE
                for byte in rest:
                    place = place[256]
                    if byte < 128:
                        break
                else:
                    raise IndexError
            continue

        start = length - rest.__length_hint__()
        if number > 127:
            if data[start] < 128:
                number += data[start] - 1 << 7
                start += 1
            else:
                number, start = scan_length(data, start - 1, end, 0)
        stop = start + number
        if stop > end:
            raise IndexError
        rest.__setstate__(stop)
        if action == SET_TEXT:
            values[slot] = data[start:stop].decode()
            continue
        if action == SKIP_BYTES:
            continue

        if not room:
            raise LimitError(too_deep())
        earlier = values[slot]
        if earlier is not None and action == SET_MESSAGE:
            if type(earlier) is not Draft:
                earlier = values[slot] = Draft(detail, earlier._schema.values_of(earlier))
                has_mutable_values = True
            read_message(detail, data, start, stop, room - 1, shared, draft=earlier)
            continue
        if number > LONGEST_COPIED:
            item = read_message(detail, data, start, stop, room - 1, shared)
        else:
            copy = data[start:stop]
            if number > SHARED_SIZE or room <= SHARED_ROOM:
                item = read_message(detail, copy, 0, number, room - 1, shared, start)
            else:
                seen = shared.get(detail)
                if seen is None:
                    seen = shared[detail] = {}
                item = seen.get(copy)
                if item is None:
                    if len(seen) >= SHARED_COUNT:
                        seen.clear()
                    item = read_message(detail, copy, 0, number, room - 1, shared, start)
                    seen[copy] = item
        if action == SET_MESSAGE:
            values[slot] = item
        elif not earlier:
            values[slot] = (item,)
        elif type(earlier) is list:
            earlier.append(item)
        elif len(earlier) < _LONGEST_REBUILT:
            values[slot] += (item,)
        else:
            values[slot] = [*earlier, item]
            has_mutable_values = True

    if type(values) is Draft:
        return None
    if has_mutable_values:
        return finish(plan, values)
    message = plan.build(*values)
    message.__class__ = plan.cls
    return message


def _tags_before(rest: Any, left_over: int) -> Iterator[int]:
    """Yield from `rest`, which the caller also advances, until `left_over` bytes remain."""
    while (remaining := rest.__length_hint__()) > left_over:
        yield next(rest)
    if remaining < left_over:
        raise IndexError


def _read_rare_field(
    plan: Plan,
    step: Step,
    values: list[Any],
    data: bytes,
    offset: int,
    end: int,
    room: int,
    shared: Shared,
) -> int:
    """Store the field at `offset` in `values`, and return the next field's offset."""
    action, slot, detail, rivals = step
    for rival in rivals:
        values[rival] = None
    tag, start, stop, after = scan_field(data, offset, end, room)
    if action == OTHER_SCALAR:
        raw = scan_varint(data, start, stop, offset)[0] if tag & 7 == VARINT else data[start:stop]
        if plan.fields[tag >> 3][1].repeated:
            _mutable(values, slot, list).append(detail._read(raw))
        else:
            values[slot] = detail._read(raw)
    elif action == ADD_PACKED:
        items = _read_packed(detail, data, start, stop, offset)
        if values[slot]:
            _mutable(values, slot, list).extend(items)
        else:
            values[slot] = items
    elif action == ADD_ENTRY:
        key, value = _read_entry(detail, data, start, stop, offset, room - 1, shared)
        _mutable(values, slot, dict)[key] = value
    elif action == KEEP_UNKNOWN:
        _mutable(values, slot, bytearray).extend(data[offset:after])
    return after


def _read_packed(kind: Any, data: bytes, pos: int, end: int, offset: int) -> Iterable[Any]:
    if kind._wire_type != VARINT:
        width = kind._struct.size
        if (end - pos) % width:
            raise DecodeError(f"{end - pos} packed bytes are no multiple of {width}", offset)
        return struct.unpack(kind._layout((end - pos) // width), data[pos:end])
    items = []
    while pos < end:
        raw, pos = scan_varint(data, pos, end, offset, "packed varint")
        items.append(kind._read(raw))
    return items


def _read_entry(
    plan: Plan, data: bytes, pos: int, end: int, offset: int, room: int, shared: Shared
) -> tuple[Any, Any]:
    value_field = plan.fields[2][1]
    # A value that is a message is a level of its own, even where the entry leaves it out.
    if room < (value_field._scalar is None):
        raise LimitError(too_deep(), offset)
    entry = Draft(plan, plan.defaults)
    read_message(plan, data, pos, end, room, shared, draft=entry)
    key, value, _ = entry
    if type(value) is Draft:
        return key, finish(value.plan, value)
    return key, value_field.kind() if value is None else value


def _mutable(values: list[Any], slot: int, container: Any) -> Any:
    if type(values[slot]) is not container:
        values[slot] = container(values[slot] or ())
    return values[slot]


def finish(plan: Plan, values: list[Any]) -> Any:
    """Build the message from trusted values, some of which may still be mutable."""
    for slot in plan.growing:
        if type(values[slot]) in _FREEZE:
            values[slot] = _FREEZE[type(values[slot])](values[slot])
    message = plan.build(*values)
    message.__class__ = plan.cls
    return message


_FREEZE: dict[type, Callable[[Any], Any]] = {
    list: tuple,
    dict: FrozenMap,
    bytearray: bytes,
    Draft: lambda draft: finish(draft.plan, draft),
}


def _field_at(data: bytes, pos: int, end: int, room: int, reached: int) -> int:
    """Return the offset of the field that is damaged, or that was read up to `reached`."""
    with suppress(DecodeError):
        while (after := scan_field(data, pos, end, room)[3]) < reached:
            pos = after
    return pos


def _explain(
    cause: Exception,
    plan: Plan,
    values: list[Any],
    data: bytes,
    offset: int,
    end: int,
    room: int,
    origin: int,
) -> DecodeError:
    """Turn what stopped the loop at the field at `offset` into an error that names the field."""
    error = _bad_framing(data, offset, end, room)
    if error is None:  # the fault is in the value
        error = cause if isinstance(cause, DecodeError) else DecodeError(NOT_UTF8, offset)
        error._mark_as_corrupt()
        if not room:  # no sub-message was read, so the fault is in this very field
            error.offset = offset
    error.offset += origin
    if found := plan.fields.get(tag_at(data, offset, end) >> 3):
        slot, field = found
        error._inside(field.name, len(values[slot]) if field.repeated else None)
    return error


def _bad_framing(data: bytes, offset: int, end: int, room: int) -> DecodeError | None:
    try:
        scan_field(data, offset, end, room)
    except DecodeError as error:
        return error
    return None


def tag_at(data: bytes, offset: int, end: int) -> int:
    """Return 0 if the tag is damaged."""
    with suppress(DecodeError):
        return scan_tag(data, offset, end)[0]
    return 0
