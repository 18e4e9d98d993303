"""The report's ops: what is known of each, their rankings, the critical path and the roofline."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from operator import attrgetter, ne
from typing import Any

from ..._collect.precedence import Collected
from ..._notes import Importance, Note
from ..._trace.events import UNCOUNTED
from ..._trace.intervals import TimeSet
from ..._trace.model import Trace, micros
from ..._trace.ops import OP_KINDS, Kind, Op, Shapes
from ..._trace.vocabulary.activities import INPUT_PIPELINE, Activity
from ..._trace.vocabulary.scopes import DEEPEST_SCOPE, OTHER, layer_of, pass_of, scopes
from .._common.selection import GROUPINGS, NO_SCOPE, NOT_RECORDED, Selection
from .._common.totals import TimeTotals
from .._costs import Costs
from .._ops import Ops, OpTime, rank, rows_of_groups
from .._schedule import Schedule
from .._tables import plain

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

_MOST_WAITING_OPS = 16  # in one trace, as each takes a pass over all the trace's events
_MOST_AWAITED, _LEAST_SHARE_OF_WAIT = 3, 0.1


class OpFacts:
    """What is known of each op. The rest of the data names an op by its index here."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._facts: list[dict[str, Any]] = []
        self.kernels: dict[str, int] = {}  # by index too, as their names are long and often shared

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
        """Add facts about an op. A fact that it already has, as from another device, is kept."""
        known = self._facts[self.id(name)]
        known.update({k: v for k, v in values.items() if v is not None and k not in known})

    def listing(self, ops: Collection[Op], shapes: Mapping[str, Shapes]) -> list[dict[str, Any]]:
        places: defaultdict[str, set[tuple[str, str]]] = defaultdict(set)  # kinds and devices
        for op in ops:
            places[op.name].add((op.kind.value, op.device))
            self.add(
                op.name,
                type=op.type,
                source_line=op.source_line,
                made_from=op.made_from,
                layer=layer_of(op) or None,
                in_pass=None if (in_pass := pass_of(op)) == OTHER else in_pass,
                scopes=scopes(op.made_from) if op.made_from else None,
            )
        for name, facts in zip(self._ids, self._facts):
            inputs, outputs = shapes.get(name, Shapes()).as_text()
            ran_on = sorted({device for _, device in places[name]} - {""})
            if len(ran_on) > 1:
                facts["device_counts"] = Counter(kind for kind, _ in sorted(places[name]))
            self.add(name, inputs=inputs, outputs=outputs, devices=ran_on)
            facts.setdefault("scopes", scopes(name))
        return self._facts


def rankings(collected: Collected, default: Ops, facts: OpFacts) -> list[dict[str, Any]]:
    """The rows of `costwire ops` for each kind of time. The command's `default` answer is first."""
    totals = collected[TimeTotals]
    if not totals.ops:
        return []
    present = {op.kind for op in totals.ops}
    others = [kind.value for kind in Kind if kind in present and (kind.value,) != default.ranked]
    results = [default, *(rank(collected, Selection(kind=kind)) for kind in others)]
    return [
        {
            "kinds": result.ranked,
            "devices": len({op.device for op in totals.ops if op.kind.value in result.ranked}),
            "rows": [[facts.id(name), *figures] for name, *figures in _as_lists(result.ops)],
            "groupings": list(_groupings(totals, result)),
        }
        for result in results
    ]


def _as_lists(rows: Iterable[OpTime]) -> list[list[Any]]:
    return [list(vars(row).values()) for row in rows]


def _groupings(totals: TimeTotals, by_op: Ops) -> Iterator[dict[str, Any]]:
    """Yield each grouping's rows, unless it names no op or only repeats the depth before it."""
    ops = [op for op in totals.ops if op.kind.value in by_op.ranked]
    places = {(row.name, row.type): place for place, row in enumerate(by_op.ops)}
    for by in GROUPINGS[1:]:
        if by == "kernel" and not any(op.kernel for op in ops):
            continue
        previous: dict[str, set[int]] = {}
        for depth in _depths(by, ops):
            selection = Selection(by, depth)
            groups = {op: selection.group(op) for op in ops}
            members: defaultdict[str, set[int]] = defaultdict(set)
            for op, (name, _) in groups.items():
                members[name].add(places[op.name, op.type])
            if by in _IF_RECORDED and members.keys() <= {NOT_RECORDED, NO_SCOPE, OTHER}:
                break
            if members != previous:
                rows = _as_lists(rows_of_groups(totals, groups, selection))
                # Groups list their ops, unless some op's time is split between groups.
                are_whole = sum(map(len, members.values())) == len(places)
                rows = [[*row, sorted(members[row[0]]) if are_whole else None] for row in rows]
                yield {"by": by, "depth": depth, "rows": rows}
            previous = members


