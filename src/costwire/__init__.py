"""A protobuf codec in pure Python. TensorFlow's messages are in `costwire.protos`."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._declare import field, mapping, message, repeated
from ._decode import decode
from ._dicts import from_dict, to_dict
from ._edit import transform, update
from ._encode import encode, size
from ._errors import CutOffError, DecodeError, EncodeError, Error, ParseError
from ._field import Field
from ._framing import FrameDecoder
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
from ._limits import limits
from ._merge import merge
from ._message import Message, fields, full_name, has_field, replace, unknown_fields, which_oneof

__version__ = "0.3.0"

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
    "CutOffError",
    "DecodeError",
    "EncodeError",
    "Enum",
    "Error",
    "Field",
    "FrameDecoder",
    "Message",
    "ParseError",
    "decode",
    "encode",
    "field",
    "fields",
    "from_dict",
    "full_name",
    "has_field",
    "iter_decode",
    "limits",
    "mapping",
    "merge",
    "message",
    "repeated",
    "replace",
    "size",
    "to_dict",
    "transform",
    "unknown_fields",
    "update",
    "which_oneof",
]

# The later layers load on first use, and stay out of __all__: a vendored copy may lack them.
if TYPE_CHECKING:
    from . import analysis as analysis
    from . import protojson as protojson
    from . import protos as protos
    from . import readers as readers
    from . import text as text
    from .readers import load as load
else:

    def __getattr__(name: str) -> object:
        if name == "load":
            return import_module(".readers", __name__).load
        if name in ("analysis", "protojson", "protos", "readers", "text"):
            return import_module(f".{name}", __name__)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
