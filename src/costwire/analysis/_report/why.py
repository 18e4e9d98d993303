"""The answer of `why`, with where the timeline has each step."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..._trace.model import Step, micros
from .._causes.workers import Cause
from .._result import plain
from .._why import Why
from .traces import CausesAndTraces, Drawn


def why_data(why: Why, causes: CausesAndTraces, drawn: Drawn) -> dict[str, Any]:
    def located(step: Step, gap: int, files: Sequence[str]) -> dict[str, Any]:
        return {
            "step": None if step.number is None else str(step.number),  # too large for JavaScript
            "file": drawn.label(files),
            "timeline": drawn.place_of(step),
            "span": (micros(step.windows[0][0] - gap), micros(step.windows[-1][1])),
        }

    data: dict[str, Any] = plain(why)
    for row, own, files in zip(data["by_step"], causes.first_steps, causes.files_of_steps):
        gap = {cause: both - time for cause, time, both in zip(Cause, own.times, own.with_gap)}
        row.update(located(own.step, sum(gap.values()), files), is_slow=drawn.is_slow(own.step))
        row["gap"] = {cause.value: micros(time) for cause, time in gap.items() if time}
    for row, long in zip(data["slow_steps"], causes.long_steps):
        place = drawn.place_of(long.step)
        files = () if place is None else drawn.traces[place].files
        row.update(located(long.step, long.time - (long.step.wall or 0), files))
    parts = {
        "before the steps": causes.before_steps,
        "in the steps": causes.in_steps,
        "between the steps": causes.outside_steps - causes.before_steps - causes.after_steps,
        "after the steps": causes.after_steps,
    }
    data["parts"] = [
        {"name": name, "times": {cause.value: micros(times[cause]) for cause in Cause}}
        for name, times in parts.items()
        if +times
    ]
    data["workers"] = causes.workers
    return data
