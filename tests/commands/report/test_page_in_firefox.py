"""The report opens and works in Firefox too."""

import pytest

from support.page import SLOWEST, TWO_CAUSES
from support.reference import DATA, EXAMPLE, installed, program


@pytest.fixture(scope="module")
def firefox():
    installed("selenium")
    from selenium.webdriver import Firefox, FirefoxOptions, FirefoxService

    options = FirefoxOptions()
    options.binary_location = program("firefox-esr", "firefox")
    options.add_argument("-headless")
    with Firefox(options, FirefoxService(program("geckodriver"))) as driver:
        driver.set_window_size(1280, 900)
        yield driver


class Page:
    """A report that is open in Firefox. It keeps the errors of its script."""

    def __init__(self, driver, path):
        self.driver, self.evaluate = driver, driver.execute_script
        driver.get(path.as_uri())
        self.evaluate("window.faults = []; window.onerror = fault => faults.push(fault)")

    def find(self, selector):
        self.driver.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )
        return self.driver.find_element("css selector", selector)

    def click(self, selector):
        self.evaluate("arguments[0].scrollIntoView({ block: 'center' })", self.find(selector))
        self.find(selector).click()

    def top_of(self, selector):
        return self.evaluate("return arguments[0].getBoundingClientRect().y", self.find(selector))


@pytest.fixture
def look(firefox, run, tmp_path):
    def open_report(*files):
        assert run("report", *files, "-o", tmp_path / "report.html")[0] == 0
        return Page(firefox, tmp_path / "report.html")

    yield open_report
    assert firefox.execute_script("return faults") == []


def test_zooming_selecting_and_switching_sides(firefox, look):
    from selenium.webdriver import Keys

    page = look(TWO_CAUSES, EXAMPLE)
    find, click = page.find, page.click
    assert find(".verdict").text == "compute-bound: 4.86 ms in 1 step"
    picture = "return document.querySelector('canvas').toDataURL()"
    assert find("#timeline output").text == "4.86 ms from 0 µs"
    whole = firefox.execute_script(picture)
    find("canvas").send_keys("+")
    assert find("#timeline output").text == "2.43 ms from 1.21 ms"
    assert firefox.execute_script(picture) != whole

    find("#ops td .op").send_keys(Keys.ENTER)
    assert find("#details:focus h2").text == SLOWEST
    assert find("#roofline .point.selected").rect["width"] > 10
    firefox.switch_to.active_element.send_keys(Keys.ESCAPE)
    assert find("#ops .op:focus").text == SLOWEST
    click("#ops .tabs button:nth-of-type(2)")
    assert find("#ops td .op").text == "_MklMatMul"
    click(".icicle .scope")
    assert find(".icicle :focus").text == "gradients\n 46.5%"

    click("#sides button")
    click(".finding button")
    assert find("#timeline .chosen").text.startswith("input 36.3%: Map (")


def test_from_a_finding_to_the_timeline_or_the_calls_and_back(firefox, look):
    from selenium.webdriver import Keys

    page = look(DATA / "causes/jax_stall_and_recompile.xplane.pb.gz")
    to_timeline, to_calls = (f".finding:nth-of-type(2) button:nth-of-type({n})" for n in (1, 2))
    page.click(to_timeline)
    assert page.find("#timeline .chosen").text == "compile 39.5%: update (2 events) ✕"
    assert page.top_of(to_timeline) < 0 < page.top_of("canvas:focus") < 400
    page.find("canvas").send_keys(Keys.ARROW_RIGHT, Keys.ARROW_RIGHT)
    lines = page.find("#tooltip").text.split("\n")
    assert (lines[0], lines[-1]) == ("compiling again: update", "2 of 2")
    firefox.back()
    assert 0 < page.top_of(f"{to_timeline}:focus") < 700

    page.click(to_calls)
    assert page.find("#calls .selected:focus").text.startswith("update [compiled]")
    firefox.back()
    assert 0 < page.top_of(f"{to_calls}:focus") < 700
