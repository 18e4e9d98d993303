"""An op has one time and one count in every command, and runs on the right device."""

from collections import Counter

import pytest

import costwire as cw
from costwire.analysis import events
from support.analysed import costs, ops, summary, why
from support.page import data_of
from support.profiles import host, plane, profile, span
from support.reference import DATA, ROOT, SHARED, shared

OWN = [
    *ROOT.glob("examples/*.pb*"),
    *DATA.glob("*.runmeta.pb.gz"),
    *(
        path
        for kind in ("causes", "flops", "gpu", "op_times")
        for path in DATA.glob(f"{kind}/*pb*")
    ),
    *DATA.glob("cases/*.xplane.pb"),
    DATA / "op_times/two_processes",
    DATA / "op_times/hosts_marked",
]
OTHERS = [
    path
    for pattern in ("*.xplane.pb*", "*.runmeta.pb*", "*.stepstats.pb*", "*.trace.json.gz")
    for folder in ("corpus", "profiles")
    for path in (SHARED / folder).rglob(pattern)
]


def own(name):
    (path,) = (DATA / "op_times").glob(f"{name}*")
    return path


def by_name(rows):
    """The counts and the times. An op can have a row for each device."""
    counts, times = Counter(), Counter()
    for row in rows:
        counts[row.name] += row.count
        times[row.name] += row.total_us or 0
    return counts, times


def check_that_the_commands_agree(path, run):
    ranking = ops(path)
    counts, times = by_name(ranking.ops)
    total, times = sum(times.values()), pytest.approx(dict(times), abs=1e-3)
    assert counts

    cost_rows = costs(path).ops
    assert by_name(row for row in cost_rows if row.count) == (counts, times)
    assert summary(path).ops == ranking.ops[:5]

    self_times, rows = Counter(), Counter()
    for event in (event for kind in ranking.ranked for event in events(path, kind=kind).events):
        self_times[event.name] += event.self_us
        rows[event.name] += 1
    assert self_times == times
    if ranking.ranked != ("kernel",):  # one execution can start several kernels
        assert rows == counts

    (page,) = data_of(run("report", path, "-o-")[1])["recordings"]
    shown = [row[2:4] for row in page["rankings"][0]["rows"]]
    assert shown == [[row.count, row.total_us] for row in ranking.ops]
    if page["roofline"]:
        has_rates = any(row.flops_per_second or row.bytes_per_second for row in cost_rows)
        listed = sum(row[2] or 0 for row in page["roofline"]["rows"])
        assert listed == pytest.approx(total if has_rates else 0)


@pytest.mark.parametrize("path", sorted(OWN), ids=lambda path: path.name)
@pytest.mark.slow
def test_the_commands_agree_on_our_recordings(path, run):
    check_that_the_commands_agree(path, run)


@pytest.mark.parametrize("path", sorted(OTHERS) or [None], ids=lambda path: path and path.name)
def test_the_commands_agree_on_the_reference_data(path, run):
    shared("profiles")
    check_that_the_commands_agree(path, run)


def test_an_op_lasts_until_the_thread_pool_has_done_its_work():
    result = ops(own("conv_gradient"))
    assert result.ops[0].type == "convolution"
    assert result.ops[0].total_us / result.wall_us == pytest.approx(0.96, abs=0.02)
    assert result.devices[0].busy_share > 0.95
    assert why(own("conv_gradient")).breakdown.compute / result.wall_us > 0.95


def asynchronous(*pool, has_links=True):
    """`dot` hands its work to the pool at 100 us."""
    link = {"_p": 1} if has_links else {}
    return profile(host(span("dot", 100, 5, hlo_op="dot", **link), pool=pool))


def task(start, duration):
    ends = {"StartRegion": start, "StopRegion": start + duration}
    return [span(f"ThreadpoolListener::{name}", time, 0) for name, time in ends.items()]


@pytest.mark.parametrize("has_links", [True, False])
def test_an_op_does_not_last_through_the_ops_that_waited_for_it(has_links):
    link = {"_c": 1} if has_links else {}
    following, end = span("tanh", 400, 50, hlo_op="tanh"), span("end: dot", 451, 1, **link)
    result = ops(asynchronous(*task(300, 160), following, end, has_links=has_links))
    assert by_name(result.ops)[1] == {"dot": 300, "tanh": 50}


