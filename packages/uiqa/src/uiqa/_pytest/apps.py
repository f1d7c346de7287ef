"""One app for many tests: lending it in its starting state, and keeping a failure's evidence."""

import contextlib
import hashlib
import json
import re
import shutil
from contextlib import ExitStack
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pytest
from playwright.sync_api import BrowserContext, Error, Playwright

from uiqa._api.start import running
from uiqa._config import reading as _config
from uiqa._engines.playwright_internals.actions import before_each_action
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._errors import UiqaError
from uiqa._files import locked, replacing, store
from uiqa._instance.instance import App
from uiqa._services import logs


def config_for(item: pytest.Item) -> _config.Config:
    """The closest marker wins, key by key."""
    changes: dict[str, Any] = {}
    for marker in reversed(list(item.iter_markers("uiqa"))):
        if marker.args:
            raise UiqaError("the marker takes only keywords, as in uiqa(command=...)")
        changes |= marker.kwargs
    file = changes.pop("config", None)
    if file is None and (option := item.config.getoption("uiqa_config")):
        file = item.config.invocation_params.dir / option
    config = _config.load(file and Path(file), item.path.parent)
    return (config if config.file else _config.Config(item.config.rootpath)).with_app(**changes)


def clear_evidence(config: _config.Config, item: pytest.Item) -> Path:
    """Remove what an earlier run of a test kept, and return the folder for this run's."""
    name = re.sub(r"\W+", "-", item.name).strip("-")[:80]
    digest = hashlib.sha256(f"{item.path}{item.nodeid}".encode()).hexdigest()[:8]
    folder = config.folder / ".uiqa" / "failures" / f"{name}-{digest}"
    shutil.rmtree(folder, ignore_errors=True)
    return folder


class Suite:
    """Keeps one app at a time, and starts another when a test asks for other settings."""

    def __init__(self, playwright: Playwright | None) -> None:
        self._held = ExitStack()
        self._playwright = self._held.enter_context(RUNTIME.started(playwright))
        self._running = self._held.enter_context(ExitStack())
        self._app: App | None = None
        self._start: dict[str, Any] = {}
        self._failure: tuple[_config.Config, UiqaError] | None = None

    def lend(self, item: pytest.Item) -> "Lease":
        config = config_for(item)
        if self._failure and self._failure[0] == config:  # Once is enough to wait for a timeout.
            raise self._failure[1]
        with ExitStack() as during:
            during.enter_context(RUNTIME.awake())
            if self._app and self._app._config == config:
                self._reset(self._app)
            else:
                self._launch(config, with_browser="uiqa_page" in getattr(item, "fixturenames", ()))
            assert self._app
            return Lease(self._app, item, during.pop_all())

    def _launch(self, config: _config.Config, *, with_browser: bool) -> None:
        self._running.close()
        self._app = None
        try:
            app = self._running.enter_context(
                running(config, self._playwright, with_browser=with_browser, private_states=True)
            )
            for file in app._data.shared_files():
                self._claim(config, file)
        except UiqaError as error:
            self._running.close()
            self._failure = config, error
            raise
        self._note_start(app)
        if app._data.is_shared:  # It outlives the run, so leave it as it was found.
            self._running.callback(self._restore, app)
        self._app = app

    def _claim(self, config: _config.Config, database: Path) -> None:
        """Two runs would each restore it in the middle of the other's tests."""
        lock = store(config.folder, "locks") / hashlib.sha256(bytes(database)).hexdigest()[:16]
        try:
            self._running.enter_context(locked(lock, wait=False))
        except BlockingIOError:
            raise UiqaError(
                f"another pytest process is using {database}, and each would undo the other's "
                "writes. Have the app keep it in {home}, or run one process, as with -n0"
            ) from None

    def _note_start(self, app: App) -> None:
        with replacing(app._services.folder / "start") as folder:
            self._start = app._data.save(folder)

    def _restore(self, app: App) -> None:
        if app._services.deaths() or not app._services.is_started:
            app.restart()
        app._data.restore(app._services.folder / "start", self._start)

    def _reset(self, app: App) -> None:
        data, wanted = app._data, app._config.state.between_tests
        # With no data to restore, whatever the app remembers is somewhere that we cannot reach.
        restores = wanted == "restore" or (wanted is None and data.exists)
        if restores and app._is_reusable and not data.newer(self._start):
            self._restore(app)
        else:
            if data.is_shared:
                self._restore(app)
            app.restart(fresh=True)
            self._note_start(app)
        app.events._clear()
        shutil.rmtree(app._services.folder / "states", ignore_errors=True)

    def close(self) -> None:
        with RUNTIME.awake():
            self._held.close()


class Lease:
    """One test's use of the app."""

    def __init__(self, app: App, item: pytest.Item, during: ExitStack) -> None:
        self.app = app
        self._during = during
        self._traced: BrowserContext | None = None
        self._log_starts = {name: _size(app._services.log(name)) for name in app.urls}
        self._evidence = clear_evidence(app._config, item)
        during.enter_context(before_each_action(app.events.mark))
        during.callback(self._leave_page)
        if not item.config.getoption("uiqa_no_trace"):
            app._tabs.watchers.append(self._trace)
            during.callback(app._tabs.watchers.remove, self._trace)

    def _trace(self, context: BrowserContext) -> None:
        context.tracing.start(screenshots=self.app._tabs.engine.traces_screenshots, snapshots=True)
        self._traced = context

    def _end_trace(self, file: Path | None) -> None:
        context, self._traced = self._traced, None
        if context:
            with contextlib.suppress(Error):
                context.tracing.stop(path=file)

    def _leave_page(self) -> None:
        if self.app._tabs.is_open:
            with contextlib.suppress(Error, UiqaError):
                # A request that is under way would otherwise write after the restoration.
                self.app._tabs.settle(0.5)
        self._end_trace(None)
        self.app._leave_page()

    def problem(self) -> str | None:
        try:
            self.app._services.check(" during the test")
        except UiqaError as error:
            return f"uiqa: {error}"
        return None

    def keep_evidence(self) -> str:
        """Return what the report should say."""
        app, folder = self.app, self._evidence
        folder.mkdir(parents=True, exist_ok=True)
        if app._tabs.is_open:
            with contextlib.suppress(Error, UiqaError):  # The page may be the thing that broke.
                app._tabs.page.screenshot(path=folder / "screenshot.png")
                app.events._catch_up()
        self._end_trace(folder / "trace.zip")
        events = app.events._after(0)
        lines = (json.dumps(asdict(event)) + "\n" for event in events)
        (folder / "events.jsonl").write_text("".join(lines))
        report = [f"event: {event}" for event in events[-10:]]
        for name, start in self._log_starts.items():
            if (log := app._services.log(name)).exists():
                shutil.copy(log, folder)
                report += [f"{name}: {line}" for line in logs.tail(log, 20, start).splitlines()]
        kept = ", ".join(sorted(file.name for file in folder.iterdir()))
        return "\n".join([*report, f"Kept {kept} in {folder}"])

    def end(self) -> None:
        self._during.close()


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0
