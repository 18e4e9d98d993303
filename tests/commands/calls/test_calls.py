"""`calls` against a plain walk over a profile's raw events, and its table."""

import csv
import json
import pickle
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.analysis import calls, why
from support.profiles import host, plane, profile, span
from support.reference import DATA, EXAMPLE, call_fault, id_of, shared
from support.traces import noted

STALL = DATA / "causes/jax_stall_and_recompile.xplane.pb.gz"


def work(start, duration):
    return span("m:MatMul", start, duration)


def chains(thread):
    """Each frame by the names of its callers and its own."""
    found, names = {}, []
    for frame in thread.frames:
        names[frame.depth :] = [frame.name]
        found[tuple(names)] = frame
    return found


def figures(frame):
    return frame.calls, frame.total_us, frame.self_us, frame.idle_us


def test_the_tree_has_functions_marks_annotations_and_compiled_calls():
    events = [span("$a.py:1 main", 0, 2000)]
    for n in range(2):
        at = 1000 * n
        events += [span("train", at + 1, 998, step_num=n), span("load", at + 10, 300)]
        events += [span("$a.py:5 tiny", at + 20 + k, 0.5) for k in range(3)]
        events += [span("PjitFunction(step)", at + 400, 100)] * 2
    (thread,) = calls(profile(host(*events, pool=[work(450, 500), work(1450, 500)]))).threads
    assert {chain: figures(frame) for chain, frame in chains(thread).items()} == {
        ("main",): (1, 2000, 4, 1000),
        ("main", "train"): (2, 1996, 1196, 996),
        ("main", "train", "load"): (2, 600, 597, 600),
        ("main", "train", "load", "tiny"): (6, 3, 3, 3),
        ("main", "train", "step"): (2, 200, 200, 100),
    }
    assert [(frame.kind, frame.source_line) for frame in thread.frames] == [
        *(("function", "a.py:1"), ("step", None), ("annotation", None)),
        *(("function", "a.py:5"), ("compiled", None)),
    ]


TREES = st.recursive(
    st.just([]),
    lambda inner: st.lists(
        st.tuples(st.sampled_from("fgh"), st.integers(1, 200), inner), max_size=3
    ),
    max_leaves=12,
)


@given(TREES, st.randoms(use_true_random=False))
def test_counts_and_times_are_exact_in_any_order(tree, random):
    events, expected = [], {}

    def lay_out(callees, time, chain):
        for name, own_time, inner in callees:
            start, time = time, lay_out(inner, time + own_time, (*chain, name)) + 1
            events.append(span(f"$a.py:1 {name}", start, time - start))
            count, total = expected.get((*chain, name), (0, 0))
            expected[(*chain, name)] = count + 1, total + time - start
        return time

    end = lay_out([("f", 1, tree)], 0, ())
    random.shuffle(events)
    (thread,) = calls(profile(host(*events, pool=[work(0, end)]))).threads
    assert {chain: figures(frame)[:2] for chain, frame in chains(thread).items()} == expected
    assert sum(frame.self_us for frame in thread.frames) == end


@pytest.mark.parametrize("name", ["lock", "gil", "prefill_decode", "diffusion_eager"])
def test_a_users_function_has_all_its_recorded_calls(name):
    recorded = Counter(
        plane.event_metadata[event.metadata_id].name
        for plane in cw.load(call_fault(name)).message.planes
        for line in plane.lines
        for event in line.events
    )
    shown, rows = Counter(), calls(call_fault(name)).rows()
    for frame in rows:
        shown[f"${frame.source_line} {frame.name}"] += frame.calls
    users = {f"${frame.source_line} {frame.name}" for frame in rows if frame.kind == "function"}
    assert users
    assert {name: shown[name] for name in users} == {name: recorded[name] for name in users}


def test_idle_time_is_what_why_does_not_call_compute():
    result, causes = calls(STALL), why(STALL)
    assert result.recording_us == causes.recording_us
    assert result.idle_us == pytest.approx(causes.recording_us - causes.recording_breakdown.compute)


