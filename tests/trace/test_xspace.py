"""Profiles: real ones, then one small profile for each rule."""

import pytest

import costwire as cw
from costwire.analysis import diff, path
from costwire.protos import XEvent, XLine
from support.analysed import memory, ops
from support.profiles import US, Ref, host, plane, profile, span
from support.reference import DATA, corpus, expected
from support.traces import EPOCH, noted


def times(result):
    return {row.name: row.total_us for row in result.ops}


def labelled(rows):
    return [[f"{row.name}:{row.type}", row.total_us] for row in rows]


def test_real_cpu_profile():
    answers, result = expected("vm.xplane.pb"), ops(corpus("vm.xplane.pb"))
    assert labelled(result.ops[:3]) == answers["top3_us"]
    assert result.time_us.cpu == answers["op_total_us"]
    assert (result.steps, round(result.wall_us / 20, 1)) == (20, answers["step_wall_us"])
    assert ops(cw.load(corpus("vm.xplane.pb"))) == result


def test_real_gpu_profile():
    name = "tf2_gpu_multiworker.xplane.pb"
    answers, result, copies = expected(name), ops(corpus(name)), ops(corpus(name), kind="copy")
    assert [[copies.ops[0].name, copies.ops[0].total_us], *labelled(result.ops[:2])] == answers[
        "top3_us"
    ]
    assert result.time_us.kernel + result.time_us.copy == pytest.approx(
        answers["stream_total_us"], abs=1e-6
    )
    assert result.wall_us == answers["step_wall_us"]


def test_real_tpu_profile():
    name = "tpu_inference_2.xplane.pb"
    assert [[row.name, row.total_us] for row in ops(corpus(name)).ops[:3]] == expected(name)[
        "top3_us"
    ]


@pytest.mark.parametrize("name", ["vm", "tf2_gpu_multiworker", "tpu_inference_2"])
def test_real_peaks(name):
    peaks = {row.name: row.peak_bytes for row in memory(corpus(f"{name}.xplane.pb")).allocators}
    assert peaks == expected(f"{name}.xplane.pb")["peak_bytes"]


def test_real_jax_profile():
    result = ops(DATA / "jax_cpu.xplane.pb.gz")
    rows = {row.name: row for row in result.ops}
    assert (result.steps, rows["wrapped_sine"].count, rows["while.5"].count) == (5, 15, 5)
    assert rows["while.5"].total_us < rows["wrapped_sine"].total_us / 10  # which runs inside it
    assert result.time_us.cpu <= result.wall_us


def test_host_ops_get_self_time_within_their_line():
    main = [
        span("b:Mul", 10, 20.5),
        span("ExecutorState::Process", 0, 200),
        span("a:While#id=1#", 0, 100),
    ]
    result = ops(profile(host(*main, other=[span("c:Add", 20, 5), span("$x.py:12 f", 0, 50)])))
    assert labelled(result.ops) == [["a:While", 79.5], ["b:Mul", 20.5], ["c:Add", 5]]
    assert (result.steps, result.wall_us) == (1, 100)
    assert noted(result, "marks no steps")


def test_eager_calls_count_unless_their_kernel_does():
    events = [
        span("EagerLocalExecute: MatMul", 0, 10),
        span("EagerLocalExecute: Mul", 20, 10),
        span("Mul:Mul", 22, 3),
        span("EagerLocalExecute: __inference_f_1", 40, 10),
        span("Iterator::Root::Map", 60, 4),
    ]
    result = ops(profile(host(*events)))
    assert times(result) == {"MatMul": 10, "Mul": 3, "Iterator::Root::Map": 4}
    assert noted(result, "eager call includes dispatch")


