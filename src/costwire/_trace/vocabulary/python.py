"""The names of Python frames, and the files of well-known libraries.

The tracer names a function `$train.py:12 load_batch`, and a built-in one `$time sleep`. It records
a file's name without its folder, so only the name can show that a file is a library's.
"""

from __future__ import annotations

import re

from ..ops import Op
from .activities import GARBAGE_COLLECTION

PREFIX = "$"
FUNCTION = re.compile(r"\$([^:]+:[0-9]+) (.+)", re.DOTALL)
_WITH_FOLDER = re.compile(r"\$.*[/\\]([^/\\:]+:[0-9]+ [^/\\]+)")

# Calls that fetch the next item from an iterator, a queue or a future.
FETCHES = re.compile(
    r"\$(?:builtins next|[^:]+:[0-9]+ __next__|queues?\.py:[0-9]+ get"
    r"|_base\.py:[0-9]+ result(?:_iterator)?|pool\.py:[0-9]+ (?:next|get))$"
)
CONTEXT_MANAGERS = "contextlib.py"
_BUILT_IN_WAIT = (
    r"(?:<unknown>|_thread|_queue|_socket|select) (?:get|poll|select|_accept|recv(?:_into|from)?)"
)
# Calls that wait on a socket, an event loop, a pipe or a condition.
AWAITS_WORK = re.compile(
    rf"\$(?:{_BUILT_IN_WAIT}|builtins input|(?:socket|ssl|selectors|connection|poll|threading)"
    r"\.py:[0-9]+ (?:accept|readinto|recv(?:_bytes)?|select|poll|wait(?:_for)?))$"
)
FUTURE = "result"  # the function that waits for a future
WAIT = "wait"  # the one that waits for a condition or an event
_HANDS_ON = re.compile(r"\$queues?\.py:[0-9]+ put$")
# A server's thread that only takes connections waits in these.
LISTENS = re.compile(r"\$(?:socket\.py:[0-9]+ accept|socketserver\.py:[0-9]+ serve_forever)$")
# Calls that wait for another thread or process.
BLOCKS = re.compile(
    rf"\$(?:{_BUILT_IN_WAIT}|(?:<unknown>|_thread) acquire(?:_lock)?|posix waitpid"
    r"|threading\.py:[0-9]+ (?:wait|join)|queue\.py:[0-9]+ get"
    r"|(?:poll|selectors|connection)\.py:[0-9]+ (?:poll|select|_recv))$"
)
SLEEP = "$time sleep"
# Python's own code. Any other built-in function may let go of the interpreter.
INTERPRETED = re.compile(rf"\$builtins |\$[^:]+:[0-9]+ |{GARBAGE_COLLECTION}$")
COLLECTOR_HOOK = re.compile(r"\$[^:]+:[0-9]+ _xla_gc_callback$")
# Built-in functions and the runtime's events. Any other name can be the user's annotation.
NO_ANNOTATION = re.compile(r"^\$|^TFE_|^convert_to_tensor$|\.|::")
JAX_TRACING = re.compile(r"\$partial_eval\.py:[0-9]+ trace_to_jaxpr(?:_dynamic|_nocache)?$")
PROFILER_EDGE = re.compile(r"\$profiler(?:_v2)?\.py:[0-9]+ (start|stop)(?:_trace)?$")


def _files(names: str) -> frozenset[str]:
    return frozenset(f"{name}.py" for name in names.split())


# These wrap the user's functions as well as a library's.
DECORATORS = _files("functools profiler")
# The tracer misses the ends of some of these, so they seem to last until the profile stops.
THREAD_START = re.compile(
    r"\$(?:thread(?:ing)?\.py:[0-9]+ (?:_bootstrap(?:_inner)?|_worker|run)|sys setprofile)$"
)
IMPORT = re.compile(r"\$<frozen [^:]+:[0-9]+ _find_and_load$")
# These functions only call another function, so they explain nothing.
WRAPPER = re.compile(
    rf"\$(?:functools|profiler|contextlib|traceback_utils?)\.py:|{THREAD_START.pattern}"
    r"|\$<frozen importlib[^:]*:[0-9]+ (?!_find_and_load$)|\$builtins (?:__import__|exec)$"
)

