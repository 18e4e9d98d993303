"""Merging, which protobuf defines as decoding two messages laid end to end."""

from __future__ import annotations

from ._decode import decode
from ._encode import encode
from ._message import M


def merge(base: M, update: M) -> M:
    """Return `base` with every field that is present in `update` merged in.

    Scalars, oneofs and map entries are replaced, repeated and unknown fields are joined, and
    sub-messages are merged in turn.
    """
    if type(base) is not type(update):
        names = f"{type(update).__qualname__} into {type(base).__qualname__}"
        raise TypeError(f"cannot merge {names}")
    return decode(type(base), encode(base) + encode(update))
