"""Mutation testing of the core, on POSIX: python tests/fuzz/mutate.py [MODULE[:INDEX] ...]

It makes one small change at a time to a copy of the source, and prints those that no test
notices. Every change gets a process that has not imported costwire, as much of the core runs
only on import or first use, where tools that switch mutants in one process cannot reach it.
"""

import ast
import copy
import os
import resource
import shutil
import signal
import sys
import tempfile
from pathlib import Path

import hypothesis.strategies  # noqa: F401 - imported once for all the processes
import pytest

TESTS = Path(__file__).resolve().parents[1]
SOURCE = TESTS.parent / "src/costwire"
SUITE = [
    "decode",
    "encode",
    "wire",
    "values",
    "errors",
    "declare",
    "known_cases",
    "limits",
    "partial",
    "arriving",
    "parents",
    "edit",
]
# The slow tests, and those that need the reference data.
LEFT_OUT = """
    under_a_cap fits_the_stack line_length holds_few_items RunMetadata XSpace
    tensorflow google other_writes corpus a_full_decode
""".split()  # noqa: SIM905
SECONDS, MEMORY = 30, 2 << 30

_PAIRS = [
    (ast.Lt, ast.LtE),
    (ast.Gt, ast.GtE),
    (ast.Eq, ast.NotEq),
    (ast.Is, ast.IsNot),
    (ast.In, ast.NotIn),
    (ast.And, ast.Or),
    (ast.Add, ast.Sub),
    (ast.Mult, ast.FloorDiv),
    (ast.LShift, ast.RShift),
    (ast.BitAnd, ast.BitOr),
]
_OTHER = {**dict(_PAIRS), **{b: a for a, b in _PAIRS}, ast.BitXor: ast.BitOr, ast.Pow: ast.Mult}
_STATEMENTS = (ast.Raise, ast.AugAssign, ast.Break, ast.Continue, ast.Delete)


def replacements(node):
    """Yield what could stand in the place of a node."""
    if isinstance(node, ast.Constant) and isinstance(node.value, int):
        yield ast.Constant(not node.value if isinstance(node.value, bool) else node.value + 1)
    elif isinstance(node, ast.UnaryOp):
        yield node.operand
    elif isinstance(node, ast.IfExp):
        yield from (node.body, node.orelse)
    elif isinstance(node, ast.Compare):
        for place, op in enumerate(node.ops):
            ops = [*node.ops[:place], _OTHER[type(op)](), *node.ops[place + 1 :]]
            yield ast.Compare(node.left, ops, node.comparators)
    elif type(getattr(node, "op", None)) in _OTHER:
        changed = copy.copy(node)
        changed.op = _OTHER[type(node.op)]()
        yield changed
    is_call = isinstance(node, ast.Expr) and isinstance(node.value, ast.Call)
    is_store = isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript)
    if is_call or is_store or isinstance(node, _STATEMENTS):
        yield ast.Pass()


def mutants(tree):
    """Change the tree in place, yield a description, and change it back."""
    for name, value in ast.iter_fields(tree):
        if name in ("annotation", "returns"):
            continue
        holder, keys = (value, range(len(value))) if type(value) is list else (vars(tree), [name])
        for key in keys:
            if isinstance(node := holder[key], ast.AST):
                for other in replacements(node):
                    holder[key] = other
                    yield f"line {node.lineno}: {ast.unparse(node)} -> {ast.unparse(other)}"
                    holder[key] = node
                yield from mutants(node)


def first_failing(suite):
    """Return the file with a test that fails, hangs or runs out of memory, or else None."""
    if child := os.fork():
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        return suite[max(status - 1, 0)] if status else None
    signal.alarm(SECONDS)
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    options = ["-x", "--tb=no", "--assert=plain", "-k", f"not ({' or '.join(LEFT_OUT)})"]
    failed = 1
    try:
        for name in suite:
            if pytest.main([str(TESTS / "core" / f"test_{name}.py"), *options]):
                break
            failed += 1
        else:
            failed = 0
    finally:
        os._exit(failed)


def main(chosen):
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    count = survivors = 0
    with tempfile.TemporaryDirectory() as folder:
        package = shutil.copytree(SOURCE, Path(folder, "costwire"))
        sys.path.insert(0, folder)
        sys.dont_write_bytecode = False
        if failing := first_failing(SUITE):
            sys.exit(f"test_{failing}.py fails with no mutation")
        sys.dont_write_bytecode = True  # two mutants can have one size and one time
        for path in sorted([package / "wire.py", *package.glob("_[a-z]*.py")]):
            original, suite = path.read_text(encoding="utf-8"), SUITE.copy()
            for cached in package.glob(f"__pycache__/{path.stem}.*"):
                cached.unlink()
            tree = ast.parse(original)
            for index, change in enumerate(mutants(tree)):
                if chosen and not {path.stem, f"{path.stem}:{index}"} & chosen:
                    continue
                path.write_text(ast.unparse(tree), encoding="utf-8")
                count += 1
                if failing := first_failing(suite):
                    suite.sort(key=failing.__ne__)  # the likeliest to notice the next one too
                else:
                    survivors += 1
                    print(f"{path.stem}:{index} {change}", flush=True)
            path.write_text(original, encoding="utf-8")
    print(f"{count - survivors} of {count} mutants were noticed")


if __name__ == "__main__":
    main(set(sys.argv[1:]))
