"""`--redact`."""

import gzip
import re
from functools import lru_cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, protos
from costwire._trace.requirements import COMPARISON
from costwire._trace.xspace.load.plane import stat_names
from costwire.protos._hlo import HloProto
from costwire.testing import messages
from support.analysed import numbers
from support.analysed import redacted as redacted_copy
from support.odd_traces import busy_profiles, profiles, runs
from support.page import data_of
from support.profiles import host, plane, profile, span
from support.reference import DATA, EXAMPLE, ROOT, found, id_of, shared
from support.traces import CPU, event_file, op, run_of, step, tagged

# Every name that these programs could set has "zq" in it, and every number starts with 555000.
CANARIES = [DATA / "sharing/defun.runmeta.pb.gz", DATA / "sharing/jax_canaries.xplane.pb.gz"]
OWN = [
    EXAMPLE,
    ROOT / "examples/two_causes.xplane.pb.gz",
    *sorted(DATA.glob("*.gz")),
    *sorted(DATA.glob("cases/*.xplane.pb")),
    *(DATA / f"causes/{name}.xplane.pb.gz" for name in ("jax_read_back", "tf_interleave")),
    *sorted(DATA.glob("why/*")),
    DATA / "op_times/gpu_dropped_memset.xplane.pb",
    *sorted(DATA.glob("plans/*.xplane.pb.gz")),
    DATA / "gpu/attention_cudnn.xplane.pb.gz",
    DATA / "cases/interleaved.log",
    DATA / "flops/families.runmeta.pb.gz",
    *CANARIES,
]
REAL = [
    *("two_devices.runmeta.pb", "runmeta_4gpu_p2p.json", "mlp.opperf.pb", "mlp_bfc.memory.log"),
    *("tpu_inference_2.xplane.pb", "jax_amd_te_attention", "keras_gpu_input_bound", "tf_retrace"),
]
SECRET, SECRET_NUMBER = "hush_Hush", 987_654_321
loaded = lru_cache(maxsize=1)(cw.load)  # the tests of one file run one after another


@pytest.fixture
def convert(run, tmp_path):
    def convert_file(path, *options, to=None):
        out = tmp_path / f"out{len(list(tmp_path.iterdir()))}"
        to = to or ("json" if ".log" in path.name else "binary")
        status, _, err = run("convert", path, "--to", to, "-o", out, *options)
        assert status == 0, err
        return out

    return convert_file


def answers(path):
    """A refusal counts as an answer, which the copy must give too."""
    results = {}
    for name in ("ops", "memory", "path", "why", "costs"):
        try:
            results[name] = getattr(analysis, name)(path)
        except cw.Error as error:
            results[name] = str(error).partition(";")[0].rpartition(": ")[2]
    return results


@pytest.mark.parametrize("name", [*OWN, *REAL], ids=id_of)
@pytest.mark.slow
def test_redacting_keeps_the_numbers_and_none_of_the_names(convert, name):
    path = found(name)
    out = convert(path, "--redact")
    before, after = answers(path), answers(out)
    assert {k: numbers(r) for k, r in after.items()} == {k: numbers(r) for k, r in before.items()}
    rows = before["memory" if ".log" in path.name else "ops"].ops
    types = " ".join({getattr(row, "type", None) or "" for row in rows})
    # Stages are named by their types, and a transfer by its kind.
    names = {row.name for row in rows if not re.match(r"Iterator::|Instantiated|Unknown", row.name)}
    words = {part for name in names for part in re.split("[/()]", name) if len(part) > 4}
    data = out.read_bytes()
    still_there = {word for word in words if word.encode() in data and word not in types}
    assert {word for word in still_there if not is_type_or_field(word, path)} == set()


