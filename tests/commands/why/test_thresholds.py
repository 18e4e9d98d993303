"""A case on each side of every threshold in `why`. Times are in microseconds.

Each test's name states the threshold, and its cases map a value to the answer that it must give.
The numbers are written out and not imported, so that changing a threshold fails a test.
"""

import pytest

from costwire.analysis import why
from support.profiles import host, plane, profile, span
from support.traces import CPU, noted, op, run_of, step, used

PERIOD = 10_000  # the length of a step
KIB = 1024
WAIT = "next:IteratorGetNext"
READ_BACK = "np.asarray(jax.Array)"


def cases(answers):
    return pytest.mark.parametrize(("value", "expected"), answers.items(), ids=map(str, answers))


def mark(start=0, duration=PERIOD, number=0):
    return span("train", start, duration, step_num=number, _r=1)


def repeated(count, *events):
    """The same events in each of the first `count` steps."""
    return [(name, n * PERIOD + at, *rest) for n in range(count) for name, at, *rest in events]


def steps(count, *events):
    return [*(mark(n * PERIOD, number=n) for n in range(count)), *repeated(count, *events)]


def matmul(start, end=PERIOD):
    return span("m:MatMul", start, end - start)


def in_turn(times, start=0, **stats):
    """Events that follow each other. `times` has (name, duration) for each."""
    events = []
    for name, duration in times:
        events.append(span(name, start, duration, **stats))
        start += duration
    return events


def kernel(start, duration, name="gemm", **stats):
    return span(name, start, duration, kernel_details="regs:1", **stats)


def copy(start, duration):
    return span("MemcpyH2D", start, duration, memcpy_details="size:8")


def gpu(*events, number=0):
    return plane(f"/device:GPU:{number}", {"Stream #1": events})


def frame(name, start, duration):
    return span(f"$a.py:1 {name}", start, duration)


def blocked(start, duration):
    return span("$<unknown> acquire", start, duration)


def call(start, duration, name="step", work=None):
    """A call of a compiled function, whose one op runs for the last `work` of it."""
    work = work or duration
    its_op = span(name, start + duration - work, work, hlo_op=name, hlo_module=f"jit_{name}")
    return [span(f"PjitFunction({name})", start, duration), its_op]


def compiling(name, start, duration):
    return [
        span(f"PjitFunction({name})", start, duration),
        span("backend_compile", start, duration),
    ]


def stage(path, start, duration):
    return span(f"Iterator::{path}", start, duration)


def on_cpu(*events, **threads):
    return why(profile(host(*events, **threads)))


def on_gpus(host_events, *streams, **options):
    devices = [gpu(*events, number=n) for n, events in enumerate(streams)]
    return why(profile(host(*host_events), *devices), **options)


def subjects(result, cause):
    return [row.subject for row in result.findings if row.cause == cause]


def finding(result, cause):
    (found,) = (row for row in result.findings if row.cause == cause)
    return found


def advises(result, cause, words):
    return words in finding(result, cause).advice


def says(result, cause, words):
    return words in finding(result, cause).evidence


