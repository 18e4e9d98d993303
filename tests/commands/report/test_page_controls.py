"""Getting around the report in Chromium: by mouse, keyboard and touch, and on a narrow screen."""

import re

import pytest

from support.page import (
    ROW,
    SLOWEST,
    TWO_CAUSES,
    canvas_texts,
    click_op,
    has_focus,
    op_names,
    pixels,
    position_of,
    press,
    rows,
    settle,
    shown_range,
    texts_in_timeline,
    tooltip,
)
from support.reference import EXAMPLE, corpus
from support.traces import CPU, event, op, step


def test_zoom_and_pan(look):
    page = look(EXAMPLE)
    whole = pixels(page)
    page.click("text=Zoom in")
    assert (shown_range(page), pixels(page) != whole) == ("2.43 ms from 1.21 ms", True)
    page.locator("canvas").scroll_into_view_if_needed()
    box = page.locator("canvas").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + 10)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"], box["y"] + 10, steps=3)
    page.mouse.up()
    assert shown_range(page) == "2.43 ms from 0 µs"
    page.mouse.move(box["x"] + 300, box["y"] + 10)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -50)
    page.keyboard.up("Control")
    page.locator("#timeline output", has_text="1.47 ms from").wait_for()
    page.click("text=Show all")
    assert pixels(page) == whole
    page.check("#timeline input")
    assert pixels(page) != whole


def test_a_pinch_zooms_around_the_fingers(look):
    page = look(EXAMPLE, has_touch=True)
    page.locator("canvas").scroll_into_view_if_needed()
    box, devtools = page.locator("canvas").bounding_box(), page.context.new_cdp_session(page)
    middle = box["x"] + position_of(page, "layer2/Relu")["x"] + 100

    def pinch(*spreads):
        for index, spread in enumerate(spreads):
            fingers = [{"x": middle + side * spread, "y": box["y"] + 40} for side in (-1, 1)]
            kind = "touchMove" if index else "touchStart"
            devtools.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        devtools.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})

    pinch(50, 100, 150, 200)
    assert shown_range(page).startswith("1.21 ms from")
    page.hover("canvas", position={"x": middle - box["x"], "y": 4.5 * ROW})
    assert (tooltip(page).split("\n")[0], page.is_hidden("#details")) == ("layer2/Relu", True)
    pinch(200, 150, 100)
    assert shown_range(page).startswith("2.43 ms from")


def test_sort_and_search(look):
    page = look(EXAMPLE)
    assert (len(op_names(page)), op_names(page)[0]) == (15, SLOWEST)
    page.click("#ops th >> text=/^op$/")
    page.click("#ops .more")
    page.click("#ops .more")
    names = op_names(page)
    assert (len(names), names) == (
        69,
        sorted(names, key=lambda name: name.lower().replace("_", " ")),
    )
    page.fill("#ops input", "FUSED relu")
    assert (op_names(page), page.inner_text("#ops [role=status]")) == (
        ["layer1/Relu", "layer2/Relu"],
        "2 of 69 rows: 1.66 ms, 33.4%",
    )
    page.click("#ops th >> text=self time")
    assert op_names(page) == ["layer2/Relu", "layer1/Relu"]
    page.click("#ops th >> text=self time")
    assert op_names(page) == ["layer1/Relu", "layer2/Relu"]


def test_selecting_an_op_anywhere_shows_its_shapes_and_costs(look):
    page = look(EXAMPLE)
    for select in (
        lambda: page.click("canvas", position=position_of(page, SLOWEST)),
        lambda: click_op(page, "#memory", SLOWEST),
        lambda: page.click(f'#scopes [aria-label^="{SLOWEST}\\a"]'),
        lambda: click_op(page, "#roofline", SLOWEST),
        lambda: page.locator("#ops td .op").first.click(),
    ):
        select()
        details = page.inner_text("#details")
        assert all(text in details for text in (SLOWEST, "float32[256,256]", "1.29 ms", "1.51 ms"))
        assert op_names(page, "#ops .selected") == op_names(page, "#path .selected") == [SLOWEST]
        press(page, "Escape")
        settle(page)
        assert page.is_hidden("#details")


