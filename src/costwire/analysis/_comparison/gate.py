"""The gate: whether AFTER has grown past the thresholds.

Each figure is a range that covers every way to read the recordings. A figure passes if its whole
range is under the threshold, and fails if its whole range is above. Otherwise it is undecided.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from math import inf
from typing import NamedTuple

from ..._errors import Error, quoted
from ..._notes import Note, counted, listed, shareable
from .._common.units import format_amount, format_bytes, format_count, format_time, signed
from .changes import Change, Diff, WorkChange, growth
from .peaks import large_programs
from .sides import Sides
from .times import STEPS
from .work import BYTES, COMPILES, COPIED, EXECUTIONS, FLOPS, WorkComparison

PASSED, UNDECIDED, FAILED = "passed", "undecided", "failed"

_LEAST_SHARE_OF_MAIN_CAUSE = 0.25  # for another cause to be named beside it
_MOST_NAMED = 3

# The title of each figure, and how it is written.
WORK: dict[str, tuple[str, Callable[[float | None], str]]] = {
    FLOPS: ("FLOPs", lambda count: format_count(count, "FLOP")),
    BYTES: ("bytes accessed", format_bytes),
    EXECUTIONS: ("op executions", format_amount),
    COMPILES: ("compiles after warm-up", format_amount),
    COPIED: ("bytes copied to devices", format_bytes),
}
_NEEDS_WORK = (
    "The work threshold needs the work of most ops on both sides. It is in step stats, in the "
    ".xplane.pb of an XLA program, and in the profile of a tf.function with host_tracer_level=3; "
    "see docs/recording.md."
)
_NEEDS_PEAKS = "The memory threshold needs the peak of one allocator or program on both sides."
_OTHER_LENGTHS = (
    "The sides differ in length, and some work comes only every few steps. Record the same number "
    "of steps on each side."
)
_OPEN_LOOP = (
    "XLA records each turn of a small loop only with "
    "XLA_FLAGS=--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=0."
)
_UNKNOWN_SPACE = "A memory space is unknown, and may or may not be a part of the main memory."
_OTHER_PROGRAMS = "One side has more programs of one name. Dump each side into an empty folder."

_Verdict = tuple[str, str]  # an outcome, and the reason for it


class Thresholds(NamedTuple):
    """The growth that is allowed, such as 1/10."""

    work: Fraction | None = None
    time: Fraction | None = None
    memory: Fraction | None = None

    @classmethod
    def of(cls, *percentages: str | None) -> Thresholds:
        return cls(*(None if text is None else percentage(text) for text in percentages))


def percentage(text: str) -> Fraction:
    # The percent sign is required, as a bare 0.1 could mean 10% or 0.1%.
    if not isinstance(text, str) or not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?%", text):
        raise Error(f"expected a percentage such as 10%, got {quoted(text)}")
    return Fraction(text[:-1]) / 100


def judge(
    result: Diff, limits: Thresholds, sides: Sides, work: WorkComparison, hints: Sequence[str]
) -> tuple[str, tuple[Note, ...]]:
    """Return the outcome and its reasons. `hints` are added to a failure of the time threshold."""
    if obstacles := result.obstacles:
        texts = " ".join(obstacles), " ".join(shareable(obstacles))
        text, without_files = (f"No threshold can be judged. {text}" for text in texts)
        return UNDECIDED, (Note(text, shareable=without_files),)
    verdicts: list[_Verdict] = []
    if limits.work is not None:
        verdicts += _judge_work(result, limits.work, sides, work)
    if limits.time is not None:
        verdicts += _judge_time(result, limits.time, sides, hints)
    if limits.memory is not None:
        verdicts += _judge_memory(result, limits.memory)
    outcomes = {outcome for outcome, _ in verdicts}
    worst = next(outcome for outcome in (FAILED, UNDECIDED, PASSED) if outcome in outcomes)
    # A failure also lists what is undecided.
    shown = (PASSED,) if worst == PASSED else (FAILED, UNDECIDED)
    reasons = (Note(reason) for kind in shown for outcome, reason in verdicts if outcome == kind)
    return worst, tuple(dict.fromkeys(reasons))


def title(change: Change, result: Diff) -> str:
    if change.unit == "us":
        return f"{change.name} time"
    return f"{'peak' if change in result.allocators else 'planned peak'} of {change.name}"


def growth_text(share: float | None) -> str:
    if share is None:
        return "-"
    return "new" if share == inf else f"{share:+.1%}"


def _outcome(change: Change | WorkChange, limit: Fraction) -> str:
    if _is_above(growth(change.before, change.least), limit):
        return FAILED
    is_open = change.most is None or _is_above(growth(change.before, change.most), limit)
    return UNDECIDED if is_open else PASSED


def _is_above(share: float | None, limit: Fraction) -> bool:
    # The margin keeps rounding from failing a growth of exactly the limit.
    return share is not None and share > limit + 1e-9


def _percent(limit: Fraction) -> str:
    return f"{float(limit * 100):g}%"


def _above_text(name: str, change: Change | WorkChange, limit: Fraction) -> str:
    grown = growth_text(change.growth) if change.before else "grew from 0, which"
    return f"{name} {grown} is above {_percent(limit)}"


def _undecided_text(name: str, change: Change | WorkChange, limit: Fraction) -> str:
    least, most = (growth(change.before, value) for value in (change.least, change.most))
    upper = "or more" if most in (None, inf) else f"to {growth_text(most)}"
    allowed = f"the recordings allow {growth_text(least)} {upper}"
    return f"{name} may or may not have grown by over {_percent(limit)}: {allowed}."


def _names(names: Sequence[str]) -> str:
    return listed(names, "and", most=_MOST_NAMED + 1)


def _judge_work(
    result: Diff, limit: Fraction, sides: Sides, work: WorkComparison
) -> Iterator[_Verdict]:
    known = [change for change in work.changes if change.growth is not None]
    each = " a step" if result.before_steps else ""
    if failed := [change for change in known if _outcome(change, limit) == FAILED]:
        for change in failed:
            name, format = WORK[change.name]
            grown = change.grown[:_MOST_NAMED]
            ops = ", ".join(f"{row.name or 'a function'} +{format(row.change)}" for row in grown)
            unit = "" if change.name == COMPILES else each
            yield FAILED, f"{_above_text(name, change, limit)}: {ops}{unit}"
        return
    is_one_sided = any((row.before is None) != (row.after is None) for row in work.changes)
    has_ops = any(change.name == EXECUTIONS and change.before for change in known)
    if is_one_sided or not has_ops or not work.shows_work:
        yield UNDECIDED, _NEEDS_WORK
        return
    undecided = [change for change in known if _outcome(change, limit) == UNDECIDED]
    if not undecided and not work.only_after:
        yield PASSED, f"No figure of the work grew by over {_percent(limit)}."
        return
    if undecided:
        yield UNDECIDED, _undecided_text(WORK[undecided[0].name][0], undecided[0], limit)
    if sides.doubt:  # say this first, as unknown step counts can be why ops do not match
        yield UNDECIDED, sides.doubt
    elif rows := work.only_after or work.only_before:
        has_it, lacks_it = ("AFTER", "BEFORE") if work.only_after else ("BEFORE", "AFTER")
        cause = f"The gate cannot count the FLOPs of {_names(rows)} in {has_it}"
        advice = _OPEN_LOOP if work.has_open_loop else "Judge this change by its time."
        yield UNDECIDED, f"{cause}, nor see that {lacks_it} does the same work. {advice}"
    else:
        yield UNDECIDED, _OTHER_LENGTHS if result.before_steps else _OTHER_PROGRAMS


def _judge_time(
    result: Diff, limit: Fraction, sides: Sides, hints: Sequence[str]
) -> Iterator[_Verdict]:
    time = result.op_time if sides.old.selection.has_filters else result.wall or result.op_time
    if time is None or time.growth is None:
        yield UNDECIDED, "There is no time to judge on one side or both."
        return
    name, outcome = title(time, result), _outcome(time, limit)
    if outcome == PASSED:
        yield PASSED, f"{name} {growth_text(time.growth)} is not above {_percent(limit)}."
    elif outcome == FAILED:
        yield FAILED, ". ".join([_above_text(name, time, limit) + _what_grew(result, time), *hints])
    else:
        yield UNDECIDED, _undecided_text(name, time, limit)
        yield UNDECIDED, sides.doubt or _doubt_about(time, limit)


def _doubt_about(time: Change, limit: Fraction) -> str:
    is_above, middle = _is_above(time.growth, limit), time.middle_growth
    if middle is not None and _is_above(middle, limit) != is_above:
        fastest = f"The fastest runs differ by {time.growth:+.1%}"
        return f"{fastest}, and the middle runs by {middle:+.1%}. Record more, on a quiet machine."
    if is_above and time.verdict == "noise":
        return "The growth is within noise. Record more steps, or three runs of each side."
    return _OTHER_LENGTHS


def _what_grew(result: Diff, time: Change) -> str:
    steps = result.steps or 1
    if time is result.wall:
        grown = [
            (f"{row.cause} ({row.subject})" if row.subject else row.cause, row.change_us)
            for row in result.breakdown
        ]
    else:
        grown = [(row.name, row.change_us) for row in result.groups or result.ops]
    least = _LEAST_SHARE_OF_MAIN_CAUSE * max((change for _, change in grown), default=0)
    named = [f"{name} {signed(us * steps, format_time)}" for name, us in grown if us >= least > 0]
    text = f": {', '.join(named[:_MOST_NAMED])} in {counted(steps, 'step')}" if named else ""
    part = max(result.parts, key=lambda part: part.change_us).name if time is result.wall else STEPS
    return text if part == STEPS else f"{text}, most of it {part}"


def _judge_memory(result: Diff, limit: Fraction) -> Iterator[_Verdict]:
    large = large_programs(result.programs)
    judged = [change for change in (*result.allocators, *large) if change.growth is not None]
    if not judged:
        yield UNDECIDED, _NEEDS_PEAKS
        return
    for change in judged:
        outcome = _outcome(change, limit)
        if outcome == UNDECIDED and change in result.programs:
            yield outcome, _undecided_text(title(change, result), change, limit)
            yield outcome, _UNKNOWN_SPACE
        elif outcome != PASSED:
            above = _above_text(title(change, result), change, limit)
            yield outcome, above if outcome == FAILED else f"{above}, but BEFORE's peaks vary too."
    names = _names([title(change, result) for change in judged])
    yield PASSED, f"No growth of over {_percent(limit)} in the {names}."
    if not result.allocators:
        yield PASSED, "Only planned peaks were judged. Other live arrays, such as a leak, were not."
    if small := len(result.programs) - len(large):
        yield PASSED, f"Not judged: {counted(small, 'program')} under a tenth of the highest peak."
    for rows, candidates in (result.allocators, result.allocators), (large, result.programs):
        # A peak that only AFTER has may be a renamed one that only BEFORE has.
        gone = [row for row in candidates if row.after is None]
        least = min(gone, key=lambda row: row.before or 0, default=None)
        for added in (row for row in rows if row.before is None):
            name = title(added, result)
            if least and _is_above(growth(least.before, added.after), limit):
                yield UNDECIDED, f"The {name} is new, and may replace the smaller {least.name}."
            yield PASSED, f"Not judged: the {name}, which only AFTER has."
