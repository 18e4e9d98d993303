"""Growth, allocators by device, shared buffers, and interleaved steps."""

import pytest

import costwire as cw
from support.analysed import memory, ops
from support.profiles import host, profile, span
from support.reference import DATA, case, corpus, recording
from support.traces import noted


@pytest.mark.parametrize(("name", "growth"), [("tf_leak", 4 << 20), ("tf_no_leak", 0)])
def test_growth_in_a_profile(name, growth):
    rows = memory(recording(name)).growth
    assert [row.step for row in rows] == list(range(10))
    # For the first leaked tensor, the allocator hands out a larger block that it had spare.
    assert rows[0].growth_bytes >= growth
    assert {row.growth_bytes for row in rows[1:]} == {growth}


def test_what_is_freed_just_after_a_step_is_no_growth():
    events = []
    for n in range(3):
        stats = {"allocator_name": "bfc", "allocation_bytes": 8}
        events += [
            span("train", 100 * n, 90, step_num=n),
            span("MemoryAllocation", 100 * n + 5, 0, bytes_allocated=58, **stats),
            span("MemoryDeallocation", 100 * n + 95, 0, bytes_allocated=50, **stats),
        ]
    rows = memory(profile(host(*events))).rows("growth")
    assert rows == [(n, "bfc", 58, 50, 0, 0) for n in range(3)]
    assert memory(profile(host(*events)), step=1).rows("growth") == rows[1:2]


def test_each_device_has_its_own_allocator():
    assert [(row.name, row.peak_bytes) for row in memory(case("device_ordinal")).allocators] == [
        ("1", 3000),
        ("0", 1000),
    ]
    events = [
        span("MemoryAllocation", 0, 0, allocator_name=name, device_ordinal=n, bytes_allocated=9 - n)
        for n, name in enumerate(["hbm", "hbm", "host"])
    ]
    names = [row.name for row in memory(profile(host(*events))).allocators]
    assert names == ["hbm:0", "hbm:1", "host"]


def test_a_reserved_peak_is_called_that(run):
    path = corpus("tpu_inference_2.xplane.pb")
    result = memory(path)
    (first,) = (row for row in result.allocators if row.name == "0")
    assert (first.reserved_bytes, first.lifetime_peak_bytes) == (21_491_712_000, 16_106_341_504)
    assert first.capacity_bytes == 31_232 + 33_550_206_464
    assert "is reserved, not allocated" in run(path)[1]


def test_in_use_is_called_a_lower_bound(run):
    path = recording("adam.runmeta.pb.gz")
    assert memory(path).allocators[0].peak_in_use_bytes < 234_881_024  # the allocator's true peak
    assert noted(memory(path), "lower bound")
    assert "in use, at least" in run(path)[1]
    assert "at most" not in run("report", path, "-o-")[1]


def test_a_records_own_step_counts():
    log = case("interleaved")
    assert memory(log, step=1).allocators[0].peak_bytes == 1_001_024
    assert {row.step: row.growth_bytes for row in memory(log).growth} == {1: 1_001_000, -777: 24}


def test_an_output_that_shares_its_input_takes_nothing():
    assert {row.name: row.output_bytes for row in memory(case("alias")).ops} == {"conv": 1 << 30}
    outputs = {row.name: row.output_bytes for row in memory(DATA / "small.runmeta.pb.gz").ops}
    assert (outputs["matmul"], outputs.get("flat")) == (64 * 32 * 4, None)
    in_log = {row.name for row in memory(corpus("mlp_bfc.memory.log")).ops}
    assert "gradients/layer1/MatMul_grad/MatMul_1" in in_log
    assert "layer1/kernel/read" not in in_log


def test_sync_lanes_are_no_sign_of_joined_traces():
    assert not noted(ops(case("sync_lanes")), "joined")
    run = cw.load(DATA / "small.runmeta.pb.gz").message
    assert noted(ops(cw.merge(run, run)), "joined")