def _depths(by: str, ops: Sequence[Op]) -> Sequence[int | None]:
    """Every depth that a grouping has. The command's default is first."""
    if by == "scope":
        return range(1, max([1, *(len(scopes(op.made_from or op.name)) for op in ops)]) + 1)
    if by == "layer":
        deepest = max((layer_of(op).count("/") + 1 for op in ops), default=1)
        return [None, *range(min(deepest - 1, DEEPEST_SCOPE), 0, -1)]
    return [None]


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


class Nesting:
    """A collector of what self time leaves out: the ops inside an op, and those it waits for."""

    def __init__(self) -> None:
        self.inside: Counter[tuple[str, Kind]] = (
            Counter()
        )  # by name and kind: the time of inner ops
        self.waits: Counter[str] = Counter()
        self.meanwhile: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def add(self, trace: Trace) -> None:
        if trace.events.can_nest:
            self._add_enclosing(trace)
            self._add_waits(trace)

    def merge(self, other: Nesting) -> None:
        self.inside.update(other.inside)
        self.waits.update(other.waits)
        for name, times in other.meanwhile.items():
            self.meanwhile[name].update(times)

    def awaited_by(self, name: str) -> list[tuple[str, int]]:
        """Return the ops that ran the longest while this op waited."""
        times = sorted(self.meanwhile.get(name, {}).items(), key=lambda item: (-item[1], item[0]))
        least = _LEAST_SHARE_OF_WAIT * self.waits[name]
        return [(other, time) for other, time in times[:_MOST_AWAITED] if time >= least > 0]

    def add_to(self, facts: OpFacts) -> None:
        by_name: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for (name, kind), time in self.inside.items():
            by_name[name][kind.value] = micros(time)
        for name, times in by_name.items():
            facts.add(name, inside_us=times)
        for name, time in self.waits.items():
            awaited = [(facts.id(other), micros(shared)) for other, shared in self.awaited_by(name)]
            facts.add(name, wait_us=micros(time), awaited=awaited)

    def _add_enclosing(self, trace: Trace) -> None:
        """Add the time inside each op. An op can run inside itself, and that time counts once."""
        events, keys = trace.events, [(op.name, op.kind) for op in trace.ops]
        enclosing = set(compress(events.ops, map(ne, events.durations, events.self_times)))
        wanted = {keys[op] for op in enclosing if trace.ops[op].kind is not Kind.RUNTIME}
        found: defaultdict[tuple[tuple[str, Kind], int], list[int]] = defaultdict(list)
        for event in _counted(trace, events.with_ops([key in wanted for key in keys])):
            found[keys[events.ops[event]], events.threads[event]].append(event)
        for (key, _), rows in found.items():
            total = TimeSet.of(events.spans(rows)).length
            self.inside[key] += max(total - sum(events.self_times[event] for event in rows), 0)

    def _add_waits(self, trace: Trace) -> None:
        events, keys = trace.events, list(map(_name_and_side, trace.ops))
        waits: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        wait_events = events.with_ops([op.kind is Kind.WAIT for op in trace.ops])
        for event in _counted(trace, [*wait_events, *events.pauses]):
            waits[keys[events.ops[event]]] += _waits_in(trace, event)
        if not waits:
            return
        working: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for event in _counted(trace, events.with_ops([op.kind in OP_KINDS for op in trace.ops])):
            if event not in events.pauses:
                working[keys[events.ops[event]]].append(event)
        running = {key: TimeSet.of(events.spans(rows)) for key, rows in working.items()}
        waiting = {key: TimeSet.of(events.spans(rows)) for key, rows in waits.items()}
        for key in sorted(waiting, key=lambda key: (-waiting[key].length, key))[:_MOST_WAITING_OPS]:
            name, side = key
            self.waits[name] += waiting[key].length
            for (other, its_side), times in running.items():
                if its_side == side and (shared := (times & waiting[key]).length):
                    self.meanwhile[name][other] += shared


def _counted(trace: Trace, events: Iterable[int]) -> Iterator[int]:
    return (event for event in events if trace.events.steps[event] != UNCOUNTED)


def _name_and_side(op: Op) -> tuple[str, bool]:
    """Also tell if the op is in the input pipeline, as a wait is only for ops on its own side."""
    return op.name, op.activity in (*INPUT_PIPELINE, Activity.INPUT_WAIT)


def _waits_in(trace: Trace, event: int) -> Iterator[int]:
    """Yield the innermost waits inside an event, or the event itself if it has none."""
    pending = [event]
    while pending:
        if (inner := pending.pop()) in trace.events.pauses:
            pending += trace.events.pauses[inner]
        else:
            yield inner
