"""What must hold for any bytes. run.py drives these with atheris, and test_fuzz.py replays them.

The first byte of an input picks the message or the options. Any exception is a fault.
"""

import gzip
import io
import json
import lzma
import pickle
import re
import sys
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout, suppress
from math import isclose
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import costwire as cw
from costwire import analysis, protojson, protos, text
from costwire._cli.main import main
from costwire._trace.xspace.load.lines import Line
from costwire._trace.xspace.load.plain_events import SKIPPED_BELOW_PS
from costwire.analysis._op_measures import op_measures
from costwire.analysis._report.data import report_data
from costwire.analysis._timelines.timeline import write_timelines
from costwire.export._chrome_trace import ChromeTraceWriter
from costwire.export._pprof import pprof_profile
from costwire.export._raw import raw_lines
from costwire.protos._hlo import Payload
from costwire.readers import iter_load, read_tfrecords, write_tfrecords
from costwire.readers._file_bytes import FileBytes
from support import event_readers, hlo
from support.agreement import NAMES, assert_agreement, both_classes
from support.analysed import numbers, redacted
from support.demo import TENSORFLOW_MESSAGES, EveryKind, Node
from support.pipes import RawPipe
from support.profiles import host, plane, profile, span
from support.traces import written

CLASSES = [EveryKind, Node, *TENSORFLOW_MESSAGES]
TRACES = [protos.RunMetadata, protos.XSpace, protos.OpPerformanceList, protos.CostGraphDef]
SEPARATOR = b"\xfe\xfe"  # between records, which the target then frames
TABLES = ("summary", "why", "calls", "ops", "events", "memory", "path", "costs")
_INSTRUCTION_NAME = re.compile(rb"\n.([\w.-]{1,40})\x12")
_FILE_NAME = re.compile(rb"[^/\0\n]{3,200}")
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


def zipped(choice, data):
    """Members of gzip or xz: whole, cut off, with one bit changed, and as arbitrary bytes."""
    module = lzma if choice & 1 else gzip
    options = {"preset": 0} if module is lzma else {"mtime": 0}
    members = [module.compress(part, **options) for part in data.split(SEPARATOR, 3)]
    content, most = data.replace(SEPARATOR, b"", 3), (choice >> 2) + 1
    whole = bytes(4 * bool(choice & 2)).join(members)
    assert _unzipped(whole, most) == (content, False)
    cut = whole[: -1 - sum(data) % (len(members[-1]) - 12)]
    start, is_cut_off = _unzipped(cut, most)
    assert is_cut_off
    assert content.startswith(start)
    place = 6 + sum(data) % (len(whole) - 6)  # after the magic bytes
    damaged = whole[:place] + bytes([whole[place] ^ 1 << choice % 8]) + whole[place + 1 :]
    with suppress(cw.Error):
        start, is_cut_off = _unzipped(damaged, most)
        assert is_cut_off or start == content
    with suppress(cw.Error):
        _unzipped(members[0][:12] + data, most)


def _unzipped(data, most):
    file = FileBytes(RawPipe(data, most, is_open=False))
    return file.stream.read(), bool(file.cut_off)


def events(choice, data):
    """The fields of an `XLine`. Return the number of events that were stepped over."""
    outcome, part_bytes = event_readers.outcome, 8 * choice + 1
    quick = outcome(lambda data: event_readers.by_fast_path(data, part_bytes), data)
    assert quick == outcome(event_readers.by_general_decoder, data)
    if quick is cw.DecodeError:
        return 0
    reader = event_readers.PLANE.reader(
        lambda event: (event.metadata_id,), lambda kind: kind[0] % 3 > 0, keeps_minor=True
    )
    with event_readers.small_parts(part_bytes):
        batches = list(reader.read(data, Line(data, 0, len(data))))
    kept = [row for part in batches for row in zip(part.types, part.offsets, part.durations)]
    minor = [
        (reader.minor_types[id], offset, duration)
        for columns in reader.minor_events
        for id, offset, duration in zip(*columns)
    ]
    assert len(minor) == reader.left_out
    assert all(id % 3 and duration < SKIPPED_BELOW_PS for (id,), _, duration in minor)
    decoded = cw.decode(protos.XLine, data).events
    expected = Counter(((e.metadata_id,), e.offset_ps or 0, e.duration_ps) for e in decoded)
    assert Counter(kept + minor) == expected
    return len(minor)


