"""Compatibility of serialized graphs."""

from __future__ import annotations

from .. import INT32, Message, field, message, repeated


@message("tensorflow.VersionDef")
class VersionDef(Message):
    """The version that wrote a graph, and the versions that may read it."""

    producer: int = field(1, INT32)
    min_consumer: int = field(2, INT32)
    bad_consumers: tuple[int, ...] = repeated(3, INT32)
