"""Counting what a profile repeats, so that a comparison can tell how long each side is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..model import MARK_KIND, REPEATS, Calls
from .functions import called_functions
from .host_events import KNOWN_EVENT
from .inferred_steps import Inferred, infer_steps, program_of
from .marks import LAST_NUMBER, Mark
from .profile import Profile
from .program_runs import ProgramRuns


def count_calls(
    profile: Profile,
    runs: ProgramRuns,
    steps: list[list[Mark]],
    inferred: Inferred | None,
    preferred: str,
) -> Calls:
    """`steps` are the marked ones."""
    marks = [step[0] for step in steps if step[0].thread is not None]
    kinds, times = _kinds(marks), Counter[str]()
    for kind, mark in zip(kinds, marks):
        times[kind] += mark.end - mark.start
    calls = sorted((span, f.name) for f in called_functions(profile) for span in f.spans)
    sequences = [kinds, [name for _, name in calls]]
    for modules in runs.modules.values():
        in_order = sorted(filter(runs.has_ops, modules), key=runs.starts.__getitem__)
        sequences.append([program_of(profile, runs, run) for run in in_order])
    counts = Counter[str]()
    for sequence in sequences:
        counts |= Counter(sequence)
    recurring = frozenset[str]().union(*map(_recurring, sequences))
    # Without marks on the host, a TPU marks the run of every program as a step.
    if not marks and 0 < len(steps) <= max(map(len, runs.modules.values()), default=0):
        inferred = infer_steps(profile, runs, preferred)
    if inferred:
        counts[inferred.function] = len(inferred.windows)
        return Calls(counts, recurring, inferred.function, has_marks=False)
    return Calls(counts, recurring, max(times, key=times.__getitem__, default=""), bool(steps))


def _kinds(marks: Sequence[Mark]) -> list[str]:
    """The profiler can start or stop inside a mark. An event of the runtime then stands for it."""
    kinds = [MARK_KIND + LAST_NUMBER.sub("", mark.name).strip() for mark in marks]
    for edge, neighbour in ((0, 1), (-1, -2)) if len(marks) > 1 else ():
        if KNOWN_EVENT.match(marks[edge].name):
            kinds[edge] = kinds[neighbour]
    return kinds


def _recurring(sequence: Sequence[str]) -> set[str]:
    """The names that take turns with all the others that repeat, from the start to the end.

    This goes by order and not by time, so every recording of one program gives the same answer.
    """
    counts = Counter(sequence)
    repeating = [name for name in sequence if counts[name] >= REPEATS]
    positions: defaultdict[str, list[int]] = defaultdict(list)
    for position, name in enumerate(repeating):
        positions[name].append(position)
    found = set()
    for name, at in positions.items():
        gaps = [later - earlier - 1 for earlier, later in zip(at, at[1:])]
        turns = 1 + sum(map(bool, gaps))
        edge = max(at[0], len(repeating) - 1 - at[-1])
        if len(positions) == 1 or (turns >= REPEATS and edge <= 2 * max(gaps)):
            found.add(name)
    return found
