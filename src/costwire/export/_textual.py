"""Records as text format or JSON: one message alone, or a list with each one's labels."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from math import isfinite

from .. import Message, unknown_fields
from .._notes import Note, counted
from ..protojson._write import as_json, json_pieces
from ..readers._formats.frames import Writable
from ..readers._formats.listing import LABELS, TYPE_COMMENT
from ..readers._record import Record
from ..text._write import text_pieces
from ..wire import iter_fields

_PIECES_PER_WRITE = 4096


def write_textual(
    out: Writable, records: Iterable[Record], is_json: bool, as_list: bool
) -> list[Note]:
    """Write UTF-8, and return a note if something could not be written."""
    unknown = 0
    for position, record in enumerate(records):
        if is_json and as_list:
            pieces = chain([",\n  " if position else "[\n  "], _json_item(record))
        elif is_json:
            pieces = chain(_batched(json_pieces(as_json(record.message))), ["\n"])
        else:
            heading = ("\n" if position else "") + _text_labels(record) if as_list else ""
            pieces = chain([heading], _batched(text_pieces(record.message)))
        for piece in pieces:
            out.write(piece.encode())
        unknown += _count_unknown(record.message)
    if as_list and is_json:
        out.write(b"\n]\n")
    if not unknown:
        return []
    name = "JSON" if is_json else "text format"
    fields = counted(unknown, "unknown field")
    return [Note(f"Left out {fields}, which {name} cannot carry; binary can.")]


def _batched(pieces: Iterator[str]) -> Iterator[str]:
    """Join pieces into batches. The whole text is too large, and a write for each piece is slow."""
    while batch := list(islice(pieces, _PIECES_PER_WRITE)):
        yield "".join(batch)


def _text_labels(record: Record) -> str:
    labels = _labels(record).items()
    comments = [f"# {name}: {json.dumps(value)}\n" for name, value in labels if value is not None]
    return "".join([f"{TYPE_COMMENT}{record.message._schema.full_name}\n", *comments])


def _json_item(record: Record) -> Iterator[str]:
    name, message = record.message._schema.full_name, as_json(record.message)
    batches = _batched(json_pieces({"type": name, **_labels(record), "message": message}))
    return (batch.replace("\n", "\n  ") for batch in batches)  # indented within the array


def _labels(record: Record) -> dict[str, object]:
    labels = {name: getattr(record, name) for name in LABELS}
    is_finite = record.time is None or isfinite(record.time)  # JSON has no NaN
    return labels if is_finite else {**labels, "time": None}


def _count_unknown(message: Message) -> int:
    unknown, schema = unknown_fields(message), message._schema
    count = sum(1 for _ in iter_fields(unknown)) if unknown else 0
    for field, value in zip(schema.fields, schema.values_of(message)):
        if value and not field._scalar:
            if field.key:
                count += sum(map(_count_unknown, value.values()))
            elif field.repeated:
                count += sum(map(_count_unknown, value))
            else:
                count += _count_unknown(value)
    return count
