"""The rules on imports that keep the package fit to vendor."""

import ast
from pathlib import Path

from reference import LAYERS

import costwire as cw

PACKAGE = Path(cw.__file__).parent


def layer(path):
    top = path.relative_to(PACKAGE).parts[0]
    return LAYERS.index(top) if top in LAYERS else -1


def imports():
    for path in PACKAGE.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                yield from ((path, 0, alias.name) for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                yield path, node.level, node.module or "__init__"


def test_imports_point_up_the_layers():
    for path, level, module in imports():
        # The package offers the later layers by name, on first use.
        if level and path != PACKAGE / "__init__.py":
            assert layer(path.parents[level - 1].joinpath(*module.split("."))) <= layer(path), path


def test_attr_is_imported_once_and_costwire_never():
    watched = ("attr", "attrs", "costwire", "google", "tensorflow")
    found = [
        (p.name, name) for p, level, name in imports() if not level and name.startswith(watched)
    ]
    assert found == [("_declare.py", "attr")]
