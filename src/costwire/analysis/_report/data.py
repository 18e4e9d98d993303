"""The report's data: the inputs are read once, and every analysis that it shows is run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import TYPE_CHECKING, Any

from ..._collect.collect import AnalysisInputs, collect, on_side
from ..._collect.precedence import Collected
from ..._notes import Importance, Note
from ..._trace.memory import Allocator, MemoryPlan
from ..._trace.model import PS_PER_US, Step, micros
from ..._trace.ops import Op
from ..._trace.requirements import COMPARISON, TIMES_OR_MEMORY, Requirements
from ..._trace.work.model import Peaks
from .._causes.explanations import CAUSES
from .._causes.totals import CauseTotals, Period
from .._causes.workers import Cause
from .._common.selection import Selection
from .._common.totals import TimeTotals
from .._comparison.changes import Diff
from .._comparison.descriptions import differences, has_changed, verdict_counts
from .._comparison.gate import Thresholds
from .._comparison.reading import collect_sides
from .._comparison.sides import NewNames, names_for_both
from .._costs import costs_result
from .._diff import compare
from .._memory import memory_result
from .._memory_totals import MemoryTotals
from .._ops import rank
from .._roofline.collectives import CollectiveTimes
from .._roofline.cost_models import CostTable
from .._roofline.rates import given_peaks
from .._schedule import TypicalStep
from .._summary import COLLECTORS, summarize, typical_path
from .._tables import plain
from .._why import Why, why_result
from .calls import ALL_FRAMES_UP_TO, ProfileCalls, calls_data
from .ops import Nesting, OpFacts, path_data, rankings, roofline_data
from .timeline import CausesAndTraces, Drawn, timelines_data

if TYPE_CHECKING:
    from concurrent.futures import Executor

# These are the summary's collectors, with one for the causes that also keeps traces, and more.
_COLLECTORS: list[Any] = [
    CausesAndTraces if maker is CauseTotals else maker for maker in COLLECTORS
]
_COLLECTORS += [CostTable, CollectiveTimes, Nesting, ProfileCalls]

_MOST_GROWTH_ROWS = 1000
_CURVE_BUCKETS = 1000
_ENOUGH_TIMES = 20  # for a time axis, even if many records share each time


def report_data(
    *inputs: AnalysisInputs,
    step: int | None,
    tag: str | None,
    step_function: str | None,
    executor: Executor | None,
    peak_flops: float | None = None,
    peak_bandwidth: float | None = None,
    fail_work_above: str | None = None,
    fail_above: str | None = None,
    fail_memory_above: str | None = None,
) -> tuple[dict[str, Any], Sequence[Collected]]:
    """Return the page's data, and what was read from each input. Two inputs are compared."""
    given = given_peaks(peak_flops, peak_bandwidth)
    sides: Sequence[Collected]
    requirements = COMPARISON if len(inputs) == 2 else TIMES_OR_MEMORY.with_work()
    requirements = requirements._replace(
        all_frames_up_to=ALL_FRAMES_UP_TO, step_function=step_function
    )
    if len(inputs) == 2:
        thresholds = Thresholds.of(fail_work_above, fail_above, fail_memory_above)
        sides = collect_sides(inputs[0], inputs[1], requirements, _COLLECTORS, step, tag, executor)
        names = names_for_both(*sides)
        recordings = [_recording(side, given, new_names) for side, new_names in zip(sides, names)]
        comparison = _comparison_data(compare(*sides, Selection(), thresholds))
    else:
        sides = [_collect_alone(inputs[0], requirements, step, tag, executor)]
        recordings, comparison = [_recording(sides[0], given, {})], None
    causes = {cause: {"caption": r.caption, "colour": r.colour} for cause, r in CAUSES.items()}
    return {"causes": causes, "recordings": recordings, "comparison": comparison}, sides


def _collect_alone(
    inputs: AnalysisInputs,
    requirements: Requirements,
    step: int | None,
    tag: str | None,
    executor: Executor | None,
) -> Collected:
    with on_side(is_before=True):
        return collect(inputs, requirements, _COLLECTORS, step, tag, executor)


