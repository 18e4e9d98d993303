"""Reading the report, and driving it in a Playwright page."""

import json
import re

from costwire.analysis._common.units import format_time
from support.reference import ROOT

SLOWEST = "gradients/layer2/MatMul_grad/MatMul"  # in the example
TWO_CAUSES = ROOT / "examples/two_causes.xplane.pb.gz"
ROW = 22  # pixels, for the timeline's axis and for each of its rows


def data_of(html):
    (data,) = re.findall(r'type="application/json">(.*?)</script>', html)
    return json.loads(data)


def shown(time):
    """A time as the page writes it."""
    return format_time(time).replace("us", "µs")


def notes_of(html):
    data = data_of(html)
    sections = [data["comparison"], *(part for own in data["recordings"] for part in own.values())]
    for timelines in filter(None, (own["timelines"] for own in data["recordings"])):
        sections += timelines["traces"]
    return [note for section in sections if isinstance(section, dict) for note in section["notes"]]


def settle(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def shown_range(page):
    settle(page)
    return page.inner_text("#timeline output")


def pixels(page):
    settle(page)
    return page.evaluate("document.querySelector('canvas').toDataURL()")


def op_names(page, section="#ops"):
    return page.locator(f"{section} td .op").all_inner_texts()


def click_op(page, section, name):
    page.locator(f"{section} td .op").nth(op_names(page, section).index(name)).click()


def rows(page, section):
    """The cells of each row in a section's last table."""
    table = page.locator(f"{section} tbody").last
    return table.evaluate("body => [...body.rows].map(r => [...r.cells].map(c => c.textContent))")


def heights_of(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(shape => shape.getBBox().height)")


def press(page, *keys):
    for key in keys:
        page.keyboard.press(key)


def tooltip(page):
    settle(page)
    return page.inner_text("#tooltip") if page.is_visible("#tooltip") else None


def has_focus(page, selector):
    return page.evaluate("selector => document.activeElement.matches(selector)", selector)


def canvas_texts(page):
    """Draw the timeline again, and return each text on it with its position: (text, x, y)."""
    page.evaluate(
        """() => {
            const { prototype } = CanvasRenderingContext2D;
            const fillText = (window.fillText ??= prototype.fillText);
            window.texts = [];
            prototype.fillText = function (...text) {
                texts.push(text);
                fillText.apply(this, text);
            };
            document.querySelector(".lanes").dispatchEvent(new Event("scroll"));
        }"""
    )
    settle(page)
    return page.evaluate("texts")


def texts_in_timeline(page):
    return {text for text, _, _ in canvas_texts(page)}


def position_of(page, text):
    """Where the timeline has the first text that starts like this."""
    return next({"x": x, "y": y} for own, x, y in canvas_texts(page) if own.startswith(text))
