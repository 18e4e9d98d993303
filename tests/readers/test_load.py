"""Telling what a file is from its content."""

import base64
import gzip
import io
import json
import os
import random
import zipfile

import pytest
from google.protobuf import json_format, text_format
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import protojson, protos, text
from costwire.readers import write_delimited, write_tfrecords
from costwire.testing import messages, mutated_encodings
from support.demo import Node, record
from support.reference import ROOT, case, google_class, shared
from support.strategies import examples, mutated_text
from support.traces import CPU, event_file, op, run_of, step, tagged, written

DATA = (ROOT / "examples/mlp.runmeta.pb").read_bytes()
RUN = cw.decode(protos.RunMetadata, DATA)
LANE = RUN.step_stats.dev_stats[0]
SAMPLES = [
    RUN,
    run_of(5, 1),
    protos.RunMetadata(step_stats=step({"/device:CPU:0": []})),
    protos.RunMetadata(cost_graph=RUN.cost_graph),
    protos.RunMetadata(partition_graphs=RUN.partition_graphs),
    RUN.step_stats,
    protos.StepStats(
        dev_stats=[
            protos.DeviceStepStats(
                node_stats=[protos.NodeExecStats(node_name="a", all_end_rel_micros=1)]
            )
        ]
    ),
    LANE,
    RUN.cost_graph,
    RUN.partition_graphs[0],
    protos.OpPerformanceList(
        op_performance=[protos.OpPerformance(op=protos.OpInfo(op="Add"), compute_cost=5)]
    ),
    protos.XSpace(planes=[protos.XPlane(id=1, name="/host:CPU", lines=[protos.XLine(id=1)])]),
    LANE.node_stats[5],
]
FORMATS = {
    "binary": cw.encode,
    "delimited": lambda message: written(write_delimited, [message]),
    "tfrecord": lambda message: written(write_tfrecords, [cw.encode(message)]),
    "text": lambda message: text.dumps(message).encode(),
    "json": lambda message: protojson.dumps(message).encode(),
    "json in a string": lambda message: json.dumps(protojson.dumps(message)).encode(),
}
NOISE = (
    "2024-01-02 03:04:05.678901: I tensorflow/core/platform/cpu_feature_guard.cc:182] A notice\n"
    "To enable the following instructions: AVX2 FMA, rebuild.\n"
    "name: Tesla V100 major: 7 minor: 0\n"
)


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize("message", SAMPLES, ids=lambda message: type(message).__name__)
def test_type_and_format_come_from_the_content(message, form):
    data = FORMATS[form](message)
    for loaded in cw.load(data), cw.load(gzip.compress(data)), cw.load(data, type(message)):
        assert loaded.message == message


def test_thin_evidence_gets_a_note():
    assert not cw.load(DATA).notes
    assert not cw.load(cw.encode(run_of(5, 1))).notes
    for message in (SAMPLES[2], LANE.node_stats[5]):
        (note,) = cw.load(cw.encode(message)).notes
        assert note.startswith(f"Read as {type(message).__name__}")


def test_a_data_set_is_not_taken_for_a_trace():
    def feature(name):
        return record(1, record(1, name) + record(2, record(1, record(1, b"abc"))))

    examples = [record(1, feature(b"image") + feature(b"label"))] * 50  # tf.train.Example
    with pytest.raises(cw.Error, match=r"no trace, event file or log|does not settle"):
        cw.load(written(write_tfrecords, examples))


def test_what_can_be_loaded(tmp_path):
    path = tmp_path / "misleading.json"
    path.write_bytes(DATA)

    class Trickle(io.BytesIO):
        def read(self, size):
            return super().read(min(size, 7))

    for origin in (path, str(path), bytearray(DATA), Trickle(DATA), Trickle(gzip.compress(DATA))):
        assert cw.load(origin).message == RUN
    with pytest.raises(FileNotFoundError):
        cw.load(tmp_path / "missing")
    with pytest.raises(TypeError, match="a binary file"):
        cw.load(io.StringIO("step_stats {}"))
    with pytest.raises(cw.Error, match="no format is called 'yaml'"):
        cw.load(path, format="yaml")


