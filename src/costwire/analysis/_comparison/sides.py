"""The two sides of a comparison: which runs count, which ops match, and what a step is.

If one side does more than the other, either it is a longer recording or each step does more. If
both recordings have step annotations (*marks*), each annotation is one step. Without marks, the
sides are equally long if a function recurs all through both, equally often. If none does, several
ways to count steps remain possible, and each is called a *reading*.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from fractions import Fraction
from itertools import product
from typing import NamedTuple

from ..._collect.precedence import Collected
from ..._errors import quoted
from ..._notes import Note, counted, with_counts
from ..._trace.model import MARK_KIND, REPEATS
from ..._trace.ops import Kind, Op
from ..._trace.vocabulary.activities import Activity
from ..._trace.vocabulary.ops import copies_to_a_device
from ..._trace.vocabulary.scopes import NUMBERING
from .._common.selection import Selection
from .._memory_totals import MemoryTotals
from .runs import EACH_STEP, WHOLE, RunTotals, SideRuns

_MOST_VARIATION = 2  # the factor by which runs of one program can differ in ops per step

NewNames = dict[str, str]
_Origins = dict[str, frozenset[str]]  # for each name, the framework's ops that it was made from


class StepReading(NamedTuple):
    """The unit that counts as one step on each side."""

    before: str
    after: str


def readings_of(old: Sequence[RunTotals], new: Sequence[RunTotals]) -> list[StepReading]:
    """Return the reading to show, and then any that make AFTER's step shortest and longest."""
    if old[0].lacks_steps:  # BEFORE has no steps, so extra calls count as extra work
        return [StepReading(WHOLE, WHOLE)]
    runs = [*old, *new]
    has_marks = all(run.calls.has_marks for run in runs)
    before, after = units_of(old, has_marks), units_of(new, has_marks)
    if shared := [unit for unit in before if unit in after]:
        readings = [StepReading(unit, unit) for unit in shared]
    else:  # the units were renamed, so any pair of them may be the step
        pairs = product(before or [EACH_STEP], after or [EACH_STEP])
        readings = [StepReading(*pair) for pair in pairs]
    for reading in readings:
        if _shows_equal_lengths(reading, old, new):
            return [reading]

    def scale(reading: StepReading) -> Fraction:
        return Fraction(old[0].count(reading.before), new[0].count(reading.after))

    if not has_marks:
        readings.append(StepReading(WHOLE, WHOLE))
    others = {scale(r): r for r in (min(readings, key=scale), max(readings, key=scale))}
    others.pop(scale(readings[0]), None)
    return [readings[0], *others.values()]


def units_of(runs: Sequence[RunTotals], are_marks: bool) -> list[str]:
    """List the kinds of mark, or else the functions, that every run repeats, likeliest first."""
    calls = runs[0].calls
    candidates = {name for run in runs for name in run.calls.candidates}
    names = [name for name in candidates if name.startswith(MARK_KIND) == are_marks]
    least = {name: min(run.calls.counts.get(name, 0) for run in runs) for name in names}
    units = [n for n in names if least[n] >= REPEATS or (least[n] and n == calls.main)]
    return sorted(units, key=lambda name: (name != calls.main, -least[name], name))


def _shows_equal_lengths(
    reading: StepReading, old: Sequence[RunTotals], new: Sequence[RunTotals]
) -> bool:
    units = [(run, reading.before) for run in old] + [(run, reading.after) for run in new]
    if not all(unit in run.calls.recurring for run, unit in units):
        return False
    # A call in every fifth step occurs three times both in 15 steps and in 19. Such recordings
    # differ only in what lies outside the first and the last call, and are not equally long.
    between = {run.calls.recurring[unit][0] for run, unit in units}
    outside = {run.calls.recurring[unit][1] for run, unit in units}
    only_ends_differ = len(between) == 1 and len(outside) > 1
    return len({run.count(unit) for run, unit in units}) == 1 and not only_ends_differ


class OpFigures(NamedTuple):
    """An op's time and number of calls, scaled to as many steps as BEFORE has."""

    time: float = 0
    calls: float = 0


