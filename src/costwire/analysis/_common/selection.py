"""Which ops an analysis looks at, how it groups them, and which grouping tells the most."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Sequence
from copy import copy
from heapq import nsmallest
from typing import NamedTuple

from ..._errors import Error, quoted
from ..._notes import Note, counted, detail, listed
from ..._trace.ops import OP_KINDS, Kind, Op
from ..._trace.requirements import Requirements
from ..._trace.vocabulary.scopes import family_of, layer_of, pass_of, says_nothing, scope_of

# `ops` can also group by step.
GROUPINGS = ("op", "type", "family", "layer", "pass", "source", "scope", "device", "kernel")
NOT_RECORDED, NO_SCOPE = "(not recorded)", "(no scope)"

_NO_KERNELS = Note("No GPU kernels are recorded, so ops are ranked by time on the host.")

_MOST_ROWS = 3
_WEIGHTS = {"source": 0.9}  # a name tells a little more than a source line
# A row with nearly everything in it, such as the whole model, narrows little down.
_NEARLY_ALL, _WEIGHT_OF_ONE_PLACE = 0.9, 0.25


class Selection:
    """The options `by`, `depth`, `kind`, `name` and `device`, checked before any input is read."""

    def __init__(
        self,
        by: str = "op",
        depth: int | None = None,
        kind: str | None = None,
        name: str | None = None,
        device: str | None = None,
        groupings: Sequence[str] = GROUPINGS,
    ) -> None:
        kinds = [kind.value for kind in Kind]
        if by not in groupings:
            raise Error(f"cannot group by {quoted(by)}; there are {listed(groupings, 'and')}")
        if kind is not None and kind not in kinds:
            raise Error(
                f"no kind of time is called {quoted(kind)}; there are {listed(kinds, 'and')}"
            )
        if depth is not None and depth < 1:
            raise Error("a scope has a depth of 1 or more")
        self.by, self._depth = by, depth
        self.kind = None if kind is None else Kind(kind)
        self._name, self._device = pattern(name or ""), pattern(device or "")

    @property
    def has_filters(self) -> bool:
        return bool(self.kind or self._name.pattern or self._device.pattern)

    def added_to(self, requirements: Requirements) -> Requirements:
        """Also ask for the parts of a trace that this selection looks at."""
        return requirements._replace(runtime_events=self.kind is Kind.RUNTIME)

    def has_device(self, device: str) -> bool:
        return bool(self._device.search(device))

    def has_op(self, op: Op) -> bool:
        """Tell whether an op passes the filters on name and device."""
        return bool(self._device.search(op.device) and self._name.search(op.name))

    def chosen(self, ops: Collection[Op]) -> tuple[Collection[Op], list[Note]]:
        """Return the ops that pass the filters on name and device, and a note if none does."""
        chosen = ops
        if self._name.pattern or self._device.pattern:
            chosen = [op for op in ops if self.has_op(op)]
        if chosen or not ops:
            return chosen, []
        if any(self.has_device(op.device) for op in ops):
            return chosen, [Note("No op's name matches.")]
        devices = listed(sorted({op.device or NOT_RECORDED for op in ops}), "and")
        return chosen, [Note(f"No device matches; there are {devices}.")]

    def kinds(self, ops: Collection[Op], is_measured: bool) -> tuple[tuple[Kind, ...], list[Note]]:
        """Choose the kinds of time to rank, with notes. A cost model's kinds all rank together."""
        present = {op.kind for op in ops}
        if self.kind:
            if self.kind in present:
                return (self.kind,), []
            return (self.kind,), [Note(f"No {self.kind.value} time is recorded.")]
        recorded = tuple(kind for kind in default_kinds(present) if kind in present)
        # A reader who did not filter by device could mistake launch time for the GPU's time.
        lacks_kernels = Kind.LAUNCH in recorded and not self._device.pattern
        if not is_measured or (len(recorded) == 1 and not lacks_kernels):
            return recorded, []
        if Kind.KERNEL in recorded:
            others = listed([kind.value for kind in recorded[1:]], "or")
            text = f"Ranked by kernel time; --kind ranks {others} time."
            return (Kind.KERNEL,), [detail(text, shareable="")]  # the report has a menu for that
        host = tuple(kind for kind in recorded if kind is not Kind.COPY)
        return host, [_NO_KERNELS] if lacks_kernels else []

    def group(self, op: Op) -> tuple[str, str | None]:
        """The name and the type of the op's row."""
        if self.by == "op":
            return op.name, op.type
        if self.by == "type":
            return op.type or NOT_RECORDED, op.type
        return self._name_of(op), None

    def _name_of(self, op: Op) -> str:
        if self.by == "family":
            return family_of(op)
        if self.by == "layer":
            return layer_of(op, self._depth) or NO_SCOPE
        if self.by == "pass":
            return pass_of(op)
        if self.by == "source":
            return op.source_line or NOT_RECORDED
        if self.by == "scope":
            return scope_of(op.made_from or op.name, self._depth or 1) or NO_SCOPE
        if self.by == "kernel":
            return op.kernel or op.name
        return op.device or NOT_RECORDED

    def regrouped(self, by: str) -> Selection:
        other = copy(self)
        other.by = by
        return other

    def grouping_notes(self, ops: Collection[Op]) -> list[Note]:
        if self.by == "source" and not any(op.source_line for op in ops):
            return [Note("No source lines are recorded. JAX's profiles have them.")]
        unnamed = {op.name for op in ops if op.kernel is None} if self.by == "kernel" else None
        if not unnamed:
            return []
        count = counted(len(unnamed), "op")
        return [Note(f"No kernel name is recorded for {count}; the op's name is used instead.")]


