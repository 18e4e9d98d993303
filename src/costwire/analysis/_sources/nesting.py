"""Self time: an event's duration less that of the events inside it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import chain

from .._model import Trace


def subtract_nested(trace: Trace, threads: Iterable[Sequence[int]]) -> None:
    """Give the finished trace its self times. Each thread is the indexes of its events."""
    starts, durations, ops, op_indexes = trace.starts, trace.durations, trace.ops, trace.op_indexes
    trace.self_times = own = durations[:]
    # Of two events with the same span, the names decide which is inside, and not the order.
    ranks = {
        op: rank for rank, op in enumerate(sorted(ops, key=lambda op: (op.name, op.type or "")))
    }
    op_ranks = [ranks[op] for op in ops]

    def outermost_first(event: int) -> int:
        return (starts[event] << 96) - (durations[event] << 32) + op_ranks[op_indexes[event]]

    for events in threads:
        around: list[tuple[int, int]] = []  # (end, event)
        batches = (sorted(batch, key=outermost_first) for batch in trace.in_batches(events))
        for event in chain.from_iterable(batches):
            end = starts[event] + durations[event]
            while around and around[-1][0] < end:
                around.pop()
            if around:
                parent = around[-1][1]
                own[parent] = max(own[parent] - durations[event], 0)
            around.append((end, event))
