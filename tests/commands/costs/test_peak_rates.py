"""Each op is judged against the peak for its own dtype. Times are in microseconds."""

import pytest

from costwire.protos import _hlo
from support import hlo
from support.analysed import costs, redacted, why
from support.profiles import plane, span
from support.reference import DATA, corpus, recording, shared
from support.traces import noted


def chip(major, minor, cores, megahertz, bandwidth=1e12, vendor="Nvidia"):
    return {
        "device_vendor": vendor,
        "compute_cap_major": major,
        "compute_cap_minor": minor,
        "core_count": cores,
        "clock_rate": 1000 * megahertz,
        "memory_bandwidth": int(bandwidth),
    }


V100, A100, H100 = chip(7, 0, 80, 1530), chip(8, 0, 108, 1410), chip(9, 0, 132, 1980)
MI300X = chip(9, 4, 304, 2100, 2.6624e12, "AMD")


def one_op(device, opcode, result, *operands, kernel="k", time=10_000, details="regs:32", **fields):
    inputs = [hlo.instruction(n, f"p{n}", "parameter", own) for n, own in enumerate(operands)]
    own = hlo.instruction(99, "op", opcode, result, *range(len(operands)), **fields)
    event = span(kernel, 0, time, hlo_op="op", program_id=1, kernel_details=details)
    program = hlo.program(hlo.computation(1, *inputs, own))
    return hlo.profile_with(
        {"f(1)": program}, plane("/device:GPU:0", {"Stream #1": [event]}, **device)
    )


def product(device, dtype, **how):
    matrix, axes = f"{dtype}[1024,1024]", _hlo.DotDimensionNumbers(lhs_contracting_dimensions=[1])
    return one_op(
        device, "dot", "f32[1024,1024]", matrix, matrix, dot_dimension_numbers=axes, **how
    )


@pytest.mark.parametrize(
    ("device", "dtype", "kernel", "teraflops"),  # from the makers' data sheets
    [
        (V100, "f16", "k", 125),
        (V100, "f32", "k", 15.7),
        (V100, "f64", "k", 7.8),
        (A100, "bf16", "k", 312),
        (A100, "f32", "k", 156),
        (A100, "f32", "ampere_sgemm_128x64_nn", 19.5),
        (A100, "f64", "k", 19.5),
        (A100, "s8", "k", 624),
        (H100, "f8e4m3fn", "k", 1979),
        (H100, "bf16", "k", 989),
        (H100, "f32", "k", 495),
        (H100, "f64", "k", 67),
        (chip(9, 0, 114, 1755), "bf16", "k", 757),
        (chip(10, 0, 148, 1965), "bf16", "k", 2225),
        (chip(10, 0, 152, 2062), "f4e2m1fn", "k", 4 * 2398),
        (chip(10, 3, 152, 2070), "bf16", "k", 2407),
        (chip(7, 5, 40, 1590), "f16", "k", 65),
        (chip(8, 9, 142, 2520), "bf16", "k", 366),
        (MI300X, "bf16", "k", 1307),
        (MI300X, "f8e4m3fnuz", "k", 2615),
        (chip(9, 5, 256, 2400, vendor="AMD"), "f4e2m1fn", "k", 10_066),
    ],
)
def test_the_peak_of_a_product(device, dtype, kernel, teraflops):
    result = costs(product(device, dtype, kernel=kernel))
    (row,), (peaks,) = result.ops, result.peaks
    assert row.peak_flops_per_second == pytest.approx(teraflops * 1e12, rel=0.01)
    assert (peaks.flops_per_second, peaks.dtype) == (row.peak_flops_per_second, row.dtype)
    assert result.per_step.peak_share == pytest.approx(
        row.flops_per_second / peaks.flops_per_second
    )


@pytest.mark.parametrize(
    ("device", "dtype"),
    [
        (chip(12, 0, 170, 2407), "bf16"),
        (chip(9, 0, 110, 1700, vendor="AMD"), "f16"),
        (V100, "bf16"),
    ],
)
def test_no_share_where_the_peak_is_unknown(device, dtype):
    result = costs(product(device, dtype))
    (row,) = result.ops
    assert (row.peak_share, row.bound, result.per_step.peak_share) == (None, None, None)
    assert noted(result, "give the device's --peak-flops.")
    assert costs(product(device, dtype), peak_flops=1e13).ops[0].bound == "compute"


