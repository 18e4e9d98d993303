"""The entry point: picks a command, and turns every expected failure into one line."""

from __future__ import annotations

import argparse
import io
import os
import sys
from collections.abc import Sequence

from .. import Error, __version__
from ..export._text import printable
from . import convert, dump, ops

_BAD_INPUT = 2
_INTERRUPTED = 130

_EXAMPLES = """\
examples:
  costwire ops step.pb                               the slowest ops
  costwire ops logs/ --by type                       time by op type, over every step
  costwire dump train.log                            the messages in any file
  costwire convert step.pb --to json -o step.json    the same in another format
  costwire ops --help                                every option, and more examples
"""


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stdout is None:
        return _fail("cannot write the output: standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            return _run(_parser().parse_args(argv))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        # Python flushes once more as it exits, and would report the same failure again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            return 0
        return _fail(f"cannot write the output: {error.strerror}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="costwire",
        description="Explain TensorFlow's performance data, without TensorFlow.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"costwire {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in (ops, dump, convert):
        command.add_command(commands)
    return parser


def _run(arguments: argparse.Namespace) -> int:
    source = "standard input" if arguments.file == "-" else arguments.file
    try:
        arguments.run(arguments)
    except Error as error:
        sys.stdout.flush()
        return _fail(f"{source}: {error}")
    except MemoryError:
        return _fail(f"{source}: not enough memory")
    return 0


def _fail(reason: str) -> int:
    print(f"costwire: {printable(reason)}", file=sys.stderr)
    return _BAD_INPUT
