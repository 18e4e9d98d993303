"""`costwire report`: one HTML file."""

from __future__ import annotations

import argparse
import os

from ..export.report._data import report_data
from ..export.report._page import page
from . import answer, output

EXAMPLES = """\
  costwire report step.pb -o report.html          timeline, memory, scopes and ops
  costwire report logs/ --step 3 -o step3.html    one step of a log directory
  costwire report old.pb new.pb -o diff.html      both, and what changed
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "after", nargs="?", metavar="AFTER", help="a recording to compare with FILE"
    )
    output.add_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    files = [file for file in (arguments.file, arguments.after) if file is not None]
    output.check(arguments.output, *files)
    data = answer.analyse(report_data, arguments, *files)
    names = _short_names(files)
    for recording, name in zip(data["recordings"], names):
        recording["name"] = name
    with output.opened(arguments.output) as out:
        out.write(page(" → ".join(names), data))


def _short_names(files: list[str]) -> list[str]:
    """A report is passed on, so it has no more of a path than tells the files apart."""
    paths = [["standard input"] if f == "-" else os.path.abspath(f).split(os.sep) for f in files]
    depths = range(1, max(map(len, paths)) + 1)
    depth = next((d for d in depths if len({tuple(path[-d:]) for path in paths}) == len(paths)), 1)
    return ["/".join(path[-depth:]) for path in paths]
