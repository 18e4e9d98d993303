"""The thresholds and the exit status of the commands that compare two recordings."""

from __future__ import annotations

import argparse
from collections.abc import Iterable

from .._notes import printable
from ..analysis._comparison.gate import FAILED, PASSED, UNDECIDED, percentage
from .answer import accepted_by
from .terminal import print_to_stderr

_EXIT_STATUS = {None: 0, PASSED: 0, FAILED: 1, UNDECIDED: 2}
_THRESHOLDS = {
    "--fail-work-above": "FLOPs, bytes, op executions or compiles",
    "--fail-above": "the wall time",
    "--fail-memory-above": "an allocator's peak, or a program's planned peak",
}


def add_thresholds(parser: argparse.ArgumentParser, has_filters: bool) -> None:
    add = parser.add_argument_group("thresholds, for exit status 1, or 2 if undecided").add_argument
    for option, what in _THRESHOLDS.items():
        if has_filters and option == "--fail-above":
            what += ", or with --kind, --name or --device of those ops' time"
        add(option, type=accepted_by(percentage), metavar="N%", help=f"growth of {what}")


def has_thresholds(arguments: argparse.Namespace) -> bool:
    return any([arguments.fail_work_above, arguments.fail_above, arguments.fail_memory_above])


def exit_status(gate: str | None, reasons: Iterable[str]) -> int:
    """Unless the gate passed, also print its reasons to standard error."""
    if gate != PASSED:
        for reason in reasons:
            print_to_stderr(f"costwire: {printable(reason)}")
    return _EXIT_STATUS[gate]
