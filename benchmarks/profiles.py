"""Commands on profiles, beside xprof and perhaps another commit of costwire.

python benchmarks/profiles.py --xprof PYTHON --jax PYTHON [--baseline COMMIT]

It needs a POSIX system. docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import costwire as cw
import process
from commits import ROOT, source_at
from large_inputs import profile_of_size, profile_with_names
from scale import PROFILES

H200 = ROOT / "tests/data/gpu/scan_bfloat16.xplane.pb.gz"
SMALL = ROOT / "examples/two_causes.xplane.pb.gz"

# The tools of xprof that come nearest to each command.
XPROF_TOOLS = {
    "ops": ["framework_op_stats"],
    "why": ["overview_page"],
    "summary": ["overview_page"],
    "calls": ["overview_page"],
    "diff": ["overview_page", "overview_page"],
    "report": ["overview_page", "framework_op_stats", "trace_viewer"],
}

# These print the seconds of the calls alone, as a program that has made its imports sees them.
XPROF = """
import sys, time
from xprof.convert import raw_to_tool_data
*tools, file = sys.argv[1:]
start = time.perf_counter()
for tool in tools:
    assert raw_to_tool_data.xspace_to_tool_data([file], tool, {"use_saved_result": False})[0]
print(time.perf_counter() - start)
"""
LIBRARY = """
import sys, time
from costwire import analysis
function = getattr(analysis, sys.argv[1])
start = time.perf_counter()
function(*sys.argv[2:])
print(time.perf_counter() - start)
"""


class Figures(NamedTuple):
    """The best times of the turns, and the highest peak."""

    command_seconds: float
    megabytes: float
    python_seconds: float | None


class Side(NamedTuple):
    command: list[object]
    in_python: list[object] | None = None  # the same as `command`, if that prints its own time


def take_turns(sides: list[Side], file: Path, rounds: int) -> list[Figures | None]:
    """None stands for a side that lacks the command."""

    def measure(words: list[object], keeps_output: bool) -> process.Usage:
        usage = process.measure(*words, keeps_output=keeps_output)
        for saved in set(file.parent.iterdir()) - {file}:  # xprof leaves its results here
            saved.unlink()
        return usage

    turns: list[list[Figures]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, figures in zip(sides, turns):
            try:
                whole = timed = measure(side.command, side.in_python is side.command)
            except subprocess.CalledProcessError:
                if side is sides[0] or side.in_python is side.command:
                    raise
                continue
            if side.in_python and side.in_python is not side.command:
                timed = measure(side.in_python, keeps_output=True)
            seconds = float(timed.output) if side.in_python else None
            figures.append(Figures(whole.seconds, whole.megabytes, seconds))
    return [best(figures) if figures else None for figures in turns]


def best(turns: list[Figures]) -> Figures:
    commands, peaks, in_python = zip(*turns)
    return Figures(min(commands), max(peaks), in_python[0] and min(in_python))


def our_side(source: Path, command: str, file: Path) -> Side:
    name, *options = command.split()
    python = ["env", f"PYTHONPATH={source}", sys.executable]
    files = [file] * (2 if name == "diff" else 1)
    if name in ("convert", "report"):  # these have no function
        options += ["--to=binary"] if name == "convert" else []
        return Side([*python, "-m", "costwire", name, *files, *options, "-o", os.devnull])
    return Side([*python, "-m", "costwire", name, *files], [*python, "-c", LIBRARY, name, *files])


def inputs(arguments: argparse.Namespace, folder: Path) -> Iterator[tuple[str, bytes, list[str]]]:
    """Each profile's name and content, with the commands to run on it."""
    commands = arguments.commands
    if arguments.profiles:
        for path in arguments.profiles:
            yield path.name, cw.encode(cw.load(path).message), commands
        return
    yield "Small", cw.encode(cw.load(SMALL).message), commands
    if arguments.jax:
        recorded, script = folder / "nnx.xplane.pb", Path(__file__).with_name("record_nnx.py")
        subprocess.run([arguments.jax, script, recorded], check=True, capture_output=True)
        yield "Flax", recorded.read_bytes(), commands
    for name, path in zip(("CPU", "GPU", "TPU", "H200"), [*PROFILES, H200]):
        yield name, profile_of_size(cw.load(path).message, 30 * 10**6), commands
    if commands == list(XPROF_TOOLS):
        yield "50,000 op names", profile_with_names(50_000), ["why"]
        largest = profile_of_size(cw.load(PROFILES[-1]).message, 113 * 10**6)
        yield "TPU", largest, ["convert --redact", "convert --step=3"]


def cells_of(peer: Figures | None, ours: Figures) -> list[str]:
    if not peer:
        return ["", "", ""]
    pairs = (peer.command_seconds, ours.command_seconds), (peer.python_seconds, ours.python_seconds)
    ratios = [f"{theirs / own:.2f}x" if theirs and own else "" for theirs, own in pairs]
    return [*ratios, f"{peer.megabytes:.0f} MB"]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xprof", default=sys.executable, help="a Python that has it")
    parser.add_argument("--jax", help="a Python that has JAX and Flax, to record a real profile")
    parser.add_argument("--baseline", nargs=1, default=[], help="a commit to compare with")
    parser.add_argument("--profiles", type=Path, nargs="+", help="in place of the usual ones")
    parser.add_argument("--commands", nargs="+", choices=XPROF_TOOLS, default=list(XPROF_TOOLS))
    parser.add_argument("--rounds", type=int, default=3)
    return parser.parse_args()


def main() -> None:
    arguments = parse_arguments()
    peers = (f"Speed / {name} | In Python | Its peak" for name in (*arguments.baseline, "xprof"))
    heading = f"| Command | Profile | Seconds | Peak | {' | '.join(peers)} |"
    print(f"{heading}\n{'|---' * (heading.count('|') - 1)}|")
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        # A copy, so that editing the checkout meanwhile does not change what is measured.
        sources = [shutil.copytree(ROOT / "src", folder / "today")]
        sources += (source_at(commit, folder) for commit in arguments.baseline)
        for source in sources:  # as installing does
            compileall.compile_dir(source, quiet=1)
        file = folder / "profile/host.xplane.pb"
        file.parent.mkdir()
        for name, content, commands in inputs(arguments, folder):
            file.write_bytes(content)
            for command in commands:
                sides = [our_side(source, command, file) for source in sources]
                if tools := XPROF_TOOLS.get(command):
                    words = [arguments.xprof, "-c", XPROF, *tools, file]
                    sides.append(Side(words, words))
                ours, *theirs = take_turns(sides, file, arguments.rounds if tools else 1)
                assert ours is not None
                cells = [f"`{command}`", f"{name}, {len(content) / 1e6:.1f} MB"]
                cells += [f"{ours.command_seconds:.2f}", f"{ours.megabytes:.0f} MB"]
                cells += (cell for peer in theirs for cell in cells_of(peer, ours))
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
