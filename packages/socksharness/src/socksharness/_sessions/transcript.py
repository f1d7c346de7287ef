"""The record of one connection."""

import threading
from typing import Literal, NamedTuple

from socksharness._wire.identity import Identity
from socksharness._wire.socks import Address, Command, Credentials, Greeting, ProtocolError, Request

Side = Literal["client", "server", ""]
_MOST_LINES = 100
_BYTES_SHOWN = 24


class _Line(NamedTuple):
    side: Side
    data: bytes
    note: object
    is_cut: bool = False


class Transcript:
    """What a client said and what it was told. `str()` gives the annotated exchange.

    It is filled in as the connection goes on, and never shows a password or a token.
    """

    def __init__(self, number: int, lines: list[_Line], closed: threading.Event) -> None:
        self.number = number
        self.version: int | None = None
        self.methods: tuple[int, ...] = ()
        self.method: int | None = None
        self.user: str | None = None
        self.identity: Identity | None = None
        self.command: Command | None = None
        self.target: Address | None = None
        self.reply: int | None = None
        """The last reply, as a SOCKS 5 code also for SOCKS 4."""
        self.bytes_from_client = 0
        self.bytes_to_client = 0
        self.violation: ProtocolError | None = None
        self.error: BaseException | None = None
        """What a seam, a provider or a virtual host raised."""
        self._lines = lines
        self._closed = closed

    @property
    def closed(self) -> bool:
        """Whether the connection is over."""
        return self._closed.is_set()

    def wait_closed(self, timeout: float = 10) -> None:
        """Block until the connection is over, and so its counts are final."""
        if not self._closed.wait(timeout):
            raise TimeoutError(f"still open after {timeout} s:\n{self}")

    def __str__(self) -> str:
        lines = [f"connection {self.number}"]
        for side, data, note, is_cut in self._lines:
            if isinstance(note, Command):
                kind = "a name" if self.target and self.target.is_name else "an IP address"
                note = f"{note.name} {self.target} ({kind})"
            shown = data[:_BYTES_SHOWN].hex(" ") + " ..." * (len(data) > _BYTES_SHOWN)
            lines.append(f"  {side:<7}{shown + ' ***' * is_cut:<31}  {note}")
        counts = f"{self.bytes_from_client} bytes from the client, {self.bytes_to_client} to it"
        return "\n".join([*lines, f"  {counts}; {'closed' if self.closed else 'still open'}"])

    def __repr__(self) -> str:
        command = self.command.name if self.command else "no request"
        return f"<Transcript {self.number}: {command} {self.target}, reply {self.reply}>"


class Scribe:
    """Writes one connection's transcript."""

    def __init__(self, number: int) -> None:
        self._lines: list[_Line] = []
        self.closed = threading.Event()
        self.transcript = Transcript(number, self._lines, self.closed)

    def add(self, side: Side, data: bytes, note: object, *, cut: bool = False) -> None:
        if len(self._lines) < _MOST_LINES:
            self._lines.append(_Line(side, data, note, cut))

    def note(self, text: str) -> None:
        self.add("", b"", text)

    def heard(self, data: bytes, message: object, *, has_tokens: bool) -> None:
        seen = self.transcript
        if isinstance(message, Credentials):
            seen.user = message.user
            self.add("client", data[: 2 + data[1]], f"user {message.user!r}, password", cut=True)
        elif isinstance(message, Greeting):
            seen.version, seen.methods = 5, message.methods
            self.add("client", data, "greeting")
        elif isinstance(message, Request):
            seen.command, seen.target = message.command, message.target
            if is_socks4 := message.user is not None:
                seen.version, seen.user = 4, None if has_tokens else message.user
            is_secret = is_socks4 and has_tokens
            self.add("client", data[:8] if is_secret else data, seen.command, cut=is_secret)
