"""`convert --step` of a profile or a log. The copy gives the same answers as the whole."""

import re

import pytest

import costwire as cw
from costwire import analysis
from support.page import TWO_CAUSES
from support.reference import DATA, found, id_of

LOG = DATA / "cases/interleaved.log"


@pytest.fixture
def trim(run, tmp_path):
    def trim_file(path, step, *options):
        out = tmp_path / f"copy{len(list(tmp_path.iterdir()))}"
        to = "json" if ".log" in path.name else "binary"
        status, _, err = run("convert", path, "--step", step, "--to", to, "-o", out, *options)
        assert status == 0, err
        return out

    return trim_file


@pytest.mark.parametrize(
    ("name", "step"),
    [
        (TWO_CAUSES, 2),
        (DATA / "jax_cpu.xplane.pb.gz", 2),
        (DATA / "cases/tpu_two_modules.xplane.pb", 101),
        (DATA / "cases/nccl_async_steps.xplane.pb", 2),
        ("jax_async", 5),
        ("keras_input_unmarked", 6),
        ("jax_amd_te_attention", 2),
        ("jax_mi300_conv_legacy", 5),
        ("tpu_inference_2.xplane.pb", 50),
    ],
    ids=id_of,
)
def test_one_step_of_a_profile(trim, name, step):
    path = found(name)
    out = trim(path, step)
    before = analysis.ops(path, step=step)
    for after in (analysis.ops(out), analysis.ops(out, step=step)):
        assert (after.steps, after.wall_us, after.ops) == (1, before.wall_us, before.ops)
    whole, part = analysis.why(path, step=step), analysis.why(out)
    assert (part.verdict, part.breakdown) == (whole.verdict, whole.breakdown)
    assert part.findings == whole.findings
    size = cw.size(cw.load(path).message)
    assert out.stat().st_size < 0.6 * size + 200  # the marks take the 200 bytes


@pytest.mark.parametrize("path", sorted(DATA.glob("causes/*.gz")), ids=id_of)
@pytest.mark.slow
def test_the_first_and_the_last_step_have_their_causes(trim, path):
    steps = [row.step for row in analysis.why(path).by_step]
    for step in (steps[0], steps[-1]):
        whole, part = analysis.why(path, step=step), analysis.why(trim(path, step))
        assert (part.verdict, part.breakdown) == (whole.verdict, whole.breakdown)


def test_a_copy_can_be_trimmed_again_and_redacted(trim):
    whole = analysis.why(TWO_CAUSES, step=2)
    part = analysis.why(trim(trim(TWO_CAUSES, 2), 2, "--redact"))
    assert (part.verdict, part.breakdown) == (whole.verdict, whole.breakdown)


def test_a_step_keeps_only_the_names_and_programs_that_it_uses(trim):
    def programs(path):
        planes = cw.load(path).message.planes
        (store,) = (plane for plane in planes if plane.name == "/host:metadata")
        return len(store.event_metadata)

    path = DATA / "causes/jax_stall_and_recompile.xplane.pb.gz"
    out = trim(path, 0)
    assert programs(path) > programs(out) == 1
    assert b"backend_compile" not in out.read_bytes()
    assert analysis.costs(out).per_step == analysis.costs(path, step=0).per_step


@pytest.mark.parametrize("name", [LOG, "mlp_bfc.memory.log"], ids=id_of)
def test_one_step_of_a_log(trim, name):
    path = found(name)
    steps = {row.step for row in analysis.memory(path).growth}
    assert len(steps) > 1
    for step in steps:
        out, whole = trim(path, step), analysis.memory(path, step=step)
        for part in (analysis.memory(out), analysis.memory(out, step=step)):
            assert part.allocators == whole.allocators  # what is never freed too
            assert (part.growth, part.ops) == (whole.growth, whole.ops)
        kept = {getattr(record.message, "step_id", step) for record in cw.load(out).records}
        assert kept & steps == {step}


@pytest.mark.parametrize("path", [TWO_CAUSES, LOG], ids=id_of)
def test_a_missing_step_names_the_others(run, tmp_path, path):
    status, _, err = run("convert", path, "--step", 99, "--to", "json", "-o", tmp_path / "out")
    assert (status, list(tmp_path.iterdir())) == (2, [])
    assert re.search(r"nothing has step 99; the steps are \d", err)