@pytest.mark.parametrize(
    ("stats", "row"),
    [
        ({"tf_op": Ref("a/b:Mul")}, ("a/b", "Mul")),
        ({"level_0": "a/b:Mul#shape=()#"}, ("a/b", "Mul")),
        ({"hlo_op": Ref("fusion.3")}, ("fusion.3", "fusion")),
        ({"hlo_op": "fusion.3", "tf_op": "XlaModule:"}, ("fusion.3", "fusion")),
        ({"hlo_op": "fusion.3", "tf_op": "cluster_0/xla_run:_XlaRun"}, ("fusion.3", "fusion")),
        ({}, ("void k<int>()", None)),
    ],
)
def test_gpu_streams_count_and_derived_lines_do_not(stats, row):
    lines = {
        "Stream #1(Compute)": [span("void k<int>()", 0, 10, **stats)],
        "Stream #2(MemcpyH2D)": [span("MemcpyH2D", 0, 3)],
        **{name: [span("a/b:Mul", 0, 10)] for name in ("TensorFlow Ops", "XLA Ops", "XLA Modules")},
    }
    result = ops(profile(plane("/device:GPU:0", lines), plane("/device:GPU:1", {})))
    assert [(found.name, found.type, found.total_us) for found in result.ops] == [(*row, 10)]
    assert (result.time_us.kernel, result.time_us.copy) == (10, 3)
    assert noted(result, "Left out 3 device lines")
    assert noted(result, "No ops are recorded on 1 device")


def test_host_time_of_a_gpu_op_is_launch_time():
    gpu = plane("/device:GPU:0", {"Stream #1": [span("k", 5, 10, tf_op="a:Mul")]})
    result = ops(profile(host(span("a:Mul", 0, 2), span("b:Add", 2, 1)), gpu))
    assert vars(result.time_us) == {"kernel": 10, "copy": None, "launch": 2, "cpu": 1}


def test_tpu_ops_use_the_device_clock():
    loop, body = (
        "%while.1 = (f32[2]{0}) while(%t), body=%b",
        "%add.2 = f32[2,3]{1,0} add(f32[2,3] %x, f32[] %y), k=f32[9]",
    )

    def run(name, bent_start, start, duration):
        return span(
            name, bent_start, 0, device_offset_ps=start * US, device_duration_ps=duration * US
        )

    lines = {
        "XLA Ops": [run(loop, 0, 0, 100), run(body, 10, 10, 30), run(body, 99, 100, 30)],
        "Async XLA Ops": [span(body, 0, 500)],
    }
    metadata = {body: {"hlo_category": "loop fusion", "tf_op": "jit(f)/dense/add:"}}
    cores = profile(*(plane(f"/device:TPU:{n}", lines, metadata=metadata) for n in range(2)))
    assert labelled(ops(cores).ops) == [["while.1:while", 140], ["add.2:loop fusion", 120]]
    assert times(ops(cores, by="scope", depth=2)) == {"(no scope)": 140, "jit(f)/dense": 120}
    (row,) = diff(cores, cores, name="add").ops
    assert (row.after_inputs, row.after_outputs) == (("f32[2,3]", "f32[]"), ("f32[2,3]",))


def test_programs_that_share_an_op_name_stay_apart():
    events = [
        span("x", 0, 1, hlo_op="fusion", hlo_module="jit_f"),
        span("x", 5, 2, hlo_op="fusion", hlo_module="jit_g"),
    ]
    only_once = span("x", 9, 3, hlo_op="dot", hlo_module="jit_g")
    assert times(ops(profile(host(*events, only_once)))) == {
        "jit_f/fusion": 1,
        "jit_g/fusion": 2,
        "dot": 3,
    }


STEPPED = profile(
    host(
        span("epoch", 0, 1000, step_num=0),
        *(span("train", 100 * n, 10 * n, step_num=n) for n in (1, 2, 3)),
        worker=[*(span("a:Mul", 100 * n, n) for n in (1, 2, 3)), span("a:Mul", 900, 50)],
    )
)


