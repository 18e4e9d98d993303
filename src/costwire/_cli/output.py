"""The file that a command writes."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from .. import Error
from ..export._output import (
    check_writable,
    descriptor_named_by,
    is_lost_by_replacing,
    recording_format,
    whole_file,
)
from ..readers._formats.frames import Writable


def add_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the file to write, gzipped if it ends in .gz; - is standard output",
    )


def checked(path: str, inputs: Sequence[str], format: str | None = None) -> str:
    """Check the path to write to before any work is done. Return it, or "-" for standard output.

    `format` is the format of the output, if the output is a recording.
    """
    held = _format_at(path)
    if any(_is_input(path, file, may_be_searched=bool(held)) for file in inputs):
        raise Error(f"writing {path} would destroy the input; choose another name")
    if path == "-" or descriptor_named_by(path) == 1:
        return "-"
    if held not in (None, format):
        raise _holds_a_recording(path)
    with _writing(path):
        check_writable(path)
    return path


@contextmanager
def opened(path: str) -> Iterator[Writable]:
    def check(draft: str) -> None:
        if is_lost_by_replacing(path, draft):
            raise _holds_a_recording(path)

    if path == "-":
        yield sys.stdout.buffer
        return
    with _writing(path), whole_file(path, check) as out:
        yield out


def _format_at(path: str) -> str | None:
    """The format of the recording that writing would replace. A descriptor is never replaced."""
    is_replaced = path != "-" and descriptor_named_by(path) is None
    return recording_format(path) if is_replaced else None


def _holds_a_recording(path: str) -> Error:
    return Error(
        f"{path} holds a recording, which would be lost; choose another name, or delete it"
    )


@contextmanager
def _writing(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _is_input(output: str, file: str, may_be_searched: bool) -> bool:
    with suppress(OSError):  # what does not exist is not destroyed
        if output == "-" or not os.path.isfile(output):
            return False
        if not os.path.isdir(file):
            return os.path.samestat(os.stat(output), os.stat(0 if file == "-" else file))
        # A file in an input directory is an input only if it is a recording, and not, say, a
        # report.
        return may_be_searched and _is_in_directory(output, file)
    return False


def _is_in_directory(file: str, directory: str) -> bool:
    paths = (
        os.path.join(folder, name) for folder, _, names in os.walk(directory) for name in names
    )
    return any(os.path.isfile(path) and os.path.samefile(path, file) for path in paths)
