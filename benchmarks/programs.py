"""`memory` beside `costs`, on one large compiled program: python benchmarks/programs.py

It needs a POSIX system. docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import gzip
import sys
import tempfile
from pathlib import Path
from typing import Any

import costwire as cw
from costwire.protos import XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata
from costwire.protos._hlo import HloProto
from profiles import ROOT, Side, take_turns

SIZE = 20 * 10**6
ROUNDS = 3
_IDS = ("id", "root_id", "instruction_id", "logical_buffer_id", "buffer_id")
_IDS += ("share_with_canonical_id", "operand_ids", "called_computation_ids")


def copy_number(number: int, program: HloProto) -> Any:
    """With ids and names of its own."""

    def renumbered(message: Any) -> Any:
        changes: dict[str, Any] = {}
        for field in cw.fields(message):
            value = getattr(message, field.name)
            if field.name in _IDS and value is not None and not hasattr(message, "value"):
                shift = number << 40
                changes[field.name] = (
                    [n + shift for n in value] if field.repeated else value + shift
                )
            elif field.name in ("name", "instruction_name") and value:
                changes[field.name] = f"{value}.{number}"
        return cw.replace(message, **changes)

    return cw.transform(program, cw.Message, renumbered)


def large_program() -> HloProto:
    """Copies of a recorded training step, whose instructions all run in one entry computation."""
    data = gzip.decompress((ROOT / "tests/data/plans/plain.hlo.pb.gz").read_bytes())
    program = cw.decode(HloProto, data)
    copies = [copy_number(number, program) for number in range(SIZE // len(data) + 1)]
    called = [own for copy in copies for own in copy.hlo_module.computations[:-1]]
    instructions = [own for copy in copies for own in copy.hlo_module.computations[-1].instructions]
    module = copies[0].hlo_module
    entry = cw.replace(module.computations[-1], instructions=instructions)
    buffers = cw.decode(
        type(copies[0].buffer_assignment),
        b"".join(cw.encode(copy.buffer_assignment) for copy in copies),
    )
    module = cw.replace(module, computations=[*called, entry])
    return HloProto(hlo_module=module, buffer_assignment=buffers)


def profile_of(program: Any) -> XSpace:
    """Each instruction of the entry computation runs once."""
    names = {
        n: XStatMetadata(id=n, name=s)
        for n, s in enumerate(["Hlo Proto", "hlo_op", "program_id"], 1)
    }
    module = XEventMetadata(
        name="f(1)", stats=[XStat(metadata_id=1, bytes_value=cw.encode(program))]
    )
    instructions = program.hlo_module.computations[-1].instructions
    ops = {
        id: XEventMetadata(
            name=own.name,
            stats=[XStat(metadata_id=2, str_value=own.name), XStat(metadata_id=3, int64_value=1)],
        )
        for id, own in enumerate(instructions, 1)
    }
    events = [XEvent(metadata_id=id, offset_ps=id * 10**6, duration_ps=10**6) for id in ops]
    host = XPlane(
        name="/host:CPU", lines=[XLine(events=events)], event_metadata=ops, stat_metadata=names
    )
    return XSpace(
        planes=[
            XPlane(name="/host:metadata", event_metadata={1: module}, stat_metadata=names),
            host,
        ]
    )


def main() -> None:
    print(f"| Input | `costs` | Peak | `memory` | Peak | `memory` / `costs` |\n{'|---' * 6}|")
    program = large_program()
    with tempfile.TemporaryDirectory() as folder:
        for name, message in ("`HloProto`", program), ("Profile", profile_of(program)):
            size = (file := Path(folder, "input.pb")).write_bytes(cw.encode(message))
            sides = [Side([sys.executable, "-m", "costwire", c, file]) for c in ("costs", "memory")]
            costs, memory = filter(None, take_turns(sides, file, ROUNDS))
            cells = [f"{f.command_seconds:.1f} s | {f.megabytes:.0f} MB" for f in (costs, memory)]
            ratio = memory.command_seconds / costs.command_seconds
            print(f"| {name}, {size / 1e6:.0f} MB | {' | '.join(cells)} | {ratio:.2f}x |")


if __name__ == "__main__":
    main()
