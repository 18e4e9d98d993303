"""What must hold for any bytes. run.py drives these with atheris, and test_fuzz.py replays them.

The first byte of an input picks the message or the options. Any exception is a fault.
"""

import gzip
import io
import json
import pickle
import re
import sys
from contextlib import redirect_stderr, redirect_stdout, suppress
from math import isclose
from unittest import mock

import costwire as cw
from costwire import analysis, protojson, protos, text
from costwire._cli.main import main
from costwire.analysis._op_measures import op_measures
from costwire.analysis._report.data import report_data
from costwire.analysis._timelines.timeline import write_timelines
from costwire.export._chrome_trace import ChromeTraceWriter
from costwire.export._pprof import pprof_profile
from costwire.export._raw import raw_lines
from costwire.readers import iter_load, read_tfrecords, write_tfrecords
from support.agreement import NAMES, assert_agreement, both_classes
from support.demo import TENSORFLOW_MESSAGES, EveryKind, Node
from support.hlo import profile_with
from support.pipes import RawPipe
from support.profiles import host, span
from support.traces import written

CLASSES = [EveryKind, Node, *TENSORFLOW_MESSAGES]
TRACES = [protos.RunMetadata, protos.XSpace, protos.OpPerformanceList, protos.CostGraphDef]
SEPARATOR = b"\xfe\xfe"  # between records, which the target then frames
TABLES = ("summary", "why", "calls", "ops", "events", "memory", "path", "costs")
_INSTRUCTION_NAME = re.compile(rb"\n.([\w.-]{1,40})\x12")
_NO_GROWTH = dict.fromkeys(("fail_work_above", "fail_above", "fail_memory_above"), "0%")
_CANNOT_ANSWER = {
    protos.RunMetadata: {"calls"},
    protos.XSpace: {"path"},
    protos.OpPerformanceList: {"why", "calls", "events", "path", "trace"},
    protos.CostGraphDef: {"why", "calls", "events", "trace"},
}


def binary(choice, data):
    ours, theirs = both_classes(NAMES[choice % len(NAMES)])
    assert_agreement(ours, theirs, data)
    field = cw.fields(ours)[len(data) % len(cw.fields(ours))] if cw.fields(ours) else None
    if field:
        _check_arrival(ours, data, field)
    try:
        message = cw.decode(ours, data)
    except cw.DecodeError:
        with suppress(cw.DecodeError):
            cw.decode(ours, data, only=[field.name] if field else [])
            list(cw.iter_decode(ours, data, field.name) if field else ())
        return
    assert cw.decode(ours, cw.encode(message)) == message
    if field:
        value = getattr(message, field.name)
        brief = cw.decode(ours, data, only=[field.name])
        assert brief == ours(**{field.name: value})
        if field.repeated:
            assert ours(**{field.name: cw.iter_decode(ours, data, field.name)}) == brief


