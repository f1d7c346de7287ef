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
from devstack.agent._base.settings import (
    AgentConfig,
    AuditConfig,
    CatalogConfig,
    DraftsConfig,
    EventsConfig,
    HttpConfig,
    LlmConfig,
    McpConfig,
    MemoryConfig,
    OAuthConfig,
    PlannerConfig,
    RunLoopConfig,
    SkillsConfig,
    StoreConfig,
    TelemetryConfig,
    ToolConfig,
)
from devstack.agent._llm.chat import Completion, ToolCall, Usage
from devstack.agent._llm.client import Llm
from devstack.agent._planning.context import Context
from devstack.agent._planning.decisions import CallTool, Finish, Script
from devstack.agent._planning.llm_planner import LLMPlanner
from devstack.agent._planning.run_loop import RunLoop
from devstack.agent._planning.skills import Skill
from devstack.agent._records.event_log import Event
from devstack.agent._records.events import Events
from devstack.agent._records.memory import Memory, Turn
from devstack.agent._records.stores.interface import Artifacts, State
from devstack.agent._records.telemetry import Telemetry
from devstack.agent._runtime import layers, runtime
from devstack.agent._testing.assertions import assert_isolated, assert_order
from devstack.agent._testing.driving import Outcome, async_run_query, fail_next, run_query
from devstack.agent._tools.tool import Attachment, Observation, Tool, ToolContext, tool
from devstack.llm import Reply, ScriptedLLM, SeenRequest

__all__ = [
    "AgentConfig",
    "AgentError",
    "Artifacts",
    "Attachment",
    "AuditConfig",
    "CallTool",
    "CatalogConfig",
    "Completion",
    "Context",
    "DraftsConfig",
    "Event",
    "Events",
    "EventsConfig",
    "Finish",
    "HttpConfig",
    "LLMPlanner",
    "Llm",
    "LlmConfig",
    "McpConfig",
    "Memory",
    "MemoryConfig",
    "OAuthConfig",
    "Observation",
    "Outcome",
    "PlannerConfig",
    "Reply",
    "RunLoop",
    "RunLoopConfig",
    "Script",
    "ScriptedLLM",
    "SeenRequest",
    "Skill",
    "SkillsConfig",
    "State",
    "StoreConfig",
    "Telemetry",
    "TelemetryConfig",
    "Tool",
    "ToolCall",
    "ToolConfig",
    "ToolContext",
    "Turn",
    "Usage",
    "assert_isolated",
    "assert_order",
    "async_run_query",
    "fail_next",
    "layers",
    "run_query",
    "runtime",
    "tool",
]
