"""Handles to variables and other resources."""

from __future__ import annotations

from .. import STRING, UINT64, Message, field, message, repeated
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.ResourceHandleProto")
class ResourceHandleProto(Message):
    """Locates a resource by device, container and name."""

    @message("tensorflow.ResourceHandleProto.DtypeAndShape")
    class DtypeAndShape(Message):
        """The type and shape of a tensor that the resource holds."""

        dtype: DataType = field(1, DataType)
        shape: TensorShapeProto | None = field(2, TensorShapeProto)

    device: str = field(1, STRING)
    container: str = field(2, STRING)
    name: str = field(3, STRING)
    hash_code: int = field(4, UINT64)
    maybe_type_name: str = field(5, STRING)
    dtypes_and_shapes: tuple[DtypeAndShape, ...] = repeated(6, DtypeAndShape)
