"""What a run's tests share: one Playwright, and an app or a stage that is lent to each in turn."""

import hashlib
import re
import shutil
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Protocol, TypeVar

import pytest
from playwright.sync_api import Playwright

from uiqa._config.tables import Config
from uiqa._engines.playwright_internals.runtime import RUNTIME
from uiqa._errors import UiqaError
from uiqa._pytest.settings import config_for

T_co = TypeVar("T_co", covariant=True)


class Lease(Protocol[T_co]):
    """One test's use of what is shared."""

    @property
    def value(self) -> T_co:
        """What the fixture gives the test."""

    def problems(self) -> list[str]:
        """Why the test must fail, although its own checks have passed."""

    def keep_evidence(self) -> str:
        """After a failure, save what would explain it, and return what the report should say."""


class Lender(Protocol[T_co]):
    def __init__(
        self, config: Config, playwright: Playwright, first: pytest.Item, running: ExitStack
    ) -> None:
        """Start what the tests with these settings share. It ends when `running` closes."""

    def lend(self, item: pytest.Item, evidence: Path, during: ExitStack) -> Lease[T_co]:
        """Give it in its starting state. It is taken back when `during` closes."""


class Suite:
    """Keeps one lender of each kind, and starts another when a test asks for other settings."""

    def __init__(self, playwright: Playwright | None) -> None:
        self._held = ExitStack()
        self._playwright = self._held.enter_context(RUNTIME.started(playwright))
        self._running: dict[type, ExitStack] = defaultdict(
            lambda: self._held.enter_context(ExitStack())
        )
        self._lenders: dict[type, tuple[Config, Lender[Any]]] = {}
        self._failures: dict[type, tuple[Config, UiqaError]] = {}

    def lend(self, kind: type[Lender[T_co]], item: pytest.Item, during: ExitStack) -> Lease[T_co]:
        config = config_for(item)
        failed, error = self._failures.get(kind, (None, None))
        if error and failed == config:  # Once is enough to wait for a timeout.
            raise error
        during.enter_context(RUNTIME.awake())
        if kind not in self._lenders or self._lenders[kind][0] != config:
            self._start(kind, config, item)
        return self._lenders[kind][1].lend(item, _clear_evidence(config, item), during)

    def _start(self, kind: type[Lender[Any]], config: Config, item: pytest.Item) -> None:
        self._lenders.pop(kind, None)
        (running := self._running[kind]).close()
        try:
            self._lenders[kind] = config, kind(config, self._playwright, item, running)
        except UiqaError as error:
            running.close()
            self._failures[kind] = config, error
            raise

    def close(self) -> None:
        with RUNTIME.awake():
            self._held.close()


def _clear_evidence(config: Config, item: pytest.Item) -> Path:
    """Remove what an earlier run of a test kept, and return the folder for this run's."""
    name = re.sub(r"\W+", "-", item.name).strip("-")[:80]
    digest = hashlib.sha256(f"{item.path}{item.nodeid}".encode()).hexdigest()[:8]
    folder = config.folder / ".uiqa" / "failures" / f"{name}-{digest}"
    shutil.rmtree(folder, ignore_errors=True)
    return folder
