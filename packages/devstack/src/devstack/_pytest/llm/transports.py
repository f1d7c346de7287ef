"""Wrapping the transport classes of httpx2 and httpx, so that some requests go elsewhere."""

import ssl
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import pytest

_Divert: TypeAlias = Callable[[Any], Any]
"""Returns a request to send in place of the given one, or None."""


class _Twins:
    """A client's own transport may lead to a proxy. So each gets a twin, which closes with it."""

    def __init__(self, kind: Any) -> None:
        # An empty TLS context spares loading the certificates.
        self._new = partial(kind, verify=ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))
        self._twins: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()

    def of(self, transport: Any) -> Any:
        return self._twins.get(transport) or self._twins.setdefault(transport, self._new())

    def closing(self, transport: Any) -> list[Any]:
        return [each for each in (self._twins.pop(transport, None), transport) if each is not None]


def wrap(kind: Any, divert: _Divert, patch: pytest.MonkeyPatch) -> None:
    twins, send = _Twins(kind), kind.handle_request

    def handle(transport: Any, request: Any) -> Any:
        diverted = divert(request)
        return send(twins.of(transport), diverted) if diverted else send(transport, request)

    def close(original: Any, transport: Any, *arguments: Any, **options: Any) -> None:
        for each in twins.closing(transport):
            original(each, *arguments, **options)

    patch.setattr(kind, "handle_request", handle)
    for name in ("close", "__exit__"):
        patch.setattr(kind, name, _method(close, getattr(kind, name)))


def wrap_async(kind: Any, divert: _Divert, patch: pytest.MonkeyPatch) -> None:
    twins, send = _Twins(kind), kind.handle_async_request

    async def handle(transport: Any, request: Any) -> Any:
        diverted = divert(request)
        return await (send(twins.of(transport), diverted) if diverted else send(transport, request))

    async def close(original: Any, transport: Any, *arguments: Any, **options: Any) -> None:
        for each in twins.closing(transport):
            await original(each, *arguments, **options)

    patch.setattr(kind, "handle_async_request", handle)
    for name in ("aclose", "__aexit__"):
        patch.setattr(kind, name, _method(close, getattr(kind, name)))


def _method(wrapper: Callable[..., Any], original: Any) -> Callable[..., Any]:
    return lambda *arguments, **options: wrapper(original, *arguments, **options)
