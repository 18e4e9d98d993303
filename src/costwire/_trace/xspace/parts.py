"""The steps of a profile that is only a part of a recording: a trimmed or a salvaged one."""

from __future__ import annotations

from array import array
from collections import defaultdict

from ..._notes import detail, warning
from ...readers._provenance import KeptStep, Provenance
from ..clock import LONGEST_US
from ..events import OUTSIDE_STEPS, UNCOUNTED
from ..intervals import Interval, union
from ..model import OP_KINDS, PS_PER_NS, PS_PER_US, Step
from .event_types import Role
from .plane import KEPT_STEP
from .profile import Profile

_LONGEST_PS = LONGEST_US * PS_PER_US
_TRIMMED = detail("This is one step that was cut out of a longer recording.")
_LOST_STEPS = warning(
    "Events are lost from some time on, so {} at the end cannot be judged.", "step", is_loss=True
)


def set_kept_steps(profile: Profile, marks: Provenance) -> None:
    """A trimmed profile lists its steps, as finding them again would need the other steps."""
    trace, column = profile.trace, profile.trace.events.steps
    for _, own in [*profile.having(Role.OP), *profile.having(Role.RUNTIME)]:
        if column[own.rows[0]] != UNCOUNTED:
            kept = (i if 0 <= i < len(marks.steps) else UNCOUNTED for i in own.stat(KEPT_STEP))
            column[own.slice] = array("i", kept)
    trace.steps = [_step(kept, profile.origin) for kept in marks.steps]
    trace.keep_steps([bool(step.windows) for step in trace.steps], UNCOUNTED)
    trace.other_steps = [None] if marks.had_other_steps else []
    trace.notes[_TRIMMED] = 1


def _step(kept: KeptStep, origin: int) -> Step:
    by_device: defaultdict[str, list[Interval]] = defaultdict(list)
    for window in kept.windows:
        if -_LONGEST_PS <= window.start_ps <= window.end_ps <= _LONGEST_PS:
            by_device[window.device].append((window.start_ps - origin, window.end_ps - origin))
    windows = {device: union(own) for device, own in by_device.items()}
    wall = min(max(kept.wall_ps, 0), _LONGEST_PS)
    return Step(kept.number, wall, windows.pop("", ()), windows)


def drop_lost_steps(profile: Profile, marks: Provenance) -> None:
    """Move the events of the steps that may have lost some out of the steps.

    Work can end after its step's mark, so a step is whole only if a later one's work has begun.
    """
    trace, events, steps = profile.trace, profile.trace.events, profile.trace.steps
    if marks.whole_until_ns is None:
        return
    time = (marks.whole_until_ns - profile.start_ns) * PS_PER_NS - profile.origin
    ops = events.with_ops([op.kind in OP_KINDS for op in trace.ops]) if marks.whole_until_ns else ()
    last = max([0, *{events.steps[event] for event in ops if events.starts[event] <= time}])
    if whole := next((i for i in range(last) if steps[i].windows[-1][1] > time), last):
        trace.notes[_LOST_STEPS] = len(steps) - whole
        trace.keep_steps([index < whole for index in range(len(steps))], OUTSIDE_STEPS)
        profile.ends_by = steps[whole - 1].windows[-1][1]
    else:
        trace.note_lost_events()
