"""What every command shares: the arguments that name its input, and its notes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TextIO, TypeVar

from .. import Error, Message
from .._notes import printable
from ..protos import by_name
from ..readers._detect.identify import FORMATS
from ..readers._inputs import RawInput
from ..readers._reader import Reader
from ..readers._record import Entry, Meter
from .signals import discard_output
from .terminal import terminal

T = TypeVar("T")


class FileError(Error):
    """Trouble with some of the command's files."""

    def __init__(self, files: Sequence[str], error: Error | str) -> None:
        super().__init__(str(error))
        self.files, self.error = files, error


def add_arguments(parser: argparse.ArgumentParser, finds_steps: bool) -> None:
    add = parser.add_argument_group("input").add_argument
    add(
        "files",
        nargs="+",
        metavar="FILE",
        help="traces, event files, logs or directories; - is standard input",
    )
    add("--step", type=int, metavar="N", help="only this step")
    if finds_steps:
        add(
            "--step-function",
            metavar="NAME",
            help="in a profile, one step for each call of this function or annotation",
        )
    add("--tag", help="only the run metadata with this tag in an event file")
    add("--salvage", action="store_true", help="read what is sound in a damaged file")
    add("--type", type=_message_type, metavar="NAME", help="the message, such as RunMetadata")
    add(
        "--from",
        dest="input_format",
        choices=FORMATS,
        help="the format; both come from the content by default",
    )


def add_other_side(parser: argparse._ActionsContainer) -> None:
    parser.add_argument(
        "--vs", nargs="+", metavar="AFTER", help="compare all of FILE ... with all of these"
    )


def sides(arguments: argparse.Namespace) -> list[list[str]]:
    """The files of each side of a comparison, if the arguments ask for one."""
    files = arguments.files
    if arguments.vs:
        return [files, arguments.vs]
    return [files[:1], files[1:]] if len(files) == 2 else [files]


def check_standard_input(arguments: argparse.Namespace, files: Sequence[str]) -> None:
    if files.count("-") > 1:
        arguments.refuse("standard input can be only one of the files")


def entries(arguments: argparse.Namespace, reader: Reader) -> Iterator[Entry]:
    check_standard_input(arguments, arguments.files)
    return reading(reader.entries(map(path_or_stdin, arguments.files)))


def reader(arguments: argparse.Namespace, meter: Meter | None, **options: Any) -> Reader:
    return Reader(
        type=arguments.type,
        format=arguments.input_format,
        step=arguments.step,
        tag=arguments.tag,
        salvage=arguments.salvage,
        meter=meter,
        **options,
    )


def path_or_stdin(file: str) -> RawInput:
    if file != "-":
        return file
    if sys.stdin is None:
        raise FileError([file], "it is closed")
    return sys.stdin.buffer


def reading(items: Iterable[T]) -> Iterator[T]:
    """Tell a failure to read from one to write, while both go on."""
    try:
        yield from items
    except OSError as error:
        raise unreadable(error) from None


def unreadable(error: OSError) -> Error:
    reason = error.strerror or str(error)
    return FileError([error.filename], reason) if error.filename else Error(reason)


def print_notes(notes: Iterable[str], out: TextIO) -> None:
    sys.stdout.flush()  # a closed pipe must end the run before the notes
    screen = terminal() if out is sys.stdout else None
    for note in notes:
        line = f"note: {printable(note)}"
        if out is sys.stderr:
            print_to_stderr(line)
        else:
            print(screen.styled(line, "dim") if screen else line, file=out)


def print_to_stderr(line: str) -> None:
    """If that fails, the output and the exit status still stand."""
    try:
        print(line, file=sys.stderr, flush=True)
    except OSError:
        discard_output(sys.stderr.fileno())


def _message_type(name: str) -> type[Message]:
    try:
        return by_name(name)
    except Error as error:
        raise argparse.ArgumentTypeError(f"{error}; try RunMetadata, StepStats or XSpace") from None
