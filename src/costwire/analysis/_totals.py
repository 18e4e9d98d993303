"""Time by op, summed over steps, in memory that does not grow with their number."""

from __future__ import annotations

from collections import Counter

from ..readers._wording import counted, listed
from ._model import Op, Trace


class Totals:
    def __init__(self) -> None:
        self.executions: Counter[Op] = Counter()
        self.time_us: Counter[Op] = Counter()
        self.wall_us = self.steps = self._empty_steps = 0
        self._caveats: Counter[str] = Counter()
        self._files: dict[str, None] = {}

    def add(self, trace: Trace, file: str | None = None) -> None:
        if not trace.records:
            self._empty_steps += 1
            return
        self.steps += 1
        self.wall_us += trace.wall_us
        self._caveats.update(trace.caveats)
        if file:
            self._files[file] = None
        counts, totals = Counter(trace.op_indexes), [0] * len(trace.ops)
        for index, duration in zip(trace.op_indexes, trace.durations_us):
            totals[index] += duration
        for index, op in enumerate(trace.ops):
            self.executions[op] += counts[index]
            self.time_us[op] += totals[index]

    def notes(self) -> list[str]:
        notes = [
            caveat.format(counted(count, "record"))
            for caveat, count in sorted(self._caveats.items())
            if count
        ]
        untyped = len({op.name for op in self.time_us if op.type is None})
        if untyped:
            notes.append(f"The type of {counted(untyped, 'op')} is not recorded.")
        if self._empty_steps:
            notes.append(f"Left out {counted(self._empty_steps, 'trace')} without step stats.")
        if self._files:
            notes.append(f"The steps are from {listed(list(self._files), 'and')}.")
        return notes
