"""Properties that hold for every message, and agreement with Google's runtime (upb)."""

import pickle
from functools import cache

import pytest
from demo import TENSORFLOW_MESSAGES, EveryKind, Node, full_name
from google.protobuf.message import DecodeError as GoogleDecodeError
from google.protobuf.unknown_fields import UnknownFieldSet
from hypothesis import given
from hypothesis import strategies as st
from reference import CONFORMANCE, contents, declare, fill, google_class, is_map
from strategies import merged_encodings, messages, mutated_encodings

import costwire as cw

ALL_TYPES = "protobuf_test_messages.proto3.TestAllTypesProto3"
_TENSORFLOW = {full_name(cls): cls for cls in TENSORFLOW_MESSAGES}

every_class = pytest.mark.parametrize("cls", [*TENSORFLOW_MESSAGES, Node, EveryKind], ids=full_name)
every_name = pytest.mark.parametrize("name", [*_TENSORFLOW, ALL_TYPES])


@cache
def both_classes(name):
    if name in _TENSORFLOW:
        return _TENSORFLOW[name], google_class(name)
    theirs = google_class(name, CONFORMANCE)
    return declare(theirs.DESCRIPTOR), theirs


@every_class
@given(data=st.data())
def test_round_trip(cls, data):
    message = data.draw(messages(cls))
    encoded = cw.encode(message)
    decoded = cw.decode(cls, encoded)
    assert decoded == message
    assert hash(decoded) == hash(message)
    assert cw.encode(decoded) == encoded
    assert cw.size(message) == len(encoded)
    assert pickle.loads(pickle.dumps(decoded)) == message


@every_class
@given(data=st.data())
def test_any_bytes_give_a_stable_message_or_a_decode_error(cls, data):
    encoded = data.draw(mutated_encodings(cls) | st.binary())
    try:
        decoded = cw.decode(cls, encoded)
    except cw.DecodeError as error:
        assert 0 <= error.offset < len(encoded)  # noqa: PT017
    else:
        assert cw.decode(cls, cw.encode(decoded)) == decoded


@every_name
def test_each_runtime_reads_what_the_other_writes(name):
    ours, theirs = both_classes(name)

    @given(messages(ours))
    def check(message):
        expected = fill(theirs(), message)
        assert contents(theirs.FromString(cw.encode(message))) == contents(expected)
        assert cw.decode(ours, expected.SerializeToString()) == message
        assert cw.size(message) == expected.ByteSize()

    check()


@every_name
def test_merge_agrees_with_google(name):
    ours, theirs = both_classes(name)

    @given(messages(ours), messages(ours))
    def check(base, update):
        expected = fill(theirs(), base)
        expected.MergeFrom(fill(theirs(), update))
        assert contents(fill(theirs(), cw.merge(base, update))) == contents(expected)

    check()


@every_name
def test_mutated_bytes_agree_with_google(name):
    ours, theirs = both_classes(name)

    @given(mutated_encodings(ours) | merged_encodings(ours))
    def check(data):
        assert_agreement(ours, theirs, data)

    check()


def assert_agreement(ours, theirs, data):
    try:
        expected = theirs.FromString(data)
    except GoogleDecodeError:
        with pytest.raises(cw.DecodeError):
            cw.decode(ours, data)
        return
    try:
        decoded = cw.decode(ours, data)
    except cw.DecodeError as error:
        assert is_known_strictness(ours, error), error  # noqa: PT017
        return
    if not has_set_aside_map_entry(expected):
        assert contents(theirs.FromString(cw.encode(decoded))) == contents(expected)


def is_known_strictness(cls, error):
    """upb leaves strings unchecked in GraphDebugInfo, the one proto2 file."""
    in_proto2 = "GraphDebugInfo" in full_name(cls) or "debug_info." in error.path.replace(
        "experimental_debug_info", ""
    )
    return in_proto2 and "UTF-8" in str(error)


def has_set_aside_map_entry(message):
    """upb moves a map entry with an unknown field in it to the parent's unknown fields."""
    maps = {field.number for field in message.DESCRIPTOR.fields if is_map(field)}
    if any(f.field_number in maps and f.wire_type == 2 for f in UnknownFieldSet(message)):
        return True
    for field, value in message.ListFields():
        items = value.values() if is_map(field) else value if field.is_repeated else [value]
        if any(has_set_aside_map_entry(item) for item in items if hasattr(item, "ListFields")):
            return True
    return False