def _comparison_data(diff: Diff) -> dict[str, Any]:
    data: dict[str, Any] = plain(diff)
    for key, rows in ("ops", diff.ops), ("groups", diff.groups):
        data[f"verdicts_of_{key}"] = verdict_counts(rows)
        for shown, row in zip(data[key], rows):
            shown.update(differences=list(differences(row)), has_changed=has_changed(row))
    data["warnings"] = [note for note in diff.notes if note.importance is Importance.FIRST]
    data["notes"] = [note for note in diff.notes if note.importance is not Importance.FIRST]
    return data


def _recording(collected: Collected, given: Peaks, names_in_comparison: NewNames) -> dict[str, Any]:
    times, causes, facts = collected[TimeTotals], collected[CausesAndTraces], OpFacts()
    for name, shared in names_in_comparison.items():
        facts.add(name, compared_as=shared)
    path = schedule, path_notes = typical_path(collected[TypicalStep])
    why = why_result(collected, given) if causes.steps or causes.lacks_events else None
    findings, nesting = why.findings if why else (), collected[Nesting]
    summary = summarize(collected, path, findings)
    drawn = Drawn(causes, collected[TypicalStep], findings)
    critical = schedule.events_on_path() if schedule else set()
    timelines = timelines_data(drawn, critical, findings, nesting, facts)
    nesting.add_to(facts)
    costs = costs_result(collected, Selection(), given, "lost") if summary.ranked else None
    memory = _memory_data(collected[MemoryTotals], times.ops, facts)
    by_op = rank(collected, Selection())
    # Each note is shown once: in the first of these places whose command prints it.
    notes = _shown_once(
        warnings=[note for note in summary.notes if why and note.importance is Importance.FIRST],
        files=collected.notes,
        why=why.notes if why else (),
        ops=by_op.notes if by_op.ops else (),
        path=path_notes if schedule else (),
        memory=memory["notes"] if memory["allocators"] or memory["programs"] else (),
        summary=summary.notes,
    )
    remarks = {"warnings": notes["warnings"], "notes": notes["why"]}
    return {
        "why": why and {**_why_data(why, causes, drawn), **remarks},
        "summary": {**plain(summary), "notes": notes["files"] + notes["summary"]},
        "timelines": timelines,
        "calls": calls_data(collected[ProfileCalls], findings, why.phases if why else ()),
        "path": schedule and {**path_data(schedule, facts), "notes": notes["path"]},
        "rankings": rankings(collected, by_op, facts),
        "ranking": {"notes": notes["ops"]},
        "roofline": costs and roofline_data(costs, facts, said=summary.notes),
        "memory": {**memory, "notes": notes["memory"]},
        "ops": facts.listing(times.ops, times.shapes),
        "kernels": list(facts.kernels),
    }


def _shown_once(**notes_by_place: Iterable[Note]) -> dict[str, list[Note]]:
    first_place: dict[Note, str] = {}
    for place, notes in notes_by_place.items():
        for note in notes:
            first_place.setdefault(note, place)
    return {
        place: [note for note, first in first_place.items() if first == place]
        for place in notes_by_place
    }


def _why_data(why: Why, causes: CausesAndTraces, drawn: Drawn) -> dict[str, Any]:
    """Return the answer of `why`, with each step's place in the timelines."""

    def located(step: Step, gap: int, files: Sequence[str]) -> dict[str, Any]:
        return {
            "step": None if step.number is None else str(step.number),  # too large for JavaScript
            "file": drawn.label(files),
            "timeline": drawn.place_of(step),
            "span": (micros(step.windows[0][0] - gap), micros(step.windows[-1][1])),
        }

    data: dict[str, Any] = plain(why)
    for row, step, files in zip(data["by_step"], causes.first_steps, causes.files_of_steps):
        gap = {cause: both - time for cause, time, both in zip(Cause, step.times, step.with_gap)}
        row.update(located(step.step, sum(gap.values()), files), is_slow=drawn.is_slow(step.step))
        row["gap"] = {cause.value: micros(time) for cause, time in gap.items() if time}
    for row, long in zip(data["slow_steps"], causes.long_steps):
        place = drawn.place_of(long.step)
        files = () if place is None else drawn.traces[place].files
        row.update(located(long.step, long.time - (long.step.wall or 0), files))
    parts = {
        "before the steps": causes.times[Period.BEFORE],
        "in the steps": causes.in_steps,
        "between the steps": causes.times[Period.GAP] + causes.times[Period.ELSEWHERE],
        "after the steps": causes.times[Period.AFTER],
    }
    data["parts"] = [
        {"name": name, "times": {cause.value: micros(times[cause]) for cause in Cause}}
        for name, times in parts.items()
        if +times
    ]
    data["workers"] = causes.workers
    data["worker_noun"] = "devices" if causes.devices else "processes"
    return data


