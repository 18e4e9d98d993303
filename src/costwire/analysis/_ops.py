"""`ops`: where the time went, by op or by a group of ops."""

from __future__ import annotations

from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import compress
from operator import add
from typing import TYPE_CHECKING, Any, NamedTuple

from .._collect.collect import AnalysisInputs, collect
from .._collect.precedence import Collected
from .._notes import Note
from .._trace.columns import equal_stretches
from .._trace.events import OUTSIDE_STEPS
from .._trace.intervals import Spans, length, union
from .._trace.model import Trace, micros
from .._trace.ops import OP_KINDS, Kind, Op
from .._trace.requirements import OP_TIMES
from .._trace.vocabulary.ops import waits_for_a_copy
from ._common.selection import GROUPINGS, Selection
from ._common.totals import Distribution, StepSums, TimeTotals
from ._tables import Result, Row, frozen

if TYPE_CHECKING:
    from concurrent.futures import Executor

OPS_GROUPINGS = (*GROUPINGS, "step")
_OUTSIDE_STEPS = "(outside the steps)"


@frozen
class OpTime(Row):
    """The self time of an op or a group. The median and the spread are per step."""

    name: str
    type: str | None
    count: int
    total_us: float
    share: float  # of the ranked time, from 0 to 1
    median_us: float
    spread_us: float | None  # the interquartile range; None for one step


@frozen
class StepTime(OpTime):
    """The ops of the steps that have one number."""

    wall_us: float | None = None


@frozen
class TimeByKind(Row):
    kernel: float | None
    copy: float | None
    launch: float | None
    cpu: float | None


@frozen
class DeviceTime(Row):
    """How long at least one op was running on a device, within the steps."""

    name: str
    kinds: tuple[str, ...]
    busy_us: float
    idle_us: float
    busy_share: float


