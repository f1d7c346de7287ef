"""The registry of tools, each under the policy that the config adds to it."""

import inspect
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from devstack import ConfigError, Layer
from devstack.agent._base.errors import AgentError, unknown
from devstack.agent._base.loading import load
from devstack.agent._base.settings import AgentConfig, ToolConfig
from devstack.agent._tools.tool import Bind, Tool, from_function

Functions = Iterable[Callable[..., Any]]


class Catalog:
    def __init__(self, policies: dict[str, ToolConfig]) -> None:
        self._policies = policies
        self.tools: dict[str, Tool] = {}
        self.binders: dict[str, Bind] = {}
        self.faults: defaultdict[str, deque[Exception]] = defaultdict(deque)
        """Errors that a tool's next attempts raise instead of running."""

    def add(self, tool: Tool, bind: Bind) -> None:
        if namesake := self.tools.get(tool.name):
            raise ConfigError(
                f"two tools are named {tool.name!r}, from {namesake.source} and {tool.source}. "
                "Rename one, or give an MCP server a prefix"
            )
        policy = self._policies.get(tool.name, ToolConfig())
        if tool.approval and policy.approval is False:
            raise ConfigError(f"tools.{tool.name}.approval: config cannot lift the code's gate")
        self.tools[tool.name] = replace(tool, **policy.model_dump(exclude_none=True))
        self.binders[tool.name] = bind

    def get(self, name: str) -> Tool:
        if name not in self.tools:
            raise AgentError("unknown_tool", unknown("tool", name, self.tools))
        return self.tools[name]

    def check_policies(self) -> None:
        """A misspelt name would leave its tool ungated."""
        for name in sorted(self._policies.keys() - self.tools.keys()):
            raise ConfigError(f"tools.{name}: {unknown('tool', name, self.tools)}")


async def _configured(config: AgentConfig) -> Functions:
    found = [load(target, "catalog.functions") for target in config.catalog.functions]
    listed = [f for some in found for f in (some if isinstance(some, list | tuple) else [some])]
    for function in listed:
        if not inspect.isroutine(function):
            message = f'{function!r} is not a function; name one as "module:name"'
            raise ConfigError(f"catalog.functions: {message}")
    return listed


async def _open(config: AgentConfig, tools: Functions) -> Catalog:
    if not isinstance(tools, Iterable):
        raise TypeError(f"the layer 'tools' is a list of functions, not {tools!r}")
    registry = Catalog(config.tools)
    for function in tools:
        registry.add(*from_function(function))
    if not config.mcp:
        registry.check_policies()
    return registry


tools = Layer("tools", _configured)
catalog = Layer("catalog", _open)