_KERAS = _files(
    """array_data_adapter array_slicing core data_adapter_utils epoch_iterator history numpy
    optree_impl py_dataset_adapter python_utils trainer tree_api"""
)
_GRAIN = _files(
    """base batch data_loader dataset filter flatmap map mix operations prefetch repeat shuffle
    slice source stats transformations"""
)
# Library files that call the user's code. Each maps to the library's files that it also calls.
CALLERS_OF_USER_CODE = {
    **dict.fromkeys(_files("callback_list generator_data_adapter py_dataset_adapter"), _KERAS),
    **dict.fromkeys(_files("filter flatmap map operations source"), _GRAIN),
    **dict.fromkeys(_files("callback debugging"), _files("api core")),
    **dict.fromkeys(_files("fetch"), _files("collate")),
    **dict.fromkeys(
        _files("contextlib from_generator_op interactiveshell script_ops std thread threading"),
        _files(""),
    ),
}

# Whatever a library calls is part of it, so only the files through which programs enter are listed.
_ENTRIES = DECORATORS | _files(
    # The standard library, NumPy and tqdm
    """_base base_events connection contextlib copy gzip pathlib pickle pool queue queues random
    selectors shutil socket ssl subprocess tarfile tempfile thread threading zipfile
    arrayprint arraypad fromnumeric function_base npyio numeric shape_base std """
    # JAX, Flax and Optax
    """api_util array array_constructors array_creation array_methods core debugging
    dispatch lax lax_numpy linear_util partial_eval pjit pxla reductions stages traceback_util
    tree tree_util ufunc_api ufuncs compilation graphlib module scope statelib variablelib """
    # TensorFlow, Keras, PyTorch's loader and IPython
    """dataset_ops iterator_ops ops polymorphic_function profiler_v2 script_ops trace
    callback_list data_adapter_utils epoch_iterator generator_data_adapter py_dataset_adapter
    interactiveshell traceback_utils"""
)
KNOWN_FILES = _ENTRIES.union(
    CALLERS_OF_USER_CODE, *CALLERS_OF_USER_CODE.values(), _files("api dataloader poll socketserver")
)

# A program uses a library if the name of one of its host's events starts with this pattern.
_SIGNS = {
    "jax": r"(?:Pjit|Pmap)Function\(",
    "tensorflow": r"EagerExecute|ExecutorState::Process",
    "keras": r"\$callback_list\.py|one_step_on_data|multi_step_on_iterator|train_function"
    r"|PjitFunction\(multi_step",
    "keras steps": r"PjitFunction\(multi_step",  # `steps_per_execution` is set
    "keras dataset": r"\$py_dataset_adapter\.py",
    "nnx": r"\$graphlib\.py:[0-9]+ _graph_flatten",
    "orbax": r"\$checkpointer\.py:[0-9]+ save",  # the one that does not save asynchronously
    "python tracer": r"\$",
    "torch loader": r"\$dataloader\.py:[0-9]+ _next_data",
}


def is_entry(file: str) -> bool:
    """Tell whether a file is known to be a library's."""
    return file in _ENTRIES or file.startswith("<frozen")


def short_name(frame: Op) -> str:
    if IMPORT.match(frame.name):
        return "import"
    return frame.subject if frame.name.startswith(PREFIX) else frame.name


def needs_counting(frame: Op) -> bool:
    """Tell whether a finding may give a function's number of calls.

    That leaves out the most frequent ones: methods, `builtins` and known libraries.
    """
    if not frame.name.startswith(PREFIX):
        return not NO_ANNOTATION.search(frame.name)
    if not frame.source_file:
        return not frame.name.startswith(("$builtins ", "$<unknown> "))
    is_wait = any(pattern.match(frame.name) for pattern in (FETCHES, AWAITS_WORK, _HANDS_ON))
    return is_wait or not (is_entry(frame.source_file) or frame.subject.startswith("<"))


def libraries_in(event_names: str) -> set[str]:
    """The libraries that a program uses. Each name in `event_names` follows a line break."""
    return {name for name, sign in _SIGNS.items() if re.search(f"\n(?:{sign})", event_names)}


def with_bare_file(event_name: str) -> str:
    """Some versions of the tracer record a function's whole path."""
    found = _WITH_FOLDER.fullmatch(event_name)
    return PREFIX + found[1] if found else event_name


def builtin_name(event_name: str) -> str:
    """Turn `$time sleep` into `time.sleep`."""
    return event_name.removeprefix(PREFIX).removeprefix("<unknown> ").replace(" ", ".")


def is_named(event_name: str, name: str) -> bool:
    """Tell whether the user means this function or annotation by `name`.

    A function also goes by `file.py:12 name`. An annotation may have a number after the name.
    """
    if function := FUNCTION.fullmatch(event_name):
        return name in (function[2], event_name.removeprefix(PREFIX))
    return name in (event_name, event_name.rstrip("0123456789").rstrip(" _"))
