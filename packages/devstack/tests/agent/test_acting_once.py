"""A planner whose `next` is called anew, because its task was steered, repeats no call."""

import asyncio
import itertools

import pytest

from devstack.agent import CallTool, Finish, LLMPlanner, Reply, ScriptedLLM, run_query, tool
from devstack.agent._planning import progress


@pytest.fixture
def charged():
    return []


@pytest.fixture
def steered(boot, latch, charged, start, control):
    """Run a task that is steered while it calls `hold`, and return its last event."""

    async def charge(cents: int, key: int = 0) -> str:
        charged.append(cents)
        return f"paid {cents}"

    async def prices() -> list[int]:
        for _ in range(20):  # Long enough for a planner's other calls to go on meanwhile.
            await asyncio.sleep(0)
        return [1, 2]

    def steered(planner, method="inject_context", config=None, **body):
        steered.stack = stack = boot(config, tools=[charge, latch.hold, prices], planner=planner)
        task_id = start(stack.client(), "pay")
        assert latch.entered.wait(10)
        body = body or {"context": "a note"}
        control(stack.client(), method, task_id=task_id, **body).raise_for_status()
        latch.release()
        return stack["events"].wait("task.completed", task_id=task_id).payload["result"]

    return steered


@pytest.mark.parametrize("steering", [{}, {"method": "redirect", "query": "pay, and say so"}])
def test_finished_calls_are_answered_from_the_record(steered, charged, names, steering):
    async def planner(ctx):
        known = [ctx.query, *ctx.notes]
        paid = [(await ctx.call_tool("charge", {"cents": 5})).result for _ in range(2)]
        await ctx.call_tool("hold")
        return Finish([*paid, known[-1]])

    assert steered(planner, **steering) == ["paid 5", "paid 5", steering.get("query", "a note")]
    assert charged == [5, 5]
    assert names(steered.stack).count("tool.replayed") == 3


def test_a_call_that_the_note_asks_for_runs_after_the_repeated_ones(steered, charged):
    async def planner(ctx):
        times = 1 + len(ctx.notes)
        for _ in range(times):
            await ctx.call_tool("charge", {"cents": 5})
        await ctx.call_tool("hold")
        return Finish(len(ctx.observations))

    assert (steered(planner, config={"planner": {"max_steps": 3}}), charged) == (3, [5, 5])


@pytest.mark.parametrize("wrap", [lambda call: call, asyncio.ensure_future])
def test_code_that_would_repeat_a_call_in_other_words_keeps_its_first_decision(
    steered, charged, names, wrap
):
    keys = itertools.count()

    async def planner(ctx):
        seen = await wrap(ctx.call_tool("charge", {"cents": 5, "key": next(keys)}))
        await ctx.call_tool("hold")
        return Finish(seen.status)

    assert (steered(planner), charged) == ("ok", [5])
    assert "planner.diverged" in names(steered.stack)


def test_a_model_that_would_do_so_is_told_how_to_go_on(steered, charged):
    told = []

    async def planner(ctx):
        charge, hold, _ = ctx.functions
        if ctx.notes:
            told.extend([await charge(cents=6), await charge(cents=6), await charge(cents=5)])
        told.append(await charge(cents=5))
        await hold()
        return Finish(await charge(cents=1) if len(told) > 1 else None)

    assert (steered(planner), charged) == ("paid 1", [5, 1])
    assert ['charge with {"cents": 5}' in text for text in told] == [
        False,
        True,
        True,
        False,
        False,
    ]


def test_a_new_goal_may_call_the_same_tool_with_other_arguments(steered, charged):
    async def planner(ctx):
        await ctx.call_tool("charge", {"cents": len(ctx.query)})
        await ctx.call_tool("hold")
        return Finish()

    steered(planner, "redirect", query="pay more")
    assert charged == [3, 8]


def test_so_may_a_planner_that_begins_by_reading_its_observations(steered, charged):
    async def planner(ctx):
        if not ctx.observations:
            await ctx.call_tool("charge", {"cents": 5})
            await ctx.call_tool("hold")
            return Finish("first")
        return Finish((await ctx.call_tool("charge", {"cents": 7})).result)

    assert (steered(planner), charged) == ("paid 7", [5, 7])


