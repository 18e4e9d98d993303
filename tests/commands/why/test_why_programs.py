"""`why` on recordings of ordinary programs. The right values are from the programs' own timers."""

import pytest

import costwire as cw
from costwire.analysis import events
from support.analysed import ops, summary, why
from support.page import data_of
from support.reference import DATA, id_of, shared
from support.traces import noted

OWN = sorted((DATA / "why").iterdir())


def file(name):
    """The larger recordings, and other people's, are in the reference data."""
    own = [*DATA.glob(f"why/{name}.*"), *DATA.glob(f"op_times/{name}.*")]
    return own[0] if own else next(shared("faults").glob(f"*/{name}.*"))


def ms(time):
    return pytest.approx(1000 * time, rel=0.03)


def phases(result):
    return {phase.name: (phase.calls, phase.wall_us) for phase in result.phases}


def first_alarm(result):
    return next(finding for finding in result.findings if finding.cause != "compute")


def test_python_around_one_call():
    result = why(file("request"))
    assert (result.recording_us, result.wall_us) == (ms(403), ms(2.84))
    assert (result.verdict, result.steps_verdict) == ("host-bound", "compute-bound")
    shares = {finding.subject: finding.share for finding in result.findings}
    assert shares == pytest.approx({"tokenize": 0.5, "detokenize": 0.5}, abs=0.01)
    assert not any(finding.advice for finding in result.findings)


def test_training_and_then_evaluation():
    result = why(file("train_then_eval"))
    assert (result.recording_us, result.steps) == (ms(401), 6)
    assert phases(result) == {
        "load_batch": (6, ms(305)),
        "eval_step": (40, ms(62)),
        "train_step": (6, ms(29)),
    }


def test_validation_between_marked_steps():
    result = why(file("keras_tf_validation"))
    assert phases(result) == {
        "one_step_on_data, without gradients": (72, ms(964)),
        "one_step_on_data": (11, ms(223)),
    }
    assert result.steps_verdict == "compute-bound"


def test_a_mark_that_fired_during_tracing():
    result = why(file("mark_inside_loop"))
    assert (result.findings[0].cause, result.recording_breakdown.compute) == ("compute", ms(1400))
    assert [row.step for row in result.by_step] == [None]


def test_compiling_before_the_first_step():
    result = why(file("tpuvm_matmul_second"))
    times = {row.subject: row.share * result.recording_us for row in result.findings}
    assert times == {"matmul": ms(127), "_reduce_sum": ms(46)}


def test_a_slow_step(run):
    path = file("spike")
    (slow,) = why(path).slow_steps
    assert (slow.step, slow.cause, slow.subject) == (31, "host", "flush_logs")
    assert (slow.wall_us, slow.median_us) == (ms(205), ms(21))
    assert summary(path).slow_steps == (slow,)
    for command in ("why", "summary"):
        assert (
            "step 31 took 205.47 ms, 10 times the median: host in flush_logs"
            in run(command, path)[1]
        )
    longest = ops(path, by="step").ops[0]
    assert (longest.name, longest.wall_us) == ("31", ms(205))


@pytest.mark.parametrize(
    ("name", "cause", "subject", "time", "place", "advice"),
    [
        ("debug_callback", "host", "log_loss", 312, "more.py:12", "Call back only"),
        ("bg_loader", "input", "load_batch", 382, "more.py:33", "several loaders"),
        ("keras_jax_callback", "host", "on_train_batch_end", 1228, "kfit.py:8", "thread"),
        ("keras_jax_pydataset", "input", "__getitem__", 1250, "kfit.py:27", "workers=4"),
        ("grain", "input", "slow_decode", 48, "train.py:33", "num_threads"),
        ("tf_parallel2", "input", "ParallelMapV2", 292, "", "Raise it"),
        ("tf_python_tracer_1", "host", "untraced code", 158, "", "experimental.Trace("),
        ("jax08_mi300_conv", "transfer", "__amd_rocclr_copyBuffer.kd", 106, "35 runs", "once"),
    ],
)
def test_the_cause_and_its_subject(name, cause, subject, time, place, advice):
    result = why(file(name))
    finding = first_alarm(result)
    assert (finding.cause, finding.subject) == (cause, subject)
    assert finding.share * result.recording_us == ms(time)
    assert place in finding.evidence
    assert advice in finding.advice


