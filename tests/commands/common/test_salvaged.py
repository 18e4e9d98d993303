"""A salvaged trace gives the same answer as the whole, or says that it cannot."""

import gzip
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis
from costwire.readers._provenance import Provenance, StepWindow, with_provenance
from costwire.testing import messages
from support.odd_traces import busy_profiles
from support.reference import DATA, EXAMPLE
from support.traces import noted

SHARING = DATA / "sharing"
WHOLE = json.loads(gzip.decompress((SHARING / "one_cat.trace.json.gz").read_bytes()))["traceEvents"]


def salvaged(data):
    return cw.load(data, salvage=True)


def chrome(events, share=1):
    text = json.dumps({"traceEvents": events}).encode()
    return text[: round(len(text) * share)]


def test_an_event_with_a_category_does_not_make_a_trace_foreign():
    assert sum("cat" in event for event in WHOLE) == 1
    assert analysis.why(chrome(WHOLE)).verdict == "compute-bound"


def test_a_trace_that_lost_whole_threads_has_no_verdict(run):
    path = SHARING / "cut.trace.json.gz"
    loss, _, verdict, *_ = run("why", path, "--salvage")[1].splitlines()
    assert (loss[:35], verdict) == (
        "note: Part of the recording is lost",
        "unclear: no step can be judged",
    )
    summary = analysis.summary(salvaged(path))
    assert (summary.verdict, summary.findings, summary.devices) == ("unclear", (), ())
    assert noted(summary, "lower bounds")


@pytest.mark.parametrize("share", [0.4, 0.6, 0.8, 0.99])
@pytest.mark.parametrize("is_by_time", [False, True])
def test_the_steps_that_are_judged_are_as_in_the_whole(share, is_by_time):
    events = sorted(WHOLE, key=lambda event: event.get("ts", -1)) if is_by_time else WHOLE
    whole, part = analysis.why(chrome(events)), analysis.why(salvaged(chrome(events, share)))
    assert part.by_step == whole.by_step[: part.steps]
    assert part.verdict == (whole.verdict if part.steps else "unclear")
    if is_by_time and share > 0.9:
        assert part.steps > 0


def test_the_loss_is_known_after_converting(run, save, tmp_path):
    cuts = [(SHARING / "cut.trace.json.gz").read_bytes(), EXAMPLE.read_bytes()[:9000]]
    for number, (data, options) in enumerate((c, o) for c in cuts for o in ([], ["--redact"])):
        out = tmp_path / str(number)
        assert run("convert", save(data), "--salvage", "--to=binary", "-o", out, *options)[0] == 0
        assert analysis.why(out).verdict == "unclear"


def test_a_record_says_whether_it_is_whole():
    data = EXAMPLE.read_bytes()
    assert [salvaged(own).records[0].is_whole for own in (data, data[:9000])] == [True, False]


def test_salvage_is_advised_only_where_it_works(run, save):
    cuts = [gzip.decompress((SHARING / "cut.xplane.pb.gz").read_bytes())]
    for data in (gzip.decompress((DATA / "jax_cpu.xplane.pb.gz").read_bytes()), chrome(WHOLE)):
        cuts += [data[: len(data) * tenths // 10] for tenths in (1, 5, 9)] + [data[:-20]]
    advised = []
    for data in cuts:
        status, _, err = run("why", save(data))
        assert status == 2
        advised.append("--salvage" in err)
        assert not advised[-1] or run("why", save(data), "--salvage")[0] == 0
    assert (advised[0], any(advised)) == (False, True)


@given(busy_profiles(), messages(Provenance), st.integers(0, 10**8))
def test_any_marks_give_sound_times(space, marks, end):
    steps = [cw.replace(own, windows=[*own.windows, StepWindow(end_ps=end)]) for own in marks.steps]
    result = analysis.why(with_provenance(space, cw.replace(marks, steps=steps)))
    assert min(vars(result.breakdown).values()) >= 0