def test_steps_marked_on_the_host():
    result = ops(STEPPED)
    assert (result.steps, result.wall_us, result.wall_median_us) == (3, 60, 20)
    assert (result.ops[0].total_us, result.ops[0].median_us, result.devices[0].busy_share) == (
        56,
        2,
        0.1,
    )
    assert noted(result, "1 execution outside the steps")
    one = ops(cw.encode(STEPPED), step=3)
    assert (one.steps, one.wall_us, times(one), noted(one, "outside")) == (1, 30, {"a": 3}, False)
    with pytest.raises(cw.Error, match="in step 9; the other steps are 1, 2 and 3"):
        ops(STEPPED, step=9)


def test_a_step_lasts_as_long_as_on_its_slowest_device():
    def gpu(number, start, duration):
        lines = {"Steps": [span("train 7", start, duration)], "Stream #1": [span("k", start, 5)]}
        return plane(f"/device:GPU:{number}", lines)

    result = ops(profile(gpu(0, 0, 10), gpu(1, 500, 20)), step=7)
    assert (result.steps, result.wall_us) == (1, 20)
    assert [device.busy_share for device in result.devices] == [0.5, 0.25]
    assert noted(result, "1 step at different times")


def test_kernels_belong_to_the_step_that_launched_them():
    marks = [span("train", 10 * n, 9, step_num=n) for n in range(2)]
    launches = [span("cuLaunchKernel", 10 * n + 1, 1, correlation_id=n + 1) for n in range(2)]
    kernels = [span("first", 12, 100, correlation_id=1), span("second", 112, 50, correlation_id=2)]
    late = profile(host(*marks, *launches), plane("/device:GPU:0", {"Stream #1": kernels}))
    assert (times(ops(late, step=0)), ops(late, step=0).wall_us) == ({"first": 100}, 112)
    assert times(ops(late, step=1)) == {"second": 50}


@pytest.mark.parametrize(("stamp", "wall"), [(0, 30), (EPOCH * 1000 + 2000, 32), (2**63 - 1, 30)])
def test_relative_and_absolute_line_timestamps(stamp, wall):
    dated = plane("/host:CPU", {"main": [span("a:Mul", 0, 10)]}, timestamp_ns=EPOCH * 1000)
    gpu = plane("/device:GPU:0", {"Stream #1": [span("k", 20, 10)]}, timestamp_ns=stamp)
    assert (
        ops(
            profile(dated, gpu, plane("Task Environment", {}, profile_start_time=EPOCH * 1000))
        ).wall_us
        == wall
    )


def test_unusable_events_and_profiler_errors_get_notes():
    cpu = host(span("a:Mul", 0, 1))
    odd = [
        XEvent(metadata_id=99),
        XEvent(metadata_id=1, duration_ps=-1),
        XEvent(metadata_id=1, num_occurrences=2),
    ]
    result = ops(
        profile(cw.replace(cpu, lines=[*cpu.lines, XLine(events=odd)]), errors=["lost {} events"])
    )
    assert times(result) == {"a": 1}
    for text in ("name is missing", "negative duration", "no start time", "says: lost {} events"):
        assert noted(result, text)


def test_memory_events():
    def change(name, time, allocated, address, **stats):
        levels = {"bytes_allocated": allocated, "bytes_reserved": 1000}
        return span(
            f"Memory{name}", time, 0, allocator_name=Ref("bfc"), addr=address, **levels, **stats
        )

    output = {"tf_op": "a", "shape": "[4,8]", "data_type": 1, "region_type": "output"}
    trace = profile(
        host(
            span("train", 0, 25, step_num=1),
            span("train", 26, 25, step_num=2),
            span("a:Mul", 0, 1),
            change("Allocation", 10, 178, 1, allocation_bytes=128, **output),
            change("Allocation", 40, 150, 3, allocation_bytes=100, tf_op="c"),
            other=[
                change(
                    "Allocation", 12, 242, 2, allocation_bytes=64, tf_op="b", region_type="temp"
                ),
                change("Deallocation", 20, 114, 1),
                change("Deallocation", 30, 50, 2),
            ],
        )
    )
    result = memory(trace)
    (peak,) = result.allocators
    assert (peak.peak_bytes, peak.peak_at_us, peak.peak_step, peak.unattributed_bytes) == (
        1242,
        12,
        1,
        1050,
    )
    assert [(row.op, row.dtype, row.shape, row.bytes) for row in peak.live] == [
        ("a", "float32", (4, 8), 128),
        ("b", None, None, 64),
    ]
    assert [(row.name, row.output_bytes, row.temp_bytes) for row in result.ops] == [
        ("a", 128, None),
        ("b", None, 64),
    ]
    assert memory(trace, step=2).allocators[0].peak_bytes == 1150


