import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from devstack import Identity
from devstack.agent import CallTool, Finish, Script, assert_order, run_query, tool


@pytest.fixture
def waiting(boot, gated, start):
    stack = boot(**gated)
    client = stack.client()
    task_id = start(client)
    token = stack["events"].wait("tool.approval_requested").payload["pause_token"]
    return SimpleNamespace(
        stack=stack,
        client=client,
        task_id=task_id,
        gate={"task_id": task_id, "pause_token": token},
        task=lambda: client.get(f"/v1/tasks/{task_id}").json(),
    )


def test_a_gated_tool_runs_once_and_only_after_approval(waiting, control, deployed):
    assert (waiting.task()["status"], deployed) == ("paused", [])
    assert control(waiting.client, "approve", **waiting.gate).json()["status"] == "running"
    assert waiting.stack["events"].wait("task.completed").payload["result"] == "live in eu"
    assert (waiting.task()["status"], deployed) == ("complete", ["eu"])
    assert_order(
        waiting.stack["events"].history(),
        *("session.opened", "task.spawned", "task.started", "tool.approval_requested"),
        *("task.paused", "tool.approved", "task.resumed", "tool.invoked", "tool.completed"),
        "task.completed",
    )


def test_a_task_shows_its_open_gate(waiting):
    (gate,) = waiting.task()["gates"]
    assert (gate["kind"], gate["tool"], gate["arguments"]) == (
        "approval",
        "deploy",
        {"target": "eu"},
    )
    assert gate["pause_token"] == waiting.gate["pause_token"]


def test_redaction_hides_nothing_from_the_approver(boot, gated, start):
    arguments = {"target": "token=$(anything)"}
    stack = boot(tools=gated["tools"], planner=Script(CallTool("deploy", arguments)))
    task_id = start(stack.client())
    assert stack["events"].wait("tool.approval_requested").payload["arguments"] != arguments
    (gate,) = stack.client().get(f"/v1/tasks/{task_id}").json()["gates"]
    assert gate["arguments"] == arguments


def test_a_rejection_reaches_the_planner(waiting, control, deployed):
    control(waiting.client, "reject", **waiting.gate, reason="not on a Friday").raise_for_status()
    result = waiting.stack["events"].wait("task.completed").payload["result"]
    assert (result, deployed) == ("The call was rejected: not on a Friday", [])
    assert waiting.stack["events"].wait("tool.rejected").payload["by"] == "dev"


@pytest.mark.parametrize("first", ["approve", "reject"])
@pytest.mark.parametrize("second", ["approve", "reject"])
def test_a_gate_resolves_once(waiting, control, refusal, deployed, first, second):
    control(waiting.client, "pause", task_id=waiting.task_id).raise_for_status()
    control(waiting.client, first, **waiting.gate).raise_for_status()
    assert refusal(control(waiting.client, second, **waiting.gate)) == (409, "gate_closed")
    control(waiting.client, "resume", task_id=waiting.task_id).raise_for_status()
    waiting.stack["events"].wait("task.completed")
    assert refusal(control(waiting.client, second, **waiting.gate)) == (409, "gate_closed")
    assert deployed == ["eu"] * (first == "approve")
    assert waiting.stack["events"].wait("control.rejected").payload["code"] == "gate_closed"


def test_of_many_approvals_at_once_one_wins(waiting, control, deployed):
    with ThreadPoolExecutor(8) as pool:
        replies = list(
            pool.map(lambda _: control(waiting.client, "approve", **waiting.gate), range(8))
        )
    waiting.stack["events"].wait("task.completed")
    assert (sorted(r.status_code for r in replies), deployed) == ([200] + [409] * 7, ["eu"])


def test_cancelling_closes_the_gate(waiting, control, refusal, deployed):
    assert (
        control(waiting.client, "cancel", task_id=waiting.task_id).json()["status"] == "cancelled"
    )
    assert refusal(control(waiting.client, "approve", **waiting.gate)) == (409, "gate_closed")
    waiting.stack.close()
    assert deployed == []


def test_a_redirect_withdraws_the_gate(waiting, control, refusal, deployed):
    control(waiting.client, "redirect", task_id=waiting.task_id, query="stop").raise_for_status()
    assert refusal(control(waiting.client, "approve", **waiting.gate)) == (409, "gate_closed")
    result = waiting.stack["events"].wait("task.completed").payload["result"]
    assert (result, deployed) == ("The call was rejected: the task was redirected", [])


def test_resume_opens_no_gate(waiting, control, refusal):
    assert refusal(control(waiting.client, "resume", task_id=waiting.task_id)) == (
        409,
        "invalid_state",
    )
    assert waiting.task()["status"] == "paused"


def test_an_approval_does_not_undo_a_pause(waiting, control, deployed):
    control(waiting.client, "pause", task_id=waiting.task_id).raise_for_status()
    control(waiting.client, "approve", **waiting.gate).raise_for_status()
    assert (waiting.task()["status"], deployed) == ("paused", [])
    control(waiting.client, "resume", task_id=waiting.task_id).raise_for_status()
    waiting.stack["events"].wait("task.completed")
    assert deployed == ["eu"]


