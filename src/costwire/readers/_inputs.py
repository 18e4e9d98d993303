"""The inputs that a user can give, and the notes about the files in a directory that are skipped.

A skipped file can hold anything, even passwords. So the terminal shows its name but none of its
content, and a written file says only how many were skipped.
"""

from __future__ import annotations

import errno
import io
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple, Protocol, Union

from .. import protos
from .._buffers import Readable, checked_view
from .._errors import DecodeError, Error, ParseError, clipped, quoted, type_name
from .._message import Message, full_name
from .._notes import Importance, Note, counted, listed
from ._diagnose import AdvisedError, TooLargeError, WrongTypeError
from ._file_bytes import open_file
from ._message_types import PROGRAM, PROGRAM_REFUSAL
from ._record import DumpFacts, Entry, IdentifiedFile, Loaded

PATHS = (str, os.PathLike)
BUFFERS = (bytes, bytearray, memoryview)


class ForeignMessage(Protocol):
    """A message object of Google's protobuf runtime, such as TensorFlow returns."""

    @property
    def DESCRIPTOR(self) -> Any: ...

    def SerializeToString(self) -> bytes: ...


RawInput = Union[str, "os.PathLike[str]", bytes, bytearray, memoryview, Readable, ForeignMessage]
Input = Union[RawInput, Message, Loaded]
Inputs = Union[Input, Iterable[Input]]

_MOST_NOTES = 10
_TRACE_NAME = re.compile(
    r"tfevents|\.trace\.json|^(?!saved_model|keras_metadata|fingerprint).*\.pb(?:\.[gx]z)?$"
)
_TRACE_WORDS = re.compile(
    rb"(?i)(?:step|dev|node)_?stats|node_?name|cost_?graph|compute_?cost|op_?performance"
    rb"|planes\W*[\[{]|traceEvents|proto-message|LOG_MEMORY"
)


class InputFile(NamedTuple):
    """One input that can be read by itself: a file, or else a stream, bytes or a message."""

    input: Input
    name: str | None = None  # None if it is the only input
    directory: str = ""  # the directory that it was found in, unless the user named it
    is_newest_run: bool = False  # if true, an unreadable file is an error and is not skipped
    dump: DumpFacts = DumpFacts()
    note: Note | None = None  # added to the notes if the file is read

    @property
    def can_reopen(self) -> bool:
        """False for a stream or a pipe, which can be read only once."""
        if isinstance(self.input, PATHS):
            return os.path.isfile(self.input)
        return isinstance(self.input, (*BUFFERS, Message, Loaded)) or is_foreign(self.input)


def as_list(inputs: Any) -> list[Input]:
    """Check the type of each input. A single input gives a list of one."""
    is_several = isinstance(inputs, Iterable) and not _is_one_input(inputs)
    given = [_checked(each) for each in (inputs if is_several else [inputs])]
    if not given:
        raise Error("the list of inputs is empty")
    return given


def _is_one_input(value: object) -> bool:
    known = (*PATHS, *BUFFERS, Message, Loaded)
    return isinstance(value, known) or hasattr(value, "read") or is_foreign(value)


def _refuse_text_as_path(path: str) -> None:
    try:
        os.stat(path)
    except OSError as error:
        if error.errno == errno.ENAMETOOLONG or "\n" in path:
            raise OSError(error.errno, error.strerror, clipped(path)) from None


def _checked(value: Any) -> Any:
    if isinstance(value, io.TextIOBase) or not _is_one_input(value):
        raise TypeError(
            f"expected a path, bytes, a binary file or a message, got {type_name(value)}"
        )
    if isinstance(value, BUFFERS):
        checked_view(value).release()
    # If a file's content was passed instead of its name, do not quote it all in the error.
    if isinstance(value, str) and clipped(value) != value:
        _refuse_text_as_path(value)
    return value


def is_foreign(value: object) -> bool:
    is_like_one = hasattr(value, "SerializeToString") and hasattr(value, "DESCRIPTOR")
    return is_like_one and not isinstance(value, type)


