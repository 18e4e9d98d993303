"""What the report says about a whole recording, in Chromium: its steps, findings and programs."""

import re

import pytest

import costwire as cw
from costwire.analysis._common.units import format_bytes
from support.page import (
    click_op,
    heights_of,
    op_names,
    position_of,
    press,
    rows,
    settle,
    shown,
    shown_range,
    texts_in_timeline,
    tooltip,
)
from support.profiles import host, plane, profile, span
from support.reference import DATA, corpus, found, id_of, recording
from support.traces import CPU, HOSTILE, event_file, op, run_of, step, tagged

PLAIN, STALLING = (DATA / f"causes/jax_{n}.xplane.pb.gz" for n in ("plain", "stall_and_recompile"))


def test_the_phases_and_the_time_after_the_steps(look):
    path = DATA / "why/train_then_eval.xplane.pb.gz"
    page, why = look(path), cw.analysis.why(path)
    assert page.inner_text(".verdict") == "host-bound: 401.25 ms, 84.1% of it in 6 steps"
    assert [(row[0], row[-1]) for row in rows(page, "#phases")] == [
        (shown(phase.wall_us), phase.name) for phase in why.phases[:3]
    ]
    assert rows(page, "#parts") == [
        [shown(why.wall_us), "84.1%", "in the steps"],
        [shown(why.recording_us - why.wall_us), "15.9%", "after the steps"],
    ]


def test_a_bar_has_the_time_since_the_step_before(look):
    page = look(DATA / "gate/gap_slow.xplane.pb")  # 200 ms of loading before each step of 10 ms
    gaps, steps = heights_of(page, "#why .gap"), heights_of(page, "#why rect:not(.gap)")
    assert len(gaps) == 11
    assert sum(gaps) / sum(steps) == pytest.approx(2200 / 122.36, rel=0.01)
    page.focus("#why .chart")
    press(page, "End")
    assert re.search(r"since the step before: 200\.\d+ ms\nhost 200", tooltip(page))
    press(page, "Enter")
    assert 210 < float(shown_range(page).split()[0]) < 240


def test_slow_steps_are_marked_and_lead_to_the_timeline(look):
    page = look(STALLING)
    assert page.locator("#why .slow").count() == 2
    assert [row[0] for row in rows(page, "#slow")] == ["250.82 ms", "242.20 ms"]
    assert rows(page, "#slow")[1][-1] == "step 6" + "compile in update"
    click_op(page, "#slow", "step 6")
    assert {"step 6", "compiling again: update"} <= texts_in_timeline(page)
    assert "step 3" not in texts_in_timeline(page)


def test_a_merged_report_names_the_file_of_each_bar_and_has_each_findings_events(look):
    page = look(PLAIN, STALLING, "--merge")
    assert page.locator("#why svg text").all_text_contents()[-2:] == [PLAIN.name, STALLING.name]
    assert page.input_value("#timeline select") == PLAIN.name
    page.click(".finding:has-text('compile 34.2%') button")
    assert page.inner_text("#timeline .chosen") == "compile 34.2%: update (2 events) ✕"
    assert page.input_value("#timeline select") == STALLING.name
    page.focus("#why .chart")
    press(page, "Home", "ArrowRight")
    assert tooltip(page).startswith(f"step 1 of {PLAIN.name}: ")
    press(page, "Enter")
    assert page.input_value("#timeline select") == PLAIN.name
    assert "step 1" in texts_in_timeline(page)


def test_a_slow_step_late_in_an_event_file_has_a_timeline(look, save):
    page = look(save(event_file(*(tagged(n, run_of(9000 if n == 44 else 900)) for n in range(50)))))
    assert re.search("The timeline has 2[12] of the 50 steps", page.inner_text("#timeline"))
    click_op(page, "#slow", "step 44")
    assert page.input_value("#timeline select") == "step 44"
    assert shown_range(page) == "27.00 ms from 0 µs"


