"""The requests of OpenAI's Responses API, and the shapes that it refuses."""

from collections.abc import Iterator, Sequence
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from devstack.llm._apis import openai
from devstack.llm._apis.base import Json, Part, RefusalError, Shape, text_of
from devstack.llm._requests import Turn


class _Message(Shape):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[Part]

    @model_validator(mode="after")
    def _has_no_part_of_chat_completions(self) -> Self:
        for part in () if isinstance(self.content, str) else self.content:
            if part.type in ("text", "image_url"):
                raise ValueError(
                    f"a part cannot have the type {part.type!r}. Supported values include "
                    "'input_text', 'input_image' and 'output_text'"
                )
            if self.role == "assistant" and part.type == "input_text":
                raise ValueError(
                    "an assistant's part is 'output_text' or 'refusal', not 'input_text'"
                )
        return self

    def turn(self) -> Turn:
        return Turn("system" if self.role == "developer" else self.role, text_of(self.content))


class _Call(Shape):
    call_id: str
    name: str


class _FunctionCall(_Call):
    id: str | None = Field(default=None, pattern="^fc")
    arguments: str

    def turn(self) -> Turn:
        return Turn("call", f"{self.name}({self.arguments})")


class _CustomCall(_Call):
    input: str

    def turn(self) -> Turn:
        return Turn("call", f"{self.name}({self.input})")


class _Output(Shape):
    call_id: str | None = None
    output: str | list[Part]

    def turn(self) -> Turn:
        return Turn("result", text_of(self.output))


Item: TypeAlias = _Message | _FunctionCall | _CustomCall | _Output

_ITEMS: dict[str, type[Item]] = {
    "message": _Message,
    "function_call": _FunctionCall,
    "custom_tool_call": _CustomCall,
    "function_call_output": _Output,
    "custom_tool_call_output": _Output,
}


def items_of(raw: Sequence[Json]) -> list[Item]:
    """Items of other types, such as reasoning and the calls of hosted tools, pass unread."""
    shapes = (_ITEMS.get(str(item.get("type") or "message")) for item in raw)
    return [shape.of(raw[at], "input", at) for at, shape in enumerate(shapes) if shape]


def check_pairs(items: Sequence[Item]) -> None:
    answered: dict[str, bool] = {}
    for item in items:
        if isinstance(item, _Call):
            answered[item.call_id] = False
        elif isinstance(item, _Output) and item.call_id is not None:
            if item.call_id not in answered:
                problem = "No tool call found for function call output with call_id"
                raise RefusalError(f"{problem} {item.call_id}.", param="input")
            answered[item.call_id] = True
    for call_id, has_output in answered.items():
        if not has_output:
            raise RefusalError(f"No tool output found for function call {call_id}.", param="input")


class Tool(Shape):
    type: str
    name: str | None = None
    tools: "list[Tool] | None" = None
    """Those of a namespace."""

    @model_validator(mode="after")
    def _is_named(self) -> Self:
        if self.name is None and self.type in ("function", "custom"):
            raise ValueError("'name' is required")
        return self


class _Format(Shape):
    type: openai.FormatType


class _Text(Shape):
    format: _Format | None = None


class _Conversation(Shape):
    id: str


class Request(Shape):
    model: str | None = Field(default=None, min_length=1)
    prompt: Json | None = None
    input: str | list[Json] | None = None
    instructions: str | None = None
    previous_response_id: str | None = None
    conversation: str | _Conversation | None = None
    tools: list[Tool] | None = None
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    text: _Text | None = None
    store: bool | None = None
    stream: bool | None = None
    max_output_tokens: int | None = Field(default=None, ge=1)
    temperature: float | None = Field(default=None, ge=0, le=2)

    @property
    def conversation_id(self) -> str | None:
        given = self.conversation
        return given.id if isinstance(given, _Conversation) else given

    def offered(self) -> Iterator[tuple[str | None, Tool]]:
        """Yield each tool, after the name of its namespace if it is in one."""
        for tool in self.tools or ():
            if tool.type == "namespace":
                yield from ((tool.name, inner) for inner in tool.tools or ())
            else:
                yield None, tool

    def check_fields(self) -> None:
        if self.model is None and self.prompt is None:
            problem = "Missing required parameter: 'model'."
            raise RefusalError(problem, code="missing_required_parameter", param="model")
        sources = (self.previous_response_id, self.prompt, self.conversation)
        if self.input is None and not any(sources):
            problem = (
                "One of 'input', 'previous_response_id', 'prompt' or 'conversation' is needed."
            )
            raise RefusalError(problem, code="missing_required_parameter")
        if self.previous_response_id and self.conversation:
            raise RefusalError("'previous_response_id' cannot be used with 'conversation'.")


def check_schemas(body: Json) -> None:
    """Check the tools and the format of a body that is a valid `Request`."""
    for index, tool in enumerate(body.get("tools") or ()):
        inner = (tool.get("tools") or ()) if tool["type"] == "namespace" else ()
        places = {f"tools[{index}].tools[{at}]": each for at, each in enumerate(inner)}
        for place, each in {f"tools[{index}]": tool, **places}.items():
            if each["type"] == "function":
                openai.Function.of(each, "tools", index).check(place)
    wanted = (body.get("text") or {}).get("format") or {}
    if wanted.get("type") == "json_schema":
        schema = openai.NamedSchema.of(wanted, "text", "format")
        schema.check("text.format.schema", "invalid_json_schema")
