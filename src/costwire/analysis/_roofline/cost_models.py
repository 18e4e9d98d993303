"""The rows of a cost graph or op performance list: measured costs beside estimated ones."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..._notes import Note, counted, detail
from ..._trace.memory import Footprint
from ..._trace.model import PS_PER_US, Cost, Trace, micros
from ..._trace.ops import Kind, Op, Shapes, types_by_name
from ..._trace.work.model import Peaks
from .._common.totals import MOST_SAMPLED, TimeTotals
from .rates import COMPUTE, MEMORY, PS_PER_S, OpRuns

_NO_ESTIMATES = detail(
    "No analytical estimates are recorded; Grappler makes them on a virtual cluster, and "
    "--estimates adds them.",
)
_NOT_MEASURED = Note(
    "Every cost is the sum or the larger of its estimates, so none seems measured."
)


class ModelFigures(NamedTuple):
    """The fields of `OpCost` that come from a cost model."""

    type: str | None = None
    cost_us: float | None = None
    measured_us: float | None = None
    compute_us: float | None = None
    memory_us: float | None = None
    ratio: float | None = None
    bound: str | None = None
    inaccurate: bool | None = None
    is_final: bool | None = None


class CostTable:
    """A collector that keeps each op's highest cost in any step, as TensorFlow's model does."""

    def __init__(self) -> None:
        self.totals: dict[str, float] = {}
        self._costs: dict[tuple[Op, int], Cost] = {}  # by op, and which of its repeats it is
        self._meaning: Note | None = None

    def add(self, trace: Trace) -> None:
        if not (model := trace.cost_model()):
            return
        self._meaning = model.note
        self.totals.update(model.totals)
        repeats: dict[Op, int] = {}
        for cost in model.costs:
            key = cost.op, repeats.setdefault(cost.op, 0)
            repeats[cost.op] += 1
            if not cost.is_bookkeeping:
                self._keep_highest(key, cost)

    def merge(self, other: CostTable) -> None:
        self._meaning = self._meaning or other._meaning
        self.totals.update(other.totals)
        for key, cost in other._costs.items():
            self._keep_highest(key, cost)

    def _keep_highest(self, key: tuple[Op, int], cost: Cost) -> None:
        if cost.cost >= self._costs.get(key, cost).cost:
            self._costs[key] = cost

    @property
    def is_all_estimates(self) -> bool:
        estimated = [cost for cost in self._costs.values() if _is_estimated(cost)]
        return len(estimated) > 1 and all(map(_equals_its_estimate, estimated))

    def rows(
        self, totals: TimeTotals, estimates: CostTable | None, runs: Iterable[OpRuns]
    ) -> tuple[list[tuple[Cost, ModelFigures]], list[Note]]:
        """`estimates` is a second model. It is joined by name to this one, or else to `runs`."""
        notes, costs = [], list(self._costs.values())
        measured = _measured_times(totals) if costs and totals.wall is not None else {}
        if estimates and not costs:
            # Without a cost model, each op's longest runs get an empty cost to join with.
            longest = {r.op.name: r for r in sorted(runs, key=lambda r: r.work_time)}.values()
            costs = [Cost(r.op, 0, 0, 0, None, None, Footprint(), Shapes(), False) for r in longest]
            measured = {r.op.name: (r.time / r.executions, r.op.type) for r in longest}
        has_costs, is_all_estimates = any(cost.cost > 0 for cost in costs), self.is_all_estimates
        if is_all_estimates:
            notes.append(_NOT_MEASURED)
        elif self._meaning and has_costs:
            notes.append(self._meaning)
        if estimates:
            costs, note = _joined(costs, estimates._costs.values())
            notes.append(note)
        elif costs and not any(map(_is_estimated, costs)):
            notes.append(_NO_ESTIMATES)
        if doubtful := sum(bool(cost.inaccurate) for cost in costs):
            notes.append(Note(f"The estimates of {counted(doubtful, 'op')} are marked inaccurate."))
        return [
            (cost, _figures(cost, measured.get(cost.op.name), has_costs, is_all_estimates))
            for cost in costs
        ], notes


def _measured_times(totals: TimeTotals) -> dict[str, tuple[float, str | None]]:
    """Map each op's name to the time of one execution in its median step, and to its type."""
    with_kernels = {op.name for op in totals.ops if op.kind is Kind.KERNEL}

    def name_if_counted(op: Op) -> str | None:
        is_counted = op.kind is Kind.KERNEL if op.name in with_kernels else op.kind is not Kind.COPY
        return op.name if is_counted else None

    executions: Counter[str | None] = Counter()
    for op, sums in totals.ops.items():
        executions[name_if_counted(op)] += sums.executions
    sampled, types = min(MOST_SAMPLED / totals.steps, 1), types_by_name(totals.ops)
    return {
        name: (sample.median / max(executions[name] * sampled / sample.size, 1), types.get(name))
        for name, sample in totals.samples(name_if_counted).items()
    }


def implied_peaks(costs: Sequence[Cost]) -> Peaks:
    """Work out the rates that the estimates assume, from the largest op as it is rounded least."""
    known = [(cost, cost.op.work) for cost in costs if cost.op.work]
    flops = [(work.flops, cost.compute) for cost, work in known if cost.compute > 0]
    moved = [(work.bytes or 0, cost.memory) for cost, work in known if cost.memory > 0]
    largest = max(flops, default=(0, 1)), max(moved, default=(0, 1))
    return Peaks(*(amount * PS_PER_S / time or None for amount, time in largest))


def _is_estimated(cost: Cost) -> bool:
    return cost.compute > 0 or cost.memory > 0


def _equals_its_estimate(cost: Cost) -> bool:
    # Grappler cuts each of the three figures down to whole microseconds.
    estimates = (cost.compute + cost.memory, max(cost.compute, cost.memory))
    return any(0 <= cost.cost - estimate <= PS_PER_US for estimate in estimates)


def _joined(costs: list[Cost], others: Iterable[Cost]) -> tuple[list[Cost], Note]:
    by_name = {cost.op.name: cost for cost in others if _is_estimated(cost)}
    joined = []
    for cost in costs:
        if other := by_name.get(cost.op.name):
            op = cost.op._replace(work=cost.op.work or other.op.work)
            cost = cost._replace(
                op=op, compute=other.compute, memory=other.memory, inaccurate=other.inaccurate
            )
        joined.append(cost)
    matched = sum(cost.op.name in by_name for cost in costs)
    text = f"The second input has estimates for {matched:,} of the {counted(len(costs), 'op')}."
    return joined, Note(text)


def _figures(
    cost: Cost, measured: tuple[float, str | None] | None, has_costs: bool, is_all_estimates: bool
) -> ModelFigures:
    time, op_type = measured or (None, None)
    recorded = cost.cost if has_costs and cost.cost >= 0 else None
    compute = memory = ratio = bound = None
    if _is_estimated(cost):
        compute, memory = max(cost.compute, 0), max(cost.memory, 0)
        bound = COMPUTE if compute >= memory else MEMORY
        actual = time if time is not None or is_all_estimates else recorded
        ratio = None if actual is None else actual / (compute + memory)
    times = _micros(recorded), _micros(time), _micros(compute), _micros(memory)
    op_type = cost.op.type or op_type
    return ModelFigures(op_type, *times, ratio, bound, cost.inaccurate, cost.is_final)


def _micros(picoseconds: float | None) -> float | None:
    return None if picoseconds is None else micros(picoseconds)
