"""`costwire convert`: a file's messages in another format."""

from __future__ import annotations

import argparse
import gzip
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .. import Error, Message, encode
from ..export._textual import write_textual
from ..readers import write_delimited, write_events
from ..readers._record import Entry
from ..readers._wording import listed
from . import answer, output, source
from .progress import progress

_MOST_LABELS = 1000
_LIST = "Wrote a list of messages; other tools may need one, as --step picks."

EXAMPLES = """\
  costwire convert logs/ --to trace -o trace.json             a timeline for Perfetto
  costwire convert step.pb --to pprof -o step.pprof           time and bytes by scope
  costwire convert step.pbtxt --to binary -o step.pb
  costwire convert logs/ --step 3 --to json -o step3.json     one step of an event file
  costwire convert step.pb --to events -o logs/events.out.tfevents.1     for TensorBoard
  costwire convert cut.pb --salvage --to binary -o kept.pb.gz
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        required=True,
        choices=("binary", "text", "json", "delimited", "events", "trace", "pprof"),
        help="binary holds one message; trace is a timeline for Perfetto, and pprof a profile",
    )
    answer.add_jobs(parser, ", for pprof")
    output.add_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    to, path = arguments.to, arguments.output
    output.check(path, *arguments.files)
    if path == "-" and to not in ("text", "json", "trace") and sys.stdout.isatty():
        arguments.refuse("binary data would garble the terminal; give -o a file, or redirect it")
    convert = {"trace": _to_trace, "pprof": _to_pprof}.get(to, _to_messages)
    source.print_notes(convert(arguments), sys.stderr)


def _to_trace(arguments: argparse.Namespace) -> list[str]:
    from ..export._chrome_trace import chrome_trace

    # The events go out in order, so there is no work for an executor.
    events, notes = answer.analyse(
        lambda *files, executor, **how: chrome_trace(*files, **how), arguments
    )
    with events, output.opened(arguments.output) as out:
        shutil.copyfileobj(events, out)
    return notes


def _to_pprof(arguments: argparse.Namespace) -> list[str]:
    from ..export._pprof import pprof_profile

    data, notes = answer.analyse(pprof_profile, arguments)
    with output.opened(arguments.output) as out:
        # The format is gzipped whatever its name, and a name in .gz sees to that itself.
        out.write(data if arguments.output.endswith(".gz") else gzip.compress(data, mtime=0))
    return notes


def _to_messages(arguments: argparse.Namespace) -> list[str]:
    to, path = arguments.to, arguments.output
    with progress(writes_to_stdout=path == "-") as meter:
        reader = source.reader(arguments, meter)
        lost: list[str] = []
        rest = source.entries(arguments, reader)
        # Reading starts before the output exists, so that a search does not come upon that.
        first_two = list(islice(rest, 2))
        entries, is_list = chain(first_two, rest), len(first_two) > 1
        with output.opened(path) as out:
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
                lost += [_LIST] * is_list
    return [*reader.notes, *lost]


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