def test_the_timeline_goes_to_an_op_that_is_selected_in_a_table(look):
    page = look(EXAMPLE)
    page.press("canvas", "ArrowDown")
    press(page, *"+++++")
    assert SLOWEST not in texts_in_timeline(page)
    page.locator("#ops td .op").first.click()
    assert position_of(page, SLOWEST)["x"] > 100
    page.click("text=Show all")
    click_op(page, "#ops", "layer1/Relu")
    assert shown_range(page) == "4.86 ms from 0 µs"  # it is in view already
    page.click("#details >> text=Show in the timeline")
    assert (shown_range(page), has_focus(page, "canvas")) == ("3.87 ms from 0 µs", True)


def test_a_row_of_the_path_leads_to_that_execution(look, save):
    nodes = [op("a", 0, 100, inputs=""), op("b", 100, 5, inputs="a"), op("b", 900, 10, inputs="a")]
    page = look(save(step({CPU: nodes})))
    page.press("canvas", "ArrowDown")
    press(page, *"++++")
    (start,) = [row[1] for row in rows(page, "#path") if row[-1] == "b"]
    click_op(page, "#path", "b")
    length, first = map(float, re.findall(r"[0-9.]+", shown_range(page)))
    assert 0 < first < float(start.split()[0]) < first + length


def test_keyboard(look):
    page = look(EXAMPLE)

    def tab_to(selector):
        for _ in range(60):
            press(page, "Tab")
            if has_focus(page, selector):
                return
        pytest.fail(f"Tab does not reach {selector}")

    tab_to("canvas")
    press(page, "+", "+", "d")
    assert shown_range(page) == "1.21 ms from 2.07 ms"
    press(page, "ArrowDown", "ArrowDown", "ArrowRight")
    name = tooltip(page).split("\n")[0]
    assert page.text_content("#spoken").startswith(name)
    press(page, "Enter")
    assert page.inner_text("#details h2") == name
    press(page, "Escape")
    tab_to(".icicle button")
    assert tooltip(page).startswith(name)
    press(page, *["ArrowUp"] * 5, "ArrowDown")
    assert tooltip(page) == "gradients/\n2.30 ms, 46.5%"
    press(page, "Enter")
    assert page.locator(".icicle span").all_inner_texts()[:3] == ["all", "gradients", "layer2"]
    assert "Adam" not in page.locator(".icicle span").all_inner_texts()
    press(page, "ArrowDown", "ArrowDown", "ArrowDown", "Enter")
    assert page.inner_text("#details h2") == SLOWEST
    press(page, "Escape")
    tab_to("#memory .chart")
    press(page, "Home")
    assert tooltip(page) == "128.0 KiB from 246 µs"


@pytest.mark.parametrize(
    "opener",
    [
        "#ops td .op",
        "#path .op",
        "#memory .op",
        "#roofline .chart",
        f'[aria-label^="{SLOWEST}\\a"]',
    ],
)
def test_enter_goes_to_the_details_and_escape_comes_back(look, opener):
    page = look(EXAMPLE)
    element = page.locator(opener).first
    element.focus()
    press(page, "Home", "Enter")
    assert has_focus(page, "#details")
    press(page, "Tab")
    assert has_focus(page, "#details .close")
    press(page, "Shift+Tab", "Shift+Tab", "Escape")
    assert element.evaluate("element => element === document.activeElement")


def copy(name, start):
    return event(f"{name}::MemcpyDtoH", start, 151_170, "1073741824 bytes")


@pytest.mark.parametrize("way", ["mouse", "touch", "keyboard"])
def test_an_event_is_described_as_precisely_as_the_zoom(look, save, way):
    lanes = {
        "/device:GPU:0/stream:4": [event("first:MatMul", 0, 9), copy("x", 1_418_687)],
        "/device:GPU:3/stream:4": [copy("y", 1_423_567)],
    }
    page = look(save(step(lanes)), has_touch=True)

    def described(name):
        position = position_of(page, name)
        if way == "keyboard":
            page.focus("canvas")
            for _ in range(9):
                press(page, "ArrowDown", "ArrowRight")
                if tooltip(page).startswith(name):
                    break
        else:
            (page.tap if way == "touch" else page.hover)("canvas", position=position)
        return tooltip(page)

    start = "MemcpyDtoH · copy · 1.0 GiB\n/device:GPU:{} · stream:4\n151.17 ms, from {} s"
    assert described("x") == "x\n" + start.format(0, 1.419)
    assert described("y") == "y\n" + start.format(3, 1.424)
    page.click("canvas", position=position_of(page, "y"))
    press(page, *"+" * 8)
    assert tooltip(page).endswith("from 1.423567 s")


