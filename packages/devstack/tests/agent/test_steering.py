import asyncio
import threading

import pytest

from devstack import Identity
from devstack.agent import (
    AgentError,
    CallTool,
    Finish,
    Script,
    ToolContext,
    assert_order,
    run_query,
)


@pytest.fixture
def in_flight(boot, latch, start):
    """A stack, a client and a task whose one tool call has begun."""
    script = Script(CallTool("hold"), lambda ctx: Finish([ctx.query, *ctx.notes]))
    stack = boot({"run_loop": {"drain_timeout": 0}}, tools=[latch.hold], planner=script)
    client = stack.client()
    task_id = start(client)
    assert latch.entered.wait(10)
    return stack, client, task_id


def test_cancel_interrupts_a_tool_in_flight(in_flight, latch, control):
    stack, client, task_id = in_flight
    assert control(client, "cancel", task_id=task_id, reason="no").json()["status"] == "cancelled"
    assert latch.interrupted.wait(10)
    assert stack["events"].wait("tool.failed").payload["code"] == "cancelled"
    assert stack["events"].wait("task.cancelled").payload["reason"] == "no"


def test_cancel_tells_a_sync_tool_in_flight(boot, start, control):
    entered, told = threading.Event(), []

    def block(context: ToolContext):
        entered.set()
        told.append(context.cancelled.wait(10))

    stack = boot(tools=[block], planner=Script(CallTool("block"), Finish()))
    task_id = start(stack.client())
    assert entered.wait(10)
    assert control(stack.client(), "cancel", task_id=task_id).json()["status"] == "cancelled"
    stack.close()
    assert told == [True]


def test_pause_applies_at_once_and_holds_the_result_back(in_flight, latch, control):
    stack, client, task_id = in_flight
    assert control(client, "pause", task_id=task_id).json()["status"] == "paused"
    latch.release()
    stack["events"].wait("tool.completed")
    assert client.get(f"/v1/tasks/{task_id}").json()["status"] == "paused"
    control(client, "resume", task_id=task_id).raise_for_status()
    stack["events"].wait("task.completed")
    events = stack["events"].history()
    assert_order(events, "task.paused", "tool.completed", "task.resumed", "task.completed")


def test_redirect_and_context_apply_while_a_tool_is_in_flight(in_flight, latch, control):
    stack, client, task_id = in_flight
    control(client, "redirect", task_id=task_id, query="roll back").raise_for_status()
    control(client, "inject_context", task_id=task_id, context="eu is down").raise_for_status()
    assert client.get(f"/v1/tasks/{task_id}").json()["query"] == "roll back"
    latch.release()
    assert stack["events"].wait("task.completed").payload["result"] == ["roll back", "eu is down"]


def test_a_decision_made_before_a_redirect_is_not_followed(boot, latch, start, control):
    async def slow(ctx):
        query = ctx.query
        await latch.hold()
        return Finish(query)

    stack = boot(planner=slow)
    task_id = start(stack.client(), "old")
    assert latch.entered.wait(10)
    control(stack.client(), "redirect", task_id=task_id, query="new").raise_for_status()
    latch.release()
    assert stack["events"].wait("task.completed").payload["result"] == "new"


@pytest.mark.parametrize(
    ("method", "body"),
    [
        ("cancel", {}),
        ("pause", {}),
        ("resume", {}),
        ("redirect", {"query": "x"}),
        ("inject_context", {"context": "x"}),
    ],
)
def test_an_ended_task_takes_no_control(boot, control, refusal, method, body):
    stack = boot(planner=Script(Finish("done")))
    task_id = run_query(stack, "go").task_id
    assert refusal(control(stack.client(), method, task_id=task_id, **body)) == (
        409,
        "invalid_state",
    )
    assert stack["events"].wait("control.rejected", task_id=task_id).payload["method"] == method


def test_a_second_pause_is_refused(in_flight, control, refusal):
    _, client, task_id = in_flight
    control(client, "pause", task_id=task_id).raise_for_status()
    assert refusal(control(client, "pause", task_id=task_id)) == (409, "invalid_state")


def test_injected_context_is_bounded(in_flight):
    stack, _, task_id = in_flight
    arguments = (
        Identity("dev", "dev", "dev"),
        "inject_context",
        {"task_id": task_id, "context": "x"},
    )
    for _ in range(100):
        stack.call(stack["steering"].apply, *arguments)
    with pytest.raises(AgentError, match="at most 100"):
        stack.call(stack["steering"].apply, *arguments)


def test_an_idempotency_key_starts_one_task(boot, control, refusal, names):
    stack = boot(planner=Script(Finish()))
    client = stack.client()
    first = control(client, "start", query="a", idempotency_key="k").json()["task_id"]
    again = client.post("/v1/control/start", json={"query": "a"}, headers={"Idempotency-Key": "k"})
    assert again.json()["task_id"] == first
    assert names(stack).count("task.spawned") == 1
    conflict = control(client, "start", query="b", idempotency_key="k")
    assert refusal(conflict) == (409, "idempotency_conflict")
    theirs = control(stack.client(tenant="other"), "start", query="a", idempotency_key="k")
    assert theirs.json()["task_id"] != first


def test_closing_a_session_cancels_its_tasks_for_good(in_flight, control, refusal, start):
    stack, client, task_id = in_flight
    elsewhere = start(stack.client(session="second"))
    assert client.delete("/v1/sessions/dev").json()["status"] == "closed"
    assert_order(stack["events"].history(), "task.cancelled", "session.closed")
    assert refusal(control(client, "start", query="again")) == (409, "session_closed")
    assert client.get(f"/v1/tasks/{task_id}").json()["status"] == "cancelled"
    second = stack.client(session="second")
    assert second.get(f"/v1/tasks/{elsewhere}").json()["status"] == "running"
    listed = [(s["session_id"], s["status"]) for s in second.get("/v1/sessions").json()["sessions"]]
    assert listed == [("dev", "closed"), ("second", "open")]
    assert refusal(stack.client(tenant="other").delete("/v1/sessions/second")) == (404, "not_found")


def test_a_running_task_may_finish_while_the_stack_drains(boot, start):
    async def until_the_server_is_gone(ctx):
        while (await stack.async_health())["http"].ok:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        return Finish("in time")

    stack = boot(planner=until_the_server_is_gone)
    start(stack.client())
    stack.close()
    assert stack["events"].wait("task.completed").payload["result"] == "in time"


def test_a_task_that_outlasts_the_drain_is_cancelled(in_flight, latch):
    stack, _, _ = in_flight
    stack.close()
    assert latch.interrupted.is_set()
    assert stack["events"].wait("task.cancelled").payload["reason"] == "the runtime is closing"


def test_a_planner_that_swallows_its_cancellation_calls_no_more_tools(boot, latch, start, control):
    called = []

    async def stubborn(ctx):
        try:
            await ctx.call_tool("hold")
        except asyncio.CancelledError:
            await ctx.call_tool("record")
        return Finish()

    def record():
        called.append(1)

    stack = boot(tools=[latch.hold, record], planner=stubborn)
    task_id = start(stack.client())
    assert latch.entered.wait(10)
    control(stack.client(), "cancel", task_id=task_id).raise_for_status()
    stack.close()
    assert called == []
