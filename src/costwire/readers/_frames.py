"""Reading the undamaged records of a file, with notes on those that are lost."""

from __future__ import annotations

from collections.abc import Iterator

from .._errors import CutOffError, DecodeError
from .._message import Message
from .._notes import counted, loss
from ._diagnose import DamageError, TooLargeError, damage_like
from ._record import Entry, ReadOptions
from ._streams import Frame
from ._tfrecord import bad_checksum, is_intact


class SoundFrames:
    """Iterates over complete records. Call `check` on one to verify its checksum."""

    def __init__(self, frames: Iterator[Frame], options: ReadOptions) -> None:
        self._frames = frames
        self._options = options
        self._first_bad = self._bad = 0
        self.count = 0

    def __iter__(self) -> Iterator[Frame]:
        try:
            for frame in self._frames:
                self.count += 1
                yield frame
        except TooLargeError:  # it is about the whole file
            raise
        except DecodeError as error:
            self._end_early(error)
        if self._bad:
            skipped = counted(self._bad, "record")
            text = f"Skipped {skipped} with a bad CRC, from byte {self._first_bad}."
            self._options.notes.append(loss(text))

    def _end_early(self, error: DecodeError) -> None:
        """Without a sound length, the next record cannot be found."""
        if isinstance(error, CutOffError):
            records = counted(self.count, "whole record")
            text = f"The file is cut off in the record at byte {error.offset}, after {records}."
        elif self._options.salvage:
            text = f"Lost the rest of the file: {error}."
        else:
            advice = "--salvage reads the records before it" if self.count else ""
            raise damage_like(error)(str(error), advice, offset=error.offset) from None
        self._options.notes.append(loss(text))

    def check(self, frame: Frame, is_needed: bool = True) -> bool:
        """Tell whether the checksum is right. A bad, needed record raises, unless salvaging."""
        if is_intact(frame):
            return True
        if is_needed and not self._options.salvage:
            advice = "--salvage skips damaged records"
            raise DamageError(str(bad_checksum(frame)), advice, offset=frame.offset)
        self._first_bad = self._first_bad if self._bad else frame.offset
        self._bad += 1
        return False


def frame_entries(cls: type[Message], frames: SoundFrames) -> Iterator[Entry]:
    return (Entry(cls, frame.body, offset=frame.offset) for frame in frames if frames.check(frame))
