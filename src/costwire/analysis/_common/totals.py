"""Time by op, summed over all steps in memory that does not grow with them."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import chain
from random import Random
from typing import Generic, NamedTuple, TypeVar

from ..._notes import Note, counted, detail, with_counts
from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED, Sums
from ..._trace.model import OP_KINDS, Kind, Op, Shapes, Trace
from ..._trace.work.model import Chip

T = TypeVar("T")

MOST_SAMPLED = 1000

K = TypeVar("K", bound=Hashable)

_OUTSIDE_TEXT = "The totals include {} outside the steps, which medians and busy shares do not."
_FEW_OUTSIDE = detail(_OUTSIDE_TEXT, "execution")
_MANY_OUTSIDE = Note(f"{_OUTSIDE_TEXT} They take over a tenth of the time.", "execution")
_WAITS = detail(
    "Time that a thread waits for ops or input stages on other threads is not counted as work; "
    "--kind wait ranks it.",
    shareable="",  # the report has a menu for the kinds
)


class Reservoir(Generic[T]):
    """Keeps all items up to a limit. Past that it keeps a random sample, the same on every run."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self.seen = 0
        self._random = Random(0)

    def add(self, item: T) -> None:
        self.add_some(1, lambda _: item)

    def add_some(self, count: int, make: Callable[[int], T]) -> None:
        """Add `count` items. Only those that are kept are made, from their positions."""
        places: dict[int, int] = {}
        for position in range(count):
            self.seen += 1
            place = (
                self.seen - 1 if self.seen <= MOST_SAMPLED else self._random.randrange(self.seen)
            )
            if place < MOST_SAMPLED:
                places[place] = position
        for place in sorted(places):
            self.items[place : place + 1] = [make(places[place])]

    def merge(self, items: list[T], seen: int) -> None:
        """Take in the `items` that another reservoir kept of the `seen` that it was given."""
        if seen == len(items):
            for item in items:
                self.add(item)
            return
        own, self.seen = self.seen, self.seen + seen
        draw = self._random.sample
        kept = sum(place < own for place in draw(range(self.seen), MOST_SAMPLED))
        self.items = draw(self.items, kept) + draw(items, MOST_SAMPLED - kept)


class Distribution:
    """Values that are not negative. If there are fewer than `size`, the rest are 0."""

    def __init__(self, values: Iterable[float], size: int = 0) -> None:
        self.values = sorted(values)
        self.size = max(size, len(self.values))

    @property
    def median(self) -> float:
        return self.quantile(0.5)

    @property
    def spread(self) -> float:
        """The interquartile range."""
        return self.quantile(0.75) - self.quantile(0.25)

    def quantile(self, share: float) -> float:
        rank, beyond = divmod(share * (self.size - 1), 1)
        below = self._at(int(rank))
        return below + beyond * (self._at(int(rank) + 1) - below) if beyond else below

    def _at(self, rank: int) -> float:
        index = rank - (self.size - len(self.values))
        return self.values[index] if index >= 0 else 0


class OpSums:
    """One op's figures. An execution on a GPU can have several kernels, each of them an event."""

    __slots__ = (
        "events",
        "events_outside",
        "executions",
        "executions_outside",
        "index",
        "time",
        "time_outside",
    )

    def __init__(self, index: int) -> None:
        self.index = index  # its position in `TimeTotals.ops`
        self.events = self.executions = self.time = 0
        self.events_outside = self.executions_outside = self.time_outside = 0  # in no step

    def add(self, other: OpSums) -> None:
        self.events += other.events
        self.executions += other.executions
        self.time += other.time
        self.events_outside += other.events_outside
        self.executions_outside += other.executions_outside
        self.time_outside += other.time_outside


class _SampledStep(NamedTuple):
    wall: float | None
    op_indexes: array[int]
    times: array[float]


