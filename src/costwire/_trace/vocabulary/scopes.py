"""An op in its user's terms: its family, scope, layer and pass, and the line that made it.

JAX wraps scopes in its transformations, as in `jit(step)/transpose(jvp(net))/dense/dot_general`.
TensorFlow puts a gradient's ops under `gradient_tape/` or `gradients/`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache
from itertools import takewhile

from ..ops import Kind, Op
from .activities import Activity
from .ops import activity_of, registered_types

FORWARD, BACKWARD, RECOMPUTE, OTHER = "forward", "backward", "recompute", "other"
DEEPEST_SCOPE = 64

# The scopes that the frameworks add for a call, a loop, a branch, a replica or a rewritten op.
CONTROL_WORD = re.compile(
    r"while(?:_[0-9]+)?|scan|cond(?:_[0-9]+)?|branch_[0-9]+_fun|(?:closed|core)_call|shard_map"
    r"|checkpoint|remat2?|rematted_computation|custom_(?:jvp|vjp)_call(?:_jaxpr)?|custom_lin"
    r"|(?:Stateful)?PartitionedCall(?:_[0-9]+)?|replica_[0-9]+"
    r"|ArithmeticOptimizer|ConstantFolding"
    r"|control_[0-9]+"  # what redaction makes of any of those
)
GRADIENTS = re.compile(r"(?<![^/])gradient(?:_tape|s)(?:_[0-9]+)?/")
BACKWARD_SIGN = re.compile(rf"transpose\(|{GRADIENTS.pattern}")
SCAN_STACKS = "/dynamic_update_slice"  # the op with which `scan` stacks each iteration's value
OPTIMIZER = re.compile(
    r"(?<![^/])(?i:(?:adam(?:w|ax)?|nadam|ada(?:grad|delta|factor)|rms_?prop|sgd|momentum|ftrl|lamb"
    r"|lion|gradientdescent|(?:loss_scale_)?optimizer)(?:_[0-9]+)?)(?![^/])"
)

# Older versions of JAX end a name with the op's parameters, as in `dot_general[precision=None]`.
_PARAMETERS = re.compile(r"\[\s*[a-z_]{1,60}=")
_LONGEST_NAME = 2000  # characters. The rest of a longer name is ignored
_OUTER_WRAPPER = re.compile(r"(?:p?jit|pmap)\(.*\)|(?:\w+\()+\)+")  # such as `jit(step)`
_TRANSFORMED = re.compile(r"((?:[a-z_]+\()+)(.*?)\)*", re.DOTALL)
_COMPILED = re.compile(r"(?<![^(])(?:p?jit|pmap)\(")
JAX_SIGN = re.compile(r"(?<![^/(])(?:p?jit|[pv]map|jvp|transpose)\(")
# An inlined function's ops repeat their whole scope after this.
_INLINED = re.compile(r"(?s).*/(?:body|cond|then|else)/_[0-9]+/")
# TensorFlow gives some ops these names, which are not the names of their types.
_UNTYPED_OPS = ("convolution", "matmul", "mul", "sub", "truediv", "pow", "strided_slice", "concat")
_UPDATES = ("Apply", "ResourceApply", "SparseApply", "ResourceSparseApply", "_MklApply", "Assign")
NUMBERING = re.compile(r"(?:[._](?:[0-9]{1,20}|clone|remat[0-9]?|sunk|kd)){1,12}\Z")
_INDEX = re.compile(r"\[[0-9]{1,20}\]|(?:(?<!/)_|(?<=[A-Za-z]{2}))[0-9]{1,20}(?=/)")
_SAYS_NOTHING = re.compile(  # `n1` is what redaction makes of a name
    r"(?:(?:loop|input|output|custom|ynn|xnn|n[0-9]+)[ _])?fusion(?:_simt)?"
    r"|custom-call(?:\.n[0-9]+)?"
)
_LIBRARY = re.compile(r"[/\\](?:(?:site|dist)-packages|lib[/\\]python3[.\w]*|bin)[/\\]|^<frozen")
_MAKES_EVERY_OP = "tensorflow/python/framework/ops.py:"


def made_from_name(recorded: str) -> str:
    """The scoped name of the framework's op. XLA joins the names of merged ops with ";"."""
    name = recorded.partition(";")[0]
    return _PARAMETERS.split(name, maxsplit=1)[0] if name.endswith("]") else name


def scopes(name: str) -> list[str]:
    return name.split("/", DEEPEST_SCOPE)[:-1]


