"""A rate limit for each tenant: so many requests in any one period."""

import asyncio
from collections import defaultdict, deque

from devstack.agent._base.errors import AgentError
from devstack.agent._base.identity import owner_of
from devstack.agent._llm.chat import Completion, Request, Send


class RateLimit:
    def __init__(self, send: Send, limit: int, period: float, max_wait: float) -> None:
        self._send = send
        self._limit = limit
        self._period = period
        self._max_wait = max_wait
        self._starts: dict[str, deque[float]] = defaultdict(deque)

    async def __call__(self, request: Request) -> Completion:
        starts = self._starts[owner_of(request.identity).tenant]
        now = asyncio.get_running_loop().time()
        while starts and starts[0] + self._period <= now:
            starts.popleft()
        # The turn is booked before any await, so requests go in their order of arrival.
        start = now
        if starts:
            start = max(start, starts[-1])
        if len(starts) >= self._limit:
            start = max(start, starts[-self._limit] + self._period)
        if start - now > self._max_wait:
            raise AgentError(
                "llm_rate_limited",
                f"the tenant may make {self._limit} requests in {self._period:g} s "
                f"(llm.rate_limit), and its next turn is {start - now:.1f} s away",
            )
        starts.append(start)
        if start > now:
            try:
                await asyncio.sleep(start - now)
            except asyncio.CancelledError:
                if start in starts:
                    starts.remove(start)
                raise
        return await self._send(request)
