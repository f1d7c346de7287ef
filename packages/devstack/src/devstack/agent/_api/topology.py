"""The snapshot at /v1/topology."""

from dataclasses import asdict
from typing import Any

from devstack import Layer, Stack


async def _own_graph(stack: Stack) -> dict[str, Any]:
    """The same JSON as ``devstack plan --json`` prints."""
    return {"layers": [asdict(step) for step in stack.plan.steps.values()]}


topology = Layer("topology", _own_graph)
