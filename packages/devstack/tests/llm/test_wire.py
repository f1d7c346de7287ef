"""Every kind of reply on every API, held to the types of the providers' own SDKs."""

import math
from dataclasses import dataclass
from typing import Any

import anthropic
import httpx2
import openai
import pytest
from openai.types.chat import ChatCompletion, ChatCompletionChunk
from openai.types.responses import Response, ResponseStreamEvent
from pydantic import TypeAdapter

from devstack.llm import Reply

HI = [{"role": "user", "content": "hi"}]
EXACT = {"strict": True, "extra": "forbid"}


@dataclass
class Api:
    path: str
    body: dict
    whole: TypeAdapter
    event: TypeAdapter
    sdk: Any


APIS = {
    "chat": Api(
        "chat/completions",
        {"model": "m", "messages": HI},
        TypeAdapter(ChatCompletion),
        TypeAdapter(ChatCompletionChunk),
        openai,
    ),
    "responses": Api(
        "responses",
        {"model": "m", "input": HI},
        TypeAdapter(Response),
        TypeAdapter(ResponseStreamEvent),
        openai,
    ),
    "messages": Api(
        "messages",
        {"model": "m", "messages": HI, "max_tokens": 9},
        TypeAdapter(anthropic.types.Message),
        TypeAdapter(anthropic.types.RawMessageStreamEvent),
        anthropic,
    ),
}


@pytest.fixture(params=APIS.values(), ids=list(APIS))
def api(request):
    return request.param


@pytest.fixture
def gpt(server, http):
    return openai.OpenAI(base_url=server.url, api_key="k", max_retries=0, http_client=http)


@pytest.fixture
def claude(server, http):
    url = server.anthropic_url
    return anthropic.Anthropic(base_url=url, api_key="k", max_retries=0, http_client=http)


@pytest.fixture
def create(api, gpt, claude):
    resource = {"responses": gpt.responses, "messages": claude.messages}
    return lambda **more: resource.get(api.path, gpt.chat.completions).create(**api.body, **more)


def test_replies_and_events_fit_the_sdks_types_strictly(server, http, api):
    for reply in (
        Reply.text("a b"),
        Reply.calls(("f", {"x": 1}), ("g", {}), text="so"),
        Reply.empty(),
        Reply.text("a", finish_reason="length"),
        Reply.text("a", finish_reason="content_filter"),
    ):
        server.add(reply, reply)
        url = f"{server.url}/{api.path}"
        api.whole.validate_json(http.post(url, json=api.body).text, **EXACT)
        usage = {"stream_options": {"include_usage": True}} if "chat" in api.path else {}
        stream = http.post(url, json=api.body | {"stream": True} | usage)
        events = [each for each in httpx2.EventSource(stream) if each.event != "ping"]
        if "chat" in api.path:
            assert events.pop().data == "[DONE]"
        assert len(events) >= 3
        for event in events:
            parsed = api.event.validate_json(event.data, **EXACT)
            assert event.event == getattr(parsed, "type", "message")


REPLY = Reply.calls(("f", {"city": "São Paulo"}), ("g", {}), text=" Two\n\ncalls é ", usage=(3, 4))


def test_a_stream_of_responses_adds_up_to_the_whole(server, gpt):
    server.add(REPLY)
    with gpt.responses.stream(model="m", input="hi") as stream:
        events = list(stream)
        final = stream.get_final_response()
    assert [event.sequence_number for event in events] == list(range(len(events)))
    snapshots = {e.output_index: e.snapshot for e in events if e.type.endswith(".delta")}
    assert snapshots == {0: " Two\n\ncalls é ", 1: '{"city": "S\\u00e3o Paulo"}', 2: "{}"}
    assert [final.output_text, *(call.arguments for call in final.output[1:])] == [
        *snapshots.values()
    ]
    assert (final.status, final.usage.total_tokens) == ("completed", 7)


def test_a_stream_of_messages_adds_up_to_the_whole(server, claude):
    server.add(REPLY)
    with claude.beta.messages.stream(**APIS["messages"].body) as stream:
        final = stream.get_final_message()
    text, *calls = final.content
    assert text.text == " Two\n\ncalls é "
    assert [(call.name, call.input) for call in calls] == [("f", {"city": "São Paulo"}), ("g", {})]
    assert (final.stop_reason, final.usage.input_tokens, final.usage.output_tokens) == (
        "tool_use",
        3,
        4,
    )


