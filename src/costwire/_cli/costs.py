"""`costwire costs`: its arguments and its tables."""

from __future__ import annotations

import argparse
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from .._notes import counted, printable
from ..analysis._common.units import (
    format_bandwidth,
    format_bytes,
    format_count,
    format_figure,
    format_flop_rate,
    format_share,
    format_time,
)
from ..analysis._costs import COSTS_GROUPINGS, ORDERS, Costs, DevicePeaks, OpCost, costs
from . import answer
from .sections import BYTES_COLUMNS, TYPE_AND_NAME
from .table import Column, table_lines, text_column

EXAMPLES = """\
  costwire costs host.xplane.pb                        FLOPs, rates and the roofline of each op
  costwire costs host.xplane.pb --sort lost            the ops that lose the most time first
  costwire costs step.pb --by type                     by op type; --by layer for layers
  costwire costs step.pb --peak-flops 200G --peak-bandwidth 30G      on a CPU, give the peaks
  costwire costs measured.pb --estimates virtual.pb    beside Grappler's estimates
  costwire costs xla_dump/                             the work of programs that never ran
  costwire costs ops.pb --format csv                   every op, with its shapes
"""

_PEAK_ORIGINS = {
    "profile": "from the profile",
    "given": "as given",
    "profile and given": "one from the profile and one as given",
    "estimates": "as the estimates imply",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--estimates", metavar="FILE", help="take the analytical estimates from here"
    )
    parser.add_argument(
        "--sort",
        choices=ORDERS,
        default="time",
        help="order by time, or by the time lost against the roofline (default: time)",
    )
    answer.add_selection(parser, COSTS_GROUPINGS)
    answer.add_peaks(parser)
    answer.add_output(parser)


def run(arguments: argparse.Namespace) -> None:
    result = answer.analyse(costs, arguments, estimates=arguments.estimates)
    answer.show(result, arguments, partial(_screen, arguments.by))


def _screen(by: str, result: Costs, top: int) -> Iterator[str]:
    shown = result.ops[:top]
    if result.per_step:
        yield from _heading(result)
        if any(row.total_us or _is_from_model(row) for row in shown):
            yield from _peak_lines(result.peaks)
        yield ""
    if result.per_step or not any(map(_is_from_model, shown)):
        yield from table_lines(_work_columns(by), result.ops, top)
    if result.collectives:
        yield from ("", "collectives", *table_lines(_COLLECTIVE_COLUMNS, result.collectives, top))
    if kernels := [row for row in shown if row.grid or row.block or row.registers]:
        yield from ("", "the longest kernel of each op", *table_lines(_KERNEL_COLUMNS, kernels))
    if any(map(_is_from_model, shown)):
        if result.per_step:
            yield from ("", "the cost model")
        yield from table_lines(_model_columns(with_bound=not result.per_step), result.ops, top)
    if result.totals:
        yield ""
        cost = Column("total", lambda row: None if row.cost is None else f"{row.cost:g}")
        yield from table_lines([cost, text_column("of", lambda row: row.dimension)], result.totals)


def _heading(result: Costs) -> Iterator[str]:
    if step := result.per_step:
        parts = [format_count(step.flops, "FLOP")]
        if step.bytes_accessed is not None:
            parts.append(f"{format_bytes(step.bytes_accessed)} accessed")
        if step.flops_per_second is not None:
            parts.append(format_flop_rate(step.flops_per_second))
        if step.peak_share is not None:
            parts.append(f"{format_share(step.peak_share)} of the peak")
        steps = f" (the mean of {result.steps:,})" if (result.steps or 0) > 1 else ""
        bound = "at least " if step.is_lower_bound else ""
        what = "a step" if result.steps or result.covered_share else "one run of each program"
        yield f"{what}{steps}: {bound}{', '.join(parts)}"
    if result.covered_share is not None:
        yield f"FLOPs are known for {format_share(result.covered_share)} of the op time"