def test_the_panel_of_a_stage_agrees_with_its_finding(look):
    page = look(recording("keras_input"))
    page.click(".finding:has-text('input 71.2%: Map') button")
    page.click("canvas", position=position_of(page, "Map"))
    details = " ".join(page.inner_text("#details").split())
    assert "total time 343.65 ms" in details
    assert "self time 240 µs in 11 executions" in details
    assert "time waited 341.63 ms ran meanwhile PyFunc 337.53 ms" in details
    assert "for 341.87 ms of that, Map held up the pipeline" in details
    page.click("#details .op")
    assert page.inner_text("#details h2") == "PyFunc"


@pytest.mark.parametrize(
    ("path", "reason"),
    [
        ("jax_recompile", "even ops that overlap"),
        (DATA / "why/grain.xplane.pb.gz", "65.94 ms of it is outside the steps"),
        (DATA / "op_times/data_parallel.xplane.pb.gz", "the mean of 4 devices"),
    ],
    ids=id_of,
)
def test_the_summary_has_the_compute_of_the_finding_and_says_why_a_sum_differs(look, path, reason):
    page = look(found(path))
    (compute,) = re.findall(r"Ops ran for ([0-9.]+ m?s)", page.inner_text("#why"))
    assert page.inner_text(".tile:has(span:text-is('Compute')) b") == compute
    assert reason in page.inner_text("#summary")


def test_every_grouping_of_the_command(look):
    path = DATA / "gpu/mlp_bfloat16.xplane.pb.gz"
    page = look(path)
    for by in ("family", "layer", "pass", "source"):
        page.click(f"#ops .tabs >> text={by}")
        assert [(row[1], row[-1]) for row in rows(page, "#ops")] == [
            (f"{row.share:.1%}", row.name) for row in cw.analysis.ops(path, by=by).ops[:15]
        ]


@pytest.mark.parametrize(
    "path", ["tpu_inference_2.xplane.pb", DATA / "gpu/attention_cudnn.xplane.pb.gz"], ids=id_of
)
def test_the_roofline_ranks_ops_by_lost_time(look, path):
    page, costs = look(found(path)), cw.analysis.costs(found(path), sort="lost")
    assert [(row[0], row[-1]) for row in rows(page, "#roofline")[:4]] == [
        (shown(row.lost_us), row.name) for row in costs.ops[:4]
    ]
    page.fill("#roofline input", costs.ops[-1].name)
    assert costs.ops[-1].name in op_names(page, "#roofline")


def test_collectives(look):
    path = DATA / "op_times/data_parallel.xplane.pb.gz"
    page, (own,) = look(path), cw.analysis.costs(path).collectives
    (row,) = rows(page, "#collectives")
    times = map(shown, (own.exposed_us, own.total_us, own.waiting_us))
    assert (row[:6], row[-1]) == ([*times, "16", "4.0 MiB", "4"], "all-reduce.4")
    assert look(PLAIN).locator("#collectives").count() == 0


@pytest.mark.parametrize("name", ["scan_remat.hlo.pb.gz", "scan_remat.xplane.pb.gz"])
def test_a_plan_has_what_is_live_at_its_peak(look, name):
    page, (plan,) = look(DATA / "plans" / name), cw.analysis.memory(DATA / "plans" / name).programs
    assert page.inner_text("#plan p").startswith(
        f"Program jit_step: planned peak {format_bytes(plan.peak_bytes)}. "
        f"The peak comes at {plan.peak_op} (dense, recompute)."
    )
    assert [(row[0], row[3], row[-1]) for row in rows(page, "#plan")[:3]] == [
        (format_bytes(row.bytes), row.source_line, row.op) for row in plan.live[:3]
    ]
    page.fill("#plan input:visible", "argument")
    status = page.inner_text("#plan [role=status]:visible")
    assert status.endswith(f" of {len(plan.live)} rows: {format_bytes(plan.argument_bytes)}")


def test_a_click_on_a_program_shows_its_plan(look):
    page = look(STALLING)  # it compiles for batches of 1024, 1021 and 1018
    assert rows(page, "#plan")[0][1] == "f32[1024,512]"
    page.locator("#plans tbody").first.locator(".op").nth(2).click()
    assert rows(page, "#plan")[0][1] == "f32[1018,512]"


