"""Measure one runtime on one `StepStats` file, and print the figures as JSON for codec.py."""

from __future__ import annotations

import gc
import json
import mmap
import sys
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import peers
from peers import Codec

FIELDS = ("node_name", "all_start_micros", "all_end_rel_micros")
REPEATS = 2
COPIES = 4


def costwire_codec() -> Codec:
    import costwire as cw
    from costwire.protos import StepStats

    decode = partial(cw.decode, StepStats)
    only = [f"dev_stats.node_stats.{name}" for name in FIELDS]
    return Codec(decode, cw.encode, partial(decode, only=only))


def timed(function: Callable[[Any], Any], argument: Any) -> tuple[float, Any]:
    gc.collect()
    start = time.perf_counter()
    result = function(argument)
    return time.perf_counter() - start, result


def read_fields(stats: Any) -> list[tuple[str, int, int]]:
    return [
        (node.node_name, node.all_start_micros, node.all_end_rel_micros)
        for device in stats.dev_stats
        for node in device.node_stats
    ]


def times(codec: Codec, data: bytes) -> dict[str, float]:
    samples: dict[str, list[float]] = {"decode": [], "encode": [], "read": [], "only": []}
    for _ in range(REPEATS):
        # A new message each time: protobuf remembers the sizes of one that it has encoded.
        decoding, stats = timed(codec.decode, data)
        encoding, encoded = timed(codec.encode, stats)
        if len(encoded) != len(data):
            sys.exit("the round trip changed the size")
        reading = timed(read_fields, stats)[0]
        del stats
        if codec.decode_only:
            decoding_only, brief = timed(codec.decode_only, data)
            samples["only"].append(decoding_only)
            del brief
        samples["decode"].append(decoding)
        samples["encode"].append(encoding)
        samples["read"].append(decoding + reading)
    return {name: min(values) for name, values in samples.items() if values}


def memory(codec: Codec, data: bytes, can_trace: bool) -> dict[str, float]:
    figures = {}
    statm = Path("/proc/self/statm")
    if statm.exists():
        before = int(statm.read_text().split()[1])
        kept = [codec.decode(data) for _ in range(COPIES)]
        pages = int(statm.read_text().split()[1]) - before
        figures["resident"] = max(pages, 1) * mmap.PAGESIZE / len(kept) / len(data)
    if can_trace:
        tracemalloc.start()
        codec.decode(data)
        figures["peak"] = tracemalloc.get_traced_memory()[1] / len(data)
    return figures


def main() -> None:
    runtime, job, path, descriptors = sys.argv[1:]
    generated, data = str(Path(path).parent), Path(path).read_bytes()
    is_ours = runtime == "costwire"
    codec = costwire_codec() if is_ours else peers.codec(runtime, descriptors, generated)
    # tracemalloc cannot see upb's arenas.
    figures = times(codec, data) if job == "time" else memory(codec, data, runtime != "upb")
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
