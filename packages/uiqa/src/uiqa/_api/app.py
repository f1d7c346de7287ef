"""`App`, and the `Events` that it has."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from playwright.sync_api import Page

from uiqa._api.state import State
from uiqa._errors import UiqaError
from uiqa._events.messages import Event
from uiqa._instance.instance import Instance
from uiqa._services import logs


class App:
    """A running app. `start` and the fixture `uiqa_app` give one."""

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.events = Events(instance)
        """What the backend has pushed to the app's pages."""
        self.state = State(instance)
        """The app's data, and what it has stored in the browser."""

    @property
    def url(self) -> str:
        """The app's address, with no slash at its end."""
        return self._instance.services.url

    @property
    def urls(self) -> Mapping[str, str]:
        """The address of each service, by name."""
        return dict(self._instance.services.urls)

    @property
    def home(self) -> Path:
        """The folder for this run's data, which the config calls `{home}`."""
        return self._instance.services.home

    @property
    def page(self) -> Page:
        """The app's page, loaded and ready. The browser starts on first use."""
        return self._instance.view.page

    def goto(self, url: str) -> None:
        """Like `page.goto`, but first lets requests end, and then waits for the page's sockets."""
        self._instance.view.goto(url)

    def reload(self) -> None:
        """Like `goto`, for the present address. It also waits for the config's `ready.page`."""
        self._instance.view.reload()

    def switch_tab(self, number: int) -> Page:
        """Make a tab the app's page, once it has opened. The first is 1."""
        __tracebackhide__ = True
        self._instance.view.open()
        return self._instance.tabs.switch(number)

    def call(self, method: str, *args: Any, timeout: float | None = None) -> Any:
        """Call a function of the page by its dotted name, and await its result."""
        __tracebackhide__ = True
        return self._instance.view.call(method, args, timeout)

    def run(
        self, command: str | Sequence[str], *, timeout: float = 60
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in the app's environment. `stdout` has both of its streams."""
        self.events.mark()
        words = command if isinstance(command, str) else list(map(str, command))
        return self._instance.services.run("the command", words, timeout)

    def log(self, service: str = "app") -> str:
        """Return what a service has printed, up to the last megabyte."""
        if service not in self.urls:
            raise UiqaError(f"no service {service!r}. There are: {', '.join(self.urls)}")
        return logs.read(self._instance.services.log(service))[0]

    def restart(self, *, fresh: bool = False) -> None:
        """Stop and start every service, on the same ports. `fresh` also renews home and cookies."""
        self._instance.restart(fresh=fresh)


class Events:
    """What the backend has pushed to the app's pages."""

    def __init__(self, instance: Instance) -> None:
        self._log = instance.events
        self._view = instance.view

    def mark(self) -> None:
        """Have `wait` ignore all that came so far. Each action on the page does this."""
        self._log.mark()

    def all(self, name: str = "*") -> list[Event]:
        """Return the events in the log, oldest first. A name may have wildcards."""
        self._view.open()
        return self._log.all(name)

    def wait(
        self, name: str, match: Any = None, *, count: int = 1, timeout: float | None = None
    ) -> Event:
        """Return the first such event, or the `count`th, since the last action began.

        `match` is a part of the payload, or a function that is given the payload.
        """
        __tracebackhide__ = True
        self._view.open()
        return self._log.wait(name, match, count, timeout)

    def emit(self, name: str, payload: Any = None, *, via: str | None = None) -> None:
        """Hand the page an event, as if from its server, once it has a channel open.

        `via` chooses among open channels, by their kind or a part of their URL. With
        `via="backend"`, the app publishes the event on its real bus, through its control endpoint.
        """
        __tracebackhide__ = True
        self._view.open()
        self._log.emit(name, payload, via)
