"""A task's tools as a model sees them, with two of the planner's own for reading."""

import hashlib
import re
from collections.abc import Container, Mapping
from typing import Any

from devstack.agent._base.errors import AgentError
from devstack.agent._base.json import parse_json
from devstack.agent._llm.chat import ToolCall
from devstack.agent._planning.context import Context

_LONGEST_NAME = 64
_PAGE = 8000

_READ_SKILL = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
_READ_ARTIFACT = {
    "properties": {"id": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}},
    "required": ["id"],
}


def wire_name(name: str, taken: Container[str] = ()) -> str:
    """Return a name that the API accepts: the same one if it can be, and none that is taken."""
    safe = re.sub(r"[^a-zA-Z0-9_-]", "_", name)[:_LONGEST_NAME] or "_"
    while safe in taken:
        digest = hashlib.sha256(ascii((name, safe)).encode()).hexdigest()[:8]
        safe = f"{safe[: _LONGEST_NAME - 9]}_{digest}"
    return safe


class Toolbox:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._real_names: dict[str, str] = {}
        self._definitions: list[dict[str, Any]] = []
        # Tools whose names are fine go first, so that no altered name takes theirs.
        for tool in sorted(ctx.tools, key=lambda tool: wire_name(tool.name) != tool.name):
            name = wire_name(tool.name, self._real_names)
            self._real_names[name] = tool.name
            self._definitions.append(_definition(name, tool.description, tool.schema))
        self.skill_reader = wire_name("read_skill", self._real_names)
        self._artifact_reader = wire_name("read_artifact", self._real_names)

    def definitions(self) -> list[dict[str, Any]]:
        definitions = list(self._definitions)
        if self._ctx.skills:
            purpose = "Read the instructions of a skill."
            definitions.append(_definition(self.skill_reader, purpose, _READ_SKILL))
        if self._artifacts():
            purpose = f"Read {_PAGE} characters of a long result, from an offset."
            definitions.append(_definition(self._artifact_reader, purpose, _READ_ARTIFACT))
        return definitions

    async def run(self, call: ToolCall) -> str:
        """Return the text that answers a call. The model is told of its mistakes, to mend them."""
        offered = [definition["function"]["name"] for definition in self.definitions()]
        if call.name not in offered:
            return f"Error: there is no tool {call.name!r}. There are: {', '.join(offered)}."
        try:
            arguments = _arguments(call.arguments)
        except ValueError as error:
            return f"Error: not run, as {call.arguments!r:.500} is not a JSON object: {error}."
        if call.name == self.skill_reader:
            return self._read_skill(arguments.get("name"))
        if call.name == self._artifact_reader:
            return self._read_artifact(arguments.get("id"), arguments.get("offset") or 0)
        observation = await self._ctx.call_tool(self._real_names[call.name], arguments)
        if observation.artifact is None:
            return observation.text
        return f"{observation.text}\n[Read it with {self._artifact_reader}.]"

    def _read_skill(self, name: object) -> str:
        for skill in self._ctx.skills:
            if skill.name == name:
                return skill.body
        names = ", ".join(skill.name for skill in self._ctx.skills)
        return f"Error: there is no skill {name!r}. There are: {names}."

    def _artifacts(self) -> list[str]:
        return [seen.artifact for seen in self._ctx.observations if seen.artifact is not None]

    def _read_artifact(self, artifact: Any, offset: object) -> str:
        if artifact not in self._artifacts():
            return f"Error: no result of this task is the artifact {artifact!r}."
        if not isinstance(offset, int) or offset < 0:
            return "Error: offset must be a whole number, 0 or more."
        try:
            text = self._ctx.read_artifact(artifact).decode(errors="replace")
        except AgentError as error:
            return f"Error: {error}"
        end = offset + _PAGE
        if end < len(text):
            return f"{text[offset:end]}\n[Of {len(text)} characters. Read on from offset {end}.]"
        return f"{text[offset:]}\n[The end, at {len(text)} characters.]"


def replayable(message: dict[str, Any]) -> dict[str, Any]:
    """Mend the calls in an assistant's message, as servers refuse a history with broken ones."""
    for call in message.get("tool_calls", ()):
        function = call["function"]
        function["name"] = wire_name(function["name"])
        try:
            _arguments(function["arguments"])
        except ValueError:
            function["arguments"] = "{}"
    return message


def _arguments(text: str) -> dict[str, Any]:
    if not isinstance(arguments := parse_json(text), dict):
        raise ValueError(f"it is of type {type(arguments).__name__}")
    return arguments


def _definition(name: str, description: str, schema: Mapping[str, Any]) -> dict[str, Any]:
    # MCP lets a tool with no arguments leave out its properties, and OpenAI does not.
    parameters = {"type": "object", "properties": {}, **schema}
    function = {"name": name, "description": description or "", "parameters": parameters}
    return {"type": "function", "function": function}
