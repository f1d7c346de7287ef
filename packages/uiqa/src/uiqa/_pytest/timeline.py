"""All that happened during one test, in the order of time.

While the test runs, things are only noted. They are worded and masked once it has failed.
"""

import contextlib
import time
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from playwright.sync_api import BrowserContext, Locator

from uiqa._driver import bodies
from uiqa._driver.console import UNCAUGHT, Console
from uiqa._driver.requests import Requests
from uiqa._engines.playwright_internals.background import later
from uiqa._engines.playwright_internals.locators import described
from uiqa._instance.instance import Instance
from uiqa._instance.pace import TYPING
from uiqa._instance.rows import RowWatch, Written
from uiqa._secrets import credentials
from uiqa._services import logs
from uiqa._stores.origins import EMPTY

_MOST = 2000
_LOOK_EVERY = 0.01
_TICK = 0.01
"""The time of a file may lag this far behind the clock."""
_WIDEST = 500
_REPORTED = 15


class _Entry(NamedTuple):
    time: float
    kind: str
    text: str


@dataclass
class _Action:
    time: float
    name: str
    arguments: list[Any]
    has_failed: bool = True


class _Log:
    """A log's lines have no times, so its size is noted as it grows."""

    def __init__(self, file: Path) -> None:
        self._file = file
        self._sizes = deque([(logs.size(file), 0.0)], _MOST)

    def look(self) -> None:
        with contextlib.suppress(OSError):
            if (status := self._file.stat()).st_size > self._sizes[-1][0]:
                self._sizes.append((status.st_size, min(status.st_mtime + _TICK, time.time())))

    def lines(self) -> list[tuple[float, str]]:
        self.look()
        return logs.timed_lines(self._file, list(self._sizes))[-_MOST:]


class Timeline:
    """Gathers from now until `during` closes."""

    def __init__(self, instance: Instance, rows: RowWatch, during: ExitStack) -> None:
        tabs, services = instance.tabs, instance.services
        self._instance = instance
        self._secrets = tabs.secrets
        self._began = time.time()
        self._rows = rows
        self._written: deque[Written] = deque(maxlen=_MOST)
        self._restores: list[float] = []
        self._actions: deque[_Action] = deque(maxlen=_MOST)
        self._is_acting = False
        self._requests = Requests(tabs, lambda: services.url, lambda _: None)
        self._console = Console(tabs.secrets, lambda: services.url, lambda _: None)
        self._logs = {name: _Log(services.log(name)) for name in services.urls}
        self._stop_looking: Callable[[], None] = lambda: None
        during.callback(lambda: self._stop_looking())
        tabs.watchers.append(self._watch)
        during.callback(tabs.watchers.remove, self._watch)

    def _watch(self, context: BrowserContext) -> None:
        self._requests.watch(context)
        self._console.watch(context)
        self._keep_looking(context)

    def _keep_looking(self, context: BrowserContext) -> None:
        self._stop_looking()
        self._stop_looking = later(context, partial(self._keep_looking, context), _LOOK_EVERY)
        for log in self._logs.values():
            log.look()

    def _look(self) -> None:
        for log in self._logs.values():
            log.look()
        if self._rows.was_restored:
            self._restores.append(time.time())
        for each in self._rows.take():
            self._written.append(each._replace(time=min(each.time + _TICK, time.time())))

    @contextlib.contextmanager
    def around_action(self, name: str, arguments: list[Any]) -> Iterator[None]:
        __tracebackhide__ = True
        if self._is_acting:  # It is a part of one of `App`'s actions.
            yield
            return
        self._look()
        self._actions.append(action := _Action(time.time(), name, arguments))
        self._is_acting = True
        try:
            yield
        finally:
            self._is_acting = False
        action.has_failed = False

    def write(self, file: Path) -> list[str]:
        """Return the last few entries of each kind, for the test's report."""
        entries = sorted(self._entries(), key=lambda entry: entry.time)
        left, lines, last = Counter(entry.kind for entry in entries), [], []
        for when, kind, text in entries:
            line = f"{max(when - self._began, 0):7.3f} {kind}: {text}"
            lines.append(line.replace("\n", "\n" + " " * 10))
            last += lines[-1:] * (left[kind] <= _REPORTED)
            left[kind] -= 1
        file.write_text("".join(f"{line}\n" for line in lines), "utf-8", "backslashreplace")
        more = len(lines) - len(last)
        return [f"... {more} more entries are in {file.name}", *last] if more else last

    def _entries(self) -> list[_Entry]:
        entries = [*self._of_requests()]  # This may wait, so the others are gathered after it.
        self._look()
        actions = [_Entry(each.time, "action", self._worded(each)) for each in self._actions]
        entries += [each for each in actions if EMPTY not in each.text]  # Those are uiqa's own.
        entries += [_Entry(when, "rows", "uiqa has restored the data") for when in self._restores]
        entries += [_Entry(it.time, "rows", self._rows.words([it])[0]) for it in self._written]
        for event in self._instance.events.after(0):
            entries.append(_Entry(event.time, "event", self._safe(str(event))))
        for message in self._console.messages:
            kind = message.level if message.level == UNCAUGHT else f"console {message.level}"
            entries.append(_Entry(message.time, kind, self._console.text(message)))
        for name, log in self._logs.items():
            entries += self._of_log(name, log)
        return entries

    def _of_requests(self) -> Iterator[_Entry]:
        requests = self._requests
        requests.wait([each for each in requests.all() if each.has_failed and not each.is_asset])
        for each in requests.all():
            if each.has_failed:
                text = f"{requests.line(each)}\n{requests.gist(each)}".strip()
                yield _Entry(each.began, "failed request", text)
            elif not each.is_asset:
                yield _Entry(each.began, "request", requests.line(each))

    def _of_log(self, name: str, log: _Log) -> Iterator[_Entry]:
        """A secret may have several lines, each of which is then blotted out."""
        lines = log.lines()
        text = list("\n".join(line for _, line in lines))
        for start, end, _ in self._secrets.spans("".join(text)):
            if "\n" in text[start:end]:
                text[start:end] = ("\n" if each == "\n" else "*" for each in text[start:end])
        for (when, _), line in zip(lines, "".join(text).split("\n"), strict=False):
            yield _Entry(when, name, self._safe(line))

    def _worded(self, action: _Action) -> str:
        given = action.arguments
        words = [self._word(str(each)) for each in given if isinstance(each, str | Path)]
        places = (described(each) for each in given if isinstance(each, Locator))
        where = self._secrets.mask(" to ".join(places))
        # What never reached a password field is not known to be a secret.
        names_one = credentials.is_credential(" ".join([where, *words[:-1]]))
        if action.name in TYPING - {"press"} and words and (action.has_failed or names_one):
            words[-1] = credentials.MASK
        shown = map(repr, words[:1] if action.name == "goto" else words)
        return " ".join(filter(None, [action.name, where, *shown, "(failed)" * action.has_failed]))

    def _word(self, text: str) -> str:
        """A short password is known only where it stands alone, as it does before an Enter."""
        mask = self._secrets.mask_value
        return self._safe("\n".join(map(mask, mask(text).split("\n"))))

    def _safe(self, text: str) -> str:
        text = credentials.mask(self._secrets.mask_value(text))
        return bodies.cut(bodies.printable(text), _WIDEST)
