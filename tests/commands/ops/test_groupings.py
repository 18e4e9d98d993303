"""Families, layers, passes and source lines."""

import json

import pytest

import costwire as cw
from costwire._trace.ops import Kind, Op
from costwire._trace.vocabulary.scopes import family_of, layer_of, pass_of, users_line
from costwire.analysis import diff
from costwire.protos import _hlo
from support import hlo
from support.analysed import costs, ops, why
from support.profiles import host, plane, profile, span
from support.reference import DATA, EXAMPLE, shared

SCAN = DATA / "plans/scan_remat.xplane.pb.gz"


@pytest.mark.parametrize(
    ("scope", "layer", "in_pass"),
    [
        ("jvp(net)/block/attn/...qd,...kd->...qk", "net/block/attn", "forward"),
        ("transpose(jvp(net))/block/attn", "net/block/attn", "backward"),
        ("jvp(net)/while/body/closed_call/body/jit(relu)", "net/body", "forward"),
        ("jvp(net)/cond/branch_1_fun/vmap(head)", "net/head", "forward"),
        ("a/transpose(jvp(b))/c/a/jvp(b)/c/checkpoint/d", "a/b/c/d", "backward"),
        ("transpose(jvp(b))/jvp(b)/checkpoint/rematted_computation/d", "b/d", "recompute"),
        ("a/b/transpose(a)/b/jvp(c)", "a/b/c", "backward"),  # from `custom_vjp`
        ("transpose(jvp(jit(inner)))/shard_map/Conv_0", "Conv_0", "backward"),
        ("jvp(a/b)/c", "a/b/c", "forward"),
        ("transpose(jvp())", "", "backward"),
        ("adam", "adam", "other"),
    ],
)
def test_jaxs_scopes(scope, layer, in_pass):
    op = Op("fusion.1", "loop fusion", "", Kind.CPU, f"jit(step)/{scope}/transpose")
    assert (layer_of(op), pass_of(op)) == (layer, in_pass)


@pytest.mark.parametrize(
    ("name", "op_type", "layer", "in_pass"),
    [
        ("model/dense/MatMul", "MatMul", "model/dense", "forward"),
        ("model/dense/MatMul/ReadVariableOp", "ReadVariableOp", "model/dense", "forward"),
        ("gradient_tape/model/dense/MatMul/MatMul_1", "MatMul", "model/dense", "backward"),
        ("gradient_tape/model/conv2d/convolution/X", "X", "model/conv2d", "backward"),
        ("gradients_1/net/Conv_1/Conv2D_grad/Shape", "Shape", "net/Conv_1", "backward"),
        ("replica_6/StatefulPartitionedCall/model/Relu", "Relu", "model", "forward"),
        ("while/body/_1/while/cell/Tanh", "Tanh", "cell", "forward"),
        ("gradient_tape/while_grad/body/_4/gradients/while/a/Tanh_grad/T", "T", "a", "backward"),
        ("adam/Sqrt_5", "Sqrt", "adam", "other"),
        ("train/update", "ApplyGradientDescent", "train", "other"),
        ("IteratorGetNext_1", "IteratorGetNext", "", "other"),
        ("MatMul", "MatMul", "", "other"),
        ("ReluGrad", "ReluGrad", "", "backward"),
        ("copy.3", "data formatting", "", "other"),
    ],
)
def test_tensorflows_names(name, op_type, layer, in_pass):
    op = Op(name, op_type, "", Kind.CPU)
    assert (layer_of(op), pass_of(op)) == (layer, in_pass)


@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("fusion.12.clone.3", "fusion"),
        ("loop_add_fusion_2.kd", "loop_add_fusion"),
        ("matmul_kernel_512_1024.69", "matmul_kernel"),
        ("layer2/conv2d_1/Conv2D_3", "layer/conv2d/Conv2D"),
        ("Relu6", "Relu6"),
        ("volta_sgemm_128x64_nn", "volta_sgemm_128x64_nn"),
        ("Iterator::ForeverRepeat[3019]::FromTensor", "Iterator::ForeverRepeat::FromTensor"),
        ("_7", "_7"),
    ],
)
def test_families(name, family):
    assert family_of(Op(name, None, "", Kind.CPU)) == family


