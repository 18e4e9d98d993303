"""Which files a vendored copy needs."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from importlib import metadata, resources
from typing import Any, NamedTuple

from .. import Error, protos
from .._errors import quoted

_PACKAGE = __name__.rpartition("._cli")[0]
_OLDEST_PYTHON = (3, 9)
_IMPORT_OF_ATTRS = re.compile(rb"^(?:from \.+ )?import attr(?=\r?$)", re.MULTILINE)
_IMPORT_OF_SIBLING = re.compile(rb"^from \.(\w+) import", re.MULTILINE)


class PackagePart(NamedTuple):
    purpose: str
    paths: tuple[str, ...]  # files and folders in the package
    needs: tuple[str, ...] = ()  # other parts
    messages: tuple[str, ...] = ()


PARTS = {
    "streams": PackagePart(
        "iter_decode, FrameDecoder and frame",
        ("_framing.py", "_iterate.py", "_kept_limits.py", "_parents.py"),
    ),
    "editing": PackagePart("get, replace, update, transform and merge", ("_copies.py", "_edit.py")),
    "dicts": PackagePart("to_dict and from_dict", ("_copies.py", "_dicts.py")),
    "wire": PackagePart("bytes without a schema", ("_kept_limits.py", "wire.py")),
    "text": PackagePart("text format", ("text",)),
    "protojson": PackagePart("JSON", ("protojson",), ("text",)),
    "json": PackagePart("the same as protojson", (), ("protojson",)),
    "testing": PackagePart(
        "strategies for hypothesis",
        ("testing",),
        ("text",),
        ("RunMetadata", "XSpace", "MemoryLogStep"),
    ),
    "readers": PackagePart(
        "load, event files and logs",
        ("_notes", "protos", "readers"),
        ("editing", "protojson", "streams", "wire"),
    ),
    "analysis": PackagePart("the analyses", ("_collect", "_trace", "analysis"), ("readers",)),
    "command": PackagePart(
        "the command, with all parts but testing",
        ("__main__.py", "_cli", "_share", "export"),
        ("analysis", "dicts"),
    ),
}


class VendorChoice(NamedTuple):
    messages: list[str]  # none stands for all
    parts: list[str]
    attrs: bool


class AttrsRelease(NamedTuple):
    version: str
    python: str  # the oldest that both it and costwire support
    licence: str


def files_for(choice: VendorChoice, attrs: AttrsRelease | None) -> dict[str, bytes]:
    """The content of each file, by its path in the copy."""
    package = resources.files(_PACKAGE)
    if not package.joinpath("_declare.py").is_file():
        raise Error("this program has no source files to copy; install costwire with pip")
    parts = [PARTS[name] for name in _with_needed(choice.parts)]
    messages = [*choice.messages, *(name for part in parts for name in part.messages)]
    modules = [protos.by_name(name).__module__.rpartition(".")[2] for name in messages]
    if not choice.messages:
        modules += protos._NAMES_BY_MODULE
    paths = [*_core(package), *_schema_files(package, modules)]
    paths += (path for part in parts for path in part.paths)
    files = {name: content for path in paths for name, content in _read(package, path)}

    statement = b"from . import attr" if attrs else b"import attr"
    files["_declare.py"] = _IMPORT_OF_ATTRS.sub(statement, files["_declare.py"])
    if attrs:
        files["attr/LICENSE"] = attrs.licence.encode()
        installed = _read(resources.files("attr"), "")
        files.update((f"attr/{name}", content) for name, content in installed)
    return files


def attrs_release() -> AttrsRelease:
    try:
        found = metadata.distribution("attrs")
    except metadata.PackageNotFoundError:
        raise Error("--attrs needs attrs to be installed, as with pip") from None
    licence = found.read_text("licenses/LICENSE") or found.read_text("LICENSE")
    if not licence:
        raise Error("the installed attrs has no licence file to copy; install it with pip")
    return AttrsRelease(found.version, _oldest_python(found.metadata["Requires-Python"]), licence)


def _oldest_python(requirement: str | None) -> str:
    bounds = re.findall(r">=\s*([0-9]+)\.([0-9]+)", requirement or "")
    major, minor = max([_OLDEST_PYTHON, *((int(major), int(minor)) for major, minor in bounds)])
    return f"{major}.{minor}"


def _with_needed(names: Iterable[str]) -> set[str]:
    found = set(names)
    if unknown := found - PARTS.keys():  # from a copy that a later version made
        raise Error(f"this version has no part {quoted(min(unknown))}")
    return found.union(*(_with_needed(PARTS[name].needs) for name in found))


def _core(package: Any) -> list[str]:
    optional = {path for part in PARTS.values() for path in part.paths}
    modules = (file.name for file in package.iterdir() if re.fullmatch(r"_\w+\.py", file.name))
    return ["LICENSE", *(name for name in modules if name not in optional)]


def _schema_files(package: Any, modules: list[str]) -> set[str]:
    """The files of these modules of `protos`, and of those that they import."""
    found = {"protos/__init__.py"}
    while modules:
        path = f"protos/{modules.pop()}.py"
        if path not in found:
            found.add(path)
            ((_, source),) = _read(package, path)
            modules += (name.decode() for name in _IMPORT_OF_SIBLING.findall(source))
    return found


def _read(package: Any, path: str) -> Iterator[tuple[str, bytes]]:
    """Yield the file at `path`, or each file below it, except for bytecode and hidden files."""
    found = package.joinpath(path) if path else package
    if found.is_file():
        yield path, found.read_bytes()
        return
    if not found.is_dir():
        raise Error(f"this copy of costwire lacks {path}; install costwire with pip")
    for inner in found.iterdir():
        if not re.fullmatch(r"\..*|__pycache__|.*\.pyc", inner.name):
            yield from _read(package, f"{path}/{inner.name}".lstrip("/"))
