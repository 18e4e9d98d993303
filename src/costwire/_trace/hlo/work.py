"""The work of a program's instructions, each with that of the computations that it calls.

What cannot be counted, such as a new opcode or dtype, costs only its own part. The rest of a fusion
or a loop is then a lower bound, and a `Signature` names and describes what is missing.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache

from ...protos._hlo import HloComputationProto, HloInstructionProto
from ..ops import Shapes, Signature, Tensor, Work
from ..work.model import (
    FROM_HLO,
    NOT_COUNTABLE,
    bytes_of,
    counted_or_none,
    dtype_of_product,
    number_type,
)
from .formulas import PRODUCTS, REPEATERS, SCRATCH_SPACE, Operation

_SLICES = ("slice", "dynamic-slice", "gather")  # they read only as much as they write
_UPDATE = "dynamic-update-slice"  # it works in place
WITHOUT_WORK = (
    *("parameter", "constant", "tuple", "get-tuple-element", "bitcast"),
    *("after-all", "add-dependency", "opt-barrier", "domain"),
)
CONTAINERS = ("while", "call", "conditional")
_MOST_NAMES = 20  # of what one signature lacks


class ModuleWork:
    """Counts the work of a program. Add the computations in the program's order."""

    def __init__(
        self, payloads: Sequence[bytes], recorded: Collection[str], compares: bool
    ) -> None:
        """`recorded` names the instructions with events. Signatures get a text if it `compares`."""
        self._compares = compares
        self._payloads, self._recorded_names = payloads, recorded
        self._recorded: set[int] = set()  # the computations in which any instruction has events
        self._operations: dict[int, Operation] = {}  # of the computation that was added last
        # The key of these is the id of a computation.
        self._flops: dict[int, int] = {}
        self._bytes: dict[int, int] = {}  # if its instructions run one by one
        self._fused_bytes: dict[int, int] = {}  # if it runs as a fusion
        self._signatures: dict[int, Signature] = {}  # if a part cannot be counted
        self._products: dict[int, Operation] = {}  # its largest matrix product

    def add(self, computation: HloComputationProto, shapes: Mapping[int, Shapes]) -> None:
        """`shapes` has those of the computation's instructions, by id."""
        id = computation.id
        self._operations = by_id = {
            proto.id: Operation(proto, shapes[proto.id], self._payloads, self._flops)
            for proto in computation.instructions
        }
        working = [op for op in by_id.values() if op.proto.opcode not in WITHOUT_WORK]
        self._flops[id] = sum(op.flops or 0 for op in working)
        self._bytes[id] = sum(self._bytes_of(op) or 0 for op in working)
        self._add_fused_bytes(computation)
        if parts := sorted(filter(None, map(self._signature_of, working))):
            self._signatures[id] = self._joined([part.text for part in parts], parts)
        if products := list(filter(None, map(self._product_in, working))):
            self._products[id] = max(products, key=lambda op: op.flops or 0)
        if any(op.proto.name in self._recorded_names or self._holds_events(op) for op in working):
            self._recorded.add(id)

    def _add_fused_bytes(self, computation: HloComputationProto) -> None:
        by_id = self._operations
        with suppress(*NOT_COUNTABLE):
            self._fused_bytes[computation.id] = _fused_bytes(by_id, by_id[computation.root_id])

    def describe(self, proto: HloInstructionProto) -> tuple[Work | None, Signature | None]:
        """The work and the signature of an instruction of the computation that was added last.

        A loop, a call or a conditional has neither if the ops inside it are counted.
        """
        op = self._operations[proto.id]
        if proto.opcode == "conditional" or self._holds_events(op):
            return None, None
        signature = self._signature_of(op)
        work = Work(op.flops or 0, self._bytes_of(op), FROM_HLO)
        if signature and not (work.flops or work.bytes):  # no part of it is known
            return None, signature
        if not (product := self._product_in(op)):
            return work._replace(dtype=_widest([*op.inputs[:8], *op.outputs[:1]])), signature
        precision = product.precision()
        dtype = dtype_of_product(_widest(product.inputs[:2]), precision)
        return work._replace(dtype=dtype, is_product=True, precision=precision), signature

    def _holds_events(self, op: Operation) -> bool:
        called = op.proto.called_computation_ids
        return op.proto.opcode in CONTAINERS and not self._recorded.isdisjoint(called)

    def _product_in(self, op: Operation) -> Operation | None:
        if op.kind in PRODUCTS:
            return op
        if op.kind in ("fusion", *REPEATERS) and (called := op.proto.called_computation_ids):
            return self._products.get(called[0])
        return None

    def _bytes_of(self, op: Operation) -> int | None:
        opcode, inputs, outputs = op.proto.opcode, op.inputs, op.outputs
        if op.flops is None:  # nothing shows how much of its operands it reads
            return None
        if opcode == "fusion":
            return self._fused_bytes.get(op.proto.called_computation_ids[0])
        if opcode in REPEATERS:
            return counted_or_none(op.repeated, self._bytes)
        if opcode.endswith("-done") or opcode == "async-update":  # its start has the bytes
            return 0
        if opcode == "copy-start":  # its result repeats its operand
            return 2 * _known_bytes(inputs)
        if opcode in _SLICES:
            return 2 * _known_bytes(outputs) + _known_bytes(inputs[1:])
        if opcode == _UPDATE:
            return _known_bytes(inputs[1:2]) + _known_bytes(inputs[1:])
        if opcode == "scatter":  # it reads and writes only the rows that it updates
            return 2 * _known_bytes(inputs[-1:]) + _known_bytes(inputs[-2:])
        return _known_bytes([*inputs, *outputs])

    def _signature_of(self, op: Operation) -> Signature | None:
        """None if all of the instruction's work is counted."""
        proto, called = op.proto, op.proto.called_computation_ids
        parts = [self._signatures[id] for id in called if id in self._signatures]
        if op.kind == "fusion":  # the values inside it stay in registers
            parts = [part._replace(unsized=()) for part in parts if part.uncounted]
        unsized = [tensor for tensor in (*op.inputs, *op.outputs) if _size(tensor) is None]
        if op.flops is not None and not unsized:
            if not parts:
                return None
            if op.kind == "fusion":  # so that it does not matter what else is fused with them
                return parts[0]
        counted = [(self._flops.get(id), self._bytes.get(id)) for id in called]
        texts = [part.text for part in parts]
        missing = Signature(
            "",
            depends_on_data=proto.opcode == "conditional" or op.call_counts is None,
            uncounted=(op.kind,) if op.flops is None else (),
            unsized=tuple(map(_unsized_name, unsized)),
        )
        facts = op.kind, op.inputs, op.outputs, proto.window, op.config, texts, counted
        return self._joined(facts, [missing, *parts])

    def _joined(self, facts: object, parts: Sequence[Signature]) -> Signature:
        """A signature that lacks what any of `parts` does. `facts` decide the missing work."""
        return Signature(
            digest_of([ascii(facts).encode()]) if self._compares else "",
            has_attributes=True,
            depends_on_data=any(part.depends_on_data for part in parts),
            uncounted=_some({name for part in parts for name in part.uncounted}),
            unsized=_some({name for part in parts for name in part.unsized}),
        )


