"""Properties that hold for every message, and agreement with Google's runtime (upb)."""

import pickle

import pytest
from google.protobuf.internal import api_implementation
from hypothesis import given
from hypothesis import strategies as st

import costwire as cw
from costwire.testing import encodings, messages, mutated_encodings
from support.agreement import NAMES, assert_agreement, both_classes
from support.demo import TENSORFLOW_MESSAGES, EveryKind, Node
from support.reference import contents, fill
from support.strategies import examples

CLASSES = [*TENSORFLOW_MESSAGES, Node, EveryKind]
# One class is drawn for each example. Half are the two that have every kind of field.
classes = st.sampled_from(CLASSES) | st.sampled_from([Node, EveryKind])
for_many_classes = examples(500)


@for_many_classes
@given(classes.flatmap(messages))
def test_round_trip(message):
    encoded = cw.encode(message)
    decoded = cw.decode(type(message), encoded)
    assert decoded == message
    assert hash(decoded) == hash(message)
    assert cw.encode(decoded) == encoded
    assert cw.size(message) == len(encoded)
    assert pickle.loads(pickle.dumps(decoded)) == message


@for_many_classes
@given(classes, st.data())
def test_any_bytes_give_a_stable_message_or_a_decode_error(cls, data):
    encoded = data.draw(mutated_encodings(cls) | st.binary())
    try:
        decoded = cw.decode(cls, encoded)
    except cw.DecodeError as error:
        assert 0 <= error.offset < len(encoded)  # noqa: PT017
    else:
        assert cw.decode(cls, cw.encode(decoded)) == decoded


@for_many_classes
@given(st.sampled_from(NAMES), st.data())
def test_each_runtime_reads_what_the_other_writes(name, data):
    ours, theirs = both_classes(name)
    message = data.draw(messages(ours, unknown_fields=False))
    expected = fill(theirs(), message)
    assert contents(theirs.FromString(cw.encode(message))) == contents(expected)
    assert cw.decode(ours, expected.SerializeToString()) == message
    assert cw.size(message) == expected.ByteSize()


@for_many_classes
@given(st.sampled_from(NAMES), st.data())
def test_merge_agrees_with_google(name, data):
    ours, theirs = both_classes(name)
    base, update = data.draw(messages(ours)), data.draw(messages(ours))
    expected = fill(theirs(), base)
    expected.MergeFrom(fill(theirs(), update))
    assert contents(fill(theirs(), cw.merge(base, update))) == contents(expected)


@pytest.mark.skipif(api_implementation.Type() != "upb", reason="needs protobuf on upb")
@for_many_classes
@given(st.sampled_from(NAMES), st.data())
def test_mutated_bytes_agree_with_google(name, data):
    ours, theirs = both_classes(name)
    assert_agreement(ours, theirs, data.draw(mutated_encodings(ours) | encodings(ours)))
