"""A complete runtime for LLM agents, as an assembly that tests and production open alike."""

from importlib.util import find_spec

if _missing := [
    package
    for module, package in {
        "authlib": "authlib",
        "jsonschema": "jsonschema",
        "mcp": "mcp",
        "opentelemetry": "opentelemetry-sdk",
        "yaml": "pyyaml",
    }.items()
    if find_spec(module) is None
]:
    raise ModuleNotFoundError(
        f"devstack.agent needs the extra 'agent'; install {' '.join(_missing)}", name=__name__
    )

from devstack.agent._base.errors import AgentError
from devstack.agent._base.settings import AgentConfig
from devstack.agent._planning.context import Context
from devstack.agent._planning.decisions import CallTool, Finish, Observation, Script
from devstack.agent._planning.llm_planner import LLMPlanner
from devstack.agent._planning.skills import Skill
from devstack.agent._records.events import Event
from devstack.agent._runtime import runtime
from devstack.agent._scripted.replies import Reply
from devstack.agent._scripted.server import ScriptedLLM
from devstack.agent._testing.assertions import assert_isolated, assert_order
from devstack.agent._testing.driving import Outcome, async_run_query, fail_next, run_query
from devstack.agent._tools.tool import ToolContext, tool

__all__ = [
    "AgentConfig",
    "AgentError",
    "CallTool",
    "Context",
    "Event",
    "Finish",
    "LLMPlanner",
    "Observation",
    "Outcome",
    "Reply",
    "Script",
    "ScriptedLLM",
    "Skill",
    "ToolContext",
    "assert_isolated",
    "assert_order",
    "async_run_query",
    "fail_next",
    "run_query",
    "runtime",
    "tool",
]
