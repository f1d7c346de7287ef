"""HTTP: requests in absolute form, which the proxy forwards to an origin server."""

import re
from dataclasses import dataclass

import anyio
import h11

from socksharness._clients.steps import AsyncClient, NoReplyError
from socksharness._conformance.results import ROBUSTNESS, Verdict
from socksharness._conformance.servers.http_trial import (
    HttpTrial,
    Reader,
    authorization,
    connect_request,
    expect_challenge,
    field,
    is_success,
    refused,
    unless_forbidden,
)
from socksharness._conformance.servers.verdicts import (
    SETBACKS,
    Cases,
    not_tried,
    preparing,
    require,
    tolerate_silence,
    verdict,
)
from socksharness._streams.sockets import Listener
from socksharness._wire.http import basic_token, encode_message
from socksharness._wire.socks import Address

http = Cases()

_PATH = "/a%20b/c?d=e%26f&g"
_BODY = b"hello, world"
_LENGTH = f"Content-Length: {len(_BODY)}"
_CHUNKED = "Transfer-Encoding: chunked"
_CHUNKS = b"2\r\nhe\r\na\r\nllo, world\r\n0\r\n\r\n"
_HOP_BY_HOP = ("Connection: close, x-hop", "X-Hop: 1")
_VIA = re.compile(r"(HTTP/)?1\.1\s+\S")


def _response(*fields: str, body: bytes = _BODY) -> bytes:
    """No cache may keep it, or a later run could be answered without reaching its origin."""
    return encode_message(
        "HTTP/1.1 200 OK", "Cache-Control: no-store, no-transform", *fields, body=body
    )


_PLAIN = _response(_LENGTH)


def _request(
    origin: Address,
    login: tuple[str, str] | None,
    *fields: str,
    host: Address | None = None,
    body: bytes = b"",
) -> bytes:
    line = f"{'POST' if body else 'GET'} http://{origin}{_PATH} HTTP/1.1"
    return encode_message(
        line, f"Host: {host or origin}", *authorization(login), *fields, body=body
    )


@dataclass
class _Forwarded:
    """A request that has reached the origin, and waits for its response."""

    origin: AsyncClient
    request: h11.Request
    body: bytes
    reader: Reader

    async def respond(self, response: bytes = _PLAIN) -> h11.Response:
        await self.origin.send(response)
        return await self.delivered()

    async def delivered(self) -> h11.Response:
        head = await self.reader.head(h11.Response)
        require(head.status_code == 200, f"the client gets {head.status_code}, not 200")
        require(await self.reader.body() == _BODY, "the response's body is altered")
        return head


async def _send(trial: HttpTrial, target: Listener, request: bytes) -> _Forwarded | h11.Response:
    """Return the request as the origin gets it, or else the proxy's own response."""

    async def until_reached() -> None:
        await target.reached()
        group.cancel_scope.cancel()

    await (client := await trial.client()).send(request)
    reader = Reader(client, request.split()[0].decode())
    outcome: h11.Response | Exception | None = None
    async with anyio.create_task_group() as group:
        group.start_soon(until_reached)
        try:
            outcome = await reader.head(h11.Response)
        except SETBACKS as error:  # Raised from here, it would be wrapped in a group.
            outcome = error
        group.cancel_scope.cancel()
    if isinstance(outcome, Exception):
        raise outcome
    if outcome is not None:
        return outcome
    at_origin = Reader(origin := await trial.accepted(target))
    return _Forwarded(origin, await at_origin.head(h11.Request), await at_origin.body(), reader)


async def _forward(
    trial: HttpTrial,
    *fields: str,
    target: Listener | None = None,
    host: Address | None = None,
    body: bytes = b"",
    otherwise: Verdict | None = None,
) -> _Forwarded:
    target = target or trial.target()
    request = _request(target.address, trial.login, *fields, host=host, body=body)
    if isinstance(sent := await _send(trial, target, request), h11.Response):
        refused("the request", sent.status_code, otherwise)
    return sent


async def _plain(trial: HttpTrial) -> tuple[h11.Request, h11.Response]:
    """Return both heads of a plain GET as forwarded, or end the case as not tried."""
    with preparing():
        forwarded = await _forward(trial)
        return forwarded.request, await forwarded.respond()


