"""What a trace records of memory: allocators, compiled programs' plans and ops' footprints."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import NamedTuple

from .._notes import Note
from .ops import UNKNOWN_TENSOR, Op, Tensor


class Block(NamedTuple):
    """One allocation."""

    op: str | None
    size: int
    tensor: Tensor = UNKNOWN_TENSOR
    step: int | None = None


class Allocator:
    """One allocator's level over time. None stands for not recorded."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.peak: int | None = None
        self.peak_at: int | None = None
        self.peak_step: int | None = None
        self.peak_in_use: int | None = None
        self.peak_requested: int | None = None
        self.reserved_at_peak: int | None = None
        self.lifetime_peak: int | None = None  # since the process began
        self.capacity: int | None = None
        self.live_at_peak: list[Block] = []
        self.never_freed: list[Block] = []  # in a profile
        self.times = array("d")  # shorter than `levels` if some records of a log have no time
        self.levels = array("d")
        self.reserved = array("d")  # in a profile, the part of each level that is only reserved


class Ledger:
    """Replays one allocator's allocations and frees, to know what was live at its peak.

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


class Purpose(str, Enum):
    """What a buffer of a compiled program holds."""

    ARGUMENT = "argument"
    DONATED = "donated"  # an argument whose memory also holds an output
    OUTPUT = "output"
    CONSTANT = "constant"
    TEMP = "temp"


class Buffer(NamedTuple):
    op: Op | None  # the op that writes it
    tensor: Tensor
    size: int
    purpose: Purpose
    is_read_by_backward: bool = False


MAIN_MEMORY, HOST_MEMORY = 0, 5  # XLA's numbers for these spaces


class MemoryPlan(NamedTuple):
    """What the compiler sets aside for one run of a program, in one memory space of one device."""

    program: str
    space: int
    sizes: Mapping[Purpose, int]  # at the peak
    # These are set if `Requirements.tensors` asks for them.
    peak_op: Op | None = None
    live: Sequence[Buffer] = ()

    gaps: int = 0  # the bytes between its buffers, which the runtime must reserve too
    is_unknown_space: bool = False  # it may or may not be a part of the main memory
    # For the main memory and the unknown spaces: the bytes in the others of them.
    doubtful_peak: int = 0
    is_for_an_accelerator: bool = False
    capacity: int | None = None  # of that accelerator's main memory

    def with_capacity(self, capacity: int | None) -> MemoryPlan:
        applies = self.is_for_an_accelerator and self.space == MAIN_MEMORY
        return self._replace(capacity=capacity) if applies else self

    @property
    def peak(self) -> int:
        return sum(self.sizes.values())

    @property
    def fits(self) -> bool | None:
        """None if the device's size is unknown, or if the answer depends on an unknown space."""
        if not self.capacity:
            return None
        room = self.capacity - self.peak - self.gaps
        return None if 0 <= room < self.doubtful_peak else room >= 0

    @property
    def name(self) -> str:
        space = "host memory" if self.space == HOST_MEMORY else f"memory space {self.space}"
        return f"{self.program} ({space})" if self.space else self.program


class Footprint(NamedTuple):
    """An op's memory in bytes. Only old files have the last three fields."""

    temp: int | None = None
    persistent: int | None = None
    output: int | None = None
    host_temp: int | None = None
    device_temp: int | None = None
    device_persistent: int | None = None

    def by_purpose(self) -> tuple[int | None, int | None, int | None]:
        """Output, temporary and persistent bytes. Old fields stand in for missing ones."""
        temp = self.temp or (self.host_temp or 0) + (self.device_temp or 0) or self.temp
        persistent = (self.persistent or 0) + (self.device_persistent or 0) or self.persistent
        return self.output, temp, persistent

    def highest(self, other: Footprint) -> Footprint:
        return Footprint(*map(_higher, self, other))


def _higher(first: int | None, second: int | None) -> int | None:
    if first is None or second is None:
        return second if first is None else first
    return max(first, second)


class StepLevel(NamedTuple):
    """An allocator's bytes in use: the most during a step, and at its start and end."""

    step: int
    allocator: str
    peak: int
    start: int
    end: int
    reserved: int | None = None  # in a profile, the bytes that are only reserved at the end


class Outcome(Enum):
    """What became of a record in a memory log."""

    ALLOCATED = auto()
    ALLOCATED_WITHOUT_ID = auto()
    FREED = auto()
    FREED_UNKNOWN_ID = auto()
    FREED_WITHOUT_ID = auto()


class LogAccount:
    """What a memory log tells beyond its peaks."""

    def __init__(self) -> None:
        self.never_freed: dict[str, list[Block]] = {}
        self.steps = 0
        self.counts: Counter[Outcome] = Counter()


class MemoryUse:
    """What a trace records of memory."""

    def __init__(self) -> None:
        self.allocators: list[Allocator] = []
        self.footprints: dict[tuple[str, str], Footprint] = {}  # by op name and device
        self.plans: list[MemoryPlan] = []
        self.step_levels: list[StepLevel] = []
        self.log: LogAccount | None = None
        self.notes: Counter[Note] = Counter()
        self.peak_note: Note | None = None  # what an allocator's peak measures here

    def __bool__(self) -> bool:
        has_footprints = any(map(any, self.footprints.values()))
        has_log = self.log and self.log.counts
        return bool(self.allocators or self.plans or has_footprints or has_log)

    def add_footprint(self, name: str, device: str, footprint: Footprint) -> None:
        known = self.footprints.setdefault((name, device), footprint)
        if known != footprint:
            self.footprints[name, device] = known.highest(footprint)
