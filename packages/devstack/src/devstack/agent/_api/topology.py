"""The snapshot at /v1/topology."""

from typing import Any

from devstack import Layer, Stack


async def _own_graph(stack: Stack) -> dict[str, Any]:
    """The same JSON as ``devstack plan --json`` prints."""
    fields = ("name", "action", "needs", "driver", "why")
    steps = stack.plan.steps.values()
    return {"layers": [{field: getattr(step, field) for field in fields} for step in steps]}


topology = Layer("topology", _own_graph)
