"""Time packed floats beside protobuf's pure-Python mode: python benchmarks/packed_floats.py

docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import os
import random
import timeit
from pathlib import Path

import costwire as cw
from costwire.protos import TensorProto
from peers import google_class

DESCRIPTORS = Path(__file__).resolve().parents[2] / "shared/schema/tensorflow.desc"
COUNT, ROUNDS = 200_000, 15


def main() -> None:
    os.environ["PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION"] = "python"
    numbers = random.Random(0)
    data = cw.encode(TensorProto(float_val=[numbers.random() for _ in range(COUNT)]))
    parse = google_class("python", DESCRIPTORS, "tensorflow.TensorProto").FromString
    ours, theirs = cw.decode(TensorProto, data), parse(data)
    jobs = {
        "Decode": (lambda: cw.decode(TensorProto, data), lambda: parse(data)),
        "Encode": (lambda: cw.encode(ours), theirs.SerializeToString),
    }
    print("| Packed floats | Speed / protobuf, pure Python |\n|---|---|")
    for name, sides in jobs.items():
        rounds = [[timeit.timeit(job, number=1) for job in sides] for _ in range(ROUNDS)]
        own, other = map(min, zip(*rounds))
        print(f"| {name} | {other / own:.1f}x |")


if __name__ == "__main__":
    main()