class TestBreakdown:
    @cases({49: 49, 51: 0})
    def test_a_pause_of_up_to_50_us_between_ops_is_dispatch(self, value, expected):
        result = on_cpu(mark(), matmul(0, 5000), matmul(5000 + value))
        assert result.breakdown.dispatch == expected

    @cases({499: 499, 501: 0})
    def test_a_pause_of_up_to_500_us_between_calls_is_dispatch(self, value, expected):
        result = on_cpu(mark(), *call(0, 5000), *call(5000 + value, 5000 - value))
        assert result.breakdown.dispatch == expected

    @cases({99: 0, 101: 101})
    def test_beside_an_accelerator_an_op_of_100_us_is_host_time(self, value, expected):
        result = on_gpus([mark(), matmul(0, value)], [kernel(value, PERIOD - value)])
        assert result.breakdown.host == expected

    @cases({99: PERIOD - 99, 101: PERIOD})
    def test_a_pause_of_over_100_us_in_a_running_function_is_compute(self, value, expected):
        running = span("ExecutorState::Process", 0, PERIOD)
        result = on_cpu(mark(), running, matmul(0, 5000), matmul(5000 + value))
        assert result.breakdown.compute == expected

    @cases({99: PERIOD, 101: (PERIOD + 101) / 2})
    def test_a_device_counts_if_it_does_a_hundredth_of_the_work(self, value, expected):
        result = on_gpus([mark()], [kernel(0, PERIOD)], [kernel(0, value)])
        assert result.breakdown.compute == expected

    @cases({256: (PERIOD - 10, False), 257: (PERIOD, True)})
    def test_the_mean_is_of_the_256_busiest_devices(self, value, expected):
        result = on_gpus([mark()], *[[kernel(0, PERIOD)]] * (value - 1), [kernel(0, PERIOD - 2560)])
        assert (result.breakdown.compute, noted(result, "only 256 devices")) == expected

    @cases({1: 0, 2: 2500})
    def test_with_two_devices_one_can_wait_for_the_other(self, value, expected):
        waiting = span("$api.py:1 block_until_ready", 0, PERIOD)
        streams = [kernel(0, 5000)], [kernel(0, PERIOD)]
        assert on_gpus([mark(), waiting], *streams[:value]).breakdown.collective == expected

    @cases({990: False, 1010: True})
    def test_the_time_between_steps_is_shown_from_a_tenth(self, value, expected):
        marks = mark(0, 4500), mark(4500 + value, 5500 - value, number=1)
        assert bool(on_cpu(*marks, matmul(0)).between_steps) == expected


class TestVerdict:
    @cases({990: "compute-bound", 1010: "partly input-bound"})
    def test_a_cause_needs_a_tenth_of_the_time(self, value, expected):
        assert on_cpu(mark(), span(WAIT, 0, value), matmul(value)).verdict == expected

    @cases({2490: "compute-bound", 2510: "partly dispatch-bound"})
    def test_dispatch_needs_a_quarter_of_the_time(self, value, expected):
        assert on_cpu(mark(), *call(0, PERIOD, work=PERIOD - value)).verdict == expected

    @cases({4990: "unclear", 5010: "input-bound"})
    def test_without_the_devices_work_a_cause_needs_half_of_the_time(self, value, expected):
        launches = [op("next", 0, value, "IteratorGetNext"), op("m", value, PERIOD - value)]
        assert why(step({"/device:GPU:0": launches})).verdict == expected


