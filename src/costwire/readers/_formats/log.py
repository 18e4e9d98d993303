"""Parsing the `__LOG_MEMORY__` lines of TensorFlow's log, and ignoring the other lines."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from datetime import datetime, timezone

from ..._errors import ParseError, quoted
from ..._message import Message
from ..._notes import Note, counted, detail, loss, unknown_name_notes
from ...text._parse import parse_block
from .._diagnose import damage_like
from .._message_types import LOG_LABEL, MEMORY_LOG_NAMES, memory_log_types
from .._record import Entry, ReadOptions

# Protobuf for C++ prints this before debug output, so that programs fail to parse it.
DEBUG_MARKER = r"goo\.gle/[a-z]+"

# The label alone is not enough: a log may hold the grep command that searches for it.
_RECORD = re.compile(rf"{LOG_LABEL}(?:(?<=\] {LOG_LABEL})|(?=\s+MemoryLog))")
_OPENING = re.compile(rf"{LOG_LABEL}\s*(\w*)\s*(\{{?)\s*(?:{DEBUG_MARKER})?")
_TIME = re.compile(
    r"[IWEF]0000 00:00:(?P<epoch>\d{9,11}\.\d{1,9})"
    r"|(?:(?P<year>\d{4})-|\b[IWEF](?P<glog_year>\d{4})?)(?P<month>\d\d)-?(?P<day>\d\d)[ T]"
    r"(?P<hour>\d\d):(?P<minute>\d\d):(?P<second>\d\d)(?P<fraction>\.\d{1,9})?",
    re.ASCII,
)
_PRINTED_TRACE = re.compile(r'(?:step_stats|dev_stats|cost_graph) \{|.{0,8}"(?:step|dev)Stats\\?"')
_PREFIX_SIZE = 256
_UNRECORDED_YEAR = 1972  # the first leap year after 1970, so that 29 February is valid


def has_record(text: str) -> bool:
    """Tell whether any line is a record. The label inside a quoted string does not count."""
    end = 0
    while (label := text.find(LOG_LABEL, end)) >= 0:
        start, end = text.rfind("\n", 0, label) + 1, text.find("\n", label) + 1 or len(text)
        quotes = re.sub(r"\\.", "", text[start:label]).count('"')
        if _RECORD.match(text, label) and quotes % 2 == 0:
            return True
    return False


def memory_log_entries(
    lines: Iterable[str], first_line: int, options: ReadOptions
) -> Iterator[Entry]:
    reader = _LogReader(options)
    for number, line in enumerate(lines, first_line):
        if not line.isspace():
            # TensorFlow escapes all but ASCII, so a no-break space is from a web page.
            yield from reader.read(number, line.replace("\xa0", " "))
    reader.finish()


class _LogReader:
    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.types = dict(zip(MEMORY_LOG_NAMES, memory_log_types()))
        # The error of a record that ends early. On the last line, that means the log is cut off.
        self.unfinished: ParseError | None = None
        self.first_error: ParseError | None = None
        self.errors = 0
        self.last_prefix = self.last_line = ""
        self.last_number = 0
        self.printed_trace = 0  # the number of the first line of a trace that is in the log too
        self.skipped: set[str] | None = set() if options.salvage else None
        self.lacks_year = self.has_records = False

    def read(self, number: int, line: str) -> Iterator[Entry]:
        self.start_line(number, line)
        end = 0
        while record := _RECORD.search(line, end):  # threads can run their lines together
            prefix = line[max(end, record.start() - _PREFIX_SIZE) : record.start()]
            parsed = self.sound_record(number, line, record.start())
            if parsed is None:
                return
            message, end = parsed
            self.last_prefix, self.last_line = prefix, line[end : end + _PREFIX_SIZE]
            self.has_records = True
            yield Entry(type(message), message, time=self.time(prefix))

    def start_line(self, number: int, line: str) -> None:
        if self.unfinished:
            self.malformed(self.unfinished)
        self.last_number, self.last_line, self.unfinished = number, line, None
        if not self.printed_trace and _PRINTED_TRACE.match(line):
            self.printed_trace = number

    def sound_record(self, number: int, line: str, start: int) -> tuple[Message, int] | None:
        try:
            return self.parse(line, start)
        except ParseError as error:
            error.line = number
            error.column = min(error.offset, len(line.rstrip())) + 1
            if _ends_early(line, error.offset):
                self.unfinished = error
            else:
                self.malformed(error)
        return None

    def parse(self, line: str, start: int) -> tuple[Message, int]:
        opening = _OPENING.match(line, start)
        assert opening is not None
        if opening[1] not in self.types:
            reason = f"no memory log message is called {quoted(opening[1])}"
            raise ParseError(reason, opening.start(1))
        if not opening[2]:
            raise ParseError("expected '{'", opening.start(2))
        return parse_block(self.types[opening[1]], line, opening.end(), self.skipped)

    def time(self, prefix: str) -> float | None:
        times = list(_TIME.finditer(prefix))
        if not times:
            return None
        found = times[-1]  # a container or a launcher may put its time before TensorFlow's
        if found["epoch"]:
            return float(found["epoch"])
        year = found["year"] or found["glog_year"]
        month, day, hour, minute, second = map(
            int, found.group("month", "day", "hour", "minute", "second")
        )
        try:
            moment = datetime(
                int(year or _UNRECORDED_YEAR), month, day, hour, minute, second, 0, timezone.utc
            )
        except ValueError:
            return None
        self.lacks_year |= not year
        return moment.timestamp() + float(found["fraction"] or 0)

    def malformed(self, error: ParseError) -> None:
        if not self.options.salvage:
            problem = f"malformed {LOG_LABEL} line: {error}"
            raise damage_like(error)(problem, "--salvage skips such lines")
        self.first_error = self.first_error or error
        self.errors += 1

    def finish(self) -> None:
        notes = self.options.notes
        if self.errors:
            skipped = f"Skipped {counted(self.errors, 'malformed line')}"
            notes.append(
                loss(f"{skipped}; the first: {self.first_error}.", shareable=f"{skipped}.")
            )
        if self.unfinished or self.ends_inside_a_prefix():
            cut = f"The log is cut off in line {self.last_number}, which is left out"
            notes.append(loss(f"{cut}, so later peaks and frees are unknown."))
        if self.printed_trace:
            what = f"a trace printed from line {self.printed_trace}"
            notes.append(Note(f"Left out {what}; --from text or json reads it."))
        if not self.has_records and not self.errors and not self.unfinished:
            notes.append(Note(f"The file has no {LOG_LABEL} lines."))
        notes.extend(unknown_name_notes(self.skipped))
        if self.lacks_year:
            notes.append(
                detail(f"The log records no year, so its times are in {_UNRECORDED_YEAR}.")
            )

    def ends_inside_a_prefix(self) -> bool:
        """Tell whether the log ends with the start of a record's prefix, numbers aside."""
        last = re.sub(r"[\d ]+", "0", self.last_line)
        usual = re.sub(r"[\d ]+", "0", self.last_prefix + LOG_LABEL)
        return bool(self.last_line.strip()) and usual.startswith(last)


def _ends_early(line: str, offset: int) -> bool:
    """Tell whether the token at `offset` runs to the end of the line."""
    return bool(re.fullmatch(r'[\w./-]*|"(?:[^"]|\\")*', line[offset:].strip()))
