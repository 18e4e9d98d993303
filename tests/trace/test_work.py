"""What counts as work in a profile: waits, kernels and copies, and what XLA ops are."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis
from costwire._trace import nesting
from costwire.analysis import ops
from costwire.protos import _hlo as hlo
from support.profiles import host, plane, profile, span
from support.reference import case, corpus, pool, recording
from support.traces import noted


def times(inputs, **options):
    return {row.name: row.total_us for row in ops(inputs, **options).ops}


@pytest.mark.parametrize("name", ["tf_input", "keras_input"])
def test_a_sleep_in_the_input_pipeline_counts_once(name):
    first, *others = ops(recording(name)).ops
    assert first.type == "PyFunc"
    assert sum(row.total_us for row in others if "Iterator" in row.name) < first.total_us / 50
    assert ops(recording(name), kind="wait").ops[0].total_us > first.total_us / 2


def test_waiting_stages_are_neither_cpu_time_nor_busy():
    consumer = [
        span("next:IteratorGetNext", 0, 100),
        span("Iterator::Root", 1, 98),
        span("Iterator::Root::Prefetch", 2, 96),
    ]
    producer = [
        span("Iterator::Root::Prefetch::Batch", 10, 80),
        span("Iterator::Root::Prefetch::Batch::Map", 15, 70),
        span("InstantiatedCapturedFunction::Run", 20, 60),
    ]
    result = ops(profile(host(*consumer, producer=producer, pool=[span("f:PyFunc", 30, 40)])))
    assert [row.total_us for row in result.ops] == [40, 10, 10, 2]
    assert result.devices[0].busy_us == result.time_us.cpu == 62


@st.composite
def nested(draw, start=0, end=40, depth=3):
    events = []
    cuts = sorted(draw(st.sets(st.integers(start, end), max_size=6)))
    for first, last in zip(cuts[::2], cuts[1::2]):
        name = draw(st.sampled_from(["a:Op", "Iterator::Prefetch"]))
        events.append(span(name, first, last - first))
        if depth and last - first > 2:
            events += draw(nested(first + 1, last - 1, depth - 1))
    return events


@given(nested(), nested())
def test_a_device_is_busy_while_any_thread_works(one, other):
    def works(events, time):
        around = [event for event in events if event[1] <= time < event[1] + event[2]]
        return bool(around) and min(around, key=lambda event: event[2])[0] == "a:Op"

    expected = sum(works(one, time) or works(other, time) for time in range(40))
    both = profile(host(*one, other=other, last=[span("z:Op", 50, 1)]))
    assert ops(both).devices[0].busy_us == expected + 1
    with pytest.MonkeyPatch.context() as patch:  # a large trace is sorted in batches
        patch.setattr(nesting, "_PART", 2)
        assert ops(both).devices[0].busy_us == expected + 1


def test_a_call_only_waits_for_its_xla_ops():
    result = ops(case("jit_cpu"))
    assert (result.time_us.cpu, result.devices[0].busy_us) == (1000, 1000)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("jit_gpu", {}, {"custom-call.1": 700, "fusion.2": 300}),
        ("jit_gpu", {"kind": "launch"}, {"StatefulPartitionedCall": 50}),
        ("hlo_op_path", {}, {"fusion.2": 300}),
        ("jax_gpu_scope", {"by": "scope"}, {"jit(step)/encoder": 700, "jit(step)/decoder": 300}),
        ("jax_gpu_scope", {"by": "type"}, {"custom-call": 700, "fusion": 300}),
        ("plugin_device", {}, {"net/dense/MatMul": 800, "net/sum": 100}),
        ("plugin_device", {"kind": "copy"}, {"MemcpyH2D": 50}),
        ("copy_makes_launch", {"kind": "cpu"}, {"decode": 5000}),
        ("grain", {"by": "type"}, {"preprocessing": 900, "MatMul": 100}),
    ],
)
def test_cases(name, options, expected):
    assert times(case(name), **options) == expected


@pytest.mark.parametrize("by", ["op", "kernel"])
def test_kernels_do_not_collapse_under_a_command_buffer(by):
    assert list(times(case("command_buffer"), by=by).values()) == [2700, 180, 120]


def test_kernels_do_not_collapse_under_a_call():
    kernels = [span(name, 0, 1, tf_op="cluster_0/xla_run:_XlaRun") for name in ("gemm", "add")]
    assert set(times(profile(plane("/device:GPU:0", {"Stream #1": kernels})))) == {"gemm", "add"}


def test_amd_profiles_agree_with_xprof():
    assert times(recording("jax_amd_te_attention"), by="type") == {
        "custom-call": 7326.184,
        "custom fusion": 3627.872,
        "loop fusion": 900.326,
        "input fusion": 279.203,
    }
    legacy = ops(recording("jax_mi300_conv_legacy"), kind="copy")
    assert (legacy.time_us.kernel, legacy.time_us.copy) == (3586.493, 889.028)
    assert legacy.ops[0].type == "MemcpyD2D"


def test_stats_decide_before_names():
    events = [
        span("memcpy32", 0, 3, kernel_details="regs:1"),
        span("move", 5, 4, memcpy_details=""),
    ]
    for line in ("Stream #1", "Queue 0"):
        result = ops(profile(plane("/device:NPU:0", {line: events})))
        assert (result.time_us.kernel, result.time_us.copy) == (3, 4)


def test_no_note_says_that_dropped_time_is_counted_elsewhere():
    lines = {"XLA Ops": [span("%a = f32[] add()", 0, 5)], "Async XLA Ops": [span("copy", 0, 90)]}
    result = ops(profile(plane("/device:TPU:0", {**lines, "Power": [span("throttled", 0, 9)]})))
    assert (result.time_us.kernel, noted(result, "whose time is that of the ops")) == (5, False)
    assert noted(result, "'Async XLA Ops' is not counted")
    assert noted(result, "1 event on devices, with no sign")
    for line, name in (("TensorFlow Ops", "a:Mul"), ("XLA Modules", "jit_f(1)")):
        only_derived = ops(profile(plane("/device:GPU:0", {line: [span(name, 0, 7)]})))
        assert (only_derived.time_us.kernel, noted(only_derived, "device line")) == (7, False)


def test_jax_ops_get_a_type_a_scope_shapes_and_a_line():
    path = recording("jax_healthy")
    assert set(times(path, by="type")) == {"custom fusion", "loop fusion", "dot"}
    assert {"jit(update)/jvp(encoder)", "jit(update)/jvp(head)"} < set(times(path, by="scope"))
    first = analysis.events(path, name="^ynn_fusion.3$").events[0]
    assert first.source_line.rpartition(":")[0].endswith("plant.py")
    (row,) = analysis.diff(path, path, name="^wrapped_tanh$").ops
    assert row.after_inputs == row.after_outputs
    assert row.after_outputs[0].startswith("f32[")


def test_keras_and_tpu_ops_get_theirs():
    assert "sequential/dense_1" in times(recording("keras_jit"), by="scope", depth=2)
    fusions = analysis.events(corpus("tpu_inference_2.xplane.pb"), name="add_fusion.1").events
    assert fusions[0].source_line.endswith("host_offload_stress_test.py:29")


def with_hlo(events, **programs):
    metadata = {f"jit_f({id[1:]})": {"Hlo Proto": data} for id, data in programs.items()}
    store = plane(
        "/host:metadata", {"": [span(name, 0, 0) for name in metadata]}, metadata=metadata
    )
    return profile(plane("/device:GPU:0", {"Stream #1": events}), cw.replace(store, lines=()))


def test_a_kernel_is_looked_up_in_the_hlo_of_its_program():
    def shape(*sizes):
        return hlo.ShapeProto(element_type=16, dimensions=sizes)

    made = hlo.OpMetadata(op_name="jit(f)/mlp/add;other", stack_frame_id=1)
    inner = hlo.HloComputationProto(id=1, instructions=[hlo.HloInstructionProto(metadata=made)])
    fusion = hlo.HloInstructionProto(
        name="add_fusion.2",
        opcode="fusion",
        fusion_kind="kLoop",
        shape=hlo.ShapeProto(element_type=13, tuple_shapes=[shape(2), shape()]),
        operand_ids=[7],
        called_computation_ids=[1],
    )
    entry = [hlo.HloInstructionProto(name="x", id=7, shape=shape(2, 3)), fusion]
    frames = hlo.StackFrameIndexProto(
        file_names=["model.py"],
        file_locations=[hlo.FileLocation(file_name_id=1, line=12)],
        stack_frames=[hlo.StackFrame(file_location_id=1)],
    )
    computations = [inner, hlo.HloComputationProto(id=2, instructions=entry)]
    module = hlo.HloModuleProto(computations=computations, stack_frame_index=frames)
    kernel = span("add_fusion_2", 0, 5, hlo_op="command_buffer", program_id=3)
    # The other program did not run, so its damage goes unread.
    space = with_hlo([kernel], p3=cw.encode(hlo.HloProto(hlo_module=module)), p4=b"\xff")
    (event,) = analysis.events(space).events
    assert (event.type, event.source_line) == ("loop fusion", "model.py:12")
    assert times(space, by="scope") == {"jit(f)/mlp": 5}
    (row,) = analysis.diff(space, space).ops
    assert (row.after_inputs, row.after_outputs) == (("bf16[2,3]",), ("bf16[2]", "bf16[]"))
    assert not noted(ops(space), "corrupt")


def test_hlo_is_read_only_if_the_answer_needs_it():
    untyped = span("k", 0, 5, hlo_op="a", program_id=3)
    assert noted(ops(with_hlo([untyped], p3=b"\xff")), "HLO of 1 program is corrupt")
    typed = span("k", 0, 5, hlo_op="a", program_id=3, hlo_category="loop fusion")
    assert not noted(ops(with_hlo([typed], p3=b"\xff")), "corrupt")


def test_hlo_declarations_match_xlas_schema():
    schema = pool("schema/xla_hlo.desc")
    # By the number of each TYPE_*.
    kinds = {3: cw.INT64, 5: cw.INT32, 8: cw.BOOL, 9: cw.STRING, 12: cw.BYTES, 14: cw.INT32}
    classes = [cls for cls in vars(hlo).values() if "_schema" in getattr(cls, "__dict__", ())]
    assert len(classes) == 36
    for cls in classes:
        theirs = schema.FindMessageTypeByName(cls._schema.full_name).fields_by_name
        for field in cw.fields(cls):
            if field.name == "iota_replica_group_list":  # only older versions declare it
                continue
            other = theirs[field.name]
            assert (field.number, field.repeated or bool(field.key)) == (
                other.number,
                other.is_repeated,
            )
            if field.key:
                key, other = other.message_type.fields
                assert field.key is kinds[key.type]
            if other.message_type:
                assert field.kind._schema.full_name == other.message_type.full_name
            else:
                assert field.kind is kinds[other.type]
    types = schema.FindEnumTypeByName("xla.PrimitiveType").values_by_number
    declared = {n: name for n, name in hlo.PRIMITIVE_TYPES.items() if n != 37}  # that is newer
    assert {n: types[n].name.lower() for n in declared} == declared
