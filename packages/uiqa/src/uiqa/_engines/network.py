"""Making the pages' network misbehave on purpose: routes, and being offline.

Both are kept here and given to each new browser context, so they hold for every tab and user, and
for the window that a restart brings.
"""

import contextlib
import json
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote
from weakref import WeakSet

from playwright.sync_api import BrowserContext, Error, Request, Route

from uiqa._engines.interface import Engine
from uiqa._errors import UiqaError

_ORIGIN = r"[a-z][a-z0-9+.-]*://[^/]*"
_NO_BODY = (204, 205)

aborted = WeakSet[Request]()
"""What routes have aborted. Firefox reports these as it does a request that the page gave up."""


def url_pattern(pattern: str) -> re.Pattern[str]:
    """`*` is any text. A path suits any host, and a pattern with no `?` suits any query."""
    if not re.match(r"[/*]|[a-z][a-z0-9+.-]*://", pattern):
        raise UiqaError(
            f"{pattern!r} could match no request. A pattern begins with /, * or http, as in "
            "'/api/*'"
        )
    if re.fullmatch(r"\w+://[^/*]+", pattern):
        pattern += "/"
    # A browser escapes spaces and other alphabets, and leaves the rest of ASCII as it is.
    pieces = (re.sub(r"[^!-~]+", lambda it: quote(it[0]), p) for p in re.split(r"\*+", pattern))
    # A star must not reach into the query, unless the pattern has one.
    star, query = (".*", "") if "?" in pattern else ("[^?]*", r"(\?.*)?")
    start = _ORIGIN if pattern.startswith("/") else ""
    return re.compile(f"^{start}{star.join(map(re.escape, pieces))}{query}(#.*)?$")


@dataclass(eq=False)
class Rule:
    """What becomes of the requests that match a pattern."""

    pattern: str
    status: int | None = None
    body: str | None = None
    content_type: str | None = None
    delay: float | None = None
    abort: bool = False
    method: str | None = None
    times: int | None = None
    hits: int = field(default=0, init=False)

    def __post_init__(self) -> None:
        self.urls = url_pattern(self.pattern)
        self.method = self.method and self.method.upper()
        self._answers = self.status is not None or self.body is not None
        if not (self._answers or self.delay or self.abort):
            raise UiqaError("a route needs a status, a body, a delay or an abort")
        if self._answers and self.abort:
            raise UiqaError("a request that is aborted gets no status and no body")
        if self.status is not None and not (200 <= self.status < 300 or 400 <= self.status < 600):
            raise UiqaError(f"a route's status is 200 to 299 or 400 to 599, and not {self.status}")
        if self.body and self.status in _NO_BODY:
            raise UiqaError(f"an answer with the status {self.status} has no body")
        if self.content_type is not None and not re.fullmatch(
            r"[\w.+-]+/[ -~]+", self.content_type, re.A
        ):
            raise UiqaError(f"{self.content_type!r} is not a content type such as text/html")
        if self.content_type and not self._answers:
            raise UiqaError("a content type goes with a status or a body")
        if self.method is not None and not re.fullmatch(r"[A-Z-]+", self.method):
            raise UiqaError(f"{self.method!r} is not a method such as POST")
        if (self.delay or 0) < 0 or (self.times is not None and self.times < 1):
            raise UiqaError("a route's delay and its number of times must be more than 0")

    def __str__(self) -> str:
        body = self.body and (self.body if len(self.body) <= 60 else f"{self.body[:60]}…")
        outcome = [
            f"after {self.delay:g} s" if self.delay else "",
            "abort" if self.abort else str(self.status or 200) if self._answers else "the server",
            repr(body) if body else "",
            f"(at most {self.times})" if self.times else "",
        ]
        return " ".join(filter(None, [self.method, self.pattern, "->", *outcome]))

    @property
    def options(self) -> dict[str, Any]:
        """The keywords of `App.route` that give this rule."""
        names = ("method", "status", "body", "content_type", "delay", "abort", "times")
        values = {name: getattr(self, name) for name in names}
        return {name: it for name, it in values.items() if it is not None and it is not False}

    @property
    def is_spent(self) -> bool:
        return self.times is not None and self.hits >= self.times

    def handle(self, route: Route, wait: Callable[[float], None]) -> None:
        request = route.request
        is_preflight = "access-control-request-method" in request.headers
        method = request.headers.get("access-control-request-method", request.method)
        if self.is_spent or self.method not in (None, method):
            return route.fallback()
        if is_preflight:  # If this were refused, the page would never see the status.
            return route.fulfill(status=204, headers=_allowing(request.headers))
        self.hits += 1
        if self.delay:
            wait(self.delay)
        if self.abort:
            aborted.add(request)
            return route.abort()
        if not self._answers:
            return route.fallback()
        body = self.body or ""
        kind = self.content_type or _type_of(body)
        return route.fulfill(status=self.status or 200, body=body, content_type=kind)


