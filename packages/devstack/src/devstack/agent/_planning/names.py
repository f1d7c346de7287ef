"""The names under which a model is offered tools."""

import hashlib
import re
from collections.abc import Container, Iterable

from devstack.agent._tools.tool import Tool

_LONGEST_NAME = 64


def wire_name(name: str, taken: Container[str] = ()) -> str:
    """Return a name that the API accepts: the same one if it can be, and none that is taken."""
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:_LONGEST_NAME] or "_"
    while safe in taken:
        digest = hashlib.sha256(ascii((name, safe)).encode()).hexdigest()[:8]
        safe = f"{safe[: _LONGEST_NAME - 9]}_{digest}"
    return safe


def by_wire_name(tools: Iterable[Tool]) -> dict[str, Tool]:
    named: dict[str, Tool] = {}
    # Tools whose names are fine go first, so that no altered name takes theirs.
    for tool in sorted(tools, key=lambda tool: wire_name(tool.name) != tool.name):
        named[wire_name(tool.name, named)] = tool
    return named
