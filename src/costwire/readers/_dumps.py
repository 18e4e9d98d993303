"""What the names of the files in an XLA dump say about it."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable

from .._notes import Note, listed, warning

_PROGRAM = re.compile(
    r"(module_[0-9]+)\.(.+)\.[^.]*(before|after)_optimizations\.hlo\.pb(?:\.gz)?", re.DOTALL
)
_TWO_DUMPS = warning(
    "A folder holds several dumps, whose programs cannot be told apart. Dump into an empty one.",
    is_loss=True,
)


def dump_notes(paths: Iterable[str]) -> list[Note]:
    """Each process numbers its programs from 0, and dumps each before and after optimizing it."""
    stages: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for folder, name in map(os.path.split, paths):
        if found := _PROGRAM.fullmatch(name):
            stages[folder, found[1], found[2]].add(found[3])
    has_two_dumps = len({(folder, number) for folder, number, _ in stages}) < len(stages)
    notes = [_TWO_DUMPS] if has_two_dumps else []
    if unfinished := {program for (_, _, program), seen in stages.items() if "after" not in seen}:
        names = listed(sorted(unfinished), "and")
        text = "The dump lacks the optimized form of {}, whose compiling failed or was cut short."
        notes.append(warning(text.format(names), is_loss=True))
    return notes
