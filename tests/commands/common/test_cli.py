"""The command line: output, input and failure."""

import csv
import gzip
import os
import subprocess
import sys

import pytest
from hypothesis import given

import costwire as cw
from costwire import protos
from costwire._cli.main import _COMMANDS
from costwire.analysis._common.units import format_time
from costwire.testing import mutated_encodings
from support.reference import ROOT
from support.strategies import examples
from support.traces import CPU, HOSTILE, op, step

EXAMPLE = ROOT / "examples/mlp.runmeta.pb"
COMMAND = [sys.executable, "-m", "costwire"]
TRACE = step({CPU: [op("a/x", 0, 1500, "MatMul"), op("b", 0, 400, "加"), op("c", 0, 100)]})


def test_table(run, save):
    assert run("ops", save(TRACE), "--top", 2) == (
        0,
        "wall 1.50 ms, cpu 2.00 ms\n"
        "\n"
        "  busy  idle  with  device\n"
        f"100.0%  0.0%  cpu   {CPU}\n"
        "\n"
        "  total  share  count  type    op\n"
        "1.50 ms  75.0%      1  MatMul  a/x\n"
        " 400 us  20.0%      1  加      b\n"
        " 100 us   5.0%      1          (1 more)\n",
        "",
    )


def test_only_a_table_is_cut_short_by_default(run, ops):
    assert "(49 more)" in run("ops", EXAMPLE)[1]
    assert " more)" not in run("ops", EXAMPLE, "--top", "all")[1]
    assert len(ops(EXAMPLE.read_bytes())["ops"]) == 69
    assert len(run("ops", EXAMPLE, "--format", "csv")[1].splitlines()) == 70


@pytest.mark.parametrize(
    ("micros", "text"),
    [
        (0, "0 us"),
        (0.0004, "0.0004 us"),
        (12.345, "12.3 us"),
        (None, "-"),
        (999, "999 us"),
        (1000, "1.00 ms"),
        (999_994, "999.99 ms"),
        (999_995, "1.00 s"),
    ],
)
def test_units(micros, text):
    assert format_time(micros) == text


def test_csv_has_notes_on_standard_error(run, save):
    trace = step({CPU: [op("_SOURCE", 0, 1), op("a,b", 0, 4)]})
    status, out, err = run("ops", save(trace), "--format", "csv")
    header = "name,type,count,total_us,share,median_us,spread_us"
    assert (status, out) == (0, f'{header}\n"a,b",Op,1,4,1.0,4,\n')
    assert err.startswith("note: Left out 1 record")


@pytest.mark.parametrize("name", HOSTILE)
@pytest.mark.parametrize("by", ["op", "scope", "device"])
def test_names_stay_text(run, save, ops, name, by):
    trace = step({name: [op(f"{name}/x", 0, 1)]})
    assert ops(trace, "--by", by)["ops"][0]["name"].startswith(name.split("/")[0])
    table = run("ops", save(trace), "--by", by)[1].split("\n")
    assert len(table) == 8
    assert all(line.isprintable() for line in table)
    _, row = csv.reader(run("ops", save(trace), "--by", by, "--format", "csv")[1].splitlines())
    assert len(row) == 7
    assert row[0].isprintable()
    assert row[0].lstrip()[0] not in "=+-@"


def test_forms_of_one_trace_give_one_result(ops):
    data, result = cw.encode(TRACE), ops(TRACE)
    assert ops(protos.RunMetadata(step_stats=TRACE)) == result
    assert ops(gzip.compress(data)) == result
    assert ops(data + b"\x98\x06\x01") == result
    assert ops(data, "--type", "tensorflow.StepStats") == result


