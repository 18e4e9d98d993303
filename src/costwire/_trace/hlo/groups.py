"""The collectives of a program, and how many devices take part in each."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import cached_property

from ... import iter_decode
from ...protos._hlo import HloComputationProto, HloInstructionProto, HloProto
from ..ops import Exchange, Shapes, Tensor
from ..vocabulary.activities import XLA_COLLECTIVE
from ..work.model import counted_or_none, exchange_of, size_of

# XLA has had these four ways to write the groups.
FIELDS = (
    *("replica_groups", "collective_device_list"),
    *("iota_collective_device_list", "mesh_axes_replica_group_list"),
)

_COLLECTIVE = re.compile(XLA_COLLECTIVE)


class Exchanges:
    """Takes the computations of a module in order, as a callee comes before its caller."""

    def __init__(self, data: bytes) -> None:
        self.by_name: dict[str, Exchange] = {}
        self._data = data
        self._of_roots: dict[int, Exchange] = {}  # by computation

    def add(self, computation: HloComputationProto, shapes: Mapping[int, Shapes]) -> None:
        names: dict[int, str] = {}  # of its collectives, by id
        for each in computation.instructions:
            exchange = None
            if each.opcode.endswith("-done"):
                if start := next(map(names.get, each.operand_ids), None):
                    exchange = self.by_name[start]._replace(started_by=start)
            elif _COLLECTIVE.match(each.opcode):
                exchange = exchange_of(each.opcode, shapes[each.id], self._group_size(each))
            elif each.opcode == "async-start":  # it runs a computation of one instruction
                exchange = next(map(self._of_roots.get, each.called_computation_ids), None)
            if exchange:
                names[each.id], self.by_name[each.name] = each.name, exchange
                if each.id == computation.root_id:
                    self._of_roots[computation.id] = exchange

    def _group_size(self, each: HloInstructionProto) -> int | None:
        listed, iota = each.collective_device_list, each.iota_collective_device_list
        if groups := (listed and listed.replica_groups) or each.replica_groups:
            sizes = [len(groups[0].replica_ids)]
        elif iota := iota or (listed.iota_replica_group_list if listed else None):
            sizes = [iota.num_devices_per_group]
        elif (own := each.mesh_axes_replica_group_list) and own.mesh:
            mesh = dict(enumerate(own.mesh.axes))
            axes = (axis.sub_axis_info or mesh.get(axis.mesh_axis_index) for axis in own.axes)
            sizes = [axis.size if axis else 0 for axis in axes]
        else:
            sizes = [self._devices]
        return counted_or_none(size_of, Tensor(None, tuple(sizes))) or None

    @cached_property
    def _devices(self) -> int:
        """Without groups, all devices take part. 0 if it is unclear which those are."""
        for own in iter_decode(HloProto, self._data, "hlo_module.device_assignment"):
            fewer, more = sorted([own.replica_count, own.computation_count])
            return int(more) if fewer == 1 else 0
        return 0
