"""`costwire memory`: its arguments and its tables."""

from __future__ import annotations

import argparse
from collections.abc import Iterator, Sequence
from functools import partial

from .._notes import printable
from ..analysis._common.units import format_bytes, format_time, signed
from ..analysis._memory import (
    Allocation,
    AllocatorPeak,
    LiveBuffer,
    LiveBytes,
    Memory,
    ProgramPeak,
    StepGrowth,
    memory,
)
from . import answer
from .sections import (
    BYTES_COLUMNS,
    bytes_column,
    coverage_line,
    paragraph,
    peak_columns,
    tensor_text,
)
from .table import Column, share_column, table_lines, text_column

EXAMPLES = """\
  costwire memory step.pb                 each allocator's peak, and what was live then
  costwire memory jax_logs/               also the planned peak of each compiled program
  costwire memory xla_dump/               programs that are too large to run
  costwire memory train.log               also what was never freed, and growth by step
  costwire memory logs/ --step 3          one step
  costwire memory step.pb --format csv    the bytes of every op
"""

_FROM_PROFILES = {
    "reserved": "reserved_bytes",
    "lifetime peak": "lifetime_peak_bytes",
    "capacity": "capacity_bytes",
}

# How many programs have their buffers listed, and the share of the highest peak that each needs.
_MOST_OPENED, _LEAST_OPENED = 3, 0.5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    answer.add_output(parser, table_rows=10)


def run(arguments: argparse.Namespace) -> None:
    answer.show(answer.analyse(memory, arguments), arguments, _table)


def _table(result: Memory, top: int) -> Iterator[str]:
    for index, section in enumerate(_sections(result, top)):
        if index:
            yield ""
        yield from section


def _sections(result: Memory, top: int) -> Iterator[Iterator[str]]:
    if result.allocators:
        yield _peaks(result.allocators)
    if result.coverage:
        yield iter([coverage_line(result.coverage)])
    for allocator in result.allocators:
        if allocator.live:
            yield _allocations(_live_title(allocator), allocator.live, top)
        if allocator.never_freed:
            total = format_bytes(sum(row.bytes for row in allocator.never_freed))
            yield _allocations(
                f"never freed on {allocator.name}: {total}", allocator.never_freed, top
            )
    if result.programs:
        yield from _plan_sections(result.programs, top)
    if result.growth:
        yield _growth(result, top)
    if result.ops and (result.allocators or not result.programs):  # a plan says more
        many_devices = len({row.device for row in result.ops}) > 1
        device = [text_column("device", lambda row: row.device or None)] if many_devices else []
        yield table_lines(
            [*BYTES_COLUMNS, *device, text_column("op", lambda row: row.name)], result.ops, top
        )
    if result.devices:
        columns = [
            bytes_column("persistent", "persistent_bytes"),
            text_column("device", lambda row: row.name or None),
        ]
        yield table_lines(columns, result.devices)


def _peaks(allocators: Sequence[AllocatorPeak]) -> Iterator[str]:
    peak, *in_use_and_name = peak_columns()
    columns = [
        peak,
        Column("at", lambda row: format_time(row.peak_at_us), is_optional=True),
        Column(
            "step",
            lambda row: None if row.peak_step is None else str(row.peak_step),
            is_optional=True,
        ),
        bytes_column("requested", "peak_requested_bytes", is_optional=True),
        *(
            Column(title, partial(_bytes_if_any, field), is_optional=True, is_minor=True)
            for title, field in _FROM_PROFILES.items()
        ),
        *in_use_and_name,
    ]
    return table_lines(columns, allocators)


def _bytes_if_any(field: str, row: AllocatorPeak | StepGrowth) -> str:
    return format_bytes(getattr(row, field) or None)


def _live_title(allocator: AllocatorPeak) -> str:
    title = f"live at the peak of {allocator.name}"
    if allocator.unattributed_bytes and allocator.unattributed_bytes > 0:
        return f"{title}, besides {format_bytes(allocator.unattributed_bytes)} reserved or older"
    return title


def _allocations(title: str, rows: Sequence[Allocation], top: int) -> Iterator[str]:
    yield printable(title)
    columns = [
        bytes_column("bytes", "bytes"),
        Column("count", lambda row: f"{row.count:,}"),
        text_column("tensor", tensor_text),
        text_column("op", lambda row: row.op),
    ]
    yield from table_lines(columns, rows, top)


def _growth(result: Memory, top: int) -> Iterator[str]:
    columns = [
        Column("step", lambda row: str(row.step)),
        bytes_column("peak", "peak_bytes"),
        bytes_column("at its end", "end_bytes"),
        Column("and reserved", partial(_bytes_if_any, "reserved_bytes"), is_optional=True),
        Column("growth", lambda row: signed(row.growth_bytes, format_bytes)),
        text_column("allocator", lambda row: row.allocator),
    ]
    # The first steps set things up, so a leak shows in the last.
    if len(result.growth) > top:
        yield f"the last {top:,} of {len(result.growth):,} rows"
    yield from table_lines(columns, result.growth[-top:])


def _plan_sections(programs: Sequence[ProgramPeak], top: int) -> Iterator[Iterator[str]]:
    columns = [
        bytes_column("planned peak", "peak_bytes"),
        bytes_column("arguments", "argument_bytes"),
        bytes_column("outputs", "output_bytes"),
        bytes_column("temporaries", "temp_bytes"),
        bytes_column("constants", "constant_bytes"),
        text_column("program", lambda row: row.name),
    ]
    yield table_lines(columns, programs, top)
    for program in programs[:_MOST_OPENED]:
        if program.peak_bytes >= _LEAST_OPENED * programs[0].peak_bytes:
            yield _live_buffers(program, top)
            for title, rows in ("layer", program.layers), ("made in pass", program.passes):
                if len(rows) > 1:
                    yield _sums(title, rows, program.peak_bytes, top)
            if program.kept_for_backward_bytes or program.donated_bytes:
                yield _remarks(program)


def _live_buffers(program: ProgramPeak, top: int) -> Iterator[str]:
    places = [program.peak_layer, None if program.peak_pass == "other" else program.peak_pass]
    place = f" ({', '.join(filter(None, places))})" if any(places) else ""
    when = f", which comes at {program.peak_op}{place}" if program.peak_op else ""
    yield printable(f"live at the planned peak of {program.name}{when}")
    columns = [
        bytes_column("bytes", "bytes"),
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
        bytes_column("bytes", "bytes"),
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