def _check_arrival(cls, data, field):
    """Bytes that come a few at a time give what they give at once."""
    route, most = [field], len(data) % 5 + 1
    while len(route) < 3 and not route[-1]._scalar and (inner := cw.fields(route[-1].kind)):
        route.append(inner[len(data) // 3 % len(inner)])
    path = ".".join(field.name for field in route)
    arriving = cw.iter_decode(cls, RawPipe(data, most, is_open=False), path)
    assert _outcome(arriving) == _outcome(cw.iter_decode(cls, data, path))
    for framing in ("delimited", "grpc"):
        assert _outcome(_fed(cls, framing, data, most)) == _outcome(_fed(cls, framing, data, 4096))


def _fed(cls, framing, data, size):
    decoder = cw.FrameDecoder(cls, framing)
    for start in range(0, len(data), size):
        yield from decoder.feed(data[start : start + size])
    decoder.close()


def _outcome(items):
    found = []
    try:
        for item in items:
            found.append(repr(item))
    except cw.DecodeError as error:
        found.append(type(error))
    return found


def _textual(format, choice, data):
    cls = CLASSES[choice % 128 % len(CLASSES)]
    try:
        message = format.loads(cls, data, ignore_unknown=choice > 127)
    except cw.ParseError:
        return
    assert cw.decode(cls, cw.encode(message)) == message
    assert format.loads(cls, format.dumps(message)) == message


def text_format(choice, data):
    _textual(text, choice, data)


def json_format(choice, data):
    _textual(protojson, choice, data)


def tfrecord(choice, data):
    """Mutation alone would never get past a checksum, so most inputs are framed here."""
    if choice & 6:
        records = data.split(SEPARATOR)
        data = written(write_tfrecords, records)
        assert list(read_tfrecords(io.BytesIO(data))) == records
    if choice & 8:
        place = len(data) * (choice >> 4) // 16
        data = data[:place] + data[place + 1 :]
    with suppress(cw.DecodeError):
        list(read_tfrecords(io.BytesIO(data)))
    for cls in (None, protos.Event):
        with suppress(cw.Error):
            cw.load(data, cls, format="tfrecord", salvage=bool(choice & 1))


def log(choice, data):
    with suppress(cw.Error):
        loaded = cw.load(data, format="log", salvage=bool(choice & 1))
        step = choice >> 6 or None
        _check_result(analysis.memory(loaded, step=step))
        _check_exports(loaded, step)


def chrome_trace(choice, data):
    with suppress(cw.Error):
        loaded = cw.load(data, format="json", salvage=bool(choice & 1))
        for record in loaded.records:
            cw.encode(record.message)
        _check_exports(loaded, None)
        return _check_result(analysis.summary(loaded))
    return None


def detection(choice, data):
    data = gzip.compress(data, mtime=0)[: -(choice >> 4) or None] if choice & 6 == 6 else data
    with suppress(cw.Error):
        for record in cw.load(data, salvage=bool(choice & 1)).records:
            cw.encode(record.message)
    with suppress(cw.Error):
        list(iter_load(RawPipe(data, choice + 1, is_open=False), on_note=str))
    with suppress(cw.DecodeError):
        list(raw_lines(data))


def analyses(choice, data):
    """Return the analyses that gave an answer, so that a caller can tell that they ran."""
    cls = TRACES[choice % len(TRACES)]
    try:
        message = cw.decode(cls, data)
    except cw.DecodeError:
        return set()
    step = 1 if choice & 4 and cls is protos.XSpace else None
    answered = set()
    for name in TABLES:
        with suppress(cw.Error):
            result = _check_result(getattr(analysis, name)(message, step=step))
            answered.add(name)
            if name == "path" and result.wall_us is not None:
                assert result.length_us <= result.wall_us
            if name == "why":
                times = vars(result.breakdown).values()
                assert min(times) >= 0
                assert isclose(sum(times), result.wall_us)
    with suppress(cw.Error):
        same = _check_result(analysis.diff([message, message], message, step=step, **_NO_GROWTH))
        assert same.gate != "failed"
        assert {row.verdict for row in same.ops} <= {"same"}
        answered.add("diff")
    answered |= _check_exports(message, step)
    sharing = ["--redact", *(["--step", "1"] if step else []), "--to", "binary", "-o", "-"]
    arguments = ["convert", "-", "--type", cls.__qualname__, "--from", "binary", *sharing]
    assert _run(arguments, data) in (0, 2)
    # From bytes, only some fields are decoded, and by other code.
    command = (*TABLES, "dump")[(choice >> 3) % (len(TABLES) + 1)]
    assert _run([command, "-", "--type", cls.__qualname__, "--from", "binary"], data) in (0, 2)
    return answered


def program(choice, data):
    """An `HloProto` on its own, and in a profile that ran some of its ops. Return its answers."""
    names = sorted({name.decode() for name in _INSTRUCTION_NAME.findall(data)})
    ran = [span(name, n, 1, hlo_op=name, program_id=1) for n, name in enumerate(names[:30])]
    source = cw.encode(profile_with({"f(1)": data}, host(*ran))) if choice & 1 else data
    answered = set()
    for name in ("memory", "costs", "summary"):
        with suppress(cw.Error):
            result = _check_result(getattr(analysis, name)(source))
            answered.add(name)
            for own in result.programs if name == "memory" else ():
                parts = own.argument_bytes, own.output_bytes, own.temp_bytes, own.constant_bytes
                assert own.peak_bytes == sum(parts) == sum(row.bytes for row in own.live) > 0
    with suppress(cw.Error):
        same = _check_result(analysis.diff(source, source, **_NO_GROWTH))
        assert same.gate != "failed"
        assert {row.verdict for row in same.programs} <= {"same"}
        answered.add("diff")
    _check_exports(source, None)
    commands = ["memory"], ["costs", "--by", "layer"], ["report", "--redact", "-o", "-"]
    command, *options = commands[(choice >> 1) % len(commands)]
    assert _run([command, "-", *options], source) in (0, 2)
    return answered


def _check_result(result):
    assert pickle.loads(pickle.dumps(result)) == result
    result.rows()
    return result


def _check_exports(source, step):
    written = set()
    with suppress(cw.Error):
        data, _ = report_data(source, step=step, tag=None, step_function=None, executor=None)
        json.dumps(data, allow_nan=False)
        written.add("report")
    with suppress(cw.Error):
        pprof_profile(op_measures(source, step, None, None, None))
        written.add("pprof")
    with suppress(cw.Error):
        out = io.BytesIO()
        writer, notes, _ = write_timelines(source, lambda: ChromeTraceWriter(out), step, None, None)
        writer.close(notes)
        json.loads(out.getvalue())
        written.add("trace")
    return written


def _run(arguments, data):
    given, shown = (io.TextIOWrapper(io.BytesIO(content), "utf-8") for content in (data, b""))
    with mock.patch.object(sys, "stdin", given), redirect_stdout(shown), redirect_stderr(shown):
        return main(arguments)


TARGETS = {
    "binary": binary,
    "text": text_format,
    "json": json_format,
    "tfrecord": tfrecord,
    "log": log,
    "chrome": chrome_trace,
    "detection": detection,
    "analyses": analyses,
    "program": program,
}


def check(target, data):
    return TARGETS[target](data[0], data[1:]) if data else None


def check_seeds_are_answered(seeds):
    """The target `analyses` accepts any refusal, so it would pass if everything were refused."""
    answered = {cls: set() for cls in TRACES}
    for seed in seeds:
        answered[TRACES[seed[0] % len(TRACES)]] |= check("analyses", seed)
    for cls, lacking in _CANNOT_ANSWER.items():
        refused = {*TABLES, "diff", "report", "pprof", "trace"} - lacking - answered[cls]
        assert not refused, f"{sorted(refused)} refused every {cls.__qualname__} seed"