def test_an_op_does_not_end_at_an_event_of_an_earlier_task():
    earlier = [*task(150, 30), span("other", 160, 10, hlo_op="other")]
    result = ops(asynchronous(*earlier, *task(300, 200), span("end: dot", 490, 1, _c=1)))
    assert by_name(result.ops)[1] == {"dot": 390, "other": 10}


def test_an_end_that_is_recorded_after_a_long_op():
    """Here `end: dot.7` comes 111 ms after its start, but the op that reads it starts after 2."""
    (row,) = events(own("data_parallel"), step=0, device="CPU:0", name=r"dot\.7$").events
    assert 1_900 < row.duration_us < 2_000


def test_a_loop_has_only_its_self_time():
    result = costs(own("scan_costs"), by="type")
    (loop,) = (row for row in result.ops if row.name == "while")
    assert loop.total_us < 0.05 * sum(row.total_us for row in result.ops)


def test_a_sort_counts_once():
    assert costs(own("sorts")).per_step.flops == pytest.approx(5.3e6, rel=0.02)


def test_containers_do_not_repeat_the_work_of_their_bodies():
    assert costs(own("tpu_containers")).per_step.flops == 450e9


def test_jax_cpu_devices_are_separate():
    names = [device.name for device in ops(own("straggler")).devices]
    assert names == [f"/host:CPU:{number}" for number in range(4)]
    first = why(own("straggler")).findings[0]
    assert (first.cause, "psum" in first.subject) == ("collective", True)
    assert "/host:CPU:2" in first.evidence


def test_processes_on_one_host_are_one_run():
    result = why(own("two_processes"))
    assert (result.steps, result.wall_us) == (8, pytest.approx(880_000, rel=0.01))
    (late,) = (row for row in result.findings if row.cause == "host")
    assert (late.subject, late.count) == ("load_batch", 8)


def test_hosts_share_one_clock():
    starts = {}
    for row in events(own("hosts_marked"), step=3).events:
        starts.setdefault(row.device, row.start_us)
    assert len(starts) == 2
    assert len(set(starts.values())) == 1
    result = why(own("hosts_unmarked"))
    assert result.breakdown.host / result.wall_us < 0.01


@pytest.mark.parametrize(("second_start_ns", "steps"), [(50_000, 2), (10**9, 4)])
def test_profiles_of_one_host_are_joined_only_if_they_overlap(tmp_path, second_start_ns, steps):
    for name, start_ns in (("a", 0), ("b", second_start_ns)):
        marks = [span("train", 100 * n, 100, step_num=n) for n in range(2)]
        work = [span("a:Mul", 100 * n, 90) for n in range(2)]
        date = plane("Task Environment", {}, profile_start_time=17 * 10**17 + start_ns)
        message = profile(host(*marks, *work), date, hostnames=["vm"])
        (tmp_path / f"{name}.xplane.pb").write_bytes(cw.encode(message))
    result = ops(tmp_path)
    assert (result.steps, result.ops[0].count, len(result.devices)) == (steps, 4, 4 // steps)


@pytest.mark.parametrize("name", ["tpu_sparsecore", "sc_gather_after"])
def test_a_sparse_core_is_part_of_its_tpu(name):
    assert [device.name for device in ops(own(name)).devices] == ["/device:TPU:0"]
    result = why(own(name))
    assert (result.verdict, result.breakdown.host) == ("compute-bound", 0)


def test_a_stream_runs_one_kernel_at_a_time():
    result = ops(own("gpu_overrunning_kernel"))
    assert 0.99 * result.wall_us < result.time_us.kernel <= result.wall_us


def test_memsets_count():
    result = ops(own("gpu_dropped_memset"), name="memset")
    assert sum(row.total_us for row in result.ops) > 0


def test_a_wait_for_input_in_step_stats_is_not_work():
    assert ops(own("input_wait")).devices[0].busy_share == pytest.approx(0.1, abs=0.01)
    assert ops(own("input_wait"), kind="wait").ops[0].type == "IteratorGetNext"


def test_an_annotation_with_a_colon_is_no_op_of_jax():
    call, work = span("PjitFunction(f)", 5, 60), span("dot", 10, 50, hlo_op="dot")
    assert by_name(ops(profile(host(span("epoch:Train", 0, 100), call, work))).ops)[0] == {"dot": 1}
