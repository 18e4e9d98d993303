"""A copy of an XLA program that holds only its structure, shapes and stand-ins for its names."""

from __future__ import annotations

import re
from typing import Any

from .. import BYTES, STRING, Message, decode, encode, iter_decode, transform
from .._message import present_fields
from .._trace.hlo.formulas import FLOPS, LONGEST_CONFIG, SETTINGS
from .._trace.hlo.instructions import SourceLines
from .._trace.vocabulary.scopes import made_from_name
from ..protos._hlo import GPU_ATTRIBUTE, HloModuleProto, HloProto, OpMetadata, StackFrameIndexProto
from .stand_ins import StandIns


def redacted_hlo(data: bytes, names: StandIns) -> bytes:
    """Only the few fields that are declared are copied, so constants and the like are dropped."""
    sources = SourceLines(next(iter_decode(HloProto, data, "hlo_module.stack_frame_index"), None))
    texts: dict[str, Any] = {
        "name": names.kernel,
        "instruction_name": names.kernel,
        "opcode": names.type,
        "fusion_kind": lambda text: (
            text if re.fullmatch("k(Loop|Input|Output|Custom)", text) else ""
        ),
        "custom_call_target": lambda text: text if text in FLOPS else names.word(text),
        "key": lambda text: text if text == GPU_ATTRIBUTE else "",
        "backend_config": _known_settings,
        "value": _known_settings,
        "payloads": lambda payloads: map(_known_settings, payloads),
    }

    def safe_copy(message: Message) -> Message | None:
        if isinstance(message, StackFrameIndexProto):
            return None
        if isinstance(message, OpMetadata):
            file, line = names.source(sources.line_of(message))
            scope = names.scope_or_argument(made_from_name(message.op_name))
            return OpMetadata(op_name=scope, source_file=file, source_line=line)
        values = {}
        for field, value in present_fields(message):
            if field.kind not in (STRING, BYTES):
                values[field.name] = value
            elif isinstance(message, HloModuleProto) and field.name == "name":
                values[field.name] = names.module(value)
            elif field.name in texts:
                values[field.name] = texts[field.name](value)
        return type(message)(**values)

    return encode(transform(decode(HloProto, data), Message, safe_copy))


def _known_settings(config: bytes) -> bytes:
    """Keep only what the analyses read of an instruction's configuration."""
    found = (setting.search(config, endpos=LONGEST_CONFIG) for setting in SETTINGS)
    return b",".join(match[0] for match in found if match)
