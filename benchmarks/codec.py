"""Measure costwire beside the pure-Python runtimes and upb: python benchmarks/codec.py

docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import costwire as cw
import peers
from costwire.protos import RunMetadata

SHARED = Path(__file__).resolve().parents[2] / "shared"
WORKER = Path(__file__).with_name("codec_worker.py")
RUNTIMES = {"costwire": "costwire", **peers.PURE_PYTHON, "upb": "protobuf, upb"}

# runtime -> one dict of figures for each trace
Results = dict[str, list[dict[str, float]]]


def parse_arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    captured = [SHARED / f"corpus/captured/{name}.runmeta.pb" for name in ("resnet50", "lstm")]
    parser.add_argument("traces", nargs="*", type=Path, default=captured, help="RunMetadata files")
    parser.add_argument("--descriptors", type=Path, default=SHARED / "schema/tensorflow.desc")
    parser.add_argument("--rounds", type=int, default=5)
    arguments = parser.parse_args()
    for path in (*arguments.traces, arguments.descriptors):
        if not path.is_file():
            parser.error(f"{path} is missing; see docs/method/benchmarks.md")
    return arguments


def main() -> None:
    arguments = parse_arguments(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        inputs = []
        for index, trace in enumerate(arguments.traces):
            stats = cw.decode(RunMetadata, trace.read_bytes()).step_stats
            if stats is None:
                sys.exit(f"{trace} has no step stats")
            inputs.append(Path(folder, f"{index}.pb"))
            inputs[-1].write_bytes(cw.encode(stats))
        peers.generate(arguments.descriptors, Path(folder))
        results = measure(inputs, arguments.descriptors, arguments.rounds)
        import_ratio = measure_import(folder, 8 * arguments.rounds)
    report(results, import_ratio, [trace.name for trace in arguments.traces])


def measure(inputs: Sequence[Path], descriptors: Path, rounds: int) -> Results:
    """Keep each figure's best. Runtimes take turns, so a slow spell hits them all."""
    results: Results = {runtime: [{} for _ in inputs] for runtime in RUNTIMES}
    for round_number in range(rounds):
        for index, path in enumerate(inputs):
            for runtime in RUNTIMES:
                best = results[runtime][index]
                for job in ("time", "memory") if round_number == 0 else ("time",):
                    for name, value in run_worker(runtime, job, path, descriptors).items():
                        best[name] = min(value, best.get(name, value))
    return results


def run_worker(runtime: str, job: str, path: Path, descriptors: Path) -> Any:
    # protobuf picks its implementation at import, so each runtime needs its own process.
    environment = {**os.environ, "PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": runtime}
    command = [sys.executable, str(WORKER), runtime, job, str(path), str(descriptors)]
    return json.loads(subprocess.check_output(command, env=environment))


def measure_import(cache: str, runs: int) -> float:
    # Both sides get compiled bytecode, as they would after an install.
    environment = {**os.environ, "PYTHONPYCACHEPREFIX": cache, "PYTHONDONTWRITEBYTECODE": ""}
    times: dict[str, list[float]] = {"from costwire.protos import StepStats": [], "import attr": []}
    for _ in range(runs):
        for statement, samples in times.items():
            start = time.perf_counter()
            subprocess.run([sys.executable, "-c", statement], check=True, env=environment)
            samples.append(time.perf_counter() - start)
    with_costwire, attr_alone = map(min, times.values())
    return with_costwire / attr_alone


def report(results: Results, import_ratio: float, names: Sequence[str]) -> None:
    def mean(runtime: str, figure: str) -> float | None:
        traces = results[runtime]
        return geometric_mean(trace[figure] for trace in traces) if figure in traces[0] else None

    def speeds(figure: str, baseline: str) -> list[float | None]:
        reference = mean("python", baseline)
        times = [mean(runtime, figure) for runtime in RUNTIMES]
        return [reference / own if reference and own else None for own in times]

    def over_fastest_peer(figure: str) -> list[float | None]:
        ours, *others = (speed or 0 for speed in speeds(figure, figure)[:-1])
        return [ours / max(others)]

    rows: list[tuple[str, list[float | None], str, float]] = [
        ("Decode speed", speeds("decode", "decode"), "at least", 8),
        ("Decode speed, `only=` three fields", speeds("only", "decode"), "at least", 12),
        ("Encode speed", speeds("encode", "encode"), "at least", 5.3),
        ("Decode speed / fastest pure-Python peer", over_fastest_peer("decode"), "at least", 4),
        ("Encode speed / fastest pure-Python peer", over_fastest_peer("encode"), "at least", 3),
        ("Decode and read three fields, speed", speeds("read", "read"), "", 0),
        ("Peak heap of a decode / input", [mean(r, "peak") for r in RUNTIMES], "at most", 6),
        ("Resident memory kept / input", [mean(r, "resident") for r in RUNTIMES], "", 0),
        ("Process importing `StepStats` / `attr`", [import_ratio], "at most", 1.6),
    ]
    versions = (f"{p} {version(p)}" for p in ("protobuf", "protobuf-py-pure", "betterproto2"))
    print(f"Python {platform.python_version()}", *versions, sep=", ")
    print(f"\n| | {' | '.join(RUNTIMES.values())} | Target |\n{'|---' * (len(RUNTIMES) + 2)}|")
    for label, values, bound, target in rows:
        ours = values[0] or 0
        is_met = ours >= target if bound == "at least" else ours <= target
        verdict = f"{bound} {target}x: {'met' if is_met else 'MISSED'}" if bound else ""
        cells = ["" if value is None else f"{value:.2f}x" for value in values]
        cells += [""] * (len(RUNTIMES) - len(cells))
        print(f"| {label} | {' | '.join(cells)} | {verdict} |")
    print("\nMilliseconds:")
    for index, name in enumerate(names):
        for runtime in RUNTIMES:
            best = results[runtime][index]
            timed = [figure for figure in ("decode", "only", "encode", "read") if figure in best]
            print(f"  {name} {runtime}:", *(f"{t}={best[t] * 1e3:.1f}" for t in timed))


if __name__ == "__main__":
    main()