@frozen
class Ops(Result):
    wall_us: float | None  # summed over the steps; None in a cost model
    steps: int
    wall_median_us: float | None
    wall_spread_us: float | None
    time_us: TimeByKind
    ranked: tuple[str, ...]  # the kinds of time in `ops`
    devices: tuple[DeviceTime, ...]
    ops: tuple[OpTime, ...]  # largest first
    notes: tuple[Note, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return type(self.ops[0]) if self.ops else OpTime, self.ops


def ops(
    source: AnalysisInputs,
    *,
    by: str = "op",
    depth: int | None = None,
    kind: str | None = None,
    name: str | None = None,
    device: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
) -> Ops:
    """Rank ops by self time, with each execution counted once.

    `by` is "op", "type", "family", "layer", "pass", "source", "scope", "device", "kernel" or
    "step". `depth` is the number of levels in a scope, 1 by default, or in a layer, all by default.
    `kind` is "kernel", "copy", "launch", "cpu", "wait" or "runtime".
    `name` and `device` are regular expressions to search for, ignoring case.
    `step_function` names the function or annotation of a profile whose calls are the steps.
    """
    selection = Selection(by, depth, kind, name, device, OPS_GROUPINGS)
    makers: list[Any] = [TimeTotals, BusyTimes]
    if by == "step":
        makers.append(partial(_SumsByStep, selection))
    requirements = selection.added_to(OP_TIMES).with_steps_of(step_function)
    collected = collect(source, requirements, makers, step, tag, executor)
    return rank(collected, selection, collected.notes)


def rank(
    collected: Collected, selection: Selection, notes: Iterable[Note] = (), top: int | None = None
) -> Ops:
    """Build the result from collected totals. `top` keeps only that many of the largest rows."""
    totals = collected[TimeTotals]
    chosen, filter_notes = selection.chosen(totals.ops)
    kinds, kind_notes = selection.kinds(chosen, totals.wall is not None)
    by_kind: defaultdict[Kind, int] = defaultdict(int)
    for op in chosen:
        by_kind[op.kind] += totals.ops[op].time
    wall = totals.wall_sample()
    ranked = [op for op in chosen if op.kind in kinds]
    if selection.by == "step":
        rows = _step_rows(collected[_SumsByStep], kinds, by_wall=not selection.has_filters)
    else:
        groups = {op: selection.group(op) for op in ranked}
        rows = rows_of_groups(totals, groups, selection, top)
    devices = _devices(totals, collected[BusyTimes])
    return Ops(
        wall_us=None if totals.wall is None else micros(totals.wall),
        steps=totals.steps,
        wall_median_us=micros(wall.median) if wall else None,
        wall_spread_us=_spread(wall),
        time_us=TimeByKind(
            *[micros(by_kind[kind]) if kind in by_kind else None for kind in OP_KINDS]
        ),
        ranked=tuple(kind.value for kind in kinds),
        devices=tuple(row for row in devices if selection.has_device(row.name)),
        ops=rows,
        notes=(
            *notes,
            *filter_notes,
            *kind_notes,
            *selection.grouping_notes(ranked),
            *totals.notes(),
        ),
    )


def rows_of_groups(
    totals: TimeTotals,
    groups: Mapping[Op, tuple[str, str | None]],
    selection: Selection,
    top: int | None = None,
) -> tuple[OpTime, ...]:
    """`groups` has the name and the type of each op's row."""
    counts: defaultdict[tuple[str, str | None], int] = defaultdict(int)
    times = counts.copy()
    for op, group in groups.items():
        sums = totals.ops[op]
        counts[group] += sums.events if selection.by == "kernel" else sums.executions
        times[group] += sums.time
    ranked = sum(times.values())
    least = min(sorted(times.values(), reverse=True)[:top], default=0)
    largest = [group for group, time in times.items() if time >= least]
    largest = sorted(largest, key=lambda group: (-times[group], group[0], group[1] or ""))[:top]
    if len(shown := set(largest)) < len(times):
        groups = {op: group for op, group in groups.items() if group in shown}
    samples, never = totals.samples(groups.get, with_zeros=True), Distribution((), totals.steps)
    return tuple(
        _row(*group, counts[group], times[group], ranked, samples.get(group, never))
        for group in largest
    )


def _row(
    name: str, op_type: str | None, count: int, time: int, whole: int, steps: Distribution
) -> OpTime:
    share = time / whole if whole else 0.0
    return OpTime(name, op_type, count, micros(time), share, micros(steps.median), _spread(steps))


class _StepRow(NamedTuple):
    """The selected ops' figures in one step of a trace, or outside its steps."""

    number: int | None
    wall: int | None
    executions: Counter[Kind]
    times: Counter[Kind]


class _SumsByStep:
    """A collector of the selected ops' figures in every step, and not just in a sample."""

    def __init__(self, selection: Selection) -> None:
        self._selection = selection
        self.steps: list[_StepRow] = []
        self.outside: list[_StepRow] = []

    def add(self, trace: Trace) -> None:
        kinds = [op.kind if self._selection.has_op(op) else None for op in trace.ops]
        step_sums = StepSums(trace)
        for step in (*range(len(trace.steps)), OUTSIDE_STEPS):
            sums, executions = step_sums.of(step)
            counts, times = Counter[Kind](), Counter[Kind]()
            for op, time in sums.self_times.items():
                if kind := kinds[op]:
                    counts[kind] += executions[op]
                    times[kind] += time
            if step != OUTSIDE_STEPS:
                self.steps.append(
                    _StepRow(trace.steps[step].number, trace.steps[step].wall, counts, times)
                )
            elif sums.counts:
                self.outside.append(_StepRow(None, None, counts, times))

    def merge(self, other: _SumsByStep) -> None:
        self.steps += other.steps
        self.outside += other.outside


def _step_rows(sums: _SumsByStep, kinds: Collection[Kind], by_wall: bool) -> tuple[OpTime, ...]:
    """Steps with the same number share a row. A step without a number is named by its position."""
    by_name: defaultdict[str, list[_StepRow]] = defaultdict(list)
    for position, step in enumerate(sums.steps, 1):
        by_name[f"#{position}" if step.number is None else str(step.number)].append(step)
    if any(kind in part.executions for part in sums.outside for kind in kinds):
        by_name[_OUTSIDE_STEPS] = sums.outside
    whole = sum(step.times[kind] for steps in by_name.values() for step in steps for kind in kinds)
    rows = []
    for name, steps in by_name.items():
        count = sum(step.executions[kind] for step in steps for kind in kinds)
        times = [sum(step.times[kind] for kind in kinds) for step in steps]
        walls = [step.wall for step in steps if step.wall is not None]
        figures = vars(_row(name, None, count, sum(times), whole, Distribution(times)))
        row = StepTime(**figures, wall_us=micros(sum(walls)) if walls else None)
        rows.append((sum(walls) if by_wall else 0, sum(times), row))
    rows.sort(key=lambda item: item[:2], reverse=True)
    return tuple(row for _, _, row in rows)


def _devices(totals: TimeTotals, times: BusyTimes) -> Iterable[DeviceTime]:
    present = {(op.device, op.kind) for op in totals.ops}
    for name, available in sorted(times.available.items()):
        kinds = tuple(kind.value for kind in OP_KINDS if (name, kind) in present)
        busy = times.busy[name]
        share = busy / available if available else 0.0
        yield DeviceTime(name, kinds, micros(busy), micros(available - busy), share)


def _spread(sample: Distribution | None) -> float | None:
    return micros(sample.spread) if sample and sample.size > 1 else None


def _working_spans(trace: Trace) -> dict[str, Spans]:
    """For each device, collect the times at which an op of some step was working on it."""
    events, by_device = trace.events, {device: Spans() for device in trace.devices}
    works = (op.kind in OP_KINDS and not waits_for_a_copy(op) for op in trace.ops)
    targets = [by_device[op.device] if flag else None for op, flag in zip(trace.ops, works)]
    # A thread's events are adjacent and mostly on one device, so whole stretches are copied.
    spans_by_op = [by_device.get(op.device) for op in trace.ops]
    column = [spans_by_op[op] for op in events.ops]
    for rows in equal_stretches(column):
        if spans := column[rows.start]:
            ops, steps = events.ops[rows], events.steps[rows]
            starts, durations = events.starts[rows], events.durations[rows]
            if min(steps) < 0 or not all(targets[op] for op in set(ops)):
                flags = [targets[op] and step >= 0 for op, step in zip(ops, steps)]
                starts = array("q", compress(starts, flags))
                durations = array("q", compress(durations, flags))
            spans.starts += starts
            spans.ends.extend(map(add, starts, durations))
    for event, inside in events.pauses.items():
        if (spans := targets[events.ops[event]]) and events.steps[event] >= 0:
            paused = events.spans(inside)
            spans.ends += paused.starts  # work ends where a pause starts
            spans.starts += paused.ends
    return by_device


class BusyTimes:
    """A collector of each device's time within steps, and of how much of it ran an op."""

    def __init__(self) -> None:
        self.available: Counter[str] = Counter()
        self.busy: Counter[str] = Counter()

    def add(self, trace: Trace) -> None:
        if not trace.has_start_times or trace.lacks_events:
            return
        shared = union(window for step in trace.steps for window in step.windows)
        with_windows = {device for step in trace.steps for device in step.device_windows}
        for device, spans in _working_spans(trace).items():
            windows = shared
            if device in with_windows:
                windows = union(w for step in trace.steps for w in step.windows_of(device))
            self.available[device] += length(windows)
            self.busy[device] += spans.length_within(windows)

    def merge(self, other: BusyTimes) -> None:
        self.available.update(other.available)
        self.busy.update(other.busy)
