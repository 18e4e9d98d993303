"""Each limit refuses what is past it, quickly, and names the option that raises it."""

import gzip
import io
import os
import pickle
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import costwire as cw
from costwire import analysis, protojson, text, wire
from costwire._limits import current_limits
from costwire.readers import (
    iter_load,
    read_delimited,
    read_tfrecords,
    write_delimited,
    write_tfrecords,
)
from costwire.readers._formats.frames import _header
from support.demo import Node, nested, record, varint
from support.traces import event_file, run_of, tagged, written

RUN = cw.encode(run_of(5))
LOG_LINE = b"log_memory.cc:35] __LOG_MEMORY__ MemoryLogStep { step_id: 1 }\n"


def _chain(depth):
    node = Node()
    for _ in range(depth):
        node = Node(parent=node)
    return node


_AT_DEPTH = {
    "decode": lambda n: cw.decode(Node, nested(3, n)),
    "groups": lambda n: cw.decode(Node, b"\x0b" * n + b"\x0c" * n),
    "groups in a message": lambda n: cw.decode(
        Node, record(3, b"\x0b" * (n - 1) + b"\x0c" * (n - 1))
    ),
    "iter_fields": lambda n: list(wire.iter_fields(b"\x0b" * n + b"\x0c" * n)),
    "iter_decode": lambda n: list(cw.iter_decode(Node, nested(8, n), "children.children")),
    "encode": lambda n: cw.encode(_chain(n)),
    "text": lambda n: text.loads(Node, "parent {" * n + "}" * n),
    "JSON": lambda n: protojson.loads(Node, '{"parent":' * n + "{}" + "}" * n),
    "stream": lambda n: list(read_delimited(Node, io.BytesIO(record(1, nested(3, n))[1:]))),
}


@pytest.mark.parametrize("depth", [3, 100, 120])
@pytest.mark.parametrize("job", _AT_DEPTH)
def test_depth(job, depth):
    refusal = cw.EncodeError if job == "encode" else cw.LimitError
    with cw.limits(max_depth=depth):
        assert _AT_DEPTH[job](depth)
        with pytest.raises(refusal, match=rf"deeper than {depth} levels \(limits\(max_depth="):
            _AT_DEPTH[job](depth + 1)


def _of_size(size):
    return record(1, b"x" * (size - 2))


_OF_SIZE = {
    "decode": lambda n: cw.decode(Node, _of_size(n)),
    "iter_decode": lambda n: list(cw.iter_decode(Node, _of_size(n), "name")),
    "text": lambda n: text.loads(Node, " " * n),
    "JSON": lambda n: protojson.loads(Node, "{}".ljust(n)),
    "stream": lambda n: list(read_delimited(Node, io.BytesIO(varint(n) + _of_size(n)))),
    "TFRecord": lambda n: list(read_tfrecords(io.BytesIO(written(write_tfrecords, [b"x" * n])))),
    "binary file": lambda n: cw.load(_of_size(n), Node, format="binary"),
    "text file": lambda n: cw.load(b"name: 'a'".ljust(n), Node),
    "text file of lines": lambda n: cw.load(b"name: 'a'".ljust(n, b"\n"), Node),
}


@pytest.mark.parametrize("job", _OF_SIZE)
def test_message_size(job):
    with cw.limits(max_message_size=50):
        assert _OF_SIZE[job](50)
        with pytest.raises(cw.LimitError, match=r"over 50 bytes \(limits\(max_message_size="):
            _OF_SIZE[job](51)


@pytest.mark.parametrize(
    "content",
    [
        written(write_delimited, [run_of(5)] * 9),
        event_file(*[tagged(1, run_of(5))] * 9),
        b"INFO: starting\n" * 5000 + LOG_LINE,
    ],
    ids=["stream", "events", "log"],
)
def test_a_file_of_records_may_be_larger_than_a_message(save, content):
    with cw.limits(max_message_size=len(content) - len(LOG_LINE) - 1):
        assert cw.load(save(content), format="log" if b"INFO" in content else None).records


def test_a_log_larger_than_a_message_is_found_after_other_lines(save):
    content = b"INFO: starting\n" * 5000 + LOG_LINE * 2000
    with cw.limits(max_message_size=100_000):
        assert len(cw.load(save(content)).records) == 2000


