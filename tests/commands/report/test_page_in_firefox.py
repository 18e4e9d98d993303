"""The report opens and works in Firefox too."""

import pytest

from support.page import SLOWEST, TWO_CAUSES
from support.reference import EXAMPLE, installed, program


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


def test_firefox(firefox, run, tmp_path):
    from selenium.webdriver import Keys

    def find(selector):
        firefox.execute_async_script(
            "requestAnimationFrame(() => requestAnimationFrame(arguments[0]))"
        )
        return firefox.find_element("css selector", selector)

    def click(selector):
        firefox.execute_script("arguments[0].scrollIntoView({ block: 'center' })", find(selector))
        find(selector).click()

    assert run("report", TWO_CAUSES, EXAMPLE, "-o", tmp_path / "report.html")[0] == 0
    firefox.get((tmp_path / "report.html").as_uri())
    firefox.execute_script("window.faults = []; window.onerror = fault => faults.push(fault)")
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
    assert firefox.execute_script("return faults") == []
