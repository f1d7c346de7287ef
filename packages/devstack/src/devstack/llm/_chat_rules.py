"""The shapes of request that the Chat Completions API refuses.

Unknown fields pass, since the API gains them often and other providers have their own.
"""

import json
from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

_Name = Annotated[str, Field(pattern=r"^[a-zA-Z0-9_-]{1,64}$")]


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True)


class _Part(_Shape):
    type: str


class _Invocation(_Shape):
    name: _Name
    arguments: str


class _Call(_Shape):
    id: str
    type: Literal["function"]
    function: _Invocation


class _Message(_Shape):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: str | Annotated[list[_Part], Field(min_length=1)] | None = None
    tool_calls: list[_Call] | None = Field(default=None, min_length=1)
    tool_call_id: str | None = None

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant's message may have tool_calls")
        if self.content is None and not self.tool_calls:
            raise ValueError("content is required, unless the message has tool_calls")
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("a message with role 'tool' needs a tool_call_id")
        return self


class _Parameters(_Shape):
    type: Literal["object"] = "object"


class _Function(_Shape):
    name: _Name
    description: str | None = None
    parameters: _Parameters | None = None


class _Tool(_Shape):
    type: Literal["function"]
    function: _Function


class _NamedSchema(_Shape):
    name: _Name


class _Format(_Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: _NamedSchema | None = None


class _Request(_Shape):
    model: str = Field(min_length=1)
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] | None = Field(default=None, min_length=1)
    tool_choice: Literal["none", "auto", "required"] | dict[str, Any] | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: dict[str, Any] | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    n: int | None = Field(default=None, ge=1, le=128)
    temperature: float | None = Field(default=None, ge=0, le=2)


def problem_with(body: dict[str, Any]) -> str | None:
    """Say why the API would refuse a request, if it would."""
    try:
        request = _Request.model_validate(body)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        return f"Invalid '{where}': {first['msg'].removeprefix('Value error, ')}."
    if request.stream_options is not None and not request.stream:
        return "'stream_options' is only allowed when 'stream' is true."
    for name in ("tool_choice", "parallel_tool_calls"):
        if body.get(name) is not None and not request.tools:
            return f"'{name}' is only allowed when 'tools' are specified."
    if (wanted := request.response_format) is not None:
        if wanted.type == "json_schema" and wanted.json_schema is None:
            return "Missing required parameter: 'response_format.json_schema'."
        said = json.dumps([message.get("content") for message in body["messages"]])
        if wanted.type == "json_object" and "json" not in said.lower():
            return "'messages' must contain the word 'json' to use the response_format json_object."
    return _problem_with_order(request.messages)


def _problem_with_order(messages: Sequence[_Message]) -> str | None:
    unanswered: list[str] = []
    for position, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                return (
                    f"Invalid 'messages.{position}': a message with role 'tool' must be a response "
                    f"to a preceding message with 'tool_calls', and no call "
                    f"{message.tool_call_id!r} is waiting for one."
                )
            unanswered.remove(message.tool_call_id)
        elif unanswered:
            break
        else:
            unanswered = [call.id for call in message.tool_calls or ()]
    if unanswered:
        return (
            "An assistant message with 'tool_calls' must be followed by tool messages responding "
            f"to each 'tool_call_id'. These have none: {', '.join(unanswered)}."
        )
    return None
