"""JAX on an NVIDIA H200, with the profiler's defaults. The models are in tests/record."""

import json

import pytest

from costwire.analysis import events
from support.analysed import costs, ops, why
from support.reference import DATA

TRUTH = json.loads((DATA / "gpu/truth.json").read_text())
PRODUCT = 2 * 8192 * 4096 * 4096  # the FLOPs of one matrix product of the perceptron


def gpu(name):
    return DATA / f"gpu/{name}.xplane.pb.gz"


@pytest.mark.parametrize("name", TRUTH)
def test_steps_and_ops(name):
    result = ops(gpu(name))
    assert (result.steps, result.ranked) == (8, ("kernel",))
    assert [device.name for device in result.devices] == ["/device:GPU:0"]
    assert not any(row.count % 8 for row in result.ops)


@pytest.mark.parametrize("name", ["mlp_bfloat16", "mlp_float32", "mlp_unmarked_and_ahead"])
def test_each_kernel_in_a_command_buffer_is_in_its_own_layer(name):
    result = costs(gpu(name), by="scope")
    products = {row.name: round(row.flops * row.count / 8 / PRODUCT) for row in result.ops}
    expected = {f"jit(update)/jvp(layer{n})": 1 for n in range(3)}
    # The first layer needs no gradient for its input.
    expected |= {f"jit(update)/transpose(jvp(layer{n}))": 2 if n else 1 for n in range(3)}
    assert {name: count for name, count in products.items() if count} == expected
    assert result.covered_share == 1


@pytest.mark.parametrize(
    ("name", "flops"),
    [
        ("conv_bfloat16", 5 * 2 * 128 * (64 * 3 - 2) ** 2 * 128 * 128),  # without the padding
        ("scan_bfloat16", 12 * 2 * 8192 * 2048 * 2048),
        ("numpy_batch", 2 * 2 * 8192 * 4096 * 64),
    ],
)
def test_flops(name, flops):
    assert costs(gpu(name)).per_step.flops == pytest.approx(flops, rel=0.01)


@pytest.mark.parametrize(
    ("name", "in_products"),
    [("mlp_float32", {True}), ("conv_bfloat16", {True}), ("mlp_bfloat16", {True, None})],
)
def test_tensor_cores_are_unknown_where_a_kernels_name_does_not_tell(name, in_products):
    rows = [row for row in costs(gpu(name)).ops if row.flops]
    assert {row.tensor_cores for row in rows if row.intensity > 100} == in_products
    assert {row.tensor_cores for row in rows if row.intensity < 10} == {False}


def test_an_op_with_several_kernels_counts_once():
    first = ops(gpu("attention_cudnn")).ops[0]
    kernels = [row for row in events(gpu("attention_cudnn")).events if row.name == first.name]
    assert first.count == 8 < len(kernels)


@pytest.mark.parametrize(
    ("name", "verdict"),
    [
        ("mlp_float32", "compute-bound"),
        ("mlp_unmarked_and_ahead", "compute-bound"),
        ("numpy_batch", "transfer-bound"),
        ("slow_loader", "host-bound"),
    ],
)
def test_verdicts(name, verdict):
    assert why(gpu(name)).verdict == verdict


def test_a_slow_loader():
    first = why(gpu("slow_loader")).findings[0]
    assert (first.subject, first.count) == ("load_batch", 8)
    assert first.share == pytest.approx(TRUTH["slow_loader"]["shares"]["host"], abs=0.03)
