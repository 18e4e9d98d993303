"""Two ways to read the events of an encoded `XLine`, which must agree, and lines to try."""

from contextlib import contextmanager
from unittest import mock

from hypothesis import strategies as st

import costwire as cw
from costwire._trace.events import EventType
from costwire._trace.xspace.load import event_reader, plain_events
from costwire._trace.xspace.load.lines import Line
from costwire._trace.xspace.load.plane import Plane, StatNames
from costwire.protos import XEvent, XEventMetadata, XLine, XPlane, XStat, XStatMetadata
from support.demo import record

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


@contextmanager
def small_parts(size):
    """Make the reader treat a short line as it does a long one."""
    parts = mock.patch.multiple(event_reader, _PART_BYTES=size, _EVENTS_IN_A_BATCH=3)
    with parts, mock.patch.object(plain_events, "_BYTES_BETWEEN_BUILDS", 0):
        yield


def by_fast_path(data, batch_bytes=50):
    def classify(event):
        name, stats = PLANE.describe(event)
        found = EventType((name, event.num_occurrences), stats)
        return None if event.metadata_id == SKIPPED_ID else found

    line, rows = Line(data, 0, len(data)), []
    with small_parts(batch_bytes):
        batches = list(PLANE.reader(classify).read(data, line))
    for found in batches:
        for row, own in enumerate(found.types):
            columns = {name: found.numbers(name) for name in own.stats}
            numbers = {k: own.stats[k] + v[row] for k, v in columns.items() if v[row]}
            stats = comparable({**own.stats, **numbers})
            rows.append((own.name, found.offsets[row], found.durations[row], stats))
    return (line.header.name, line.header.display_name, line.header.timestamp_ns), rows
