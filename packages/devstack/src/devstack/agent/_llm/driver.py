"""The end of the chain: one attempt at the Chat Completions API, over HTTP."""

import asyncio
import contextlib
import json
import ssl
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator
from typing import cast
from urllib.parse import urlsplit

import httpx2

from devstack.agent._base.json import parse_json
from devstack.agent._base.settings import is_local
from devstack.agent._base.tracing import trace_headers
from devstack.agent._llm.chat import Completion, ProviderError, Request
from devstack.agent._llm.wire import Accumulator, error_of

# A shorter key is a placeholder, and masking it would garble ordinary words.
_SHORTEST_SECRET = 8


class HttpDriver:
    def __init__(self, base_url: str, api_key: str | None, timeout: float) -> None:
        parts = urlsplit(base_url)
        self._url = parts._replace(path=parts.path.rstrip("/") + "/chat/completions").geturl()
        self._origin = f"{parts.scheme}://{parts.netloc}"
        self._api_key = api_key
        self._timeout = timeout
        self._client = httpx2.AsyncClient(
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {api_key}"} if api_key else {}),
            timeout=None,
            trust_env=not is_local(base_url),
            # Loading certificates is most of a client's cost, and plain HTTP needs none.
            verify=parts.scheme == "https" or ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            # In a bounded pool, one tenant's slow requests would hold up the others'.
            limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20),
        )

    async def aclose(self) -> None:
        await self._client.aclose()

    async def __call__(self, request: Request) -> Completion:
        body = dict(request.body)
        if request.on_text is not None:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        # Escaped to ASCII, since a lone surrogate in someone's text has no UTF-8 form.
        content = json.dumps(body, allow_nan=False)
        deadline = asyncio.timeout(self._timeout)
        exchange = self._client.stream("POST", self._url, content=content, headers=trace_headers())
        try:
            async with deadline, exchange as reply:
                return await self._read(reply, request.on_text)
        except TimeoutError:
            if not deadline.expired():
                raise
            message = f"{self._origin} gave no complete reply in {self._timeout:g} s (llm.timeout)"
            raise ProviderError("llm_timeout", message, transient=True, billed=True) from None
        except httpx2.RequestError as error:
            raise ProviderError(
                "llm_unavailable",
                f"the connection to {self._origin} failed: {self._masked(repr(error))}",
                transient=True,
                billed=not isinstance(error, httpx2.ConnectError | httpx2.ProxyError),
            ) from None

    async def _read(
        self, reply: httpx2.Response, on_text: Callable[[str], Awaitable[None]] | None
    ) -> Completion:
        accumulator = Accumulator()

        async def take(data: str) -> None:
            with _reading():
                chunk = parse_json(data)
                if isinstance(chunk, dict) and chunk.get("error"):
                    raise error_of(200, reply.headers, self._masked(data))
                text = accumulator.feed(chunk)
            if text and on_text is not None:
                await on_text(text)

        streamed = reply.headers.get("content-type", "").lower().startswith("text/event-stream")
        if reply.is_success and streamed:
            done = False
            source = aiter(httpx2.EventSource(reply))
            async with contextlib.aclosing(
                cast("AsyncGenerator[httpx2.ServerSentEvent]", source)
            ) as events:
                # Reading on past the end mark lets the connection be used again.
                async for event in events:
                    done = done or event.data.strip() == "[DONE]"
                    if event.data.strip() and not done:
                        await take(event.data)
            # A proxy may add the end mark to a stream that broke off before a call's arguments.
            if accumulator.finish_reason is None and (not done or accumulator.awaits_arguments):
                raise _malformed("the stream ended early")
        else:
            await reply.aread()
            if not reply.is_success:
                raise error_of(reply.status_code, reply.headers, self._masked(reply.text))
            await take(reply.text)
        with _reading():
            return accumulator.result()

    def _masked(self, text: str) -> str:
        """Take the key out, as providers quote it in errors and the audit layer is optional."""
        key = self._api_key or ""
        return text.replace(key, "[redacted]") if len(key) >= _SHORTEST_SECRET else text


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise _malformed(str(error)) from None


def _malformed(reason: str) -> ProviderError:
    message = f"the provider's reply is not a chat completion: {reason}"
    return ProviderError("llm_malformed_reply", message, transient=True, billed=True)
