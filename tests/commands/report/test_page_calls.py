"""The report's trees of calls, in Chromium."""

import re

import pytest

import costwire as cw
from support.page import has_focus, op_names, press, settle, shown, tooltip
from support.profiles import frames, host, profile, span
from support.reference import DATA
from support.traces import HOSTILE

LOADER = DATA / "why/bg_loader.xplane.pb.gz"


def labels(page, selector="button"):
    """The first line of each block's description."""
    settle(page)
    return page.eval_on_selector_all(
        f"#calls .icicle {selector}", "all => all.map(block => block.ariaLabel.split('\\n')[0])"
    )


def block(page, name):
    return page.locator(f"#calls .icicle button[aria-label^='{name}']").first


def test_each_thread_has_a_tree_with_the_figures_of_the_command(look):
    page, result = look(LOADER), cw.analysis.calls(LOADER)
    assert page.locator("#calls summary b").all_inner_texts() == [t.name for t in result.threads]
    assert "381.91 ms waiting for another thread" in page.inner_text("#calls summary")
    (frame,) = (frame for frame in result.threads[1].frames if frame.name == "load_batch")
    block(page, "load_batch").hover()
    assert tooltip(page).split("\n") == [
        "load_batch (more.py:33)",
        f"{shown(frame.total_us)} in 11 calls",
        f"{shown(frame.self_us)} is its own, and the devices were idle for {shown(frame.idle_us)}",
    ]
    widths = [block(page, name).bounding_box()["width"] for name in ("time.sleep", "load_batch")]
    assert widths[0] / widths[1] == pytest.approx(360.76 / 401.74, abs=0.005)


def test_the_frames_of_libraries_unfold(look):
    page = look(LOADER)
    assert "get (queue.py:154) ... acquire" in labels(page)
    page.check("#calls [type=checkbox]")
    assert {"get (queue.py:154)", "acquire"} <= set(labels(page))


def test_a_finding_leads_to_its_frames_on_another_thread_and_back(look):
    page = look(LOADER)
    page.click("text=Show in the calls")
    assert labels(page, ".selected") == labels(page, ":focus") == ["load_batch (more.py:33)"]
    assert 0 < block(page, "load_batch").bounding_box()["y"] < 720
    assert page.inner_text("#calls .chosen") == "input 94.9%: load_batch ✕"
    page.check("#calls [type=checkbox]")
    assert labels(page, ".selected") == ["load_batch (more.py:33)"]
    page.go_back()
    settle(page)
    assert has_focus(page, ".finding button")
    page.click("#calls .chosen")
    assert labels(page, ".selected") == []


def test_a_phase_leads_to_its_frames_even_if_they_are_narrow(look):
    page = look(DATA / "why/train_then_eval.xplane.pb.gz")
    page.locator("#phases td .op").nth(op_names(page, "#phases").index("eval_step")).click()
    assert labels(page, ".selected") == ["eval_step [compiled]"]
    assert block(page, "eval_step").bounding_box()["width"] > 100
    assert "2.58 ms in 40 calls" in page.inner_text("#calls .caption")


def test_the_keyboard_opens_a_frame_and_goes_back(look):
    page = look(LOADER)
    block(page, "python").focus()
    press(page, "ArrowDown", "ArrowDown", "ArrowRight", "Enter")
    assert labels(page, ":focus") == ["block_until_ready"]
    assert "get (queue.py:154) ... acquire" not in labels(page)
    press(page, "ArrowUp", "Enter")
    assert "get (queue.py:154) ... acquire" in labels(page)


def test_a_deep_recursion_opens_level_by_level(look, save):
    names = [f"a.py:{n} level{n}" for n in range(3000)]
    page = look(save(profile(host(*frames(0, 100_000, *names), span("m:MatMul", 100_000, 10)))))
    assert labels(page)[-1] == "level23 (a.py:23)"
    block(page, "level23").click()
    assert (labels(page)[0][:4], labels(page)[-1]) == ("main", "level47 (a.py:47)")


def test_names_of_frames_and_threads_stay_text(look, save):
    events = [span(f"$a.py:1 {name}", 1000 * n, 1000) for n, name in enumerate(HOSTILE)]
    page = look(save(profile(host(span("m:MatMul", 0, 99_000), **{"<img src=x>\x1b": events}))))
    assert "</script><script>alert(1)</script> (a.py:1)" in labels(page)
    assert not re.search("[\x1b\u202e]", page.text_content("#calls") + "".join(labels(page)))
    assert page.locator("img, script").count() == 2
