"""Everything that the report shows, as plain values."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ...analysis._costs import CostTable
from ...analysis._diff import compare
from ...analysis._findings import Gathered
from ...analysis._memory import account
from ...analysis._model import Content, Trace
from ...analysis._ops import rank
from ...analysis._reading import Source, gather_sides
from ...analysis._result import plain
from ...analysis._schedule import Schedule
from ...analysis._selection import Selection, scopes
from ...analysis._summary import Overview, summarize
from . import _charts

if TYPE_CHECKING:
    from concurrent.futures import Executor

_MOST_GROWTH_ROWS = 1000


class Recording(Overview):
    """All analyses at once, in one pass."""

    def __init__(self) -> None:
        super().__init__()
        self.costs = CostTable()
        self.first_profile: Trace | None = None
        self.profiles = 0

    def add(self, trace: Trace) -> bool:
        if trace.content is Content.PROFILE and trace.steps:
            self.first_profile = self.first_profile or trace
            self.profiles += 1
        self.costs.add(trace)
        return super().add(trace)

    def merge(self, other: Any) -> None:
        self.first_profile = self.first_profile or other.first_profile
        self.profiles += other.profiles
        self.costs.merge(other.costs)
        super().merge(other)


def report_data(
    *sources: Source, step: int | None, tag: str | None, executor: Executor | None
) -> dict[str, Any]:
    """With two sources, the second is compared with the first."""
    found = gather_sides(sources, step, tag, Recording, executor)
    comparison = plain(compare(found[0], found[1], Selection())) if len(found) > 1 else None
    return {"recordings": list(map(_recording, found)), "comparison": comparison}


def _recording(found: Gathered[Recording]) -> dict[str, Any]:
    recording, facts = found.collector, _Facts()
    schedule = recording.schedule()
    summary = summarize(found, schedule)
    memory = _memory(recording, facts)
    _add_costs(recording, schedule, facts)
    kinds = [kind for kind, time in vars(summary.time_us).items() if time is not None]
    choices = [None, *(kind for kind in kinds if (kind,) != summary.ranked)] if kinds else []
    return {
        # The page has a menu in place of that option.
        "summary": {**plain(summary), "notes": [n for n in summary.notes if "--kind" not in n]},
        "rankings": [_ranking(recording, kind, facts) for kind in choices],
        "timeline": _timeline(recording, schedule, facts),
        "memory": memory,
        "ops": facts.listing(recording),
    }


class _Facts:
    """What is known of each op. The rest of the data names an op by its index here."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._facts: list[dict[str, Any]] = []

    def id(self, name: str) -> int:
        if name not in self._ids:
            self._ids[name] = len(self._facts)
            self._facts.append({"name": name})
        return self._ids[name]

    def add(self, name: str, **values: Any) -> None:
        """Of ops with one name on several devices, the first to be added speaks."""
        known = self._facts[self.id(name)]
        known.update({k: v for k, v in values.items() if v is not None and k not in known})

    def listing(self, recording: Recording) -> list[dict[str, Any]]:
        devices: dict[str, set[str]] = {}
        for op in recording.totals.ops:
            devices.setdefault(op.name, set()).add(op.device)
            self.add(op.name, type=op.type, scopes=scopes(op.origin) if op.origin else None)
        for name, facts in zip(self._ids, self._facts):
            inputs, outputs = recording.shapes.get(name, (None, None))
            self.add(
                name,
                inputs=inputs,
                outputs=outputs,
                devices=sorted(devices.get(name, set()) - {""}),
            )
            facts.setdefault("scopes", scopes(name))
        return self._facts


def _ranking(recording: Recording, kind: str | None, facts: _Facts) -> dict[str, Any]:
    result = rank(recording.totals, Selection(kind=kind))
    rows = [[facts.id(row.name), *list(vars(row).values())[1:]] for row in result.ops]
    return {"kinds": result.ranked, "rows": rows}


def _timeline(
    recording: Recording, schedule: Schedule | None, facts: _Facts
) -> dict[str, Any] | None:
    trace, notes = recording.first_profile, []
    if trace and recording.profiles > 1:
        notes.append(f"The timeline is of the first of {recording.profiles:,} profiles.")
    elif not trace and recording.totals.wall is not None:
        trace = recording.typical.trace()
        if recording.totals.steps > 1:
            notes.append("The timeline is of one typical step; --step picks another.")
    if not trace or not trace.ops:
        return None
    critical = schedule.events_on_path() if schedule else set()
    return {**_charts.timeline(trace, critical, facts.id), "notes": notes}


def _memory(recording: Recording, facts: _Facts) -> dict[str, Any]:
    totals = recording.memory
    result = account(totals)
    for row in result.ops:
        facts.add(row.name, **{k: v for k, v in vars(row).items() if k.endswith("_bytes")})
    allocators = plain(result.allocators)
    for row, allocator in zip(allocators, totals.allocators()):
        # A step's id can be too large for JavaScript's numbers.
        row["peak_step"] = None if allocator.peak_step is None else str(allocator.peak_step)
        row["curve"] = _charts.curve(allocator, totals.tick_ps)
        for block in (*row["live"], *(row["never_freed"] or ())):
            block["op"] = None if block["op"] is None else facts.id(block["op"])
    growth = [{**vars(row), "step": str(row.step)} for row in result.growth[-_MOST_GROWTH_ROWS:]]
    notes = [note for note in result.notes if note not in totals.notes()]
    return {"allocators": allocators, "growth": growth, "notes": notes}


def _add_costs(recording: Recording, schedule: Schedule | None, facts: _Facts) -> None:
    names = ("type", "cost_us", "compute_us", "memory_us", "bound", "inaccurate")
    for row in recording.costs.result(()).ops:
        facts.add(row.name, **{name: getattr(row, name) for name in names})
    if not schedule:
        return
    copies = schedule.copies()
    on_path: dict[str, float] = {}
    least_slack: dict[str, float] = {}
    for node, _, _, count, time, slack in schedule.slack():
        name = copies.get(node, node)  # several nodes can show as one op
        if count:
            on_path[name] = on_path.get(name, 0) + time
        least_slack[name] = min(least_slack.get(name, slack), slack)
    for name, slack in least_slack.items():
        facts.add(name, path_us=on_path.get(name), slack_us=slack)
