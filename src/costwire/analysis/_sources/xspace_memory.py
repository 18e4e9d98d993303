"""The memory of a profile, from its allocation events."""

from __future__ import annotations

import re
from operator import attrgetter
from typing import NamedTuple

from .._model import Block, Footprint, Needs, Trace
from .ledger import Ledger
from .tensors import dtype_name
from .xplane import Stats
from .xspace_steps import Timetable

MEMORY_EVENTS = ("MemoryAllocation", "MemoryDeallocation")

_SHAPE = re.compile(r"\[((?:[0-9]{1,18}(?:,[0-9]{1,18})*)?)\]")
_REGIONS = {"output": "output", "temp": "temp", "persist": "persistent"}


class _Change(NamedTuple):
    time: int
    allocator: str
    allocated: int
    reserved: int
    address: int | None
    block: Block | None  # None for a free
    region: str | None


class MemoryEvents:
    def __init__(self, needs: Needs) -> None:
        self._wants_blocks = Needs.TENSORS in needs
        self._changes: list[_Change] = []

    def add(self, name: str, time: int, stats: Stats) -> None:
        if "bytes_allocated" not in stats and "bytes_reserved" not in stats:
            return
        # A TPU's allocators have numbers for names.
        allocator = stats.get("allocator_name", str(stats.get("index_on_host", "")))
        block = _block(stats) if self._wants_blocks and name == MEMORY_EVENTS[0] else None
        levels = stats.get("bytes_allocated", 0), stats.get("bytes_reserved", 0)
        region = _REGIONS.get(stats.get("region_type", ""))
        self._changes.append(_Change(time, allocator, *levels, stats.get("addr"), block, region))

    def fill_in(self, trace: Trace, origin: int, is_one_step: bool) -> None:
        """With `is_one_step`, only the time of the trace's steps counts towards a peak."""
        timetable = Timetable(
            (*window, step.number)
            for step in trace.steps
            for window in step.windows[None]
            if step.number is not None
        )
        ledgers: dict[str, Ledger] = {}
        for change in sorted(self._changes, key=attrgetter("time", "allocated")):
            ledger = ledgers.get(change.allocator)
            if ledger is None:
                ledger = ledgers[change.allocator] = Ledger(change.allocator)
            if change.address is not None:
                ledger.free(change.address)
                if change.block:
                    ledger.allocate(change.address, change.block)
            time = change.time - origin
            step = timetable.step_at(time)
            if step is not None or not is_one_step:
                ledger.reach(change.allocated + change.reserved, time, step)
                allocator = ledger.allocator
                allocator.peak_in_use = max(allocator.peak_in_use or 0, change.allocated)
                if change.block and change.block.op and change.region:
                    footprint = Footprint(**{change.region: change.block.size})
                    trace.add_footprint(change.block.op, change.allocator, footprint)
        closed = [ledger.close() for ledger in ledgers.values()]
        trace.allocators = [allocator for allocator in closed if allocator.peak is not None]


def _block(stats: Stats) -> Block:
    size = stats.get("allocation_bytes") or stats.get("requested_bytes", 0)
    found = _SHAPE.fullmatch(stats.get("shape", ""))
    shape = tuple(map(int, found[1].replace(",", " ").split())) if found else None
    return Block(stats.get("tf_op"), size, dtype_name(stats.get("data_type", 0)), shape)
