"""What findings say of compiled functions: where each is called, and with which parameters."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Iterable

from ..._trace.call_tree import Frame, FrameKind
from ..._trace.events import UNCOUNTED
from ..._trace.intervals import TimeSet
from ..._trace.model import Trace
from ..._trace.ops import Op, Parameters
from ..._trace.vocabulary.activities import COMPILING, WORK
from ..._trace.vocabulary.ops import is_a_keras_loop
from .frames import heaviest_frames, path_of
from .workers import Host


class CompiledCalls:
    """A collector. Its tables are by the name of the function, and the first trace fills them."""

    def __init__(self) -> None:
        self.paths: dict[str, str] = {}
        self.versions: dict[str, list[Parameters]] = {}  # one for each program compiled from it
        # When one step is chosen: the compute during it that other steps or threads asked for.
        self.foreign_work: defaultdict[str, float] = defaultdict(float)
        self.keras_loops = 0  # calls of `predict` and the like
        self.may_wait_for_requests = False  # several threads call, and nothing shows their code
        self._functions_of_programs: dict[str, str] = {}

    def add(self, host: Host, steps: TimeSet, compiled: Container[str]) -> None:
        """All hosts run the same program, so one stands for all."""
        trace, frames = host.trace, [frame for tree in host.trees for frame in tree.frames]
        for function, programs in trace.main_functions.items():
            self._functions_of_programs.update(dict.fromkeys(programs, function))
        if len(trace.main_functions) == 1:  # TensorFlow's ops belong to no program
            self._functions_of_programs[""] = next(iter(trace.main_functions))

        def is_wanted(frame: Frame) -> bool:
            is_main_or_compiled_here = frame.is_loop or frame.name in compiled
            if frame.kind is not FrameKind.COMPILED or not is_main_or_compiled_here:
                return False
            return not trace.other_steps or bool(steps.count_of(frame.spans))

        for name, frame in heaviest_frames(host.trees, is_wanted, host.times(*COMPILING)).items():
            self.paths.setdefault(name, path_of(frame))
        if "keras" in trace.libraries:
            self.keras_loops += sum(len(f.spans.starts) for f in frames if is_a_keras_loop(f.op))
        shows_code = any(frame.is_users for frame in frames)
        self.may_wait_for_requests |= host.serves_requests and not shows_code
        if trace.other_steps:
            self._add_foreign_work(trace, steps)

    def read_versions(self, trace: Trace, functions: Iterable[str]) -> None:
        """This decodes HLO, so ask only for the functions that a finding may be about."""
        if trace.read_parameters:
            for name in set(functions) - self.versions.keys():
                self.versions[name] = trace.read_parameters(name)

    def merge(self, other: CompiledCalls) -> None:
        self.paths = other.paths | self.paths
        self.versions = other.versions | self.versions
        for name, time in other.foreign_work.items():
            self.foreign_work[name] += time
        self.keras_loops += other.keras_loops
        self.may_wait_for_requests |= other.may_wait_for_requests
        self._functions_of_programs |= other._functions_of_programs

    def path_to(self, op: Op | None) -> str:
        """The chain of calls that ran an op."""
        program = op.program_and_name[0] if op and op.program_and_name else ""
        return self.paths.get(self._functions_of_programs.get(program, ""), "")

    def _add_foreign_work(self, trace: Trace, steps: TimeSet) -> None:
        events, (first, last) = trace.events, steps.hull()
        counted, by_function = list[int](), defaultdict[str, list[int]](list)
        for event in trace.events_doing(*WORK):
            if events.steps[event] != UNCOUNTED:
                counted.append(event)
            elif events.starts[event] < last and first < events.end(event):
                op = trace.op_of(event)
                program = op.program_and_name[0] if op.program_and_name else op.name
                by_function[self._functions_of_programs.get(program, program)].append(event)
        left = steps - TimeSet.of(events.spans(counted))
        for name, found in by_function.items():
            self.foreign_work[name] += (left & TimeSet.of(events.spans(found))).length
