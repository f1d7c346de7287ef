"""What the config alone says of which MCP server a tool's name belongs to."""

from collections.abc import Mapping

from devstack import ConfigError
from devstack.agent._base.settings import McpConfig


def is_per_user(server: McpConfig) -> bool:
    return server.url is not None and server.oauth is not None


def may_have(server: McpConfig, name: str) -> bool:
    allowed = server.tools is None or name.removeprefix(server.prefix) in server.tools
    return allowed and name.startswith(server.prefix)


def promised(servers: Mapping[str, McpConfig]) -> set[str]:
    """Return the names in the servers' allow-lists."""
    return {server.prefix + name for server in servers.values() for name in server.tools or ()}


def owner_among(name: str, servers: Mapping[str, McpConfig]) -> str | None:
    """An allow-list has the first claim to a name, and then the longest prefix."""
    ranks = {
        key: (server.tools is not None, len(server.prefix))
        for key, server in servers.items()
        if may_have(server, name)
    }
    best = [key for key, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1:
        raise ConfigError(
            f"mcp.{best[0]} and mcp.{best[1]} could have tools of the same name. "
            "Give one of them a prefix, or a list of `tools` that the other does not have"
        )
    return best[0] if best else None
