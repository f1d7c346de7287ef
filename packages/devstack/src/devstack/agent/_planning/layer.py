"""Choosing the planner."""

from devstack import ConfigError, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.loading import load, make
from devstack.agent._base.settings import AgentConfig
from devstack.agent._planning.context import Context
from devstack.agent._planning.decisions import Planner, Step, decider
from devstack.agent._planning.llm_planner import LLMPlanner


class _NoPlanner:
    async def next(self, ctx: Context) -> Step:
        raise AgentError(
            "no_planner",
            "there is no planner: configure [llm] or planner.use, or override the layer 'planner'",
        )


async def _open(config: AgentConfig, llm: object = None) -> Planner:
    if config.planner.use is None:
        return _NoPlanner() if llm is None else LLMPlanner()
    found = load(config.planner.use, "planner.use")
    chosen: Planner = make(config.planner.use, "planner.use") if isinstance(found, type) else found
    try:
        decider(chosen)
    except TypeError as error:
        raise ConfigError(f"planner.use: {error}") from None
    return chosen


planner = Layer("planner", _open)
