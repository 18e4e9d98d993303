"""Without memory, every entry point raises. docs/method/development.md says why one could spin."""

import dis
import json
import subprocess
import sys
from inspect import CO_GENERATOR
from pathlib import Path
from types import CodeType

import pytest

import costwire as cw
from support.reference import ROOT

PACKAGE = Path(cw.__file__).parent
# The interpreter has the integers up to here at hand, and allocates any other.
LAST_FREE_OFFSET = 256
ABOVE_THE_READERS = ("_trace", "_share", "analysis", "export", "_cli", "testing")

can_spin = pytest.mark.skipif(
    sys.implementation.name != "cpython" or not (3, 11) <= sys.version_info < (3, 14),
    reason="only CPython 3.11 to 3.13 allocates while it unwinds",
)


def long_handlers(code, with_plain_generators=True):
    """The functions that can need an integer to unwind, because they keep a far offset."""
    instructions = {each.opname for each in dis.get_instructions(code)}
    # From 3.12, the whole of a generator is inside such a handler.
    is_plain_generator = code.co_flags & CO_GENERATOR and "PUSH_EXC_INFO" not in instructions
    if with_plain_generators or not is_plain_generator:
        entries = dis.Bytecode(code).exception_entries
        if any(entry.lasti and entry.end // 2 - 1 > LAST_FREE_OFFSET for entry in entries):
            yield code.co_qualname
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from long_handlers(constant, with_plain_generators)


@can_spin
def test_no_function_has_the_shape_that_spins():
    found = []
    for path in PACKAGE.rglob("*.py"):
        file = path.relative_to(PACKAGE)
        code = compile(path.read_bytes(), path, "exec", dont_inherit=True)
        is_codec = file.parts[0] not in ABOVE_THE_READERS
        found += (f"{file}: {name}" for name in long_handlers(code, is_codec))
    assert found == [], "move the try or with into a short function of its own"


@can_spin
@pytest.mark.parametrize(
    "handler", ["try: a()\n except KeyError: pass", "try: a()\n finally: a()", "with a: a()"]
)
def test_the_shape_is_noticed(handler):
    short, long = (f"def f(a):\n{lines} {handler}" for lines in ("", " a()\n" * 100))
    assert list(long_handlers(compile(short, "", "exec"))) == []
    assert list(long_handlers(compile(long, "", "exec"), with_plain_generators=False)) == ["f"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux, which enforces a cap on memory")
def test_each_entry_point_under_a_range_of_caps():
    command = [sys.executable, "-I", ROOT / "tests/support/under_caps.py", "16"]
    outcomes = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    for name, found in outcomes.items():
        assert (name, found.keys() & {"hang", "another exception"}) == (name, set())
        assert "MemoryError" in found, f"no cap was low enough for {name}"
    assert set(outcomes["decode"]) == {"finished", "MemoryError"}
    # Without memory, the interpreter itself can lose an exception, and on rare occasions crash.
    assert sum(found.get("crash", 0) for found in outcomes.values()) <= 2
