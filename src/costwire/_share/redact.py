"""Copies of messages that hold only what is known to be safe. docs/sharing.md lists that."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any

from .. import BYTES, STRING, Error, Message, protos, transform
from .._collect.sources import source_of
from .._message import present_fields
from .._trace.vocabulary.ops import copy_type
from .._trace.vocabulary.step_stats import (
    inputs_in_label,
    kernel_name,
    split_event_name,
    tensor_in_transfer,
    type_in_label,
)
from ..protos._hlo import HloProto
from ..readers._record import Entry
from .redact_hlo import redacted_hlo
from .redact_profile import redacted_profile
from .stand_ins import StandIns, equation, is_op_type, launch_details

# These messages keep their numbers and flags. Any other message is dropped.
_SAFE_MESSAGES = """
    RunMetadata StepStats DeviceStepStats NodeExecStats AllocatorMemoryUsed AllocationRecord
    NodeOutput TensorDescription TensorShapeProto TensorShapeProto.Dim AllocationDescription
    MemoryStats CostGraphDef CostGraphDef.Node CostGraphDef.Node.InputInfo
    CostGraphDef.Node.OutputInfo CostGraphDef.AggregatedCost GraphDef VersionDef NodeDef AttrValue
    AttrValue.ListValue OpPerformanceList OpPerformance OpPerformance.OpMemory OpInfo
    OpInfo.TensorProperties DeviceProperties NormalDistribution LogNormalDistribution
    MemoryLogStep MemoryLogTensorAllocation MemoryLogTensorDeallocation MemoryLogTensorOutput
    MemoryLogRawAllocation MemoryLogRawDeallocation
"""
_SAFE = frozenset(_SAFE_MESSAGES.split())
_SAFE_ATTRIBUTE = re.compile(
    r"T|N|dtype|SrcT|DstT|shape|transpose_[ab]|adj_[xy]|strides|ksize|dilations|is_training"
)
_LAYOUT = re.compile(r"SAME|VALID|EXPLICIT|N[CDHW]{2,4}")
_NO_KERNEL_YET = re.compile(r"(?:Unknown(?: \((?:from Proto|with attributes)\))?)?")


class StandInRedactor:
    """A name gets the same stand-in in all the entries that one redactor sees."""

    def __init__(self) -> None:
        self._names = StandIns()
        self._copier = _Copier(self._names)

    def step(self, number: int | None) -> int | None:
        """The number that a step has in the copies."""
        return None if number is None else self._names.count(number)

    def function(self, name: str | None) -> str | None:
        """The name that a function has in the copies. A number such as "#2" stays."""
        plain, sign, number = (name or "").partition("#")
        return name and self._names.name(plain) + sign + number

    def __call__(self, entry: Entry) -> Entry:
        if not source_of(entry.cls):
            raise Error(
                f"cannot redact {entry.cls.__qualname__}; only step stats, profiles, cost graphs, "
                "op performance lists and memory logs have a list of what is safe"
            )
        names, tag = self._names, entry.tag
        message: Any
        if entry.cls is protos.XSpace:
            message = redacted_profile(entry, names)
        elif entry.cls is HloProto:
            message = redacted_hlo(entry.content, names)
        else:
            message = transform(entry.message(), Message, self._copier.safe_copy)
        if tag and not re.fullmatch(r"step_?[0-9]{1,5}", tag):
            tag = names.word(tag)
        # Files and their folders tell logs and runs apart.
        file = entry.file and "/".join(filter(None, map(names.word, os.path.split(entry.file))))
        step = self.step(entry.step)
        return Entry(entry.cls, message, step, tag, entry.time, file, is_whole=entry.is_whole)


class _Copier:
    def __init__(self, names: StandIns) -> None:
        self._names = names
        # Other numbers are times, sizes and positions, and stay.
        self._numbers: dict[str, Callable[[int], int]] = {
            **{name: partial(names.id, name) for name in ("thread_id", "ptr", "allocation_id")},
            "step_id": names.count,
        }

        def kernel(text: str) -> str:
            is_unknown = text.startswith("Unknown")
            return names.after(_NO_KERNEL_YET, text) if is_unknown else names.name(text)

        # What becomes of text, by the name of its field. Any other text is dropped.
        self._texts: dict[str, Callable[[Any], Any]] = {
            **dict.fromkeys(("node", "dimension"), names.name),
            **dict.fromkeys(("NodeDef.name", "CostGraphDef.Node.name"), names.name),
            **dict.fromkeys(("kernel_name", "operation"), kernel),
            **dict.fromkeys(("device", "DeviceProperties.type"), names.device),
            "node_name": self._event_name,
            "op": names.type,
            "input": lambda inputs: map(names.input, inputs),
            "allocator_name": names.allocator,
            "thread_names": lambda threads: {
                names.id("thread_id", id): names.thread(threads[id]) for id in threads
            },
            # `_attributes` decides on these, as it knows the attribute's name.
            "AttrValue.s": lambda value: value,
        }
        self._attribute_texts: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(
                ("padding", "data_format"), lambda t: t if _LAYOUT.fullmatch(t) else ""
            ),
            **dict.fromkeys(("send_device", "recv_device"), names.device),
            "tensor_name": names.input,
            "equation": equation,
        }

    def safe_copy(self, message: Any) -> Message | None:
        """Copy one message. `transform` has already replaced the messages inside it."""
        if type(message).__qualname__ not in _SAFE:
            return None
        values: dict[str, Any] = {}
        for field, value in present_fields(message):
            if field.name == "attr":
                if is_op_type(message.op):  # a user's own op can give them any meaning
                    values[field.name] = dict(self._attributes(value))
            elif field.name in self._numbers:
                values[field.name] = self._numbers[field.name](value)
            elif field.name == "timeline_label":
                values[field.name] = self._label(message.node_name, value)
            elif not {field.kind, field.key} & {STRING, BYTES}:
                values[field.name] = value
            elif rule := self._texts.get(field._label) or self._texts.get(field.name):
                values[field.name] = rule(value)
        copy: Message = type(message)(**values)
        return copy

    def _attributes(self, values: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        for name, value in values.items():
            if value.s is None and _SAFE_ATTRIBUTE.fullmatch(name):
                yield name, value
            elif value.s and name in self._attribute_texts:
                text = self._attribute_texts[name](value.s.decode(errors="replace"))
                yield name, protos.AttrValue(s=text.encode())

    def _event_name(self, text: str) -> str:
        """Redact a node's name. On a GPU's stream it is `name:Type`, and a kernel may follow."""
        name, op_type = split_event_name(text)
        if op_type is None:
            copy = copy_type(text, "")
            stand_in = text if text == "RecvTensor" else self._names.name(text)
            return f"{stand_in}:{copy}" if copy and stand_in != text else stand_in
        kernel = kernel_name(text, "")
        after = f"::{self._names.kernel(kernel)}" if kernel else ""
        return f"{self._names.name(name)}:{self._names.type(op_type)}{after}"

    def _label(self, name: str, label: str) -> str:
        """Write the label anew from what the analyses read in it."""
        names, op_type = self._names, type_in_label(name, label)
        if copy := copy_type("", label):
            return copy
        if op_type:
            inputs = ", ".join(map(names.input, inputs_in_label(name, label) or ()))
            return f"{self._event_name(name)} = {names.type(op_type)}({inputs})"
        if name == "RecvTensor" and (tensor := tensor_in_transfer(label)):
            return f"[] {names.name(tensor)} from another task"
        kernel, has_details, _ = label.partition(" regs:")
        return f"{names.kernel(kernel)} {launch_details(label)}" if has_details else ""
