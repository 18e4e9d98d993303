"""Text: a memory log, or a document among whatever else was logged."""

from __future__ import annotations

import io
import json
import re
from collections.abc import Iterator
from itertools import chain

from .._errors import DecodeError
from ..text._parse import first_field_name
from ..wire import iter_fields
from ._candidates import LABEL, memory_log_types
from ._documents import document_source, may_be_document, refuse_text
from ._input import HEAD_SIZE, Input
from ._memory_log import has_record, memory_log_entries
from ._record import Options, Source


def is_short_text(head: bytes, sample: str) -> bool:
    if first_field_name(sample) or '":' in sample or has_record(sample):
        return True
    try:  # a short binary message can do without control bytes
        list(iter_fields(head))
    except DecodeError:
        return not re.match(rb"\n[\x80-\xff]", head)  # else a trace, cut off after its length
    return False


def text_source(data: Input, options: Options) -> Source:
    encoding, format = json.detect_encoding(data.head), options.format
    text = io.TextIOWrapper(data.stream, encoding, "surrogateescape")
    if format == "log":
        return _log_source(text, 1, options)
    head = data.head.decode(encoding, "ignore").replace("\r\n", "\n")
    is_document = bool(format) or may_be_document(head)
    kept: list[str] = []
    size = lines_dropped = 0
    # A log may run on for long before its first record, so only the end tells that it is none.
    while block := text.read(HEAD_SIZE) + text.readline():
        if not (is_document or kept or LABEL in block):
            lines_dropped += block.count("\n")
            continue
        kept.append(block)
        if not format and has_record(block):
            lines = chain(chain.from_iterable(map(io.StringIO, kept)), text)
            return _log_source(lines, lines_dropped + 1, options)
        size += len(block)
        data.check_fits_one_message(size)
    if not is_document:
        raise refuse_text(head)
    return document_source("".join(kept), options)


def _log_source(lines: Iterator[str], first_line: int, options: Options) -> Source:
    entries = memory_log_entries(lines, first_line, options)
    return Source(memory_log_types(), entries, is_stream=True, format="log").only(options.cls)
