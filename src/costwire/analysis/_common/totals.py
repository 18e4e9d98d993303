"""Each op's count and self time, summed over all steps.

Memory does not grow with the number of steps, because medians come from a sample of them.
"""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import chain
from random import Random
from typing import Generic, NamedTuple, TypeVar

from ..._notes import Note, counted, detail, with_counts
from ..._trace.events import OUTSIDE_STEPS, UNCOUNTED, Sums, stretches_by_step
from ..._trace.model import Trace
from ..._trace.ops import OP_KINDS, Kind, Op, Shapes
from ..._trace.work.model import Chip

T = TypeVar("T")

MOST_SAMPLED = 1000

K = TypeVar("K", bound=Hashable)

_OUTSIDE_TEXT = "The totals include {} outside the steps, which medians and busy shares do not."
_FEW_OUTSIDE = detail(_OUTSIDE_TEXT, "execution")
_MANY_OUTSIDE = Note(f"{_OUTSIDE_TEXT} They take over a tenth of the time.", "execution")
_WAITS_TEXT = (
    "Time that a thread waits for ops or input stages on other threads is not counted as work"
)
# The report has a menu for the kinds.
_WAITS = detail(f"{_WAITS_TEXT}; --kind wait ranks it.", shareable=f"{_WAITS_TEXT}.")


class Reservoir(Generic[T]):
    """Keeps all items up to a limit. Past that it keeps a random sample, the same on every run."""

    def __init__(self) -> None:
        self.items: list[T] = []
        self.seen = 0
        self._random = Random(0)

    def add(self, item: T) -> None:
        self.add_some(1, lambda _: item)

    def add_some(self, count: int, make: Callable[[int], T]) -> None:
        """Add `count` items. `make` builds one from its position, and only if it is kept."""
        positions: dict[int, int] = {}  # by index in `items`
        for position in range(count):
            self.seen += 1
            is_full = self.seen > MOST_SAMPLED
            index = self._random.randrange(self.seen) if is_full else self.seen - 1
            if index < MOST_SAMPLED:
                positions[index] = position
        for index in sorted(positions):
            self.items[index : index + 1] = [make(positions[index])]  # replaces or appends

    def merge(self, items: list[T], seen: int) -> None:
        """Add another reservoir's `items`, which are its sample of `seen` items."""
        if seen == len(items):
            for item in items:
                self.add(item)
            return
        seen_here, self.seen = self.seen, self.seen + seen
        draw = self._random.sample
        kept = sum(place < seen_here for place in draw(range(self.seen), MOST_SAMPLED))
        self.items = draw(self.items, kept) + draw(items, MOST_SAMPLED - kept)


