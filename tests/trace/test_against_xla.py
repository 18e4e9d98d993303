"""Compiled programs, judged by XLA's own figures. `record/programs_with_xla.py` makes them.

To judge another release of JAX, name a folder of its programs in `COSTWIRE_XLA_PROGRAMS`.
"""

import json
import os
from pathlib import Path

import pytest

from support.analysed import costs, memory
from support.reference import DATA

FOLDER = Path(os.environ.get("COSTWIRE_XLA_PROGRAMS", DATA / "xla"))
XLA = json.loads((FOLDER / "truth.json").read_text(encoding="utf-8"))

_LAYER, _HEADS = 2 * 256 * 128 * 128, 2 * (2 * 4) * 256 * 256 * 64  # one product of each
# Where XLA counts by another rule, the FLOPs are worked out by hand.
BY_HAND = {
    # XLA counts a loop's body once.
    "scanned_layers": 6 * 3 * _LAYER,
    "scanned_layers_fsdp": 6 * 3 * _LAYER,
    # XLA counts the sums inside an all-reduce.
    "ring": 2 * 256 * 256,
    # XLA has half of the additions.
    "cumulative_sum.h100": 256 * 512,
    # Without a GPU, XLA does not count the calls to its libraries.
    "complex_product.h100": 2 * 128**3,
    "cudnn_attention": 2 * _HEADS,
    "cudnn_attention_gradients": (2 + 5) * _HEADS // 2,
}
HAS_LIBRARY_CALLS_WITHOUT_A_FORMULA = (
    *("top_k.cpu", "top_k.h100", "cholesky_solve.cpu", "cholesky_solve.h100"),
    *("argsort.h100", "pallas_kernel.h100"),
)


def path_of(name):
    return FOLDER / f"{name}.hlo.pb.xz"


@pytest.mark.parametrize("name", XLA)
def test_memory(name):
    sizes = XLA[name]
    plans = {plan.memory_space: plan for plan in memory(path_of(name)).programs}
    main, on_host = plans.pop(0), plans.pop(5, None)
    assert not plans
    reserved = sizes["argument"] + sizes["output"] - sizes["alias"] + sizes["temp"]
    peak = main.peak_bytes - main.constant_bytes
    assert peak + main.gap_bytes == pytest.approx(reserved, rel=0.001)
    assert (main.argument_bytes, main.donated_bytes) == (sizes["argument"], sizes["alias"])
    host_peak = on_host.peak_bytes if on_host else 0
    assert host_peak == sizes["host_output"] + sizes["host_temp"]
    if name.endswith("h100"):  # on a CPU, XLA's peak leaves out the temporaries
        assert main.peak_bytes + host_peak == pytest.approx(sizes["peak"], rel=0.01)


@pytest.mark.parametrize("name", XLA)
def test_flops(name):
    result, counts = costs(path_of(name)), XLA[name]
    unknown = {part for row in result.ops for part in row.unknown_parts}
    assert bool(unknown) == (name in HAS_LIBRARY_CALLS_WITHOUT_A_FORMULA), unknown
    flops = result.per_step.flops if result.per_step else 0
    by_xla = max(counts["flops"], 0) + max(counts["transcendentals"], 0)
    if name == "dropout.cpu":  # its loop has five turns, which XLA counts as one
        assert by_xla < flops < 5 * by_xla
    else:
        expected = BY_HAND.get(name) or BY_HAND.get(name.partition(".")[0]) or by_xla
        assert flops == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("target", ["cpu", "h100"])
@pytest.mark.parametrize(
    ("name", "groups"),
    [
        ("transformer_data_parallel", {"all-reduce": 4}),
        ("transformer_tensor_parallel", {"all-reduce": 4}),
        ("gather_and_scatter", {"all-gather": 2, "reduce-scatter": 4}),
        ("all_to_all", {"all-to-all": 4}),
        ("ring", {"all-reduce": 2, "collective-permute": 2}),
    ],
)
def test_collectives(name, groups, target):
    rows = costs(path_of(f"{name}.{target}")).collectives
    assert {row.type: row.group_size for row in rows}.items() >= groups.items()
    assert all(row.bytes for row in rows)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("int8_product", "int8"),
        ("int4_weights", "bfloat16"),
        ("three_bfloat16_passes", "bfloat16"),
        ("three_tf32_passes", "float32"),
    ],
)
def test_the_dtype_of_a_product(name, dtype):
    assert costs(path_of(f"{name}.h100")).ops[0].dtype == dtype
