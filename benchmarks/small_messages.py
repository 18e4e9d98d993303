"""Time one small message at a time: python benchmarks/small_messages.py [--baseline COMMIT]

docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import costwire as cw
from commits import ROOT, source_at
from costwire.protos import MemoryLogRawAllocation, RunMetadata
from peers import google_class

SHARED = ROOT.parent / "shared"
COUNT, ROUNDS = 500, 60


class Sample(NamedTuple):
    """Real messages of one class, and the fields that the jobs keep or set."""

    name: str
    messages: Sequence[cw.Message]
    number_field: str
    other_field: str


# A function, and the items to call it on.
Job = tuple[Callable[[Any], Any], Sequence[Any]]


def samples() -> list[Sample]:
    run = cw.load(SHARED / "corpus/captured/resnet50.runmeta.pb", RunMetadata).message
    log = cw.load(SHARED / "corpus/captured/mlp_bfc.memory.log", MemoryLogRawAllocation)
    allocations = [record.message for record in log.records]
    nodes = [node for lane in run.step_stats.dev_stats for node in lane.node_stats]
    return [
        Sample("MemoryLogRawAllocation", allocations, "num_bytes", "step_id"),
        Sample("NodeExecStats", nodes, "all_start_micros", "node_name"),
        Sample("CostGraphDef.Node", run.cost_graph.node, "compute_cost", "name"),
    ]


def costwire_jobs(codec: Any, sample: Sample, encodings: list[bytes]) -> dict[str, Job]:
    cls = codec.protos.by_name(sample.name)
    messages = [codec.decode(cls, data) for data in encodings]
    only, change = [sample.number_field, sample.other_field], {sample.number_field: 7}
    return {
        "decode": (lambda data: codec.decode(cls, data), encodings),
        "decode, `only=` two fields": (lambda data: codec.decode(cls, data, only=only), encodings),
        "encode": (lambda message: codec.encode(message), messages),
        "replace": (lambda message: codec.replace(message, **change), messages),
        "update": (lambda message: codec.update(message, sample.number_field, 7), messages),
    }


def protobuf_jobs(sample: Sample, encodings: list[bytes]) -> dict[str, Job]:
    cls = google_class("python", SHARED / "schema/tensorflow.desc", f"tensorflow.{sample.name}")
    messages = [cls.FromString(data) for data in encodings]

    def changed_copy(message: Any) -> Any:
        copy = cls()
        copy.CopyFrom(message)
        setattr(copy, sample.number_field, 7)
        return copy

    decoding = (lambda data: cls.FromString(data), encodings)
    return {
        "decode": decoding,
        "decode, `only=` two fields": decoding,
        "encode": (lambda message: message.SerializeToString(), messages),
        "replace": (changed_copy, messages),
        "update": (changed_copy, messages),
    }


def microseconds(job: Job) -> float:
    function, items = job
    start = time.perf_counter()
    for item in items:
        function(item)
    return (time.perf_counter() - start) / len(items) * 1e6


def imported(commit: str, folder: Path) -> Any:
    """The package works under any name, so two versions can share a process."""
    (source_at(commit, folder) / "costwire").rename(folder / "costwire_baseline")
    sys.path.append(str(folder))
    return import_module("costwire_baseline")


def report(codecs: dict[str, Any]) -> None:
    peers = [f"Speed / {name}" for name in ("protobuf, pure Python", *list(codecs)[1:])]
    print(f"| Message | Job | Microseconds | {' | '.join(peers)} |")
    print(f"{'|---' * (len(peers) + 3)}|")
    for sample in samples():
        spread = range(0, COUNT * len(sample.messages), len(sample.messages))
        encodings = [cw.encode(sample.messages[position // COUNT]) for position in spread]
        ours, *baselines = (costwire_jobs(codec, sample, encodings) for codec in codecs.values())
        sides = [ours, protobuf_jobs(sample, encodings), *baselines]
        label = f"`{sample.name}`, {sum(map(len, encodings)) // COUNT} bytes"
        for name in ours:
            rounds = [[microseconds(side[name]) for side in sides] for _ in range(ROUNDS)]
            best, *others = map(min, zip(*rounds))
            ratios = " | ".join(f"{other / best:.2f}x" for other in others)
            print(f"| {label} | {name} | {best:.2f} | {ratios} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", help="a commit to compare with")
    baseline = parser.parse_args().baseline
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    with tempfile.TemporaryDirectory() as folder:
        codecs = {"costwire": cw}
        if baseline:
            codecs[baseline] = imported(baseline, Path(folder))
        report(codecs)


if __name__ == "__main__":
    main()
