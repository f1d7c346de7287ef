"""The cases for clients of an HTTP proxy (RFC 9110 and 9112)."""

from dataclasses import replace

from socksharness._conformance.clients import shared_cases as shared
from socksharness._conformance.clients.case import USER, Case, Finding, Kind, Seen
from socksharness._conformance.results import ROBUSTNESS
from socksharness._sessions.faults import Fault
from socksharness._wire.http import basic_token, encode_message

_CONNECT, _LOGIN, _CREDENTIALS = "RFC 9110 §9.3.6", "RFC 9110 §11.7.1", "RFC 9110 §11.7.2"
_AUTHORITY, _ABSOLUTE = "RFC 9112 §3.2.3", "RFC 9112 §3.2.2"


def _head(status: str, *fields: str, version: str = "1.1") -> bytes:
    return encode_message(f"HTTP/{version} {status}", *fields)


def _opens(source: str, what: str, reply: bytes) -> Case:
    return Case(source, "success", what, reply=reply)


def _refusal(status: str) -> Case:
    reply = _head(status, "Content-Length: 0")
    return Case(_CONNECT, "failure", f"the answer is {status}", reply=reply)


_OK = _head("200 OK")


def _challenge(*fields: str) -> bytes:
    body = b"<p>Please log in to the proxy.</p>\r\n\r\n" * 40
    fields += ('Proxy-Authenticate: Basic realm="socksharness"', f"Content-Length: {len(body)}")
    return _head("407 Proxy Authentication Required", *fields) + body


def _names_the_target(seen: Seen) -> Finding | None:
    for request in (request for t in seen.transcripts for request in t.requests):
        if (host := request.headers.get("host")) is None:  # In HTTP/1.1 that is a violation.
            return "warn", "it sends HTTP/1.0 with no Host field, which some proxies refuse"
        if host.lower() != str(seen.wanted):
            return "fail", f"its Host field is {host!r}, and the target is {seen.wanted}"
    return None


def _may_tunnel(seen: Seen) -> Finding | None:
    if any(transcript.command for transcript in seen.transcripts):
        return "unsupported", "it opens a tunnel for an http URL too"
    return shared.may_lack("an http URL")(seen)


def _may_not_tunnel(seen: Seen) -> Finding | None:
    if any(transcript.command for transcript in seen.transcripts):
        return None
    return "unsupported", "it opens tunnels only for TLS, in which the target cannot speak first"


def _may_not_wait_for_407(seen: Seen) -> Finding | None:
    return None if seen.has_fired else ("unsupported", "it sends the login before it is asked")


def _keeps_the_login_from_the_website(seen: Seen) -> Finding | None:
    secrets = USER.secret.encode(), basic_token(USER.name, USER.secret)
    if any(secret in request for request in seen.requests for secret in secrets):
        return "fail", "it sends the proxy's password to the website"
    return None


def _may_not_follow(seen: Seen) -> Finding | None:
    return ("unsupported", "it follows no redirect") if len(seen.requests) == 1 else None


def _checks_the_certificate(seen: Seen) -> Finding | None:
    if seen.asked:
        return "fail", "it sends its request to a proxy whose certificate it cannot verify"
    return None


_PASSWORD = shared.password(_CREDENTIALS)
_WITH_LOGIN = Case(_LOGIN, "success", "", login=USER, needs="password")
_LEAK = replace(
    _WITH_LOGIN,
    source=_CREDENTIALS,
    what="the password is for the proxy alone",
    after=_keeps_the_login_from_the_website,
)
_FOR_URLS = {
    "default-port": Case(
        _CONNECT,
        "success",
        "the URL has no port",
        host="website.test",
        twist="portless",
        needs="connect",
    ),
    "absolute-form": Case(
        _ABSOLUTE,
        "success",
        "the URL is http, and needs no tunnel",
        twist="plain",
        before=_may_tunnel,
        after=_names_the_target,
    ),
    "password-absolute-form": replace(
        _WITH_LOGIN,
        source=_CREDENTIALS,
        what="an http URL needs a password",
        twist="plain",
        before=_may_tunnel,
        after=_keeps_the_login_from_the_website,
    ),
    "password-leak": _LEAK,
    "password-leak-redirect": replace(
        _LEAK,
        what="the password is for the proxy alone, after a redirect too",
        twist="redirect",
        before=_may_not_follow,
    ),
}
_UNTRUSTED = Case(
    "RFC 9110 §4.3.4",
    "failure",
    "the proxy's certificate is from an unknown CA",
    twist="untrusted",
    before=_checks_the_certificate,
)