def test_a_profile_says_what_it_lacks():
    with pytest.raises(cw.Error, match="not step stats or a cost graph; a path needs the edges"):
        path(STEPPED)
    with pytest.raises(cw.Error, match=r"no memory records found.*log_memory=2"):
        memory(STEPPED)


def test_marks_on_other_threads_are_steps_of_their_own():
    train = [span("train", 0, 100, step_num=0), span("a:Mul", 25, 10)]
    threads = {
        "eval": [span("test", 20, 30, step_num=9), span("b:Mul", 22, 5)],
        "pool": [span("c:Mul", 60, 7)],
    }
    both = profile(host(*train, **threads))
    assert (times(ops(both, step=0)), times(ops(both, step=9))) == ({"a": 10, "c": 7}, {"b": 5})


def test_work_that_runs_behind_its_marks_is_still_compared():
    def queued(duration, steps=2):
        marks = [span("train", n, 1, step_num=n) for n in range(steps)]
        ops = [span("a:Mul", 10 + n * duration, duration) for n in range(steps)]
        return profile(host(*marks, pool=ops))

    result = diff(queued(100), queued(700))
    assert (result.wall.after, result.op_time.before, result.op_time.after) == (705, 100, 700)
    assert diff(queued(700), queued(700, steps=8)).wall.growth == pytest.approx(0, abs=0.01)


def test_a_call_that_waits_for_xla_is_not_counted_again():
    call, fusion = (
        span("__inference_f_1:__inference_f_1", 0, 100),
        span("x", 1, 98, hlo_op="fusion"),
    )
    assert times(ops(profile(host(call, pool=[fusion])))) == {"fusion": 98}
    assert times(ops(profile(host(call)))) == {"__inference_f_1": 100}


def test_programs_that_share_a_name_stay_apart():
    events = [
        span("x", 9 * n, n, hlo_op="fusion", hlo_module="jit_f", program_id=n) for n in (1, 2)
    ]
    assert times(ops(profile(host(*events)))) == {"jit_f(1)/fusion": 1, "jit_f(2)/fusion": 2}


def test_hosts_of_one_run_share_their_steps(run, tmp_path):
    def save(name, hostname, duration):
        events = [span("train", 100 * n, duration, step_num=n) for n in range(3)]
        events += [span("a:Mul", 100 * n, 5) for n in range(3)]
        events += [span("MemoryAllocation", 1, 0, allocator_name="bfc", bytes_allocated=duration)]
        (tmp_path / name).write_bytes(
            cw.encode(profile(host(*events, span("wait", 6, 1)), hostnames=[hostname]))
        )

    save("1.xplane.pb", "fast", 10)
    save("2.xplane.pb", "slow", 50)
    result = ops(tmp_path)
    assert (result.steps, result.wall_us, result.ops[0].median_us) == (3, 150, 10)
    assert {row.name: row.busy_share for row in result.devices} == {
        "fast/host:CPU": 0.5,
        "slow/host:CPU": 0.1,
    }
    assert [(row.name, row.peak_bytes) for row in memory(tmp_path).allocators] == [
        ("slow/bfc", 50),
        ("fast/bfc", 10),
    ]
    assert ops(tmp_path, step=2).wall_us == 50
    assert run("convert", tmp_path, "--to", "trace", "-o", "-")[1].count('"name":"wait"') == 2
    save("2.xplane.pb", "fast", 50)
    assert ops(tmp_path).steps == 6
