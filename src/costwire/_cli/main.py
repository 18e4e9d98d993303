"""The entry point: picks a command, and turns every expected failure into one line."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from .. import Error, __version__
from .._errors import OUT_OF_MEMORY
from .._limits import changed_limits
from .._notes import listed, printable
from ..readers._diagnose import DamageError
from . import inputs
from .jobs import STOP_SIGNALS
from .terminal import discard_output, print_to_stderr

if TYPE_CHECKING:  # for tools such as PyInstaller, which find modules by their import statements
    from . import (  # noqa: F401
        calls,
        convert,
        costs,
        diff,
        dump,
        events,
        memory,
        ops,
        path,
        report,
        summary,
        vendor,
        why,
    )

_BAD_INPUT = 2
_INTERRUPTED = 130
_OBJECTS_PER_COLLECTION = 100_000

# Each is a module with EXAMPLES, add_arguments and run, imported only when it is named.
_COMMANDS = {
    "summary": "sum up a file on one screen; the default",
    "why": "say why the steps are slow, and what to change",
    "calls": "show what each thread called, and when the devices were idle",
    "ops": "rank ops by time",
    "events": "list every execution, one row each",
    "memory": "show memory peaks, and what was live then",
    "path": "find the critical path, and each op's slack",
    "diff": "compare two recordings",
    "costs": "give each op's FLOPs, bytes and share of the roofline",
    "report": "write one HTML file with the causes, a timeline, ops and memory",
    "dump": "print a file as text or JSON",
    "convert": "write a file in another format, one step of it, or a redacted copy",
    "vendor": "copy the parts of costwire that you need into your project",
}
_EXAMPLES = """\
  costwire step.pb                                   where the time and the memory went
  costwire why logs/                                 why a step is slow, and what to change
  costwire ops logs/ --by type                       time by op type, over every step
  costwire diff old.pb new.pb                        what got slower, and why
  costwire report step.pb -o report.html             a page to look at and pass on
  costwire convert step.pb --to json -o step.json    the same in another format
  costwire ops --help                                every option, and more examples
