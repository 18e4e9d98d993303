"""One file as a source, with what any format can suffer: cut-off gzip, bad text, damage."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import Error
from ._identify import identify
from ._input import Input
from ._record import DamageError, Entry, Options, Source
from ._salvage import salvage

_GZIP_CUT_OFF = "the gzip data is cut off"


def open_source(data: Input, options: Options) -> Source:
    may_be_empty = options.cls and options.format == "binary"  # as a message with nothing set is
    if not data.head and not may_be_empty:
        raise Error(_GZIP_CUT_OFF if data.gzip_is_cut_off else "the file is empty")
    with _first_cause(data):
        source = identify(data, options)
    return source._replace(entries=_entries(data, source, options))


def _entries(data: Input, source: Source, options: Options) -> Iterator[Entry]:
    with _first_cause(data):
        for entry in source.entries:
            if data.gzip_is_cut_off and not source.is_stream and not options.salvage:
                raise Error("the end of the message may be missing; --salvage reads the rest")
            if not options.salvage or not isinstance(entry.content, bytes):
                yield entry
            elif salvaged := salvage(entry, options.notes):
                yield salvaged
    if data.gzip_is_cut_off:
        options.notes.append("The gzip data is cut off.")


@contextmanager
def _first_cause(data: Input) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise Error(f"damaged text: {error}") from None
    except Error as error:
        if not data.gzip_is_cut_off:
            raise
        raise DamageError(f"{_GZIP_CUT_OFF}: {error}", getattr(error, "offset", 0)) from None
