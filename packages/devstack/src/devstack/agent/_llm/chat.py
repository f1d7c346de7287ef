"""What passes along the chain: a request one way, and a completion or a fault the other."""

import json
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeAlias

from devstack.agent._base.errors import AgentError

Message: TypeAlias = Mapping[str, Any]

_BYTES_PER_TOKEN = 4


@dataclass(frozen=True)
class Request:
    tenant: str
    body: Mapping[str, Any]
    """In the form of the Chat Completions API. A link that changes it makes a copy."""
    schema: Mapping[str, Any] | None = None
    on_text: Callable[[str], Awaitable[None]] | None = None


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str
    """As the model wrote them, which may not be JSON."""
    extras: Mapping[str, Any] = field(default_factory=dict, repr=False)


@dataclass(frozen=True)
class Completion:
    text: str
    tool_calls: Sequence[ToolCall] = ()
    finish_reason: str | None = None
    usage: Usage | None = None
    refusal: str = ""
    value: Any = None
    """The validated JSON, if a schema was given and the model called no tool."""
    extras: Mapping[str, Any] = field(default_factory=dict, repr=False)

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message, with all that its provider wants to be sent back."""
        message = {"role": "assistant", "content": self.text or None, **self.extras}
        if self.tool_calls:
            message["tool_calls"] = [
                {
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                    **call.extras,
                }
                for call in self.tool_calls
            ]
        return message


Send: TypeAlias = Callable[[Request], Awaitable[Completion]]


class ProviderError(AgentError):
    """One attempt failed at the provider, or on the way there."""

    def __init__(
        self,
        code: str,
        message: str,
        *,
        transient: bool = False,
        billed: bool = False,
        status: int | None = None,
        retry_after: float | None = None,
    ) -> None:
        super().__init__(code, message)
        self.transient = transient
        self.billed = billed
        """Whether the model may have worked on the request, so that it cost tokens."""
        self.status = status
        self.retry_after = retry_after


def truncated() -> AgentError:
    return AgentError(
        "llm_truncated",
        "the model ran out of tokens before the end of its answer; see llm.max_tokens and "
        "llm.token_budget",
    )


def estimate_tokens(value: object) -> int:
    """Guess from the size, as every provider has a tokenizer of its own."""
    size = len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return -(-size // _BYTES_PER_TOKEN)


def parse_json(text: str | bytes) -> Any:
    """Parse standard JSON, which has no NaN. Whatever is wrong with it is a ValueError."""
    try:
        return json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")
