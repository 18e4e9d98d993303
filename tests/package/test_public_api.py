"""Programs rely on everything in data/public_api.txt, so that list only ever grows.

data/released_api/ has copies of the list from releases. Add one there at each release.
"""

import argparse
import ast
import dataclasses
import inspect
import pkgutil
import re
from importlib import import_module

import pytest

import costwire as cw
from costwire._cli.main import _COMMANDS, main
from support.reference import DATA, ROOT

MODULES = ["", ".analysis", ".protojson", ".protos", ".readers", ".testing", ".text", ".wire"]


def _signature(function):
    bare = [
        parameter.replace(annotation=parameter.empty, default=_shown(parameter.default))
        for parameter in inspect.signature(function).parameters.values()
        if parameter.name != "self"
    ]
    return str(inspect.Signature(bare))


def _shown(default):
    return default.__name__ if inspect.isroutine(default) else default


def _members(cls):
    names = {name for base in cls.__mro__ if "costwire" in base.__module__ for name in vars(base)}
    fields = [field.name for field in dataclasses.fields(cls)]
    others = sorted(name for name in names - set(fields) if not name.startswith("_"))
    return ", ".join([*fields, *others])


def _rows_of(cls):
    """The classes that a result's fields hold. Only their fields are public."""
    module = vars(import_module(cls.__module__))
    for field in dataclasses.fields(cls):
        for name in re.findall(r"\b[A-Z]\w+", field.type):
            if dataclasses.is_dataclass(module.get(name)):
                yield field.name, module[name]


def _result_lines(label, cls):
    yield f"{label}: {_members(cls)}"
    for name, row in _rows_of(cls):
        yield from _result_lines(f"{label}.{name}", row)


def _library():
    yield "costwire.load"
    for suffix in MODULES:
        module = import_module(f"costwire{suffix}")
        for name in sorted(module.__all__):
            value, label = getattr(module, name), f"costwire{suffix}.{name}"
            if inspect.isfunction(value):
                yield label + _signature(value)
            elif dataclasses.is_dataclass(value):
                yield from _result_lines(label, value)
            elif value is cw.Field:
                field = cw.fields(cw.protos.StepStats)[0]
                yield f"{label}: {', '.join(name for name in dir(field) if name[0] != '_')}"
            elif value is cw.wire.RawField:
                yield f"{label}: {', '.join(value._fields)}"
            else:
                yield label


def _commands(monkeypatch):
    found = []

    def record_options(parser):
        options = (option for action in parser._actions for option in action.option_strings)
        found.append(f"{parser.prog}: {' '.join(sorted(options))}")
        raise KeyboardInterrupt

    monkeypatch.setattr(argparse.ArgumentParser, "print_help", record_options)
    for command in _COMMANDS:
        main([command, "--help"])
    return found


def _entries(lines):
    """Map each name to the rest of its line: a signature, its fields or options, or nothing."""
    return dict(re.fullmatch(r"([^(:]+)(.*)", line).groups() for line in lines)


def _parameters(signature):
    """The names of the positional parameters, and every parameter's default as text, or None."""
    found = ast.parse(f"def f{signature}: pass").body[0].args
    positional = [parameter.arg for parameter in (*found.posonlyargs, *found.args)]
    padding = [None] * (len(positional) - len(found.defaults))
    defaults = dict(zip(positional, [*padding, *found.defaults]))
    defaults.update(zip((parameter.arg for parameter in found.kwonlyargs), found.kw_defaults))
    texts = {name: default and ast.unparse(default) for name, default in defaults.items()}
    for stars, parameter in ("*", found.vararg), ("**", found.kwarg):
        if parameter:
            texts[stars] = "empty"
    return positional, texts


def _accepts_old_calls(old, new):
    old_positional, old_defaults = _parameters(old)
    new_positional, new_defaults = _parameters(new)
    if new_positional[: len(old_positional)] != old_positional:
        return False
    added = new_defaults.keys() - old_defaults.keys()
    are_kept = all(
        name in new_defaults and default in (None, new_defaults[name])
        for name, default in old_defaults.items()
    )
    return are_kept and all(new_defaults[name] is not None for name in added)


def _is_honoured(old, new):
    if old.startswith("("):
        return new.startswith("(") and _accepts_old_calls(old, new)
    return set(re.findall(r"[\w-]+", old)) <= set(re.findall(r"[\w-]+", new))


def _broken(released, listed):
    """The released names that are gone, or that a program can no longer use as it did."""
    today = _entries(listed)
    return [
        name
        for name, rest in _entries(released).items()
        if name not in today or not _is_honoured(rest, today[name])
    ]


def _lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def test_the_public_names_are_those_listed(monkeypatch):
    assert [*_library(), *_commands(monkeypatch)] == _lines(DATA / "public_api.txt")


def test_the_list_only_grows():
    releases = [_lines(path) for path in (DATA / "released_api").iterdir()]
    assert releases
    for released in releases:
        assert _broken(released, _lines(DATA / "public_api.txt")) == []


@pytest.mark.parametrize(
    ("old", "new", "is_growth"),
    [
        ("a", "b", False),
        ("a(x)", "a", False),
        ("a(x, *, y=1)", "a(x, z=2, *, w=3, y=1)", True),
        ("a(x, *, y)", "a(x=0, y=1)", True),
        ("a(x, *, y=1)", "a(x)", False),
        ("a(x, y=1)", "a(x, *, y=1)", False),
        ("a(x, y=1)", "a(x, z=2, y=1)", False),
        ("a(x, y=1)", "a(x, y=2)", False),
        ("a(x, y=None)", "a(x, y)", False),
        ("a(x)", "a(x, *, y)", False),
        ("a(x, **y)", "a(x)", False),
        ("A: x, y", "A: x, z, y", True),
        ("A: x, y", "A: x, y_us", False),
        ("a b: --step -h", "a b: --step --tag -h", True),
        ("a b: --step -h", "a b: --step-function -h", False),
    ],
)
def test_what_counts_as_growth(old, new, is_growth):
    assert (_broken([old], [new]) == []) is is_growth


def test_no_other_module_offers_names():
    for module in pkgutil.walk_packages(cw.__path__, "costwire."):
        name = module.name.removeprefix("costwire")
        is_private = "._" in name or name.startswith(".protos.")
        if not is_private and name not in MODULES:
            assert not hasattr(import_module(module.name), "__all__"), name


def test_the_manual_has_every_public_name():
    manual = "".join(page.read_text(encoding="utf-8") for page in ROOT.glob("docs/*.md"))
    for suffix in set(MODULES) - {".protos"}:
        for name in import_module(f"costwire{suffix}").__all__:
            assert re.search(rf"[`.]{name}\b", manual), name
