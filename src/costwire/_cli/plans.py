"""The tables of `costwire memory` for the plans of compiled programs."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from .._notes import printable
from ..analysis._common.units import format_bytes, format_share
from ..analysis._memory import LiveBuffer, LiveBytes, ProgramPeak
from .sections import bytes_column, paragraph, tensor_text
from .table import share_column, shortened, table_lines, text_column

# How many programs have their buffers listed, and the share of the highest peak that each needs.
_MOST_OPENED, _LEAST_OPENED = 3, 0.5
_WIDEST_NAME, _WIDEST_LAYER = 38, 80
# A scope of this length is written as a sign, if over this share of the layers are in it.
_SHORTEST_PREFIX, _MOST, _PREFIX_SIGN = 8, 0.85, "~"
# Flax names the scope of a method after its module, as in `Attention_0/Attention_0.project`.
_METHOD_SCOPES = re.compile(r"(?<![^/])([^/]{1,100})((?:/\1\.[^/]+)+)")


def plan_sections(programs: Sequence[ProgramPeak], top: int) -> Iterator[Iterable[str]]:
    columns = [
        bytes_column("planned peak", "peak_bytes"),
        bytes_column("arguments", "argument_bytes"),
        bytes_column("outputs", "output_bytes"),
        bytes_column("temporaries", "temp_bytes"),
        bytes_column("constants", "constant_bytes"),
        text_column("fits", lambda row: {True: "yes", False: "NO"}.get(row.fits), is_optional=True),
        text_column("program", lambda row: row.name),
    ]
    yield table_lines(columns, programs, top)
    if highest := next((program for program in programs if program.capacity_bytes), None):
        yield paragraph(_fit(highest))
    for program in programs[:_MOST_OPENED]:
        if program.peak_bytes >= _LEAST_OPENED * programs[0].peak_bytes:
            yield from _sections_of(program, top)


def _sections_of(program: ProgramPeak, top: int) -> Iterator[Iterable[str]]:
    prefix = _usual_prefix(program.layers)
    yield _live_buffers(program, prefix, top)
    layers = [LiveBytes(_short_layer(row.name, prefix), row.bytes) for row in program.layers]
    for title, rows in ("layer", layers), ("made in pass", program.passes):
        if len(rows) > 1:
            yield _sums(title, rows, program.peak_bytes, top)
    if program.kept_for_backward_bytes or program.donated_bytes:
        yield _remarks(program)


def _fit(program: ProgramPeak) -> str:
    needed, capacity = program.peak_bytes + (program.gap_bytes or 0), program.capacity_bytes or 1
    verdict = {True: "fits", False: "does not fit", None: "may or may not fit"}[program.fits]
    return (
        f"{program.name} {verdict}: with the gaps between its buffers it needs "
        f"{format_bytes(needed)}, which is {format_share(needed / capacity)} of the device's "
        f"{format_bytes(capacity)}."
    )


def _usual_prefix(layers: Sequence[LiveBytes]) -> str:
    """The deepest scope that most layers are in. Rows such as "(argument x)" are no layers."""
    paths = [row.name.split("/") for row in layers if not row.name.startswith("(")]
    counts = Counter("/".join(path[:depth]) for path in paths for depth in range(1, len(path) + 1))
    usual = (scope for scope, count in counts.items() if count > max(_MOST * len(paths), 1))
    prefix = max(usual, key=len, default="")
    return prefix if len(prefix) >= _SHORTEST_PREFIX else ""


def _short_layer(layer: str, prefix: str) -> str:
    """A layer's name without `prefix`, and without repeats of its modules' names."""
    if prefix and f"{layer}/".startswith(f"{prefix}/"):
        layer = _PREFIX_SIGN + layer.removeprefix(prefix)
    return _METHOD_SCOPES.sub(lambda m: m[1] + m[2].replace(f"/{m[1]}.", "."), layer)


def _live_buffers(program: ProgramPeak, prefix: str, top: int) -> Iterator[str]:
    layer = shortened(_short_layer(program.peak_layer or "", prefix), _WIDEST_NAME)
    places = [layer, None if program.peak_pass == "other" else program.peak_pass]
    place = f" ({', '.join(filter(None, places))})" if any(places) else ""
    op = shortened(program.peak_op or "", _WIDEST_NAME)
    when = f", which comes at {op}{place}" if op else ""
    yield from paragraph(f"live at the planned peak of {program.name}{when}")
    if prefix:
        yield printable(f"{_PREFIX_SIGN} stands for {shortened(prefix, _WIDEST_LAYER)}")
    columns = [
        bytes_column("bytes", "bytes"),
        text_column("tensor", tensor_text),
        text_column("what", _what),
        text_column("source", lambda row: row.source_line, is_optional=True),
        text_column("op", lambda row: row.op)._replace(is_minor=True, widest=_WIDEST_NAME),
        text_column("from", partial(_origin, prefix))._replace(widest=_WIDEST_NAME),
    ]
    yield from table_lines(columns, program.live, top)


def _what(row: LiveBuffer) -> str:
    return row.made_in if row.purpose == "temp" and row.made_in != "other" else row.purpose


def _origin(prefix: str, row: LiveBuffer) -> str | None:
    """An argument's name, or the layer with the framework's op."""
    if row.purpose in ("argument", "donated") or not row.scope:
        return row.scope
    made_by = row.scope.rpartition("/")[2]
    return made_by if row.layer.startswith("(") else f"{_short_layer(row.layer, prefix)}/{made_by}"


def _sums(title: str, rows: Sequence[LiveBytes], peak: int, top: int) -> Iterator[str]:
    columns = [
        bytes_column("bytes", "bytes"),
        share_column("share", lambda row: row.bytes / peak),
        text_column(title, lambda row: row.name)._replace(widest=_WIDEST_LAYER),
    ]
    return table_lines(columns, rows, top)


def _remarks(program: ProgramPeak) -> Iterator[str]:
    if kept := program.kept_for_backward_bytes:
        share = f"{kept / program.peak_bytes:.0%} of the peak"
        yield from paragraph(f"{format_bytes(kept)} ({share}) is kept for the backward pass.")
    if donated := program.donated_bytes:
        yield from paragraph(f"{format_bytes(donated)} of the arguments is reused for outputs.")