class TestCompute:
    @staticmethod
    def of_ops(*times):
        return on_cpu(mark(), *in_turn((f"{name}:{name}", time) for name, time in times))

    @staticmethod
    def of_float_op(time=PERIOD, flops=10**9, size=10**6, dtype="float32", **peaks):
        """One op has a recorded dtype and work. Another of its type takes the rest of the step."""
        work = {"flops": flops, "bytes_accessed": size, "shape": f"({dtype}[8,8])"}
        known = kernel(0, time, hlo_op="a", hlo_category="dot", **work)
        other = kernel(time, PERIOD - time, hlo_op="b", hlo_category="dot")
        return on_gpus([mark()], [known, other], **{"peak_flops": 1e14, **peaks})

    @cases({490: False, 510: True})
    def test_a_type_is_named_from_a_twentieth_of_the_op_time(self, value, expected):
        result = self.of_ops(("MatMul", PERIOD - value), ("Tanh", value))
        assert says(result, "compute", "Tanh") == expected

    @cases({490: False, 510: True})
    def test_a_layer_is_named_from_a_twentieth_of_the_op_time(self, value, expected):
        result = on_cpu(mark(), span("dense/MatMul:MatMul", 0, value), matmul(value))
        assert says(result, "compute", "by layer, dense") == expected

    @cases({3: True, 4: False})
    def test_three_types_are_named(self, value, expected):
        larger = [(name, 2500) for name in ("MatMul", "Conv2D", "Relu")[: value - 1]]
        assert says(self.of_ops(*larger, ("Tanh", 2000)), "compute", "Tanh") == expected

    @cases({1490: False, 1510: True})
    def test_an_overhead_needs_15_percent_of_the_op_time(self, value, expected):
        result = self.of_ops(("MatMul", PERIOD - value), ("Cast", value))
        assert says(result, "compute", "goes to casts") == expected

    @cases({490: False, 510: True})
    def test_an_overhead_needs_a_twentieth_of_the_recording(self, value, expected):
        result = self.of_ops(("MatMul", 1000), ("Cast", value))
        assert says(result, "compute", "goes to casts") == expected

    @cases({"bfloat16": True, "float32": False})
    def test_a_cpu_should_not_cast_16_bits(self, value, expected):
        result = on_cpu(mark(), span("c:Cast", 0, PERIOD, shape=f"({value}[8])"))
        assert advises(result, "compute", "Use float32") == expected

    @cases({4990: False, 5010: True})
    def test_the_limit_needs_flops_for_half_of_the_subjects_time(self, value, expected):
        result = self.of_float_op(value, peak_bandwidth=1e12)
        assert says(result, "compute", "is limited by") == expected

    @cases({4990: False, 5010: True})
    def test_16_bits_must_speed_up_half_of_the_op_time(self, value, expected):
        assert advises(self.of_float_op(value), "compute", "16-bit") == expected

    @cases({"bfloat16": False, "float32": True})
    def test_16_bits_are_advised_from_32_bits(self, value, expected):
        assert advises(self.of_float_op(dtype=value), "compute", "16-bit") == expected

    @cases({49e12: False, 51e12: True})
    def test_a_gpu_has_tensor_cores_from_50_teraflops(self, value, expected):
        assert advises(self.of_float_op(peak_flops=value), "compute", "16-bit") == expected

    @cases({49: False, 51: True})
    def test_tensor_cores_need_50_flops_for_each_byte(self, value, expected):
        result = self.of_float_op(flops=value * 10**6, size=10**6)
        assert advises(result, "compute", "16-bit") == expected

    @cases({49: False, 51: True})
    def test_fewer_bytes_help_from_half_of_the_peak_bandwidth(self, value, expected):
        result = self.of_float_op(flops=1, size=value * 10**6, peak_bandwidth=1e10)
        assert advises(result, "compute", "16-bit") == expected


class TestCompile:
    @staticmethod
    def of_recompiles(*times):
        """Each function is called in two steps, and compiles for its time in the third."""
        events, start = steps(3), 0
        for name, time in zip("abcd", times):
            events += repeated(2, *call(start, time, name))
            events += compiling(name, 2 * PERIOD + start, time)
            start += time + 10
        return on_cpu(*events)

    @cases({890: ["a"], 910: ["a", "b"]})
    def test_a_further_function_needs_a_tenth_of_the_compiling(self, value, expected):
        assert subjects(self.of_recompiles(9000 - value, value), "compile") == expected

    @cases({3: ["a", "b", "c"], 4: ["a", "b", "c"]})
    def test_three_functions_get_findings(self, value, expected):
        assert subjects(self.of_recompiles(*[2000] * value), "compile") == expected

    @cases({990: ["step"], 1010: ["step", "autotuning"]})
    def test_autotuning_needs_a_tenth_of_the_compiling(self, value, expected):
        check = kernel(PERIOD - value, value, "redzone_checker")
        result = on_gpus([mark(), *compiling("step", 0, PERIOD - value)], [check])
        assert subjects(result, "compile") == expected

    @cases({1: False, 2: True})
    def test_skipping_the_warm_up_is_advised_from_two_steps(self, value, expected):
        result = on_cpu(*steps(value, matmul(6000)), *compiling("step", 0, 5000))
        assert advises(result, "compile", "before the profile starts") == expected

    @cases({1: "step again in step 1.", 2: "step 2 times in steps 1 and 2."})
    def test_recompiles_are_counted_from_two(self, value, expected):
        again = [e for n in range(1, value + 1) for e in compiling("step", n * PERIOD, 5000)]
        assert says(on_cpu(*steps(3), *call(0, 5000), *again), "compile", expected)

    @cases({2: "2 times in steps 1 and 2.", 3: "2 times in step 1, and outside the steps."})
    def test_a_recompile_after_the_last_step_is_placed_there(self, value, expected):
        again = [e for n in (1, value) for e in compiling("step", n * PERIOD, 5000)]
        assert says(on_cpu(*steps(3), *call(0, 5000), *again), "compile", expected)

    @cases({1: "compiling a took", 2: "compiling a and 1 other function took"})
    def test_a_warm_ups_functions_are_counted_from_two(self, value, expected):
        events = [e for n in range(value) for e in compiling("ab"[n], 3000 * n, 2000)]
        assert says(on_cpu(mark(), *events, matmul(6000)), "compile", expected)

    @cases({100: "and 89 more", 300: "and 289 more"})
    def test_every_step_with_a_recompile_is_counted(self, value, expected):
        events = steps(value, matmul(6000), *compiling("step", 0, 5000))
        assert says(on_cpu(*events), "compile", expected)


