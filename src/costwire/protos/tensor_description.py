"""Tensors without their contents."""

from __future__ import annotations

from .. import Message, field, message
from .allocation_description import AllocationDescription
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.TensorDescription")
class TensorDescription(Message):
    """A tensor's type, shape and buffer."""

    dtype: DataType = field(1, DataType)
    shape: TensorShapeProto | None = field(2, TensorShapeProto)
    allocation_description: AllocationDescription | None = field(4, AllocationDescription)
