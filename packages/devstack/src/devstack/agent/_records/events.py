"""The event log.

Each owner has a stream, and a subscriber is no more than a cursor into one. So publishing never
waits for a reader, and a reader that falls behind what is kept is told, just as one is that asks
to replay from too far back. Numbers are shared by all streams, so one stream's have gaps.
"""

import asyncio
import bisect
import contextlib
import itertools
import logging
import threading
import time
from collections import defaultdict, deque
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from devstack import Identity, Layer, Stack
from devstack.agent._base.errors import unknown
from devstack.agent._base.identity import DEV, RUNTIME, Owner, owner_of
from devstack.agent._base.settings import AgentConfig
from devstack.agent._records.audit import Audit
from devstack.agent._records.stores.interface import State

__tracebackhide__ = True

log = logging.getLogger("devstack.agent")

ENDINGS = ("task.completed", "task.failed", "task.cancelled")
NAMES = frozenset(
    {
        *("session.opened", "session.closed", "control.applied", "control.rejected"),
        *("task.spawned", "task.started", "task.paused", "task.resumed", *ENDINGS),
        *("tool.invoked", "tool.completed", "tool.failed"),
        *("tool.approval_requested", "tool.approved", "tool.rejected", "tool.auth_required"),
        *("audit.admin_access", "audit.redaction_failed", "events.dropped"),
    }
)

FOR_THE_OWNER = ("pause_token", "authorization_url")
"""Fields that only the runtime fills, which look like secrets but are meant for the owner."""

_NUMBERS_A_BOOT = 10**9


@dataclass(frozen=True)
class Event:
    """Something that happened in the name of ``identity``. ``payload`` has been redacted."""

    seq: int
    name: str
    identity: Identity
    payload: Mapping[str, Any]
    time: float = field(default_factory=time.time)

    @property
    def task_id(self) -> str | None:
        return self.identity.run

    def __str__(self) -> str:
        details = (f"{key}={value!r:.300}" for key, value in self.payload.items())
        return " ".join([str(self.seq), self.name, *details])


def as_json(event: Event) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "name": event.name,
        "time": event.time,
        "identity": {**owner_of(event.identity)._asdict(), "run": event.task_id},
        "payload": event.payload,
    }


def check_name(name: str) -> None:
    if name not in NAMES:
        raise ValueError(unknown("event", name, NAMES))


class _Stream:
    def __init__(self) -> None:
        self.events: deque[Event] = deque()
        self.lost_through = 0
        self.changed = asyncio.Event()

    def wake(self) -> None:
        self.changed.set()
        self.changed.clear()


