"""`costwire report`: one HTML file."""

from __future__ import annotations

import argparse
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import Any

from ..analysis._report.data import report_data
from ..export.report._page import page
from ..readers._wording import Note
from . import answer, inputs, output

EXAMPLES = """\
  costwire report step.pb -o report.html          why it is slow, timeline, ops and memory
  costwire report logs/ --step 3 -o step3.html    one step of a log directory
  costwire report old.pb new.pb -o diff.html      both, and what changed
  costwire report runs/*.pb --merge -o all.html   many files as one recording
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    inputs.add_other_side(choice)
    choice.add_argument("--merge", action="store_true", help="merge two files, and do not compare")
    answer.add_peaks(parser)
    answer.add_jobs(parser)
    output.add_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    sides = [arguments.files] if arguments.merge else inputs.sides(arguments)
    path = output.checked(arguments.output, *chain(*sides))
    data = answer.analyse(report_data, arguments, *sides)
    recordings = data["recordings"]
    # Notes also name the files in a folder, and those that a list of messages was made from.
    sources = filter(os.path.isabs, chain(*(recording.pop("files") for recording in recordings)))
    short_names = _short_names(chain(sources, *sides))
    shorten = _path_shortener(short_names)
    for recording, (first, *others) in zip(recordings, sides):
        recording["name"] = short_names[first] + (f" and {len(others):,} more" if others else "")
        for section in recording.values():
            _reword_notes(section, shorten, "ops")
    _reword_notes(data["comparison"], shorten, "diff")
    title = " → ".join(recording["name"] for recording in recordings)
    for option in ("step", "tag"):
        if vars(arguments)[option] is not None:
            title += f", {option} {vars(arguments)[option]}"
    with output.opened(path) as out:
        out.write(page(title, data))


def _reword_notes(section: Any, shorten: Callable[[str], str], command: str) -> None:
    """`report` has no `--kind`, so a note that advises it gets the `command` that has."""

    def reworded(note: Note) -> str:
        if note.option == "--kind":
            return shorten(note.replace("--kind", f"costwire {command} --kind"))
        return shorten(note)

    if isinstance(section, dict):
        section["notes"] = list(map(reworded, section["notes"]))


def _short_names(files: Iterable[str]) -> dict[str, str]:
    """A report is passed on, so it has no more of a path than tells the files apart."""
    endings = {file: _endings(file) for file in files}
    uses = Counter(chain(*set(endings.values())))
    return {
        file: next((ending for ending in own if uses[ending] == 1), own[-1])
        for file, own in endings.items()
    }


def _endings(file: str) -> tuple[str, ...]:
    """For /a/b/c, they are c, b/c, a/b/c and /a/b/c."""
    parts = ["standard input"] if file == "-" else os.path.abspath(file).split(os.sep)
    return tuple("/".join(parts[start:]) for start in reversed(range(len(parts))))


def _path_shortener(short_names: Mapping[str, str]) -> Callable[[str], str]:
    """A function that puts the short names into a text. A folder's name may start a longer path."""
    shorter = {
        file.rstrip(os.sep): name
        for file, name in short_names.items()
        if os.sep in file.rstrip(os.sep)
    }
    if not shorter:
        return str
    choices = "|".join(map(re.escape, sorted(shorter, key=len, reverse=True)))
    pattern = re.compile(rf"(?<!\S)(?:{choices})(?!\w)")
    return lambda text: pattern.sub(lambda found: shorter[found[0]], text)
