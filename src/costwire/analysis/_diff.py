"""What changed between two recordings."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from .. import Error
from ..readers._wording import counted
from ._findings import Gathered
from ._measures import Measures
from ._model import Op, Shapes, micros
from ._reading import Source, gather_sides
from ._result import Result, Row, frozen
from ._sample import Sample, noise
from ._selection import Selection

if TYPE_CHECKING:
    from concurrent.futures import Executor

# How a figure is given in each unit, and the words for more and for less.
_UNITS: dict[str, tuple[Callable[[float], float], tuple[str, str]]] = {
    "us": (micros, ("slower", "faster")),
    "bytes": (round, ("bigger", "smaller")),
}
_NO_SHAPES = Shapes(None, None)
# Drift takes so many ops, each so many clock ticks long, whose median changed by this factor.
_DRIFT_OPS, _DRIFT_TICKS, _DRIFT_RATIO = 10, 5, 1.15

_BY_MEANS = (
    "Most op time is outside the marked steps, as when a loop does not wait for its results. "
    "Times are totals over the number of steps, with no wall time and no measure of noise."
)
_SINGLE_STEPS = (
    "One step against one step cannot tell change from noise, and equal steps can differ "
    "twofold; record several on each side."
)


@frozen
class Change(Row):
    """A figure of the whole step: its median on each side, in `unit`."""

    name: str
    unit: str  # "us" or "bytes"
    before: float | None
    after: float | None
    noise: float | None  # the change that chance would explain; None for single steps
    verdict: str  # slower, faster, bigger, smaller, added, removed, noise or same

    @property
    def growth(self) -> float | None:
        """The change as a share of `before`, such as 0.1 for 10% more."""
        if self.before is None or self.after is None:
            return None
        if not self.before:
            return float("inf") if self.after else 0.0
        return (self.after - self.before) / self.before


@frozen
class OpChange(Row):
    """An op's median time in the steps that it ran in, None where it is absent."""

    name: str
    before_us: float | None
    after_us: float | None
    change_us: float
    noise_us: float | None
    verdict: str
    before_type: str | None
    after_type: str | None
    before_output_bytes: int | None
    after_output_bytes: int | None
    shapes_changed: bool
    before_inputs: tuple[str, ...] | None
    after_inputs: tuple[str, ...] | None
    before_outputs: tuple[str, ...] | None
    after_outputs: tuple[str, ...] | None


@frozen
class Diff(Result):
    before_steps: int
    after_steps: int
    wall: Change | None  # None unless both sides have it
    op_time: Change | None  # of all of `ops`
    allocators: tuple[Change, ...]  # their peaks
    ops: tuple[OpChange, ...]  # largest change first
    notes: tuple[str, ...]

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return OpChange, self.ops


def diff(
    before: Source,
    after: Source,
    *,
    by: str = "op",
    depth: int = 1,
    kind: str | None = None,
    name: str | None = None,
    device: str | None = None,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
) -> Diff:
    """Compare the median step of two recordings. The options are those of `ops`."""
    selection = Selection(by, depth, kind, name, device)
    old, new = gather_sides((before, after), step, tag, Measures, executor)
    return compare(old, new, selection)


def compare(before: Gathered[Any], after: Gathered[Any], selection: Selection) -> Diff:
    both = before.collector.totals, after.collector.totals
    by_means = any(2 * totals.outside_steps > sum(totals.times) for totals in both)
    old, new = _View(before, selection, by_means), _View(after, selection, by_means)
    has_times = bool(old.totals.steps and new.totals.steps)
    if not has_times and not (old.peaks and new.peaks):
        contents = f"{before.content.value} and {after.content.value}"
        raise Error(f"nothing to compare: the {contents} share neither op times nor memory peaks")
    resolution = max(old.totals.resolution, new.totals.resolution)
    walls = old.totals.wall_sample(), new.totals.wall_sample()
    names = {*old.times, *new.times} if has_times else set()
    ops = [_op_change(name, old, new, resolution) for name in names]
    allocators = sorted({*old.peaks, *new.peaks}) if old.peaks and new.peaks else []
    return Diff(
        before_steps=old.totals.steps,
        after_steps=new.totals.steps,
        wall=_change("wall", "us", *walls, resolution) if all(walls) and not by_means else None,
        op_time=_change("op", "us", old.total, new.total, resolution)
        if has_times and (old.total or new.total)
        else None,
        allocators=tuple(
            _change(name, "bytes", old.peaks.get(name), new.peaks.get(name), 0)
            for name in allocators
        ),
        ops=tuple(sorted(ops, key=lambda row: (-abs(row.change_us), row.name))),
        notes=tuple(_notes(old, new, has_times, by_means)),
    )


