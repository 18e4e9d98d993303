"""Which ops an analysis looks at, and how it groups them."""

from __future__ import annotations

import re
from collections.abc import Collection

from .. import Error
from ..readers._wording import listed
from ._model import Kind, Op

GROUPINGS = ("op", "type", "scope", "device")
DEEPEST_SCOPE = 64
NOT_RECORDED = "(not recorded)"


class Selection:
    """Checks its arguments at once, before any input is read."""

    def __init__(
        self,
        by: str = "op",
        depth: int = 1,
        kind: str | None = None,
        name: str | None = None,
        device: str | None = None,
    ) -> None:
        kinds = [kind.value for kind in Kind]
        if by not in GROUPINGS:
            raise Error(f"cannot group by {by!r}; there are {listed(GROUPINGS, 'and')}")
        if kind is not None and kind not in kinds:
            raise Error(f"no kind of time is called {kind!r}; there are {listed(kinds, 'and')}")
        if depth < 1:
            raise Error("a scope has a depth of 1 or more")
        self.by, self._depth = by, depth
        self._kind = None if kind is None else Kind(kind)
        self._name, self._device = pattern(name or ""), pattern(device or "")

    def has_device(self, device: str) -> bool:
        return bool(self._device.search(device))

    def chosen(self, ops: Collection[Op]) -> tuple[Collection[Op], list[str]]:
        """The ops that pass the filters, and notes."""
        on_device = (
            [op for op in ops if self.has_device(op.device)] if self._device.pattern else ops
        )
        named = (
            [op for op in on_device if self._name.search(op.name)]
            if self._name.pattern
            else on_device
        )
        if ops and not on_device:
            devices = listed(sorted({op.device or NOT_RECORDED for op in ops}), "and")
            return named, [f"No device matches; there are {devices}."]
        return named, ["No op's name matches."] if on_device and not named else []

    def kinds(self, ops: Collection[Op], is_measured: bool) -> tuple[tuple[Kind, ...], list[str]]:
        """The kinds of time to rank, and notes. A cost model has one cost for each op."""
        present = {op.kind for op in ops}
        recorded = tuple(kind for kind in Kind if kind in present)
        if self._kind:
            lacking = [f"No {self._kind.value} time is recorded."] * (self._kind not in recorded)
            return (self._kind,), lacking
        if not is_measured or (len(recorded) == 1 and not self._would_mislead(recorded)):
            return recorded, []
        if Kind.KERNEL in recorded:
            others = listed([kind.value for kind in recorded[1:]], "or")
            return (Kind.KERNEL,), [f"Ranked by kernel time; --kind ranks {others} time."]
        host = tuple(kind for kind in recorded if kind is not Kind.COPY)
        if self._would_mislead(recorded):
            return host, ["No GPU kernels are recorded, so ops are ranked by time on the host."]
        return host, []

    def _would_mislead(self, recorded: Collection[Kind]) -> bool:
        return Kind.LAUNCH in recorded and not self._device.pattern

    def group(self, op: Op) -> tuple[str, str | None]:
        """The name and the type of the op's row."""
        if self.by == "op":
            return op.name, op.type
        if self.by == "type":
            return op.type or NOT_RECORDED, op.type
        if self.by == "scope":
            return "/".join(scopes(op.origin or op.name)[: self._depth]) or "(no scope)", None
        return op.device or NOT_RECORDED, None


def scopes(name: str) -> list[str]:
    return name.split("/", DEEPEST_SCOPE)[:-1]


def pattern(text: str) -> re.Pattern[str]:
    try:
        return re.compile(text, re.IGNORECASE)
    except (re.error, OverflowError, RecursionError) as error:
        raise Error(f"{text!r} is no regular expression: {error}") from None
