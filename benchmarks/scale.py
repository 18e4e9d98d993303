"""Time and peak memory of every command as a trace grows: python benchmarks/scale.py

It needs 2 GB of temporary space, and a POSIX system. See docs/method/benchmarks.md.
"""

from __future__ import annotations

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path

import costwire as cw
import process
from large_inputs import longer_step, profile_of_size

CORPUS = Path(__file__).resolve().parents[2] / "shared/corpus"
PROFILES = [
    CORPUS / "captured/logdir/plugins/profile/run1/vm.xplane.pb",
    CORPUS / "public/tf2_gpu_multiworker.xplane.pb",
    CORPUS / "public/tpu_inference_2.xplane.pb",
]
FACTORS = (1, 10, 100)
COMMANDS = [
    *("summary", "why", "ops", "memory", "path", "costs", "diff --jobs=1", "report", "dump"),
    *(f"convert --to {to}" for to in ("binary", "json", "trace", "pprof")),
]
PROFILE_BYTES, ALLOWANCE_MB = 110 * 10**6, 100
FILES_FOR_JOBS = 16


def costwire(*arguments: object) -> process.Usage:
    return process.measure(sys.executable, "-m", "costwire", *arguments)


def run(command: str, file: Path) -> process.Usage:
    name, *options = command.split()
    if name in ("report", "convert"):
        options += ["-o", os.devnull]
    arguments = [sys.executable, "-m", "costwire", name, *[file] * (1 + (name == "diff")), *options]
    return process.measure(*arguments, keeps_output=False)


def growth(files: list[Path]) -> None:
    sizes = " | ".join(f"Seconds, {file.stat().st_size / 1e6:.1f} MB" for file in files)
    print(f"| Command | {sizes} | Last / second | Peak memory, last |\n{'|---' * 6}|")
    for command in COMMANDS:
        usages = [run(command, file) for file in files]
        times = " | ".join(f"{usage.seconds:.2f}" for usage in usages)
        ratio = usages[2].seconds / usages[1].seconds
        print(
            f"| `{command}` | {times} | {ratio:.1f}x | {usages[2].megabytes:.0f} MB |", flush=True
        )


def peak_of_ops(label: str, file: Path) -> None:
    usage, size = costwire("ops", file, "--format=json"), file.stat().st_size / 1e6
    executions = sum(row["count"] for row in json.loads(usage.output)["ops"])
    peak_of_why = costwire("why", file).megabytes
    verdict = "met" if max(usage.megabytes, peak_of_why) < size + ALLOWANCE_MB else "MISSED"
    figures = f"{size:.0f} MB | {executions:,} | {usage.seconds:.1f} | {usage.megabytes:.0f} MB"
    print(f"| {label} | {figures} | {peak_of_why:.0f} MB | {verdict} |", flush=True)


def jobs(file: Path) -> None:
    one, two = (costwire("ops", *[file] * FILES_FOR_JOBS, f"--jobs={n}") for n in (1, 2))
    if one.output != two.output:
        sys.exit("--jobs changed the answer")
    print(f"\n`ops` on {FILES_FOR_JOBS} files: {one.seconds:.1f} s; two jobs: {two.seconds:.1f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--run", type=Path, default=CORPUS / "captured/lstm.runmeta.pb")
    parser.add_argument("--profiles", type=Path, nargs="*", default=PROFILES)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{factor}.pb") for factor in FACTORS]
        for factor, file in zip(FACTORS, files):
            file.write_bytes(longer_step(cw.load(arguments.run).message, factor))
        growth(files)
        jobs(files[1])
        print("\n| `ops` on | File | Executions | Seconds | Peak | Peak of `why` | Target |")
        print(f"{'|---' * 7}|")
        peak_of_ops(arguments.run.name, files[-1])
        for path in arguments.profiles:
            file = Path(folder, "profile.pb")
            file.write_bytes(profile_of_size(cw.load(path).message, PROFILE_BYTES))
            peak_of_ops(path.name, file)


if __name__ == "__main__":
    main()
