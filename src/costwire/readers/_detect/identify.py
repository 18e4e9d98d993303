"""Choosing the reader for a file, by the first bytes of its content."""

from __future__ import annotations

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from io import BytesIO
from typing import TypeVar

from ... import protos
from ..._errors import DecodeError, Error
from ..._message import Message
from ..._notes import loss
from ...wire import iter_fields
from .._diagnose import AdvisedError, CutOffFileError, diagnose_binary, problem_and_advice
from .._file_bytes import FileBytes, open_file
from .._formats.events import FILE_VERSION, all_events, run_metadata_entries
from .._formats.frames import (
    FOOTER,
    HEADER,
    CheckedFrames,
    delimited_frames,
    frame_entries,
    starts_with_record,
    tfrecord_frames,
)
from .._message_types import LOG_LABEL, PROGRAM
from .._record import Entry, IdentifiedFile, ReadOptions
from .._salvage import check_not_cut_off
from .binary import ONE_MESSAGE, TypeScore, detect, is_program, ranges_by_format

T = TypeVar("T")

FORMATS = ("binary", "delimited", "text", "json", "tfrecord", "log")

# Binary protobuf is full of control bytes. The pattern ignores those that text has too: the codes
# for colours and progress bars in a log, and the single NULs in UTF-16.
_CONTROL_BYTE = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\0{4}")
_LOG_RECORD = re.compile(rb"log_memory\.cc:\d+\] " + LOG_LABEL.encode())
_TEXT_SAMPLE = 512
_TEXT_SYNTAX = re.compile(rb'\A\s*(?:#.*\s*)*[A-Za-z_]\w*\s*[:{<]|":|' + LOG_LABEL.encode())
_LONG_FIELD = re.compile(rb"\n[\x80-\xff]")  # how a binary trace starts
_VERSION_FIELD = b"\x1a\x0d" + FILE_VERSION.encode()
_MODULE = 1  # the number of `HloProto.hlo_module`


