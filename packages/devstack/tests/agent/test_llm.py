import asyncio
import contextlib
import ssl
import time
from types import SimpleNamespace

import pydantic
import pytest

from devstack import Assembly, ConfigError, Identity, Layer
from devstack.agent import AgentError, Reply, ScriptedLLM
from devstack.agent._base.settings import LlmConfig
from devstack.agent._llm.corrections import provider_of
from devstack.agent._llm.layer import llm

HI = [{"role": "user", "content": "hi"}]
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OSLO = '{"city": "Oslo"}'


class Model:
    """The layer, open, in front of a scripted server."""

    def __init__(self, server, stack):
        self.server, self.stack = server, stack

    async def complete(self, tenant="a", messages=HI, **options):
        return await self.stack[llm].complete(Identity(tenant, "u", "s"), messages, **options)

    def ask(self, *arguments, **options):
        return self.stack.call(self.complete, *arguments, **options)

    def failure(self, *arguments, **options):
        with pytest.raises(AgentError) as caught:
            self.ask(*arguments, **options)
        return caught.value

    @property
    def formats(self):
        return [r.get("response_format", {}).get("type") for r in self.server.requests]


@pytest.fixture
def scripted():
    with contextlib.ExitStack() as held:

        def scripted(*replies, default=None, audit=None, **settings):
            server = held.enter_context(ScriptedLLM(*replies, default=default))
            app = Assembly()
            app.add(llm)
            if audit:
                app.add(Layer("audit", lambda: audit))
            config = LlmConfig(**{"base_url": server.url, "model": "m", "backoff": 0} | settings)
            return Model(server, held.enter_context(app.assemble(SimpleNamespace(llm=config))))

        yield scripted


# The layer and the driver


def test_a_request_carries_the_config(scripted, monkeypatch):
    monkeypatch.setenv("THE_KEY", "sk-secret\n")
    hidden = []
    model = scripted(
        Reply.text("hello", usage=(3, 4)),
        api_key_env="THE_KEY",
        audit=SimpleNamespace(hide=hidden.append),
        max_tokens=9,
        parameters={"temperature": 0, "tool_choice": "auto"},
    )
    completion = model.ask()
    assert (completion.text, completion.usage.total_tokens) == ("hello", 7)
    [request] = model.server.requests
    assert request == {"model": "m", "messages": HI, "max_tokens": 9, "temperature": 0}
    assert request.headers["authorization"] == "Bearer sk-secret"
    assert hidden == ["sk-secret"]


def test_a_key_that_the_provider_quotes_is_masked(scripted):
    error = scripted(Reply.error(401, "bad key sk-secret"), api_key="sk-secret").failure()
    assert "bad key [redacted]" in str(error)


@pytest.mark.parametrize("settings", [{"api_key_env": "NOT_SET_HERE"}, {"api_key": "sk\nsecret"}])
def test_a_bad_key_fails_the_boot_without_being_shown(scripted, settings):
    with pytest.raises(ConfigError) as caught:
        scripted(**settings)
    assert "secret" not in str(caught.value)


@pytest.mark.parametrize(
    "settings",
    [
        {"base_url": "localhost:80"},
        {"base_url": "http://localhost:port"},
        {"base_url": "http://me:secret@localhost"},
        {"api_key": "secret", "api_key_env": "KEY"},
        {"parameters": {"stream": True}},
        {"budget_period": 1},
        {"timeout": float("nan")},
        {"retry": 1},
    ],
)
def test_a_bad_table_is_refused(settings):
    with pytest.raises(pydantic.ValidationError) as caught:
        LlmConfig(**{"base_url": "http://localhost", "model": "m"} | settings)
    assert "secret" not in str(caught.value)


def test_loopback_needs_neither_proxy_nor_certificates(scripted, monkeypatch):
    with ScriptedLLM() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        for loader in ("load_verify_locations", "set_default_verify_paths"):
            monkeypatch.setattr(ssl.SSLContext, loader, None)
        assert scripted("direct").ask().text == "direct"


def test_opening_the_layer_builds_no_http_client(scripted, monkeypatch):
    monkeypatch.setattr("httpx2.AsyncClient", None)
    assert scripted(base_url="https://127.0.0.1/v1").stack[llm]


def test_an_incomplete_identity_sends_nothing(scripted):
    model = scripted()
    with pytest.raises(AgentError, match="tenant"):
        model.ask(None)
    assert not model.server.requests


def test_text_that_has_no_utf8_form_still_travels(scripted):
    model = scripted(lambda request: request["messages"][0]["content"], token_budget=99)
    assert model.ask(messages=[{"role": "user", "content": "a\ud800"}]).text == "a\ud800"


