import asyncio
import base64
import runpy
from pathlib import Path

import pytest
from mcp import types

from devstack import ConfigError, Identity
from devstack.agent import Attachment, async_run_query, run_query

SITE = runpy.run_path(str(Path(__file__).parents[1] / "programs" / "mcp_site.py"))
obedient, offered = SITE["obedient"], SITE["offered"]
both_eras = pytest.mark.parametrize("sessions", [True, False], ids=["sessions", "stateless"])


@pytest.fixture
def serve():
    with SITE["sites"]() as serve:
        yield serve


@pytest.fixture
def agent(serve, boot):
    """It asks for `serve` first, so that the runtimes close before the servers do."""

    def agent(site, policies=None, override=None, **settings):
        config = {"mcp": {"m": {"url": site.url, **settings}}, "tools": policies or {}}
        return boot(config, planner=obedient, **override or {})

    return agent


def test_calls_on_an_expired_session_share_a_new_one_and_run_once(serve, agent):
    stack = agent(site := serve(sessions=True))
    site.expired |= site.seen_sessions

    async def many():
        return await asyncio.gather(*(async_run_query(stack, "pay") for _ in range(5)))

    assert [outcome.result for outcome in stack.call(many)] == ["pay ran"] * 5
    assert (site.ran, len(site.seen_sessions)) == (["pay"] * 5, 2)


def test_a_call_in_flight_outlives_the_end_of_its_session(serve, agent, start, control):
    stack = agent(site := serve(sessions=True))
    task_id = start(stack.client(), "hang")
    assert site.hanging.wait(10)
    site.expired |= site.seen_sessions
    assert run_query(stack, "pay").result == "pay ran"
    assert not [event for event in stack["events"].history() if event.name == "tool.failed"]
    site.expired.clear()
    control(stack.client(), "cancel", task_id=task_id)
    assert site.cancelled.wait(10)


def test_a_server_that_loses_every_session_is_tried_twice(serve, agent):
    stack = agent(site := serve(sessions=True))
    site.refuse_calls = (404,)
    assert "failed" in run_query(stack, "pay").result
    assert len(site.seen_sessions) == 2


def test_a_400_for_a_lost_session_fails_one_call_only(serve, agent):
    stack = agent(site := serve(sessions=True))
    site.expired, site.expired_status = set(site.seen_sessions), 400
    assert "failed" in run_query(stack, "pay").result
    assert (run_query(stack, "echo").result, site.ran) == ("echo ran", ["echo"])


@both_eras
@pytest.mark.parametrize("how", ["timeout", "cancel"])
def test_the_server_is_told_when_a_call_is_given_up(serve, agent, start, control, sessions, how):
    stack = agent(site := serve(sessions=sessions), timeout=0.3 if how == "timeout" else 60)
    task_id = start(stack.client(), "hang")
    assert site.hanging.wait(10)
    if how == "cancel":
        control(stack.client(), "cancel", task_id=task_id)
    assert site.cancelled.wait(10)
    assert stack["events"].wait("tool.failed").payload["code"].startswith(how)


@both_eras
def test_a_new_tool_is_offered_under_the_groups_gates(serve, agent, until, sessions):
    stack = agent(serve(sessions=sessions), approval=True)
    run_query(stack, "grow", approve=True)
    assert sessions is False or "grown" in offered(stack)
    assert until(lambda: offered(stack).get("grown"))["approval"]


def test_a_later_list_takes_no_name_and_drops_no_gate_in_silence(serve, agent, caplog):
    def mine() -> None: ...

    stack = agent(site := serve(), {"pay": {"approval": True}}, {"tools": [mine]})
    site.tools["mine"] = site.tools.pop("pay")
    assert stack.health()["mcp"].ok  # It lists them.
    assert offered(stack)["mine"]["source"] == "python"
    assert "two tools are named 'mine'" in caplog.text
    assert "tools.pay: mcp.m no longer has this tool" in caplog.text


def test_a_cursor_that_comes_again_ends_the_list(serve, agent):
    site = serve()
    site.last_cursor = "2"
    assert list(offered(agent(site, start_timeout=5))) == list(site.tools)


