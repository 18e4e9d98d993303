"""Memory that grows in every step."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence
from statistics import median_high
from typing import NamedTuple

from ..._trace.memory import Block
from ..._trace.model import Trace
from ..._trace.vocabulary.ops import is_folded_constant
from .._common.totals import MOST_SAMPLED

_FEWEST_STEPS = 4
_LEAST_GROWTH = 64 * 1024  # bytes in a step. Keeping each step's loss is no cause for alarm
_LEAST_SHARE_OF_USUAL = 0.25  # every step must grow by this share of the usual growth


class Leak(NamedTuple):
    growth: int  # in a usual step
    allocator: str
    steps: int
    last_level: int
    op: str


class Leaks:
    """A collector. A profile has all its steps, but step stats come one step at a time."""

    def __init__(self) -> None:
        self._in_profiles: list[Leak] = []
        self._levels: dict[str, deque[int]] = {}  # by allocator, for the latest steps

    def add(self, trace: Trace) -> None:
        ends: defaultdict[str, list[int]] = defaultdict(list)
        for row in trace.memory.step_levels:
            ends[row.allocator].append(row.end)
        for allocator in trace.memory.allocators:
            if leak := _leak(allocator.name, ends[allocator.name]):
                op = _allocating_op(allocator.never_freed)
                # Each new graph keeps its constants. That growth stops when the retracing does.
                if not is_folded_constant(op):
                    self._in_profiles.append(leak._replace(op=op))
            elif not trace.process and allocator.peak_in_use is not None:
                self._extend(allocator.name, [allocator.peak_in_use])

    def merge(self, other: Leaks) -> None:
        self._in_profiles += other._in_profiles
        for name, levels in other._levels.items():
            self._extend(name, levels)

    def fastest(self) -> Leak | None:
        in_step_stats = (_leak(name, list(levels)) for name, levels in self._levels.items())
        return max(filter(None, [*self._in_profiles, *in_step_stats]), default=None)

    def _extend(self, allocator: str, levels: Iterable[int]) -> None:
        self._levels.setdefault(allocator, deque(maxlen=MOST_SAMPLED)).extend(levels)


def _leak(allocator: str, levels: Sequence[int]) -> Leak | None:
    if len(levels) < _FEWEST_STEPS:
        return None
    growths = [later - earlier for earlier, later in zip(levels, levels[1:])]
    usual = median_high(growths)
    if usual < _LEAST_GROWTH or min(growths) < _LEAST_SHARE_OF_USUAL * usual:
        return None
    return Leak(usual, allocator, len(levels), levels[-1], "")


def _allocating_op(never_freed: Iterable[Block]) -> str:
    """The op whose blocks stay the most, among those that leave some behind in several steps."""
    sizes: Counter[str] = Counter()
    steps: defaultdict[str, set[int]] = defaultdict(set)
    for block in never_freed:
        if block.op and block.step is not None:
            sizes[block.op] += block.size
            steps[block.op].add(block.step)
    return next((op for op, _ in sizes.most_common() if len(steps[op]) >= _FEWEST_STEPS - 1), "")
