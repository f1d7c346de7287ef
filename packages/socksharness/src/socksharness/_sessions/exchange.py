"""Passing one HTTP request on to its origin, and the response back.

Both travel in the link's flows of data, heads included, so a data fault meets the same bytes here
as it would in a tunnel.
"""

import anyio
import h11
from anyio.abc import ByteStream

from socksharness._sessions.link import Link, TurnedAwayError
from socksharness._sessions.relay import pass_on, relay
from socksharness._streams.loops import first_of
from socksharness._streams.pipes import CHUNK, GONE
from socksharness._wire import http as _wire
from socksharness._wire.http import HttpRequest, Url


class BadOriginError(Exception):
    """The origin has sent no valid response, and the client has had none yet."""


class Exchange:
    def __init__(
        self, link: Link, client: h11.Connection, seen: HttpRequest, stream: ByteStream
    ) -> None:
        self._link = link
        self._client = client
        self._seen = seen
        self._stream = stream
        self._origin = h11.Connection(h11.CLIENT, _wire.LARGEST_HEAD)
        self._up, self._down = link.begin_data(stream)

    async def run(self, request: h11.Request, url: Url) -> bool:
        """Return whether another request may follow."""
        head = self._origin.send(_wire.request_to_origin(request, url))
        await first_of(lambda: self._ask(head), self._answer)
        if self._client.our_state is h11.SWITCHED_PROTOCOL:
            await relay(self._link, self._stream, self._origin.trailing_data[0])
            return False
        self._up.drop_the_rest()
        if self._client.our_state is self._client.their_state is h11.DONE:
            return True
        raise TurnedAwayError

    async def _ask(self, head: bytes) -> None:
        """It returns only if the request breaks off."""
        try:
            await self._send_request(head)
            await self._link.watch_for_leaving()
        except h11.RemoteProtocolError as error:
            self._link.scribe.violated(violation := _wire.violation_of(error))
            if self._client.our_state is h11.SEND_RESPONSE:
                raise violation from None
        except GONE as end:
            self._link.note_leaving()
            await pass_on(end, self._link, self._up, self._stream)
            await anyio.sleep_forever()  # A client that has only finished sending gets an answer.

    async def _send_request(self, unsent: bytes) -> None:
        """What has come together goes on together, so a small request is one write."""
        while not isinstance(event := self._client.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Data):
                unsent += self._origin.send(event)
            else:
                await self._up.send(unsent)
                unsent = b""
                self._client.receive_data(await self._link.receive())
        self._link.unread(self._client.trailing_data[0])
        await self._up.send(unsent + self._origin.send(event))

    async def _answer(self) -> None:
        try:
            while self._client.our_state in (h11.SEND_RESPONSE, h11.SEND_BODY):
                await self._pass_back(await self._next_from_origin())
        except (h11.RemoteProtocolError, *GONE) as error:
            why = _wire.violation_of(error) if isinstance(error, h11.ProtocolError) else "a reset"
            why = f"the origin's response is missing or broken: {why}"
            if self._client.our_state is h11.SEND_RESPONSE:
                raise BadOriginError(why) from None
            self._link.scribe.note(why)
            await self._down.finish()
            # With HTTP/1.0 a clean close may pass for the end of the body.
            if isinstance(error, GONE) or self._seen.version == "1.0":
                self._link.abort()
        await self._down.drained()

    async def _next_from_origin(self) -> object:
        while (event := self._origin.next_event()) is h11.NEED_DATA:
            try:
                self._origin.receive_data(await self._stream.receive(CHUNK))
            except anyio.EndOfStream:
                if self._origin.their_state is h11.SEND_RESPONSE:
                    why = "the origin closed the connection before the end of a response's head"
                    raise BadOriginError(why) from None
                self._origin.receive_data(b"")
        return event

    async def _pass_back(self, event: object) -> None:
        is_old = self._seen.version == "1.0"  # Such a client knows no 1xx, and no trailers.
        if isinstance(event, h11.Data):
            await self._down.send(self._client.send(event))
        elif isinstance(event, h11.EndOfMessage):
            if last := self._client.send(h11.EndOfMessage() if is_old else event):
                await self._down.send(last)
            self._down.release()
        elif isinstance(event, h11.Response | h11.InformationalResponse):
            if (status := event.status_code) >= 200 or status == 101:
                self._link.transcript.reply = self._seen.status = status
                head, line = self._head(event), _wire.status_line(status)
                await self._link.say(
                    "reply", head, line, data_follows=status != 101, is_watched=True
                )
            elif not is_old:
                await self._down.send(self._head(event))

    def _head(self, event: h11.Response | h11.InformationalResponse) -> bytes:
        fields = _wire.fields_to_pass_on(event, upgrades=event.status_code == 101)
        # The rest of the request is not awaited, or its end is in doubt (RFC 9112 §6.1).
        is_last = self._client.their_state is h11.SEND_BODY or all(
            name in self._seen.headers for name in ("Content-Length", "Transfer-Encoding")
        )
        if is_last and isinstance(event, h11.Response):
            fields.append((b"Connection", b"close"))
        head = type(event)(status_code=event.status_code, reason=event.reason, headers=fields)
        return self._client.send(head)