def scope_of(name: str, depth: int) -> str:
    """The first `depth` scopes of a name, or more if those are all wrappers like `jit(step)`."""
    if "(" in name:
        depth = max(depth, len(list(takewhile(_OUTER_WRAPPER.fullmatch, scopes(name)))) + 1)
    return "/".join(name.split("/", min(depth, DEEPEST_SCOPE))[:-1])


def family_of(op: Op) -> str:
    """The name without its numbers: `dense_1/Mul_2` gives `dense/Mul`."""
    name = op.program_and_name[1] if op.program_and_name else op.name
    return _INDEX.sub("", NUMBERING.sub("", name)) or name


def says_nothing(type_or_family: str) -> bool:
    """Tell whether this is a name like `fusion`, which XLA gives to ops that can do anything."""
    return bool(_SAYS_NOTHING.fullmatch(type_or_family))


def layer_of(op: Op, depth: int | None = None) -> str:
    """The scope as the user wrote it, which is the same in every pass. It can be empty."""
    scope = _framework_name(op)[:_LONGEST_NAME].rpartition("/")[0]
    return "/".join(_layer(scope)[:depth])


def pass_of(op: Op) -> str:
    name = _framework_name(op)
    if "rematted_computation" in name or ".remat" in op.name:
        return RECOMPUTE
    if JAX_SIGN.search(name):
        if "transpose(" in name:
            return BACKWARD
        return FORWARD if "jvp(" in name else OTHER  # JAX marks only what it differentiates
    op_type = op.type or ""
    if GRADIENTS.search(name) or "Grad" in op_type.removesuffix("GradientDescent"):
        return BACKWARD
    if not name or name == op_type:  # an eager op can be of either pass
        return BACKWARD if "Backprop" in op_type else OTHER
    works = op.kind is not Kind.RUNTIME and activity_of(name, op_type, Kind.CPU) is Activity.COMPUTE
    is_update = op_type.startswith(_UPDATES) or OPTIMIZER.search(name)
    return FORWARD if works and op.kind is not Kind.COPY and not is_update else OTHER


def users_line(stack: Iterable[str]) -> str | None:
    """The innermost "path:line" that is not in a library. `stack` starts with the innermost."""
    innermost = None
    for frame in stack:
        if not _LIBRARY.search(frame):
            return frame
        innermost = innermost or frame
    return None if _MAKES_EVERY_OP in (innermost or "") else innermost


def _framework_name(op: Op) -> str:
    """The op's scoped name in the user's program, or "" if that is not recorded."""
    is_compiled = op.program_and_name or (op.type or "")[:1].islower()  # as XLA's types are
    is_framework_op = not is_compiled and op.kernel != op.name
    return op.made_from or (op.name if is_framework_op else "")


@lru_cache(maxsize=4096)
def _layer(scope: str) -> tuple[str, ...]:
    parts = _jax_scopes(scope) if JAX_SIGN.search(scope) else _tensorflow_scopes(scope)
    return tuple(
        part
        for outer, part in zip(["", *parts], parts)
        if part
        and "->" not in part  # the equation of an `einsum`
        and not CONTROL_WORD.fullmatch(part)
        and (outer, part) != ("while", "body")
    )


def _jax_scopes(scope: str) -> list[str]:
    parts: list[str] = []
    backward_from = None
    for part in scope.split("/"):
        found = _TRANSFORMED.fullmatch(part)
        wrappers, name = found.groups() if found else ("", part.rstrip(")"))
        if "transpose(" in wrappers and backward_from is None:
            backward_from = len(parts)
        elif "jvp(" in wrappers and backward_from is not None:
            del parts[backward_from:]  # `checkpoint` and `custom_vjp` repeat the forward scope
        parts.append("" if _COMPILED.search(wrappers) else name)
    return parts


def _tensorflow_scopes(scope: str) -> list[str]:
    found = _INLINED.match(f"{scope}/")
    forward_scope = GRADIENTS.split(f"{scope}/"[found.end() if found else 0 :])[-1]
    return list(takewhile(lambda part: not is_an_op(part), forward_scope.split("/")[:-1]))


@lru_cache(maxsize=4096)
def is_an_op(scope: str) -> bool:
    """Tell whether a scope is named after an op, as those of its gradient and its helpers are."""
    name = NUMBERING.sub("", scope)
    # `Conv` is a type too, but far more often the name of a layer.
    is_type = name != "Conv" and name in registered_types() and not CONTROL_WORD.fullmatch(name)
    return is_type or name in _UNTYPED_OPS or name.endswith("_grad")