@pytest.mark.parametrize(
    ("reason", "in_responses", "in_messages"),
    [
        ("length", "max_output_tokens", "max_tokens"),
        ("content_filter", "content_filter", "refusal"),
    ],
)
def test_a_finish_reason_takes_each_apis_name(
    server, gpt, claude, reason, in_responses, in_messages
):
    server.default = Reply.call("f", '{"cut', finish_reason=reason)
    *_, last = gpt.responses.create(model="m", input="hi", stream=True)
    assert (last.type, last.response.output[0].status) == ("response.incomplete", "incomplete")
    assert last.response.incomplete_details.reason == in_responses
    assert claude.messages.create(**APIS["messages"].body).stop_reason == in_messages
    assert gpt.chat.completions.create(**APIS["chat"].body).choices[0].finish_reason == reason


def test_an_error_is_the_sdks_own(server, api, create):
    server.add(Reply.error(429, "slow down", retry_after=2))
    with pytest.raises(api.sdk.RateLimitError, match="slow down") as caught:
        create(stream=True)
    assert caught.value.response.headers["retry-after"] == "2"


@pytest.mark.parametrize(
    ("status", "kind"),
    [(400, "invalid_request_error"), (500, "api_error"), (529, "overloaded_error")],
)
def test_anthropics_errors_have_its_types(server, http, status, kind):
    server.add(Reply.error(status))
    reply = http.post(f"{server.url}/messages", json=APIS["messages"].body)
    assert reply.status_code == status
    assert anthropic.types.ErrorResponse.model_validate_json(reply.text, **EXACT).error.type == kind


def test_a_malformed_reply_fails_in_the_sdk(server, create):
    server.default = Reply.malformed()
    with pytest.raises(ValueError, match=r"Unterminated|EOF"):
        create()
    with pytest.raises(ValueError, match=r"Unterminated|EOF"):
        list(create(stream=True))


@pytest.mark.parametrize(
    ("fault", "error"), [(Reply.cut, httpx2.RemoteProtocolError), (Reply.hang, httpx2.ReadTimeout)]
)
def test_a_broken_stream_ends_with_its_text(server, http, api, fault, error):
    server.add(fault("so far"))
    received = []
    url, body = f"{server.url}/{api.path}", api.body | {"stream": True}
    with http.stream("POST", url, json=body) as reply:
        events = iter(httpx2.EventSource(reply))
        while " far" not in "".join(received):
            received.append(next(events).data)
        if fault == Reply.cut:
            with pytest.raises(error):
                next(events)
    server.add(fault("so far"))
    with pytest.raises(error):
        http.post(url, json=api.body, timeout=0.05 if fault == Reply.hang else 20)


def test_responses_remembers_a_conversation(server, gpt):
    server.add(Reply.call("f"), "a", "b", "c", "d")
    first = gpt.responses.create(model="m", input="hi", instructions="Only once.")
    (call,) = first.output
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "wet"}
    gpt.responses.create(model="m", input=[result], previous_response_id=first.id)
    gpt.responses.create(model="m", input=[*HI, {"type": "item_reference", "id": call.id}, result])
    for request in server.requests[1:]:
        assert (request.user_text, request.tool_results, request.system_text) == ("hi", ["wet"], "")
    gpt.responses.create(model="m", input="mine", conversation="conv_1")
    gpt.responses.create(model="m", conversation={"id": "conv_1"})
    assert server.requests[-1].user_text == "mine"


def test_responses_forgets_what_it_was_not_to_store(server, gpt):
    server.add("a")
    first = gpt.responses.create(model="m", input="hi", store=False)
    with pytest.raises(openai.BadRequestError, match="Previous response with id"):
        gpt.responses.create(model="m", input="hi", previous_response_id=first.id)
    with pytest.raises(openai.NotFoundError, match="Item with id"):
        gpt.responses.create(model="m", input=[{"id": first.output[0].id}])


