"""The fast path for a profile's events must give the general decoder's results and errors."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire import analysis, testing
from costwire._collect.collect import InputsWithOptions
from costwire._trace.events import EventType
from costwire._trace.xspace.load import event_reader, plain_events
from costwire._trace.xspace.load.batches import decode_varints
from costwire._trace.xspace.load.lines import Line
from costwire._trace.xspace.load.plane import Plane, StatNames
from costwire.protos import XEvent, XEventMetadata, XLine, XPlane, XSpace, XStat, XStatMetadata
from support.demo import record, varint
from support.profiles import Ref, host, plane, profile, span
from support.strategies import examples

STAT_NAMES = {
    6: "flag",
    0: "count",
    1: "text",
    2: "constant",
    3: "count",
    4: "size",
    5: "12",
    200: "other",
}
PLANE = Plane(
    XPlane(
        stat_metadata={key: XStatMetadata(name=name) for key, name in STAT_NAMES.items()},
        event_metadata={
            key: XEventMetadata(name=str(key), stats=[XStat(metadata_id=4, int64_value=7)][:key])
            for key in (0, 1, 2, 300, -1)
        },
    ),
    StatNames({"text"}, {"constant"}, {"count", "other"}, {"size"}, {"flag"}),
)
SKIPPED_ID = 2
THOROUGH = examples(400)

sizes = st.integers(0, 63).flatmap(lambda bits: st.integers(0, 2**bits - 1))
integers = sizes | sizes.map(lambda size: -size)
values = st.one_of(
    st.fixed_dictionaries({"int64_value": integers}),
    st.fixed_dictionaries({"uint64_value": sizes | st.integers(2**63, 2**64 - 1)}),
    st.fixed_dictionaries({"ref_value": st.sampled_from(list(STAT_NAMES))}),
    st.fixed_dictionaries({"double_value": st.floats(allow_nan=False)}),
    st.fixed_dictionaries({"bytes_value": st.binary(max_size=4)}),
    st.fixed_dictionaries(
        {"str_value": st.text(max_size=3) | st.sampled_from(["34", "x" * 130, "y" * 17000])}
    ),
    st.just({}),
)
stats = st.builds(
    lambda key, value: XStat(metadata_id=key, **value), st.sampled_from([*STAT_NAMES, 9]), values
)
events = st.builds(
    lambda times, **fields: cw.encode(XEvent(**times, **fields)),
    st.fixed_dictionaries({"offset_ps": integers})
    | st.fixed_dictionaries({}, optional={"num_occurrences": sizes}),
    metadata_id=st.sampled_from([0, 1, 2, 3, 300, -1]),
    duration_ps=integers,
    stats=st.lists(stats, max_size=4),
)
# Valid fields that no writer makes: overlong varints and tags, an unknown field, a group.
oddities = st.sampled_from(
    [b"\x10\x81\x80\x00", b"\x88\x00\x01", b"\x18" + b"\xff" * 9 + b"\x7f", b"x\x01", b"{|"]
)


@st.composite
def lines(draw, may_be_damaged):
    """Each event is followed by near copies, which the caches could take for the same."""
    fields = []
    for _ in range(draw(st.integers(1, 4))):
        pieces = draw(st.lists(events | events | oddities, min_size=1, max_size=2))
        body = b"".join(pieces) if draw(st.booleans()) else pieces[0]
        event = record(4, body)
        fields += [event, draw(st.sampled_from([event, b"\xa2\0" + event[1:], b"\x12\1a", b""]))]
        for _ in range(draw(st.integers(0, 4))):
            changed = bytearray(event)
            place = draw(st.integers(0, min(len(event) - 1, 200)))
            changed[place] ^= draw(st.sampled_from([1, 2, 8, 64, 128]))
            if may_be_damaged or is_valid(bytes(changed)):
                fields.append(bytes(changed))
    return b"".join(fields)


def is_valid(data):
    return outcome(by_general_decoder, data) is not cw.DecodeError


def outcome(read, data):
    try:
        return read(data)
    except cw.DecodeError:
        return cw.DecodeError


def comparable(stats):
    return {
        key: value % 2**64 if type(value) is int else repr(value) for key, value in stats.items()
    }


def by_general_decoder(data):
    line, rows = cw.decode(XLine, data), []
    for event in line.events:
        if event.metadata_id != SKIPPED_ID:
            name, stats = PLANE.describe(event)
            name = name, event.num_occurrences
            rows.append((name, event.offset_ps or 0, event.duration_ps, comparable(stats)))
    return (line.name, line.display_name, line.timestamp_ns), rows


def by_fast_path(data, batch_bytes=50):
    def classify(event):
        name, stats = PLANE.describe(event)
        found = EventType((name, event.num_occurrences), stats)
        return None if event.metadata_id == SKIPPED_ID else found

    line, rows = Line(data, 0, len(data)), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(event_reader, "_PART_BYTES", batch_bytes)
        patch.setattr(event_reader, "_EVENTS_IN_A_BATCH", 3)
        patch.setattr(plain_events, "_BYTES_BETWEEN_BUILDS", 0)
        batches = list(PLANE.reader(classify).read(data, line))
    for found in batches:
        for row, own in enumerate(found.types):
            columns = {name: found.numbers(name) for name in own.stats}
            numbers = {k: own.stats[k] + v[row] for k, v in columns.items() if v[row]}
            stats = comparable({**own.stats, **numbers})
            rows.append((own.name, found.offsets[row], found.durations[row], stats))
    return (line.header.name, line.header.display_name, line.header.timestamp_ns), rows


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
