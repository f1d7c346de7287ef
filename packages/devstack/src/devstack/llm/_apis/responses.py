"""OpenAI's Responses API, which can keep a conversation for the client."""

import time
from collections.abc import Iterator
from typing import ClassVar

from devstack.llm._apis import openai
from devstack.llm._apis.base import (
    Json,
    RefusalError,
    Rendering,
    named,
    pieces,
    usage_of,
    words,
)
from devstack.llm._apis.responses_input import Item, Request, check_pairs, check_schemas, items_of
from devstack.llm._replies import Content
from devstack.llm._requests import Turn, View

_INCOMPLETE = {"stop": None, "tool_calls": None, "length": "max_output_tokens"}
_ARGUMENTS = {"function_call": "arguments", "custom_tool_call": "input"}
_ECHOED = ("instructions", "max_output_tokens", "previous_response_id", "temperature", "text")


class Responses:
    path: ClassVar = "/v1/responses"
    error_body = staticmethod(openai.error_body)

    def __init__(self) -> None:
        self._histories: dict[str, list[Item]] = {}
        """The items so far, under the id of each stored response and of each conversation."""
        self._outputs: dict[str, Json] = {}

    def read(self, body: Json) -> View:
        request = Request.of(body)
        turns = [Turn("system", request.instructions)] if request.instructions else []
        turns += [item.turn() for item in self._history(request)]
        return View(turns, [tool.name or tool.type for _, tool in request.offered()])

    def check(self, body: Json) -> None:
        request = Request.of(body)
        request.check_fields()
        check_schemas(body)
        if request.text and request.text.format and request.text.format.type == "json_object":
            openai.require_the_word_json(self.read(body), "input")
        check_pairs(self._history(request))

    def _history(self, request: Request) -> list[Item]:
        previous = request.previous_response_id
        if previous and previous not in self._histories:
            raise RefusalError(
                f"Previous response with id '{previous}' not found.",
                code="previous_response_not_found",
                param="previous_response_id",
            )
        given = request.input or []
        if isinstance(given, str):
            given = [{"role": "user", "content": given}]
        earlier = self._histories.get(previous or request.conversation_id or "", [])
        return [*earlier, *items_of([self._resolved(item) for item in given])]

    def _resolved(self, item: Json) -> Json:
        is_bare_id = item.get("type") is None and "id" in item and "role" not in item
        if item.get("type") != "item_reference" and not is_bare_id:
            return item
        if (found := self._outputs.get(str(item.get("id")))) is None:
            problem = f"Item with id '{item.get('id')}' not found."
            raise RefusalError(problem, status=404, param="input")
        return found

    def render(self, reply: Content, body: Json, number: int) -> Rendering:
        request = Request.of(body)
        history = self._history(request)
        reason = _INCOMPLETE.get(reply.finish_reason, reply.finish_reason)
        status = "completed" if reason is None else "incomplete"
        output = list(_output(reply, request, number, status))
        begun = _begun(request, body, number)
        turns = [item.turn() for item in history]
        whole: Json = begun | {
            "status": status,
            "incomplete_details": reason and {"reason": reason},
            "output": output,
            "usage": _usage(*usage_of(reply, request.instructions, turns, body.get("tools"))),
        }
        if reply.kind == "message" and request.store is not False:
            self._outputs |= {item["id"]: item for item in output}
            for key in filter(None, (whole["id"], request.conversation_id)):
                self._histories[key] = [*history, *items_of(output)]
        return _rendering(begun, whole)


def _begun(request: Request, body: Json, number: int) -> Json:
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": int(time.time()),
        "model": request.model or "scripted",
        "status": "in_progress",
        "error": None,
        "incomplete_details": None,
        "output": [],
        "usage": None,
        "tools": body.get("tools") or [],
        "tool_choice": request.tool_choice or "auto",
        "parallel_tool_calls": request.parallel_tool_calls is not False,
        "conversation": request.conversation_id and {"id": request.conversation_id},
        "metadata": body.get("metadata") or {},
        **{field: body.get(field) for field in _ECHOED},
    }


def _usage(prompt: int, completion: int) -> Json:
    return {
        "input_tokens": prompt,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": completion,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": prompt + completion,
    }


def _output(reply: Content, request: Request, number: int, status: str) -> Iterator[Json]:
    if reply.text is not None:
        part = {"type": "output_text", "text": reply.text, "annotations": [], "logprobs": []}
        message = {"type": "message", "id": f"msg_{number}", "role": "assistant"}
        yield {**message, "status": status, "content": [part]}
    spaces = {tool.name: space for space, tool in request.offered()}
    custom = {tool.name for _, tool in request.offered() if tool.type == "custom"}
    for position, (name, arguments) in enumerate(reply.calls, 1):
        suffix = f"{number}_{position}"
        call = {"call_id": f"call_{suffix}", "name": name}
        if space := spaces.get(name):
            call["namespace"] = space
        if name in custom:
            yield {"type": "custom_tool_call", "id": f"ctc_{suffix}", **call, "input": arguments}
        else:
            call |= {"arguments": arguments, "status": status}
            yield {"type": "function_call", "id": f"fc_{suffix}", **call}


def _rendering(begun: Json, whole: Json) -> Rendering:
    opening: list[Json] = [{"type": name, "response": begun} for name in ("created", "in_progress")]
    closing: list[Json] = []
    for index, item in enumerate(whole["output"]):
        empty, start, end = _message(item) if item["type"] == "message" else _call(item)
        if "status" in item:
            empty["status"] = "in_progress"
        place = {"output_index": index, "item_id": item["id"]}
        opening += closing
        opening.append({"type": "output_item.added", "output_index": index, "item": empty})
        opening += [event | place for event in start]
        closing = [event | place for event in end]
        closing.append({"type": "output_item.done", "output_index": index, "item": item})
    closing.append({"type": whole["status"], "response": whole})
    events = [
        named(event | {"type": f"response.{event['type']}", "sequence_number": position})
        for position, event in enumerate([*opening, *closing])
    ]
    return Rendering(whole, events[: len(opening)], events[len(opening) :])


def _message(item: Json) -> tuple[Json, list[Json], list[Json]]:
    """Return the item as it begins, the events that fill it, and those that end it."""
    (part,) = item["content"]
    text: Json = {"content_index": 0, "logprobs": []}
    start = [{"type": "content_part.added", "content_index": 0, "part": part | {"text": ""}}]
    start += [{"type": "output_text.delta", "delta": word, **text} for word in words(part["text"])]
    end = [
        {"type": "output_text.done", "text": part["text"], **text},
        {"type": "content_part.done", "content_index": 0, "part": part},
    ]
    return item | {"content": []}, start, end


def _call(item: Json) -> tuple[Json, list[Json], list[Json]]:
    field = _ARGUMENTS[item["type"]]
    name = f"{item['type']}_{field}"
    start = [{"type": f"{name}.delta", "delta": piece} for piece in pieces(item[field])]
    return item | {field: ""}, start, [{"type": f"{name}.done", field: item[field]}]
