"""The benchmarks are too slow for CI, but they must at least start."""

import subprocess
import sys

from support.reference import ROOT, installed


def test_every_benchmark_can_be_imported():
    installed("playwright")
    names = sorted(path.stem for path in ROOT.glob("benchmarks/*.py"))
    # This one needs JAX, and runs when it is imported.
    names.remove("record_nnx")
    command = [sys.executable, "-c", f"import {', '.join(names)}"]
    done = subprocess.run(command, cwd=ROOT / "benchmarks", capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