def test_corpus_loads_and_survives_every_format():
    skipped = {".jsonl", ".desc", ".tsv"}
    paths = [p for p in shared("corpus").glob("*/**/*") if p.is_file() and p.suffix not in skipped]
    paths.remove(shared("corpus/public/runmeta_matmul_1gpu.tf_timeline.json"))
    assert len(paths) >= 20
    for path in paths:
        loaded = cw.load(path)
        assert not loaded.notes
        for message in {found.message for found in loaded.records}:
            cls, name = type(message), type(message)._schema.full_name
            as_text = text.dumps(message)
            as_json = protojson.dumps(text.loads(cls, as_text))
            assert cw.decode(cls, cw.encode(protojson.loads(cls, as_json))) == message, path
            theirs = google_class(name).FromString(cw.encode(message))
            assert (as_text == text_format.MessageToString(theirs)) is True, path
            assert (json.loads(as_json) == json_format.MessageToDict(theirs)) is True, path


@pytest.mark.parametrize("form", ["text", "json", "json in a string"])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: ("\n\n" + text + "\n\n").replace("\n", "\r\n").encode(),
        lambda text: " ".join(text.split("\n")).encode(),
        lambda text: f"{NOISE}{text}\n{NOISE}Done\n".encode(),
        lambda text: f"{NOISE * 1000}{text}".encode(),
        lambda text: f"Epoch 1/5\n{text}\nstep 100, loss = 0.25\n".encode(),
        lambda text: f"```json\n{text}\n```\n".encode(),
        lambda text: text.replace("\n", "\nWARNING:tensorflow:From x\n", 1).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "one line", "logs", "long logs", "prints", "fence", "log inside"],
)
def test_text_as_it_is_saved(form, save):
    assert cw.load(save(FORMATS[form](run_of(5)).decode())).message == run_of(5)


def test_log_lines_get_a_note_and_keep_the_line_numbers():
    assert cw.load(f"{NOISE}step_stats {{}}".encode()).notes == (
        "Skipped 3 lines of other output around the message.",
    )
    with pytest.raises(cw.ParseError, match=r"bad RunMetadata: .* at line 5, column 3"):
        cw.load(f"{NOISE}step_stats {{\n  x: 1\n}}".encode())


@pytest.mark.parametrize(
    "tail", ["partition_gr", "partition_graphs", "cost_graph:", "cost_graph {\n"]
)
def test_cut_off_text_is_not_taken_for_log_lines(tail):
    with pytest.raises(cw.ParseError, match="at line"):
        cw.load(f"step_stats {{\n}}\n{tail}".encode())


def test_debug_string_from_cpp():
    assert cw.load(b"goo.gle/debugstr  \n" + FORMATS["text"](RUN)).message == RUN


@pytest.mark.parametrize("form", FORMATS)
def test_a_name_does_not_decide_the_format(form):
    names = ["] __LOG_MEMORY__ MemoryLogStep { }", "brain.Event:2", '"traceEvents"', "\n\x00"]
    stats = step({CPU: [op(name, 0, 1) for name in names]})
    assert cw.load(FORMATS[form](stats)).message == stats


@pytest.mark.parametrize("form", ["binary", "text", "json"])
def test_ambiguity_lists_the_candidates(form):
    graph = protos.CostGraphDef(node=[protos.CostGraphDef.Node(name="x")])
    with pytest.raises(cw.Error, match=r"could be .*CostGraphDef or GraphDef; choose with --type"):
        cw.load(FORMATS[form](graph))
    assert cw.load(FORMATS[form](graph), "CostGraphDef").message == graph


def test_header_settles_the_type_unless_the_user_does():
    data = b"# proto-file: x\n# proto-message: tensorflow.GraphDef\n\nnode { name: 'x' }"
    assert type(cw.load(data).message) is protos.GraphDef
    assert type(cw.load(data, "CostGraphDef").message) is protos.CostGraphDef


@pytest.mark.parametrize("size", [1, 9, 32, 34, 35, 91, 123])
def test_short_binary_that_looks_like_text(size):
    lane = protos.DeviceStepStats(device="/" * size)
    assert cw.load(cw.encode(lane), protos.DeviceStepStats).message == lane
    with pytest.raises(cw.Error, match=r"could be .*DeviceStepStats"):
        cw.load(cw.encode(lane))


