"""The cases for clients of SOCKS 5 (RFC 1928 and 1929), and of SOCKS 4 and 4a."""

from dataclasses import replace

from socksharness._conformance.clients import shared_cases as shared
from socksharness._conformance.clients.case import USER, Case, Finding, Kind, Seen
from socksharness._conformance.results import ROBUSTNESS
from socksharness._sessions.faults import Fault
from socksharness._streams.failures import describe_code
from socksharness._wire.identity import Identity
from socksharness._wire.socks import Address, encode_answer, encode_answer4

_METHOD, _REQUEST, _ADDRESS, _REPLY, _UDP = (f"RFC 1928 §{n}" for n in range(3, 8))
_LOGIN = "RFC 1929 §2"
_PAUSE = 0.15
"""Between the two bytes of a message: long enough that a busy client still sees them apart."""


def _reply(code: int = 0, host: str = "127.0.0.1") -> bytes:
    return encode_answer(code, Address.of((host, 1080)))


def _bound(host: str, what: str, source: str = _REPLY) -> Case:
    return Case(source, "success", f"BND.ADDR is {what}", reply=_reply(0, host))


def _method(source: str, what: str, message: bytes) -> Case:
    return Case(source, "failure", what, Fault.raw("method", message))


def _is_sent_as_an_address(seen: Seen) -> Finding | None:
    if any(target.is_name for target in seen.asked):
        return "warn", "it sends the IP address as a name, which a server need not resolve"
    return None


def _is_sent_as_a_name(seen: Seen) -> Finding | None:
    if all(target.is_name for target in seen.asked):
        return None
    return "warn", "it resolves the name itself"


def _may_resolve(seen: Seen) -> Finding | None:
    if _is_sent_as_a_name(seen) is None:
        return None
    return "unsupported", "it resolves the name itself, as socks5 allows"


def _must_close(seen: Seen) -> Finding | None:
    if seen.has_fired and seen.ending.status is None and seen.was_connected:
        return "fail", "it keeps the connection open when no method is acceptable"
    return None


def _sends_from_its_address(seen: Seen) -> Finding | None:
    announced = [t.target for t in seen.transcripts if t.target]
    for sender in seen.senders:
        if not any(_covers(address, sender) for address in announced):
            return "fail", f"it announces {announced[0]}, but sends from {sender}"
    if name := next((address.host for address in announced if address.is_name), None):
        return "warn", f"it announces the name {name!r}, and not its own address or zeros"
    return None


def _covers(announced: Address, sender: Address) -> bool:
    is_any_host = announced.is_name or getattr(announced.host, "is_unspecified", False)
    return (is_any_host or announced.host == sender.host) and announced.port in (0, sender.port)


def _keeps_the_connection(seen: Seen) -> Finding | None:
    if seen.has_left_early:
        return "fail", "it closes the TCP connection, which ends the association, before the answer"
    return None


_CONNECT = Case(_REQUEST, "success", "nothing goes wrong", before=shared.may_lack("a name"))
_IPV4 = Case(_ADDRESS, "success", "the target is IPv4", host="127.0.0.1")
_REMOTE_DNS = Case(
    ROBUSTNESS,
    "success",
    "the name is for the proxy to resolve",
    needs="connect",
    after=_is_sent_as_a_name,
)
_DRIPPING_REPLY = Case(_REPLY, "success", "the reply drips", Fault.drip("reply"))
_CUT_REPLY = Case(ROBUSTNESS, "failure", "the reply is cut", Fault.truncate("reply", 6))
_ENDINGS = {
    "reply-truncated": _CUT_REPLY,
    "closed-at-reply": shared.CLOSED,
    "reset-at-reply": shared.RESET,
    "stall-at-reply": shared.STALL,
}

_DATAGRAMS = {
    "udp-source": Case(
        _REPLY, "success", "the relay heeds the announced source", after=_sends_from_its_address
    ),
    "udp-connection-kept": Case(
        _REPLY,
        "success",
        "the association ends with the TCP connection",
        twist="watchful",
        before=_keeps_the_connection,
    ),
    "udp-bound-elsewhere": replace(_bound("127.0.0.2", "not the proxy's address"), twist="apart"),
    "udp-bound-zeros": replace(
        _bound("0.0.0.0", "0.0.0.0, for the proxy's address", ROBUSTNESS), twist="moved"
    ),
    "udp-answer-name": Case(_UDP, "success", "the answer's header has a name", twist="named"),
    "udp-fragment": Case(_UDP, "success", "a lone fragment comes first", twist="fragment"),
    "udp-short": Case(ROBUSTNESS, "success", "a cut header comes first", twist="short"),
    "udp-stranger": Case(
        ROBUSTNESS, "success", "a stranger's datagram comes first", twist="stranger"
    ),
}


