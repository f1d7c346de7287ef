"""The latest of what the app's pages have logged, and the errors that they did not catch."""

import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from playwright.sync_api import BrowserContext, ConsoleMessage, WebError

from uiqa._driver import bodies
from uiqa._secrets import credentials
from uiqa._secrets.secrets import Secrets

MOST = 1000
UNCAUGHT = "page error"
_LONGEST = 2000


class Message(NamedTuple):
    time: float
    level: str
    text: str


class Console:
    """It hears of the contexts that are given to `watch`."""

    def __init__(
        self, secrets: Secrets, base: Callable[[], str], on_error: Callable[[Message], None]
    ) -> None:
        """`base` gives the app's address, which is left out of each address that has it."""
        self._secrets = secrets
        self._base = base
        self._on_error = on_error
        self.messages: deque[Message] = deque(maxlen=MOST)

    def watch(self, context: BrowserContext) -> None:
        context.on("console", self._on_message)
        context.on("weberror", self._on_uncaught)

    def _on_message(self, message: ConsoleMessage) -> None:
        # A request that failed is told of with its address. What is verbose is Chromium's advice.
        if str(message.type) != "verbose" and not message.text.startswith(
            "Failed to load resource"
        ):
            self._add(message.timestamp / 1000, message.type, message.text)

    def _on_uncaught(self, event: WebError) -> None:
        self._add(time.time(), UNCAUGHT, event.error.stack or event.error.message)

    def _add(self, when: float, level: str, text: str) -> None:
        self.messages.append(message := Message(when, level, bodies.cut(text, 2 * _LONGEST)))
        if level in ("error", UNCAUGHT):
            self._on_error(message)

    def text(self, message: Message) -> str:
        """It is masked only now, since more secrets may have become known."""
        text = credentials.mask(self._secrets.mask_value(message.text))
        return bodies.cut(bodies.printable(text.replace(f"{self._base()}/", "/")), _LONGEST)
