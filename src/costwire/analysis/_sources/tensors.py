"""Data types and shapes, as people write them."""

from __future__ import annotations

from typing import Any

from ...protos import DataType

UNKNOWN = "?"

_SIZED_NAMES = {"float": "float32", "double": "float64", "half": "float16"}


def dtype_name(dtype: int) -> str | None:
    if not dtype:
        return None
    name = _NAMES.get(dtype, f"dtype {int(dtype)}")
    return _SIZED_NAMES.get(name, name)


_NAMES = {int(t): t.name.lower().removeprefix("dt_").removesuffix("_ref") for t in DataType}


def dimensions(shape: Any) -> tuple[int, ...] | None:
    """Return the sizes in a `TensorShapeProto`, with -1 for an unknown one."""
    if shape is None or shape.unknown_rank:
        return None
    return tuple([max(dim.size, -1) for dim in shape.dim])


def described(tensor: Any) -> str:
    """Describe any message that has a `dtype` and a `shape`."""
    sizes = dimensions(tensor.shape)
    listing = ",".join(UNKNOWN if size < 0 else str(size) for size in sizes or ())
    shape = "" if sizes is None else f"[{listing}]"
    return f"{dtype_name(tensor.dtype) or ''}{shape}" or UNKNOWN
