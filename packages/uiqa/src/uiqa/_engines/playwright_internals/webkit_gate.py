"""What stands between Playwright and a WebKitGTK inspector, for one connection.

Playwright has an undocumented way into a stock WebKit, made for ios-webkit-debug-proxy: it asks
`/json` for each page's WebSocket. WebKitGTK speaks the same protocol but has no such list, so the
gate answers that, and relays the WebSocket.

The relay is there for speed. Inside the app, messages cross TCP sockets that have Nagle's algorithm
on, so an answer waits 40 ms for the delayed acknowledgement of the message before it. Any message
from us carries that acknowledgement. So after real traffic the gate sends a few idle requests, at
growing intervals, and drops their answers.
"""

import contextlib
import json
import select
import socket
import threading

from playwright.sync_api import Browser, Playwright
from wsproto import ConnectionType, events
from wsproto.utilities import ProtocolError

from uiqa._engines.playwright_internals.peer import Peer

_NUDGE_ID = 2**31 - 1
_NUDGE = json.dumps({"id": _NUDGE_ID, "method": "Uiqa.nudge"})
_NUDGE_GAPS = (0.001, 0.001, 0.002, 0.002, 0.004, 0.004, 0.008, 0.008, 0.016)


class Gate:
    def __init__(self, inspector_port: int, page: str) -> None:
        self._inspector_port = inspector_port
        self._page = page
        self._listener = socket.create_server(("127.0.0.1", 0))
        address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        self._url = f"http://{address}"
        self._listing = json.dumps([{"webSocketDebuggerUrl": f"ws://{address}{page}"}]).encode()
        self._closing, self._close = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="uiqa gate", daemon=True)
        self._thread.start()

    def connect(self, playwright: Playwright, timeout: float | None = None) -> Browser:
        return playwright.webkit.connect_over_cdp(self._url, timeout=timeout)

    def close(self) -> None:
        self._close.close()
        self._thread.join()

    def _readable(self, *sockets: socket.socket, seconds: float | None = None) -> list[int]:
        poll = select.poll()
        for each in (self._closing, *sockets):
            poll.register(each, select.POLLIN)
        ready = [fd for fd, _ in poll.poll(seconds and seconds * 1000)]
        if self._closing.fileno() in ready:
            raise ConnectionAbortedError
        return ready

    def _serve(self) -> None:
        with self._listener, self._closing, contextlib.suppress(OSError, ProtocolError):
            while self._readable(self._listener):
                with self._listener.accept()[0] as client:
                    self._readable(client)
                    if not client.recv(9, socket.MSG_PEEK).startswith(b"GET /json"):
                        return self._relay(Peer(client, ConnectionType.SERVER))
                    client.recv(1 << 16)
                    head = b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: %d\r\n\r\n"
                    client.sendall(head % len(self._listing) + self._listing)

    def _relay(self, playwright: Peer) -> None:
        with socket.create_connection(("127.0.0.1", self._inspector_port)) as connection:
            inspector = Peer(connection, ConnectionType.CLIENT)
            other = {playwright: inspector, inspector: playwright}
            gaps: list[float] = []
            while True:
                ready = self._readable(
                    playwright.socket, connection, seconds=min(gaps, default=None)
                )
                if not ready:
                    del gaps[0]
                    inspector.send_text(_NUDGE)
                for peer in (each for each in other if each.socket.fileno() in ready):
                    for event in peer.receive():
                        if isinstance(event, events.Request):
                            inspector.send(events.Request("127.0.0.1", self._page))
                        elif isinstance(event, events.AcceptConnection):
                            playwright.send(events.AcceptConnection())
                        elif isinstance(event, events.TextMessage) and not _is_idle(event.data):
                            other[peer].send_text(event.data)
                            gaps = list(_NUDGE_GAPS)


def _is_idle(message: str) -> bool:
    return len(message) < 500 and f'"id":{_NUDGE_ID}' in message
