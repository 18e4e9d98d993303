"""What `why` reads from the trees of calls: threads, servers, garbage collection and recompiles."""

import pytest

import costwire as cw
from costwire import analysis
from support.analysed import summary, why
from support.page import data_of
from support.profiles import frames, host, profile, span
from support.reference import DATA, call_fault, corpus, id_of, shared

PERIOD = 10_000  # microseconds, as are all times here


def alarms(result):
    return [finding for finding in result.findings if finding.cause != "compute"]


def phases(result):
    return {phase.name: phase for phase in result.phases}


def milliseconds(finding, result):
    return pytest.approx(finding.share * result.recording_us / 1000, rel=0.02)


@pytest.mark.parametrize(
    ("name", "cause", "subject", "count", "evidence", "advice"),
    [
        ("gc", "host", "garbage collection", 1141, "in make_records", "gc.disable()"),
        ("gil", "host", "count_tokens", 105, "wait for the interpreter", "another process"),
        ("lock", "host", "log_metric", 20, "waiting for flush_metrics", "outside that lock"),
        ("diffusion_eager", "dispatch", "scheduler_step", 524, "small calls", "jax.jit"),
        ("dtype", "compile", "f", 3, "s changed from f32[] to s32[]", "jax_explain_cache_misses"),
        ("keras_tf_predict", "input", "MakeIterator", 12, "new iterators", "predict_on_batch"),
        ("keras_tf_callback", "host", "untraced code", 12, "not show", "python_tracer_level=1"),
        ("leaves", "dispatch", "tree_step", 3, "800 arrays", "stack"),
        ("orbax_sync", "host", "save", 2, "waiting for another thread", "asynchronously"),
        ("torchxla_recompile", "compile", "StepMarker", 6, "[620,256] to f32[628,256]", "padding"),
    ],
)
def test_the_first_finding(name, cause, subject, count, evidence, advice):
    first = alarms(why(call_fault(name)))[0]
    assert (first.cause, first.subject, first.count) == (cause, subject, count)
    assert evidence in first.evidence
    assert advice in first.advice


def test_garbage_collection_is_taken_out_of_its_function():
    result = why(call_fault("gc"))
    collection, function = alarms(result)
    assert (milliseconds(collection, result), milliseconds(function, result)) == (862, 567)
    assert collection.path.startswith("gcloop (misc.py:55) > make_records (misc.py:54) > ")
    assert len(analysis.events(call_fault("gc"), finding=collection).events) == 1141


def test_an_idle_server_gets_no_advice():
    result = why(call_fault("server_idle"))
    (waiting,) = alarms(result)
    assert (waiting.cause, waiting.advice) == ("input", "")
    assert "next request" in waiting.evidence
    assert phases(result)["model"].median_us == pytest.approx(41_400, rel=0.01)


def test_a_stock_keras_fit_is_healthy(run):
    assert not alarms(why(call_fault("keras_jax_fit")))
    for command in ("why", "summary"):
        out = run(command, call_fault("keras_jax_fit"))[1]
        assert ("Nothing stands out" in out, " 0.0%  transfer" in out) == (True, False)
        assert ("not recorded" in out, "no graph" in out) == (False, False)
    assert "Nothing stands out" not in run("why", call_fault("lock"))[1]


def test_eager_ops_belong_to_their_caller():
    found = phases(why(call_fault("diffusion_eager")))
    assert list(found) == ["scheduler_step", "unet"]
    assert found["scheduler_step"].wall_us == pytest.approx(356_100, rel=0.01)


def test_what_is_already_done_is_not_advised():
    assert alarms(why(call_fault("keras_steps_per_execution")))[0].advice == ""


def test_one_read_back_is_one_finding_and_ops_have_one_time():
    result = why(call_fault("prefill_decode"))
    (read_back,) = alarms(result)
    assert (read_back.subject, read_back.count) == ("generate", 39)
    in_ops = analysis.ops(call_fault("prefill_decode")).time_us.cpu
    assert result.recording_breakdown.compute == pytest.approx(in_ops, rel=0.01)
    latencies = {name: round(phase.median_us / 1000, 1) for name, phase in phases(result).items()}
    assert latencies == {"decode": 2.5, "prefill": 27.3}


def test_a_late_process_is_named_by_its_folder_except_in_a_report(run):
    folder = shared("faults/calls/two_ranks")
    collective, function = alarms(why(folder))
    assert "(rank_1)" in collective.evidence
    assert "(rank_1) spent 678.29 ms in time.sleep" in function.evidence
    (page,) = data_of(run("report", folder, "-o-")[1])["recordings"]
    assert "rank_1" not in str(page["why"])
    assert "other processes" in why(folder / "rank_0").findings[0].advice