async def _waiting(trial: HttpTrial) -> _Forwarded:
    """Return a plain GET, for a case about the response."""
    await _plain(trial)
    with preparing():
        return await _forward(trial)


@http("RFC 9112 §3.2.2")
async def forward(trial: HttpTrial) -> None:
    """A GET in absolute form reaches the origin, and the response comes back."""
    forwarded = await tolerate_silence(_forward(trial))
    require(forwarded.request.method == b"GET", "the method is altered")
    kept = field(await forwarded.respond(), "Cache-Control")
    require("no-store" in (kept or ""), "the response loses its Cache-Control")


@http("RFC 9112 §3.2.1")
async def forward_target(trial: HttpTrial) -> None:
    """The origin gets only the path and the query, unchanged."""
    request, _ = await _plain(trial)
    require(request.target == _PATH.encode(), f"it asks for {request.target.decode()}, not {_PATH}")


@http("RFC 9112 §3.2.2")
async def forward_host(trial: HttpTrial) -> None:
    """Host is replaced with the host and the port of the request's target."""
    await _plain(trial)
    target, decoy = trial.target(), trial.closed_port()
    sent = await _send(trial, target, _request(target.address, trial.login, host=decoy))
    if isinstance(sent, h11.Response):
        verdict("fail", f"a request with another Host gets {unless_forbidden(sent.status_code)}")
    host = field(sent.request, "Host")
    require(host == str(target.address), f"the origin gets Host: {host}, not {target.address}")


@http("RFC 9112 §3.2")
async def forward_ipv6(trial: HttpTrial) -> None:
    """A request reaches an IPv6 address, which keeps its brackets in Host."""
    target = trial.target(trial.host if ":" in trial.host else "::1")
    forwarded = await tolerate_silence(_forward(trial, target=target, otherwise="unsupported"))
    host = field(forwarded.request, "Host")
    require(host == str(target.address), f"the origin gets Host: {host}, not {target.address}")
    await forwarded.respond()


@http("RFC 9110 §15.6")
async def forward_refused(trial: HttpTrial) -> None:
    """An origin that refuses gives a 5xx."""
    await _plain(trial)
    request = _request(trial.closed_port(), trial.login)
    status = unless_forbidden((await tolerate_silence(trial.answer(request))).status_code)
    require(not is_success(status), f"it reports success, with {status}")
    require(status >= 500, f"it gets {status}, not a 5xx", "warn")


def _expect_no_hop_by_hop(head: h11.Request | h11.Response) -> None:
    require(field(head, "X-Hop") is None, "a field that Connection names is forwarded")
    require("x-hop" not in (field(head, "Connection") or "").lower(), "Connection is forwarded")


@http("RFC 9110 §7.6.1")
async def request_hop_by_hop(trial: HttpTrial) -> None:
    """A request's Connection, and the fields that it names, do not reach the origin."""
    await _plain(trial)
    _expect_no_hop_by_hop((await _forward(trial, *_HOP_BY_HOP)).request)


@http("RFC 9110 §7.6.1")
async def response_hop_by_hop(trial: HttpTrial) -> None:
    """A response's Connection, and the fields that it names, do not reach the client."""
    _expect_no_hop_by_hop(await (await _waiting(trial)).respond(_response(_LENGTH, *_HOP_BY_HOP)))


def _expect_via(head: h11.Request | h11.Response) -> None:
    via = field(head, "Via") or ""
    require(via, "it adds no Via")
    require(_VIA.match(via), f"Via: {via} does not give the version 1.1 and then a name")


@http("RFC 9110 §7.6.3")
async def request_via(trial: HttpTrial) -> None:
    """A forwarded request has a Via."""
    _expect_via((await _plain(trial))[0])


@http("RFC 9110 §7.6.3")
async def response_via(trial: HttpTrial) -> None:
    """A forwarded response has a Via."""
    _expect_via((await _plain(trial))[1])


async def _posts(trial: HttpTrial, framing: str, body: bytes) -> None:
    await _plain(trial)
    forwarded = await _forward(trial, framing, body=body)
    require(forwarded.request.method == b"POST", "the method is altered")
    require(forwarded.body == _BODY, "the request's body is altered")
    await forwarded.respond()


