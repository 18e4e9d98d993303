"""`costwire convert`: a file's messages in another format."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import chain, islice

from .. import Error, Message, encode
from ..export._output import whole_file
from ..export._textual import write_textual
from ..readers import write_delimited, write_events
from ..readers._record import Entry
from ..readers._streams import Writable
from ..readers._wording import listed
from . import source

_MOST_LABELS = 1000

EXAMPLES = """\
  costwire convert step.pbtxt --to binary -o step.pb
  costwire convert logs/ --step 3 --to json -o step3.json     one step of an event file
  costwire convert step.pb --to events -o logs/events.out.tfevents.1     for TensorBoard
  costwire convert cut.pb --salvage --to binary -o kept.pb.gz
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        required=True,
        choices=("binary", "text", "json", "delimited", "events"),
        help="the format; binary holds one message, and the others any number",
    )
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the file to write, gzipped if it ends in .gz; - is standard output",
    )


def run(arguments: argparse.Namespace) -> None:
    to, path = arguments.to, arguments.output
    if _is_input(path, arguments.file):
        raise Error(f"writing {path} would destroy the input; choose another name")
    if path == "-" and to not in ("text", "json") and sys.stdout.isatty():
        arguments.refuse("binary data would garble the terminal; give -o a file, or redirect it")
    reader = source.reader(arguments)
    lost: list[str] = []
    rest = source.reading(reader)
    # Reading starts before the output exists, so that a search does not come upon that.
    first_two = list(islice(rest, 2))
    entries, is_list = chain(first_two, rest), len(first_two) > 1
    with nullcontext(sys.stdout.buffer) if path == "-" else _output_file(path) as out:
        if to == "binary":
            if is_list:
                raise _too_many(entries)
            out.write(encode(first_two[0].message()))
        elif to == "delimited":
            write_delimited(out, _of_one_type(entries, lost))
        elif to == "events":
            write_events(out, map(Entry.record, entries))
        else:
            lost = write_textual(out, map(Entry.record, entries), to == "json", is_list)
            if is_list:
                lost.append("Wrote a list of messages; other tools may need one, as --step picks.")
    source.print_notes([*reader.notes, *lost], sys.stderr)


@contextmanager
def _output_file(path: str) -> Iterator[Writable]:
    try:
        with whole_file(path) as out:
            yield out
    except OSError as error:
        raise Error(f"cannot write {path}: {error.strerror}") from None


def _is_input(output: str, file: str) -> bool:
    with suppress(OSError):  # what does not exist is not destroyed
        if output == "-" or not os.path.isfile(output):
            return False
        if not os.path.isdir(file):
            return os.path.samestat(os.stat(output), os.stat(0 if file == "-" else file))
        inputs = (
            os.path.join(folder, name) for folder, _, names in os.walk(file) for name in names
        )
        return any(os.path.isfile(path) and os.path.samefile(path, output) for path in inputs)
    return False


def _too_many(entries: Iterable[Entry]) -> Error:
    count, steps, tags = 0, set(), set()
    for entry in entries:
        count += 1
        if entry.step is not None and count <= _MOST_LABELS:
            steps.add(entry.step)
        if entry.tag is not None and count <= _MOST_LABELS:
            tags.add(entry.tag)
    advice = "--to text, json or delimited keeps them all"
    if len(steps) > 1:
        advice = f"pick one with --step {listed([str(step) for step in sorted(steps)], 'or')}"
    elif len(tags) > 1:
        advice = f"pick one with --tag {listed([repr(tag) for tag in sorted(tags)], 'or')}"
    return Error(f"there are {count:,} messages, and a binary file holds one; {advice}")


def _of_one_type(entries: Iterable[Entry], lost: list[str]) -> Iterator[Message]:
    cls = None
    for entry in entries:
        if cls and entry.cls is not cls:
            names = f"{cls.__qualname__} and {entry.cls.__qualname__}"
            raise Error(f"a delimited stream cannot tell {names} apart; pick one with --type")
        if not lost and (entry.step, entry.tag, entry.time) != (None, None, None):
            lost.append("Left out steps, tags and times, which a delimited stream cannot carry.")
        cls = entry.cls
        yield entry.message()
