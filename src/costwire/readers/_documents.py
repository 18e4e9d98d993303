"""A file in text format or JSON: which of the two, and of what type."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial

from .._errors import Error, ParseError, quoted
from .._message import Message, present_fields
from ..protojson._names import json_name
from ..protojson._parse import from_tree, read_tree
from ..text._parse import first_field_name, parse
from ._candidates import LABEL, all_types, ambiguous, usual_types
from ._input import HEAD_SIZE
from ._listing import json_listing_source, opens_json_listing, text_listing_source
from ._log_lines import LOG_LINE, without_log_lines
from ._memory_log import DEBUG_MARKER
from ._mistakes import check_text
from ._record import Entry, Options, Source
from ._wording import counted, skipped_notes

_Parse = Callable[[type[Message], "set[str] | None"], Message]

_LEADING_MARKER = re.compile(rf"\s*({DEBUG_MARKER})")
_JSON_OPENING = re.compile(r'\s*(?:\{|"(?:\s|\\[nrt])*\{)')
_FIRST_KEY = re.compile(r'\{(?:\s|\\[nrt])*\\?"(\w+)\\?"')


def opens_as_message(head: str) -> bool:
    """Tell whether a message starts here, with no log around it."""
    opens = first_field_name(head) or opens_json_listing(head) or _JSON_OPENING.match(head)
    return bool(opens) and not LOG_LINE.search(head)


def may_be_document(head: str) -> bool:
    """False only for a text that starts with something else, and need not be kept."""
    text = _cleaned(head)[0]
    opens = first_field_name(text) or opens_json_listing(text) or re.match(r'\s*(?:[#{"]|\Z)', text)
    return bool(opens or LOG_LINE.search(text))


def refuse_text(head: str) -> Error:
    check_text(head)
    start = quoted(head.lstrip().partition("\n")[0])
    return Error(f"this text, which starts {start}, is no message and has no {LABEL} lines")


def document_source(original: str, options: Options) -> Source:
    text, log_lines = _cleaned(original)
    if log_lines:
        options.notes.append(
            f"Skipped {counted(log_lines, 'line')} of other output around the message."
        )
    skipped: set[str] | None = set() if options.salvage else None
    is_json = options.format == "json" if options.format else bool(_JSON_OPENING.match(text))
    if opens_json_listing(text):
        is_json = True
        listing: Source | None = json_listing_source(text, skipped)
    else:
        listing = text_listing_source(text, skipped)
    # The user's type overrides the header of a lone message.
    if listing and (listing.is_stream or options.cls in (None, *listing.types)):
        source = listing.only(options.cls)
    else:
        source = _one_message(text, is_json, skipped, options)
    entries = _noting_skipped(source.entries, skipped, options.notes)
    return source._replace(entries=entries, format="json" if is_json else "text")


def _one_message(text: str, is_json: bool, skipped: set[str] | None, options: Options) -> Source:
    candidates = [options.cls] if options.cls else _by_first_field(text, is_json, options.salvage)
    if is_json:
        parse_as: _Parse = partial(_parse_json, read_tree(text))
    else:
        parse_as = partial(_parse_text, text)
        if len(text) > HEAD_SIZE and len(candidates) > 1 and skipped is None:
            candidates = _furthest(candidates, text[:HEAD_SIZE])
    entries = _parse_one(candidates, parse_as, text, skipped)
    if len(candidates) == 1 and len(text) > HEAD_SIZE:  # left until it is known to be wanted
        return Source(tuple(candidates), entries, is_stream=False)
    entry = next(entries)
    return Source((entry.cls,), iter([entry]), is_stream=False)


def _cleaned(text: str) -> tuple[str, int]:
    text, log_lines = without_log_lines(text)
    if marker := _LEADING_MARKER.match(text):
        text = text.replace(marker[1], " " * len(marker[1]), 1)
    return text, log_lines


def _by_first_field(text: str, is_json: bool, salvage: bool) -> Sequence[type[Message]]:
    key = _FIRST_KEY.search(text) if is_json else None
    first = key[1] if key else first_field_name(text)
    for types in (usual_types, all_types):
        found = [
            cls
            for cls in types()
            for name in cls._schema.by_name
            if first in (name, json_name(name) if is_json else name)
        ]
        if found:
            return found
    if not first:
        raise refuse_text(text[:HEAD_SIZE])
    check_text(text[:HEAD_SIZE])
    if not salvage:
        raise Error(f"no known message has the field {quoted(first)} that this text starts with")
    return usual_types()


def _furthest(candidates: Sequence[type[Message]], head: str) -> Sequence[type[Message]]:
    """Keep the types that read most of the start, to spare the others a full parse."""

    def progress(cls: type[Message]) -> int:
        try:
            parse(cls, head)
        except ParseError as error:
            return error.offset
        return len(head)

    reached = {cls: progress(cls) for cls in candidates}
    return [cls for cls in candidates if reached[cls] == max(reached.values())]


def _parse_one(
    candidates: Sequence[type[Message]], parse_as: _Parse, text: str, skipped: set[str] | None
) -> Iterator[Entry]:
    results: list[tuple[Message, set[str]]] = []
    errors: list[tuple[type[Message], ParseError]] = []
    for cls in candidates:
        names: set[str] = set()
        try:
            results.append((parse_as(cls, None if skipped is None else names), names))
        except ParseError as error:
            errors.append((cls, error))
    if not results:
        cls, furthest = max(errors, key=lambda pair: (pair[1].offset, len(pair[1].path)))
        if not furthest.path:
            check_text(text[:HEAD_SIZE])
        raise _explained(cls, furthest, text)
    fewest = min(len(names) for _, names in results)
    results = [result for result in results if len(result[1]) == fewest]
    if fewest and not any(present_fields(results[0][0])):
        check_text(text[:HEAD_SIZE])
        raise Error("no known field is left to salvage")
    if len(results) > 1:
        raise ambiguous([type(message) for message, _ in results])
    message, names = results[0]
    if skipped is not None:
        skipped |= names
    yield Entry(type(message), message)


def _noting_skipped(
    entries: Iterator[Entry], skipped: set[str] | None, notes: list[str]
) -> Iterator[Entry]:
    yield from entries
    notes.extend(skipped_notes(skipped))


def _explained(cls: type[Message], error: ParseError, text: str) -> ParseError:
    is_last_word = error.line and len(text[error.offset :].split(None, 1)) < 2
    if is_last_word and text.count("{") > text.count("}"):
        error.reason = f"the text is cut off ({error.reason})"
    elif re.search(" has no (field|value) ", error.reason):
        error.reason += " (--salvage skips unknown names)"
    error.reason = f"bad {cls.__qualname__}: {error.reason}"
    return error


def _parse_text(text: str, cls: type[Message], skipped: set[str] | None) -> Message:
    return parse(cls, text, skipped)


def _parse_json(tree: object, cls: type[Message], skipped: set[str] | None) -> Message:
    return from_tree(cls, tree, skipped)
