"""The column of parents, and the figures that are read from it."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from costwire import analysis
from costwire._trace.events import NO_PARENT
from support.profiles import US, host, plane, profile, span
from support.traces import trace_of

times = st.tuples(st.integers(0, 30), st.integers(1, 30))  # (start, duration)


def named(spans, name):
    return [span(name.format(index), *span_times) for index, span_times in enumerate(spans)]


def parents_in(space, **parts):
    trace = trace_of(space, **parts)
    names = {NO_PARENT: None, **{row: trace.op_of(row).name for row in range(len(trace.events))}}
    return {names[row]: names[parent] for row, parent in enumerate(trace.events.parents)}


@given(st.lists(times, min_size=1, max_size=12, unique=True))
def test_a_parent_is_the_containing_event_that_starts_last(spans):
    def parent(start, duration):
        around = [
            (other_start, -other_duration, f"op{index}")
            for index, (other_start, other_duration) in enumerate(spans)
            if other_start <= start
            and start + duration <= other_start + other_duration
            and (other_start, other_duration) != (start, duration)
        ]
        return max(around)[2] if around else None

    expected = {f"op{index}": parent(*span_times) for index, span_times in enumerate(spans)}
    assert parents_in(profile(host(*named(spans, "op{}:Mul")))) == expected


@given(st.lists(times, min_size=1, max_size=8), st.lists(times, max_size=8))
def test_overlapping_runtime_events_change_no_self_time_of_an_op(ops, runtime):
    space = profile(host(*named(ops, "op{}:Mul"), *named(runtime, "Schedule{}")))

    def self_times(**parts):
        trace = trace_of(space, **parts)
        return {trace.op_of(row).name: trace.events.self_times[row] for row in range(len(ops))}

    assert self_times(runtime_events=True) == self_times()


def test_a_runtime_event_that_outlasts_an_op_does_not_take_its_children():
    space = profile(
        host(
            span("loop:While", 0, 50),
            span("Flush", 10, 90),
            span("inner:Mul", 20, 10),
            span("later:Mul", 60, 10),
        )
    )
    expected = {"loop": None, "Flush": None, "inner": "loop", "later": "Flush"}
    assert parents_in(space, runtime_events=True) == expected


def test_no_parent_is_an_event_that_only_the_passes_needed():
    """The eager call is an op, so the call of `f` is nested with the ops."""
    space = profile(
        host(
            span("epoch:While", 0, 100),
            span("train", 5, 90, step_num=1),
            span("f", 10, 80, tf_function_call="notTraced-nonXla"),
            span("EagerLocalExecute: Mul", 20, 10),
        )
    )
    parents = parents_in(space, causes=True)
    assert (parents["Mul"], parents["epoch"]) == ("epoch", None)


def test_events_of_other_threads_are_never_parents():
    space = profile(host(span("outer:While", 0, 100), other=[span("inner:Mul", 10, 10)]))
    assert parents_in(space) == {"outer": None, "inner": None}


def test_parents_survive_joining_processes():
    def on(name):
        return profile(host(span("a:While", 0, 9), span("b:Mul", 1, 2)), hostnames=[name])

    trace = trace_of([on("one"), on("two")])
    assert list(trace.events.parents) == [NO_PARENT, 0, NO_PARENT, 2]
    assert list(trace.events.self_times) == [7 * US, 2 * US, 7 * US, 2 * US]


@pytest.mark.parametrize("epoch", [0, 1, 7])
def test_an_epoch_is_no_step_even_if_a_step_in_it_has_its_number(epoch):
    steps = [span("train", 10 + 20 * number, 10, step_num=number) for number in range(3)]
    ops = [span("a:Mul", 12 + 20 * number, 5) for number in range(3)]
    result = analysis.ops(profile(host(span("epoch", 0, 100, step_num=epoch), *steps, *ops)))
    assert (result.steps, result.wall_us) == (3, 30)


def test_a_call_counts_for_its_phase_even_while_another_thread_makes_a_longer_one():
    def serving(start, duration):
        calls = [span("PjitFunction(f)", at, 100) for at in (start + duration + 10, 9000)]
        return [span("$app.py:3 parse", start, duration), *calls]

    space = profile(host(span("a:Mul", 0, 1), *serving(100, 5000), other=serving(1000, 2000)))
    phases = {phase.name: phase for phase in analysis.why(space).phases}
    assert (phases["parse"].calls, phases["parse"].wall_us) == (2, 4900)


def test_the_steps_do_not_depend_on_which_events_are_loaded():
    marks = span("train", 0, 0, step_num=0), span("train", 0, 37, step_num=1)
    space = profile(host(span("a:Mul", 0, 1), *marks, span("EagerLocalExecute: Mul", 0, 0)))
    steps = trace_of(space).steps
    assert trace_of(space, causes=True).steps == trace_of(space, runtime_events=True).steps == steps


@pytest.mark.parametrize("names", ["01", "10"])
def test_device_steps_with_equal_times_are_in_order_of_their_numbers(names):
    tpu = plane("/device:TPU:0", {"Steps": [span(name, 0, 5) for name in names]})
    steps = trace_of(profile(host(span("a:Mul", 0, 1)), tpu)).steps
    assert [step.number for step in steps] == [0, 1]