def test_a_stream_delivers_text_and_gathers_calls(scripted):
    pieces = []
    reply = Reply.calls(("f", OSLO), ("g", {}), text="one two", usage=(1, 2))
    completion = scripted(reply).ask(on_text=pieces.append)
    assert pieces == ["one", " two"]
    assert [(c.name, c.arguments) for c in completion.tool_calls] == [("f", OSLO), ("g", "{}")]
    assert completion.usage.total_tokens == 3


@pytest.mark.parametrize("kind", [ValueError, TimeoutError])
def test_a_callbacks_error_is_the_callers_own(scripted, kind):
    async def fail(text):
        raise kind("mine")

    with pytest.raises(kind, match="mine"):
        scripted("one two").ask(on_text=fail)


# Retry

FAULTS = [
    (Reply.error(429), "llm_rate_limited"),
    (Reply.error(503), "llm_unavailable"),
    (Reply.cut(), "llm_unavailable"),
    (Reply.malformed('{"error": {"message": "overloaded"}}'), "llm_unavailable"),
    (Reply.empty(), "llm_empty_reply"),
    (Reply.malformed(), "llm_malformed_reply"),
    (Reply.malformed('{"choices": [7]}'), "llm_malformed_reply"),
]


@pytest.mark.parametrize(("fault", "code"), FAULTS)
def test_a_passing_fault_is_retried_and_a_lasting_one_has_its_code(scripted, fault, code):
    model = scripted(retries=1)
    for on_text in (None, [].append):
        model.server.add(fault, "fine", fault, fault)
        assert model.ask(on_text=on_text).text == "fine"
        assert model.failure(on_text=on_text).code == code


@pytest.mark.parametrize(
    ("fault", "code"),
    [
        (Reply.error(400), "llm_bad_request"),
        (Reply.error(401), "llm_unauthorized"),
        (Reply.error(429, code="insufficient_quota"), "llm_quota_exceeded"),
        (Reply.error(429, retry_after=3600), "llm_rate_limited"),
        (Reply.error(503, retry_after="Fri, 31 Dec 9999 23:59:59 GMT"), "llm_unavailable"),
        (Reply.text("", finish_reason="content_filter"), "llm_refused"),
        (Reply.text("", finish_reason="length"), "llm_truncated"),
    ],
)
def test_what_a_retry_cannot_mend_is_not_retried(scripted, fault, code):
    assert scripted(fault).failure().code == code


def test_retry_after_takes_the_place_of_the_backoff(scripted):
    times = []

    def at(reply):
        return lambda request: times.append(time.monotonic()) or reply

    scripted(at(Reply.error(429, retry_after=0.05)), at("fine"), backoff=30).ask()
    assert 0.049 <= times[1] - times[0] < 15


def test_a_hang_times_out(scripted):
    assert scripted(Reply.hang(), timeout=0.05, retries=0).failure().code == "llm_timeout"


def test_a_server_that_is_down_is_unavailable_and_costs_nothing(scripted):
    model = scripted("back", token_budget=20, retries=3)
    with model.server._stack.stopped("http"):
        assert model.failure().code == "llm_unavailable"
    assert model.ask().text == "back"


@pytest.mark.parametrize(
    "fault", [Reply.cut("half"), Reply.malformed('{"choices": [{"delta": {"content": "half"}}]}')]
)
def test_delivered_text_is_never_replayed(scripted, fault):
    pieces = []
    assert "already delivered" in str(scripted(fault).failure(on_text=pieces.append))
    assert pieces == ["half"]


# Limits


def test_a_spent_budget_stops_only_its_tenant(scripted):
    model = scripted(default=Reply.text("ok", usage=(10, 50)), token_budget=120)
    model.ask(), model.ask()
    assert model.failure().code == "llm_budget_exceeded"
    model.ask("b")
    first, second, other = (request["max_tokens"] for request in model.server.requests)
    assert (first - second, other) == (60, first)


@pytest.mark.parametrize(("used", "served"), [(38, 4), (1, 12)])
def test_concurrent_requests_neither_overspend_nor_fail_needlessly(scripted, used, served):
    model = scripted(default=Reply.text("ok", usage=(10, used)), token_budget=200, max_tokens=38)

    async def together():
        await asyncio.gather(*(model.complete() for _ in range(12)), return_exceptions=True)

    model.stack.call(together)
    assert len(model.server.requests) == served


def test_a_cancelled_request_frees_its_reservation(scripted, until):
    model = scripted(Reply.hang(), "next", token_budget=100)

    async def start():
        return asyncio.create_task(model.complete())

    async def cancel(task):
        task.cancel()
        return await waiting

    hanging = model.stack.call(start)
    until(lambda: model.server.requests)
    waiting = model.stack.call(start)
    assert model.stack.call(cancel, hanging).text == "next"