class TestDispatch:
    @cases({3: "small calls", 4: "Calling step"})
    def test_an_eager_call_has_at_most_three_ops(self, value, expected):
        ops = in_turn([("a:Add", 100)] * value, start=4000)
        calls = span("PjitFunction(step)", 0, 5000), span("PjitFunction(step)", 5000, 5000)
        later = [(name, start + 5000, *rest) for name, start, *rest in ops]
        assert says(on_cpu(mark(), *calls, *ops, *later), "dispatch", expected)

    @cases({1990: "around 1 kernel", 2010: "Calling step"})
    def test_the_calls_are_to_blame_from_half_of_the_dispatch(self, value, expected):
        launching = span("ThunkExecutor::Execute", value, 4000 - value)
        events = [mark(), span("PjitFunction(step)", 0, 4000), launching]
        assert says(on_gpus(events, [kernel(4000, 6000)]), "dispatch", expected)

    @cases({3: False, 4: True})
    def test_a_function_is_eager_from_four_different_calls(self, value, expected):
        names = ["multiply", "add", "tanh", "sum"][:value]
        ops = [span(f"PjitFunction({name})", 2000 * n, 2000) for n, name in enumerate(names)]
        events = steps(2, frame("update", 0, 8000), *ops, *in_turn([("a:Add", 100)] * 20, 8000))
        assert ("update" in [row.name for row in on_cpu(*events).phases]) == expected

    @cases({890: False, 910: True})
    def test_calls_outside_the_steps_are_mentioned_from_a_tenth(self, value, expected):
        in_steps = *call(0, PERIOD, work=1000 + value), matmul(PERIOD, 2 * PERIOD)
        result = on_cpu(*steps(2), *in_steps, *call(2 * PERIOD, value + 100, work=100))
        assert says(result, "dispatch", "outside the steps") == expected

    @cases({1: False, 2: True})
    def test_fewer_calls_are_advised_from_two_steps(self, value, expected):
        result = on_cpu(*steps(value, *call(0, PERIOD, work=5000)))
        assert advises(result, "dispatch", "Do more in each call") == expected

    @cases({1: False, 2: True})
    def test_a_read_back_in_every_step_is_mentioned_from_two_steps(self, value, expected):
        result = on_cpu(*steps(value, *call(0, 9500, work=5000), span(READ_BACK, 9500, 400)))
        assert says(result, "dispatch", "reads results back") == expected


class TestTransfersAndCollectives:
    @cases({2990: False, 3010: True})
    def test_a_device_is_named_if_it_copies_half_more_than_the_mean(self, value, expected):
        streams = ([copy(0, time), kernel(time, PERIOD - time)] for time in (4000 - value, value))
        assert says(on_gpus([mark()], *streams), "transfer", "GPU:1 lost the most") == expected

    @cases({1: False, 2: True})
    def test_feeding_early_is_advised_from_two_steps(self, value, expected):
        result = on_gpus(steps(value), repeated(value, copy(0, 5000), kernel(5000, 5000)))
        assert advises(result, "transfer", "next batch") == expected

    @staticmethod
    def reducing(time, end=PERIOD, length=PERIOD):
        """A device computes for the first part of `length`, and then spends `time` reducing."""
        return [kernel(end - length, length - time), kernel(end - time, time, "ncclAllReduce")]

    @cases({1990: True, 2010: False})
    def test_a_device_is_late_if_it_waits_half_as_long_as_the_others(self, value, expected):
        result = on_gpus([mark()], self.reducing(4000), self.reducing(value))
        assert says(result, "collective", "The others wait for /device:GPU:1") == expected

    @cases({2990: False, 3010: True})
    def test_a_collective_is_unbalanced_if_half_of_it_is_waiting(self, value, expected):
        streams = (
            [*self.reducing(first, 5000, 5000), *self.reducing(second, PERIOD, 5000)]
            for first, second in [(value, 1000), (1000, value)]
        )
        assert says(on_gpus([mark()], *streams), "collective", "not always the same") == expected