def test_unzipped_size():
    with cw.limits(max_unzipped_size=len(RUN)):
        assert cw.load(gzip.compress(RUN)).message == run_of(5)
    with cw.limits(max_unzipped_size=len(RUN) - 1), pytest.raises(cw.LimitError, match="max_unzip"):
        cw.load(gzip.compress(RUN), salvage=True)


@pytest.mark.parametrize("longest", [100, 100_000])
@pytest.mark.parametrize("lines_before", [0, 1, 3000])
@pytest.mark.parametrize("end", [b"", b"\n", b"\r\n" + LOG_LINE])
def test_line_length(longest, lines_before, end):
    def log(length):
        return LOG_LINE * lines_before + LOG_LINE.strip().rjust(length, b".") + end

    with cw.limits(max_line_length=longest):
        assert len(cw.load(log(longest)).records) == lines_before + 1 + (LOG_LINE in end)
        reason = rf"line {lines_before + 1:,} has over {longest:,} characters \(limits\(max_line"
        with pytest.raises(cw.LimitError, match=reason):
            cw.load(log(longest + 1))


def test_a_message_may_be_one_long_line():
    line = " ".join(protojson.dumps(run_of(5)).splitlines())
    with cw.limits(max_line_length=10):
        assert cw.load(line.encode()).message == run_of(5)


@pytest.mark.parametrize(
    ("format", "layout", "start"),
    [
        (text, "micros: {}", "0x"),
        (text, "ratio: {}", "0."),
        (text, "color: {}", "0"),
        (protojson, '{{"micros": {}}}', "0."),
        (protojson, '{{"ratio": "{}"}}', "0."),
    ],
)
@pytest.mark.parametrize("longest", [32, None, 10_000])
def test_number_length(format, layout, start, longest):
    with cw.limits(max_number_length=longest):
        longest = longest or 4096
        assert format.loads(Node, layout.format(start.ljust(longest, "0"))) == Node()
        with pytest.raises(cw.LimitError, match=rf"{longest:,} characters \(limits") as caught:
            format.loads(Node, layout.format(start.ljust(longest + 1, "0")))
    assert isinstance(caught.value, cw.ParseError)


@pytest.mark.parametrize(
    ("given", "reason"),
    [
        ({"max_depth": 0}, "max_depth is a whole number from 1 to 300"),
        ({"max_depth": 301}, "from 1 to 300"),
        ({"max_depth": True}, "whole number"),
        ({"max_message_size": 0}, "from 1 to"),
        ({"max_message_size": 2**63}, "from 1 to"),
        ({"max_unzipped_size": 0}, "from 1 to"),
        ({"max_line_length": 1e6}, "whole number"),
        ({"max_number_length": 31}, "from 32 to"),
    ],
)
def test_bad_limit(given, reason):
    with pytest.raises(cw.Error, match=reason), cw.limits(**given):
        pass


def test_the_highest_limits_work():
    highest = dict.fromkeys(["max_message_size", "max_unzipped_size", "max_line_length"], 2**63 - 1)
    with cw.limits(**highest):
        for content in (RUN, LOG_LINE, text.dumps(run_of(5)).encode()):
            assert len(cw.load(gzip.compress(content)).records) == 1


def test_depth_that_the_stack_cannot_take(monkeypatch):
    monkeypatch.setattr(sys, "getrecursionlimit", lambda: 1400)
    with cw.limits(max_depth=200):
        assert cw.decode(Node, nested(3, 200))
    with pytest.raises(cw.Error, match=r"setrecursionlimit\(1406\)"), cw.limits(max_depth=201):
        pass


def test_limits_nest_end_with_their_block_and_stay_in_their_thread():
    data, found = nested(3, 5), []
    with cw.limits(max_depth=4), cw.limits(max_line_length=1):
        other = threading.Thread(target=lambda: found.append(cw.decode(Node, data)))
        other.start()
        other.join()
        with pytest.raises(cw.DecodeError, match="deeper than 4"):
            cw.decode(Node, data)
    assert found == [cw.decode(Node, data)]


def test_limits_follow_the_work_to_an_executor():
    with ThreadPoolExecutor(1) as pool, cw.limits(max_message_size=10):  # noqa: SIM117
        with pytest.raises(cw.Error, match="input 1: the message is over 10 bytes"):
            analysis.ops([RUN, RUN], executor=pool)


