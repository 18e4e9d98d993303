"""From one file's content to its format, its type and its entries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator

from .. import protos
from .._errors import DecodeError, Error
from .._message import Message
from ._candidates import LABEL
from ._delimited import delimited_frames
from ._detect import detect, spans_by_format
from ._events import FILE_VERSION, all_events, run_metadata_entries
from ._fit import Fit
from ._frames import SoundFrames, frame_entries
from ._input import Input
from ._mistakes import check_binary
from ._record import Entry, Options, Source
from ._salvage import check_not_cut_off
from ._tfrecord import HEADER, starts_with_record, tfrecord_frames

FORMATS = ("binary", "delimited", "text", "json", "tfrecord", "log")

# Tags and lengths are control bytes. Those left out here colour a log and draw its progress bars.
_BINARY = re.compile("[\0-\x06\x0e-\x1a\x1c-\x1f]")
_SURE_LOG = re.compile(rb"log_memory\.cc:\d+\] " + LABEL.encode())
_TEXT_SAMPLE = 512
_VERSION_FIELD = b"\x1a\x0d" + FILE_VERSION.encode()


def identify(data: Input, options: Options) -> Source:
    head, format = data.head, options.format
    if format == "tfrecord" or (not format and _is_tfrecord(head)):
        return _tfrecord_source(data, options)
    if format in ("binary", "delimited"):
        return _binary_source(data, [format], options)
    if format or _is_text(head):
        from ._textual import text_source  # a run on binary data need not load the parsers

        return text_source(data, options)
    return _binary_source(data, ["binary", "delimited"], options)


def _is_tfrecord(head: bytes) -> bool:
    # The version, after 9 bytes of time, gives away an event file with a damaged first header.
    return starts_with_record(head) or head.startswith(_VERSION_FIELD, HEADER.size + 9)


def _is_text(head: bytes) -> bool:
    encoding = json.detect_encoding(head)
    sample = head[:_TEXT_SAMPLE].decode(encoding, "ignore")
    if _BINARY.search(sample) or (encoding.endswith(("-le", "-be")) and not sample.isascii()):
        return bool(_SURE_LOG.search(head))  # a log holds whatever any library printed
    if len(head) > _TEXT_SAMPLE:
        return True
    from ._textual import is_short_text

    return is_short_text(head, sample)


def _binary_source(data: Input, formats: list[str], options: Options) -> Source:
    format, cls = detect(data.head, spans_by_format(data.head, formats), options)
    if format == "binary":
        return Source((cls,), _bare_message(data, cls, options), is_stream=False, format=format)
    frames = SoundFrames(delimited_frames(data.stream), options)
    return Source((cls,), frame_entries(cls, frames), is_stream=True, format=format)


def _bare_message(data: Input, cls: type[Message], options: Options) -> Iterator[Entry]:
    content = data.read_one_message()
    try:
        check_not_cut_off(cls, content)
    except DecodeError:
        if not Fit(cls, data.head, spans_by_format(data.head, ["binary"])["binary"]).is_plausible:
            check_binary(data.head)
        if not options.salvage:
            raise
    yield Entry(cls, content)


def _tfrecord_source(data: Input, options: Options) -> Source:
    head, cls = data.head, options.cls
    layouts = spans_by_format(head, ["tfrecord"])
    frames = SoundFrames(tfrecord_frames(data.stream), options)
    if not starts_with_record(head) or b"\r\n" in head:
        check_binary(head)
    if not _holds_events(head, Fit(protos.Event, head, layouts["tfrecord"]), cls):
        cls = detect(head, layouts, options)[1]
        return Source((cls,), frame_entries(cls, frames), is_stream=True, format="tfrecord")
    if options.events:
        return Source((protos.Event,), all_events(frames), is_stream=True, format="events")
    if cls not in (None, protos.RunMetadata):
        raise Error("this is an event file, so --type can be RunMetadata or Event")
    entries = run_metadata_entries(frames, options)
    return Source((protos.RunMetadata,), entries, is_stream=True, format="events")


def _holds_events(head: bytes, fit: Fit, cls: type[Message] | None) -> bool:
    if cls is protos.Event or FILE_VERSION.encode() in head[:40]:
        return True
    # It must start with a time, step, summary or trace: any run of bytes fits as a graph.
    return cls in (None, protos.RunMetadata) and fit.is_clean and head[HEADER.size] in b"\t\x10*B"
