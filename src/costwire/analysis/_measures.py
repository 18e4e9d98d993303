"""Time, memory and shapes together, for what draws on more than one analysis."""

from __future__ import annotations

from ._memory_totals import MemoryTotals
from ._model import Shapes, Trace
from ._totals import Totals


class Measures:
    def __init__(self) -> None:
        self.totals, self.memory = Totals(), MemoryTotals()
        self.shapes: dict[str, Shapes] = {}  # from the first trace with each op

    def add(self, trace: Trace) -> bool:
        for name, shapes in trace.shapes.items():
            self.shapes.setdefault(name, shapes)
        has_times, has_memory = self.totals.add(trace), self.memory.add(trace)
        return has_times or has_memory
