"""Bytes on their way in one direction, and what the faults do to them.

While no fault applies, `send` hands its bytes straight on. Otherwise they join a queue, with the
time at which they came, and a task empties the queue. Before each write that task works out anew
how long to wait, from the faults that are in force, and any change to them wakes it. So a fault
that is cleared frees a transfer at once, and a latency delays each piece without slowing the rest.
"""

import itertools
import math
from collections import deque
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass
from typing import Protocol, TypeAlias

import anyio
from anyio.abc import TaskGroup

from socksharness._sessions.faults import Action, Fault, draw
from socksharness._streams.pipes import CHUNK, GONE, Signal

Faults: TypeAlias = dict[Action, Fault]
Deliver: TypeAlias = Callable[[bytes], Awaitable[object]]

_IN_FLIGHT = 8 << 20
"""How much a latency may hold back. Any other fault holds back one chunk."""
_PACED_WRITE_LASTS = 0.05
_COALESCES_WITHIN = 1.0


class Connection(Protocol):
    """What a flow needs of the connection that it is part of."""

    tasks: TaskGroup
    client_has_left: bool

    @property
    def number(self) -> int: ...
    def fire(self, fault: Fault) -> None: ...
    def cut(self, fault: Fault) -> None: ...
    def end_if_abandoned(self) -> None: ...


@dataclass(eq=False)
class _Piece:
    data: bytes | None
    """None is the end."""
    came: float
    number: int


def ending_of(faults: Faults) -> Fault | None:
    """Of the faults that stop a flow after some bytes, the one that comes first."""
    endings = (faults[action] for action in ("reset", "close", "stall") if action in faults)
    return min(endings, key=lambda fault: fault.amount, default=None)


