"""`costwire FILE`: one screen, and what to run next."""

from __future__ import annotations

import argparse
import shlex
from collections.abc import Iterator

from .._notes import counted, printable
from .._trace.model import Content
from ..analysis._causes.findings import Finding
from ..analysis._summary import Summary, summary
from . import answer, inputs
from .sections import (
    HEALTHY,
    LEAST_SHOWN,
    bytes_column,
    coverage_line,
    device_lines,
    is_healthy,
    node_lines,
    op_columns,
    paragraph,
    path_line,
    peak_columns,
    slow_step_lines,
    time_line,
)
from .table import table_lines, text_column

EXAMPLES = """\
  costwire step.pb                      a trace, profile, cost model or memory log
  costwire logs/                        a TensorBoard log directory
  costwire logs/ --step 3               one of its steps
  costwire summary ops --format json    a file that has a command's name
"""

_ROWS, _SLOW_STEPS = 5, 2
_MOST_FILES_REPEATED = 8
_FORMATS = {
    "binary": "binary {}",
    "delimited": "a stream of {}",
    "text": "{} as text",
    "json": "{} as JSON",
    "tfrecord": "{} in TFRecords",
    "chrome": "{} from a Chrome trace",
    "events": "{} in an event file",
    "directory": "{} in a directory",
    "several": "{} in several files",
    "log": "__LOG_MEMORY__ lines",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    answer.add_output(parser, table_rows=None)


def run(arguments: argparse.Namespace) -> None:
    result = answer.analyse(summary, arguments)
    answer.show(result, arguments, lambda result, _: _screen(result))
    if arguments.format == "table":
        command, why = _next_step(result)
        print()
        print(printable(f"next: costwire {command} {shlex.join(_input_of(arguments))}  # {why}"))


def _screen(result: Summary) -> Iterator[str]:
    form = _FORMATS[result.format or "binary"].format(result.message)
    heading = [f"{result.content} ({form})"]
    if result.devices:
        heading.append(counted(len(result.devices), "device"))
    if result.wall_us is not None or result.coverage:
        heading.append(counted(result.steps, "step"))
    yield ", ".join(heading)
    # A profile never has a graph, and seldom has a CPU's memory, so their absence is no news.
    is_profile = result.content == Content.PROFILE
    if result.verdict:
        yield from (*_verdict_lines(result), "")
    if result.ops or result.wall_us is not None:
        yield time_line(result)
    if result.coverage:
        yield coverage_line(result.coverage)
    if result.devices:
        # Launch lanes are the host's work, and give way where there are many devices.
        devices_first = sorted(result.devices, key=lambda row: row.kinds == ("launch",))
        yield from ("", *device_lines(devices_first, _ROWS))
    if result.ops:
        ops = [op for op in result.ops if op.share >= LEAST_SHOWN] or result.ops
        yield from ("", *table_lines(op_columns("op", result.steps), ops))
    if path := result.path:
        yield from ("", path_line(path.length_us, path.share, path.executions) + "; the longest:")
        yield from node_lines(path.longest, path.length_us)
    elif result.ops and not is_profile:
        yield from ("", "critical path: no graph is recorded")
    if result.allocators:
        yield from ("", *table_lines(peak_columns(), result.allocators, _ROWS))
    if result.programs:
        columns = [
            bytes_column("planned peak", "peak_bytes"),
            text_column("program", lambda row: row.name),
        ]
        yield from ("", *table_lines(columns, result.programs))
    elif not result.allocators and not is_profile:
        yield from ("", "memory peaks: not recorded")


def _verdict_lines(result: Summary) -> Iterator[str]:
    if not result.findings:
        yield f"{result.verdict}: the recording does not show what takes the time"
        return
    # The verdict sums a cause's findings, so the largest single finding may have another cause.
    leads = (finding for finding in result.findings if result.verdict == f"{finding.cause}-bound")
    first, alarm = next(leads, result.findings[0]), _first_alarm(result)
    yield from paragraph(f"{result.verdict}: {first.evidence}")
    if is_healthy(result):
        yield HEALTHY
    if alarm and alarm is not first:
        yield from paragraph(f"{alarm.cause}: {alarm.evidence}")
    if alarm and alarm.advice:
        yield from paragraph(f"Try: {alarm.advice}")
    yield from slow_step_lines(result.slow_steps, _SLOW_STEPS)


def _first_alarm(result: Summary) -> Finding | None:
    return next((finding for finding in result.findings if finding.cause != "compute"), None)


def _next_step(result: Summary) -> tuple[str, str]:
    if _first_alarm(result) or result.slow_steps:
        return "why", "the time of each cause, and all findings"
    if result.content in (Content.COST_GRAPH, Content.OP_PERFORMANCE):
        return "costs", "each op's cost, estimates and memory"
    if not result.ops:
        return "memory", "what was live at the peak"
    if result.path and result.path.share and result.path.share >= 0.75:
        return "path", "one chain of ops takes most of the step"
    return "ops", "all ops; --by type or --by layer sums them up"


def _input_of(arguments: argparse.Namespace) -> list[str]:
    """The arguments that make another command read the same input in the same way."""
    words = [f"./{f}" if f.startswith("-") and f != "-" else f for f in arguments.files]
    if len(words) > _MOST_FILES_REPEATED:
        words = ["FILE..."]
    cls = arguments.type and arguments.type.__qualname__
    options = {
        "step": arguments.step,
        "step-function": arguments.step_function,
        "tag": arguments.tag,
        "type": cls,
        "jobs": arguments.jobs if arguments.jobs != 1 else None,
        "from": arguments.input_format,
    }
    for name, limit in inputs.chosen_limits(arguments).items():
        options[name.replace("_", "-")] = limit
    words += [f"--{name}={value}" for name, value in options.items() if value is not None]
    return [*words, "--salvage"] if arguments.salvage else words
