"""The pass that finds the XLA op of each kernel in a command buffer, JAX's default on NVIDIA GPUs.

Such a kernel's event names only the buffer. Its own name does not tell either: a library's kernel
has the library's name, and equal fusions share the kernel of the first. But the kernels run in the
order of the program's schedule, so a launch is matched against that. Only a sole match counts.
"""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from copy import copy
from itertools import groupby, islice, takewhile
from typing import NamedTuple

from .... import DecodeError, iter_decode
from ...columns import equal_stretches, kept_where
from ...events import EventType, Program, Role
from ...model import Trace
from ...vocabulary.profiles import COMMAND_BUFFER, MEMSET

_WITHOUT_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "async-done"}
_GENERATED = {"fusion", "copy", "async-start"}  # XLA gives each of these one kernel, or one copy
_LIBRARY = "custom-call"
_MOST_TRIES = 200  # for each kernel and instruction. A limit keeps the time linear

_Kernels = tuple[EventType, ...]  # those of one launch, in order


class _Scheduled(NamedTuple):
    """An instruction in a program's schedule."""

    name: str
    kernel: str  # as XLA would name it
    opcode: str


def name_kernels_in_command_buffers(trace: Trace) -> None:
    """Reads: `starts`, the stat `correlation_id`, the HLO. Writes: the kernels' `types`."""
    types, starts = trace.events.types, trace.events.starts
    launches: defaultdict[tuple[str, int], array[int]] = defaultdict(lambda: array("I"))
    for section in trace.sections_with(Role.OP):
        if not (ids := section.stats.get("correlation_id")):
            continue
        its_types = section.types
        if buffered := {t for t in set(its_types) if COMMAND_BUFFER in t.stats.get("hlo_op", "")}:
            flags = bytes(map(buffered.__contains__, its_types))
            rows, ids = kept_where(array("I", section.rows), flags), kept_where(ids, flags)
            for part in equal_stretches(ids):
                launches[section.thread.device, ids[part.start]] += rows[part]
    matchers: dict[Program | None, _ScheduleMatcher] = {}
    for unsorted in launches.values():
        kernels = sorted(unsorted, key=starts.__getitem__)
        launch = tuple([types[event] for event in kernels])
        if (program := launch[0].program) not in matchers:
            hlo = trace.programs.hlo_of(program) if program else None
            matchers[program] = _ScheduleMatcher(_schedule(hlo))
        for event, named in zip(kernels, matchers[program].named(launch)):
            types[event] = named


def _schedule(hlo: bytes | None) -> list[_Scheduled]:
    """The instructions that start kernels, in order. An empty one ends each computation."""
    found: list[_Scheduled] = []
    with suppress(DecodeError, KeyError):  # naming the ops reports a corrupt program
        _add_schedule(hlo or b"", found)
    return found


def _add_schedule(hlo: bytes, found: list[_Scheduled]) -> None:
    from ....protos._hlo import HloProto  # declaring XLA's messages is slow, and often not needed
    from ...hlo.instructions import as_kernel_name

    schedule = next(iter_decode(HloProto, hlo, "hlo_module.schedule"), None)
    if schedule is None:
        return
    only = ("id", "instructions.id", "instructions.name", "instructions.opcode")
    for computation in iter_decode(HloProto, hlo, "hlo_module.computations", only=only):
        if order := schedule.sequences.get(computation.id):
            by_id = {each.id: each for each in computation.instructions}
            found += [
                _Scheduled(each.name, as_kernel_name(each.name), each.opcode)
                for each in map(by_id.__getitem__, order.instruction_ids)
                if each.opcode not in _WITHOUT_KERNEL
            ]
            found.append(_Scheduled("", "", ""))


class _ScheduleMatcher:
    def __init__(self, schedule: list[_Scheduled]) -> None:
        self._schedule, self._tries = schedule, _MOST_TRIES * len(schedule)
        self._generated = {each.kernel for each in schedule}
        self._launches: dict[_Kernels, _Kernels] = {}

    def named(self, launch: _Kernels) -> _Kernels:
        """Return the kernels' types, renamed after their ops if exactly one match is found."""
        if launch not in self._launches:
            self._tries += _MOST_TRIES * len(launch)
            # A memset prepares the kernel after it.
            kernels = [kernel.name for kernel in launch if not _is_memset(kernel)]
            runs = [(kind, list(run)) for kind, run in groupby(kernels, self._is_from_a_library)]
            distinct = set(kernels)
            tries = (self._match(runs, distinct, start) for start in self._starts())
            matches = list(islice(filter(None, tries), 2))
            is_sure = len(matches) == 1 and self._tries > 0
            self._launches[launch] = tuple(_renamed(launch, matches[0])) if is_sure else launch
        return self._launches[launch]

    def _starts(self) -> Iterator[int]:
        return takewhile(lambda _: self._tries > 0, range(len(self._schedule)))

    def _is_from_a_library(self, kernel: str) -> bool:
        return kernel not in self._generated and not kernel.lower().startswith("memcpy")

    def _match(
        self, runs: list[tuple[bool, list[str]]], kernels: set[str], start: int
    ) -> list[str] | None:
        """Name each kernel's op, or return None if the launch cannot begin at `start`.

        A name is empty if several ops could be that kernel's.
        """
        schedule, position, names = self._schedule, start, list[str]()
        for is_from_a_library, run in runs:
            first = position
            while is_from_a_library and schedule[position].opcode == _LIBRARY:
                position += 1
            self._tries -= 1 + position - first
            if calls := [each.name for each in schedule[first:position]]:
                # One call can start several kernels.
                fits = {1: calls * len(run), len(run): calls}
                names += fits.get(len(calls), [""] * len(run))
                continue
            for kernel in run:
                each, position, self._tries = schedule[position], position + 1, self._tries - 1
                may_share = each.opcode in _GENERATED and each.kernel not in kernels
                if not each.name or (each.kernel != kernel and not may_share):
                    return None
                names.append(each.name)
        # Some kernel must be named after its op, or any stretch of the schedule could fit.
        is_anchored = any(each.kernel in kernels for each in schedule[start:position])
        return names if is_anchored else None


def _is_memset(kernel: EventType) -> bool:
    return kernel.name.startswith(MEMSET)


def _renamed(launch: _Kernels, names: Sequence[str]) -> Iterator[EventType]:
    position = 0
    for kernel in launch:
        if (op := kernel.op) and position < len(names) and names[position]:
            kernel = copy(kernel)
            kernel.op = op._replace(name=names[position])
        if not _is_memset(kernel):
            position += 1
        yield kernel
