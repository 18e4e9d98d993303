"""The report's figures can be found, and each says what it is a figure of. In Chromium."""

import re

import pytest

import costwire as cw
from support.page import click_op, op_names, position_of, press, rows, shown, tooltip
from support.reference import DATA, EXAMPLE, corpus, found, id_of, recording, shared
from support.traces import CPU, op, step

FOUR_DEVICES = DATA / "op_times/data_parallel.xplane.pb.gz"


def words_of(page, selector):
    return " ".join(page.inner_text(selector).split())


def walk_right(page, count):
    """The tooltip after each press of the key, as lines."""
    return [press(page, "ArrowRight") or tooltip(page).split("\n") for _ in range(count)]


@pytest.mark.parametrize("path", ["mlp_bfc.memory.log", EXAMPLE], ids=id_of)
def test_the_dot_of_the_peak_reads_the_peak_and_the_arrows_start_there(look, path):
    page = look(found(path))
    peak = re.search(r"peak (\S+ \S+)", page.inner_text("#memory summary"))[1]
    page.locator("#memory .chart").first.focus()
    press(page, "ArrowLeft")
    at_peak = tooltip(page)
    assert re.fullmatch(f"{peak} .*: the peak", at_peak)
    press(page, "ArrowLeft")
    assert tooltip(page) != at_peak
    page.locator("#memory .peak").first.hover(force=True)
    assert tooltip(page) == at_peak


def test_a_finding_on_several_functions_shows_them(look):
    path = shared("faults/recorded/keras_tf_validation.xplane.pb.gz")
    (finding,) = (f for f in cw.analysis.why(path).findings if f.subject == "several functions")
    assert finding.several == ("TFE_DeleteTensorHandle", "convert_to_tensor", "tf.constant")
    page = look(path)
    page.click(".finding:has-text('several functions') >> text=in the timeline")
    count = int(re.search(r"\((\d+) events", page.inner_text("#timeline .chosen"))[1])
    names = {lines[0].partition(": ")[2] for lines in walk_right(page, count)}
    events = cw.analysis.events(path, finding=finding).events
    assert names == set(finding.several) == {event.name for event in events}


def test_right_goes_through_all_events_of_a_finding_whatever_their_rows(look):
    page = look(recording("jax_recompile"))
    page.click(".finding:has-text('compile') >> text=in the timeline")
    seen = walk_right(page, 5)
    assert [lines[-1] for lines in seen] == [f"{n} of 5" for n in range(1, 6)]
    assert [lines[0] for lines in seen] == ["compiling: update", *["compiling again: update"] * 4]
    assert len({lines[-2] for lines in seen}) == 5


def test_every_table_of_ops_can_be_searched_for_a_type(look):
    path = corpus("resnet50.runmeta.pb")
    page = look(path)
    op_type = page.locator("#roofline .legend li").first.inner_text()
    page.fill("#roofline input", op_type)
    assert page.inner_text("#roofline [role=status]").startswith("53 of ")
    types = {row.name: row.type for row in cw.analysis.ops(path).ops}
    for section in ("#ops", "#path", "#memory"):
        page.locator(f"{section} input").first.fill(op_type)
        assert types[op_names(page, section)[0]] == op_type


def test_numbers_in_a_text_sort_as_numbers(look, save):
    page = look(corpus("tpu_inference_2.xplane.pb"))
    page.click("#growth th >> text=step")
    page.click("#growth .more")
    assert list(dict.fromkeys(row[0] for row in rows(page, "#growth")))[:4] == ["0", "1", "2", "3"]
    page = look(save(step({CPU: [op(f"layer_{n}", 20 * n, n) for n in (1, 2, 10)]})))
    page.click("#ops th >> text=/^op$/")
    assert op_names(page) == ["layer_1", "layer_2", "layer_10"]


@pytest.mark.parametrize(("by", "depth"), [("layer", 4), ("scope", 7)])
def test_a_grouping_has_every_depth(look, by, depth):
    path = corpus("tf2_gpu_multiworker.xplane.pb")
    page = look(path)
    page.click(f"#ops .tabs >> text={by}")
    page.select_option("#ops [aria-label^=Levels]", label=f"{depth} levels")
    groups = cw.analysis.ops(path, by=by, depth=depth).ops[:15]
    assert [(row[0], row[-1]) for row in rows(page, "#ops")] == [
        (shown(group.total_us), group.name) for group in groups
    ]


def test_the_panel_has_the_execution_that_was_clicked(look):
    page = look(corpus("runmeta_4gpu_p2p.json"))
    page.click("canvas", position=position_of(page, "edge_16"))
    assert "start 542 µs duration 173.63 ms size 1.0 GiB" in words_of(page, "#details")


def test_figures_of_several_devices_say_whether_they_are_sums(look):
    page = look(FOUR_DEVICES)
    click_op(page, "#collectives", "all-reduce.4")
    details = words_of(page, "#details")
    assert "1.32 s in 16 executions, summed over 4 devices" in details
    assert "one device 331.25 ms of self time, as the mean" in details
    for text in (details, words_of(page, ".finding:has-text('all-reduce.4')")):
        assert re.search(r"331.25 ms of all-reduce.4 .*the mean of 4 devices", text)
    for section in ("#ops", "#scopes", "#roofline"):
        assert "summed over 4 devices" in page.inner_text(f"{section} .remark")
    assert not re.search("summed over .* devices|the mean of", look(EXAMPLE).inner_text("main"))


def test_selecting_an_op_keeps_the_ranking_and_regrouping_clears_the_search(look):
    page = look(corpus("tf2_gpu_multiworker.xplane.pb"))
    names = op_names(page)
    click_op(page, "#collectives", "allreduce/CollectiveReduce")
    assert op_names(page) == names
    page.fill("#ops input", names[0])
    page.click("#ops .tabs >> text=type")
    assert (page.input_value("#ops input"), len(op_names(page))) == ("", 7)


@pytest.mark.parametrize(
    ("path", "command"),
    [("mlp_bfc.memory.log", "memory"), (DATA / "why/train_then_eval.xplane.pb.gz", "why")],
    ids=id_of,
)
def test_a_note_stands_once_in_the_section_that_it_explains(look, path, command):
    page, notes = look(found(path)), getattr(cw.analysis, command)(found(path)).notes
    assert len(notes) > 1
    for note in (note.split(". ")[0] for note in notes):
        assert note in page.inner_text(f"#{command}")
        assert page.inner_text("main").count(note) == 1