class TestInput:
    @staticmethod
    def of_wait(*producer, count=1):
        """In each step, the model waits for 8 ms while another thread does this."""
        events = steps(count, span(WAIT, 0, 8000), matmul(8000))
        return on_cpu(*events, producer=repeated(count, *producer))

    @cases({1990: "IteratorGetNext", 2010: "Map"})
    def test_the_stages_must_explain_a_quarter_of_the_wait(self, value, expected):
        assert subjects(self.of_wait(stage("Map", 0, value)), "input") == [expected]

    @cases({1990: "Prefetch", 2010: "Map"})
    def test_a_stage_needs_a_quarter_of_the_stages_time(self, value, expected):
        result = self.of_wait(stage("Prefetch", 0, 8000), stage("Prefetch::Map", 0, value))
        assert subjects(result, "input") == [expected]

    @cases({1990: "IteratorGetNext", 2010: "load"})
    def test_a_function_must_explain_a_quarter_of_the_wait(self, value, expected):
        others = in_turn([(f"$a.py:1 part{n}", (8000 - value) / 4) for n in range(4)])
        result = self.of_wait(*others, frame("load", 8000 - value, value))
        assert subjects(result, "input") == [expected]

    @cases({1990: "load", 2010: "decode"})
    def test_a_callee_on_another_thread_needs_a_quarter_of_the_wait(self, value, expected):
        result = self.of_wait(frame("load", 3995, 4005), frame("decode", 4000, value))
        assert subjects(result, "input") == [expected]

    @cases({2: True, 3: False})
    def test_more_steps_are_asked_for_below_three(self, value, expected):
        result = self.of_wait(stage("Prefetch", 0, 8000), count=value)
        assert advises(result, "input", "Record several steps") == expected

    @cases({200: 200, 201: 200})
    def test_200_stages_are_listed(self, value, expected):
        result = self.of_wait(*(stage(f"Map{n}", 10 * n, 10) for n in range(value)))
        assert len(result.stages) == expected

    @cases({1: False, 2: True})
    def test_more_loaders_are_advised_from_two_steps(self, value, expected):
        training = span("gradient_tape/m:MatMul", 8000, 2000)
        result = on_cpu(*steps(value, span("$queue.py:1 get", 100, 7000), training))
        assert advises(result, "input", "several loaders") == expected

    @cases({1: False, 2: True})
    def test_loading_ahead_is_advised_from_two_steps(self, value, expected):
        result = on_cpu(*steps(value, frame("__next__", 100, 7000), matmul(8000)))
        assert advises(result, "input", "background threads") == expected


