"""Text: a memory log, or a document among whatever else was logged."""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from typing import IO

from .. import protojson  # noqa: F401 - before its modules, or two threads can deadlock
from .._errors import DecodeError, Error
from .._limits import current_limits, raised_by
from ..text._parse import first_field_name
from ..wire import iter_fields
from ._candidates import LABEL, memory_log_types
from ._documents import document_source, may_be_document, opens_as_message, refuse_text
from ._input import HEAD_SIZE, Input, check_fits_one_message
from ._memory_log import has_record, memory_log_entries
from ._record import Options, Source

_LINE = re.compile(r".*\n|.+")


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
        return _log_source(_blocks(text), 1, options)
    head = data.head.decode(encoding, "ignore").replace("\r\n", "\n")
    is_message = bool(format) or opens_as_message(head)
    is_document = is_message or may_be_document(head)
    kept: list[str] = []
    size = lines_dropped = 0
    # A log may run on for long before its first record, so only the end tells that it is none.
    for block in _blocks(text, may_be_one_line=is_message):
        if not (is_document or kept or LABEL in block):
            lines_dropped += block.count("\n")
            continue
        kept.append(block)
        if not format and has_record(block):
            first_line = lines_dropped + 1
            rest = _blocks(text, first_line + sum(block.count("\n") for block in kept))
            return _log_source(chain(kept, rest), first_line, options)
        size += len(block)
        check_fits_one_message(max(size, data.size * is_message))
    if not is_document:
        raise refuse_text(head)
    return document_source("".join(kept), options)


def _blocks(text: IO[str], line: int = 1, may_be_one_line: bool = False) -> Iterator[str]:
    """Yield runs of whole lines, the first of which has the number `line`."""
    limits = current_limits()
    longest = limits.max_message_size if may_be_one_line else limits.max_line_length
    # Only a block's last line can then be too long.
    while block := text.read(min(HEAD_SIZE, longest)):
        line += block.count("\n")
        room = longest - (len(block) - block.rfind("\n") - 1)
        rest = text.readline(min(room + 1, sys.maxsize))
        line_ends = rest.endswith("\n")
        if len(rest) - line_ends > room:
            if may_be_one_line:
                check_fits_one_message(longest + 1)
            limit = f"{longest:,} characters {raised_by('max_line_length')}"
            raise Error(f"line {line:,} has over {limit}")
        line += line_ends
        yield block + rest


def _log_source(blocks: Iterator[str], first_line: int, options: Options) -> Source:
    lines = (line[0] for block in blocks for line in _LINE.finditer(block))
    entries = memory_log_entries(lines, first_line, options)
    return Source(memory_log_types(), entries, is_stream=True, format="log").only(options.cls)
