"""`costwire FILE` beside TensorFlow's timeline, as whole processes.

python benchmarks/first_answer.py --tensorflow PYTHON [FILE]
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from statistics import median

import process

RESNET = Path(__file__).resolve().parents[2] / "shared/corpus/captured/resnet50.runmeta.pb"
ROUNDS = 9

TIMELINE = """
import pathlib, sys
import tensorflow as tf
from tensorflow.python.client import timeline
run = tf.compat.v1.RunMetadata.FromString(pathlib.Path(sys.argv[1]).read_bytes())
timeline.Timeline(run.step_stats).generate_chrome_trace_format(show_memory=True)
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", nargs="?", default=RESNET, help="a binary RunMetadata")
    parser.add_argument("--tensorflow", default=sys.executable, help="a Python that has it")
    arguments = parser.parse_args()
    commands = {
        "costwire": [sys.executable, "-m", "costwire", arguments.file],
        "TensorFlow": [arguments.tensorflow, "-c", TIMELINE, arguments.file],
    }
    # The first round fills the caches, and does not count.
    rounds = [
        [process.measure(*command) for command in commands.values()] for _ in range(ROUNDS + 1)
    ]
    seconds = [median(usage.seconds for usage in side) for side in zip(*rounds[1:])]
    peaks = [median(usage.megabytes for usage in side) for side in zip(*rounds[1:])]
    print("| | Seconds | Peak memory |\n|---|---|---|")
    for name, time, peak in zip(commands, seconds, peaks):
        print(f"| {name} | {time:.2f} | {peak:.0f} MB |")
    print(
        f"| TensorFlow / costwire | {seconds[1] / seconds[0]:.1f}x | {peaks[1] / peaks[0]:.1f}x |"
    )


if __name__ == "__main__":
    main()
