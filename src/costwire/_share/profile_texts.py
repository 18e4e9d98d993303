"""The safe form of the names of a profile's events, and of the texts in their stats."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from .._trace.ops import Tensor
from .._trace.vocabulary import profiles, python
from .._trace.vocabulary.ops import STAGE_PREFIX
from .._trace.vocabulary.scopes import made_from_name
from .._trace.work.model import BITS_IN_NAME, exchange_in_text
from .._trace.xspace.load.op_details import parse_tensor, shapes_of
from .._trace.xspace.load.plane import WORK_DETAILS
from ..protos import XPlane
from .stand_ins import StandIns, equation, launch_details

_DTYPE = re.compile(
    r"(?:bool|pred|half|float|double|string|resource|variant|token|(?:b?float|complex|q?u?int|bf"
    r"|[fsuc])[0-9]{1,3}(?:_?e[0-9]m[0-9](?:b11)?(?:fn)?(?:uz?)?)?)(?:_ref)?"
)
_RUNTIME = re.compile(
    "|".join([*profiles.RUNTIME_ROOTS, profiles.STAGE_FUNCTION, f"{profiles.THREAD_POOL}(?:::)?"])
)
_KNOWN_EVENTS = (
    profiles.ALLOCATION,
    profiles.DEALLOCATION,
    profiles.TASK_START,
    *profiles.UNNAMED_CALLS,
)
_KNOWN_FUNCTIONS = (
    profiles.RUNTIME_EVENT,
    python.FETCHES,
    python.AWAITS_WORK,
    python.BLOCKS,
    python.COLLECTOR_HOOK,
    python.IMPORT,
    python.JAX_TRACING,
    python.LISTENS,
    python.PROFILER_EDGE,
    python.THREAD_START,
)
_MARKS_OF_RUNTIME = re.compile(f"({python.NO_ANNOTATION.pattern})")
_WORD = re.compile(r"[A-Z]+(?![a-z])|[^\W\d_][^\W\d_A-Z]*|\d+")
_RUNTIME_WORDS = {"H", "D", "2"}.union(
    *map(
        _WORD.findall,
        (profiles.RUNTIME_EVENT.pattern, _RUNTIME.pattern, profiles.JAX_DISPATCH.pattern),
    )
)


class Texts:
    def __init__(self, names: StandIns, planes: Iterable[XPlane]) -> None:
        self.names, self._ops_named_by_type = names, _ops_named_by_type(planes)
        self._variants: defaultdict[str, dict[str, int]] = defaultdict(dict)  # by their safe form

        def one_of(pattern: str) -> Callable[[str], str]:
            return lambda text: text if re.fullmatch(pattern, text) else names.word(text)

        # By the name of a stat. Any other text is dropped.
        self.of_stats: dict[str, Callable[[str], str]] = {
            **dict.fromkeys(WORK_DETAILS, launch_details),
            **dict.fromkeys(("tf_op", "level 0"), self.annotation),
            **dict.fromkeys(("hlo_category", "_ipl_stage_cat"), names.type),
            "hlo_op": lambda text: names.kernel(text.rpartition("::")[2] or text),
            "hlo_module": names.module,
            "source": lambda text: "{}:{}".format(*names.source(text)),
            "prefix": names.name,
            "name": self._scope_or_module,
            "step_name": self.step,
            "_ipl_stage_name": names.stage,
            "allocator_name": names.allocator,
            "shape": self._shapes,
            "equation": equation,
            "tf_function_call": one_of("(notT|t)raced-(nonXla|xla)"),
            "autotune": one_of("true|false"),
            "region_type": one_of("output|temp|persist|dynamic"),
            "device_vendor": one_of("Nvidia|AMD"),
        }

    def on_host(self, text: str) -> str:
        names = self.names
        if text in _KNOWN_EVENTS:
            return text
        if text.startswith("$"):
            return self._python(text)
        if text.endswith(profiles.AWAIT):
            return profiles.AWAIT
        if text.startswith(STAGE_PREFIX):
            return "::".join(map(names.stage, text.partition("#")[0].split("::")))
        if text.startswith(profiles.END_PREFIX):
            return profiles.END_PREFIX + names.kernel(text.removeprefix(profiles.END_PREFIX))
        if text.startswith(profiles.EAGER_PREFIX):
            return profiles.EAGER_PREFIX + names.type(text.removeprefix(profiles.EAGER_PREFIX))
        if profiles.FRAMEWORK_OP.fullmatch(text):
            return self.annotation(text)
        if call := profiles.JAX_CALL.fullmatch(text):
            return f"{text[: call.start(1)]}{names.name(call[1])})"
        if profiles.JAX_DISPATCH.fullmatch(text):
            return _known_words(text.partition(" ")[0])
        if known := profiles.RUNTIME_EVENT.match(text) or _RUNTIME.match(text):
            rest = names.word(text[known.end() :])
            safe = f"{_known_words(known[0])} {rest}" if rest else _known_words(known[0])
        else:  # keep the signs, such as "::", that show it is not the user's annotation
            parts = _MARKS_OF_RUNTIME.split(text)
            safe = "".join(part if n % 2 else names.name(part) for n, part in enumerate(parts))
        signs = (*profiles.ACCELERATOR_CALLS, profiles.SYNCHRONIZE)
        return " ".join([safe, *(sign for sign in signs if sign in text and sign not in safe)])

    def _python(self, text: str) -> str:
        """A function keeps its name only if that is one which an analysis goes by."""
        names, function = self.names, python.FUNCTION.fullmatch(text)
        is_known = text == python.SLEEP or any(known.match(text) for known in _KNOWN_FUNCTIONS)
        if not function:  # a built-in function
            words = text[1:].removeprefix("<unknown> ").split(" ")
            return text if is_known else "$" + " ".join(map(names.word, words))
        file, _, line = function[1].rpartition(":")
        if file not in python.KNOWN_FILES:
            file = f"<frozen {names.word(file)}>" if python.is_entry(file) else names.word(file)
        name = function[2] if is_known else names.name(function[2])
        return f"${file}:{names.id('line', int(line[-18:]))} {name}"

    def on_device(self, text: str) -> str:
        """A kernel, an op, or on a TPU a whole instruction."""
        if text == profiles.LOSS_EVENT:
            return text
        if " = " not in text:
            is_op = profiles.FRAMEWORK_OP.fullmatch(text)
            return self.annotation(text) if is_op else self.names.kernel(text)
        # Two instructions can differ only in what is dropped, and must still be two ops.
        safe = self._instruction(text)
        variants = self._variants[safe]
        number = variants.setdefault(text, len(variants) + 1)
        return safe if number == 1 else f"{safe}, variant={number}"

    def _instruction(self, text: str) -> str:
        name, _, rest = text.partition(" = ")
        call, shapes = profiles.HLO_CALL.search(rest), shapes_of(text, {})
        name = f"{'%' if name.startswith('%') else ''}{self.names.kernel(name.lstrip('%'))} = "
        if not call or not shapes:
            return name
        inputs, outputs = (", ".join(map(self._hlo_tensor, side or ())) for side in shapes)
        sign = f", handler={profiles.BETWEEN_SLICES}" if profiles.BETWEEN_SLICES in rest else ""
        exchange = exchange_in_text(call[1], shapes, rest)
        inputs += f" %{self.names.kernel(exchange.started_by)}" if exchange.started_by else ""
        if exchange.group_size or exchange.group_count:
            sign += f", replica_groups=[{exchange.group_count or 1},{exchange.group_size or 0}]<="
        return f"{name}({outputs}) {self.names.type(call[1])}({inputs}){sign}"

    def annotation(self, text: str) -> str:
        """`name:Type`, where either part can be missing, perhaps with `#key=value#` after it."""
        if text.startswith(profiles.MODULE_ANNOTATION):
            return profiles.MODULE_ANNOTATION
        name_and_type = text.partition("#")[0]
        name, op_type = profiles.split_scoped_name(name_and_type)
        colon = "" if name == name_and_type else ":"
        if name == op_type or name in self._ops_named_by_type:
            name = self.names.type(name)
        else:
            name = self.names.name(made_from_name(name))
        return name + colon + self.names.type(op_type)

    def module(self, text: str) -> str:
        found = profiles.MODULE.fullmatch(text)
        if not found:
            return self.names.module(text)
        return (
            f"{self.names.module(found[1])}({self.names.id('program_id', int(found[2])) % 2**64})"
        )

    def step(self, text: str) -> str:
        number = profiles.LAST_NUMBER.search(text)
        if not number:
            return f"{self.names.word(text)}_"  # a stand-in alone would end in a number
        name = self.names.word(text[: number.start()].strip())
        return f"{name} {self.names.count(int(number[0]))}".lstrip()

    def _scope_or_module(self, text: str) -> str:
        is_module = text.startswith(profiles.JIT_PREFIX) and "/" not in text
        return self.names.module(text) if is_module else self.names.name(made_from_name(text))

    def _shapes(self, text: str) -> str:
        if not text.startswith("("):
            return self._tensor(parse_tensor(text))
        tensors = map(parse_tensor, text[1:-1].split(";"))
        return f"({';'.join(map(self._tensor, tensors))})"

    def _hlo_tensor(self, tensor: Tensor) -> str:
        return self._tensor(tensor) + ("[?]" if tensor.dimensions is None else "")

    def _tensor(self, tensor: Tensor) -> str:
        dtype = tensor.dtype or ""
        if not _DTYPE.fullmatch(dtype):
            size = BITS_IN_NAME.match(dtype)  # an unknown dtype's bytes go by this
            dtype = (size[0] if size else "") + self.names.word(dtype)
        sizes = tensor.dimensions
        return dtype if sizes is None else f"{dtype}[{','.join(map(str, sizes))}]"


def _ops_named_by_type(planes: Iterable[XPlane]) -> set[str]:
    """Ops whose name is their type, as eager ops' names are. Redaction must keep the two equal."""
    found = set()
    for event in (event for plane in planes for event in plane.event_metadata.values()):
        name, _, op_type = event.name.partition("#")[0].partition(":")
        if event.name.startswith(profiles.EAGER_PREFIX):
            found.add(event.name.removeprefix(profiles.EAGER_PREFIX))
        elif name == op_type:
            found.add(name)
    return found


def _known_words(name: str) -> str:
    """The patterns for the runtime's events match any class name, and that may be the user's."""

    def safe(word: str) -> str:
        return word if word in _RUNTIME_WORDS else "0" if word.isdecimal() else "X"

    return _WORD.sub(lambda found: safe(found[0]), name)
