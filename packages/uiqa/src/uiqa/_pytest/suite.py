"""What a run's tests share: one Playwright, and an app or a stage that is lent to each in turn."""

import hashlib
import re
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pytest
from playwright.sync_api import Playwright

from uiqa._config import Config
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._errors import UiqaError

T_co = TypeVar("T_co", covariant=True)


class Lender(Protocol[T_co]):
    """What the tests with the same settings share. One of them has it at a time."""

    def __init__(
        self, config: Config, playwright: Playwright, first: pytest.Item, running: ExitStack
    ) -> None:
        """It lasts until `running` closes."""

    def lend(self, item: pytest.Item, during: ExitStack) -> T_co:
        """Give a test the fixture's value, in its starting state, until `during` closes."""

    def problems(self) -> list[str]:
        """Say why that test must fail, although its own checks have passed."""

    def keep_evidence(self, folder: Path) -> str:
        """Save what would explain that test's failure, and return what its report should say."""


class Suite:
    """Keeps one lender of each kind, and starts another when a test asks for other settings."""

    def __init__(self, playwright: Playwright | None) -> None:
        self._held = ExitStack()
        get = self._held.enter_context(RUNTIME.held(playwright))
        with RUNTIME.awake():  # Started now, it is not taken for the first test's leak.
            self._playwright = get()
        self._kept: dict[type, tuple[Config, Lender[Any], ExitStack]] = {}
        self._failures: dict[type, tuple[Config, UiqaError]] = {}

    def lender(self, kind: type[Lender[T_co]], config: Config, item: pytest.Item) -> Lender[T_co]:
        failed, error = self._failures.get(kind, (None, None))
        if error and failed == config:  # Once is enough to wait for a timeout.
            raise error
        if kind in self._kept and self._kept[kind][0] != config:
            self._kept.pop(kind)[2].close()
        if kind not in self._kept:
            try:
                with ExitStack() as starting:
                    lender = kind(config, self._playwright, item, starting)
                    self._kept[kind] = config, lender, self._held.enter_context(starting.pop_all())
            except UiqaError as refusal:
                self._failures[kind] = config, refusal
                raise
        return self._kept[kind][1]

    def close(self) -> None:
        with RUNTIME.awake():
            self._held.close()


def clear_evidence(config: Config, item: pytest.Item) -> Path:
    """Remove what an earlier run of a test kept, and return the folder for this run's."""
    name = re.sub(r"\W+", "-", item.name).strip("-")[:80]
    digest = hashlib.sha256(f"{item.path}{item.nodeid}".encode()).hexdigest()[:8]
    folder = config.folder / ".uiqa" / "failures" / f"{name}-{digest}"
    shutil.rmtree(folder, ignore_errors=True)
    return folder
