"""The lines and tables that more than one command prints."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

from .._notes import counted, printable
from ..analysis._common.units import format_bytes, format_share, format_time
from .table import Column, share_column, table_lines, text_column
from .terminal import terminal

if TYPE_CHECKING:
    from ..analysis._causes.findings import Finding
    from ..analysis._causes.slow_steps import SlowStep
    from ..analysis._memory_totals import LogCoverage
    from ..analysis._ops import DeviceTime, OpTime
    from ..analysis._schedule import PathNode

HEALTHY = "Nothing stands out: the time goes to the model's own ops."
LEAST_SHOWN = 0.0005  # any smaller share would show as 0.0%
TYPE_AND_NAME = [
    text_column("type", lambda row: row.type, is_optional=True),
    text_column("op", lambda row: row.name),
]


def bytes_column(title: str, field: str, is_optional: bool = False) -> Column:
    return Column(title, lambda row: format_bytes(getattr(row, field)), is_optional=is_optional)


BYTES_COLUMNS = [
    bytes_column(name.replace("_", " "), f"{name}_bytes", is_optional=True)
    for name in ("output", "temp", "persistent", "host_temp", "device_temp", "device_persistent")
]


def finding_lines(finding: Finding, with_advice: bool = True) -> Iterator[str]:
    share = f" {format_share(finding.share)}" if finding.share else ""
    yield printable(f"{finding.cause}{share}: {finding.subject}")
    yield from paragraph(f"  {finding.evidence}")
    if " > " in finding.path:  # a single call is in the evidence already
        yield from paragraph(f"  In: {finding.path}")
    if finding.advice and with_advice:
        yield from paragraph(f"  Try: {finding.advice}")


def is_healthy(result: Any) -> bool:
    """Tell whether a `Why` or a `Summary` has nothing to point out but where the compute goes."""
    alarms = [row for row in result.findings if row.cause != "compute" or row.advice]
    return result.verdict == "compute-bound" and not alarms and not result.slow_steps


def slow_step_lines(steps: Sequence[SlowStep], most: int) -> Iterator[str]:
    for slow in steps[:most]:
        which = "a step" if slow.step is None else f"step {slow.step}"
        took = format_time(slow.wall_us)
        if slow.median_us:
            took += f", {slow.wall_us / slow.median_us:,.0f} times the median"
        where = f" in {slow.subject}" if slow.subject else ""
        yield from paragraph(f"{which} took {took}: {slow.cause}{where}")


def paragraph(text: str) -> list[str]:
    """Wrap the text if the output is a terminal. In a pipe it stays one line."""
    screen = terminal()
    return screen.wrapped(printable(text)) if screen else [printable(text)]


def time_line(result: Any) -> str:
    """The wall time and the time of each kind, for `Ops` or `Summary`."""
    wall = f"wall {'not recorded' if result.wall_us is None else format_time(result.wall_us)}"
    if result.wall_spread_us is not None:
        median, spread = map(format_time, (result.wall_median_us, result.wall_spread_us))
        wall += f" (median {median}, spread {spread})"
    times = [
        f"{kind} {format_time(time)}"
        for kind, time in vars(result.time_us).items()
        if time is not None
    ]
    return ", ".join([wall, *times])


def device_lines(devices: Sequence[DeviceTime], top: int) -> Iterator[str]:
    columns = [
        share_column("busy", lambda row: row.busy_share),
        Column("idle", lambda row: format_share(1 - row.busy_share)),
        text_column("with", lambda row: " ".join(row.kinds)),
        text_column("device", lambda row: row.name or None),
    ]
    return table_lines(columns, devices, top)


def op_columns(by: str, steps: int) -> list[Column]:
    def per_step(name: str, row: OpTime) -> str:
        return "" if row.spread_us is None else format_time(getattr(row, name))

    columns = [
        Column("total", lambda row: format_time(row.total_us)),
        share_column("share", lambda row: row.share),
        Column("count", lambda row: f"{row.count:,}"),
    ]
    if steps > 1 and by != "step":
        for name in ("median", "spread"):
            columns.append(Column(name, partial(per_step, f"{name}_us"), is_minor=True))
    if by == "step":
        columns.insert(0, Column("wall", lambda row: format_time(row.wall_us), is_optional=True))
    if by == "op":
        columns.append(text_column("type", lambda row: "?" if row.type is None else row.type))
    return [*columns, text_column(by, lambda row: row.name)]


def path_line(length_us: float, share: float | None, executions: int) -> str:
    of_wall = "" if share is None else f", {format_share(share)} of the wall time"
    return f"critical path {format_time(length_us)}{of_wall}, {counted(executions, 'execution')}"


def node_lines(nodes: Sequence[PathNode], length_us: float) -> Iterator[str]:
    columns = [
        Column("start", lambda row: format_time(row.start_us), is_optional=True),
        Column("time", lambda row: format_time(row.duration_us)),
        share_column("share", lambda row: row.duration_us / (length_us or 1)),
    ]
    if len({node.device for node in nodes}) > 1:
        tasks = {node.device.rpartition("/")[0] for node in nodes if node.device}
        short = len(tasks) == 1
        columns.append(
            text_column(
                "device", lambda row: row.device.rpartition("/")[2] if short else row.device
            )
        )
    return table_lines([*columns, *TYPE_AND_NAME], nodes)


def peak_columns() -> list[Column]:
    return [
        bytes_column("peak", "peak_bytes"),
        bytes_column("in use, at least", "peak_in_use_bytes", is_optional=True),
        text_column("allocator", lambda row: row.name or None),
    ]


def tensor_text(row: Any) -> str | None:
    shape = "" if row.shape is None else f"[{','.join(map(str, row.shape))}]"
    return f"{row.dtype or ''}{shape}" or None


def coverage_line(coverage: LogCoverage) -> str:
    without_id = coverage.allocations_without_id + coverage.frees_without_id
    counts = [counted(coverage.allocations, "allocation"), f"{coverage.frees_matched:,} freed"]
    if coverage.frees_unknown:
        counts.append(f"{coverage.frees_unknown:,} frees of unknown ids")
    if without_id:
        counts.append(f"{without_id:,} records without an id")
    return f"{format_share(coverage.share)} of the log could be matched: {', '.join(counts)}"