def test_one_message_or_a_stream():
    data = b"\x10\x10\x01" + b"\x20\x01" * 7 + b"\x02\x20\x01"
    with pytest.raises(cw.Error, match="--from binary or delimited"):
        cw.load(b"\x20" + b"\x20\x20" * 16 + b"\x20" + b"\x20\x20" * 15 + b"\x20\x01", Node)
    assert len(cw.load(data, Node, format="delimited").records) == 2


def test_delimited_stream():
    data = written(write_delimited, LANE.node_stats)
    assert tuple(found.message for found in cw.load(data).records) == LANE.node_stats
    loaded = cw.load(data[:-1])
    assert len(loaded.records) == len(LANE.node_stats) - 1
    assert "cut off" in loaded.notes[-1]
    nodes = [Node(name="a", micros=1), Node(), Node(sizes=[1])]
    assert [r.message for r in cw.load(written(write_delimited, nodes), Node).records] == nodes


def test_fields_from_a_newer_tensorflow():
    nodes = [
        cw.decode(protos.NodeExecStats, cw.encode(node) + b"\x98\x06\x01")
        for node in run_of(5).step_stats.dev_stats[0].node_stats
    ]
    assert cw.load(cw.encode(step({CPU: nodes}))).message == step({CPU: nodes})


@pytest.mark.parametrize(
    "data", [b"step_stats { new: 1 dev_stats {} }", b'{"stepStats": {"new": 1, "devStats": [{}]}}']
)
def test_unknown_names_need_salvage(data):
    with pytest.raises(cw.ParseError, match=r"StepStats has no field 'new' \(--salvage"):
        cw.load(data)
    loaded = cw.load(data, salvage=True)
    assert len(loaded.message.step_stats.dev_stats) == 1
    assert loaded.notes == ("Skipped what the schema does not have: 'new'.",)


def test_random_bytes_are_not_guessed_at():
    generator = random.Random(0)
    for size in [1, 2, 5, 10, 30, 100, 1000] * 20:
        with pytest.raises(cw.Error):
            cw.load(generator.randbytes(size))


def zipped():
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("step.pb", DATA)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b'[{"stepStats": {}}]', "JSON array"),
        (b'{"learning_rate": 1}', "no known message has the field 'learning_rate'"),
        (b"Just some words.\n", "starts 'Just some words.', is not protobuf text"),
        (b" \r\n\n", "is not protobuf text"),
        (zipped(), "zip archive"),
        (gzip.compress(gzip.compress(DATA)), "gzipped twice"),
        (base64.encodebytes(DATA), "base64"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"step_stats {}".decode().encode("utf-16")[:-1], "damaged text"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistaken_file(data, cause):
    with pytest.raises(cw.Error, match=cause):
        cw.load(data)


@pytest.mark.parametrize("options", [{}, {"salvage": True}, {"type": "RunMetadata"}], ids=str)
@pytest.mark.parametrize("data", [DATA, event_file(tagged(0, RUN))], ids=["trace", "events"])
@pytest.mark.parametrize(
    "mangle",
    [
        lambda data: data.replace(b"\n", b"\r\n"),
        lambda data: data.decode("cp437").encode("utf-16"),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: str(data).encode(),
    ],
    ids=["crlf", "powershell", "bom", "repr"],
)
def test_binary_saved_as_text(mangle, data, options):
    with pytest.raises(cw.Error, match="saved as text"):
        cw.load(mangle(data), **options)


@pytest.mark.parametrize("how", [("latin-1",), ("utf-8", "replace"), ("utf-8", "ignore")], ids=str)
@pytest.mark.parametrize("data", [DATA, event_file(tagged(0, RUN))], ids=["trace", "events"])
def test_binary_that_was_decoded_as_text_is_refused(data, how):
    with pytest.raises(cw.Error):
        cw.load(data.decode(*how).encode())


@pytest.mark.parametrize("device", ["café", "a\ufffdb", "日本語"])
def test_a_valid_file_is_not_blamed_for_its_names(device):
    def outcome(name):
        with pytest.raises(cw.Error) as error:
            cw.load(cw.encode(step({name: []})))
        return str(error.value)

    assert outcome(device) == outcome("cafe")
    assert "does not settle its type" in outcome(device)


def test_utf16_text_in_any_script():
    text = 'dev_stats { device: "丁上不" node_stats { node_name: "ВЁ" } }'
    assert cw.load(text.encode("utf-16")).message == cw.load(text.encode()).message


@pytest.fixture
def logdir(tmp_path):
    files = {
        "b/events.out.tfevents.2": event_file(tagged(5, run_of(2)), tagged(6, run_of(3)))[:-3],
        "a/deep/events.out.tfevents.1.gz": gzip.compress(event_file(tagged(4, run_of(1)))),
        "a/host.xplane.pb": cw.encode(SAMPLES[-2]),
        "checkpoint": b'model_checkpoint_path: "model.ckpt-5"\n',
        "config.yaml": b"device: gpu\nrate: 0.1\n",
        "empty": b"",
        "graph.pbtxt": FORMATS["text"](RUN.partition_graphs[0]),
        "model.ckpt-5.data": random.Random(0).randbytes(1000),
    }
    for name, content in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content)
    return tmp_path


