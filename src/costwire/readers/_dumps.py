"""What the files of an XLA dump say about each other.

A process numbers its programs from 0, and dumps each before and after optimizing it.
"""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress

from .._errors import Error
from .._notes import Note, listed, warning
from ._file_bytes import open_file
from ._inputs import InputFile
from ._record import DumpFacts

# A GPU's name has a dot in it, as in `module_0001.jit_step.sm_9.0a_gpu_after_optimizations`.
_PROGRAM = re.compile(
    r"module_(?P<number>[0-9]{1,9})\.(?P<name>.+?)\.(?:sm_[0-9]+\.)?[^.]*"
    r"(?P<stage>before|after)_optimizations\.hlo\.pb(?P<zipped>\.[gx]z)?",
    re.DOTALL,
)
_DEVICE_BYTES = re.compile(rb"device_memory_size: ([1-9][0-9]{0,17})\b")
_TWO_DUMPS = warning(
    "A folder holds several dumps, whose programs cannot be told apart. Dump into an empty one.",
    is_loss=True,
)


def dump_notes(files: Sequence[InputFile]) -> list[Note]:
    """Warn if the file names show that a dump is incomplete, or mixed with another."""
    stages: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for _, folder, found in _programs(files):
        stages[folder, found["number"], found["name"]].add(found["stage"])
    has_two_dumps = len({(folder, number) for folder, number, _ in stages}) < len(stages)
    notes = [_TWO_DUMPS] if has_two_dumps else []
    if unfinished := {program for (_, _, program), seen in stages.items() if "after" not in seen}:
        names = listed(sorted(unfinished), "and")
        text = "The dump lacks the optimized form of {}, whose compiling failed or was cut short."
        notes.append(warning(text.format(names), is_loss=True))
    return notes


def with_dump_facts(files: Sequence[InputFile]) -> list[InputFile]:
    """Number the programs of one name in a folder, and give each the size of its device."""
    result, seen = list(files), Counter[tuple[str, str]]()
    for index, folder, found in sorted(_programs(files), key=lambda row: int(row[2]["number"])):
        if found["stage"] == "after":
            seen[folder, found["name"]] += 1
            count = seen[folder, found["name"]]
            facts = DumpFacts(f"#{count}" if count > 1 else "", _device_bytes(folder, found))
            result[index] = files[index]._replace(dump=facts)
    return result


def _programs(files: Sequence[InputFile]) -> list[tuple[int, str, re.Match[str]]]:
    """The index, the folder and the parts of the name of each file that is a dumped program."""
    paths = (os.path.split(file.input if isinstance(file.input, str) else "") for file in files)
    return [
        (index, folder, found)
        for index, (folder, name) in enumerate(paths)
        if (found := _PROGRAM.fullmatch(name))
    ]


def _device_bytes(folder: str, program: re.Match[str]) -> int | None:
    """XLA describes the GPU in a text file beside each program."""
    name = f"module_{program['number']}.{program['name']}.gpu_target_config.pbtxt"
    for ending in ("", program["zipped"] or ""):
        if os.path.isfile(path := os.path.join(folder, name + ending)):
            found = _DEVICE_BYTES.search(_start_of(path))
            return int(found[1]) if found else None
    return None


def _start_of(path: str) -> bytes:
    with suppress(Error, OSError), open_file(path) as data:
        return data.head
    return b""
