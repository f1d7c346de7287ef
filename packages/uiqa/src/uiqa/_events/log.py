"""The log of events, which lives here so that it outlasts any page.

Playwright's sync API hears from the browser only during one of its calls, so an event may reach
us long after it reached the page. Whether it is older than an action is therefore judged by the
page's own timestamp.
"""

import contextlib
import json
import math
import time
from collections import deque
from collections.abc import Iterator
from fnmatch import fnmatchcase
from importlib.resources import files
from itertools import islice
from typing import Any

from playwright.sync_api import BrowserContext, Error

from uiqa._config import EventSettings
from uiqa._engines.tabs import Tabs
from uiqa._errors import CheckError, UiqaError
from uiqa._events import channels
from uiqa._events.channels import Channel
from uiqa._events.messages import Event, check_name, decode, encode, matches
from uiqa._services.control import ControlClient

_MOST_CHARACTERS = 32 << 20
_SHOWN = 15


class EventLog:
    """Records from the moment that the tabs open. `all`, `wait` and `emit` need them open."""

    def __init__(
        self, settings: EventSettings, tabs: Tabs, control: ControlClient, timeout: float
    ) -> None:
        self._settings = settings
        self._tabs = tabs
        self._control = control
        self._timeout = timeout
        self._log: deque[tuple[Event, float]] = deque()
        self._is_held = False
        self.clear()
        tabs.watchers.append(self._attach)

    def clear(self) -> None:
        self._log.clear()
        self._size = 0.0
        self.count = 0
        self.mark()

    @property
    def script(self) -> str:
        own = self._settings
        recorder = files(__package__).joinpath("recorder.js").read_text("utf-8")
        settings = {"bridge": own.bridge, "ignore": own.ignore, "limit": own.limit}
        return f"(\n{recorder})({json.dumps(settings)})"

    def _attach(self, context: BrowserContext) -> None:
        user = self._tabs.user_of(context)
        context.expose_function("__uiqaRecord", lambda batch: self._record(batch, user))
        context.add_init_script(self.script)

    def _record(self, batch: str, user: str) -> None:
        entries = json.loads(batch)
        for entry in entries:
            if decoded := decode(entry["kind"], entry, self._settings.name_fields):
                self.count += 1
                where, when = (entry["kind"], entry["url"]), entry["time"] / 1000
                event = Event(*decoded, *where, when, self.count, entry["injected"], user)
                self._log.append((event, size := len(batch) / len(entries)))
                self._size += size
        while len(self._log) > self._settings.limit or self._size > _MOST_CHARACTERS:
            self._size -= self._log.popleft()[1]

    def after(self, number: int) -> list[Event]:
        newest_first = islice(reversed(self._log), max(self.count - number, 0))
        return [event for event, _ in newest_first][::-1]

    def catch_up(self) -> None:
        for page in self._tabs.pages:
            with contextlib.suppress(Error):  # It is navigating, and has sent all that it had.
                page.evaluate("globalThis.__uiqa?.flush()")
        self._tabs.pause(0)

    def mark(self) -> None:
        if not self._is_held:
            self._mark = self.count, math.floor(time.time() * 1000) / 1000

    @contextlib.contextmanager
    def one_action(self) -> Iterator[None]:
        """Mark now, and not again for each of Playwright's actions in this block."""
        self.mark()
        before, self._is_held = self._is_held, True
        try:
            yield
        finally:
            self._is_held = before

    def all(self, name: str) -> list[Event]:
        self.catch_up()
        return [event for event, _ in self._log if _is_named(event, name)]

    def wait(
        self, name: str, match: Any = None, count: int = 1, timeout: float | None = None
    ) -> Event:
        __tracebackhide__ = True
        if count < 1:
            raise UiqaError(f"count must be 1 or more, not {count}")
        timeout = self._timeout if timeout is None else timeout
        began, (first, since) = time.monotonic(), self._mark
        accepts = match if callable(match) else lambda got: match is None or matches(match, got)
        found, seen, is_late, user = 0, first, False, self._tabs.user
        while True:
            for event in self.after(seen):
                seen = event.number
                is_due = event.time >= since and event.user == user
                if is_due and _is_named(event, name) and accepts(event.payload):
                    found += 1
                    if found == count:
                        return event
            if is_late:
                wanted = name if match is None else f"{name} that matches {_shown(match)}"
                summary = f"only {found} of {count} events" if found else "no event"
                details = self._what_came(name, first, since)
                raise CheckError(f"{summary} {wanted} in {timeout:g} s. {details}")
            waited = time.monotonic() - began
            is_late = waited > timeout  # One more look follows, so even a timeout of 0 has one.
            self._tabs.pause(min(0.002 + waited / 10, 0.1))

    def _what_came(self, name: str, first: int, since: float) -> str:
        new = [event for event in self.after(first) if event.time >= since]
        lines = [
            "Since the last action began:" if new else "None came since the last action began."
        ]
        if len(new) > _SHOWN:
            lines.append(f"  ... {len(new) - _SHOWN} earlier ones")
        lines += [f"  {event}" for event in new[-_SHOWN:]]
        if self.count - first > len(self._log):
            lines.append("The oldest of them have left the log; raise events.limit.")
        is_old = (e.number <= first or e.time < since for e, _ in self._log if _is_named(e, name))
        if any(_is_named(event, name) and event.user != self._tabs.user for event in new):
            lines.append(f"{name} came to another user. Only the current tab's user counts.")
        if any(is_old):
            lines.append(f"{name} did come before that action.")
        if not (opened := list(self._channels())):
            lines.append("The page has no open WebSocket, event stream or bridge.")
        elif not new:
            lines += [f"Open: {_described(channel)}" for channel in opened]
        return "\n".join(lines)

    def _channels(self) -> Iterator[Channel]:
        for frame in (frame for page in self._tabs.page.context.pages for frame in page.frames):
            with contextlib.suppress(Error):
                for channel in frame.evaluate("globalThis.__uiqa?.channels() ?? []"):
                    yield {**json.loads(channel), "frame": frame}

    def emit(self, name: str, payload: Any, via: str | None) -> None:
        __tracebackhide__ = True
        check_name(name)
        self.mark()
        if via == "backend":
            self._control.post("emit", name=name, payload=payload)
            return
        channel = self._choose(name, via)
        message = encode(channel, name, payload, self._settings.name_fields)
        channel["frame"].evaluate(
            "call => __uiqa.deliver(...JSON.parse(call))", json.dumps([channel["id"], message])
        )

    def _choose(self, name: str, via: str | None) -> Channel:
        __tracebackhide__ = True
        deadline = time.monotonic() + self._timeout
        while not (found := list(self._channels())):
            if time.monotonic() > deadline:
                raise CheckError(
                    "the page had no open WebSocket, event stream or bridge to emit on in "
                    f"{self._timeout:g} s"
                )
            self._tabs.pause(0.01)
        known = {event.url for event, _ in self._log if event.name == name}
        likely = channels.likely(found, name, via, known)
        if not channels.are_one(likely):
            raise channels.ambiguous(map(_described, found))
        return likely[-1]


def _is_named(event: Event, name: str) -> bool:
    return event.name == name or fnmatchcase(event.name, name)


def _shown(match: Any) -> str:
    return getattr(match, "__name__", None) or json.dumps(match, ensure_ascii=False, default=repr)


def _described(channel: Channel) -> str:
    types = [each for each in channel["types"] or () if each not in ("open", "error")]
    heard = f", on which the page hears only {', '.join(types)}" if types else ""
    return f"{channel['kind']} {channel['url']}{heard}"
