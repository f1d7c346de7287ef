"""The browser's part of a state or a seed: its cookies, and what each origin has stored."""

import contextlib
import json
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any
from urllib.parse import urlsplit

from msgspec import Struct
from msgspec.structs import replace
from playwright.sync_api import Error, Frame, Page

from uiqa._engines.tabs import Tabs
from uiqa._errors import UiqaError
from uiqa._stores.origins import Origins, Place, origin_of, place_of

_SCRIPT = files(__package__).joinpath("storage.js").read_text("utf-8")
_SET_COOKIE = "({name, value, path}) => { document.cookie = `${name}=${value}; path=${path}` }"
_NOTHING: dict[str, Any] = {"localStorage": [], "sessionStorage": [], "indexedDB": [], "files": []}


class Area(Struct, frozen=True):
    """What one origin has stored. An origin is named by its service, as in "{api.url}"."""

    top: str
    origin: str
    stored: dict[str, list[Any]]


class Captured(Struct, frozen=True, omit_defaults=True):
    service: str | None = None
    address: str = ""
    """That of the page, from the service's origin on."""
    cookies: list[Any] = []
    origins: list[Area] = []
    storage: dict[str, list[Any]] | None = None
    """Format 1 has this in place of `origins`: the web storage of the page's origin alone."""
    tab: int = 1
    boot: str = ""
    others: "dict[str, Captured]" = {}
    """What each further user has, by name."""
    user: str = ""
    """The one whose tab was current."""

    def url(self, urls: Mapping[str, str]) -> str:
        return (
            origin_of(urls.get(self.service, urls["app"])) if self.service else ""
        ) + self.address

    def areas(self) -> list[Area]:
        if self.storage is None:
            return self.origins
        origin = f"{{{self.service}.url}}" if self.service else origin_of(self.address)
        return [Area(origin, origin, {"localStorage": [], "sessionStorage": [], **self.storage})]

    def completed_by(self, own: "Captured") -> "Captured":
        """A window's seed of format 1 has its IndexedDB in its home, from which `own` was read."""
        if self.storage is None:
            return self
        [area] = self.areas()
        rest = next((each.stored for each in own.origins if each.origin == area.origin), _NOTHING)
        return replace(self, storage=None, origins=[replace(area, stored=rest | area.stored)])


class Storage:
    def __init__(
        self, tabs: Tabs, origins: Origins, urls: Mapping[str, str], ignored: Sequence[str]
    ) -> None:
        """`ignored` names the databases of IndexedDB that are to be left alone."""
        self._tabs = tabs
        self._origins = origins
        self._urls = urls
        self._ignored = list(ignored)

    def capture(self, page: Page) -> Captured:
        """The tab leaves its page only if some origin cannot be reached from there."""
        url, cookies, origin = page.url, page.context.cookies(), origin_of(page.url)
        for frame in page.frames:
            self._origins.note(frame)
        places = sorted(
            place
            for place in self._origins.visited
            if place == (origin, origin) or self._name(place.origin) != place.origin
        )
        try:
            found = {place: self._read_from(page, place) for place in places}
            for place in places:
                found[place] = found[place] or self._read(self._origins.enter(page, place))
        except Error as error:
            raise UiqaError(f"cannot save the browser's storage: {_reason(error)}") from None
        areas = [
            Area(self._name(place.top), self._name(place.origin), stored)
            for place, stored in found.items()
            if stored and any(stored.values())
        ]
        service = self._service_at(origin)
        return Captured(service, url.removeprefix(origin) if service else url, cookies, areas)

    def _read_from(self, page: Page, place: Place) -> dict[str, Any] | None:
        for frame in page.frames:
            if place_of(frame) == place and (stored := self._read(frame)):
                return stored
        # `enter` will meet any error that matters.
        with contextlib.suppress(Error), self._origins.peek(page, place) as hidden:
            return self._read(hidden) if hidden else None
        return None

    def _read(self, frame: Frame) -> dict[str, Any] | None:
        text = self._run(frame, "read", None)
        return dict(json.loads(text)) if text else None

    def apply(self, captured: Captured) -> None:
        """Leave the browser with this and nothing else. The tab ends on an empty document."""
        context, visited = self._tabs.page.context, self._origins.visited
        wanted = {
            Place(top, origin): area.stored
            for area in captured.areas()
            if (top := self._origin(area.top)) and (origin := self._origin(area.origin))
            if not top.startswith("about:")
        }
        # Those to be emptied come first, since two places may be one to this browser.
        others = visited - wanted.keys() if captured.storage is None else set()
        try:
            for place, stored in [*((each, _NOTHING) for each in sorted(others)), *wanted.items()]:
                self._write(place, stored)
                context.clear_cookies()  # WebKitGTK sees cookies only from their own site.
            if not (others or wanted):
                context.clear_cookies()
            if cookies := [each for each in captured.cookies if each.get("domain")]:
                context.add_cookies(cookies)
            for each in captured.cookies:
                if each not in cookies:  # WebKit lets a file have cookies, which only it can set.
                    self._tabs.page.evaluate(_SET_COOKIE, each)
        except Error as error:
            raise UiqaError(f"cannot restore the browser's storage: {_reason(error)}") from None
        finally:
            visited.update(wanted)
        visited -= others

    def _write(self, place: Place, stored: Mapping[str, Any]) -> None:
        """A service worker may answer for the empty document. The first try removes it."""
        for anew in (False, True):
            if self._run(self._origins.enter(self._tabs.page, place, anew=anew), "write", stored):
                return
        raise Error(f"a service worker still controls {place.origin}")

    def _run(self, frame: Frame, action: str, stored: Mapping[str, Any] | None) -> Any:
        unlisted = sorted(self._origins.unlisted_databases) if frame.parent_frame else []
        outcome = frame.evaluate(_SCRIPT, [action, self._ignored, unlisted, json.dumps(stored)])
        if "error" in outcome:
            raise Error(outcome["error"])
        return outcome["value"]

    def _service_at(self, origin: str) -> str | None:
        names = reversed(list(self._urls))
        return next((name for name in names if origin_of(self._urls[name]) == origin), None)

    def _name(self, origin: str) -> str:
        """Name one of the app's origins so that it holds in the next run, which has other ports."""
        if service := self._service_at(origin):
            return f"{{{service}.url}}"
        host, _, port = origin.rpartition(":")
        for name, url in self._urls.items():  # Such as localhost for 127.0.0.1, or a subdomain.
            if port == str(urlsplit(url).port):
                return f"{host}:{{{name}.port}}"
        return origin

    def _origin(self, name: str) -> str | None:
        """None for a service that the app no longer has."""
        for service, url in self._urls.items():
            name = name.replace(f"{{{service}.url}}", origin_of(url))
            name = name.replace(f"{{{service}.port}}", str(urlsplit(url).port))
        return None if "{" in name else name


def _reason(error: Error) -> str:
    return error.message.splitlines()[0]
