"""The time of each cause, and the evidence for findings, summed over all traces."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..._notes import Note
from ..._trace.model import Step, Trace
from ..._trace.vocabulary import StagePath, stage_path
from .._common.totals import MOST_SAMPLED
from .._roofline.collectives import CollectiveTimes
from .frames import Culprit
from .leaks import Leaks
from .slow_steps import LongStep, SlowStep, longest, slow_steps
from .split import TraceSplit
from .subjects import Subject
from .workers import MOST_WORKERS, Cause

_MOST_STEPS_NAMED = 100

_LACKS_WORK = Note(
    "The model's ops or kernels are not recorded, so compute cannot be told from idle time. A GPU "
    "needs CUPTI and device_tracer_level=1. On a CPU, TensorFlow leaves out cheap ops by default."
)
_TOO_MANY_WORKERS = Note(f"The breakdown is the mean of only {MOST_WORKERS} devices.")


class StepTimes(NamedTuple):
    step: Step
    times: Sequence[int]  # in the order of `Cause`
    with_gap: Sequence[int]  # the same, from the end of the step before


class Compiles:
    """When one function was traced or compiled."""

    def __init__(self) -> None:
        self.count = 0
        self.steps: set[int] = set()  # the numbers of the first few
        self.after_warm_up = 0  # a part of the count
        self.is_first_call = True  # only once, when it had not been called before

    @property
    def is_warm_up(self) -> bool:
        return not self.after_warm_up

    def add(
        self, count: int, steps: Iterable[int], after_warm_up: int, is_first_call: bool
    ) -> None:
        self.is_first_call &= is_first_call and not self.count
        self.after_warm_up += after_warm_up
        self.count += count
        if len(self.steps) < _MOST_STEPS_NAMED:
            self.steps.update(steps)


class CauseTotals:
    """A collector. A time is the mean over the workers, and a count is the highest."""

    def __init__(self) -> None:
        self.steps = 0
        self.in_steps: Counter[Cause] = Counter()
        self.outside_steps: Counter[Cause] = Counter()  # before, between and after them
        self.before_steps: Counter[Cause] = Counter()
        self.after_steps: Counter[Cause] = Counter()
        self.between_steps: Counter[Cause] = Counter()  # only if that time is long
        self.warm_up = 0.0  # the time that went to compiling for it
        self.first_steps: list[StepTimes] = []
        self.long_steps: list[LongStep] = []  # the longest first
        self.libraries: set[str] = set()
        self.lacks_work = self.has_accelerators = self.has_python_functions = False
        self.has_too_many_workers = False
        self.lacks_events = False  # a trace that lost events is not judged
        self.read_backs = self.steps_with_read_backs = 0
        self.call_overhead = 0.0  # the rest of dispatch comes with each op

        self.subject_times: defaultdict[Subject, float] = defaultdict(float)
        self.subject_counts: defaultdict[Subject, float] = defaultdict(float)
        self.worker_times: defaultdict[tuple[str, Cause], float] = defaultdict(float)  # no means
        self.stage_times: defaultdict[StagePath, float] = defaultdict(float)
        self.phase_times: defaultdict[str, float] = defaultdict(float)
        self.phase_calls: defaultdict[str, float] = defaultdict(float)
        self.culprits: dict[Subject, Culprit] = {}
        self.fixed_stages: set[StagePath] = set()  # their parallelism is not tuned
        self.devices: set[str] = set()  # the workers, unless those are hosts
        self.workers = 1
        self.compiles: defaultdict[str, Compiles] = defaultdict(Compiles)
        self.leaks = Leaks()
        self.collectives = CollectiveTimes(finds_exposed=False)

    def add(self, trace: Trace) -> None:
        self.lacks_events |= trace.lacks_events
        if not trace.has_start_times or trace.lacks_events:
            return
        split = TraceSplit(trace)
        split.add_to(self)
        self.leaks.add(trace)
        if split.has_collectives:
            self.collectives.add(trace)
        self.steps += len(trace.steps)
        self.libraries |= trace.libraries
        self.lacks_work |= split.lacks_work
        self.has_accelerators |= split.has_accelerators
        self.has_too_many_workers |= split.has_too_many_workers
        self.has_python_functions |= any(op.subject and op.source_line for op in trace.ops)
        self.fixed_stages.update(
            stage_path(op.subject) for op in trace.ops if op.has_fixed_parallelism
        )
        self.devices.update(worker.device for worker in split.workers if worker.is_a_device)
        self.workers = max(self.workers, len(split.workers))

    def add_steps(self, steps: Iterable[Step], *times: Iterable[Sequence[int]]) -> None:
        self.first_steps += map(StepTimes, steps, *times)

    def merge(self, other: CauseTotals) -> None:
        self.steps += other.steps
        self.in_steps.update(other.in_steps)
        self.outside_steps.update(other.outside_steps)
        self.before_steps.update(other.before_steps)
        self.after_steps.update(other.after_steps)
        self.between_steps.update(other.between_steps)
        self.warm_up += other.warm_up
        self.long_steps = longest([*self.long_steps, *other.long_steps])
        self.libraries |= other.libraries
        self.fixed_stages |= other.fixed_stages
        self.culprits = other.culprits | self.culprits
        self.first_steps += other.first_steps[: MOST_SAMPLED - len(self.first_steps)]
        self.lacks_work |= other.lacks_work
        self.lacks_events |= other.lacks_events
        self.has_accelerators |= other.has_accelerators
        self.has_python_functions |= other.has_python_functions
        self.has_too_many_workers |= other.has_too_many_workers
        self.devices |= other.devices
        self.workers = max(self.workers, other.workers)
        self.call_overhead += other.call_overhead
        self.read_backs += other.read_backs
        self.steps_with_read_backs += other.steps_with_read_backs
        for name, theirs in vars(other).items():
            if isinstance(theirs, defaultdict) and theirs.default_factory is float:
                for key, value in theirs.items():
                    vars(self)[name][key] += value
        for function, own in other.compiles.items():
            self.compiles[function].add(own.count, own.steps, own.after_warm_up, own.is_first_call)
        self.leaks.merge(other.leaks)
        self.collectives.merge(other.collectives)

    def notes(self) -> Iterator[Note]:
        if self.lacks_work:
            yield _LACKS_WORK
        if self.has_too_many_workers:
            yield _TOO_MANY_WORKERS

    @property
    def in_recording(self) -> Counter[Cause]:
        return self.in_steps + self.outside_steps

    @property
    def whole(self) -> int:
        return sum(self.in_recording.values())

    def time_of(self, cause: Cause) -> int:
        return self.in_recording[cause]

    def times_by_worker(self, cause: Cause) -> dict[str, float]:
        return {
            worker: self.worker_times.get((worker, cause), 0) for worker, _ in self.worker_times
        }

    def slow_steps(self) -> tuple[SlowStep, ...]:
        return slow_steps(self.long_steps, [step.with_gap for step in self.first_steps])

    def subjects(self, cause: Cause) -> list[Subject]:
        """The costliest comes first."""
        own = [subject for subject in self.subject_times if subject.cause is cause]
        return sorted(own, key=lambda subject: (-round(self.subject_times[subject]), subject.name))