def default_kinds(present: Collection[Kind]) -> tuple[Kind, ...]:
    """Return the kinds of time that ops have or, for a profile without ops, the next best kind."""
    if any(kind in present for kind in OP_KINDS):
        return OP_KINDS
    return (Kind.WAIT,) if Kind.WAIT in present else (Kind.RUNTIME,)


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise Error(f"{quoted(text)} is no regular expression: {error}") from None


class Leaders(NamedTuple):
    """The few largest rows of a grouping. An op that is in no group is a row by itself."""

    by: str
    rows: list[tuple[str, float]]
    named: list[tuple[str, float]]  # the rows that are groups, and not such single ops
    is_one_place: bool = False  # true if one layer or source line has nearly everything


def leaders(amounts: Collection[tuple[Op, float]], groupings: Sequence[str]) -> list[Leaders]:
    """Rank the groupings by how much their largest groups hold. An amount can be negative."""

    def rank(grouping: Leaders) -> float:
        weight = _WEIGHT_OF_ONE_PLACE if grouping.is_one_place else _WEIGHTS.get(grouping.by, 1)
        return -round(weight * sum(abs(amount) for _, amount in grouping.named), 3)

    found = (_leaders(amounts, by) for by in groupings)
    return sorted((grouping for grouping in found if grouping.named), key=rank)


def row_name(op: Op, selection: Selection) -> str | None:
    """Return the name of the op's group, or None if that name tells nothing."""
    name = selection.group(op)[0]
    return None if name in (NOT_RECORDED, NO_SCOPE) or says_nothing(name) else name


def _leaders(amounts: Collection[tuple[Op, float]], by: str) -> Leaders:
    selection = Selection(by)
    sums, sizes = defaultdict[str, float](float), defaultdict[str, float](float)
    for op, amount in amounts:
        name = row_name(op, selection)
        sums[name or op.name] += amount
        if name:
            sizes[name] += abs(amount)
    rows = nsmallest(_MOST_ROWS, sums.items(), key=lambda row: (-round(abs(row[1]), 3), row[0]))
    is_one = max(sizes.values(), default=0) >= _NEARLY_ALL * sum(sizes.values())
    named = [row for row in rows if row[0] in sizes]
    return Leaders(by, rows, named, is_one and by in ("layer", "source"))
