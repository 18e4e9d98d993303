"""Reading an analysis's inputs and handing their traces to it, here or on an executor.

Each input file gets separate collectors, and those are merged in order. So the answer is the same
wherever the files were read.

Files are read in rounds, one for each kind of content, from the highest-ranking down. Once a round
has found data, the files of later rounds stay unread. A Chrome trace in a directory is often made
from a file beside it, so Chrome traces have separate, later rounds.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, TypeVar, Union

from .. import Error, Message
from .._limits import changed_limits, current_limits
from .._trace.model import Content
from .._trace.requirements import Requirements
from ..readers._inputs import PATHS, InputFile, Inputs
from ..readers._reader import Reader, ReadLog
from ..readers._record import CHROME_FORMAT, Entry, IdentifiedFile, Meter
from .precedence import Collected, Makers, TraceRouter
from .sources import has_own_steps, source_of, type_filter

if TYPE_CHECKING:  # slow to import
    from concurrent.futures import Executor, Future

T = TypeVar("T")


class SideError(Error):
    """An error in one side of a comparison."""

    def __init__(self, is_before: bool, error: Error) -> None:
        super().__init__(is_before, error)
        self.is_before, self.error = is_before, error

    def __str__(self) -> str:
        return f"{'before' if self.is_before else 'after'}: {self.error}"


@contextmanager
def on_side(is_before: bool) -> Iterator[None]:
    """Make an error say which side of a comparison it is about."""
    try:
        yield
    except Error as error:
        raise SideError(is_before, error) from error


class EntryRedaction(Protocol):
    """Redacts each entry before a trace is built from it."""

    def __call__(self, entry: Entry) -> Entry: ...

    def step(self, number: int | None) -> int | None:
        """The number that a step has in the redacted entries."""

    def function(self, name: str | None) -> str | None:
        """The name that a function has in the redacted entries."""


class InputsWithOptions(NamedTuple):
    """Inputs, with the options for reading them that only the command line has."""

    inputs: Inputs
    type: type[Message] | None = None
    format: str | None = None
    salvage: bool = False
    meter: Meter | None = None
    redactor: EntryRedaction | None = None  # it remembers names, so it cannot go to an executor
    is_one_task: bool = (
        False  # a side of a comparison that goes to an executor whole, or not at all
    )


AnalysisInputs = Union[Inputs, InputsWithOptions]


class _Round(NamedTuple):
    content: Content
    is_for_chrome_traces: bool = False


_RECORDINGS = (Content.STEP_STATS, Content.PROFILE)  # what a Chrome trace can be made from
_ROUNDS = [
    *(_Round(content, is_chrome) for is_chrome in (False, True) for content in _RECORDINGS),
    *(_Round(content) for content in Content if content not in _RECORDINGS),
]


class _RoundCheck:
    """Decides whether a file is read in this round, once the reader knows what the file holds."""

    def __init__(self, round: _Round, file: InputFile) -> None:
        self._round, self._file = round, file
        self.later_round: _Round | None = None

    def is_due(self, identified: IdentifiedFile) -> bool:
        is_chrome = identified.format == CHROME_FORMAT and bool(self._file.directory)
        sources = filter(None, map(source_of, identified.types))
        rounds = (_Round(source.content, is_chrome) for source in sources)
        first = min(rounds, key=_ROUNDS.index, default=self._round)
        if _ROUNDS.index(first) > _ROUNDS.index(self._round) and self._file.can_reopen:
            self.later_round = first
        return self.later_round is None


class _FileResult(NamedTuple):
    later_round: _Round | None  # set if the file was put off
    log: ReadLog
    router: TraceRouter


class _Job(NamedTuple):
    """Everything that is needed to read a file, except the file. It can go to another process."""

    options: InputsWithOptions
    requirements: Requirements
    makers: Makers
    step: int | None
    tag: str | None

    def start(self) -> tuple[Reader, TraceRouter]:
        options, requirements, step = self.options, self.requirements, self.step
        reader = Reader(
            type=options.type,
            format=options.format,
            step=step,
            tag=self.tag,
            salvage=options.salvage,
            type_filter=type_filter(requirements),
            has_own_steps=has_own_steps,
            meter=options.meter,
        )
        if redactor := options.redactor:
            requirements = requirements.with_steps_of(redactor.function(requirements.step_function))
            step = redactor.step(step)
        return reader, TraceRouter(requirements, step, self.makers)

    def read(
        self, reader: Reader, router: TraceRouter, round: _Round, file: InputFile
    ) -> _Round | None:
        """Read a file, or return the later round that it belongs to."""
        check, redactor = _RoundCheck(round, file), self.options.redactor
        entries = reader.read(file, check.is_due)
        router.read(map(redactor, entries) if redactor else entries)
        return check.later_round

    def read_separately(self, round: _Round, file: InputFile) -> _FileResult:
        reader, router = self.start()
        return _FileResult(self.read(reader, router, round, file), reader.log, router)


def collect(
    inputs: AnalysisInputs,
    requirements: Requirements,
    makers: Makers,
    step: int | None = None,
    tag: str | None = None,
    executor: Executor | None = None,
    can_merge: bool = True,
) -> Collected:
    """Hand every trace to the collectors that `makers` make. Raise if no input has the data.

    Without `can_merge`, one set of collectors gets the traces of all files in order. That suits a
    collector which writes each trace out at once.
    """
    options = _with_options(inputs)
    executor = None if options.is_one_task else executor
    job = _Job(options, requirements, makers, step, tag)
    reader, router = job.start()
    waiting = {_ROUNDS[0]: reader.input_files(options.inputs)}
    for round in _ROUNDS:
        has_original = router.best is not None and router.best.content in _RECORDINGS
        is_needless = router.outranks(round.content) or (
            round.is_for_chrome_traces and has_original
        )
        if round not in waiting or is_needless:
            continue
        files = waiting.pop(round)
        if can_merge:
            later_rounds = _read_and_merge(job, reader, router, round, files, executor)
        else:
            later_rounds = [job.read(reader, router, round, file) for file in files]
        for file, later_round in zip(files, later_rounds):
            if later_round:
                waiting.setdefault(later_round, []).append(file)
        router.end_runs()
    for round, files in waiting.items():
        router.leave_out(round.content, (file.name for file in files))
    return _finish(reader, router, requirements)


def collect_elsewhere(
    inputs: AnalysisInputs,
    requirements: Requirements,
    makers: Makers,
    step: int | None,
    tag: str | None,
    executor: Executor,
) -> Future[Collected] | None:
    """Start all of `collect` as one task. Return None if the inputs are better read one by one."""
    options = _with_options(inputs)._replace(meter=None)
    if not options.is_one_task:
        file = _only_file(options.inputs)
        if file is None or options.redactor:
            return None
        options = options._replace(inputs=file.input)
    return _submit(executor, partial(collect, options, requirements, makers, step, tag))


def is_one_file(inputs: AnalysisInputs) -> bool:
    return _only_file(_with_options(inputs).inputs) is not None


def _only_file(inputs: Inputs) -> InputFile | None:
    """It does not look into an iterator, which can be read only once."""
    given: Any = inputs[0] if isinstance(inputs, (list, tuple)) and len(inputs) == 1 else inputs
    return _portable(InputFile(given))


def _with_options(inputs: AnalysisInputs) -> InputsWithOptions:
    return inputs if isinstance(inputs, InputsWithOptions) else InputsWithOptions(inputs)


def _finish(reader: Reader, router: TraceRouter, requirements: Requirements) -> Collected:
    reader.finish()
    if (best := router.best) is None:
        raise reader.error_with_notes(router.why_nothing_was_found())
    if requirements.step_function and best.content is not Content.PROFILE:
        what = best.content.value
        raise Error(f"--step-function needs a profile, as no calls are recorded in the {what}")
    best.format = reader.log.format
    best.notes = [*reader.notes, *router.notes()]
    return best


def _read_and_merge(
    job: _Job,
    reader: Reader,
    router: TraceRouter,
    round: _Round,
    files: list[InputFile],
    executor: Executor | None,
) -> list[_Round | None]:
    if executor and not job.options.redactor:
        results = _on_executor(job, round, files, executor)
    else:
        results = (job.read_separately(round, file) for file in files)
    later_rounds = []
    for result in results:
        reader.log.merge(result.log)
        router.merge(result.router)
        later_rounds.append(result.later_round)
    return later_rounds


def _on_executor(
    job: _Job, round: _Round, files: list[InputFile], executor: Executor
) -> Iterator[_FileResult]:
    futures: deque[Future[_FileResult] | None] = deque()
    try:
        for file in files:
            futures.append(_submitted(job, round, file, executor))
        for file in files:
            future = futures.popleft()
            yield job.read_separately(round, file) if future is None else future.result()
    finally:
        for future in filter(None, futures):
            future.cancel()


def _submitted(
    job: _Job, round: _Round, file: InputFile, executor: Executor
) -> Future[_FileResult] | None:
    if (portable := _portable(file)) is None:
        return None
    job = job._replace(options=job.options._replace(inputs=(), meter=None))
    return _submit(executor, partial(job.read_separately, round, portable))


def _submit(executor: Executor, task: Callable[[], T]) -> Future[T]:
    unique = os.urandom(8)  # Dask would give equal calls one result, which merging then changes
    return executor.submit(partial(_run, task, current_limits()._asdict(), unique))


def _portable(file: InputFile) -> InputFile | None:
    """The file in a form that another process can read, or None if it must be read here.

    A stream cannot be sent, and a decoded message takes longer to send than to read.
    """
    if isinstance(file.input, PATHS):
        # /dev/stdin and /dev/fd/63 mean something else in another process.
        path = os.path.realpath(file.input)
        return file._replace(input=path) if os.path.isfile(path) else None
    return file if isinstance(file.input, (bytes, bytearray)) else None


def _run(task: Callable[[], T], limits: dict[str, Any], _: bytes) -> T:
    with changed_limits(**limits):
        return task()
