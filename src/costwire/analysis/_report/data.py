"""Reading the inputs once, and running every analysis that the report shows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ..._notes import Importance, shareable
from ..._trace.collect import AnalysisInputs, collect, on_side
from ..._trace.precedence import Collected
from ..._trace.requirements import COMPARISON, TIMES_OR_MEMORY, Requirements
from ..._trace.work.model import Peaks
from .._causes.table import CAUSES
from .._causes.totals import CauseTotals
from .._collectives import CollectiveTimes
from .._comparison.gate import Thresholds
from .._comparison.shared_names import NewNames
from .._comparison.sides import names_for_both
from .._cost_table import CostTable
from .._costs import costs_result
from .._diff import collect_sides, compare
from .._memory_totals import MemoryTotals
from .._result import plain
from .._roofline import given_peaks
from .._selection import Selection
from .._summary import COLLECTORS, summarize, typical_path
from .._totals import TimeTotals
from .._typical_step import TypicalStep
from .._why import why_result
from .memory import memory_data
from .nesting import Nesting
from .ops import OpFacts, path_data, rankings, roofline_data
from .timeline import timelines_data
from .traces import CausesAndTraces, Drawn
from .why import why_data

if TYPE_CHECKING:
    from concurrent.futures import Executor

_REQUIREMENTS = TIMES_OR_MEMORY.with_work()
_COLLECTORS = (
    *(CausesAndTraces if maker is CauseTotals else maker for maker in COLLECTORS),
    *(CostTable, CollectiveTimes, Nesting),
)


def report_data(
    *inputs: AnalysisInputs,
    step: int | None,
    tag: str | None,
    step_function: str | None,
    executor: Executor | None,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
) -> tuple[dict[str, Any], Sequence[Collected]]:
    """Also return what was read for each input. Of two, the second is compared with the first."""
    given = given_peaks(peak_flops, peak_bandwidth)
    sides: Sequence[Collected]
    is_pair = len(inputs) == 2
    requirements = (COMPARISON if is_pair else _REQUIREMENTS).with_steps_of(step_function)
    if is_pair:
        sides = collect_sides(inputs[0], inputs[1], requirements, _COLLECTORS, step, tag, executor)
    else:
        sides = [_collect_alone(inputs[0], requirements, step, tag, executor)]
    new_names = names_for_both(*sides) if is_pair else ({},)
    return {
        "causes": {
            cause: {"caption": r.caption, "colour": r.colour} for cause, r in CAUSES.items()
        },
        "recordings": [_recording(side, given, names) for side, names in zip(sides, new_names)],
        "comparison": plain(compare(sides[0], sides[1], Selection(), Thresholds()))
        if is_pair
        else None,
    }, sides


def _collect_alone(
    inputs: AnalysisInputs,
    requirements: Requirements,
    step: int | None,
    tag: str | None,
    executor: Executor | None,
) -> Collected:
    with on_side(is_before=True):
        return collect(inputs, requirements, _COLLECTORS, step, tag, executor)


def _recording(collected: Collected, given: Peaks, names_in_comparison: NewNames) -> dict[str, Any]:
    times, causes, facts = collected[TimeTotals], collected[CausesAndTraces], OpFacts()
    for name, shared in names_in_comparison.items():
        facts.add(name, compared_as=shared)
    path = schedule, path_notes = typical_path(collected[TypicalStep])
    summary = summarize(collected, path)
    why = why_result(collected, given) if summary.verdict else None
    findings, nesting = why.findings if why else (), collected[Nesting]
    drawn = Drawn(causes, collected[TypicalStep], findings)
    critical = schedule.events_on_path() if schedule else set()
    timelines = timelines_data(drawn, critical, findings, nesting, facts)
    nesting.add_to(facts)
    # Each note stands once, in the section that it is about.
    warnings = [note for note in summary.notes if why and note.importance is Importance.FIRST]
    why_notes = [note for note in causes.notes() if note not in warnings]
    elsewhere = {*warnings, *why_notes, *(path_notes if schedule else ())}
    notes = [note for note in summary.notes if note not in elsewhere]
    costs = costs_result(collected, Selection(), given, "lost") if summary.ranked else None
    remarks = {"warnings": shareable(warnings), "notes": why_notes}
    return {
        "why": why and {**why_data(why, causes, drawn), **remarks},
        "summary": {**plain(summary), "notes": notes},
        "timelines": timelines,
        "path": schedule and {**path_data(schedule, facts), "notes": path_notes},
        "rankings": rankings(collected, facts),
        "roofline": costs and roofline_data(costs, facts, said=summary.notes),
        "memory": memory_data(collected[MemoryTotals], times.ops, facts),
        "ops": facts.listing(times.ops, times.shapes),
        "kernels": list(facts.kernels),
    }
