"""The tools of MCP servers, through the official SDK."""

import asyncio
import contextlib
import functools
import os
import shutil
import sys
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from devstack import ConfigError, Layer
from devstack._common.warden.child import tethered
from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.identity import owner_of
from devstack.agent._base.settings import AgentConfig, McpConfig, is_local, is_secure
from devstack.agent._records.audit import Audit
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.tool import Bind, Tool, ToolContext

if TYPE_CHECKING:  # The SDK takes most of a second to import.
    import mcp
    from mcp.types import CallToolResult

_GRACE = 1.0


class _Server:
    def __init__(self, name: str, settings: McpConfig) -> None:
        self.name = name
        self._settings = settings
        self._client: mcp.Client | None = None

    @contextlib.asynccontextmanager
    async def _connect(self, token: str | None = None) -> AsyncIterator["mcp.Client"]:
        import httpx2
        import mcp
        from mcp.client.stdio import stdio_client
        from mcp.client.streamable_http import streamable_http_client

        settings = self._settings
        async with contextlib.AsyncExitStack() as held:
            if settings.url is None:
                command, *arguments = _tethered(settings)
                parameters = mcp.StdioServerParameters(
                    command=command, args=arguments, env=settings.env, cwd=settings.cwd
                )
                # A test runner may have swapped sys.stderr for something with no descriptor.
                transport = stdio_client(parameters, errlog=sys.__stderr__ or sys.stderr)
            else:
                headers = httpx2.Headers(
                    {name: value.get_secret_value() for name, value in settings.headers.items()}
                )
                if token is not None:
                    headers["Authorization"] = f"Bearer {token}"
                http = httpx2.AsyncClient(
                    headers=headers,
                    timeout=httpx2.Timeout(30, read=None),
                    trust_env=not is_local(settings.url),
                )
                transport = streamable_http_client(
                    settings.url,
                    http_client=await held.enter_async_context(http),
                    keep_open_on_network_error=True,
                )
            yield await held.enter_async_context(mcp.Client(transport, cache=None))

    async def serve(
        self, listed: "asyncio.Future[list[tuple[Tool, Bind]]]", stop: asyncio.Event
    ) -> None:
        """Hold the connection. The SDK's cancel scopes must end in the task that began them."""
        patience = self._settings.start_timeout
        try:
            async with asyncio.timeout(patience) as deadline, self._connect() as self._client:
                tools = [tool async for tool in self._list(self._client)]
                deadline.reschedule(None)
                listed.set_result(tools)
                await stop.wait()
        except Exception as error:
            if listed.done():
                raise
            cause = f"no answer within {patience:g} s" if deadline.expired() else summary(error)
            listed.set_exception(ConfigError(f"mcp.{self.name}: cannot list its tools: {cause}"))

    async def _list(self, client: "mcp.Client") -> AsyncIterator[tuple[Tool, Bind]]:
        from jsonschema import Draft202012Validator, validators
        from referencing import Registry

        cursor = None
        while True:
            page = await client.list_tools(cursor=cursor)
            for listed in page.tools:
                dialect = validators.validator_for(listed.input_schema, Draft202012Validator)
                # With an empty registry, no $ref is fetched from the network.
                validator = dialect(listed.input_schema, registry=Registry())
                tool = Tool(
                    name=self._settings.prefix + listed.name,
                    description=listed.description or "",
                    schema=listed.input_schema,
                    source=f"mcp:{self.name}",
                )
                yield tool, functools.partial(self._bind, listed.name, validator.iter_errors)
            if (cursor := page.next_cursor) is None:
                return

    def _bind(
        self,
        name: str,
        faults_in: Callable[[Any], Iterator[Any]],
        arguments: dict[str, Any],
        context: ToolContext,
    ) -> Callable[[], Any]:
        if faults := [f"{fault.json_path}: {fault.message}" for fault in faults_in(arguments)]:
            raise AgentError("invalid_arguments", "; ".join(faults))
        return functools.partial(self._call, name, arguments, context)

    async def _call(self, name: str, arguments: dict[str, Any], context: ToolContext) -> Any:
        identity = {**owner_of(context.identity)._asdict(), "run": context.identity.run}
        meta: Any = {"devstack/identity": identity}
        assert self._client is not None
        connection: AbstractAsyncContextManager[mcp.Client] = contextlib.nullcontext(self._client)
        if context.token is not None and self._settings.url is not None:
            if not is_secure(self._settings.url):  # RFC 6750, 5.3
                raise AgentError("tool_error", f"mcp.{self.name}: a user's token needs https")
            # A connection of its own, so that no request can carry another user's token.
            connection = self._connect(context.token)
        elif context.token is not None:  # MCP has no authorization over stdio.
            meta["devstack/access_token"] = context.token
        try:
            async with connection as client:
                result = await client.call_tool(name, arguments, meta=meta)
        except Exception as error:
            raise AgentError("tool_error", f"mcp.{self.name}: {summary(error)}") from None
        return _value_of(result)

    async def check(self) -> None:
        assert self._client is not None
        try:
            await self._client.list_tools()
        except Exception as error:
            raise ConnectionError(f"mcp.{self.name}: {summary(error)}") from None


