"""The layer "mcp": all the configured servers."""

import asyncio
from collections.abc import AsyncIterator

from devstack import Identity, Layer
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.audit import Audit
from devstack.agent._tools.catalog import Catalog
from devstack.agent._tools.oauth.gate import OAuth


class _Servers:
    """The configured servers, whose tools are in the catalog from `connect` to `disconnect`."""

    def __init__(self, config: AgentConfig, catalog: Catalog) -> None:
        from devstack.agent._tools.mcp.server import Server  # It imports the SDK.

        self._catalog = catalog
        self._servers = [Server(name, settings, catalog) for name, settings in config.mcp.items()]

    async def connect(self) -> None:
        try:
            async with asyncio.TaskGroup() as group:
                for server in self._servers:
                    group.create_task(server.connect())
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
        for server in self._servers:
            server.offer()
        self._catalog.check_names()

    async def disconnect(self) -> None:
        await asyncio.gather(*(server.disconnect() for server in self._servers))

    def sign_out(self, user: Identity, provider: str) -> None:
        for server in self._servers:
            server.sign_out(user, provider)

    async def check(self) -> None:
        for server in self._servers:
            await server.check()

    async def outage(self) -> AsyncIterator[None]:
        """The layers that call the tools reach them through the catalog, and so can run on."""
        await self.disconnect()
        yield
        await self.connect()


async def _open(
    config: AgentConfig, audit: Audit, catalog: Catalog, oauth: OAuth | None = None
) -> AsyncIterator[_Servers]:
    for settings in config.mcp.values():
        audit.hide_secrets_of(settings.env)
        for value in settings.headers.values():
            audit.hide(value.get_secret_value().rpartition(" ")[2])
    servers = _Servers(config, catalog)
    if oauth is not None:
        oauth.on_forget.append(servers.sign_out)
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
