"""`summary`: the first look at a file, with a headline from each analysis that it has data for."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from .._collect.collect import AnalysisInputs, collect
from .._collect.precedence import Collected
from .._notes import Note, warnings_first
from .._trace.model import micros
from .._trace.requirements import TIMES_OR_PEAKS
from .._trace.work.model import Peaks
from ._causes.findings import Finding, findings_of, verdict_of
from ._causes.slow_steps import SlowStep
from ._causes.totals import CauseTotals
from ._common.selection import Selection
from ._common.totals import TimeTotals
from ._memory_totals import LogCoverage, MemoryTotals
from ._ops import BusyTimes, DeviceTime, OpTime, TimeByKind, rank
from ._schedule import PathNode, Schedule, TypicalStep
from ._tables import Result, Row, frozen
from ._timelines.executions import TooManyLinksError

if TYPE_CHECKING:
    from concurrent.futures import Executor

COLLECTORS = TimeTotals, BusyTimes, MemoryTotals, CauseTotals, TypicalStep

_TOP_OPS, _TOP_NODES, _TOP_PROGRAMS = 5, 3, 3


@frozen
class PathHeadline(Row):
    length_us: float
    share: float | None  # of its step's wall time
    executions: int
    longest: tuple[PathNode, ...]


@frozen
class PeakHeadline(Row):
    name: str
    peak_bytes: int | None
    peak_in_use_bytes: int | None


@frozen
class Figure(Row):
    """A row of the summary as one flat table."""

    section: str
    name: str
    value: float | None
    unit: str


@frozen
class Summary(Result):
    """The fields mean what they do in `Why`, `Ops`, `CriticalPath` and `Memory`."""

    content: str  # such as "step stats" or "profile"
    message: str
    format: str | None  # None for a message that was already decoded
    steps: int
    wall_us: float | None
    wall_median_us: float | None
    wall_spread_us: float | None
    time_us: TimeByKind
    ranked: tuple[str, ...]
    devices: tuple[DeviceTime, ...]
    ops: tuple[OpTime, ...]  # the five largest
    path: PathHeadline | None
    allocators: tuple[PeakHeadline, ...]
    coverage: LogCoverage | None
    notes: tuple[Note, ...]
    verdict: str | None = None  # None if start times are not recorded
    findings: tuple[Finding, ...] = ()
    recording_us: float | None = None
    slow_steps: tuple[SlowStep, ...] = ()
    programs: tuple[PeakHeadline, ...] = ()  # the highest planned peaks

    def _table(self) -> tuple[Any, Iterable[Any]]:
        return Figure, self._figures()

    def _parts(self) -> Mapping[str, Any]:
        parts = {"content": self.content, "verdict": self.verdict, "findings": self.findings}
        return {**parts, "figures": tuple(self._figures())}

    def _figures(self) -> Iterator[Figure]:
        yield Figure("steps", "count", self.steps, "steps")
        yield Figure("time", "wall", self.wall_us, "us")
        yield from (Figure("time", kind, time, "us") for kind, time in vars(self.time_us).items())
        yield from (Figure("busy", row.name, row.busy_share, "share") for row in self.devices)
        yield from (Figure("ops", row.name, row.total_us, "us") for row in self.ops)
        yield Figure("path", "length", self.path.length_us if self.path else None, "us")
        yield from (Figure("peak", row.name, row.peak_bytes, "bytes") for row in self.allocators)
        yield from (Figure("plan", row.name, row.peak_bytes, "bytes") for row in self.programs)


def summary(
    source: AnalysisInputs,
    *,
    step: int | None = None,
    tag: str | None = None,
    step_function: str | None = None,
    executor: Executor | None = None,
) -> Summary:
    """Say what a file is and where its time and memory went, in one pass over it."""
    requirements = TIMES_OR_PEAKS.with_work().with_steps_of(step_function)
    # A finding uses FLOPs only to compare them with peak rates, which step stats do not record.
    requirements = requirements._replace(only_shapes=True)
    collected = collect(source, requirements, COLLECTORS, step, tag, executor)
    findings = findings_of(collected[CauseTotals], collected[TimeTotals], Peaks())
    return summarize(collected, typical_path(collected[TypicalStep]), findings)


def typical_path(typical: TypicalStep) -> tuple[Schedule | None, list[Note]]:
    """Return the schedule of a typical step, or None if it has no graph, and notes on it."""
    if not typical or not (graph := typical.trace().graph()):
        return None, []
    try:
        schedule = Schedule(graph, typical.trace())
    except TooManyLinksError as error:
        return None, [Note(f"No path: {error}.")]
    return schedule, [*typical.notes(), *schedule.notes()]


def summarize(
    collected: Collected, path: tuple[Schedule | None, list[Note]], findings: tuple[Finding, ...]
) -> Summary:
    schedule, path_notes = path
    times = rank(collected, Selection(), top=_TOP_OPS)
    memory, causes = collected[MemoryTotals], collected[CauseTotals]
    verdict = verdict_of(causes.in_recording, causes)
    notes = [*collected.notes, *times.notes, *causes.notes(), *path_notes, *memory.notes()]
    return Summary(
        content=collected.content.value,
        message=collected.message,
        format=collected.format,
        steps=times.steps or sum(log.steps for log in memory.logs),
        wall_us=times.wall_us,
        wall_median_us=times.wall_median_us,
        wall_spread_us=times.wall_spread_us,
        time_us=times.time_us,
        ranked=times.ranked,
        devices=times.devices,
        ops=times.ops,
        path=_headline(schedule) if schedule else None,
        allocators=tuple(
            PeakHeadline(allocator.name, allocator.peak, memory.in_use.get(allocator.name))
            for allocator in memory.allocators()
        ),
        coverage=memory.coverage(),
        notes=tuple(warnings_first(dict.fromkeys(notes))),
        verdict=verdict if causes.steps or causes.lacks_events else None,
        findings=findings,
        recording_us=micros(causes.whole) if causes.steps else None,
        slow_steps=causes.slow_steps(),
        programs=tuple(
            PeakHeadline(plan.name, plan.peak, None) for plan in memory.plans()[:_TOP_PROGRAMS]
        ),
    )


def _headline(schedule: Schedule) -> PathHeadline:
    longest = tuple(map(schedule.node, schedule.longest(_TOP_NODES)))
    return PathHeadline(schedule.length_us, schedule.share, len(schedule.chain), longest)
