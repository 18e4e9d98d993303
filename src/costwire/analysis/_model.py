"""The trace model: what ran, where and when, free of any file format's quirks."""

from __future__ import annotations

from array import array
from collections import Counter
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    """Kinds of time. One op can spend several kinds on the same work, so they stay apart."""

    KERNEL = "kernel"
    COPY = "copy"
    LAUNCH = "launch"
    CPU = "cpu"


class Op(NamedTuple):
    """What the executions of one op on one device have in common."""

    name: str
    type: str | None
    device: str
    kind: Kind


class Trace:
    """One step's executions, each counted once. They are kept in columns, at 20 bytes each."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.op_indexes = array("I")
        self.starts_us = array("q")
        self.durations_us = array("q")
        self.wall_us = 0
        self.records = 0  # in the file, those left out included
        # Notes, each with the number of records that its "{}" stands for.
        self.caveats: Counter[str] = Counter()
        self._index_of: dict[Op, int] = {}

    def add(self, op: Op, start_us: int, duration_us: int) -> None:
        index = self._index_of.setdefault(op, len(self.ops))
        if index == len(self.ops):
            self.ops.append(op)
        self.op_indexes.append(index)
        self.starts_us.append(start_us)
        self.durations_us.append(duration_us)