def test_another_threads_work_across_one_step():
    (finding,) = why(call_fault("background"), step=2).findings
    assert finding.subject == "evaluate"
    assert "own ops ran for 424 us" in finding.evidence


def test_session_runs_are_calls():
    result = why(call_fault("session_server"))
    (phase,) = result.phases
    assert (result.verdict, result.steps, phase.calls) == ("unclear", 12, 12)
    assert (phase.median_us, phase.p95_us) == pytest.approx((23_150, 86_288), abs=1)


def test_reading_scalars_back_from_a_tpu():
    (finding,) = alarms(why(call_fault("torchxla_item")))
    assert "read them only every" in finding.advice


def test_small_faults():
    assert why(call_fault("mark_in_scan")).steps == 5
    assert '"mixed_bfloat16"' in why(call_fault("tpu_keras")).findings[0].advice
    (call,) = why(shared("faults/public/reactant_2gpu_one_call.xplane.pb.gz")).findings
    assert call.evidence == "The call took 6.09 ms, around 1 kernel of 1.9 us."


def test_copies_that_share_the_time_are_listed_and_are_not_work():
    result = summary(corpus("public/tpu_inference_2.xplane.pb"))
    (finding,) = result.findings
    assert (finding.subject, finding.evidence.count("copy-done")) == ("copy-done", 4)
    assert max(device.busy_share for device in result.devices) == pytest.approx(0.031, abs=0.002)


def test_a_copy_has_its_size_and_rate():
    evidence = why(DATA / "gpu/numpy_batch.xplane.pb.gz").findings[0].evidence
    assert "each of 128.0 MiB (f32[8192,4096]) at 49.7 GiB/s" in evidence
    assert "196.98 ms of that in Transpose::Execute" in evidence


@pytest.mark.parametrize("path", sorted(DATA.glob("[gw][ph][uy]/*.gz")), ids=id_of)
def test_the_summary_has_the_findings_of_why(path):
    assert summary(path).findings == why(path).findings


@pytest.mark.parametrize(
    ("step", "change"), [(3, "1024,512] to f32[1021"), (6, "1021,512] to f32[1018")]
)
def test_one_step_has_its_own_reason_for_a_recompile(run, tmp_path, step, change):
    path, trimmed = DATA / "causes/jax_stall_and_recompile.xplane.pb.gz", tmp_path / "a.xplane.pb"
    assert run("convert", path, "--step", step, "--to=binary", "-o", trimmed)[0] == 0
    for result in (why(path, step=step), analysis.why(trimmed)):
        assert f"batch changed from f32[{change},512]." in result.findings[0].evidence


def call(start, duration=1000, scope="jit(f)/add"):
    op = span("dot", start + 50, duration, hlo_op="dot", hlo_module="jit_step", name=scope)
    return [span("PjitFunction(step)", start, duration + 100), op]


def loop(*names, around=("app.py:1 main",), scope="jit(f)/add", **threads):
    """Each of four steps spends 8 ms in these frames, and then calls a function."""
    main = frames(0, 4 * PERIOD, *around)
    for start in range(100, 4 * PERIOD, PERIOD):
        main += [*frames(start, 8000, *names), *call(start + 8500, scope=scope)]
    return analysis.why(profile(host(*main, **threads)))


@pytest.mark.parametrize("file", ["trainer.py", "_metrics.py", "core.py", "module.py"])
def test_a_users_file_may_look_like_a_librarys(file):
    finding = loop(f"{file}:5 update", "time sleep").findings[0]
    assert (finding.subject, finding.count) == ("update", 4)
    assert finding.path == f"main (app.py:1) > update ({file}:5) > time.sleep"


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["socket.py:1 accept", "<unknown> _accept"], "input"),
        (["app.py:5 read_request", "<unknown> recv"], "input"),
        (["selectors.py:1 select", "<unknown> poll"], "input"),
        (["app.py:5 next_batch", "threading.py:1 wait", "<unknown> acquire"], "input"),
        (["queue.py:1 get", "threading.py:1 wait", "<unknown> acquire"], "input"),
        (
            ["app.py:5 post", "request.py:1 open", "socket.py:1 readinto", "<unknown> recv_into"],
            "host",
        ),
    ],
)
def test_waiting_for_work_is_input_without_advice(names, cause):
    finding = loop(*names).findings[0]
    assert (finding.cause, finding.advice) == (cause, "")


