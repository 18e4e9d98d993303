"""Working out a file's format and message type from its content."""

from __future__ import annotations

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from .. import protos
from .._errors import DecodeError, Error
from .._message import Message
from .._notes import loss
from ..wire import iter_fields
from ._candidates import LABEL, PROGRAM
from ._delimited import delimited_frames
from ._detect import detect, spans_by_format
from ._diagnose import AdvisedError, CutOffFileError, diagnose_binary, problem_and_advice
from ._events import FILE_VERSION, all_events, run_metadata_entries
from ._file_bytes import FileBytes, open_file
from ._frames import SoundFrames, frame_entries
from ._programs import is_program
from ._record import Entry, IdentifiedFile, ReadOptions
from ._salvage import check_not_cut_off, salvage
from ._tfrecord import HEADER, starts_with_record, tfrecord_frames
from ._type_score import TypeScore

T = TypeVar("T")

FORMATS = ("binary", "delimited", "text", "json", "tfrecord", "log")

# Binary protobuf is full of control bytes. This leaves out the ones that a log uses for colours
# and progress bars, and the single NULs that UTF-16 text has.
_CONTROL_BYTE = re.compile(rb"[\x01-\x06\x0e-\x1a\x1c-\x1f]|\0{4}")
_LOG_RECORD = re.compile(rb"log_memory\.cc:\d+\] " + LABEL.encode())
_TEXT_SAMPLE = 512
_TEXT_SYNTAX = re.compile(rb'\A\s*(?:#.*\s*)*[A-Za-z_]\w*\s*[:{<]|":|' + LABEL.encode())
_LONG_FIELD = re.compile(rb"\n[\x80-\xff]")  # how a binary trace starts
_VERSION_FIELD = b"\x1a\x0d" + FILE_VERSION.encode()
_MODULE = 1  # the number of `HloProto.hlo_module`
_GZIP_CUT_OFF = "the gzip data is cut off"


def identify(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    may_be_empty = options.cls and options.format == "binary"  # a message with no field set
    if not data.head and not may_be_empty:
        raise AdvisedError(_GZIP_CUT_OFF if data.gzip_is_cut_off else "the file is empty")
    with _naming_the_first_cause(data):
        file = _identify_by_format(data, options)
    return file._replace(entries=_checked_entries(data, file, options))


def peek(path: str, read: Callable[[IdentifiedFile], T]) -> T | None:
    """Look into a file before its turn. None if that fails, which reading it later will report."""
    with suppress(Error, OSError), open_file(path) as data:
        return read(identify(data, ReadOptions([])))
    return None


def _checked_entries(
    data: FileBytes, file: IdentifiedFile, options: ReadOptions
) -> Iterator[Entry]:
    """Handle the damage that any format can have: cut-off gzip data, and corrupt messages."""
    with _naming_the_first_cause(data):
        for entry in file.entries:
            if data.gzip_is_cut_off and not file.is_stream and not options.salvage:
                problem = "the end of the message may be missing"
                raise AdvisedError(problem, "--salvage reads the rest")
            if kept := _salvaged(entry, options) if options.salvage else entry:
                yield kept
    if data.gzip_is_cut_off:
        options.notes.append(loss("The gzip data is cut off."))


def _salvaged(entry: Entry, options: ReadOptions) -> Entry | None:
    is_all_or_nothing = entry.cls.__qualname__ == PROGRAM  # a part of one would mislead
    if is_all_or_nothing or not isinstance(entry.content, bytes):
        return entry
    return salvage(entry, options.notes)


@contextmanager
def _naming_the_first_cause(data: FileBytes) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise Error(f"damaged text: {error}") from None
    except Error as error:
        if not data.gzip_is_cut_off:
            raise
        (problem, advice), offset = problem_and_advice(error), getattr(error, "offset", 0)
        raise CutOffFileError(f"{_GZIP_CUT_OFF}: {problem}", advice, offset=offset) from None


def _identify_by_format(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    head, format = data.head, options.format
    if format == "tfrecord" or (not format and _is_tfrecord(head)):
        return _identify_tfrecord(data, options)
    if format in ("binary", "delimited"):
        return _identify_binary(data, [format], options)
    if format or _is_text(head):
        from ._textual import identify_text  # imported here, as binary data needs no parser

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
    # A short binary message can do without control bytes.
    try:
        list(iter_fields(head))
    except DecodeError:
        return not _LONG_FIELD.match(head)
    return bool(_TEXT_SYNTAX.search(head))


def _identify_binary(data: FileBytes, formats: list[str], options: ReadOptions) -> IdentifiedFile:
    if not options.cls and "binary" in formats and is_program(data.head):
        from ..protos._hlo import HloProto  # declaring it is slow

        return IdentifiedFile((HloProto,), _program(data, HloProto), False, "binary")
    format, cls = detect(data.head, spans_by_format(data.head, formats), options)
    if format == "binary":
        return IdentifiedFile(
            (cls,), _bare_message(data, cls, options), is_stream=False, format=format
        )
    frames = SoundFrames(delimited_frames(data.stream), options)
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
        if not TypeScore(
            cls, data.head, spans_by_format(data.head, ["binary"])["binary"]
        ).is_plausible:
            diagnose_binary(data.head)
        if not options.salvage:
            raise
    yield Entry(cls, content)


def _identify_tfrecord(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    head, cls = data.head, options.cls
    layouts = spans_by_format(head, ["tfrecord"])
    frames = SoundFrames(tfrecord_frames(data.stream), options)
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