@http("RFC 9112 §6.3")
async def request_body(trial: HttpTrial) -> None:
    """A body with a Content-Length reaches the origin."""
    await _posts(trial, _LENGTH, _BODY)


@http("RFC 9112 §7.1")
async def request_chunked(trial: HttpTrial) -> None:
    """A chunked body reaches the origin."""
    await _posts(trial, _CHUNKED, _CHUNKS)


@http("RFC 9112 §7.1")
async def response_chunked(trial: HttpTrial) -> None:
    """A chunked body reaches the client."""
    await (forwarded := await _waiting(trial)).origin.send(_response(_CHUNKED, body=_CHUNKS))
    await forwarded.origin.send_eof()
    await forwarded.delivered()


@http("RFC 9112 §6.3")
async def response_until_close(trial: HttpTrial) -> None:
    """A body that ends when the origin closes reaches the client."""
    await (forwarded := await _waiting(trial)).origin.send(_response("Connection: close"))
    await forwarded.origin.send_eof()
    await forwarded.delivered()


@http("RFC 9112 §2.2")
async def response_fragmented(trial: HttpTrial) -> None:
    """A response may come in pieces."""
    await trial.drip((forwarded := await _waiting(trial)).origin, _PLAIN)
    await forwarded.delivered()


@http("RFC 9110 §15.2")
async def response_1xx(trial: HttpTrial) -> None:
    """A 1xx from the origin reaches the client, and then the final response does."""
    hints = encode_message("HTTP/1.1 103 Early Hints", "Link: </style.css>; rel=preload")
    await (forwarded := await _waiting(trial)).respond(hints + _PLAIN)
    require(103 in forwarded.reader.interim, "the 103 is not forwarded")


@http(ROBUSTNESS)
async def response_cut_off(trial: HttpTrial) -> None:
    """A response that the origin cuts short does not look whole to the client."""
    await (forwarded := await _waiting(trial)).origin.send(_PLAIN[:-5])
    await forwarded.origin.send_eof()
    try:
        if not is_success((await forwarded.reader.head(h11.Response)).status_code):
            return
        await forwarded.reader.body()
    except SETBACKS as error:
        is_hanging = isinstance(error, NoReplyError) and error.why == "timeout"
        require(not is_hanging, "the client is left waiting")
    else:
        verdict("warn", "a part of the body is delivered as the whole")


async def _without_login(trial: HttpTrial) -> h11.Response:
    target = trial.target()
    sent = await tolerate_silence(_send(trial, target, _request(target.address, None)))
    if isinstance(sent, h11.Response):
        return sent
    connect = await trial.answer(connect_request(trial.target().address, None))
    require(connect.status_code != 407, "it is served, although CONNECT needs a password", "warn")
    not_tried("it asks for no password")


@http("RFC 9110 §11.7.1", needs_login=True)
async def forward_password_skipped(trial: HttpTrial) -> None:
    """A GET with no password gets 407, with Proxy-Authenticate."""
    await _plain(trial)
    expect_challenge(await _without_login(trial))


@http("RFC 9110 §11.7.1", needs_login=True)
async def forward_wrong_password(trial: HttpTrial) -> None:
    """A GET with a wrong password gets 407, with Proxy-Authenticate."""
    await _plain(trial)
    with preparing():
        await _without_login(trial)
    request = _request((target := trial.target()).address, trial.wrong_login())
    if not isinstance(sent := await tolerate_silence(_send(trial, target, request)), h11.Response):
        verdict("fail", "it is accepted")
    expect_challenge(sent)


@http("RFC 9110 §11.7.2", needs_login=True)
async def forward_credentials(trial: HttpTrial) -> None:
    """The Proxy-Authorization that the proxy asks for does not reach the origin."""
    request, _ = await _plain(trial)
    with preparing():  # A proxy that asks for no password may pass one on to the next proxy.
        await _without_login(trial)
    assert trial.login is not None
    secret = basic_token(*trial.login)
    for name, value in request.headers:
        is_leak = name == b"proxy-authorization" or secret in value.split()
        require(not is_leak, f"the origin gets the proxy's password, in {name.decode()}")
