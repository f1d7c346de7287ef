"""Getting JSON that fits a schema, by the best means that the provider has.

Each mode is tried once. The next one follows if the provider refuses the mode, or if the answer
does not fit. No refusal is remembered: it may be about one tenant's schema, not about the mode.
"""

import json
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, get_args

from devstack.agent._base.errors import AgentError
from devstack.agent._base.json import parse_json
from devstack.agent._base.settings import OutputMode
from devstack.agent._llm.chat import (
    Completion,
    Message,
    ProviderError,
    Request,
    Send,
    TruncatedError,
)

_MODES: tuple[OutputMode, ...] = get_args(OutputMode)
_ABOUT_THE_FORMAT = re.compile(r"response.?format|schema|json.?(object|mode)|structured", re.I)
_FENCED = re.compile(r"```(?:json)?(.*)```", re.S | re.I)


async def structured(send: Send, best: OutputMode, request: Request) -> Completion:
    if (schema := request.schema) is None:
        return await send(request)
    read = _reader(schema)
    # Both native modes give only objects.
    first = best if schema.get("type", "object") == "object" else "prompt"
    feedback: list[Message] = []
    problem = ""
    for mode in _MODES[_MODES.index(first) :]:
        body = _asking(request.body, schema, mode, feedback)
        try:
            # Not streamed, as an answer that is then discarded could not be taken back.
            completion = await send(replace(request, body=body, on_text=None))
        except ProviderError as error:
            if mode == "prompt" or not _refuses_the_format(error):
                raise
            continue
        if completion.finish_reason == "length":  # Even "12" may be the start of "1234".
            raise TruncatedError(completion)
        try:
            if not completion.tool_calls:
                completion = replace(completion, value=read(completion.text))
        except ValueError as error:
            problem = str(error)
            complaint = f"That answer is not valid: {problem}. Answer again."
            feedback = [completion.message, {"role": "user", "content": complaint}]
            continue
        if request.on_text is not None and completion.text:
            await request.on_text(completion.text)
        return completion
    raise AgentError("llm_invalid_output", f"the model's answer is not valid: {problem}")


def _refuses_the_format(error: ProviderError) -> bool:
    return error.status in (400, 422) and _ABOUT_THE_FORMAT.search(error.message) is not None


def _asking(
    body: Mapping[str, Any], schema: Mapping[str, Any], mode: OutputMode, feedback: list[Message]
) -> dict[str, Any]:
    if mode == "json_schema":
        # Not strict, which would refuse most schemas: any with an optional property, for one.
        wanted = {"type": mode, "json_schema": {"name": "answer", "schema": schema}}
        return {**body, "response_format": wanted}
    # The mode json_object is refused unless the word JSON is in the messages.
    rule = f"Answer with nothing but JSON that fits this JSON Schema:\n{json.dumps(schema)}"
    messages = list(body["messages"])
    # Many chat templates allow only one system message.
    if messages[0].get("role") == "system" and isinstance(messages[0].get("content"), str):
        rule = f"{messages.pop(0)['content']}\n\n{rule}"
    asking = {**body, "messages": [{"role": "system", "content": rule}, *messages, *feedback]}
    if mode == "json_object":
        asking["response_format"] = {"type": mode}
    return asking


def _reader(schema: Mapping[str, Any]) -> Callable[[str], Any]:
    """Return a function that gives the value in an answer, or raises ValueError."""
    from jsonschema import Draft202012Validator, exceptions, validators  # Slow to import.
    from referencing import Registry
    from referencing.exceptions import Unresolvable

    kind = validators.validator_for(schema, Draft202012Validator)
    try:
        kind.check_schema(dict(schema))
    except exceptions.SchemaError as error:
        raise AgentError("llm_bad_schema", f"not a JSON Schema: {error.message}") from None
    # With a registry of its own, a validator fetches no $ref from the network.
    validator = kind(schema, registry=Registry())

    def read(text: str) -> Any:
        value = json_in(text)
        try:
            mismatch = exceptions.best_match(validator.iter_errors(value))
        except Unresolvable as error:
            raise AgentError("llm_bad_schema", f"the schema lacks {error.ref!r}") from None
        except RecursionError:
            raise ValueError("it is nested too deeply") from None
        if mismatch is not None:
            raise ValueError(f"at {mismatch.json_path}, {mismatch.message[:300]}")
        return value

    return read


def json_in(text: str) -> Any:
    """Parse an answer, which a model that was only asked may have put in a code fence."""
    try:
        return parse_json(text)
    except ValueError as error:
        if fenced := _FENCED.search(text):
            return parse_json(fenced[1])
        raise ValueError(f"it is not JSON ({error})") from None
