import asyncio
import urllib.error
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import httpx2
import pytest

from devstack import ConfigError, Identity
from devstack.agent import (
    AgentError,
    CallTool,
    Finish,
    OAuthConfig,
    Script,
    ToolContext,
    assert_order,
    async_run_query,
    fail_next,
    run_query,
    tool,
)


@pytest.fixture
def used():
    return []


@pytest.fixture
def agent(boot, provider, used):
    @tool(oauth="hub")
    def repos(context: ToolContext) -> str:
        used.append(context.token)
        return f"fetched with {context.token}"

    def agent(config=None, **settings):
        script = Script(CallTool("repos"), lambda ctx: Finish(ctx.observations[0].text))
        providers = {"hub": provider.settings(**settings)}
        return boot(config, tools=[repos], planner=script, oauth_providers=providers)

    return agent


@pytest.fixture
def ask(start):
    def ask(stack):
        return stack["events"].wait("tool.auth_required", task_id=start(stack.client()))

    return ask


@pytest.fixture
def sign_in(ask, provider):
    def sign_in(stack):
        stack.client().get(provider.consent(asked := ask(stack))).raise_for_status()
        return stack["events"].wait("task.completed", task_id=asked.task_id)

    return sign_in


@pytest.mark.parametrize(
    "settings",
    [{}, {"client_auth": "client_secret_post"}, {"client_id": "public", "client_secret": None}],
)
def test_a_tool_waits_for_the_authorization_code_flow(agent, ask, provider, used, settings):
    stack = agent(**settings)
    asked = ask(stack)
    query = parse_qs(urlsplit(asked.payload["authorization_url"]).query)
    assert (query["scope"], query["code_challenge_method"], used) == (["read write"], ["S256"], [])
    assert stack.client().get(provider.consent(asked)).json()["status"] == "authorized"
    assert stack["events"].wait("task.completed").payload["result"] == "fetched with [redacted]"
    assert used == provider.issued
    history = stack["events"].history()
    assert_order(history, "tool.auth_required", "task.paused", "task.resumed", "tool.invoked")


def test_a_token_serves_its_user_in_any_session_until_it_is_forgotten(agent, sign_in, used):
    sign_in(stack := agent())
    run_query(stack, "again", identity=Identity("dev", "dev", "second"))
    assert len(used) == 2
    for stranger in (Identity("other", "dev", "dev"), Identity("dev", "other", "dev")):
        with pytest.raises(AssertionError, match="waits for a sign-in"):
            run_query(stack, "again", identity=stranger)
    assert stack.client().delete("/v1/oauth/tokens/hub").status_code == 204
    with pytest.raises(AssertionError, match="waits for a sign-in"):
        run_query(stack, "again")


def test_one_sign_in_releases_all_the_users_waiting_tasks(agent, ask, sign_in):
    stack = agent()
    earlier = ask(stack)
    sign_in(stack)
    assert stack["events"].wait("task.completed", task_id=earlier.task_id)


def test_only_the_tasks_user_completes_a_flow_and_only_once(agent, ask, provider, refusal, control):
    stack = agent()
    callback = provider.consent(asked := ask(stack))
    gate = {"task_id": asked.task_id, "pause_token": asked.payload["pause_token"]}
    assert refusal(control(stack.client(), "approve", **gate)) == (409, "invalid_state")
    assert refusal(stack.client(token=None).get(callback)) == (401, "unauthorized")
    assert refusal(stack.client(user="other").get(callback)) == (400, "bad_request")
    assert refusal(stack.client().get(callback.replace("state=", "state=0"))) == (
        400,
        "bad_request",
    )
    assert provider.issued == []
    assert [stack.client().get(callback).status_code for _ in range(2)] == [200, 400]


def test_a_provider_may_allow_an_anonymous_callback(agent, ask, provider):
    stack = agent(anonymous_callback=True)
    provider.browser.get(ask(stack).payload["authorization_url"], follow_redirects=True)
    assert stack["events"].wait("tool.completed")


