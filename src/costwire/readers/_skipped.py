"""What to say about the files in a directory that are not read.

Such a file can hold anything, passwords too. So the terminal gets its name and none of its content,
and a written file gets only a count.
"""

from __future__ import annotations

import os
import re
from contextlib import suppress
from typing import NamedTuple

from .._errors import DecodeError, Error, ParseError
from .._notes import Importance, Note, counted, listed
from ._candidates import PROGRAM_REFUSAL
from ._diagnose import AdvisedError, TooLargeError, WrongTypeError
from ._file_bytes import open_file

_MOST_NOTES = 10
_TRACE_NAME = re.compile(
    r"tfevents|\.trace\.json|^(?!saved_model|keras_metadata|fingerprint).*\.pb(?:\.gz)?$"
)
_TRACE_WORDS = re.compile(
    rb"(?i)(?:step|dev|node)_?stats|node_?name|cost_?graph|compute_?cost|op_?performance"
    rb"|planes\W*[\[{]|traceEvents|proto-message|LOG_MEMORY"
)


class Skipped(NamedTuple):
    name: str
    reason: str
    importance: Importance = Importance.DETAIL  # KEY if the file could have changed the answer


def unreadable_file(name: str, path: str, error: Error | OSError) -> Skipped:
    if isinstance(error, WrongTypeError) and error.problem == PROGRAM_REFUSAL[0]:
        return Skipped(name, str(error), Importance.EXPECTED)
    is_named_like_a_trace = bool(_TRACE_NAME.search(os.path.basename(name)))
    is_unusable = is_named_like_a_trace and not isinstance(error, WrongTypeError)
    is_damaged = isinstance(error, (DecodeError, OSError)) and not isinstance(error, TooLargeError)
    if isinstance(error, ParseError):  # settings can open with the name of a field too
        is_damaged = _has_words_of_a_trace(path)
    may_be_a_trace = is_unusable or is_damaged
    return Skipped(name, reason_for(error), Importance.KEY if may_be_a_trace else Importance.DETAIL)


def _has_words_of_a_trace(path: str) -> bool:
    with suppress(Error, OSError), open_file(path) as data:
        return bool(_TRACE_WORDS.search(data.head.replace(b"\0", b"")))  # UTF-16 has those
    return True


def reason_for(error: Error | OSError) -> str:
    """Only the problem of an `AdvisedError` is sure to quote nothing."""
    if isinstance(error, OSError):
        return error.strerror or "it cannot be opened"
    if isinstance(error, AdvisedError):
        return error.problem
    if isinstance(error, DecodeError):
        what = "malformed text" if isinstance(error, ParseError) else "damaged"
        return f"it is {what}, or another kind of file; name it by itself to see more"
    return "it is no trace, event file or log that costwire knows"


def skipped_notes(skipped: list[Skipped]) -> list[Note]:
    """The first note that is shown carries the count for them all."""
    skipped = sorted(skipped, key=lambda file: file.importance.value)
    shown = [file for file in skipped if file.importance is not Importance.EXPECTED]
    count = f"Skipped {counted(len(shown), 'file')}" if shown else ""
    if doubtful := sum(file.importance is Importance.KEY for file in shown):
        count += f", of which {doubtful:,} may hold a trace that cannot be read"
    # A dump has hundreds of files that are skipped for one reason.
    expected = {f.reason: f for f in reversed(skipped) if f.importance is Importance.EXPECTED}
    notes = []
    for position, (name, reason, importance) in enumerate(
        [*shown, *expected.values()][:_MOST_NOTES]
    ):
        shareable = f"{count}." if count and not position else ""
        is_loss = importance is Importance.KEY
        notes.append(Note(f"Skipped {name}: {reason}.", None, importance, shareable, is_loss))
    if others := shown[_MOST_NOTES:]:
        names = listed([file.name for file in others], "and")
        notes.append(Note(f"Also skipped {names}.", importance=others[0].importance, shareable=""))
    return notes
