"""Where the values of a program come from and go to, which describes its buffers."""

from __future__ import annotations

from collections.abc import Callable

from ...protos._hlo import HloComputationProto, HloInstructionProto, OpMetadata
from ..vocabulary.scopes import BACKWARD_SIGN

_HANDING_ON = ("bitcast", "tuple", "get-tuple-element", "opt-barrier", "while")
_STACKS = "/dynamic_update_slice"  # so `scan` collects a value from each of its turns
_LONGEST_CHAIN = 4  # of reshapes between a value and the op that stacks it


class Values:
    """Takes the computations of a module in order, as a callee comes before its caller."""

    def __init__(self, line_of: Callable[[OpMetadata], str | None]) -> None:
        self._line_of = line_of
        self.read_by_backward: set[int] = set()  # the ids of instructions in the last computation
        self._by_id: dict[int, HloInstructionProto] = {}
        self._stacked: dict[int, OpMetadata | None] = {}  # by computation

    def add(self, computation: HloComputationProto) -> None:
        self._by_id = {each.id: each for each in computation.instructions}
        self.read_by_backward = read = set[int]()
        for each in reversed(computation.instructions):  # a user comes after its operands
            is_backward = each.metadata and BACKWARD_SIGN.search(each.metadata.op_name)
            if is_backward or (each.id in read and each.opcode in _HANDING_ON):
                read.update(each.operand_ids)
        if root := self._by_id.get(computation.root_id):
            self._stacked[computation.id] = self.stacked_by(root)

    def stacked_by(self, each: HloInstructionProto) -> OpMetadata | None:
        """The op that made what this one stacks. The stacking itself has only the loop's line."""
        if not (own := each.metadata) or not own.op_name.endswith(_STACKS):
            return None
        if inside := next(map(self._stacked.get, each.called_computation_ids), None):
            return inside
        for id in each.operand_ids:
            operand = self._by_id.get(id)
            for _ in range(_LONGEST_CHAIN):
                theirs = operand and operand.metadata
                if theirs and "/" in theirs.op_name and self._line_of(theirs) != self._line_of(own):
                    return theirs
                if operand and operand.opcode in ("bitcast", "broadcast", "copy", "reshape"):
                    operand = next(map(self._by_id.get, operand.operand_ids), None)
        return None
