"""The pytest plugin that each call of `for_app` registers. It resets the app's database.

It resets after each test, so that the next wider fixture finds neither the test's rows nor its
locks. It also resets before a test, but only if an import or a wider fixture may have written.
"""

import itertools
import re
import sys
import types
from collections.abc import Callable, Generator, Iterator
from typing import Any

import pytest

from dbfixtures._app.fence.owner import Fence
from dbfixtures._common.reports import add_section
from dbfixtures._engines.database import Database
from dbfixtures._goldens.usage.project import site_of

_WIDTH = {"function": 0, "class": 1, "module": 2, "package": 3, "session": 4}

_numbers = itertools.count(1)


class AppPlugin:
    def __init__(
        self,
        database: Database,
        scope: Any,
        fence: Fence,
        check_variables: Callable[..., None],
        restore_variables: Callable[[], None],
    ) -> None:
        self._database = database
        self._scope = scope
        self._fence = fence
        self._check_variables = check_variables
        self._restore_variables = restore_variables
        self._name = f"_dbfixtures_app_{next(_numbers)}"
        self._may_be_written = True
        self._wider: dict[str, str] = {}
        """The titles of the project's fixtures that have run, and whose writes a reset undoes."""

    def register(self, config: pytest.Config) -> Any:
        """Return the fixture that gives the database. The resets do not depend on that one."""

        def checked() -> None:
            self._check_variables(at_the_start=True)

        def resetting() -> Iterator[None]:
            if self._may_be_written:
                self._reset()
            yield
            if self._scope != "session":
                self._reset()

        def database() -> Database:
            """The app's database, which keeps its address for the whole run."""
            return self._database

        name = self._name
        holder = types.ModuleType(name)
        # pytest sets up a plugin's autouse fixtures before the project's, in the order of names.
        vars(holder)[f"{name}_check"] = pytest.fixture(
            checked, name=f"{name}_check", scope="session", autouse=True
        )
        vars(holder)[f"{name}_reset"] = pytest.fixture(
            resetting, name=f"{name}_reset", scope=self._scope, autouse=True
        )
        config.pluginmanager.register(holder)
        config.pluginmanager.register(self)
        return pytest.fixture(database, scope="session", autouse=True)

    def _reset(self) -> None:
        self._may_be_written = True  # If this fails, the next test tries again.
        self._database.reset()
        self._may_be_written = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """A test that was collected before a sub-folder's conftest.py has none of our fixtures."""
        if f"{self._name}_reset" not in getattr(item, "fixturenames", ()):
            if self._may_be_written and self._scope == "function":
                self._reset()
            self._may_be_written = True

    def pytest_fixture_post_finalizer(self, fixturedef: "pytest.FixtureDef[Any]") -> None:
        if _WIDTH[fixturedef.scope] > _WIDTH[self._scope]:
            self._may_be_written = True

    @pytest.hookimpl(tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
    ) -> None:
        if _WIDTH[fixturedef.scope] > _WIDTH[self._scope]:
            self._may_be_written = True
            if title := _title_of(fixturedef, request):
                self._wider[fixturedef.argname] = title

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_call(self) -> None:
        """The fence cannot stop a child in another language from following a changed variable."""
        self._check_variables(at_the_start=False)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        """The workers are about to start. Each makes its own clone, and must not inherit ours."""
        self._restore_variables()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if report.passed and report.when == "call":
            self._fence.take_refusals()  # They explain no failure.
        elif report.failed:
            shown = report.longreprtext
            notes = [
                each for each in self._fence.take_refusals() if each.split("\n")[0] not in shown
            ]
            used = getattr(item, "fixturenames", ())
            if wider := [self._wider[name] for name in used if name in self._wider]:
                unit = "test" if self._scope == "function" else self._scope
                notes.append(
                    f"for_app resets the database for each {unit}, which undoes whatever these "
                    f"wider fixtures have written: {', '.join(wider)}. If the test needs their "
                    'rows, write those in migrate=, or pass a wider scope, as in scope="session".'
                )
            if notes:
                add_section(report, "dbfixtures.for_app", "\n".join(notes))
        return report


def _title_of(fixture: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest) -> str | None:
    """Name a fixture as its project knows it. One of a library has no title."""
    if fixture.argname.startswith("_unittest_"):
        set_up = getattr(request.cls, "setUpClass", None)
        return None if getattr(set_up, "__module__", "") == "unittest.case" else "setUpClass"
    if xunit := re.match(r"_xunit_(setup_[a-z]+)", fixture.argname):
        return xunit[1]
    module = str(getattr(fixture.func, "__module__", ""))
    file = getattr(sys.modules.get(module), "__file__", None) or ""
    return None if module == __name__ or site_of(file) else fixture.argname
