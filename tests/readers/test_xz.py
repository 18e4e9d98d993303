"""Files that xz compressed, and the files of other tools that get a name."""

import gzip
import io
import lzma
import sys

import pytest

import costwire as cw
from costwire import analysis
from support.chrome import chrome, named, slice_of
from support.reference import DATA, EXAMPLE, shared

PLAIN = EXAMPLE.read_bytes()
PACKED = lzma.compress(PLAIN)


@pytest.mark.parametrize(
    "data",
    [PACKED, PACKED + bytes(8), lzma.compress(PLAIN[:999]) + bytes(4) + lzma.compress(PLAIN[999:])],
    ids=["whole", "padded", "two streams"],
)
def test_it_reads_as_the_plain_file_does(data):
    assert cw.load(data) == cw.load(io.BytesIO(data)) == cw.load(PLAIN)


def test_a_log_directory_has_its_profile_once(tmp_path):
    source = DATA / "jax_cpu.xplane.pb.gz"
    (tmp_path / "vm.xplane.pb.xz").write_bytes(lzma.compress(gzip.decompress(source.read_bytes())))
    (tmp_path / "vm.trace.json.xz").write_bytes(lzma.compress(b"made from the profile"))
    assert analysis.ops(tmp_path).ops == analysis.ops(source).ops


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (PACKED[:-40], "the xz data is cut off"),
        (PACKED[:6], "the xz data is cut off"),
        (PACKED[:200] + bytes(50) + PACKED[250:], "damaged xz data"),
        (gzip.compress(PACKED), "compressed twice"),
    ],
    ids=range(4),
)
def test_damage_is_named(data, message):
    with pytest.raises(cw.Error, match=message):
        cw.load(data)


def test_the_limit_on_expansion_holds():
    with cw.limits(max_unzipped_size=len(PLAIN)):
        assert cw.load(PACKED) == cw.load(PLAIN)
    with cw.limits(max_unzipped_size=len(PLAIN) - 1), pytest.raises(cw.LimitError, match="xz data"):
        cw.load(PACKED)
    bomb = lzma.compress(PLAIN) + lzma.compress(bytes(2**22), preset=0) * 40
    with pytest.raises(cw.LimitError, match="200 times its size"):
        cw.load(bomb)


def test_a_python_without_xz(monkeypatch):
    monkeypatch.setitem(sys.modules, "lzma", None)
    with pytest.raises(cw.Error, match="unpack the file first"):
        cw.load(PACKED)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("xla/vm.xplane.riegeli.gz", "Riegeli.*record without that option"),
        ("xla/oom.log", "ran out of memory.*--xla_dump_hlo_as_proto"),
        ("public/tfprof_timeline.json", "from tfprof.*RunMetadata"),
    ],
)
def test_other_files_are_named_with_what_to_record(name, message):
    with pytest.raises(cw.Error, match=message):
        analysis.summary(shared(f"faults/{name}"))


def test_other_forms_of_those_files():
    error = (
        b"Traceback:\njax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory while trying"
    )
    by_graph = chrome(named("Op execution threads: /cpu:0"), slice_of("a", 0, 1, cat="Op"))
    for data, message in (error, "ran out of memory"), (by_graph, "from tfprof"):
        with pytest.raises(cw.Error, match=message):
            analysis.summary(data)
