"""The registry of tools, each under the policy that the config adds to it.

Most tools are the same for everyone. A per-user MCP server lists its tools with each user's token,
and until it has, the user sees its door: a tool that signs in and lists them.
"""

import inspect
import logging
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from devstack import ConfigError, Identity, Layer
from devstack.agent._base.errors import AgentError, unknown
from devstack.agent._base.identity import across_sessions
from devstack.agent._base.loading import load
from devstack.agent._base.settings import AgentConfig, ToolConfig
from devstack.agent._tools.claims import is_per_user, may_have, owner_among, promised
from devstack.agent._tools.tool import Entry, Tool, ToolContext, from_function

log = logging.getLogger("devstack.agent")

Functions = Iterable[Callable[..., Any]]
StandIns = Mapping[str, Callable[..., Any]]

_MOST_USERS = 1000
"""Whose lists are kept. Any other user's are fetched again when a task of theirs starts."""


class Catalog:
    def __init__(self, config: AgentConfig, stand_ins: StandIns) -> None:
        self._policies = config.tools
        self._servers = config.mcp
        self._per_user = {key: server for key, server in config.mcp.items() if is_per_user(server)}
        self._stand_ins = {name: from_function(function) for name, function in stand_ins.items()}
        self._own: dict[str, Entry] = {}
        self._shared: dict[str, dict[str, Entry]] = {name: {} for name in config.mcp}
        self._private: dict[Identity, dict[str, dict[str, Entry]]] = {}
        self._warned: set[str] = set()
        self.doors: dict[str, Entry] = {}
        self.faults: defaultdict[str, deque[Exception]] = defaultdict(deque)
        """Errors that a tool's next attempts raise instead of running."""

    def add(self, entry: Entry, server: str | None = None) -> None:
        if namesake := self._own.get(entry.tool.name):
            raise ConfigError(_clash(namesake, entry))
        self._own[entry.tool.name] = self._dressed(entry, server)

    def add_door(self, server: str, door: Entry) -> None:
        if namesake := self.shared().get(door.tool.name):
            raise ConfigError(_clash(namesake, door))
        if door.tool.name in self._stand_ins:
            raise ConfigError("a sign-in has no stand-in; override oauth_providers instead")
        self.doors[server] = self._dressed(door, None)

    def offer(self, server: str, entries: list[Entry], user: Identity | None = None) -> list[str]:
        """Replace a server's tools, for one user or for all. Return what was wrong with them."""
        settings, offered = self._servers[server], {}
        names = [entry.tool.name.removeprefix(settings.prefix) for entry in entries]
        missing = [name for name in settings.tools or () if name not in names]
        problems = [f"mcp.{server}.tools: {unknown('tool', name, names)}" for name in missing]
        taken = self.shared(but=server)
        for entry in entries:
            name = entry.tool.name
            stood_in = name in self._own and self._own[name].tool.source == entry.tool.source
            if stood_in or not may_have(settings, name):
                continue
            if name in taken:
                problems.append(_clash(taken[name], entry))
            elif user is not None and (owner := owner_among(name, self._per_user)) != server:
                problems.append(f"mcp.{server}: the name {name!r} is kept for mcp.{owner}")
            else:
                offered[name] = self._dressed(entry, server)
        if user is None:
            gone = self._policies.keys() & (self._shared[server].keys() - offered.keys())
            problems += [
                f"tools.{name}: mcp.{server} no longer has this tool. If it was renamed, "
                "this table does not gate the new name"
                for name in gone
            ]
            self._shared[server] = offered
        else:
            self._private[user] = self._private.pop(user, {}) | {server: offered}
            if len(self._private) > _MOST_USERS:
                del self._private[next(iter(self._private))]
        return problems

    def warn(self, problems: list[str]) -> None:
        for problem in sorted(set(problems) - self._warned):
            log.warning("%s", problem)
            self._warned.add(problem)

    def withdraw(self, server: str, user: Identity | None = None) -> None:
        for holder in self._private if user is None else [user]:
            self._private.get(holder, {}).pop(server, None)
        if user is None:
            self._shared[server] = {}
            self.doors.pop(server, None)

    def shared(self, but: str | None = None) -> dict[str, Entry]:
        lists = [entries for server, entries in self._shared.items() if server != but]
        doors = {door.tool.name: door for door in self.doors.values()}
        return _merged([self._own, *lists, doors])

    def _callable_by(self, identity: Identity) -> dict[str, Entry]:
        return _merged([self.shared(), *self._private.get(across_sessions(identity), {}).values()])

    def tools_for(self, identity: Identity) -> list[Tool]:
        listed = self._private.get(across_sessions(identity), {})
        passed = [door for server, door in self.doors.items() if server in listed]
        return [entry.tool for entry in self._callable_by(identity).values() if entry not in passed]

    def find(self, identity: Identity, name: str) -> Entry:
        if name not in (entries := self._callable_by(identity)):
            raise AgentError("unknown_tool", unknown("tool", name, entries))
        return entries[name]

    def door_to(self, identity: Identity, name: str) -> Entry | None:
        """If the user has no such tool yet, return the door of the server that may have it."""
        if name in self._callable_by(identity):
            return None
        return self.doors.get(owner_among(name, self._per_user) or "")

    def get(self, name: str) -> Tool:
        """Return a tool that some user has, or that an allow-list says a user may come to have."""
        private = [entries for lists in self._private.values() for entries in lists.values()]
        tools = {key: entry.tool for key, entry in _merged([self.shared(), *private]).items()}
        tools = {
            key: Tool(name=key, description="", schema={}) for key in promised(self._per_user)
        } | tools
        if name not in tools:
            raise AgentError("unknown_tool", unknown("tool", name, tools))
        return tools[name]

    def _dressed(self, entry: Entry, server: str | None) -> Entry:
        """Return an entry under its policy, and with any stand-in in the place of its call."""
        tool, policy = entry.tool, self._policies.get(entry.tool.name, ToolConfig())
        if tool.approval and policy.approval is False:
            raise ConfigError(f"tools.{tool.name}.approval: config cannot lift the code's gate")
        group = (
            self._servers[server].model_dump(include={*ToolConfig.model_fields}) if server else {}
        )
        tool = replace(tool, **group | policy.model_dump(exclude_none=True))
        if (stand_in := self._stand_ins.get(tool.name)) is None:
            return replace(entry, tool=tool)

        def bind(arguments: dict[str, Any], context: ToolContext) -> Callable[[], Any]:
            entry.bind(arguments, context)  # Only to check the arguments.
            return stand_in.bind(arguments, context)

        return replace(entry, tool=tool, bind=bind)

    def stand_in_for_unlisted(self, *, all_servers: bool) -> None:
        """Add the stand-ins of tools that no server lists at boot, each with its own schema."""
        for name, entry in self._stand_ins.items():
            if name in self.shared() or not (all_servers or name in promised(self._per_user)):
                continue
            if server := owner_among(name, self._servers if all_servers else self._per_user):
                tool = replace(entry.tool, name=name, source=f"mcp:{server}", approval=False)
                self.add(Entry(tool, entry.bind, self._servers[server].url), server)

    def check_names(self, *, policies: bool = True) -> None:
        """A misspelt name would leave its tool ungated, or let a test call the real one."""
        known = {*self.shared(), *promised(self._per_user)}
        for name in (*promised(self._per_user), *(each.prefix for each in self._per_user.values())):
            owner_among(name, self._per_user)
        wrong = [(f"stand_ins[{name!r}]", name) for name in self._stand_ins if name not in known]
        for name in sorted(self._policies.keys() - known if policies else ()):
            lifts = self._policies[name] == ToolConfig(approval=False)  # Misspelt, it is harmless.
            if not (lifts and owner_among(name, self._per_user)):
                wrong.append((f"tools.{name}", name))
        for place, name in wrong:
            message = f"{place}: {unknown('tool', name, known)}"
            if server := owner_among(name, self._per_user):
                message += (
                    f" The tools of mcp.{server} are not known until a user signs in; "
                    f"if it is one of them, list it in mcp.{server}.tools"
                )
            raise ConfigError(message)


