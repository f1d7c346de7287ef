"""One end of a WebSocket relay between Playwright and a browser."""

import socket
import sys
from collections.abc import Iterator

from wsproto import ConnectionType, WSConnection, events

from uiqa._common.system import LINUX

_FRAME = 30_000  # In characters, of up to 4 bytes each.


class Peer:
    def __init__(self, connection: socket.socket, role: ConnectionType) -> None:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.socket = connection
        self._protocol = WSConnection(role)
        self._parts: list[str] = []

    def send(self, event: events.Event) -> None:
        self.socket.sendall(self._protocol.send(event))

    def send_text(self, text: str) -> None:
        """In pieces, because libsoup closes the connection at a frame of over 128 KiB."""
        starts = range(0, len(text), _FRAME)
        for start in starts:
            piece = text[start : start + _FRAME]
            self.send(events.TextMessage(piece, message_finished=start == starts[-1]))

    def receive(self) -> Iterator[events.Event]:
        """Read once, and give whole messages only."""
        if not (data := self.socket.recv(1 << 20)):
            raise ConnectionResetError
        if sys.platform == "linux" and LINUX:  # mypy goes by the first. The option does not last.
            self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        self._protocol.receive_data(data)
        for event in self._protocol.events():
            if isinstance(event, events.TextMessage):
                self._parts.append(event.data)
                if event.message_finished:
                    text, self._parts = "".join(self._parts), []
                    yield events.TextMessage(text)
            elif isinstance(event, events.Ping):
                self.send(event.response())
            elif isinstance(event, events.CloseConnection | events.RejectConnection):
                raise ConnectionResetError
            else:
                yield event