def test_the_users_line_is_the_innermost_outside_libraries():
    library = "/venv/lib/python3.11/site-packages/flax/linear.py:1"
    assert users_line([library, "/home/model.py:7", "/home/train.py:9"]) == "/home/model.py:7"
    assert users_line([library, "/usr/lib/python3.11/threading.py:2", "/venv/bin/run:3"]) == library
    assert users_line(["/venv/site-packages/tensorflow/python/framework/ops.py:1278"]) is None


def test_the_stack_of_an_instruction_and_of_an_event():
    library = "/venv/site-packages/flax/linear.py"
    frames = _hlo.StackFrameIndexProto(
        file_names=[library, "/home/model.py"],
        file_locations=[_hlo.FileLocation(file_name_id=n, line=n) for n in (1, 2)],
        stack_frames=[_hlo.StackFrame(file_location_id=n, parent_frame_id=3 - n) for n in (1, 2)],
    )
    metadata = _hlo.OpMetadata(stack_frame_id=1)
    own = _hlo.HloInstructionProto(name="a", opcode="dot", metadata=metadata)
    program = hlo.program(hlo.computation(1, own), stack_frame_index=frames)
    space = hlo.profile_with({"f(1)": program}, host(span("a", 0, 1, hlo_op="a", program_id=1)))
    assert ops(space, by="source").ops[0].name == "model.py:2"
    stack = [f"{library}:1:0", "/home/model.py:2:0", "/home/train.py:3:0"]
    for order in (stack, stack[::-1]):
        stats = {"source": f"{library}:1", "source_stack": "\n".join(order)}
        event = span("%a = f32[] dot()", 0, 1, tf_op="jit(f)/aten::linear/net/dot:", **stats)
        space = profile(plane("/device:TPU:0", {"XLA Ops": [event]}))
        names = [ops(space, by=by).ops[0].name for by in ("source", "layer")]
        assert names == ["model.py:2", "aten::linear/net"]


@pytest.mark.parametrize("path", [SCAN, EXAMPLE], ids=["jax", "tensorflow"])
@pytest.mark.parametrize("by", ["family", "layer", "pass", "source"])
def test_every_command_has_the_same_rows(path, by):
    rows = {row.name: row.total_us for row in ops(path, by=by).ops}
    assert sum(rows.values()) == pytest.approx(sum(row.total_us for row in ops(path).ops))
    assert {row.name: row.total_us or 0 for row in costs(path, by=by).ops} == rows
    assert {row.name for row in diff(path, path, by=by).ops} == rows.keys()


def test_a_layer_has_all_its_passes_and_all_its_levels():
    assert [row.name for row in ops(SCAN, by="layer").ops][:2] == ["attention", "dense"]
    flops = {row.name: row.flops * row.count for row in costs(SCAN, by="pass").ops}
    assert flops["recompute"] == pytest.approx(flops["forward"], rel=0.01)
    assert flops["backward"] == pytest.approx(2 * flops["forward"], rel=0.05)
    names = [{r.name for r in ops(EXAMPLE, by="layer", depth=depth).ops} for depth in (None, 1)]
    assert ["Adam/update_layer1/kernel" in own for own in names] == [True, False]


def test_kernels_of_a_language_model():
    before, after = (shared(f"faults/public/tpu_vllm_qwen_{n}.trace.json.gz") for n in "ab")
    products, attention, *_ = ops(after, by="family").ops
    assert (products.name, round(products.share, 2)) == ("quantized_matmul_kernel", 0.38)
    assert (attention.name[:4], round(attention.share, 2)) == ("RPA-", 0.32)
    result = diff(before, after)
    assert (result.grouping, len(result.groups)) == ("family", 36)
    assert len(result.ops) > 5000


