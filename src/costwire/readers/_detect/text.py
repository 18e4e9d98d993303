"""Telling whether a text file is a memory log or a printed message."""

from __future__ import annotations

import io
import json
import re
import sys
from collections.abc import Iterator
from itertools import chain
from typing import IO, NoReturn

from ... import protojson  # noqa: F401 - before its modules, or two threads can deadlock
from ..._limits import current_limits, raised_by
from .._diagnose import TooLargeError
from .._file_bytes import HEAD_SIZE, FileBytes, check_fits_one_message
from .._formats.log import has_record, memory_log_entries
from .._formats.text import identify_document, may_be_document, opens_as_message, refuse_text
from .._message_types import LOG_LABEL, memory_log_types
from .._record import IdentifiedFile, ReadOptions

_LINE = re.compile(r".*\n|.+")


def identify_text(data: FileBytes, options: ReadOptions) -> IdentifiedFile:
    encoding = json.detect_encoding(data.head)
    text = io.TextIOWrapper(data.stream, encoding, "surrogateescape")
    if options.format == "log":
        return _identify_log(_blocks(text, is_live=data.is_live), 1, options)
    head = io.TextIOWrapper(io.BytesIO(data.head), encoding, "replace").read(
        min(HEAD_SIZE, current_limits().max_line_length)
    )
    is_message = bool(options.format) or opens_as_message(head)
    is_document = is_message or may_be_document(head)
    kept: list[str] = []
    size = lines_dropped = 0
    # A memory log's first record can come late, so the search goes to the end of the file.
    for block in _blocks(text, may_be_one_line=is_message, is_live=data.is_live and not is_message):
        if not (is_document or kept or LOG_LABEL in block):
            lines_dropped += block.count("\n")
            continue
        kept.append(block)
        if not options.format and has_record(block):
            first_line = lines_dropped + 1
            next_line = first_line + sum(block.count("\n") for block in kept)
            rest = _blocks(text, next_line, is_live=data.is_live)
            return _identify_log(chain(kept, rest), first_line, options)
        size += len(block)
        check_fits_one_message(max(size, data.size) if is_message else size)
    if not is_document:
        raise refuse_text(head)
    return identify_document("".join(kept), options)


def _blocks(
    text: IO[str], line: int = 1, may_be_one_line: bool = False, is_live: bool = False
) -> Iterator[str]:
    """Yield the text in blocks of whole lines, or line by line if it is live.

    `line` is the number of the first line, for the error about a line that is too long.
    """
    limits = current_limits()
    longest = limits.max_message_size if may_be_one_line else limits.max_line_length
    read = text.readline if is_live else text.read
    # A block is within the limit, so only its last line, which continues, can be too long.
    while block := read(min(HEAD_SIZE, longest)):
        line += block.count("\n")
        rest = _rest_of_line(text, block, longest)
        if rest is None:
            _refuse_line(line, longest, may_be_one_line)
        line += rest.count("\n")
        yield block + rest


def _rest_of_line(text: IO[str], block: str, longest: int) -> str | None:
    """Read on to the end of the block's last line. None if that line is too long."""
    room = max(longest - (len(block) - block.rfind("\n") - 1), 0)
    rest = "" if block.endswith("\n") else text.readline(min(room + 1, sys.maxsize))
    return rest if len(rest.removesuffix("\n")) <= room else None


def _refuse_line(number: int, longest: int, is_whole_message: bool) -> NoReturn:
    if is_whole_message:
        check_fits_one_message(longest + 1)
    limit = f"{longest:,} characters {raised_by('max_line_length')}"
    raise TooLargeError(f"line {number:,} has over {limit}")


def _identify_log(blocks: Iterator[str], first_line: int, options: ReadOptions) -> IdentifiedFile:
    lines = (line[0] for block in blocks for line in _LINE.finditer(block))
    entries = memory_log_entries(lines, first_line, options)
    file = IdentifiedFile(memory_log_types(), entries, is_stream=True, format="log")
    return file.only(options.cls)
