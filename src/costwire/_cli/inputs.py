"""The arguments that name the input and limit its size, and the readers that they make."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

from .. import Error, Message
from .._limits import ALLOWED, ENDLESS, frames_for
from ..protos import by_name
from ..readers._detect.identify import FORMATS
from ..readers._inputs import RawInput
from ..readers._reader import Reader
from ..readers._record import Entry, Meter

T = TypeVar("T")

_UNITS = {"": 1, "K": 2**10, "M": 2**20, "G": 2**30, "T": 2**40}
_LIMITS = {
    "max_depth": "levels of nested messages (default: 100)",
    "max_message_size": "bytes in a message, a record or a text (default: 2G)",
    "max_unzipped_size": "bytes that gzip or xz data gives (default: 200 times its size, or 64M)",
    "max_line_length": "characters in a line of a log (default: 32M)",
    "max_number_length": "characters in a number (default: 4K)",
}


class FileError(Error):
    """An error that concerns only some of the command's files."""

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
    """Turn an `OSError` from reading into an `Error`, so that it is not blamed on the output."""
    try:
        yield from items
    except OSError as error:
        raise unreadable(error) from None


def unreadable(error: OSError) -> Error:
    reason = error.strerror or str(error)
    return FileError([error.filename], reason) if error.filename else Error(reason)


def _message_type(name: str) -> type[Message]:
    try:
        return by_name(name)
    except Error as error:
        raise argparse.ArgumentTypeError(f"{error}; try RunMetadata, StepStats or XSpace") from None


def add_limits(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("limits", "N may end in K, M, G or T").add_argument
    for name, purpose in _LIMITS.items():
        add(f"--{name.replace('_', '-')}", type=partial(_amount, name), metavar="N", help=purpose)


def chosen_limits(arguments: argparse.Namespace) -> dict[str, int]:
    return {name: value for name in _LIMITS if (value := vars(arguments).get(name))}


def raise_recursion_limit(depth: int) -> None:
    """Let this process recurse as far as messages of this depth need."""
    sys.setrecursionlimit(max(sys.getrecursionlimit(), frames_for(depth)))


def _amount(name: str, text: str) -> int:
    found, allowed = re.fullmatch(r"([0-9]{1,19})([KMGT]?)", text.upper()), ALLOWED[name]
    amount = int(found[1]) * _UNITS[found[2]] if found else 0
    if amount not in allowed:
        end = "up" if allowed.stop == ENDLESS else f"to {allowed[-1]}"
        raise argparse.ArgumentTypeError(f"expected a number from {allowed[0]} {end}, got {text!r}")
    return amount
