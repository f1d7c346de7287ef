"""Where providers depart from one another, and the link that makes up for it."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from devstack.agent._base.settings import LlmConfig, OutputMode, ProviderName
from devstack.agent._llm.chat import Completion, Message, Request, Send


@dataclass(frozen=True)
class Provider:
    name: str
    """As OpenTelemetry has it."""
    host: str | None = None
    output: OutputMode = "json_schema"
    limit_field: str = "max_tokens"
    short_call_ids: bool = False


_PROVIDERS: Mapping[ProviderName, Provider] = {
    "generic": Provider("openai"),  # For a server that only speaks the API, it is the best guess.
    # Its reasoning models refuse max_tokens.
    "openai": Provider("openai", "api.openai.com", limit_field="max_completion_tokens"),
    # It ignores response_format, so no refusal would start a downgrade.
    "anthropic": Provider("anthropic", "api.anthropic.com", output="prompt"),
    "deepseek": Provider("deepseek", "api.deepseek.com", output="json_object"),
    # A tool call's id must be nine letters or digits.
    "mistral": Provider("mistral_ai", "api.mistral.ai", short_call_ids=True),
}


def provider_of(config: LlmConfig) -> Provider:
    if config.provider is not None:
        return _PROVIDERS[config.provider]
    host = urlsplit(config.base_url).hostname
    return next((p for p in _PROVIDERS.values() if p.host == host), _PROVIDERS["generic"])


async def corrected(send: Send, provider: Provider, request: Request) -> Completion:
    body = dict(request.body)
    if "max_tokens" in body:
        body[provider.limit_field] = body.pop("max_tokens")
    if provider.short_call_ids:
        body["messages"] = [_with_short_ids(message) for message in body["messages"]]
    completion = await send(replace(request, body=body))
    if (usage := completion.usage) is None:
        return completion
    request.spent.append(usage)
    limit = request.body.get("max_tokens")
    return replace(completion, at_limit=usage.completion_tokens == limit)


def _with_short_ids(message: Message) -> dict[str, Any]:
    changed = dict(message)
    if call_id := message.get("tool_call_id"):
        changed["tool_call_id"] = _short(call_id)
    if calls := message.get("tool_calls"):
        changed["tool_calls"] = [{**call, "id": _short(call["id"])} for call in calls]
    return changed


def _short(call_id: str) -> str:
    if re.fullmatch(r"[a-zA-Z0-9]{9}", call_id):
        return call_id
    return hashlib.sha256(ascii(call_id).encode()).hexdigest()[:9]
