"""Trying again after a fault that may pass."""

import asyncio
import logging
import random
from dataclasses import replace

from devstack.agent._base.settings import LlmConfig
from devstack.agent._llm.chat import Completion, ProviderError, Request, Send

log = logging.getLogger("devstack.agent")

# Not the global generator, whose sequence a seeded test may rely on.
_jitter = random.SystemRandom()


async def retried(send: Send, config: LlmConfig, request: Request) -> Completion:
    on_text, delivered = request.on_text, False
    if on_text is not None:

        async def watch(text: str) -> None:
            nonlocal delivered
            delivered = True
            await on_text(text)

        request = replace(request, on_text=watch)

    attempt, backoff = 1, config.backoff
    while True:
        try:
            return _unless_empty(await send(request))
        except ProviderError as error:
            if not error.transient:
                raise
            if reason := _reason_to_stop(config, error, attempt, delivered):
                message = f"{error.message} ({reason})"
                raise ProviderError(error.code, message, status=error.status) from None
            wait = error.retry_after
            if wait is None:
                wait = min(backoff, config.max_wait) * _jitter.uniform(0.5, 1)
            log.info("llm attempt %d: %s; trying again in %.2f s", attempt, error.code, wait)
        await asyncio.sleep(wait)
        attempt, backoff = attempt + 1, backoff * 2


def _reason_to_stop(
    config: LlmConfig, error: ProviderError, attempt: int, delivered: bool
) -> str | None:
    if delivered:
        return "not retried, as some text was already delivered"
    if attempt > config.retries:
        return f"attempt {attempt} of {attempt}"
    if error.retry_after is not None and error.retry_after > config.max_wait:
        return f"it asks for a wait of {error.retry_after:g} s, which is over llm.max_wait"
    return None


def _unless_empty(completion: Completion) -> Completion:
    """Refuse an empty reply. One that says why it is empty would only come back the same."""
    explained = completion.refusal or completion.finish_reason in ("content_filter", "length")
    if completion.text.strip() or completion.tool_calls or explained:
        return completion
    raise ProviderError("llm_empty_reply", "the model's reply is empty", transient=True)
