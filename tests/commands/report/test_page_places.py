"""The report keeps the reader's place, and goes on from what was chosen. In Chromium."""

import pytest

from support.page import (
    ROW,
    SLOWEST,
    TWO_CAUSES,
    has_focus,
    position_of,
    press,
    settle,
    texts_in_timeline,
    tooltip,
)
from support.reference import DATA, EXAMPLE, corpus

STALLING = DATA / "causes/jax_stall_and_recompile.xplane.pb.gz"
IS_UNCOVERED = """element => {
    const { x, y, height } = element.getBoundingClientRect();
    return element.contains(document.elementFromPoint(x + 4, y + Math.min(height / 2, 8)));
}"""


def top_of(element):
    settle(element.page)
    return element.bounding_box()["y"]


def scroll_to(element, y):
    element.evaluate("(element, y) => scrollBy(0, element.getBoundingClientRect().y - y)", y)
    return top_of(element)


def show_step(page, number):
    page.focus("#why .chart")
    press(page, "Home", *["ArrowRight"] * number, "Enter")


def test_a_step_shows_its_ops_after_a_finding_hid_them(look):
    page = look(STALLING)
    show_step(page, 1)
    texts = texts_in_timeline(page)
    assert any("fusion" in text or "dot" in text for text in texts)
    page.click(".finding:has-text('compile') button")
    show_step(page, 1)
    assert (texts_in_timeline(page), page.is_hidden("#timeline .chosen")) == (texts, True)


def choose_finding(page):
    page.click(".finding:has-text('compile') button")
    return "compiling again: update"


def choose_step(page):
    show_step(page, 6)
    return "step 6"


def choose_event(page):
    page.click("canvas", position=position_of(page, "step 7"))
    return "step 7"


@pytest.mark.parametrize("choose", [choose_finding, choose_step, choose_event])
def test_zooming_keeps_what_was_chosen_in_view(look, choose):
    page = look(STALLING)
    chosen = choose(page)
    for _ in range(5):
        page.click("text=Zoom in")
    assert chosen in texts_in_timeline(page)
    press(page, "+")
    assert tooltip(page).startswith(chosen)


def test_the_arrows_start_from_what_was_chosen(look):
    page = look(STALLING)
    choose_step(page)
    press(page, "ArrowLeft")
    assert tooltip(page).startswith("step 5\n")
    choose_finding(page)
    seen = set()
    for _ in range(2):
        press(page, "ArrowRight")
        seen.add(tooltip(page))
    assert [text.partition("\n")[0] for text in seen] == ["compiling again: update"] * 2
    page.click("text=Show all")
    choose_event(page)
    press(page, "ArrowLeft")
    assert tooltip(page).startswith("step 6\n")


def test_the_arrows_of_a_chart_start_from_the_selected_op(look):
    page = look(EXAMPLE)
    page.locator("#roofline td .op").nth(3).click()
    name = page.inner_text("#details h2")
    page.focus("#roofline .chart")
    press(page, "ArrowRight")
    assert tooltip(page).startswith(f"{name}\n")
    press(page, "ArrowRight")
    assert not tooltip(page).startswith(f"{name}\n")
    assert name != SLOWEST


@pytest.mark.parametrize("width", [400, 1024, 1280])
def test_a_clicked_row_stays_where_it_is(look, width):
    page = look(corpus("tf2_gpu_multiworker.xplane.pb"), width=width)
    for section in ("#ops", "#roofline", "#memory"):
        name = page.locator(f"{section} td .op").nth(3)
        before = scroll_to(name, 250)
        name.click()
        assert top_of(name) == pytest.approx(before, abs=2)
        page.click("#details .close")
        assert top_of(name) == pytest.approx(before, abs=2)


def test_the_panel_of_a_phone_does_not_cover_the_row(look):
    page = look(EXAMPLE, width=400, has_touch=True)
    name = page.locator("#ops td .op").nth(3)
    scroll_to(name, 650)
    name.tap()
    settle(page)
    assert (page.is_visible("#details"), name.evaluate(IS_UNCOVERED)) == (True, True)


@pytest.mark.parametrize("width", [400, 1280])
def test_going_from_before_to_after_keeps_the_place(look, width):
    page = look(TWO_CAUSES, EXAMPLE, width=width)
    before = scroll_to(page.locator("#ops"), 120)
    page.evaluate("document.querySelector('#sides button').focus()")
    for keys in (["Enter"], ["Tab"], ["Enter"], ["Shift+Tab"]):
        press(page, *keys)
        assert has_focus(page, "#sides button")
        assert top_of(page.locator("#ops")) == pytest.approx(before, abs=2)


def test_nothing_clips_the_focus_ring_on_a_narrow_screen(look):
    page = look(corpus("tf2_gpu_multiworker.xplane.pb"), width=400)
    clippers = """buttons => buttons.filter(button => button.offsetParent).flatMap(button => {
        button.focus();
        const { outlineWidth, outlineOffset } = getComputedStyle(button);
        const reach = parseFloat(outlineWidth) + parseFloat(outlineOffset);
        const own = button.getBoundingClientRect(), found = [];
        for (let box = button.parentElement; box !== document.body; box = box.parentElement) {
            const { left, top, right, bottom } = box.getBoundingClientRect();
            const room = Math.min(own.left - left, own.top - top, right - own.right, bottom - own.bottom);
            if (getComputedStyle(box).overflow !== "visible" && room < reach) found.push(button.textContent);
        }
        return [parseFloat(outlineWidth) > 0 ? found : "no ring"];
    })"""  # noqa: E501
    press(page, "Tab")
    found = page.eval_on_selector_all("table button", clippers)
    assert len(found) > 50
    assert [own for own in found if own] == []


@pytest.mark.parametrize("y", [150, 380, 600])
@pytest.mark.parametrize("target", ["#roofline .point", "canvas"])
def test_a_tooltip_leaves_the_panel_of_a_phone_free(look, target, y):
    page = look(EXAMPLE, width=400, has_touch=True)
    element = page.locator(target).first
    offset = {"x": 290, "y": 4.5 * ROW} if target == "canvas" else {"x": 8, "y": 8}
    scroll_to(element, y - offset["y"])
    element.tap(position=offset, force=True)
    settle(page)
    assert page.locator("#details .close").evaluate(IS_UNCOVERED)
    box = tooltip(page) and page.locator("#tooltip").bounding_box()
    assert not box or box["y"] + box["height"] <= page.locator("#details").bounding_box()["y"]


@pytest.mark.parametrize(
    "opener",
    [".finding:has-text('compute') >> text=in the timeline", "#slow .op >> nth=1"],
    ids=["finding", "step"],
)
def test_back_returns_from_the_timeline(look, opener):
    page = look(STALLING, width=400)
    element = page.locator(opener)
    before = scroll_to(element, 300)
    element.click()
    assert top_of(element) < 0
    page.go_back()
    assert top_of(element) == pytest.approx(before, abs=2)
    assert element.evaluate("element => element === document.activeElement")


def test_back_returns_from_the_timeline_to_a_row(look):
    page = look(EXAMPLE)
    name = page.locator("#memory td .op").first
    before = scroll_to(name, 400)
    name.click()
    page.click("#details >> text=Show in the timeline")
    assert top_of(name) > 720
    page.go_back()
    assert top_of(name) == pytest.approx(before, abs=2)