def test_the_calls_before_a_decision_that_was_taken_are_not_carried_over(boot, charged, start):
    async def charge():
        charged.append(1)

    async def planner(ctx):
        await ctx.call_tool("charge")
        return Finish() if len(charged) > 1 else CallTool("missing")

    stack = boot(tools=[charge], planner=planner)
    start(stack.client())
    stack["events"].wait("task.completed")
    assert charged == [1, 1]


def test_a_call_that_is_still_running_is_awaited_and_not_begun_again(
    boot, latch, start, control, names, until
):
    left_behind, go_on = [], asyncio.Event()

    async def planner(ctx):
        if left_behind:
            left_behind.append(None)
            return Finish((await ctx.call_tool("hold")).result)
        left_behind.append(asyncio.create_task(ctx.call_tool("hold")))
        await go_on.wait()
        return Finish()

    stack = boot(tools=[latch.hold], planner=planner)
    task_id = start(stack.client())
    assert latch.entered.wait(10)
    control(stack.client(), "inject_context", task_id=task_id, context="x")
    latch._loop.call_soon_threadsafe(go_on.set)
    until(lambda: len(left_behind) == 2)
    latch.release()
    assert stack["events"].wait("task.completed").payload["result"] == "let go"
    assert names(stack).count("tool.invoked") == 1


def test_a_planner_may_change_a_result_without_changing_its_replay(steered, charged):
    async def planner(ctx):
        prices = (await ctx.call_tool("prices")).result
        paid = []
        while prices:
            paid.append((await ctx.call_tool("charge", {"cents": prices.pop()})).result)
        await ctx.call_tool("hold")
        return Finish(paid)

    assert (steered(planner), charged) == (["paid 2", "paid 1"], [2, 1])


def test_a_call_that_the_planner_gave_up_on_is_among_its_observations(boot, latch):
    async def planner(ctx):
        call = asyncio.create_task(ctx.call_tool("hold"))
        await stack["events"].async_wait("tool.invoked")
        call.cancel()
        await asyncio.wait([call])
        return Finish([seen.text for seen in ctx.observations])

    stack = boot(tools=[latch.hold], planner=planner)
    (text,) = run_query(stack, "go").result
    assert "may have taken effect" in text


def test_a_running_call_ends_before_a_planner_is_stopped(steered, monkeypatch, latch):
    monkeypatch.setattr(progress, "_PATIENCE", 0)
    keys = itertools.count()

    async def planner(ctx):
        calls = [ctx.call_tool("prices") for _ in ctx.notes]
        await asyncio.gather(*calls, ctx.call_tool("charge", {"cents": 5, "key": next(keys)}))
        await ctx.call_tool("hold")
        return Finish()

    steered(planner)
    ended = [e for e in steered.stack["events"].history() if e.payload.get("tool") == "prices"]
    assert [event.name for event in ended] == ["tool.invoked", "tool.completed"]


def test_a_call_that_a_redirect_rejected_is_asked_about_again(boot, start, control):
    async def planner(ctx):
        return Finish((await ctx.call_tool("deploy")).status)

    stack = boot(tools=[tool(lambda: None, name="deploy", approval=True)], planner=planner)
    task_id, events = start(stack.client()), stack["events"]
    first = events.wait("tool.approval_requested")
    control(stack.client(), "redirect", task_id=task_id, query="the same, really")
    token = events.wait("tool.approval_requested", after=first).payload["pause_token"]
    control(stack.client(), "approve", task_id=task_id, pause_token=token)
    assert events.wait("task.completed").payload["result"] == "ok"


def test_a_model_that_another_planner_has_asked_goes_on_with_its_conversation(steered, charged):
    async def planner(ctx):
        answer = await LLMPlanner().next(ctx)
        await ctx.call_tool("hold")
        return answer

    with ScriptedLLM(Reply.call("charge", {"cents": 5}), "Paid.", "Noted.") as model:
        result = steered(planner, config={"llm": {"base_url": model.url, "model": "m"}})
    assert (result, charged) == ("Noted.", [5])
    said = [message["content"] for message in model.requests[-1]["messages"]]
    assert said[-3:] == ["paid 5", "Paid.", "a note"]
