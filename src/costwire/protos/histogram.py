"""Histograms in summaries."""

from __future__ import annotations

from .. import DOUBLE, Message, field, message, repeated


@message("tensorflow.HistogramProto")
class HistogramProto(Message):
    """A distribution: `bucket[i]` counts the values in the bucket ending at `bucket_limit[i]`."""

    min: float = field(1, DOUBLE)
    max: float = field(2, DOUBLE)
    num: float = field(3, DOUBLE)
    sum: float = field(4, DOUBLE)
    sum_squares: float = field(5, DOUBLE)
    bucket_limit: tuple[float, ...] = repeated(6, DOUBLE)
    bucket: tuple[float, ...] = repeated(7, DOUBLE)
