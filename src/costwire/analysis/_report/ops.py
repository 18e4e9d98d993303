"""The ops: what is known of each, their rankings, the critical path and the roofline."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from operator import attrgetter
from typing import Any

from ..._notes import Importance, Note
from ..._trace.grouping import OTHER, layer_of, pass_of, scopes
from ..._trace.model import Kind, Op, Shapes
from ..._trace.precedence import Collected
from .._costs import Costs
from .._ops import Ops, rank
from .._result import plain
from .._schedule import Schedule
from .._selection import GROUPINGS, NO_SCOPE, NOT_RECORDED, Selection
from .._totals import TimeTotals

_DEPTHS: dict[str, Sequence[int | None]] = {"scope": (1, 2, 3), "layer": (None, 3, 2, 1)}
_IF_RECORDED = ("layer", "pass", "source")
_ROOFLINE_COLUMNS = attrgetter(
    *("type", "total_us", "lost_us", "flops_per_second", "bytes_per_second", "intensity"),
    *("peak_share", "bound"),
)
_COST_FACTS = (
    *("type", "cost_us", "compute_us", "memory_us", "bound", "inaccurate"),
    *("flops", "bytes_accessed", "flops_per_second", "bytes_per_second", "intensity"),
    *("peak_share", "origin"),
)


class OpFacts:
    """What is known of each op. The rest of the data names an op by its index here."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._facts: list[dict[str, Any]] = []
        self.kernels: dict[str, int] = {}  # their names are long, and many ops share one

    def id(self, name: str) -> int:
        if name not in self._ids:
            self._ids[name] = len(self._facts)
            self._facts.append({"name": name})
        return self._ids[name]

    def kernel_id(self, op_name: str, kernel: str | None) -> int | None:
        if kernel is None or kernel == op_name:
            return None
        return self.kernels.setdefault(kernel, len(self.kernels))

    def add(self, name: str, **values: Any) -> None:
        """Add facts. If an op already has one, as from another device, that one stays."""
        known = self._facts[self.id(name)]
        known.update({k: v for k, v in values.items() if v is not None and k not in known})

    def listing(self, ops: Collection[Op], shapes: Mapping[str, Shapes]) -> list[dict[str, Any]]:
        devices: dict[str, set[str]] = {}
        for op in ops:
            devices.setdefault(op.name, set()).add(op.device)
            self.add(
                op.name,
                type=op.type,
                source_line=op.source_line,
                made_from=op.made_from,
                layer=layer_of(op) or None,
                in_pass=None if (own := pass_of(op)) == OTHER else own,
                scopes=scopes(op.made_from) if op.made_from else None,
            )
        for name, facts in zip(self._ids, self._facts):
            inputs, outputs = shapes.get(name, Shapes()).as_text()
            self.add(
                name,
                inputs=inputs,
                outputs=outputs,
                devices=sorted(devices.get(name, set()) - {""}),
            )
            facts.setdefault("scopes", scopes(name))
        return self._facts


def rankings(collected: Collected, facts: OpFacts) -> list[dict[str, Any]]:
    """The rows of `costwire ops` for each kind of time. The command's default kind is first."""
    totals = collected[TimeTotals]
    if not totals.ops:
        return []
    default = rank(collected, Selection())
    present = {op.kind for op in totals.ops}
    others = [kind.value for kind in Kind if kind in present and (kind.value,) != default.ranked]
    results: dict[str | None, Ops] = {None: default}
    results.update((kind, rank(collected, Selection(kind=kind))) for kind in others)
    return [
        {
            "kinds": result.ranked,
            "rows": [[facts.id(name), *figures] for name, *figures in _rows(result)],
            "groupings": list(_groupings(collected, kind, result)),
        }
        for kind, result in results.items()
    ]


def _rows(result: Ops) -> list[list[Any]]:
    return [list(vars(row).values()) for row in result.ops]


def _groupings(collected: Collected, kind: str | None, by_op: Ops) -> Iterator[dict[str, Any]]:
    """A grouping is left out if it names no op, or only repeats the depth before it."""
    ops = [op for op in collected[TimeTotals].ops if op.kind.value in by_op.ranked]
    places = {(row.name, row.type): place for place, row in enumerate(by_op.ops)}
    for by in GROUPINGS[1:]:
        if by == "kernel" and not any(op.kernel for op in ops):
            continue
        previous: dict[str, set[int]] = {}
        for depth in _DEPTHS.get(by, [None]):
            selection = Selection(by, depth, kind)
            members: defaultdict[str, set[int]] = defaultdict(set)
            for op in ops:
                members[selection.group(op)[0]].add(places[op.name, op.type])
            if by in _IF_RECORDED and members.keys() <= {NOT_RECORDED, NO_SCOPE, OTHER}:
                break
            if members != previous:
                rows = _rows(rank(collected, selection))
                # A group lists its ops, unless it has only a part of some op's time.
                are_whole = sum(map(len, members.values())) == len(places)
                rows = [[*row, sorted(members[row[0]]) if are_whole else None] for row in rows]
                yield {"by": by, "depth": depth, "rows": rows}
            previous = members


def path_data(schedule: Schedule, facts: OpFacts) -> dict[str, Any]:
    """The executions on the path. Each op's time on it and its slack are added to `facts`."""
    copies = schedule.copies()  # several receiving nodes can show as one op
    on_path: dict[str, float] = {}
    least_slack: dict[str, float] = {}
    for node, _, _, count, time, slack in schedule.slack():
        name = copies.get(node, node)
        if count:
            on_path[name] = on_path.get(name, 0) + time
        least_slack[name] = min(least_slack.get(name, slack), slack)
    for name, slack in least_slack.items():
        facts.add(name, path_us=on_path.get(name), slack_us=slack)
    return {
        "nodes": [
            [facts.id(copies.get(node.name, node.name)), node.type, node.start_us, node.duration_us]
            for node in map(schedule.node, schedule.chain)
        ]
    }


def roofline_data(costs: Costs, facts: OpFacts, said: Collection[Note]) -> dict[str, Any]:
    """The rows of `costwire costs`, in its order. Each op's costs are added to `facts`."""
    for row in costs.ops:
        known = {name: getattr(row, name) for name in _COST_FACTS}
        facts.add(row.name, **known, kernel=facts.kernel_id(row.name, row.kernel))
    has_rates = any(row.flops_per_second or row.bytes_per_second for row in costs.ops)
    rows = [[facts.id(row.name), *_ROOFLINE_COLUMNS(row)] for row in costs.ops if has_rates]
    return {
        "rows": rows,
        "covered_share": costs.covered_share,
        "collectives": plain(costs.collectives),
        "per_step": plain(costs.per_step),
        "peaks": plain(costs.peaks),
        "notes": [
            note for note in costs.notes if note.importance is Importance.KEY and note not in said
        ],
    }
