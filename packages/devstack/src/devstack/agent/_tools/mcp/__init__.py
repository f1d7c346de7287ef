"""The tools of MCP servers, through the official SDK, which is imported late as that is slow."""
