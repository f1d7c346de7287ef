"""A budget of tokens for each tenant.

A request's cost is known only afterwards. So it first reserves its estimated prompt and the most
that its reply may take, and the reply is capped at that. A request that fits the budget, but not
beside the reservations of others, waits for them: most of a reservation usually comes back.
"""

import asyncio
import json
import re
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import owner_of
from devstack.agent._base.json import estimate_tokens
from devstack.agent._llm.chat import Completion, ProviderError, Request, Send

_DEFAULT_REPLY_LIMIT = 4096
_TOKENS_AN_IMAGE = 1500
_INLINE_IMAGE = re.compile(r'"url": "data:image/[^"]*"')


def _estimate_prompt(body: Mapping[str, Any]) -> int:
    """An image costs by its size in pixels, which the length of its base64 does not tell."""
    prompt, images = _INLINE_IMAGE.subn(
        '"url": ""', json.dumps([body["messages"], body.get("tools")])
    )
    return estimate_tokens(json.loads(prompt)) + images * _TOKENS_AN_IMAGE


@dataclass
class _Account:
    since: float
    spent: int = 0
    reserved: int = 0
    settled: asyncio.Event = field(default_factory=asyncio.Event)


class Budget:
    def __init__(self, send: Send, tokens: int, period: float | None) -> None:
        self._send = send
        self._tokens = tokens
        self._period = period
        self._accounts: dict[str, _Account] = defaultdict(lambda: _Account(time.monotonic()))

    async def __call__(self, request: Request) -> Completion:
        account = self._accounts[owner_of(request.identity).tenant]
        prompt = _estimate_prompt(request.body)
        reply = await self._reserve(account, prompt, request.body.get("max_tokens"))
        cost = prompt  # What a request costs if it is cancelled, or its reply is lost.
        try:
            capped = replace(request, body={**request.body, "max_tokens": reply})
            completion = await self._send(capped)
            usage = completion.usage
            cost = usage.total_tokens if usage else prompt + estimate_tokens(completion.message)
            return completion
        except ProviderError as error:
            if not error.billed:
                cost = 0
            raise
        finally:
            self._renew(account)
            account.spent += cost
            account.reserved -= prompt + reply
            account.settled.set()
            account.settled.clear()

    async def _reserve(self, account: _Account, prompt: int, wanted: int | None) -> int:
        """Set aside the prompt and a reply, and return how long that reply may be."""
        while True:
            self._renew(account)
            left = self._tokens - account.spent
            if left <= prompt:
                raise AgentError(
                    "llm_budget_exceeded",
                    f"the tenant has {max(left, 0)} of {self._tokens} tokens left "
                    f"(llm.token_budget), and the prompt alone is about {prompt}",
                )
            reply = min(wanted or _DEFAULT_REPLY_LIMIT, left - prompt)
            if account.reserved + prompt + reply <= left:
                account.reserved += prompt + reply
                return reply
            await account.settled.wait()

    def _renew(self, account: _Account) -> None:
        if self._period is not None and (now := time.monotonic()) >= account.since + self._period:
            account.since, account.spent = now, 0
