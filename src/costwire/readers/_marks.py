"""Marks inside a message, which say that it is only a part of a recording, or a redacted one.

A profile gets an extra plane, and step stats get an extra lane. Both have the name `MARK` and no
events, so other tools pass over them. Users store these files, so the fields here never change.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .. import BOOL, INT64, STRING, DecodeError, Message, decode, encode, protos, replace
from .._declare import field, message, repeated
from ._record import MARK, Entry


@message("costwire.Window")
class Window(Message):
    """When a step ran, counted from `Marks.start_ns`."""

    start_ps: int = field(1, INT64)
    end_ps: int = field(2, INT64)
    device: str = field(3, STRING)  # set if the device has windows of its own


@message("costwire.KeptStep")
class KeptStep(Message):
    number: int = field(1, INT64)
    wall_ps: int = field(2, INT64)
    windows: tuple[Window, ...] = repeated(3, Window)


@message("costwire.Marks")
class Marks(Message):
    """The value of the plane's only stat."""

    is_redacted: bool = field(1, BOOL)
    # Events are lost from this time on. With 0, they can be lost at any time.
    whole_until_ns: int | None = field(2, INT64, optional=True)
    # These are set in a trimmed profile. It has several steps only if they share their number.
    steps: tuple[KeptStep, ...] = repeated(3, KeptStep)
    start_ns: int = field(4, INT64)
    had_other_steps: bool = field(5, BOOL)


def marks_in(planes: Iterable[protos.XPlane]) -> Marks:
    for plane in planes:
        if plane.name == MARK and plane.stats:
            with suppress(DecodeError):
                return decode(Marks, plane.stats[0].bytes_value or b"")
    return Marks()


def with_marks(space: protos.XSpace, marks: Marks) -> protos.XSpace:
    plane = protos.XPlane(
        name=MARK,
        stats=(protos.XStat(metadata_id=1, bytes_value=encode(marks)),),
        stat_metadata={1: protos.XStatMetadata(id=1, name="marks")},
    )
    recorded_planes = (other for other in space.planes if other.name != MARK)
    return replace(space, planes=(*recorded_planes, plane))


def with_loss_marked(entry: Entry) -> Entry:
    """Make a salvaged message say so itself, as a converted file has no notes."""
    if entry.is_whole:
        return entry
    content: Any = entry.message()
    if entry.cls is protos.XSpace:
        marks = marks_in(content.planes)
        content = with_marks(content, replace(marks, whole_until_ns=marks.whole_until_ns or 0))
    elif entry.cls is protos.StepStats:
        content = _with_lane(content)
    elif entry.cls is protos.RunMetadata and content.step_stats:
        content = replace(content, step_stats=_with_lane(content.step_stats))
    return entry._replace(content=content)


def _with_lane(stats: protos.StepStats) -> protos.StepStats:
    return replace(stats, dev_stats=(*stats.dev_stats, protos.DeviceStepStats(device=MARK)))
