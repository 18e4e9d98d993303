"""From a recording to answers. docs/commands.md describes the functions and their results.

Each function takes a path, bytes, a binary stream, a message, or the result of `load`. A list of
those gives one merged answer. Pass an `executor` to read several files in parallel.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from .. import readers as _readers  # noqa: F401 - before its modules, or two threads can deadlock

__all__ = [
    "Calls",
    "Costs",
    "CriticalPath",
    "Diff",
    "Events",
    "Memory",
    "Ops",
    "Summary",
    "Why",
    "calls",
    "costs",
    "diff",
    "events",
    "memory",
    "ops",
    "path",
    "summary",
    "unpickle",
    "why",
]


if TYPE_CHECKING:
    from ._calls import Calls, calls
    from ._comparison.changes import Diff
    from ._costs import Costs, costs
    from ._diff import diff
    from ._events import Events, events
    from ._memory import Memory, memory
    from ._ops import Ops, ops
    from ._path import CriticalPath, path
    from ._summary import Summary, summary
    from ._tables import unpickle
    from ._why import Why, why
else:

    def __getattr__(name: str) -> object:
        # Loaded on first use, as a command needs only one analysis.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = {"CriticalPath": "path", "unpickle": "tables"}.get(name, name.lower())
        return getattr(import_module(f"._{module}", __name__), name)

    def __dir__() -> list[str]:
        return __all__