def test_a_queue_feeds_training_even_if_its_loader_is_not_recorded():
    result = loop("queue.py:1 get", "<unknown> acquire", scope="jit(f)/transpose(jvp())/dot")
    assert "several loaders" in result.findings[0].advice


def test_a_prefetching_generator_is_not_told_to_prefetch():
    worker = [event for n in range(4) for event in frames(n * PERIOD, 8050, "app.py:9 augment")]
    waits = "builtins next", "app.py:5 prefetch", "queue.py:1 get", "<unknown> acquire"
    finding = loop(*waits, worker=worker).findings[0]
    assert (finding.subject, "processes" in finding.advice) == ("augment", True)


def test_a_thread_that_only_sleeps_meanwhile_is_not_blamed():
    monitor = frames(0, 4 * PERIOD + 9000, "app.py:9 monitor", "time sleep")
    assert loop("queue.py:1 get", "<unknown> acquire", monitor=monitor).findings[0].subject == "get"


def test_a_server_with_a_thread_for_each_request():
    listening = frames(0, 4 * PERIOD, "socketserver.py:1 serve_forever", "selectors.py:1 select")
    # The tracer misses the end of a thread's first frames.
    handling = frames(8000, 4 * PERIOD - 8000, "threading.py:1 _bootstrap", "sys setprofile")
    for start in range(8100, 4 * PERIOD, PERIOD):
        handling += [*frames(start, 1500, "app.py:5 do_GET"), *call(start + 300)]
    finding = analysis.why(profile(host(*listening, handler=handling))).findings[0]
    assert (finding.cause, finding.share) == ("input", pytest.approx(0.85, abs=0.01))


def test_a_listening_thread_beside_a_loop_brings_no_input():
    listening = frames(0, 4 * PERIOD, "socketserver.py:1 serve_forever", "selectors.py:1 select")
    assert loop(around=(), metrics=listening).recording_breakdown.input == 0


def test_an_occasional_wait_on_a_condition_is_not_input():
    events = [event for n in range(4) for event in call(n * 1200)]
    events += frames(5000, 9000, "app.py:1 save", "threading.py:1 wait", "<unknown> acquire")
    finding = analysis.why(profile(host(*events))).findings[0]
    assert (finding.cause, finding.subject) == ("host", "save")


def test_a_rival_for_the_interpreter_makes_copies_seem_slow():
    events = []
    for start in range(0, 4 * PERIOD, PERIOD):
        events += [span("DevicePut", start, 8000), *call(start + 8500)]
    rival = frames(0, 4 * PERIOD, "app.py:9 count")
    finding = analysis.why(profile(host(*events, rival=rival))).findings[0]
    assert (finding.cause, finding.subject) == ("transfer", "count")


def test_very_many_short_calls_at_the_top_level():
    events = []
    for start in range(0, 4 * PERIOD, PERIOD):
        events += [span("$env.py:3 advance", start + 20 * n, 18) for n in range(400)]
        events += call(start + 8500)
    result = analysis.why(profile(host(*events)))
    assert (result.findings[0].subject, result.findings[0].count) == ("advance", 1600)
    assert (result.phases[0].name, result.phases[0].median_us) == ("advance", 18)


def test_imports_are_called_imports():
    names = "<frozen importlib._bootstrap>:1 _find_and_load", "builtins exec", "big.py:1 <module>"
    assert "4 calls of import." in loop(*names).findings[0].evidence


def test_an_asynchronous_call_lasts_until_its_work_is_done():
    calls = [span("PjitFunction(step)", 100 * n, 50) for n in range(3)]
    ends = [1000, 3000, 9000]
    work = [span("a", end - 900, 900, hlo_op="a", hlo_module="jit_step") for end in ends]
    (phase,) = analysis.why(profile(host(*calls, pool=work))).phases
    assert (phase.median_us, phase.p95_us) == (2000, 6000)
    (phase,) = analysis.why(profile(host(*calls, pool=work[:2]))).phases
    assert (phase.median_us, phase.p95_us) == (None, None)


@pytest.mark.parametrize("name", ["gc", "lock", "server_idle", "session_server"])
def test_redacting_keeps_the_answer(run, tmp_path, name):
    out = tmp_path / "a.xplane.pb"
    assert run("convert", call_fault(name), "--redact", "--to=binary", "-o", out)[0] == 0
    before, after = why(call_fault(name)), cw.analysis.why(out)
    assert (after.verdict, after.recording_breakdown) == (
        before.verdict,
        before.recording_breakdown,
    )
    assert [(f.share, f.count) for f in alarms(after)] == [
        (f.share, f.count) for f in alarms(before)
    ]
