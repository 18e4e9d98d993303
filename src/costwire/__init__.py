"""A protobuf codec in pure Python. TensorFlow's messages are in `costwire.protos`."""

from ._declare import field, mapping, message, repeated
from ._decode import decode
from ._encode import encode, size
from ._errors import DecodeError, EncodeError, Error
from ._field import Field
from ._iterate import iter_decode
from ._kinds import (
    BOOL,
    BYTES,
    DOUBLE,
    FIXED32,
    FIXED64,
    FLOAT,
    INT32,
    INT64,
    SFIXED32,
    SFIXED64,
    SINT32,
    SINT64,
    STRING,
    UINT32,
    UINT64,
    Enum,
)
from ._merge import merge
from ._message import Message, fields, has_field, replace, unknown_fields, which_oneof

__version__ = "0.1.0"

__all__ = [
    "BOOL",
    "BYTES",
    "DOUBLE",
    "FIXED32",
    "FIXED64",
    "FLOAT",
    "INT32",
    "INT64",
    "SFIXED32",
    "SFIXED64",
    "SINT32",
    "SINT64",
    "STRING",
    "UINT32",
    "UINT64",
    "DecodeError",
    "EncodeError",
    "Enum",
    "Error",
    "Field",
    "Message",
    "decode",
    "encode",
    "field",
    "fields",
    "has_field",
    "iter_decode",
    "mapping",
    "merge",
    "message",
    "repeated",
    "replace",
    "size",
    "unknown_fields",
    "which_oneof",
]
