"""Replaying a `__LOG_MEMORY__` log in line order. docs/method/memory.md gives the rules."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from .._notes import Note, detail, listed
from ..readers._record import Entry
from .fields import tensor_of
from .memory import Allocator, Block, Footprint, Ledger, LogAccount, Outcome, StepLevel
from .model import PS_PER_US, Content, Trace
from .ops import Shapes, Tensor
from .requirements import Requirements
from .vocabulary.step_stats import is_unknown_kernel

OUTSIDE_ANY_STEP = -6  # a trimmed log gives this id to the records that only set the levels
# log_memory.h uses these ids for work outside any step. 0 means that the id is not set.
_SPECIAL_STEP_IDS = range(OUTSIDE_ANY_STEP, 1)
_MOST_UNUSABLE = 3  # with more unusable records for each usable one, an allocator gets no figures

_MEANING_OF_PEAK = Note("A peak is of what the log allocates, without what was there before.")
_UNKNOWN_FREES = detail("Left out {} of ids that the log does not allocate.", "free")
_REALLOCATED = Note(
    "{} reused a live id, and counted as freeing it; is this the log of one process?", "allocation"
)
_LACKS_IDS = "Peaks and leaks leave out what has no allocation id, on {}."
_MOSTLY_UNKNOWN = (
    "Peaks and leaks are unknown on {}: the log lacks most allocations there, or their ids."
)
_NO_STEPS = Note("The log marks no steps, so growth from step to step is not recorded.")


def log_traces(
    entries: Iterable[Entry], requirements: Requirements, step: int | None
) -> Iterator[Trace]:
    """The whole log is one trace."""
    replay = _LogReplay(step)
    for entry in entries:
        replay.read(entry)
    yield replay.finish()


def step_of(record: Any) -> int | None:
    """The step that a record names, or None if it belongs to the step of the record before it.

    A free never names its step. Steps can interleave, as those of an input pipeline do.
    """
    step: int = getattr(record, "step_id", 0)
    is_mark = type(record).__name__ == "MemoryLogStep"
    return step if is_mark or step not in _SPECIAL_STEP_IDS else None


class _Pool(Ledger):
    """An allocator, with its running totals."""

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.requested_by_id: dict[int, int] = {}
        self.level = self.requested = 0
        # These cover only the chosen steps. Frees are counted by number, as they have no size.
        self.allocations = self.most_live = self.unknown_frees = 0
        self.bytes_with_id = self.bytes_without_id = 0

    @property
    def is_mostly_unknown(self) -> bool:
        """Tell whether most allocations are missing. Eager ops, for one, log only their frees."""
        known_bytes = max(self.bytes_with_id, self.allocator.peak or 0)
        return (
            self.unknown_frees > _MOST_UNUSABLE * max(self.allocations, self.most_live)
            or self.bytes_without_id > _MOST_UNUSABLE * known_bytes
        )


class _LogReplay:
    def __init__(self, only_step: int | None) -> None:
        self.trace = Trace(Content.MEMORY_LOG)
        self.account = self.trace.memory.log = LogAccount()
        self.trace.memory.peak_note = _MEANING_OF_PEAK
        self.only_step = only_step
        self.pools: dict[str, _Pool] = {}
        self.levels: dict[tuple[int, str], list[int]] = {}  # by step and pool: peak, growth, end
        self.outputs: dict[str, dict[int, Tensor]] = {}  # the first of each op, by index
        self.steps: dict[int, None] = {}  # an ordered set
        self.step: int | None = None
        self.first_time: float | None = None
        self.time: int | None = None

    def is_chosen(self, step: int | None) -> bool:
        """Tell whether a step is asked for. The records of other steps only set the levels."""
        return step != OUTSIDE_ANY_STEP and self.only_step in (None, step)

    def pool(self, allocator: str) -> _Pool:
        return self.pools.get(allocator) or self.pools.setdefault(allocator, _Pool(allocator))

    def read(self, entry: Entry) -> None:
        record: Any = entry.message()
        kind = entry.cls.__qualname__.removeprefix("MemoryLog")
        if entry.time is not None and abs(entry.time) < 10**12:
            self.first_time = entry.time if self.first_time is None else self.first_time
            self.time = round((entry.time - self.first_time) * 10**6) * PS_PER_US
        if (step := step_of(record)) is not None:
            self.step, self.steps[step] = step, None
        if kind == "TensorAllocation":
            self.allocate_tensor(record)
        elif kind == "RawAllocation":
            block = Block(record.operation, record.num_bytes, step=self.step)
            self.allocate(record.allocator_name, record.allocation_id, block, record.num_bytes)
        elif kind == "TensorOutput":
            self.output(record)
        elif kind != "Step" and not getattr(record, "deferred", False):
            self.free(record.allocator_name, record.allocation_id)

    def allocate_tensor(self, record: Any) -> None:
        tensor = record.tensor
        buffer = tensor and tensor.allocation_description
        if buffer:  # an empty tensor has none
            size = buffer.allocated_bytes or buffer.requested_bytes
            block = Block(record.kernel_name, size, tensor_of(tensor), self.step)
            key, requested = buffer.allocation_id, buffer.requested_bytes
            self.allocate(buffer.allocator_name, key, block, requested)

    def allocate(self, allocator: str, key: int, block: Block, requested: int) -> None:
        pool, is_chosen = self.pool(allocator), self.is_chosen(self.step)
        if not key:
            self.account.counts[Outcome.ALLOCATED_WITHOUT_ID] += 1
            if is_chosen:
                pool.bytes_without_id += block.size
            return
        self.account.counts[Outcome.ALLOCATED] += 1
        if is_chosen:
            pool.allocations += 1
            pool.bytes_with_id += block.size
        if self.release(pool, key):
            self.trace.memory.notes[_REALLOCATED] += 1
        pool.allocate(key, block)
        pool.requested_by_id[key] = requested
        self.change(pool, block.size, requested)

    def free(self, allocator: str, key: int) -> None:
        if not key:
            self.account.counts[Outcome.FREED_WITHOUT_ID] += 1
        elif self.release(self.pool(allocator), key):
            self.account.counts[Outcome.FREED] += 1
        else:
            self.account.counts[Outcome.FREED_UNKNOWN_ID] += 1
            if self.is_chosen(self.step):
                self.pool(allocator).unknown_frees += 1

    def release(self, pool: _Pool, key: int) -> bool:
        """Free the block with this id, and return whether there was one."""
        if key not in pool.live:
            return False
        self.change(pool, 0, 0)  # the level before the free can be the step's peak
        block = pool.free(key)
        assert block is not None
        self.change(pool, -block.size, -pool.requested_by_id.pop(key))
        return True

    def change(self, pool: _Pool, size: int, requested: int) -> None:
        pool.level += size
        pool.requested += requested
        if self.is_chosen(self.step):
            if self.step is not None:
                row = self.levels.setdefault((self.step, pool.allocator.name), [0, 0, 0])
                row[:] = max(row[0], pool.level), row[1] + size, pool.level
            pool.most_live = max(pool.most_live, len(pool.live))
            pool.reach(pool.level, self.time, self.step)
            pool.allocator.peak_requested = max(pool.allocator.peak_requested or 0, pool.requested)

    def output(self, record: Any) -> None:
        buffer = record.tensor and record.tensor.allocation_description
        if not buffer:
            return
        size, pool = buffer.requested_bytes, self.pools.get(buffer.allocator_name)
        if pool and buffer.allocation_id in pool.live:
            serial, block = pool.live[buffer.allocation_id]
            if is_unknown_kernel(block.op):  # then the op that outputs the block is its owner
                pool.live[buffer.allocation_id] = (serial, block._replace(op=record.kernel_name))
            elif block.op != record.kernel_name:  # it passes on another op's buffer
                size = 0
        if self.is_chosen(self.step):
            self.trace.memory.add_footprint(record.kernel_name, "", Footprint(output=size))
            outputs = self.outputs.setdefault(record.kernel_name, {})
            if record.index not in outputs:
                outputs[record.index] = tensor_of(record.tensor)

    def finish(self) -> Trace:
        trace, notes = self.trace, self.trace.memory.notes
        self.steps.pop(OUTSIDE_ANY_STEP, None)
        if self.only_step is not None and self.only_step not in self.steps:
            trace = Trace(Content.MEMORY_LOG)
            trace.other_steps = list(self.steps)
            return trace
        unknown = sorted(name for name, pool in self.pools.items() if pool.is_mostly_unknown)
        trace.memory.step_levels = [
            StepLevel(step, name, peak, end - growth, end)
            for (step, name), (peak, growth, end) in self.levels.items()
            if name not in unknown
        ]
        for name, outputs in self.outputs.items():
            trace.shapes[name] = Shapes(None, tuple(outputs[index] for index in sorted(outputs)))
        for name, pool in self.pools.items():
            if pool.allocator.peak is None:
                continue
            trace.memory.allocators.append(Allocator(name) if name in unknown else pool.close())
            if name not in unknown:
                blocks = (block for _, block in pool.live.values())
                self.account.never_freed[name] = [b for b in blocks if self.is_chosen(b.step)]
        self.account.steps = len(self.steps) if self.only_step is None else 1
        lacking_ids = {name for name, pool in self.pools.items() if pool.bytes_without_id}
        partly = sorted(lacking_ids.difference(unknown))
        for names, text in (partly, _LACKS_IDS), (unknown, _MOSTLY_UNKNOWN):
            if names:
                notes[Note(text.format(listed(list(map(repr, names)), "and")))] = 1
        notes[_UNKNOWN_FREES] = self.account.counts[Outcome.FREED_UNKNOWN_ID]
        if not self.steps:
            notes[_NO_STEPS] = 1
        return trace
