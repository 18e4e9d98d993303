"""Telling which message holds a binary trace.

Almost any bytes parse as some message, so parsing proves little. A type fits only if its
path to the executions leads to records that look like executions.
"""

from __future__ import annotations

import re
from itertools import islice

from .. import DecodeError, Error, Message, fields, iter_decode, unknown_fields
from ..protos import NodeExecStats, RunMetadata, StepStats
from ..wire import iter_fields

# The messages that hold step stats, each with its path to their lanes.
LANE_PATHS: dict[type[Message], str] = {RunMetadata: "step_stats.dev_stats", StepStats: "dev_stats"}

NO_STEP_STATS = (
    "no step stats found; expected a binary RunMetadata or StepStats, "
    "recorded with RunOptions(trace_level=RunOptions.FULL_TRACE)"
)

_SAMPLE_SIZE = 16
_NODE_NUMBERS = frozenset(field.number for field in fields(NodeExecStats))
# A trace has control bytes near its start: the tag of every execution is one.
_TEXT = re.compile(rb"[^\0-\x08\x0e-\x1a]{512}|[\t\n\r -~]+\Z")


def detect_trace_type(data: bytes) -> type[Message]:
    """Return `RunMetadata` or `StepStats`, or say why `data` is neither."""
    fitting, errors = [], []
    for cls, lanes in LANE_PATHS.items():
        try:
            sample = islice(iter_decode(cls, data, f"{lanes}.node_stats"), _SAMPLE_SIZE)
            if any(map(_is_execution, sample)):
                fitting.append(cls)
            else:  # tells a sound file without executions from a damaged one
                list(iter_decode(cls, data, f"{lanes}.device"))
        except DecodeError as error:
            errors.append(error)
    if len(fitting) == 1:
        return fitting[0]
    if fitting:
        raise Error("this reads as both RunMetadata and StepStats; choose one with --type")
    if len(errors) < len(LANE_PATHS):
        raise Error(NO_STEP_STATS)
    if _TEXT.match(data):
        raise Error("this is text, not a binary RunMetadata or StepStats")
    furthest = max(errors, key=lambda error: error.offset)
    raise Error(f"corrupt, or not a binary RunMetadata or StepStats: {furthest}")


def _is_execution(node: NodeExecStats) -> bool:
    # A known number among the unknown fields had the wrong wire type: another message's field.
    unknown = iter_fields(unknown_fields(node))
    return bool(node.node_name) and _NODE_NUMBERS.isdisjoint(field.number for field in unknown)
