"""What a comparison's rows say in words, in the command's tables and in the report."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from ..._trace.ops import UNKNOWN_TENSOR
from .._common.units import format_amount, format_bytes, format_time
from .changes import OpChange
from .op_rows import shapes_differ

_UNCHANGED = ("same", "noise")
_differ = partial(shapes_differ, unknown=str(UNKNOWN_TENSOR))  # a result has shapes as text


def verdict_counts(rows: Sequence[OpChange]) -> str:
    """Such as "2 added, 35 noise, 8 slower"."""
    verdicts = sorted(Counter(row.verdict for row in rows).items())
    counts = [
        f"{count:,} with {verdict}" if verdict.endswith("calls") else f"{count:,} {verdict}"
        for verdict, count in verdicts
    ]
    if reshaped := sum(row.shapes_changed for row in rows):
        counts.append(f"{reshaped:,} with other shapes")
    return ", ".join(counts)


def has_changed(row: OpChange) -> bool:
    return row.verdict not in _UNCHANGED or any(differences(row))


def differences(row: OpChange) -> Iterator[str]:
    """Each change of the number of calls, the type or the shapes."""
    if row.verdict not in (*_UNCHANGED, "added", "removed") and row.before_calls != row.after_calls:
        calls = " -> ".join(map(format_amount, (row.before_calls, row.after_calls)))
        each = " -> ".join(map(format_time, (row.before_call_us, row.after_call_us)))
        yield f"calls {calls}, each {each}"
    if row.before_type and row.after_type and row.before_type != row.after_type:
        yield f"type {row.before_type} -> {row.after_type}"
    if _differ(row.before_inputs, row.after_inputs):
        yield f"inputs {_reshaped(row.before_inputs or (), row.after_inputs or ())}"
    outputs = []
    if _differ(row.before_outputs, row.after_outputs):
        outputs.append(_reshaped(row.before_outputs or (), row.after_outputs or ()))
    sizes = row.before_output_bytes, row.after_output_bytes
    if None not in sizes and sizes[0] != sizes[1]:
        was, now = map(format_bytes, sizes)
        outputs.append(f"{was} -> {now}" if was != now else f"{sizes[0]:,} B -> {sizes[1]:,} B")
    if outputs:
        yield f"outputs {', '.join(outputs)}"


def _reshaped(before: Sequence[str], after: Sequence[str]) -> str:
    if len(before) != len(after):
        return f"{' '.join(before) or 'none'} -> {' '.join(after) or 'none'}"
    pairs = dict.fromkeys(zip(before, after))
    return ", ".join(f"{old} -> {new}" for old, new in pairs if _differ((old,), (new,)))