def test_a_tools_table_overrides_its_servers_key_by_key(serve, agent):
    policies = {"m_echo": {"approval": False, "timeout": 5}}
    stack = agent(serve(), policies, prefix="m_", tools=["echo", "pay"], approval=True, retries=2)
    gates = {n: (t["approval"], t["timeout"], t["retries"]) for n, t in offered(stack).items()}
    assert gates == {"m_echo": (False, 5, 2), "m_pay": (True, 60, 2)}
    assert "no tool named" in run_query(stack, "m_grow").result


def test_an_allowed_name_that_the_server_lacks_fails_the_boot(serve, agent):
    with pytest.raises(ConfigError, match=r"mcp\.m\.tools: .*Did you mean 'echo'"):
        agent(serve(), tools=["ecko"])


def test_a_401_at_boot_says_the_way_out(serve, agent, provider):
    with pytest.raises(ConfigError, match=r'set mcp\.m\.oauth = "NAME"'):
        agent(serve(provider=provider))


@pytest.mark.parametrize("structured", [False, True])
def test_binary_content_is_attached_and_never_shown_as_base64(serve, agent, structured):
    site, png = serve(sessions=True), bytes(range(256)) * 5000
    data = base64.b64encode(png).decode()
    blob = types.BlobResourceContents(uri="file:///b", blob="YmxvYg==")
    note = types.TextResourceContents(uri="file:///n", text="a note")
    site.results["echo"] = types.CallToolResult(
        content=[
            types.ImageContent(data=data, mime_type="image/png"),
            types.AudioContent(data="d2F2", mime_type="audio/wav"),
            *(types.EmbeddedResource(resource=each) for each in (blob, note)),
            types.ResourceLink(name="log", uri="file:///log"),
        ],
        structured_content={"shots": [data]} if structured else None,
    )
    stack = agent(site)
    outcome = run_query(stack, "echo")
    (seen,) = outcome.observations
    assert seen.attachments == (
        Attachment("image/png", png),
        Attachment("audio/wav", b"wav"),
        Attachment("application/octet-stream", b"blob"),
    )
    assert all(part in seen.text for part in ("a note", "file:///log", *map(str, seen.attachments)))
    assert (seen.artifact, data[:20] in f"{seen.text} {outcome.events}") == (None, False)
    assert (
        stack["artifacts"].get(Identity("dev", "dev", "dev"), seen.attachments[0].artifact) == png
    )


def test_a_result_that_breaks_its_schema_says_that_the_tool_ran(serve, agent):
    site = serve()
    site.tools["pay"] = {"output_schema": {"type": "object", "required": ["id"]}}
    site.results["pay"] = types.CallToolResult(content=[], structured_content={})
    assert "it ran, but" in run_query(agent(site), "pay").result


@both_eras
def test_a_servers_question_fails_the_call_at_once(serve, agent, sessions):
    async def ask(ctx):
        form = {"message": "Sure?", "requested_schema": {"type": "object", "properties": {}}}
        if sessions:
            await ctx.session.elicit_form(**form, related_request_id=ctx.request_id)
        question = types.ElicitRequest(params=types.ElicitRequestFormParams(**form))
        return types.InputRequiredResult(input_requests={"sure": question})

    site = serve(sessions=sessions)
    site.results["pay"] = ask
    result = run_query(agent(site), "pay").result
    assert ("Elicitation not supported" if sessions else "asks for input") in result
    assert site.ran == ["pay"]


@pytest.mark.parametrize("skip", [[], ["mcp"]])
def test_a_stand_in_runs_behind_the_real_tools_gates(serve, agent, skip):
    site = serve()
    stack = agent(
        site, override={"stand_ins": {"pay": lambda: "faked"}, "skip": skip}, approval=True
    )
    assert "rejected" in run_query(stack, "pay", approve=False).result
    assert (run_query(stack, "pay", approve=True).result, site.ran) == ("faked", [])
    assert ("echo" in offered(stack)) == (not skip)


def test_a_misspelt_stand_in_fails_the_boot(serve, agent):
    with pytest.raises(ConfigError, match=r"stand_ins.*Did you mean 'pay'"):
        agent(serve(), override={"stand_ins": {"pai": lambda: "faked"}})
