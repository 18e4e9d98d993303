"""Reading a file of records as far as it is sound, and saying what was lost."""

from __future__ import annotations

from collections.abc import Iterator

from .._errors import CutOffError, DecodeError
from .._message import Message
from ._record import DamageError, Entry, Options
from ._streams import Frame
from ._tfrecord import bad_checksum, is_intact
from ._wording import counted


class SoundFrames:
    """Iterates over whole frames. The caller passes those that it uses to `check`."""

    def __init__(self, frames: Iterator[Frame], options: Options) -> None:
        self._frames = frames
        self._options = options
        self._first_bad = self._bad = 0
        self.count = 0

    def __iter__(self) -> Iterator[Frame]:
        notes = self._options.notes
        try:
            for frame in self._frames:
                self.count += 1
                yield frame
        except CutOffError as error:
            notes.append(
                f"The file is cut off in the record at byte {error.offset}, "
                f"after {counted(self.count, 'whole record')}."
            )
        except DecodeError as error:  # without a length, the next record cannot be found
            if not self._options.salvage:
                reason = f"{error}; --salvage reads the records before it"
                raise DamageError(reason, error.offset) from None
            notes.append(f"Lost the rest of the file: {error}.")
        if self._bad:
            skipped = counted(self._bad, "record")
            notes.append(f"Skipped {skipped} with a bad CRC, from byte {self._first_bad}.")

    def check(self, frame: Frame, is_needed: bool = True) -> bool:
        """Tell whether the frame is intact. Losing one that is needed takes `salvage`."""
        if is_intact(frame):
            return True
        if is_needed and not self._options.salvage:
            reason = f"{bad_checksum(frame)}; --salvage skips damaged records"
            raise DamageError(reason, frame.offset)
        self._first_bad = self._first_bad if self._bad else frame.offset
        self._bad += 1
        return False


def frame_entries(cls: type[Message], frames: SoundFrames) -> Iterator[Entry]:
    return (Entry(cls, frame.body, offset=frame.offset) for frame in frames if frames.check(frame))