class Flow:
    def __init__(
        self,
        connection: Connection,
        faults: Callable[[], Faults],
        deliver: Deliver,
        name: str,
        sent: int,
    ) -> None:
        self.sent = self._delivered = sent
        """Unlike the second, the first counts a write that is still under way."""
        self.is_stalled = False
        """Whether a stall is holding something back."""
        self._ending: Fault | None = None
        """The fault that lets no more bytes pass."""
        self.is_broken = False
        """Whether the receiver has gone. Bytes are then dropped."""
        self._connection = connection
        self._faults = faults
        self._deliver = deliver
        self._name = name
        self._queue: deque[_Piece] = deque()
        self._queued = 0
        self._numbers = itertools.count()
        self._begun: dict[Fault, float] = {}
        """When each fault that acts only once did so."""
        self._paced_until = -math.inf
        self._held: tuple[bytes, Fault] | None = None
        self._is_busy = False
        self._changed = Signal()

    async def send(self, data: bytes) -> None:
        if self._is_busy or self._faults():
            self._enqueue(data)
            while self._queued > (_IN_FLIGHT if "latency" in self._faults() else CHUNK):
                await self._changed.wait()
        else:
            self._is_busy = True
            try:
                await self._hand_on(data)
            finally:
                self._is_busy = False
            if self._queue or self._faults():
                self.stir()

    async def finish(self) -> None:
        """Wait until the sender's end, or its reset, has passed the faults too."""
        self.release()
        if self._is_busy or self._faults():
            self._enqueue(None)
            await self.drained()

    async def drained(self) -> None:
        while self._queue or self._ending:
            if self._ending and not self._queue:
                self._stall(self._ending, None)
            await self._changed.wait()

    def hold(self, message: bytes, coalesce: Fault) -> None:
        """Keep a message for the first write of data, or for a second."""

        async def release_later() -> None:
            await anyio.sleep(_COALESCES_WITHIN)
            self.release()

        self._held = message, coalesce
        self._connection.tasks.start_soon(release_later)

    def release(self, unless_in_force: Collection[Fault] = ()) -> None:
        """Send a message that is held, unless data is on its way to take it along."""
        if self._held and not self._queue and self._held[1] not in unless_in_force:
            self._enqueue(b"")

    def drop_the_rest(self) -> None:
        self.is_broken = True
        self._queue.clear()
        self._queued = 0
        self._changed.wake()

    def stir(self) -> None:
        """Act on the faults that are in force now, also if no bytes are on their way."""
        faults = self._faults()
        self._begun = {
            fault: when for fault, when in self._begun.items() if fault in faults.values()
        }
        if (raw := faults.get("raw")) and raw not in self._begun and not self.is_broken:
            self._begun[raw] = now = anyio.current_time()
            self._connection.fire(raw)
            self._queue.appendleft(_Piece(raw.data, now, next(self._numbers)))
            self._queued += len(raw.data)
        self._meet_ending(faults)
        if self._queue and not self._is_busy:
            self._is_busy = True
            self._connection.tasks.start_soon(self._drain)
        self._changed.wake()

    def _enqueue(self, data: bytes | None) -> None:
        if not self.is_broken:
            self._queue.append(_Piece(data, anyio.current_time(), next(self._numbers)))
            self._queued += len(data or b"")
        self.stir()

    def _meet_ending(self, faults: Faults) -> None:
        due = {action: fault for action, fault in faults.items() if fault.amount <= self._delivered}
        self._ending = due.get("reset") or due.get("close") or due.get("stall")
        if self._ending is None:
            self.is_stalled = False
        elif self._ending.action != "stall":
            self._connection.cut(self._ending)

    def _stall(self, fault: Fault, piece: _Piece | None) -> None:
        self._fire(fault, piece)
        self.is_stalled = True
        self._connection.end_if_abandoned()

    def _fire(self, fault: Fault, piece: _Piece | None) -> None:
        """Nobody notices a late end once the client has left, so that does not count."""
        if piece is None or piece.data is not None or not self._connection.client_has_left:
            self._connection.fire(fault)

    async def _drain(self) -> None:
        while self._queue:
            faults, piece = self._faults(), self._queue[0]
            self._meet_ending(faults)
            size, due = self._plan(piece, faults)
            if (wait := due - anyio.current_time()) > 0:
                with anyio.move_on_after(wait):
                    await self._changed.wait()
                continue
            # A limit on bandwidth catches up after a late timer. A drip must not.
            slack = 0 if "drip" in faults else _PACED_WRITE_LASTS
            self._paced_until = max(due, anyio.current_time() - slack)
            await self._hand_on_part(piece, size)
            self._meet_ending(self._faults())
            self._changed.wake()
        self._is_busy = False

    def _plan(self, piece: _Piece, faults: Faults) -> tuple[int, float]:
        """Return how much of the piece goes out next, and when."""
        fire, size, due = self._connection.fire, len(piece.data or b""), piece.came
        if partition := faults.get("partition"):
            self._fire(partition, piece)
        if self._ending:
            self._stall(self._ending, piece)
        if partition or self._ending:
            return 0, math.inf
        if latency := faults.get("latency"):
            self._fire(latency, piece)
            due += latency.amount
            if latency.jitter:
                luck = draw(latency, self._connection.number, self._name, piece.number)
                due += latency.jitter * (2 * luck - 1)
        if piece.data is not None and (delay := faults.get("delay")):
            fire(delay)
            due = max(due, self._begun.setdefault(delay, anyio.current_time()) + delay.amount)
        if ending := ending_of(faults):
            size = min(size, int(ending.amount) - self.sent)
        if size and (drip := faults.get("drip")):
            fire(drip)
            return 1, max(due, self._paced_until) + drip.amount
        if size and (limit := faults.get("bandwidth")):
            fire(limit)
            size = min(size, max(int(limit.amount * _PACED_WRITE_LASTS), 1))
            return size, max(due, self._paced_until) + size / limit.amount
        return size, due

    async def _hand_on_part(self, piece: _Piece, size: int) -> None:
        """The piece stays in the queue until it has gone, so that `drained` waits for it."""
        if (data := piece.data) is not None:
            piece.data = data[size:]
            self._queued -= size
            await self._hand_on(data[:size])
        if not piece.data and not self.is_broken:
            self._queue.remove(piece)

    async def _hand_on(self, data: bytes) -> None:
        self.sent += len(data)
        if self._held:
            (message, coalesce), self._held = self._held, None
            if data:
                self._connection.fire(coalesce)
            data = message + data
        try:
            if data and not self.is_broken:
                await self._deliver(data)
        except GONE:
            self.drop_the_rest()
        self._delivered = self.sent
