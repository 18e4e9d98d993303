"""How much work each side does. Unlike time, that is the same on an idle and a busy machine."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterator, Mapping
from fractions import Fraction
from itertools import islice
from math import inf
from typing import NamedTuple, Union

from ..._trace.model import Activity, Kind, Op, Purpose
from .._result import Row, frozen
from .changes import growth, range_of
from .executions import whole_occasions
from .runs import Run
from .sides import Side, Sides
from .uncounted import REAL_SHARE, UncountedOps

FLOPS, BYTES, EXECUTIONS, COMPILES = "flops", "bytes_accessed", "executions", "compiles"
COPIED, UNCOUNTED = "copied_bytes", "uncounted_bytes"

_MOST_NAMED, _LEAST_SHARE_OF_LARGEST = 5, 0.1
_LARGEST_SCALAR = 16  # bytes. Passing one more number to a function is no more traffic

_Counts = Mapping[Op, Union[Fraction, int]]  # of executions
_Amounts = dict[str, dict[str, Fraction]]  # for each figure that is recorded, by row


@frozen
class WorkGrowth(Row):
    name: str  # of a row, or of a function that is compiled
    change: float


@frozen
class WorkChange(Row):
    """An amount for each step, or the number of compiles. None is not recorded."""

    name: str
    before: float | None
    after: float | None
    grown: tuple[WorkGrowth, ...]  # the few that grew the most
    least: float | None = None  # the range of `after` that the recordings allow
    most: float | None = None  # None if they set no limit

    @property
    def growth(self) -> float | None:
        """The change as a share of `before`, such as 0.1 for 10% more."""
        return growth(self.before, self.after)


class WorkComparison(NamedTuple):
    changes: tuple[WorkChange, ...] = ()
    uncounted: WorkChange | None = None  # the size of the tensors of the ops without a count
    shows_work: bool = False  # false if most op time is in ops of which only the time is known
    # The rows that cannot be counted, and that the other side does not cancel out.
    only_before: tuple[str, ...] = ()
    only_after: tuple[str, ...] = ()
    has_open_loop: bool = False  # AFTER records a loop of unknown length as one op


class _Bound(NamedTuple):
    """The least or the most that a side does in some number of steps."""

    counts: dict[Op, float]
    totals: Mapping[str, float]


class _SideWork:
    def __init__(self, side: Side, steps: int) -> None:
        self._side, self._rows = side, {**side.rows, **side.copies}
        self._figures = {op: list(_of_one_execution(op, op in side.rows)) for op in self._rows}
        self._run: Run | None = None
        counts: _Counts = {**side.planned.planned_runs, **side.open_loops}
        if side.runs:  # A choice by time would let the machine's speed in.
            choices = ((run, self._counts(run, steps)) for run in side.runs)
            self._run, counts = max(choices, key=lambda choice: self._size(*choice))
        self._shown = {op: count for op, count in counts.items() if op in self._rows}
        times = self._run.times if self._run else side.planned
        arguments = sum(plan.sizes.get(Purpose.ARGUMENT, 0) for plan in side.memory.plans())
        self.uncounted = UncountedOps(times, self._rows, self._shown, arguments)
        self.amounts = self._amounts()

    def shows_work(self) -> bool:
        left_out = self._run.executions.left_out if self._run else ()
        return self.uncounted.shapeless_share(left_out) <= 0.5

    def steps(self, unit: str) -> int:
        return self._run.count(unit) if self._run else 1

    def bounds(self, share: Fraction, knows_steps: bool, other: Side) -> tuple[_Bound, _Bound]:
        """The least and the most in a share of the recording."""
        if not self._run:
            return self._bound(self._without_surplus(other)), self._bound(self._shown)
        ranges = list(self._run.executions.in_a_part(share, knows_steps))
        fewest, most = whole_occasions(sum(_compiles(self._run).values()), share)
        return (
            self._bound({op: count for op, count, _ in ranges}, fewest),
            self._bound({op: count for op, _, count in ranges}, most),
        )

    def by_row(self, shares: Mapping[Op, float]) -> dict[str, float]:
        """The largest rows, or none unless the ops have a real share of the op time together."""
        rows = defaultdict[str, float](float)
        for op, share in shares.items():
            rows[self._rows[op]] += share
        if sum(rows.values()) < REAL_SHARE:
            return {}
        least = _LEAST_SHARE_OF_LARGEST * max(rows.values())
        return {row: share for row, share in rows.items() if share >= least}

    def has_open_loop(self, rows: Container[str]) -> bool:
        ops = (op for op, row in self._rows.items() if row in rows)
        return any(op.signature and op.signature.depends_on_data for op in ops)

    def _without_surplus(self, other: Side) -> _Counts:
        """A folder can still hold the programs of an older dump, under the same names."""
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

    def _counts(self, run: Run, steps: int) -> _Counts:
        scale, outside = self._side.scale(run), run.executions.outside
        in_steps = run.executions.in_steps()
        return {op: (in_steps[op] * scale + outside[op]) / steps for op in {*in_steps, *outside}}

    def _size(self, run: Run, counts: _Counts) -> list[float]:
        totals = self._bound(counts, float(sum(self._scaled_compiles(run).values()))).totals
        return [totals[figure] for figure in (COMPILES, FLOPS, BYTES, EXECUTIONS)]

    def _scaled_compiles(self, run: Run) -> dict[str, Fraction]:
        """A shorter recording is not scaled up, as a function may be compiled only once."""
        scale = min(self._side.scale(run), Fraction(1))
        return {function: count * scale for function, count in _compiles(run).items()}

    def _amounts(self) -> _Amounts:
        amounts: defaultdict[str, dict[str, Fraction]] = defaultdict(lambda: defaultdict(Fraction))
        for op, count in self._shown.items():
            for figure, amount in self._figures[op]:
                amounts[figure][self._rows[op]] += count * amount
            if not op.work and op.activity is not Activity.CONTAINER:
                amounts[UNCOUNTED][self._rows[op]] += count * self.uncounted.tensor_bytes(op)
        if self._run and self._run.is_profile:
            amounts[COMPILES] = self._scaled_compiles(self._run)
        return {UNCOUNTED: {}, COPIED: {}, **amounts}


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
        others = [(a.totals[name], b.totals[name]) for a, b in pairs if name != UNCOUNTED]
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
        uncounted=change(UNCOUNTED),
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
    """An op is not gone if AFTER has its type on larger tensors."""
    was, now = old.uncounted.bytes_by_type(old_counts), new.uncounted.bytes_by_type(new_counts)
    unmatched = old.uncounted.unmatched(old_counts, new.uncounted, new_counts)
    return {op: share for op, share in unmatched.items() if now[op.type] <= was[op.type]}


def _compiles(run: Run) -> dict[str, int]:
    return {function: count.after_warm_up for function, count in run.causes.compiles.items()}


def _of_one_execution(op: Op, is_row: bool) -> Iterator[tuple[str, int]]:
    """A copy on a device counts by its size. One on a host has no size, so it counts as an op."""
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
