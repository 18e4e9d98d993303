"""Reading fields of TensorFlow's messages, whether those are still bytes or already decoded."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from .. import DecodeError, fields
from .._iterate import iter_groups
from ..protos import DataType
from ..readers._record import Entry
from ..wire import iter_fields
from .ops import Tensor

_DTYPES = {int(t): t.name.lower().removeprefix("dt_").removesuffix("_ref") for t in DataType}
_SIZED_DTYPES = {"float": "float32", "double": "float64", "half": "float16"}


def items(entry: Entry, path: str, only: Sequence[str] | None = None) -> Iterator[Any]:
    """Yield the items of the repeated field at `path`, with at least the fields in `only`."""
    return chain.from_iterable(groups(entry, path, only))


def groups(entry: Entry, path: str, only: Sequence[str] | None = None) -> Iterator[Iterable[Any]]:
    """Like `items`, but with one iterable for each message that holds items, such as a lane."""
    if isinstance(entry.content, bytes):
        found = _checked(entry, iter_groups(entry.cls, entry.content, path, only=only))
        if entry.meter:
            found = map(entry.meter.counting, found)
        return (_checked(entry, group) for group in found)
    *route, last = path.split(".")
    holders: Sequence[Any] = [entry.content]
    for name in route:
        holders = [item for holder in holders for item in _values(holder, name)]
    return (_values(holder, last) for holder in holders)


def has_field(entry: Entry, name: str) -> bool:
    """Tell whether a top-level field is there, without loading the class of its value."""
    if not isinstance(entry.content, bytes):
        return bool(getattr(entry.content, name))
    number = next(field.number for field in fields(entry.cls) if field.name == name)
    return any(found.number == number for found in _checked(entry, iter_fields(entry.content)))


def _values(message: Any, name: str) -> tuple[Any, ...]:
    value = getattr(message, name)
    if value is None:
        return ()
    return value if isinstance(value, tuple) else (value,)


def _checked(entry: Entry, found: Iterable[Any]) -> Iterator[Any]:
    """Yield from `found`, and make any `DecodeError` say which file and record are corrupt."""
    try:
        yield from found
    except DecodeError as error:
        raise entry.corrupt(error) from None


def dtype_name(dtype: int) -> str | None:
    if not dtype:
        return None
    name = _DTYPES.get(dtype, f"dtype {int(dtype)}")
    return _SIZED_DTYPES.get(name, name)


def tensor_of(message: Any) -> Tensor:
    """Read any message that has a `dtype` and a `TensorShapeProto` called `shape`."""
    shape = message.shape
    if shape is None or shape.unknown_rank:
        return Tensor(dtype_name(message.dtype))
    return Tensor(dtype_name(message.dtype), tuple([max(dim.size, -1) for dim in shape.dim]))
