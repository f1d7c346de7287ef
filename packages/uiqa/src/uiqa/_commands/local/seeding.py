"""`uiqa seed`: run the app through a script, stop it, and keep what it made."""

import os
from pathlib import Path

from msgspec.structs import replace

from uiqa._config import Config, key_of
from uiqa._driver.driver import Driver
from uiqa._errors import CheckError, UiqaError
from uiqa._instance.instance import running
from uiqa._protocol import client
from uiqa._protocol.command import Caller
from uiqa._protocol.grammar import Grammar
from uiqa._stores import seeds as stored


def build(config: Config, name: str, grammar: Grammar, *, quiet: bool) -> Path:
    hashes = stored.fingerprint(config, name)  # Before the run, so that an edit during it counts.
    lines = stored.steps(config, name)
    try:
        steps = grammar.parse_steps(lines) if lines else []
    except UiqaError as error:
        raise UiqaError(f"seeds.{name}: {error}") from None
    caller = Caller(
        config.folder, os.environ, bytes, lambda n, text: client.write(2 if quiet else n, text)
    )
    unseeded = replace(config, app=replace(config.app, seed=None))
    with running(unseeded, with_browser=True) as instance:
        driver, services = Driver(instance, unseeded), instance.services
        instance.view.open()
        if driver.run_steps(steps, caller, as_json=False):
            raise CheckError(f"a step of the seed {name!r} failed, so it was not kept")
        instance.tabs.settle(2)
        browser = instance.view.capture()
        try:
            services.check(" as the seed was being made")
        except UiqaError as death:  # It quotes the log.
            raise UiqaError(instance.tabs.secrets.mask(str(death))) from None
        if killed := instance.runner.stop(keep_page=False):
            raise UiqaError(
                f"{killed[0]} did not stop on SIGTERM and was killed, so its data may be half "
                f"written and was not kept. See {key_of(killed[0])}.grace"
            )
        return stored.keep(config, name, hashes, services.home, instance.data.servers, browser)
