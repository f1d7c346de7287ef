"""Deciding whom a request speaks for, and refusing it where that is nobody."""

import logging
import re
from collections.abc import Sequence

from starlette.requests import HTTPConnection
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from devstack._layers.http.replies import problem
from devstack._layers.identity import Auth, AuthError, Identity, request_identity

log = logging.getLogger("devstack")

SIGN_IN_PATH = "/_devstack/sign-in"
_SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class _NoTokenError(AuthError):
    pass


class Gate:
    def __init__(
        self, app: ASGIApp, auth: Auth, *, port: int, public: Sequence[str], preflight: bool
    ) -> None:
        self._app = app
        self._auth = auth
        self._preflight = preflight
        self._public = [re.compile(".*".join(map(re.escape, p.split("*"))), re.S) for p in public]
        # Cookies ignore ports, so two stacks in one browser need different names.
        self._cookie = auth.cookie or (f"devstack_{port}" if auth.dev else None)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = HTTPConnection(scope)
        if self._auth.dev and scope["path"] == SIGN_IN_PATH:
            return await self._sign_in(request)(scope, receive, send)
        identity = None
        try:
            identity = await self._auth.verify(self._token(request))
        except AuthError as error:
            if not self._is_public(request):
                return await _refuse(scope, error)(scope, receive, send)
        return await serve_as(identity, self._app, scope, receive, send)

    def _token(self, request: HTTPConnection) -> str:
        if header := request.headers.get("authorization"):
            scheme, _, token = header.partition(" ")
            if scheme.lower() != "bearer":
                raise _NoTokenError("the Authorization header has no Bearer token")
            return token.strip()
        if self._cookie is None or not (token := request.cookies.get(self._cookie, "")):
            raise _NoTokenError("the token is missing; send it as 'Authorization: Bearer ...'")
        # SameSite does not separate the ports of one host, nor the hosts of one site.
        origin = request.headers.get("origin")
        foreign = origin is not None and origin.partition("://")[2] != request.headers.get("host")
        if foreign and request.scope.get("method") not in _SAFE_METHODS:
            raise AuthError("the token's cookie does not count for a page of another origin")
        return token

    def _is_public(self, request: HTTPConnection) -> bool:
        may_be_preflight = self._preflight and request.scope.get("method") == "OPTIONS"
        if may_be_preflight and "access-control-request-method" in request.headers:
            return True
        path = request.scope["path"]
        # An app that resolves ".." would take /static/../admin out of the public part.
        return ".." not in path.split("/") and any(p.fullmatch(path) for p in self._public)

    def _sign_in(self, request: HTTPConnection) -> Response:
        query = request.query_params
        target = query.get("next", "/")
        if not re.fullmatch(r"/(?![/\\])[^\x00-\x1f]*", target):
            return problem(400, "bad_request", "next must be a path on this server")
        scopes = query.get("scopes")
        token = self._auth.mint(
            tenant=query.get("tenant"),
            user=query.get("user"),
            session=query.get("session"),
            scopes=None if scopes is None else scopes.split(),
        )
        assert self._cookie is not None
        response = RedirectResponse(target, 303, {"Cache-Control": "no-store"})
        response.set_cookie(self._cookie, token, max_age=3600, httponly=True, samesite="lax")
        return response


async def serve_as(
    identity: Identity | None, app: ASGIApp, scope: Scope, receive: Receive, send: Send
) -> None:
    scope["state"]["identity"] = identity
    previous = request_identity.set(identity)
    try:
        await app(scope, receive, send)
    finally:
        request_identity.reset(previous)


def _refuse(scope: Scope, error: AuthError) -> Response:
    log.warning("401 for %s %r: %s", scope.get("method", "WebSocket"), scope["path"], error)
    # RFC 6750, 3.1: a request that had no token gets no error code.
    challenge = "Bearer" if isinstance(error, _NoTokenError) else 'Bearer error="invalid_token"'
    return problem(401, "unauthorized", str(error), {"WWW-Authenticate": challenge})
