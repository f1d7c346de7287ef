"""Checked by mypy and never run. Under --strict, an ignore that is not needed is an error."""

from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import assert_type

import httpx2

from devstack import Assembly, Ready, Slot, http_server, jwt_auth, process, scratch_dir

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


store = app.add(Slot[list[int]]("store", default="memory"))
home = app.add(scratch_dir("home"))
cache = app.add(process("cache", lambda home: ["x", home], ready=Ready.log("up")))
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
    assert_type(stack[auth].mint(user="u"), str)
    assert_type(stack[http].url, str)
    assert_type(stack.client(), httpx2.Client)
    assert_type(stack.call(count, stack[coroutine]), int)
    stack.call(count, stack[plain])  # type: ignore[arg-type]
