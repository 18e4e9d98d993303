"""Protobuf's text format, as in `.pbtxt` files."""

from ._parse import loads
from ._write import dumps

__all__ = ["dumps", "loads"]
