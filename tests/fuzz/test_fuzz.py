"""The fuzz targets hold for their seeds, and for each input that once found a fault."""

from random import Random

import pytest

import costwire as cw
from fuzz.inputs import seeds, with_a_field_changed
from fuzz.targets import TARGETS, check, check_seeds_are_answered


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.slow
def test_seeds_under_several_options(target):
    inputs, random = seeds(target, count=3), Random(0)
    assert len(inputs) > 3
    for data in inputs:
        check(target, data)
        check(target, random.randbytes(1) + data[1:])
        check(target, data[: random.randrange(len(data))])


def test_every_analysis_answers_some_seed(monkeypatch):
    inputs = seeds("analyses", count=3)
    check_seeds_are_answered(inputs)

    def refuse(*_, **__):
        raise cw.Error("refused")

    monkeypatch.setattr(cw.analysis, "ops", refuse)
    with pytest.raises(AssertionError, match=r"\['ops'\] refused every"):
        check_seeds_are_answered(inputs)


def test_the_chrome_seeds_are_answered():
    assert all(check("chrome", seed).ops for seed in seeds("chrome", count=3))


def test_the_program_seeds_are_answered():
    for seed in seeds("program", count=3):
        assert check("program", seed) == {"memory", "costs", "summary", "diff"}


@pytest.mark.parametrize("target", ["instructions", "configs"])
def test_the_seeds_with_text_have_costs(target):
    assert all(check(target, seed).ops for seed in seeds(target, count=3))


def test_the_dump_seeds_give_the_devices_size():
    for seed in seeds("dump", count=3):
        assert {plan.capacity_bytes for plan in check("dump", seed).programs} == {2000}


def test_the_seeds_of_plain_events_are_stepped_over():
    assert all(check("events", seed) for seed in seeds("events", count=3)[-2:])


@pytest.mark.parametrize("target", ["analyses", "program"])
@pytest.mark.slow
def test_changed_traces(target):
    random = Random(0)
    for data in seeds(target, count=3):
        changed = {with_a_field_changed(data, random, target) for _ in range(10)}
        assert len(changed) > 1
        for trace in sorted(changed):
            check(target, trace)
