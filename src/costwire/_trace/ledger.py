"""Replaying allocations and frees, to know what was live at the peak."""

from __future__ import annotations

from .model import Allocator, Block


class Ledger:
    """One allocator's live blocks.

    Copying the live blocks at every new peak would take quadratic time. Instead each block has
    a serial number, and those that were live at the peak are worked out at the end.
    """

    def __init__(self, name: str) -> None:
        self.allocator = Allocator(name)
        self.live: dict[int, tuple[int, Block]] = {}  # by id or address: (serial, block)
        self._serial = self._serial_at_peak = 0
        self._freed_since_peak: list[Block] = []

    def allocate(self, key: int, block: Block) -> None:
        self._serial += 1
        self.live[key] = (self._serial, block)

    def free(self, key: int) -> Block | None:
        if key not in self.live:
            return None
        serial, block = self.live.pop(key)
        if serial <= self._serial_at_peak:
            self._freed_since_peak.append(block)
        return block

    def reach(self, level: int, time: int | None, step: int | None) -> bool:
        """Record the allocator's level after a change, and return whether that is a new peak."""
        allocator = self.allocator
        if time is not None:
            allocator.times.append(time)
        allocator.levels.append(level)
        if allocator.peak is not None and level <= allocator.peak:
            return False
        allocator.peak, allocator.peak_at, allocator.peak_step = level, time, step
        self._serial_at_peak, self._freed_since_peak = self._serial, []
        return True

    def close(self) -> Allocator:
        kept = [block for serial, block in self.live.values() if serial <= self._serial_at_peak]
        self.allocator.live_at_peak = kept + self._freed_since_peak
        return self.allocator
