"""The explanation of compile time: a warm-up, or what made a function compile again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from ..._notes import counted, listed
from ..._trace.ops import Parameters
from ..._trace.vocabulary.activities import Activity
from .._common.units import format_picoseconds as _time
from . import advice
from .advice import Explanation
from .compute import OpEvidence
from .subjects import LEAST_SHARE, MOST_FINDINGS
from .totals import CauseTotals
from .workers import Cause

UNNAMED = "the program"  # in place of a function whose name is not recorded

_MOST_VALUES = 3  # that are given for an argument


def of_compile(totals: CauseTotals, ops: OpEvidence) -> Iterator[Explanation]:
    times: defaultdict[str, float] = defaultdict(float)
    for subject in totals.subjects(Cause.COMPILE):
        time, count = totals.subject_times[subject], totals.subject_counts[subject]
        if subject.activity is not Activity.AUTOTUNE:
            times[subject.name] += time
        elif time >= LEAST_SHARE * totals.time_of(Cause.COMPILE):
            evidence = f"Warm-up: trying kernels to find the fastest took {_time(time)}."
            yield Explanation(subject.name, count, evidence, advice.WARM_UP, time)
    functions = sorted(times, key=lambda name: (-times[name], name))
    warm_ups = [name for name in functions if totals.compiles[name].is_warm_up]
    groups = [warm_ups, *([name] for name in functions if not totals.compiles[name].is_warm_up)]
    groups.sort(key=lambda group: -sum(times[name] for name in group))
    for rank, group in enumerate(filter(None, groups[:MOST_FINDINGS])):
        time, function = sum(times[name] for name in group), group[0]
        if rank and time < LEAST_SHARE * totals.time_of(Cause.COMPILE):
            return
        if group is warm_ups:
            evidence, change = _of_warm_up(totals, group, time)
        else:
            evidence, change = _after_warm_up(totals, function, time)
        count, path = max(totals.compiles[function].count, 1), totals.calls.paths.get(function, "")
        yield Explanation(function or UNNAMED, count, evidence, change, time, path)


def _of_warm_up(totals: CauseTotals, functions: Sequence[str], time: float) -> tuple[str, str]:
    first, *others = functions
    rest = f" and {counted(len(others), 'other function')}" if others else ""
    evidence = f"Warm-up: tracing and compiling {first or UNNAMED}{rest} took {_time(time)}."
    return evidence, advice.WARM_UP if totals.steps > 1 else ""


def _after_warm_up(totals: CauseTotals, function: str, time: float) -> tuple[str, str]:
    name, compiles = function or UNNAMED, totals.compiles[function]
    numbers = [str(number) for number in sorted(n for n in compiles.steps if n is not None)]
    noun = "steps" if len(numbers) > 1 else "step"
    steps = f" in {noun} {listed(numbers, 'and')}" if numbers else ""
    if numbers and None in compiles.steps:
        steps += ", and outside the steps"
    if compiles.is_first_call:
        return f"The first call of {name}{steps} took {_time(time)} to trace and compile.", ""
    often = "again" if compiles.count <= 1 else f"{compiles.count:,} times"
    if not function and totals.starts_an_iterator_in_each_step:
        evidence = f"Each step sets up a new input pipeline. Tracing took {_time(time)}, {often}."
        return evidence, advice.for_program(advice.KEEP_ITERATOR, totals.libraries)
    reason, change = _reason(totals.calls.versions.get(function, ()), totals)
    return f"It took {_time(time)} to trace or compile {name} {often}{steps}.{reason}", change


def _reason(versions: Sequence[Parameters], totals: CauseTotals) -> tuple[str, str]:
    """A sentence on how a function's programs differ, and the advice for that."""
    pairs = list(zip(versions, versions[1:]))
    unknown = advice.for_program(advice.RECOMPILE, totals.libraries)
    if not pairs:
        return "", unknown
    changes = Counter(name for a, b in pairs for name in b if a.get(name, b[name]) != b[name])
    if not changes:
        if any(before.keys() != after.keys() for before, after in pairs):
            return " It gets a different set of arrays each time.", advice.SAME_STRUCTURE
        same = advice.for_program(advice.SAME_PARAMETERS, totals.libraries)
        return " Its parameters have the same shapes and dtypes each time.", same or unknown
    argument = min(changes, key=lambda name: (-changes[name], name))
    values = [value for value, _ in groupby(v[argument] for v in versions if argument in v)]
    first, second, *later = values[:_MOST_VALUES]
    then = "".join(f", then {value}" for value in later)
    others = f", as did {counted(len(changes) - 1, 'other')}" if len(changes) > 1 else ""
    dtypes = {value.partition("[")[0] for value in values}
    change = (advice.SAME_DTYPE if len(dtypes) > 1 else advice.SAME_SHAPE).format(argument)
    if any(before == after for before, after in pairs):
        change += advice.for_program(advice.OTHER_RECOMPILES, totals.libraries)
    return f" Its argument {argument} changed from {first} to {second}{then}{others}.", change
