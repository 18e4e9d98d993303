"""Explanations and their advice. Advice is given only if the recording meets its condition.

tests/record/follow_advice.py follows each piece that a CPU can show, and times the result.
"""

from __future__ import annotations

from collections.abc import Mapping, Set
from typing import NamedTuple


class Explanation(NamedTuple):
    """The words of a finding."""

    subject: str
    occurrences: float
    evidence: str
    advice: str = ""
    time: float | None = None  # if it explains only a part of its cause's time


# Advice for each library. The first library that the program uses decides, and `ANY` always fits.
ByLibrary = Mapping[str, str]
ANY = ""

_AUTOTUNE = "num_parallel_calls=tf.data.AUTOTUNE"

# By the job of the stage that holds up the input.
FOR_STAGES = {
    "threaded loader": "Raise num_threads in Grain's ReadOptions.",
    "parallel map": "This stage is tuned already, so cache() its results if they are the same "
    "in every epoch.",
    "file": f"Read several files at once, with interleave(..., {_AUTOTUNE}).",
    "map": f"Pass {_AUTOTUNE} to that map().",
    "generator": "A generator makes one element at a time. Let it yield only indexes or "
    f"paths, and do its work in map(..., {_AUTOTUNE}).",
    "filter": f"A filter runs on one thread. Compute its test in map(..., {_AUTOTUNE}), and "
    "filter on the result.",
    "service": "Add workers to the tf.data service, and profile one of them.",
}
RAISE_PARALLELISM = "This stage has a fixed num_parallel_calls. Raise it, or pass tf.data.AUTOTUNE."
RECORD_STAGES = (
    "Record several steps: a stage's call is in the profile only if it starts and ends there."
)
KEEP_ITERATOR = "Make the iterator once, on a dataset that ends with repeat(), and keep using it."
_PASS_WORKERS = "more workers, as in super().__init__(workers=4)."
KERAS_GENERATOR = f"If that generator is a PyDataset, give it {_PASS_WORKERS}"
MORE_WORKERS = {
    "keras dataset": f"Give the PyDataset {_PASS_WORKERS}",
    "torch loader": "Raise the DataLoader's num_workers.",
}
MORE_LOADERS = "The loader has its own thread but cannot keep up. Run several loaders at once."
LOAD_AHEAD = "Load the next batches in background threads, and take them from a queue."

WARM_UP = "To judge the steps that follow, run one step before the profile starts."
RECOMPILE = {
    "jax": "Give it the same shapes and static arguments in every call, by padding if need be. "
    "Apply jax.jit once, outside the loop.",
    "tensorflow": "Give it the same shapes in every call, by padding if need be, and pass tensors "
    "in place of Python numbers. Apply tf.function once, outside the loop.",
    ANY: "Keep the shapes and constants the same in every step, by padding if need be.",
}

COMPILE_THE_STEP = {
    "jax": "Put the whole step into one function, and compile that with jax.jit.",
    "tensorflow": "Put the whole step into one function, and compile that with tf.function.",
}
FUSE_OPS = "Let XLA fuse the ops, by passing jit_compile=True."
LARGER_BATCH = "Use a larger batch, so that each op does more."
FEWER_CALLS = {
    "nnx": "nnx.jit walks the model in each call. Use nnx.split once, and then jax.jit.",
    "keras": "Do more in each call: use a larger batch, or pass steps_per_execution to compile().",
    "jax": "Do more in each call: use a larger batch, or run several steps with jax.lax.scan.",
    ANY: "Use a larger batch, so that each call does more.",
}

OVERLAP_PYTHON = (
    "Do that work in a background thread, unless it passes one step's result on to the next."
)
LESS_OFTEN = "The steps stop for that, so do it less often."
CALL_BACK_LESS = "The step stops for each callback. Call back only in some steps."
READ_BACK_LESS = (
    "Keep results on the device and read them only every few hundred steps, so that the host can "
    "run ahead."
)
MOVE_OP = "Place that op on the accelerator, or move it into the input pipeline."
ANNOTATE = {
    "jax": 'Record again with `with jax.profiler.TraceAnnotation("name"):` around each part.',
    "tensorflow": 'Record again with `with tf.profiler.experimental.Trace("name"):` around each '
    "part of the loop.",
}
BALANCE = "Give every device the same amount of work, and feed them all equally fast."

OVERLAP_COLLECTIVES = (
    "Exchange less for each example: use a larger batch on each device, or accumulate gradients."
)
FEED_EARLY = {
    "jax": "Send the next batch with jax.device_put from a background thread, in a small dtype "
    "such as uint8.",
    "tensorflow": "End the pipeline with tf.data.experimental.prefetch_to_device, and send the "
    "batch in a small dtype such as uint8.",
    ANY: "Send the next batch while this one computes, in a small dtype such as uint8.",
}
KEEP_ON_DEVICE = "Put that data where it is used once, before the loop, and keep it there."

USE_16_BITS = {
    "keras": 'Compute in 16 bits, with keras.mixed_precision.set_global_policy("mixed_float16").',
    ANY: "Cast the inputs of those ops to a 16-bit type.",
}
USE_32_BITS = "This CPU converts 16-bit numbers in order to compute with them. Use float32 here."
# By what the ops are spent on.
FOR_OVERHEADS: Mapping[str, ByLibrary] = {
    "casts": {ANY: "Store those tensors in the dtype in which they are used."},
    "copies": {
        "keras": "",
        "jax": "Let the function reuse its arguments' memory, with donate_argnums.",
    },
    "transposes": {ANY: "Store those tensors in the order of axes in which they are used."},
    "logging": {ANY: "Log only in some steps, such as every hundredth."},
    "recomputation": {
        "jax": "If memory allows, remove jax.checkpoint (or remat) from some layers.",
        ANY: "If memory allows, recompute less in the backward pass.",
    },
}
STOP_LEAK = (
    "Look for a list, a dict or a metric that keeps a tensor from every step, and keep a Python "
    "number instead."
)


def for_program(texts: ByLibrary, libraries: Set[str]) -> str:
    return next((text for name, text in texts.items() if name == ANY or name in libraries), "")
