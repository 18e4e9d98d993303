"""`costwire convert`: a file's messages in another format."""

from __future__ import annotations

import argparse
import gzip
import shutil
import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from .. import Error, Message, encode
from .._collect.sources import has_own_steps
from .._notes import FileLabels, Note, listed, with_counts
from ..export._textual import write_textual
from ..readers import write_delimited, write_events
from ..readers._formats.frames import Writable
from ..readers._provenance import with_loss_marked
from ..readers._reader import Reader
from ..readers._record import Entry
from . import answer, inputs, output
from .terminal import print_notes, progress

_MOST_LABELS = 1000
_KEPT_IN_MEMORY = 1 << 23
_LIST = Note("Wrote a list of messages; other tools may need one, as --step picks.")
# The labels that each format cannot carry. A single message in text or JSON is as in binary.
_LOST_LABELS = {
    "binary": ("step", "tag", "time"),
    "delimited": ("step", "tag", "time", "file"),
    "events": ("file",),
}

EXAMPLES = """\
  costwire convert logs/ --to trace -o trace.json             a timeline for Perfetto
  costwire convert step.pb --to pprof -o step.pprof           time and bytes by scope
  costwire convert step.pbtxt --to binary -o step.pb
  costwire convert logs/ --step 3 --to json -o step3.json     one step of an event file
  costwire convert step.pb --to events -o logs/events.out.tfevents.1     for TensorBoard
  costwire convert host.xplane.pb --step 3 --redact --to binary -o shared.xplane.pb
  costwire convert cut.pb --salvage --to binary -o kept.pb.gz
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--to",
        required=True,
        choices=("binary", "text", "json", "delimited", "events", "trace", "pprof"),
        help="binary holds one message; trace is a timeline for Perfetto, and pprof a profile",
    )
    answer.add_redact(parser)
    answer.add_jobs(parser, ", for pprof")
    output.add_argument(parser)


def run(arguments: argparse.Namespace) -> None:
    arguments.output = output.checked(arguments.output, arguments.files, arguments.to)
    to, path = arguments.to, arguments.output
    if path == "-" and to not in ("text", "json", "trace") and sys.stdout.isatty():
        arguments.refuse("binary data would garble the terminal; give -o a file, or redirect it")
    convert = {"trace": _to_trace, "pprof": _to_pprof}.get(to, _to_messages)
    notes = convert(arguments)
    print_notes([*notes, answer.REDACTED] if arguments.redact else notes, sys.stderr)


def _to_trace(arguments: argparse.Namespace) -> list[Note]:
    from tempfile import SpooledTemporaryFile

    from ..analysis._timelines.timeline import write_timelines
    from ..export._chrome_trace import ChromeTraceWriter

    # Write to a draft, as a later input may be a better source that replaces what was written.
    with SpooledTemporaryFile(_KEPT_IN_MEMORY) as draft:
        # Timelines are written in order, so there is no work for an executor.
        writer, notes, counts = answer.analyse(
            lambda files, executor, **how: write_timelines(
                files, lambda: ChromeTraceWriter(draft), **how
            ),
            arguments,
        )
        notes = [*notes, *with_counts(counts + writer.notes)]
        writer.close(notes)
        draft.seek(0)
        with output.opened(arguments.output) as out:
            shutil.copyfileobj(draft, out)
    return notes


def _to_pprof(arguments: argparse.Namespace) -> list[Note]:
    from ..analysis._op_measures import op_measures
    from ..export._pprof import pprof_profile

    result = answer.analyse(op_measures, arguments)
    data = pprof_profile(result)
    with output.opened(arguments.output) as out:
        # A pprof file is always gzipped. If its name ends in .gz, `output` does that.
        out.write(data if arguments.output.endswith(".gz") else gzip.compress(data, mtime=0))
    return result.notes


def _entries(arguments: argparse.Namespace, reader: Reader) -> Iterator[Entry]:
    entries: Iterator[Entry] = map(with_loss_marked, inputs.entries(arguments, reader))
    if arguments.step is not None:
        from .._share.trim import trimmed

        entries = trimmed(entries, arguments.step, arguments.step_function, reader.notes)
    if redactor := answer.redactor(arguments):
        entries = map(redactor, entries)
    labels = FileLabels()
    return (entry._replace(file=entry.file and labels.of(entry.file)) for entry in entries)


def _to_messages(arguments: argparse.Namespace) -> list[Note]:
    with progress(writes_to_stdout=arguments.output == "-") as meter:
        reader = inputs.reader(arguments, meter, has_own_steps=has_own_steps, is_converting=True)
        notes = _write_entries(arguments, _entries(arguments, reader))
    return [*reader.notes, *notes]


def _write_entries(arguments: argparse.Namespace, rest: Iterator[Entry]) -> list[Note]:
    # Start reading before the output exists, so that a search of a directory does not find it.
    first_two = list(islice(rest, 2))
    is_list = len(first_two) > 1
    as_format = "binary" if arguments.to in ("text", "json") and not is_list else arguments.to
    lost: dict[str, set[object]] = {name: set() for name in _LOST_LABELS.get(as_format, ())}
    notes = _write_file(arguments, _noting_labels(chain(first_two, rest), lost), is_list)
    if len(lost.get("file", ())) == 1:  # a name that all messages share is no loss
        del lost["file"]
    if names := [name for name, values in lost.items() if values]:
        what = listed([f"{name}s" if is_list else name for name in names], "and")
        notes.append(Note(f"Left out the {what}, which this output cannot carry."))
    return notes


def _write_file(
    arguments: argparse.Namespace, entries: Iterator[Entry], is_list: bool
) -> list[Note]:
    with output.opened(arguments.output) as out:
        return _write_as(out, arguments, entries, is_list)


def _write_as(
    out: Writable, arguments: argparse.Namespace, entries: Iterator[Entry], is_list: bool
) -> list[Note]:
    if arguments.to == "binary":
        if is_list:
            raise _too_many(entries)
        entry = next(entries)
        # The redactor made these bytes itself. Any others are decoded first, to check them.
        is_ours = arguments.redact and isinstance(entry.content, bytes)
        out.write(entry.content if is_ours else encode(entry.message()))
    elif arguments.to == "delimited":
        write_delimited(out, _of_one_type(entries))
    elif arguments.to == "events":
        write_events(out, map(Entry.record, entries))
    else:
        notes = write_textual(out, map(Entry.record, entries), arguments.to == "json", is_list)
        return [*notes, _LIST] if is_list and arguments.step is None else notes
    return []


def _noting_labels(entries: Iterable[Entry], labels: dict[str, set[object]]) -> Iterator[Entry]:
    """Put up to two values of each of these labels into its set."""
    for entry in entries:
        for name, values in labels.items():
            if len(values) < 2 and (value := getattr(entry, name)) is not None:
                values.add(value)
        yield entry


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


def _of_one_type(entries: Iterable[Entry]) -> Iterator[Message]:
    cls = None
    for entry in entries:
        if cls and entry.cls is not cls:
            names = f"{cls.__qualname__} and {entry.cls.__qualname__}"
            raise Error(f"a delimited stream cannot tell {names} apart; pick one with --type")
        cls = entry.cls
        yield entry.message()