def socks5(scheme: str, kind: Kind) -> dict[str, Case]:
    streams = {
        "reply-coalesced": shared.coalesced(_REPLY),
        "data-fragmented": shared.DRIPPING_DATA,
        "bound-ipv6": _bound("::1", "an IPv6 address"),
        "bound-name": _bound("proxy.invalid", "a name"),
        # RFC 1928 §5 promises a fully qualified name, which this is not.
        "bound-short-name": _bound("p", "a name of one letter", ROBUSTNESS),
        "bound-long-name": _bound(".".join(["p" * 63] * 4)[2:], "a name of 253 bytes"),
    }
    with_login = replace(shared.password(_LOGIN), needs="password")
    return {
        "connect": _CONNECT,
        "connect-ipv4": replace(_IPV4, after=_is_sent_as_an_address),
        "connect-ipv6": Case(
            _ADDRESS,
            "success",
            "the target is IPv6",
            host="::1",
            before=shared.may_lack("an IPv6 address"),
            after=_is_sent_as_an_address,
        ),
        "remote-dns": _REMOTE_DNS
        if scheme == "socks5h"
        else replace(_REMOTE_DNS, after=_may_resolve),
        "method-fragmented": Case(
            _METHOD, "success", "the method drips", Fault.drip("method", _PAUSE)
        ),
        "reply-fragmented": _DRIPPING_REPLY,
        "reply-delayed": shared.LATE,
        **(_DATAGRAMS if kind == "udp" else streams),
        "password": shared.password(_LOGIN),
        "password-escaped": shared.ESCAPED,
        "status-fragmented": replace(
            with_login, what="the status drips", fault=Fault.drip("authentication", _PAUSE)
        ),
        "password-rejected": replace(
            with_login,
            expects="failure",
            what="the password is rejected",
            fault=Fault.raw("authentication", b"\x01\xff"),
        ),
        "no-acceptable-method": replace(
            _method(_METHOD, "no method is acceptable", b"\x05\xff"), before=_must_close
        ),
        # In these two it is the server that breaks the RFC, which leaves the client's part open.
        "method-not-offered": _method(ROBUSTNESS, "the method was not offered", b"\x05\x7e"),
        "method-wrong-version": _method(ROBUSTNESS, "the method has version 04", b"\x04\0"),
        **{
            f"reply-{code:02x}": Case(
                _REPLY, "failure", f"the answer is {describe_code(code)}", reply=_reply(code)
            )
            for code in (*range(1, 9), 0x7F)
        },
        "closed-at-method": Case(ROBUSTNESS, "failure", "the proxy closes", Fault.close("method")),
        "stall-at-method": Case(ROBUSTNESS, "failure", "no method comes", Fault.stall("method")),
        **_ENDINGS,
    }


def socks4(scheme: str, kind: Kind) -> dict[str, Case]:
    source = "SOCKS 4"
    granted = encode_answer4(90, Address.of(("192.0.2.1", 1080)))
    return {
        "connect": replace(_CONNECT, source=source),
        "connect-ipv4": replace(_IPV4, source=source),
        **({"remote-dns": _REMOTE_DNS} if scheme == "socks4a" else {}),
        "reply-fragmented": replace(_DRIPPING_REPLY, source=source),
        "reply-delayed": shared.LATE,
        "reply-coalesced": shared.coalesced(source),
        "data-fragmented": shared.DRIPPING_DATA,
        "bound-ignored": Case(source, "success", "the reply has an address", reply=granted),
        "user-id": replace(
            shared.password(source), what="a user id is needed", login=Identity(*[USER.name] * 2)
        ),
        **{
            f"reply-{code}": Case(
                source, "failure", f"the answer is {code}", reply=encode_answer4(code)
            )
            for code in (91, 92, 93)
        },
        "reply-unknown": Case(
            ROBUSTNESS, "failure", "the answer is 0, which is no code", reply=encode_answer4(0)
        ),
        **_ENDINGS,
    }