@pytest.mark.parametrize(
    ("name", "share"), [("tpu_async_done", 0.8), ("tpu_megascale", 0.8), ("shard_map", 0.92)]
)
def test_collectives_under_other_names(name, share):
    first = why(file(name)).findings[0]
    assert (first.cause, first.share) == ("collective", pytest.approx(share, abs=0.01))


@pytest.mark.parametrize(
    ("name", "time", "steps"),
    [("tpu_dropped", 2, 2), ("gpu_trace_buffer_full", 150, 3), ("gpu_dropped_memset", 2, 1)],
)
def test_only_the_time_before_a_loss_is_judged(run, name, time, steps):
    result = why(file(name))
    assert (result.verdict, result.recording_us, result.steps) == ("compute-bound", ms(time), steps)
    assert "lost" in result.notes[0]
    for command in ("why", "summary", "ops"):
        assert run(command, file(name))[1].startswith(f"note: {result.notes[0]}\n")
    (page,) = data_of(run("report", file(name), "-o-")[1])["recordings"]
    assert page["why"]["warnings"] == [result.notes[0]]


def test_a_warm_up_full_of_autotuning():
    result = why(file("keras_gpu_mem"))
    assert "autotunes" in result.notes[0]
    assert "276" in result.notes[0]
    assert [row.subject for row in result.findings] == ["Prefetch", "autotuning"]


def test_a_program_that_fell_back_to_the_cpu():
    result = why(file("tpuvm_matmul_first"))
    assert "CPU backend" in result.notes[0]
    assert not noted(result, "device_tracer_level")
    assert not noted(why(file("request")), "CPU backend")


@pytest.mark.parametrize("name", ["already_bf16", "padded_batch", "tpu_vllm_qwen_b"])
def test_no_advice_where_none_fits(name):
    result = why(file(name))
    assert result.findings
    assert not any(finding.advice for finding in result.findings)
    assert not noted(result, "--peak-flops")


def test_advice_names_no_other_framework():
    (finding,) = why(file("torchxla_recompile")).findings
    assert finding.advice
    assert "jax" not in finding.advice
    assert "tf." not in finding.advice


@pytest.mark.parametrize(
    ("name", "is_advised"),
    [("mlp_float32", True), ("mlp_bfloat16", False), ("conv_bfloat16", False)],
)
def test_16_bits_are_advised_only_for_float32_on_an_accelerator(name, is_advised):
    first = why(DATA / f"gpu/{name}.xplane.pb.gz").findings[0]
    assert (first.cause, "16-bit" in first.advice) == ("compute", is_advised)


@pytest.mark.parametrize("path", sorted(DATA.glob("gpu/*.gz")), ids=id_of)
def test_waiting_for_a_gpu_is_not_host_time(path):
    assert {row.subject for row in why(path).findings if row.cause == "host"} <= {"load_batch"}


def test_a_finding_leads_to_its_events():
    path = file("train_then_eval")
    host, compute = why(path).findings
    rows = events(path, finding=host).events
    assert [(row.name, row.step) for row in rows] == [("load_batch", n) for n in range(6)]
    assert sum(row.duration_us for row in rows) == ms(305)
    rows = events(path, finding=compute).events
    assert (compute.subject, len(rows)) == ("evalsteps.py:6", compute.count)
    (line,) = (row for row in ops(path, by="source").ops if row.name == compute.subject)
    assert sum(row.self_us for row in rows) == pytest.approx(line.total_us)
    assert len(events(path, finding=host, step=2).events) == 1


@pytest.mark.parametrize("path", OWN, ids=id_of)
def test_the_answer_fits_on_one_screen(run, path):
    assert len(run("why", path)[1].splitlines()) <= 32


@pytest.mark.parametrize("path", OWN, ids=id_of)
def test_the_summary_has_the_same_verdict(path):
    whole, causes = cw.analysis.summary(path), why(path)
    assert (whole.verdict, whole.recording_us) == (causes.verdict, causes.recording_us)
