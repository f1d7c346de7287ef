"""Checked by mypy and never run. Under --strict, an ignore that is not needed is an error."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, nullcontext
from pathlib import Path
from typing import assert_type

import httpx2

from devstack import (
    Assembly,
    Identity,
    Outage,
    Ready,
    Slot,
    Step,
    http_server,
    job,
    jwt_auth,
    process,
    resource,
    scratch_dir,
)
from devstack.agent import (
    Completion,
    Context,
    Event,
    Events,
    Finish,
    Observation,
    Skill,
    Tool,
    Turn,
    layers,
    runtime,
)

app = Assembly()


@app.layer
def plain() -> int:
    return 1


@app.layer
async def coroutine(plain: int) -> str:
    return ""


@app.layer(close_timeout=1)
def generator() -> Iterator[bytes]:
    yield b""


@app.layer(name="renamed", needs=[plain, "coroutine"])
async def async_generator() -> AsyncIterator[float]:
    yield 1.0


async def count(text: str) -> int:
    return len(text)


@asynccontextmanager
async def open_pool() -> AsyncIterator[set[int]]:
    yield set()


store = app.add(Slot[list[int]]("store", default="memory"))
home = app.add(scratch_dir("home"))
cache = app.add(process("cache", lambda home: ["x", home], ready=Ready.log("up")))
migrate = app.add(job("migrate", ["x"], env=lambda cache: {"PORT": cache.port}))
stub = app.add(resource("stub", lambda home: nullcontext(1j), reset=print))
pool = app.add(resource("pool", open_pool, needs=migrate))
auth = app.add(jwt_auth(audience=lambda config: config.name))
http = app.add(http_server({"/": plain}, port=lambda config: config.port))

with app.assemble(skip=[cache, "auth"], override={plain: 2}) as stack:
    assert_type(stack[plain], int)
    assert_type(stack[coroutine], str)
    assert_type(stack[generator], bytes)
    assert_type(stack.get(async_generator), float | None)
    assert_type(stack[store], list[int])
    assert_type(stack[home], Path)
    assert_type(stack[cache].port, int)
    assert_type(stack[cache].ports["admin"], int)
    assert_type(stack[migrate].wait_for_log("done"), str)
    assert_type(stack[stub], complex)
    assert_type(stack[pool], set[int])
    assert_type(stack[auth].mint(user="u"), str)
    assert_type(stack[http].url, str)
    assert_type(stack.client(), httpx2.Client)
    assert_type(stack.call(count, stack[coroutine]), int)
    stack.call(count, stack[plain])  # type: ignore[arg-type]
    assert_type(stack.plan.steps["plain"], Step)
    assert_type(stack.stopped(cache), Outage)


async def planner(ctx: Context) -> Finish:
    assert_type(ctx.tools[0], Tool)
    assert_type(ctx.memory[0], Turn)
    return Finish()


me = Identity("tenant", "user", "session")
with runtime.assemble(skip=[layers.oauth], override={layers.planner: planner}) as stack:
    assert_type(stack[layers.events], Events)
    assert_type(stack[layers.events].wait("task.completed"), Event)
    assert_type(stack[layers.events].history(), list[Event])
    assert_type(stack[layers.run_loop].trajectory("id"), tuple[Observation, ...])
    assert_type(stack[layers.artifacts].get(me, "id"), bytes | None)
    assert_type(stack[layers.memory].recent(me), list[Turn])
    assert_type(stack[layers.skills], list[Skill])
    assert_type(stack.call(stack[layers.llm].complete, me, []), Completion)
    assert_type(stack[layers.auth].token, str)
    assert_type(stack[layers.http].url, str)
    stack[layers.state].put(me, "kind", "key")  # type: ignore[call-arg]
    stack[layers.telemetry].metric()  # type: ignore[attr-defined]
