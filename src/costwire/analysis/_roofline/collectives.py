"""What each collective exchanges, how fast, and how much of its time is lost.

A collective lasts from a device's arrival until the exchange is done. So the device that arrives
last has the shortest time, which is that of the exchange alone. The others wait for the rest.
"""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress

from ..._trace.events import UNCOUNTED
from ..._trace.intervals import Spans, TimeSet
from ..._trace.model import Trace, micros
from ..._trace.ops import Exchange, Kind, Op, Shapes
from ..._trace.vocabulary.activities import Activity
from ..._trace.vocabulary.ops import activity_of, asynchronous_part
from ..._trace.work.model import exchange_of
from .._common.totals import TimeTotals
from .._tables import Row, frozen
from .rates import PS_PER_S, ratio


@frozen
class Collective(Row):
    """Counts and times are summed over the devices. None is not recorded."""

    name: str
    type: str | None
    count: int
    group_size: int | None
    bytes: int | None  # of the result of one execution on one device
    bytes_per_second: float | None  # a lower bound on what one device sends
    total_us: float | None
    exposed_us: float | None  # while its device did not compute
    waiting_us: float | None  # for the last device to arrive


class CollectiveTimes:
    """A collector of times by name. An asynchronous collective has the name of its start op."""

    def __init__(self, finds_exposed: bool = True) -> None:
        self._finds_exposed = finds_exposed  # optional, as it takes a pass over all events
        self.exposed: Counter[str] = Counter()
        self.in_flight: Counter[str] = Counter()  # from a start to the end of its `done`
        self.compared: Counter[str] = Counter()  # the time of executions seen on several devices
        self.waiting: Counter[str] = Counter()  # the part of `compared` that waited for others
        self.devices: set[str] = set()

    def add(self, trace: Trace) -> None:
        flags = list(map(_is_collective, trace.ops))
        if not any(flags) or not trace.has_start_times:
            return
        events, names = trace.events, _row_names(compress(trace.ops, flags))
        found: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
        for event in sorted(events.with_ops(flags), key=lambda event: events.starts[event]):
            if events.steps[event] != UNCOUNTED:
                op = trace.op_of(event)
                found[names[op], op.device].append(event)
        self.devices.update(device for _, device in found)
        if self._finds_exposed:
            computing = _computing(trace, {device for _, device in found})
            for (name, device), rows in found.items():
                self.exposed[name] += (TimeSet.of(events.spans(rows)) - computing[device]).length
        by_step: defaultdict[tuple[str, int], defaultdict[str, list[int]]]
        by_step = defaultdict(lambda: defaultdict(list))
        for (name, device), rows in found.items():
            for event, time in _executions(trace, rows):
                self.in_flight[name] += time
                if not asynchronous_part(trace.op_of(event)):
                    by_step[name, events.steps[event]][device].append(time)
        for (name, _), by_device in by_step.items():
            if len(by_device) > 1 and len(set(map(len, by_device.values()))) == 1:
                for durations in zip(*by_device.values()):
                    self.compared[name] += sum(durations)
                    self.waiting[name] += sum(durations) - len(durations) * min(durations)

    def merge(self, other: CollectiveTimes) -> None:
        self.exposed.update(other.exposed)
        self.in_flight.update(other.in_flight)
        self.compared.update(other.compared)
        self.waiting.update(other.waiting)
        self.devices |= other.devices

    def rows(self, totals: TimeTotals, ops: Iterable[Op]) -> list[Collective]:
        """Return a row for each collective among `ops`, the most exposed first."""
        by_name: defaultdict[str, list[Op]] = defaultdict(list)
        for op, name in _row_names(filter(_is_collective, ops)).items():
            by_name[name].append(op)
        rows = [self._row(name, members, totals) for name, members in by_name.items()]
        return sorted(rows, key=lambda r: (-(r.exposed_us or 0), -(r.bytes or 0) * r.count, r.name))

    def row_of(self, name: str, totals: TimeTotals) -> Collective | None:
        """Return the row that the op of this name belongs to."""
        names = _row_names(filter(_is_collective, totals.ops))
        row_name = next((row for op, row in names.items() if op.name == name), None)
        return next(iter(self.rows(totals, (op for op in names if names[op] == row_name))), None)

    def _row(self, name: str, ops: list[Op], totals: TimeTotals) -> Collective:
        starts = [op for op in ops if op.name == name]
        exchanges = {_exchange(op, totals.shapes.get(op.name, Shapes())) for op in starts}
        exchange = exchanges.pop() if len(exchanges) == 1 else Exchange("", None, None)
        devices = len({op.device for op in starts})
        if exchange.group_count and devices > exchange.group_count:
            exchange = exchange._replace(group_size=devices // exchange.group_count)
        figures = exchange.group_size, exchange.bytes
        op_type = exchange.opcode or starts[0].type
        if not totals.steps:
            count = sum(totals.planned_runs[op] for op in starts)
            return Collective(name, op_type, count, *figures, None, None, None, None)
        count, sent = sum(totals.ops[op].executions for op in starts), exchange.bytes_sent
        time = sum(totals.ops[op].time for op in ops)
        share_waiting = ratio(self.waiting[name], self.compared[name])
        return Collective(
            name,
            op_type,
            count,
            *figures,
            None if sent is None else ratio(sent * count * PS_PER_S, self.in_flight[name]),
            micros(time),
            micros(min(self.exposed[name], time)),
            None if share_waiting is None else micros(share_waiting * time),
        )


def _activity(op: Op) -> Activity | None:
    if op.kind not in (Kind.KERNEL, Kind.CPU):
        return None
    if op.exchange:
        return Activity.COLLECTIVE
    return op.activity or activity_of(op.name, op.type, op.kind)


def _is_collective(op: Op) -> bool:
    return _activity(op) is Activity.COLLECTIVE


def _exchange(op: Op, shapes: Shapes) -> Exchange:
    return op.exchange or exchange_of(op.type or "", shapes)


def _row_names(all_ops: Iterable[Op]) -> dict[Op, str]:
    """Map each op to its row's name. The end of an asynchronous collective joins its start."""
    ops = list(all_ops)
    in_programs = {op.program_and_name: op.name for op in ops if op.program_and_name}

    def row_name(op: Op) -> str:
        if op.exchange and op.exchange.started_by and op.program_and_name:
            return in_programs.get((op.program_and_name[0], op.exchange.started_by), op.name)
        return op.name

    return {op: row_name(op) for op in ops}


def _computing(trace: Trace, devices: set[str]) -> dict[str, TimeSet]:
    spans = {device: Spans() for device in devices}
    trace.events.add_to(
        [spans.get(op.device) if _activity(op) is Activity.COMPUTE else None for op in trace.ops]
    )
    return {device: TimeSet.of(of_device) for device, of_device in spans.items()}


def _executions(trace: Trace, rows: list[int]) -> Iterator[tuple[int, int]]:
    """Yield each event that starts a collective, with the time to its end. `rows` are by start."""
    events = trace.events
    parts = [asynchronous_part(trace.op_of(event)) for event in rows]
    dones = [position for position, part in enumerate(parts) if part == "done"]
    for position, (event, part) in enumerate(zip(rows, parts)):
        if part is None:
            yield event, events.durations[event]
        elif part == "start" and (index := bisect_left(dones, position)) < len(dones):
            yield event, events.end(rows[dones[index]]) - events.starts[event]