def _peak_lines(peaks: Sequence[DevicePeaks]) -> Iterator[str]:
    alike: defaultdict[str, list[str]] = defaultdict(list)
    for row in peaks:
        dtype = f" in {row.dtype}" if row.dtype else ""
        rates = [format_flop_rate(row.flops_per_second) + dtype] if row.flops_per_second else []
        if row.bytes_per_second:
            rates.append(format_bandwidth(row.bytes_per_second))
        alike[f"{' and '.join(rates)}, {_PEAK_ORIGINS[row.origin]}"].append(row.device)
    for rates_and_origin, devices in alike.items():
        which = f"each of {counted(len(devices), 'device')}" if len(devices) > 1 else devices[0]
        yield printable(f"peaks{' of ' if which else ''}{which}: {rates_and_origin}")
    if not peaks:
        yield "peaks: not recorded"


def _column(title: str, field: str, format: Callable[[Any], str], is_minor: bool = False) -> Column:
    def cell(row: OpCost) -> str | None:
        value = getattr(row, field)
        return None if value is None else format(value)

    return Column(title, cell, is_optional=True, is_minor=is_minor)


def _bytes_if_untimed(row: OpCost) -> str | None:
    """For a program that never ran, whose ops have no rates."""
    if row.bytes_accessed is None or row.measured_us is not None or _is_from_model(row):
        return None
    return format_bytes(row.bytes_accessed * (row.count or 0))


def _work_columns(by: str) -> list[Column]:
    def in_all(row: OpCost) -> str | None:
        return None if row.flops is None else format_count(row.flops * (row.count or 0))

    if by == "op":
        flops = _column("FLOPs each", "flops", format_count, is_minor=True)
        origin = text_column("from", lambda row: row.origin, is_optional=True)
    else:
        flops = Column("FLOPs", in_all, is_optional=True, is_minor=True)
        origin = _column("covered", "covered_share", format_share)
    return [
        _column("total", "total_us", format_time),
        _column("count", "count", "{:,}".format, is_minor=True),
        flops,
        Column("bytes in all", _bytes_if_untimed, is_optional=True),
        _column("arithmetic", "flops_per_second", format_flop_rate),
        _column("traffic", "bytes_per_second", format_bandwidth),
        _column("FLOP/B", "intensity", format_figure, is_minor=True),
        _column("of peak", "peak_share", format_share),
        _column("lost", "lost_us", format_time, is_minor=True),
        text_column("bound", lambda row: row.bound, is_optional=True),
        origin._replace(is_minor=True),
        text_column("not counted", lambda row: ", ".join(row.unknown_parts), is_optional=True),
        *(TYPE_AND_NAME if by == "op" else [text_column(by, lambda row: row.name)]),
    ]


_COLLECTIVE_COLUMNS = [
    _column("total", "total_us", format_time),
    _column("exposed", "exposed_us", format_time),
    _column("waiting", "waiting_us", format_time, is_minor=True),
    _column("count", "count", "{:,}".format, is_minor=True),
    _column("size", "bytes", format_bytes),
    _column("group", "group_size", "{:,}".format),
    _column("sends at least", "bytes_per_second", format_bandwidth),
    *TYPE_AND_NAME,
]
_KERNEL_COLUMNS = [
    _column("grid", "grid", lambda sizes: "x".join(map(str, sizes))),
    _column("block", "block", lambda sizes: "x".join(map(str, sizes))),
    _column("registers", "registers", str),
    _column("tensor cores", "tensor_cores", lambda is_used: "yes" if is_used else "no"),
    text_column("op", lambda row: row.name),
    text_column("kernel", lambda row: row.kernel),
]


def _is_from_model(row: OpCost) -> bool:
    return any(value is not None for value in (row.cost_us, row.compute_us, row.temp_bytes))


def _model_columns(with_bound: bool) -> list[Column]:
    return [
        _column("measured", "measured_us", format_time),
        Column("cost", lambda row: format_time(row.cost_us)),
        _column("compute", "compute_us", format_time),
        _column("memory", "memory_us", format_time),
        _column("ratio", "ratio", "{:,.2f}x".format),
        text_column("bound", lambda row: row.bound if with_bound else None, is_optional=True),
        *(column._replace(is_minor=True) for column in BYTES_COLUMNS),
        text_column("flags", _flags, is_optional=True),
        *TYPE_AND_NAME,
    ]


def _flags(row: OpCost) -> str:
    flags = {"inaccurate": row.inaccurate, "final": row.is_final}
    return " ".join(name for name, is_set in flags.items() if is_set)
