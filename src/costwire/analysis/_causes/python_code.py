"""The explanations of input and of host time, which mostly name the user's own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._notes import counted, listed
from ..._trace.call_tree import FrameKind, ThreadState
from ..._trace.vocabulary.activities import Activity
from ..._trace.vocabulary.ops import (
    StagePath,
    job_of_stage,
    only_passes_on,
    stage_name,
    starts_an_iterator,
    waits_on_a_pool,
    waits_on_a_queue,
)
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .frames import FEWEST_EAGER_FUNCTIONS, Culprit, Relation
from .subjects import LEAST_SHARE, LEAST_SHARE_OF_CAUSE, MOST_FINDINGS, Subject
from .totals import CauseTotals
from .workers import Cause

_FEWEST_STEPS_FOR_STAGES = 3  # in fewer, a slow stage may have no whole call in the profile
_TIMES_THE_MEAN = 1.5  # for the process that loses the most to be named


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
    # A pipeline that starts anew in each step has no time to work ahead, so its stages seem slow.
    is_restarted = totals.starts_an_iterator_in_each_step and (not path or 2 * stages[path] < time)
    starts = [wait for wait in waits if starts_an_iterator(wait.name)]
    if is_restarted and starts:
        path, waits = None, starts
    function = next(filter(None, map(totals.culprits.get, subjects)), None)
    part = next((totals.subject_times[s] for s in subjects if s in totals.culprits), 0)
    if part < LEAST_SHARE_OF_CAUSE * time:
        function = None
    wait, place = waits[0].name, totals.place(Cause.INPUT)
    count = max(count, place.calls if place.name == wait else 0)  # with the short ones
    if not paths and _waits_for_work(totals, ops, wait, function):
        yield _of_waiting_for_work(totals, wait, count, function)
        return
    change = _for_stages(totals, path) if paths else _for_loader(totals, wait, function)
    if function:
        where = " on another thread" if function.relation else ""
        evidence = f"{waited}, and {_time(part)} of that for {_described(function, where)}."
        evidence += _worst_process(totals, function, part)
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


def _waits_for_work(
    totals: CauseTotals, ops: OpEvidence, wait: str, function: Culprit | None
) -> bool:
    """Tell whether the program is blocked until a request comes, with no sign of a loader."""
    is_blocked = (
        totals.place(Cause.INPUT).state is ThreadState.BLOCKED or not totals.place(Cause.INPUT).name
    )
    if (
        ops.trains
        or waits_on_a_pool(wait)
        or advice.for_program(advice.MORE_WORKERS, totals.libraries)
    ):
        return False
    if function:
        return function.relation is Relation.REQUESTING
    return is_blocked and "python tracer" in totals.libraries and not starts_an_iterator(wait)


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
    if not function and (
        waits_on_a_queue(wait) or totals.place(Cause.INPUT).state is ThreadState.BLOCKED
    ):
        return advice.MORE_LOADERS
    return advice.LOAD_AHEAD if function and _can_overlap(totals) else ""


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
    idle, culprit = f"{_idle(totals)} {_time(time)}", totals.culprits.get(subject, Culprit())
    where = f", mostly in {culprit.place}" if culprit.name else ""
    if subject.activity is Activity.FRAME:
        if culprit.other and culprit.other.name == name != culprit.name:
            return of_rival(totals, culprit, time)
        return _of_function(totals, culprit, count, time)
    if subject.activity is Activity.CALLBACK:
        calls = f"{counted(round(count), 'call')} of {_described(culprit) if where else name}"
        evidence = f"{idle} while compiled code waited for Python, in {calls}."
        change = advice.CALL_BACK_LESS if count > 1 else ""
        return Explanation(name, count, evidence, change, time, culprit.path)
    if subject.activity is Activity.READ_BACK:
        evidence = f"{idle} while results were read back, {counted(round(count), 'time')}{where}."
        change = advice.READ_BACK_LESS if count > 1 else ""
        return Explanation(name, count, evidence, change, time, culprit.path)
    if subject.activity is Activity.COLLECTION:
        evidence = f"{idle} while Python collected garbage, {counted(round(count), 'time')}{where}."
        change = advice.COLLECT_LESS_OFTEN if "gc.collect" in culprit.path else advice.COLLECT_LESS
        return Explanation(name, count, evidence, change, time, culprit.path)
    if subject.activity is Activity.COMPUTE:
        evidence = f"{idle} while the op {name} ran on the host."
        return Explanation(name, count, evidence, advice.MOVE_OP, time)
    waits = totals.times_by_worker(Cause.HOST)
    name = min(waits, key=lambda worker: (waits[worker], worker))
    evidence = (
        f"The other devices finished their steps {_time(time)} before {totals.label(name)} did."
    )
    return Explanation(name, count, evidence, advice.BALANCE, time)


def of_rival(totals: CauseTotals, held_up: Culprit, time: float) -> Explanation:
    """For time in which the loop only needs the interpreter, which another thread has."""
    rival = held_up.other
    assert rival is not None
    where = held_up.inside or held_up.place or "untraced code"
    evidence = (
        f"{rival.place} ran Python on another thread all the while, so the loop had to wait for "
        f"the interpreter. {_idle(totals)} {_time(time)}, chiefly in {where}."
    )
    change = advice.OTHER_PROCESS.format(rival.name)
    return Explanation(rival.name, rival.calls, evidence, change, time, rival.path)


def _of_function(totals: CauseTotals, culprit: Culprit, count: float, time: float) -> Explanation:
    what = f"{counted(round(count), 'call')} of {_described(culprit)}"
    if culprit.is_loop:
        what = f"{culprit.place}, around its compiled calls{_mostly(culprit)}"
    path, other = culprit.path, culprit.other
    remark = _worst_process(totals, culprit, time)
    if other and other.relation is Relation.COMPETING:
        remark = f" Meanwhile {other.place} ran Python on another thread, which can slow it down."
    elif other:
        path = f"{path} > waits for another thread: {other.path}"
    elif not remark and 2 * count > totals.steps:
        remark = totals.read_back_remark()
    evidence = f"{_idle(totals)} {_time(time)} during {what}.{remark}"
    change = _for_function(totals, culprit, count)
    return Explanation(culprit.name, count, evidence, change, time, path)


def _for_function(totals: CauseTotals, culprit: Culprit, calls: float) -> str:
    other, is_blocked = culprit.other, culprit.state is ThreadState.BLOCKED
    if "orbax" in totals.libraries and "checkpoint" in culprit.path and totals.steps > 1:
        return advice.SAVE_ASYNCHRONOUSLY
    if other and other.relation is Relation.COMPETING:
        return advice.OTHER_PROCESS.format(other.name)
    if other and not is_blocked:
        return advice.SHORTER_LOCK.format(other.name)
    is_eager = culprit.is_in_eager_calls and len(culprit.compiled_calls) >= FEWEST_EAGER_FUNCTIONS
    if is_eager and calls > 1 and culprit.kind is FrameKind.FUNCTION:
        return advice.for_program(advice.COMPILE_IT, totals.libraries).format(culprit.name)
    if culprit.is_loop and totals.calls.keras_loops >= totals.steps > 1:
        return advice.KEEP_ITERATOR["keras"]
    if culprit.is_loop:
        return "" if _mostly(culprit) else _for_untraced_code(totals)
    if 1 < calls <= totals.steps / 2:
        return advice.LESS_OFTEN
    can_move = calls > 1 and culprit.kind is not FrameKind.LIBRARY and not is_blocked
    return advice.OVERLAP_PYTHON if can_move and _can_overlap(totals) else ""


def _for_untraced_code(totals: CauseTotals) -> str:
    if "python tracer" not in totals.libraries:
        return advice.for_program(advice.TRACE_PYTHON, totals.libraries)
    is_users_loop = "keras" not in totals.libraries
    return advice.for_program(advice.ANNOTATE, totals.libraries) if is_users_loop else ""


def _worst_process(totals: CauseTotals, culprit: Culprit, mean: float) -> str:
    if totals.workers == 1 or culprit.time < _TIMES_THE_MEAN * mean:
        return ""
    time, innermost = culprit.inside_time or culprit.time, culprit.path.rpartition(" > ")[2]
    return f" That is a mean: {totals.label(culprit.worker)} spent {_time(time)} in {innermost}."


def _of_the_rest(
    totals: CauseTotals, subjects: Sequence[Subject], time: float, is_after_others: bool
) -> Explanation:
    times, another = totals.subject_times, "another " if is_after_others else ""
    idle, remark = f"{_idle(totals)} {another}{_time(time)}", totals.read_back_remark()
    if 2 * sum(times[subject] for subject in subjects) < time:
        if totals.calls.may_wait_for_requests:
            remark = " The calls come from several threads, so it may have waited for requests."
        unknown = f"{idle}, and the recording does not show what the host did then.{remark}"
        return Explanation("untraced code", totals.steps, unknown, _for_untraced_code(totals), time)
    parts = [f"{top.name or 'waiting'} ({_time(times[top])})" for top in subjects[:MOST_FINDINGS]]
    evidence = f"{idle}, most of all in {listed(parts, 'and')}.{remark}"
    is_telling = subjects[0].name and 2 * times[subjects[0]] >= time
    name = subjects[0].name if is_telling else "several functions"
    path = totals.culprits.get(subjects[0], Culprit()).path if is_telling else ""
    return Explanation(name, totals.subject_counts[subjects[0]], evidence, "", time, path)


def _idle(totals: CauseTotals) -> str:
    return "The accelerator was idle for" if totals.has_accelerators else "No op ran for"


def _described(culprit: Culprit, where: str = "") -> str:
    return culprit.place + where + _mostly(culprit)


def _mostly(culprit: Culprit) -> str:
    if culprit.other and culprit.other.relation is not Relation.COMPETING:
        return f", mostly waiting for {culprit.other.place} on another thread"
    if culprit.state is ThreadState.BLOCKED:
        return ", mostly waiting for another thread or process"
    return f", mostly in {culprit.inside}" if culprit.inside else ""


def _can_overlap(totals: CauseTotals) -> bool:
    """Tell whether the steps compute for long enough that other work could hide behind that."""
    return totals.steps > 1 and totals.in_steps[Cause.COMPUTE] >= LEAST_SHARE * totals.whole
