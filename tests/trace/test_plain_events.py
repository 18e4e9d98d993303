"""Stepping over runs of short Python calls must change no answer. Times are in microseconds."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, protos
from costwire._trace.xspace.load import event_reader, plain_events
from costwire._trace.xspace.load.classifier import SHORTEST_FRAME
from costwire._trace.xspace.load.plain_events import SKIPPED_BELOW_PS, PlainEvents, columns_of
from support.demo import record
from support.profiles import host, profile, span
from support.reference import DATA
from support.strategies import examples

NAMES = [
    *(f"${file}:{line} f{line}" for file in ("train.py", "core.py") for line in range(100)),
    *("$builtins len", "$time perf_counter", "load", "Class::Method"),
]


def random_calls(random, start, length, depth=0):
    """Nested calls that fill some time. A few take no time, tie or overlap."""
    at = start
    while at < start + length and depth < 5:
        duration = min(random.choice([0, 0.001, 1, 5, 20, 48, 49, 50, 200]), start + length - at)
        yield span(random.choice(NAMES), at, duration + random.choice([0] * 20 + [2]))
        if random.random() < 0.6:
            yield from random_calls(random, at + random.choice([0, 0.5]), duration / 2, depth + 1)
        at += duration + random.choice([0, 0.3, 7])


def random_profile(seed, is_sorted):
    random, events, ops = Random(seed), [], []
    for step in range(4):
        start = 2000 * step + 10
        events.append(span("train", start, 1900, step_num=step))
        events += random_calls(random, start + 1, 1700)
        events.append(span("PjitFunction(step)", start + 1800, 60))
        ops.append(span("dot", start + 600, 300, hlo_op="dot", hlo_module="jit_step"))
    if not is_sorted:
        events[40:] = random.sample(events[40:], len(events) - 40)
    return cw.encode(profile(host(*events, pool=ops)))


def answers(data):
    return [analyse(data) for analyse in (analysis.why, analysis.calls, analysis.ops)]


def with_and_without_runs(data):
    """Also return how many events were stepped over."""
    skipped, read = [], PlainEvents.read

    def counting(*arguments):
        skipped.append((found := read(*arguments))[1])
        return found

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_reader, "_PART_BYTES", 500)
        patch.setattr(plain_events, "_BYTES_BETWEEN_BUILDS", 100)
        patch.setattr(PlainEvents, "read", counting)
        quick = answers(data)
        patch.setattr(PlainEvents, "is_ready_after", lambda *_: False)
        return quick, answers(data), sum(skipped)


@examples(12)
@given(st.integers(0, 1000), st.booleans())
def test_random_calls(seed, is_sorted):
    quick, slow, skipped = with_and_without_runs(random_profile(seed, is_sorted))
    assert quick == slow
    assert skipped > 100


@pytest.mark.parametrize("name", ["why/bg_loader", "causes/jax_plain", "gpu/slow_loader"])
def test_recordings(name):
    quick, slow, skipped = with_and_without_runs(DATA / f"{name}.xplane.pb.gz")
    assert quick == slow
    assert skipped


def test_counts_are_exact_in_a_long_run():
    calls = [span("$train.py:1 main", 0, 60_001), span("train", 0, 60_000, step_num=0)]
    for at in range(0, 60_000, 3):
        calls += span("$core.py:2 outer", at + 0.5, 2), span("$builtins len", at + 1, 0.25)
    ops = [span("dot", 30_000, 1.125, hlo_op="dot", hlo_module="jit_step")]
    (thread,) = analysis.calls(cw.encode(profile(host(*calls, pool=ops)))).threads
    rows = [(frame.name, frame.calls, frame.total_us, frame.idle_us) for frame in thread.frames]
    assert rows[2:] == [
        ("outer", 20_000, 40_000, 39_999.375),
        ("builtins.len", 20_000, 5000, 4999.875),
    ]


def test_only_frames_that_the_table_leaves_out_are_stepped_over():
    assert SKIPPED_BELOW_PS <= SHORTEST_FRAME


fields = st.integers(0, 48).flatmap(lambda bits: st.integers(1, 2 ** (bits + 1) - 1))


@given(st.lists(st.tuples(fields, fields, fields), min_size=1))
def test_columns(rows):
    events = (protos.XEvent(metadata_id=a, offset_ps=b, duration_ps=c) for a, b, c in rows)
    data = b"".join(record(4, cw.encode(event)) for event in events)
    assert list(zip(*columns_of(data))) == rows