_DATA = EXAMPLE.read_bytes()
_COSTS = protos.CostGraphDef(node=[protos.CostGraphDef.Node(name="x", device=CPU, id=1)])
_LONG = cw.encode(step({CPU: [op(f"n{index}", 0, 1) for index in range(40)]}))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "the file is empty"),
        (gzip.compress(b""), "the file is empty"),
        (_DATA[:1000], "cut off at byte 1000 in step_stats.dev_stats[0].node_stats[6]; --salvage"),
        (_LONG.replace(b"n39", b"n\xff9"), "string is not valid UTF-8 at byte"),
        (_LONG.replace(b"n0", b"n\xff"), "in dev_stats[0].node_stats[0].node_name"),
        (gzip.compress(_DATA)[:-20], "the gzip data is cut off"),
        (gzip.compress(_DATA)[:-8] + bytes(8), "damaged gzip data: CRC check failed"),
        (b"\x1f\x8b\x08\0" + b"\xff" * 40, "damaged gzip data"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "no trace, event file or log"),
        (b"step_stats {\r\n}\r\n", "no op times found"),
        (protos.RunMetadata(step_stats=step({CPU: []})), "no op times found"),
        (protos.RunMetadata(cost_graph=_COSTS), "FULL_TRACE"),
        (_COSTS, "no op times found; record step stats with"),
        (
            b"__LOG_MEMORY__ MemoryLogStep { }",
            "this is a memory log, not a trace, profile or cost model; record",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_file_gets_one_line(run, save, content, cause):
    path = save(content)
    status, out, err = run("ops", path)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert err.startswith(f"costwire: {path}: ")
    assert cause in err


def test_missing_file(run, tmp_path):
    status, _, err = run("ops", tmp_path / "a\nb")
    assert (status, err) == (2, f"costwire: {tmp_path / 'a'}\\nb: No such file or directory\n")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_size_limit(run, save, pack):
    status, _, err = run("ops", save(pack(_DATA)), "--max-message-size", len(_DATA) - 1)
    assert status == 2
    assert "--max-message-size" in err
    assert run("ops", save(pack(_DATA)), "--max-message-size", len(_DATA))[0] == 0


@examples(150)
@given(data=mutated_encodings(protos.RunMetadata) | mutated_encodings(protos.StepStats))
def test_any_file_gets_an_answer_or_one_line(run, save, data):
    status, out, err = run("ops", save(data))
    assert (status, out[:5], err.count("\n")) in [(0, "wall ", 0), (2, "", 1)]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["ops"],
        ["ops", EXAMPLE, "--top", 0],
        ["ops", EXAMPLE, "--type", "Nothing"],
        ["convert", EXAMPLE, "--to", "text"],
        ["dump", EXAMPLE, "--raw", "--step", 1],
    ],
)
def test_bad_usage(run, arguments):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert err.startswith("usage: costwire")


def test_help_and_version(run):
    assert run("--version") == (0, f"costwire {cw.__version__}\n", "")
    assert "examples:" in run("--help")[1]
    for command in _COMMANDS:
        assert "examples:" in run(command, "--help")[1]


def test_standard_input_to_an_ascii_terminal():
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    out = subprocess.check_output([*COMMAND, "ops", "-"], input=cw.encode(TRACE), env=environment)
    assert rb"\u52a0" in out


@pytest.mark.parametrize(
    "arguments",
    [
        "ops",
        "ops --format json",
        "ops --format csv",
        "dump",
        "dump --raw",
        "summary",
        "report -o -",
        "convert --to trace -o -",
        "convert --to binary -o -",
    ],
)
def test_closed_pipe_is_quiet(arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with open(write_end, "wb") as pipe:
        command = [*COMMAND, *arguments.split(), EXAMPLE]
        done = subprocess.run(command, stdout=pipe, stderr=subprocess.PIPE, check=False)
    assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_full_disk():
    with open("/dev/full", "wb") as full:
        command = [*COMMAND, "ops", EXAMPLE]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, check=False)
    assert done.returncode == 2
    assert done.stderr == b"costwire: cannot write the output: No space left on device\n"


@pytest.mark.skipif(os.name != "posix", reason="needs a POSIX shell")
@pytest.mark.parametrize("redirection", ["<&-", ">&-"])
def test_closed_standard_stream(redirection):
    command = ["sh", "-c", f'"$@" {redirection}', "sh", *COMMAND, "ops", "-"]
    done = subprocess.run(command, input=_DATA, capture_output=True, check=False)
    assert (done.returncode, done.stderr.count(b"\n")) == (2, 1)
