"""Running an app from plain Python."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import Playwright

from uiqa._api.app import App
from uiqa._config import load, with_app
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._instance.instance import running
from uiqa._instance.pace import paced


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
    settings = load(config, Path.cwd())
    with (
        RUNTIME.awake(),
        running(with_app(settings, command=words, seed=seed), playwright) as instance,
        paced(instance),
    ):
        yield App(instance)
