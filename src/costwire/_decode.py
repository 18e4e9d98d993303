"""Bytes to messages.

One loop per message looks each tag up in a plan and fills a list of values. It works on
offsets into one buffer, and does the common cases inline with the fewest checks that can
notice damage; `wire.scan_field` then rereads the field to say what is wrong.

A value that grows (a repeated field, a map, unknown bytes, a sub-message that occurs again)
stays mutable until its message ends. Nothing is copied twice, so time is linear.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from ._errors import DecodeError, LimitError
from ._frozen_map import FrozenMap
from ._kinds import Scalar
from ._limits import check_size, current_limits, too_deep
from ._message import M, Message
from ._plan import (
    ADD_ENTRY,
    ADD_MESSAGE,
    ADD_PACKED,
    KEEP_UNKNOWN,
    OTHER_SCALAR,
    SET_CONVERTED,
    SET_INTEGER,
    SET_MESSAGE,
    SET_TEXT,
    SKIP_BYTES,
    SKIP_VARINT,
    Plan,
    Step,
    plan_for,
    select,
)
from .wire import (
    I32,
    VARINT,
    Buffer,
    scan_field,
    scan_length,
    scan_tag,
    scan_varint,
)

# The worth of each byte at each place of a varint after the first. A look-up beats a mask
# and a shift on the nine-byte timestamps that fill a trace.
_PLACES = [[digit << shift for digit in range(128)] * 2 for shift in range(7, 70, 7)]

# Equal small sub-messages (shapes, mostly) become one object within a call. Every level of
# nesting takes two bytes, so with _SHARED_ROOM none can hide nesting past the limit.
_SHARED_SIZE = 32
_SHARED_ROOM = _SHARED_SIZE // 2
_SHARED_COUNT = 4096
Shared = dict[tuple[Plan, bytes], Message]

NOT_UTF8 = "string is not valid UTF-8"


class _Draft(list[Any]):
    """The values of a message that more bytes may still be merged into."""

    __slots__ = ("plan",)

    def __init__(self, plan: Plan, values: Iterable[Any]) -> None:
        super().__init__(values)
        self.plan = plan


def decode(cls: type[M], data: Buffer, *, only: Iterable[str] | None = None) -> M:
    """Decode `data` as a `cls`, or raise `DecodeError`.

    `only` lists dotted field paths to keep. The rest is skipped unread and left at its
    default.
    """
    plan = plan_for(cls, select(cls, only))
    decoded: M = read_whole(plan, as_bytes(data))
    return decoded


def read_whole(plan: Plan, data: bytes) -> Any:
    return read_message(plan, data, 0, len(data), current_limits().max_depth, {})


def as_bytes(data: Any) -> bytes:
    """Return `data` as something whose slices are bytes: bytes and mmaps need no copy."""
    with memoryview(data) as view:
        check_size(view.nbytes, "the message")
        if view.ndim == 1 and type(data[:0]) is bytes:
            sliceable: bytes = data
            return sliceable
        return view.tobytes()


def read_message(
    plan: Plan,
    data: bytes,
    pos: int,
    end: int,
    room: int,
    shared: Shared,
    draft: _Draft | None = None,
) -> Any:
    """Decode `data[pos:end]` and return the message, or merge it into `draft`.

    `room` is how many more levels may nest inside it.
    """
    values = plan.defaults.copy() if draft is None else draft
    steps = plan.steps
    has_mutable_values = False
    offset = pos
    try:
        while pos < end:
            offset = pos
            tag = data[pos]
            pos += 1
            if tag > 127:
                if data[pos] < 128:
                    tag += data[pos] - 1 << 7
                    pos += 1
                else:
                    tag, pos = scan_tag(data, offset, end)
            try:
                action, slot, detail, rivals = steps[tag]
            except KeyError:
                action, slot, detail, rivals = plan.step_for(tag)
            if rivals:
                for rival in rivals:
                    values[rival] = None

            if action <= SET_CONVERTED:
                value = data[pos]
                pos += 1
                if action == SKIP_VARINT:
                    if value > 127:
                        while data[pos] > 127:
                            pos += 1
                        pos += 1
                        if pos - offset > 11:
                            scan_field(data, offset, end, room)
                    continue
                if value > 127:
                    value -= 128
                    for place in _PLACES:
                        byte = data[pos]
                        pos += 1
                        value += place[byte]
                        if byte < 128:
                            break
                    else:
                        raise IndexError  # an eleventh byte
                    values[slot] = value if value <= detail._plain_max else detail._read(value)
                else:
                    values[slot] = value if action == SET_INTEGER else detail._read(value)

            elif action <= ADD_MESSAGE:
                size = data[pos]
                start = pos + 1
                if size > 127:
                    if data[start] < 128:
                        size += data[start] - 1 << 7
                        start += 1
                    else:
                        size, start = scan_length(data, pos, end, offset)
                pos = start + size
                if pos > end:
                    break
                if action == SET_TEXT:
                    values[slot] = data[start:pos].decode()
                    continue
                if action == SKIP_BYTES:
                    continue

                earlier = values[slot]
                if not room:
                    raise LimitError(too_deep(), offset)
                if action == SET_MESSAGE and earlier is not None:
                    if type(earlier) is not _Draft:
                        earlier = _Draft(detail, earlier._schema.values_of(earlier))
                        values[slot] = earlier
                        has_mutable_values = True
                    read_message(detail, data, start, pos, room - 1, shared, earlier)
                    continue
                if size <= _SHARED_SIZE and room > _SHARED_ROOM:
                    key = (detail, data[start:pos])
                    item = shared.get(key)
                    if item is None:
                        if len(shared) >= _SHARED_COUNT:
                            shared.clear()
                        item = read_message(detail, data, start, pos, room - 1, shared)
                        shared[key] = item
                else:
                    item = read_message(detail, data, start, pos, room - 1, shared)
                if action == SET_MESSAGE:
                    values[slot] = item
                elif not earlier:
                    values[slot] = (item,)
                elif type(earlier) is list:
                    earlier.append(item)
                else:
                    values[slot] = [*earlier, item]
                    has_mutable_values = True

            else:
                step = (action, slot, detail, rivals)
                pos = _read_rare_field(plan, step, values, data, offset, end, room, shared)
                has_mutable_values = True
        if pos > end:
            raise IndexError
    except (IndexError, UnicodeDecodeError, DecodeError) as error:
        raise _explain(error, plan, values, data, offset, end, room) from None

    if draft is not None:
        return None
    if has_mutable_values:
        return finish(plan, values)
    message = plan.build(*values)
    message.__class__ = plan.cls
    return message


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
    action, slot, detail, _ = step
    tag, start, stop, after = scan_field(data, offset, end, room)
    if action == OTHER_SCALAR:
        raw = scan_varint(data, start, stop, offset)[0] if tag & 7 == VARINT else data[start:stop]
        if plan.fields[tag >> 3][1].repeated:
            _mutable(values, slot, list).append(detail._read(raw))
        else:
            values[slot] = detail._read(raw)
    elif action == ADD_PACKED:
        _mutable(values, slot, list).extend(_read_packed(detail, data, start, stop, offset))
    elif action == ADD_ENTRY:
        key, value = _read_entry(detail, data, start, stop, offset, room - 1, shared)
        _mutable(values, slot, dict)[key] = value
    elif action == KEEP_UNKNOWN:
        _mutable(values, slot, bytearray).extend(data[offset:after])
    return after


def _read_packed(kind: Scalar, data: bytes, pos: int, end: int, offset: int) -> list[Any]:
    if kind._wire_type != VARINT:
        width = 4 if kind._wire_type == I32 else 8
        if (end - pos) % width:
            raise DecodeError(f"{end - pos} packed bytes are no multiple of {width}", offset)
        return [kind._read(data[start : start + width]) for start in range(pos, end, width)]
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
    entry = _Draft(plan, plan.defaults)
    read_message(plan, data, pos, end, room, shared, entry)
    key, value, _ = entry
    if type(value) is _Draft:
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
    _Draft: lambda draft: finish(draft.plan, draft),
}


def _explain(
    cause: Exception, plan: Plan, values: list[Any], data: bytes, offset: int, end: int, room: int
) -> DecodeError:
    """Turn what stopped the loop at the field at `offset` into an error that names the field."""
    try:
        scan_field(data, offset, end, room)
    except DecodeError as damage:
        error = damage
    else:  # The framing is sound, so the fault is in the value.
        error = cause if isinstance(cause, DecodeError) else DecodeError(NOT_UTF8, offset)
    try:
        slot, field = plan.fields[scan_tag(data, offset, end)[0] >> 3]
    except (DecodeError, KeyError):
        return error
    error._inside(field.name, len(values[slot]) if field.repeated else None)
    return error
