"""Reading messages in text format or JSON, when the file need not say which type they have.

People capture such text from a program's output, so it can be mixed with log lines, and a loop can
have printed several messages into one file.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain

from ..._errors import Error, ParseError, quoted
from ..._message import Message, present_fields
from ..._notes import Note, counted, detail, unknown_name_notes
from ...protojson._names import json_name
from ...protojson._parse import from_tree, read_tree
from ...text._common import UnknownNameError
from ...text._parse import first_field_name, parse
from .._diagnose import diagnose_text
from .._file_bytes import HEAD_SIZE
from .._message_types import all_types, ambiguous, usual_types
from .._record import Entry, IdentifiedFile, ReadOptions
from .chrome import identify_chrome_trace, is_chrome_trace
from .listing import identify_json_listing, identify_text_listing, opens_json_listing
from .log import DEBUG_MARKER

_Parse = Callable[[type[Message], "set[str] | None"], Message]

_LEADING_MARKER = re.compile(rf"\s*({DEBUG_MARKER})")
_JSON_OPENING = re.compile(r'\s*(?:\{|"(?:\s|\\[nrt])*\{)')
# The gap between two JSON messages: "}" and "{" with no comma, but perhaps a few other lines.
_NEXT_JSON = re.compile(r'\}\n(?:[^\s"{}\[\],].*\n|\n){0,9}(?=\{)|^\}(?=\{)', re.MULTILINE)
_STEP_STATS = re.compile(r"^[ \t]*step_stats \{", re.MULTILINE)
_FIRST_KEY = re.compile(r'\{(?:\s|\\[nrt])*\\?"(\w+)\\?"')

# The prefix of a log line from TensorFlow, Python or the like. No line of a message has one.
_LOG_START = (
    r"^(?:\[?\d{4}-\d\d-\d\d[ T]\d\d:\d\d|[IWEF]\d{4,8} \d\d:\d\d|[IWEF] \S+\.cc:\d+(?=\])"
    r"|\[(?:DEBUG|INFO|WARN|WARNING|ERROR)(?=\])|(?:DEBUG|INFO|WARNING|ERROR)(?=:))"
)
_LOG_LINE = re.compile(rf"{_LOG_START}.*", re.MULTILINE)
# The prefix before a message that was itself logged.
_PREFIX_OF_MESSAGE = re.compile(
    rf"""{_LOG_START}(?::[\w.]*:|[^\]\n]*\] )(?=\{{$|[a-z][a-z_]*(?: \{{|: "))""", re.MULTILINE
)
# A line that cannot belong to a message, even to one that is cut off or has a typing error.
_PROSE_LINE = re.compile(
    r"""^(?:[a-z][^\s:{<"'#]* +[^\s:{<"'#\[]"""  # step 100, loss = 0.25
    r"|[a-z]+: +\w+ +\w+ +\w"  # note: left out ...
    r"|[A-Z]\w*\b(?! *[:{<])"  # Epoch 1/5
    r"|[$/`=*])",
    re.MULTILINE,
)
# A line that could be part of a message, in text format or JSON.
_MESSAGE_LINE = re.compile(
    r"""^[ \t]*(?:[{}<>\]"']|\[[ \t]*(?:\{|$)|goo\.gle/|[a-z_][a-z_0-9]* *(?:[{<]|: *(?! )"""
    r"""(?:[{<\["'#]|$|[\w.+-]+(?: *(?:$|[#,;}>])| +[a-z_]+:)|.*[{}"])))""",
    re.MULTILINE,
)
_NOT_A_COMMENT = re.compile(r"^[ \t]*[^#\s].*", re.MULTILINE)


def opens_as_message(head: str) -> bool:
    """Tell whether the text starts with a message and has no log lines."""
    return (_opens_as_json(head) or bool(first_field_name(head))) and not _LOG_LINE.search(head)


def may_be_document(head: str) -> bool:
    """Tell whether the text could hold a printed message. If not, it is not kept in memory."""
    text = _cleaned(head)[0]
    opens = first_field_name(text) or _opens_as_json(text) or re.match(r'\s*(?:[#{"]|\Z)', text)
    return bool(opens or _LOG_LINE.search(text))


def _opens_as_json(text: str) -> bool:
    return bool(_JSON_OPENING.match(text)) or opens_json_listing(text) or is_chrome_trace(text)


def refuse_text(head: str) -> Error:
    diagnose_text(head)
    start = quoted(head.lstrip().partition("\n")[0])
    return Error(f"this text, which starts {start}, is not protobuf text, JSON or a memory log")


def identify_document(original: str, options: ReadOptions) -> IdentifiedFile:
    """Identify a Chrome trace, a listing that `dump` wrote, or one or more printed messages."""
    text, log_lines = _cleaned(original)
    if log_lines:
        lines = counted(log_lines, "line")
        options.notes.append(detail(f"Skipped {lines} of other output around the message."))
    if options.format != "text" and is_chrome_trace(text):
        return identify_chrome_trace(text, options)
    skipped: set[str] | None = set() if options.salvage else None
    is_json = options.format == "json" if options.format else bool(_JSON_OPENING.match(text))
    if opens_json_listing(text):
        is_json = True
        listing: IdentifiedFile | None = identify_json_listing(text, skipped)
    else:
        listing = identify_text_listing(text, skipped)
    # The user's type overrides the header of a lone message.
    if listing and (listing.is_stream or options.cls in (None, *listing.types)):
        file = listing.only(options.cls)
    elif len(starts := _message_starts(text, is_json)) > 1:
        file = _appended_messages(text, starts, is_json, skipped, options)
    else:
        file = _one_message(text, is_json, skipped, options)
    entries = _noting_skipped(file.entries, skipped, options.notes)
    return file._replace(entries=entries, format="json" if is_json else "text")


def _message_starts(text: str, is_json: bool) -> list[int]:
    """Find where each message starts, as a loop may have printed several into one file."""
    if is_json:
        return [0, *(found.end() for found in _NEXT_JSON.finditer(text))]
    first = first_field_name(text)
    if not first:
        return []
    if first == "step_stats":  # a `RunMetadata` has only one, and prints it first
        return [0, *[found.start() for found in _STEP_STATS.finditer(text)][1:]]
    # A repeated field recurs within one message, so a new message needs other output before it.
    pattern = rf"^\}}\n+(?:(?![a-z_]+ *[:{{]|[#}}\s]).+\n+){{1,9}}(?={first} \{{)"
    return [0, *(found.end() for found in re.finditer(pattern, text, re.MULTILINE))]


def _appended_messages(
    text: str, starts: list[int], is_json: bool, skipped: set[str] | None, options: ReadOptions
) -> IdentifiedFile:
    """Read the message at each of `starts`. The first one decides the type of the rest."""

    def files() -> Iterator[IdentifiedFile]:
        how, lines_before = options, 0
        for start, end in zip(starts, [*starts[1:], len(text)]):
            try:
                file = _one_message(_cleaned(text[start:end])[0], is_json, skipped, how)
                yield file._replace(entries=iter(list(file.entries)))
            except ParseError as error:
                error.offset += start
                error.line = error.line and error.line + lines_before
                raise
            how = options._replace(cls=file.types[0])
            lines_before += text.count("\n", start, end)

    rest = files()
    first = next(rest)
    entries = (entry for file in chain([first], rest) for entry in file.entries)
    return IdentifiedFile(first.types, entries, is_stream=True)


def _one_message(
    text: str, is_json: bool, skipped: set[str] | None, options: ReadOptions
) -> IdentifiedFile:
    candidates = [options.cls] if options.cls else _by_first_field(text, is_json, options.salvage)
    if is_json:
        tree = read_tree(text)
    elif len(text) > HEAD_SIZE and len(candidates) > 1 and skipped is None:
        candidates = _furthest(candidates, text[:HEAD_SIZE])

    def parse_as(cls: type[Message], names: set[str] | None) -> Message:
        return from_tree(cls, tree, names) if is_json else parse(cls, text, names)

    def entries() -> Iterator[Entry]:
        yield _parse_one(candidates, parse_as, text, skipped)

    if len(candidates) == 1 and len(text) > HEAD_SIZE:  # parse it only if it is wanted
        return IdentifiedFile(tuple(candidates), entries(), is_stream=False)
    entry = next(entries())
    return IdentifiedFile((entry.cls,), iter([entry]), is_stream=False)


def _cleaned(text: str) -> tuple[str, int]:
    """Blank out log lines and the debug marker. Return the text and the number of log lines."""
    text, log_lines = _without_log_lines(text)
    if marker := _LEADING_MARKER.match(text):
        text = text.replace(marker[1], " " * len(marker[1]), 1)
    return text, log_lines


def _by_first_field(text: str, is_json: bool, salvage: bool) -> Sequence[type[Message]]:
    """The types that have the field that the text starts with, preferring the usual types."""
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
    diagnose_text(text[:HEAD_SIZE])
    if not salvage:
        raise Error(f"no known message has the field {quoted(first)} that this text starts with")
    return usual_types()


def _furthest(candidates: Sequence[type[Message]], head: str) -> Sequence[type[Message]]:
    """Keep the types that parse the furthest into `head`, to avoid parsing all with each."""

    def progress(cls: type[Message]) -> int:
        try:
            parse(cls, head)
        except ParseError as error:
            return error.offset
        return len(head)

    reached = {cls: progress(cls) for cls in candidates}
    return [cls for cls in candidates if reached[cls] == max(reached.values())]


def _parse_as_each(
    candidates: Sequence[type[Message]], parse_as: _Parse, may_skip: bool
) -> tuple[list[tuple[Message, set[str]]], list[tuple[type[Message], ParseError]]]:
    """Return the messages that parse, with their unknown names, and the errors of the rest."""
    results, errors = [], []
    for cls in candidates:
        names: set[str] = set()
        try:
            results.append((parse_as(cls, names if may_skip else None), names))
        except ParseError as error:
            errors.append((cls, error))
    return results, errors


def _parse_one(
    candidates: Sequence[type[Message]], parse_as: _Parse, text: str, skipped: set[str] | None
) -> Entry:
    """Parse as the candidate that fits best, or raise the error of the one that got furthest."""
    results, errors = _parse_as_each(candidates, parse_as, may_skip=skipped is not None)
    if not results:
        cls, furthest = max(errors, key=lambda pair: (pair[1].offset, len(pair[1].path)))
        if not furthest.path:
            diagnose_text(text[:HEAD_SIZE])
        raise _explained(cls, furthest, text)
    fewest = min(len(names) for _, names in results)
    results = [result for result in results if len(result[1]) == fewest]
    if fewest and not any(present_fields(results[0][0])):
        diagnose_text(text[:HEAD_SIZE])
        raise Error("there is nothing to salvage: the schema has none of its fields")
    if len(results) > 1:
        raise ambiguous([type(message) for message, _ in results])
    message, names = results[0]
    if skipped is not None:
        skipped |= names
    return Entry(type(message), message)


def _noting_skipped(
    entries: Iterator[Entry], skipped: set[str] | None, notes: list[Note]
) -> Iterator[Entry]:
    yield from entries
    notes.extend(unknown_name_notes(skipped))


def _explained(cls: type[Message], error: ParseError, text: str) -> ParseError:
    is_last_word = error.line and len(text[error.offset :].split(None, 1)) < 2
    if is_last_word and text.count("{") > text.count("}"):
        error.reason = f"the text is cut off ({error.reason})"
    elif isinstance(error, UnknownNameError):
        error.reason += " (--salvage skips unknown names)"
    error.reason = f"bad {cls.__qualname__}: {error.reason}"
    return error


def _without_log_lines(text: str) -> tuple[str, int]:
    """Blank out the log lines around and inside a printed message, keeping its line numbers.

    Return the text and the number of lines blanked. Inside the message, only lines with a log
    prefix are blanked. Before and after it, all lines but comments are, because one log entry can
    take several lines.
    """
    text = _PREFIX_OF_MESSAGE.sub(lambda prefix: " " * len(prefix[0]), text)
    first = _MESSAGE_LINE.search(text)
    if not first:
        return text, 0
    start, end = first.start(), len(text)
    while not _MESSAGE_LINE.match(text, line := text.rfind("\n", 0, end) + 1):
        end = line - 1
    parts = _margin(text[:start]), _LOG_LINE.subn("", text[start:end]), _margin(text[end:])
    return "".join(part for part, _ in parts), sum(count for _, count in parts)


def _margin(text: str) -> tuple[str, int]:
    """Blank out the text before or after a message, if it looks like log output."""
    is_logged = _LOG_LINE.search(text) or _PROSE_LINE.search(text)
    return _NOT_A_COMMENT.subn("", text) if is_logged else (text, 0)
