"""Time, memory and shapes together, for what draws on more than one analysis."""

from __future__ import annotations

from typing import Any

from ._memory_totals import MemoryTotals
from ._model import Shapes, Trace
from ._totals import Totals


class Measures:
    def __init__(self) -> None:
        self.totals, self.memory = Totals(), MemoryTotals()
        self.shapes: dict[str, Shapes] = {}  # from the first trace with each op

    def add(self, trace: Trace) -> bool:
        self._add_shapes(trace.shapes)
        has_times, has_memory = self.totals.add(trace), self.memory.add(trace)
        return has_times or has_memory

    def merge(self, other: Any) -> None:
        """`other` is of the same class."""
        self._add_shapes(other.shapes)
        self.totals.merge(other.totals)
        self.memory.merge(other.memory)

    def _add_shapes(self, by_name: dict[str, Shapes]) -> None:
        for name, shapes in by_name.items():
            self.shapes.setdefault(name, shapes)
