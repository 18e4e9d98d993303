"""The explanation of host time, which mostly names the user's own code."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..._notes import counted, listed
from ..._trace.call_tree import FrameKind, ThreadState
from ..._trace.vocabulary.activities import Activity
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .frames import FEWEST_EAGER_FUNCTIONS, Culprit, Relation
from .subjects import LEAST_SHARE, MOST_FINDINGS, TIMES_THE_MEAN, Subject
from .totals import CauseTotals
from .workers import Cause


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
        calls = f"{counted(round(count), 'call')} of {described(culprit) if where else name}"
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
    what = f"{counted(round(count), 'call')} of {described(culprit)}"
    if culprit.is_loop:
        what = f"{culprit.place}, around its compiled calls{_mostly(culprit)}"
    path, other = culprit.path, culprit.other
    remark = worst_process(totals, culprit, time)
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
    return advice.OVERLAP_PYTHON if can_move and can_overlap(totals) else ""


def _for_untraced_code(totals: CauseTotals) -> str:
    if "python tracer" not in totals.libraries:
        return advice.for_program(advice.TRACE_PYTHON, totals.libraries)
    is_users_loop = "keras" not in totals.libraries
    return advice.for_program(advice.ANNOTATE, totals.libraries) if is_users_loop else ""


def worst_process(totals: CauseTotals, culprit: Culprit, mean: float) -> str:
    if totals.workers == 1 or culprit.time < TIMES_THE_MEAN * mean:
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
    named = subjects[:MOST_FINDINGS]
    parts = [f"{subject.name or 'waiting'} ({_time(times[subject])})" for subject in named]
    evidence = f"{idle}, most of all in {listed(parts, 'and')}.{remark}"
    first, count = named[0], totals.subject_counts[named[0]]
    if first.name and 2 * times[first] >= time:
        path = totals.culprits.get(first, Culprit()).path
        return Explanation(first.name, count, evidence, "", time, path)
    several = tuple(subject.name for subject in named if subject.name)
    return Explanation("several functions", count, evidence, "", time, several=several)


def _idle(totals: CauseTotals) -> str:
    return "The accelerator was idle for" if totals.has_accelerators else "No op ran for"


def described(culprit: Culprit, where: str = "") -> str:
    return culprit.place + where + _mostly(culprit)


def _mostly(culprit: Culprit) -> str:
    if culprit.other and culprit.other.relation is not Relation.COMPETING:
        return f", mostly waiting for {culprit.other.place} on another thread"
    if culprit.state is ThreadState.BLOCKED:
        return ", mostly waiting for another thread or process"
    return f", mostly in {culprit.inside}" if culprit.inside else ""


def can_overlap(totals: CauseTotals) -> bool:
    """Tell whether the steps compute for long enough that other work could hide behind that."""
    return totals.steps > 1 and totals.in_steps[Cause.COMPUTE] >= LEAST_SHARE * totals.whole
