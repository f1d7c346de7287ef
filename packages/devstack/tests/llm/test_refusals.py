"""The requests that each API refuses, and the view of those that it takes."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from devstack.llm._apis.base import RefusalError
from devstack.llm._apis.embeddings import embed
from devstack.llm._apis.strict import problem_with
from devstack.llm._apis.table import APIS
from devstack.llm._replies import Content


def closed(**properties):
    schema = {"type": "object", "properties": properties}
    return schema | {"required": list(properties), "additionalProperties": False}


def nested(levels):
    return closed(a=nested(levels - 1)) if levels else TEXT


TEXT = {"type": "string"}
SCHEMA = closed(a={"anyOf": [{"$ref": "#/$defs/b"}, {"type": "array", "items": TEXT}]})
SCHEMA["$defs"] = {"b": {"type": "string", "enum": ["x"], "format": "date"}}
STRICT = {"name": "f", "strict": True}

HI = {"role": "user", "content": "hi"}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
CALLING = {"role": "assistant", "content": None, "tool_calls": [CALL]}
ANSWER = {"role": "tool", "tool_call_id": "c", "content": "ok"}
ITEM = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
OUTPUT = {"type": "function_call_output", "call_id": "c", "output": "ok"}
USE = {"role": "assistant", "content": [{"type": "tool_use", "id": "c", "name": "f", "input": {}}]}
BLOCK = {"type": "tool_result", "tool_use_id": "c", "content": [{"type": "text", "text": "ok"}]}
RESULT = {"role": "user", "content": [BLOCK]}
TOOL = {"name": "f", "input_schema": SCHEMA}

CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"
GOOD = {
    CHAT: {
        "model": "m",
        "messages": [{"role": "developer", "content": "Be brief."}, HI, CALLING, ANSWER],
        "tools": [{"type": "function", "function": STRICT | {"parameters": SCHEMA}}],
        "response_format": {"type": "json_schema", "json_schema": STRICT | {"schema": SCHEMA}},
    },
    RESPONSES: {
        "model": "m",
        "instructions": "Be brief.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "hi"}]},
            {"type": "reasoning", "id": "rs_1", "summary": []},
            ITEM,
            OUTPUT,
        ],
        "tools": [{"type": "function", **STRICT, "parameters": SCHEMA}],
        "text": {"format": {"type": "json_schema", **STRICT, "schema": SCHEMA}},
    },
    MESSAGES: {
        "model": "m",
        "max_tokens": 9,
        "system": [{"type": "text", "text": "Be brief."}],
        "messages": [HI, USE, RESULT],
        "tools": [TOOL],
        "thread": {"type": "create"},
    },
}


@pytest.fixture
def post(devstack_llm, http):
    return lambda path, **change: http.post(
        devstack_llm.anthropic_url + path, json=GOOD[path] | change
    )


@pytest.mark.parametrize("path", GOOD)
def test_the_view_is_the_same_for_every_api(devstack_llm, post, path):
    devstack_llm.add("fine")
    assert post(path).status_code == 200
    (seen,) = devstack_llm.requests
    assert (seen, seen.path) == (GOOD[path], path)
    assert (seen.system_text, seen.user_text) == ("Be brief.", "hi")
    assert (seen.tool_names, seen.tool_results) == (["f"], ["ok"])


@pytest.mark.parametrize(
    ("path", "change", "complaint"),
    [
        (CHAT, {"model": None}, "'model'"),
        (CHAT, {"messages": []}, "'messages'"),
        (CHAT, {"messages": [{"role": "robot", "content": ""}]}, "messages.0.role"),
        (CHAT, {"messages": [{"role": "user", "content": {"a": 1}}]}, "'messages.0.content'"),
        (CHAT, {"messages": [HI, {"role": "assistant", "content": None}]}, "content is required"),
        (CHAT, {"messages": [HI, ANSWER]}, "must be a response"),
        (CHAT, {"messages": [HI, CALLING, ANSWER, ANSWER]}, "must be a response"),
        (CHAT, {"messages": [HI, CALLING]}, "These have none: c"),
        (CHAT, {"messages": [HI, CALLING, HI, ANSWER]}, "These have none: c"),
        (CHAT, {"tools": []}, "'tools'"),
        (CHAT, {"tools": [{"type": "function", "name": "f"}]}, "'function' is required"),
        (CHAT, {"tools": [{"type": "function", "function": {"name": "a.b"}}]}, "function.name"),
        (CHAT, {"tools": None, "tool_choice": "auto"}, "only allowed"),
        (CHAT, {"stream_options": {"include_usage": True}}, "only allowed"),
        (CHAT, {"response_format": {"type": "json_object"}}, "the word 'json'"),
        (CHAT, {"response_format": {"type": "json_schema"}}, "Missing"),
        (RESPONSES, {"model": None}, "'model'"),
        (RESPONSES, {"input": None}, "One of 'input'"),
        (RESPONSES, {"input": [HI, OUTPUT]}, "No tool call found"),
        (RESPONSES, {"input": [HI, ITEM]}, "No tool output found"),
        (RESPONSES, {"input": [ITEM | {"id": "c"}, OUTPUT]}, "input.0.id"),
        (RESPONSES, {"input": [HI, ANSWER]}, "input.1.role"),
        (RESPONSES, {"input": [{"role": "user", "content": BLOCK["content"]}]}, "'input_text'"),
        (RESPONSES, {"input": [GOOD[RESPONSES]["input"][0] | {"role": "assistant"}]}, "'refusal'"),
        (RESPONSES, {"tools": GOOD[CHAT]["tools"]}, "'name' is required"),
        (RESPONSES, {"text": {"format": {"type": "json_object"}}}, "the word 'json'"),
        (MESSAGES, {"max_tokens": None}, "'max_tokens'"),
        (MESSAGES, {"messages": [HI | {"role": "system"}, HI]}, "top-level 'system'"),
        (MESSAGES, {"messages": [HI, USE, ANSWER]}, "messages.2.role"),
        (MESSAGES, {"messages": [HI, RESULT]}, "unexpected `tool_use_id`"),
        (MESSAGES, {"messages": [HI, USE]}, "immediately after: c"),
        (MESSAGES, {"messages": [HI, USE, HI, RESULT]}, "immediately after: c"),
        (MESSAGES, {"messages": [HI | {"content": ""}]}, "non-empty content"),
        (MESSAGES, {"messages": [HI | {"content": [{"type": "text", "text": ""}]}]}, "0.text"),
        (MESSAGES, {"tools": GOOD[CHAT]["tools"]}, "'input_schema' are required"),
        (MESSAGES, {"tools": [TOOL, TOOL]}, "unique"),
    ],
)
def test_a_request_of_the_wrong_shape_is_refused_and_takes_no_reply(
    devstack_llm, post, path, change, complaint
):
    devstack_llm.add("kept")
    reply = post(path, **change)
    assert reply.status_code == 400
    assert complaint in reply.json()["error"]["message"]
    assert (post(path).status_code, len(devstack_llm.requests)) == (200, 2)


@pytest.mark.parametrize("body", ["{", "[]", '{"model": NaN}', "[" * 100_000], ids=len)
def test_a_body_that_is_no_json_object_is_refused(devstack_llm, http, body):
    reply = http.post(f"{devstack_llm.url}/responses", content=body)
    assert "not a JSON object" in reply.json()["error"]["message"]


def test_an_unknown_thread_is_not_found(post):
    reply = post(MESSAGES, thread={"type": "continue", "previous_message_id": "msg_9"})
    assert reply.status_code == 404
    assert reply.json()["error"]["details"] == {"error_code": "thread_not_found"}


def test_chat_takes_the_older_form_of_a_call(devstack_llm, post):
    devstack_llm.add("fine")
    call = {"role": "assistant", "function_call": {"name": "f", "arguments": "{}"}}
    messages = [HI, call, {"role": "function", "name": "f", "content": "done"}]
    assert post(CHAT, messages=messages).status_code == 200
    assert devstack_llm.requests[0].tool_results == ["done"]


def test_anthropic_takes_results_in_several_messages_and_its_own_tools(devstack_llm, post):
    devstack_llm.add("fine")
    messages = [HI, HI, USE, RESULT, HI, {"role": "assistant", "content": ""}]
    tools = [{"type": "web_search_20250305", "name": "web_search"}]
    assert post(MESSAGES, messages=messages, tools=tools).status_code == 200


@pytest.fixture
def replies_to(post):
    """Send a schema in each of the four places where OpenAI takes one."""

    def replies_to(schema, strict=True):
        function = {"name": "f", "strict": strict, "parameters": schema}
        named = {"name": "f", "strict": strict, "schema": schema}
        return [
            post(CHAT, tools=[{"type": "function", "function": function}]),
            post(CHAT, response_format={"type": "json_schema", "json_schema": named}),
            post(RESPONSES, tools=[{"type": "function", **function}]),
            post(RESPONSES, text={"format": {"type": "json_schema", **named}}),
        ]

    return replies_to


def enum(count, length=1):
    return {"type": "string", "enum": [str(number).zfill(length) for number in range(count)]}


@pytest.mark.parametrize(
    ("schema", "complaint"),
    [
        (closed(a=TEXT) | {"anyOf": [closed()]}, "top level"),
        (closed(a={"type": ["object", "null"]}), "('properties', 'a'), 'additionalProperties'"),
        (closed(a=TEXT) | {"required": []}, "Missing 'a'"),
        (closed() | {"required": ["b"]}, "Extra required key 'b'"),
        (closed(a={"type": "str"}), "'str' is not a valid type"),
        (closed(a={"$ref": "#/$defs/missing"}), "was not found"),
        (closed(a={"oneOf": [TEXT]}), "'oneOf' is not permitted"),
        (closed(a={"type": "array"}), "missing items"),
        (closed(a={"type": "array", "items": {}}), "'items'), schema must have a 'type' key"),
        (closed(a={"anyOf": [TEXT | {"format": "uri"}]}), "'uri' is not a valid format"),
        (closed(a={"$ref": "#", "description": "d"}), "cannot have keywords {'description'}"),
        (closed(a=TEXT, b={"$ref": "#/properties/a"}), "only point to definitions"),
        (closed() | {"$defs": {"b": {"type": "object"}}}, "('$defs', 'b')"),
        (nested(11), "10 levels"),
        (closed(a=enum(600), b=enum(401)), "1001 enum values"),
        (closed(a=enum(251, 60)), "limit is 15000"),
        (closed(a=enum(2, 60_000)), "limit is 120000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_schema_that_openai_refuses_is_refused_only_if_strict(
    devstack_llm, replies_to, schema, complaint
):
    errors = [reply.json()["error"] for reply in replies_to(schema)]
    assert all(complaint in error["message"] for error in errors)
    assert [error["param"] for error in errors] == [
        *("tools[0].function.parameters", "response_format"),
        *("tools[0].parameters", "text.format.schema"),
    ]
    devstack_llm.default = "fine"
    assert {reply.status_code for reply in replies_to(schema, strict=False)} == {200}


def test_a_strict_schema_may_have_5000_properties():
    properties = {f"p{number}": TEXT for number in range(5000)}
    assert problem_with(closed(**properties)) is None
    assert "5001 properties" in problem_with(closed(**properties, last=TEXT))


def test_a_strict_schema_at_the_limits_passes(devstack_llm, replies_to):
    devstack_llm.default = "fine"
    schema = closed(
        deep=nested(9),
        many=enum(1000),
        again={"anyOf": [{"$ref": "#"}, {"type": "null"}]},
        oneOf=TEXT | {"default": "a", "minLength": 1, "pattern": "^a"},
        empty={"type": "object", "properties": {}, "additionalProperties": False},
    )
    assert {reply.status_code for reply in replies_to(schema)} == {200}


def places(value):
    """Yield each container in a JSON value, with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


WORDS = st.sampled_from(["", "type", "id", "tools", "text", "custom", "namespace", "object", "é"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | WORDS,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner, max_size=2),
    max_leaves=3,
)


@settings(max_examples=10, derandomize=True, database=None, deadline=None)
@given(VALUES)
def test_a_spoiled_request_is_answered_or_refused(bad):
    reply = Content("a", calls=(("f", "{}"),))
    for kind in APIS:
        body = json.loads(json.dumps(GOOD[kind.path]))
        for container, key in places(body):
            good, container[key] = container[key], bad
            with contextlib.suppress(RefusalError):
                api = kind()
                assert all(isinstance(turn.text, str) for turn in api.read(body).turns)
                api.check(body)
                json.dumps(api.render(reply, body, 1))
            container[key] = good
    with contextlib.suppress(RefusalError):
        assert embed({"model": "e", "input": bad, "dimensions": 2})["data"]
