"""What the report says, in Chromium. It must agree with the commands."""

import re

import pytest

import costwire as cw
from support.page import (
    SLOWEST,
    TWO_CAUSES,
    canvas_texts,
    click_op,
    heights_of,
    op_names,
    position_of,
    press,
    rows,
    settle,
    shown_range,
    texts_in_timeline,
    tooltip,
)
from support.reference import DATA, EXAMPLE, case, corpus
from support.traces import CPU, HOSTILE, op, outputs, step, tensor, used


@pytest.mark.parametrize(
    ("name", "without_data"),
    [
        ("lstm.runmeta.pb", ["calls"]),
        ("logdir", ["calls"]),
        ("runmeta_4gpu_p2p.json", ["calls"]),
        ("tf2_gpu_multiworker.xplane.pb", ["calls", "path"]),
        ("tpu_inference_2.xplane.pb", ["path"]),
        ("dynamic_stitch_gpu_profile.pbtxt", ["calls", "roofline"]),
        ("mlp.opperf.pb", ["why", "timeline", "calls", "path", "memory"]),
        ("mlp.memory.log", ["why", "timeline", "calls", "scopes", "path", "roofline"]),
    ],
)
def test_real_files(look, name, without_data):
    page = look(corpus(name))
    has_collectives = name in ("tf2_gpu_multiworker.xplane.pb", "tpu_inference_2.xplane.pb")
    assert page.locator("section").count() == page.locator("nav a").count() == 9 + has_collectives
    assert (
        page.eval_on_selector_all("section > .lacking", "all => all.map(p => p.parentNode.id)")
        == without_data
    )
    page.locator("#ops td .op").first.click()
    settle(page)
    for word in ("undefined", "NaN", "null", "[object", "Infinity"):
        assert word not in page.inner_html("#page")


def test_the_verdict_the_breakdown_and_the_findings_come_first(look):
    page, why = look(TWO_CAUSES), cw.analysis.why(TWO_CAUSES)
    assert page.locator("section").first.get_attribute("id") == "why"
    assert page.inner_text(".verdict") == "input-bound: 293.11 ms in 8 steps"
    assert page.locator("#why .legend li").first.inner_text() == "input 36.3% 106.53 ms"
    cards = page.locator(".finding").all_inner_texts()
    assert len(cards) == len(why.findings) == 3
    assert all(f.evidence in card and f.advice in card for f, card in zip(why.findings, cards))

    heights = heights_of(page, "#why rect:not(.gap)")
    times = [time for row in why.by_step for time in list(vars(row).values())[2:] if time]
    assert heights == pytest.approx([t * max(heights) / max(times) for t in times], abs=0.01)
    page.focus("#why .chart")
    press(page, "End", "ArrowLeft", "ArrowLeft")
    assert re.match(r"step 5: .*\ncompute .*\ninput .*\ncompile ", tooltip(page))
    press(page, "Enter")
    assert {"step 5", "compiling again: update"} <= texts_in_timeline(page)
    assert "step 3" not in texts_in_timeline(page)


def test_choosing_a_finding_shows_its_events(look):
    page = look(TWO_CAUSES)
    whole = len(canvas_texts(page))
    page.click(".finding:has-text('compile 27.0%') button")
    assert page.inner_text("#timeline .chosen") == "compile 27.0%: update (3 events) ✕"
    assert 0 < page.locator("canvas").bounding_box()["y"] < 300
    assert not any(text.startswith("PyFunc") for text, _, _ in canvas_texts(page))
    page.hover("canvas", position=position_of(page, "compiling"))
    assert tooltip(page).startswith("compiling again: update\n/host:CPU · python\n")
    page.click("#timeline .chosen")
    page.click("text=Show all")
    assert len(canvas_texts(page)) == whole


