"""Tensors with their contents."""

from __future__ import annotations

from .. import (
    BOOL,
    BYTES,
    DOUBLE,
    FLOAT,
    INT32,
    INT64,
    STRING,
    UINT32,
    UINT64,
    Message,
    field,
    message,
    repeated,
)
from .resource_handle import ResourceHandleProto
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.TensorProto")
class TensorProto(Message):
    """A tensor. Its elements are in `tensor_content`, or in the field that suits `dtype`."""

    dtype: DataType = field(1, DataType)
    tensor_shape: TensorShapeProto | None = field(2, TensorShapeProto)
    version_number: int = field(3, INT32)
    tensor_content: bytes = field(4, BYTES)
    float_val: tuple[float, ...] = repeated(5, FLOAT)
    double_val: tuple[float, ...] = repeated(6, DOUBLE)
    int_val: tuple[int, ...] = repeated(7, INT32)
    string_val: tuple[bytes, ...] = repeated(8, BYTES)
    scomplex_val: tuple[float, ...] = repeated(9, FLOAT)  # real and imaginary parts in turn
    int64_val: tuple[int, ...] = repeated(10, INT64)
    bool_val: tuple[bool, ...] = repeated(11, BOOL)
    dcomplex_val: tuple[float, ...] = repeated(12, DOUBLE)  # real and imaginary parts in turn
    half_val: tuple[int, ...] = repeated(13, INT32)  # the bits of 16-bit floats
    resource_handle_val: tuple[ResourceHandleProto, ...] = repeated(14, ResourceHandleProto)
    variant_val: tuple[VariantTensorDataProto, ...] = repeated(15, lambda: VariantTensorDataProto)
    uint32_val: tuple[int, ...] = repeated(16, UINT32)
    uint64_val: tuple[int, ...] = repeated(17, UINT64)
    float8_val: bytes = field(18, BYTES)


@message("tensorflow.VariantTensorDataProto")
class VariantTensorDataProto(Message):
    """One element of a `DT_VARIANT` tensor."""

    type_name: str = field(1, STRING)
    metadata: bytes = field(2, BYTES)
    tensors: tuple[TensorProto, ...] = repeated(3, TensorProto)
