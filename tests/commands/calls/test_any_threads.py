"""`calls` and `why` on threads whose frames have telling names, and overlap in any way."""

from math import isclose

from hypothesis import given
from hypothesis import strategies as st

from costwire import Error, analysis
from support.profiles import host, plane, profile, span
from support.strategies import examples

FUNCTIONS = [
    *("a.py:1 main", "a.py:2 load", "a.py:3 <lambda>", "b.py:1 helper", "trainer.py:1 predict"),
    *("queue.py:1 get", "threading.py:1 wait", "threading.py:2 run", "_base.py:1 result"),
    *("builtins next", "<unknown> acquire", "time sleep", "numpy asarray", "selectors.py:1 select"),
    *("socket.py:1 accept", "x.py:1 _xla_gc_callback", "callback.py:1 _wrapped_callback"),
    *("api.py:1 block_until_ready", "array.py:1 _value", "profiler.py:1 stop_trace"),
]
OTHERS = [
    *(f"PjitFunction({name})" for name in "fghi"),
    *("SessionRun", "backend_compile", "DevicePut", "augment", "next:IteratorGetNext"),
    *("ThunkExecutor::Execute", "EagerLocalExecute: Add"),
]
STARTS = st.integers(0, 20).map(lambda n: 1000 * n)
DURATIONS = st.sampled_from([0, 10, 990, 1000, 5000, 9000, 21_000])
EVENTS = st.one_of(
    st.builds(span, st.sampled_from([f"${name}" for name in FUNCTIONS]), STARTS, DURATIONS),
    st.builds(span, st.sampled_from([f"${name}" for name in FUNCTIONS]), STARTS, DURATIONS),
    st.builds(span, st.sampled_from(OTHERS), STARTS, DURATIONS),
    st.builds(span, st.just("train"), STARTS, DURATIONS, step_num=st.integers(0, 2)),
    st.builds(
        span,
        *(st.just("dot"), STARTS, DURATIONS),
        hlo_op=st.just("dot"),
        hlo_module=st.sampled_from(["jit_f", "jit_g"]),
    ),
)
KERNELS = st.builds(span, st.just("gemm"), STARTS, DURATIONS, kernel_details=st.just("regs:1"))


@st.composite
def profiles(draw):
    main, *others = draw(st.lists(st.lists(EVENTS, max_size=20), min_size=1, max_size=3))
    threads = {f"thread{n}": events for n, events in enumerate(others)}
    device = plane("/device:GPU:0", {"Stream #1": draw(st.lists(KERNELS, max_size=2))})
    return profile(host(*main, span("z:MatMul", 9000, 10), **threads), device)


@examples(100)
@given(profiles(), st.sampled_from([None, None, 0]))
def test_the_figures_agree(space, step):
    try:
        causes = analysis.why(space, step=step)
    except Error:
        assert step is not None  # the profile may not have that step
        return
    assert isclose(sum(vars(causes.recording_breakdown).values()), causes.recording_us)
    assert sum(finding.share for finding in causes.findings) <= 1.0001
    assert sum(phase.wall_us for phase in causes.phases) <= causes.recording_us + 0.001
    assert analysis.summary(space, step=step).findings == causes.findings
    for finding in causes.findings:
        analysis.events(space, step=step, finding=finding)
    for thread in analysis.calls(space, step=step).threads:
        depth = -1
        for frame in thread.frames:
            assert frame.depth <= depth + 1
            assert 0 <= frame.self_us <= frame.total_us
            assert (frame.idle_us or 0) <= frame.total_us
            depth = frame.depth
