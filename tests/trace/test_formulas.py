"""FLOPs and bytes from shapes and from HLO, against tfprof and XLA's own cost analysis."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire._trace.hlo.formulas import _positions_inside
from costwire._trace.hlo.work import ModuleWork
from costwire._trace.ops import Shapes, Tensor
from costwire._trace.work import tensorflow
from costwire._trace.work.tensorflow import work_of
from costwire.protos import _hlo as hlo
from support.analysed import costs
from support.reference import DATA, corpus, recording, shared
from support.strategies import examples

FLOPS = DATA / "flops"
XLA = json.loads((FLOPS / "xla.json").read_text())


def truth(name):
    return json.loads(shared("profiles/planted/truth.json").read_text())[name]


def flops_by_name(path):
    return {row.name: row.flops for row in costs(path).ops}


def tensors(*shapes, dtype="float"):
    return tuple(Tensor(dtype, shape) for shape in shapes)


def test_planted_ops_have_exactly_tfprofs_flops():
    name = "tf_flops.runmeta.pb.gz"
    expected, found = truth(name)["flops"], flops_by_name(recording(name))
    assert {op: found[op] for op in expected} == expected


def test_each_family_has_tfprofs_flops():
    expected = json.loads((FLOPS / "tfprof.json").read_text())
    # For a gradient, tfprof divides the image by the strides, and so misses its last row.
    expected["conv_input"] = expected["conv_filter"] = expected["conv"]
    expected["l2"] += 1  # tfprof leaves out the first addition
    found = flops_by_name(FLOPS / "families.runmeta.pb.gz")
    assert {op: found[op] for op in expected} == expected


@pytest.mark.parametrize("name", XLA)
def test_programs_have_xlas_flops_and_bytes(name):
    step, xla = costs(FLOPS / f"{name}.xplane.pb.gz").per_step, XLA[name]
    assert step.flops == xla["flops"] + xla["transcendentals"]
    assert step.bytes_accessed == pytest.approx(xla["bytes accessed"], rel=0.1)


def test_a_training_step_has_xlas_flops():
    name = "jax_healthy.xplane.pb.gz"
    expected = truth(name)["flops_per_step"]
    assert costs(recording(name)).per_step.flops == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", ["resnet50", "transformer"])
def test_formulas_cover_real_models(name):
    assert costs(corpus(f"{name}.runmeta.pb")).covered_share > 0.9


def test_step_stats_without_a_graph_have_the_same_products():
    run = cw.load(FLOPS / "families.runmeta.pb.gz").message
    with_graph, alone = flops_by_name(run), flops_by_name(run.step_stats)
    for name in ("product", "transposed", "broadcast_batch", "conv", "dilated", "conv_filter"):
        assert alone[name] == with_graph[name] > 0
    assert alone["max_pool"] is None  # only the graph has its window


@pytest.mark.parametrize("form", ["_MklMatMul", "_FusedMatMul", "_MklNativeFusedMatMul"])
def test_forms_of_an_op_share_its_formula(form):
    work = work_of(form, Shapes(tensors((4, 5), (5, 6), (6,)), tensors((4, 6))), {})
    assert (work.flops, work.bytes) == (2 * 4 * 5 * 6, 4 * (20 + 30 + 6 + 24))


@pytest.mark.parametrize(
    ("op_type", "inputs", "attributes", "flops"),
    [
        ("Einsum", [(2, 3, 4), (4, 5, 6)], {"equation": "abc,cde->abde"}, 2 * 720),
        ("Einsum", [(7, 1, 3, 4), (2, 4, 5)], {"equation": "...ij,...jk->...ik"}, 2 * 14 * 60),
        ("Einsum", [(3, 4)], {"equation": "ij->i"}, 9),
        ("MatMul", [(5, 4), (6, 5)], {}, 2 * 120),
        ("MatMul", [(4, 5), (4, 5)], {"transpose_a": True}, 2 * 100),
        ("MatMul", [(4, 5), (4, 5)], {}, None),  # either dimension may be the inner one
        ("MatMul", [(4, -1), (5, 6)], {}, None),
        ("MatMul", [(4, 5), None], {}, None),
        ("Conv2D", [(1, 8, 8, 3), (3, 3, 3, 2)], {}, None),  # its strides are unknown
        (
            "Conv2D",
            [(1, 3, 9, 8), (3, 3, 3, 2)],
            {"strides": (1, 1, 2, 1), "padding": "VALID", "data_format": "NCHW"},
            2 * (4 * 6 * 2) * 27,
        ),
        ("Mul", [(0, 3), (1, 3)], {}, 0),
        ("MyCustomOp", [(4, 5)], {}, None),
    ],
)
def test_a_count_from_the_inputs_alone_is_exact_or_missing(op_type, inputs, attributes, flops):
    work = work_of(op_type, Shapes(tensors(*inputs)), attributes)
    assert (work and work.flops) == flops


ANY_TENSORS = st.none() | st.lists(
    st.builds(
        Tensor,
        st.sampled_from([None, "float", "string", "half"]),
        st.none() | st.lists(st.integers(-1, 4), max_size=5).map(tuple),
    ),
    max_size=4,
).map(tuple)
ANY_ATTRIBUTES = st.dictionaries(
    st.sampled_from(["strides", "ksize", "dilations", "padding", "data_format", "equation"]),
    st.lists(st.integers(-1, 3), max_size=5).map(tuple)
    | st.sampled_from([True, "SAME", "VALID", "NCHW", "ab,bc->ac", "...a->", "->"]),
)


@examples(300)
@given(ANY_TENSORS, ANY_TENSORS, ANY_ATTRIBUTES)
def test_no_shapes_break_a_formula(inputs, outputs, attributes):
    for formula in tensorflow._FORMULAS.values():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(tensorflow, "_formula_for", lambda _, formula=formula: formula)
            work = work_of("Op", Shapes(inputs, outputs), attributes)
        assert work is None or min(work.flops, work.bytes or 0) >= 0


@examples(300)
@given(st.lists(st.integers(1, 6), min_size=6, max_size=6), st.integers(-3, 6))
def test_a_convolution_counts_the_positions_that_meet_its_input(sizes, padding):
    window, stride, reach, spacing, inputs, outputs = sizes
    axis = hlo.WindowDimension(
        size=window,
        stride=stride,
        window_dilation=reach,
        base_dilation=spacing,
        padding_low=padding,
    )
    met = [o * stride + w * reach - padding for o in range(outputs) for w in range(window)]
    inside = range(0, inputs * spacing, spacing)
    assert _positions_inside(axis, inputs, outputs) == sum(position in inside for position in met)


def library_call(target, inputs, outputs, payloads=(), **fields):
    call = hlo.HloInstructionProto(opcode="custom-call", custom_call_target=target, **fields)
    results = tensors(outputs[0]) + tensors(*outputs[1:], dtype="u8")
    module = ModuleWork(payloads, (), compares=False)
    module.add(hlo.HloComputationProto(instructions=[call]), {0: Shapes(tensors(*inputs), results)})
    return module.describe(call)[0]


def test_library_calls_for_products():
    config = b'{"dot_dimension_numbers":{"lhs_contracting_dimensions":["0"]}}'
    shapes = [(5, 4), (5, 6)], [(4, 6), (1000,)]  # the second output is scratch space
    for work in (
        library_call("__cublas$gemm", *shapes, backend_config=config),
        library_call(
            "__cublas$lt$matmul", *shapes, [b"", config], backend_config_payload=hlo.Payload(id=1)
        ),
        library_call("__onednn$matmul", *shapes),
    ):
        assert (work.flops, work.bytes) == (2 * 120, 4 * 74)
    assert library_call("__cublas$gemm", *shapes) is None
    assert library_call("my_kernel", *shapes) is None


def test_library_calls_for_a_convolution_and_its_gradients():
    axis = hlo.WindowDimension(size=3, stride=1, window_dilation=1, base_dilation=1)
    fields = {
        "window": hlo.Window(dimensions=[axis]),
        "convolution_dimension_numbers": hlo.ConvolutionDimensionNumbers(
            input_spatial_dimensions=[1],
            output_spatial_dimensions=[1],
            kernel_input_feature_dimension=1,
            output_feature_dimension=2,
        ),
    }
    image, weights, result = (2, 9, 4), (3, 4, 5), (2, 7, 5)
    for target, (*inputs, output) in {
        "Forward": (image, weights, result),
        "BackwardInput": (result, weights, image),
        "BackwardFilter": (image, result, weights),
    }.items():
        work = library_call(f"__cudnn$conv{target}", inputs, [output], **fields)
        assert work.flops == 2 * (2 * 7 * 5) * (3 * 4)
