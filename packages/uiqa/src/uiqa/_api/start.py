"""Running an app from plain Python."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from playwright.sync_api import Playwright

from uiqa._config import reading as _config
from uiqa._engines.playwright_internals.actions import before_each_action
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._files import scratch
from uiqa._instance.instance import App


@contextmanager
def start(
    command: str | Sequence[str] | None = None,
    *,
    config: str | os.PathLike[str] | None = None,
    seed: str | None = None,
    playwright: Playwright | None = None,
) -> Iterator[App]:
    """Run the app of the nearest uiqa.toml, or of `config`, until the block ends.

    `command` and `seed` replace the settings of those names. Pass `playwright` if this thread
    is running one already.
    """
    words = command if isinstance(command, str | None) else list(map(str, command))
    settings = _config.load(Path(config) if config else None, Path.cwd())
    with (
        RUNTIME.awake(),
        running(settings.with_app(command=words, seed=seed), playwright) as app,
        before_each_action(app.events.mark),
    ):
        yield app


@contextmanager
def running(
    config: _config.Config,
    playwright: Playwright | None = None,
    *,
    with_browser: bool = False,
    private_states: bool = False,
) -> Iterator[App]:
    with ExitStack() as stack:
        folder = stack.enter_context(scratch(config.folder))
        get = stack.enter_context(RUNTIME.held(playwright))
        app = App(config, folder, get, private_states=private_states)
        stack.callback(app._close)
        app._boot(fresh=True, with_browser=with_browser)
        yield app