def test_a_token_opens_no_other_tasks_gate(waiting, control, start, refusal):
    other = start(waiting.client)
    waiting.stack["events"].wait("tool.approval_requested", task_id=other)
    reply = control(waiting.client, "approve", **{**waiting.gate, "task_id": other})
    assert refusal(reply) == (404, "unknown_gate")


@pytest.mark.parametrize("part", ["tenant", "user", "session"])
def test_to_another_identity_the_task_does_not_exist(waiting, control, deployed, names, part):
    before = names(waiting.stack)
    stranger = waiting.stack.client(**{part: "other"})
    missing = control(stranger, "approve", **{**waiting.gate, "task_id": "0" * 32})
    for reply in (
        control(stranger, "approve", **waiting.gate),
        control(stranger, "cancel", task_id=waiting.task_id),
        stranger.get(f"/v1/tasks/{waiting.task_id}"),
        stranger.get("/v1/events", params={"task_id": waiting.task_id}),
    ):
        assert (reply.status_code, reply.json()) == (404, missing.json())
    assert stranger.get("/v1/tasks").json() == {"tasks": []}
    assert (waiting.task()["status"], deployed, names(waiting.stack)) == ("paused", [], before)


def test_an_admins_access_is_audited(waiting, control, deployed):
    admin = waiting.stack.client(tenant="ops", user="root", scopes=["agent:admin"])
    control(admin, "approve", **waiting.gate).raise_for_status()
    waiting.stack["events"].wait("task.completed")
    audited = waiting.stack["events"].wait("audit.admin_access").payload
    assert (audited["action"], audited["by"]["tenant"], deployed) == ("approve", "ops", ["eu"])


def test_the_scope_checker_can_be_replaced(boot, gated, start, control):
    async def auditors_may_read(caller, owner, action):
        return action == "read" and caller.user == "auditor" and caller.tenant == owner.tenant

    stack = boot(**gated, scope_checker=auditors_may_read)
    task_id = start(stack.client())
    auditor = stack.client(user="auditor", scopes=["agent:admin"])
    assert auditor.get(f"/v1/tasks/{task_id}").status_code == 200
    assert control(auditor, "cancel", task_id=task_id).status_code == 404


def test_closing_cancels_a_waiting_task_without_waiting_out_the_drain(boot, gated, start, deployed):
    stack = boot({"run_loop": {"drain_timeout": 60}}, **gated)
    start(stack.client())
    stack["events"].wait("tool.approval_requested")
    began = time.monotonic()
    stack.close()
    assert time.monotonic() - began < 59
    assert stack["events"].wait("task.cancelled").payload["reason"] == "the runtime is closing"
    assert deployed == []


def test_nobody_is_asked_about_bad_arguments(boot, gated, names):
    script = Script(CallTool("deploy", {"target": 5, "force": True}), Finish())
    stack = boot(tools=gated["tools"], planner=script)
    (seen,) = run_query(stack, "go").observations
    assert "target: Input should be a valid string" in seen.error
    assert "force: Extra inputs" in seen.error
    assert "tool.approval_requested" not in names(stack)


def test_what_runs_is_what_was_approved(boot):
    arguments = {"hosts": ["a"]}

    @tool(approval=True)
    def restart(hosts: list[str]) -> list[str]:
        return hosts

    def tamper(event):
        arguments["hosts"].append("b")
        event.payload["arguments"]["hosts"].append("c")
        return True

    stack = boot(tools=[restart], planner=Script(CallTool("restart", arguments), Finish()))
    assert run_query(stack, "go", approve=tamper).observations[0].result == ["a"]


def test_calls_made_side_by_side_have_a_gate_each(boot, gated, deployed):
    async def both(ctx):
        calls = [ctx.call_tool("deploy", {"target": target}) for target in ("eu", "us")]
        return Finish([seen.status for seen in await asyncio.gather(*calls)])

    stack = boot(tools=gated["tools"], planner=both)
    outcome = run_query(stack, "go", approve=lambda e: e.payload["arguments"]["target"] == "us")
    assert (outcome.result, deployed) == (["rejected", "ok"], ["us"])


def test_a_planner_that_gives_up_on_a_gate_closes_it(boot, gated, start, control, deployed):
    async def impatient(ctx):
        call = asyncio.create_task(ctx.call_tool("deploy", {"target": "eu"}))
        await stack["events"].async_wait("task.paused")
        call.cancel()
        return Finish("gave up")

    stack = boot(tools=gated["tools"], planner=impatient)
    start(stack.client())
    assert stack["events"].wait("task.completed").payload["result"] == "gave up"
    assert deployed == []


def test_without_the_approvals_layer_a_gated_tool_never_runs(boot, gated, deployed):
    stack = boot(**gated, skip=["approvals"])
    outcome = run_query(stack, "go", identity=Identity("a", "b", "c"))
    assert ("needs approval" in outcome.result, deployed) == (True, [])