def dump_folder(choice, data):
    """The names of the files in an XLA dump, and then the text of those that are no program."""
    listing, _, description = data.partition(SEPARATOR)
    names = sorted({name.decode(errors="ignore") for name in _FILE_NAME.findall(listing)[:8]})
    optimized = hlo.training(frontend_attributes=hlo.FOR_A_GPU)
    with TemporaryDirectory() as folder:
        for name in set(names) - {"", ".", ".."}:
            plan = optimized.buffer_assignment if "after" in name else None
            compiled = cw.encode(cw.replace(optimized, buffer_assignment=plan))
            content = compiled if ".hlo.pb" in name else description
            is_zipped = choice & 1 and name.endswith(".gz")
            Path(folder, name).write_bytes(gzip.compress(content) if is_zipped else content)
        with suppress(cw.Error):
            result = _check_result(analysis.memory(folder))
            for plan in result.programs:
                if plan.capacity_bytes is not None:
                    assert b"device_memory_size: %d" % plan.capacity_bytes in description
                    assert plan.fits == (plan.peak_bytes + plan.gap_bytes <= plan.capacity_bytes)
            assert analysis.diff(folder, folder, **_NO_GROWTH).gate != "failed"
            return result
    return None


def instructions(choice, data):
    """Each line is an instruction after its name. The whole text names an event on a TPU."""
    texts = data.decode(errors="replace").split("\n")
    lines = [f"%{name} = {text}" for name, text in zip("abab", texts)]
    stats = {"flops": 100, "bytes_accessed": 200} if choice & 1 else {}
    ran = [span(line, 10 * n, 5, **stats) for n, line in enumerate(lines)]
    devices = (plane(f"/device:TPU:{n}", {"XLA Ops": ran}) for n in range(1 + (choice & 2)))
    return _check_redacted_costs(profile(*devices))


def configs(choice, data):
    """The JSON that configures a loop, a product and an attention. Return their costs."""
    settings = {"backend_config": data}
    if choice & 1:
        settings = {"backend_config_payload": Payload(value=data)}

    def call(id, target, result, *operands):
        fields = {"custom_call_target": target, **settings}
        return hlo.instruction(id, f"call.{id}", "custom-call", result, *operands, **fields)

    matrix, heads = "f32[8,4]", "bf16[1,16,2,8]"
    body = hlo.computation(1, hlo.instruction(1, "turn", "negate", matrix))
    condition = hlo.computation(2, hlo.instruction(2, "less", "compare", "pred[]"))
    entry = hlo.computation(
        3,
        hlo.instruction(3, "x", "parameter", matrix),
        hlo.instruction(4, "q", "parameter", heads),
        hlo.instruction(5, "loop", "while", matrix, 3, calls=[1, 2], **settings),
        call(6, "__cublas$gemm", "f32[8,8]", 3, 3),
        call(7, "__cudnn$fmhaSoftmax", heads, 4, 4, 4),
    )
    return _check_redacted_costs(hlo.program(body, condition, entry))


def _check_redacted_costs(message):
    """Redaction writes a text again from what was read of it, which must change no number."""
    try:
        result = _check_result(analysis.costs(cw.encode(message)))
    except cw.Error:
        return None
    assert numbers(analysis.costs(redacted(message))) == numbers(result)
    return result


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
    source = cw.encode(hlo.profile_with({"f(1)": data}, host(*ran))) if choice & 1 else data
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
    "zipped": zipped,
    "events": events,
    "dump": dump_folder,
    "instructions": instructions,
    "configs": configs,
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
