"""Rates, peaks and the roofline in `costs` and `why`. Times are in microseconds."""

import json

import pytest

import costwire as cw
from support.analysed import costs, why
from support.profiles import host, plane, profile, span
from support.reference import DATA, EXAMPLE, corpus
from support.traces import noted

GIB = 2**30
PEAKS = {"peak_teraflops_per_second": 1.0, "peak_hbm_bw_gigabytes_per_second": 100.0}


def tpu(**peaks):
    """At the peaks, `dot` needs 80 of its 100 us for arithmetic, and `add` 10 of 50 for memory."""
    work = {
        "dot": {"flops": 80_000_000, "bytes_accessed": 10**6, "tf_op": "head/dot"},
        "add": {"flops": 1000, "bytes_accessed": 10**6, "tf_op": "body/add"},
        "mine": {"flops": 0, "bytes_accessed": 5, "tf_op": "body/mine"},
    }
    for stats, op_type in zip(work.values(), ("dot", "loop fusion", "custom-call")):
        stats["hlo_category"] = op_type
    times = {"dot": (0, 100), "add": (100, 50), "mine": (150, 10)}
    lines = {
        "Steps": [span(str(n), 160 * n, 160, group_id=n) for n in range(2)],
        "XLA Ops": [
            span(name, 160 * n + start, time)
            for n in range(2)
            for name, (start, time) in times.items()
        ],
    }
    return profile(plane("/device:TPU:0", lines, metadata=work, **peaks))


def test_a_tpu_fusion_is_as_in_xprof():
    (row,) = costs(corpus("tpu_inference_2.xplane.pb"), name=r"broadcast_add_fusion\.1$").ops
    rates = round(row.flops_per_second / 1e9), round(row.bytes_per_second / GIB)
    assert (rates, row.bound, row.origin) == ((165, 1226), "memory", "recorded")


def test_rows_and_totals():
    result = costs(tpu(**PEAKS))
    dot, add, mine = result.ops
    assert (dot.count, dot.flops, dot.bytes_accessed, dot.intensity) == (2, 8e7, 1e6, 80)
    assert (dot.flops_per_second, dot.bytes_per_second) == (8e11, 1e10)
    assert (dot.peak_share, dot.lost_us, dot.bound) == (0.8, 40, "compute")
    assert (add.peak_share, add.lost_us, add.bound) == (0.2, 80, "memory")
    assert (mine.flops, mine.bytes_accessed, mine.peak_share, mine.bound) == (None,) * 4
    assert (result.covered_share, result.per_step.flops) == (150 / 160, 80_001_000)
    assert result.per_step.peak_share == pytest.approx(80.001 / 160)
    assert result.rows("peaks") == [("/device:TPU:0", 1e12, 1e11, "profile", None)]


def test_without_peaks_there_are_rates_and_no_verdict():
    result = costs(tpu())
    dot = result.ops[0]
    assert (dot.flops_per_second, dot.intensity) == (8e11, 80)
    assert (dot.peak_share, dot.lost_us, dot.bound, result.per_step.peak_share) == (None,) * 4
    assert (result.peaks, noted(result, "--peak-flops and --peak-bandwidth")) == ((), True)
    one_peak = costs(tpu(), peak_flops=1e12).ops[0]
    assert (one_peak.peak_share, one_peak.bound) == (0.8, None)


def test_given_peaks_come_before_recorded_ones():
    result = costs(tpu(**PEAKS), peak_flops=1e14)
    assert (result.ops[0].bound, result.ops[0].peak_share) == ("memory", 0.1)
    assert result.rows("peaks") == [("/device:TPU:0", 1e14, 1e11, "profile and given", None)]
    assert noted(costs(tpu(**PEAKS), peak_flops=1e11), "The peak is exceeded by 1 op")
    for rate in (0, -1, float("nan"), float("inf")):
        with pytest.raises(cw.Error, match="a peak rate must be"):
            costs(tpu(), peak_bandwidth=rate)


