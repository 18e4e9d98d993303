"""One pass over the inputs, part by part, here or on an executor.

Each part is always collected by itself and merged in order, so the answer does not depend on
where or when it was read.
"""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, Union

from .. import Error, Message, limits
from .._limits import current_limits
from ..readers._meter import Meter
from ..readers._parts import PATHS, Origins, Part, parts_of
from ..readers._reader import Reader
from ..readers._tally import Tally
from ._findings import C, Findings, Gathered
from ._goal import EVERYTHING, Goal

if TYPE_CHECKING:  # slow to import
    from concurrent.futures import Executor, Future


class SideError(Error):
    """Trouble with one of the two inputs."""

    def __init__(self, is_before: bool, reason: str) -> None:
        super().__init__(is_before, reason)
        self.is_before, self.reason = is_before, reason

    def __str__(self) -> str:
        return f"{'before' if self.is_before else 'after'}: {self.reason}"


class Request(NamedTuple):
    """Inputs with the options that the commands have for reading them."""

    origins: Origins
    type: type[Message] | None = None
    format: str | None = None
    salvage: bool = False
    meter: Meter | None = None


Source = Union[Origins, Request]


_Outcome = tuple[Tally, Findings[Any]]


class _Job(NamedTuple):
    """All that it takes to read a part, besides the part."""

    how: Request
    step: int | None
    tag: str | None
    goal: Goal
    make: Callable[[], Any]

    def start(self) -> tuple[Reader, Findings[Any]]:
        reader = Reader(
            type=self.how.type,
            format=self.how.format,
            step=self.step,
            tag=self.tag,
            salvage=self.how.salvage,
            wanted=self.goal.wanted(),
            meter=self.how.meter,
        )
        return reader, Findings(self.goal, self.step, self.make)

    def read(self, part: Part) -> _Outcome:
        reader, findings = self.start()
        findings.read(reader.read(part))
        return reader.tally, findings


def gather(
    source: Source,
    step: int | None,
    tag: str | None,
    goal: Goal,
    make: Callable[[], C],
    executor: Executor | None = None,
) -> Gathered[C]:
    """The collectors that `make` returns must pickle and merge."""
    job = _Job(_as_request(source), step, tag, goal, make)
    reader, findings = job.start()
    parts = parts_of(job.how.origins, reader.tally)
    outcomes = _on_executor(job, parts, executor) if executor else map(job.read, parts)
    for tally, found in outcomes:
        reader.tally.merge(tally)
        findings.merge(found)
    return _concluded(reader, findings)


def gather_in_turn(
    source: Source, step: int | None, tag: str | None, goal: Goal, make: Callable[[], C]
) -> Gathered[C]:
    """For a collector that writes as it goes, and so must see every trace itself."""
    job = _Job(_as_request(source), step, tag, goal, make)
    reader, findings = job.start()
    for part in parts_of(job.how.origins, reader.tally):
        findings.read(reader.read(part))
    return _concluded(reader, findings)


def gather_sides(
    sources: Iterable[Source],
    step: int | None,
    tag: str | None,
    make: Callable[[], C],
    executor: Executor | None,
) -> list[Gathered[C]]:
    """Read all there is in the inputs of a comparison. An error says which one it is about."""
    sides: list[Gathered[C]] = []
    for source in sources:
        try:
            sides.append(gather(source, step, tag, EVERYTHING, make, executor))
        except Error as error:
            raise SideError(not sides, str(error)) from error
    return sides


def _as_request(source: Source) -> Request:
    return source if isinstance(source, Request) else Request(source)


def _concluded(reader: Reader, findings: Findings[C]) -> Gathered[C]:
    reader.finish()
    findings.end_run()
    if findings.best is None:
        raise reader.failure(findings.why_none())
    findings.best.format = reader.tally.format
    findings.best.notes = [*reader.notes, *findings.notes()]
    return findings.best


def _on_executor(job: _Job, parts: list[Part], executor: Executor) -> Iterator[_Outcome]:
    """Streams cannot travel, and messages take longer to send than to read."""
    remote = job._replace(how=job.how._replace(origins=(), meter=None))
    futures: deque[Future[_Outcome] | None] = deque()
    try:
        for part in parts:
            if (portable := _portable(part)) is None:
                futures.append(None)
                continue
            # Dask shares the result of equal calls, but a merge takes its result over.
            unique = os.urandom(8)
            call = partial(_read_elsewhere, remote, portable, current_limits()._asdict(), unique)
            futures.append(executor.submit(call))
        for part in parts:
            future = futures.popleft()
            yield job.read(part) if future is None else future.result()
    finally:
        for future in filter(None, futures):
            future.cancel()


def _portable(part: Part) -> Part | None:
    if isinstance(part.origin, PATHS):
        # /dev/stdin and /dev/fd/63 mean something else in another process.
        path = os.path.realpath(part.origin)
        return part._replace(origin=path) if os.path.isfile(path) else None
    return part if isinstance(part.origin, (bytes, bytearray)) else None


def _read_elsewhere(job: _Job, part: Part, in_force: dict[str, Any], _: bytes) -> _Outcome:
    with limits(**in_force):
        return job.read(part)
