"""Telling the kernels that a GPU's `stream:all` and `memcpy` lanes repeat from its streams."""

from __future__ import annotations

# How often a kernel has been counted, the last view that had it, and how often that view had it.
# Counts, not a set: two short kernels of one op can agree to the microsecond.
_Seen = tuple[int, int, int]


class Repeats:
    """Of one GPU. There is an entry for every kernel, so keys are packed and values shared."""

    def __init__(self) -> None:
        self._names: dict[str, int] = {}
        self._seen: dict[int, _Seen] = {}
        self._shared: dict[_Seen, _Seen] = {}
        self._views = 0
        self._is_view = False

    def begin_lane(self, is_view: bool) -> None:
        self._views += is_view
        self._is_view = is_view

    def is_repeat(self, name: str, start: int, duration: int) -> bool:
        """If it is not, the kernel is counted now."""
        key = ((start << 48) + duration << 32) + self._names.setdefault(name, len(self._names))
        counted, view, in_view = self._seen.get(key, (0, 0, 0))
        in_view = in_view + 1 if view == self._views else 1
        is_repeat = self._is_view and in_view <= counted
        seen = (counted + (not is_repeat), self._views, in_view * self._is_view)
        self._seen[key] = self._shared.setdefault(seen, seen)
        return is_repeat
