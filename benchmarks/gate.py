"""How often the thresholds of `costwire diff` are wrong or undecided, on real recordings.

    python benchmarks/gate.py FOLDER --jax PYTHON [--busy]

It records small JAX programs into FOLDER, unless they are there already. With --busy, other
processes take the cores at random times meanwhile.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import subprocess
import sys
import time
from collections import Counter
from itertools import product
from pathlib import Path
from random import Random

MODELS = ("mlp", "attention", "conv", "scan")
VERSIONS = ("same", "more work", "stalls")
RUNS, STEPS, DRAWS = 12, 20, 25
GROWTH = 0.3


def record(model: str, version: str, folder: str) -> None:
    """This runs in a process of its own, in the Python that has JAX."""
    import jax
    import jax.numpy as jnp

    def mlp(w, x):
        return jnp.tanh(jnp.tanh(x @ w) @ w)

    def attention(w, x):
        keys = x.reshape(-1, 32, 256)
        return jax.nn.softmax(keys @ w @ keys.mT) @ keys

    def conv(w, x):
        kernel, layout = w.ravel()[:576].reshape(3, 3, 8, 8), ("NHWC", "HWIO", "NHWC")
        images = x.reshape(-1, 16, 16, 8)
        return jax.lax.conv_general_dilated(images, kernel, (1, 1), "SAME", None, None, layout)

    def scan(w, x):
        return jax.lax.scan(lambda x, _: (jnp.tanh(x @ w), None), x, length=3)[0]

    forward = {"mlp": mlp, "attention": attention, "conv": conv, "scan": scan}[model]

    @jax.jit
    def step(w, x):
        return w - 0.01 * jax.grad(lambda w: (forward(w, x) ** 2).mean())(w)

    rows = round(1280 * (1 + GROWTH * (version == "more work")))
    w, x = jnp.full((256, 256), 0.01), jnp.ones((rows, 256))
    for _ in range(3):
        w = step(w, x).block_until_ready()
    with jax.profiler.trace(folder):
        start = time.perf_counter()
        for number in range(STEPS):
            w = step(w, x).block_until_ready()
            if version == "stalls" and number % 5 == 4:
                time.sleep(GROWTH * (time.perf_counter() - start))
                start = time.perf_counter()


def disturb(seed: int) -> None:
    """Take a core for up to 4 s, leave it for up to 4 s, and so on."""
    random = Random(seed)
    while True:
        end = time.monotonic() + random.uniform(0, 4)
        while time.monotonic() < end:
            pass
        time.sleep(random.uniform(0, 4))


def record_all(folder: Path, python: str, is_busy: bool) -> None:
    for seed in range((os.cpu_count() or 1) * is_busy):
        multiprocessing.Process(target=disturb, args=(seed,), daemon=True).start()
    for model, run, version in product(MODELS, range(RUNS), VERSIONS):
        if not (own := folder / model / version / str(run)).exists():
            subprocess.run([python, __file__, "record", model, version, own], check=True)
    for process in multiprocessing.active_children():
        process.terminate()


def shares(folder: Path, version: str, runs: int, option: str, limit: str) -> str:
    """How often the gate is wrong, and how often it is undecided."""
    from costwire.analysis import diff

    random, outcomes = Random(0), Counter()
    for model, _ in product(MODELS, range(DRAWS)):
        numbers = random.sample(range(RUNS), 2 * runs)
        before = [folder / model / "same" / str(n) for n in numbers[:runs]]
        after = [folder / model / version / str(n) for n in numbers[runs:]]
        outcomes[diff(before, after, **{option: limit}).gate] += 1 / (len(MODELS) * DRAWS)
    wrong = outcomes["failed" if version == "same" else "passed"]
    return f"{wrong:.0%} | {outcomes['undecided']:.0%}"


def report() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--jax", required=True, metavar="PYTHON")
    parser.add_argument("--busy", action="store_true")
    arguments = parser.parse_args()
    record_all(arguments.folder, arguments.jax, arguments.busy)
    wrong = "False alarms", "Misses of more work", "Misses of stalls"
    print(f"| Threshold | Runs a side | {' | '.join(f'{name} | Undecided' for name in wrong)} |")
    print("|---" * 8 + "|")
    cases = [("fail_work_above", "0%", 1), *(("fail_above", "10%", runs) for runs in (1, 3, 5))]
    for option, limit, runs in cases:
        cells = [shares(arguments.folder, version, runs, option, limit) for version in VERSIONS]
        threshold = f"--{option.replace('_', '-')} {limit}"
        print(f"| `{threshold}` | {runs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    record(*sys.argv[2:]) if sys.argv[1:2] == ["record"] else report()
