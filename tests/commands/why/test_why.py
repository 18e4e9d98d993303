"""The rules of `why`, on constructed traces. Times are in microseconds."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.analysis import ops, why
from support.odd_traces import busy_profiles, profiles, runs
from support.profiles import host, plane, profile, span
from support.strategies import examples
from support.traces import CPU, HOSTILE, cost_graph, cost_node, event, op, step, used

STEP = span("train", 0, 10_000, step_num=1, _r=1)


def kernel(name, start, duration):
    return span(name, start, duration, kernel_details="regs:1")


def copy(start, duration, name="MemcpyH2D"):
    return span(name, start, duration, memcpy_details="size:8")


def gpu(*events, number=0, side=()):
    return plane(f"/device:GPU:{number}", {"Stream #1": events, "Stream #2": side})


def times(result):
    return {cause: time for cause, time in vars(result.breakdown).items() if time}


def finding(result, cause):
    (found,) = (row for row in result.findings if row.cause == cause)
    return found


@examples(300)
@given(runs() | profiles() | busy_profiles())
@pytest.mark.slow
def test_the_breakdown_adds_up_to_the_wall_time(trace):
    result = why(trace)
    assert result.wall_us == (ops(trace).wall_us if result.steps else 0)
    assert sum(vars(result.breakdown).values()) == pytest.approx(result.wall_us, abs=1e-6)
    whole = sum(vars(result.recording_breakdown).values())
    assert result.wall_us <= result.recording_us == pytest.approx(whole, abs=1e-6)
    assert sum(phase.wall_us for phase in result.phases) <= whole + 1e-3
    for row in result.by_step:
        _, wall, *parts = vars(row).values()
        assert min(parts) >= 0
        assert sum(parts) == pytest.approx(wall, abs=1e-6)
    shares = [row.share for row in result.findings]
    assert shares == sorted(shares, reverse=True)
    assert sum(shares) <= 1 + 1e-9


def test_work_behind_compute_costs_nothing():
    side = [copy(1000, 3000), kernel("ncclAllReduce", 5000, 4000)]
    waiting = span("next:IteratorGetNext", 100, 9000)
    result = why(profile(host(STEP, waiting), gpu(kernel("gemm", 0, 10_000), side=side)))
    assert (result.verdict, times(result)) == ("compute-bound", {"compute": 10_000})
    assert [row.cause for row in result.findings] == ["compute"]


def test_only_what_does_not_overlap_counts():
    side = [copy(0, 3000), kernel("ncclAllReduce", 5000, 5000)]
    result = why(profile(host(STEP), gpu(kernel("gemm", 2000, 5000), side=side)))
    assert times(result) == {"compute": 5000, "transfer": 2000, "collective": 3000}
    assert result.verdict == "partly collective-bound"
    assert [row.subject for row in result.findings] == ["gemm", "ncclAllReduce", "MemcpyH2D"]


def test_the_mean_is_of_the_accelerators_that_work():
    devices = [gpu(kernel("gemm", 0, time), number=n) for n, time in enumerate((9000, 5000, 10))]
    assert times(why(profile(host(STEP), *devices))) == {"compute": 7000, "host": 3000}


def work_then_reduce(compute, number=0):
    reduce = kernel("ncclAllReduce", compute, 10_000 - compute)
    return gpu(kernel("gemm", 0, compute), reduce, number=number)


def test_the_device_that_the_others_wait_for():
    devices = map(work_then_reduce, (3000, 9000, 3000), range(3))
    evidence = finding(why(profile(host(STEP), *devices)), "collective").evidence
    assert "wait for /device:GPU:1, which spends 4.00 ms more than the mean on compute" in evidence


def test_no_device_is_blamed_if_all_wait_alike():
    devices = map(work_then_reduce, (5000, 5200), range(2))
    assert "wait for" not in finding(why(profile(host(STEP), *devices)), "collective").evidence


def test_the_host_that_the_others_wait_for(tmp_path):
    late = gpu(kernel("gemm", 6000, 3000), kernel("ncclAllReduce", 9000, 1000))
    hosts = {
        "a": profile(host(STEP), work_then_reduce(3000)),
        "b": profile(host(STEP, span("next:IteratorGetNext", 0, 6000)), late),
    }
    for name, content in hosts.items():
        (tmp_path / f"{name}.xplane.pb").write_bytes(cw.encode(content))
    result = why(tmp_path)
    assert times(result) == {"compute": 3000, "input": 3000, "collective": 4000}
    assert "wait for b/device:GPU:0" in result.findings[0].evidence
    assert result.findings[0].evidence.endswith("on input.")


def test_kernels_too_short_for_their_launches():
    launches = [span("cuLaunchKernel", 10 * n, 8, correlation_id=n + 1) for n in range(1000)]
    kernels = [
        span("add", 10 * n + 8, 2, kernel_details="regs:1", correlation_id=n + 1)
        for n in range(1000)
    ]
    result = why(profile(host(STEP, *launches), gpu(*kernels)))
    assert times(result) == {"compute": 2000, "dispatch": 8000}
    first = result.findings[0]
    assert (first.subject, first.count) == ("add", 1000)
    assert first.evidence.startswith(
        "1,000 kernels, such as add, ran for 2 us on average, with 8 us lost"
    )


def test_ops_of_an_input_stage_are_no_compute():
    producer = [span("Iterator::Root::Prefetch::Map", 0, 8000), span("x:Cast", 1000, 6000)]
    main = [STEP, span("next:IteratorGetNext", 0, 8000), span("x:Cast", 8000, 2000)]
    result = why(profile(host(*main, producer=producer)))
    assert times(result) == {"compute": 2000, "input": 8000}
    assert finding(result, "compute").count == 1


def test_the_stage_is_chosen_over_all_steps_and_not_by_the_slowest_call():
    main, producer = [], []
    for number in range(10):
        start, stage = 10_000 * number, "Map" if number else "Shuffle"
        wait = 3000 if number else 9000
        main += [
            span("train", start, 10_000, step_num=number, _r=1),
            span("next:IteratorGetNext", start, wait),
            span("m:MatMul", start + wait, 10_000 - wait),
        ]
        producer.append(span(f"Iterator::Root::Prefetch::{stage}", start, wait))
    assert finding(why(profile(host(*main, producer=producer))), "input").subject == "Map"


@pytest.mark.parametrize(("wait", "verdict"), [(999, "compute"), (1000, "partly input")])
def test_a_finding_takes_a_tenth_of_the_time(wait, verdict):
    events = span("next:IteratorGetNext", 0, wait), span("m:MatMul", wait, 10_000 - wait)
    assert why(profile(host(STEP, *events))).verdict == f"{verdict}-bound"


def test_step_stats():
    lanes = {
        CPU: [op("next", 0, 600, "IteratorGetNext")],
        "/device:GPU:0/stream:1": [event("in:MEMCPYHtoD", 600, 100), event("m:MatMul", 700, 300)],
    }
    assert times(why(step(lanes))) == {"input": 600, "transfer": 100, "compute": 300}


@pytest.mark.parametrize(
    ("megabytes", "is_leak"),
    [
        ((1, 2, 3, 4), True),
        ((1, 2, 3), False),
        ((1, 2, 2, 3, 4), False),
        ((1, 9, 9.1, 9.2, 9.2), False),
        ((1, 1.01, 1.02, 1.03), False),
    ],
)
def test_a_leak_grows_in_every_step(megabytes, is_leak):
    levels = ([used((0, 1), in_use=round(size * 2**20))] for size in megabytes)
    result = why([step({CPU: [op("a", 0, 10, memory=level)]}) for level in levels])
    assert [row.cause for row in result.findings] == ["compute", *["leak"] * is_leak]


def test_a_cost_graph_is_refused_with_what_to_record():
    with pytest.raises(cw.Error, match="FULL_TRACE"):
        why(cost_graph(cost_node("a", 1, cost=5)))


@given(name=st.sampled_from(HOSTILE), command=st.sampled_from(["why", "summary"]))
def test_names_stay_text(run, save, name, command):
    events = span(name, 0, 8000), span("m:MatMul", 8000, 2000)
    trace = profile(host(STEP, *events))
    assert why(trace).findings[0].subject == name.replace("$data ", "data.")
    status, out, _ = run(command, save(trace))
    assert status == 0
    assert all(line.isprintable() for line in out.split("\n"))
