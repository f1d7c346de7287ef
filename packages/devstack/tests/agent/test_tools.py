import asyncio
import datetime
import json
import sys
from dataclasses import dataclass
from typing import Annotated, Literal

import pytest
from opentelemetry import trace
from pydantic import Field

from devstack import ConfigError, Identity
from devstack.agent import (
    Attachment,
    CallTool,
    Finish,
    Script,
    ToolContext,
    fail_next,
    run_query,
    tool,
)


@pytest.fixture
def call(boot):
    """Call one function as a tool, and return the task's outcome."""

    def call(function, arguments=None, **config):
        script = Script(CallTool(function.__name__, arguments or {}), Finish())
        return run_query(boot(config, tools=[function], planner=script), "go", approve=True)

    return call


@dataclass
class Seat:
    row: int


def book(
    day: datetime.date,
    seat: Seat,
    context: ToolContext,
    json: Annotated[Literal["a", "b"], Field(description="A reserved name.")] = "a",
    count: int = Field(1, ge=1),
):
    """Book a seat."""
    return [day.weekday(), seat, json, count, context.identity.run]


def test_the_schema_comes_from_the_annotations(boot):
    (listed,) = boot(tools=[book]).client().get("/v1/tools").json()["tools"]
    properties = listed["schema"]["properties"]
    assert (listed["description"], listed["schema"]["required"]) == (
        "Book a seat.",
        ["day", "seat"],
    )
    assert list(properties) == ["day", "seat", "json", "count"]
    assert (properties["json"]["enum"], properties["count"]["minimum"]) == (["a", "b"], 1)


def test_arguments_arrive_as_their_annotated_types(call):
    outcome = call(book, {"day": "2026-01-01", "seat": {"row": 3}})
    assert outcome.observations[0].result == [3, {"row": 3}, "a", 1, outcome.task_id]


def test_a_planner_cannot_supply_the_context(call):
    forged = {"day": "2026-01-01", "seat": {"row": 3}, "context": {"identity": "root"}}
    assert "context: Extra inputs" in call(book, forged).observations[0].error


def test_a_decorated_method_is_a_tool_and_stays_a_method(boot):
    class Shop:
        @tool(name="stock", approval=True)
        async def count(self, item: str) -> int:
            return len(item)

    stack = boot(tools=[Shop().count], planner=Script(CallTool("stock", {"item": "tea"}), Finish()))
    outcome = run_query(stack, "go", approve=True)
    assert outcome.observations[0].result == asyncio.run(Shop().count("tea")) == 3
    assert "tool.approved" in [event.name for event in outcome.events]


@pytest.mark.parametrize(
    ("error", "shown"),
    [
        (ValueError("no stock"), "ValueError: no stock"),
        (SystemExit(3), "SystemExit: 3"),
        (StopIteration(), "StopIteration"),
        (TimeoutError("its own"), "TimeoutError: its own"),
    ],
)
def test_a_tools_error_is_an_observation(call, error, shown):
    def broken():
        raise error

    outcome = call(broken)
    assert outcome.status == "complete"
    assert shown in outcome.observations[0].error


def test_a_result_with_no_json_form_is_a_failure(call):
    def odd():
        return object()

    assert "no JSON form" in call(odd).observations[0].error


def test_an_unknown_tool_is_an_observation(boot):
    stack = boot(tools=[book], planner=Script(CallTool("buok"), Finish()))
    assert "Did you mean 'book'?" in run_query(stack, "go").observations[0].error


def test_config_adds_a_timeout(call, latch):
    outcome = call(latch.hold, tools={"hold": {"timeout": 0.01}})
    assert outcome.observations[0].error == "no result within 0.01 s"
    assert latch.interrupted.is_set()


def test_config_adds_approval(call):
    def plain():
        return "ran"

    outcome = call(plain, tools={"plain": {"approval": True}})
    assert "tool.approved" in [event.name for event in outcome.events]


