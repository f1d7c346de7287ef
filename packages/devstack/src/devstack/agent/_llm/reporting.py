"""The link that tells of each request in events, of which its span and its metrics are made.

A request counts once with all its retries. No message and no answer is in the events.
"""

import asyncio
import secrets
from dataclasses import fields, replace
from typing import Any
from urllib.parse import urlsplit

from devstack.agent._base.errors import AgentError, summary
from devstack.agent._base.settings import LlmConfig
from devstack.agent._llm.chat import Completion, Request, Send, Usage
from devstack.agent._llm.corrections import provider_of
from devstack.agent._records.events import EventBus
from devstack.agent._records.telemetry import Telemetry, inside_span

_PARAMETERS = (
    "max_tokens",
    "temperature",
    "top_p",
    "frequency_penalty",
    "presence_penalty",
    "seed",
)


class Reporter:
    def __init__(self, config: LlmConfig, events: EventBus, telemetry: Telemetry | None) -> None:
        url = urlsplit(config.base_url)
        self._events = events
        self._telemetry = telemetry
        self._server = {
            "provider": provider_of(config).name,
            "host": url.hostname,
            "port": url.port or (443 if url.scheme == "https" else 80),
        }

    async def __call__(self, send: Send, request: Request) -> Completion:
        request, body = replace(request, spent=[]), request.body
        request_id = secrets.token_hex(8)

        def publish(name: str, **payload: Any) -> None:
            about = {"request_id": request_id, "model": body["model"]}
            self._events.publish(request.identity, name, **about, **payload)

        parameters = {name: body[name] for name in _PARAMETERS if body.get(name) is not None}
        publish("llm.requested", **self._server, parameters=parameters)
        try:
            with inside_span(self._telemetry, request_id):
                completion = await send(request)
        except asyncio.CancelledError:
            reason = "the request was cancelled"
            publish("llm.failed", code="cancelled", error=reason, usage=_total(request.spent))
            raise
        except BaseException as error:
            code = error.code if isinstance(error, AgentError) else type(error).__name__
            publish("llm.failed", code=code, error=summary(error), usage=_total(request.spent))
            raise
        publish(
            "llm.completed",
            finish_reason=completion.finish_reason,
            response_id=completion.id,
            response_model=completion.model,
            usage=_total(request.spent),
        )
        return completion


def _total(spent: list[Usage]) -> dict[str, int] | None:
    if not spent:
        return None
    return {
        count.name: sum(getattr(usage, count.name) for usage in spent) for count in fields(Usage)
    }