def test_order_groups_and_filters():
    def types(**options):
        return [row.type for row in costs(tpu(**PEAKS), **options).ops]

    assert types(sort="lost") == ["loop fusion", "dot", "custom-call"]
    assert types(name="ADD") == ["loop fusion"]
    head, body = costs(tpu(**PEAKS), by="scope").ops
    assert (head.name, body.name, body.count * body.flops) == ("head", "body", 2000)
    assert (body.covered_share, body.peak_share) == (50 / 60, 0.2)
    with pytest.raises(cw.Error, match="cannot sort by 'flops'"):
        costs(tpu(), sort="flops")


def test_files_merge():
    one, two = costs(tpu(**PEAKS)), costs([tpu(**PEAKS)] * 2)
    assert (two.steps, two.ops[0].count, two.per_step) == (4, 4, one.per_step)


def test_an_op_with_several_kernels_does_its_work_once():
    def kernel(name, start, time, details):
        shapes = "(half[64,32];half[32,16])"
        return span(name, start, time, tf_op="dense:MatMul", shape=shapes, kernel_details=details)

    kernels = [
        event
        for start in (0, 100, 200)
        for event in (
            kernel("volta_h884gemm", start, 8, "regs:96 shm:0 grid:4,2,1 block:128,1,1"),
            kernel("reduce", start + 10, 1, "regs:16 grid:1,1,1 block:32,1,1"),
            kernel("reduce", start + 12, 1, "regs:16 grid:1,1,1 block:32,1,1"),
        )
    ]
    (row,) = costs(profile(host(), plane("/device:GPU:0", {"Stream #1": kernels}))).ops
    assert (row.count, row.measured_us, row.flops) == (3, 10, 2 * 64 * 32 * 16)
    assert (row.kernel, row.grid, row.block) == ("volta_h884gemm", (4, 2, 1), (128, 1, 1))
    assert (row.registers, row.tensor_cores) == (96, True)


def test_the_peaks_of_a_v100_are_those_of_its_data_sheet():
    peaks = costs(corpus("tf2_gpu_multiworker.xplane.pb")).peaks[0]
    assert peaks.flops_per_second == pytest.approx(125e12, rel=0.01)
    assert peaks.bytes_per_second == pytest.approx(900e9, rel=0.01)


def test_estimates_show_the_device_that_they_assume():
    result = costs(DATA / "measured.opperf.pb.gz", estimates=DATA / "estimated.opperf.pb.gz")
    (assumed,) = result.peaks
    assert assumed.origin == "estimates"
    assert assumed.flops_per_second == pytest.approx(2 * 2.6e9, rel=0.01)  # 2 cores at 2.6 GHz
    assert noted(result, "so they are too high")


def test_why_says_what_limits_the_top_ops():
    (finding,) = why(tpu(**PEAKS)).findings
    assert "dot is limited by arithmetic (80% of the peak)" in finding.evidence
    (faster,) = why(tpu(**PEAKS), peak_flops=1e14).findings
    assert "dot is limited by memory" in faster.evidence
    unknown = why(tpu())
    assert "limited" not in unknown.findings[0].evidence


@pytest.mark.parametrize(
    ("text", "rate"), [("9e11", 9e11), ("900G", 9e11), ("1.5 TB/s", 1.5e12), ("2Gi", 2 * GIB)]
)
def test_rates_as_people_write_them(run, text, rate):
    _, out, _ = run("costs", EXAMPLE, "--peak-bandwidth", text, "--format", "json")
    assert json.loads(out)["peaks"][0]["bytes_per_second"] == rate


@pytest.mark.parametrize("text", ["fast", "0", "1e999", "1.2.3", "900Gb/s"])
def test_other_rates_are_refused(run, text):
    status, _, err = run("costs", EXAMPLE, "--peak-bandwidth", text)
    assert (status, "expected a rate such as 900G" in err) == (2, True)


def test_the_table_always_shows_the_peaks(run, save):
    assert "1 TFLOP/s and 93.1 GiB/s, from the profile" in run("costs", save(tpu(**PEAKS)))[1]
    assert "peaks: not recorded" in run("costs", save(tpu()))[1]
