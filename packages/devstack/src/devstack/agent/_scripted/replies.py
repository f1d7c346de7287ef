"""What a script is made of."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal, Self, TypeAlias

_Arguments: TypeAlias = Mapping[str, Any] | str


@dataclass(frozen=True, kw_only=True)
class Reply:
    """One answer of a `ScriptedLLM`. Make it with a class method."""

    _kind: Literal["message", "cut", "hang", "malformed", "error"] = "message"
    _text: str | None = None
    _calls: tuple[tuple[str, str], ...] = ()
    _finish_reason: str = "stop"
    _usage: tuple[int, int] | None = None
    _status: int = 200
    _code: str | None = None
    _retry_after: str | None = None

    @classmethod
    def text(
        cls, text: str, *, finish_reason: str = "stop", usage: tuple[int, int] | None = None
    ) -> Self:
        """Say something. ``usage`` is the prompt's tokens and the reply's; by default, a guess."""
        return cls(_text=text, _finish_reason=finish_reason, _usage=usage)

    @classmethod
    def call(
        cls,
        name: str,
        arguments: _Arguments | None = None,
        *,
        text: str | None = None,
        usage: tuple[int, int] | None = None,
    ) -> Self:
        """Call a tool. Arguments in a string are sent as they are, so they can be malformed."""
        return cls.calls((name, {} if arguments is None else arguments), text=text, usage=usage)

    @classmethod
    def calls(
        cls,
        *calls: tuple[str, _Arguments],
        text: str | None = None,
        usage: tuple[int, int] | None = None,
    ) -> Self:
        """Call several tools in one turn, each given as ``(name, arguments)``."""
        if not calls:
            raise ValueError("Reply.calls needs at least one (name, arguments)")
        written = tuple((n, a if isinstance(a, str) else json.dumps(dict(a))) for n, a in calls)
        return cls(_text=text, _calls=written, _finish_reason="tool_calls", _usage=usage)

    @classmethod
    def error(
        cls,
        status: int,
        message: str = "a scripted failure",
        *,
        code: str | None = None,
        retry_after: float | datetime | str | None = None,
    ) -> Self:
        """Fail with OpenAI's error body. ``retry_after`` is seconds, a date or raw text."""
        if not 400 <= status <= 599:
            raise ValueError(f"an error's status is from 400 to 599, not {status}")
        if isinstance(retry_after, datetime):
            from email.utils import format_datetime  # Slow to import.

            retry_after = format_datetime(retry_after.astimezone(UTC), usegmt=True)
        header = None if retry_after is None else str(retry_after).removesuffix(".0")
        return cls(_kind="error", _text=message, _status=status, _code=code, _retry_after=header)

    @classmethod
    def empty(cls) -> Self:
        """Give a well-formed completion with nothing in it."""
        return cls(_text="")

    @classmethod
    def malformed(cls, body: str = '{"choices": [{"mess') -> Self:
        """Answer 200 with this body, or with a stream whose one event it is."""
        return cls(_kind="malformed", _text=body)

    @classmethod
    def cut(cls, text: str = "") -> Self:
        """Stream this text, or send half of the body, and then drop the connection."""
        return cls(_kind="cut", _text=text)

    @classmethod
    def hang(cls, text: str | None = None) -> Self:
        """Send nothing, or begin as `cut` does, and then wait until the client leaves."""
        return cls(_kind="hang", _text=text)
