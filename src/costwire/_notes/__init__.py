"""Text for people: notes, counts, lists, and names that are safe to print."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto

from .._errors import quoted

_MOST_LISTED = 12


class Importance(Enum):
    FIRST = auto()  # the recording is incomplete or misleading, so it comes before the answer
    KEY = auto()  # it changes how the figures should be read, so it is always shown
    DETAIL = auto()  # shown in JSON and with --verbose
    EXPECTED = auto()  # usual in a directory, so shown only if nothing is found


class Note(str):
    """A sentence that tells the user what was left out, assumed or not recorded.

    The wording is free to change, so code looks only at the attributes:

    - `noun` makes the note a template, whose "{}" stands for a count of that noun.
    - `importance` decides where it is shown.
    - `shareable` is what a written file says instead, as people pass those on. Give it if the text
      names a file or a folder, or quotes anything but the trace's own names. "" says nothing.
    - `is_loss` means that a part of the recording is missing, so no threshold can be judged.
    """

    noun: str | None
    importance: Importance
    shareable: str
    is_loss: bool

    def __new__(
        cls,
        text: str,
        noun: str | None = None,
        importance: Importance = Importance.KEY,
        shareable: str | None = None,
        is_loss: bool = False,
    ) -> Note:
        note = super().__new__(cls, text)
        note.noun, note.importance, note.is_loss = noun, importance, is_loss
        note.shareable = text if shareable is None else shareable
        return note

    def with_prefix(self, prefix: str, shareable_prefix: str | None = None) -> Note:
        shareable = self.shareable and f"{shareable_prefix or prefix}: {self.shareable}"
        return Note(f"{prefix}: {self}", None, self.importance, shareable, self.is_loss)

    def with_count(self, count: int) -> Note:
        if self.noun is None:
            return self
        text, shareable = (
            t.replace("{}", counted(count, self.noun)) for t in (self, self.shareable)
        )
        return Note(text, None, self.importance, shareable, self.is_loss)


def warning(text: str, noun: str | None = None, is_loss: bool = False) -> Note:
    return Note(text, noun, Importance.FIRST, is_loss=is_loss)


def loss(text: str, noun: str | None = None, shareable: str | None = None) -> Note:
    return Note(text, noun, shareable=shareable, is_loss=True)


def detail(text: str, noun: str | None = None, shareable: str | None = None) -> Note:
    return Note(text, noun, Importance.DETAIL, shareable)


def shareable(notes: Iterable[Note]) -> list[str]:
    """The only form in which notes go into a report or an export."""
    return [note.shareable for note in notes if note.shareable]


def with_counts(counts: Mapping[Note, int]) -> list[Note]:
    """Fill in each note's count, and leave out the notes whose count is 0."""
    return warnings_first(note.with_count(n) for note, n in sorted(counts.items()) if n)


def warnings_first(notes: Iterable[Note]) -> list[Note]:
    return sorted(notes, key=lambda note: note.importance is not Importance.FIRST)


def unknown_name_notes(names: set[str] | None) -> list[Note]:
    if not names:
        return []
    listing = listed([quoted(name) for name in sorted(names)], "and")
    text = "Skipped what the schema does not have"
    return [Note(f"{text}: {listing}.", shareable=f"{text}.")]


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], conjunction: str, most: int = _MOST_LISTED) -> str:
    if len(names) > most:
        names = [*names[: most - 1], f"{len(names) - most + 1} more"]
    *first, last = names
    return f"{', '.join(first)} {conjunction} {last}" if first else last


def printable(text: str) -> str:
    r"""Write line breaks, escape codes and other invisible characters as `\n`, `\x1b` and so on."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def without_folder(path: str) -> str:
    """The file's name. A path in a recording can have either kind of slash."""
    return path.replace("\\", "/").rpartition("/")[2]


class FileLabels:
    """Names that tell input files apart in a written file, without the user's folders.

    A file in the first folder is `name`, one in the second `2/name`, and so on.
    The hosts of one run share a folder, so the numbers tell different runs apart.
    """

    def __init__(self) -> None:
        self._folders: dict[str, int] = {}

    def of(self, path: str) -> str:
        name = without_folder(path)
        number = self._folders.setdefault(path.removesuffix(name), len(self._folders) + 1)
        return name if number == 1 else f"{number}/{name}"
