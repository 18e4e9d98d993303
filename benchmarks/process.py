"""The time and the peak memory of a whole process, on a POSIX system."""

from __future__ import annotations

import os
import subprocess
import sys
from typing import NamedTuple

# A child's peak starts from its parent's size, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stderr=subprocess.DEVNULL)
seconds = time.perf_counter() - start
print(seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


class Usage(NamedTuple):
    seconds: float
    megabytes: float
    output: bytes


def measure(*command: object, keeps_output: bool = True) -> Usage:
    # An installed package has its bytecode, so a checkout may write its own.
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    arguments = [sys.executable, "-c", _MEASURE, *map(str, command)]
    output = subprocess.PIPE if keeps_output else subprocess.DEVNULL
    done = subprocess.run(
        arguments, stdout=output, stderr=subprocess.PIPE, check=True, env=environment
    )
    seconds, peak = done.stderr.split()
    unit = 1 if sys.platform == "darwin" else 1024
    return Usage(float(seconds), int(peak) * unit / 1e6, done.stdout)
