import json
import random

import pytest

from uiqa import UiqaError
from uiqa._events.messages import decode, encode, matches

FIELDS = ["type", "event"]


@pytest.mark.parametrize(
    ("kind", "message", "event"),
    [
        ("websocket", {"data": '{"event":"a","type":1}'}, ("a", {"event": "a", "type": 1})),
        ("websocket", {"data": "NaN"}, ("message", "NaN")),
        ("websocket", {"data": "{broken"}, ("message", "{broken")),
        ("sse", {"type": "a", "data": '{"type":"b"}'}, ("a", {"type": "b"})),
        ("socket.io", {"data": '42/chat,17["a",1,2]'}, ("a", [1, 2])),
        ("socket.io", {"data": '451-["a",{"num":0}]'}, ("a", {"num": 0})),
        *(("socket.io", {"data": own}, None) for own in ["2", "3probe", "40{}", "431[1]", "42[]"]),
        ("bridge", {"args": ["a"]}, ("a", None)),
        ("bridge", {"args": ['{"type":"a"}']}, ("a", {"type": "a"})),
        ("bridge", {"args": []}, ("message", None)),
    ],
)
def test_a_message_gets_its_name(kind, message, event):
    assert decode(kind, message, FIELDS) == event


def anything(rng, depth=2):
    simple = [None, True, rng.randint(-9, 9), 0.5, "".join(rng.choices('a"\\\né🎵[,', k=3))]
    if depth and rng.random() < 0.5:
        return rng.choice([[anything(rng, depth - 1)], {"k": anything(rng, depth - 1)}])
    return rng.choice(simple)


@pytest.mark.parametrize(
    "channel",
    [
        {"kind": "websocket"},
        {"kind": "websocket", "last": {"data": '{"event":"x"}'}},
        {"kind": "socket.io", "last": {"data": '42/chat,["x"]'}},
        {"kind": "sse", "types": ["message"]},
        {"kind": "sse", "types": ["a.b"]},
        {"kind": "sse", "types": None},
        {"kind": "bridge", "arity": 1},
        {"kind": "bridge", "arity": 2},
        {"kind": "bridge", "last": {"args": ['{"type":"x"}']}},
    ],
)
def test_what_is_emitted_is_read_back_as_the_same_event(channel):
    rng = random.Random(2)
    for _ in range(200):
        name, payload = rng.choice(["a.b", "é x", 'q"', "7", "null"]), {"v": anything(rng)}
        got = decode(channel["kind"], encode(channel, name, payload, FIELDS), FIELDS)
        assert got[0] == name
        assert matches(payload, got[1])


def test_no_text_makes_decoding_fail():
    rng = random.Random(3)
    pieces = ["42", "45", "1-", "/a,", "[", "]", "{", "}", '"type"', ":", ",", "9" * 5000, "null"]
    texts = ["".join(rng.choices(pieces, k=rng.randint(0, 7))) for _ in range(2000)]
    for text in [*texts, "[" * 100_000]:
        for kind in ("websocket", "socket.io", "sse", "bridge"):
            json.dumps(decode(kind, {"data": text, "args": [text]}, FIELDS))


def test_a_payload_with_no_room_for_the_name_is_refused():
    with pytest.raises(UiqaError, match="'type'"):
        encode({"kind": "websocket"}, "a", [1], FIELDS)


def test_only_objects_may_hold_more_than_is_expected():
    assert matches({"a": [{"b": 1}]}, {"a": [{"b": 1.0, "c": 2}], "d": 3})
    for expected, actual in [([1], [1, 2]), (1, True), (1, "1"), ({"a": None}, {}), ({}, [])]:
        assert not matches(expected, actual)