def _memory_data(totals: MemoryTotals, ran: Iterable[Op], facts: OpFacts) -> dict[str, Any]:
    """Return each allocator's peak and level over time, and each program's memory plan."""
    result = memory_result(totals)
    for row in result.ops:
        facts.add(row.name, **{k: v for k, v in vars(row).items() if k.endswith("_bytes")})
    allocators = plain(result.allocators)
    for row, allocator in zip(allocators, totals.allocators()):
        # A step's id can be too large for JavaScript's numbers.
        row["peak_step"] = None if allocator.peak_step is None else str(allocator.peak_step)
        row["has_times"] = _times_tell_records_apart(allocator)
        row["curve"] = _curve(allocator, row["has_times"])
        for block in (*row["live"], *(row["never_freed"] or ())):
            block["op"] = None if block["op"] is None else facts.id(block["op"])
    growth = [{**vars(row), "step": str(row.step)} for row in result.growth[-_MOST_GROWTH_ROWS:]]
    programs = plain(result.programs)
    _link_to_ops(programs, totals.plans(), ran, facts)
    return {"allocators": allocators, "programs": programs, "growth": growth, "notes": result.notes}


def _link_to_ops(
    programs: list[dict[str, Any]], plans: list[MemoryPlan], ran: Iterable[Op], facts: OpFacts
) -> None:
    """Give each buffer the id of the op that made it, if the names leave no doubt."""
    names: defaultdict[tuple[str, str | None] | None, set[str]] = defaultdict(set)
    for op in ran:
        names[op.program_and_name].add(op.name)
    namesakes = Counter((plan.program, plan.space) for plan in plans)
    for program, plan in zip(programs, plans):
        if namesakes[plan.program, plan.space] == 1:
            for buffer in program["live"]:
                if len(makers := names[plan.program, buffer["op"]]) == 1:
                    buffer["made_by"] = facts.id(min(makers))


def _times_tell_records_apart(allocator: Allocator) -> bool:
    """A log may have no times, or a clock that counts whole seconds."""
    records, times = len(allocator.levels), len(set(allocator.times))
    return len(allocator.times) == records and times > max(min(records // 4, _ENOUGH_TIMES), 1)


def _curve(allocator: Allocator, has_times: bool) -> list[tuple[float, float, float]]:
    """Return points of (time or else record number, level, the reserved part of the level)."""
    levels, reserved = allocator.levels, allocator.reserved

    def point(place: float, record: int) -> tuple[float, float, float]:
        return place, levels[record], reserved[record] if reserved else 0

    if has_times:
        return [point(allocator.times[record] / PS_PER_US, record) for record in _thinned(levels)]
    changes = [next(equal) for _, equal in groupby(range(len(levels)), key=lambda i: levels[i])]
    return [point(place + 1, changes[place]) for place in _thinned([levels[c] for c in changes])]


def _thinned(levels: Sequence[float]) -> list[int]:
    """Pick a few thousand indexes: the first, and each bucket's lowest, highest and last."""
    size = len(levels) // _CURVE_BUCKETS + 1
    kept = {0} if levels else set()
    for start in range(0, len(levels), size):
        bucket = levels[start : start + size]
        picks = bucket.index(min(bucket)), bucket.index(max(bucket)), len(bucket) - 1
        kept.update(start + pick for pick in picks)
    return sorted(kept)
