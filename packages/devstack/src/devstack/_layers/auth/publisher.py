"""Serving the dev driver's public key, at the paths where a hosted provider has it."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from starlette.responses import JSONResponse
from starlette.types import Receive, Scope, Send

from devstack._engine.loops import LoopThread
from devstack._engine.threads import run_blocking
from devstack._layers.http.listener import Listener
from devstack._layers.http.replies import local_only, problem

JWKS_PATH = "/.well-known/jwks.json"
_DISCOVERY_PATH = "/.well-known/openid-configuration"


class Publisher:
    def __init__(self, thread: LoopThread, listener: Listener) -> None:
        self.url = listener.url
        self.documents: dict[str, Any] = {}
        self._loop = thread.loop
        self._listener = listener

    def publish(self, jwk: dict[str, Any], issuer: str) -> None:
        self.documents[JWKS_PATH] = {"keys": [jwk]}
        self.documents[_DISCOVERY_PATH] = {
            "issuer": issuer,
            "jwks_uri": self.url + JWKS_PATH,
            "id_token_signing_alg_values_supported": [jwk["alg"]],
        }

    def start(self) -> None:
        run_blocking(self._loop, lambda: self._listener.start(partial(local_only, self._serve)))

    def stop(self) -> None:
        run_blocking(self._loop, self._listener.stop)

    async def _serve(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["path"] in self.documents:
            response = JSONResponse(self.documents[scope["path"]])
        else:
            response = problem(404, "not_found", f"the keys are at {JWKS_PATH}")
        await response(scope, receive, send)


@contextlib.contextmanager
def publishing() -> Iterator[Publisher]:
    # On a loop of its own: an app may fetch the keys with a call that blocks the stack's.
    with (
        contextlib.closing(LoopThread()) as thread,
        contextlib.closing(Listener("127.0.0.1", 0)) as listener,
    ):
        publisher = Publisher(thread, listener)
        publisher.start()
        try:
            yield publisher
        finally:
            publisher.stop()
