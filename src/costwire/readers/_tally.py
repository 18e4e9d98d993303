"""What a reader has come across besides messages. The tallies of several parts add up."""

from __future__ import annotations

from itertools import islice
from typing import NamedTuple

from ._wording import listed

MOST_LABELS = 1000
_MOST_SKIPPED_NOTES = 10


class Skipped(NamedTuple):
    name: str
    reason: str
    is_damaged: bool = False


class Tally:
    def __init__(self) -> None:
        self.notes: list[str] = []
        self.skipped: list[Skipped] = []
        self.has_entries = False
        self.labels: dict[tuple[int | None, str | None], None] = {}  # of the entries passed over
        # Both are known by the first entry.
        self.is_stream = True  # false for a file that is one message
        self.format: str | None = None  # as in `Source`, or "directory" or "several"

    def merge(self, other: Tally) -> None:
        self.notes += other.notes
        self.skipped += other.skipped
        self.has_entries |= other.has_entries
        self.labels.update(islice(other.labels.items(), MOST_LABELS - len(self.labels)))
        self.is_stream &= other.is_stream
        self.format = self.format or other.format

    def note_skipped(self) -> None:
        # Damaged files may be traces, so they come first.
        skipped = sorted(self.skipped, key=lambda file: not file.is_damaged)
        self.notes += (f"Skipped {name}: {why}." for name, why, _ in skipped[:_MOST_SKIPPED_NOTES])
        if others := [file.name for file in skipped[_MOST_SKIPPED_NOTES:]]:
            self.notes.append(f"Also skipped {listed(others, 'and')}.")
