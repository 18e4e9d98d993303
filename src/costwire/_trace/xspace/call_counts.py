"""Counting what a profile repeats, so that a comparison can tell how long each side is."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence

from ..model import MARK_KIND, REPEATS, Calls
from .functions import FunctionSizes, called_functions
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
    sequences = [[name for _, name in calls]]
    for device in runs.modules:
        sequences.append([program_of(profile, runs, run) for run in runs.in_order(device)])
    sizes = FunctionSizes(profile)
    counts, recurring, heavy = Counter(kinds), _recurring(kinds, set(kinds)), set(kinds)
    for sequence in filter(None, sequences):
        counts |= Counter(sequence)
        heavy |= sizes.heavy(set(sequence))
        recurring |= _recurring(sequence, heavy)
    main, has_marks = max(times, key=times.__getitem__, default=""), bool(steps)
    # Without marks on the host, a TPU marks the run of every program as a step.
    if not marks and 0 < len(steps) <= max(map(len, runs.modules.values()), default=0):
        inferred = infer_steps(profile, runs, preferred)
    if inferred:
        counts[inferred.function] = len(inferred.windows)
        main, has_marks = inferred.function, False
    candidates = frozenset({*recurring, *heavy, main} & counts.keys())
    return Calls(counts, recurring, candidates, main, has_marks)


def _kinds(marks: Sequence[Mark]) -> list[str]:
    """The profiler can start or stop inside a mark. An event of the runtime then stands for it."""
    kinds = [MARK_KIND + LAST_NUMBER.sub("", mark.name).strip() for mark in marks]
    for edge, neighbour in (0, 1), (-1, -2):
        if len(marks) > 1 and KNOWN_EVENT.match(marks[edge].name):
            kinds[edge] = kinds[neighbour]
    return kinds


def _recurring(sequence: Sequence[str], heavy: set[str]) -> dict[str, tuple[int, int]]:
    """The names that take turns with the heavy ones that repeat, from the start to the end.

    This goes by order and not by time, so every recording of one program gives the same answer.
    """
    counts = Counter(sequence)
    loops = {name for name in heavy if counts[name] >= REPEATS}
    seen, total = Counter[str](), 0
    positions: defaultdict[str, list[int]] = defaultdict(list)  # among the others' calls
    for name in sequence:
        positions[name].append(total - seen[name])
        if name in loops:
            seen[name], total = seen[name] + 1, total + 1
    found = {}
    for name, at in positions.items():
        longest_gap = max((later - earlier for earlier, later in zip(at, at[1:])), default=0)
        before, after = at[0], total - seen[name] - at[-1]
        if loops == {name} or (len(set(at)) >= REPEATS and max(before, after) <= 2 * longest_gap):
            found[name] = at[-1] - at[0], before + after
    return found