def _allowing(asked: dict[str, str]) -> dict[str, str]:
    return {
        "access-control-allow-origin": asked.get("origin", "*"),
        "access-control-allow-methods": asked["access-control-request-method"],
        "access-control-allow-headers": asked.get("access-control-request-headers", "*"),
        "access-control-allow-credentials": "true",
        "access-control-max-age": "0",
    }


def _type_of(body: str) -> str:
    with contextlib.suppress(ValueError, RecursionError):
        json.loads(body)
        return "application/json"
    return "text/plain; charset=utf-8"


class Network:
    def __init__(self, engine: Engine, contexts: Callable[[], list[BrowserContext]]) -> None:
        self._engine = engine
        self._contexts = contexts
        self.rules: list[Rule] = []
        """Where several match, the last comes first."""
        self.is_offline = False

    def watch(self, context: BrowserContext) -> None:
        self._install(context, self.rules)
        if self.is_offline:
            context.set_offline(True)

    def add(self, rule: Rule) -> None:
        """It replaces one for the same pattern and method."""
        same = [r for r in self.rules if (r.pattern, r.method) == (rule.pattern, rule.method)]
        self._drop(same)
        for context in self._contexts():
            self._install(context, [rule])
        self.rules.append(rule)

    def remove(self, pattern: str | None) -> None:
        """None removes all."""
        found = [rule for rule in self.rules if pattern in (None, rule.pattern)]
        if not found and pattern is not None:
            known = ", ".join(dict.fromkeys(rule.pattern for rule in self.rules)) or "none"
            raise UiqaError(f"there is no route for {pattern}. Routes: {known}")
        self._drop(found)

    def set_offline(self, offline: bool) -> None:
        if offline and not self._engine.can_go_offline:
            raise UiqaError(
                f"going offline is not possible in {self._engine.description}. A route for '*' "
                "that aborts makes its requests fail"
            )
        if offline != self.is_offline:
            for context in self._contexts():
                context.set_offline(offline)
                for frame in (each for page in context.pages for each in page.frames if each.url):
                    with contextlib.suppress(Error):  # Its document has gone, and its streams too.
                        frame.evaluate("(on) => globalThis.__uiqa?.hold(on)", offline)
            self.is_offline = offline

    @contextlib.contextmanager
    def online(self) -> Iterator[None]:
        """For a load that uiqa itself needs, as after a restart."""
        was_offline = self.is_offline
        self.set_offline(False)
        try:
            yield
        finally:
            self.set_offline(was_offline)

    def clear(self) -> None:
        with contextlib.suppress(Error):  # The browser may be what broke.
            self.set_offline(False)
            self.remove(None)
        self.rules, self.is_offline = [], False

    def _install(self, context: BrowserContext, rules: list[Rule]) -> None:
        for rule in rules:
            context.route(rule.urls, _handler(rule, context))

    def _drop(self, rules: list[Rule]) -> None:
        self.rules = [rule for rule in self.rules if rule not in rules]
        for context in self._contexts():
            for urls in {rule.urls for rule in rules}:
                context.unroute(urls)
                self._install(context, [rule for rule in self.rules if rule.urls == urls])


def _handler(rule: Rule, context: BrowserContext) -> Callable[[Route], None]:
    def wait(seconds: float) -> None:
        """Playwright gives each handler a greenlet, so all else goes on while this waits."""
        deadline = time.monotonic() + seconds
        while context.pages and (left := deadline - time.monotonic()) > 0:
            page = context.pages[0]
            try:
                page.wait_for_timeout(left * 1000)
            except Error:
                if page in context.pages:  # Otherwise it has closed, and another tab will do.
                    return

    def handle(route: Route) -> None:
        with contextlib.suppress(Error):  # The page has given up the request, or has gone.
            rule.handle(route, wait)

    return handle
