import asyncio
from urllib.parse import parse_qs, urlsplit

import pytest

from devstack import ConfigError, Identity
from devstack.agent import (
    CallTool,
    Finish,
    Script,
    ToolContext,
    assert_order,
    async_run_query,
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


def test_a_token_outlives_a_restart(agent, sign_in, used, tmp_path):
    config = {"state": {"path": tmp_path / "state.db"}}
    sign_in(first := agent(config))
    first.close()
    run_query(agent(config), "again")
    assert used[0] == used[1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token_url": "http://id.example/token"}, "must be an https URL"),
        ({"client_secret_env": "NO_SUCH_VARIABLE"}, "NO_SUCH_VARIABLE, which is not set"),
    ],
)
def test_a_bad_provider_fails_the_boot(agent, settings, message):
    with pytest.raises(ConfigError, match=message):
        agent(**settings)