def test_anthropics_sdk_sends_a_thread_again_that_is_not_found(server, claude):
    server.add("a", Reply.error(404, code="thread_not_found"), "b")
    thread = claude.beta.messages.thread(model="m", max_tokens=9, system="Be brief.")
    thread.send(*HI)
    thread.send(*HI)
    assert [each["thread"]["type"] for each in server.requests] == ["create", "continue", "create"]
    assert {each.system_text for each in server.requests} == {"Be brief."}


def test_a_custom_tool_is_called_with_free_text_in_chat_completions(server, gpt):
    server.add(Reply.call("sql", "SELECT 1"), "one")
    ask = {"model": "m", "tools": [{"type": "custom", "custom": {"name": "sql"}}]}
    raw = gpt.chat.completions.with_raw_response.create(**ask, messages=HI)
    message = ChatCompletion.model_validate_json(raw.text, **EXACT).choices[0].message
    (call,) = message.tool_calls
    assert call.custom.input == "SELECT 1"
    result = {"role": "tool", "tool_call_id": call.id, "content": "1"}
    gpt.chat.completions.create(**ask, messages=[*HI, message, result])
    assert server.requests[1].tool_results == ["1"]


def test_a_custom_tool_is_called_with_free_text_in_responses(server, gpt):
    server.add(Reply.call("sql", "SELECT 1"), "one")
    tools = [{"type": "custom", "name": "sql"}]
    ask = {
        "model": "m",
        "tools": [{"type": "namespace", "name": "db", "description": "", "tools": tools}],
    }
    events = list(gpt.responses.create(**ask, input="hi", stream=True))
    for event in events:
        APIS["responses"].event.validate_json(event.to_json(), **EXACT)
    (call,) = events[-1].response.output
    assert (call.type, call.input, call.namespace) == ("custom_tool_call", "SELECT 1", "db")
    result = {"type": "custom_tool_call_output", "call_id": call.call_id, "output": "1"}
    gpt.responses.create(**ask, input=[*HI, call, result])
    assert server.requests[1].tool_results == ["1"]


def test_models_and_token_counts_take_no_reply(server, gpt, claude):
    server.models = ["a", "b/c"]
    for sdk, kind in ((gpt, openai.types.Model), (claude, anthropic.types.ModelInfo)):
        listed = [kind.model_validate_json(each.to_json(), **EXACT) for each in sdk.models.list()]
        assert [each.id for each in listed] == ["a", "b/c"]
        assert sdk.models.retrieve("b/c").id == "b/c"
    short = claude.messages.count_tokens(model="m", messages=HI).input_tokens
    assert 0 < short < claude.messages.count_tokens(model="m", messages=HI * 2).input_tokens
    assert server.requests == []


@pytest.fixture
def embed(gpt):
    return lambda given, **more: [
        each.embedding for each in gpt.embeddings.create(model="e", input=given, **more).data
    ]


def test_embeddings_have_unit_length_in_every_form(server, gpt, embed):
    raw = gpt.embeddings.with_raw_response.create(model="e", input="a", encoding_format="float")
    (exact,) = openai.types.CreateEmbeddingResponse.model_validate_json(raw.text, **EXACT).data
    assert embed("a") == [exact.embedding]
    assert server.embedding_requests[1]["encoding_format"] == "base64"
    vectors = [*embed(["?", "!"]), *embed([1, 2]), *embed([[1], [2]]), *embed("a", dimensions=3)]
    assert [len(vector) for vector in vectors] == [1536] * 5 + [3]
    assert [math.hypot(*vector) for vector in vectors] == pytest.approx([1] * 6)
    assert len(set(map(tuple, vectors))) == 6


def test_texts_that_share_words_are_nearer(embed):
    query, near, far = embed(["Rain in Oslo?", "oslo has rain today", "The stock fell sharply"])
    assert math.dist(query, near) < 1.1 < math.dist(query, far)


def test_an_embedding_is_the_same_in_every_process_and_release(embed):
    assert embed("Rain in Oslo?", dimensions=3) == [
        pytest.approx([-0.7035, -0.7103, -0.0229], abs=1e-4)
    ]


@pytest.mark.parametrize("given", ["", [], [""], [[]], ["a", 1], ["a"] * 2049])
def test_an_embedding_of_nothing_or_too_much_is_refused(embed, given):
    with pytest.raises(openai.BadRequestError, match="input"):
        embed(given)