def test_a_denial_reaches_the_planner(agent, ask, provider, refusal, used):
    stack = agent()
    callback = provider.consent(ask(stack), deny="1")
    assert refusal(stack.client().get(callback)) == (403, "oauth_denied")
    assert "rejected" in stack["events"].wait("task.completed").payload["result"]
    assert used == []


def test_a_failed_exchange_fails_the_call(agent, ask, provider, refusal):
    stack = agent(client_secret="wrong")
    assert refusal(stack.client().get(provider.consent(ask(stack)))) == (502, "oauth_failed")
    assert "invalid_client" in stack["events"].wait("tool.failed").payload["error"]


def test_a_cancelled_tasks_link_is_dead(agent, ask, provider, control):
    stack = agent()
    callback = provider.consent(asked := ask(stack))
    control(stack.client(), "cancel", task_id=asked.task_id).raise_for_status()
    assert (stack.client().get(callback).status_code, provider.issued) == (400, [])


def test_a_stale_token_is_refreshed_once_for_many_tasks(agent, sign_in, provider, used):
    provider.lifetime = 1
    sign_in(stack := agent())
    provider.lifetime = 3600

    async def many():
        await asyncio.gather(*(async_run_query(stack, "again") for _ in range(5)))

    stack.call(many)
    first, second = provider.issued
    assert used == [first] + [second] * 5


def test_a_revoked_grant_asks_for_a_new_sign_in(agent, sign_in, provider, used):
    provider.lifetime = 1
    sign_in(stack := agent())
    provider.refreshable.clear()
    sign_in(stack)
    assert len(set(used)) == 2


def test_a_token_that_is_forgotten_during_its_refresh_stays_forgotten(agent, sign_in, provider):
    provider.lifetime = 1
    sign_in(stack := agent())

    class Forgetting(set):
        def remove(self, token):
            stack.client().delete("/v1/oauth/tokens/hub").raise_for_status()

    provider.refreshable = Forgetting(provider.refreshable)
    with pytest.raises(AssertionError, match="waits for a sign-in"):
        run_query(stack, "again")


def test_a_token_outlives_a_restart(agent, sign_in, used, tmp_path, monkeypatch):
    monkeypatch.setenv("STATE_KEY", "k" * 32)
    config = {"state": {"path": tmp_path / "state.db", "key_env": "STATE_KEY"}}
    sign_in(first := agent(config))
    first.close()
    run_query(agent(config), "again")
    assert used[0] == used[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token_url": "http://id.example/token"}, "must be an https URL"),
        ({"client_secret_env": "NO_SUCH_VARIABLE"}, "NO_SUCH_VARIABLE, which is not set"),
        ({"token_url": None}, "both authorize_url and token_url"),
        ({"token_url": None, "authorize_url": None}, "a client_id needs an issuer"),
        ({"client_id": None}, "needs a client_id"),
        (dict.fromkeys(["token_url", "authorize_url", "client_id", "client_secret"]), "an issuer"),
    ],
)
def test_a_bad_provider_fails_the_boot(agent, settings, message):
    with pytest.raises(ConfigError, match=message):
        agent(**settings)


def status_error(status):
    request = httpx2.Request("GET", "http://127.0.0.1/")
    return httpx2.HTTPStatusError("no", request=request, response=httpx2.Response(status))


def raised_from(cause):
    error = RuntimeError("wrapped")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "renewed"),
    [
        (status_error(401), True),
        (urllib.error.HTTPError("http://127.0.0.1/", 401, "no", {}, None), True),
        (ExceptionGroup("", [raised_from(status_error(401))]), True),
        (AgentError("unauthorized", "revoked"), True),
        (status_error(500), False),
    ],
)
def test_a_tools_401_ends_the_token_but_does_not_repeat_the_call(
    agent, sign_in, used, error, renewed
):
    sign_in(stack := agent())
    fail_next(stack, "repos", error=error)
    assert "failed" in run_query(stack, "again").result
    assert len(used) == 1
    run_query(stack, "again")
    assert (used[1] != used[0]) == renewed


