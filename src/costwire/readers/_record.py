"""What reading a file gives."""

from __future__ import annotations

from collections.abc import Collection, Container, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._decode import decode
from .._errors import DecodeError, Error, LimitError
from .._message import Message
from ._meter import Meter
from ._wording import counted


@dataclass(frozen=True)
class Record:
    """A message, with what its file says about it. None stands for not recorded."""

    message: Message
    step: int | None = None
    tag: str | None = None
    time: float | None = None  # seconds since the Unix epoch
    file: str | None = None  # below the directory searched, or as named among several


@dataclass(frozen=True)
class Loaded:
    """The messages of a file or directory, and notes on whatever was skipped or lost."""

    records: tuple[Record, ...]
    notes: tuple[str, ...]

    @property
    def message(self) -> Message:
        """The only message. Raises `Error` if there are several."""
        if len(self.records) != 1:
            raise Error(f"there are {len(self.records):,} messages; use .records, or step=")
        return self.records[0].message


class DamageError(DecodeError):
    """Damage at `offset`, with a `reason` that already says where it is and what to do."""

    def __str__(self) -> str:
        return self.reason


class Entry(NamedTuple):
    """A record whose message may still be bytes, so that an analysis can decode just a part."""

    cls: type[Message]
    content: Any
    step: int | None = None
    tag: str | None = None
    time: float | None = None
    file: str | None = None
    offset: int | None = None  # of its record, in a file that has records
    meter: Meter | None = None

    def message(self, only: Collection[str] | None = None) -> Message:
        """`only` names the fields that are needed; others may be there too."""
        if not isinstance(self.content, bytes):
            return self.content  # type: ignore[no-any-return]
        try:
            return decode(self.cls, self.content, only=only)
        except DecodeError as error:
            raise self.corrupt(error) from None

    def record(self) -> Record:
        return Record(self.message(), self.step, self.tag, self.time, self.file)

    def corrupt(self, error: DecodeError) -> DamageError:
        file = f"{self.file}: " if self.file else ""
        reason = f"corrupt {self.describe()}: {error}; --salvage reads what comes before"
        if isinstance(error, LimitError):
            reason = f"{self.describe()}: {error}"
        return DamageError(file + reason, error.offset, error.path)

    def describe(self) -> str:
        place = "" if self.offset is None else f" in the record at byte {self.offset}"
        return self.cls.__qualname__ + place


class Source(NamedTuple):
    """An identified file. Its entries are read as they are asked for."""

    types: tuple[type[Message], ...]
    entries: Iterator[Entry]
    is_stream: bool  # of any number of messages, rather than one
    format: str = ""  # one of FORMATS, or "events"

    def only(self, cls: type[Message] | None) -> Source:
        """In a file that names its messages' types, the user's type picks among them."""
        if cls is None:
            return self
        Wanted(cls.__qualname__, [cls]).check(self)
        return self._replace(types=(cls,), entries=(e for e in self.entries if e.cls is cls))


class Options(NamedTuple):
    """The user's say in reading a file, and the notes for the user."""

    cls: type[Message] | None
    format: str | None
    salvage: bool
    notes: list[str]
    events: bool  # whether an event file gives its events, or the run metadata in them


class Wanted(NamedTuple):
    """The types that a caller can use."""

    name: str
    types: Container[type[Message]]
    advice: str = ""
    with_own_steps: Container[type[Message]] = ()  # the caller picks a step inside these

    def check(self, source: Source) -> None:
        if not any(cls in self.types for cls in source.types):
            kinds = {cls.__qualname__ for cls in source.types}
            is_log = all(kind.startswith("MemoryLog") for kind in kinds)
            what = "a memory log" if is_log else " and ".join(sorted(kinds))
            hint = "; --from text or json reads a message among its lines" if is_log else ""
            raise Error(f"this is {what}, not {self.name}{self.advice}{hint}")

    def among(self, entries: Iterator[Entry], notes: list[str]) -> Iterator[Entry]:
        others = 0
        for entry in entries:
            if entry.cls in self.types:
                yield entry
            else:
                others += 1
        if others:
            notes.append(f"Left out {counted(others, 'message')} other than {self.name}.")