@pytest.mark.parametrize(("sign", "counts"), [("%", [1, 2]), ("", [3])])
def test_instructions_that_differ_only_in_what_is_dropped_stay_as_many_ops(sign, counts):
    texts = [f"{sign}f = f32[4] fusion(f32[4] %x), calls=%secret{n}" for n in (1, 2, 1)]
    ran = [span(text, 10 * n, 5) for n, text in enumerate(texts)]
    original = profile(plane("/device:TPU:0", {"XLA Ops": ran}))
    for message in (original, redacted_copy(original)):
        assert sorted(row.count for row in analysis.ops(message).ops) == counts
    assert "secret" not in repr(redacted_copy(original))


@pytest.mark.parametrize("opcode", ["teleport-start", "all-reduce-quickly-start"])
def test_an_unknown_op_that_only_starts_its_work_has_no_rate_in_the_copy(opcode):
    ran = [span(f"%a = f32[4] {opcode}(f32[4] %x)", 0, 5, flops=100, bytes_accessed=200)]
    copy = redacted_copy(profile(plane("/device:TPU:0", {"XLA Ops": ran})))
    (row,) = analysis.costs(copy).ops
    assert (row.flops, row.flops_per_second) == (100, None)
    assert not re.search("teleport|quickly", repr(copy))


@pytest.mark.parametrize(("result", "size"), [("f8newer[64]", 64), ("(f32[2], f32[<=64])", None)])
def test_the_size_of_an_odd_tensor_is_the_same_in_the_copy(result, size):
    ran = [span(f"%a = {result} all-reduce({result} %x)", 0, 5)]
    original = profile(plane("/device:TPU:0", {"XLA Ops": ran}))
    for message in (original, redacted_copy(original)):
        assert [row.bytes for row in analysis.costs(message).collectives] == [size]
    assert "newer" not in repr(redacted_copy(original))


@pytest.mark.parametrize(("name", "count"), [("all-gather/x", 0), ("x/all-gather.1", 1)])
def test_the_last_part_of_a_name_makes_a_collective_in_the_copy_too(name, count):
    original = profile(plane("/device:TPU:0", {"XLA Ops": [span(name, 0, 5, flops=1)]}))
    for message in (original, redacted_copy(original)):
        assert len(analysis.costs(message).collectives) == count


def test_a_call_in_place_of_the_result_is_not_taken_for_the_opcode():
    ran = [span("%a = f(f32[4]) all-reduce(f32[4] %x)", 0, 5)]
    original = profile(plane("/device:TPU:0", {"XLA Ops": ran}))
    for message in (original, redacted_copy(original)):
        assert [row.type for row in analysis.costs(message).collectives] == ["all-reduce"]


def test_kernels_that_differ_only_in_signs_stay_apart_in_the_copy():
    ran = [span("void f<float*>", 0, 5), span("void f<float&>", 10, 5)]
    copy = redacted_copy(profile(plane("/device:GPU:0", {"Stream #1": ran})))
    assert [row.count for row in analysis.ops(copy).ops] == [1, 1]


@pytest.mark.parametrize("by", ["family", "layer", "pass", "source"])
def test_redacting_keeps_the_groups_of_a_compiled_program(convert, by):
    path = DATA / "plans/scan_remat.xplane.pb.gz"
    before, after = (analysis.ops(own, by=by).ops for own in (path, convert(path, "--redact")))
    assert (numbers(after), len(after) > 3) == (numbers(before), True)
    assert not re.search("attention|dense|plans_with", repr(after))


def is_type_or_field(word, path):
    """An op can have the name of a type, a field or a runtime event, and those stay."""
    fixed = "transpose shape dtype input output value size index copy-start copy-done all-reduce"
    fixed += " kernel_details TpuExecute gradient_tape"
    op_types = set()
    for record in loaded(path).records:
        for graph in getattr(record.message, "partition_graphs", ()):
            op_types.update(node.op for node in graph.node)
    return word in fixed or word in " ".join(op_types)


