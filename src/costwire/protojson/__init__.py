"""ProtoJSON, protobuf's mapping to JSON."""

from ._parse import loads
from ._write import dumps

__all__ = ["dumps", "loads"]