class TimeTotals:
    """A collector of each op's count and self time, which every command takes from here."""

    def __init__(self) -> None:
        self.ops: dict[Op, OpSums] = {}
        self.wall: int | None = None
        self.resolution = 1  # the coarsest of any trace
        self.shapes: dict[str, Shapes] = {}  # from the first trace that has each op
        self.chips: dict[str, Chip] = {}  # by device
        self.planned_runs: Counter[Op] = Counter()  # of programs that are only compiled
        self.trace_notes: Counter[Note] = Counter()
        self._steps: Reservoir[_SampledStep] = Reservoir()

    @property
    def steps(self) -> int:
        return self._steps.seen

    def add(self, trace: Trace) -> None:
        self._add_shapes(trace.shapes)
        self.planned_runs |= trace.planned_runs
        if not trace.steps and not trace.planned_runs:
            return
        self.resolution = max(self.resolution, trace.resolution)
        self.chips.update(trace.chips)
        self.trace_notes.update(trace.notes)
        if trace.has_start_times:
            self.wall = (self.wall or 0) + sum(step.wall or 0 for step in trace.steps)
        step_sums = StepSums(trace)
        whole, executions = step_sums.whole()
        known = {op: self._sums_of(trace.ops[op]) for op in whole.counts}
        for op, own in known.items():
            own.events += whole.counts[op]
            own.executions += executions[op]
            own.time += whole.self_times[op]
        outside, executions = step_sums.of(OUTSIDE_STEPS)
        for op, time in outside.self_times.items():
            known[op].events_outside += outside.counts[op]
            known[op].executions_outside += executions[op]
            known[op].time_outside += time
        indexes = {op: own.index for op, own in known.items()}

        def step_times(step: int) -> _SampledStep:
            times = step_sums.times(step)
            ops = array("I", map(indexes.__getitem__, times))
            return _SampledStep(trace.steps[step].wall, ops, array("d", times.values()))

        self._steps.add_some(len(trace.steps), step_times)

    def merge(self, other: TimeTotals) -> None:
        for op, sums in other.ops.items():
            self._sums_of(op).add(sums)
        indexes = [self.ops[op].index for op in other.ops]
        steps = [
            step._replace(op_indexes=array("I", map(indexes.__getitem__, step.op_indexes)))
            for step in other._steps.items
        ]
        self._steps.merge(steps, other.steps)
        if other.wall is not None:
            self.wall = (self.wall or 0) + other.wall
        self.resolution = max(self.resolution, other.resolution)
        self._add_shapes(other.shapes)
        self.chips.update(other.chips)
        self.planned_runs |= other.planned_runs
        self.trace_notes.update(other.trace_notes)

    def wall_sample(self) -> Distribution | None:
        walls = [step.wall for step in self._steps.items if step.wall is not None]
        return Distribution(walls) if walls else None

    def samples(
        self, group_of: Callable[[Op], K | None], with_zeros: bool = False
    ) -> dict[K, Distribution]:
        """Each group's time in each step. Ops whose group is None are left out.

        A step in which the group did not run counts as 0 if `with_zeros`, and else not at all.
        """
        groups = list(map(group_of, self.ops))
        values: defaultdict[K, list[float]] = defaultdict(list)
        for step in self._steps.items:
            in_step: dict[K, float] = {}
            for index, time in zip(step.op_indexes, step.times):
                if (group := groups[index]) is not None:
                    in_step[group] = in_step.get(group, 0.0) + time
            for group, time in in_step.items():
                values[group].append(time)
        size = len(self._steps.items) if with_zeros else 0
        return {group: Distribution(times, size) for group, times in values.items()}

    def notes_on_traces(self) -> list[Note]:
        own = [sums for op, sums in self.ops.items() if op.kind in OP_KINDS]
        are_many = sum(10 * sums.time_outside - sums.time for sums in own) > 0
        outside = sum(sums.executions_outside for sums in own)
        return with_counts(
            {**self.trace_notes, _MANY_OUTSIDE if are_many else _FEW_OUTSIDE: outside}
        )

    def notes(self) -> list[Note]:
        notes = self.notes_on_traces()
        untyped = {op.name for op in self.ops if op.type is None and op.kind in OP_KINDS}
        if untyped:
            notes.append(detail(f"The type of {counted(len(untyped), 'op')} is not recorded."))
        if Kind.WAIT in {op.kind for op in self.ops}:
            notes.append(_WAITS)
        if self.steps > MOST_SAMPLED:
            text = f"Medians and spreads are of {MOST_SAMPLED:,} steps drawn at random."
            notes.append(detail(text))
        return notes

    def _sums_of(self, op: Op) -> OpSums:
        return self.ops.get(op) or self.ops.setdefault(op, OpSums(len(self.ops)))

    def _add_shapes(self, by_name: Mapping[str, Shapes]) -> None:
        for name, shapes in by_name.items():
            self.shapes.setdefault(name, shapes)


