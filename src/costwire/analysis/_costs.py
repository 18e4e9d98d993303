"""`costs`: what each op computes and moves, how fast, and how near that is to the peak."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from math import isfinite
from typing import TYPE_CHECKING, Any

from .._collect.collect import AnalysisInputs, collect
from .._collect.precedence import Collected
from .._errors import Error, quoted
from .._notes import Note, counted, detail, listed
from .._trace.memory import Footprint
from .._trace.model import micros
from .._trace.ops import Kind, Launch, Op, Shapes
from .._trace.requirements import COSTS, ESTIMATES
from .._trace.vocabulary.ops import asynchronous_part
from .._trace.work.model import Chip, Peaks
from ._common.selection import GROUPINGS, Selection
from ._common.totals import TimeTotals
from ._common.units import format_bandwidth, format_flop_rate
from ._roofline.collectives import Collective, CollectiveTimes
from ._roofline.cost_models import CostTable, ModelFigures, implied_peaks
from ._roofline.rates import (
    PS_PER_S,
    TOLERANCE,
    OpRuns,
    figures_of,
    given_peaks,
    notes_on_unknown_parts,
    ratio,
    runs_of,
)
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

COSTS_GROUPINGS, ORDERS = tuple(by for by in GROUPINGS if by != "kernel"), ("time", "lost")
COLLECTORS = TimeTotals, CostTable, CollectiveTimes

_WELL_COVERED = 0.9
_MOST_TYPES_NAMED = 3
_LEAST_SHARE_OF_TIME = 0.05  # ops with less of the time than this get no prominent note

_NOTHING_COVERED = Note(
    "No op has both a formula and recorded shapes. Shapes are in step stats, in the .xplane.pb of "
    "an XLA program, and in the profile of a tf.function that is recorded with "
    "host_tracer_level=3. docs/recording.md shows how."
)


@frozen
class OpCost(Row):
    """An op or a group of ops. None is not recorded, or cannot be worked out."""

    name: str
    type: str | None
    device: str
    cost_us: float | None  # a cost model's compute_cost
    measured_us: float | None  # one execution
    compute_us: float | None  # a cost model's analytical estimates
    memory_us: float | None
    ratio: float | None  # of the measured time, or else the cost, to both estimates together
    bound: str | None  # "compute" or "memory"
    inaccurate: bool | None
    is_final: bool | None
    temp_bytes: int | None
    persistent_bytes: int | None
    output_bytes: int | None
    host_temp_bytes: int | None
    device_temp_bytes: int | None
    device_persistent_bytes: int | None
    inputs: tuple[str, ...] | None
    outputs: tuple[str, ...] | None

    count: int | None = None
    total_us: float | None = None
    flops: float | None = None  # of one execution
    bytes_accessed: float | None = None  # of one execution
    flops_per_second: float | None = None
    bytes_per_second: float | None = None
    intensity: float | None = None  # FLOPs for each byte
    peak_share: float | None = None  # the time needed at peak rates, as a share of the time taken
    lost_us: float | None = None  # the rest of the time that it took
    origin: str | None = None  # of the FLOPs and bytes: "recorded", "HLO" or "shapes"
    covered_share: float | None = None  # of the row's time, in ops whose FLOPs are known

    kernel: str | None = None  # the op's longest GPU kernel. The next four describe its launch
    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None
    tensor_cores: bool | None = None

    dtype: str | None = None  # the dtype in which the row's longest op computes
    peak_flops_per_second: float | None = None  # the peak for that op and dtype
    unknown_parts: tuple[str, ...] = ()  # the opcodes, calls and dtypes that the counts lack


@frozen
class GraphCost(Row):
    """A total for the whole graph, in the unit that its dimension implies."""

    dimension: str
    cost: float | None


@frozen
class DevicePeaks(Row):
    device: str
    flops_per_second: float | None
    bytes_per_second: float | None
    origin: str  # "profile", "given", "profile and given", or "estimates"
    dtype: str | None = None  # of the peak FLOP/s: the one that takes most time in matrix products


@frozen
class StepCost(Row):
    """The mean step, for all devices together. The rate is over its wall time."""

    flops: float
    bytes_accessed: float | None
    flops_per_second: float | None
    peak_share: float | None  # of the devices' peak FLOP/s
    is_lower_bound: bool = False  # true if over 5% of the op time is not fully counted


@frozen
class Costs(Result):
    ops: tuple[OpCost, ...]
    totals: tuple[GraphCost, ...]
    notes: tuple[Note, ...]
    steps: int | None = None
    covered_share: float | None = None  # of the op time, in ops whose FLOPs are known
    per_step: StepCost | None = None
    peaks: tuple[DevicePeaks, ...] = ()
    collectives: tuple[Collective, ...] = ()  # the most exposed time first

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpCost, self.ops


def costs(
    source: AnalysisInputs,
    *,
    estimates: AnalysisInputs | None = None,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
    by: str = "op",
    depth: int | None = None,
    kind: str | None = None,
    name: str | None = None,
    device: str | None = None,
    sort: str = "time",
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
) -> Costs:
    """Give each op's FLOPs, bytes and rates, and its share of the roofline where peaks are known.

    The groupings and filters are those of `ops`, but for "kernel" and "step". `sort` is "time", or
    "lost" for the time lost against the roofline. The peaks are those of one device, in FLOPs and
    bytes a second. `estimates` is a second cost model, joined by op name.
    """
    selection = Selection(by, depth, kind, name, device, COSTS_GROUPINGS)
    given = given_peaks(peak_flops, peak_bandwidth)
    if sort not in ORDERS:
        raise Error(f"cannot sort by {quoted(sort)}; there are {listed(ORDERS, 'and')}")
    requirements = selection.added_to(COSTS).with_steps_of(step_function)
    collected = collect(source, requirements, COLLECTORS, step, tag, executor)
    notes, other = collected.notes, None
    if estimates is not None:
        try:
            second = collect(estimates, ESTIMATES, [CostTable], executor=executor)
        except Error as error:
            raise Error(f"the estimates: {error}") from error
        notes += (note.with_prefix("Estimates") for note in second.notes)
        other = second[CostTable]
    return costs_result(collected, selection, given, sort, other, notes)


def costs_result(
    collected: Collected,
    selection: Selection,
    given: Peaks = Peaks(),  # noqa: B008 - it is immutable
    sort: str = "time",
    estimates: CostTable | None = None,
    notes: Iterable[Note] = (),
) -> Costs:
    """Build the result from a measured run, from programs that never ran, or from a cost model."""
    totals, table = collected[TimeTotals], collected[CostTable]
    steps, measured = (0, {}) if totals.wall is None else (totals.steps, totals.ops)
    planned = totals.planned_runs
    timed = (op for op in measured if op.kind in (Kind.CPU, Kind.KERNEL))
    model, model_notes = table.rows(totals, estimates, runs_of(totals, timed, given))
    ops, filter_notes = selection.chosen(measured or planned or [cost.op for cost, _ in model])
    kinds, kind_notes = selection.kinds(ops, is_measured=bool(steps))
    model = [(cost, figures) for cost, figures in model if selection.has_op(cost.op)]
    if steps:
        ranked = list(runs_of(totals, (op for op in ops if op.kind in kinds), given))
        # A cost graph also lists the host's ops, and an accelerator's peaks do not hold for them.
        on_host = runs_of(totals, (op for op in ops if op.kind is Kind.CPU), Peaks())
        by_name = {**_by_name(on_host), **_by_name(ranked)} if model else {}
        runs_of_costs = [by_name.get(cost.op.name, []) for cost, _ in model]
    elif planned:
        ranked = [OpRuns(op, planned[op], 0, given) for op in ops if op.kind in kinds]
        runs_of_costs = []
    else:
        model = [(cost, figures) for cost, figures in model if cost.op.kind in kinds]
        is_timed = not table.is_all_estimates
        ranked = [OpRuns(c.op, 1, max(c.cost, 0) if is_timed else 0, given) for c, _ in model]
        runs_of_costs = [[runs] for runs in ranked]

    if model and selection.by == "op" and not (selection.kind and steps):
        rows = [
            _row(cost.op.name, cost.op.device, runs, figures, cost.footprint, cost.shapes)
            for (cost, figures), runs in zip(model, runs_of_costs)
        ]
        modelled = {cost.op.name for cost, _ in model}
        others = (runs for runs in ranked if runs.op.name not in modelled)
        rows += _measured_rows(others, selection, totals)
        rows.sort(key=lambda r: (-(r.measured_us or 0), -(r.cost_us or 0), r.name, r.device))
    else:
        rows = list(_measured_rows(ranked, selection, totals))
        rows.sort(key=lambda r: (-(r.total_us or 0), *_by_work(r), r.name, r.type or ""))
    if sort == "lost":
        rows.sort(key=lambda row: 1 if row.lost_us is None else -row.lost_us)

    implied = implied_peaks([cost for cost, _ in model])
    peaks = [*_device_peaks(ranked, totals, given)]
    has_bandwidth = any(row.bytes_per_second for row in peaks)
    if any(implied):
        peaks.append(DevicePeaks("", *implied, "estimates"))
    graph_costs, has_executions = table.totals.items(), steps or planned
    return Costs(
        ops=tuple(rows),
        totals=tuple(GraphCost(key, cost if isfinite(cost) else None) for key, cost in graph_costs),
        notes=(
            *notes,
            *filter_notes,
            *kind_notes,
            *selection.grouping_notes(ops),
            *model_notes,
            *_notes_on_estimates(implied, ranked),
            *_notes_on_coverage(ranked),
            *notes_on_unknown_parts(runs.op for runs in ranked),
            *_notes_on_peaks(ranked, has_bandwidth),
            *(totals.notes_on_traces() if has_executions else ()),
        ),
        steps=steps or None,
        covered_share=figures_of(ranked).covered_share,
        per_step=_step_cost(ranked, totals),
        peaks=tuple(peaks),
        collectives=tuple(collected[CollectiveTimes].rows(totals, ops) if has_executions else ()),
    )


def _by_work(row: OpCost) -> tuple[float, float]:
    """A sort key for the ops of a program that never ran. It is 0 for an op with a time."""
    count = 0 if row.total_us else row.count or 0
    return -count * (row.flops or 0), -count * (row.bytes_accessed or 0)


def _by_name(all_runs: Iterable[OpRuns]) -> dict[str, list[OpRuns]]:
    found: defaultdict[str, list[OpRuns]] = defaultdict(list)
    for runs in all_runs:
        found[runs.op.name].append(runs)
    return found


def _measured_rows(
    ranked: Iterable[OpRuns], selection: Selection, totals: TimeTotals
) -> Iterator[OpCost]:
    shapes, is_planned = totals.shapes, bool(totals.planned_runs)
    groups: defaultdict[tuple[str, str | None], list[OpRuns]] = defaultdict(list)
    for runs in ranked:
        groups[selection.group(runs.op)].append(runs)
    for (name, op_type), group in groups.items():
        mean = sum(runs.time for runs in group) / sum(runs.executions for runs in group)
        devices = ", ".join(sorted({runs.op.device for runs in group}))
        op_shapes = shapes.get(name, Shapes()) if selection.by == "op" else None
        model = ModelFigures(op_type, measured_us=None if is_planned else micros(mean))
        yield _row(name, devices, group, model, Footprint(), op_shapes)


def _row(
    name: str,
    device: str,
    runs: Sequence[OpRuns],
    model: ModelFigures,
    footprint: Footprint,
    shapes: Shapes | None,
) -> OpCost:
    """`shapes` is None for a group of several ops."""
    figures = figures_of(runs, is_one_op=shapes is not None)
    fields = {**model._asdict(), **figures._asdict(), "bound": figures.bound or model.bound}
    fields.update((f"{purpose}_bytes", size) for purpose, size in footprint._asdict().items())
    fields["inputs"], fields["outputs"] = (shapes or Shapes()).as_text()
    if shapes is not None and runs:
        longest = max(runs, key=lambda part: part.time).op
        fields.update((longest.launch or Launch())._asdict(), kernel=longest.kernel)
    return OpCost(name=name, device=device, **fields)


def _device_peaks(
    ranked: Sequence[OpRuns], totals: TimeTotals, given: Peaks
) -> Iterator[DevicePeaks]:
    times: defaultdict[str, Counter[tuple[float, str | None]]] = defaultdict(Counter)
    for runs in ranked:
        by_peak, work = times[runs.op.device], runs.op.work
        if work and work.is_product and runs.peaks.flops_per_second and not given.flops_per_second:
            by_peak[runs.peaks.flops_per_second, work.dtype] += runs.time
    for device, by_peak in sorted(times.items()):
        peaks, dtype = totals.chips.get(device, Chip()).peaks.overridden_by(given), None
        if by_peak:
            rate, dtype = max(by_peak, key=lambda key: (by_peak[key], key[0], key[1] or ""))
            peaks = peaks._replace(flops_per_second=rate)
        origins = {"given" if theirs else "profile" for theirs, used in zip(given, peaks) if used}
        if origins:
            yield DevicePeaks(device, *peaks, " and ".join(sorted(origins, reverse=True)), dtype)


def _step_cost(ranked: Sequence[OpRuns], totals: TimeTotals) -> StepCost | None:
    known = [(r.executions - r.executions_outside_steps, r.op.work, r) for r in ranked if r.op.work]
    if not known:
        return None
    flops, steps = sum(count * work.flops for count, work, _ in known), totals.steps or 1
    moved = [count * work.bytes for count, work, _ in known if work.bytes is not None]
    rate = ratio(flops * PS_PER_S, totals.wall or 0)
    # Each op's FLOPs take the time that they need at that op's own peak.
    parts = [(count * work.flops, runs.peaks.flops_per_second) for count, work, runs in known]
    share = None
    if any(peak for _, peak in parts) and all(peak for amount, peak in parts if amount):
        seconds = sum(amount / peak for amount, peak in parts if peak)
        devices = {runs.op.device for runs in ranked}
        share = ratio(seconds * PS_PER_S, (totals.wall or 0) * len(devices))
    if share and share > TOLERANCE and any(runs.is_too_fast for runs in ranked):
        rate = share = None
    lacking = [runs for runs in ranked if not runs.op.whole_work]
    if time := _time(ranked):
        is_bound = _time(lacking) > _LEAST_SHARE_OF_TIME * time
    else:  # the programs never ran
        is_bound = any(runs.op.signature for runs in lacking)
    return StepCost(flops / steps, sum(moved) / steps if moved else None, rate, share, is_bound)


def _notes_on_coverage(ranked: Sequence[OpRuns]) -> Iterator[Note]:
    uncovered: Counter[str] = Counter()
    for runs in ranked:
        if not runs.op.work and not runs.op.exchange:
            uncovered[_uncounted_name(runs.op)] += runs.time
    time, missing = _time(ranked), sum(uncovered.values())
    if uncovered and not time and any(runs.op.program_and_name for runs in ranked):
        yield Note(f"The FLOPs of {listed(sorted(uncovered), 'and')} ops are not counted.")
    elif missing == time > 0:
        yield _NOTHING_COVERED
    elif missing:
        types = sorted(uncovered, key=lambda name: (-uncovered[name], name))[:_MOST_TYPES_NAMED]
        text = f"{missing / time:.1%} of the op time has no formula or no shapes, led by "
        text += f"{listed(types, 'and')}."
        yield detail(text) if missing <= (1 - _WELL_COVERED) * time else Note(text)
    if any(runs.op.kind is Kind.LAUNCH and runs.op.work for runs in ranked):
        yield Note("Ops that only launch kernels have no rates, as their time is the host's.")


def _uncounted_name(op: Op) -> str:
    """The op's type, or for a call to a library its target."""
    targets = op.signature.uncounted if op.signature and op.type == "custom-call" else ()
    return next(iter(targets), op.type or op.name)


