"""Anthropic's Messages API."""

from collections.abc import Iterator
from typing import ClassVar

from devstack.llm._apis.anthropic_input import (
    Prompt,
    Settings,
    Threaded,
    check_contents,
    check_order,
)
from devstack.llm._apis.base import (
    Json,
    RefusalError,
    Rendering,
    estimate_tokens,
    named,
    parse_object,
    pieces,
    text_of,
    usage_of,
    words,
)
from devstack.llm._replies import Content
from devstack.llm._requests import Turn, View

_STOP_REASONS = {
    "stop": "end_turn",
    "tool_calls": "tool_use",
    "length": "max_tokens",
    "content_filter": "refusal",
}
_ERROR_TYPES = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_PROMPT = ("system", "messages", "tools")


def error_body(reply: Content) -> Json:
    usual = "api_error" if reply.status >= 500 else "invalid_request_error"
    error: Json = {"type": _ERROR_TYPES.get(reply.status, usual), "message": reply.text}
    if reply.code is not None:
        error["details"] = {"error_code": reply.code}
    return {"type": "error", "error": error, "request_id": "req_scripted"}


def count_tokens(body: Json) -> Json:
    Prompt.of(body)
    return {"input_tokens": estimate_tokens(*map(body.get, _PROMPT))}


class Messages:
    path: ClassVar = "/v1/messages"
    error_body = staticmethod(error_body)

    def __init__(self) -> None:
        self._threads: dict[str | None, Json] = {}
        """The prompt so far, under the id of each reply in a thread. Tool runners use threads."""

    def _in_full(self, body: Json) -> Json:
        thread = Threaded.of(body).thread
        if thread is None or thread.type == "create":
            return body
        if (earlier := self._threads.get(thread.previous_message_id)) is None:
            problem = f"No thread has the message {thread.previous_message_id!r}."
            raise RefusalError(problem, status=404, code="thread_not_found")
        return earlier | body | {"messages": [*earlier["messages"], *body["messages"]]}

    def _keep(self, name: str, body: Json, blocks: list[Json]) -> None:
        kept = [b | {"input": {}} if isinstance(b.get("input"), str) else b for b in blocks]
        said = [{"role": "assistant", "content": kept}] if kept else []
        prompt = {field: body.get(field) for field in _PROMPT}
        self._threads[name] = prompt | {"messages": [*body["messages"], *said]}

    def read(self, body: Json) -> View:
        prompt = Prompt.of(self._in_full(body))
        turns = [Turn("system", text_of(prompt.system))] if prompt.system else []
        for position, message in enumerate(prompt.messages):
            turns += message.turns(position)
        return View(turns, [tool.name or str(tool.type) for tool in prompt.tools or ()])

    def check(self, body: Json) -> None:
        Settings.of(body)
        prompt = Prompt.of(self._in_full(body))
        names = [tool.name for tool in prompt.tools or () if tool.name]
        if len(set(names)) < len(names):
            raise RefusalError("tools: Tool names must be unique.")
        check_contents(prompt.messages)
        check_order(prompt.messages)

    def render(self, reply: Content, body: Json, number: int) -> Rendering:
        body = self._in_full(body)
        prompt, completion = usage_of(reply, *map(body.get, _PROMPT))
        usage = {"input_tokens": prompt, "output_tokens": completion}
        usage |= {"cache_creation_input_tokens": 0, "cache_read_input_tokens": 0}
        reason = _STOP_REASONS.get(reply.finish_reason, reply.finish_reason)
        end = {"stop_reason": reason, "stop_sequence": None}
        blocks = list(_blocks(reply, number))
        whole = {"id": f"msg_{number}", "type": "message", "role": "assistant", **end}
        whole |= {"model": body["model"]}
        content = [block for block, _, _ in blocks]
        if body.get("thread") and reply.kind == "message":
            self._keep(f"msg_{number}", body, content)
        begun: Json = {**whole, "content": [], "stop_reason": None}
        begun["usage"] = usage | {"output_tokens": 0}
        opening: list[Json] = [{"type": "message_start", "message": begun}, {"type": "ping"}]
        closing: list[Json] = []
        for index, (_, empty, deltas) in enumerate(blocks):
            opening += closing
            opening.append({"type": "content_block_start", "index": index, "content_block": empty})
            opening += [{"type": "content_block_delta", "index": index, "delta": d} for d in deltas]
            closing = [{"type": "content_block_stop", "index": index}]
        closing.append({"type": "message_delta", "delta": end, "usage": usage})
        closing.append({"type": "message_stop"})
        return Rendering(
            {**whole, "content": content, "usage": usage},
            [*map(named, opening)],
            [*map(named, closing)],
        )


def _blocks(reply: Content, number: int) -> Iterator[tuple[Json, Json, list[Json]]]:
    """Yield each block, the block as a stream begins it, and the deltas that fill it."""
    if reply.text:
        deltas = [{"type": "text_delta", "text": word} for word in words(reply.text)]
        yield {"type": "text", "text": reply.text}, {"type": "text", "text": ""}, deltas
    for position, (name, arguments) in enumerate(reply.calls, 1):
        use = {"type": "tool_use", "id": f"toolu_{number}_{position}", "name": name}
        deltas = [{"type": "input_json_delta", "partial_json": each} for each in pieces(arguments)]
        yield {**use, "input": _input(arguments)}, {**use, "input": {}}, deltas


def _input(arguments: str) -> Json | str:
    try:
        return parse_object(arguments or "{}")
    except RefusalError:
        return arguments  # The script means them to be malformed.
