"""A made-up training step, in no file format: which ops ran, when, and with what tensors."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from hypothesis import strategies as st

from ._messages import UNKNOWN_FIELD

_SCOPES = ("", "dense/", "dense_1/", "encoder/attention/", "gradients/dense/")
_TYPES = ("MatMul", "Conv2D", "BiasAdd", "Relu", "Softmax", "AddN", "ApplyAdam")
_THREADS = 2
_MOSTLY = st.sampled_from([True, True, True, False])
_ADDED_FIELDS = _MOSTLY.flatmap(lambda is_plain: st.just(b"") if is_plain else UNKNOWN_FIELD)


class SampleOp(NamedTuple):
    """One op with one float32 output. Times are microseconds from the start of the step."""

    name: str
    type: str
    inputs: tuple[int, ...]  # indexes of earlier executions
    shape: tuple[int, ...]
    is_on_gpu: bool
    thread: int
    start: int
    launched: int  # when the host had done its part, and a kernel starts
    end: int
    freed: int  # when the last op that reads the output ended, or else the step
    has_buffer: bool = True  # whether step stats say where the output is allocated
    unknown: bytes = b""  # what a newer TensorFlow adds to its record

    @property
    def size(self) -> int:
        return 4 * prod(self.shape)


@st.composite
def steps(draw: st.DrawFn, max_ops: int, may_use_gpu: bool) -> list[SampleOp]:
    """Each op starts after its inputs have ended. A thread, or the GPU, runs one at a time."""
    has_gpu = may_use_gpu and draw(st.booleans())
    step: list[SampleOp] = []
    idle_from = [0] * (_THREADS + 1)  # the last is the GPU
    for index in range(draw(st.integers(1, max_ops))):
        op_type = draw(st.sampled_from(_TYPES))
        name = f"{draw(st.sampled_from(_SCOPES))}{op_type}_{index}"
        inputs = tuple(draw(st.lists(st.integers(0, index - 1), max_size=3))) if index else ()
        shape = tuple(draw(st.lists(st.integers(1, 512), max_size=3)))
        is_on_gpu, thread = has_gpu and draw(st.booleans()), draw(st.integers(0, _THREADS - 1))
        ready = max([idle_from[thread], *(step[i].end for i in inputs)])
        if is_on_gpu:
            ready = max(ready, idle_from[-1])
        start, duration = ready + draw(st.integers(0, 50)), draw(st.integers(1, 5000))
        launched = idle_from[thread] = start + (draw(st.integers(1, 20)) if is_on_gpu else duration)
        end = launched
        if is_on_gpu:
            end = idle_from[-1] = launched + duration
        op = SampleOp(name, op_type, inputs, shape, is_on_gpu, thread, start, launched, end, 0)
        step.append(op._replace(has_buffer=draw(_MOSTLY), unknown=draw(_ADDED_FIELDS)))
    last_read: dict[int, int] = {}
    for op in step:
        last_read.update({i: max(op.end, last_read.get(i, 0)) for i in op.inputs})
    return [op._replace(freed=last_read.get(i, length(step))) for i, op in enumerate(step)]


def length(step: list[SampleOp]) -> int:
    return max(op.end for op in step)
