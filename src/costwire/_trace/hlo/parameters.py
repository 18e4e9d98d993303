"""The parameters of a program, which show why its function was compiled again."""

from __future__ import annotations

from collections.abc import Iterator

from ... import DecodeError, decode, iter_decode
from ...protos._hlo import HloComputationProto, HloProto
from ..ops import Parameters
from .instructions import tensors_of

_FIELDS = [f"instructions.{name}" for name in ("name", "opcode", "shape", "metadata.op_name")]


def parameters_of(hlo: bytes) -> Parameters | None:
    """None if the program is corrupt."""
    try:
        return dict(_parameters(hlo))
    except DecodeError:
        return None


def _parameters(hlo: bytes) -> Iterator[tuple[str, str]]:
    module = decode(HloProto, hlo, only=["hlo_module.entry_computation_id"]).hlo_module
    computation: HloComputationProto
    for computation in iter_decode(HloProto, hlo, "hlo_module.computations", only=["id", *_FIELDS]):
        if module and computation.id == module.entry_computation_id:
            for each in computation.instructions:
                if each.opcode == "parameter":
                    # JAX records the argument's name in Python, such as `params['w']`.
                    name = each.metadata.op_name if each.metadata else ""
                    yield name or each.name, ", ".join(map(str, tensors_of(each.shape)))