def test_the_memory_chart_and_table_both_tell_reserved_from_used(look):
    page = look(corpus("tpu_inference_2.xplane.pb"))
    assert rows(page, "#growth")[0][:4] == ["99", "20.0 GiB", "30.5 KiB", "20.0 GiB"]
    page.focus("#memory .chart")
    press(page, "End", "ArrowLeft", "ArrowLeft")
    assert tooltip(page) == "30.5 KiB in use and 20.0 GiB reserved from 92.49 s"


def test_memory_charts_share_an_axis_and_start_at_their_first_record(look):
    page = look(corpus("tf2_gpu_multiworker.xplane.pb"))
    late, early = page.locator("#memory .chart").all()
    assert late.locator("text").all_text_contents() == early.locator("text").all_text_contents()
    boxes = [own.locator(".level").evaluate("line => line.getBBox().x") for own in (late, early)]
    assert boxes[0] > boxes[1] + 200
    zero = late.locator(".grid").first.evaluate("line => line.getBBox().y")
    assert late.locator(".level").evaluate("l => l.getBBox().y + l.getBBox().height") < zero - 100


def test_a_bundle_of_small_scopes_opens_as_a_table(look):
    page = look(corpus("resnet50.runmeta.pb"))
    page.click("#scopes >> text=131 smaller")
    names = op_names(page, "#scopes")
    assert len(set(names)) == 10
    assert page.inner_text("#scopes [role=status]") == "131 rows: 36.78 ms"
    click_op(page, "#scopes", names[0])
    assert names[0].rstrip("/") in page.locator(".icicle span").all_inner_texts()


def test_the_large_scopes_keep_their_labels_beside_the_panel(look):
    page = look(corpus("resnet50.runmeta.pb"))
    page.locator("#ops td .op").first.click()
    settle(page)
    blocks = page.eval_on_selector_all(
        "#scopes .icicle button", "all => all.map(block => [block.offsetWidth, block.innerText])"
    )
    labels = [label for width, label in blocks if width >= 60]
    assert len(labels) > 15
    assert all(re.search(r"\w{3}", label) for label in labels)
    assert [label for _, label in blocks if re.match(r"\+?\d.*…", label)] == []


def test_scopes_that_start_alike_get_labels_that_differ(look, save):
    nodes = [op(f"convolution_block_{n:02}/x", 10 * n, 10) for n in range(20)]
    labels = look(save(step({CPU: nodes}))).locator(".icicle .scope").all_inner_texts()
    assert len(set(labels)) == 20
    assert all("…" in label for label in labels)


@pytest.mark.parametrize("name", [HOSTILE[-3], HOSTILE[-2], "\x1b[2J\u202e"])
def test_names_of_phases_collectives_and_files_stay_text(look, tmp_path, name):
    starts = [0, 10_000, 20_000, 30_000, 90_000, 100_000]
    steps = list(enumerate(zip(starts, starts[1:])))
    marks = [span("train", at, end - at, step_num=n, _r=1) for n, (at, end) in steps]
    stalls = [span(f"$a.py:1 {name}", at + 4000, end - at - 4000) for _, (at, end) in steps]
    kernels = [span("ncclAllReduce", at, 4000, tf_op=f"{name}:NcclAllReduce") for at in starts[:-1]]
    trace = profile(host(*marks, *stalls), plane("/device:GPU:0", {"Stream #1": kernels}))
    paths = [tmp_path / f"{n}{name.replace('/', '')}" for n in range(2)]
    for path in paths:
        path.write_bytes(cw.encode(trace))
    page = look(*paths, "--merge")
    for section in ("#slow", "#collectives", ".finding >> nth=0", "#timeline select"):
        assert re.search(r"<script>|<img|\\u\{1b\}", page.text_content(section)), section
    assert not re.search("[\x1b\u202e]", page.text_content("#page"))
    assert page.locator("img, script").count() == 2
    assert "\x1b" not in "".join(texts_in_timeline(page))
