"""Test SOCKS and HTTP proxies and their clients, and put faults on any TCP link."""

from typing import TYPE_CHECKING

__all__ = [
    "BIND_ONLY",
    "OPEN_AND_BIND",
    "OPEN_ONLY",
    "SERVER_CASES",
    "Address",
    "Answer",
    "AsyncClient",
    "CallError",
    "CaseResult",
    "Channel",
    "Client",
    "Command",
    "Consumer",
    "Datagram",
    "Fault",
    "Forward",
    "Harness",
    "Headers",
    "HttpRequest",
    "Identity",
    "NoReplyError",
    "Opened",
    "Producer",
    "ProtocolError",
    "Proxy",
    "RefusedError",
    "Reply",
    "SeenDatagram",
    "Server",
    "SocksharnessError",
    "Transcript",
    "accounts",
    "check_client",
    "check_server",
    "harness",
    "seams",
]

if TYPE_CHECKING:
    from socksharness._clients.blocking import Client
    from socksharness._clients.steps import AsyncClient, NoReplyError
    from socksharness._conformance.clients.check import check_client
    from socksharness._conformance.results import CaseResult
    from socksharness._conformance.servers.run import SERVER_CASES, check_server
    from socksharness._errors import SocksharnessError
    from socksharness._listeners.calls import CallError, Consumer, Opened, Producer
    from socksharness._listeners.forward import Forward
    from socksharness._listeners.harness import Harness, harness
    from socksharness._listeners.proxy import Proxy
    from socksharness._sessions import seams
    from socksharness._sessions.faults import Fault
    from socksharness._sessions.server import Server
    from socksharness._sessions.transcript import SeenDatagram, Transcript
    from socksharness._streams.channels import Channel
    from socksharness._streams.failures import RefusedError
    from socksharness._wire.http import Headers, HttpRequest
    from socksharness._wire.identity import (
        BIND_ONLY,
        OPEN_AND_BIND,
        OPEN_ONLY,
        Identity,
        accounts,
    )
    from socksharness._wire.socks import Address, Answer, Command, Datagram, ProtocolError, Reply
else:

    def __getattr__(name: str) -> object:
        from socksharness._common.exports import load

        return load(globals(), name)

    def __dir__() -> list[str]:
        return __all__
