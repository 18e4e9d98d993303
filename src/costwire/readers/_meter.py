"""How far a long read has come, for another thread to show."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TypeVar

T = TypeVar("T")


class Meter:
    def __init__(self) -> None:
        self.records = 0  # messages, and the nodes and events in them

    def counting(self, items: Iterable[T]) -> Iterator[T]:
        for item in items:
            self.records += 1
            yield item
