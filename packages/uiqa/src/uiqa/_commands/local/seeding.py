"""`uiqa seed`: run the app through a script, stop it, and keep what it made."""

import os
from pathlib import Path

from msgspec.structs import replace

from uiqa._api.start import running
from uiqa._config import reading as _config
from uiqa._driver.driver import Driver
from uiqa._errors import CheckError, UiqaError
from uiqa._instance.instance import App
from uiqa._protocol import client
from uiqa._protocol.grammar import parse_steps
from uiqa._protocol.request import Caller, Result
from uiqa._stores import seeds as stored
from uiqa._stores import storage


def seed(project: Path, config: str | None, seeds: list[str], quiet: bool) -> Result:
    settings = _config.load(Path(config).absolute() if config else None, project)
    if not (names := seeds or list(settings.seeds)):
        raise UiqaError(f"{_config.FILE_NAME} declares no [seeds.NAME]")
    built = {name: str(_build(settings, name, quiet)) for name in names}
    lines = [f"built the seed {name!r} in {folder}" for name, folder in built.items()]
    return Result("\n".join(lines), {"seeds": built})


def _build(config: _config.Config, name: str, quiet: bool) -> Path:
    hashes = stored.fingerprint(config, name)  # Before the run, so that an edit during it counts.
    lines = stored.steps(config, name)
    try:
        steps = parse_steps(lines) if lines else []
    except UiqaError as error:
        raise UiqaError(f"seeds.{name}: {error}") from None
    caller = Caller(
        config.folder, os.environ, bytes, lambda n, text: client.write(2 if quiet else n, text)
    )
    with running(replace(config, app=replace(config.app, seed=None)), with_browser=True) as app:
        driver = Driver(app)
        app.page  # noqa: B018 - opens it
        if driver.run_steps(steps, caller, as_json=False):
            raise CheckError(f"a step of the seed {name!r} failed, so it was not kept")
        app._tabs.settle(2)
        browser = storage.capture(app.page, app.urls)
        _stop_gracefully(app)
        return stored.keep(config, name, hashes, app.home, browser)


def _stop_gracefully(app: App) -> None:
    app._services.check(" as the seed was being made")
    if killed := app._stop_services(keep_page=False):
        raise UiqaError(
            f"{killed[0]} did not stop on SIGTERM and was killed, so its data may be half written "
            f"and was not kept. See {_config.key_of(killed[0])}.grace"
        )