def identify(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    """Find the file's format and message types. The entries are read when they are iterated."""
    may_be_empty = options.cls and options.format == "binary"  # a message with no field set
    if not data.head and not may_be_empty:
        raise AdvisedError(f"the {data.cut_off}" if data.cut_off else "the file is empty")
    with _naming_the_first_cause(data):
        file = _identify_by_format(data, options)
    return file._replace(entries=_checked_entries(data, file, options))


def peek(path: str, read: Callable[[IdentifiedFile], T]) -> T | None:
    """Identify a file and pass it to `read`. Return None on an error.

    This is for choosing among files. The error is reported later, if the file is chosen.
    """
    with suppress(Error, OSError), open_file(path) as data:
        return read(identify(data, ReadOptions([])))
    return None


def _checked_entries(
    data: FileBytes, file: IdentifiedFile, options: ReadOptions
) -> Iterator[Entry]:
    """Handle the damage that any format can have: cut-off compressed data, and corrupt messages."""
    with _naming_the_first_cause(data):
        for entry in file.entries:
            if data.cut_off and not file.is_stream and not options.salvage:
                problem = "the end of the message may be missing"
                raise AdvisedError(problem, "--salvage reads the rest")
            if kept := _salvaged(entry, options):
                yield kept
    if data.cut_off:
        options.notes.append(loss(f"The {data.cut_off}."))


def _salvaged(entry: Entry, options: ReadOptions) -> Entry | None:
    if not options.salvage or not isinstance(entry.content, bytes):
        return entry
    if entry.cls.__qualname__ == PROGRAM:  # a part of a program would mislead
        return entry
    return entry.salvaged(options.notes)


@contextmanager
def _naming_the_first_cause(data: FileBytes) -> Iterator[None]:
    """If compressed data is cut off, say so in any error, as that is what caused it."""
    try:
        yield
    except UnicodeError as error:
        raise Error(f"damaged text: {error}") from None
    except Error as error:
        if not data.cut_off:
            raise
        problem, advice = problem_and_advice(error)
        offset = getattr(error, "offset", 0)
        raise CutOffFileError(f"the {data.cut_off}: {problem}", advice, offset=offset) from None


def _identify_by_format(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    head, format = data.head, options.format
    if format == "tfrecord" or (not format and _is_tfrecord(head)):
        return _identify_tfrecord(data, options)
    if format in ("binary", "delimited"):
        return _identify_binary(data, [format], options)
    if format or _is_text(head):
        from .text import identify_text  # imported here, as binary data needs no parser

        return identify_text(data, options)
    return _identify_binary(data, ["binary", "delimited"], options)


def _is_tfrecord(head: bytes) -> bool:
    # If the first header is damaged, an event file still has its version after 9 bytes of time.
    return starts_with_record(head) or head.startswith(_VERSION_FIELD, HEADER.size + 9)


def _is_text(head: bytes) -> bool:
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return True
    if _CONTROL_BYTE.search(head, 0, _TEXT_SAMPLE):
        return bool(_LOG_RECORD.search(head))  # a log holds whatever any library printed
    if len(head) > _TEXT_SAMPLE:
        return True
    # A short binary message may have no control bytes, so see whether it decodes.
    try:
        list(iter_fields(head))
    except DecodeError:
        return not _LONG_FIELD.match(head)
    return bool(_TEXT_SYNTAX.search(head))


def _identify_binary(data: FileBytes, formats: list[str], options: ReadOptions) -> IdentifiedFile:
    if not options.cls and "binary" in formats and is_program(data.head):
        from ...protos._hlo import HloProto  # declaring it is slow

        return IdentifiedFile((HloProto,), _program(data, HloProto), False, "binary")
    format, cls = detect(data.head, ranges_by_format(data.head, formats), options)
    if format == "binary":
        entries = _bare_message(data, cls, options)
        return IdentifiedFile((cls,), entries, is_stream=False, format=format)
    frames = CheckedFrames(delimited_frames(data.stream), options)
    return IdentifiedFile((cls,), frame_entries(cls, frames), is_stream=True, format=format)


def _program(data: FileBytes, cls: type[Message]) -> Iterator[Entry]:
    content = data.read_one_message()
    check_not_cut_off(cls, content)
    if sum(field.number == _MODULE for field in iter_fields(content)) > 1:
        raise AdvisedError("the file holds several programs, joined", "give each its own file")
    yield Entry(cls, content)


def _bare_message(data: FileBytes, cls: type[Message], options: ReadOptions) -> Iterator[Entry]:
    content = data.read_one_message()
    try:
        check_not_cut_off(cls, content)
    except DecodeError:
        if not TypeScore(cls, data.head, ONE_MESSAGE).is_plausible:
            diagnose_binary(data.head)
        if not options.salvage:
            raise
    yield Entry(cls, content)


def _identify_tfrecord(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    head, cls = data.head, options.cls
    layouts = ranges_by_format(head, ["tfrecord"])
    frames = CheckedFrames(tfrecord_frames(data.stream), options)
    if not starts_with_record(head) or b"\r\n" in head:
        diagnose_binary(head)
    if not _holds_events(head, TypeScore(protos.Event, head, layouts["tfrecord"]), cls):
        cls = detect(head, layouts, options)[1]
        return IdentifiedFile((cls,), frame_entries(cls, frames), is_stream=True, format="tfrecord")
    if options.events:
        return IdentifiedFile((protos.Event,), all_events(frames), is_stream=True, format="events")
    if cls not in (None, protos.RunMetadata):
        raise Error("this is an event file, so --type can be RunMetadata or Event")
    entries = run_metadata_entries(frames, options)
    return IdentifiedFile((protos.RunMetadata,), entries, is_stream=True, format="events")


def _holds_events(head: bytes, score: TypeScore, cls: type[Message] | None) -> bool:
    if cls is protos.Event or FILE_VERSION.encode() in head[:40]:
        return True
    # Any bytes fit `Event.graph_def`, so the first field must be a time, step, summary or trace.
    return cls in (None, protos.RunMetadata) and score.is_clean and head[HEADER.size] in b"\t\x10*B"


class StreamCheck:
    """Tells when enough of a pipe has arrived to identify it, so that no message is held back.

    Call it with the bytes so far. It returns true once they are a stream with a whole record.
    """

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._tried: dict[str, int] = {}

    def __call__(self, head: bytes) -> bool:
        records = _whole_records(head)
        if records == self._tried:  # identifying is slow, and no new record has arrived
            return False
        self._tried = records
        file = self._identified(head)
        if file is None:
            return False
        if file.format == "delimited" and not self._options.format:
            # The start of one long message can look like a short record.
            score = TypeScore(file.types[0], head, ONE_MESSAGE)
            if score.is_clean and score.runs_past_end:
                return False
        return bool(records.get(file.format))

    def _identified(self, head: bytes) -> IdentifiedFile | None:
        try:
            return identify(FileBytes(BytesIO(head)), self._options._replace(notes=[]))
        except Error:
            return None


def _whole_records(head: bytes) -> dict[str, int]:
    """For each format that has records, how many of them `head` would hold."""
    ranges = ranges_by_format(head, ["delimited", "tfrecord"])
    tfrecords = sum(end + FOOTER.size <= len(head) for _, end in ranges["tfrecord"])
    return {
        "delimited": sum(end <= len(head) for _, end in ranges["delimited"]),
        "tfrecord": tfrecords,
        "events": tfrecords,
        "log": head.count(LOG_LABEL.encode(), 0, head.rfind(b"\n") + 1),
    }
