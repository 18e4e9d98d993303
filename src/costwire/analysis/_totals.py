"""Time by op and by device over all steps, in memory that does not grow with their number."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import NamedTuple, TypeVar

from ..readers._wording import counted, worded
from ._intervals import after, length, overlap, union
from ._model import Interval, Op, Step, Trace
from ._sample import MOST_SAMPLED, Reservoir, Sample

K = TypeVar("K", bound=Hashable)


class _StepTimes(NamedTuple):
    wall: float | None
    op_indexes: array[int]
    times: array[float]


class Totals:
    """All times are self times, in picoseconds."""

    def __init__(self) -> None:
        self.ops: dict[Op, int] = {}  # each with its index in the two lists
        self.executions: list[int] = []
        self.times: list[int] = []
        self.wall: int | None = None
        self.resolution = 1
        self.outside_steps = 0
        self.busy: Counter[str] = Counter()
        self.available: Counter[str] = Counter()
        self._steps: Reservoir[_StepTimes] = Reservoir()
        self._caveats: Counter[tuple[str, str]] = Counter()

    @property
    def steps(self) -> int:
        return self._steps.seen

    def add(self, trace: Trace) -> bool:
        if not trace.steps:
            return False
        self.resolution = trace.tick_ps
        self._caveats.update(trace.time_caveats)
        for step in trace.steps:
            times = self._add_events(trace, step.events)
            wall = None if step.wall is None else step.wall * trace.tick_ps
            self._steps.add(_StepTimes(wall, array("I", times), array("d", times.values())))
            if wall is not None:
                self.wall = (self.wall or 0) + wall
                self._add_busy_time(trace, step)
        shared = sum(length(step.windows.get(None, ())) for step in trace.steps) * trace.tick_ps
        if trace.steps[0].wall is not None:
            self.available.update(dict.fromkeys(trace.devices, shared))
        self.outside_steps += sum(self._add_events(trace, trace.events_outside_steps).values())
        return True

    def merge(self, other: Totals) -> None:
        indexes = [
            self._add_op(op, other.executions[index], other.times[index])
            for op, index in other.ops.items()
        ]
        steps = [
            step._replace(op_indexes=array("I", map(indexes.__getitem__, step.op_indexes)))
            for step in other._steps.items
        ]
        self._steps.merge(steps, other.steps)
        if other.wall is not None:
            self.wall = (self.wall or 0) + other.wall
        self.resolution = max(self.resolution, other.resolution)
        self.outside_steps += other.outside_steps
        self.busy.update(other.busy)
        self.available.update(other.available)
        self._caveats.update(other._caveats)

    def wall_sample(self) -> Sample | None:
        walls = [step.wall for step in self._steps.items if step.wall is not None]
        return Sample(walls) if walls else None

    def samples(
        self, group_of: Callable[[Op], K | None], with_zeros: bool = False
    ) -> dict[K, Sample]:
        """Each group's time in the steps that it ran in, or in all. A group of None is left out."""
        groups = [group_of(op) for op in self.ops]
        values: defaultdict[K, list[float]] = defaultdict(list)
        for step in self._steps.items:
            in_step: defaultdict[K | None, float] = defaultdict(float)
            for index, time in zip(step.op_indexes, step.times):
                in_step[groups[index]] += time
            for group, time in in_step.items():
                if group is not None:
                    values[group].append(time)
        size = len(self._steps.items) * with_zeros
        return {group: Sample(times, size) for group, times in values.items()}

    def means(self, group_of: Callable[[Op], K | None]) -> dict[K, Sample]:
        """Each group's total, within the steps or not, over their number."""
        sums: Counter[K | None] = Counter()
        for op, index in self.ops.items():
            sums[group_of(op)] += self.times[index]
        return {key: Sample([time / self.steps]) for key, time in sums.items() if key is not None}

    def notes(self) -> list[str]:
        notes = worded(self._caveats)
        untyped = len({op.name for op in self.ops if op.type is None})
        if untyped:
            notes.append(f"The type of {counted(untyped, 'op')} is not recorded.")
        if self.steps > MOST_SAMPLED:
            notes.append(f"Medians and spreads are of {MOST_SAMPLED:,} steps drawn at random.")
        return notes

    def _add_events(self, trace: Trace, events: Iterable[int]) -> dict[int, int]:
        op_indexes, self_times = trace.op_indexes, trace.self_times
        sums: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])
        for event in events:
            found = sums[op_indexes[event]]
            found[0] += 1
            found[1] += self_times[event]
        times: dict[int, int] = {}
        for op_index, (executions, ticks) in sums.items():
            index = self._add_op(trace.ops[op_index], executions, ticks * trace.tick_ps)
            times[index] = times.get(index, 0) + ticks * trace.tick_ps
        return times

    def _add_op(self, op: Op, executions: int, time: int) -> int:
        index = self.ops.setdefault(op, len(self.ops))
        if index == len(self.times):
            self.executions.append(0)
            self.times.append(0)
        self.executions[index] += executions
        self.times[index] += time
        return index

    def _add_busy_time(self, trace: Trace, step: Step) -> None:
        ops, op_indexes, starts, durations = (
            trace.ops,
            trace.op_indexes,
            trace.starts,
            trace.durations,
        )
        counted_until: dict[str, int] = {}
        for batch in trace.in_batches(step.events):
            running: defaultdict[str, list[Interval]] = defaultdict(list)
            for event in batch:
                start = starts[event]
                running[ops[op_indexes[event]].device].append((start, start + durations[event]))
            for device, intervals in running.items():
                busy = union(intervals)
                if device in counted_until:
                    busy = after(counted_until[device], busy)
                if busy:
                    counted_until[device] = busy[-1][1]
                    windows = step.windows.get(device) or step.windows[None]
                    self.busy[device] += overlap(busy, windows) * trace.tick_ps
        # A device with windows of its own has those in place of the ones that all get.
        shared = length(step.windows[None])
        for name, windows in step.windows.items():
            if name is not None and name in trace.devices:
                self.available[name] += (length(windows) - shared) * trace.tick_ps
