"""What `serve` prints, as text or as one JSON object on each line."""

import json
import sys
from typing import Any

from socksharness._listeners.forward import Forward
from socksharness._listeners.proxy import Proxy
from socksharness._listeners.upstream import SCHEMES
from socksharness._sessions.transcript import Transcript
from socksharness._wire.socks import Address


class Events:
    def __init__(self, service: Proxy | Forward, *, as_json: bool) -> None:
        self._service = service
        self._as_json = as_json
        self._shown: set[int] = set()

    def listening(self) -> None:
        service = self._service
        place = Address(service.host, service.port)
        url = service.url if isinstance(service, Proxy) else f"tcp://{place}"
        event = {"event": "listening", "url": url, "host": service.host, "port": service.port}
        if self._as_json and isinstance(service, Proxy):
            event["urls"] = {scheme: service.url_for(scheme) for scheme in SCHEMES}
            event["ca_file"] = service.ca_file
        self._print(event, url)

    def answer(self, error: str | None = None) -> None:
        event = {"event": "answer", "ok": error is None, "error": error}
        self._print(event, "ok" if error is None else f"error: {error}")

    def closed_connections(self) -> None:
        closed = {seen.number: seen for seen in self._service.transcripts if seen.closed}
        for number in sorted(closed.keys() - self._shown):
            if self._as_json:
                self._print(_describe(closed[number]))
            else:
                print(closed[number], file=sys.stderr)
        self._shown = set(closed)

    def stopped(self) -> None:
        if self._as_json:
            unfired = [repr(fault) for fault in self._service.unfired_faults]
            self._print({"event": "stopped", "unfired_faults": unfired})

    def _print(self, event: dict[str, Any], text: str = "") -> None:
        print(json.dumps(event, default=str) if self._as_json else text, flush=True)


def _describe(seen: Transcript) -> dict[str, Any]:
    requests = [
        {
            "method": r.method,
            "target": r.shown_target,
            "version": r.version,
            "headers": r.headers.shown,
            "status": r.status,
        }
        for r in seen.requests
    ]
    return {
        "event": "connection",
        "number": seen.number,
        "peer": seen.peer,
        "protocol": seen.protocol,
        "user": None if seen.protocol == "socks4" else seen.user,  # That may be a token.
        "command": seen.command and seen.command.name,
        "target": _place(seen.target),
        "reply": seen.reply,
        "requests": requests,
        "datagrams": [vars(each) | {"address": _place(each.address)} for each in seen.datagrams],
        "faults": [repr(fault) for fault in seen.faults],
        "bytes_from_client": seen.bytes_from_client,
        "bytes_to_client": seen.bytes_to_client,
        "violation": seen.violation,
        "error": seen.error,
    }


def _place(address: Address | None) -> dict[str, Any] | None:
    if address is None:
        return None
    return {"host": address.host, "port": address.port, "is_name": address.is_name}
