"""What a collective exchanges, from its shapes."""

from __future__ import annotations

import re

from ..model import Shapes
from .model import Exchange, bytes_of, counted_or_none

_ALL_REDUCE = re.compile(r"CollectiveReduce(?:V[0-9])?|NcclAllReduce|HorovodAllreduce")
# As in `replica_groups=[4,2]<=[8]`, or `replica_groups={{0,1},{2,3}}`.
_GROUPS = re.compile(r"replica_groups=(?:\[[0-9]+,([0-9]{1,9})\]<=|\{\{([0-9,]+)\})")
_FIRST_OPERAND = re.compile(r" %([^\s,)]+)")


def exchange_of(
    opcode: str, shapes: Shapes, group_size: int | None = None, first_operand: str | None = None
) -> Exchange:
    """`opcode` can also be the type of a TensorFlow op."""
    inputs, result = shapes.inputs or (), shapes.outputs or ()
    if _ALL_REDUCE.fullmatch(opcode):
        opcode, result = "all-reduce", inputs[:1] or result
    elif opcode.endswith("-start") and opcode != "all-reduce-start":  # it passes its inputs on
        result = result[len(inputs) : 2 * len(inputs)]
    size = counted_or_none(bytes_of, result) if result else None
    kind = opcode.removesuffix("-start").removesuffix("-done")
    group_size = 2 if kind == "collective-permute" else group_size
    return Exchange(kind, size, group_size, first_operand if opcode.endswith("-done") else None)


def exchange_in_text(opcode: str, shapes: Shapes, text: str) -> Exchange:
    """`text` is a whole instruction, as in the name of a TPU's event."""
    groups, operand = _GROUPS.search(text), _FIRST_OPERAND.search(text)
    size = (int(groups[1]) if groups[1] else groups[2].count(",") + 1) if groups else None
    return exchange_of(opcode, shapes, size, operand and operand[1])
