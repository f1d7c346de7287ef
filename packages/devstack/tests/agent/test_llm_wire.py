import contextlib
import json
import re
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack.agent import Reply
from devstack.agent._base.json import parse_json
from devstack.agent._llm.structured import json_in
from devstack.agent._llm.wire import Accumulator, error_of, retry_after
from devstack.agent._planning.toolbox import wire_name
from devstack.llm._apis.chat import ChatCompletions
from devstack.llm._replies import content_of

quick = settings(max_examples=25, derandomize=True, database=None, deadline=None)

texts = st.text('aZ09 .-_`{}"\\\r\n\0é\u2028\U0001f600', max_size=30)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | texts,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
REQUEST = {
    "model": "m",
    "messages": [{"role": "user", "content": [{"type": "text", "text": "hi"}]}],
    "stream": True,
    "stream_options": {"include_usage": True},
    "response_format": {"type": "json_object"},
}


def read(*chunks):
    accumulator = Accumulator()
    for chunk in chunks:
        accumulator.feed(chunk)
    return accumulator.result()


def render(reply):
    """Return a reply's whole body, and the chunks of its stream."""
    whole, opening, closing = ChatCompletions().render(content_of(reply), REQUEST, 1)
    return whole, [event.data for event in (*opening, *closing[:-1])]


def delta(**fields):
    return {"choices": [{"delta": fields}]}


def spoiled(value, bad):
    """Yield copies of a JSON value, each with one part replaced."""
    yield bad
    if isinstance(value, dict):
        yield from ({**value, k: part} for k in value for part in spoiled(value[k], bad))
    elif isinstance(value, list):
        yield from ([part, *value[1:]] for first in value[:1] for part in spoiled(first, bad))


@quick
@given(texts, st.lists(values, min_size=1, max_size=3))
def test_a_stream_reads_the_same_as_the_whole(text, arguments):
    reply = Reply.calls(*(("f", {"x": value}) for value in arguments), text=text)
    whole, chunks = render(reply)
    streamed = read(*chunks)
    assert streamed == read(whole)
    assert streamed.text == text
    assert [json.loads(call.arguments)["x"] for call in streamed.tool_calls] == arguments


@quick
@given(values)
def test_a_spoiled_reply_is_read_or_is_a_value_error(bad):
    whole, chunks = render(Reply.call("f", text="a"))
    for good in (whole, *chunks[:-2]):
        for chunk in spoiled(good, bad):
            with contextlib.suppress(ValueError):
                completion = read(chunk)
                assert completion.usage is None or completion.usage.total_tokens > 0


@quick
@given(values)
def test_a_spoiled_error_raises_nothing(bad):
    for body in spoiled({"error": {"message": "m", "code": "c", "param": "p"}}, bad):
        assert error_of(500, {}, json.dumps(body)).code == "llm_unavailable"


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_calls_are_told_apart_without_an_index_of_their_own(index):
    calls = [{"id": n, **index, "function": {"name": n, "arguments": "{}"}} for n in "ab"]
    completion = read(*(delta(tool_calls=[call]) for call in calls))
    assert [(c.name, c.arguments) for c in completion.tool_calls] == [("a", "{}"), ("b", "{}")]


def test_missing_and_repeated_ids_and_loose_arguments_are_mended():
    calls = [
        {"id": "x", "function": {"name": "f", "arguments": {"a": 1}}},
        {"id": "x", "function": {"name": "f", "arguments": ""}},
        {"function": {"name": "f"}},
    ]
    mended = read({"choices": [{"message": {"tool_calls": calls}}]}).tool_calls
    assert len({call.id for call in mended}) == 3
    assert [call.arguments for call in mended] == ['{"a": 1}', "{}", "{}"]


def test_reasoning_and_signatures_go_back_in_the_message():
    signature = {"google": {"thought_signature": "abc"}}
    message = read(
        delta(reasoning_content="th"),
        delta(reasoning_content="ink", tool_calls=[{"id": "c", "function": {"name": "f"}}]),
        delta(tool_calls=[{"extra_content": signature}]),
    ).message
    assert message["reasoning_content"] == "think"
    assert message["tool_calls"][0]["extra_content"] == signature


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        ("120", 120),
        ("0.5", 0.5),
        ("Sun, 06 Nov 1994 08:49:37 GMT", 7),
        ("Sunday, 06-Nov-94 08:49:37 GMT", 7),
        ("Sun Nov  6 08:49:37 1994", 7),
        ("Sat, 05 Nov 1994 08:49:37 GMT", 0),
        *((junk, None) for junk in ("", "-1", "nan", "inf", "soon")),
    ],
)
def test_retry_after_is_read_in_every_form_on_the_servers_clock(value, seconds):
    assert retry_after({"retry-after": value, "date": "Sun, 06 Nov 1994 08:49:30 GMT"}) == seconds


def test_retry_after_falls_back_on_our_clock_and_prefers_milliseconds():
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert 3000 < retry_after({"retry-after": later}) <= 3600
    assert retry_after({"retry-after": "1", "retry-after-ms": "250"}) == 0.25


@quick
@given(texts | st.integers().map("Sun, 06 Nov {} 08:49:37 GMT".format))
def test_no_retry_after_raises_or_is_negative(value):
    assert (retry_after({"retry-after": value}) or 0) >= 0


@quick
@given(values, st.sampled_from(["{}", "```json\n{}\n```", "Sure!\n```\n{}\n```\nAnything else?"]))
def test_json_is_found_bare_or_fenced(value, form):
    assert json_in(form.format(json.dumps([value, "```"]))) == [value, "```"]


def test_endless_nesting_is_a_value_error():
    with pytest.raises(ValueError, match="deeply"):
        parse_json("[" * 100_000)


@quick
@given(st.lists(texts | st.sampled_from(["a.b", "a/b", "a_b", "x" * 70, "x" * 71])))
def test_every_tool_gets_a_valid_name_of_its_own(names):
    taken = []
    for name in names:
        taken.append(wire_name(name, taken))
    assert len(set(taken)) == len(names)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name) for name in taken)
