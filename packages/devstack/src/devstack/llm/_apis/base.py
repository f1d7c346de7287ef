"""What a wire API must provide, and the parts from which each one is made."""

import json
import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self, TypeAlias

from pydantic import BaseModel, ConfigDict, ValidationError

from devstack._model.errors import DevstackError
from devstack.llm._replies import Content
from devstack.llm._requests import View

Json: TypeAlias = dict[str, Any]

_CHARACTERS_PER_TOKEN = 4
_ARGUMENT_PIECE = 8


class Event(NamedTuple):
    """A server-sent event. Data in a string is sent as it is."""

    name: str | None
    data: Json | str


class Rendering(NamedTuple):
    """A reply as one body, and as a stream. A stream that is cut has only its opening."""

    whole: Json
    opening: list[Event]
    closing: list[Event]


class WireApi(Protocol):
    """One provider's API. Each script has its own instance, which may remember its requests."""

    path: ClassVar[str]

    def read(self, body: Json) -> View:
        """Return the conversation. Raise `RefusalError` if the request cannot be read."""

    def check(self, body: Json) -> None:
        """Raise `RefusalError` if a request that `read` took breaks another rule of the API."""

    def render(self, reply: Content, body: Json, number: int) -> Rendering:
        """`number` counts the requests. Ids follow from it, so that runs are repeatable."""

    def error_body(self, reply: Content) -> Json: ...


class RefusalError(DevstackError):
    """The real API would refuse this request."""

    def __init__(
        self, message: str, *, status: int = 400, code: str | None = None, param: str | None = None
    ) -> None:
        super().__init__(message)
        self.reply = Content(message, "error", status=status, code=code, param=param)


class Shape(BaseModel):
    """Part of a request. Unknown fields pass, since the APIs gain them often."""

    model_config = ConfigDict(strict=True)

    @classmethod
    def of(cls, value: object, *at: str | int) -> Self:
        """`at` is the way from the top of the request to this part."""
        try:
            return cls.model_validate(value)
        except ValidationError as error:
            # Of the errors for a union's members, the deepest is about the one that was meant.
            deepest = max(error.errors(), key=lambda each: len(each["loc"]))
            steps = map(str, (*at, *deepest["loc"]))
            where = ".".join(step for step in steps if "[" not in step and step != "str")
            reason = deepest["msg"].removeprefix("Value error, ")
            raise RefusalError(f"Invalid '{where}': {reason}.", param=where) from None


class Part(Shape):
    """One piece of a message's content."""

    type: str
    text: str | None = None


def text_of(content: str | list[Part] | None) -> str:
    if content is None or isinstance(content, str):
        return content or ""
    return "\n".join(part.text for part in content if part.text is not None)


def parse_object(raw: str | bytes) -> Json:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(constant)  # NaN and Infinity are not JSON.

    try:
        if isinstance(value := json.loads(raw, parse_constant=refuse), dict):
            return value
    except (ValueError, RecursionError):
        pass
    raise RefusalError("The body of the request is not a JSON object.")


def estimate_tokens(*values: object) -> int:
    """Guess from the size, as every provider has a tokenizer of its own."""
    return -(-len(json.dumps(values, ensure_ascii=False)) // _CHARACTERS_PER_TOKEN)


def usage_of(reply: Content, *prompt: object) -> tuple[int, int]:
    return reply.usage or (estimate_tokens(*prompt), estimate_tokens(reply.text, reply.calls))


def words(text: str) -> list[str]:
    return re.findall(r"\s*\S+|\s+", text)


def pieces(arguments: str) -> list[str]:
    """Split a call's arguments into pieces that are not JSON by themselves."""
    starts = range(0, len(arguments), _ARGUMENT_PIECE)
    return [arguments[start : start + _ARGUMENT_PIECE] for start in starts]


def named(data: Mapping[str, Any]) -> Event:
    return Event(data["type"], dict(data))
