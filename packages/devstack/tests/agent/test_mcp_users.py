"""Servers that want a user's token with every request."""

import asyncio
import runpy
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import parse_qs, urlsplit

import pytest
from mcp import types

from devstack import ConfigError, Identity
from devstack.agent import fail_next, run_query
from devstack.agent._tools.call import Call

SITE = runpy.run_path(str(Path(__file__).parents[1] / "programs" / "mcp_site.py"))
obedient, offered = SITE["obedient"], SITE["offered"]


@pytest.fixture
def serve():
    with SITE["sites"]() as serve:
        yield serve


@pytest.fixture
def site(serve, provider):
    return serve(provider=provider)


@pytest.fixture
def agent(site, boot, provider):
    def agent(hub=None, policies=None, override=None, more=None, **settings):
        config = {
            "mcp": {"m": {"url": site.url, "oauth": "hub", **settings}, **(more or {})},
            "oauth": {"hub": provider.settings(scopes=["read"]) if hub is None else hub},
            "tools": policies or {},
        }
        return boot(config, **{"planner": obedient, **(override or {})})

    return agent


@pytest.fixture
def signing_in(provider, start):
    """Run a task that must ask for one sign-in. Return its result, and the link's parameters."""

    def run(stack, query, user="dev"):
        client = stack.client(user=user)
        whose = {"identity": Identity("dev", user, "dev"), "task_id": start(client, query)}
        asked = stack["events"].wait("tool.auth_required", **whose)
        client.get(provider.consent(asked)).raise_for_status()
        result = stack["events"].wait("task.completed", **whose).payload["result"]
        return result, parse_qs(urlsplit(asked.payload["authorization_url"]).query)

    return run


@pytest.mark.parametrize("sessions", [True, False])
def test_each_user_has_their_own_list_and_token(agent, site, provider, signing_in, sessions):
    site.sessions = sessions
    stack = agent()
    assert (list(offered(stack)), site.tokens) == (["sign_in_to_m"], [])
    assert "echo, hang" in signing_in(stack, "sign_in_to_m")[0]
    site.private_tools[provider.issued[0]] = "devs_own"
    assert list(offered(stack, session="another")) == [*site.tools, "devs_own"]
    assert list(offered(stack, user="ann")) == list(offered(stack, tenant="x")) == ["sign_in_to_m"]
    assert "no tool named 'devs_own'" in signing_in(stack, "devs_own", user="ann")[0]
    assert run_query(stack, "devs_own").result == "devs_own ran"

    stack.client().delete("/v1/oauth/tokens/hub").raise_for_status()
    assert list(offered(stack)) == ["sign_in_to_m"]
    assert "echo" in offered(stack, user="ann")


def test_a_refused_token_is_refreshed_and_then_replaced(agent, site, provider, signing_in):
    async def revoking(ctx):
        site.revoked.update(provider.issued)
        return await obedient(ctx)

    stack = agent(override={"planner": revoking})
    assert signing_in(stack, "pay")[0] == run_query(stack, "pay").result == "pay ran"
    provider.refreshable.clear()
    assert signing_in(stack, "pay")[0] == "pay ran"
    assert (site.ran, len(provider.issued)) == (["pay"] * 3, 3)
    asked = [values for path, values in provider.requests if path in ("/authorize", "/token")]
    assert {values["resource"] for values in asked} == {site.url}


def test_a_server_that_refuses_every_token_gets_a_bounded_number(agent, site, provider, signing_in):
    signing_in(stack := agent(), "echo")
    site.refuse_calls = (401,)
    assert "token was refused" in signing_in(stack, "pay")[0]
    assert len(provider.issued) == 3
    assert list(offered(stack)) == ["sign_in_to_m"]  # The last token would have got the list.


def test_a_403_asks_once_for_more_scopes_and_keeps_the_others(agent, site, signing_in):
    site.scopes = {"pay": "money", "grow": "water"}
    signing_in(stack := agent(), "echo")
    assert signing_in(stack, "pay")[0] == "pay ran"
    assert signing_in(stack, "grow")[1]["scope"] == ["read money water"]
    site.refuse_calls = 403, 'error="insufficient_scope", scope="root"'
    assert "lacks the scopes 'root'" in signing_in(stack, "echo")[0]
    assert site.ran == ["echo", "pay", "grow"]


def test_a_401_after_the_tool_has_begun_does_not_start_it_again(agent, site, signing_in):
    async def half_done(ctx):
        site.refuse_calls = (401,)
        return types.InputRequiredResult(request_state="half")

    signing_in(stack := agent(), "echo")
    site.results["pay"] = half_done
    outcome = run_query(stack, "pay")
    assert "failed" in outcome.result
    assert [event.name for event in outcome.events].count("tool.invoked") == 1


def test_a_token_is_for_one_server(agent, site, serve, provider, signing_in):
    other = serve(provider=provider)
    stack = agent(more={"n": {"url": other.url, "oauth": "hub", "prefix": "n_"}})
    signing_in(stack, "echo")
    assert signing_in(stack, "n_echo")[0] == "echo ran"
    assert [set(site.tokens), set(other.tokens)] == [{token} for token in provider.issued]