def digest_of(pieces: Iterable[bytes]) -> str:
    from hashlib import sha256  # it loads OpenSSL, which takes a fifth of a small run's memory

    digest = sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()


def _some(names: set[str]) -> tuple[str, ...]:
    return tuple(sorted(names)[:_MOST_NAMES])


@lru_cache(maxsize=4096)
def _size(tensor: Tensor) -> int | None:
    return counted_or_none(bytes_of, [tensor])


def _known_bytes(tensors: Iterable[Tensor]) -> int:
    return sum(filter(None, map(_size, tensors)))


def _unsized_name(tensor: Tensor) -> str:
    """The dtype if that is what is unknown, and otherwise the whole shape."""
    return tensor.dtype if tensor.dtype and not number_type(tensor.dtype) else str(tensor)


def _widest(tensors: Iterable[Tensor]) -> str | None:
    dtypes = {number_type(tensor.dtype) or "" for tensor in tensors}
    return max(dtypes, key=_dtype_rank, default=None) or None


def _dtype_rank(dtype: str) -> tuple[bool, int, str]:
    """Wider types rank higher. Integers rank below all floats, as they are mostly indexes."""
    return not dtype.startswith("int"), int(re.sub(r"\D", "", dtype) or -1), dtype


def _fused_bytes(instructions: Mapping[int, Operation], root: Operation) -> int:
    """A fusion reads its parameters and writes its root. What is between stays in registers."""
    uses: defaultdict[int, list[tuple[Operation, int]]] = defaultdict(list)
    for user in instructions.values():
        for position, id in enumerate(user.proto.operand_ids):
            uses[id].append((user, position))
    total = 0
    for id, parameter in instructions.items():
        if parameter.proto.opcode == "parameter":
            whole = _known_bytes(parameter.outputs)
            total += min(whole, sum(_bytes_read(*use, whole) for use in uses[id]))
    results = [root]
    if root.proto.opcode == "tuple":
        results = [instructions[id] for id in root.proto.operand_ids]
    for result in results:
        if result.kind != SCRATCH_SPACE:
            total += _known_bytes(result.inputs[1:2] if result.kind == _UPDATE else result.outputs)
    return total


def _bytes_read(user: Operation, position: int, whole: int) -> int:
    """How much `user` reads of its operand at `position`, which has `whole` bytes."""
    if position == 0 and user.proto.opcode in _SLICES:
        return _known_bytes(user.outputs)
    return 0 if position == 0 and user.proto.opcode == _UPDATE else whole