def with_secret(message, place):
    """Put the secret into every text, in XLA's programs too, and add an unknown field."""

    def marked(value):
        if isinstance(value, bytes) and value.startswith(b"\n") and len(value) > 300:
            return cw.encode(with_secret(cw.decode(HloProto, value), place))
        if isinstance(value, (str, bytes)):
            text = place.format(
                value if isinstance(value, str) else value.decode("latin-1"), SECRET
            )
            return text if isinstance(value, str) else text.encode("latin-1")
        if isinstance(value, tuple):
            return tuple(map(marked, value))
        return {key: marked(value[key]) for key in value} if hasattr(value, "keys") else value

    def mark(inner):
        if isinstance(inner, protos.XStatMetadata) and re.fullmatch(r"\w+|Hlo Proto", inner.name):
            return inner  # or else its stats would be dropped for their name alone
        values = {field.name: marked(getattr(inner, field.name)) for field in cw.fields(inner)}
        return type(inner)(**values, _unknown=b"\xfa\x7f\x09" + SECRET.encode())

    return cw.transform(message, cw.Message, mark)


@pytest.mark.parametrize("place", ["{1}", "{0}{1}", "{1}{0}", "{0} ({1})", "{0}/{1}:{1}#{1}"])
@pytest.mark.parametrize("path", OWN, ids=id_of)
@pytest.mark.slow
def test_a_secret_in_every_text_is_gone(path, place):
    for record in loaded(path).records:
        marked = with_secret(record.message, place)
        assert SECRET.encode() in cw.encode(marked)
        assert re.findall(rb".{0,30}hush.{0,30}", redacted_copy(marked), re.I) == []


@given(
    st.sampled_from([protos.RunMetadata, protos.OpPerformanceList, protos.XSpace]).flatmap(messages)
)
def test_a_secret_in_any_message_is_gone(message):
    assert b"hush" not in redacted_copy(with_secret(message, "{0}{1}")).lower()


def test_the_highest_address_stands_for_none_and_stays():
    tensor = protos.AllocationDescription(ptr=2**64 - 1)
    node = protos.NodeExecStats(referenced_tensor=[tensor])
    assert cw.decode(protos.NodeExecStats, redacted_copy(node)) == node


@pytest.mark.parametrize("path", CANARIES, ids=id_of)
@pytest.mark.parametrize("to", ["text", "trace", "pprof", "report"])
def test_no_canary_of_a_real_program_is_left(run, tmp_path, path, to):
    def canaries(*options):
        out = tmp_path / f"out{len(options)}"
        command = ["report"] if to == "report" else ["convert", "--to", to]
        assert run(*command, path, "-o", out, *options)[0] == 0
        data = gzip.decompress(out.read_bytes()) if to == "pprof" else out.read_bytes()
        data = re.sub(rb"'sha256-[^']*'", b"", data)
        return re.findall(rb"(?i)zq\w*|\b555000[0-9]{3}\b|defun|canaries", data)

    assert canaries()
    assert canaries("--redact") == []


READ_STATS = stat_names(COMPARISON, with_links=True)


@pytest.mark.parametrize("value", [SECRET_NUMBER, str(SECRET_NUMBER), f"x {SECRET_NUMBER}"])
@pytest.mark.parametrize(
    "name",
    [
        *("mine", "a:Mine", "Iterator::Mine", f"a{SECRET_NUMBER}", f"a/_{SECRET_NUMBER}:Mul"),
        *(f"Iterator::Map[{SECRET_NUMBER}]", f"$a.py:{SECRET_NUMBER} f", f"TpuRun{SECRET_NUMBER}"),
    ],
)
def test_a_users_number_is_gone_from_any_stat_that_is_read(name, value):
    keys = {key for group in READ_STATS if not isinstance(group, (bool, str)) for key in group}
    assert {"id", "run_id", "step_num", "step_name"} <= keys
    space = profile(host(span(name, 0, 9, **dict.fromkeys(keys, value)), span("a:Mul", 1, 2)))
    assert str(SECRET_NUMBER) not in cw.text.dumps(cw.decode(type(space), redacted_copy(space)))


