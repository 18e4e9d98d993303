"""`diff`: what changed between two recordings. `_comparison` works out each figure."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from statistics import median
from typing import TYPE_CHECKING

from .. import Error
from .._collect.collect import AnalysisInputs
from .._collect.precedence import Collected
from .._notes import Note, counted, warnings_first
from .._trace.model import micros
from .._trace.requirements import COMPARISON
from ._causes.slow_steps import TIMES_THE_MEDIAN
from ._causes.totals import CauseTotals
from ._causes.workers import Cause
from ._common.selection import Selection
from ._comparison.changes import CauseChange, Change, Diff, OpChange, PartChange, WorkChange
from ._comparison.gate import Thresholds, judge
from ._comparison.op_rows import op_changes, slowed_alike, telling_grouping
from ._comparison.peaks import allocator_peaks, planned_peaks
from ._comparison.reading import collect_sides
from ._comparison.sides import Side, Sides, both_sides
from ._comparison.times import (
    WallTime,
    op_time_change,
    subject_that_grew,
    wall_of,
    wall_time_change,
)
from ._comparison.work import FLOPS, WorkComparison, compare_work
from ._memory_totals import MemoryTotals
from ._roofline.rates import notes_on_unknown_parts

if TYPE_CHECKING:
    from concurrent.futures import Executor

_SAME_WORK = 0.01  # work that differs by no more than this share is unchanged
_LEAST_DRIFT = 0.05  # the growth in op time from which the machine may be blamed

_SINGLE_STEPS = Note(
    "One step against one step cannot tell change from noise, and equal steps can differ "
    "twofold; record several on each side."
)
_MACHINE = Note(
    "The work is unchanged and the ops slowed alike, so the machine is the likely cause."
)
_MACHINE_OR_SIZES = Note(
    "The ops slowed alike. Their sizes are not recorded, so the cause can be a busier machine or "
    "larger inputs."
)
_WARM_UP = Note(
    "Only AFTER has a warm-up, whose first step is slow even without its compiling. Record both "
    "sides after a few steps."
)
_HINTS = _MACHINE, _MACHINE_OR_SIZES, _WARM_UP  # a failure repeats these


def diff(
    before: AnalysisInputs,
    after: AnalysisInputs,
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
    fail_work_above: str | None = None,
    fail_above: str | None = None,
    fail_memory_above: str | None = None,
) -> Diff:
    """Compare the time, work and memory of two recordings.

    The last three options are thresholds, such as "2%", which set the result's `gate`. The others
    are those of `ops`.
    """
    selection = Selection(by, depth, kind, name, device)
    thresholds = Thresholds.of(fail_work_above, fail_above, fail_memory_above)
    requirements = selection.added_to(COMPARISON).with_steps_of(step_function)
    old, new = collect_sides(before, after, requirements, [MemoryTotals], step, tag, executor)
    return compare(old, new, selection, thresholds)


def compare(
    before: Collected, after: Collected, selection: Selection, thresholds: Thresholds
) -> Diff:
    sides = both_sides(before, after, selection)
    old, new, steps = sides.old, sides.new, sides.steps
    has_times = bool(old.runs and new.runs)
    has_work = has_times or bool(old.planned.planned_runs and new.planned.planned_runs)
    allocators = tuple(allocator_peaks(old.memory, new.memory))
    programs = tuple(planned_peaks(old.memory, new.memory))
    if not (has_work or allocators or programs):
        contents = f"{before.content.value} and {after.content.value}"
        raise Error(f"nothing to compare: the {contents} share neither op times nor memory peaks")
    ops = op_changes(sides) if has_times else ()
    grouping = telling_grouping(sides) if ops else None
    groups = op_changes(sides.regrouped(grouping)) if grouping else ()
    op_time = op_time_change(sides) if ops else None
    work = compare_work(sides) if has_work else WorkComparison()
    wall = None
    breakdown: tuple[CauseChange, ...] = ()
    parts: tuple[PartChange, ...] = ()
    if old.run.causes.steps and new.run.causes.steps:
        walls = wall_of(old, old.run), wall_of(new, new.run)
        wall, parts = wall_time_change(sides), tuple(_parts(*walls, steps))
        if old.run.causes.lacks_work == new.run.causes.lacks_work:
            breakdown = _breakdown(sides, *walls, groups, ops)
    machine = list(_machine_notes(op_time, ops, work.changes, breakdown))
    differences = [Note(text) for text in sides.differences()]
    notes = [*differences, *machine, *sides.notes(), *_notes(sides), *_notes_of_sides(old, new)]
    result = Diff(
        before_steps=old.steps,
        after_steps=new.steps,
        wall=wall,
        op_time=op_time,
        allocators=allocators,
        ops=ops,
        notes=tuple(warnings_first(dict.fromkeys(notes))),
        breakdown=breakdown,
        parts=parts,
        work=work.changes,
        uncounted_work=work.uncounted,
        shows_work=work.shows_work,
        steps=steps,
        before_runs=old.run_count,
        after_runs=new.run_count,
        machine_is_likely_cause=_MACHINE in machine,
        obstacles=tuple(dict.fromkeys(n for n in notes if n.is_loss) or differences),
        programs=programs,
        grouping=grouping,
        groups=groups,
    )
    if thresholds == Thresholds():
        return result
    gate, reasons = judge(result, thresholds, sides, work, [n for n in _HINTS if n in notes])
    return replace(result, gate=gate, reasons=reasons)


def _per_step(before: float, after: float, steps: int) -> tuple[float, float, float]:
    return micros(before / steps), micros(after / steps), micros((after - before) / steps)


def _parts(before: WallTime, after: WallTime, steps: int) -> Iterator[PartChange]:
    for part in before.parts:
        yield PartChange(part, *_per_step(before.of_part(part), after.of_part(part), steps))


def _breakdown(
    sides: Sides, before: WallTime, after: WallTime, *tables: Sequence[OpChange]
) -> tuple[CauseChange, ...]:
    rows = []
    for cause in Cause:
        was, now = before.of_cause(cause), after.of_cause(cause)
        subject = subject_that_grew(sides, cause, now - was, *tables)
        rows.append(CauseChange(cause.value, *_per_step(was, now, sides.steps), subject))
    return tuple(sorted(rows, key=lambda row: -abs(row.change_us)))


def _machine_notes(
    op_time: Change | None,
    ops: Sequence[OpChange],
    work: Sequence[WorkChange],
    breakdown: Sequence[CauseChange],
) -> Iterator[Note]:
    """Blame the machine if the ops slowed alike while their work stayed the same."""
    is_slower = op_time and op_time.verdict == "slower" and (op_time.growth or 0) >= _LEAST_DRIFT
    is_same_work = all(abs(row.growth or 0) <= _SAME_WORK for row in work)
    of_ops = sum(row.change_us for row in breakdown if row.cause in (Cause.COMPUTE, Cause.DISPATCH))
    is_in_ops = 2 * of_ops >= sum(row.change_us for row in breakdown) >= 0
    if is_slower and is_same_work and is_in_ops and slowed_alike(ops):
        has_sizes = any(row.name == FLOPS and row.growth is not None for row in work)
        yield _MACHINE if has_sizes else _MACHINE_OR_SIZES


def _notes(sides: Sides) -> Iterator[Note]:
    old, new = sides.old, sides.new
    if old.planned.planned_runs and new.planned.planned_runs:
        yield Note("These programs are only compiled, so their work is that of one run of each.")
    elif not old.runs or not new.runs:
        yield Note("Only memory peaks are compared, as op times are not recorded on both sides.")
    elif old.steps == new.steps == 1:
        yield _SINGLE_STEPS
    elif old.run_count == 1 and 1 < old.steps < 5:
        yield Note(
            f"With {counted(old.steps, 'step')} before, only large changes stand out from noise."
        )
    if new.run.causes.warm_up and not old.run.causes.warm_up and _starts_slowly(new.run.causes):
        yield _WARM_UP
    for name, side in ("Before", old), ("After", new):
        yield from (note.with_prefix(name) for note in notes_on_unknown_parts(side.rows))
        times = {op: sums.time for op, sums in side.run.times.ops.items() if op in side.rows}
        known = sum(time for op, time in times.items() if op.has_all_flops)
        if 0 < 2 * known < (whole := sum(times.values())):
            yield Note(
                f"{name}: FLOPs and bytes are known for only {known / whole:.0%} of the op time."
            )
        yield from (note.with_prefix(name) for note in side.memory.notes_on_spaces())
    if bool(old.memory.peaks) != bool(new.memory.peaks):
        yield Note("Only one side records memory peaks.")


def _starts_slowly(totals: CauseTotals) -> bool:
    """Tell whether the first step is slow even without the time that it spends compiling."""
    compiling = list(Cause).index(Cause.COMPILE)
    first, *others = (sum(step.times) - step.times[compiling] for step in totals.first_steps)
    return bool(others) and first >= TIMES_THE_MEDIAN * median(others)


def _notes_of_sides(old: Side, new: Side) -> Iterator[Note]:
    yield from (note for note in old.notes if note in new.notes)
    yield from (note.with_prefix("Before") for note in old.notes if note not in new.notes)
    yield from (note.with_prefix("After") for note in new.notes if note not in old.notes)