@pytest.mark.parametrize(("failures", "status", "runs"), [(2, "ok", 1), (3, "failed", 0)])
def test_config_adds_retries_under_one_approval(boot, gated, deployed, failures, status, runs):
    stack = boot({"tools": {"deploy": {"retries": 2}}}, **gated)
    fail_next(stack, "deploy", failures, error=ConnectionError("down"))
    outcome = run_query(stack, "go", approve=True)
    seen = [event.name for event in outcome.events]
    assert (outcome.observations[0].status, len(deployed)) == (status, runs)
    assert (seen.count("tool.approval_requested"), seen.count("tool.invoked")) == (1, 3)
    assert seen.count("tool.failed") == failures


def test_a_large_result_becomes_an_artifact_of_its_owner(boot):
    def dump():
        return {"rows": ["é" * 100] * 400}

    read = lambda ctx: Finish(len(ctx.read_artifact(ctx.observations[0].artifact)))  # noqa: E731
    stack = boot(tools=[dump], planner=Script(CallTool("dump"), read))
    outcome = run_query(stack, "go")
    (seen,), stored = outcome.observations, stack["events"].wait("tool.completed").payload
    assert (len(seen.result), stored["artifact"]) == (2000, seen.artifact)
    assert (stored["size"], "result" in stored) == (outcome.result, False)
    assert json.loads(stack.client().get(f"/v1/artifacts/{seen.artifact}").content) == dump()
    assert stack.client(tenant="other").get(f"/v1/artifacts/{seen.artifact}").status_code == 404


def variadic(*things): ...
def opaque(stream: asyncio.StreamReader): ...


@pytest.mark.parametrize(
    ("config", "tools", "error", "message"),
    [
        ({"tools": {"buok": {"approval": True}}}, [book], ConfigError, "Did you mean 'book'"),
        ({"tools": {"book": {"oauth": "hub"}}}, [book], ConfigError, "no OAuth provider named"),
        ({"tools": {"book": {"aproval": True}}}, [book], ConfigError, "Did you mean 'approval'"),
        ({"planner": {"use": "devstack.agent:Skill"}}, [], ConfigError, "use: cannot call"),
        ({"planner": {"use": "json:loads"}}, [], ConfigError, "use: a planner has"),
        ({"catalog": {"functions": "mine:book"}}, [], ConfigError, "it must be a list"),
        ({"drafts": {"root": __file__}}, [], ConfigError, "cannot make the folder"),
        ({}, [book, book], ConfigError, "two tools are named 'book'"),
        ({}, [variadic], TypeError, "by name"),
        ({}, [opaque], TypeError, "no JSON schema"),
        ({}, ["book"], TypeError, "a tool is a function"),
    ],
)
def test_a_mistake_in_the_catalog_fails_the_boot(boot, config, tools, error, message):
    with pytest.raises(error, match=message):
        boot(config, tools=tools)


def test_config_must_name_functions_and_not_their_module(boot):
    with pytest.raises(ConfigError, match=r"catalog\.functions: <module 'json'.* is not a func"):
        boot({"catalog": {"functions": ["json"]}})


def test_config_cannot_lift_a_gate(boot, gated):
    with pytest.raises(ConfigError, match="cannot lift"):
        boot({"tools": {"deploy": {"approval": False}}}, **gated)


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="aproval"):
        tool(aproval=True)


def test_tools_and_planner_can_come_from_the_config(boot, monkeypatch):
    class Planner:
        async def next(self, ctx):
            return Finish([*ctx.hints, *(each.name for each in ctx.tools)])

    monkeypatch.setitem(sys.modules, "mine", type(sys)("mine"))
    vars(sys.modules["mine"]).update(Planner=Planner, TOOLS=[book])
    planner = {"use": "mine:Planner", "hints": ["be brief"]}
    stack = boot({"catalog": {"functions": ["mine:TOOLS"]}, "planner": planner})
    assert run_query(stack, "go").result == ["be brief", "book"]
    with pytest.raises(ConfigError, match=r"planner\.use: cannot import 'mine:Missing'"):
        boot({"planner": {"use": "mine:Missing"}})


async def endless(ctx):
    return CallTool("missing")


async def endless_and_deaf(ctx):
    while True:
        try:  # noqa: SIM105
            await ctx.call_tool("missing")
        except Exception:
            pass


async def crashing(ctx):
    raise KeyError("x")


