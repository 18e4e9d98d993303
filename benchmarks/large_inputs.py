"""Large files made from a real recording, as if its run had gone on for longer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import costwire as cw
from costwire.protos import DeviceStepStats, RunMetadata, StepStats, XLine, XPlane, XSpace
from costwire.wire import LEN, append_varint


def varint(value: int) -> bytes:
    out = bytearray()
    append_varint(out, value)
    return bytes(out)


def record(number: int, body: bytes) -> bytes:
    return varint(number << 3 | LEN) + varint(len(body)) + body


def longer_step(run: Any, times: int) -> bytes:
    """One step in which every execution happens `times` times, one round after the other."""
    lanes = run.step_stats.dev_stats
    starts = [node.all_start_micros for lane in lanes for node in lane.node_stats]
    period = max(starts) - min(starts) + 1000

    def rounds(lane: Any) -> Iterator[bytes]:
        for shift in range(0, times * period, period):
            yield cw.encode(DeviceStepStats(node_stats=[_later(n, shift) for n in lane.node_stats]))

    stats = b"".join(_holding(StepStats, "dev_stats", n, "node_stats", rounds(n)) for n in lanes)
    return _holding(RunMetadata, "step_stats", StepStats(), None, [stats]) + cw.encode(
        cw.replace(run, step_stats=None)
    )


def longer_profile(space: Any, times: int) -> bytes:
    """A profile in which every event happens `times` times, one round after the other."""
    lines = [line for plane in space.planes for line in plane.lines]
    period = max((e.offset_ps or 0) + e.duration_ps for line in lines for e in line.events) + 1

    def rounds(plane: Any, line: Any) -> Iterator[bytes]:
        own_clock = {k for k, s in plane.stat_metadata.items() if s.name == "device_offset_ps"}
        for shift in range(0, times * period, period):
            yield cw.encode(XLine(events=[_later_event(e, shift, own_clock) for e in line.events]))

    def longer_lines(plane: Any) -> Iterator[bytes]:
        return (_holding(XPlane, "lines", n, "events", rounds(plane, n)) for n in plane.lines)

    planes = (_holding(XSpace, "planes", p, "lines", longer_lines(p)) for p in space.planes)
    return b"".join(planes) + cw.encode(cw.replace(space, planes=()))


def _holding(
    parent: Any, name: str, item: Any, emptied: str | None, rest: Iterable[bytes]
) -> bytes:
    """The field `name` of `parent`: `item` without its field `emptied`, and then `rest`."""
    (number,) = (field.number for field in cw.fields(parent) if field.name == name)
    header = cw.replace(item, **{emptied: ()}) if emptied else item
    return record(number, b"".join([cw.encode(header), *rest]))


def _later(node: Any, micros: int) -> Any:
    def later_records(used: Any) -> Any:
        records = used.allocation_records
        return [cw.replace(r, alloc_micros=r.alloc_micros + micros) for r in records]

    return cw.replace(
        node,
        all_start_micros=node.all_start_micros + micros,
        all_start_nanos=node.all_start_nanos and node.all_start_nanos + micros * 1000,
        memory=[cw.replace(used, allocation_records=later_records(used)) for used in node.memory],
    )


def _later_event(event: Any, picoseconds: int, own_clock: set[int]) -> Any:
    def later(stat: Any) -> Any:
        kind = cw.which_oneof(stat, "value")
        if stat.metadata_id not in own_clock or kind not in ("int64_value", "uint64_value"):
            return stat
        return cw.replace(stat, **{kind: getattr(stat, kind) + picoseconds})

    start = (event.offset_ps or 0) + picoseconds
    return cw.replace(event, offset_ps=start, stats=map(later, event.stats))
