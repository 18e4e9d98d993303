"""How much work each side does. Unlike time, work is the same on an idle and a busy machine.

Some ops are *uncounted*: their FLOPs are not known. Such an op cancels out if both sides have it
with the same shapes, attributes and number of calls. A GPU kernel's grid stands in for shapes that
are not recorded. TensorFlow's profiles have no attributes, and an eager op has no shapes either.
Time is the only sign that such an op changed, so it cancels out unless it is clearly slower.

An op that is counted in part adds that part to the figures, and its rest is an uncounted op.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterable, Iterator, Mapping
from fractions import Fraction
from functools import cache, cached_property
from itertools import islice
from math import inf
from statistics import fmean, median_low
from typing import NamedTuple, Union

from ..._trace.memory import Purpose
from ..._trace.ops import Kind, Op, Shapes, Signature
from ..._trace.vocabulary.activities import Activity
from ..._trace.work.model import bytes_of, counted_or_none
from .._common.totals import TimeTotals
from .changes import WorkChange, WorkGrowth, range_of
from .runs import RunTotals, whole_occasions
from .sides import Side, Sides

_LEAST_UNCOUNTED_SHARE = 0.01  # of the op time. Ops that take less cannot hide much work
_CLEARLY_SLOWER = 1.25  # a factor, on top of the slowdown of the counted ops
_MOVES_DATA = (Activity.COLLECTIVE, Activity.COPY, Activity.HOST_COPY)  # their size is their work

FLOPS, BYTES, EXECUTIONS, COMPILES = "flops", "bytes_accessed", "executions", "compiles"
COPIED, _UNCOUNTED_BYTES = "copied_bytes", "uncounted_bytes"

_MOST_NAMED, _LEAST_SHARE_OF_LARGEST = 5, 0.1
_LARGEST_SCALAR = 16  # bytes. Copying a scalar argument does not count as traffic

_Counts = Mapping[Op, Union[Fraction, int]]  # each op's executions
_Amounts = dict[str, dict[str, Fraction]]  # by figure, such as FLOPS, and then by row


class _Likeness(NamedTuple):
    """A key under which equal ops meet, whatever their names are."""

    type: str
    details: Hashable = None

    @property
    def signature(self) -> Signature:
        return self.details if isinstance(self.details, Signature) else Signature("")


class _Quartiles(NamedTuple):
    """The time of one call, in a quick, a usual and a slow step."""

    low: float
    middle: float
    high: float


class _UncountedOps:
    """The uncounted ops of one run. `rows` has all the ops that are compared."""

    def __init__(
        self, times: TimeTotals, rows: Mapping[Op, str], ops: Iterable[Op], argument_bytes: int
    ) -> None:
        self._times, self._rows, self._argument_bytes = times, rows, argument_bytes
        self._likenesses = {op: self._likeness(op) for op in ops if _does_work_itself(op)}
        self._ops = {op: alike for op, alike in self._likenesses.items() if not op.whole_work}
        self._whole = sum(self._time(op) for op in rows)

    def shapeless_share(self, left_out: Iterable[Op]) -> float:
        """Return the share of the op time in ops that have a time but no recorded size."""
        ops = (op for op in {*self._ops, *left_out} if op.activity is not Activity.HOST_COPY)
        shapeless = (op for op in ops if not self._has_sizes(op))
        return sum(self._time(op) for op in shapeless if op in self._rows) / (self._whole or 1)

    def tensor_bytes(self, op: Op) -> int:
        shapes = self._times.shapes.get(op.name, Shapes())
        return counted_or_none(bytes_of, [*(shapes.inputs or ()), *(shapes.outputs or ())]) or 0

    def unmatched(
        self, counts: Mapping[Op, float], other: _UncountedOps, other_counts: Mapping[Op, float]
    ) -> dict[Op, float]:
        """Return the ops that the other side does not cancel out, with their shares of op time.

        A program that never ran has no times, so each of its ops gets a share of 1.
        """
        ours, theirs = self._amounts(counts), other._amounts(other_counts)
        slower, found = self._slower_than(other), {}
        for op, alike in self._ops.items():
            left = max(1 - theirs[alike] / ours[alike], 0) if ours[alike] else 0
            if alike.signature.depends_on_data and self._whole:
                left = 1
            elif not alike.signature.has_attributes:
                left = max(left, slower.get(alike, 0))
            if left > 1e-9:  # more than rounding
                found[op] = left * self._time(op) / self._whole if self._whole else 1
        return found

    def bytes_by_type(self, counts: Mapping[Op, float]) -> defaultdict[str | None, float]:
        sizes: defaultdict[str | None, float] = defaultdict(float)
        for op in self._ops:
            sizes[op.type] += counts.get(op, 0) * self.tensor_bytes(op)
        return sizes

    def _has_sizes(self, op: Op) -> bool:
        return bool(op.work or op.name in self._times.shapes or (op.launch and op.launch.grid))

    def _likeness(self, op: Op) -> _Likeness:
        if op.activity in _MOVES_DATA and not op.work:
            return _Likeness(op.type or op.name)
        # A callback's attributes hold an address, which differs from run to run.
        signature = None if op.activity is Activity.CALLBACK else op.signature
        details = signature or op.work or self._times.shapes.get(op.name) or (op.kernel, op.launch)
        return _Likeness(op.type or op.name, details)

    def _amounts(self, counts: Mapping[Op, float]) -> defaultdict[_Likeness, float]:
        amounts = defaultdict[_Likeness, float](float)
        for op, alike in self._ops.items():
            size = self.tensor_bytes(op) if op.activity in _MOVES_DATA else 0
            if op.activity is Activity.HOST_COPY:  # it has no size, so assume the arguments'
                size = self._argument_bytes
            amounts[alike] += counts.get(op, 0) * (size or 1)
        return amounts

    def _time(self, op: Op) -> int:
        return self._times.ops[op].time if op in self._times.ops else 0

    @cached_property
    def _call_times(self) -> dict[_Likeness, _Quartiles]:
        times, calls = Counter[_Likeness](), Counter[_Likeness]()
        for op, alike in self._likenesses.items():
            if op in self._times.ops and op.activity not in _MOVES_DATA:
                times[alike] += self._time(op)
                calls[alike] += self._times.ops[op].executions
        samples, found = self._times.samples(self._likenesses.get), {}
        for alike in times:
            if not times[alike] or not calls[alike]:
                continue
            steps = sorted(samples[alike].values) if alike in samples else [1.0]
            scale, quarter = times[alike] / calls[alike] / (fmean(steps) or 1), len(steps) // 4
            quartiles = steps[quarter], median_low(steps), steps[-1 - quarter]
            found[alike] = _Quartiles(*(max(time * scale, 1) for time in quartiles))
        return found

    def _slower_than(self, other: _UncountedOps) -> dict[_Likeness, float]:
        """For each op that is clearly slower than in `other`, return the new share of its time.

        A busy machine slows some steps, so a quick step here is compared with a slow step there.
        """
        if all(alike.signature.has_attributes for alike in self._ops.values()):
            return {}
        ours, theirs = self._call_times, other._call_times
        ratios = {a: times.middle / theirs[a].middle for a, times in ours.items() if a in theirs}
        counted = ratios.keys() - self._ops.values()
        machine = median_low([ratios[alike] for alike in counted] or [1])
        return {
            alike: 1 - machine / ratio
            for alike, ratio in ratios.items()
            if ours[alike].low > _CLEARLY_SLOWER * machine * theirs[alike].high
        }


def _does_work_itself(op: Op) -> bool:
    """Exclude transfers, and loops or calls of XLA whose inner ops have their own events.

    A loop or a call has a signature only if its inner ops have no events.
    """
    only_holds_ops = op.activity is Activity.CONTAINER and op.program_and_name and not op.signature
    is_transfer = op.kind is Kind.COPY or op.activity is Activity.RECEIVE
    return bool(op.work) or not (only_holds_ops or is_transfer)


class WorkComparison(NamedTuple):
    changes: tuple[WorkChange, ...] = ()
    uncounted: WorkChange | None = None  # the size of the uncounted ops' tensors
    shows_work: bool = False  # false if most op time is in ops without recorded sizes
    # The uncounted rows that the other side does not cancel out.
    only_before: tuple[str, ...] = ()
    only_after: tuple[str, ...] = ()
    has_open_loop: bool = False  # AFTER records a loop of unknown length as one op


class _Bound(NamedTuple):
    """The least or the most that a side does in some number of steps."""

    counts: dict[Op, float]
    totals: Mapping[str, float]


class _SideWork:
    """The work of one side's largest run, or else of its programs that never ran."""

    def __init__(self, side: Side, steps: int) -> None:
        self._side, self._rows = side, {**side.rows, **side.copies}
        self._figures = {op: list(_of_one_execution(op, op in side.rows)) for op in self._rows}
        self._run: RunTotals | None = None
        counts: _Counts = {**side.planned.planned_runs, **side.open_loops}
        if side.runs:  # choosing by time would make the result depend on the machine
            choices = ((run, self._counts(run, steps)) for run in side.runs)
            self._run, counts = max(choices, key=lambda choice: self._size(*choice))
        self._shown = {op: count for op, count in counts.items() if op in self._rows}
        times = self._run.times if self._run else side.planned
        arguments = sum(plan.sizes.get(Purpose.ARGUMENT, 0) for plan in side.memory.plans())
        self.uncounted = _UncountedOps(times, self._rows, self._shown, arguments)
        self.amounts = self._amounts()

    def shows_work(self) -> bool:
        left_out = self._run.executions.left_out if self._run else ()
        return self.uncounted.shapeless_share(left_out) <= 0.5

    def steps(self, unit: str) -> int:
        return self._run.count(unit) if self._run else 1

    def bounds(self, share: Fraction, knows_steps: bool, other: Side) -> tuple[_Bound, _Bound]:
        """Return the least and the most work in a recording of `share` of this side's steps."""
        if not self._run:
            return self._bound(self._without_surplus(other)), self._bound(self._shown)
        ranges = list(self._run.executions.in_a_part(share, knows_steps))
        fewest, most = whole_occasions(sum(_compiles(self._run).values()), share)
        return (
            self._bound({op: count for op, count, _ in ranges}, fewest),
            self._bound({op: count for op, _, count in ranges}, most),
        )

    def by_row(self, shares: Mapping[Op, float]) -> dict[str, float]:
        """Add up the shares by row, and keep the large rows, or none if the total is negligible."""
        rows = defaultdict[str, float](float)
        for op, share in shares.items():
            rows[self._rows[op]] += share
        if sum(rows.values()) < _LEAST_UNCOUNTED_SHARE:
            return {}
        least = _LEAST_SHARE_OF_LARGEST * max(rows.values())
        return {row: share for row, share in rows.items() if share >= least}

    def has_open_loop(self, rows: Container[str]) -> bool:
        ops = (op for op, row in self._rows.items() if row in rows)
        return any(op.signature and op.signature.depends_on_data for op in ops)

    def _without_surplus(self, other: Side) -> _Counts:
        """Leave out programs that this side has more copies of. They may be from an older dump."""
        programs = self._side.programs
        surplus = {name for name, count in programs.items() if count > other.programs[name] > 0}
        return {
            op: count
            for op, count in self._shown.items()
            if not op.program_and_name or op.program_and_name[0] not in surplus
        }

    def _bound(self, counts: Mapping[Op, Fraction | float], compiles: float = 0) -> _Bound:
        chosen = {op: float(count) for op, count in counts.items() if op in self._rows}
        totals = defaultdict[str, float](float, {COMPILES: compiles})
        for op, count in chosen.items():
            for figure, amount in self._figures[op]:
                totals[figure] += count * amount
        return _Bound(chosen, totals)

    def _counts(self, run: RunTotals, steps: int) -> _Counts:
        scale, outside = self._side.scale(run), run.executions.outside
        in_steps = run.executions.in_steps()

        @cache  # fractions are slow, and many ops have the same counts
        def mean(inside: int, others: int) -> Fraction:
            return (inside * scale + others) / steps

        return {op: mean(in_steps[op], outside[op]) for op in {*in_steps, *outside}}

    def _size(self, run: RunTotals, counts: _Counts) -> list[float]:
        totals = self._bound(counts, float(sum(self._scaled_compiles(run).values()))).totals
        return [totals[figure] for figure in (COMPILES, FLOPS, BYTES, EXECUTIONS)]

    def _scaled_compiles(self, run: RunTotals) -> dict[str, Fraction]:
        """Scale the compiles down but never up, as a function may be compiled only once."""
        scale = min(self._side.scale(run), Fraction(1))
        return {function: count * scale for function, count in _compiles(run).items()}

    def _amounts(self) -> _Amounts:
        amounts: defaultdict[str, dict[str, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
        for op, count in self._shown.items():
            for figure, amount in self._figures[op]:
                amounts[figure][self._rows[op]] += count * amount
            if not op.work and op.activity is not Activity.CONTAINER:
                amounts[_UNCOUNTED_BYTES][self._rows[op]] += count * self.uncounted.tensor_bytes(op)
        if self._run and self._run.is_profile:
            amounts[COMPILES] = self._scaled_compiles(self._run)
        return {_UNCOUNTED_BYTES: {}, COPIED: {}, **amounts}


def compare_work(sides: Sides) -> WorkComparison:
    old, new = _SideWork(sides.old, sides.steps), _SideWork(sides.new, sides.steps)
    pairs: list[tuple[_Bound, _Bound]] = []
    only_before, only_after = dict[str, float](), dict[str, float]()
    for reading in sides.readings:
        # The longer side is cut to the length of the shorter one.
        lengths = old.steps(reading.before), new.steps(reading.after)
        was, now = (Fraction(min(lengths), length) for length in lengths)
        old_least, old_most = old.bounds(was, sides.knows_steps, sides.new)
        new_least, new_most = new.bounds(now, sides.knows_steps, sides.old)
        pairs += (old_least, new_most), (old_most, new_least)
        added = new.uncounted.unmatched(new_most.counts, old.uncounted, old_least.counts)
        only_after |= new.by_row(added)
        only_before |= old.by_row(_gone(old, old_most.counts, new, new_least.counts))

    def change(name: str) -> WorkChange:
        was, now = old.amounts.get(name), new.amounts.get(name)
        before, after = _sum(was), _sum(now)
        if was is None or now is None or before is None or after is None:
            return WorkChange(name, before, after, ())
        changes = sorted((was.get(row, 0) - now[row], row) for row in now)
        grown = (WorkGrowth(row, _number(-less)) for less, row in changes if less < 0)
        others = [(a.totals[name], b.totals[name]) for a, b in pairs if name != _UNCOUNTED_BYTES]
        # An unmatched op can hide any amount of work, so it opens one end of the range.
        if name in (FLOPS, BYTES) and only_before:
            others.append((inf, 0))
        if name in (FLOPS, BYTES) and only_after:
            others.append((0, inf))
        least, most = range_of(before, after, others)
        return WorkChange(name, before, after, tuple(islice(grown, _MOST_NAMED)), least, most)

    figures = [FLOPS, BYTES, EXECUTIONS, COMPILES]
    if old.amounts[COPIED] or new.amounts[COPIED]:
        figures.append(COPIED)
    return WorkComparison(
        changes=tuple(map(change, figures)),
        uncounted=change(_UNCOUNTED_BYTES),
        shows_work=old.shows_work() and new.shows_work(),
        only_before=_largest_first(only_before),
        only_after=_largest_first(only_after),
        has_open_loop=new.has_open_loop(only_after),
    )


def _largest_first(shares: Mapping[str, float]) -> tuple[str, ...]:
    return tuple(sorted(shares, key=lambda row: (-shares[row], row)))


def _gone(
    old: _SideWork, old_counts: Mapping[Op, float], new: _SideWork, new_counts: Mapping[Op, float]
) -> dict[Op, float]:
    """Return BEFORE's unmatched ops, except those whose type has larger tensors in AFTER."""
    was, now = old.uncounted.bytes_by_type(old_counts), new.uncounted.bytes_by_type(new_counts)
    unmatched = old.uncounted.unmatched(old_counts, new.uncounted, new_counts)
    return {op: share for op, share in unmatched.items() if now[op.type] <= was[op.type]}


def _compiles(run: RunTotals) -> dict[str, int]:
    return {function: count.after_warm_up for function, count in run.causes.compiles.items()}


def _of_one_execution(op: Op, is_row: bool) -> Iterator[tuple[str, int]]:
    """Yield (figure, amount) for one execution of an op.

    A device's copy counts by its size. A host's copy has no recorded size, so it counts as an op.
    """
    if op.kind is Kind.COPY and not is_row:
        if (size := op.copied_bytes or 0) > _LARGEST_SCALAR:
            yield COPIED, size
        return
    yield EXECUTIONS, 1
    if op.work:
        yield FLOPS, op.work.flops
        if op.work.bytes is not None:
            yield BYTES, op.work.bytes


def _sum(amounts: dict[str, Fraction] | None) -> float | None:
    return None if amounts is None else _number(sum(amounts.values()))


def _number(value: Fraction | int) -> float:
    """A whole number is an int, so that it prints without ".0"."""
    return int(value) if value.denominator == 1 else float(value)
