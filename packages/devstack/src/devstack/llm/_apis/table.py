"""The APIs whose requests take a reply from the script."""

from devstack.llm._apis import anthropic, chat, responses
from devstack.llm._apis.base import WireApi

APIS: list[type[WireApi]] = [
    chat.ChatCompletions,
    responses.Responses,
    anthropic.Messages,
]
