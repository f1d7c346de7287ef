"""One connection to a server, which lists the tools and follows their changes.

A task of its own holds it, since the SDK's cancel scopes must end in the task that began them. A
link that has stopped working is retired: it gets no new calls, and closes when the others are over.
"""

import asyncio
import contextlib
import contextvars
from collections.abc import AsyncIterator, Awaitable, Callable

import mcp
from mcp.types import Tool, ToolListChangedNotification
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from devstack.agent._base.errors import AgentError
from devstack.agent._base.settings import McpConfig
from devstack.agent._tools.mcp.transport import over_http, over_stdio

_IDLE = 300.0
"""After which a link that carries a user's token closes."""
_GOODBYE = 5.0
_LISTEN_AGAIN = 5.0
_CATCH_UP = 1.0


class Link:
    def __init__(
        self,
        settings: McpConfig,
        token: str | None,
        *,
        on_listed: Callable[[list[Tool]], None],
        on_retired: Callable[["Link"], None],
        after: Callable[[], Awaitable[None]] | None = None,
    ) -> None:
        self.token = token
        self.on_listed = on_listed
        self.retired = False
        self.client: mcp.Client | None = None
        """Set while it is open."""
        self._settings = settings
        self._on_retired = on_retired
        self._failure: BaseException = AgentError("tool_error", "the connection was closed")
        self._users = 0
        self._idle: asyncio.TimerHandle | None = None
        self._listing = asyncio.Lock()
        self._settled, self._over = asyncio.Event(), asyncio.Event()
        self._stale, self._current = asyncio.Event(), asyncio.Event()
        self._current.set()
        # In a blank context, as it outlives the call that it was opened for.
        self.task = asyncio.create_task(self._hold(after), context=contextvars.Context())
        self.task.add_done_callback(self._ended)

    @contextlib.asynccontextmanager
    async def use(self) -> AsyncIterator[mcp.Client]:
        self._users += 1
        if self._idle is not None:
            self._idle.cancel()
        try:
            await self._settled.wait()
            if self.client is None:
                raise self._failure
            yield self.client
        finally:
            self._users -= 1
            if self.retired:
                self.retire()
            elif self.token is not None and not self._users:
                self._idle = asyncio.get_running_loop().call_later(_IDLE, self.retire)

    def retire(self) -> None:
        if self._idle is not None:
            self._idle.cancel()
        if not self._users:
            self._over.set()
        if not self.retired:
            self.retired = True
            self._on_retired(self)

    def close(self) -> None:
        self.retire()
        self._over.set()
        if not self._settled.is_set():
            self.task.cancel()

    def _broke(self) -> None:
        if self.client is not None:  # Before that, a 400 may just be how versions are negotiated.
            self.retire()

    def _ended(self, task: "asyncio.Task[None]") -> None:
        self.client = None
        self.retire()
        self._settled.set()

    async def _hold(self, after: Callable[[], Awaitable[None]] | None) -> None:
        if after is not None:
            await after()
        settings = self._settings
        if settings.url is None:
            transport = over_stdio(settings, self._broke)
        else:
            transport = over_http(settings, self.token, self._broke)
        # The SDK's own check of a result may send a request, whose error would pass for the call's.
        client = mcp.Client(
            transport, cache=None, message_handler=self._notice, validate_tool_results=False
        )
        try:
            async with asyncio.timeout(settings.start_timeout) as deadline, client:
                await self.list_tools(client)
                deadline.reschedule(None)
                self.client = client
                self._settled.set()
                async with asyncio.TaskGroup() as group:
                    helpers = [
                        group.create_task(job(client)) for job in (self._relist, self._listen)
                    ]
                    await self._over.wait()
                    for helper in helpers:
                        helper.cancel()
                if settings.url is not None:
                    deadline.reschedule(asyncio.get_running_loop().time() + _GOODBYE)
        except Exception as error:
            self._failure = error
            while isinstance(self._failure, BaseExceptionGroup):
                self._failure = self._failure.exceptions[0]
            if deadline.expired():
                late = f"no answer within {settings.start_timeout:g} s"
                self._failure = AgentError("tool_error", late)

    async def list_tools(self, client: mcp.Client) -> None:
        async with self._listing:  # So that an older list never follows a newer one.
            tools: dict[str, Tool] = {}
            cursor, cursors = None, set[str | None]()
            while cursor not in cursors:  # The last page has none, as the first request had.
                cursors.add(cursor)
                page = await client.list_tools(cursor=cursor)
                tools |= {tool.name: tool for tool in page.tools}
                cursor = page.next_cursor
            self.on_listed(list(tools.values()))

    async def catch_up(self) -> None:
        """If a call has changed the list, give the new one a moment to come."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_CATCH_UP):
                await self._current.wait()

    def _changed(self) -> None:
        self._current.clear()
        self._stale.set()

    async def _notice(self, message: object) -> None:
        if isinstance(message, ToolListChangedNotification):
            self._changed()

    async def _relist(self, client: mcp.Client) -> None:
        while await self._stale.wait():
            self._stale.clear()
            with contextlib.suppress(Exception):  # The old list stays, and /readyz tries again.
                async with asyncio.timeout(self._settings.start_timeout):
                    await self.list_tools(client)
            if not self._stale.is_set():
                self._current.set()

    async def _listen(self, client: mcp.Client) -> None:
        """Since the version 2026-07-28, a server tells of changes only if it is asked to."""
        tools = client.server_capabilities.tools
        while tools and tools.list_changed and client.protocol_version in MODERN_PROTOCOL_VERSIONS:
            with contextlib.suppress(Exception):
                async with client.listen(tools_list_changed=True) as changes:
                    self._stale.set()  # For any change since the last list.
                    async for _ in changes:
                        self._changed()
            await asyncio.sleep(_LISTEN_AGAIN)
