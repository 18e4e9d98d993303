"""The tables that drive the decoder: for each tag of a message, what to do with it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, Optional

from ._declare import builder
from ._errors import Error, quoted
from ._field import Field
from ._kinds import STRING, Scalar
from ._message import Message, class_schema
from ._wire import LEN, VARINT

# Actions, ordered so that one comparison tells the decoder how the value is framed.
(
    # A varint follows the tag.
    SET_VARINT,
    SKIP_VARINT,
    # A length follows the tag.
    SET_TEXT,
    SKIP_BYTES,
    SET_MESSAGE,
    ADD_MESSAGE,
    # Rarer, and handled out of line.
    OTHER_SCALAR,
    ADD_PACKED,
    ADD_ENTRY,
    KEEP_UNKNOWN,
    SKIP_OTHER,
) = range(11)

# (action, index into the values, scalar kind or plan of the sub-message, oneof rivals to clear)
Step = tuple[int, int, Any, tuple[int, ...]]

# Field names, each with what is selected inside it; None selects everything.
Selection = Optional[dict[str, Any]]

_MOST_PLANS = 64  # for one class
_BYTES = tuple(range(128))  # the varints of one byte


class _VarintReader:
    """What the decoder needs of a kind. Slots of one class are read faster than the kinds' own."""

    __slots__ = ("one_byte_values", "plain_max", "read")

    def __init__(self, kind: Scalar) -> None:
        self.read, self.plain_max = kind._read, kind._plain_max
        self.one_byte_values = _BYTES if kind._plain_max > 0 else tuple(map(kind._read, _BYTES))


class Plan:
    """How to decode one message class, whole or in part.

    Steps are added as their tags first turn up. Recursive types then need no care, classes
    that the data never uses cost nothing, and two threads can only add equal steps.
    """

    def __init__(self, cls: Any, fields: Iterable[Field], selection: Selection) -> None:
        self.cls = cls
        self.build: Any = cls and (cls._schema.builder or self._build_first)
        self.fields = {field.number: (slot, field) for slot, field in enumerate(fields)}
        self.defaults: list[Any] = [*(field._default for _, field in self.fields.values()), b""]
        # The slots whose values the decoder may leave mutable. The last has the unknown bytes.
        self.growing = [slot for slot, field in self.fields.values() if _may_grow(field)] + [-1]
        self.selection = selection
        self.steps: dict[int, Step] = {}
        # The steps that the decoder does inline, if their tags have one or two bytes. The list
        # is a short cut to those that have a tag of one byte and no rivals.
        self.inline_steps: dict[int, Step] = {}
        self.usual_steps: list[Step | None] = [None] * 256

    def _build_first(self, *values: Any) -> Any:
        """Detection plans for many classes and builds none, so a builder waits until here."""
        self.build = builder(self.cls)
        return self.build(*values)

    def step_for(self, tag: int) -> Step:
        slot, field = self.fields.get(tag >> 3, (-1, None))
        if field is None or not _accepts(field, tag & 7):
            # Not remembered, or the input would decide how large the table grows.
            return (KEEP_UNKNOWN if self.selection is None else SKIP_OTHER, -1, None, ())
        rivals = tuple(
            other_slot
            for other_slot, other in self.fields.values()
            if field.oneof and other.oneof == field.oneof and other is not field
        )
        if self.selection is None:
            action, detail = _action(field, tag & 7, None)
        elif field.name in self.selection:
            action, detail = _action(field, tag & 7, self.selection[field.name])
        else:
            action, detail = {VARINT: SKIP_VARINT, LEN: SKIP_BYTES}.get(tag & 7, SKIP_OTHER), None
        step = self.steps[tag] = (action, slot, detail, rivals)
        if action <= ADD_MESSAGE and tag < 128 * 128:
            self.inline_steps[tag] = step
            if tag < 128 and not rivals:
                self.usual_steps[tag] = step
        return step


def plan_for(cls: type[Message], only: Iterable[str] | None = None) -> Plan:
    """The plan for the dotted paths in `only`, or for every field."""
    schema = class_schema(cls)
    if only is None:
        schema.read_plan = schema.read_plan or Plan(cls, schema.fields, None)
        return schema.read_plan  # type: ignore[no-any-return]
    paths = only if isinstance(only, str) else tuple(only)
    plan: Plan | None = schema.partial_plans.get(paths)
    if plan is None:
        if len(schema.partial_plans) >= _MOST_PLANS:  # the paths may come from outside
            schema.partial_plans.clear()
        plan = schema.partial_plans[paths] = Plan(cls, schema.fields, select(cls, paths))
    return plan


def selected_plan(cls: type[Message], selection: Selection) -> Plan:
    return plan_for(cls) if selection is None else Plan(cls, cls._schema.fields, selection)


def resolve_path(cls: type[Message], path: str) -> list[Field]:
    """Return the fields along a dotted path. A path passes through a map to its values."""
    found: list[Field] = []
    for name in path.split("."):
        if found and found[-1]._scalar:
            raise Error(f"{quoted(path)}: {found[-1]._label} is not a message and has no fields")
        found.append(class_schema(found[-1].kind if found else cls).field(name))
    return found


def select(cls: type[Message], paths: Iterable[str] | None) -> Selection:
    """Turn the paths of `only=` into a tree."""
    if paths is None:
        return None
    root: dict[str, Any] = {}
    for path in [paths] if isinstance(paths, str) else paths:
        *parents, leaf = resolve_path(cls, path)
        branch = root
        for parent in parents:
            branch = branch.setdefault(parent.name, {})
            if branch is None:  # a shorter path took all of it
                break
        else:
            branch[leaf.name] = None
    return root


def _may_grow(field: Field) -> bool:
    return field._default is None or field.repeated or field.key is not None


def _accepts(field: Field, wire_type: int) -> bool:
    if field.key:
        return wire_type == LEN
    return wire_type == field._wire_type or (field.repeated and wire_type == LEN)


def _action(field: Field, wire_type: int, selection: Selection) -> tuple[int, Any]:
    scalar = field._scalar
    if field.key:
        return ADD_ENTRY, entry_plan(field.key, field.kind, selection)
    if scalar is None:
        return ADD_MESSAGE if field.repeated else SET_MESSAGE, selected_plan(field.kind, selection)
    if field.repeated:
        return OTHER_SCALAR if wire_type == scalar._wire_type else ADD_PACKED, scalar
    if wire_type == VARINT:
        return SET_VARINT, _VarintReader(scalar)
    return SET_TEXT if scalar is STRING else OTHER_SCALAR, scalar


def entry_plan(key_kind: Any, value_kind: Any, selection: Selection) -> Plan:
    """On the wire, a map entry is a message with a key and a value. It has no class."""
    key, value = Field(1, key_kind), Field(2, value_kind)
    key.name, value.name = "key", "value"
    return Plan(None, (key, value), {"key": None, "value": selection})
