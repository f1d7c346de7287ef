"""OpenAI's Chat Completions API: a scripted reply in its forms, without I/O."""

import json
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from devstack.llm import _chat_rules as chat_rules
from devstack.llm._json import estimate_tokens
from devstack.llm._replies import Content

PATH = "/v1/chat/completions"
_ARGUMENT_PIECE = 8

problem_with = chat_rules.problem_with


class Rendering:
    """One reply to one request. Its ids follow from ``number``, so that runs are repeatable."""

    def __init__(self, reply: Content, request: Mapping[str, Any], number: int) -> None:
        self._reply = reply
        self._indexes = range(request.get("n") or 1)
        self._streams_usage = (request.get("stream_options") or {}).get("include_usage")
        self._head = {
            "id": f"chatcmpl-{number}",
            "created": int(time.time()),
            "model": request["model"],
        }
        self._calls: list[dict[str, Any]] = [
            {
                "id": f"call_{number}_{position}",
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for position, (name, arguments) in enumerate(reply.calls, 1)
        ]
        prompt, completion = reply.usage or (
            estimate_tokens([request["messages"], request.get("tools")]),
            estimate_tokens([reply.text, reply.calls]),
        )
        self._usage = {
            "prompt_tokens": prompt,
            "completion_tokens": completion,
            "total_tokens": prompt + completion,
        }

    def whole(self) -> dict[str, Any]:
        message: dict[str, Any] = {"role": "assistant", "content": self._reply.text}
        message["refusal"] = None
        if self._calls:
            message["tool_calls"] = self._calls
        choices = self._choices({"message": message}, self._reply.finish_reason)
        return {**self._head, "object": "chat.completion", "choices": choices, "usage": self._usage}

    def opening_chunks(self) -> Iterator[dict[str, Any]]:
        """Yield the content: text a word at a time, and arguments in pieces that are not JSON."""
        text = self._reply.text
        yield self._delta({"role": "assistant", "content": None if text is None else ""})
        for word in re.findall(r"\s*\S+|\s+", text or ""):
            yield self._delta({"content": word})
        for index, call in enumerate(self._calls):
            head = {**call, "index": index, "function": {**call["function"], "arguments": ""}}
            yield self._delta({"tool_calls": [head]})
            arguments = call["function"]["arguments"]
            for start in range(0, len(arguments), _ARGUMENT_PIECE):
                piece = {"arguments": arguments[start : start + _ARGUMENT_PIECE]}
                yield self._delta({"tool_calls": [{"index": index, "function": piece}]})

    def closing_chunks(self) -> Iterator[dict[str, Any]]:
        yield self._delta({}, self._reply.finish_reason)
        if self._streams_usage:
            yield self._delta({}) | {"choices": [], "usage": self._usage}

    def _delta(self, delta: dict[str, Any], finish_reason: str | None = None) -> dict[str, Any]:
        choices = self._choices({"delta": delta}, finish_reason)
        chunk = {**self._head, "object": "chat.completion.chunk", "choices": choices}
        return chunk | {"usage": None} if self._streams_usage else chunk

    def _choices(self, content: dict[str, Any], finish_reason: str | None) -> list[dict[str, Any]]:
        return [
            {"index": index, **content, "logprobs": None, "finish_reason": finish_reason}
            for index in self._indexes
        ]


def whole(reply: Content, request: Mapping[str, Any], number: int) -> dict[str, Any]:
    return Rendering(reply, request, number).whole()


def frames(reply: Content, request: Mapping[str, Any], number: int) -> list[str]:
    rendering = Rendering(reply, request, number)
    events = [json.dumps(chunk) for chunk in rendering.opening_chunks()]
    if reply.kind == "message":
        events += [*map(json.dumps, rendering.closing_chunks()), "[DONE]"]
    return [f"data: {event}\n\n" for event in events]


def error_body(reply: Content) -> dict[str, Any]:
    kind = "server_error" if reply.status >= 500 else "invalid_request_error"
    code = reply.code
    if reply.status == 429:
        code = code or "rate_limit_exceeded"
        kind = code if code == "insufficient_quota" else "requests"
    return {"error": {"message": reply.text, "type": kind, "param": None, "code": code}}
