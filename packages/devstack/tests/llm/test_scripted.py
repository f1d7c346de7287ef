import asyncio
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import httpx2
import openai
import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from devstack.llm import Reply, ScriptedLLM

HI = {"role": "user", "content": "hi"}
ASK = {"model": "m", "messages": [HI]}


@pytest.fixture
def sdk(server, http):
    client = openai.OpenAI(base_url=server.url, api_key="key", max_retries=0, http_client=http)
    return client.chat.completions


@pytest.fixture
def post(http):
    return lambda server, body=ASK: http.post(f"{server.url}/chat/completions", json=body)


def test_replies_come_in_order_and_requests_are_kept(server, sdk):
    server.add("one", lambda request: request["messages"][0]["content"].upper())
    assert server.remaining == 2
    assert [sdk.create(**ASK).choices[0].message.content for _ in range(2)] == ["one", "HI"]
    assert server.requests == [ASK, ASK]
    assert server.requests[0].headers["authorization"] == "Bearer key"
    assert server.remaining == 0


def test_the_sdk_accumulates_a_stream(server, sdk):
    text = " Two\n\ncalls\u2028é "
    server.add(Reply.calls(("f", {"city": "São Paulo"}), ("g", "{no"), text=text, usage=(3, 4)))
    with sdk.stream(**ASK, stream_options={"include_usage": True}) as stream:
        final = stream.get_final_completion()
    message = final.choices[0].message
    assert message.content == text
    assert [(c.function.name, c.function.arguments) for c in message.tool_calls] == [
        ("f", '{"city": "S\\u00e3o Paulo"}'),
        ("g", "{no"),
    ]
    assert (final.choices[0].finish_reason, final.usage.total_tokens) == ("tool_calls", 7)


def test_a_stream_has_usage_only_if_asked(server, sdk):
    server.add("a b")
    assert all(chunk.usage is None and chunk.choices for chunk in sdk.create(**ASK, stream=True))


def test_there_are_as_many_choices_as_asked_for(server, sdk):
    server.add("a")
    assert [choice.index for choice in sdk.create(**ASK, n=2).choices] == [0, 1]


@pytest.mark.parametrize(
    ("retry_after", "header"),
    [(2.0, "2"), (datetime(2030, 1, 1, tzinfo=UTC), "Tue, 01 Jan 2030 00:00:00 GMT")],
)
def test_an_error_is_the_sdks_own(server, sdk, retry_after, header):
    server.add(Reply.error(429, "slow down", retry_after=retry_after))
    with pytest.raises(openai.RateLimitError, match="slow down") as caught:
        sdk.create(**ASK)
    assert caught.value.code == "rate_limit_exceeded"
    assert caught.value.response.headers["retry-after"] == header


def test_a_cut_drops_the_connection_after_its_text_and_logs_nothing(server, http, post, caplog):
    server.add(Reply.cut("so far"), Reply.cut())
    received = []
    url = f"{server.url}/chat/completions"
    with (
        http.stream("POST", url, json={**ASK, "stream": True}) as reply,
        pytest.raises(httpx2.RemoteProtocolError),
    ):
        received.extend(e.json()["choices"][0]["delta"] for e in httpx2.EventSource(reply))
    assert "".join(delta["content"] for delta in received) == "so far"
    with pytest.raises(httpx2.RemoteProtocolError):
        post(server)
    assert not caplog.records


def test_a_hang_lasts_until_the_client_gives_up(server, sdk):
    server.add(Reply.hang())
    with pytest.raises(openai.APITimeoutError):
        sdk.create(**ASK, timeout=0.05)


def test_a_hang_does_not_hold_up_the_close(post, until):
    with ThreadPoolExecutor(1) as pool:
        with ScriptedLLM(Reply.hang()) as server:
            waiting = pool.submit(post, server)
            until(lambda: server.requests)
        assert waiting.result().status_code == 503


def test_a_request_past_the_end_fails_the_block(post):
    with pytest.raises(AssertionError, match=r"request 1.*'hi'"), ScriptedLLM() as server:
        reply = post(server)
    assert (reply.status_code, reply.json()["error"]["code"]) == (400, "script_exhausted")


