"""The types that reading produces: `Record` for users, and `Entry` for the analyses."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from .._decode import decode
from .._encode import encode
from .._errors import DecodeError, Error
from .._message import Message
from .._notes import Note, counted
from ._diagnose import DamageError, WrongTypeError
from ._message_types import PROGRAM, PROGRAM_REFUSAL
from ._salvage import corrupt_message, salvage

T = TypeVar("T")
if TYPE_CHECKING:  # with a default, a bare `Loaded` is still a complete type
    import typing_extensions

    M_co = typing_extensions.TypeVar("M_co", bound=Message, covariant=True, default=Message)
else:
    M_co = TypeVar("M_co", bound=Message, covariant=True)

CHROME_FORMAT = "chrome"
PROVENANCE_NAME = "costwire"  # the name of the plane or lane that `_provenance` adds


@dataclass(frozen=True)
class Record(Generic[M_co]):
    """A message, with the labels that its file gives it. A label that is not recorded is None."""

    message: M_co
    step: int | None = None
    tag: str | None = None
    time: float | None = None  # seconds since the Unix epoch
    file: str | None = None  # relative to the directory, or as given in a list of inputs
    is_whole: bool = True  # false if salvaging kept only a part of the recorded times


@dataclass(frozen=True)
class Loaded(Generic[M_co]):
    """The messages of a file or directory, and notes on whatever was skipped or lost."""

    records: tuple[Record[M_co], ...]
    notes: tuple[str, ...]

    @property
    def message(self) -> M_co:
        """The only message. Raises `Error` if there are several."""
        if len(self.records) != 1:
            raise Error(f"there are {len(self.records):,} messages; use .records, or step=")
        return self.records[0].message


# Make pickles name the public module, so that they do not depend on this private one.
Record.__module__ = Loaded.__module__ = __name__.rpartition(".")[0]


class Meter:
    """Counts what has been read, so that another thread can show progress."""

    def __init__(self) -> None:
        self.records = 0  # counts messages, and also the nodes and events inside them

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.records += 1
            yield item


class DumpFacts(NamedTuple):
    """What the other files of an XLA dump say about a program."""

    suffix: str = ""  # such as "#2", if an earlier program has its name
    device_bytes: int | None = None


class Entry(NamedTuple):
    """A record whose message may still be bytes, so that an analysis can decode just a part."""

    cls: type[Message]
    content: Any  # the bytes, or the decoded message
    step: int | None = None
    tag: str | None = None
    time: float | None = None
    file: str | None = None
    offset: int | None = None  # the position of its record, if the file is a stream
    meter: Meter | None = None
    is_whole: bool = True
    dump: DumpFacts = DumpFacts()

    def message(self, only: Collection[str] | None = None) -> Message:
        """Return the decoded message. With `only`, fields other than those may be left out."""
        if not isinstance(self.content, bytes):
            return self.content  # type: ignore[no-any-return]
        try:
            return decode(self.cls, self.content, only=only)
        except DecodeError as error:
            raise self.corrupt(error) from None

    def encoded(self) -> bytes:
        return self.content if isinstance(self.content, bytes) else encode(self.content)

    def record(self) -> Record:
        return Record(self.message(), self.step, self.tag, self.time, self.file, self.is_whole)

    def corrupt(self, error: DecodeError) -> DamageError:
        """Turn an error from decoding this entry into one that names the entry and gives advice."""
        return corrupt_message(self.cls, self.content, error, self._description(), self.file)

    def salvaged(self, notes: list[Note]) -> Entry | None:
        """Decode as much as comes before any damage. Return None if nothing can be kept."""
        message, is_whole = salvage(self.cls, self.content, self._description(), notes)
        if message is None:
            return None
        return self._replace(content=message, is_whole=is_whole)

    def _description(self) -> str:
        place = "" if self.offset is None else f" in the record at byte {self.offset}"
        return self.cls.__qualname__ + place


class IdentifiedFile(NamedTuple):
    """A file whose format and message types are known. Its entries are read on demand."""

    types: tuple[type[Message], ...]
    entries: Iterator[Entry]
    is_stream: bool  # whether it can hold any number of messages, rather than exactly one
    format: str = ""  # one of FORMATS, "events" or CHROME_FORMAT
    format_notes: tuple[Note, ...] = ()  # notes that apply to every file in this format

    def only(self, cls: type[Message] | None) -> IdentifiedFile:
        """Keep only the messages of type `cls`, in a file that can hold several types."""
        if cls is None:
            return self
        TypeFilter(cls.__qualname__, lambda other: other is cls).check(self)
        return self._replace(types=(cls,), entries=(e for e in self.entries if e.cls is cls))


class ReadOptions(NamedTuple):
    """How the user wants files to be read, and the list that collects the notes about them."""

    notes: list[Note]
    cls: type[Message] | None = None
    format: str | None = None
    salvage: bool = False
    events: bool = False  # if true, an event file gives its events, not the run metadata in them
    is_converting: bool = False  # if true, a note says what an event file holds besides runs
    is_live: bool = False  # if true, a pipe is identified from as few bytes as possible


class TypeFilter(NamedTuple):
    """The message types that a caller can use."""

    description: str  # as in "this is GraphDef, not a trace"
    accepts: Callable[[type[Message]], bool]
    advice: str = ""

    def check(self, file: IdentifiedFile) -> None:
        """Raise unless the file has messages of an accepted type."""
        if any(map(self.accepts, file.types)):
            return
        names, advice = sorted({cls.__qualname__ for cls in file.types}), [self.advice]
        if names == [PROGRAM]:
            raise WrongTypeError(*PROGRAM_REFUSAL)
        if all(name.startswith("MemoryLog") for name in names):
            names = ["a memory log"]
            advice.append("--from text or json reads a message among its lines")
        problem = f"this is {' and '.join(names)}, not {self.description}"
        raise WrongTypeError(problem, "; ".join(filter(None, advice)))

    def accepted(self, entries: Iterator[Entry], notes: list[Note]) -> Iterator[Entry]:
        """Yield the entries of the accepted types, and add a note that counts the others."""
        others = 0
        for entry in entries:
            if self.accepts(entry.cls):
                yield entry
            else:
                others += 1
        if others:
            count = counted(others, "message")
            notes.append(Note(f"Left out {count} other than {self.description}."))