def test_directory(logdir):
    loaded = cw.load(logdir)
    assert [(os.path.basename(r.file), r.step, r.message) for r in loaded.records] == [
        ("events.out.tfevents.1.gz", 4, run_of(1)),
        ("host.xplane.pb", None, SAMPLES[-2]),
        ("events.out.tfevents.2", 5, run_of(2)),
    ]
    cut_off, *strays = loaded.notes
    assert "events.out.tfevents.2: The file is cut off" in cut_off
    names = ["checkpoint", "config.yaml", "empty", "graph.pbtxt", "model.ckpt-5.data"]
    assert [note.partition(":")[0] for note in strays] == [f"Skipped {name}" for name in names]
    assert cw.load(logdir, "XSpace").message == SAMPLES[-2]
    assert len(cw.load(logdir, "Event").records) == 4
    assert cw.load(logdir, step=5).message == run_of(2)


def test_damage_in_a_directory_names_the_file(logdir):
    (logdir / "cut.pb").write_bytes(DATA[:-100])
    with pytest.raises(cw.DecodeError, match=r"^cut\.pb: the RunMetadata is cut off"):
        cw.load(logdir)
    assert len(cw.load(logdir, salvage=True).records) == 4


@pytest.mark.skipif(os.name != "posix", reason="needs pipes and links")
def test_directory_of_strays(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    for index in range(20):
        (tmp_path / f"{index}.txt").write_text("Some words.")
    with pytest.raises(
        cw.Error, match=r"nothing to read.*loop.*pipe.*Also skipped 16\.txt, .* 9\.txt\.$"
    ):
        cw.load(tmp_path)


_TEXTS = messages(protos.RunMetadata).map(text.dumps) | messages(protos.XSpace).map(protojson.dumps)


@examples(300)
@given(
    data=mutated_encodings(protos.RunMetadata)
    | mutated_encodings(protos.Event).map(
        lambda body: event_file() + written(write_tfrecords, [body])
    )
    | mutated_text(_TEXTS).map(lambda text: text.encode(errors="replace")),
    cls=st.sampled_from([None, protos.RunMetadata]),
    salvage=st.booleans(),
)
def test_any_file_loads_or_raises_error(data, cls, salvage):
    try:
        loaded = cw.load(data, cls, salvage=salvage)
    except cw.Error:
        return
    assert all(
        cw.decode(type(r.message), cw.encode(r.message)) == r.message for r in loaded.records
    )


MEMORY_LINE = "I0000 00:00:1700000000.5 1 log_memory.cc:34] __LOG_MEMORY__ MemoryLogStep { }\n"


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize("trace_first", [True, False])
def test_trace_printed_in_a_memory_log(form, trace_first):
    parts = [MEMORY_LINE.encode(), FORMATS[form](RUN) + b"\n"]
    data = b"".join(reversed(parts) if trace_first else parts)
    loaded = cw.load(data)
    assert loaded.message == protos.MemoryLogStep()
    assert loaded.notes[0].startswith("Left out a trace printed from line")
    assert cw.load(data, format=form).message == RUN


@pytest.mark.parametrize("prefix", ["INFO:tensorflow:", "I0102 03:04:05.6 77 train.py:9] "])
@pytest.mark.parametrize("form", ["text", "json"])
def test_message_that_was_itself_logged(prefix, form):
    for message in (RUN, LANE):
        assert cw.load(prefix.encode() + FORMATS[form](message)).message == message


@pytest.mark.parametrize("form", ["text", "json"])
@pytest.mark.parametrize(
    "line", ["Done", "$ python x.py", "/lib/x.py:5: Warning: y", "note: left out 2"]
)
def test_other_output_around_a_message(form, line):
    assert cw.load(f"{line}\n{FORMATS[form](RUN).decode()}\n{line}".encode()).message == RUN


def test_line_of_two_fields_is_no_log_line():
    loaded = cw.load(b"INFO:x\nstep_id: 1 ptr: 5\nnum_bytes: 2\n")
    assert loaded.message == protos.MemoryLogRawAllocation(step_id=1, ptr=5, num_bytes=2)


@pytest.mark.parametrize("form", ["binary", "delimited", "text", "json"])
def test_an_event_is_not_an_event_file(form):
    event = protos.Event(wall_time=1, file_version="brain.Event:2")
    assert cw.load(FORMATS[form](event), protos.Event).message == event


def test_salvage_needs_something_known():
    for data in (b'{"aNew": 1, "stepStats": {}}', b"a_new: 1 step_stats {}"):
        assert cw.load(data, salvage=True).message.step_stats == protos.StepStats()
    with pytest.raises(cw.Error, match="Chrome trace"):
        cw.load(b'{"traceEvents": []}', "RunMetadata", salvage=True)
    with pytest.raises(cw.Error, match="nothing to salvage"):
        cw.load(b'{"rate": 1}', salvage=True)


def test_empty_message_takes_both_options():
    assert cw.load(b"", "StepStats", format="binary").message == protos.StepStats()
    with pytest.raises(cw.Error, match="the file is empty"):
        cw.load(b"", "StepStats")


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        (DATA, {"type": "StepStats"}, "reads as RunMetadata, not as StepStats"),
        (b"step_stats {}", {"format": "log"}, "has no __LOG_MEMORY__ lines"),
        (b'{"stepStats": {}}', {"format": "text"}, "is not protobuf text"),
        (b"step_stats {\n  dev_sta", {}, "the text is cut off"),
        (b"step_stats { dev_stats: 1}", {}, "bad RunMetadata: expected '{'"),
        (json.dumps({"log": MEMORY_LINE}).encode(), {}, "wrapped in JSON"),
    ],
    ids=range(6),
)
def test_error_names_the_real_cause(data, options, cause):
    with pytest.raises(cw.Error, match=cause):
        cw.load(data, **options)


