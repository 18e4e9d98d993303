"""Reading the two sides of a comparison, at the same time if there is an executor."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING

from ..._collect.collect import AnalysisInputs, collect, collect_elsewhere, is_one_file, on_side
from ..._collect.precedence import Collected, Makers
from ..._trace.model import MARK_KIND
from ..._trace.requirements import Requirements
from .runs import SideRuns

if TYPE_CHECKING:
    from concurrent.futures import Executor, Future


def collect_sides(
    before: AnalysisInputs,
    after: AnalysisInputs,
    requirements: Requirements,
    makers: Makers,
    step: int | None,
    tag: str | None,
    executor: Executor | None,
) -> tuple[Collected, Collected]:
    """Read both sides. If steps are inferred, AFTER prefers the function that BEFORE chose.

    An executor starts on AFTER before that is known. If the preference matters, or if anything
    goes wrong there, AFTER is read again.
    """
    makers = (*makers, SideRuns)
    early = executor and collect_elsewhere(after, requirements, makers, step, tag, executor)

    def read(is_before: bool, needs: Requirements, pool: Executor | None) -> Collected:
        try:
            with on_side(is_before):
                return collect(before if is_before else after, needs, makers, step, tag, pool)
        except BaseException:
            if early:
                early.cancel()
            raise

    old = read(True, requirements, None if early and is_one_file(before) else executor)
    runs, _ = old[SideRuns].finish()
    preferred = runs[0].calls.main if runs else ""
    if early and (new := _result_as_preferred(early, preferred)):
        return old, new
    return old, read(False, requirements._replace(preferred_function=preferred), executor)


def _result_as_preferred(task: Future[Collected], preferred: str) -> Collected | None:
    with suppress(Exception):  # reading it again reports the error
        if _is_as_preferred(side := task.result(), preferred):
            return side
    return None


def _is_as_preferred(side: Collected, preferred: str) -> bool:
    if not preferred or preferred.startswith(MARK_KIND):
        return True
    runs, count = side[SideRuns].finish()
    return len(runs) == count and all(run.calls.main == preferred for run in runs)