def _tethered(settings: McpConfig) -> list[str]:
    """Return a command that runs the server, and does not let it outlive this process."""
    program = settings.command[0]
    if os.sep in program:
        program = str(Path(settings.cwd or "", program).absolute())
    if shutil.which(program, path=settings.env.get("PATH")) is None:
        raise FileNotFoundError(f"there is no executable {program!r}")
    return tethered(settings.command, _GRACE)


def _value_of(result: "CallToolResult") -> Any:
    texts = [block.text for block in result.content if block.type == "text"]
    if result.is_error:
        raise AgentError("tool_error", "\n".join(texts) or "the MCP tool reported an error")
    if result.structured_content is not None:
        return result.structured_content
    if len(texts) == len(result.content):
        return "\n".join(texts)
    return [block.model_dump(by_alias=True, exclude_none=True) for block in result.content]


class _Servers:
    """The configured servers, whose tools are in the catalog from `connect` to `disconnect`."""

    def __init__(self, config: AgentConfig, catalog: Catalog) -> None:
        self._config = config
        self._catalog = catalog
        self._stop = asyncio.Event()
        self._listings: dict[_Server, asyncio.Future[list[tuple[Tool, Bind]]]] = {}
        self._held: list[asyncio.Task[None]] = []

    async def connect(self) -> None:
        self._stop.clear()
        self._listings = {_Server(*entry): asyncio.Future() for entry in self._config.mcp.items()}
        self._held = [
            asyncio.create_task(server.serve(listed, self._stop))
            for server, listed in self._listings.items()
        ]
        for tools in await asyncio.gather(*self._listings.values()):
            for tool, bind in tools:
                self._catalog.add(tool, bind)
        self._catalog.check_policies()

    async def disconnect(self) -> None:
        self._stop.set()
        for task, listed in zip(self._held, self._listings.values(), strict=True):
            if listed.cancel() or listed.cancelled():  # It is still starting.
                task.cancel()
        await asyncio.wait(self._held)
        for name, tool in list(self._catalog.tools.items()):
            if tool.source.startswith("mcp:"):
                del self._catalog.tools[name], self._catalog.binders[name]

    async def check(self) -> None:
        for server in self._listings:
            await server.check()

    async def outage(self) -> AsyncIterator[None]:
        """The layers that call the tools reach them through the catalog, and so can run on."""
        await self.disconnect()
        yield
        await self.connect()


async def _open(config: AgentConfig, audit: Audit, catalog: Catalog) -> AsyncIterator[_Servers]:
    for settings in config.mcp.values():
        audit.hide_secrets_of(settings.env)
        for value in settings.headers.values():
            audit.hide(value.get_secret_value().rpartition(" ")[2])
    servers = _Servers(config, catalog)
    try:
        await servers.connect()
        yield servers
    finally:
        await servers.disconnect()


mcp_layer = Layer(
    "mcp",
    _open,
    when=lambda config: bool(config.mcp),
    health=_Servers.check,
    stopped=_Servers.outage,
    start_timeout=130,
)
