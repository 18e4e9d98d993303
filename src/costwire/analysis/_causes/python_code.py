"""The explanations of input and of host time, which mostly name the user's own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._notes import counted, listed
from ..._trace.vocabulary.activities import Activity
from ..._trace.vocabulary.ops import (
    StagePath,
    job_of_stage,
    only_passes_on,
    stage_name,
    starts_an_iterator,
    waits_on_a_queue,
)
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .frames import Culprit, with_place
from .subjects import LEAST_SHARE, LEAST_SHARE_OF_CAUSE, MOST_FINDINGS, Subject
from .totals import CauseTotals
from .workers import Cause

_FEWEST_STEPS_FOR_STAGES = 3  # in fewer, a slow stage may have no whole call in the profile


def of_input(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    time, stages = totals.time_of(Cause.INPUT), totals.stage_times
    subjects = totals.subjects(Cause.INPUT)
    waits = [subject for subject in subjects if subject not in totals.culprits]
    count = max(totals.subject_counts[wait] for wait in waits)
    waited, in_stages = f"The program waited {_time(time)} for input", sum(stages.values())
    paths = sorted(stages, key=lambda path: (-stages[path], path))
    if in_stages < LEAST_SHARE_OF_CAUSE * time:
        paths = []
    path = next((path for path in paths if not only_passes_on(path)), None)
    if path and stages[path] < LEAST_SHARE_OF_CAUSE * in_stages:
        path = None
    function = next((subject for subject in subjects if subject in totals.culprits), None)
    change = _for_input(totals, path, has_stages=bool(paths), wait=waits[0].name)
    if function and totals.subject_times[function] >= LEAST_SHARE_OF_CAUSE * time:
        part, where = _time(totals.subject_times[function]), _described(totals.culprits[function])
        yield Explanation(
            function.name, count, f"{waited}, and {part} of that for {where}.", change
        )
    elif path:
        name = stage_name(path)
        evidence = f"{waited}, and for {_time(stages[path])} of that, {name} held up the pipeline."
        yield Explanation(name, count, evidence, change)
    elif starts_an_iterator(waits[0].name):
        count = totals.subject_counts[waits[0]]
        evidence = f"{waited}, mostly to start {counted(round(count), 'new iterator')}."
        change = "" if "keras" in totals.libraries else advice.KEEP_ITERATOR  # Keras makes them
        yield Explanation(waits[0].name, count, evidence, change)
    else:
        name = paths[0][-1] if paths else waits[0].name
        evidence = f"{waited} in {name}, and the recording shows none of your code behind that."
        yield Explanation(name, count, evidence, change)


def _for_input(totals: CauseTotals, path: StagePath | None, has_stages: bool, wait: str) -> str:
    job = job_of_stage(path) if path else None
    more_workers = advice.for_program(advice.MORE_WORKERS, totals.libraries)
    if more_workers and (not has_stages or job in (None, "generator")):
        return more_workers
    if job == "generator" and "keras" in totals.libraries:
        return f"{advice.KERAS_GENERATOR} {advice.FOR_STAGES[job]}"
    if job:
        is_fixed = job.startswith("parallel") and path in totals.fixed_stages
        return advice.RAISE_PARALLELISM if is_fixed else advice.FOR_STAGES.get(job, "")
    if has_stages:
        return advice.RECORD_STAGES if totals.steps < _FEWEST_STEPS_FOR_STAGES and not path else ""
    if waits_on_a_queue(wait):
        return advice.MORE_LOADERS if totals.steps > 1 else ""
    is_users_loop = totals.has_python_functions and "keras" not in totals.libraries
    return advice.LOAD_AHEAD if is_users_loop and _can_overlap(totals) else ""


def of_host(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    """Each large subject is a separate finding, and what is left may be one more."""
    times, least = totals.subject_times, LEAST_SHARE * totals.whole
    subjects, rest = totals.subjects(Cause.HOST), float(totals.time_of(Cause.HOST))
    large = [subject for subject in subjects[:MOST_FINDINGS] if times[subject] >= least]
    for subject in large:
        time = min(times[subject], rest)
        rest -= time
        if time:
            yield _of_subject(totals, subject, time)
    if rest >= least:
        yield _of_the_rest(totals, subjects[len(large) :], rest, is_after_others=bool(large))


def _of_subject(totals: CauseTotals, subject: Subject, time: float) -> Explanation:
    name, count = subject.name, totals.subject_counts[subject]
    idle, culprit = f"{_idle(totals)} {_time(time)}", totals.culprits.get(subject)
    calls = counted(max(round(count), 1), "call")
    if subject.activity is Activity.CALLBACK:
        function = _described(culprit) if culprit else name
        evidence = f"{idle} while compiled code waited for Python, in {calls} of {function}."
        return Explanation(name, count, evidence, advice.CALL_BACK_LESS if count > 1 else "", time)
    if culprit:
        what = f"{calls} of {_described(culprit)}"
        if culprit.is_loop:
            place = with_place(name, subject.source_line)
            what = f"{place}, around its compiled calls{_mostly(culprit)}"
        remark = totals.read_back_remark() if 2 * count > totals.steps else ""
        change = _for_function(totals, culprit, count)
        return Explanation(name, count, f"{idle} during {what}{remark}.", change, time)
    if subject.activity is Activity.READ_BACK:
        count = totals.read_backs or count
        evidence = f"{idle} while {name} read results back, {counted(round(count), 'time')}."
        return Explanation(name, count, evidence, advice.READ_BACK_LESS if count > 1 else "", time)
    if subject.activity is Activity.COMPUTE:
        evidence = f"{idle} while the op {name} ran on the host."
        return Explanation(name, count, evidence, advice.MOVE_OP, time)
    waits = totals.times_by_worker(Cause.HOST)
    name = min(waits, key=lambda worker: (waits[worker], worker))
    evidence = f"The other devices finished their steps {_time(time)} before {name} did."
    return Explanation(name, count, evidence, advice.BALANCE, time)


def _for_function(totals: CauseTotals, culprit: Culprit, calls: float) -> str:
    if culprit.is_loop:
        return "" if _mostly(culprit) else advice.for_program(advice.ANNOTATE, totals.libraries)
    if 1 < calls <= totals.steps / 2:
        return advice.LESS_OFTEN
    can_move = calls > 1 and culprit.activity is Activity.FRAME and not culprit.is_blocked
    return advice.OVERLAP_PYTHON if can_move and _can_overlap(totals) else ""


def _of_the_rest(
    totals: CauseTotals, subjects: Sequence[Subject], time: float, is_after_others: bool
) -> Explanation:
    times, another = totals.subject_times, "another " if is_after_others else ""
    idle, remark = f"{_idle(totals)} {another}{_time(time)}", totals.read_back_remark()
    if 2 * sum(times[subject] for subject in subjects) < time:
        unknown = f"{idle}, and the recording does not show what the host did then"
        change = advice.for_program(advice.ANNOTATE, totals.libraries)
        return Explanation("untraced code", totals.steps, f"{unknown}{remark}.", change, time)
    parts = [f"{top.name or 'waiting'} ({_time(times[top])})" for top in subjects[:MOST_FINDINGS]]
    evidence = f"{idle}, most of all in {listed(parts, 'and')}{remark}."
    is_telling = subjects[0].name and 2 * times[subjects[0]] >= time
    name = subjects[0].name if is_telling else "several functions"
    return Explanation(name, totals.subject_counts[subjects[0]], evidence, "", time)


def _idle(totals: CauseTotals) -> str:
    return "The accelerator was idle for" if totals.has_accelerators else "No op ran for"


def _described(culprit: Culprit) -> str:
    text = with_place(culprit.name, culprit.source_line)
    text += f", called by {culprit.caller}" if culprit.caller else ""
    return text + _mostly(culprit)


def _mostly(culprit: Culprit) -> str:
    if culprit.is_blocked:
        function = f"{culprit.inside} on " if culprit.inside else ""
        return f", mostly waiting for {function}another thread"
    calls = f"{counted(culprit.calls, 'call')} of " if culprit.is_loop else ""
    return f", mostly in {calls}{culprit.inside}" if culprit.inside else ""


def _can_overlap(totals: CauseTotals) -> bool:
    """Tell whether the steps compute for long enough that other work could hide behind that."""
    return totals.steps > 1 and totals.in_steps[Cause.COMPUTE] >= LEAST_SHARE * totals.whole
