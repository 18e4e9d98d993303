"""Ops: what the executions of one op have in common, such as its name, shapes and work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from enum import Enum
from typing import NamedTuple

from .._notes import without_folder
from .vocabulary.activities import Activity


class Kind(str, Enum):
    """Kinds of time. A GPU op has launch and kernel time for the same work, so never add them."""

    KERNEL = "kernel"
    COPY = "copy"
    LAUNCH = "launch"
    CPU = "cpu"
    WAIT = "wait"  # a thread waits for ops or input stages that run on other threads
    RUNTIME = "runtime"  # what a host does besides ops, such as scheduling and Python calls


OP_KINDS = (Kind.KERNEL, Kind.COPY, Kind.LAUNCH, Kind.CPU)
HOST_KINDS = (Kind.CPU, Kind.LAUNCH, Kind.WAIT)


class Tensor(NamedTuple):
    """A dtype and dimensions. None means not recorded, and a dimension of -1 is unknown."""

    dtype: str | None = None
    dimensions: tuple[int, ...] | None = None

    def __str__(self) -> str:
        """Such as `float32[8,?]`, or `?` if nothing is recorded."""
        if self.dimensions is None:
            return self.dtype or "?"
        sizes = ",".join("?" if size < 0 else str(size) for size in self.dimensions)
        return f"{self.dtype or ''}[{sizes}]"


UNKNOWN_TENSOR = Tensor()


class Shapes(NamedTuple):
    """An op's input and output tensors. None means not recorded."""

    inputs: tuple[Tensor, ...] | None = None
    outputs: tuple[Tensor, ...] | None = None

    def as_text(self) -> tuple[tuple[str, ...] | None, tuple[str, ...] | None]:
        inputs, outputs = (None if side is None else tuple(map(str, side)) for side in self)
        return inputs, outputs


Parameters = Mapping[str, str]  # the dtype and shape of each parameter of a program, by its name


class Arguments(NamedTuple):
    """What a profile's event records of the call of a TensorFlow op."""

    inputs: tuple[Tensor, ...] | None
    equation: str | None


class Work(NamedTuple):
    """One execution of an op. A multiplication with an addition is two FLOPs."""

    flops: int
    bytes: int | None  # read and written
    origin: str
    off_chip_bytes: int | None = None  # the part of `bytes` in main memory, if that is recorded
    dtype: str | None = None  # the type in which it computes, as `number_type` names it
    is_product: bool = False  # a matrix product, which can run on units such as tensor cores
    precision: str | None = None  # of a product, as XLA names it: "HIGHEST", "BF16_BF16_F32_X3"


class Signature(NamedTuple):
    """What is recorded of work that cannot be counted. Equal work has equal signatures."""

    text: str  # stands for its shapes, and for its attributes if those are recorded
    has_attributes: bool = False
    depends_on_data: bool = False  # true for a loop of unknown length, for example
    uncounted: tuple[str, ...] = ()  # XLA's opcodes and library calls whose FLOPs are missing
    unsized: tuple[str, ...] = ()  # the dtypes whose bytes are missing


class Exchange(NamedTuple):
    """One execution of a collective on one device. None means not recorded."""

    opcode: str  # such as "all-reduce", also for the start and the end of an asynchronous one
    bytes: int | None  # of its result
    group_size: int | None
    started_by: str | None = None  # for the end of an asynchronous one, the op that began it
    group_count: int | None = None  # if it is known only that so many groups share all devices

    @property
    def bytes_sent(self) -> float | None:
        """The least that each device must send. A group of unknown size counts as two devices."""
        size, devices = self.bytes, self.group_size or 2
        if size is None:
            return None
        if self.opcode == "reduce-scatter":
            return size * (devices - 1)
        rounds = {"all-reduce": 2, "all-gather": 1, "all-to-all": 1}.get(self.opcode)
        if rounds:
            return rounds * size * (devices - 1) / devices
        return size if self.opcode == "collective-permute" else None


class Launch(NamedTuple):
    """How a GPU kernel was started."""

    grid: tuple[int, ...] | None = None
    block: tuple[int, ...] | None = None
    registers: int | None = None  # for each thread
    tensor_cores: bool | None = None


class Op(NamedTuple):
    """What the executions of one op, or of one event of the runtime, have in common."""

    name: str
    type: str | None
    device: str
    kind: Kind
    made_from: str | None = None  # for a compiled op, the scoped name of the framework's op
    source_line: str | None = None  # the "file:line" of a compiled op or a Python function
    kernel: str | None = None  # the GPU function
    host: str = ""  # if the trace has several
    program_and_name: tuple[str, str] | None = None  # for a compiled op; `name` may join the two
    source_folder: str = ""  # the path before `source_line`. It stays out of written files
    # These are set if `Requirements.causes` asks for them.
    activity: Activity | None = None
    subject: str = ""  # a function, or a stage's path from the consumer down, such as "Root::Map"
    has_fixed_parallelism: bool = False  # for a stage
    # These are set if `Requirements.work` asks for them, and the recording allows.
    work: Work | None = None
    launch: Launch | None = None
    copied_bytes: int | None = None
    exchange: Exchange | None = None  # for a collective
    signature: Signature | None = None  # if work cannot be counted; `work` is then a lower bound

    @property
    def whole_work(self) -> Work | None:
        return None if self.signature else self.work

    @property
    def has_all_flops(self) -> bool:
        return bool(self.work) and not (self.signature and self.signature.uncounted)

    @property
    def unknown_parts(self) -> tuple[str, ...]:
        return (*self.signature.uncounted, *self.signature.unsized) if self.signature else ()

    @property
    def source_path(self) -> str | None:
        return self.source_line and self.source_folder + self.source_line

    @property
    def source_file(self) -> str:
        return (self.source_line or "").rpartition(":")[0]

    def with_source(self, path_and_line: str | None) -> Op:
        """Add a source line, unless the op already has one."""
        if self.source_line or not path_and_line:
            return self
        line = without_folder(path_and_line)
        return self._replace(source_line=line, source_folder=path_and_line.removesuffix(line))


def types_by_name(ops: Iterable[Op]) -> dict[str, str]:
    """The type of each op. Copies are ignored, because their type is a direction."""
    types: dict[str, str] = {}
    for op in ops:  # the last type in the alphabet wins, so that the ops' order does not matter
        if op.type and op.kind is not Kind.COPY and op.type > types.get(op.name, ""):
            types[op.name] = op.type
    return types