@pytest.fixture
def staged(start):
    """Boot an agent that takes up a call as the run loop does, and give the stages it reports."""

    def staged(agent, call, before=lambda stack: None, **options):
        stages = []

        async def planner(ctx):
            if ctx.query != "take it up":
                return await obedient(ctx)

            def advance(stage):
                stages.append(stage)
                call.stage = stage

            await stack["invoker"].call(ctx.identity, call, advance)
            await asyncio.Event().wait()

        stack = agent(override={"planner": planner}, **options)
        before(stack)
        return stack, start(stack.client(), "take it up"), stages

    return staged


@pytest.mark.parametrize(
    ("approval", "faults", "stage"),
    [(True, 0, "approved"), (False, 0, "chosen"), (False, 1, "running")],
)
def test_a_refused_call_steps_back_unless_an_attempt_may_have_acted(
    agent, site, signing_in, staged, control, approval, faults, stage
):
    def before(stack):
        signing_in(stack, "sign_in_to_m")
        for _ in range(faults):
            fail_next(stack, "pay")

    site.scopes = {"pay": "money"}
    call = Call("pay", {}, stage="approved" if approval else "chosen")
    stack, task_id, stages = staged(agent, call, before, approval=approval, retries=1)
    stack["events"].wait("tool.auth_required", task_id=task_id)
    assert ("running" in stages, call.stage) == (True, stage)
    control(stack.client(), "cancel", task_id=task_id)


def test_a_stored_call_reaches_its_approval_with_no_token(agent, site, staged, control, provider):
    call = Call("pay", {}, stage="asking")
    stack, task_id, _ = staged(agent, call, approval=True)
    asked = stack["events"].wait("tool.approval_requested")
    assert (asked.payload["pause_token"], site.tokens) == (call.pause_token, [])
    control(stack.client(), "approve", task_id=task_id, pause_token=call.pause_token)
    stack.client().get(provider.consent(stack["events"].wait("tool.auth_required")))
    assert stack["events"].wait("tool.completed").payload["result"] == "pay ran"
    control(stack.client(), "cancel", task_id=task_id)


def test_a_name_that_cannot_be_checked_at_boot_must_be_allow_listed(agent):
    with pytest.raises(ConfigError, match=r"tools\.pai: .*list it in mcp\.m\.tools"):
        agent(policies={"pai": {"approval": True}})
    with pytest.raises(ConfigError, match="Did you mean 'pay'"):
        agent(policies={"pai": {"approval": True}}, tools=["pay"])
    with pytest.raises(ConfigError, match="no OAuth provider named 'hup'"):
        agent(oauth="hup")
    with pytest.raises(ConfigError, match="could have tools of the same name"):
        agent(more={"n": {"url": "http://127.0.0.1/mcp", "oauth": "hub"}})


@pytest.mark.parametrize(
    "options",
    [
        {"policies": {"pay": {"approval": True}}, "tools": ["echo", "pay"]},
        {"policies": {"echo": {"approval": False}}, "approval": True},
    ],
)
def test_a_users_tools_are_gated(agent, site, signing_in, options):
    assert signing_in(stack := agent(**options), "echo")[0] == "echo ran"
    assert "rejected" in run_query(stack, "pay", approve=False).result


def test_a_stand_in_and_a_provider_object_need_no_server(agent, site):
    hub = SimpleNamespace(token=lambda identity: "made-up")
    override = {"stand_ins": {"pay": lambda: "faked"}, "oauth_providers": {"hub": hub}}
    stack = agent(override={**override, "skip": ["mcp"]})
    assert (run_query(stack, "pay").result, site.tokens) == ("faked", [])
    assert run_query(agent(override=override, tools=["pay"]), "pay").result == "faked"


@pytest.mark.parametrize("path", ["/about", "/.well-known/oauth-protected-resource/mcp"])
def test_an_empty_provider_table_discovers_and_registers(agent, site, provider, signing_in, path):
    site.metadata_path = path
    stack = agent({})
    result, link = signing_in(stack, "echo")
    assert (result, link["scope"], link["resource"]) == ("echo ran", ["read"], [site.url])
    site.revoked.update(provider.issued)
    assert run_query(stack, "echo").result == "echo ran"
    signing_in(stack, "echo", user="ann")
    assert [client["redirect_uris"] for client in provider.registered] == [link["redirect_uri"]]


def test_a_registered_client_takes_no_code_from_another_redirect_uri(agent, provider, start):
    start((stack := agent({})).client(), "echo")
    callback = provider.consent(stack["events"].wait("tool.auth_required"))
    assert stack.client().get(callback.replace("via=", "via=0")).status_code == 502
    assert provider.issued == []


@pytest.mark.parametrize(
    ("lie", "message"),
    [("authorization_servers", "not your client's issuer"), ("resource", "a different resource")],
)
def test_a_server_cannot_choose_who_gets_the_clients_secret(
    agent, site, serve, provider, signing_in, lie, message
):
    stack = agent(provider.settings(issuer=provider.url, authorize_url=None, token_url=None))
    other = serve().url
    site.metadata = {lie: other if lie == "resource" else [other]}
    assert message in run_query(stack, "echo").result
    site.metadata = {}
    assert signing_in(stack, "echo")[0] == "echo ran"


def test_the_resource_can_be_left_out(agent, provider, start):
    start((stack := agent(provider.settings(send_resource=False))).client(), "echo")
    assert "resource" not in stack["events"].wait("tool.auth_required").payload["authorization_url"]
