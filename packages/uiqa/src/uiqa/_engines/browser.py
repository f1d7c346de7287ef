"""A browser of our own: finding one, launching it, and a new context for each use."""

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playwright.sync_api import Browser, BrowserContext, Error, Page, Playwright

from uiqa._config import BrowserSettings
from uiqa._engines import emulation
from uiqa._engines.interface import Engine, Prepare
from uiqa._engines.playwright_internals import wording
from uiqa._engines.playwright_internals.launching import (
    equip_stock_firefox,
    headless_switches,
    stock_firefox,
)
from uiqa._errors import UiqaError

_QUIET_CHROMIUM = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-sync",
    "--no-first-run",
]
_LOOPBACK_CHROMIUM = [
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE ::1, "
    "EXCLUDE localhost, EXCLUDE *.localhost",
]
_QUIET_FIREFOX: dict[str, str | float | bool] = {
    "app.normandy.enabled": False,
    "browser.cache.disk.enable": False,  # It has no way to clear them while it runs.
    "browser.cache.memory.enable": False,
    "browser.region.network.url": "",
    "browser.safebrowsing.malware.enabled": False,
    "browser.safebrowsing.phishing.enabled": False,
    # Playwright never learns that a page has come back from the back-forward cache.
    "browser.sessionhistory.max_total_viewers": 0,
    "datareporting.policy.dataSubmissionEnabled": False,
    "dom.push.connection.enabled": False,
    "extensions.update.enabled": False,
    "media.gmp-manager.updateEnabled": False,
    "network.captive-portal-service.enabled": False,
    "network.connectivity-service.enabled": False,
    "privacy.reduceTimerPrecision": False,  # Events are told from older ones by their time.
}
_LOOPBACK_FIREFOX = {"network.dns.disabled": True, "network.proxy.type": 0}


@dataclass(frozen=True)
class Choice:
    engine: str
    executable: str | None = None
    """None for the one that Playwright installed."""

    @property
    def is_stock_firefox(self) -> bool:
        return self.engine == "firefox" and self.executable is not None

    def __str__(self) -> str:
        if self.executable:
            return f"{self.engine} at {self.executable}"
        return f"Playwright's {self.engine}"


def _chromium_options(settings: BrowserSettings) -> dict[str, Any]:
    loopback = _LOOPBACK_CHROMIUM if settings.loopback_only else []
    # With no screen there is seldom a GPU, and emulating one slows every frame.
    drawing = ["--disable-gpu-compositing", *headless_switches()] if settings.headless else []
    return {"args": [*_QUIET_CHROMIUM, *loopback, *drawing, *settings.args]}


def _firefox_options(settings: BrowserSettings) -> dict[str, Any]:
    prefs = _QUIET_FIREFOX | (_LOOPBACK_FIREFOX if settings.loopback_only else {})
    if settings.color_scheme:  # A stock Firefox cannot be told this for each context.
        prefs["layout.css.prefers-color-scheme.content-override"] = int(
            settings.color_scheme == "light"
        )
    return {"firefox_user_prefs": prefs}


def _webkit_options(settings: BrowserSettings) -> dict[str, Any]:
    if settings.loopback_only:
        raise UiqaError("browser.loopback_only works with Chromium and Firefox only")
    return {}


@dataclass(frozen=True)
class _Kind:
    programs: list[str]
    """The names under which a system may have it."""
    options: Callable[[BrowserSettings], dict[str, Any]]
    forget_cache: Callable[[Page], object] = lambda _: None
    stock: Callable[[str, Mapping[str, str]], dict[str, Any]] = lambda path, _: {
        "executable_path": path
    }
    """The options that launch a given program, and not Playwright's build, in an environment."""


_KINDS = {
    "chromium": _Kind(
        ["chromium", "chromium-browser", "google-chrome", "google-chrome-stable"],
        _chromium_options,
        lambda page: network(page, "clearBrowserCache"),
    ),
    "firefox": _Kind(["firefox", "firefox-esr"], _firefox_options, stock=stock_firefox),
    "webkit": _Kind([], _webkit_options),
}


