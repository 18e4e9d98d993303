"""Where the time went, by op, type, name scope or device."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Set
from typing import NamedTuple

from ._model import Kind, Op
from ._totals import Totals

GROUPINGS = ("op", "type", "scope", "device")


class Row(NamedTuple):
    name: str
    type: str | None
    executions: int
    total_us: int
    share: float  # of the ranked time, from 0 to 1


class Ranking(NamedTuple):
    rows: tuple[Row, ...]  # largest first
    kinds: tuple[Kind, ...]  # the kinds of time in the rows
    time_us: Mapping[Kind, int]  # of every kind that was recorded
    wall_us: int
    steps: int
    notes: tuple[str, ...]


def rank_ops(totals: Totals, by: str = "op", kind: Kind | None = None, depth: int = 1) -> Ranking:
    """Sum one kind of time by group. `depth` is how many levels of a name make its scope."""
    time_us: Counter[Kind] = Counter()
    for op, total in totals.time_us.items():
        time_us[op.kind] += total
    kinds, notes = _kinds_to_rank(kind, time_us.keys())

    groups: dict[tuple[str, str | None], list[int]] = {}
    for op, total in totals.time_us.items():
        if op.kind in kinds:
            group = groups.setdefault(_group_of(op, by, depth), [0, 0])
            group[0] += totals.executions[op]
            group[1] += total
    ranked_us = sum(time_us[kind] for kind in kinds)
    rows = [
        Row(name, op_type, count, total, total / ranked_us if ranked_us else 0.0)
        for (name, op_type), (count, total) in groups.items()
    ]
    rows.sort(key=lambda row: (-row.total_us, row.name, row.type or ""))
    recorded = {kind: time_us[kind] for kind in Kind if kind in time_us}
    notes += totals.notes()
    return Ranking(tuple(rows), kinds, recorded, totals.wall_us, totals.steps, tuple(notes))


def _kinds_to_rank(asked: Kind | None, recorded: Set[Kind]) -> tuple[tuple[Kind, ...], list[str]]:
    if asked:
        return (asked,), [] if asked in recorded else [f"No {asked.value} time is recorded."]
    if Kind.KERNEL in recorded:
        return (Kind.KERNEL,), ["Ranked by GPU kernel time; --kind ranks copy, launch or cpu time."]
    host = tuple(kind for kind in (Kind.LAUNCH, Kind.CPU) if kind in recorded)
    if Kind.LAUNCH in recorded:
        return host, ["No GPU kernels are recorded, so ops are ranked by time on the host."]
    return host or tuple(recorded), []


def _group_of(op: Op, by: str, depth: int) -> tuple[str, str | None]:
    if by == "op":
        return op.name, op.type
    if by == "type":
        return op.type or "(not recorded)", op.type
    if by == "scope":
        return "/".join(op.name.split("/")[:-1][:depth]) or "(no scope)", None
    return op.device or "(not recorded)", None
