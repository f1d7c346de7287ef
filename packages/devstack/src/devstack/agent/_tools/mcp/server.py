"""One configured server: its links, its tools in the catalog, and their calls.

Calls with no token share a link. A user's token has a link of its own, so that no request can carry
another user's token, and no session is shared.
"""

import asyncio
import functools
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import mcp
from mcp import types
from mcp.client.oauth import AuthorizationRequiredError
from mcp.shared.exceptions import SessionNotFoundError

from devstack import ConfigError, Identity
from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.identity import across_sessions, owner_of
from devstack.agent._base.settings import McpConfig, is_secure
from devstack.agent._base.tracing import trace_headers
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.claims import is_per_user
from devstack.agent._tools.mcp.link import Link
from devstack.agent._tools.mcp.messages import faults_in, send, value_of
from devstack.agent._tools.oauth.access import TokenRefusedError
from devstack.agent._tools.results import Blocks
from devstack.agent._tools.tool import Entry, Tool, ToolContext

log = logging.getLogger("devstack.agent")

T = TypeVar("T")

_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.25, 30.0
_STABLE = 60.0
"""A stdio server that has run for this long is not in a crash loop."""


class Server:
    def __init__(self, name: str, settings: McpConfig, catalog: Catalog) -> None:
        self.name = name
        self._settings = settings
        self._catalog = catalog
        self._links: dict[Identity | None, Link] = {}
        self._unclosed: dict[Link, Identity | None] = {}
        self._entries: list[Entry] = []
        self._open = self._offered = False
        self._backoff, self._started_at = 0.0, 0.0

    async def connect(self) -> None:
        self._open = True
        if not is_per_user(self._settings):
            try:
                await self._request(None, _nothing)
            except AgentError as error:
                cause = error.message.removeprefix(f"mcp.{self.name}: ")
                raise ConfigError(f"mcp.{self.name}: cannot list its tools: {cause}") from None

    def offer(self) -> None:
        """Put its tools in the catalog. Any fault in them is fatal now, and a warning later."""
        self._offered = True
        if is_per_user(self._settings):
            self._catalog.add_door(self.name, self._door())
        elif problems := self._catalog.offer(self.name, self._entries):
            raise ConfigError(problems[0])

    async def disconnect(self) -> None:
        self._open = self._offered = False
        self._catalog.withdraw(self.name)
        links = list(self._unclosed)
        for link in links:
            link.on_listed = _ignore
            link.close()
        if links:
            await asyncio.wait([link.task for link in links])

    def sign_out(self, user: Identity, provider: str) -> None:
        for link in [link for link, holder in self._unclosed.items() if holder == user]:
            if provider == self._settings.oauth:
                link.on_listed = _ignore
            link.retire()
        if provider == self._settings.oauth:
            self._catalog.withdraw(self.name, user)

    async def check(self) -> None:
        if is_per_user(self._settings):
            return  # Only its users can ask it anything.
        if self._settings.url is None and None in self._links and not self._links[None].client:
            raise ConnectionError(f"mcp.{self.name}: the server has ended, and is being restarted")
        await self._request(None, Link.list_tools)

    def _link(
        self,
        user: Identity | None,
        token: str | None,
        after: Callable[[], Awaitable[None]] | None = None,
    ) -> Link:
        if not self._open:
            raise AgentError("tool_error", f"mcp.{self.name} is stopped")
        if user in self._links and self._links[user].token != token:
            self._links[user].retire()
        if user not in self._links:
            link = self._links[user] = Link(
                self._settings,
                token,
                on_listed=functools.partial(self._listed, user),
                on_retired=functools.partial(self._retired, user),
                after=after,
            )
            self._unclosed[link] = user
            link.task.add_done_callback(lambda _: self._unclosed.pop(link))
        return self._links[user]

    def _retired(self, user: Identity | None, link: Link) -> None:
        del self._links[user]
        if self._settings.url is None and self._offered:
            self._restart(link)

    def _restart(self, dead: Link) -> None:
        delay = self._backoff if time.monotonic() - self._started_at < _STABLE else 0
        self._backoff = min(max(2 * delay, _FIRST_BACKOFF), _LONGEST_BACKOFF)
        log.warning("mcp.%s has ended, and is restarted in %g s", self.name, delay)

        async def wait() -> None:
            await asyncio.wait([dead.task])  # What it started may hold a port or a lock.
            await asyncio.sleep(delay)
            self._started_at = time.monotonic()

        self._link(None, None, wait)

    async def _request(
        self, context: ToolContext | None, act: Callable[[Link, mcp.Client], Awaitable[T]]
    ) -> T:
        user = token = None
        if context and context.token is not None and self._settings.url is not None:
            if not is_secure(self._settings.url):  # RFC 6750, 5.3
                raise AgentError("tool_error", f"mcp.{self.name}: a user's token needs https")
            user, token = across_sessions(context.identity), context.token
        sessions_left = 2
        while True:
            link = self._link(user, token)
            try:
                async with link.use() as client:
                    return await act(link, client)
            except AuthorizationRequiredError as error:
                if token is not None and error.challenge is not None:
                    raise TokenRefusedError(self.name, error.challenge) from None
                raise AgentError(
                    "tool_error",
                    f"mcp.{self.name}: the server wants authorization. For each user's own token, "
                    f'set mcp.{self.name}.oauth = "NAME" and add [oauth.NAME]. For one token that '
                    f"all share, put a valid one in mcp.{self.name}.headers.Authorization",
                ) from None
            except Exception as error:
                # The server has said that it has no such session, so it did not run the request.
                if isinstance(error, SessionNotFoundError) and (sessions_left := sessions_left - 1):
                    continue
                raise AgentError("tool_error", f"mcp.{self.name}: {summary(error)}") from None

    def _listed(self, user: Identity | None, tools: list[types.Tool]) -> None:
        if user is not None and not is_per_user(self._settings):
            return
        entries = [self._entry(tool) for tool in tools]
        if self._offered:
            self._catalog.warn(self._catalog.offer(self.name, entries, user))
        else:
            self._entries = entries

    def _entry(self, listed: types.Tool) -> Entry:
        def bind(arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
            if faults := faults_in(arguments, listed.input_schema):
                raise AgentError("invalid_arguments", faults)
            return functools.partial(self._call, listed, arguments, context)

        tool = Tool(
            name=self._settings.prefix + listed.name,
            description=listed.description or "",
            schema=listed.input_schema,
            source=f"mcp:{self.name}",
        )
        return Entry(tool, bind, self._settings.url)

    async def _call(
        self, listed: types.Tool, arguments: dict[str, Any], context: ToolContext
    ) -> Blocks:
        identity = {**owner_of(context.identity)._asdict(), "run": context.identity.run}
        meta: dict[str, Any] = {"devstack/identity": identity, **trace_headers()}
        if context.token is not None and self._settings.url is None:
            meta["devstack/access_token"] = context.token  # MCP has no authorization over stdio.

        async def call(link: Link, client: mcp.Client) -> types.CallToolResult:
            result = await send(client, listed.name, arguments, meta)
            await link.catch_up()
            return result

        return value_of(await self._request(context, call), listed.output_schema)

    def _door(self) -> Entry:
        source = f"mcp:{self.name}"

        async def enter(context: ToolContext) -> str:
            await self._request(context, Link.list_tools)
            tools = self._catalog.tools_for(context.identity)
            names = ", ".join(tool.name for tool in tools if tool.source == source)
            return f"Signed in. The tools of {self.name} are now on offer: {names or 'none'}."

        about = f"Sign the user in to {self.name}. Its tools are offered only after this call"
        if self._settings.tools:
            about += ": " + ", ".join(self._settings.prefix + name for name in self._settings.tools)
        tool = Tool(
            name=f"sign_in_to_{self.name}",
            description=f"{about}.",
            schema={"type": "object", "properties": {}},
            source=source,
            timeout=max(self._settings.timeout, self._settings.start_timeout),
            oauth=self._settings.oauth,
        )
        return Entry(tool, lambda _, context: functools.partial(enter, context), self._settings.url)


async def _nothing(link: Link, client: mcp.Client) -> None:
    pass


def _ignore(tools: list[types.Tool]) -> None:
    pass