class Events:
    """`wait`, `async_wait` and `history` work from anywhere; the rest on the stack's loop."""

    def __init__(self, stack: Stack, audit: Audit, keep: int, last_seq: int) -> None:
        self._stack = stack
        self._audit = audit
        self._keep = keep
        self._booted_at = self._seq = last_seq
        self._streams: defaultdict[Owner, _Stream] = defaultdict(_Stream)
        self._kept: deque[Event] = deque()
        self._listeners: list[Callable[[Event], None]] = []
        self._closed = False
        self._loop_thread = threading.get_ident()

    def publish(self, identity: Identity, name: str, **payload: Any) -> None:
        owner = owner_of(identity)
        check_name(name)
        verbatim = {key: payload.pop(key) for key in FOR_THE_OWNER if key in payload}
        try:
            payload = {**self._audit.redact(payload), **verbatim}
        except Exception as error:
            # Even the error's message might quote the secret.
            log.error("dropped a %s event: redaction raised %s", name, type(error).__name__)
            name, payload = "audit.redaction_failed", {"event": name}
        if identity.run:
            payload["task_id"] = identity.run
        self._seq += 1
        event = Event(self._seq, name, Identity(*owner, run=identity.run), payload)
        self._store(owner, event)
        for listener in self._listeners:
            try:
                listener(event)
            except Exception:
                log.exception("a listener failed on a %s event", name)

    def _store(self, owner: Owner, event: Event) -> None:
        self._kept.append(event)
        self._streams[owner].events.append(event)
        self._streams[owner].wake()
        if len(self._kept) > self._keep:
            oldest = self._streams[owner_of(self._kept.popleft().identity)]
            oldest.lost_through = oldest.events.popleft().seq

    @contextlib.contextmanager
    def listening(self, listener: Callable[[Event], None]) -> Iterator[None]:
        """Show every identity's events to `listener`, before any subscriber sees them."""
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)

    async def subscribe(self, identity: Identity, *, after: int = 0) -> AsyncGenerator[Event, None]:
        """Yield the identity's events past a cursor, until close. With a run, only that run's."""
        stream = self._streams[owner_of(identity)]
        if after and not self._booted_at <= after <= self._seq:  # The cursor is another boot's.
            yield _loss(identity, after, self._booted_at)
            after = self._booted_at
        while True:
            position = bisect.bisect(stream.events, after, key=lambda event: event.seq)
            if after < stream.lost_through:
                loss = _loss(identity, after, stream.lost_through)
                after = loss.seq
                yield loss
            elif position < len(stream.events):
                event = stream.events[position]
                after = event.seq
                if identity.run in (None, event.task_id):
                    yield event
            elif self._closed:
                return
            else:
                await stream.changed.wait()

    def history(self, *, identity: Identity = DEV, task_id: str | None = None) -> list[Event]:
        """Return the identity's events so far, also after the stack has closed."""
        stream, run = self._streams.get(owner_of(identity)), task_id or identity.run
        return [e for e in list(stream.events if stream else ()) if run in (None, e.task_id)]

    def everything(self) -> list[Event]:
        """Return every identity's events, or raise if some are no longer kept."""
        if self._seq - self._booted_at > self._keep:
            raise LookupError(f"only the last {self._keep} events are kept; raise events.keep")
        return list(self._kept)

    def wait(
        self,
        name: str,
        *,
        identity: Identity = DEV,
        task_id: str | None = None,
        after: Event | int = 0,
        timeout: float = 10.0,
    ) -> Event:
        """Return the first event of this name, be it past or yet to come. Raise TimeoutError."""
        wish = _Wish(name, identity, task_id, after)
        if self._closed:
            return self._recall(wish)
        if threading.get_ident() == self._loop_thread:
            raise RuntimeError(
                "wait() would block the stack's loop; use `await events.async_wait()`"
            )
        return self._stack.call(self._await, wish, timeout)

    async def async_wait(
        self,
        name: str,
        *,
        identity: Identity = DEV,
        task_id: str | None = None,
        after: Event | int = 0,
        timeout: float = 10.0,
    ) -> Event:
        """Like `wait`, from async code on any loop."""
        wish = _Wish(name, identity, task_id, after)
        if self._closed:
            return self._recall(wish)
        return await self._stack.async_call(self._await, wish, timeout)

    async def _await(self, wish: "_Wish", timeout: float) -> Event:
        with contextlib.suppress(TimeoutError):
            events = self.subscribe(wish.identity, after=wish.after)
            async with asyncio.timeout(timeout), contextlib.aclosing(events):
                async for event in events:
                    if event.name == wish.name:
                        return event
                    if wish.is_dashed_by(event):
                        break
                else:
                    return self._recall(wish)
            raise AssertionError(self._report(wish, "will come, as the task has ended"))
        raise TimeoutError(self._report(wish, f"came within {timeout:g} s"))

    def _recall(self, wish: "_Wish") -> Event:
        for event in self.history(identity=wish.identity):
            if event.name == wish.name and event.seq > wish.after:
                return event
        raise AssertionError(self._report(wish, "came before the stack closed"))

    def _report(self, wish: "_Wish", outcome: str) -> str:
        owner = owner_of(wish.identity)
        lines = [f"no {wish.name} event for {'/'.join(owner)} {outcome}. The last ones were:"]
        lines += [f"  {e}" for e in self.history(identity=wish.identity)[-20:]] or ["  none"]
        others = {owner_of(e.identity) for e in list(self._kept) if e.name == wish.name} - {owner}
        if others:
            some = ", ".join("/".join(other) for other in itertools.islice(sorted(others), 3))
            lines.append(f"Other identities have one: {some}. Pass identity= to wait for theirs.")
        return "\n".join(lines)

    def _close(self) -> None:
        self._closed = True
        for stream in self._streams.values():
            stream.wake()


class _Wish:
    def __init__(self, name: str, who: Identity, task_id: str | None, after: Event | int) -> None:
        check_name(name)
        self.name = name
        self.identity = Identity(*owner_of(who), run=task_id or who.run)
        self.after = after.seq if isinstance(after, Event) else after

    def is_dashed_by(self, event: Event) -> bool:
        return bool(self.identity.run) and self.name.startswith("task.") and event.name in ENDINGS


def _loss(identity: Identity, after: int, through: int) -> Event:
    owner = Identity(*owner_of(identity))
    return Event(through, "events.dropped", owner, {"after": after, "through": through})


async def _open(
    config: AgentConfig, stack: Stack, audit: Audit, state: State
) -> AsyncIterator[Events]:
    # Numbers go on from the last boot's, so that no cursor means two things. A killed boot leaves
    # a whole block of them unused.
    last = state.get(RUNTIME, "events", "seq") or 0
    state.put(RUNTIME, "events", "seq", last + _NUMBERS_A_BOOT)
    log = Events(stack, audit, config.events.keep, last)
    yield log
    log._close()
    state.put(RUNTIME, "events", "seq", log._seq)


events = Layer("events", _open)
