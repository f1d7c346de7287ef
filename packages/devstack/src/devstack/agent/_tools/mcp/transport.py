"""Reaching a server over stdio or Streamable HTTP, and noticing when that has stopped working."""

import contextlib
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable
from pathlib import Path
from typing import Any

import anyio
import httpx2
from mcp import StdioServerParameters
from mcp.client.oauth import AuthorizationRequiredError, Challenge
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client

from devstack._common.warden.child import tethered
from devstack.agent._base.settings import McpConfig, is_local

_GRACE = 1.0
_LARGEST_MESSAGE = 64 * 1024 * 1024
"""The SDK's own limit is 1 MiB, which one screenshot can pass."""


@contextlib.asynccontextmanager
async def over_stdio(settings: McpConfig, ended: Callable[[], None]) -> AsyncIterator[Any]:
    command, *arguments = _tethered(settings)
    parameters = StdioServerParameters(
        command=command, args=arguments, env=settings.env, cwd=settings.cwd
    )
    # The SDK does not say when the server's output ends, so the messages pass through here.
    relayed, received = anyio.create_memory_object_stream[Any]()

    async def relay(read: Any) -> None:
        with relayed, contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError):
            async for message in read:
                await relayed.send(message)
            ended()

    with relayed, received:
        # A test runner may have swapped sys.stderr for something with no descriptor.
        async with (
            stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr) as (read, write),
            anyio.create_task_group() as group,
        ):
            group.start_soon(relay, read)
            yield received, write
            group.cancel_scope.cancel()


def _tethered(settings: McpConfig) -> list[str]:
    """Return a command that runs the server, and does not let it outlive this process."""
    program = settings.command[0]
    if os.sep in program:
        program = str(Path(settings.cwd or "", program).absolute())
    if shutil.which(program, path=settings.env.get("PATH")) is None:
        raise FileNotFoundError(f"there is no executable {program!r}")
    return tethered(settings.command, _GRACE)


@contextlib.asynccontextmanager
async def over_http(
    settings: McpConfig, token: str | None, ended: Callable[[], None]
) -> AsyncIterator[Any]:
    url = settings.url
    assert url is not None

    async def watch(response: httpx2.Response) -> None:
        if response.request.method != "POST":
            return
        # Many servers answer a session that they have lost with 400, where MCP says 404.
        if response.status_code in (400, 404) or (token and response.status_code == 401):
            ended()
        if challenge := Challenge.from_response(response, url):
            error = AuthorizationRequiredError()  # The SDK hands this to the request's caller.
            error.challenge = challenge
            raise error

    headers = httpx2.Headers({key: v.get_secret_value() for key, v in settings.headers.items()})
    if token is not None:
        headers["Authorization"] = f"Bearer {token}"
    http = httpx2.AsyncClient(
        headers=headers,
        timeout=httpx2.Timeout(30, read=None),
        limits=httpx2.Limits(max_connections=None),  # Or long calls would hold up their cancels.
        trust_env=not is_local(url),
        event_hooks={"response": [watch]},
    )
    async with (
        http,
        streamable_http_client(
            url,
            http_client=http,
            max_sse_event_size=_LARGEST_MESSAGE,
            keep_open_on_network_error=True,
        ) as streams,
    ):
        yield streams