def identify_foreign(message: ForeignMessage, cls: type[Message] | None) -> IdentifiedFile:
    """Read a message of Google's runtime by its bytes. `cls` is the user's type, if given."""
    given: str = message.DESCRIPTOR.full_name
    name = given.replace("tensorboard.", "tensorflow.", 1)  # TensorBoard has a copy of the schema
    if cls is None and name == f"xla.{PROGRAM}":
        from ..protos._hlo import HloProto

        cls = HloProto
    elif cls is None:
        try:
            cls = protos.by_name(name)
        except Error:
            advice = "declare it, and pass the class as type="
            raise Error(f"costwire has no message {quoted(given)}; {advice}") from None
    elif full_name(cls) not in (given, name):
        raise Error(f"this is {quoted(given)}, not {quoted(full_name(cls))}")
    return IdentifiedFile((cls,), iter([Entry(cls, message.SerializeToString())]), is_stream=False)


class Skipped(NamedTuple):
    name: str
    reason: str
    importance: Importance = Importance.DETAIL  # KEY if the file could have changed the answer


def unreadable_file(name: str, path: str, error: Error | OSError) -> Skipped:
    """Describe a file that could not be read, and judge whether it may have held a trace."""
    if isinstance(error, WrongTypeError) and error.problem == PROGRAM_REFUSAL[0]:
        return Skipped(name, str(error), Importance.EXPECTED)
    is_named_like_a_trace = bool(_TRACE_NAME.search(os.path.basename(name)))
    is_unusable = is_named_like_a_trace and not isinstance(error, WrongTypeError)
    is_damaged = isinstance(error, (DecodeError, OSError)) and not isinstance(error, TooLargeError)
    if isinstance(error, ParseError):  # a configuration file can start like a message too
        is_damaged = _has_words_of_a_trace(path)
    may_be_a_trace = is_unusable or is_damaged
    return Skipped(name, reason_for(error), Importance.KEY if may_be_a_trace else Importance.DETAIL)


def _has_words_of_a_trace(path: str) -> bool:
    with suppress(Error, OSError), open_file(path) as data:
        return bool(_TRACE_WORDS.search(data.head.replace(b"\0", b"")))  # UTF-16 is full of NULs
    return True


def reason_for(error: Error | OSError) -> str:
    """Say why a file cannot be read, without quoting it. An `AdvisedError` never quotes."""
    if isinstance(error, OSError):
        return error.strerror or "it cannot be opened"
    if isinstance(error, AdvisedError):
        return error.problem
    if isinstance(error, DecodeError):
        what = "malformed text" if isinstance(error, ParseError) else "damaged"
        return f"it is {what}, or another kind of file; name it by itself to see more"
    return "it is no trace, event file or log that costwire knows"


def skipped_notes(skipped: list[Skipped]) -> list[Note]:
    """Make a note for each of the first few files.

    A written file must not name them, so the first note's shareable form counts them all, and the
    other notes have none.
    """
    skipped = sorted(skipped, key=lambda file: file.importance.value)
    shown = [file for file in skipped if file.importance is not Importance.EXPECTED]
    count = f"Skipped {counted(len(shown), 'file')}" if shown else ""
    if doubtful := sum(file.importance is Importance.KEY for file in shown):
        count += f", of which {doubtful:,} may hold a trace that cannot be read"
    # An XLA dump has hundreds of files that are skipped for one reason, so name only the first.
    expected = {f.reason: f for f in reversed(skipped) if f.importance is Importance.EXPECTED}
    notes: list[Note] = []
    for name, reason, importance in [*shown, *expected.values()][:_MOST_NOTES]:
        shareable = f"{count}." if count and not notes else ""
        is_loss = importance is Importance.KEY
        notes.append(Note(f"Skipped {name}: {reason}.", None, importance, shareable, is_loss))
    if others := shown[_MOST_NOTES:]:
        names = listed([file.name for file in others], "and")
        notes.append(Note(f"Also skipped {names}.", importance=others[0].importance, shareable=""))
    return notes
