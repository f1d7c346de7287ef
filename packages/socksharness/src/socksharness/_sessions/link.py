"""The server's end of one client's stream: whole messages in, and everything out through faults."""

import contextlib
from collections.abc import Sequence
from typing import NoReturn

import anyio
from anyio.abc import ByteStream

from socksharness._sessions.faults import Action, Fault, Phase
from socksharness._sessions.transcript import Scribe
from socksharness._streams.pipes import GONE, reset
from socksharness._wire.socks import Decoder, M, ProtocolError

CHUNK = 256 << 10
_LINGER = 1.0
_PACED_WRITES_A_SECOND = 20


class FaultError(Exception):
    """A fault has ended the connection."""


def _ending(faults: dict[Action, Fault]) -> Fault | None:
    endings = (faults[action] for action in ("reset", "close", "stall") if action in faults)
    return min(endings, key=lambda fault: fault.amount, default=None)


class Link:
    def __init__(self, stream: ByteStream, scribe: Scribe, faults: Sequence[Fault]) -> None:
        self.stream = stream
        self.scribe = scribe
        self.transcript = scribe.transcript
        self._faults = faults
        """The server's own list, so that a change applies at once."""
        self._unread = b""
        self._held = b""
        self._begun: set[Fault] = set()
        self._data_sent = 0
        self.is_stalled = False
        self.is_relaying = False
        self.client_has_ended = False

    def faults(self, phase: Phase) -> dict[Action, Fault]:
        """Of two with one action, the later wins."""
        number, target = self.transcript.number, self.transcript.target
        return {f.action: f for f in tuple(self._faults) if f.applies(phase, number, target)}

    async def read(self, decode: Decoder[M]) -> tuple[M, bytes]:
        try:
            while (decoded := decode(self._unread)) is None:
                self._unread += await self.stream.receive()
        except ProtocolError as error:
            self.transcript.violation = error
            # No further than the fault: what follows might be a password.
            shown = self._unread[: min(error.offset + 1, 8)]
            self.scribe.add("client", shown, f"VIOLATION: {error}")
            raise
        except GONE:
            self.scribe.note(f"the client left, {len(self._unread)} bytes into a message")
            raise
        message, length = decoded
        data, self._unread = self._unread[:length], self._unread[length:]
        return message, data

    @property
    def first_byte(self) -> int:
        """Of the message that could not be read."""
        return self._unread[0]

    async def receive(self) -> bytes:
        """Give data, beginning with any that came with the request."""
        data, self._unread = self._unread, b""
        return data or await self.stream.receive(CHUNK)

    def unread(self, data: bytes) -> None:
        self._unread = data

    def has_faults(self) -> bool:
        return bool(self._faults)

    async def wait_for_leaving(self) -> None:
        """Keep what the client sends meanwhile, up to a point."""
        with contextlib.suppress(*GONE):
            while len(self._unread) < CHUNK:
                self._unread += await self.stream.receive()
            await anyio.sleep_forever()

    async def say(self, phase: Phase, message: bytes, note: str, *, hold: bool = False) -> None:
        """With `hold`, the message waits to go out with the first data."""
        faults = self.faults(phase) if self._faults else {}
        if "raw" in faults:
            message, note = faults["raw"].data, f"raw bytes, in place of {note}"
        shown = message
        if faults and (ending := _ending(faults)) and ending.amount < len(message):
            shown = message[: int(ending.amount)]
            note = f"{len(shown)} of the {len(message)} bytes of: {note}"
        self.scribe.add("server", shown, note)
        if hold:
            self._held = message
        elif faults:
            await self._send_faultily(message, faults, 0)
        else:
            await self.stream.send(message)

    async def send(self, data: bytes) -> None:
        """Send data to the client. With none, only let a fault that is due take effect."""
        faults = self.faults("data") if self._faults else {}
        if "raw" in faults and self._begins(faults["raw"]):
            data = faults["raw"].data + data
        if faults:
            await self.flush()
            await self._send_faultily(data, faults, self._data_sent)
        elif data or self._held:
            held, self._held = self._held, b""
            self.transcript.bytes_to_client += len(data)
            await self.stream.send(held + data)
        self._data_sent += len(data)

    async def flush(self) -> None:
        held, self._held = self._held, b""
        if held:
            await self.stream.send(held)

    def _begins(self, fault: Fault) -> bool:
        if is_new := fault not in self._begun:
            self._begun.add(fault)
            self.scribe.note(f"FAULT: {fault.action}, in the {fault.phase} phase")
        return is_new

    async def _send_faultily(self, data: bytes, faults: dict[Action, Fault], sent: int) -> None:
        if data and "delay" in faults and self._begins(faults["delay"]):
            await anyio.sleep(faults["delay"].amount)
        ending = _ending(faults)
        if ending is not None and sent + len(data) >= ending.amount:
            data = data[: max(int(ending.amount) - sent, 0)]
        else:
            ending = None
        await self.paced(self.stream, data, faults, is_counted=self.is_relaying)
        if ending is not None:
            await self._end(ending)

    async def paced(
        self, stream: ByteStream, data: bytes, faults: dict[Action, Fault], *, is_counted: bool
    ) -> None:
        size, seconds_a_byte = max(len(data), 1), 0.0
        if (pace := faults.get("drip") or faults.get("bandwidth")) is not None:
            self._begins(pace)
            drips = pace.action == "drip"
            size = 1 if drips else max(int(pace.amount / _PACED_WRITES_A_SECOND), 1)
            seconds_a_byte = pace.amount if drips else 1 / pace.amount
        for start in range(0, len(data), size):
            piece = data[start : start + size]
            if pace is not None:
                await anyio.sleep(len(piece) * seconds_a_byte)
            self.transcript.bytes_to_client += len(piece) * is_counted
            await stream.send(piece)

    async def _end(self, fault: Fault) -> NoReturn:
        self._begins(fault)
        if fault.action == "reset":
            reset(self.stream)
        elif fault.action == "stall":
            self.is_stalled = True
            if not self.is_relaying:
                await self._drain()
            elif not self.client_has_ended:
                await anyio.sleep_forever()  # The relay's other half sees the client leave.
        raise FaultError

    async def _drain(self) -> None:
        with contextlib.suppress(*GONE):
            while True:
                await self.stream.receive()

    async def end_gently(self) -> None:
        """Closing with unread input resets a TCP connection, which can destroy the last reply."""
        with anyio.move_on_after(_LINGER), contextlib.suppress(*GONE):
            await self.stream.send_eof()
            await self._drain()
