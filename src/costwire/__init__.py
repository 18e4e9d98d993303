"""A protobuf codec in pure Python. TensorFlow's messages are in `costwire.protos`."""

# mypy: disable-error-code="attr-defined,import-not-found"
import sys
from typing import TYPE_CHECKING

from ._declare import field, mapping, message, repeated
from ._decode import decode
from ._encode import encode, size
from ._errors import CutOffError, DecodeError, EncodeError, Error, LimitError, ParseError
from ._field import Field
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
from ._lazy import import_attribute
from ._limits import limits
from ._message import Message, fields, full_name, has_field, unknown_fields, which_oneof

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
    "LimitError",
    "Message",
    "ParseError",
    "decode",
    "encode",
    "field",
    "fields",
    "frame",
    "from_dict",
    "full_name",
    "get",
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

# What a vendored copy may lack is loaded on first use. The modules stay out of __all__.
_MODULE_OF = {
    **{name: name for name in ("analysis", "protojson", "protos", "readers", "text", "wire")},
    "FrameDecoder": "_framing",
    "frame": "_framing",
    "from_dict": "_dicts",
    "get": "_edit",
    "iter_decode": "_iterate",
    "load": "readers",
    "merge": "_copies",
    "replace": "_copies",
    "to_dict": "_dicts",
    "transform": "_edit",
    "update": "_edit",
}

if TYPE_CHECKING:
    from dataclasses import replace  # mypy checks the keywords of this one against the fields

    from . import analysis as analysis
    from . import protojson as protojson
    from . import protos as protos
    from . import readers as readers
    from . import text as text
    from . import wire as wire
    from ._copies import merge
    from ._dicts import from_dict, to_dict
    from ._edit import get, transform, update
    from ._framing import FrameDecoder, frame
    from ._iterate import iter_decode
    from .readers import load as load
else:
    _NAMES = __all__
    del __all__  # so that `import *` asks for the names that this copy has

    def __getattr__(name: str) -> object:
        if name == "__all__":
            return [each for each in _NAMES if hasattr(sys.modules[__name__], each)]
        return import_attribute(__name__, name, _MODULE_OF)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__getattr__("__all__")})
