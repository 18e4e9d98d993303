"""`costwire dump`."""

import gzip
import json
import os
import subprocess
import sys
import tracemalloc

import pytest
from hypothesis import given

import costwire as cw
from costwire import protojson, protos, text
from costwire.testing import mutated_encodings
from support.demo import nested
from support.strategies import examples
from support.traces import CPU, event_file, op, run_of, step, tagged

RUN = run_of(5)


def test_one_message(run, save):
    assert run("dump", save(RUN)) == (0, text.dumps(RUN), "")
    assert run("dump", save(RUN), "--format", "json") == (0, protojson.dumps(RUN) + "\n", "")


def test_stream_is_a_list_whatever_its_length(run, save):
    path = save(event_file(tagged(3, RUN, "a\n#"), tagged(4, RUN)))
    assert run("dump", path, "--step", 3)[1] == (
        '# proto-message: tensorflow.RunMetadata\n# step: 3\n# tag: "a\\n#"\n# time: 103.0\n'
        + text.dumps(RUN)
    )
    assert json.loads(run("dump", path, "--step", 4, "--format", "json")[1]) == [
        {
            "type": "tensorflow.RunMetadata",
            "file": None,
            "step": 4,
            "tag": "step4",
            "time": 104,
            "message": json.loads(protojson.dumps(RUN)),
        }
    ]


@pytest.mark.parametrize("to", ["text", "json"])
@pytest.mark.slow
def test_output_is_written_as_it_is_made(run, save, tmp_path, to):
    nodes = (protos.NodeExecStats(node_name="n", all_start_micros=n) for n in range(20_000))
    lane = protos.DeviceStepStats(device=CPU, node_stats=list(nodes))
    path = save(protos.StepStats(dev_stats=[lane]))

    def convert(to):
        assert run("convert", path, "--type=StepStats", "--to", to, "-o", tmp_path / to)[0] == 0

    def peak(to):
        tracemalloc.start()
        try:
            convert(to)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    convert("binary")  # the first run also imports modules
    assert peak("binary") * 1.25 > peak(to)
    assert cw.load(tmp_path / to, type=protos.StepStats).message.dev_stats[0] == lane


def test_a_long_list_is_laid_out_like_a_short_one(run, save):
    long_run = cw.decode(protos.RunMetadata, cw.encode(RUN) * 1000)
    out = run("dump", save(event_file(tagged(3, long_run), tagged(4, RUN))), "--format=json")[1]
    assert out == json.dumps(json.loads(out), indent=2) + "\n"


def test_notes_go_to_standard_error(run, save):
    status, out, err = run("dump", save(cw.encode(RUN) + b"\x98\x06\x01" * 2))
    assert (status, out) == (0, text.dumps(RUN))
    assert err == "note: Left out 2 unknown fields, which text format cannot carry; binary can.\n"


@pytest.mark.parametrize("options", [[], ["--format", "json"], ["--raw"]])
def test_names_stay_text(run, save, options):
    out = run("dump", save(step({CPU: [op("\x1b[2J\x9b\u202e\r", 0, 1)]})), *options)[1]
    assert out.replace("\n", "").isprintable()
    assert "2J" in out


def test_file_names_in_notes_stay_text(run, tmp_path):
    (tmp_path / "run").write_bytes(cw.encode(RUN))
    (tmp_path / "\u202estray").write_bytes(b"")
    assert run("dump", tmp_path)[2] == "note: Skipped \\u202estray: the file is empty.\n"


def test_gzip_on_standard_input_to_an_ascii_terminal():
    stats = step({CPU: [op("é加", 0, 1)]})
    out = subprocess.check_output(
        [sys.executable, "-m", "costwire", "dump", "-"],
        input=gzip.compress(cw.encode(stats)),
        env={**os.environ, "PYTHONIOENCODING": "ascii"},
    )
    assert text.loads(protos.StepStats, out) == stats


def test_raw(run, save):
    data = bytes.fromhex("0a07 0a026869 1201ff  10ffffffffffffffffff01  1d0000803f  23 0801 24")
    assert run("dump", save(data), "--raw") == (
        0,
        " 0  1 {  # 7 bytes\n"
        ' 2    1: "hi"\n'
        ' 6    2: "\\377"\n'
        "    }\n"
        " 9  2: 18446744073709551615  # or -1\n"
        "20  3: 0x3f800000  # as a float, 1\n"
        "25  4 {  # group\n"
        "26    1: 1\n"
        "    }\n",
        "",
    )


@pytest.mark.parametrize(
    ("data", "out", "cause"),
    [
        ("0801 0f", "0  1: 1\n", "invalid wire type 7 at byte 2"),
        (
            "0a20 0801 1205 6869",
            "0  1 {  # cut off after 6 of 32 bytes\n2    1: 1\n"
            '4    2: "hi"  # cut off after 2 of 5 bytes\n',
            "cut off after 2 of 5 bytes at byte 4",
        ),
        (
            "0a20 0801 0801 0f",
            "0  1 {  # cut off after 5 of 32 bytes\n2    1: 1\n4    1: 1\n",
            "invalid wire type 7 at byte 6",
        ),
        ("0a02 0801 0a", "0  1 {  # 2 bytes\n2    1: 1\n   }\n", "cut off at byte 4"),
    ],
)
def test_raw_goes_up_to_the_damage(run, save, data, out, cause):
    status, found, err = run("dump", save(bytes.fromhex(data)), "--raw")
    assert (status, found) == (2, out)
    assert cause in err


def test_raw_nesting_is_bounded(run, save):
    for data, status in (nested(1, 3000), 0), (nested(1, 3000)[:-1], 2):
        result = run("dump", save(data), "--raw")
        assert (result[0], result[1].count("1 {  #")) == (status, 100)


@examples(150)
@given(data=mutated_encodings(protos.RunMetadata))
def test_raw_takes_any_bytes(run, save, data):
    status, _, err = run("dump", save(data), "--raw")
    assert (status, err.count("\n")) in [(0, 0), (2, 1)]
