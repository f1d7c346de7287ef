"""OpenAI's Chat Completions API."""

import time
from collections.abc import Iterator, Sequence
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from devstack.llm._apis import openai
from devstack.llm._apis.base import (
    Event,
    Json,
    Part,
    RefusalError,
    Rendering,
    Shape,
    pieces,
    text_of,
    usage_of,
    words,
)
from devstack.llm._replies import Content
from devstack.llm._requests import Turn, View

_ARGUMENTS = {"function": "arguments", "custom": "input"}
"""For each type of tool, the field of a call that holds its arguments."""


class _Invocation(Shape):
    name: openai.Name
    arguments: str


class _CustomInvocation(Shape):
    name: str
    input: str


class _Custom(Shape):
    name: str


class _Tagged(Shape):
    """Has a field that is named after its type."""

    type: Literal["function", "custom"]

    @model_validator(mode="after")
    def _has_its_field(self) -> Self:
        if getattr(self, self.type) is None:
            raise ValueError(f"'{self.type}' is required")
        return self

    @property
    def name(self) -> str:
        return str(getattr(self, self.type).name)


class _Call(_Tagged):
    id: str
    function: _Invocation | None = None
    custom: _CustomInvocation | None = None

    def __str__(self) -> str:
        return f"{self.name}({getattr(getattr(self, self.type), _ARGUMENTS[self.type])})"


class _Tool(_Tagged):
    function: openai.Function | None = None
    custom: _Custom | None = None


class _Message(Shape):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | Annotated[list[Part], Field(min_length=1)] | None = None
    tool_calls: list[_Call] | None = Field(default=None, min_length=1)
    tool_call_id: str | None = None
    function_call: Json | None = None
    audio: Json | None = None

    @model_validator(mode="after")
    def _suits_its_role(self) -> Self:
        if self.tool_calls and self.role != "assistant":
            raise ValueError("only an assistant's message may have tool_calls")
        other = self.tool_calls or self.function_call or self.audio or self.role == "function"
        if self.content is None and not other:
            raise ValueError("content is required, unless the message has tool_calls")
        if self.role == "tool" and self.tool_call_id is None:
            raise ValueError("a message with role 'tool' needs a tool_call_id")
        return self

    def turns(self) -> Iterator[Turn]:
        text = text_of(self.content)
        if self.role == "tool" or self.role == "function":
            yield Turn("result", text)
        elif text or not self.tool_calls:
            yield Turn("system" if self.role == "developer" else self.role, text)
        yield from (Turn("call", str(call)) for call in self.tool_calls or ())


class _Format(Shape):
    type: openai.FormatType
    json_schema: openai.NamedSchema | None = None


class _Request(Shape):
    model: str = Field(min_length=1)
    messages: list[_Message] = Field(min_length=1)
    tools: list[_Tool] | None = Field(default=None, min_length=1)
    tool_choice: Literal["none", "auto", "required"] | Json | None = None
    parallel_tool_calls: bool | None = None
    response_format: _Format | None = None
    stream: bool | None = None
    stream_options: Json | None = None
    max_tokens: int | None = Field(default=None, ge=1)
    max_completion_tokens: int | None = Field(default=None, ge=1)
    n: int | None = Field(default=None, ge=1, le=128)
    temperature: float | None = Field(default=None, ge=0, le=2)


class ChatCompletions:
    path: ClassVar = "/v1/chat/completions"
    error_body = staticmethod(openai.error_body)

    def read(self, body: Json) -> View:
        request = _Request.of(body)
        turns = [turn for message in request.messages for turn in message.turns()]
        return View(turns, [tool.name for tool in request.tools or ()])

    def check(self, body: Json) -> None:
        request = _Request.of(body)
        if request.stream_options is not None and not request.stream:
            raise RefusalError("'stream_options' is only allowed when 'stream' is true.")
        for name in ("tool_choice", "parallel_tool_calls"):
            if body.get(name) is not None and not request.tools:
                raise RefusalError(f"'{name}' is only allowed when 'tools' are specified.")
        for index, tool in enumerate(request.tools or ()):
            if tool.function is not None:
                tool.function.check(f"tools[{index}].function")
        match request.response_format:
            case _Format(type="json_object"):
                openai.require_the_word_json(self.read(body), "messages")
            case _Format(type="json_schema", json_schema=schema):
                if schema is None:
                    raise RefusalError("Missing required parameter: 'response_format.json_schema'.")
                schema.check("response_format")
        _check_order(request.messages)

    def render(self, reply: Content, body: Json, number: int) -> Rendering:
        head = {"id": f"chatcmpl-{number}", "created": int(time.time()), "model": body["model"]}
        prompt, completion = usage_of(reply, body["messages"], body.get("tools"))
        usage = {"prompt_tokens": prompt, "completion_tokens": completion}
        usage["total_tokens"] = prompt + completion
        streams_usage = (body.get("stream_options") or {}).get("include_usage")

        def choices(finish_reason: str | None, **content: Json) -> list[Json]:
            choice = {**content, "logprobs": None, "finish_reason": finish_reason}
            return [{"index": index, **choice} for index in range(body.get("n") or 1)]

        def chunk(choices: list[Json], usage: Json | None = None) -> Event:
            data = {**head, "object": "chat.completion.chunk", "choices": choices}
            return Event(None, data | {"usage": usage} if streams_usage else data)

        calls = list(_calls(reply, body, number))
        message = {"role": "assistant", "content": reply.text, "refusal": None}
        whole = choices(
            reply.finish_reason, message=message | ({"tool_calls": calls} if calls else {})
        )
        return Rendering(
            {**head, "object": "chat.completion", "choices": whole, "usage": usage},
            [chunk(choices(None, delta=delta)) for delta in _deltas(reply.text, calls)],
            [
                chunk(choices(reply.finish_reason, delta={})),
                *([chunk([], usage)] if streams_usage else []),
                Event(None, "[DONE]"),
            ],
        )


def _check_order(messages: Sequence[_Message]) -> None:
    unanswered: list[str] = []
    for position, message in enumerate(messages):
        if message.role == "tool":
            if message.tool_call_id not in unanswered:
                raise RefusalError(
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
        raise RefusalError(
            "An assistant message with 'tool_calls' must be followed by tool messages responding "
            f"to each 'tool_call_id'. These have none: {', '.join(unanswered)}."
        )


def _calls(reply: Content, body: Json, number: int) -> Iterator[Json]:
    types = {tool.name: tool.type for tool in map(_Tool.of, body.get("tools") or ())}
    for position, (name, arguments) in enumerate(reply.calls, 1):
        kind = types.get(name, "function")
        invocation = {"name": name, _ARGUMENTS[kind]: arguments}
        yield {"id": f"call_{number}_{position}", "type": kind, kind: invocation}


def _deltas(text: str | None, calls: list[Json]) -> Iterator[Json]:
    yield {"role": "assistant", "content": None if text is None else ""}
    yield from ({"content": word} for word in words(text or ""))
    for index, call in enumerate(calls):
        kind = call["type"]
        field = _ARGUMENTS[kind]
        yield {"tool_calls": [{**call, "index": index, kind: {**call[kind], field: ""}}]}
        for piece in pieces(call[kind][field]):
            yield {"tool_calls": [{"index": index, kind: {field: piece}}]}
