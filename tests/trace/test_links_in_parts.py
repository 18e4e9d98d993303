"""Following links a part at a time gives the same steps as following all at once."""

from costwire import analysis
from costwire._trace.xspace.passes import program_runs
from support.reference import DATA


def test_parts_change_no_step(monkeypatch):
    file = DATA / "cases/tpu_two_modules.xplane.pb"
    whole, sizes, follow = analysis.why(file), [], program_runs.Links._follow

    def follow_and_count(links, part, steps):
        sizes.append(len(part))
        follow(links, part, steps)

    monkeypatch.setattr(program_runs, "_FEWEST_IN_A_PART", 1)
    monkeypatch.setattr(program_runs, "_PRODUCERS_FOR_EACH", 10**9)
    monkeypatch.setattr(program_runs.Links, "_follow", follow_and_count)
    assert analysis.why(file) == whole
    assert len(sizes) > 3
    assert set(sizes) == {1}