class TestHost:
    @staticmethod
    def of_code(*events, idle=8000, count=1, **threads):
        """In each step, no op runs for the first `idle`, during which the host does this."""
        return on_cpu(*steps(count, *events, matmul(idle)), **threads)

    @cases({990: ["load"], 1010: ["load", "log"]})
    def test_a_function_needs_a_tenth_of_the_time(self, value, expected):
        events = frame("load", 0, 5000), frame("log", 5000, value)
        assert subjects(self.of_code(*events, idle=5000 + value), "host") == expected

    @cases({990: ["load"], 1010: ["load", "untraced code"]})
    def test_the_rest_needs_a_tenth_of_the_time(self, value, expected):
        assert subjects(self.of_code(frame("load", 0, 5000), idle=5000 + value), "host") == expected

    @cases({990: {"load": 0.8}, 1010: {"load": 0.699, "decode": 0.101}})
    def test_a_callee_needs_a_tenth_of_the_time(self, value, expected):
        result = self.of_code(frame("load", 0, 8000), frame("decode", 100, value))
        shares = {row.subject: row.share for row in result.findings if row.cause == "host"}
        assert shares == pytest.approx(expected)

    @cases({3: 3, 4: 3})
    def test_three_functions_get_findings(self, value, expected):
        result = self.of_code(*(frame(f"f{n}", 2000 * n, 2000) for n in range(value)))
        assert sum("during 1 call of" in row.evidence for row in result.findings) == expected

    @cases({3: 3, 4: 3})
    def test_the_rest_lists_three_functions(self, value, expected):
        result = self.of_code(*(frame(f"f{n}", 500 * n, 500) for n in range(value)), idle=2000)
        assert finding(result, "host").evidence.count("(500 us)") == expected

    @cases({740: "untraced code", 760: "load"})
    def test_the_rest_is_untraced_if_functions_explain_under_half(self, value, expected):
        assert subjects(self.of_code(frame("load", 0, value), idle=1500), "host") == [expected]

    @cases({740: "several functions", 760: "load"})
    def test_the_rest_is_named_for_a_function_that_takes_half_of_it(self, value, expected):
        result = self.of_code(frame("load", 0, value), frame("log", 800, 500), idle=1500)
        assert subjects(result, "host") == [expected]

    @cases({3990: False, 4010: True})
    def test_a_function_is_mostly_in_a_callee_from_half(self, value, expected):
        result = self.of_code(frame("load", 0, 8000), span("$time sleep", 100, value))
        assert says(result, "host", "mostly in time.sleep") == expected

    @cases({3990: False, 4010: True})
    def test_a_function_mostly_waits_for_a_thread_from_half(self, value, expected):
        result = self.of_code(frame("save", 0, 8000), blocked(100, value))
        assert says(result, "host", "another thread") == expected

    @cases({3890: False, 3910: True})
    def test_the_other_thread_must_work_for_half_of_the_wait(self, value, expected):
        events = frame("save", 0, 8000), blocked(100, 7800)
        result = self.of_code(*events, worker=[frame("write", 7900 - value, value)])
        assert says(result, "host", "waiting for write") == expected

    @cases({1940: True, 1960: False})
    def test_its_call_must_end_in_the_last_quarter_of_a_recorded_wait(self, value, expected):
        events = frame("save", 0, 8000), blocked(100, 7800)
        result = self.of_code(*events, worker=[frame("write", 0, 7900 - value)])
        assert says(result, "host", "waiting for write") == expected

    @cases({-10: False, 390: True, 410: False})
    def test_otherwise_it_must_end_in_the_stalls_last_twentieth(self, value, expected):
        worker = repeated(3, frame("flush", 0, 8000 - value))
        result = self.of_code(frame("log", 0, 8000), count=3, worker=worker)
        assert says(result, "host", "waiting for flush") == expected

    @cases({2: False, 3: True})
    def test_three_stalls_must_end_with_it(self, value, expected):
        worker = repeated(value, frame("flush", 0, 7990))
        result = self.of_code(frame("log", 0, 8000), count=value, worker=worker)
        assert says(result, "host", "waiting for flush") == expected

    @cases({6390: False, 6410: True})
    def test_a_rival_runs_python_for_four_fifths_of_the_stall(self, value, expected):
        result = self.of_code(frame("log", 0, 8000), worker=[frame("count", 0, value)])
        assert says(result, "host", "Meanwhile count") == expected

    @cases({3990: False, 4010: True})
    def test_a_wait_for_the_interpreter_lasts_4_ms(self, value, expected):
        result = self.of_code(frame("log", 0, value), idle=value, worker=[frame("count", 0, 9000)])
        assert says(result, "host", "Meanwhile count") == expected

    @cases({1990: "f", 2010: "log"})
    def test_a_callbacks_function_must_explain_a_quarter_of_it(self, value, expected):
        result = self.of_code(span("f:EagerPyFunc", 0, 8000), worker=[frame("log", 0, value)])
        assert subjects(result, "host") == [expected]

    @cases({1: False, 2: True})
    @pytest.mark.parametrize(
        ("event", "words"), [("f:EagerPyFunc", "Call back only"), (READ_BACK, "Keep results")]
    )
    def test_fewer_callbacks_and_read_backs_are_advised_from_two(
        self, event, words, value, expected
    ):
        result = self.of_code(span(event, 100, 7500), count=value)
        assert advises(result, "host", words) == expected

    @cases({1: "", 2: "less often", 3: "less often", 4: "background thread"})
    def test_a_repeated_function_in_up_to_half_of_the_steps_should_run_less(self, value, expected):
        result = on_cpu(*steps(6, matmul(8000)), *repeated(value, frame("log", 0, 8000)))
        (advice,) = (row.advice for row in result.findings if row.subject == "log")
        assert expected in advice if expected else not advice

    @cases({3: False, 4: True})
    def test_read_backs_are_mentioned_for_a_function_in_most_steps(self, value, expected):
        events = steps(6, matmul(8000, 9500), span(READ_BACK, 9600, 100))
        result = on_cpu(*events, *repeated(value, frame("log", 0, 8000)))
        (evidence,) = (row.evidence for row in result.findings if row.subject == "log")
        assert ("reads results back" in evidence) == expected

    @cases({990: False, 1010: True})
    def test_overlapping_needs_compute_for_a_tenth_of_the_time(self, value, expected):
        result = self.of_code(frame("load", 0, PERIOD - value), idle=PERIOD - value, count=2)
        assert advises(result, "host", "background thread") == expected