def test_ops_are_grouped_as_the_command_groups_them(look):
    path = corpus("tf2_gpu_multiworker.xplane.pb")
    page = look(path)
    assert page.locator("#ops .legend li").first.inner_text() == "Cast 42.9% 12.73 ms"
    for by in ("scope", "kernel", "device", "type"):
        page.click(f"#ops .tabs >> text={by}")
        expected = cw.analysis.ops(path, by=by).ops[:3]
        assert [(row[1], row[-1][:300]) for row in rows(page, "#ops")[:3]] == [
            (f"{row.share:.1%}", row.name[:300]) for row in expected
        ]
    page.fill("#ops input", "ca")
    assert page.inner_text("#ops [role=status]") == "3 of 7 rows: 12.75 ms, 43.0%"
    click_op(page, "#ops", "Cast")
    assert page.inner_text("#ops [role=status]") == "784 rows: 12.73 ms, 42.9%"
    assert {row[-2] for row in rows(page, "#ops")} == {"Cast"}
    page.click("text=Only Cast")
    assert page.inner_text("#ops [role=status]") == "1,330 rows: 29.69 ms, 100.0%"


def test_scopes_of_several_levels(look):
    page = look(EXAMPLE)
    page.click("#ops .tabs >> text=scope")
    assert op_names(page)[0] == "gradients"
    page.select_option("#ops [aria-label^=Levels]", label="2 levels")
    click_op(page, "#roofline", SLOWEST)
    assert op_names(page)[0:1] == op_names(page, "#ops .selected") == ["gradients/layer2"]


def test_ops_without_a_scope_are_not_drawn_as_scopes(look):
    page = look(corpus("tpu_inference_2.xplane.pb"))
    blocks = page.locator("#scopes .icicle button")
    assert [block.text_content() for block in blocks.all()[:3]] == [
        "all 100.0%",
        "(no scope) 96.5%",
        "copy-done.4 24.7%",
    ]
    assert [block.get_attribute("class") for block in blocks.all()[1:3]] == ["scope", None]
    assert blocks.nth(1).locator("small").is_visible()


def test_kinds_of_time(look):
    page = look(corpus("runmeta_4gpu_p2p.json"))
    page.select_option("#ops [aria-label^=Kind]", label="copy time")
    assert (len(op_names(page)), page.input_value("#scopes select")) == (12, "copy time")
    page.click("#ops >> text=edge_7_MatMul")
    assert "22.13 ms on the path" in page.inner_text("#details")


def test_waits_have_a_ranking(look):
    page = look(TWO_CAUSES)
    page.select_option("#ops [aria-label^=Kind]", label="wait time")
    assert op_names(page)[0] == cw.analysis.ops(TWO_CAUSES, kind="wait").ops[0].name


def test_the_roofline_follows_and_sets_the_selection(look):
    page = look(EXAMPLE, "--peak-flops", "100G", "--peak-bandwidth", "10Gi")
    assert "peak: 10 GiB/s, 100 GFLOP/s" in page.text_content("#roofline svg")
    page.locator("#roofline .point").first.click(force=True)
    details = page.inner_text("#details")
    assert all(text in details for text in (SLOWEST, "16.8 MFLOP", "13 GFLOP/s", "13.0%"))
    click_op(page, "#ops", "layer1/Relu")
    page.locator("#roofline .point.selected").hover(force=True)
    assert tooltip(page) == "layer1/Relu\n774 µs at 66.4 GFLOP/s, 38.4 FLOPs for each byte"

    def height(selector):
        return page.locator(f"#roofline {selector}").first.evaluate("e => e.getBBox().y")

    # 66 GFLOP/s is just under the roof, and 13 GFLOP/s is well below that.
    assert height(".roof") - 12 < height(".point.selected") < height(".point") - 15


def test_the_details_have_the_source_line(look):
    page = look(DATA / "flops/attention.xplane.pb.gz")
    page.locator("#ops td .op").first.click()
    assert re.search(r"line\n.*\.py:[0-9]+\n", page.inner_text("#details"))
    assert "path" not in page.inner_text("#details")  # a profile has none


def test_the_critical_path(look):
    page, nodes = look(EXAMPLE), cw.analysis.path(EXAMPLE).nodes
    page.click("#path .more")
    assert op_names(page, "#path") == [node.name for node in nodes]
    click_op(page, "#ops", "Adam/update_logits/kernel/ApplyAdam")
    assert "not on the path\nslack\n2.02 ms" in page.inner_text("#details")


def test_a_live_row_has_its_shape(look):
    page = look(corpus("mlp_bfc.memory.log"))
    for name in ("gradients/layer1/MatMul_grad/MatMul_1", "Unknown (from Proto)"):
        click_op(page, "#memory", name)
        assert "live at peak\nfloat32[784,256]" in page.inner_text("#details")
    page.locator("#ops .op").first.click()
    assert "outputs\nfloat32[" in page.inner_text("#details")


