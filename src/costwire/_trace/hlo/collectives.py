"""What a program's collectives exchange, and among how many devices."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

from ... import iter_decode
from ...protos._hlo import DeviceAssignmentProto, HloComputationProto, HloInstructionProto, HloProto
from ..ops import Exchange, Shapes, Tensor
from ..work.model import counted_or_none, exchange_of, size_of, spans_partitions
from .formulas import COLLECTIVE, PRODUCTS

# XLA has had these four ways to list the devices that take part in a collective.
GROUP_FIELDS = (
    *("replica_groups", "collective_device_list"),
    *("iota_collective_device_list", "mesh_axes_replica_group_list"),
    *("channel_id", "use_global_device_ids"),
)


class Exchanges:
    """Describes a program's collectives. Add the computations in the program's order."""

    def __init__(self, data: bytes) -> None:
        self.by_name: dict[str, Exchange] = {}
        self._data = data
        self._of_computations: dict[int, Exchange] = {}  # for those that are one collective

    def add(self, computation: HloComputationProto, shapes: Mapping[int, Shapes]) -> None:
        names: dict[int, str] = {}  # of the computation's collectives, by id
        for each in computation.instructions:
            exchange = None
            if each.opcode.endswith("-done"):
                if each.operand_ids and (start := names.get(each.operand_ids[0])):
                    exchange = self.by_name[start]._replace(started_by=start)
            elif COLLECTIVE.match(each.opcode):
                its_shapes = shapes.get(each.id, Shapes())
                exchange = exchange_of(each.opcode, its_shapes, self._group_size(each))
            elif each.opcode in ("async-start", "fusion") and each.called_computation_ids:
                exchange = self._of_computations.get(each.called_computation_ids[0])
            if exchange:
                names[each.id], self.by_name[each.name] = each.name, exchange
        # A collective can be fused with the ops that shape its data, or hide inside a product.
        if len(names) == 1 and not any(op.opcode in PRODUCTS for op in computation.instructions):
            self._of_computations[computation.id] = self.by_name[names.popitem()[1]]

    def _group_size(self, each: HloInstructionProto) -> int | None:
        """The number of devices that exchange data with each other, or None if it is unknown."""
        replicas, partitions = self._devices.replica_count, self._devices.computation_count
        sizes = _listed_sizes(each)
        if spans_partitions(each.opcode, bool(each.channel_id), each.use_global_device_ids):
            sizes = [*(sizes or [replicas]), partitions]
        elif not sizes:  # all devices take part. Given replicas and partitions, it may be either
            sizes = [replicas * partitions if 1 in (replicas, partitions) else 0]
        return counted_or_none(size_of, Tensor(None, tuple(sizes))) or None

    @cached_property
    def _devices(self) -> DeviceAssignmentProto:
        found = iter_decode(HloProto, self._data, "hlo_module.device_assignment")
        return next(found, DeviceAssignmentProto())


def _listed_sizes(each: HloInstructionProto) -> list[int]:
    """The size of each axis of a group. It is empty if the instruction lists no groups."""
    listed, iota = each.collective_device_list, each.iota_collective_device_list
    if groups := (listed and listed.replica_groups) or each.replica_groups:
        return [len(groups[0].replica_ids)]
    if iota := iota or (listed.iota_replica_group_list if listed else None):
        return [iota.num_devices_per_group]
    if (on_mesh := each.mesh_axes_replica_group_list) and on_mesh.mesh:
        mesh = dict(enumerate(on_mesh.mesh.axes))
        axes = (axis.sub_axis_info or mesh.get(axis.mesh_axis_index) for axis in on_mesh.axes)
        return [axis.size if axis else 0 for axis in axes] or [1]
    return []
