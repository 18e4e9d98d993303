"""The explanation of input: a slow pipeline, a slow loader, or a server that waits for work."""

from __future__ import annotations

from collections.abc import Iterator

from ..._notes import counted
from ..._trace.call_tree import ThreadState
from ..._trace.vocabulary.ops import (
    StagePath,
    fetches_an_item,
    job_of_stage,
    only_passes_on,
    stage_name,
    starts_an_iterator,
    waits_on_a_pool,
)
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .frames import Culprit, Relation
from .python_code import can_overlap, described, worst_process
from .subjects import LEAST_SHARE_OF_CAUSE
from .totals import CauseTotals
from .workers import Cause

_FEWEST_STEPS_FOR_STAGES = 3  # in fewer, a slow stage may have no whole call in the profile


def of_input(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, stages = totals.time_of(Cause.INPUT), totals.stage_times
    subjects, place = totals.subjects(Cause.INPUT), totals.place(Cause.INPUT)
    waits = [subject for subject in subjects if subject not in totals.culprits]
    count = max(totals.subject_counts[wait] for wait in waits)
    paths, path = _slowest_stages(totals)
    # A pipeline that starts anew in each step has no time to work ahead, so its stages seem slow.
    is_restarted = totals.starts_an_iterator_in_each_step and (not path or 2 * stages[path] < time)
    starts = [wait for wait in waits if starts_an_iterator(wait.name)]
    if is_restarted and starts:
        path, waits = None, starts
    wait, waited = waits[0].name, f"The program waited {_time(time)} for input"
    if place.name == wait:  # this also counts the calls that found their item ready
        count = max(count, place.calls)
    behind = next((subject for subject in subjects if subject in totals.culprits), None)
    part = totals.subject_times[behind] if behind else 0
    function = totals.culprits[behind] if behind and part >= LEAST_SHARE_OF_CAUSE * time else None
    if not paths and _waits_for_work(totals, ops, wait, function):
        yield _of_waiting_for_work(totals, wait, count, function)
        return
    change = _for_stages(totals, path) if paths else _for_loader(totals, wait, function)
    if function:
        where = " on another thread" if function.relation else ""
        evidence = f"{waited}, and {_time(part)} of that for {described(function, where)}."
        evidence += worst_process(totals, function, part)
        yield Explanation(function.name, count, evidence, change, path=function.path)
    elif path:
        name = stage_name(path)
        evidence = f"{waited}, and for {_time(stages[path])} of that, {name} held up the pipeline."
        yield Explanation(name, count, evidence, change, path=place.path)
    elif starts_an_iterator(wait):
        count = totals.subject_counts[waits[0]]
        evidence = f"{waited}, and started {counted(round(count), 'new iterator')}."
        is_needed = "keras" in totals.libraries and not totals.starts_an_iterator_in_each_step
        change = "" if is_needed else advice.for_program(advice.KEEP_ITERATOR, totals.libraries)
        yield Explanation(wait, count, evidence, change, path=place.path)
    else:
        name = paths[0][-1] if paths else wait
        evidence = f"{waited} in {name}, and the recording shows none of your code behind that."
        yield Explanation(name, count, evidence, change, path=place.path)


def _slowest_stages(totals: CauseTotals) -> tuple[list[StagePath], StagePath | None]:
    """All stages, if they explain enough of the wait, and the one that holds up the others."""
    stages = totals.stage_times
    in_stages = sum(stages.values())
    if in_stages < LEAST_SHARE_OF_CAUSE * totals.time_of(Cause.INPUT):
        return [], None
    paths = sorted(stages, key=lambda path: (-stages[path], path))
    path = next((path for path in paths if not only_passes_on(path)), None)
    return paths, path if path and stages[path] >= LEAST_SHARE_OF_CAUSE * in_stages else None


def _waits_for_work(
    totals: CauseTotals, ops: OpEvidence, wait: str, function: Culprit | None
) -> bool:
    """Tell whether the program is blocked until a request comes, with no sign of a loader."""
    uses_a_loader = advice.for_program(advice.MORE_WORKERS, totals.libraries)
    if ops.trains or uses_a_loader or waits_on_a_pool(wait) or starts_an_iterator(wait):
        return False
    if function:
        return function.relation is Relation.REQUESTING
    return "python tracer" in totals.libraries and _is_blocked(totals)


def _is_blocked(totals: CauseTotals) -> bool:
    """If the loop has no frame during the waits, then they are those of a listening thread."""
    place = totals.place(Cause.INPUT)
    return place.state is ThreadState.BLOCKED or not place.name


def _of_waiting_for_work(
    totals: CauseTotals, wait: str, count: float, client: Culprit | None
) -> Explanation:
    waited = f"The program waited {_time(totals.time_of(Cause.INPUT))} in {wait}"
    if client:
        evidence = (
            f"{waited} for its next request, from {client.place}. That is idle time, not a fault."
        )
    else:
        evidence = f"{waited} for work, and the recording does not show who sends it."
    return Explanation(wait, count, evidence, path=totals.place(Cause.INPUT).path)


def _for_stages(totals: CauseTotals, path: StagePath | None) -> str:
    job = job_of_stage(path) if path else None
    more_workers = advice.for_program(advice.MORE_WORKERS, totals.libraries)
    if more_workers and job in (None, "generator"):
        return more_workers
    if job == "generator" and "keras" in totals.libraries:
        return f"{advice.KERAS_GENERATOR} {advice.FOR_STAGES[job]}"
    if job:
        is_fixed = job.startswith("parallel") and path in totals.fixed_stages
        return advice.RAISE_PARALLELISM if is_fixed else advice.FOR_STAGES.get(job, "")
    return advice.RECORD_STAGES if totals.steps < _FEWEST_STEPS_FOR_STAGES and not path else ""


def _for_loader(totals: CauseTotals, wait: str, function: Culprit | None) -> str:
    if more_workers := advice.for_program(advice.MORE_WORKERS, totals.libraries):
        return more_workers
    if totals.steps <= 1 or "keras" in totals.libraries:
        return ""
    if waits_on_a_pool(wait):
        return advice.LARGER_POOL
    if function and function.relation:
        is_python = function.state is ThreadState.PYTHON
        return advice.LOADER_PROCESSES if is_python else advice.MORE_LOADERS
    if not function and fetches_an_item(wait) and _is_blocked(totals):
        return advice.MORE_LOADERS
    return advice.LOAD_AHEAD if function and can_overlap(totals) else ""