def test_one_tap_reads_a_step_and_a_second_shows_it(look):
    page = look(TWO_CAUSES, has_touch=True)
    page.tap("#why .chart", position={"x": 80, "y": 100})
    assert (tooltip(page)[:7], shown_range(page)) == ("step 0:", "293.11 ms from 0 µs")
    page.tap("#why .chart", position={"x": 80, "y": 100})
    assert shown_range(page).startswith("41.")


def test_double_click_zooms_where_the_details_open(look):
    page = look(EXAMPLE)
    width = page.locator("canvas").bounding_box()["width"]
    page.dblclick("canvas", position={"x": width * 0.87, "y": ROW * 4.5}, delay=30)
    assert shown_range(page).startswith("860 µs from")


def test_many_small_ops(look, save):
    page = look(save(step({f"/cpu:{n}": [op(f"n{n:03}", 0, 1)] for n in range(600)})))
    labels = page.locator(".icicle span")
    assert labels.all_inner_texts() == ["all", "(no scope)", "600 smaller"]
    page.click(".icicle >> text=600 smaller")
    assert op_names(page, "#scopes")[:2] == ["n000", "n001"]
    page.fill("#scopes input", "599")
    click_op(page, "#scopes", "n599")
    assert page.inner_text("#details h2") == "n599"

    page.evaluate("document.querySelector('.lanes').scrollTop = 4444")
    settle(page)
    page.press("canvas", "ArrowDown")
    page.press("canvas", "Enter")
    assert op_names(page, "#ops .selected") == [page.inner_text("#details h2")] == ["n189"]
    page.press("#details .close", "Enter")
    assert has_focus(page, "canvas")
    page.locator("#ops td .op").first.click()
    assert "/cpu:0" in texts_in_timeline(page)


def test_light_and_dark(look):
    page = look(EXAMPLE)

    def colours():
        return pixels(page), page.evaluate("getComputedStyle(document.body).backgroundColor")

    light = colours()
    page.emulate_media(color_scheme="dark")
    settle(page)
    assert all(now != before for now, before in zip(colours(), light))
    page.click("#theme")
    assert colours() == light


@pytest.mark.parametrize("width", [400, 1280])
def test_a_comparison_always_says_which_side_is_shown(look, width):
    page = look(TWO_CAUSES, EXAMPLE, width=width)
    page.locator("#memory").scroll_into_view_if_needed()
    page.locator("#memory .op").first.click()
    assert page.inner_text("#details .side") == "After: mlp.runmeta.pb"
    is_on_top = """button => {
        const { x, y } = button.getBoundingClientRect();
        return scrollY > 1000 && document.elementFromPoint(x + 9, y + 9) === button;
    }"""
    pressed = page.locator("#sides [aria-pressed=true]")
    assert (pressed.inner_text(), pressed.evaluate(is_on_top)) == ("After: mlp.runmeta.pb", True)


@pytest.mark.parametrize(
    "names",
    [["lstm.runmeta.pb"], ["tf2_gpu_multiworker.xplane.pb"], ["mlp.runmeta.pb", "logdir"]],
    ids=lambda names: names[-1],
)
def test_a_narrow_screen(look, names):
    page = look(*map(corpus, names), width=400)
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    is_name_beside_figure = """rows => rows.filter(row => row.offsetParent).map(row => {
        const [figure, name] = [".main", ".wide"].map(cell => row.querySelector(cell).getBoundingClientRect());
        return figure.top === name.top && figure.right <= name.left && name.right <= 400;
    })"""  # noqa: E501
    assert set(page.eval_on_selector_all("tbody tr", is_name_beside_figure)) == {True}
    for _ in range(4):
        axis = [text for text, _, y in canvas_texts(page) if y < ROW]
        assert len(axis) >= 2
        page.press("canvas", "+")


def test_a_frame_draws_by_the_pixel_and_not_by_the_event(look, save):
    nodes = [op(f"s{n % 7}/n{n % 999}", 3 * n, 5) for n in range(100_000)]
    page = look(save(step({CPU: nodes})))
    page.evaluate(
        """() => {
            const { prototype } = CanvasRenderingContext2D, { fillRect } = prototype;
            window.boxes = 0;
            prototype.fillRect = function (...box) { window.boxes++; fillRect.apply(this, box); };
        }"""
    )
    page.click("text=Show all")
    settle(page)
    assert 1000 < page.evaluate("boxes") < 6000