def test_an_empty_reply_is_paid_for(scripted):
    model = scripted(Reply.text("", usage=(10, 90)), token_budget=100)
    assert model.failure().code == "llm_budget_exceeded"


def test_a_budget_comes_back_each_period(scripted):
    model = scripted(default=Reply.text("ok", usage=(1, 99)), token_budget=100, budget_period=1e-6)
    model.ask(), model.ask()


def test_a_rate_limit_stops_only_its_tenant_and_counts_retries(scripted):
    model = scripted(Reply.error(500), default="ok", rate_limit=2, max_wait=1)
    model.ask()
    assert model.failure().code == "llm_rate_limited"
    assert model.ask("b").text == "ok"


def test_requests_over_the_rate_wait_their_turn(scripted):
    model = scripted(default="ok", rate_limit=2, rate_period=0.05)

    async def together():
        began = time.monotonic()
        await asyncio.gather(*(model.complete() for _ in range(5)))
        return time.monotonic() - began

    model.ask("warm")
    assert model.stack.call(together) >= 0.1


def test_a_cancelled_wait_gives_its_turn_back(scripted):
    model = scripted("ok", rate_limit=1, rate_period=60, max_wait=90)
    model.ask()

    async def wait_and_leave():
        task = asyncio.create_task(model.complete())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
        return task.cancelled()

    assert model.stack.call(wait_and_leave)
    assert model.stack.call(wait_and_leave)


# Structured output


def test_a_refused_format_is_downgraded_step_by_step(scripted):
    refusal = Reply.error(400, "This response_format type is unavailable now")
    model = scripted(refusal, refusal, f"Here:\n```json\n{OSLO}\n```")
    assert model.ask(schema=CITY).value == {"city": "Oslo"}
    assert model.formats == ["json_schema", "json_object", None]
    assert '"required": ["city"]' in model.server.requests[2]["messages"][0]["content"]


def test_another_refusal_is_not_downgraded(scripted):
    assert scripted(Reply.error(400, "too long")).failure(schema=CITY).code == "llm_bad_request"


def test_an_answer_that_does_not_fit_goes_back_to_the_model_and_not_to_the_caller(scripted):
    pieces = []
    model = scripted('{"city": 1}', OSLO)
    assert model.ask(schema=CITY, on_text=pieces.append).value == {"city": "Oslo"}
    assert "$.city" in model.server.requests[1]["messages"][-1]["content"]
    assert pieces == [OSLO]


@pytest.mark.parametrize(
    ("replies", "schema", "code"),
    [
        (["{}", "no", "[]"], CITY, "llm_invalid_output"),
        (["NaN"], {"type": "number"}, "llm_invalid_output"),
        ([Reply.text('{"ci', finish_reason="length")], CITY, "llm_truncated"),
        ([], {"type": "town"}, "llm_bad_schema"),
        (["{}"], {"$ref": "#/$defs/gone"}, "llm_bad_schema"),
    ],
)
def test_no_invalid_value_is_returned(scripted, replies, schema, code):
    assert scripted(*replies).failure(schema=schema).code == code


def test_a_tool_call_need_not_fit_the_schema(scripted):
    assert scripted(Reply.call("f")).ask(schema=CITY).tool_calls[0].name == "f"


# Corrections


def test_the_host_names_the_provider():
    config = LlmConfig(base_url="https://api.mistral.ai/v1", model="m")
    assert provider_of(config).short_call_ids
    assert not provider_of(config.model_copy(update={"provider": "generic"})).short_call_ids


def test_openai_gets_max_completion_tokens(scripted):
    model = scripted("ok", provider="openai", max_tokens=5, token_budget=100)
    model.ask()
    assert model.server.requests == [{"model": "m", "messages": HI, "max_completion_tokens": 5}]


@pytest.mark.parametrize(("provider", "first"), [("anthropic", None), ("deepseek", "json_object")])
def test_a_format_that_the_provider_lacks_is_not_tried(scripted, provider, first):
    model = scripted(OSLO, provider=provider)
    model.ask(schema=CITY)
    assert model.formats == [first]


def test_mistral_gets_ids_of_nine_characters_that_still_match(scripted):
    model = scripted(Reply.call("f"), "ok", provider="mistral")
    calling = model.ask()
    answer = {"role": "tool", "tool_call_id": calling.tool_calls[0].id, "content": "1"}
    model.ask(messages=[*HI, calling.message, answer])
    sent = model.server.requests[1]["messages"][2]["tool_call_id"]
    assert (len(sent), sent.isalnum()) == (9, True)
    assert answer["tool_call_id"] == calling.tool_calls[0].id
