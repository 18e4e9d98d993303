"""The words that TensorFlow, XLA and Grain choose, and that a redacted copy may therefore keep."""

from __future__ import annotations

import re

from .._trace.hlo.work import FLOPS
from .._trace.vocabulary.ops import registered_types
from .._trace.work.tensorflow import has_formula

_OP_TYPES = registered_types()
_COPY = re.compile(r"(?i:mem(?:cpy|set)(?:[dhap](?:to|2)[dhap])?)|RecvTensor")

# The words of the opcodes that have no formula, and of the profiler's and Grain's categories.
_OTHER_CATEGORY_WORDS = """
    after all async atan barrier base batch bit call cholesky collective conditional custom data
    dependency dilated dimension domain done elementwise enqueue fft formatting generator grad host
    id inference infeed input loop map megacore meta mulhi non norm opt outfeed output partition
    permute prefetch preprocessing ragged read recv replica rng scaled scan send set shuffle size
    solve start state stochastic to topk training triangular unknown while
"""
_CATEGORY_WORDS = frozenset(re.split(r"[\s-]+", " ".join([_OTHER_CATEGORY_WORDS.strip(), *FLOPS])))

# A stage of tf.data is mostly named after its op: `ParallelMapDatasetV2` runs `ParallelMapV2`.
_OTHER_STAGES = """
    EmptyRepeat EmptySkip EmptyTake FileCache FileCacheImpl FiniteRepeat FiniteSkip FiniteTake
    ForeverRepeat FromTensor Iterator MemoryCache MemoryCacheImpl MemoryReader MemoryWriter Root
"""
_STAGES = frozenset(_OTHER_STAGES.split()) | {
    name.replace("Dataset", "") for name in _OP_TYPES if "Dataset" in name
}


def is_copy(text: str) -> bool:
    return bool(_COPY.fullmatch(text))


def is_op_type(text: str) -> bool:
    """A type with a formula counts too, as older versions of TensorFlow had other forms of it."""
    return text in _OP_TYPES or is_copy(text) or has_formula(text)


def is_category(text: str) -> bool:
    """Such as the opcode `dynamic-slice`, or the profiler's "loop fusion"."""
    return _CATEGORY_WORDS.issuperset(re.split("[ -]", text))


def is_stage(text: str) -> bool:
    return text in _STAGES
