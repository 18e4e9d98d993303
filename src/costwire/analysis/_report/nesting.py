"""What an op's self time leaves out: the ops inside it, and the ops that it waits for."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import compress
from operator import ne

from ..._trace.events import UNCOUNTED
from ..._trace.intervals import TimeSet
from ..._trace.model import OF_PIPELINE, OP_KINDS, Activity, Kind, Op, Trace, micros
from .ops import OpFacts

_MOST_WAITING_OPS = 16  # in a trace. Each is compared with all of its events
_MOST_AWAITED, _LEAST_SHARE_OF_WAIT = 3, 0.1


class Nesting:
    """A collector. It goes by the names of ops."""

    def __init__(self) -> None:
        self.inside: Counter[tuple[str, Kind]] = Counter()  # the time of other ops in these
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
        """The ops that ran the longest while this one waited."""
        times = sorted(self.meanwhile.get(name, {}).items(), key=lambda own: (-own[1], own[0]))
        least = _LEAST_SHARE_OF_WAIT * self.waits[name]
        return [(other, time) for other, time in times[:_MOST_AWAITED] if time >= least > 0]

    def add_to(self, facts: OpFacts) -> None:
        by_name: defaultdict[str, dict[str, float]] = defaultdict(dict)
        for (name, kind), time in self.inside.items():
            by_name[name][kind.value] = micros(time)
        for name, times in by_name.items():
            facts.add(name, inside_us=times)
        for name, time in self.waits.items():
            awaited = [(facts.id(other), micros(own)) for other, own in self.awaited_by(name)]
            facts.add(name, wait_us=micros(time), awaited=awaited)

    def _add_enclosing(self, trace: Trace) -> None:
        """An op can run inside itself, so its total time is that of its outermost events."""
        events, keys = trace.events, [(op.name, op.kind) for op in trace.ops]
        enclosing = set(compress(events.ops, map(ne, events.durations, events.self_times)))
        wanted = {keys[op] for op in enclosing if trace.ops[op].kind is not Kind.RUNTIME}
        found: defaultdict[tuple[tuple[str, Kind], int], list[int]] = defaultdict(list)
        for event in _counted(trace, events.with_ops([key in wanted for key in keys])):
            found[keys[events.ops[event]], events.threads[event]].append(event)
        for (key, _), own in found.items():
            total = TimeSet.of(events.spans(own)).length
            self.inside[key] += max(total - sum(map(events.self_times.__getitem__, own)), 0)

    def _add_waits(self, trace: Trace) -> None:
        events, keys = trace.events, list(map(_name_and_side, trace.ops))
        waits: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        own_waits = events.with_ops([op.kind is Kind.WAIT for op in trace.ops])
        for event in _counted(trace, [*own_waits, *events.pauses]):
            waits[keys[events.ops[event]]] += _waits_in(trace, event)
        if not waits:
            return
        working: defaultdict[tuple[str, bool], list[int]] = defaultdict(list)
        for event in _counted(trace, events.with_ops([op.kind in OP_KINDS for op in trace.ops])):
            if event not in events.pauses:
                working[keys[events.ops[event]]].append(event)
        running = {key: TimeSet.of(events.spans(own)) for key, own in working.items()}
        waiting = {key: TimeSet.of(events.spans(own)) for key, own in waits.items()}
        for key in sorted(waiting, key=lambda key: (-waiting[key].length, key))[:_MOST_WAITING_OPS]:
            name, side = key
            self.waits[name] += waiting[key].length
            for (other, its_side), times in running.items():
                if its_side == side and (shared := (times & waiting[key]).length):
                    self.meanwhile[name][other] += shared


def _counted(trace: Trace, events: Iterable[int]) -> Iterator[int]:
    return (event for event in events if trace.events.steps[event] != UNCOUNTED)


def _name_and_side(op: Op) -> tuple[str, bool]:
    """The input pipeline waits for its own ops, and the model for the model's."""
    return op.name, op.activity in (*OF_PIPELINE, Activity.INPUT_WAIT)


def _waits_in(trace: Trace, event: int) -> Iterator[int]:
    pending = [event]
    while pending:
        if (inner := pending.pop()) in trace.events.pauses:
            pending += trace.events.pauses[inner]
        else:
            yield inner