def fusions(slow_time, first=0):
    """Thirty fusions in three layers. Compiling again numbers them from `first`."""
    events, start = [], 0
    for n in range(30):
        time, scope = slow_time if n < 10 else 10, f"jit(f)/jvp(net)/layer{n // 10}/add:"
        name = f"%fusion.{first + n} = f32[] fusion()"
        events.append(
            span(name, start, time, tf_op=scope, hlo_category="loop fusion", program_id=1)
        )
        start += time
    return profile(plane("/device:TPU:0", {"XLA Ops": events}))


def test_why_leads_with_what_says_the_most():
    (finding,) = why(fusions(30)).findings
    assert (finding.subject, finding.count) == ("net/layer0", 10)
    assert "led by net/layer0 (60%), net/layer1 (20%) and net/layer2 (20%)" in finding.evidence
    assert why(EXAMPLE).findings[0].subject == "_MklMatMul"


def test_why_does_not_hide_an_op_that_has_no_layer():
    events = [span("%fusion.1 = f32[] fusion()", 0, 70, program_id=1)]
    for n in (2, 3):
        events.append(
            span(f"%fusion.{n} = f32[] fusion()", 15 * n + 40, 15, tf_op=f"jit(f)/a{n}/b:")
        )
    (finding,) = why(profile(plane("/device:TPU:0", {"XLA Ops": events}))).findings
    assert "led by fusion.1 (70%), a2 (15%) and a3 (15%)" in finding.evidence


def test_diff_leads_with_what_says_the_most(run, tmp_path):
    sides = tmp_path / "a", tmp_path / "b"
    for path, space in zip(sides, (fusions(10), fusions(30, first=100))):
        path.write_bytes(cw.encode(space))
    status, out, error = run("diff", *sides, "--fail-above", "10%")
    assert 0 < out.index("by layer: 2 same, 1 slower") < out.index("by op: 20 same, 10 slower")
    assert (status, "compute (net/layer0)" in error) == (1, True)
    assert "by layer" not in run("diff", *sides, "--by", "op")[1]
    result = json.loads(run("diff", *sides, "--format", "json")[1])
    assert (result["groups"][0]["change_us"], len(result["ops"])) == (200, 30)


def program_of(*numbered):
    """Each op is (number, time, the op that it was made from)."""
    events = [
        span(f"%fusion.{n} = f32[] fusion()", 100 * index, time, tf_op=f"jit(f)/{origin}:")
        for index, (n, time, origin) in enumerate(numbered)
    ]
    return profile(plane("/device:TPU:0", {"XLA Ops": events}))


@pytest.mark.parametrize(
    ("after", "times"),
    [
        (
            [(8, 1, "loss/sum"), (9, 55, "head/dot"), (10, 22, "head/dot")],
            {"fusion.8": (1, 1), "fusion.9": (50, 55), "fusion.10": (20, 22)},
        ),
        (  # a new op has the number of one that is gone
            [(8, 55, "head/dot"), (9, 22, "head/dot"), (10, 3, "loss/exp")],
            {
                "fusion.8": (50, 55),
                "fusion.9": (20, 22),
                "fusion.10": (None, 3),
                "fusion.10 (before)": (1, None),
            },
        ),
        (  # an old op has the number of one that cannot be matched
            [(9, 2, "loss/sum"), (8, 70, "head/dot")],
            {"fusion.8": (50, 70), "fusion.9": (1, 2), "fusion.9 (before)": (20, None)},
        ),
        (  # only a scope has a new name
            [(8, 55, "logits/dot"), (9, 22, "logits/dot"), (10, 1, "loss/sum")],
            {"fusion.8": (50, 55), "fusion.9": (20, 22), "fusion.10": (1, 1)},
        ),
    ],
)
def test_diff_matches_the_ops_that_xla_has_numbered_anew(after, times):
    before = program_of((8, 50, "head/dot"), (9, 20, "head/dot"), (10, 1, "loss/sum"))
    rows = diff(before, program_of(*after)).ops
    assert {row.name: (row.before_us, row.after_us) for row in rows} == times
    (row,) = diff(before, program_of(*after), name=r"\.8$").ops
    assert (row.before_us, row.after_us) == times["fusion.8"]
