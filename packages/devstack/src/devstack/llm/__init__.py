"""A scripted language model on loopback, for the tests of any agent."""

from devstack.llm._replies import Reply, SeenRequest
from devstack.llm._server import ScriptedLLM

__all__ = ["Reply", "ScriptedLLM", "SeenRequest"]