async def self_cancelling(ctx):
    raise asyncio.CancelledError


async def confused(ctx):
    return "done"


@pytest.mark.parametrize(
    ("planner", "code", "steps"),
    [
        (endless, "step_limit", 3),
        (endless_and_deaf, "step_limit", 3),
        (crashing, "planner_error", 0),
        (self_cancelling, "planner_error", 0),
        (confused, "planner_error", 0),
        (Script(CallTool("missing")), "planner_error", 1),
        (Script(Finish(object())), "planner_error", 0),
    ],
)
def test_a_planner_that_goes_wrong_fails_its_task(boot, planner, code, steps):
    outcome = run_query(boot({"planner": {"max_steps": 3}}, planner=planner), "go")
    assert (outcome.status, outcome.code, len(outcome.observations)) == ("failed", code, steps)


def test_with_no_planner_a_task_fails_and_says_so(boot):
    assert run_query(boot(), "go").code == "no_planner"


def test_a_planner_that_is_not_async_fails_the_boot(boot):
    with pytest.raises(TypeError, match="async def next"):
        boot(planner=lambda ctx: Finish())


def test_trajectories_are_bounded_and_private(boot):
    stack = boot({"run_loop": {"trajectories": 2}}, planner=Script(CallTool("x"), Finish()))
    first, second, third = (run_query(stack, "go").task_id for _ in range(3))
    stack.close()
    assert [len(stack["run_loop"].trajectory(task_id)) for task_id in (second, third)] == [1, 1]
    with pytest.raises(KeyError):
        stack["run_loop"].trajectory(first)
    with pytest.raises(KeyError):
        stack["run_loop"].trajectory(third, identity=Identity("other", "dev", "dev"))


def test_a_second_decorator_keeps_the_gate(call):
    @tool(timeout=5)
    @tool(approval=True)
    def wipe(): ...

    assert "tool.approved" in [event.name for event in call(wipe).events]


def test_a_tool_that_awaits_something_cancelled_fails_alone(call):
    async def fetch():
        (future := asyncio.Future()).cancel()
        await future

    outcome = call(fetch)
    assert (outcome.status, outcome.observations[0].status) == ("complete", "failed")


def test_a_cancel_interrupts_a_call_in_the_planners_own_asyncio_task(boot, latch, start, control):
    async def planner(ctx):
        await asyncio.wait([asyncio.create_task(ctx.call_tool("hold"))])

    stack = boot(tools=[latch.hold], planner=planner)
    task_id = start(client := stack.client())
    assert latch.entered.wait(10)
    control(client, "cancel", task_id=task_id)
    assert stack["events"].wait("tool.failed").payload["code"] == "cancelled"


def test_extra_tools_join_the_configured_ones(boot):
    stack = boot({"catalog": {"functions": ["textwrap:dedent"]}}, extra_tools=[book])
    listed = stack.client().get("/v1/tools").json()["tools"]
    assert [each["name"] for each in listed] == ["dedent", "book"]


@pytest.mark.parametrize("skip", [[], ["artifacts"]])
def test_a_function_may_return_an_attachment(boot, skip):
    def chart():
        return {"title": "sales", "charts": [Attachment("image/png", b"\x89PNG")]}

    stack = boot(skip=skip, tools=[chart], planner=Script(CallTool("chart"), Finish()))
    (seen,) = run_query(stack, "go").observations
    (image,) = seen.attachments
    assert (image.content, image.artifact is None) == (b"\x89PNG", bool(skip))
    assert seen.result == {"title": "sales", "charts": [str(image)]}


def test_a_control_runs_in_the_requests_trace(boot, monkeypatch):
    stack, seen = boot(), []
    apply = type(stack["steering"]).apply

    def spy(*arguments):
        seen.append(trace.get_current_span().get_span_context().trace_id)
        return apply(*arguments)

    monkeypatch.setattr(type(stack["steering"]), "apply", spy)
    for headers in {"traceparent": f"00-{7:032x}-{9:016x}-01"}, {}:
        stack.client().post("/v1/control/start", json={"query": "go"}, headers=headers)
    assert seen == [7, 0]
