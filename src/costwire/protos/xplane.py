"""Traces from the TensorFlow 2 and JAX profilers."""

from __future__ import annotations

from collections.abc import Mapping

from .. import BYTES, DOUBLE, INT64, STRING, UINT64, Message, field, mapping, message, repeated


@message("tensorflow.profiler.XStat")
class XStat(Message):
    """A value on an event or plane. `metadata_id` is its key in `XPlane.stat_metadata`."""

    metadata_id: int = field(1, INT64)
    double_value: float | None = field(2, DOUBLE, oneof="value")
    uint64_value: int | None = field(3, UINT64, oneof="value")
    int64_value: int | None = field(4, INT64, oneof="value")
    str_value: str | None = field(5, STRING, oneof="value")
    bytes_value: bytes | None = field(6, BYTES, oneof="value")
    # Key of the stat metadata whose name is the value.
    ref_value: int | None = field(7, UINT64, oneof="value")


@message("tensorflow.profiler.XStatMetadata")
class XStatMetadata(Message):
    """The name shared by all stats with one `metadata_id`."""

    id: int = field(1, INT64)
    name: str = field(2, STRING)
    description: str = field(3, STRING)


@message("tensorflow.profiler.XEvent")
class XEvent(Message):
    """A span on a line, in picoseconds. `metadata_id` is its key in `XPlane.event_metadata`."""

    metadata_id: int = field(1, INT64)
    duration_ps: int = field(3, INT64)
    stats: tuple[XStat, ...] = repeated(4, XStat)
    offset_ps: int | None = field(2, INT64, oneof="data")  # from XLine.timestamp_ns
    num_occurrences: int | None = field(5, INT64, oneof="data")  # if it sums up several events


@message("tensorflow.profiler.XEventMetadata")
class XEventMetadata(Message):
    """The name and stats shared by all events with one `metadata_id`."""

    id: int = field(1, INT64)
    name: str = field(2, STRING)
    metadata: bytes = field(3, BYTES)
    display_name: str = field(4, STRING)
    stats: tuple[XStat, ...] = repeated(5, XStat)
    child_id: tuple[int, ...] = repeated(6, INT64)


@message("tensorflow.profiler.XLine")
class XLine(Message):
    """One timeline, such as a thread or a GPU stream. Its events may nest."""

    id: int = field(1, INT64)
    name: str = field(2, STRING)
    timestamp_ns: int = field(3, INT64)  # since the Unix epoch, or relative in some files
    events: tuple[XEvent, ...] = repeated(4, XEvent)
    duration_ps: int = field(9, INT64)
    display_id: int = field(10, INT64)
    display_name: str = field(11, STRING)


@message("tensorflow.profiler.XPlane")
class XPlane(Message):
    """The timelines of one host or device, and the names that their events refer to."""

    id: int = field(1, INT64)
    name: str = field(2, STRING)
    lines: tuple[XLine, ...] = repeated(3, XLine)
    event_metadata: Mapping[int, XEventMetadata] = mapping(4, INT64, XEventMetadata)
    stat_metadata: Mapping[int, XStatMetadata] = mapping(5, INT64, XStatMetadata)
    stats: tuple[XStat, ...] = repeated(6, XStat)


@message("tensorflow.profiler.XSpace")
class XSpace(Message):
    """A whole profile: the contents of an `.xplane.pb` file."""

    planes: tuple[XPlane, ...] = repeated(1, XPlane)
    errors: tuple[str, ...] = repeated(2, STRING)
    warnings: tuple[str, ...] = repeated(3, STRING)
    hostnames: tuple[str, ...] = repeated(4, STRING)