class TestPhases:
    @cases({490: False, 510: True})
    def test_a_function_is_a_phase_from_a_twentieth_of_the_recording(self, value, expected):
        result = on_cpu(mark(), frame("load", 0, value), *call(1000, 9000))
        assert ("load" in [phase.name for phase in result.phases]) == expected

    @cases({1: {"a": 8050}, 2: {"a": 8050, "b": 2050}})
    def test_with_two_functions_each_gets_the_time_of_its_ops(self, value, expected):
        calls = in_turn([("PjitFunction(a)", 50), ("PjitFunction(b)", 50)])
        ops = [call(50 * value, 8000, "a")[1], call(8100, 2000, "b")[1]]
        result = on_cpu(*calls[:value], pool=ops[:value])
        assert {phase.name: phase.wall_us for phase in result.phases} == expected

    @staticmethod
    def time_in_no_phase(pause, period, calls):
        """The calls follow each other directly, except for one pause."""
        starts = [n * period + (pause if n > 1 else 0) for n in range(calls)]
        result = on_cpu(*(event for start in starts for event in call(start, period)))
        return result.recording_us - sum(phase.wall_us for phase in result.phases)

    @cases({1990: 0, 2010: 2010})
    def test_a_pause_of_over_20_calls_is_in_no_phase(self, value, expected):
        assert self.time_in_no_phase(value, period=100, calls=500) == expected

    @cases({990: 0, 1010: 1010})
    def test_a_pause_of_over_a_tenth_of_the_recording_is_in_no_phase(self, value, expected):
        assert self.time_in_no_phase(value, period=1000, calls=9) == expected


