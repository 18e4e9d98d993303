"""The thresholds of `costwire diff`: what each one judges, and what a failure says."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

from .. import Error
from .._notes import counted, listed
from ..analysis._comparison.wall import STEPS
from ..analysis._comparison.work import BYTES, COMPILES, EXECUTIONS, FLOPS, WorkChange
from ..analysis._diff import HINTS, Change, Diff
from ..analysis._units import format_amount, format_bytes, format_count, format_time, signed

_LEAST_SHARE_OF_MAIN_CAUSE = 0.25  # for another cause to be named beside it
_LEAST_UNCOUNTED = 0.01  # of all bytes, for ops without a count to stop a pass
_LEAST_PLANNED_PEAK = 0.1  # of the highest, for a program to be judged
_MOST_NAMED = 3

# The title of each figure, and how it is written.
WORK: dict[str, tuple[str, Callable[[float | None], str]]] = {
    FLOPS: ("FLOPs", lambda count: format_count(count, "FLOP")),
    BYTES: ("bytes accessed", format_bytes),
    EXECUTIONS: ("op executions", format_amount),
    COMPILES: ("compiles after warm-up", format_amount),
}
_HOW_TO_RECORD = (
    "It is in step stats, in the .xplane.pb of an XLA program, and in the profile of a "
    "tf.function with host_tracer_level=3; see docs/recording.md"
)


class Excess(NamedTuple):
    text: str
    fails: bool = True  # false if chance explains it


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("thresholds, for exit status 1")
    for option, what in {
        "--fail-work-above": "FLOPs, bytes, op executions or compiles",
        "--fail-above": "the wall time, or with --kind, --name or --device of those ops' time",
        "--fail-memory-above": "an allocator's peak, or a program's planned peak",
    }.items():
        group.add_argument(option, type=_percentage, metavar="N%", help=f"growth of {what}")


def _percentage(text: str) -> Fraction:
    # Without the sign, 0.1 could mean 10%.
    if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9})?%", text):
        raise argparse.ArgumentTypeError(f"expected a percentage such as 10%, got {text!r}")
    return Fraction(text[:-1]) / 100


def judge(result: Diff, arguments: argparse.Namespace) -> list[Excess] | None:
    """None without thresholds. What cannot be judged is an error, and no pass."""
    work, time = arguments.fail_work_above, arguments.fail_above
    memory = arguments.fail_memory_above
    if work is time is memory is None:
        return None
    if result.obstacles:
        raise Error(f"cannot judge a threshold. {' '.join(result.obstacles)}")
    is_narrowed = bool(arguments.kind or arguments.name or arguments.device)
    return [
        *(() if work is None else _of_work(result, work)),
        *(() if time is None else _of_time(result, time, is_narrowed)),
        *(() if memory is None else _of_memory(result, memory)),
    ]


def title(change: Change, result: Diff) -> str:
    if change.unit == "us":
        return f"{change.name} time"
    return f"{'peak' if change in result.allocators else 'planned peak'} of {change.name}"


def large_programs(result: Diff) -> list[Change]:
    """A program makes many small ones to set itself up, and none of those runs out of memory."""
    sizes = [max(row.before or 0, row.after or 0) for row in result.programs]
    least = _LEAST_PLANNED_PEAK * max((row.after or 0 for row in result.programs), default=0)
    return [row for row, size in zip(result.programs, sizes) if size >= least]


def growth_text(change: Change | WorkChange) -> str:
    if change.growth == float("inf"):
        return "new"
    return "-" if change.growth is None else f"{change.growth:+.1%}"


def _is_above(growth: float | None, limit: Fraction) -> bool:
    # A mean is rounded, which must not decide a growth of exactly the limit.
    return growth is not None and growth > limit + 1e-12


def _above(name: str, change: Change | WorkChange, limit: Fraction) -> str:
    growth = growth_text(change) if change.before else "grew from 0, which"
    return f"{name} {growth} is above {float(limit * 100):g}%"


def _excess(result: Diff, change: Change, limit: Fraction, why: str = "") -> Iterator[Excess]:
    if not _is_above(change.growth, limit):
        return
    above, middle = _above(title(change, result), change, limit), change.middle_growth
    if middle is not None and not _is_above(middle, limit):
        yield Excess(f"{above}, but the middle runs differ by {middle:+.1%}, so this passes", False)
    elif change.verdict == "noise":
        yield Excess(f"{above}, but within noise, so this passes", False)
    else:
        yield Excess(above + why)


def _of_time(result: Diff, limit: Fraction, is_narrowed: bool) -> Iterator[Excess]:
    time = result.op_time if is_narrowed else result.wall or result.op_time
    if time is None or time.growth is None:
        raise Error("--fail-above has no time to judge on one side or both")
    steps = result.steps or 1
    if time is result.wall:
        grown = [
            (r.cause + f" ({r.subject})" * bool(r.subject), r.change_us) for r in result.breakdown
        ]
    else:
        grown = [(row.name, row.change_us) for row in result.groups or result.ops]
    least = _LEAST_SHARE_OF_MAIN_CAUSE * max((change for _, change in grown), default=0)
    named = [f"{name} {signed(us * steps, format_time)}" for name, us in grown if us >= least > 0]
    why = f": {', '.join(named[:_MOST_NAMED])} in {counted(steps, 'step')}" if named else ""
    if time is result.wall:
        part = max(result.parts, key=lambda part: part.change_us)
        why += f", most of it {part.name}" * (part.name != STEPS)
    if hints := " ".join(note for note in HINTS if note in result.notes):
        why += f". {hints}"
    return _excess(result, time, limit, why)


def _of_memory(result: Diff, limit: Fraction) -> Iterator[Excess]:
    peaks = [*result.allocators, *large_programs(result)]
    if all(change.growth is None for change in peaks):
        raise Error("--fail-memory-above needs the peak of one allocator or program on both sides")
    for change in peaks:
        yield from _excess(result, change, limit)


def _of_work(result: Diff, limit: Fraction) -> Iterator[Excess]:
    above = [change for change in result.work if _is_above(change.growth, limit)]
    is_one_sided = any((row.before is None) != (row.after is None) for row in result.work)
    has_ops = any(row.name == EXECUTIONS and row.before for row in result.work)
    if not above and (is_one_sided or not has_ops or not result.shows_work):
        raise Error(f"--fail-work-above needs the work of most ops on both sides. {_HOW_TO_RECORD}")
    if not above and (uncounted := result.uncounted_work) and _is_above(uncounted.growth, limit):
        known = next(row.before or 0 for row in result.work if row.name == BYTES)
        if (uncounted.after or 0) - (uncounted.before or 0) > _LEAST_UNCOUNTED * known:
            ops = listed([row.name for row in uncounted.grown[:_MOST_NAMED]], "and")
            raise Error(
                f"--fail-work-above cannot count the FLOPs of {ops}, whose tensors or calls grew"
            )
    each = " a step" if result.before_steps else ""
    for change in above:
        name, format = WORK[change.name]
        grown = change.grown[:_MOST_NAMED]
        ops = ", ".join(f"{row.name or 'a function'} +{format(row.change)}" for row in grown)
        yield Excess(f"{_above(name, change, limit)}: {ops}{each * (change.name != COMPILES)}")