def test_a_retry_after_a_401_gets_a_fresh_token(agent, sign_in, provider, used):
    sign_in(stack := agent({"tools": {"repos": {"retries": 1}}}))
    fail_next(stack, "repos", error=status_error(401))
    run_query(stack, "again")
    assert used == provider.issued
    assert len(used) == 2


@pytest.mark.parametrize("well_known", ["oauth-authorization-server", "openid-configuration"])
def test_an_issuer_is_enough_to_find_the_endpoints(agent, sign_in, provider, used, well_known):
    provider.well_known, provider.lifetime = well_known, 1
    sign_in(stack := agent(issuer=provider.url, authorize_url=None, token_url=None))
    run_query(stack, "again")
    assert used == provider.issued
    assert len(used) == 2


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ({"issuer": "http://127.0.0.1/other"}, "different issuer"),
        ({"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        ({"token_endpoint": "ftp://127.0.0.1/token"}, "https"),
    ],
)
def test_unfit_metadata_starts_no_sign_in(agent, provider, metadata, message):
    provider.metadata = metadata
    stack = agent(issuer=provider.url, authorize_url=None, token_url=None)
    assert message in run_query(stack, "go").result


def test_a_callback_must_name_the_issuer_that_was_asked(agent, ask, provider):
    provider.metadata = {"authorization_response_iss_parameter_supported": True}
    stack = agent(issuer=provider.url, authorize_url=None, token_url=None)
    endings = ["", f"&iss={provider.url}/", f"&iss={provider.url}"]
    replies = [stack.client().get(provider.consent(ask(stack)) + ending) for ending in endings]
    assert ([reply.status_code for reply in replies], len(provider.issued)) == ([502, 502, 200], 1)


def test_a_provider_may_be_an_object(boot, provider):
    @tool(oauth="hub")
    def whose(context: ToolContext) -> str:
        return context.token.upper()

    hub = SimpleNamespace(token=lambda identity: {"dev": "token-of-dev"}.get(identity.user))
    providers = {"hub": hub, "other": OAuthConfig(**provider.settings())}
    script = Script(CallTool("whose"), lambda ctx: Finish(ctx.observations[0].text))
    stack = boot(tools=[whose], planner=script, oauth_providers=providers)
    assert run_query(stack, "go").result == "TOKEN-OF-DEV"
    assert "no token" in run_query(stack, "go", identity=Identity("dev", "ann", "s")).result
    with pytest.raises(ConfigError, match="a method token"):
        boot(oauth_providers={"hub": "a-token"})


def test_a_call_that_waits_for_a_sign_in_outlives_a_restart(
    boot, provider, used, start, control, names, tmp_path, monkeypatch
):
    @tool(oauth="hub", approval=True)
    def push(context: ToolContext):
        used.append(context.token)

    monkeypatch.setenv("STATE_KEY", "k" * 32)
    config = {"state": {"path": tmp_path / "state.db", "key_env": "STATE_KEY"}}
    parts = {"tools": [push], "planner": Script(CallTool("push"), Finish())}
    first = boot(config, **parts, oauth_providers={"hub": provider.settings()})
    task_id = start(first.client())
    token = first["events"].wait("tool.approval_requested").payload["pause_token"]
    control(first.client(), "approve", task_id=task_id, pause_token=token).raise_for_status()
    first["events"].wait("tool.auth_required")
    first.close()

    second = boot(config, **parts, oauth_providers={"hub": provider.settings()})
    asked = second["events"].wait("tool.auth_required")
    second.client().get(provider.consent(asked)).raise_for_status()
    second["events"].wait("task.completed")
    assert (len(used), "tool.approval_requested" in names(second)) == (1, False)
