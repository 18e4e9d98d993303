"""Stand-ins for names and ids. A name keeps only the fixed words that an analysis goes by."""

from __future__ import annotations

import re
from collections import defaultdict
from string import ascii_letters

from .._notes import without_folder
from .._trace.hlo.formulas import FLOPS
from .._trace.vocabulary.activities import XLA_COLLECTIVE, Activity
from .._trace.vocabulary.ops import (
    ASYNCHRONOUS_PARTS,
    AUTOTUNING_KERNEL,
    BOOKKEEPING,
    CALLBACK_NAME,
    COLLECTIVE_KERNELS,
    COLLECTIVE_NAME,
    COPY_KERNEL,
    activity_of_type,
    is_function_call,
    registered_types,
    uses_tensor_cores,
)
from .._trace.vocabulary.profiles import ASYNCHRONOUS_STAGE, COPY_ENDS, TYPE_IN_NAME
from .._trace.vocabulary.scopes import (
    CONTROL_WORD,
    GRADIENTS,
    JAX_SIGN,
    NUMBERING,
    OPTIMIZER,
    is_an_op,
    says_nothing,
)
from .._trace.vocabulary.step_stats import split_input
from .._trace.work.tensorflow import has_formula

_OP_TYPES = registered_types()
_COPY = re.compile(r"(?i:mem(?:cpy|set)(?:[dhap](?:to|2)[dhap])?)|RecvTensor")

# The words of the opcodes that have no formula, and of the profiler's and Grain's categories.
_OTHER_CATEGORY_WORDS = """
    after all barrier base batch bit cholesky collective conditional custom data dependency dilated
    domain elementwise enqueue formatting generator grad host inference infeed input loop megacore
    meta non norm opt outfeed output permute prefetch preprocessing read recv rng send solve state
    to topk training triangular unknown
"""
_CATEGORY_WORDS = frozenset(re.split(r"[\s-]+", " ".join([_OTHER_CATEGORY_WORDS.strip(), *FLOPS])))

# A stage of tf.data is mostly named after its op: `ParallelMapDatasetV2` runs `ParallelMapV2`.
_OTHER_STAGES = """
    EmptyRepeat EmptySkip EmptyTake FileCache FileCacheImpl FiniteRepeat FiniteSkip FiniteTake
    ForeverRepeat FromTensor Iterator MemoryCache MemoryCacheImpl MemoryReader MemoryWriter Root
"""
_STAGES = frozenset(_OTHER_STAGES.split()) | {
    name.replace("Dataset", "") for name in _OP_TYPES if "Dataset" in name
}

# A count under this stays, so that both sides can speak of step 7 or of GPU 1. A larger one could
# be a seed or an account number.
LARGE = 100_000
_SMALL = r"[0-9]{1,5}(?![0-9])"

_TENSORFLOW_TYPE = re.compile(r"[A-Z_][\w>]*")
# How the stand-in for a type starts, so that it has the same activity: in TensorFlow, and in XLA.
_TYPE_PREFIXES: dict[Activity | None, tuple[str, str]] = {
    Activity.COLLECTIVE: ("Collective_", "all-reduce-"),
    Activity.INPUT_WAIT: ("QueueDequeue_", "infeed-"),
    Activity.INPUT_WORK: ("QueueEnqueue_", "QueueEnqueue-"),
    Activity.COPY: ("Type_", "outfeed-"),
    Activity.CONTAINER: ("RemoteCall_", "RemoteCall-"),
}
_TELLING_START = re.compile(r"IteratorGetNext|(?i:memcpy)")
_COPY_START = re.compile(r"(?i:mem(?:cpy|set)(?:[dhap](?:to|2)[dhap])?)")
_COLLECTIVE = re.compile("|".join([*COLLECTIVE_KERNELS, XLA_COLLECTIVE]))
# These words must be followed by a dot.
_TELLING_WORD = re.compile("|".join([COLLECTIVE_NAME.pattern, CALLBACK_NAME.pattern, COPY_KERNEL]))
_TENSOR_CORE_SIGNS = {True: "_hmma", False: "_simt", None: ""}
_EDGE = re.compile(r"edge_([0-9]{1,18})_")
# A part of a name is what stands between slashes and brackets. `/_12` ends a Send's name.
_PART = re.compile(
    rf"(?P<safe>(?<![^/(])(?:p?jit|[pv]map|jvp|transpose)(?=\()|(?<=/)_{_SMALL}(?=/|\Z)"
    r"|(?<![^/])(?:gradient_tape|rematted_computation)(?=/)|(?<=/)dynamic_update_slice\Z)"
    r"|(?P<loop>(?<=while/)body(?=/))|(?P<before><?)(?P<word>[^/()]+)"
)
_DEVICE_PART = re.compile(
    r"(?i:job:(?:localhost|worker|ps|chief|master|evaluator)\b|host:(?:CPU|metadata)\b"
    rf"|(?:replica:|task:|context#|stream[:#]|(?:device:)?(?:xla_)?[cgt]pu:){_SMALL}"
    rf"(?: SparseCore {_SMALL})?"
    r"|stream:all|stream|memcpy|sync|[cgt]pu|job:|device:|custom:|Task Environment|costwire)"
)
_THREAD = re.compile(
    rf"(?:Stream #{_SMALL}|python3?|main|tf_Compute|tf_XLAEigen|tf_data_(?:iterator_get_next)?)?"
)
_ALLOCATOR = re.compile(
    r"(?i:[cgt]pu|xla|cuda|rocm|mkl|host|device|bfc|pool|async|malloc|managed|pinned|default"
    rf"|small|large|collective|scoped|allocator|[_:-]|(?<![0-9]){_SMALL})*"
)
_DETAIL = re.compile(
    r"\b(?:regs|shm|static_shared|dynamic_shared|grid|block|occ_pct|size|num_bytes|dest|async)"
    r":[0-9][0-9,.]{0,40}"
)