class Side:
    """BEFORE or AFTER: its runs, and the row of the comparison that each op belongs to."""

    def __init__(self, collected: Collected, selection: Selection, new_names: NewNames) -> None:
        self.content, self.memory = collected.content, collected[MemoryTotals]
        self.selection, self.new_names = selection, new_names
        side_runs = collected[SideRuns]
        self.runs, self.run_count = side_runs.finish()
        self.steps, self.planned = side_runs.steps, side_runs.planned
        self.programs, self.open_loops = side_runs.programs, side_runs.open_loops
        self.unit, self.wanted_steps = WHOLE, 1  # `both_sides` sets them

        # Filters apply to the names that the comparison shows, and not to the recorded ones.
        shown = {op: self._renamed(op) for op in _ops(collected)}
        _, filter_notes = selection.chosen(shown.values())
        chosen = [op for op, renamed in shown.items() if selection.has_op(renamed)]
        self.kinds, kind_notes = selection.kinds(chosen, self.run.times.wall is not None)
        self.rows = self._rows_of(op for op in chosen if op.kind in self.kinds)
        # Copies to a device count as work, although their kind of time is not compared.
        self.copies = {
            op: op.name for op in chosen if _is_copy_to_a_device(op) and not selection.kind
        }
        self.notes = [
            *collected.notes,
            *with_counts(side_runs.notes),
            *(note for note in self.memory.notes() if note.is_loss),
            *filter_notes,
            *kind_notes,
            *selection.grouping_notes(self.rows),
        ]

    def _rows_of(self, ops: Iterable[Op]) -> dict[Op, str]:
        # The type is no part of a row's key, as an optimizer can change it. A family is found from
        # the recorded name.
        group, is_by_family = self.selection.group, self.selection.by == "family"
        return {op: group(op if is_by_family else self._renamed(op))[0] for op in ops}

    def _renamed(self, op: Op) -> Op:
        return op._replace(name=self.new_names[op.name]) if op.name in self.new_names else op

    def regrouped(self, by: str) -> Side:
        other = copy(self)
        other.selection = self.selection.regrouped(by)
        other.rows = other._rows_of(self.rows)
        return other

    def count_by(self, unit: str) -> None:
        """Count each `unit` as one step, and sort the runs by their time per step."""
        time = self.whole().op_time if self.selection.has_filters else RunTotals.time
        self.unit = unit
        if len(self.runs) == self.run_count and unit != WHOLE and not self.run.calls.has_marks:
            self.steps = sum(run.count(unit) for run in self.runs)
        self.runs.sort(key=lambda run: time(run) / run.count(unit))

    def whole(self) -> Side:
        """The same side, with figures that are not scaled."""
        other = copy(self)
        other.unit, other.wanted_steps = WHOLE, 1
        return other

    @property
    def run(self) -> RunTotals:
        """The fastest run, which is the one that a busy machine disturbed the least."""
        return self.runs[0] if self.runs else RunTotals()

    def scale(self, run: RunTotals) -> Fraction:
        """Return the factor that scales a run's steps to `wanted_steps`."""
        return Fraction(self.wanted_steps, run.count(self.unit))

    def figures_by_op(self, run: RunTotals) -> Iterator[tuple[Op, OpFigures]]:
        scale = float(self.scale(run))
        for op, sums in run.times.ops.items():
            if op in self.rows:
                count, outside = sums.executions, sums.executions_outside
                if self.selection.by == "kernel":
                    count, outside = sums.events, sums.events_outside
                time = sums.time_outside + (sums.time - sums.time_outside) * scale
                yield op, OpFigures(time, outside + (count - outside) * scale)

    def op_figures(self, run: RunTotals) -> dict[str, OpFigures]:
        """Add up a run's figures by row."""
        figures: dict[str, OpFigures] = {}
        for op, added in self.figures_by_op(run):
            known = figures.get(self.rows[op], OpFigures())
            figures[self.rows[op]] = OpFigures(known.time + added.time, known.calls + added.calls)
        return figures

    def op_time(self, run: RunTotals) -> float:
        return sum(figures.time for figures in self.op_figures(run).values())

    def repeats_one_program(self) -> bool:
        """Tell whether the runs are alike enough to be of the same program."""
        counts = [sum(r.executions.in_steps().values()) / r.count(self.unit) for r in self.runs]
        inferred = [run for run in self.runs if run.calls.main and not run.calls.has_marks]
        shares_a_function = not inferred or units_of(inferred, are_marks=False)
        is_alike = bool(shares_a_function) and len({run.lacks_steps for run in self.runs}) < 2
        return is_alike and max(counts, default=0) <= _MOST_VARIATION * min(counts, default=0)