"""

_SECONDS_TO_CLEAN_UP = 3


def program() -> int:
    """Run `main` as a whole process, and so also tune the garbage collector and handle signals."""
    if getattr(sys, "frozen", False):  # a frozen program starts itself as each worker of --jobs
        from multiprocessing import freeze_support

        freeze_support()
    # Messages form no cycles, and searching for cycles at the usual rate takes a tenth of a run.
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    _interrupt_on_signals()
    try:
        status = main()
    except KeyboardInterrupt:  # raised while `main` was reporting another failure
        status = _INTERRUPTED
    gc.freeze()  # spares the collection at exit
    return status


def main(argv: Sequence[str] | None = None) -> int:
    if sys.stderr is None:  # it is closed, and `print` would use standard output instead
        sys.stderr = open(os.devnull, "w", errors="replace")  # noqa: SIM115 - it stays open
    if sys.stdout is None:
        return _fail("cannot write the output: standard output is closed")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    return _run_to_the_end(list(sys.argv[1:] if argv is None else argv))


def _run_to_the_end(words: list[str]) -> int:
    status = 0
    try:
        try:
            status = _run(_parse(words))
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except OSError as error:
        discard_output(sys.stdout.fileno())
        if not isinstance(error, BrokenPipeError):
            return _fail(f"cannot write the output: {error.strerror}")
    return status


def _parse(words: list[str]) -> argparse.Namespace:
    if words and _starts_with_summary_arguments(words):
        words.insert(0, "summary")
    # Adding an argument makes a formatter, and one without a width imports `shutil` to find it.
    fixed_width = partial(argparse.RawDescriptionHelpFormatter, width=80)
    parser = argparse.ArgumentParser(
        prog="costwire",
        usage="%(prog)s [-h] [--version] [COMMAND] FILE ...",
        description="Explain TensorFlow's performance data, without TensorFlow.",
        epilog=f"examples:\n{_EXAMPLES}",
        formatter_class=fixed_width,
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"costwire {__version__}")
    commands = parser.add_subparsers(
        prog="costwire", title="commands", metavar="COMMAND", required=True
    )
    # Making a parser for every command takes time, and only help and errors list them.
    names = words[:1] if words and words[0] in _COMMANDS else list(_COMMANDS)
    for name in names:
        purpose = _COMMANDS[name]
        command = commands.add_parser(
            name,
            help=purpose,
            description=f"{purpose[0].upper()}{purpose[1:]}.",
            formatter_class=fixed_width,
            allow_abbrev=False,
        )
        if words[:1] == [name]:
            module = import_module(f".{name}", __spec__.parent)
            command.epilog = f"examples:\n{module.EXAMPLES}"
            command.set_defaults(run=module.run, refuse=command.error)
            if name == "vendor":  # it reads no recording
                module.add_arguments(command)
            else:
                inputs.add_arguments(command, finds_steps=name not in ("dump", "path"))
                module.add_arguments(command)
                inputs.add_limits(command)
    for finished in (parser, *commands.choices.values()):
        finished.formatter_class = argparse.RawDescriptionHelpFormatter
    arguments, rest = parser.parse_known_args(words)
    # Options may come between files, and argparse leaves the files after an option in `rest`.
    end = rest.index("--") if "--" in rest else len(rest)
    if unknown := [word for word in rest[:end] if word.startswith("-") and word != "-"]:
        arguments.refuse(f"unrecognized arguments: {' '.join(unknown)}")
    listed_words = arguments.files if "files" in arguments else arguments.messages
    listed_words += rest[:end] + rest[end + 1 :]
    return arguments


def _starts_with_summary_arguments(words: list[str]) -> bool:
    first, *rest = words
    if first in (*_COMMANDS, "-h", "--help", "--version"):
        return False
    # A word that is no file, with another after it, is a mistyped command.
    is_typo = (
        first.isalpha() and not os.path.exists(first) and rest and not rest[0].startswith("--")
    )
    return not is_typo


def _run(arguments: argparse.Namespace) -> int:
    chosen = inputs.chosen_limits(arguments)
    inputs.raise_recursion_limit(chosen.get("max_depth", 0))
    try:
        with changed_limits(**chosen, are_options=True):
            return int(arguments.run(arguments) or 0)
    except Error as error:
        return _fail_with(error, arguments)
    except OUT_OF_MEMORY:
        pass  # the end of this block frees what the traceback holds
    return _fail_with("not enough memory", arguments)


def _fail_with(cause: Error | str, arguments: argparse.Namespace) -> int:
    sys.stdout.flush()
    given = vars(arguments)
    files: Sequence[str] = [*(given.get("files") or [given["folder"]]), *(given.get("vs") or ())]
    if isinstance(cause, inputs.FileError):
        files, cause = cause.files, cause.error
    if len(files) > 1 and isinstance(cause, DamageError) and cause.file:
        return _fail(str(cause))  # it already says which of the files it is about
    names = ["standard input" if file == "-" else file for file in files]
    return _fail(f"{listed(names, 'and')}: {cause}")


def _fail(reason: str) -> int:
    print_to_stderr(f"costwire: {printable(reason)}")
    return _BAD_INPUT


def _interrupt_on_signals() -> None:
    """Make the signals that stop a process raise `KeyboardInterrupt`, unless they are ignored.

    The command can then clean up. At exit it raises the signal again, as shells expect.
    """
    received: list[int] = []

    def end_by_signal(*_: object) -> None:
        if received and os.name == "posix":
            signal.signal(received[0], signal.SIG_DFL)
            signal.raise_signal(received[0])

    def interrupt(number: int, _: object) -> None:
        if received:  # `timeout` sends its signal twice, which must not cut the cleaning short
            return
        received.append(number)
        discard_output(1)
        if os.name == "posix":  # cleaning up can hang, as on a pipe that nobody reads
            signal.signal(signal.SIGALRM, end_by_signal)
            signal.alarm(_SECONDS_TO_CLEAN_UP)
        raise KeyboardInterrupt

    atexit.register(end_by_signal)  # the first to register runs last
    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, interrupt)
