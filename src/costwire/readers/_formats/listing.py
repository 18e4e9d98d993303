"""Reading back a list of records in text or JSON, as `dump` and `convert` write it.

docs/formats.md describes the layout. Users keep these files, so it may only gain optional labels.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from ... import protos
from ..._errors import Error, ParseError
from ..._message import Message
from ...protojson._parse import from_tree, read_tree
from ...protojson._scalars import JsonNumber, expected
from ...text._common import located
from ...text._parse import first_field_name, parse
from .._record import Entry, IdentifiedFile

# The header that the text format's specification defines.
TYPE_COMMENT = "# proto-message: "
LABELS: dict[str, Any] = {"file": str, "step": int, "tag": str, "time": float}

_HEADER = re.compile(rf"^{TYPE_COMMENT}(\S+)", re.MULTILINE)
_LABEL_LINE = re.compile(rf"\s*# ({'|'.join(LABELS)}): (.*)")
_JSON_OPENING = re.compile(rf'\s*\[\s*\{{\s*"(?:type|message|{"|".join(LABELS)})"')


def opens_json_listing(text: str) -> bool:
    return bool(_JSON_OPENING.match(text))


def identify_text_listing(text: str, skipped: set[str] | None) -> IdentifiedFile | None:
    """Return None unless the text starts with a header that names a known message.

    If `skipped` is a set, unknown field names are added to it instead of being an error.
    """
    headers = list(_HEADER.finditer(text))
    if not headers or first_field_name(text[: headers[0].start()]):
        return None
    types = _named_types([header[1] for header in headers])
    if not types:
        return None

    def entries() -> Iterator[Entry]:
        starts = [0, *(header.start() for header in headers[1:]), len(text)]
        for cls, header, start, end in zip(types, headers, starts, starts[1:]):
            try:
                message = parse(cls, text[start:end], skipped)
            except ParseError as error:
                raise located(error, text, start + error.offset) from None
            yield Entry(cls, message, **_comment_labels(text, header.end()))

    is_list = len(headers) > 1 or bool(_comment_labels(text, headers[0].end()))
    return IdentifiedFile(tuple(dict.fromkeys(types)), entries(), is_list)


def _named_types(names: list[str]) -> list[type[Message]]:
    """Look up the headers' types. A lone header with an unknown name is just a comment."""
    try:
        return [protos.by_name(name) for name in names]
    except Error:
        if len(names) == 1:
            return []
        raise


def _comment_labels(text: str, pos: int) -> dict[str, Any]:
    labels = {}
    while found := _LABEL_LINE.match(text, pos):
        with suppress(ParseError, IndexError):  # a line that does not parse is just a comment
            labels[found[1]] = _label(found[1], read_tree(f"[{found[2]}]")[-1])
        pos = found.end()
    return labels


def identify_json_listing(text: str, skipped: set[str] | None) -> IdentifiedFile:
    entries = []
    for index, item in enumerate(read_tree(text)):
        try:
            entries.append(_json_entry(item, skipped))
        except ParseError as error:
            error._inside("", index)
            raise
    types = tuple(dict.fromkeys(entry.cls for entry in entries))
    return IdentifiedFile(types, iter(entries), is_stream=True)


def _json_entry(item: Any, skipped: set[str] | None) -> Entry:
    members = item if type(item) is dict else {}
    if type(members.get("type")) is not str or "message" not in members:
        raise ParseError('expected an object with a "type" and a "message"')
    cls = protos.by_name(members["type"])
    labels = {name: _label(name, members.get(name)) for name in LABELS}
    return Entry(cls, from_tree(cls, members["message"], skipped), **labels)


def _label(name: str, value: Any) -> Any:
    """Convert the JSON value of a label to its type."""
    kind = LABELS[name]
    if value is None:
        return None
    json_type = str if kind is str else JsonNumber
    if type(value) is json_type and (kind is not int or len(value) <= 20):  # digits of an int64
        with suppress(ValueError):
            return kind(value)
    raise expected(f"a {name}", value)
