"""Tensor shapes."""

from __future__ import annotations

from .. import BOOL, INT64, STRING, Message, field, message, repeated


@message("tensorflow.TensorShapeProto")
class TensorShapeProto(Message):
    """A shape. With no `dim` it is a scalar's, unless `unknown_rank` is set."""

    @message("tensorflow.TensorShapeProto.Dim")
    class Dim(Message):
        """One dimension, in elements; -1 if unknown."""

        size: int = field(1, INT64)
        name: str = field(2, STRING)

    dim: tuple[Dim, ...] = repeated(2, Dim)
    unknown_rank: bool = field(3, BOOL)
