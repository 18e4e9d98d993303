"""Telling when enough of a pipe has come to identify it, so that no message is held back."""

from __future__ import annotations

from io import BytesIO

from .._errors import Error
from ._candidates import LABEL
from ._detect import spans_by_format
from ._file_bytes import FileBytes
from ._identify import identify
from ._record import IdentifiedFile, ReadOptions
from ._tfrecord import FOOTER
from ._type_score import TypeScore


class ShowsStream:
    """Call it with a growing head. It says whether that reads as a stream with a whole record."""

    def __init__(self, options: ReadOptions) -> None:
        self._options = options
        self._tried: dict[str, int] = {}

    def __call__(self, head: bytes) -> bool:
        records = _whole_records(head)
        if records == self._tried:  # identifying is slow, and has had this evidence
            return False
        self._tried = records
        file = self._identified(head)
        if file is None:
            return False
        if file.format == "delimited" and not self._options.format:
            # The start of one long message can look like a short record.
            (spans,) = spans_by_format(head, ["binary"]).values()
            score = TypeScore(file.types[0], head, spans)
            if score.is_clean and score.runs_past_end:
                return False
        return bool(records.get(file.format))

    def _identified(self, head: bytes) -> IdentifiedFile | None:
        try:
            return identify(FileBytes(BytesIO(head)), self._options._replace(notes=[]))
        except Error:
            return None


def _whole_records(head: bytes) -> dict[str, int]:
    """For each format that has records, how many of them `head` would hold."""
    spans = spans_by_format(head, ["delimited", "tfrecord"])
    tfrecords = sum(end + FOOTER.size <= len(head) for _, end in spans["tfrecord"])
    return {
        "delimited": sum(end <= len(head) for _, end in spans["delimited"]),
        "tfrecord": tfrecords,
        "events": tfrecords,
        "log": head.count(LABEL.encode(), 0, head.rfind(b"\n") + 1),
    }
