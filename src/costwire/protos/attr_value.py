"""The values of op attributes."""

from __future__ import annotations

from collections.abc import Mapping

from .. import BOOL, BYTES, FLOAT, INT64, STRING, Message, field, mapping, message, repeated
from .tensor import TensorProto
from .tensor_shape import TensorShapeProto
from .types import DataType


@message("tensorflow.AttrValue")
class AttrValue(Message):
    """One attribute's value: a scalar, shape, tensor, function, or a list of one of these."""

    @message("tensorflow.AttrValue.ListValue")
    class ListValue(Message):
        """A list attribute. One of its fields is in use."""

        s: tuple[bytes, ...] = repeated(2, BYTES)
        i: tuple[int, ...] = repeated(3, INT64)
        f: tuple[float, ...] = repeated(4, FLOAT)
        b: tuple[bool, ...] = repeated(5, BOOL)
        type: tuple[DataType, ...] = repeated(6, DataType)
        shape: tuple[TensorShapeProto, ...] = repeated(7, TensorShapeProto)
        tensor: tuple[TensorProto, ...] = repeated(8, TensorProto)
        func: tuple[NameAttrList, ...] = repeated(9, lambda: NameAttrList)

    list: ListValue | None = field(1, ListValue, oneof="value")
    s: bytes | None = field(2, BYTES, oneof="value")
    i: int | None = field(3, INT64, oneof="value")
    f: float | None = field(4, FLOAT, oneof="value")
    b: bool | None = field(5, BOOL, oneof="value")
    type: DataType | None = field(6, DataType, oneof="value")
    shape: TensorShapeProto | None = field(7, TensorShapeProto, oneof="value")
    tensor: TensorProto | None = field(8, TensorProto, oneof="value")
    # In a function body, the attribute of the function to substitute.
    placeholder: str | None = field(9, STRING, oneof="value")
    func: NameAttrList | None = field(10, lambda: NameAttrList, oneof="value")


@message("tensorflow.NameAttrList")
class NameAttrList(Message):
    """A function's name with the attributes to call it with."""

    name: str = field(1, STRING)
    attr: Mapping[str, AttrValue] = mapping(2, STRING, AttrValue)
