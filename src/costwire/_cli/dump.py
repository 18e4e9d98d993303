"""`costwire dump`: any file's messages as text or JSON, or its bytes as fields."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain
from typing import Any

from .. import Error
from .._notes import Note
from ..export._raw import raw_lines
from ..export._textual import write_textual
from ..readers._file_bytes import FileBytes, open_file
from ..readers._formats.frames import Writable
from ..readers._reader import Reader
from ..readers._record import Entry
from . import inputs
from .terminal import print_notes, progress

EXAMPLES = """\
  costwire dump step.pb                    the message in text format
  costwire dump logs/ --step 3             one step's run metadata
  costwire dump train.log --format json    every __LOG_MEMORY__ message, with its time
  costwire dump unknown.bin --raw          field numbers and offsets, with no schema
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--format", choices=("text", "json"), help="(default: text)")
    add("--raw", action="store_true", help="show any protobuf bytes, up to the point of damage")


def run(arguments: argparse.Namespace) -> None:
    # Text format is UTF-8 whatever the locale, and Python's own escapes would change a string.
    out = sys.stdout.buffer
    if arguments.raw:
        out.writelines(map(str.encode, inputs.reading(_raw(arguments))))
        return
    with progress(writes_to_stdout=True) as meter:
        notes = _write_messages(out, arguments, inputs.reader(arguments, meter))
    print_notes(notes, sys.stderr)


def _write_messages(out: Writable, arguments: argparse.Namespace, reader: Reader) -> list[Note]:
    records = map(Entry.record, inputs.entries(arguments, reader))
    first = next(records)  # now the reader knows what kind of file it has
    is_json = arguments.format == "json"
    lost = write_textual(out, chain([first], records), is_json, as_list=reader.log.is_stream)
    return [*reader.notes, *lost]


def _raw(arguments: argparse.Namespace) -> Iterator[str]:
    if any(vars(arguments)[name] is not None for name in ("type", "input_format", "step", "tag")):
        arguments.refuse(
            "--raw shows the file's bytes, and takes no --type, --from, --step or --tag"
        )
    if len(arguments.files) > 1:
        arguments.refuse("--raw shows one file")
    content, cut_off = _content(inputs.path_or_stdin(arguments.files[0]))
    if not content and not cut_off:
        raise Error("the file is empty")
    yield from raw_lines(content)
    if cut_off:
        raise Error(f"the {cut_off}")


def _content(file: Any) -> tuple[bytes, str | None]:
    with open_file(file) if isinstance(file, str) else nullcontext(FileBytes(file)) as data:
        return data.read_one_message(), data.cut_off