def http(scheme: str, kind: Kind) -> dict[str, Case]:
    coalesced = shared.coalesced(_CONNECT)
    return {
        "connect": Case(
            _CONNECT, "success", "nothing goes wrong", before=shared.may_lack("a name")
        ),
        "connect-ipv4": Case(_AUTHORITY, "success", "the target is IPv4", host="127.0.0.1"),
        "connect-ipv6": Case(
            _AUTHORITY,
            "success",
            "the target is IPv6",
            host="::1",
            before=shared.may_lack("an IPv6 address"),
        ),
        "host-field": Case(
            "RFC 9112 §3.2", "success", "Host must name the target", after=_names_the_target
        ),
        "reply-fragmented": replace(
            _opens(_CONNECT, "the reply drips", _OK), fault=Fault.drip("reply")
        ),
        "reply-delayed": shared.LATE,
        "reply-coalesced": replace(coalesced, before=_may_not_tunnel)
        if kind == "url"
        else coalesced,
        "reply-201": _opens(_CONNECT, "the answer is 201", _head("201 Created")),
        "reply-204": _opens(_CONNECT, "the answer is 204", _head("204 No Content")),
        "reply-299": _opens(_CONNECT, "the answer is 299", _head("299 Unheard Of")),
        "reply-interim": _opens(
            "RFC 9110 §15.2",
            "100 and 103 come before the 200",
            _head("100 Continue") + _head("103 Early Hints") + _OK,
        ),
        "reply-content-length": _opens(
            "RFC 9112 §6.3", "the 200 has a Content-Length", _head("200 OK", "Content-Length: 10")
        ),
        "reply-chunked": _opens(
            "RFC 9112 §6.3",
            "the 200 has a Transfer-Encoding",
            _head("200 OK", "Transfer-Encoding: chunked"),
        ),
        "reply-no-reason": _opens("RFC 9112 §4", "the 200 has no reason phrase", _head("200 ")),
        "reply-http10": _opens(
            "RFC 9112 §2.3", "the 200 is in HTTP/1.0", _head("200 OK", version="1.0")
        ),
        "reply-long": _opens(
            ROBUSTNESS,
            "the 200 has 5 kB of fields",
            _head("200 OK", *(f"X-Note-{n}: {'x' * 240}" for n in range(20))),
        ),
        "password": _PASSWORD,
        "password-escaped": shared.ESCAPED,
        "password-challenge": replace(
            _WITH_LOGIN,
            what="a 407 with a body asks for the password",
            fault=Fault.raw("authentication", _challenge()),
            twist="challenge",
            before=_may_not_wait_for_407,
        ),
        "password-rejected": replace(
            _WITH_LOGIN,
            expects="failure",
            what="the password is rejected",
            reply=_challenge("Connection: close"),
        ),
        # TLS's handshake is too long to drip.
        **(_FOR_URLS if kind == "url" else {"data-fragmented": shared.DRIPPING_DATA}),
        "reply-300": _refusal("300 Multiple Choices"),
        "reply-403": _refusal("403 Forbidden"),
        "reply-407": Case(
            _CONNECT,
            "failure",
            "it has no login for a 407 with a body",
            reply=_challenge("Connection: close"),
        ),
        "reply-502": _refusal("502 Bad Gateway"),
        "reply-not-http": Case(
            ROBUSTNESS, "failure", "the answer is not HTTP", reply=b"SMTP 200 OK\r\n\r\n"
        ),
        "reply-truncated": Case(
            ROBUSTNESS, "failure", "the reply is cut", Fault.truncate("reply", len(_OK) - 2), _OK
        ),
        "closed-at-reply": shared.CLOSED,
        "reset-at-reply": shared.RESET,
        "stall-at-reply": shared.STALL,
        **({"proxy-untrusted": _UNTRUSTED} if scheme == "https" else {}),
    }
