"""`costwire why`: the verdict, the breakdown, the phases, slow steps and the findings."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from .._notes import counted
from ..analysis._common.units import format_share, format_time
from ..analysis._why import Why, why
from . import answer
from .sections import HEALTHY, LEAST_SHOWN, finding_lines, is_healthy, slow_step_lines
from .table import Column, share_column, table_lines, text_column

EXAMPLES = """\
  costwire why logs/                       why the program is slow, and what to change
  costwire why host.xplane.pb --step 7     one slow step
  costwire why hosts/*.xplane.pb           the host or device that the others wait for
  costwire why logs/ --format json         also the breakdown of each step
"""

_MOST_STAGES, _MOST_PHASES, _MOST_SLOW_STEPS = 12, 5, 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    answer.add_peaks(parser)
    answer.add_output(parser, table_rows=None)


def run(arguments: argparse.Namespace) -> None:
    answer.show(answer.analyse(why, arguments), arguments, lambda result, _: _screen(result))


def _screen(result: Why) -> Iterator[str]:
    yield from _headlines(result)
    times, in_steps = vars(result.recording_breakdown), vars(result.breakdown)
    whole = result.recording_us or 1
    columns = [Column("time", lambda cause: format_time(times[cause]))]
    if result.steps > 1:
        columns.append(Column("in a step", lambda c: format_time(in_steps[c] / result.steps)))
    columns += share_column("share", lambda cause: times[cause] / whole), text_column("cause", str)
    if causes := [cause for cause, time in times.items() if time >= LEAST_SHOWN * whole]:
        causes.sort(key=lambda cause: -times[cause])
        yield from ("", *table_lines(columns, causes))

    phases = [phase for phase in result.phases if phase.wall_us >= 0.01 * whole]
    if len(phases) > 1 or (phases and phases[0].calls > 1 and phases[0].wall_us < whole / 2):
        columns = [
            Column("time", lambda phase: format_time(phase.wall_us)),
            share_column("share", lambda phase: phase.wall_us / whole),
            Column("calls", lambda phase: f"{phase.calls:,}"),
            Column("median", lambda phase: format_time(phase.median_us), is_minor=True),
            Column("p95", lambda phase: format_time(phase.p95_us), is_minor=True),
            text_column("phase", lambda phase: phase.name),
        ]
        yield from ("", *table_lines(columns, phases, _MOST_PHASES))
    if result.slow_steps:
        yield from ("", *slow_step_lines(result.slow_steps, _MOST_SLOW_STEPS))

    advised: set[str] = set()
    for finding in result.findings:
        yield from ("", *finding_lines(finding, with_advice=finding.advice not in advised))
        advised.add(finding.advice)
        if finding.cause == "input":
            stages = [stage for stage in result.stages if stage.total_us >= 0.05 * times["input"]]
            if finding.subject in (stage.name.partition("[")[0] for stage in stages):
                yield ""
                yield from (f"  {line}" for line in table_lines(_STAGES, stages, _MOST_STAGES))


def _headlines(result: Why) -> Iterator[str]:
    if not result.steps or not result.recording_us:
        yield f"{result.verdict}: no step can be judged"
        return
    start = f"{result.verdict}: {format_time(result.recording_us)}"
    steps, share = counted(result.steps, "step"), result.wall_us / result.recording_us
    if share < LEAST_SHOWN:  # the steps are then no guide to the program
        yield start
        return
    if share < 0.995:
        start += f", {format_share(share)} of it"
    yield f"{start} in {steps}"
    if result.steps_verdict != result.verdict:
        alone = "The steps alone are" if result.steps > 1 else "The step alone is"
        yield f"{alone} {result.steps_verdict}."
    if is_healthy(result):
        yield HEALTHY


_STAGES = [
    Column("waited", lambda stage: format_time(stage.total_us)),
    Column("own time", lambda stage: format_time(stage.own_us)),
    text_column("stage", lambda stage: "  " * stage.depth + stage.name),
]
