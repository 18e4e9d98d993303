"""What an analysis needs from one compiled program: some of its instructions, and its memory."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ... import DecodeError
from ..memory import Buffer, Footprint, MemoryPlan, Purpose
from ..ops import UNKNOWN_TENSOR, Op
from ..requirements import Requirements
from .buffers import Buffers, Held, instruction_of
from .instructions import Instruction, find_instructions
from .work import has_scratch_output


class CompiledProgram:
    """`names` are those of the instructions that ran. It raises if those are corrupt."""

    def __init__(
        self, data: bytes, program: str, names: Collection[str], requirements: Requirements
    ) -> None:
        self._program, self._buffers = program, Buffers(b"")
        self.plan_error: DecodeError | None = None
        try:
            self._buffers = Buffers(data if requirements.peaks else b"")
        except DecodeError as error:
            self.plan_error = error
        self._has_tensors = bool(self._buffers) and requirements.tensors
        keys = {*names, *(self._buffers.instructions_at_peaks() if self._has_tensors else ())}
        self.instructions: Mapping[int | str, Instruction] = (
            find_instructions(data, keys, names, requirements) if keys else {}
        )

    def plans(self) -> list[MemoryPlan]:
        """One for each memory space that it uses."""
        return [
            MemoryPlan(
                self._program,
                number,
                space.sizes(),
                self._op(space.peak_at),
                list(map(self._buffer, space.held)) if self._has_tensors else (),
            )
            for number, space in self._buffers.spaces.items()
            if space.held
        ]

    def footprint(self, name: str) -> Footprint | None:
        """An op that only renames or reshapes a value makes none, and takes 0 bytes."""
        if not self._has_tensors or not (own := self.instructions.get(name)):
            return None
        by_instruction, outputs = self._buffers.by_instruction, own.shapes and own.shapes.outputs
        has_scratch = has_scratch_output(own.op.type, outputs or ())
        scratch_index = (len(outputs or ()) - 1,) if has_scratch else None
        output = temp = 0
        for value in by_instruction.get(own.op.name) or by_instruction.get(own.id, []):
            index = value.defined_at.shape_index if value.defined_at else ()
            if index == scratch_index:
                temp += value.size
            elif own.result(index).dtype != "tuple":  # which is only a table of addresses
                output += value.size
        return Footprint(temp=temp, output=output)

    def _op(self, key: int | str) -> Op | None:
        own = self.instructions.get(key) if key != "" else None
        return own and own.content._replace(program_and_name=(self._program, own.op.name))

    def _buffer(self, held: Held) -> Buffer:
        """An argument goes by its parameter, and an output by its last value.

        A temporary goes by its first value that has a scope, as a loop's state starts as a copy.
        """
        values = held.values[::-1] if held.purpose is Purpose.OUTPUT else held.values
        known = [(v, maker) for v in values if (maker := self.instructions.get(instruction_of(v)))]
        if not known:
            return Buffer(None, UNKNOWN_TENSOR, held.size, held.purpose)
        if held.purpose in (Purpose.ARGUMENT, Purpose.DONATED):
            value, maker = min(known, key=lambda pair: pair[1].op.type != "parameter")
        else:
            value, maker = min(known, key=lambda pair: not pair[1].op.made_from)
        tensor = maker.result(value.defined_at.shape_index if value.defined_at else ())
        op = self._op(instruction_of(value))
        is_needed = any(own.is_read_by_backward for _, own in known)
        return Buffer(op, tensor, held.size, held.purpose, is_needed)