@pytest.mark.parametrize("path", sorted(DATA.glob("causes/*.gz")), ids=id_of)
def test_the_recording_is_that_of_why(path):
    assert calls(path).recording_us == why(path).recording_us


def test_one_step():
    (loader,) = (frame for frame in calls(STALL, step=4).rows() if frame.name == "load_batch")
    assert (loader.calls, loader.total_us) == (1, pytest.approx(50_000, rel=0.02))


def test_idle_time_is_unknown_without_the_device(run, save):
    launches = [span("cuLaunchKernel", 10 * n, 5, correlation_id=n) for n in range(1, 4)]
    space = profile(host(span("$a.py:1 main", 0, 100), *launches), plane("/device:GPU:0", {}))
    result = calls(space)
    assert (result.idle_us, {frame.idle_us for frame in result.rows()}) == (None, {None})
    assert "idle  calls" not in run("calls", save(cw.encode(space)))[1]


def test_threads_are_named_by_what_they_run():
    names = [thread.name for thread in calls(call_fault("keras_jax_fit")).threads]
    assert (names[0], len(set(names))) == ("python (the loop)", 7)
    assert [t.name for t in calls(call_fault("lock")).threads][1] == "thread (flusher)"
    ranks = {thread.name for thread in calls(shared("faults/calls/two_ranks")).threads}
    assert ranks == {"rank_0: python (the loop)", "rank_1: python (the loop)"}


def test_several_recordings_add_up():
    first, second = (profile(host(span("$a.py:1 f", 0, n), work(0, n))) for n in (100, 200))
    (frame,) = calls([first, second]).rows()
    assert figures(frame) == (2, 300, 300, 0)


def test_without_python_frames_it_says_how_to_record_them():
    result = calls(DATA / "causes/tf_annotated_stall.xplane.pb.gz")
    assert "augment" in [frame.name for frame in result.rows()]
    assert noted(result, "python_tracer_level=1")
    assert not noted(calls(STALL), "python_tracer_level=1")


def test_step_stats_have_no_calls(run):
    status, _, err = run("calls", EXAMPLE)
    assert (status, "profile" in err) == (2, True)


@pytest.mark.parametrize("path", sorted(DATA.glob("why/*")), ids=id_of)
def test_the_table_fits_one_screen(run, path):
    status, out, _ = run("calls", path)
    assert (status, len(out.splitlines()) <= 40) == (0, True)


def test_the_table_folds_libraries_and_small_branches(run, save):
    library = ["tree_util.py:1 tree_map", "hidden.py:2 middle", "hidden.py:3 leaf"]
    events = [span("$a.py:1 main", 0, 9000), span("$a.py:9 rare", 8000, 10), work(8500, 500)]
    events += [span(f"${name}", 10 + n, 7000 - 2 * n) for n, name in enumerate(library)]
    path = save(cw.encode(profile(host(*events))))
    folded, whole = run("calls", path)[1], run("calls", path, "--all")[1]
    assert "tree_map (tree_util.py:1) ... leaf\n" in folded
    assert [(name in folded, name in whole) for name in ("middle", "rare")] == [(False, True)] * 2


def test_json_csv_and_pickles_have_every_frame(run):
    result = calls(STALL)
    (thread,) = json.loads(run("calls", STALL, "--format=json")[1])["threads"]
    assert thread["frames"] == list(map(vars, result.threads[0].frames))
    rows = csv.DictReader(run("calls", STALL, "--format=csv")[1].splitlines())
    assert [row["name"].lstrip("'") for row in rows] == [row["name"] for row in thread["frames"]]
    assert pickle.loads(pickle.dumps(result)) == result


def test_a_very_deep_tree(run, save):
    events = [span(f"$a.py:{n} f\x1b", n, 20_000 - 2 * n) for n in range(5000)]
    path = save(cw.encode(profile(host(*events, work(19_000, 1000)))))
    assert calls(path).rows()[-1].depth == 4999
    for command in ("calls", "why"):
        status, out, _ = run(command, path)
        assert (status, "\x1b" in out, len(out) < 5000) == (0, False, True)
