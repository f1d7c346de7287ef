"""An MCP server, on stdio or, given a port, on HTTP."""

import os
import sys
from pathlib import Path

import anyio
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError

server = MCPServer("test", log_level="WARNING")
server.tool(name="pid", structured_output=False)(lambda: os.getpid())


@server.tool()
def die(note: str) -> None:
    with Path(note).open("a") as file:
        file.write("ran\n")
    os._exit(1)


@server.tool()
def traceparent(ctx: Context) -> str:
    return ctx.request_context.meta["traceparent"]


@server.tool()
def add(a: int, b: int) -> dict[str, int]:
    """Add two numbers."""
    return {"sum": a + b}


@server.tool()
def refuse() -> str:
    raise ToolError("not today")


@server.tool()
async def hang() -> str:
    await anyio.sleep_forever()


@server.tool()
def whoami(ctx: Context) -> dict[str, str]:
    """Tokens are reversed, so that they are not redacted."""
    meta, request = ctx.request_context.meta, ctx.request_context.request
    return {
        "tenant": meta["devstack/identity"]["tenant"],
        "header": (request.headers.get("authorization", "") if request else "")[::-1],
        "meta": meta.get("devstack/access_token", "")[::-1],
    }


if sys.argv[1:]:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