class Sides(NamedTuple):
    old: Side
    new: Side
    steps: int  # both sides are scaled to this many steps
    readings: list[StepReading]  # the figures use the first, and the others give their ranges

    @property
    def knows_steps(self) -> bool:
        """Tell whether the recordings settle what a step is."""
        return len(self.readings) == 1

    @property
    def _have_marks(self) -> bool:
        return self.old.run.calls.has_marks and self.new.run.calls.has_marks

    @property
    def doubt(self) -> str:
        """Say why the number of steps is uncertain and how to settle it, or return ""."""
        if self.knows_steps:
            return ""
        old, new = self.old.run, self.new.run
        uneven = next(r for r in self.readings if old.count(r.before) != new.count(r.after))
        was, now = _steps_of(old, uneven.before), _steps_of(new, uneven.after)
        advice = "Name the mark of a step with"
        if not self._have_marks:
            advice = "Mark the steps on both sides, or name their function with"
        return (
            f"BEFORE has {was} and AFTER has {now}, which may be another number of steps or "
            f"another amount in each. {advice} --step-function."
        )

    def notes(self) -> Iterator[Note]:
        if not self._have_marks and self.old.unit != WHOLE:
            steps = _steps_of(self.old.run, self.old.unit)
            how = "The figures assume that the steps are"
            if self.knows_steps:
                how = "The sides are equally long, so they are compared whole. "
                how += "The figures are divided by"
            yield Note(f"No marks give the steps of both sides. {how} the {steps} in BEFORE.")

    def regrouped(self, by: str) -> Sides:
        return self._replace(old=self.old.regrouped(by), new=self.new.regrouped(by))

    def differences(self) -> Iterator[str]:
        """Yield a sentence for each way in which the sides measure different things."""
        old, new = self.old, self.new
        for name, side in (("Before", old), ("After", new)):
            if not side.repeats_one_program():
                yield f"{name}: The runs are of different programs. Compare each on its own."
        if old.content is not new.content:
            yield f"The {old.content.value} and the {new.content.value} measure in different ways."
        elif not old.runs or not new.runs:
            return
        elif old.run.causes.lacks_work != new.run.causes.lacks_work:
            yield f"The ops or the device are not recorded {_which(old.run.causes.lacks_work)}."
        elif old.kinds and new.kinds and not set(old.kinds) & set(new.kinds):
            was, now = (" and ".join(kind.value for kind in side.kinds) for side in (old, new))
            yield f"This compares {was} time before with {now} time after."
        elif old.run.has_ends != new.run.has_ends:
            yield f"Only a part of the recording is there {_which(new.run.has_ends)}."
        elif old.run.lacks_steps != new.run.lacks_steps and (
            new.run.lacks_steps or new.run.calls.has_marks
        ):
            was, now = _step_of(old.run), _step_of(new.run)
            yield f"A step is {was} before, and {now} after. Mark the steps on both sides."


def both_sides(before: Collected, after: Collected, selection: Selection) -> Sides:
    new_names = names_for_both(before, after)
    old, new = (Side(side, selection, names) for side, names in zip((before, after), new_names))
    readings = (
        readings_of(old.runs, new.runs) if old.runs and new.runs else [StepReading(WHOLE, WHOLE)]
    )
    old.count_by(readings[0].before)
    new.count_by(readings[0].after)
    old.wanted_steps = new.wanted_steps = old.run.count(old.unit)
    return Sides(old, new, old.wanted_steps, readings)


