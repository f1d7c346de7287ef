import asyncio
import itertools
import json

import anyio.to_thread
import pytest

from devstack import Identity
from devstack.agent import AgentError, Finish, Script, async_run_query, run_query, runtime

DEV, OTHER = Identity("dev", "dev", "dev"), Identity("other", "dev", "dev")


def publish(stack, identity, count):
    async def go():
        for number in range(count):
            stack["events"].publish(identity, "control.applied", number=number)

    stack.call(go)


def frames(response):
    """Yield the fields of each event of a stream."""
    for blank, lines in itertools.groupby(response.iter_lines(), lambda line: not line):
        if not blank:
            yield dict(line.split(": ", 1) for line in itertools.islice(lines, 3))


def test_wait_sees_only_its_identity_and_says_whose_event_it_missed(boot):
    stack = boot()
    publish(stack, OTHER, 1)
    assert stack["events"].wait("control.applied", identity=OTHER).identity == OTHER
    with pytest.raises(TimeoutError, match="Other identities have one: other/dev/dev"):
        stack["events"].wait("control.applied", timeout=0.01)


def test_wait_goes_on_from_an_earlier_event(boot):
    stack = boot()
    publish(stack, DEV, 2)
    first = stack["events"].wait("control.applied")
    assert stack["events"].wait("control.applied", after=first).payload == {"number": 1}


def test_a_timeout_shows_what_did_happen(boot):
    stack = boot()
    task_id = run_query(stack, "go").task_id
    with pytest.raises(TimeoutError, match=r"task\.failed code='no_planner'"):
        stack["events"].wait("task.completed", timeout=0.01)
    with pytest.raises(AssertionError, match="the task has ended"):
        stack["events"].wait("task.completed", task_id=task_id, timeout=100)
    stack.close()
    with pytest.raises(AssertionError, match="before the stack closed"):
        stack["events"].wait("task.completed", timeout=100)


def test_wait_refuses_a_name_or_an_identity_that_cannot_match(boot):
    events = boot()["events"]
    with pytest.raises(ValueError, match=r"Did you mean 'task\.completed'"):
        events.wait("task.complete")
    with pytest.raises(AgentError, match="no tenant"):
        events.wait("task.completed", identity=Identity(None, "dev", "dev"))


@pytest.mark.anyio
async def test_async_wait_works_on_the_stacks_own_loop_where_wait_refuses():
    async with runtime.assemble(override={"planner": Script(Finish("done"))}) as stack:
        waiting = asyncio.create_task(stack["events"].async_wait("task.completed"))
        await stack.async_client().post("/v1/control/start", json={"query": "go"})
        assert (await waiting).payload["result"] == "done"
        with pytest.raises(RuntimeError, match=r"use `await .*async_wait"):
            stack["events"].wait("task.completed")


def test_a_slow_subscriber_loses_the_oldest_and_is_told(boot):
    stack = boot({"events": {"keep": 3}})
    subscription = stack["events"].subscribe(DEV)

    async def take():
        return await anext(subscription)

    publish(stack, DEV, 1)
    assert stack.call(take).seq == 1
    publish(stack, DEV, 9)
    told, *rest = (stack.call(take) for _ in range(4))
    assert (told.name, told.payload) == ("events.dropped", {"after": 1, "through": 7})
    assert [event.seq for event in rest] == [8, 9, 10]
    stack.call(subscription.aclose)


def test_the_stream_replays_then_follows_and_ends_at_close(boot):
    stack = boot()
    publish(stack, OTHER, 1)
    publish(stack, DEV, 2)
    with stack.client().stream("GET", "/v1/events", headers={"Last-Event-ID": "2"}) as response:
        assert response.headers["content-type"].startswith("text/event-stream")
        seen = frames(response)
        assert next(seen)["id"] == "3"
        publish(stack, OTHER, 1)
        publish(stack, DEV, 1)
        frame = next(seen)
        assert (frame["id"], frame["event"]) == ("5", "control.applied")
        assert json.loads(frame["data"])["identity"]["tenant"] == "dev"
        with stack.stopped("http"):
            assert list(seen) == []


def test_users_text_cannot_forge_a_frame(boot):
    stack, query = boot(), "a\n\nevent: task.completed\rdata: \u2028{}"
    task_id = run_query(stack, query).task_id
    with stack.client().stream("GET", "/v1/events", params={"task_id": task_id}) as response:
        assert json.loads(next(frames(response))["data"])["payload"]["query"] == query


def test_a_cursor_from_another_boot_is_told_so(boot):
    stack = boot()
    publish(stack, DEV, 1)
    with stack.client().stream("GET", "/v1/events", params={"after": 99}) as response:
        seen = frames(response)
        assert [next(seen)["event"] for _ in range(2)] == ["events.dropped", "control.applied"]


def test_a_stream_ends_when_its_token_expires(boot, until):
    stack = boot()
    # A token may expire before it is used, as its lifetime counts from a whole second.
    until(lambda: stack.client(token=stack["auth"].mint(lifetime=1)).get("/v1/events").is_success)
    assert stack.health()["http"].ok


def test_a_quiet_stream_sends_comments_and_no_blank_line(boot, monkeypatch):
    monkeypatch.setattr("devstack.agent._api.stream._HEARTBEAT", 0.01)
    with boot().client().stream("GET", "/v1/events") as response:
        assert list(itertools.islice(response.iter_lines(), 2)) == [":", ":"]


def test_a_bad_cursor_is_refused(boot, refusal):
    reply = boot().client().get("/v1/events", headers={"Last-Event-ID": "-1"})
    assert refusal(reply) == (400, "bad_request")


def test_many_async_waits_do_not_hold_up_the_call_that_ends_them(boot):
    stack = boot(planner=Script(Finish()))

    async def main():
        anyio.to_thread.current_default_thread_limiter().total_tokens = 1
        waiting = asyncio.create_task(stack["events"].async_wait("task.completed", timeout=5))
        await asyncio.sleep(0)
        await stack.async_health()
        await async_run_query(stack, "go")
        return await waiting

    assert asyncio.run(main()).name == "task.completed"
