"""`diff --format markdown`, as a Markdown parser reads it."""

import html
import re

import pytest

import costwire as cw
from costwire._notes import printable
from support.reference import DATA, installed
from support.traces import CPU, op, step

NAMES = [
    *("a|b", r"a\|b", "`x`", "*x* _y_ __z__", "<img src=x onerror=alert(1)>", "&lt;", "~~x~~"),
    *("[x](https://example.com)", "![x](y)", "www.example.com", "@team #12", "$x$", "a\nb", "a\\"),
]


def rendered(text):
    installed("markdown_it")
    from markdown_it import MarkdownIt

    return MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(run, tmp_path, name):
    for side, time in (("old", 10), ("new", 90)):
        (tmp_path / side).write_bytes(cw.encode(step({CPU: [op(name, 0, time)]})))
    options = ["--format", "markdown", "--fail-above", "5%", "--kind", "cpu"]
    status, out, _ = run("diff", tmp_path / "old", tmp_path / "new", *options)
    assert (status, out.partition("\n")[0]) == (1, "### costwire diff: failed")
    assert not re.search(r"@\w|#[0-9]|://|www\.", out.replace("&#124;", ""))
    page = rendered(out)
    tags = {"h3", "ul", "li", "p", "table", "thead", "tbody", "tr", "th", "td"}
    assert set(re.findall(r"<(\w+)", page)) <= tags
    texts = [html.unescape(text).replace("\u2060", "") for text in re.split("<[^>]*>", page)]
    assert printable(name) in texts
    assert any(f"is above 5%: {printable(name)} +80 us" in text for text in texts)


def test_it_names_no_file(run, tmp_path):
    (tmp_path / "zq.pb").write_bytes((DATA / "gate/base.xplane.pb").read_bytes())
    (tmp_path / "zq.env").write_text("KEY=1")
    status, out, _ = run("diff", tmp_path, tmp_path, "--format=markdown", "-v", "--fail-above=1%")
    assert (status, "### costwire diff: passed" in out, "Skipped 1 file" in out) == (0, True, True)
    assert not re.search(f"zq|{tmp_path.name}", out)
