"""Files and streams in, messages out."""

from ._delimited import read_delimited, write_delimited

__all__ = ["read_delimited", "write_delimited"]
