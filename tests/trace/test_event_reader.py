"""The fast path for a profile's events must give the general decoder's results and errors."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, testing
from costwire._collect.collect import InputsWithOptions
from costwire._trace.xspace.load import event_reader
from costwire._trace.xspace.load.batches import decode_varints
from costwire.protos import XEvent, XLine, XSpace, XStat
from support.demo import record, varint
from support.event_readers import (
    SKIPPED_ID,
    by_fast_path,
    by_general_decoder,
    lines,
    outcome,
    sizes,
)
from support.profiles import Ref, host, plane, profile, span
from support.strategies import examples

THOROUGH = examples(400)


@THOROUGH
@given(lines(may_be_damaged=False))
def test_same_results(data):
    assert by_fast_path(data) == by_general_decoder(data)


@THOROUGH
@given(lines(may_be_damaged=True) | testing.mutated_encodings(XLine))
def test_same_verdict_on_damage(data):
    assert outcome(by_fast_path, data) == outcome(by_general_decoder, data)


def test_every_bit_of_an_event_that_follows_its_original():
    kinds = {"int64_value": 300, "str_value": "ab", "double_value": 0.5, "ref_value": 5}
    stats = [
        XStat(metadata_id=key, **{kind: kinds[kind]}) for key, kind in zip((3, 9, 9, 1), kinds)
    ]
    stats.append(XStat(metadata_id=9, str_value="é"))
    event = record(4, cw.encode(XEvent(metadata_id=1, offset_ps=10**9, duration_ps=5, stats=stats)))
    verdicts = set()
    for bit in range(8 * len(event)):
        flipped = (int.from_bytes(event, "little") ^ 1 << bit).to_bytes(len(event), "little")
        expected = outcome(by_general_decoder, event + flipped)
        assert outcome(by_fast_path, event + flipped) == expected, bit
        verdicts.add(expected is cw.DecodeError)
    assert verdicts == {True, False}


@pytest.mark.parametrize("id", [1, SKIPPED_ID, 300])
def test_every_bit_of_an_event_in_a_run_of_plain_ones(id):
    event = record(4, cw.encode(XEvent(metadata_id=id, offset_ps=10**9, duration_ps=4 * 10**7)))
    for bit in range(8 * len(event)):
        flipped = (int.from_bytes(event, "little") ^ 1 << bit).to_bytes(len(event), "little")
        data = event * 12 + flipped + event * 3
        assert outcome(by_fast_path, data) == outcome(by_general_decoder, data), bit


def test_full_caches_start_again(monkeypatch):
    monkeypatch.setattr(event_reader, "_CACHE_BYTES", 3000)
    stats = [XStat(metadata_id=1, str_value="x" * (n % 9)) for n in range(100)]
    line = XLine(
        events=[XEvent(metadata_id=1, offset_ps=n, stats=[s]) for n, s in enumerate(stats)]
    )
    assert by_fast_path(cw.encode(line), 10**6) == by_general_decoder(cw.encode(line))


@given(st.lists(st.integers(0, 2**64 - 1) | sizes, min_size=1))
def test_varint_columns(numbers):
    decoded = decode_varints([*map(varint, numbers), b""])
    assert [number % 2**64 for number in decoded] == [*numbers, 0]


def test_errors_are_those_of_the_general_decoder():
    ops = [span("a:Mul", n, 1, shape="(é)", group_id=n) for n in range(3)]
    kernels = [span("k", 5, 1, tf_op=Ref("a:Mul"), correlation_id=300)] * 2
    space = profile(host(*ops, span("other", 0, 9)), plane("/device:GPU:0", {"Stream #1": kernels}))
    data, refused = cw.encode(space), 0
    in_lines = [cw.encode(line) for plane in space.planes for line in plane.lines]
    for place in (data.index(line) + n for line in in_lines for n in range(len(line))):
        damaged = data[:place] + bytes([data[place] ^ 0x84]) + data[place + 1 :]
        inputs = InputsWithOptions(damaged, XSpace, "binary")
        try:
            decoded = cw.decode(XSpace, damaged)
        except cw.DecodeError as error:
            expected, refused = error, refused + 1
            with pytest.raises(cw.DecodeError) as raised:
                analysis.ops(inputs)
            assert (raised.value.offset, raised.value.path) == (expected.offset, expected.path)
            assert str(expected) in str(raised.value)
        else:
            assert analysis.events(inputs) == analysis.events(decoded)
    assert refused > 50


def test_an_event_that_is_cut_off_at_the_end_of_a_long_line():
    event = record(4, cw.encode(XEvent(metadata_id=1, offset_ps=1000, duration_ps=1000)))
    for size in range(1, len(event)):
        assert outcome(by_fast_path, event * 300 + event[:size]) is cw.DecodeError


@pytest.mark.parametrize("name", ["/host:CPU", "/device:GPU:0"])
@pytest.mark.parametrize("later_events", [0, 20_000])
def test_a_header_that_follows_the_events(name, later_events):
    (whole,) = profile(plane(name, {"Stream #1": [span("a:Mul", 5, 1)]})).planes
    events = cw.encode(XLine(events=whole.lines[0].events))
    header = cw.encode(XLine(name="Stream #2", display_name="late", timestamp_ns=7000))
    line = events + header + events * later_events
    data = record(1, cw.encode(whole) + record(3, line))
    found = analysis.events(InputsWithOptions(data, XSpace, "binary"))
    assert found == analysis.events(cw.decode(XSpace, data))
    assert found.events[-1].thread == "late"


def test_the_depth_limit_holds():
    data = cw.encode(profile(host(span("a:Mul", 0, 1, group_id=1))))
    with cw.limits(max_depth=3), pytest.raises(cw.Error, match="deeper than 3"):
        analysis.ops(InputsWithOptions(data, XSpace, "binary"))