def test_the_blocks_own_error_wins_and_tells_of_the_script(post):
    with pytest.raises(KeyError, match="also: ScriptedLLM has no reply"), ScriptedLLM() as server:
        post(server).json()["choices"]


@pytest.mark.parametrize(
    "function", [lambda request: request["nothing"], lambda request: None], ids=["raises", "none"]
)
def test_a_failing_reply_function_fails_the_block(post, function):
    with pytest.raises(AssertionError, match="raised") as caught, ScriptedLLM(function) as server:
        post(server)
    assert isinstance(caught.value.__cause__, KeyError | TypeError)


def test_the_default_answers_after_the_script(post):
    with ScriptedLLM("a", default="z") as server:
        replies = [post(server).json()["choices"][0]["message"]["content"] for _ in range(3)]
    assert replies == ["a", "z", "z"]


def test_it_opens_on_the_callers_loop_and_awaits_a_reply():
    async def reply(request):
        return "later"

    async def main():
        async with ScriptedLLM(reply) as server, httpx2.AsyncClient(trust_env=False) as http:
            return await http.post(f"{server.url}/chat/completions", json=ASK)

    assert asyncio.run(main()).json()["choices"][0]["message"]["content"] == "later"


def test_a_route_that_is_not_served_fails_the_block(http):
    with pytest.raises(AssertionError, match="POST /v1/audio/speech"), ScriptedLLM() as server:
        reply = http.post(f"{server.url}/audio/speech", json={})
    assert (reply.status_code, reply.json()["error"]["code"]) == (404, "unknown_url")


def test_a_websocket_fails_the_block():
    with (
        pytest.raises(AssertionError, match="WebSocket at /v1/responses"),
        ScriptedLLM() as server,
        pytest.raises(InvalidStatus),
        connect(f"{server.url}/responses".replace("http", "ws"), proxy=None),
    ):
        pass


def ask(post, server, user, system="none"):
    messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
    return post(server, ASK | {"messages": messages}).json()["choices"][0]["message"]["content"]


def test_replies_with_a_condition_go_first_and_keep_their_order(server, post):
    server.add("any")
    server.add("oslo 1", "oslo 2", when="Oslo")
    server.add("critic", when="You criticise")
    server.add("long", when=lambda request: len(request.user_text) > 20)
    assert ask(post, server, "x" * 21) == "long"
    assert ask(post, server, "Rome?", system="You criticise.") == "critic"
    assert [ask(post, server, "Is Oslo wet?") for _ in range(3)] == ["oslo 1", "oslo 2", "any"]


def test_concurrent_clients_each_get_their_own_replies(server, post):
    names = [f"<{number}>" for number in range(8)]
    for name in names:
        server.add(f"{name} a", f"{name} b", when=name)
    with ThreadPoolExecutor(8) as pool:
        got = list(pool.map(lambda name: [ask(post, server, name) for _ in "ab"], names))
    assert got == [[f"{name} a", f"{name} b"] for name in names]


@pytest.mark.parametrize(
    ("when", "complaint"),
    [("Oslo", "none of these:\n  'wet', when 'Oslo'"), (lambda request: 1 / 0, "ZeroDivision")],
)
def test_a_condition_that_is_not_met_or_raises_fails_the_block(post, when, complaint):
    server = ScriptedLLM()
    server.add("wet", when=when)
    with pytest.raises(AssertionError, match=complaint), server:
        post(server)


def test_it_works_without_the_agent_extra(python):
    code = """
        import sys
        extra = ["authlib", "jsonschema", "mcp", "opentelemetry", "yaml", "referencing"]
        sys.modules.update(dict.fromkeys([*extra, "devstack.agent", "openai", "pytest"]))
        from devstack.llm import ScriptedLLM
        with ScriptedLLM():
            pass
    """
    subprocess.run(python(code), check=True)


def test_misuse_is_explained(server):
    with pytest.raises(RuntimeError, match="until `with`"):
        _ = ScriptedLLM().url
    with pytest.raises(RuntimeError, match="only once"):
        server.__enter__()
    with pytest.raises(TypeError, match="a reply is"):
        server.add(["a"])
    with pytest.raises(TypeError, match="sync function"):
        server.add("a", when=asyncio.sleep)
    with pytest.raises(ValueError, match="400 to 599"):
        Reply.error(200)
