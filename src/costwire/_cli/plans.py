"""The tables of `costwire memory` for compiled programs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from .._notes import printable
from ..analysis._common.units import format_bytes
from ..analysis._memory import LiveBuffer, LiveBytes, ProgramPeak
from .sections import paragraph, tensor_text
from .table import Column, share_column, table_lines, text_column

_MOST_OPENED, _LEAST_OPENED = 3, 0.5  # programs, and the share of the highest peak for each
_PARTS = {
    "arguments": "argument_bytes",
    "outputs": "output_bytes",
    "temporaries": "temp_bytes",
    "constants": "constant_bytes",
}


def plan_sections(programs: Sequence[ProgramPeak], top: int) -> Iterator[Iterator[str]]:
    columns = [
        Column(title, partial(lambda name, row: format_bytes(getattr(row, name)), field))
        for title, field in {"planned peak": "peak_bytes", **_PARTS}.items()
    ]
    yield table_lines([*columns, text_column("program", lambda row: row.name)], programs, top)
    for program in programs[:_MOST_OPENED]:
        if program.peak_bytes >= _LEAST_OPENED * programs[0].peak_bytes:
            yield _live(program, top)
            for title, rows in ("layer", program.layers), ("made in pass", program.passes):
                if len(rows) > 1:
                    yield _sums(title, rows, program.peak_bytes, top)
            if program.kept_for_backward_bytes or program.donated_bytes:
                yield _remarks(program)


def _live(program: ProgramPeak, top: int) -> Iterator[str]:
    places = [program.peak_layer, program.peak_pass != "other" and program.peak_pass]
    place = f" ({', '.join(map(str, filter(None, places)))})" if any(places) else ""
    when = f", which comes at {program.peak_op}{place}" if program.peak_op else ""
    yield printable(f"live at the planned peak of {program.name}{when}")
    columns = [
        Column("bytes", lambda row: format_bytes(row.bytes)),
        text_column("tensor", tensor_text),
        text_column("what", _what),
        text_column("source", lambda row: row.source_line, is_optional=True),
        text_column("op", lambda row: row.op)._replace(is_minor=True),
        text_column("from", _origin),
    ]
    yield from table_lines(columns, program.live, top)


def _what(row: LiveBuffer) -> str:
    return row.made_in if row.purpose == "temp" and row.made_in != "other" else row.purpose


def _origin(row: LiveBuffer) -> str | None:
    """An argument's name, or the layer with the framework's op."""
    if row.purpose in ("argument", "donated") or not row.scope:
        return row.scope
    made_by = row.scope.rpartition("/")[2]
    return made_by if row.layer.startswith("(") else f"{row.layer}/{made_by}"


def _sums(title: str, rows: Sequence[LiveBytes], peak: int, top: int) -> Iterator[str]:
    columns = [
        Column("bytes", lambda row: format_bytes(row.bytes)),
        share_column("share", lambda row: row.bytes / peak),
        text_column(title, lambda row: row.name),
    ]
    return table_lines(columns, rows, top)


def _remarks(program: ProgramPeak) -> Iterator[str]:
    if kept := program.kept_for_backward_bytes:
        share = f"{kept / program.peak_bytes:.0%} of the peak"
        yield from paragraph(f"{format_bytes(kept)} ({share}) is kept for the backward pass.")
    if donated := program.donated_bytes:
        yield from paragraph(f"{format_bytes(donated)} of the arguments is reused for outputs.")
