"""A message's provenance: whether it was trimmed, redacted or salvaged, stored in the message.

A profile stores it in an extra plane. Step stats get an extra lane, which means that they were
salvaged. The plane and the lane are called `PROVENANCE_NAME` and have no events, so other tools
ignore them. Users keep these files, so the fields here must never change.
"""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from .. import BOOL, INT64, STRING, DecodeError, Message, decode, encode, protos, replace
from .._declare import field, message, repeated
from ._record import PROVENANCE_NAME, Entry


@message("costwire.StepWindow")
class StepWindow(Message):
    """When a step ran, counted from `Provenance.start_ns`."""

    start_ps: int = field(1, INT64)
    end_ps: int = field(2, INT64)
    device: str = field(3, STRING)  # set if the step has a separate window on each device


@message("costwire.KeptStep")
class KeptStep(Message):
    number: int = field(1, INT64)
    wall_ps: int = field(2, INT64)
    windows: tuple[StepWindow, ...] = repeated(3, StepWindow)


@message("costwire.Provenance")
class Provenance(Message):
    """What was done to a profile. It is stored encoded, in the extra plane's only stat."""

    is_redacted: bool = field(1, BOOL)
    # Events may be missing from this time on. 0 means that they may be missing anywhere.
    whole_until_ns: int | None = field(2, INT64, optional=True)
    # The rest is set in a trimmed profile. Several steps are kept only if they have one number.
    steps: tuple[KeptStep, ...] = repeated(3, KeptStep)
    start_ns: int = field(4, INT64)
    had_other_steps: bool = field(5, BOOL)


def provenance_in(planes: Iterable[protos.XPlane]) -> Provenance:
    for plane in planes:
        if plane.name == PROVENANCE_NAME and plane.stats:
            with suppress(DecodeError):
                return decode(Provenance, plane.stats[0].bytes_value or b"")
    return Provenance()


def with_provenance(space: protos.XSpace, provenance: Provenance) -> protos.XSpace:
    plane = protos.XPlane(
        name=PROVENANCE_NAME,
        stats=(protos.XStat(metadata_id=1, bytes_value=encode(provenance)),),
        stat_metadata={1: protos.XStatMetadata(id=1, name="marks")},
    )
    recorded_planes = (other for other in space.planes if other.name != PROVENANCE_NAME)
    return replace(space, planes=(*recorded_planes, plane))


def with_loss_marked(entry: Entry) -> Entry:
    """Record inside a salvaged message that it is incomplete, as a converted file has no notes."""
    if entry.is_whole:
        return entry
    content: Any = entry.message()
    if entry.cls is protos.XSpace:
        provenance = provenance_in(content.planes)
        content = with_provenance(
            content, replace(provenance, whole_until_ns=provenance.whole_until_ns or 0)
        )
    elif entry.cls is protos.StepStats:
        content = _with_lane(content)
    elif entry.cls is protos.RunMetadata and content.step_stats:
        content = replace(content, step_stats=_with_lane(content.step_stats))
    return entry._replace(content=content)


def _with_lane(stats: protos.StepStats) -> protos.StepStats:
    return replace(
        stats, dev_stats=(*stats.dev_stats, protos.DeviceStepStats(device=PROVENANCE_NAME))
    )
