"""`uiqa doctor`: try what `up` and `promote` will need, and say what to do about each fault."""

import importlib.util
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

from playwright.sync_api import Error

from uiqa._config import Config
from uiqa._engines.browser import BrowserEngine
from uiqa._engines.playwright_internals import canary
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._engines.table import services_for
from uiqa._errors import UiqaError
from uiqa._files import scratch
from uiqa._protocol.results import Result
from uiqa._services.desktop import Desktop, require
from uiqa._stores import seeds


def examine(project: Path, load: Callable[[], Config]) -> Result:
    config, findings = Config(project), []

    def check(name: str, attempt: Callable[..., str], *args: object, **options: object) -> None:
        try:
            findings.append({"check": name, "ok": True, "detail": attempt(*args, **options)})
        except (UiqaError, Error) as error:
            findings.append({"check": name, "ok": False, "detail": str(error)})

    def read_config() -> str:
        nonlocal config
        config = load()
        return str(config.file or "none here; `uiqa init` writes one")

    check("config", read_config)
    other_uses = config.components.folder, config.components.url, config.fixtures, config.bindings
    if config.app.command or (config.file and not any(other_uses)):
        check("commands", _commands, config)
    for name in filter(None, dict.fromkeys([*config.seeds, config.app.seed])):
        check(f"seed {name}", _seed, config, name)
    if config.app.window or config.app.display:
        check("display", _display, config)
    if not config.app.window:
        check("browser", _browser, config)
    check("WebKitGTK windows", _webkit_route, needed=config.app.window == "webkitgtk")
    check("pytest", _pytest)
    lines = [f"{'ok  ' if f['ok'] else 'FAIL'} {f['check']}: {f['detail']}" for f in findings]
    return Result("\n".join(lines), {"ok": all(f["ok"] for f in findings), "checks": findings})


def _commands(config: Config) -> str:
    with scratch(config.folder) as folder, closing(services_for(config, folder)) as services:
        return f"found {', '.join(dict.fromkeys(services.programs()))}"


def _seed(config: Config, name: str) -> str:
    try:
        seeds.require_fresh(config, name)
    except seeds.NeedsBuildingError as error:
        if name == config.app.seed:  # A plain `up` can do without the others.
            raise
        return str(error)
    return "up to date"


def _browser(config: Config) -> str:
    with RUNTIME.held() as playwright:
        engine = BrowserEngine(playwright, config.browser, config.folder)
        with closing(engine):
            engine.open("http://127.0.0.1", lambda _: None).aria_snapshot(mode="ai")
    return f"{engine.description}, driven by Playwright {version('playwright')}"


def _display(config: Config) -> str:
    if config.app.window:
        require("xdotool")
    with scratch(config.folder) as folder, closing(Desktop(folder, folder)) as desktop:
        desktop.start()
    return "a private display and bus can be started"


def _webkit_route(*, needed: bool) -> str:
    with RUNTIME.held() as playwright:
        try:
            return canary.check(playwright())
        except UiqaError as error:
            if needed:
                raise
            return f"unavailable, which this project does not mind. {error}"


def _pytest() -> str:
    if importlib.util.find_spec("pytest") is None:
        return "not installed. Only `promote` and the fixtures need it"
    return version("pytest")
