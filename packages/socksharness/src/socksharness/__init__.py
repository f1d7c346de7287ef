"""Test any SOCKS client or server, in memory or on loopback."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = [
    "BIND_ONLY",
    "OPEN_AND_BIND",
    "OPEN_ONLY",
    "SERVER_CASES",
    "Address",
    "AsyncClient",
    "CallError",
    "CaseResult",
    "Client",
    "Command",
    "Fault",
    "Harness",
    "Identity",
    "NoReplyError",
    "ProtocolError",
    "Proxy",
    "RefusedError",
    "Reply",
    "Server",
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
    from socksharness._conformance.client import check_client
    from socksharness._conformance.results import CaseResult
    from socksharness._conformance.server import SERVER_CASES, check_server
    from socksharness._listeners.calls import CallError
    from socksharness._listeners.harness import Harness, harness
    from socksharness._listeners.proxy import Proxy
    from socksharness._sessions import seams
    from socksharness._sessions.faults import Fault
    from socksharness._sessions.identity import (
        BIND_ONLY,
        OPEN_AND_BIND,
        OPEN_ONLY,
        Identity,
        accounts,
    )
    from socksharness._sessions.server import Server
    from socksharness._sessions.transcript import Transcript
    from socksharness._streams.failures import RefusedError
    from socksharness._wire.socks import Address, Command, ProtocolError, Reply
else:
    # pytest imports this package in every run, for the plugin, so names load on first use.
    _MODULES = {
        "Address": "_wire.socks",
        "AsyncClient": "_clients.steps",
        "BIND_ONLY": "_sessions.identity",
        "CallError": "_listeners.calls",
        "CaseResult": "_conformance.results",
        "Client": "_clients.blocking",
        "Command": "_wire.socks",
        "Fault": "_sessions.faults",
        "Harness": "_listeners.harness",
        "Identity": "_sessions.identity",
        "NoReplyError": "_clients.steps",
        "OPEN_AND_BIND": "_sessions.identity",
        "OPEN_ONLY": "_sessions.identity",
        "ProtocolError": "_wire.socks",
        "Proxy": "_listeners.proxy",
        "RefusedError": "_streams.failures",
        "Reply": "_wire.socks",
        "SERVER_CASES": "_conformance.server",
        "Server": "_sessions.server",
        "Transcript": "_sessions.transcript",
        "accounts": "_sessions.identity",
        "check_client": "_conformance.client",
        "check_server": "_conformance.server",
        "harness": "_listeners.harness",
    }

    def __getattr__(name: str) -> object:
        if name == "seams":
            return import_module(f"{__name__}._sessions.seams")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