TPU = {"peak_teraflops_per_second": 918.0}
_IN_CUBLAS = b'{"lhs_contracting_dimensions":["1"],"operand_precision":[%b],"algorithm":"%b"}'


def precisely(device, dtype="f32", operands=(), algorithm=None):
    number = _hlo.ALGORITHMS.index(algorithm) + 1 if algorithm else 0
    config = _hlo.PrecisionConfig(operand_precision=operands, algorithm=number)
    return product(device, dtype, precision_config=config)


def in_cublas(operands, algorithm=b"ALG_UNSET"):
    fields = {
        "custom_call_target": "__cublas$gemm",
        "backend_config": _IN_CUBLAS % (operands, algorithm),
    }
    return one_op(H100, "custom-call", *["f32[1024,1024]"] * 3, **fields)


@pytest.mark.parametrize(
    ("space", "dtype", "teraflops"),
    [
        (precisely(H100, operands=[1, 1]), "float32", 495),
        (precisely(H100, operands=[0, 2]), "float32", 66.9),
        (precisely(H100, "bf16", [2, 2]), "bfloat16", 989),
        (precisely(H100, algorithm="F32_F32_F32"), "float32", 66.9),
        (precisely(H100, algorithm="TF32_TF32_F32_X3"), "float32", 495 / 3),
        (precisely(H100, algorithm="BF16_BF16_F32"), "bfloat16", 989),
        (precisely(H100, algorithm="BF16_BF16_F32_X6"), "bfloat16", 989 / 6),
        (precisely(H100, "f8e5m2", algorithm="ANY_F8_ANY_F8_F32"), "float8", 1979),
        (precisely(TPU), "float32", 918),
        (precisely(TPU, operands=[1, 1]), "float32", 918 / 3),
        (precisely(TPU, operands=[2, 2]), "float32", 918 / 6),
        (in_cublas(b'"DEFAULT","DEFAULT"'), "float32", 495),
        (in_cublas(b'"HIGH","HIGH"'), "float32", 495),
        (in_cublas(b'"DEFAULT","HIGHEST"'), "float32", 66.9),
        (in_cublas(b'"DEFAULT"', b"ALG_DOT_BF16_BF16_F32_X3"), "bfloat16", 989 / 3),
        (
            product(H100, "f32", precision_config=_hlo.PrecisionConfig(algorithm=99)),
            "float32",
            None,
        ),
    ],
    ids=range(16),
)
def test_the_precision_of_a_product_decides_its_peak(space, dtype, teraflops):
    for source in space, redacted(space):
        (row,) = costs(source).ops
        assert (row.flops, row.dtype) == (2 * 1024**3, dtype)
        assert (row.peak_flops_per_second or 0) == pytest.approx((teraflops or 0) * 1e12, rel=0.01)


def test_recorded_shares_of_the_peak():
    (row,) = costs(shared("faults/xla/highest.xplane.pb.gz")).ops
    assert row.peak_share == pytest.approx(0.80, abs=0.005)
    step = costs(DATA / "gpu/mlp_bfloat16.xplane.pb.gz").per_step
    assert step.peak_share == pytest.approx(0.656, abs=0.002)


def test_other_ops_do_not_run_on_tensor_cores():
    (row,) = costs(one_op(A100, "tanh", "bf16[1000]", "bf16[1000]")).ops
    assert row.peak_flops_per_second == pytest.approx(19.5e12, rel=0.01)


def test_what_rocm_records_wrongly():
    for recorded in (2.6624e12, 5.3248e12):
        device = {**MI300X, "memory_bandwidth": int(recorded)}
        result = costs(product(device, "bf16", details="regs:2191500840 grid:1,1,1"))
        assert (result.peaks[0].bytes_per_second, result.ops[0].registers) == (5.3248e12, None)
    shares = [row.peak_share for row in costs(recording("jax_mi300_conv_legacy")).ops]
    assert max(shares) == pytest.approx(0.55, abs=0.01)


