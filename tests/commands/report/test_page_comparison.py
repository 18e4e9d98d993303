"""A comparison in the report, in Chromium. It must agree with `diff`."""

import pytest

import costwire as cw
from support.page import op_names, rows
from support.reference import DATA, recording

BASE, MORE_WORK = (DATA / f"gate/{name}.xplane.pb.gz" for name in ("run2", "more_work"))


def test_the_change_in_work_and_in_plans(look):
    page = look(BASE, MORE_WORK)
    flops = rows(page, "#work")[0]  # a loop of 20 rounds got 26
    assert (flops[:3], flops[3][:22]) == (
        ["672 MFLOP", "874 MFLOP", "+30.0%"],
        "FLOPs" + "ynn_fusion +201 M",
    )
    assert rows(page, "#peaks") == [["6.0 MiB", "7.5 MiB", "+1.5 MiB", "bigger", "jit_step"]]
    assert page.locator("#gate").count() == 0


@pytest.mark.parametrize(
    ("files", "option", "gate", "status"),
    [
        ((BASE, MORE_WORK), "fail_work_above", "failed", 1),
        ((MORE_WORK, BASE), "fail_memory_above", "passed", 0),
        ((DATA / "gate/base.xplane.pb",) * 2, "fail_memory_above", "undecided", 2),
    ],
)
def test_the_gate_and_its_reasons(look, files, option, gate, status):
    page = look(*files, f"--{option.replace('_', '-')}=2%", status=status)
    reasons = cw.analysis.diff(*files, **{option: "2%"}).reasons
    assert page.inner_text("#gate .verdict") == f"Gate: {gate}"
    assert page.locator("#gate li").all_inner_texts() == list(reasons) != []


def test_only_the_ops_that_changed_are_listed_at_first(look, run):
    files = recording("keras_input"), recording("keras_input_fixed")
    page, table = look(*files), run("diff", *files, "--by", "op")[1].partition("by op: ")[2]
    counts, _, _, *lines = table.splitlines()
    names = [line.split()[-1] for line in lines if "->" not in line]
    assert op_names(page, "#changes") == names[:10]
    assert page.inner_text("#changes .faint") == f"{counts}."
    page.check("#changes [type=checkbox]")
    assert op_names(page, "#changes") == [row.name for row in cw.analysis.diff(*files).ops[:10]]
