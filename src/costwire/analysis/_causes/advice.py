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
    path: str = ""
    several: tuple[str, ...] = ()  # as in `Finding`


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
KEEP_ITERATOR = {
    "keras": "Each call of predict(), evaluate() or fit() sets up its input again. For one batch, "
    "call predict_on_batch(), test_on_batch() or train_on_batch().",
    ANY: "Make the iterator once, on a dataset that ends with repeat(), and keep using it.",
}
_PASS_WORKERS = "more workers, as in super().__init__(workers=4)."
KERAS_GENERATOR = f"If that generator is a PyDataset, give it {_PASS_WORKERS}"
MORE_WORKERS = {
    "keras dataset": f"Give the PyDataset {_PASS_WORKERS}",
    "torch loader": "Raise the DataLoader's num_workers.",
}
MORE_LOADERS = "The loader runs in the background but cannot keep up. Run several loaders at once."
LOADER_PROCESSES = f"{MORE_LOADERS} If it is pure Python, they must be processes and not threads."
LARGER_POOL = "The pool cannot keep up. Give it more workers, if the machine has idle cores."
LOAD_AHEAD = "Load the next batches in background threads, and take them from a queue."

WARM_UP = "To judge the steps that follow, run one step before the profile starts."
_EXPLAIN = 'jax.config.update("jax_explain_cache_misses", True)'
SAME_SHAPE = "Give {} the same shape in every call, by padding it to one size or to a few."
SAME_DTYPE = "Give {} the same dtype in every call, by converting it before the call."
SAME_STRUCTURE = "Pass the same structure of arguments in every call."
SAME_PARAMETERS = {
    "jax": "Apply jax.jit once, outside the loop, and pass what changes as an array and not as a "
    f"static argument. {_EXPLAIN} names the cause.",
}
OTHER_RECOMPILES = {"jax": f" For the compiles with equal parameters, see {_EXPLAIN}."}
RECOMPILE = {
    "jax": "Give it the same shapes and static arguments in every call, and apply jax.jit once, "
    f"outside the loop. {_EXPLAIN} names the cause.",
    "tensorflow": "Give it the same shapes in every call, by padding if need be, and pass tensors "
    "in place of Python numbers. Apply tf.function once, outside the loop.",
    ANY: "Keep the shapes and constants the same in every step, by padding if need be.",
}

COMPILE_THE_STEP = {
    "jax": "Put the whole step into one function, and compile that with jax.jit.",
    "tensorflow": "Put the whole step into one function, and compile that with tf.function.",
}
COMPILE_IT = {
    "jax": "Compile {} as a whole, with jax.jit.",
    "tensorflow": "Compile {} as a whole, with tf.function.",
}
FUSE_OPS = "Let XLA fuse the ops, by passing jit_compile=True."
LARGER_BATCH = "Use a larger batch, so that each op does more."
_FEWER_CALLS_IN_LIBRARIES = {
    "nnx": "nnx.jit walks the model in each call. Use nnx.split once, and then jax.jit.",
    "keras steps": "",
    "keras": "Do more in each call: use a larger batch, or pass steps_per_execution to compile().",
}
FEWER_ARGUMENTS = {
    **_FEWER_CALLS_IN_LIBRARIES,
    ANY: "Pass fewer and larger arrays: stack those that have the same shape.",
}
FEWER_CALLS = {
    **_FEWER_CALLS_IN_LIBRARIES,
    "jax": "Do more in each call: use a larger batch, or run several steps with jax.lax.scan.",
    ANY: "Use a larger batch, so that each call does more.",
}

OVERLAP_PYTHON = (
    "Do that work in a background thread, or in a process if it is pure Python, unless the next "
    "step needs its result."
)
LESS_OFTEN = "The steps stop for that, so do it less often."
SAVE_ASYNCHRONOUSLY = (
    "Save asynchronously, with orbax's AsyncCheckpointer or enable_async_checkpointing=True."
)
SHORTER_LOCK = "If the two share a lock, do the slow part of {} outside that lock."
OTHER_PROCESS = "Move {} into another process, as only one thread can run Python at a time."
COLLECT_LESS = (
    "Call gc.freeze() after set-up and gc.set_threshold(100_000), or turn the collector off "
    "during the loop with gc.disable()."
)
COLLECT_LESS_OFTEN = "Call gc.collect() less often."
CALL_BACK_LESS = "The step stops for each callback. Call back only in some steps."
READ_BACK_LESS = (
    "Keep results on the device and read them only every few hundred steps, so that the host can "
    "run ahead."
)
MOVE_OP = "Place that op on the accelerator, or move it into the input pipeline."
_ANNOTATIONS = {
    "jax": 'put `with jax.profiler.TraceAnnotation("name"):` around each part of the loop',
    "tensorflow": 'put `with tf.profiler.experimental.Trace("name"):` around each part of the loop',
}
ANNOTATE = {library: f"Record again, and {how}." for library, how in _ANNOTATIONS.items()}
_TRACE_PYTHON = "Record again with python_tracer_level=1 in the profiler's options"
TRACE_PYTHON = {
    "keras": f"{_TRACE_PYTHON}, which names callbacks and other Python code.",
    **{library: f"{_TRACE_PYTHON}, or {how}." for library, how in _ANNOTATIONS.items()},
}
BALANCE = "Give every device the same amount of work, and feed them all equally fast."
PROFILE_PEERS = "Profile the other processes too, and give costwire all their files."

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
    "keras": 'Compute in 16 bits, with keras.mixed_precision.set_global_policy("mixed_{}").',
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
RUN_APART = "If the steps must be quick, do not run that work beside them."
STOP_LEAK = (
    "Look for a list, a dict or a metric that keeps a tensor from every step, and keep a Python "
    "number instead."
)


def for_program(texts: ByLibrary, libraries: Set[str]) -> str:
    return next((text for name, text in texts.items() if name == ANY or name in libraries), "")