def is_copy(text: str) -> bool:
    return bool(_COPY.fullmatch(text))


def is_op_type(text: str) -> bool:
    """A type with a formula counts too, as older versions of TensorFlow had other forms of it."""
    return text in _OP_TYPES or is_copy(text) or has_formula(text)


def is_category(text: str) -> bool:
    """Such as the opcode `dynamic-slice`, or the profiler's "loop fusion"."""
    return _CATEGORY_WORDS.issuperset(re.split("[ -]", text))


def is_stage(text: str) -> bool:
    return text in _STAGES


class StandIns:
    """The same name always gets the same stand-in. They count up, so none can be reversed."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._ids: defaultdict[str, dict[int, int]] = defaultdict(dict)

    def id(self, kind: str, value: int) -> int:
        """Each kind of id counts up from 1. The values 0 and -1 stand for none, so they stay."""
        ids, signed = self._ids[kind], (value + 2**63) % 2**64 - 2**63
        return value if signed in (0, -1) else ids.setdefault(signed, len(ids) + 1)

    def count(self, value: int) -> int:
        """Redact a step's or a device's number. A small one stays as it is."""
        return value if abs(value) < LARGE else LARGE + self.id("count", value)

    def word(self, text: str) -> str:
        return f"n{self._numbers.setdefault(text, len(self._numbers) + 1)}" if text else ""

    def name(self, text: str) -> str:
        """Redact an op, scope or function: `jit(step)/dense/MatMul` gives `jit(n1)/n2/n3`."""
        if text in BOOKKEEPING or is_copy(text):
            return text
        edge = _EDGE.match(text)  # it carries the output of the op that is named after this
        start = f"edge_{self.id('edge', int(edge[1]))}_" if edge else ""
        return start + _PART.sub(self._part, text[edge.end() if edge else 0 :])

    def _part(self, found: re.Match[str]) -> str:
        if found["safe"]:
            return found["safe"]
        word, kind = found["word"] or "", ""
        if found["loop"] or CONTROL_WORD.fullmatch(word) or "->" in word:  # no part of a layer
            return f"control_{self.word(found[0])[1:]}"
        if GRADIENTS.fullmatch(f"{word}/"):
            return f"gradient_tape_{self.word(word)[1:]}"
        if OPTIMIZER.fullmatch(word):
            return f"optimizer_{self.word(word)[1:]}"
        if collective := _COLLECTIVE.match(word):
            kind = f"{collective[0]}_"
        elif telling := _TELLING_WORD.match(word):
            kind = f"{telling[0]}."
        elif "nextiteration" in word.replace("_", "").lower():  # a cost graph has no types
            kind = "NextIteration_"
        elif "__cf__" in word:  # a folded constant, whose memory is no leak
            kind = "__cf__"
        if found["before"]:  # as in `<lambda>`
            return f"<{self.word(word.removesuffix('>'))}>"
        return kind + self.word(word)

    def scope_or_argument(self, text: str) -> str:
        """Redact an XLA instruction's `op_name`, keeping its layer: `params['w']` gives `n1.n2`."""
        if "/" not in text:
            return ".".join(map(self.name, re.split(r"(?<=.)(?=[.[])", text, maxsplit=1)))
        if JAX_SIGN.search(text):
            return self.name(text)
        parts = zip(text.split("/"), self.name(text).split("/"))
        return "/".join(f"{new}_grad" if is_an_op(old) else new for old, new in parts)

    def source(self, path_and_line: str | None) -> tuple[str, int]:
        file, _, line = without_folder(path_and_line or "").rpartition(":")
        return self.word(file), self.id("line", int(line[-18:]) if line.isdecimal() else 0)

    def input(self, text: str) -> str:
        name, port = split_input(text)
        if port is None:
            return f"^{self.name(name)}"
        return self.name(name) + ("" if name == text else f":{self.count(port)}")

    def type(self, text: str) -> str:
        """Redact an op's type or category, as any annotation with a colon seems to have a type."""
        if not text or is_op_type(text) or is_category(text):
            return text
        whole, _, part = text.rpartition("-")
        if whole and part in ASYNCHRONOUS_PARTS:  # such an op only starts or awaits its work
            return f"{self._unknown_type(whole)}-{part}"
        return self._unknown_type(text)

    def _unknown_type(self, text: str) -> str:
        if is_function_call(text):
            prefix = "__" if text.startswith("__") else "XlaLaunch_"
        elif start := _TELLING_START.match(text):
            prefix = f"{start[0]}_"
        else:
            in_tensorflow, in_xla = _TYPE_PREFIXES.get(activity_of_type(text), ("Type_", ""))
            prefix = in_tensorflow if _TENSORFLOW_TYPE.fullmatch(text) else in_xla
        return prefix + self.word(text)

    def stage(self, text: str) -> str:
        """Redact a stage of an input pipeline. It may have an index, as in `Interleave[3]`."""
        if indexed := re.fullmatch(r"([^\[]*)\[([0-9]{1,18})\]", text):
            return f"{self.stage(indexed[1])}[{self.count(int(indexed[2]))}]"
        if is_stage(text):
            return text
        waits = ASYNCHRONOUS_STAGE.search(text)
        return (f"{waits[0]}_" if waits else "") + self.word(text)

    def module(self, text: str) -> str:
        """Redact a program's name to match its function's: `f` is compiled as `jit_f`."""
        prefix, _, function = text.partition("_")
        if prefix not in ("jit", "pjit", "pmap"):
            return self.word(text)
        return f"{prefix}_{self.word('lambda' if function.strip('_') == 'lambda' else function)}"

    def kernel(self, text: str) -> str:
        """Redact a kernel or an XLA instruction. `copy.3` and its kernel `copy_3` still match."""
        if is_copy(text):
            return text
        scope, slash, last = text.rpartition("/")
        if slash:  # only the last part tells what it does
            return f"{self.word(scope)}/{self.kernel(last)}"
        text = text.removesuffix(".kd")
        key = re.sub("[.-]", "_", text)  # as XLA names an instruction's kernel
        found = _TELLING_WORD.match(text) or AUTOTUNING_KERNEL.search(text)
        if found and not _COLLECTIVE.match(text):
            return f"{found[0]}.{self._numbered(key)}"
        if says_nothing(family := NUMBERING.sub("", text)) and family.endswith("fusion"):
            return self._numbered(key, "_fusion" + _TENSOR_CORE_SIGNS[uses_tensor_cores(text)])
        type_in_name = TYPE_IN_NAME.fullmatch(text)
        typed = type_in_name or TYPE_IN_NAME.fullmatch(
            re.sub(r"_(?=\d)", ".", key).replace("_", "-")
        )
        kind = "command_buffer" if text.startswith("command_buffer") else None
        if found := _COLLECTIVE.match(text) or COPY_ENDS.search(text) or _COPY_START.match(text):
            kind = found[0]
        if typed and not (kind and typed[1]):
            kind = typed[1] or typed[2]
        separator = "." if type_in_name and type_in_name[2] else "_"
        stand_in = self._numbered(key, _TENSOR_CORE_SIGNS[uses_tensor_cores(text)])
        return f"{kind}{separator}{stand_in}" if kind else stand_in

    def _numbered(self, key: str, sign: str = "") -> str:
        """Make a stand-in that keeps a family, whose names differ only in a final number."""
        family = NUMBERING.sub("", key)
        return self.word(family) + sign + (f"_{self.word(key)[1:]}" if family != key else "")

    def device(self, text: str) -> str:
        return "/".join(self.after(_DEVICE_PART, part) for part in text.split("/"))

    def thread(self, text: str) -> str:
        return self.after(_THREAD, text)

    def allocator(self, text: str) -> str:
        return text if len(text) < 100 and _ALLOCATOR.fullmatch(text) else self.word(text)

    def after(self, known: re.Pattern[str], text: str) -> str:
        """Keep what `known` matches at the start, and give the rest one stand-in."""
        found = known.match(text)
        kept = found[0] if found else ""
        joint = "_" if kept[-1:].isalnum() and kept != text else ""
        return kept + joint + self.word(text[len(kept) :])


def launch_details(text: str) -> str:
    """Keep the numbers that say how a kernel or a copy was started."""
    return " ".join(_DETAIL.findall(text))


def equation(text: str) -> str:
    """Redact an Einsum's equation, by renaming its letters in alphabetical order."""
    letters = dict(zip(dict.fromkeys(re.findall("[a-zA-Z]", text)), ascii_letters))
    return "".join(letters.get(char, char) for char in re.findall(r"[a-zA-Z.,>-]", text))
