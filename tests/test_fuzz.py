"""The fuzz targets hold for their seeds, and for each input that once found a fault."""

from random import Random

import pytest
from fuzz_inputs import seeds, with_a_field_changed
from fuzz_targets import TARGETS, check


@pytest.mark.parametrize("target", TARGETS)
def test_seeds_under_several_options(target):
    inputs, random = seeds(target, count=3), Random(0)
    assert len(inputs) > 3
    for data in inputs:
        check(target, data)
        check(target, random.randbytes(1) + data[1:])
        check(target, data[: random.randrange(len(data))])


def test_changed_traces():
    random = Random(0)
    for data in seeds("analyses", count=3):
        changed = {with_a_field_changed(data, random) for _ in range(10)}
        assert len(changed) > 1
        for trace in sorted(changed):
            check("analyses", trace)
