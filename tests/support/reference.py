"""The reference data kept beside the checkout, and Google's runtime as a second opinion."""

import json
import math
import os
import shutil
import subprocess
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor

import costwire as cw

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "tests/data"
EXAMPLE = ROOT / "examples/mlp.runmeta.pb"
SHARED = ROOT.parent / "shared"
TENSORFLOW = "schema/tensorflow.desc"
CONFORMANCE = "corpus/public/conformance_proto3.desc"

SCALAR_KINDS = {
    number: getattr(cw, name.removeprefix("TYPE_"))
    for name, number in vars(FieldDescriptor).items()
    if name.startswith("TYPE_") and name not in ("TYPE_ENUM", "TYPE_GROUP", "TYPE_MESSAGE")
}
# What stands on the core, each needing only those before it.
LAYERS = [
    "protos",
    "text",
    "protojson",
    "testing",
    "_notes",
    "readers",
    "_trace",
    "_collect",
    "_share",
    "analysis",
    "export",
    "_cli",
    "__main__.py",
]


def shared(name):
    path = SHARED / name
    if not path.exists():
        _lacks("the reference data in ../shared")
    return path


def call_fault(name):
    return shared(f"faults/calls/{name}.xplane.pb.gz")


def expected(name):
    answers = json.loads(shared("corpus/expected.json").read_text(encoding="utf-8"))[name]
    return {key: answer.get("value", answer) for key, answer in answers.items()}


def corpus(name):
    (path,) = shared("corpus").rglob(name)
    return path


def installed(package):
    if not find_spec(package):
        _lacks(f"{package} to be installed")


def program(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    if not path:
        _lacks(f"{names[0]} on the PATH")
    return path


def read_only(folder):
    """The start of a command that sees `folder` and the root file system as read-only."""
    script = (
        'mount --bind "$0" "$0" && mount -o remount,bind,ro "$0" && mount -o remount,bind,ro / '
        '&& cd "$0" && exec "$@"'
    )
    start = [program("unshare"), "--map-root-user", "--mount", "sh", "-c", script, folder]
    if subprocess.run([*start, "true"], capture_output=True).returncode:
        _lacks("a mount namespace of its own")
    return start


def _lacks(what):
    give_up = pytest.fail if os.environ.get("COSTWIRE_REQUIRE_SHARED") else pytest.skip
    give_up(f"needs {what}")


def json_lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


@cache
def pool(descriptors=TENSORFLOW):
    found = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(shared(descriptors).read_bytes()).file:
        found.Add(file)
    return found


def google_class(name, descriptors=TENSORFLOW):
    return message_factory.GetMessageClass(pool(descriptors).FindMessageTypeByName(name))


def is_map(field):
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def is_synthetic(oneof):
    return oneof.name == f"_{oneof.fields[0].name}"


def declare(descriptor, declared=None):
    """Declare a message from Google's description of it, through the public API."""
    declared = {} if declared is None else declared
    if descriptor.full_name in declared:
        return lambda: declared[descriptor.full_name]
    declared[descriptor.full_name] = None

    def kind(field):
        if field.message_type:
            return declare(field.message_type, declared)
        if field.enum_type:
            return cw.Enum(
                field.enum_type.name, [(v.name, v.number) for v in field.enum_type.values]
            )
        return SCALAR_KINDS[field.type]

    def declaration(field):
        if is_map(field):
            return cw.mapping(field.number, *map(kind, field.message_type.fields))
        if field.is_repeated:
            return cw.repeated(field.number, kind(field), packed=field.is_packed)
        oneof = field.containing_oneof
        return cw.field(field.number, kind(field), oneof=oneof and oneof.name)

    namespace = {field.name: declaration(field) for field in descriptor.fields}
    cls = cw.message(descriptor.full_name)(type(descriptor.name, (cw.Message,), namespace))
    declared[descriptor.full_name] = cls
    return cls


def fill(theirs, ours):
    """Copy our message into Google's by attribute, so that neither codec takes part."""
    theirs.SetInParent()
    for field in cw.fields(ours):
        value = getattr(ours, field.name)
        holds_messages = isinstance(field.kind, type) and issubclass(field.kind, cw.Message)
        target = getattr(theirs, field.name)
        if field.key and holds_messages:
            for key, item in value.items():
                fill(target[key], item)
        elif field.key:
            target.update(value)
        elif field.repeated and holds_messages:
            for item in value:
                fill(target.add(), item)
        elif field.repeated:
            target.extend(value)
        elif value is not None and holds_messages:
            fill(target, value)
        elif value is not None:
            setattr(theirs, field.name, value)
    return theirs


def contents(value):
    """Google's message as plain data in which NaN equals NaN and -0.0 is not 0.0."""
    if isinstance(value, float):
        return "nan" if math.isnan(value) else value.hex()
    if isinstance(value, (int, str, bytes)):
        return value
    if hasattr(value, "ListFields"):
        unknown = type(value)()
        unknown.CopyFrom(value)
        for field, _ in value.ListFields():
            unknown.ClearField(field.name)
        known = {field.name: contents(item) for field, item in value.ListFields()}
        return known, unknown.SerializeToString()
    if hasattr(value, "items"):
        return {key: contents(item) for key, item in value.items()}
    return [contents(item) for item in value]


def case(name):
    """A small constructed input that once got a wrong answer."""
    (path,) = (DATA / "cases").glob(f"{name}.*")
    return path


def recording(name):
    """A real profile, from the reference data."""
    (path,) = shared("profiles").glob(f"p*/{name if '.' in name else name + '.xplane.pb*'}")
    return path


def found(name):
    """A path as it is, or the file of this name in the reference data."""
    return name if not isinstance(name, str) else corpus(name) if "." in name else recording(name)


def id_of(value):
    return getattr(value, "name", None)