class StepSums:
    """A trace's sums, and how often each op ran.

    One execution can start several kernels, and one kernel several times. So in each step, a GPU op
    ran as often as the host launched it, or else as often as its rarest kernel did.
    """

    def __init__(self, trace: Trace) -> None:
        self._trace, self._stretches = trace, trace.events.by_step()
        self._groups = _ops_with_several_kernels(trace)

    def times(self, step: int) -> dict[int, int]:
        return self._trace.events.sums(self._stretches[step]).self_times

    def of(self, step: int) -> tuple[Sums, Mapping[int, int]]:
        sums = self._trace.events.sums(self._stretches[step])
        return sums, {**sums.counts, **self._executions(sums.counts)}

    def whole(self) -> tuple[Sums, Mapping[int, int]]:
        sums, events = self._trace.events.sums(), self._trace.events
        executions = {**sums.counts, **dict.fromkeys(self._groups, 0)}
        for step in self._stretches.keys() - {UNCOUNTED} if self._groups else ():
            edges = self._stretches[step]
            ops = map(events.ops.__getitem__, map(slice, edges[0::2], edges[1::2]))
            for op, count in self._executions(Counter(chain.from_iterable(ops))).items():
                executions[op] += count
        return sums, executions

    def _executions(self, counts: Counter[int]) -> dict[int, int]:
        """Of the ops in a group. The first one of each gets them all."""
        executions = dict.fromkeys(self._groups.keys() & counts.keys(), 0)
        for kernels, launches in set(map(self._groups.__getitem__, executions)):
            by_kernel: dict[str | None, int] = {}
            for op in (present := [op for op in kernels if op in counts]):
                kernel = self._trace.ops[op].kernel
                by_kernel[kernel] = by_kernel.get(kernel, 0) + counts[op]
            launched = sum(map(counts.__getitem__, launches)) or min(by_kernel.values())
            executions[present[0]] = min(launched, sum(by_kernel.values()))
        return executions


_Group = tuple[tuple[int, ...], tuple[int, ...]]  # the ops of its kernels, and of its launches


def _ops_with_several_kernels(trace: Trace) -> dict[int, _Group]:
    """They are those that have several kernel names, or launches to tell."""
    kernels: defaultdict[Hashable, list[int]] = defaultdict(list)
    launches: defaultdict[Hashable, list[int]] = defaultdict(list)
    devices: defaultdict[str, set[str]] = defaultdict(set)
    for index, op in enumerate(trace.ops):
        if op.kind is Kind.LAUNCH:
            launches[op.name, op.work].append(index)
        elif op.kind is Kind.KERNEL:
            kernels[op.name, op.type, op.made_from, op.work, op.device].append(index)
            devices[op.name].add(op.device)
    groups = {}
    for own in kernels.values():
        op = trace.ops[own[0]]
        # The launches of an op on several devices do not say which device each is for.
        own_launches = launches.get((op.name, op.work), ()) if len(devices[op.name]) == 1 else ()
        is_eager = op.name == op.type  # its calls can each pick another kernel
        if own_launches or (not is_eager and len({trace.ops[i].kernel for i in own}) > 1):
            groups.update(dict.fromkeys(own, (tuple(own), tuple(own_launches))))
    return groups