def _merged(lists: Iterable[dict[str, Entry]]) -> dict[str, Entry]:
    merged: dict[str, Entry] = {}
    for entries in lists:
        merged |= {name: entry for name, entry in entries.items() if name not in merged}
    return merged


def _clash(first: Entry, second: Entry) -> str:
    return (
        f"two tools are named {first.tool.name!r}, from {first.tool.source} and "
        f"{second.tool.source}. Rename one, or give an MCP server a prefix"
    )


async def _configured(config: AgentConfig) -> Functions:
    found = [load(target, "catalog.functions") for target in config.catalog.functions]
    listed = [f for some in found for f in (some if isinstance(some, list | tuple) else [some])]
    for function in listed:
        if not inspect.isroutine(function):
            message = f'{function!r} is not a function; name one as "module:name"'
            raise ConfigError(f"catalog.functions: {message}")
    return listed


async def _no_functions() -> Functions:
    return []


async def _no_stand_ins() -> StandIns:
    return {}


async def _open(
    config: AgentConfig,
    tools: Functions,
    extra_tools: Functions = (),
    stand_ins: StandIns | None = None,
) -> Catalog:
    if not isinstance(stand_ins, Mapping | None):
        raise TypeError(f"the layer 'stand_ins' maps tools' names to functions, not {stand_ins!r}")
    registry = Catalog(config, stand_ins or {})
    for layer, functions in ("tools", tools), ("extra_tools", extra_tools):
        if not isinstance(functions, Iterable):
            raise TypeError(f"the layer {layer!r} is a list of functions, not {functions!r}")
        for function in functions:
            registry.add(from_function(function))
    registry.stand_in_for_unlisted(all_servers=False)
    if not config.mcp:
        registry.check_names()
    return registry


tools = Layer("tools", _configured)
extra_tools = Layer("extra_tools", _no_functions)
stand_ins = Layer("stand_ins", _no_stand_ins)
catalog = Layer("catalog", _open)
