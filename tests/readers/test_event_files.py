"""TensorBoard's event files."""

import gzip
import io
import json
import subprocess
import sys
import zlib

import pytest

import costwire as cw
from costwire.protos import (
    DataType,
    Event,
    Summary,
    SummaryMetadata,
    TensorProto,
    TensorShapeProto,
    XSpace,
)
from costwire.readers import Record, iter_load, write_events
from costwire.readers._formats import frames
from support.reference import installed, shared
from support.traces import event_file, run_of, tagged, written

RUNS = [run_of(10), run_of(20), run_of(30)]
FILE = event_file(*(tagged(number, run) for number, run in enumerate(RUNS)))
SECOND = len(event_file(tagged(0, RUNS[0])))
THIRD = len(event_file(tagged(0, RUNS[0]), tagged(1, RUNS[1])))


def summary(number, tag, plugin, *strings):
    shape = TensorShapeProto(dim=[TensorShapeProto.Dim(size=len(strings))] * (len(strings) > 1))
    value = Summary.Value(
        tag=tag,
        tensor=TensorProto(dtype=DataType.DT_STRING, tensor_shape=shape, string_val=strings),
        metadata=plugin
        and SummaryMetadata(plugin_data=SummaryMetadata.PluginData(plugin_name=plugin)),
    )
    return Event(wall_time=1, step=number, summary=Summary(value=[value]))


def flipped(data, pos):
    return data[:pos] + bytes([data[pos] ^ 1 << pos % 8]) + data[pos + 1 :]


def steps(loaded):
    return [record.step for record in loaded.records]


def test_tensorflow_1():
    assert cw.load(FILE).records == tuple(
        Record(run, number, f"step{number}", 100 + number) for number, run in enumerate(RUNS)
    )


def test_tensorflow_2_names_the_plugin_once():
    data = event_file(
        summary(0, "text", "text", b"\n\x00"),
        summary(1, "a", "graph_run_metadata", cw.encode(RUNS[0])),
        summary(2, "b", "graph_run_metadata_graph", cw.encode(RUNS[1])),
        summary(3, "a", None, cw.encode(RUNS[2])),
        summary(4, "text", None, b"\n\x00"),
    )
    found = [(record.step, record.tag, record.message) for record in cw.load(data).records]
    assert found == list(zip([1, 2, 3], "aba", RUNS))


def test_real_files():
    logdir = shared("corpus/captured/logdir")
    assert [(r.step, r.tag) for r in cw.load(logdir / "tf1_train").records] == [
        (number, f"step{number:03}") for number in range(10)
    ]
    assert cw.load(logdir / "tf2_train").message.function_graphs
    assert cw.load(shared("corpus/public/pytorch_add_graph.tfevents")).records[0].tag == "step1"


def test_picking():
    assert cw.load(FILE, step=0).message == RUNS[0]
    assert cw.load(FILE, tag="step2").message == RUNS[2]
    with pytest.raises(cw.Error, match=r"nothing has step 7; the steps are 0 \('step0'\), 1"):
        cw.load(FILE, step=7)
    with pytest.raises(cw.Error, match="there are 3 messages"):
        cw.load(FILE).message  # noqa: B018


def test_all_events():
    data = event_file(summary(5, "text", "text", b"hello"))
    with pytest.raises(cw.Error, match="no run metadata in its 2 events; --type Event"):
        cw.load(data)
    assert cw.load(data, Event, step=5).message == summary(5, "text", "text", b"hello")
    with pytest.raises(cw.Error, match="can be RunMetadata or Event"):
        cw.load(data, XSpace)


def test_file_without_a_version():
    assert steps(cw.load(FILE[SECOND:])) == [1, 2]


def test_every_cut_gives_the_whole_records_and_a_note():
    for end in range(THIRD + 1, len(FILE)):
        loaded = cw.load(FILE[:end])
        assert steps(loaded) == [0, 1]
        assert loaded.notes == (
            f"The file is cut off in the record at byte {THIRD}, after 3 whole records.",
        )