def _notes_on_peaks(ranked: Sequence[OpRuns], has_bandwidth: bool) -> Iterator[Note]:
    timed = [runs for runs in ranked if runs.op.work and runs.work_time]
    lacking = [runs for runs in timed if not all(runs.peaks)]
    options = {
        "--peak-flops": all(runs.peaks.flops_per_second for runs in lacking),
        "--peak-bandwidth": has_bandwidth,
    }
    missing = [option for option, is_known in options.items() if not is_known]
    if lacking and missing and _time(lacking) >= _LEAST_SHARE_OF_TIME * _time(timed):
        text = f"To see what limits each op, give the device's {listed(missing, 'and')}."
        yield Note(text)
    above_given = [runs for runs in timed if (figures_of([runs]).peak_share or 0) > TOLERANCE]
    impossible = [runs for runs in ranked if runs.is_too_fast and not asynchronous_part(runs.op)]
    for too_fast, consequence in (
        (above_given, "either data came from a cache, or a peak is too low"),
        (impossible, "data came from a cache or a count is too high, so no rate is given"),
    ):
        if too_fast:
            ops = counted(len({runs.op.name for runs in too_fast}), "op")
            text, time = f"The peak is exceeded by {ops}: {consequence}.", _time(too_fast)
            yield Note(text) if time >= _LEAST_SHARE_OF_TIME * _time(ranked) else detail(text)


def _time(all_runs: Sequence[OpRuns]) -> int:
    return sum(runs.time for runs in all_runs)


def _notes_on_estimates(implied: Peaks, ranked: Sequence[OpRuns]) -> Iterator[Note]:
    assumed = implied.flops_per_second
    if not assumed:
        return
    text = f"The estimates assume a device that does {format_flop_rate(assumed)}"
    if implied.bytes_per_second:
        text += f" and moves {format_bandwidth(implied.bytes_per_second)}"
    largest = max(ranked, key=lambda runs: runs.op.work.flops if runs.op.work else 0, default=None)
    reached = figures_of([largest]).flops_per_second if largest else None
    if largest and reached and reached > TOLERANCE * assumed:
        text += f", but {largest.op.name} reached {format_flop_rate(reached)}, so they are too high"
    yield Note(f"{text}.")
