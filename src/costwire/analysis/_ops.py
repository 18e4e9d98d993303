"""Where the time went, by op, type, name scope or device."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from ._goal import TIMES
from ._model import Kind, Op, micros
from ._reading import Source, gather
from ._result import Result, Row, frozen
from ._sample import Sample
from ._selection import Selection
from ._totals import Totals

if TYPE_CHECKING:
    from concurrent.futures import Executor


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
    notes: tuple[str, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpTime, self.ops


def ops(
    source: Source,
    *,
    by: str = "op",
    depth: int = 1,
    kind: str | None = None,
    name: str | None = None,
    device: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
) -> Ops:
    """Rank ops by self time, with each execution counted once.

    `by` is "op", "type", "scope" or "device", and `depth` the levels in a scope. `kind` is
    "kernel", "copy", "launch" or "cpu". `name` and `device` are regular expressions to search
    for, in any case.
    """
    selection = Selection(by, depth, kind, name, device)
    found = gather(source, step, tag, TIMES, Totals, executor)
    return rank(found.collector, selection, found.notes)


def rank(
    totals: Totals, selection: Selection, notes: Iterable[str] = (), top: int | None = None
) -> Ops:
    chosen, filter_notes = selection.chosen(totals.ops)
    kinds, kind_notes = selection.kinds(chosen, totals.wall is not None)
    by_kind: Counter[Kind] = Counter()
    for op in chosen:
        by_kind[op.kind] += totals.times[totals.ops[op]]
    wall = totals.wall_sample()
    return Ops(
        wall_us=None if totals.wall is None else micros(totals.wall),
        steps=totals.steps,
        wall_median_us=micros(wall.median) if wall else None,
        wall_spread_us=_spread(wall),
        time_us=TimeByKind(*[micros(by_kind[kind]) if kind in by_kind else None for kind in Kind]),
        ranked=tuple(kind.value for kind in kinds),
        devices=tuple(row for row in _devices(totals) if selection.has_device(row.name)),
        ops=_rows(totals, {op: selection.group(op) for op in chosen if op.kind in kinds}, top),
        notes=(*notes, *filter_notes, *kind_notes, *totals.notes()),
    )


def _rows(
    totals: Totals, groups: dict[Op, tuple[str, str | None]], top: int | None
) -> tuple[OpTime, ...]:
    sums: defaultdict[tuple[str, str | None], list[int]] = defaultdict(lambda: [0, 0])
    for op, group in groups.items():
        found, index = sums[group], totals.ops[op]
        found[0] += totals.executions[index]
        found[1] += totals.times[index]
    ranked = sum(time for _, time in sums.values())
    largest = sorted(sums, key=lambda group: (-sums[group][1], group[0], group[1] or ""))[:top]
    shown = set(largest)
    samples = totals.samples(
        lambda op: group if (group := groups.get(op)) in shown else None, with_zeros=True
    )
    rows, never = [], Sample((), totals.steps)
    for group in largest:
        count, time = sums[group]
        sample, share = samples.get(group, never), time / ranked if ranked else 0.0
        rows.append(
            OpTime(*group, count, micros(time), share, micros(sample.median), _spread(sample))
        )
    return tuple(rows)


def _devices(totals: Totals) -> Iterable[DeviceTime]:
    present = {(op.device, op.kind) for op in totals.ops}
    for name, available in sorted(totals.available.items()):
        kinds = tuple(kind.value for kind in Kind if (name, kind) in present)
        busy = totals.busy[name]
        share = busy / available if available else 0.0
        yield DeviceTime(name, kinds, micros(busy), micros(available - busy), share)


def _spread(sample: Sample | None) -> float | None:
    return micros(sample.spread) if sample and sample.size > 1 else None
