"""Reading what a provider sends, without I/O. Anything unreadable is a ValueError.

A whole reply is read as a stream of one chunk, so that both forms get the same leniency.
"""

import json
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from devstack.agent._base.json import parse_json
from devstack.agent._llm.chat import Completion, ProviderError, ToolCall, Usage

T = TypeVar("T")

_LONGEST_DETAIL = 500

# Other providers' words for a reply that is not whole.
_FINISH_REASONS = {
    **dict.fromkeys(("max_tokens", "model_length", "model_context_window_exceeded"), "length"),
    **dict.fromkeys(("refusal", "safety", "recitation", "sensitive"), "content_filter"),
}
_BROKEN_OFF = ("error", "abort", "insufficient_system_resource")

# No code for this is common to the providers, so their words are all that there is to go by.
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum prompt length"
    r"|token count.{,40} exceeds|too many tokens|token limit|reduce the length of the messages",
    re.I,
)


@dataclass
class _Call:
    index: int | None
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extras: dict[str, Any] = field(default_factory=dict)


class Accumulator:
    """Builds a completion from a reply's body, or from its chunks."""

    def __init__(self) -> None:
        self.finish_reason: str | None = None
        self._text: list[str] = []
        self._refusal: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._usage: Usage | None = None
        self._about: dict[str, str] = {}

    def feed(self, chunk: object) -> str:
        """Take a body or a chunk, and return the text that it adds."""
        body = _object(chunk)
        self._usage = _usage(body.get("usage")) or self._usage
        self._about |= {k: v for k in ("id", "model") if isinstance(v := body.get(k), str) and v}
        if not (choices := _field(body, "choices", list)):
            return ""
        choice = _object(choices[0])
        self.finish_reason = _field(choice, "finish_reason", str) or self.finish_reason
        delta = _field(choice, "delta", dict)
        message = delta or _field(choice, "message", dict) or {}
        for part in _field(message, "tool_calls", list) or ():
            self._feed_call(_object(part), whole=not delta)
        if (reasoning := _field(message, "reasoning_content", str)) is not None:
            self._reasoning.append(reasoning)
        self._refusal.append(_field(message, "refusal", str) or "")
        self._text.append(text := _text_of(message))
        return text

    def _feed_call(self, part: dict[str, Any], *, whole: bool) -> None:
        index, call_id = _field(part, "index", int), _field(part, "id", str) or ""
        function = _field(part, "function", dict) or {}
        name = _field(function, "name", str) or ""
        call = None if whole else self._continued(index, call_id, name)
        if call is None:
            self._calls.append(call := _Call(index, call_id))
        call.name = call.name or name
        if (arguments := function.get("arguments")) is not None:
            call.arguments.append(
                arguments if isinstance(arguments, str) else json.dumps(arguments)
            )
        # Gemini signs its calls here, and refuses a history that lacks the signatures.
        if extra := part.get("extra_content"):
            call.extras["extra_content"] = extra

    def _continued(self, index: int | None, call_id: str, name: str) -> _Call | None:
        """Find the call that a delta adds to. Gemini sends no index, so ids and names count too."""
        if index is None and name and not call_id:
            return None
        for call in reversed(self._calls):
            if index in (None, call.index) and (call_id in ("", call.id) or not name):
                return call
        return None

    @property
    def awaits_arguments(self) -> bool:
        return any(not "".join(call.arguments).strip() for call in self._calls)

    def result(self) -> Completion:
        said = (self.finish_reason or "").lower().partition(":")[0]
        if said in _BROKEN_OFF:
            raise ValueError(f"it was broken off, with the finish_reason {self.finish_reason!r}")
        reason = _FINISH_REASONS.get(said, said) or None
        calls: dict[str, ToolCall] = {}
        for call in self._calls:
            if not call.name:
                if reason in ("length", "content_filter"):
                    return Completion("", finish_reason=reason, usage=self._usage)
                raise ValueError("a tool call has no name")
            # An answer finds its call by id, so each needs one of its own.
            usable = call.id and call.id not in calls
            call_id = call.id if usable else f"call_{secrets.token_hex(12)}"
            arguments = "".join(call.arguments).strip() or "{}"
            calls[call_id] = ToolCall(call_id, call.name, arguments, call.extras)
        return Completion(
            text="".join(self._text),
            tool_calls=tuple(calls.values()),
            finish_reason=reason,
            usage=self._usage,
            refusal="".join(self._refusal),
            # DeepSeek refuses a history of tool calls that lacks the reasoning behind them.
            extras={"reasoning_content": "".join(self._reasoning)} if self._reasoning else {},
            id=self._about.get("id"),
            model=self._about.get("model"),
        )


