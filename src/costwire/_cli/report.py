"""`costwire report`: one HTML file."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Collection
from itertools import chain

from .._notes import Importance
from ..analysis._report.data import report_data
from ..export.report import page
from . import answer, gate, inputs, output
from .terminal import print_notes

EXAMPLES = """\
  costwire report step.pb -o report.html          why it is slow, timeline, ops and memory
  costwire report logs/ --step 3 -o step3.html    one step of a log directory
  costwire report old.pb new.pb -o diff.html      both, and what changed
  costwire report a b --fail-above 5% -o d.html   also a gate, with diff's exit status
  costwire report runs/*.pb --merge -o all.html   many files as one recording
  costwire report logs/ --redact -o shared.html   without your names
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    choice = parser.add_mutually_exclusive_group()
    inputs.add_other_side(choice)
    choice.add_argument("--merge", action="store_true", help="merge two files, and do not compare")
    gate.add_thresholds(parser, has_filters=False)
    answer.add_redact(parser)
    answer.add_peaks(parser)
    answer.add_jobs(parser)
    output.add_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    sides = [arguments.files] if arguments.merge else inputs.sides(arguments)
    if gate.has_thresholds(arguments) and len(sides) != 2:
        arguments.refuse("a threshold needs two files or directories, or two sides with --vs")
    path = output.checked(arguments.output, list(chain(*sides)))
    data, collected = answer.analyse(report_data, arguments, *sides)
    for recording, named, side in zip(data["recordings"], sides, collected):
        recording["name"] = "redacted recording" if arguments.redact else _name(named, side.files)
    title = " → ".join(recording["name"] for recording in data["recordings"])
    for option in ("step", "tag"):
        if vars(arguments)[option] is not None and not arguments.redact:
            title += f", {option} {vars(arguments)[option]}"
    _write(path, page(title, data))
    # The page leaves out the names of files and folders, so print the notes that have them.
    notes = [note for side in collected for note in side.notes if note.shareable != note]
    if arguments.redact:  # the details would list the files' stand-ins
        notes = [*(note for note in notes if note.importance is Importance.KEY), answer.REDACTED]
    print_notes(notes, sys.stderr)
    comparison = data["comparison"]
    return gate.exit_status(comparison["gate"], comparison["reasons"]) if comparison else 0


def _write(path: str, content: bytes) -> None:
    with output.opened(path) as out:
        out.write(content)


def _name(named: list[str], read: Collection[str]) -> str:
    """Name a recording by its files' base names. A report is passed on, so it names no folder."""
    first, *others = read if any(map(os.path.isdir, named)) else named
    name = "standard input" if first == "-" else os.path.basename(first)
    return f"{name} and {len(others):,} more" if others else name