def choose(playwright: Playwright, settings: BrowserSettings, project: Path) -> Choice:
    """UIQA_BROWSER comes first, then the config, Playwright's own, and the system's."""
    engine: str | None = settings.engine
    executable, key = settings.executable, "browser.executable"
    if asked := os.environ.get("UIQA_BROWSER"):
        engine, executable = (asked, None) if asked in _KINDS else (None, asked)
        key = "UIQA_BROWSER"
    if executable:
        path = shutil.which(
            project / Path(executable).expanduser() if "/" in executable else executable
        )
        if path is None:
            raise UiqaError(f"{key}: there is no program {executable!r}")
        is_firefox = "firefox" in Path(path).name.lower()
        return Choice(engine or ("firefox" if is_firefox else "chromium"), str(path))
    for each in [engine] if engine else _KINDS:
        if Path(playwright[each].executable_path).exists():
            return Choice(each)
        if path := next(filter(None, map(shutil.which, _KINDS[each].programs)), None):
            return Choice(each, path)
    system = "" if engine == "webkit" else f", or install your system's {engine or 'Chromium'}"
    raise UiqaError(
        f"found no {engine or 'browser'}. Run `playwright install {engine or 'chromium'}`{system}"
    )


def network(page: Page, method: str, **parameters: Any) -> Any:
    """Send a command of Chromium's `Network` domain through the page's own session."""
    session = page.context.new_cdp_session(page)
    try:
        return session.send(f"Network.{method}", parameters)
    finally:
        session.detach()


def _failure(what: str, error: Error) -> UiqaError:
    return UiqaError(f"{what}: {wording.of_launch(error)}")


@dataclass
class BrowserEngine(Engine):
    _playwright: Callable[[], Playwright]
    _settings: BrowserSettings
    _project: Path
    _env: Mapping[str, str] = field(default_factory=dict)
    _browser: Browser | None = None
    _contexts: list[BrowserContext] = field(default_factory=list)
    _emulated: dict[str, Any] = field(default_factory=dict)
    _choice: Choice = Choice("chromium")
    description: str = ""

    def warm_up(self) -> Browser:
        if self._browser is None or not self._browser.is_connected():
            choice = self._choice = choose(self._playwright(), self._settings, self._project)
            kind, env = _KINDS[choice.engine], {**os.environ, **self._env}
            devices = self._playwright().devices if self._settings.device is not None else {}
            self._emulated = emulation.context_options(self._settings, choice.engine, devices)
            if choice.is_stock_firefox:
                del self._emulated["color_scheme"]
            options: dict[str, Any] = {
                "headless": self._settings.headless,
                "args": self._settings.args,
                "env": env,
                "handle_sigint": False,  # After Ctrl-C, the app's owner closes things in order.
                **kind.options(self._settings),
                **(kind.stock(choice.executable, env) if choice.executable else {}),
            }
            try:
                self._browser = self._playwright()[choice.engine].launch(**options)
            except Error as error:
                raise _failure(f"cannot launch {choice}", error) from None
            self.description = f"{choice}, version {self._browser.version}"
        return self._browser

    def open(self, base_url: str, prepare: Prepare) -> Page:
        """Give a blank page that shares nothing with the last one."""
        browser = self.warm_up()
        try:
            context = browser.new_context(
                base_url=base_url,
                ignore_https_errors=base_url.startswith("https:") or None,
                **self._emulated,
            )
            self._contexts.append(context)
            emulation.grant_permissions(context, self._settings, base_url, str(self._choice))
            if self._choice.is_stock_firefox:
                equip_stock_firefox(context)
            prepare(context)
            return context.new_page()
        except Error as error:
            raise _failure(f"cannot open a page in {self.description}", error) from None

    def forget_cache(self, page: Page) -> None:
        _KINDS[self._choice.engine].forget_cache(page)

    def release(self) -> None:
        while self._contexts:
            context = self._contexts.pop()
            with contextlib.suppress(Exception):  # A dead driver's error is not an `Error`.
                context.close()

    def close(self) -> None:
        self.release()
        if self._browser is not None:
            with contextlib.suppress(Exception):
                self._browser.close()