def _object(value: object) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected an object, not {type(value).__name__}")
    return value


def _field(source: dict[str, Any], key: str, kind: type[T]) -> T | None:
    value = source.get(key)
    if value is None or isinstance(value, kind):
        return value
    raise ValueError(f"{key} is {type(value).__name__}, not {kind.__name__}")


def _text_of(message: dict[str, Any]) -> str:
    if isinstance(parts := message.get("content"), list):
        return "".join(_field(_object(part), "text", str) or "" for part in parts)
    return _field(message, "content", str) or ""


def _usage(value: object) -> Usage | None:
    """Read the counts. Bad ones are no reason to lose a reply, and must not refund a budget."""
    prompt, completion = _count(value, "prompt_tokens"), _count(value, "completion_tokens")
    total = max(_count(value, "total_tokens"), prompt + completion)
    cached = _count(value, "prompt_tokens_details", "cached_tokens")
    reasoning = _count(value, "completion_tokens_details", "reasoning_tokens")
    return Usage(prompt, completion, total, cached, reasoning) if total else None


def _count(value: object, *path: str) -> int:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value if type(value) is int and value > 0 else 0


def error_of(status: int, headers: Mapping[str, str], body: str) -> ProviderError:
    """Name the failure in a reply. One with status 200 reported it after the model had begun."""
    try:
        error = parse_json(body)
    except ValueError:
        error = None
    if isinstance(error, dict):
        error = error.get("error") or error
    fields = error if isinstance(error, dict) else {}
    detail = str(fields.get("message") or body).strip()[:_LONGEST_DETAIL]
    if param := fields.get("param"):
        detail += f" (in {str(param)[:_LONGEST_DETAIL]})"

    if status == 402 or "insufficient_quota" in (fields.get("code"), fields.get("type")):
        code = "llm_quota_exceeded"
    elif status == 429 and detail.startswith("Request too large"):  # OpenAI's; no wait will do.
        code = "llm_context_exceeded"
    elif status == 429:
        code = "llm_rate_limited"
    elif status in (401, 403):
        code = "llm_unauthorized"
    elif status == 413 or _TOO_LONG.search(f"{detail} {fields.get('code')} {fields.get('type')}"):
        code = "llm_context_exceeded"
    elif status == 408:
        code = "llm_timeout"
    elif status in (200, 409) or status >= 500:
        code = "llm_unavailable"
    else:
        code = "llm_bad_request"
    # As in the official SDKs, the server's own word on a retry comes first.
    advice = {"true": True, "false": False}.get(headers.get("x-should-retry", ""))
    passing = code in ("llm_rate_limited", "llm_timeout", "llm_unavailable")
    return ProviderError(
        code,
        f"the provider answered {status}: {detail or 'no reason given'}",
        transient=passing if advice is None else advice,
        billed=status == 200,
        status=status,
        retry_after=retry_after(headers),
    )


def retry_after(headers: Mapping[str, str]) -> float | None:
    """Read Retry-After (RFC 9110, 10.2.3), or the finer header that OpenAI's SDK prefers."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        if re.fullmatch(r"[0-9]+(\.[0-9]+)?", value := headers.get(name, "").strip()):
            return float(value) / per_second
    if (then := _date(headers.get("retry-after", ""))) is None:
        return None
    # The date is on the server's clock, which may not agree with ours.
    now = _date(headers.get("date", "")) or datetime.now(UTC)
    return max(0.0, (then - now).total_seconds())


def _date(text: str) -> datetime | None:
    try:
        date = parsedate_to_datetime(text)
    except (ValueError, OverflowError):
        return None
    return date if date.tzinfo else date.replace(tzinfo=UTC)