class Distribution:
    """Values that are not negative, for their quantiles. Zeros fill them up to `size`."""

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
    """One op's totals. One execution on a GPU can have several events, one for each kernel."""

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
    """One step's wall time, and the self time of each op that ran in it."""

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
        self.planned_runs: Counter[Op] = Counter()  # the ops of programs that are only compiled
        self.trace_notes: Counter[Note] = Counter()
        self._steps: Reservoir[_SampledStep] = Reservoir()

    @property
    def steps(self) -> int:
        return self._steps.seen

    def add(self, trace: Trace, step_sums: StepSums | None = None) -> None:
        """Pass `step_sums` to divide the events into steps in another way than the trace does."""
        self._add_shapes(trace.shapes)
        self.planned_runs |= trace.planned_runs
        if not trace.steps and not trace.planned_runs:
            return
        self.resolution = max(self.resolution, trace.resolution)
        self.chips.update(trace.chips)
        self.trace_notes.update(trace.notes)
        if trace.has_start_times:
            self.wall = (self.wall or 0) + sum(step.wall or 0 for step in trace.steps)
        step_sums = step_sums or StepSums(trace)
        whole, executions = step_sums.whole()
        known = {op: self._sums_of(trace.ops[op]) for op in whole.counts}
        for op, sums in known.items():
            sums.events += whole.counts[op]
            sums.executions += executions[op]
            sums.time += whole.self_times[op]
        outside, executions = step_sums.of(OUTSIDE_STEPS)
        for op, time in outside.self_times.items():
            known[op].events_outside += outside.counts[op]
            known[op].executions_outside += executions[op]
            known[op].time_outside += time
        indexes = {op: sums.index for op, sums in known.items()}

        def step_times(step: int) -> _SampledStep:
            times = step_sums.times(step)
            ops = array("I", [indexes[op] for op in times])
            return _SampledStep(trace.steps[step].wall, ops, array("d", times.values()))

        self._steps.add_some(len(trace.steps), step_times)

    def merge(self, other: TimeTotals) -> None:
        for op, sums in other.ops.items():
            self._sums_of(op).add(sums)
        indexes = [self.ops[op].index for op in other.ops]
        steps = [
            step._replace(op_indexes=array("I", [indexes[i] for i in step.op_indexes]))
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
        """Return each group's times in the sampled steps, leaving out ops whose group is None.

        A step in which a group did not run counts as 0 if `with_zeros`, and is skipped otherwise.
        """
        # Groups are numbered, as a number is quicker to look up than a name. None gets 0.
        numbers: dict[K | None, int] = {None: 0}
        of_ops = [numbers.setdefault(group_of(op), len(numbers)) for op in self.ops]
        values: list[list[float]] = [[] for _ in numbers]
        for step in self._steps.items:
            in_step: defaultdict[int, float] = defaultdict(float)
            for index, time in zip(step.op_indexes, step.times):
                if number := of_ops[index]:
                    in_step[number] += time
            for number, time in in_step.items():
                values[number].append(time)
        size = len(self._steps.items) if with_zeros else 0
        return {
            group: Distribution(times, size)
            for group, times in zip(numbers, values)
            if group is not None and times
        }

    def notes_on_traces(self) -> list[Note]:
        op_sums = [sums for op, sums in self.ops.items() if op.kind in OP_KINDS]
        are_many = sum(10 * sums.time_outside - sums.time for sums in op_sums) > 0
        outside = sum(sums.executions_outside for sums in op_sums)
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
    """The sums of a trace's events in each step, and how often each op ran.

    One execution can start several kernels, and one kernel several times. So in each step, a GPU op
    ran as often as the host launched it, or else as often as its rarest kernel did.
    """

    def __init__(self, trace: Trace, event_steps: Sequence[int] | None = None) -> None:
        """`event_steps` gives each event's step, to use in place of `Events.steps`."""
        self._trace, self._groups = trace, _ops_with_several_kernels(trace)
        self._counted: array[int] | None = None  # the stretches that count, if not the trace's
        steps = trace.events.steps if event_steps is None else event_steps
        self._stretches = stretches_by_step(steps)
        if event_steps is not None:
            counted = (edges for step, edges in self._stretches.items() if step != UNCOUNTED)
            self._counted = array("I", sorted(chain.from_iterable(counted)))

    def times(self, step: int) -> dict[int, int]:
        return self._trace.events.sums(self._stretches[step]).self_times

    def of(self, step: int) -> tuple[Sums, Mapping[int, int]]:
        """Return one step's sums, and each op's number of executions in it."""
        sums = self._trace.events.sums(self._stretches[step])
        return sums, {**sums.counts, **self._executions(sums.counts)}

    def whole(self) -> tuple[Sums, Mapping[int, int]]:
        """Return the same as `of`, for all the events that count."""
        events = self._trace.events
        sums = events.sums(self._counted)
        executions = {**sums.counts, **dict.fromkeys(self._groups, 0)}
        for step, edges in self._stretches.items():
            if self._groups and step != UNCOUNTED:
                ops = (events.ops[start:stop] for start, stop in zip(edges[0::2], edges[1::2]))
                for op, count in self._executions(Counter(chain.from_iterable(ops))).items():
                    executions[op] += count
        return sums, executions

    def _executions(self, counts: Counter[int]) -> dict[int, int]:
        """Count the executions of each group, and give them all to its first kernel that ran."""
        executions = dict.fromkeys(self._groups.keys() & counts.keys(), 0)
        for kernels, launches in {self._groups[op] for op in executions}:
            present = [op for op in kernels if op in counts]
            by_kernel: dict[str | None, int] = {}
            for op in present:
                kernel = self._trace.ops[op].kernel
                by_kernel[kernel] = by_kernel.get(kernel, 0) + counts[op]
            launched = sum(counts[op] for op in launches) or min(by_kernel.values())
            executions[present[0]] = min(launched, sum(by_kernel.values()))
        return executions


_Group = tuple[tuple[int, ...], tuple[int, ...]]  # one GPU op's kernels and launches, as indexes


def _ops_with_several_kernels(trace: Trace) -> dict[int, _Group]:
    """Find the GPU ops that may run several kernels at a time, and map each kernel to its group.

    Such an op has kernels of several names, or has launches whose number can show it.
    """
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
    for indexes in kernels.values():
        op = trace.ops[indexes[0]]
        # The launches of an op on several devices do not say which device each is for.
        launched = launches.get((op.name, op.work), ()) if len(devices[op.name]) == 1 else ()
        is_eager = op.name == op.type  # its calls can each pick another kernel
        if launched or (not is_eager and len({trace.ops[i].kernel for i in indexes}) > 1):
            groups.update(dict.fromkeys(indexes, (tuple(indexes), tuple(launched))))
    return groups
