"""Measure text format and JSON beside protobuf on upb: python benchmarks/textual.py

docs/method/benchmarks.md describes the method.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from pathlib import Path
from statistics import geometric_mean
from typing import Any

from google.protobuf import json_format, text_format

import costwire as cw
from codec import parse_arguments
from codec_worker import timed
from costwire.protos import RunMetadata
from peers import google_class

TARGETS = {"Parse text": 2, "Parse JSON": 1.5}

# Ours, theirs, and the argument of each.
Job = tuple[Callable[[Any], Any], Any, Callable[[Any], Any], Any]


def jobs(path: Path, theirs: Any) -> dict[str, Job]:
    data = path.read_bytes()
    run, their_run = cw.decode(RunMetadata, data), theirs.FromString(data)
    text, json = text_format.MessageToString(their_run), json_format.MessageToJson(their_run)
    if not cw.text.loads(RunMetadata, text) == cw.protojson.loads(RunMetadata, json) == run:
        sys.exit(f"{path} was misread")
    return {
        "Parse text": (
            lambda s: cw.text.loads(RunMetadata, s),
            text,
            lambda s: text_format.Parse(s, theirs()),
            text,
        ),
        "Parse JSON": (
            lambda s: cw.protojson.loads(RunMetadata, s),
            json,
            lambda s: json_format.Parse(s, theirs()),
            json,
        ),
        "Write text": (cw.text.dumps, run, text_format.MessageToString, their_run),
        "Write JSON": (cw.protojson.dumps, run, json_format.MessageToJson, their_run),
    }


def speedup(job: Job, rounds: int) -> float:
    """The two take turns, so a slow spell hits both."""
    ours, our_input, theirs, their_input = job
    times = [(timed(ours, our_input)[0], timed(theirs, their_input)[0]) for _ in range(rounds)]
    our_best, their_best = map(min, zip(*times))
    return their_best / our_best


def main() -> None:
    arguments = parse_arguments(__doc__)
    theirs = google_class("upb", arguments.descriptors, "tensorflow.RunMetadata")
    ratios: dict[str, list[float]] = {}
    for path in arguments.traces:
        for name, job in jobs(path, theirs).items():
            ratios.setdefault(name, []).append(speedup(job, arguments.rounds))
    print("| | Speed of costwire / protobuf on upb | Target |\n|---|---|---|")
    for name, values in ratios.items():
        ratio, target = geometric_mean(values), TARGETS.get(name)
        verdict = f"at least {target}x: {'met' if ratio >= target else 'MISSED'}" if target else ""
        print(f"| {name} | {ratio:.2f}x | {verdict} |")


if __name__ == "__main__":
    main()
