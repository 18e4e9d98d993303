"""The compiled functions that a program calls: which do the work, and which makes the steps."""

from __future__ import annotations

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from copy import copy
from statistics import median_low
from typing import NamedTuple

from ..grouping import BACKWARD_SIGN
from ..intervals import Interval, union
from ..model import HOST_KINDS
from .calls import outermost_calls
from .event_types import EventType, Role
from .profile import Profile, Recorded

_LEAST_WORK = 0.05  # of all functions' work, for a main function
_DWARFED = 10  # a function that repeats is no loop if another does this many times its work
_NEARLY = 0.7


class Function(NamedTuple):
    name: str
    spans: list[Interval]  # of its calls, in order
    work: int  # their time, without compiling
    trains: bool  # it has a backward pass

    @property
    def loop_time(self) -> int:
        """How long it goes on at its usual pace."""
        starts = [start for start, _ in self.spans]
        return len(starts) * median_low([b - a for a, b in zip(starts, starts[1:])])


def tell_training_from_evaluation(profile: Profile) -> None:
    """Keras gives its `tf.function`s for both the same name. Only one computes gradients."""
    trace, recorded = profile.trace, profile.having(Role.CALL)
    if not any("tf_function_call" in call.stats for _, own in recorded for call in set(own.types)):
        return
    flags = [
        op.kind in HOST_KINDS and BACKWARD_SIGN.search(op.made_from or op.name) for op in trace.ops
    ]
    backward = (
        sorted(map(trace.events.starts.__getitem__, trace.events.with_ops(flags)))
        if any(flags)
        else []
    )
    others = []
    for _, own in recorded if backward else ():
        for row, (start, end) in enumerate(zip(own.starts, own.ends())):
            if bisect_left(backward, start) < bisect_right(backward, end):
                profile.training_functions.add(own.types[row].function)
            else:
                others.append((own, row))
    rename_calls(
        (calls, row, ", without gradients")
        for calls, row in others
        if calls.types[row].function in profile.training_functions
    )


def rename_calls(changes: Iterable[tuple[Recorded, int, str]]) -> None:
    """Add a suffix to the name of the function in each of these rows."""
    renamed: dict[tuple[EventType, str], EventType] = {}
    for calls, row, suffix in changes:
        key = calls.types[row], suffix
        if key not in renamed:
            renamed[key] = copy(calls.types[row])
            renamed[key].function += suffix
        calls.types[row] = renamed[key]


def called_functions(profile: Profile) -> list[Function]:
    spans: defaultdict[str, list[Interval]] = defaultdict(list)
    for thread in profile.threads:
        for start, end, call in outermost_calls(thread, Role.CALL):
            spans[call.function].append((start, end))
    # An asynchronous call returns at once, so the time of its program's ops says more.
    op_times: Counter[str] = Counter()
    for index, time in profile.trace.events.sums().self_times.items() if len(spans) > 1 else ():
        if index < len(profile.programs) and (program := profile.programs[index]):
            op_times[_function_of(profile.name_of(program))] += time
    training = set(map(_function_of, training_programs(profile))) if op_times else set()

    def function(name: str, calls: list[Interval]) -> Function:
        in_calls = len(calls) * median_low([end - start for start, end in calls])
        trains = name in profile.training_functions or _letters(name) in training
        return Function(name, separate_calls(calls), op_times[_letters(name)] or in_calls, trains)

    return [function(name, calls) for name, calls in sorted(spans.items())]


def separate_calls(spans: Iterable[Interval]) -> list[Interval]:
    """Calls that overlap, on several threads, become one. Those that only touch stay apart."""
    return [(start, end + 1) for start, end in union((a, max(b - 1, a)) for a, b in spans)]


def training_programs(profile: Profile) -> set[str]:
    pairs = zip(profile.trace.ops, profile.programs)
    return {
        profile.name_of(program)
        for op, program in pairs
        if program and BACKWARD_SIGN.search(op.made_from or "")
    }


def main_functions(profile: Profile) -> dict[str, set[str]]:
    """Each with the names of its programs."""
    functions, programs = called_functions(profile), defaultdict[str, set[str]](set)
    for program in filter(None, set(profile.programs)):
        programs[_function_of(profile.name_of(program))].add(profile.name_of(program))
    least = _LEAST_WORK * sum(function.work for function in functions)
    return {f.name: programs[_letters(f.name)] for f in functions if f.trains or f.work >= least}


class FunctionSizes:
    """How much data each function moves, and which ones train. Speed plays no part in this."""

    def __init__(self, profile: Profile) -> None:
        self._bytes, counts = Counter[str](), Counter(profile.trace.events.ops)
        for index, (op, program) in enumerate(zip(profile.trace.ops, profile.programs)):
            if program and op.work:
                function = _function_of(profile.name_of(program))
                self._bytes[function] += counts[index] * (op.work.bytes or 0)
        self._training = set(map(_function_of, training_programs(profile)))
        self._training.update(map(_letters, profile.training_functions))

    def heavy(self, names: Collection[str]) -> set[str]:
        """Those that train, or else that move much of the data. A name can be a program's too."""
        keys = {name: {_letters(name), _function_of(name)} for name in names}
        if trains := {name for name in names if keys[name] & self._training}:
            return trains
        sizes = {name: max(self._bytes[key] for key in keys[name]) for name in names}
        least = _LEAST_WORK * sum(sizes.values())
        return {name for name in names if sizes[name] >= least}


def main_loop(functions: Sequence[Function], preferred: str) -> Function | None:
    """The `preferred` function, or else the one that trains or goes on the longest.

    Several can go on together, such as a step and an evaluation after every tenth. Then it is the
    one with the most calls.
    """
    if chosen := [f for f in functions if f.name == preferred and len(f.spans) > 1]:
        return chosen[0]
    most = max((function.work for function in functions), default=0)
    repeating = [f for f in functions if len(f.spans) > 1 and f.work * _DWARFED >= most]
    repeating = [function for function in repeating if function.trains] or repeating
    longest = max((function.loop_time for function in repeating), default=0)
    together = [function for function in repeating if function.loop_time >= _NEARLY * longest]
    return max(together, key=lambda function: (len(function.spans), function.work), default=None)


def is_program_of(program: str, function: str) -> bool:
    return _function_of(program) == _letters(function)


def _function_of(program: str) -> str:
    """The function `f` is compiled as `jit_f`."""
    return _letters(program.partition("_")[2])


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name)
