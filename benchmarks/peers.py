"""`StepStats` in each of the other protobuf runtimes, from TensorFlow's descriptors."""

from __future__ import annotations

import os
import subprocess
import sys
import sysconfig
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

PURE_PYTHON = {
    "python": "protobuf, pure Python",
    "protobuf_py": "protobuf-py-pure",
    "betterproto2": "betterproto2",
}
_GENERATORS = {"protobuf_py": "protoc-gen-py", "betterproto2": "protoc-gen-python_betterproto2"}


class Codec(NamedTuple):
    decode: Callable[[bytes], Any]
    encode: Callable[[Any], bytes]
    decode_only: Callable[[bytes], Any] | None = None


def generate(descriptors: Path, folder: Path) -> None:
    """Do protoc's part: hand each generator its request, and save the files that it returns."""
    from google.protobuf.compiler.plugin_pb2 import CodeGeneratorRequest, CodeGeneratorResponse
    from google.protobuf.descriptor_pb2 import FileDescriptorSet

    files = FileDescriptorSet.FromString(descriptors.read_bytes()).file
    for file in files:
        file.source_code_info.SetInParent()  # betterproto2 needs one, though it may be empty
    request = CodeGeneratorRequest(proto_file=files, file_to_generate=[f.name for f in files])
    search = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for runtime, generator in _GENERATORS.items():
        done = subprocess.run(
            [generator],
            input=request.SerializeToString(),
            env={**os.environ, "PATH": search},
            capture_output=True,
            check=True,
        )
        response = CodeGeneratorResponse.FromString(done.stdout)
        if response.error:
            sys.exit(f"{generator}: {response.error}")
        for generated in response.file:
            path = folder / f"for_{runtime}" / generated.name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(generated.content, encoding="utf-8")


def codec(runtime: str, descriptors: str, generated: str) -> Codec:
    sys.path.append(generated)
    if runtime == "protobuf_py":
        sys.modules["protobuf_ext"] = None  # its native half, which the generator installs
        cls = import_module("for_protobuf_py.tensorflow.core.framework.step_stats_pb").StepStats
        return Codec(cls.from_binary, cls.to_binary)
    if runtime == "betterproto2":
        cls = import_module("for_betterproto2.tensorflow").StepStats
        return Codec(cls.parse, bytes)
    cls = google_class(runtime, descriptors, "tensorflow.StepStats")
    return Codec(cls.FromString, cls.SerializeToString)


def google_class(runtime: str, descriptors: str | Path, name: str) -> Any:
    from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
    from google.protobuf.internal import api_implementation

    if api_implementation.Type() != runtime:
        sys.exit(f"protobuf runs as {api_implementation.Type()}, not as {runtime}")
    pool = descriptor_pool.DescriptorPool()
    for file in descriptor_pb2.FileDescriptorSet.FromString(Path(descriptors).read_bytes()).file:
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