class _View:
    """One side, as a selection sees it."""

    def __init__(self, found: Gathered[Any], selection: Selection, by_means: bool) -> None:
        side, self.content = found.collector, found.content
        self.totals = totals = side.totals
        chosen, filter_notes = selection.chosen(totals.ops)
        self.kinds, kind_notes = selection.kinds(chosen, totals.wall is not None)
        self.notes = [*found.notes, *filter_notes, *kind_notes, *totals.notes()]
        # An op keeps its row when an optimizer changes its type.
        rows: dict[Op, str] = {op: selection.group(op)[0] for op in chosen if op.kind in self.kinds}
        samples = totals.means if by_means else totals.samples
        self.times = samples(rows.get)
        if totals.outside_steps:  # an op that ran only there has not been removed
            self.times = {**totals.means(rows.get), **self.times}
        self.total = samples(lambda op: op in rows or None).get(True)
        self.peaks = {name: Sample(peaks.items) for name, peaks in side.memory.peaks.items()}
        typed = [(name, selection.group(op)[1]) for op, name in rows.items()]
        self.types = dict(sorted((name, op_type) for name, op_type in typed if op_type))
        self.shapes: dict[str, Shapes] = {}
        self.output_bytes: dict[str, int] = {}
        if selection.by == "op":
            self.shapes = side.shapes
            for (name, _), used in side.memory.footprints.items():
                if used.output is not None:
                    self.output_bytes[name] = max(self.output_bytes.get(name, 0), used.output)


def _judged(
    before: Sample | None, after: Sample | None, resolution: float, words: tuple[str, str]
) -> tuple[float | None, str]:
    """Return the noise and the verdict."""
    if before is None or after is None:
        return None, "added" if before is None else "removed"
    chance, change = noise(before, after, resolution), after.median - before.median
    if not change:
        return chance, "same"
    return chance, "noise" if chance is not None and abs(change) <= chance else words[change < 0]


def _change(
    name: str, unit: str, before: Sample | None, after: Sample | None, resolution: int
) -> Change:
    in_unit, words = _UNITS[unit]
    chance, verdict = _judged(before, after, resolution, words)
    was, now = (in_unit(side.median) if side else None for side in (before, after))
    return Change(name, unit, was, now, None if chance is None else in_unit(chance), verdict)


def _op_change(name: str, old: _View, new: _View, resolution: int) -> OpChange:
    before, after = old.times.get(name), new.times.get(name)
    time = _change(name, "us", before, after, resolution)
    was, now = old.shapes.get(name, _NO_SHAPES), new.shapes.get(name, _NO_SHAPES)
    return OpChange(
        name=name,
        before_us=time.before,
        after_us=time.after,
        change_us=micros((after.median if after else 0) - (before.median if before else 0)),
        noise_us=time.noise,
        verdict=time.verdict,
        before_type=old.types.get(name),
        after_type=new.types.get(name),
        before_output_bytes=old.output_bytes.get(name),
        after_output_bytes=new.output_bytes.get(name),
        shapes_changed=any(map(shapes_differ, was, now)),
        before_inputs=was.inputs,
        after_inputs=now.inputs,
        before_outputs=was.outputs,
        after_outputs=now.outputs,
    )


def shapes_differ(before: tuple[str, ...] | None, after: tuple[str, ...] | None) -> bool:
    """What one side does not record is no change."""
    if before is None or after is None:
        return False
    return len(before) != len(after) or any(
        a != b and "?" not in (a, b) for a, b in zip(before, after)
    )


def _drift(old: _View, new: _View) -> float | None:
    """The median change of ops with the same shapes, if large. No spread in a run shows this."""
    shortest = _DRIFT_TICKS * max(old.totals.resolution, new.totals.resolution)
    ratios = Sample(
        new.times[name].median / sample.median
        for name, sample in old.times.items()
        if name in new.times and min(sample.median, new.times[name].median) >= shortest
        if old.shapes.get(name) == new.shapes.get(name)
    )
    if ratios.size < _DRIFT_OPS or 1 / _DRIFT_RATIO < ratios.median < _DRIFT_RATIO:
        return None
    return ratios.median - 1


def _notes(old: _View, new: _View, has_times: bool, by_means: bool) -> Iterable[str]:
    if not has_times:
        yield "Only memory peaks are compared, as op times are not recorded on both sides."
    elif by_means:
        yield _BY_MEANS
    elif old.totals.steps == new.totals.steps == 1:
        yield _SINGLE_STEPS
    elif (fewest := min(old.totals.steps, new.totals.steps)) < 5:
        yield f"With {counted(fewest, 'step')} on a side, only large changes stand out from noise."
    if has_times and (drift := _drift(old, new)):
        yield f"Ops typically changed by {drift:+.0%}, as on another or a busier machine."
    if old.content is not new.content:
        yield f"The {old.content.value} and the {new.content.value} measure in different ways."
    if has_times and old.kinds and new.kinds and old.kinds != new.kinds:
        was, now = (" and ".join(kind.value for kind in side.kinds) for side in (old, new))
        yield f"This compares {was} time before with {now} time after."
    if bool(old.peaks) != bool(new.peaks):
        yield "Only one side records memory peaks."
    yield from (note for note in old.notes if note in new.notes)
    yield from (f"Before: {note}" for note in old.notes if note not in new.notes)
    yield from (f"After: {note}" for note in new.notes if note not in old.notes)
