"""The record of one connection."""

import threading
from typing import TYPE_CHECKING, Literal, NamedTuple

from socksharness._wire.socks import Address, Command, Credentials, Greeting, ProtocolError, Request

if TYPE_CHECKING:
    from socksharness._sessions.identity import Identity

_MOST_LINES = 100
_BYTES_SHOWN = 24


class _Line(NamedTuple):
    side: Literal["client", "server", ""]
    data: bytes
    note: object
    is_cut: bool = False


class Transcript:
    """What a client said and what it was told. `str()` gives the annotated exchange.

    It is filled in as the connection goes on, and never shows a password or a token.
    """

    def __init__(self, number: int) -> None:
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
        self._lines: list[_Line] = []
        self._closed = threading.Event()

    @property
    def closed(self) -> bool:
        return self._closed.is_set()

    def wait_closed(self, timeout: float = 10) -> None:
        """Block until the connection is over, and so its counts are final."""
        if not self._closed.wait(timeout):
            raise TimeoutError(f"still open after {timeout} s:\n{self}")

    def _add(
        self, side: Literal["client", "server", ""], data: bytes, note: object, *, cut: bool = False
    ) -> None:
        if len(self._lines) < _MOST_LINES:
            self._lines.append(_Line(side, data, note, cut))

    def _note(self, text: str) -> None:
        self._add("", b"", text)

    def _heard(self, data: bytes, message: object, *, has_tokens: bool) -> None:
        if isinstance(message, Credentials):
            self.user = message.user
            self._add("client", data[: 2 + data[1]], f"user {message.user!r}, password", cut=True)
        elif isinstance(message, Greeting):
            self.version, self.methods = 5, message.methods
            self._add("client", data, "greeting")
        elif isinstance(message, Request):
            self.command, self.target = message.command, message.target
            if is_socks4 := message.user is not None:
                self.version, self.user = 4, None if has_tokens else message.user
            is_secret = is_socks4 and has_tokens
            self._add("client", data[:8] if is_secret else data, self.command, cut=is_secret)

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
