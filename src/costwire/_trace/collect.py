"""Reading an analysis's inputs and handing their traces to it, here or on an executor.

Each part of the input gets collectors of its own, and those are merged in order. So the answer
is the same wherever the parts were read.

Parts are read in rounds, one for each kind of content, from the highest-ranking down. Once a
round has found data, the files of later rounds stay unread. A Chrome trace that is found in a
directory is often made from a file beside it, so those have rounds of their own.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, Union

from .. import Error, Message
from .._limits import changed_limits, current_limits
from ..readers._inputs import PATHS, InputFile, Inputs
from ..readers._reader import Reader, ReadLog
from ..readers._record import CHROME_FORMAT, Entry, IdentifiedFile, Meter
from .model import Content
from .precedence import BestContent, Collected, Makers
from .requirements import Requirements
from .sources import has_own_steps, source_of, type_filter

if TYPE_CHECKING:  # slow to import
    from concurrent.futures import Executor, Future


class SideError(Error):
    """An error in one side of a comparison."""

    def __init__(self, is_before: bool, error: Error) -> None:
        super().__init__(is_before, error)
        self.is_before, self.error = is_before, error

    def __str__(self) -> str:
        return f"{'before' if self.is_before else 'after'}: {self.error}"


class Redactor(Protocol):
    def __call__(self, entry: Entry) -> Entry: ...

    def step(self, number: int | None) -> int | None:
        """The number that a step has in the redacted entries."""

    def function(self, name: str | None) -> str | None:
        """The name that a function has in them."""


class InputsWithOptions(NamedTuple):
    """Inputs, with the options for reading them that only the command line has."""

    inputs: Inputs
    type: type[Message] | None = None
    format: str | None = None
    salvage: bool = False
    meter: Meter | None = None
    redactor: Redactor | None = None  # it remembers names, so it cannot go to an executor


AnalysisInputs = Union[Inputs, InputsWithOptions]


class _Round(NamedTuple):
    content: Content
    is_for_chrome_traces: bool = False


_RECORDINGS = (Content.STEP_STATS, Content.PROFILE)  # what a Chrome trace can be made from
_ROUNDS = [
    *(_Round(content, is_chrome) for is_chrome in (False, True) for content in _RECORDINGS),
    *(_Round(content) for content in Content if content not in _RECORDINGS),
]

_Postponed = Union[_Round, None]  # the later round of a part, or None if it was read
_Outcome = tuple[_Postponed, ReadLog, BestContent]


class _Job:
    """Everything that is needed to read a part, except the part. It pickles."""

    def __init__(
        self,
        inputs: AnalysisInputs,
        requirements: Requirements,
        makers: Makers,
        step: int | None,
        tag: str | None,
    ) -> None:
        self.how = inputs if isinstance(inputs, InputsWithOptions) else InputsWithOptions(inputs)
        self.requirements, self.makers, self.step, self.tag = requirements, makers, step, tag

    def without_inputs(self) -> _Job:
        how = self.how._replace(inputs=(), meter=None)
        return _Job(how, self.requirements, self.makers, self.step, self.tag)

    def start(self) -> tuple[Reader, BestContent]:
        reader = Reader(
            type=self.how.type,
            format=self.how.format,
            step=self.step,
            tag=self.tag,
            salvage=self.how.salvage,
            type_filter=type_filter(self.requirements),
            has_own_steps=has_own_steps,
            meter=self.how.meter,
        )
        requirements, step = self.requirements, self.step
        if redactor := self.how.redactor:
            requirements = requirements.with_steps_of(redactor.function(requirements.step_function))
            step = redactor.step(step)
        return reader, BestContent(requirements, step, self.makers)

    def read_separately(self, round: _Round, part: InputFile) -> _Outcome:
        reader, found = self.start()
        return _read_part(self, reader, found, round, part), reader.log, found


def collect(
    inputs: AnalysisInputs,
    requirements: Requirements,
    makers: Makers,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
) -> Collected:
    """Hand every trace to the collectors that `makers` make. Raise if none has the data."""
    job = _Job(inputs, requirements, makers, step, tag)
    reader, found = job.start()

    def read_round(round: _Round, parts: list[InputFile]) -> Iterator[_Postponed]:
        if executor and not job.how.redactor:
            outcomes = _on_executor(job, round, parts, executor)
        else:
            outcomes = (job.read_separately(round, part) for part in parts)
        for postponed, log, in_part in outcomes:
            reader.log.merge(log)
            found.merge(in_part)
            yield postponed

    return _read_rounds(job, reader, found, read_round)


def collect_in_order(
    inputs: AnalysisInputs,
    requirements: Requirements,
    makers: Makers,
    step: int | None = None,
    tag: str | None = None,
) -> Collected:
    """As `collect`, for a sink that cannot merge because it writes each trace out at once."""
    job = _Job(inputs, requirements, makers, step, tag)
    reader, found = job.start()

    def read_round(round: _Round, parts: list[InputFile]) -> Iterator[_Postponed]:
        return (_read_part(job, reader, found, round, part) for part in parts)

    return _read_rounds(job, reader, found, read_round)


@contextmanager
def on_side(is_before: bool) -> Iterator[None]:
    """Make an error say which side of a comparison it is about."""
    try:
        yield
    except Error as error:
        raise SideError(is_before, error) from error


def _read_rounds(
    job: _Job,
    reader: Reader,
    found: BestContent,
    read_round: Callable[[_Round, list[InputFile]], Iterator[_Postponed]],
) -> Collected:
    waiting = {_ROUNDS[0]: reader.input_files(job.how.inputs)}
    has_original = False
    for round in _ROUNDS:
        is_needless = found.outranks(round.content) or (round.is_for_chrome_traces and has_original)
        if round in waiting and not is_needless:
            parts = waiting.pop(round)
            for postponed, part in zip(read_round(round, parts), parts):
                if postponed:
                    waiting.setdefault(postponed, []).append(part)
            found.end_runs()
            has_original = found.best is not None and found.best.content in _RECORDINGS
    for round, parts in waiting.items():
        found.leave_out(round.content, (part.name for part in parts))
    reader.finish()
    if found.best is None:
        raise reader.error_with_notes(found.why_nothing_was_found())
    if job.requirements.step_function and found.best.content is not Content.PROFILE:
        what = found.best.content.value
        raise Error(f"--step-function needs a profile, as no calls are recorded in the {what}")
    found.best.format = reader.log.format
    found.best.notes = [*reader.notes, *found.notes()]
    return found.best


def _read_part(
    job: _Job, reader: Reader, found: BestContent, round: _Round, part: InputFile
) -> _Postponed:
    postponed: _Postponed = None

    def is_due(file: IdentifiedFile) -> bool:
        nonlocal postponed
        is_chrome = file.format == CHROME_FORMAT and bool(part.directory)
        rounds = [
            _Round(source.content, is_chrome) for source in map(source_of, file.types) if source
        ]
        first = min(rounds, key=_ROUNDS.index, default=round)
        if _ROUNDS.index(first) > _ROUNDS.index(round) and part.can_reopen:
            postponed = first
        return postponed is None

    entries = reader.read(part, is_due)
    found.read(map(job.how.redactor, entries) if job.how.redactor else entries)
    return postponed


def _on_executor(
    job: _Job, round: _Round, parts: list[InputFile], executor: Executor
) -> Iterator[_Outcome]:
    remote = job.without_inputs()
    futures: deque[Future[_Outcome] | None] = deque()
    try:
        for part in parts:
            futures.append(_submitted(remote, round, part, executor))
        for part in parts:
            future = futures.popleft()
            yield job.read_separately(round, part) if future is None else future.result()
    finally:
        for future in filter(None, futures):
            future.cancel()


def _submitted(
    job: _Job, round: _Round, part: InputFile, executor: Executor
) -> Future[_Outcome] | None:
    if (portable := _portable(part)) is None:
        return None
    unique = os.urandom(8)  # Dask gives equal calls one result, and merging changes a result
    return executor.submit(partial(_run, job, round, portable, current_limits()._asdict(), unique))


def _portable(part: InputFile) -> InputFile | None:
    """The part as another process can read it, or None if it must be read here.

    A stream cannot be sent, and a decoded message takes longer to send than to read.
    """
    if isinstance(part.input, PATHS):
        # /dev/stdin and /dev/fd/63 mean something else in another process.
        path = os.path.realpath(part.input)
        return part._replace(input=path) if os.path.isfile(path) else None
    return part if isinstance(part.input, (bytes, bytearray)) else None


def _run(job: _Job, round: _Round, part: InputFile, in_force: dict[str, Any], _: bytes) -> _Outcome:
    with changed_limits(**in_force):
        return job.read_separately(round, part)
