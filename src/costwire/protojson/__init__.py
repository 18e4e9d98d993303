"""ProtoJSON, protobuf's mapping to JSON."""

from .. import text as _text  # noqa: F401 - before its modules, or two threads can deadlock
from ._parse import loads
from ._write import dumps

__all__ = ["dumps", "loads"]
