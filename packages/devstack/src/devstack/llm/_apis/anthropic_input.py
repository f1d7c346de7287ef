"""The requests of Anthropic's Messages API, and the shapes that it refuses."""

import itertools
import json
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import Field, model_validator

from devstack.llm._apis.base import (
    Json,
    Part,
    RefusalError,
    Shape,
    text_of,
)
from devstack.llm._requests import Turn


class _Block(Part):
    def turns(self) -> list[Turn]:
        return []


class _Text(_Block):
    text: str = Field(min_length=1)


class _Use(_Block):
    id: str = Field(pattern=r"^[a-zA-Z0-9_-]+$")
    name: str
    input: Json

    def turns(self) -> list[Turn]:
        return [Turn("call", f"{self.name}({json.dumps(self.input)})")]


class _Result(_Block):
    tool_use_id: str
    content: str | list[Part] | None = None

    def turns(self) -> list[Turn]:
        return [Turn("result", text_of(self.content))]


_BLOCKS: dict[str, type[_Block]] = {"text": _Text, "tool_use": _Use, "tool_result": _Result}


class _Message(Shape):
    role: Literal["user", "assistant", "system"]
    content: str | list[Json]

    def blocks(self, position: int) -> list[_Block]:
        if isinstance(self.content, str):
            return [_Block(type="text", text=self.content)]
        return [
            _BLOCKS.get(str(block.get("type")), _Block).of(
                block, "messages", position, "content", index
            )
            for index, block in enumerate(self.content)
        ]

    def turns(self, position: int) -> list[Turn]:
        blocks = self.blocks(position)
        others = [turn for block in blocks for turn in block.turns()]
        text = text_of([*blocks])
        said = [Turn(self.role, text)] if text or not others else []
        return [*others, *said] if self.role == "user" else [*said, *others]


class _Schema(Shape):
    type: Literal["object"]


class _Tool(Shape):
    type: str | None = None
    name: str | None = Field(default=None, pattern=r"^[a-zA-Z0-9_-]{1,128}$")
    input_schema: _Schema | None = None

    @model_validator(mode="after")
    def _is_described(self) -> Self:
        """Anthropic's own tools, which have other types, need less."""
        if self.type in (None, "custom", "function") and not (self.name and self.input_schema):
            raise ValueError("'name' and 'input_schema' are required")
        return self


class _Choice(Shape):
    type: Literal["auto", "any", "tool", "none"]


class Prompt(Shape):
    model: str = Field(min_length=1)
    messages: list[_Message] = Field(min_length=1)
    system: str | list[Part] | None = None
    tools: list[_Tool] | None = None
    tool_choice: _Choice | None = None


class _Thread(Shape):
    type: Literal["create", "continue"]
    previous_message_id: str | None = None


class Threaded(Shape):
    thread: _Thread | None = None
    messages: list[Json]


class Settings(Shape):
    max_tokens: int = Field(ge=0)
    stream: bool | None = None
    temperature: float | None = Field(default=None, ge=0, le=1)


def check_contents(messages: Sequence[_Message]) -> None:
    if messages[0].role == "system" and messages[0].content:
        problem = "use the top-level 'system' parameter for the initial system prompt"
        raise RefusalError(f"messages.0: {problem}")
    for position, message in enumerate(messages):
        is_prefill = message.role == "assistant" and message is messages[-1]
        if not (message.content or is_prefill or message.role == "system"):
            raise RefusalError(
                f"messages.{position}: all messages must have non-empty content except for the "
                "optional final assistant message"
            )


def check_order(messages: Sequence[_Message]) -> None:
    """Messages in a row that have one role are one turn, which must begin with its results."""
    spoken = [(at, message) for at, message in enumerate(messages) if message.role != "system"]
    unanswered: list[str] = []
    for _, group in itertools.groupby(spoken, lambda each: each[1].role):
        blocks = [(at, block) for at, message in group for block in message.blocks(at)]
        for at, block in blocks:
            if not isinstance(block, _Result):
                _require_none(unanswered)
            elif block.tool_use_id in unanswered:
                unanswered.remove(block.tool_use_id)
            else:
                raise RefusalError(
                    f"messages.{at}: unexpected `tool_use_id` found in `tool_result` blocks: "
                    f"{block.tool_use_id}. Each `tool_result` block must have a corresponding "
                    "`tool_use` block in the previous message."
                )
        _require_none(unanswered)
        unanswered = [block.id for _, block in blocks if isinstance(block, _Use)]
    _require_none(unanswered)


def _require_none(unanswered: list[str]) -> None:
    if unanswered:
        raise RefusalError(
            "messages: `tool_use` ids were found without `tool_result` blocks immediately after: "
            f"{', '.join(unanswered)}. Each `tool_use` block must have a corresponding "
            "`tool_result` block in the next message."
        )
