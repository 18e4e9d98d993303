"""The change in each op's time, split into a change of speed and a change in its calls."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Sequence
from functools import cached_property
from itertools import accumulate

from ..._trace.model import micros
from ..._trace.ops import UNKNOWN_TENSOR, Shapes
from .._common.selection import leaders
from .changes import OpChange, noise_of_row
from .sides import OpFigures, Side, Sides

_LEAST_CHANGE_IN_CALLS = 0.05  # a few calls can be cut off where a recording starts or stops
_FEWEST_GROUPED = 20  # fewer ops fit on a screen, so they need no grouping
_LARGE_OPS_SHARE, _FEWEST_LARGE_OPS = 0.9, 3


class _SideRows:
    """One side's figures for each row, which is an op or a group of ops."""

    def __init__(self, side: Side) -> None:
        self.side = side
        self.of_runs = [side.op_figures(run) for run in side.runs]
        self.figures = self.of_runs[0]
        typed = [(name, side.selection.group(op)[1]) for op, name in side.rows.items()]
        self.types = dict(sorted((name, op_type) for name, op_type in typed if op_type))
        self.shapes: dict[str, Shapes] = {}
        self.output_bytes: dict[str, int] = {}
        if side.selection.by == "op":
            for name, shapes in side.run.times.shapes.items():
                self.shapes.setdefault(side.new_names.get(name, name), shapes)
            for (name, _), used in side.memory.footprints.items():
                name = side.new_names.get(name, name)
                if used.output is not None:
                    self.output_bytes[name] = max(self.output_bytes.get(name, 0), used.output)

    @cached_property
    def by_step(self) -> dict[str, Sequence[float]]:
        """Each row's time in each of the steps in which it ran."""
        samples = self.side.run.times.samples(self.side.rows.get)
        return {name: sample.values for name, sample in samples.items()}

    def noise(self, name: str, other: Side) -> float | None:
        if len(self.of_runs) > 1:
            times = [figures.get(name, OpFigures()).time for figures in self.of_runs]
            return max(times) - min(times)
        steps, run = self.by_step.get(name, ()), self.side.run
        resolution = max(run.times.resolution, other.run.times.resolution)
        other_steps = max(len(steps) * other.run.steps // run.steps, 1)
        chance = noise_of_row(steps, other_steps, resolution)
        return chance and chance * len(steps)


def op_changes(sides: Sides) -> tuple[OpChange, ...]:
    """The largest change comes first."""
    old, new = _SideRows(sides.old), _SideRows(sides.new)
    rows = (_op_change(name, old, new, sides.steps) for name in {*old.figures, *new.figures})
    return tuple(sorted(rows, key=lambda row: (-abs(row.change_us), row.name)))


def telling_grouping(sides: Sides) -> str | None:
    """Find a grouping whose few largest changes explain more than those of single ops do."""
    old, new = sides.old, sides.new
    if old.selection.by != "op" or len({*old.rows.values(), *new.rows.values()}) < _FEWEST_GROUPED:
        return None
    changes = [
        (op._replace(name=side.rows[op]), sign * figures.time)
        for sign, side in ((-1, old), (1, new))
        for op, figures in side.figures_by_op(side.run)
    ]
    groupings = leaders(changes, ("op", "layer", "source", "family", "type"))
    return groupings[0].by if groupings and groupings[0].by != "op" else None


def _op_change(name: str, old: _SideRows, new: _SideRows, steps: int) -> OpChange:
    before, after = old.figures.get(name), new.figures.get(name)
    change = (after.time if after else 0) - (before.time if before else 0)
    chance, from_calls, verdict = None, change, "added" if after else "removed"
    if before and after:
        chance = old.noise(name, new.side)
        from_calls = (after.calls / before.calls - 1) * before.time if before.calls else 0
        verdict = _verdict(before, after, from_calls, chance, steps)
    was, now = old.shapes.get(name, Shapes()), new.shapes.get(name, Shapes())
    (inputs_before, outputs_before), (inputs_after, outputs_after) = was.as_text(), now.as_text()
    return OpChange(
        name=name,
        before_us=before and micros(before.time / steps),
        after_us=after and micros(after.time / steps),
        change_us=micros(change / steps),
        noise_us=None if chance is None else micros(chance / steps),
        verdict=verdict,
        before_type=old.types.get(name),
        after_type=new.types.get(name),
        before_output_bytes=old.output_bytes.get(name),
        after_output_bytes=new.output_bytes.get(name),
        shapes_changed=any(map(shapes_differ, was, now)),
        before_inputs=inputs_before,
        after_inputs=inputs_after,
        before_outputs=outputs_before,
        after_outputs=outputs_after,
        before_calls=_calls(before),
        after_calls=_calls(after),
        before_call_us=micros(before.time / before.calls) if before and before.calls else None,
        after_call_us=micros(after.time / after.calls) if after and after.calls else None,
        change_from_calls_us=micros(from_calls / steps),
        change_from_speed_us=micros((change - from_calls) / steps),
    )


def _calls(figures: OpFigures | None) -> float:
    count = round(figures.calls, 6) if figures else 0
    return count if count % 1 else int(count)


def _verdict(
    before: OpFigures, after: OpFigures, from_calls: float, chance: float | None, steps: int
) -> str:
    from_speed = after.time - before.time - from_calls
    is_chance = chance is not None and abs(from_speed) <= chance
    has_other_calls = abs(after.calls - before.calls) > _LEAST_CHANGE_IN_CALLS * before.calls
    if has_other_calls and (is_chance or abs(from_calls) >= abs(from_speed)):
        return "more calls" if after.calls > before.calls else "fewer calls"
    if not round(after.time - before.time):
        return "same"
    # An op that ran only once in several steps has too few calls to judge.
    if is_chance or not round(from_speed) or (steps > 1 and max(before.calls, after.calls) <= 1):
        return "noise"
    return "slower" if from_speed > 0 else "faster"


def shapes_differ(
    before: Sequence[object] | None,
    after: Sequence[object] | None,
    unknown: object = UNKNOWN_TENSOR,
) -> bool:
    """A shape that one side does not record does not count as a change."""
    if before is None or after is None:
        return False
    return len(before) != len(after) or any(
        a != b and unknown not in (a, b) for a, b in zip(before, after)
    )


def slowed_alike(rows: Sequence[OpChange]) -> bool:
    """Tell whether the op time grew, and most large ops slowed at least a third as much."""
    before, after = sum(row.before_us or 0 for row in rows), sum(row.after_us or 0 for row in rows)
    times = sorted(
        ((row.before_us, row.after_us or 0) for row in rows if row.before_us), reverse=True
    )
    count = bisect_left(list(accumulate(was for was, _ in times)), _LARGE_OPS_SHARE * before) + 1
    large = times[: max(count, _FEWEST_LARGE_OPS)]
    slower = [was for was, now in large if 3 * (now / was - 1) >= after / before - 1 > 0]
    return 2 * len(slower) > max(len(large), 2) and 3 * sum(slower) >= 2 * before