@pytest.mark.parametrize("time", ["00:00:00.000000", None], ids=["equal times", "no times"])
def test_a_log_without_a_clock_has_its_levels_in_order(look, save, time):
    text = case("interleaved").read_text()
    pattern, new = (r"[0-9:]{8}\.[0-9]+", time) if time else (r"(?m)^.*\] ", "")
    page = look(save(re.sub(pattern, new, text).encode()))
    page.focus("#memory .chart")
    levels = []
    for key in ("Home", "ArrowRight", "ArrowRight"):
        press(page, key)
        levels.append(tooltip(page))
    changes = [level.partition(" after ")[2] for level in levels]
    assert changes == ["change 1", "change 2", "change 3: the peak"]
    assert levels[0].startswith("1000 B")
    assert page.locator("#memory .level").bounding_box()["width"] > 200
    assert "µs" not in page.text_content("#memory")


def test_one_step_of_a_profile_has_one_clock(look):
    page = look(TWO_CAUSES, "--step", 5)
    assert page.inner_text("h1") == "two_causes.xplane.pb.gz, step 5"
    assert "step 5" in texts_in_timeline(page)
    length, start = map(float, re.findall(r"([0-9.]+) ms", shown_range(page)))
    (peak,) = map(float, re.findall(r"at ([0-9.]+) ms", page.inner_text("#memory summary")))
    axis = re.findall(r"([0-9.]+) ms", " ".join(page.locator("#memory text").all_text_contents()))
    assert peak == pytest.approx(
        cw.analysis.memory(TWO_CAUSES, step=5).allocators[0].peak_at_us / 1000, abs=0.01
    )
    assert len(axis) > 1
    assert all(start <= time <= start + length for time in (peak, *map(float, axis)))


def test_comparison(look, tmp_path):
    for name, width in (("old", 2), ("new", 50)):
        nodes = [op("x", 0, 1, output=outputs(tensor(width))), op("y", 1, width, inputs="x")]
        (tmp_path / name).write_bytes(cw.encode(step({CPU: nodes})))
    page = look(tmp_path / "old", tmp_path / "new")
    assert page.locator("#comparison tbody tr").first.inner_text().split("\t")[2:] == [
        "+48 µs",
        "compute (y)",
    ]
    first_row = " ".join(rows(page, "#comparison")[0])
    for text in ("+48 µs", "slower", "inputs float32[2] → float32[50]"):
        assert text in first_row
    assert shown_range(page) == "51 µs from 0 µs"
    page.click("text=Before: old")
    assert shown_range(page) == "3 µs from 0 µs"


def test_a_compared_op_leads_to_its_recompiled_versions(look):
    page = look(
        *(DATA / f"causes/jax_{name}.xplane.pb.gz" for name in ("plain", "stall_and_recompile"))
    )
    page.check("#changes [type=checkbox]")
    page.locator("#comparison").get_by_role("button", name="ynn_fusion", exact=True).click()
    versions = [f"jit_update({id})/ynn_fusion" for id in (16, 22, 24)]
    assert page.locator("#details .op").all_inner_texts() == versions
    page.locator("#details .op").first.click()
    assert re.search(
        r"in 6 executions.*compared as\s+ynn_fusion", page.inner_text("#details"), re.S
    )


def test_names_stay_text(look, save):
    lanes = {
        name: [op(name, 0, 1, name, memory=[used((0, 4), allocator=name)])] for name in HOSTILE
    }
    path = save(step(lanes))
    page = look(path, path)
    assert {"</script><script>alert(1)</script>", "a\\nb", "\\u{1b}[2J", "\\u{202e}abc"} <= set(
        op_names(page)
    )
    for name in page.locator("#ops td .op").all():
        name.click()
    for tab in page.locator("#ops .tabs button:visible").all():
        tab.click()
    assert page.locator("img, script").count() == 2


def test_a_salvaged_trace_has_no_verdict(look):
    page = look(DATA / "sharing/cut.trace.json.gz", "--salvage")
    assert "unclear" in page.inner_text("main").lower()
    assert "dot.1" in op_names(page)
