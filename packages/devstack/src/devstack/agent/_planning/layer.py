"""Choosing the planner."""

from devstack import ConfigError, Layer
from devstack.agent._base.errors import AgentError
from devstack.agent._base.loading import load, make
from devstack.agent._base.settings import AgentConfig
from devstack.agent._planning.context import Context
from devstack.agent._planning.decisions import Step, decider
from devstack.agent._planning.llm_planner import LLMPlanner


async def _no_planner(ctx: Context) -> Step:
    raise AgentError(
        "no_planner",
        "there is no planner: configure [llm] or planner.use, or override the layer 'planner'",
    )


async def _open(config: AgentConfig, llm: object = None) -> object:
    if config.planner.use is None:
        return _no_planner if llm is None else LLMPlanner()
    found = load(config.planner.use, "planner.use")
    chosen = make(config.planner.use, "planner.use") if isinstance(found, type) else found
    try:
        decider(chosen)
    except TypeError as error:
        raise ConfigError(f"planner.use: {error}") from None
    return chosen


planner = Layer("planner", _open)