def test_only_registered_types_stay():
    types = ["MatMul", "Acme", "IteratorGetNextAcme", "CollectiveAcme", "acme-reduce"]
    space = profile(host(*(span(f"a{n}:{t}", n, 1) for n, t in enumerate(types))))
    copy = redacted_copy(space)
    assert (b"MatMul" in copy, b"acme" in copy.lower()) == (True, False)
    assert analysis.why(copy).breakdown == analysis.why(space).breakdown


def test_the_list_of_types_is_tensorflows():
    own = ROOT / "src/costwire/_trace/vocabulary/op_types.txt"
    assert set(own.read_text().split()) == set(shared("schema/op_types.txt").read_text().split())


def test_a_redacted_report_compares_ops_by_their_stand_ins(run, tmp_path):
    paths = [tmp_path / f"{SECRET}{duration}.pb" for duration in (5, 50)]
    for path, duration in zip(paths, (5, 50)):
        path.write_bytes(cw.encode(step({CPU: [op(SECRET, 0, duration, "Mul")]})))
    status, page, err = run("report", *paths, "--redact", "-o-")
    assert (status, SECRET in page, err.count("\n"), "Redacted." in err) == (0, False, 1, True)
    (row,) = data_of(page)["comparison"]["ops"]
    assert (row["before_us"], row["after_us"], row["after_type"]) == (5, 50, "Mul")


def test_values_paths_and_the_users_own_stats_are_gone():
    tensor = protos.TensorProto(int_val=[123456789])
    attributes = {"shape": protos.AttrValue(tensor=tensor), "seed": protos.AttrValue(i=123456789)}
    graph = protos.GraphDef(node=[protos.NodeDef(name="a", op="Const", attr=attributes)])
    event = span("a:Mul", 0, 1, salary=123456789, source="/home/x.py:1")
    for message in (protos.RunMetadata(partition_graphs=[graph]), profile(host(event))):
        text = cw.text.dumps(cw.decode(type(message), redacted_copy(message)))
        assert not re.search("123456789|salary|home|seed", text)


def test_a_name_has_one_stand_in_in_all_steps_and_labels_go(convert, tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / f"logs/{SECRET}.tfevents").write_bytes(
        event_file(tagged(1, run_of(5, 2), SECRET), tagged(2, run_of(6, 3)))
    )
    for to in ("trace", "pprof", "events", "json"):
        out = convert(tmp_path / "logs", "--redact", to=to)
        data = gzip.decompress(out.read_bytes()) if to == "pprof" else out.read_bytes()
        assert SECRET.encode() not in data
    assert [row.count for row in analysis.ops(out).ops] == [2, 2, 1]
    assert [record.step for record in cw.load(out).records] == [1, 2]


@pytest.mark.parametrize("to", ["trace", "pprof"])
def test_exports_are_redacted_too(convert, to):
    data = convert(EXAMPLE, "--redact", to=to).read_bytes()
    data = gzip.decompress(data) if to == "pprof" else data
    assert (b"layer1" in data, b"n1" in data) == (False, True)


def test_other_messages_are_refused(run, save):
    graph = save(protos.GraphDef(node=[protos.NodeDef(name="a")]))
    status, out, err = run(
        "convert", graph, "--type", "GraphDef", "--redact", "--to", "text", "-o", "-"
    )
    assert (status, out, "cannot redact GraphDef" in err) == (2, "", True)


@given(runs() | profiles() | busy_profiles())
def test_odd_traces_keep_their_times(trace):
    copy = cw.decode(type(trace), redacted_copy(trace))
    assert numbers(analysis.ops(copy)) == numbers(analysis.ops(trace))
    assert analysis.why(copy).breakdown == analysis.why(trace).breakdown
