"""`costwire memory`: its arguments and its tables."""

from __future__ import annotations

import argparse
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

from .._notes import printable
from ..analysis._common.units import format_bytes, format_time, signed
from ..analysis._memory import (
    Allocation,
    AllocatorPeak,
    Memory,
    StepGrowth,
    memory,
)
from . import answer
from .plans import plan_sections
from .sections import (
    BYTES_COLUMNS,
    bytes_column,
    coverage_line,
    peak_columns,
    tensor_text,
)
from .table import Column, table_lines, text_column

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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    answer.add_output(parser, table_rows=10)


def run(arguments: argparse.Namespace) -> None:
    answer.show(answer.analyse(memory, arguments), arguments, _table)


def _table(result: Memory, top: int) -> Iterator[str]:
    for index, section in enumerate(_sections(result, top)):
        if index:
            yield ""
        yield from section


def _sections(result: Memory, top: int) -> Iterator[Iterable[str]]:
    if result.allocators:
        yield _peaks(result.allocators)
    if result.coverage:
        yield [coverage_line(result.coverage)]
    for allocator in result.allocators:
        if allocator.live:
            yield _allocations(_live_title(allocator), allocator.live, top)
        if allocator.never_freed:
            total = format_bytes(sum(row.bytes for row in allocator.never_freed))
            yield _allocations(
                f"never freed on {allocator.name}: {total}", allocator.never_freed, top
            )
    if result.programs:
        yield from plan_sections(result.programs, top)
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
