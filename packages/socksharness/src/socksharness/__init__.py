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
    from socksharness import _seams as seams
    from socksharness._blocking import Client
    from socksharness._channels.calls import CallError
    from socksharness._client import AsyncClient, NoReplyError
    from socksharness._conformance.client import check_client
    from socksharness._conformance.results import CaseResult
    from socksharness._conformance.server import SERVER_CASES, check_server
    from socksharness._errors import RefusedError
    from socksharness._faults import Fault
    from socksharness._harness import Harness, harness
    from socksharness._identity import BIND_ONLY, OPEN_AND_BIND, OPEN_ONLY, Identity, accounts
    from socksharness._proxy import Proxy
    from socksharness._server import Server
    from socksharness._transcript import Transcript
    from socksharness._wire import Address, Command, ProtocolError, Reply
else:
    # pytest imports this package in every run, for the plugin, so names load on first use.
    _MODULES = {
        "Address": "_wire",
        "AsyncClient": "_client",
        "BIND_ONLY": "_identity",
        "CallError": "_channels.calls",
        "CaseResult": "_conformance.results",
        "Client": "_blocking",
        "Command": "_wire",
        "Fault": "_faults",
        "Harness": "_harness",
        "Identity": "_identity",
        "NoReplyError": "_client",
        "OPEN_AND_BIND": "_identity",
        "OPEN_ONLY": "_identity",
        "ProtocolError": "_wire",
        "Proxy": "_proxy",
        "RefusedError": "_errors",
        "Reply": "_wire",
        "SERVER_CASES": "_conformance.server",
        "Server": "_server",
        "Transcript": "_transcript",
        "accounts": "_identity",
        "check_client": "_conformance.client",
        "check_server": "_conformance.server",
        "harness": "_harness",
    }

    def __getattr__(name: str) -> object:
        if name == "seams":
            return import_module(f"{__name__}._seams")
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
