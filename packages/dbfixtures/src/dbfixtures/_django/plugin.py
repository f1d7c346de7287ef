"""The part of the pytest plugin that `--dbfixtures-django` turns on. It extends pytest-django."""

import os
import re
from collections.abc import Generator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from dbfixtures._django import head_start

if TYPE_CHECKING:
    from dbfixtures._django.databases import Databases

_SETTINGS = "DJANGO_SETTINGS_MODULE"
_DEFAULT_SETTINGS = re.compile(rb"""%b["']\s*[,\]]\s*=?\s*["']([\w.]+)["']""" % _SETTINGS.encode())


class DjangoPlugin:
    """It is made before pytest-django sets Django up, which it does before any conftest.py."""

    def __init__(self, config: pytest.Config) -> None:
        options = config.known_args_namespace
        if not hasattr(options, "nomigrations"):
            raise pytest.UsageError("--dbfixtures-django needs the plugin pytest-django")
        try:
            import django
        except ImportError:
            raise pytest.UsageError("--dbfixtures-django needs Django") from None
        self._databases: Databases | None = None
        self._patch = pytest.MonkeyPatch()
        config.add_cleanup(self._patch.undo)
        folders = (config.rootpath, config.invocation_params.dir)
        conftests = [f for folder in folders for f in _conftests(folder)]
        self._new_to_pytest = not (conftests or config.getini(_SETTINGS))
        if not (options.ds or os.environ.get(_SETTINGS) or config.getini(_SETTINGS)):
            self._take_settings_from_manage_py(folders, conftests)
        if "PYTEST_XDIST_WORKER" in os.environ or not getattr(options, "numprocesses", 0):
            head_start.start_servers(config.rootpath)
        set_up = django.setup

        def set_up_and_take_over(*arguments: Any, **keywords: Any) -> None:
            set_up(*arguments, **keywords)
            self._take_over()

        self._patch.setattr(django, "setup", set_up_and_take_over)

    def _take_settings_from_manage_py(
        self, folders: tuple[Path, ...], conftests: list[Path]
    ) -> None:
        if not any(re.search(rb"configure\(|_SETTINGS_", file.read_bytes()) for file in conftests):
            for file in (
                f for at in folders for p in ("manage.py", "*/manage.py") for f in at.glob(p)
            ):
                if found := _DEFAULT_SETTINGS.search(file.read_bytes()):
                    self._patch.setenv(_SETTINGS, found[1].decode())
                    self._patch.syspath_prepend(file.parent)
                    return

    def _take_over(self) -> None:
        if self._databases is not None:
            return
        from django.db import connections
        from django.test import utils

        from dbfixtures._django.takeover import take_over

        databases = self._databases = take_over()
        original = utils.setup_databases

        def setup_databases(
            verbosity: int, interactive: bool, *, aliases: Any = None, **options: Any
        ) -> Any:
            asked = connections if aliases is None else aliases
            options |= {"verbosity": verbosity, "interactive": interactive}
            return databases.set_up(original, asked, **options)

        self._patch.setattr(utils, "setup_databases", setup_databases)

    def pytest_sessionstart(self) -> None:
        from django.apps import apps

        if not apps.ready:
            raise pytest.UsageError(
                f"--dbfixtures-django found no Django settings. Name them with --ds, or with "
                f"{_SETTINGS} in the environment or in pytest's ini file."
            )
        self._take_over()  # Another plugin may have set Django up before this one was loaded.
        if self._new_to_pytest:
            _create_the_projects_runner()

    def pytest_collection_finish(self) -> None:
        """No sooner, or xdist's workers would take the changed addresses for the project's."""
        assert self._databases is not None
        self._databases.redirect_children()

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, object, object]:
        __tracebackhide__ = True
        assert self._databases is not None
        try:
            return (yield)
        except BaseException as error:
            self._databases.keep(error, pyfuncitem.nodeid)
            raise


def _conftests(folder: Path) -> list[Path]:
    return [*folder.glob("conftest.py"), *folder.glob("*/conftest.py")]


def _create_the_projects_runner() -> None:
    """Its constructor is where a project that has never used pytest adjusts settings for tests."""
    from django.conf import settings
    from django.test.runner import DiscoverRunner
    from django.test.utils import get_runner

    runner = get_runner(settings)
    if isinstance(runner, type) and issubclass(runner, DiscoverRunner):
        runner()
