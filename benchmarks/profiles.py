"""Commands on large profiles, beside xprof and perhaps another commit of costwire.

python benchmarks/profiles.py --xprof PYTHON [--baseline COMMIT]

It needs a POSIX system. docs/benchmarks.md describes the method.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import costwire as cw
import process
from commits import ROOT, source_at
from large_inputs import profile_of_size, profile_with_names
from scale import PROFILES

ROUNDS = 5

XPROF = """
import sys
from xprof.convert import raw_to_tool_data
table, _ = raw_to_tool_data.xspace_to_tool_data(
    [sys.argv[1]], "framework_op_stats", {"use_saved_result": False}
)
assert table
"""


def take_turns(commands: list[list[object]], file: Path, rounds: int) -> list[process.Usage]:
    """The median time and the highest peak of each command."""
    usages: list[list[process.Usage]] = [[] for _ in commands]
    for _ in range(rounds):
        for command, own in zip(commands, usages):
            own.append(process.measure(*command, file, keeps_output=False))
            for saved in set(file.parent.iterdir()) - {file}:  # xprof leaves its results here
                saved.unlink()
    return [
        process.Usage(median(u.seconds for u in own), max(u.megabytes for u in own), b"")
        for own in usages
    ]


def jobs(profiles: list[Path]) -> Iterator[tuple[str, bytes, list[str]]]:
    """Each profile's name and content, with the commands to run on it."""
    for path in profiles:
        yield path.name, profile_of_size(cw.load(path).message, 30 * 10**6), ["ops", "why", "calls"]
    yield "50,000 op names", profile_with_names(50_000), ["why"]
    largest = profile_of_size(cw.load(profiles[-1]).message, 113 * 10**6)
    yield profiles[-1].name, largest, ["convert --redact", "convert --step=3"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xprof", default=sys.executable, help="a Python that has it")
    parser.add_argument("--baseline", nargs=1, default=[], help="a commit to compare with")
    parser.add_argument("--profiles", type=Path, nargs="+", default=PROFILES)
    arguments = parser.parse_args()
    peers = (f"Speed / {name} | Its peak" for name in (*arguments.baseline, "xprof"))
    heading = f"| Command | Profile | Seconds | Peak | {' | '.join(peers)} |"
    print(f"{heading}\n{'|---' * (heading.count('|') - 1)}|")
    with tempfile.TemporaryDirectory() as folder:
        sources = [
            ROOT / "src",
            *(source_at(commit, Path(folder)) for commit in arguments.baseline),
        ]
        file = Path(folder, "profile", "host.xplane.pb")
        file.parent.mkdir()
        for name, content, commands in jobs(arguments.profiles):
            file.write_bytes(content)
            for command in commands:
                converts = command.startswith("convert")
                options = ["--to=binary", "-o", os.devnull] if converts else ["--format=json"]
                words = [sys.executable, "-m", "costwire", *command.split(), *options]
                sides = [["env", f"PYTHONPATH={source}", *words] for source in sources]
                sides += [[arguments.xprof, "-c", XPROF]] if command == "ops" else []
                ours, *theirs = take_turns(sides, file, 1 if converts else ROUNDS)
                cells = [f"`{command}`", f"{name}, {len(content) / 1e6:.0f} MB"]
                cells += [f"{ours.seconds:.2f}", f"{ours.megabytes:.0f} MB"]
                for peer in theirs:
                    cells += [f"{peer.seconds / ours.seconds:.2f}x", f"{peer.megabytes:.0f} MB"]
                print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