@pytest.mark.parametrize(
    ("kernel", "is_used"),
    [
        ("sm80_xmma_fprop_implicit_gemm_bf16bf16_tensor16x8x16", True),
        ("sm80_xmma_gemm_f32f32_f32f32_f32_nn_n_ffma_aligna4", False),
        ("nvjet_tst_128x256", True),
        ("volta_fp16_s884gemm_fp16_128x128", True),
        ("volta_sgemm_128x64_nn", False),
        ("loop_add_fusion", False),
        ("gemm_fusion_dot_10", None),
        ("my_kernel", None),
    ],
)
def test_tensor_cores(kernel, is_used):
    assert costs(product(A100, "f32", kernel=kernel)).ops[0].tensor_cores is is_used


def test_no_rate_is_impossible():
    result = costs(product(V100, "f32", time=1))
    assert (result.ops[0].flops, result.ops[0].flops_per_second) == (2 * 1024**3, None)
    assert (result.per_step.flops_per_second, result.per_step.peak_share) == (None, None)
    assert noted(result, "so no rate is given")


def test_starting_a_copy_has_no_rate():
    rows = {row.name: row for row in costs(corpus("tpu_inference_2.xplane.pb"), sort="lost").ops}
    assert (rows["copy-start.4"].bytes_per_second, next(iter(rows))) == (None, "copy-done.4")
    assert max(row.peak_share or 0 for row in rows.values()) < 1


def test_why_names_the_dtype():
    (finding,) = why(product(V100, "f32", time=154)).findings
    assert "limited by arithmetic (89% of the peak for float32)" in finding.evidence


_HEADS, _SCORES = "bf16[2,64,4,8]", b'{"dimensions":["2","4","64","64"],"mask_type":"%b"}'
_PRODUCT = 2 * (2 * 4) * 64 * 64 * 8


def attention(mask=b"NO_MASK", end=""):
    fields = {"custom_call_target": f"__cudnn$fmhaSoftmax{end}", "backend_config": _SCORES % mask}
    return one_op(H100, "custom-call", _HEADS, _HEADS, _HEADS, _HEADS, **fields)


def ragged(result, right, groups):
    axes = _hlo.DotDimensionNumbers(rhs_contracting_dimensions=[len(groups)])
    numbers = _hlo.RaggedDotDimensionNumbers(
        dot_dimension_numbers=axes, rhs_group_dimensions=groups
    )
    return one_op(
        H100, "ragged-dot", result, "f32[6,5]", right, ragged_dot_dimension_numbers=numbers
    )


@pytest.mark.parametrize(
    ("space", "flops"),
    [
        (attention(), 2 * _PRODUCT),
        (attention(b"CAUSAL"), _PRODUCT),
        (attention(end="Backward"), 5 * _PRODUCT),
        (attention(b"PADDING"), None),
        (ragged("f32[6,7]", "f32[3,5,7]", [0]), 2 * 6 * 5 * 7),
        (ragged("f32[3,6,7]", "f32[5,7]", []), 2 * 6 * 5 * 7),
        (one_op(H100, "fft", "c64[64,2049]", "f32[64,4096]", fft_length=[4096]), 25_165_824),
    ],
    ids=range(7),
)
def test_formulas(space, flops):
    assert costs(space).ops[0].flops == flops


def test_formulas_and_types_in_recordings():
    rows = costs(shared("faults/built/no_formula.xplane.pb")).ops
    assert {row.name: row.flops for row in rows} == {
        "fmha": 2**40,
        "mx": 2**37,
        "ragged_fusion": 2**36,
        "scaled_fusion": 2**37,
    }
    assert costs(shared("faults/recorded/fp4.xplane.pb.gz")).ops[0].bytes_accessed == 4_718_592


def test_a_real_gpu_stays_below_its_peaks():
    for path in DATA.glob("gpu/*.gz"):
        result = costs(path)
        assert not noted(result, "peak is exceeded"), path.name
        assert result.covered_share > 0.95, path.name
        assert 0.3 < max(row.peak_share or 0 for row in result.ops) <= 1.1, path.name