class TestSlowSteps:
    @staticmethod
    def count_in(*times):
        """The number of slow steps, which must be the same in step stats and in a profile."""
        ops = in_turn(("m:MatMul", time) for time in times)
        marks = [mark(start, time, number) for number, (_, start, time, _) in enumerate(ops)]
        count = len(on_cpu(*marks, *ops).slow_steps)
        assert len(why([run_of(time, nodes=1) for time in times]).slow_steps) == count
        return count

    @staticmethod
    def subject_of(events, *streams):
        """The first step has these events for 9 ms. From then on, each step computes for 1 ms."""
        marks = [mark(), *(mark(9000 + 1000 * n, 1000, number=n) for n in (1, 2, 3))]
        streams = [[*stream, kernel(9000, 4000)] for stream in streams or [[]]]
        (slow,) = on_gpus([*marks, *events], *streams).slow_steps
        return slow.subject

    @cases({3: 0, 4: 1})
    def test_there_must_be_four_steps(self, value, expected):
        assert self.count_in(*[5000] * (value - 1), 50_000) == expected

    @cases({9990: 0, 10_010: 1})
    def test_it_takes_twice_the_median(self, value, expected):
        assert self.count_in(5000, 5000, 5000, value) == expected

    @cases({1090: 0, 1110: 1})
    def test_it_takes_a_millisecond_more_than_the_median(self, value, expected):
        assert self.count_in(100, 100, 100, value) == expected

    @cases({12_990: 0, 13_010: 1})
    def test_it_is_eight_deviations_above_the_median(self, value, expected):
        assert self.count_in(4000, 4000, 5000, 6000, value) == expected

    @cases({10: 10, 11: 10})
    def test_ten_are_listed(self, value, expected):
        assert self.count_in(*[1000] * 20, *[9000] * value) == expected

    @cases({2240: "", 2260: "save"})
    def test_the_subject_needs_a_quarter_of_its_cause(self, value, expected):
        assert self.subject_of([frame("save", 0, value)]) == expected

    @cases({4490: "save", 4510: "write"})
    def test_a_callee_is_the_subject_from_half_of_the_cause(self, value, expected):
        assert self.subject_of([frame("save", 0, 6000), frame("write", 10, value)]) == expected

    @cases({1990: "", 2010: "IteratorGetNext"})
    def test_a_cause_has_a_subject_from_a_fifth_of_the_step(self, value, expected):
        """Input grows the most, and five other causes share the rest of the step."""
        others = [span("backend_compile", 2100, 1500), span("ExecuteReplicated", 3600, 1500)]
        stream = [copy(5100, 1500), kernel(6600, 1500, "ncclAllReduce")]
        assert self.subject_of([span(WAIT, 0, value), *others], stream) == expected

    @cases({16: "ncclAllReduce", 17: "ncclAllGather"})
    def test_the_16_busiest_devices_are_searched_for_the_subject(self, value, expected):
        """Gathering takes a little longer than reducing, unless the least busy device counts."""
        others = [[kernel(0, 4501, "ncclAllGather"), kernel(4501, 4499, "ncclAllReduce")]]
        least_busy = [kernel(0, 8000, "ncclAllReduce")]
        assert self.subject_of([], *others * (value - 1), least_busy) == expected

    @cases({2: "sample", 3: "gemm"})
    def test_a_function_is_the_subject_from_half_a_call_above_the_mean(self, value, expected):
        calls = [span("PjitFunction(sample)", at, 100) for at in (0, 10_000, 11_000)[:value]]
        assert self.subject_of(calls, [kernel(0, 9000)]) == expected


class TestLeaks:
    @staticmethod
    def leaks(*kibibytes):
        levels = ([used((0, 1), in_use=size * KIB)] for size in kibibytes)
        return bool(
            subjects(why([step({CPU: [op("a", 0, 10, memory=m)]}) for m in levels]), "leak")
        )

    @cases({3: False, 4: True})
    def test_it_lasts_four_steps(self, value, expected):
        assert self.leaks(*(1000, 2000, 3000, 4000)[:value]) == expected

    @cases({63: False, 65: True})
    def test_it_grows_by_64_kib_in_a_step(self, value, expected):
        assert self.leaks(value, 2 * value, 3 * value, 4 * value) == expected

    @cases({249: False, 251: True})
    def test_every_step_has_a_quarter_of_the_usual_growth(self, value, expected):
        assert self.leaks(1000, 2000, 3000, 3000 + value) == expected

    @cases({2: "bfc", 3: "keep"})
    def test_an_op_is_named_if_it_leaves_memory_in_three_steps(self, value, expected):
        events = steps(4, matmul(0))
        for n in range(4):
            stats = {"allocator_name": "bfc", "addr": n + 1, "tf_op": "keep" if n < value else ""}
            sizes = {"allocation_bytes": 100 * KIB, "bytes_allocated": (n + 1) * 100 * KIB}
            events.append(span("MemoryAllocation", n * PERIOD + 5, 0, **stats, **sizes))
        assert subjects(on_cpu(*events), "leak") == [expected]