def test_cut_off_gzip():
    packer = zlib.compressobj(wbits=31)
    loaded = cw.load(packer.compress(FILE[:THIRD]) + packer.flush(zlib.Z_SYNC_FLUSH))
    assert (steps(loaded), loaded.notes) == ([0, 1], ("The gzip data is cut off.",))
    assert cw.load(gzip.compress(FILE[:SECOND]) + gzip.compress(FILE[SECOND:])) == cw.load(FILE)


@pytest.mark.parametrize(
    "middle",
    [tagged(1, RUNS[1]), summary(1, "a", "graph_run_metadata", cw.encode(RUNS[1]))],
    ids=["tf1", "tf2"],
)
def test_no_flipped_bit_loses_a_step_in_silence(middle):
    data = event_file(tagged(0, RUNS[0]), middle)
    for pos in range(SECOND, len(data)):
        try:
            said = " ".join(cw.load(flipped(data, pos)).notes)
        except cw.DecodeError as error:
            said = str(error)
        assert "bad CRC" in said
        assert f"byte {SECOND}" in said


def test_salvage():
    with pytest.raises(cw.DecodeError, match=r"bad CRC on the data .* --salvage"):
        cw.load(flipped(FILE, THIRD - 20))
    loaded = cw.load(flipped(FILE, THIRD - 20), salvage=True)
    assert (steps(loaded), loaded.notes) == (
        [0, 2],
        (f"Skipped 1 record with a bad CRC, from byte {SECOND}.",),
    )
    loaded = cw.load(flipped(FILE, SECOND), salvage=True)
    assert steps(loaded) == [0]
    assert loaded.notes[0].startswith("Lost the rest of the file: bad CRC on the length")
    with pytest.raises(cw.DecodeError, match="bad CRC on the length of the record at byte 0"):
        cw.load(flipped(FILE, 0))


def test_images_are_not_checksummed(monkeypatch):
    image = Summary.Value(tag="x", image=Summary.Image(encoded_image_string=bytes(5000)))
    data = event_file(
        Event(summary=Summary(value=[image])),
        summary(0, "y", "images", b"1", b"1", bytes(5000)),
        tagged(0, RUNS[0]),
    )
    sizes, crc32c = [], frames.crc32c
    monkeypatch.setattr(frames, "crc32c", lambda data: sizes.append(len(data)) or crc32c(data))
    assert cw.load(data).message == RUNS[0]
    assert max(sizes) == cw.size(tagged(0, RUNS[0]))


def test_records_are_streamed():
    stream = io.BytesIO(event_file(*[tagged(0, run_of(1, 100))] * 100))
    next(iter_load(stream))
    assert stream.tell() < len(stream.getvalue()) / 4


def test_streaming_warns_unless_notes_have_somewhere_to_go():
    with pytest.warns(UserWarning, match="cut off"):
        assert len(list(iter_load(FILE[:-1]))) == 2
    notes = []
    list(iter_load(FILE[:-1], on_note=notes.append))
    assert tuple(notes) == cw.load(FILE[:-1]).notes


def test_writing():
    records = cw.load(FILE).records
    assert cw.load(written(write_events, records)).records == records
    assert written(write_events, cw.load(FILE, Event).records) == FILE
    bare = cw.load(written(write_events, [Record(run.step_stats) for run in RUNS])).records
    assert [(r.message, r.step, r.tag) for r in bare] == [
        (r.message, r.step, r.tag) for r in records
    ]
    with pytest.raises(cw.Error, match="not XSpace"):
        written(write_events, [Record(XSpace())])


def test_tensorboard_reads_what_we_write(tmp_path):
    installed("tensorboard")
    runs = [run_of(10), run_of(20, 500)]
    records = [Record(runs[0], 7, "a"), Record(runs[1], 9, "b")]
    (tmp_path / "events.out.tfevents.1.test").write_bytes(written(write_events, records))
    program = """
import json, sys
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
events = EventAccumulator(sys.argv[1]).Reload()
tags = events.Tags()["run_metadata"]
found = {tag: events.RunMetadata(tag).SerializeToString().hex() for tag in tags}
print(json.dumps([events.file_version, found]))
"""
    out = subprocess.check_output([sys.executable, "-c", program, tmp_path])
    assert json.loads(out) == [2, {"a": cw.encode(runs[0]).hex(), "b": cw.encode(runs[1]).hex()}]
