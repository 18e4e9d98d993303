"""Fuzz one target with atheris: python -m fuzz.run TARGET FOLDER [-max_total_time=600 ...]

Run it in tests/. FOLDER keeps the corpus between runs, and gets the input of any fault. Other
options go to libFuzzer.
"""

import pkgutil
import sys
from functools import partial
from importlib import import_module
from pathlib import Path
from random import Random

import atheris

with atheris.instrument_imports(include=["costwire"]):
    import costwire

    # Most modules load on first use, which would be too late to instrument them.
    for module in pkgutil.walk_packages(costwire.__path__, "costwire."):
        if "pyinstaller" not in module.name:
            import_module(module.name)

from fuzz.inputs import WORDS, seeds, with_a_field_changed
from fuzz.targets import CLASSES, TARGETS, check, check_seeds_are_answered

SECONDS_TO_HANG = 10


def mutate_trace(target, data, max_size, seed):
    if seed % 4 == 0:
        return atheris.Mutate(data, max_size)
    changed = with_a_field_changed(data, Random(seed), target)
    return changed if len(changed) <= max_size else data


def dictionary():
    """Coverage cannot guide a fuzzer through a regular expression or a look-up by name."""
    names = {field.name for cls in CLASSES for field in costwire.fields(cls)}
    syntax = r"""
        true null NaN -Infinity inf 0x 1e999 1e-9 -0 \u \U \x \ud800 \377 [] {} <> goo.gle/debugonly
        __LOG_MEMORY__ MemoryLogStep 9223372036854775808 INFO: brain.Event: traceEvents
    """.split()  # noqa: SIM905
    words = sorted({*names, *syntax, *WORDS, "# proto-message: ", "# step: "} - {""})
    return "".join('"' + "".join(f"\\x{b:02x}" for b in word.encode()) + '"\n' for word in words)


def main():
    if len(sys.argv) < 3 or sys.argv[1] not in TARGETS:
        sys.exit(f"{__doc__}\nTargets: {', '.join(TARGETS)}")
    program, target, folder, *options = sys.argv
    corpus, words = Path(folder, target), Path(folder, f"{target}.dict")
    corpus.mkdir(parents=True, exist_ok=True)
    inputs = seeds(target, count=8)
    if target == "analyses":
        check_seeds_are_answered(inputs)
    for number, seed in enumerate(inputs):
        (corpus / f"seed-{number}").write_bytes(seed)
    words.write_text(dictionary())
    usual = [f"-timeout={SECONDS_TO_HANG}", "-max_len=4096", f"-artifact_prefix={corpus}-"]
    usual += [f"-dict={words}"] * (target not in ("binary", "events", "zipped"))
    is_message = target in ("analyses", "program")
    mutator = {"custom_mutator": partial(mutate_trace, target)} if is_message else {}
    atheris.Setup([program, *usual, *options, str(corpus)], partial(check, target), **mutator)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