@pytest.mark.parametrize("name", ["appended", "appended_with_headers"])
def test_steps_that_were_printed_into_one_file(name):
    result = cw.analysis.ops(case(name))
    assert (result.steps, result.wall_us) == (3, 1203)


@pytest.mark.parametrize(
    ("message", "dumps", "header"),
    [
        (lambda run: run, cw.text.dumps, "INFO: step\n"),
        (lambda run: run.step_stats, cw.text.dumps, "== next ==\n\n"),
        (lambda run: run, cw.protojson.dumps, ""),
        (lambda run: run, lambda run: cw.protojson.dumps(run) + "\n", "Step 1\n"),
        (lambda run: run, lambda run: json.dumps(json.loads(cw.protojson.dumps(run))) + "\n", ""),
    ],
)
def test_appended_messages(message, dumps, header):
    messages = [message(run_of(duration)) for duration in (1, 2, 3)]
    loaded = cw.load("".join(header + dumps(each) for each in messages).encode())
    assert [record.message for record in loaded.records] == messages


def test_an_error_in_an_appended_message_has_its_line():
    with pytest.raises(cw.ParseError, match="line 4, column 3"):
        cw.load(b"step_stats {\n}\nstep_stats {\n  nonsense: 1\n}\n")


def test_a_pprof_file_is_named(run, tmp_path):
    run("convert", ROOT / "examples/mlp.runmeta.pb", "--to=pprof", "-o", tmp_path / "ours")
    for path in (tmp_path / "ours", shared("profiles/public/jax_device_memory.prof")):
        with pytest.raises(cw.Error, match=r"pprof profile.*go tool pprof"):
            cw.load(path)
