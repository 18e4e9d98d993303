"""The rules on imports that keep the layers apart and the package fit to vendor."""

import ast
import re
from collections import Counter, defaultdict
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import NamedTuple

import pytest

import costwire as cw
from support.reference import LAYERS

PACKAGE = Path(cw.__file__).parent
CORE = -1
# The parts of `_trace` that know no file format.
MODEL = ("model", "ops", "events", "memory", "intervals", "columns", "nesting", "call_tree")
FOR_ANALYSES = [("work", "model"), *(("vocabulary", m) for m in ("activities", "ops", "scopes"))]


class Import(NamedTuple):
    file: tuple  # the parts of its path in the package
    target: tuple  # the parts of what it imports, with the imported name last
    is_relative: bool
    is_for_type_checking: bool


def imports_in(file, text):
    tree = ast.parse(text)
    typing_only = {
        inner
        for node in ast.walk(tree)
        if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING"
        for statement in node.body
        for inner in ast.walk(statement)
    }
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            level, module = getattr(node, "level", 0), getattr(node, "module", None)
            base = (*(file[:-level] if level else ()), *(module.split(".") if module else ()))
            for alias in node.names:
                target = (*base, *alias.name.split("."))
                yield Import(file, target, bool(level), node in typing_only)


def layer(parts):
    # The package hands out `load` from `readers`.
    top = "readers" if parts[0] == "load" else parts[0]
    return LAYERS.index(top) if top in LAYERS else CORE


def broken_rule(found):
    if not found.is_relative or found.file == ("__init__.py",):  # which loads layers on first use
        return None
    importer, other = found.file[0], found.target[0]
    if layer(found.target) > layer(found.file):
        return "imports a later layer"
    if importer == "analysis" and other in ("protos", "wire", "_wire", "decode", "iter_decode"):
        return "an analysis imports the schema or the decoder"
    if importer == "analysis" and other == "_trace":
        is_allowed = (
            found.target[1] in (*MODEL, "requirements") or found.target[1:3] in FOR_ANALYSES
        )
        return None if is_allowed else "an analysis imports a format's code"
    if importer == "export" and other == "analysis" and not found.is_for_type_checking:
        return "an export runs an analysis"
    if importer == "export" and other in ("_trace", "_collect") and found.target[1] not in MODEL:
        return "an export reads traces"
    return None


IMPORTS = [
    found
    for path in PACKAGE.rglob("*.py")
    for found in imports_in(path.relative_to(PACKAGE).parts, path.read_text(encoding="utf-8"))
]


def test_the_package_keeps_the_rules():
    assert [(found, broken_rule(found)) for found in IMPORTS if broken_rule(found)] == []


@pytest.mark.parametrize(
    ("file", "line"),
    [
        ("readers/_a.py", "from .. import analysis"),
        ("readers/_a.py", "from .. import Error, _trace as t"),
        ("readers/_a.py", "from ..analysis._ops import ops"),
        ("_a.py", "from . import protos"),
        ("text/_a.py", "from .. import load"),
        ("_trace/xspace/a.py", "def f():\n    from ... import export"),
        ("analysis/_a.py", "from .. import protos"),
        ("analysis/_a.py", "from .._trace import xspace"),
        ("export/report/_a.py", "from ...analysis._ops import rank"),
        ("export/_a.py", "from .._collect.collect import collect"),
    ],
)
def test_the_rules_notice(file, line):
    assert any(map(broken_rule, imports_in(tuple(file.split("/")), line)))


def module_of(target):
    """The file that an import reaches. The last part of `target` can be a name in that file."""
    for parts in (target, target[:-1]):
        path = PACKAGE.joinpath(*parts)
        for file in (path.with_name(f"{path.name}.py"), path / "__init__.py"):
            if file.is_file():
                return file.relative_to(PACKAGE).parts
    raise AssertionError(f"no module for {target}")


def cycle_in(imports):
    needs = defaultdict(set)
    for found in imports:
        # A package that loads its modules on first use still names them, for type checkers.
        is_lazy = found.file == ("__init__.py",) or (
            found.file[-1] == "__init__.py" and found.is_for_type_checking
        )
        if found.is_relative and not is_lazy:
            needs[found.file].add(module_of(found.target))
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def test_no_modules_import_each_other():
    assert cycle_in(IMPORTS) is None


@pytest.mark.parametrize("start", ["", "if TYPE_CHECKING:\n    ", "def f():\n    "])
def test_a_cycle_is_noticed(start):
    added = imports_in(("_trace", "intervals.py"), f"{start}from .model import Trace")
    assert ("_trace", "intervals.py") in cycle_in([*IMPORTS, *added])


def test_each_class_name_has_one_meaning():
    """A message has the name that TensorFlow gives it, so it may share that with another class."""
    files = (path for path in PACKAGE.rglob("*.py") if path.parent.name != "protos")
    text = "".join(path.read_text(encoding="utf-8") for path in files)
    names = Counter(re.findall(r"^class _?(\w+)", text, re.MULTILINE))
    # One is the table in a trace, and the other the public result of `analysis.events`.
    assert [name for name in names if names[name] > 1] == ["Events"]


# Words by which only the trace layer may go. Advice may use them, as it is text for the user.
QUIRKS = re.compile(
    r"Grain|Iterator|Prefetch|H2D|HtoD|Memcpy|__cf__|jit\\?\(|pmap|jvp|PjitF|Xla|XLA Ops|hlo_|nccl"
    r"|_SOURCE|_Send|_Recv|fusion|all-reduce|SparseCore|Stream #"
)


def quirks_in(text):
    """The strings that code could compare with a trace's names. Sentences are not such strings."""
    tree = ast.parse(text)
    strings = (n.value for n in ast.walk(tree) if isinstance(getattr(n, "value", None), str))
    return [string for string in strings if QUIRKS.search(string) and string.count(" ") < 3]


def test_only_the_trace_layer_knows_a_formats_quirks():
    folders = ("analysis", "export", "_collect")
    files = [path for folder in folders for path in PACKAGE.glob(f"{folder}/**/*.py")]
    found = {path.name: quirks_in(path.read_text(encoding="utf-8")) for path in files}
    assert {name: quirks for name, quirks in found.items() if quirks} == {}
    assert quirks_in((PACKAGE / "_trace/vocabulary/ops.py").read_text(encoding="utf-8"))
    users = {found.file[0] for found in IMPORTS if found.target[-1] == "Content"}
    assert ("_collect" in users, users & {"analysis", "export"}) == (True, set())


def test_the_passes_get_every_name_from_the_vocabulary():
    texts = [path.read_text(encoding="utf-8") for path in PACKAGE.glob("_trace/xspace/passes/*.py")]
    # A stat, two fields and an opcode. They are parts of the formats, and not names of events.
    of_formats = {"hlo_op", "hlo_module.schedule", "hlo_module.computations", "fusion"}
    assert {quirk for text in texts for quirk in quirks_in(text)} == of_formats
    assert not any(re.search(r"^import re$", text, re.MULTILINE) for text in texts)


@pytest.mark.parametrize(
    "line", ['a == "MakeIterator"', 're.search(r"H2D|HtoD", a)', '"__cf__" in a', 'f"Grain::{a}"']
)
def test_a_quirk_is_noticed(line):
    assert quirks_in(line)


def test_attr_is_imported_once_and_costwire_never():
    watched = ("attr", "attrs", "costwire", "google", "tensorflow")
    found = [(i.file, i.target) for i in IMPORTS if not i.is_relative and i.target[0] in watched]
    assert found == [(("_declare.py",), ("attr",))]