def names_for_both(before: Collected, after: Collected) -> tuple[NewNames, NewNames]:
    """For each side, give new names to the compiled ops that the other side names differently.

    An op's name includes its program only if its recording needs that to tell ops apart. So one
    more program, or a recompile, turns `fusion` into `jit_f/fusion` or `jit_f(7)/fusion`. XLA also
    numbers its ops anew in each program, so `fusion.8` can be another op on each side.
    """
    old_ops, new_ops = list(_ops(before)), list(_ops(after))
    old_names, new_names = _with_shared_programs(old_ops, new_ops)
    renumbered = _renumbered(_origins(old_ops, old_names), _origins(new_ops, new_names))
    for name in {op.name for op in old_ops}:
        if final := renumbered.get(old_names.get(name, name)):
            old_names[name] = final
    return old_names, new_names


def _ops(side: Collected) -> Iterator[Op]:
    yield from (*side[SideRuns].planned.planned_runs, *side[SideRuns].open_loops)
    yield from (op for run in side[SideRuns].finish()[0] for op in run.times.ops)


def _is_copy_to_a_device(op: Op) -> bool:
    is_copy = op.activity is Activity.HOST_COPY or (op.kind is Kind.COPY and op.copied_bytes)
    return bool(is_copy) and copies_to_a_device(op.type or op.name)


def _which(is_before: bool) -> str:
    return "before" if is_before else "after"


def _step_of(run: RunTotals) -> str:
    if run.lacks_steps:
        return "the whole recording"
    return "what a mark covers" if run.calls.has_marks else f"a call of {quoted(run.calls.main)}"


def _steps_of(run: RunTotals, unit: str) -> str:
    if unit == EACH_STEP:
        return counted(run.steps, "step")
    noun = "mark" if unit.startswith(MARK_KIND) else "call"
    return f"{counted(run.count(unit), noun)} of {quoted(unit.removeprefix(MARK_KIND))}"


def _with_shared_programs(before: Iterable[Op], after: Iterable[Op]) -> tuple[NewNames, NewNames]:
    """Put the program in an op's name on both sides or on neither."""
    new_names: tuple[NewNames, NewNames] = ({}, {})
    old_namesakes, new_namesakes = _namesakes(before), _namesakes(after)
    for name in sorted(old_namesakes.keys() & new_namesakes.keys()):
        old, new = old_namesakes[name], new_namesakes[name]
        if old.keys() == new.keys():
            continue
        needs_program = len({*old.values(), *new.values()}) > 1
        for programs, renamed in zip((old, new), new_names):
            for full_name, program in programs.items():
                shared = f"{program}/{name}" if needs_program else name
                if shared != full_name:
                    renamed[full_name] = shared
    return new_names


def _namesakes(ops: Iterable[Op]) -> dict[str, dict[str, str]]:
    """Map each name within a program to the full name and the program of every op that has it."""
    found: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for op in ops:
        if op.program_and_name:
            program, name = op.program_and_name
            found[name][op.name] = program
    return found


def _origins(ops: Iterable[Op], names: NewNames) -> _Origins:
    found: _Origins = defaultdict(frozenset)
    for op in ops:
        found[names.get(op.name, op.name)] |= {op.made_from} if op.made_from else set()
    return dict(found)


def _renumbered(old: _Origins, new: _Origins) -> NewNames:
    """Give BEFORE's ops the names that they have in AFTER."""
    old_copies, new_copies = _numbered_copies(old), _numbered_copies(new)
    renamed: NewNames = {}
    for key, names in old_copies.items():
        if len(names) == len(new_copies.get(key, ())):
            renamed.update(zip(names, new_copies[key]))
    taken = set(renamed.values())
    for name in (old.keys() & new.keys()) - renamed.keys():
        # Keep apart different ops of one name. Ignore scopes, as the user may have renamed one.
        was, now = ({origin.rpartition("/")[2] for origin in side[name]} for side in (old, new))
        if name in taken or (was and now and not was & now):
            renamed[name] = f"{name} (before)"
    return {name: shared for name, shared in renamed.items() if shared != name}


def _numbered_copies(origins: _Origins) -> dict[tuple[str, frozenset[str]], list[str]]:
    """Group the names that have the same origins and differ only in numbers, in XLA's order."""
    found = defaultdict(list)
    for name in sorted(origins, key=lambda name: (len(name), name)):
        if origins[name]:
            found[NUMBERING.sub("", name), origins[name]].append(name)
    return found
