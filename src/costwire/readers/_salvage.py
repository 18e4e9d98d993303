"""Keeping the complete nodes of a binary message that is cut off or corrupt."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, NamedTuple

from .._decode import decode, tag_at
from .._errors import CutOffError, DecodeError, LimitError
from .._message import Message
from .._notes import Note, listed, loss
from .._wire import scan_field
from ..wire import length_header_at
from ._diagnose import DamageError, FileLimitError, damage_like
from ._message_types import PROGRAM

# These messages are lists, so their first items are useful alone. Half of a node would mislead.
_LISTS = {
    "RunMetadata",
    "RunMetadata.FunctionGraphs",
    "StepStats",
    "DeviceStepStats",
    "CostGraphDef",
    "GraphDef",
    "OpPerformanceList",
    "XSpace",
    "XPlane",
    "XLine",
}
_LINE_BREAKS = (b"\n", b"\r\n")
_UNKNOWN_FIELD = "the field there"
# The fields that hold times. Any other field is written after them, so its loss costs no time.
_WITH_TIMES = ("step_stats", "dev_stats", "node_stats", "planes", _UNKNOWN_FIELD)


class _Cut(NamedTuple):
    """A damaged message, shortened to its complete fields."""

    kept: bytes
    offset: int  # of the first byte that is not kept
    path: list[str]  # the names that lead to the field with the damage
    later: list[str]  # the fields that are written after it


def check_not_cut_off(cls: type[Message], data: bytes) -> None:
    """Raise if the outermost fields are not whole. This reads nothing inside them."""
    pos, _, error = _whole_fields(data, 0)
    if error is None:
        return
    if not isinstance(error, CutOffError) and data[pos:] != b"\r\n":
        raise corrupt_message(cls, data, error, cls.__qualname__)
    path = ".".join(_cut(cls, data, 0).path)
    if data[pos:] in _LINE_BREAKS:
        cause = f"is cut off, or had a line break added, at byte {pos}"
    else:
        cause = f"is cut off at byte {len(data)}{f' in {path}' if path else ''}"
    advice = salvage_advice(cls, data, "--salvage reads the complete nodes before that")
    problem = f"the {cls.__qualname__} {cause}"
    raise damage_like(error)(problem, advice, offset=len(data), path=path)


def corrupt_message(
    cls: type[Message], data: bytes, error: DecodeError, description: str, file: str | None = None
) -> DamageError:
    """Turn an error from decoding `data` into one that names the message and gives advice."""
    problem = f"{description}: {error}"
    if isinstance(error, LimitError):
        return FileLimitError(problem, offset=error.offset, path=error.path, file=file)
    advice = salvage_advice(cls, data[: error.offset + 1], "--salvage reads what comes before")
    problem = f"corrupt {problem}"
    return DamageError(problem, advice, offset=error.offset, path=error.path, file=file)


def _whole_fields(data: bytes, pos: int) -> tuple[int, dict[int, int], DecodeError | None]:
    """Scan the fields from `pos` on.

    Return where the last whole field ends, the number of fields with each tag, and any error.
    """
    counts: dict[int, int] = {}
    try:
        while pos < len(data):
            tag, _, _, pos = scan_field(data, pos, len(data))
            counts[tag] = counts.get(tag, 0) + 1
    except DecodeError as error:
        return pos, counts, error.with_traceback(None)
    return pos, counts, None


def salvage_advice(cls: type[Message], before_damage: bytes, advice: str) -> str:
    """Return `advice`, unless salvaging would keep nothing that an analysis can use."""
    if cls.__qualname__ == PROGRAM:
        return "copy or dump it again"
    if cls.__qualname__ != "XSpace":
        return advice
    only = ("planes.lines.name", "planes.stat_metadata.name", "planes.event_metadata.name")
    with suppress(DecodeError):
        space: Any = decode(cls, _cut(cls, before_damage, 0).kept, only=only)
        last = len(space.planes) - 1  # the plane that the damage is in
        for index, plane in enumerate(space.planes):
            if plane.lines and plane.event_metadata and (plane.stat_metadata or index < last):
                return advice
    return "the names of its events are lost with the rest, so copy or record it again"


def salvage(
    cls: type[Message], data: bytes, description: str, notes: list[Note]
) -> tuple[Message | None, bool]:
    """Decode as much of `data` as comes before any damage.

    Return the message, or None if nothing can be kept, and whether all its times were kept.
    """
    message = _decoded(cls, data)
    if not isinstance(message, DecodeError):
        return message, True
    if cls.__qualname__ not in _LISTS:
        text = f"Skipped a corrupt {description}"
        notes.append(loss(f"{text}: {message}.", shareable=f"{text}."))
        return None, False
    cut, cause = _cut(cls, data, 0), f"is cut off at byte {len(data)}"
    message = _decoded(cls, cut.kept)
    if isinstance(message, DecodeError):
        cut, cause = _cut(cls, data[: message.offset + 1], 0), f"is corrupt ({message})"
        message = decode(cls, cut.kept)
    lost = ".".join(cut.path) or _UNKNOWN_FIELD
    later = f", such as {listed(cut.later, 'or')}" if cut.later else ""
    kept = (
        f"Kept what is complete before byte {cut.offset}; lost {lost} and whatever followed{later}."
    )
    what = f"The {description}"
    notes.append(loss(f"{what} {cause}. {kept}", shareable=f"{what} is damaged. {kept}"))
    is_whole = data[cut.offset :] in _LINE_BREAKS or not lost.startswith(_WITH_TIMES)
    return message, is_whole


def _decoded(cls: type[Message], data: bytes) -> Message | DecodeError:
    try:
        return decode(cls, data)
    except DecodeError as error:
        error.__context__ = None  # its traceback holds all that was decoded
        return error.with_traceback(None)


def _cut(cls: type[Message], data: bytes, start: int) -> _Cut:
    """Shorten the cut-off message at `start` to its complete fields, and fix its lengths."""
    pos, counts, _ = _whole_fields(data, start)
    kept, tag = data[start:pos], tag_at(data, pos, len(data))
    field = next((field for field in cls._schema.fields if field.number == tag >> 3), None)
    if field is None:
        return _Cut(kept, pos, [], [])
    name = f"{field.name}[{counts.get(tag, 0)}]" if field.repeated else field.name
    later = [other.name for other in cls._schema.fields if other.number > field.number]
    header = length_header_at(data, pos)
    if not header or field._scalar or field.kind.__qualname__ not in _LISTS:
        return _Cut(kept, pos, [name], later)
    _, after_tag, _, body = header
    inner = _cut(field.kind, data, body)
    # Pad the new length to the width of the old one, so that no offset changes.
    size, width = len(inner.kept), body - after_tag
    prefix = bytes(size >> 7 * i & 127 | (128 if i < width - 1 else 0) for i in range(width))
    kept = data[start:after_tag] + prefix + inner.kept
    return _Cut(kept, inner.offset, [name, *inner.path], [*inner.later, *later])
