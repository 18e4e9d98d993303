"""What every command shares: the arguments that name its input, and its notes."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO, TypeVar

from .. import Error, Message
from ..analysis._inert import printable
from ..protos import by_name
from ..readers._identify import FORMATS
from ..readers._meter import Meter
from ..readers._reader import Origin, Reader
from .terminal import terminal

T = TypeVar("T")


class FileError(Error):
    """Trouble with one file, which need not be the command's first."""

    def __init__(self, file: str | None, reason: str) -> None:
        super().__init__(reason)
        self.file = file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("input").add_argument
    add("file", metavar="FILE", help="a trace, event file, log or directory; - is standard input")
    add("--step", type=int, metavar="N", help="only this step")
    add("--tag", help="only the run metadata with this tag in an event file")
    add("--salvage", action="store_true", help="read what is sound in a damaged file")
    add("--type", type=_message_type, metavar="NAME", help="the message, such as RunMetadata")
    add(
        "--from",
        dest="source_format",
        choices=FORMATS,
        help="the format; both come from the content by default",
    )


def reader(arguments: argparse.Namespace, meter: Meter | None) -> Reader:
    return Reader(
        origin(arguments.file),
        type=arguments.type,
        format=arguments.source_format,
        step=arguments.step,
        tag=arguments.tag,
        salvage=arguments.salvage,
        meter=meter,
    )


def origin(file: str) -> Origin:
    if file != "-":
        return file
    if sys.stdin is None:
        raise FileError(file, "it is closed")
    return sys.stdin.buffer


def reading(items: Iterable[T]) -> Iterator[T]:
    """Tell a failure to read from one to write, while both go on."""
    try:
        yield from items
    except OSError as error:
        raise Error(error.strerror or str(error)) from None


def print_notes(notes: Iterable[str], out: TextIO) -> None:
    sys.stdout.flush()  # a closed pipe must end the run before the notes
    screen = terminal() if out is sys.stdout else None
    for note in notes:
        line = f"note: {printable(note)}"
        print(screen.styled(line, "dim") if screen else line, file=out)


def _message_type(name: str) -> type[Message]:
    try:
        return by_name(name)
    except Error as error:
        raise argparse.ArgumentTypeError(f"{error}; try RunMetadata, StepStats or XSpace") from None