@pytest.mark.parametrize("amount", ["0", "-1", "1.5G", "x", "9" * 30, "9999999999T"])
def test_bad_option(run, save, amount):
    status, _, err = run("ops", save(RUN), f"--max-message-size={amount}")
    assert status == 2
    assert "expected a number from 1 up" in err


def _capped(*arguments):
    """Run the command in 400 MB of address space and 20 s of processor time."""
    resource = pytest.importorskip("resource", reason="needs POSIX resource limits")
    program = (
        "import resource, runpy\n"
        f"resource.setrlimit({resource.RLIMIT_AS}, (400 << 20,) * 2)\n"
        f"resource.setrlimit({resource.RLIMIT_CPU}, (20, 20))\n"
        "runpy.run_module('costwire', run_name='__main__')\n"
    )
    if sys.platform != "linux":
        pytest.skip("needs Linux, which enforces a cap on memory")
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True)


def _bomb(start, filler):
    """Unzips to 4 GiB."""
    return gzip.compress(start) + gzip.compress(filler * (2**24 // len(filler))) * 256


_GIB = 2**30
_EVENTS = event_file(tagged(1, run_of(5)))
# The content, the size that zeros bring the file to, the options, and the words expected.
_HOSTILE = {
    "binary nesting": (lambda: nested(2, 20_000), 0, ["--type=FullTypeDef"], "--max-depth"),
    "groups": (lambda: RUN + b"\x7b" * 10**7, 0, [], "--max-depth"),
    "text nesting": (lambda: b"args {" * 10**6, 0, ["--type=FullTypeDef"], "--max-depth"),
    "JSON nesting": (lambda: b'{"args":[' * 10**6, 0, ["--type=FullTypeDef"], "--max-depth"),
    "large message": (lambda: cw.encode(run_of(5, 2000)), 3 * _GIB, [], "--max-message-size"),
    "large text": (lambda: b"dev_stats {}\n" * 10**4, 3 * _GIB, [], "--max-message-size"),
    "large record": (lambda: _EVENTS + _header(2**40), 3 * _GIB, [], "--max-message-size"),
    "binary bomb": (lambda: _bomb(RUN, b"\n\0"), 0, ["--type=RunMetadata"], "--max-unzipped-size"),
    "text bomb": (lambda: _bomb(b"dev_stats {}", b" "), 0, [], "--max-unzipped-size"),
    "record bomb": (lambda: _bomb(_EVENTS + _header(_GIB), b"\0"), 0, [], "--max-unzipped-size"),
    "log bomb": (lambda: _bomb(LOG_LINE, b"x" * 999 + b"\n"), 0, [], "--max-unzipped-size"),
    "endless log line": (lambda: LOG_LINE * 10, _GIB, [], "--max-line-length"),
    "endless first line": (lambda: b"Hello, " * 100, _GIB, [], "--max-line-length"),
    "text number": (
        lambda: b"node { id: " + b"9" * 10**7 + b"}",
        0,
        ["--type=CostGraphDef"],
        "--max-number-length",
    ),
    "JSON number": (
        lambda: b'{"node":[{"id":' + b"9" * 10**7 + b"}]}",
        0,
        ["--type=CostGraphDef"],
        "--max-number-length",
    ),
    # A length within the limit, whose bytes never come.
    "field length": (
        lambda: RUN + b"\n" + varint(2 * _GIB - 1),
        0,
        ["--type=RunMetadata"],
        "cut off",
    ),
    "stream length": (
        lambda: varint(len(RUN)) + RUN + varint(2 * _GIB - 1) + b"\n",
        0,
        [],
        "cut off",
    ),
    "record length": (lambda: _EVENTS + _header(2 * _GIB - 1) + b"\t", 0, [], "cut off"),
}


@pytest.mark.parametrize("case", _HOSTILE)
def test_refusal_under_a_cap_on_memory_and_time(save, case):
    content, size, options, words = _HOSTILE[case]
    path = save(content())
    if size:
        os.truncate(path, size)  # sparse
    done = _capped("dump", path, *options)
    path.unlink()
    assert done.returncode == (0 if case in ("stream length", "record length") else 2)
    assert words in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("to", ["text", "json"])
def test_the_deepest_allowed_fits_the_stack(save, tmp_path, to):
    data, out = nested(2, 300, b"\x08\x01"), tmp_path / "out"
    options = ["--type=FullTypeDef", "--max-depth=300", "-o"]
    assert _capped("convert", save(data), "--from=binary", "--to", to, *options, out).stderr == ""
    assert _capped("convert", out, "--to=binary", *options, tmp_path / "back").stderr == ""
    assert (tmp_path / "back").read_bytes() == data


def test_the_defaults_are_those_of_the_manual():
    assert current_limits() == (100, 2_147_483_647, None, 33_554_432, 4096, False)


def test_a_message_that_is_too_large_is_refused_at_its_start():
    with cw.limits(max_message_size=1), pytest.raises(cw.DecodeError, match="at byte 0"):
        cw.decode(Node, b"\x10\x01")


def _decoder(data):
    decoder = cw.FrameDecoder(Node)
    return (message for chunk in [varint(len(data)) + data] for message in decoder.feed(chunk))


_DEEP = nested(8, 5)
# Each makes an iterator whose input is past the limit beside it, and within the default.
_LAZY = {
    "FrameDecoder, size": ({"max_message_size": 5}, lambda: _decoder(_DEEP)),
    "FrameDecoder, depth": ({"max_depth": 3}, lambda: _decoder(_DEEP)),
    "iter_decode, size": (
        {"max_message_size": 5},
        lambda: cw.iter_decode(Node, io.BytesIO(_DEEP), "children"),
    ),
    "iter_decode, depth": ({"max_depth": 3}, lambda: cw.iter_decode(Node, _DEEP, "children")),
    "iter_fields": ({"max_depth": 3}, lambda: wire.iter_fields(b"\x0b" * 5 + b"\x0c" * 5)),
    "read_delimited": ({"max_message_size": 5}, lambda: read_delimited(Node, b"\x0a" + _DEEP)),
    "read_tfrecords": (
        {"max_message_size": 5},
        lambda: read_tfrecords(written(write_tfrecords, [_DEEP])),
    ),
    "iter_load, size": ({"max_message_size": 5}, lambda: iter_load(RUN)),
    "iter_load, line": ({"max_line_length": 5}, lambda: iter_load(LOG_LINE)),
    "iter_load, gzip": ({"max_unzipped_size": 5}, lambda: iter_load(gzip.compress(RUN))),
}


@pytest.mark.parametrize("case", _LAZY)
def test_an_iterator_keeps_the_limits_under_which_it_was_made(case):
    low, make = _LAZY[case]
    ((name, value),) = low.items()
    usual, defaults = make(), current_limits()
    with cw.limits(**low):
        limited = make()
        assert next(usual)
        assert getattr(current_limits(), name) == value
    with pytest.raises(cw.LimitError, match=rf" {value} \w+ \(limits\({name}="):
        next(limited)
    assert current_limits() == defaults


@pytest.mark.parametrize(
    "content",
    [
        nested(2, 9),
        gzip.compress(nested(2, 9)),
        varint(18) + nested(2, 9),
        b"args {" * 9 + b"}" * 9,
        b'{"args":[' * 9 + b"{}" + b"]}" * 9,
    ],
    ids=["binary", "gzip", "delimited", "text", "JSON"],
)
@pytest.mark.parametrize("limit", [{"max_depth": 3}, {"max_message_size": 5}], ids=str)
@pytest.mark.parametrize("copies", [1, 2])
def test_a_file_past_a_limit_is_a_limit_error(content, limit, copies):
    with cw.limits(**limit), pytest.raises(cw.LimitError) as caught:
        cw.load([content] * copies, "FullTypeDef")
    again = pickle.loads(pickle.dumps(caught.value))
    assert (type(again), str(again)) == (type(caught.value), str(caught.value))
    assert "--max" not in str(again)


@pytest.mark.parametrize("jobs", [1, 2])
def test_the_command_names_its_option_and_no_keyword(run, tmp_path, jobs):
    for name in "ab":
        (tmp_path / name).write_bytes(RUN)
    _, _, err = run("ops", *tmp_path.iterdir(), "--max-message-size=5", "--jobs", jobs)
    assert "over 5 bytes (--max-message-size raises this limit)" in err
