"""Structured types of graph nodes."""

from __future__ import annotations

from .. import INT64, STRING, Enum, Message, field, message, repeated


class FullTypeId(Enum):
    """The constructors of full types."""

    TFT_UNSET = 0
    TFT_VAR = 1
    TFT_ANY = 2
    TFT_PRODUCT = 3
    TFT_NAMED = 4
    TFT_FOR_EACH = 20
    TFT_CALLABLE = 100
    TFT_TENSOR = 1000
    TFT_ARRAY = 1001
    TFT_OPTIONAL = 1002
    TFT_LITERAL = 1003
    TFT_ENCODED = 1004
    TFT_SHAPE_TENSOR = 1005
    TFT_BOOL = 200
    TFT_UINT8 = 201
    TFT_UINT16 = 202
    TFT_UINT32 = 203
    TFT_UINT64 = 204
    TFT_INT8 = 205
    TFT_INT16 = 206
    TFT_INT32 = 207
    TFT_INT64 = 208
    TFT_HALF = 209
    TFT_FLOAT = 210
    TFT_DOUBLE = 211
    TFT_BFLOAT16 = 215
    TFT_COMPLEX64 = 212
    TFT_COMPLEX128 = 213
    TFT_STRING = 214
    TFT_DATASET = 10102
    TFT_RAGGED = 10103
    TFT_ITERATOR = 10104
    TFT_MUTEX_LOCK = 10202
    TFT_LEGACY_VARIANT = 10203


@message("tensorflow.FullTypeDef")
class FullTypeDef(Message):
    """A type constructor applied to other types, such as a tensor of floats."""

    type_id: FullTypeId = field(1, FullTypeId)
    args: tuple[FullTypeDef, ...] = repeated(2, lambda: FullTypeDef)
    s: str | None = field(3, STRING, oneof="attr")
    i: int | None = field(4, INT64, oneof="attr")
