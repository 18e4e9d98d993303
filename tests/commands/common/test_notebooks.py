"""Results in data frames and notebooks."""

import pickle
from html.parser import HTMLParser

import pytest

import costwire as cw
from costwire import analysis
from costwire.protos import OpInfo, OpPerformance, OpPerformanceList
from support.reference import EXAMPLE, installed
from support.traces import CPU, HOSTILE, op, step

# Only after the hundredth row is there a type, or a fraction of a microsecond.
LATE = OpPerformanceList(
    op_performance=[
        *(OpPerformance(node=f"n{n}", compute_cost=2000) for n in range(150)),
        OpPerformance(node="last", compute_cost=1500, op=OpInfo(op="Mul")),
    ]
)


def results():
    functions = (analysis.summary, analysis.ops, analysis.memory, analysis.path, analysis.costs)
    return [*(function(EXAMPLE) for function in functions), analysis.diff(EXAMPLE, LATE)]


@pytest.mark.parametrize("package", ["pandas", "polars"])
def test_data_frames_take_rows(package):
    installed(package)
    frame_of = __import__(package).DataFrame
    for result in results():
        rows = result.rows()
        assert (list(frame_of(rows).columns), len(frame_of(rows))) == (
            list(rows[0]._fields),
            len(rows),
        )
    frame = frame_of(analysis.ops(LATE).rows())
    assert (frame["total_us"][150], frame["type"][150], frame["count"].sum()) == (1.5, "Mul", 151)


def test_other_tables():
    result = analysis.memory(EXAMPLE)
    (row,) = result.rows("allocators")
    assert (row.name, row.peak_bytes, hasattr(row, "live")) == ("mklcpu", 934916, False)
    assert pickle.loads(pickle.dumps(row))._asdict() == row._asdict()
    with pytest.raises(cw.Error, match=r"there are allocators, allocators.live, .* growth"):
        result.rows("notes")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)

    def handle_data(self, data):
        self.texts.append(data)


def test_results_show_as_tables():
    for result in results():
        assert set(result.rows()[0]._fields[:2]) <= set(Page(result._repr_html_()).texts)
    assert "ops, the first 20 of 69" in Page(analysis.ops(EXAMPLE)._repr_html_()).texts
    assert {"peak_bytes", "934916"} <= set(Page(analysis.memory(EXAMPLE)._repr_html_()).texts)
    assert {"wall", "verdict"} <= set(Page(analysis.diff(EXAMPLE, EXAMPLE)._repr_html_()).texts)


def test_names_stay_text():
    page = Page(analysis.ops(step({CPU: [op(name, 0, 1) for name in HOSTILE]}))._repr_html_())
    assert set(page.tags) == {"div", "p", "b", "table", "thead", "tbody", "tr", "th", "td"}
    assert {"</script><script>alert(1)</script>", "a\\nb", "\\x1b[2J"} <= set(page.texts)


def test_nested_tables():
    result = analysis.memory(EXAMPLE)
    (allocator,) = result.allocators
    live = result.rows("allocators.live")
    assert live[0]._fields == ("allocator", "op", "dtype", "shape", "count", "bytes")
    assert [(row.allocator, row.bytes) for row in live] == [
        ("mklcpu", row.bytes) for row in allocator.live
    ]
    assert result.rows("live") == live == pickle.loads(pickle.dumps(live))
    assert result.rows("allocators.never_freed") == []
    summary = analysis.summary(EXAMPLE)
    assert [row.name for row in summary.rows("path.longest")] == [
        node.name for node in summary.path.longest
    ]
    assert analysis.summary(step({CPU: [op("a", 0, 1)]})).rows("path.longest") == []
