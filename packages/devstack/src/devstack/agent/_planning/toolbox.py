"""A task's tools as a model sees them, with two of the planner's own for reading."""

from collections.abc import Mapping
from typing import Any

from devstack.agent._base.errors import AgentError
from devstack.agent._base.json import parse_json
from devstack.agent._llm.chat import ToolCall
from devstack.agent._planning.context import Context, progress_of
from devstack.agent._planning.names import by_wire_name, wire_name
from devstack.agent._tools.tool import Observation

_PAGE = 8000

_READ_SKILL = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
_READ_ARTIFACT = {
    "properties": {"id": {"type": "string"}, "offset": {"type": "integer", "minimum": 0}},
    "required": ["id"],
}


class Toolbox:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._tools = by_wire_name(ctx.tools)
        self.skill_reader = wire_name("read_skill", self._tools)
        self._artifact_reader = wire_name("read_artifact", self._tools)

    def definitions(self) -> list[dict[str, Any]]:
        definitions = [
            _definition(name, tool.description, tool.schema) for name, tool in self._tools.items()
        ]
        if self._ctx.skills:
            purpose = "Read the instructions of a skill."
            definitions.append(_definition(self.skill_reader, purpose, _READ_SKILL))
        if self._artifacts():
            purpose = f"Read {_PAGE} characters of a long result, from an offset."
            definitions.append(_definition(self._artifact_reader, purpose, _READ_ARTIFACT))
        return definitions

    async def run(self, call: ToolCall) -> tuple[str, Observation | None]:
        """Return the text that answers a call, and its observation if the call was made.

        The model is told of its mistakes, so that it can mend them.
        """
        offered = [definition["function"]["name"] for definition in self.definitions()]
        if call.name not in offered:
            return f"Error: there is no tool {call.name!r}. There are: {', '.join(offered)}.", None
        try:
            arguments = _arguments(call.arguments)
        except ValueError as error:
            problem = f"{call.arguments!r:.500} is not a JSON object: {error}"
            return f"Error: not run, as {problem}.", None
        if call.name == self.skill_reader:
            return self._read_skill(arguments.get("name")), None
        if call.name == self._artifact_reader:
            return self._read_artifact(arguments.get("id"), arguments.get("offset") or 0), None
        name = self._tools[call.name].name
        seen = await self._ctx.call_tool(name, arguments, model_call_id=call.id)
        return self.text_of(seen), seen

    def text_of(self, seen: Observation) -> str:
        if seen.artifact is None:
            return seen.text
        return f"{seen.text}\n[Read it with {self._artifact_reader}.]"

    def _read_skill(self, name: object) -> str:
        for skill in self._ctx.skills:
            if skill.name == name:
                return skill.body
        names = ", ".join(skill.name for skill in self._ctx.skills)
        return f"Error: there is no skill {name!r}. There are: {names}."

    def _artifacts(self) -> list[str]:
        observations = progress_of(self._ctx).observations
        return [seen.artifact for seen in observations if seen.artifact is not None]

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
