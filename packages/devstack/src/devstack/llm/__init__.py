"""A scripted language model on loopback, for the tests of any agent."""

from devstack.llm._model import ScriptedLLM
from devstack.llm._replies import Reply
from devstack.llm._requests import SeenRequest

__all__ = ["Reply", "ScriptedLLM", "SeenRequest"]
