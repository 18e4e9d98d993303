"""Telling a program that XLA compiled from the start of its bytes."""

from __future__ import annotations

import re
from contextlib import suppress

from .._errors import DecodeError
from .._wire import LEN, scan_field, scan_length, scan_tag
from ._diagnose import DUMP_AS_PROTO, WrongTypeError

# The field numbers that lead from a module to a computation, and on to its first instruction.
_TO_INSTRUCTION = (3, 2)
_NAME, _OPCODE = re.compile(rb"[\w.-]+"), re.compile(rb"[a-z][a-z-]+")
_MOST_SKIPPED = 4  # fields before the one that is looked for


def is_program(head: bytes) -> bool:
    """Tell whether this is an `HloProto`. Raise if it is only the module of one."""
    if _has_instruction(head, (1, *_TO_INSTRUCTION)):
        return True
    if _has_instruction(head, _TO_INSTRUCTION):
        raise WrongTypeError("this is an HloModuleProto, which has no memory plan", DUMP_AS_PROTO)
    return False


def _has_instruction(data: bytes, path: tuple[int, ...]) -> bool:
    for number in path:
        data = _field(data, number)
    return bool(_NAME.fullmatch(_field(data, 1)) and _OPCODE.fullmatch(_field(data, 2)))


def _field(data: bytes, number: int) -> bytes:
    """As much of its value as there is."""
    pos = 0
    with suppress(DecodeError):
        for _ in range(_MOST_SKIPPED if data else 0):
            tag, start = scan_tag(data, pos, len(data))
            if tag == number << 3 | LEN:
                size, start = scan_length(data, start, len(data), pos)
                return data[start : start + size]
            pos = scan_field(data, pos, len(data))[3]
    return b""
