"""One pytest run as the library's harness: its options, its notes, and each test's clones."""

import contextlib
import os
import socket
import sys
from collections.abc import Generator, Iterator
from typing import Any

import pytest

from dbfixtures._errors import GoldenError
from dbfixtures._run.harness import Harness, Loan, new_id

_RUN_ID = "DBFIXTURES_WORKER_OF"
_RUN_MODULE = "dbfixtures._run.runs"
"""Until this is imported there is no run, and so nothing to end."""


class PytestHarness(Harness):
    def __init__(self, config: pytest.Config) -> None:
        super().__init__(os.environ.pop(_RUN_ID, None) or new_id())
        self._config = self.pytest_config = config
        self._notes: list[str] = []
        self._loans: dict[Loan, str | None] = {}
        """The clones that exist now, each with the name of the fixture that made it."""
        self._earlier: set[Loan] = set()
        """Those that existed when this test began."""
        self._shared: list[object] = []
        """The databases of `for_app`, which a test uses without asking."""
        self._is_migration_test = False
        self._workers_that_may_have_run: set[object] = set()

    def option(self, name: str) -> Any:
        # A conftest.py may make a clone before the command line is fully parsed.
        parsed = (self._config.option, self._config.known_args_namespace)
        names = [f"dbfixtures_{name}"]
        if name == "rebuild" and self._config.pluginmanager.has_plugin("dbfixtures-django"):
            names.append("create_db")
        return next(filter(None, (getattr(p, n, None) for p in parsed for n in names)), None)

    def tell(self, note: str) -> None:
        super().tell(note)
        self._notes.append(f"dbfixtures: {note}")

    def admit(self, golden: str, *, is_current: bool) -> None:
        if self._is_migration_test and is_current:
            raise GoldenError(_refusal(golden))

    @contextlib.contextmanager
    def lending(self, loan: Loan) -> Iterator[None]:
        self._loans[loan] = None
        try:
            yield
        finally:
            del self._loans[loan]

    def share(self, database: Any) -> None:
        self._shared.append(database)
        if leaks := self._config.pluginmanager.get_plugin("dbfixtures-leaks"):
            leaks.ignore_connections_to(database)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        for note in dict.fromkeys(self._notes):
            terminalreporter.write_line(note)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        """A worker's conftest.py may make a clone before the worker has its `workerinput`."""
        gateway.remote_exec(f"import os; os.environ[{_RUN_ID!r}] = {self.run_id!r}").waitclose()

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["dbfixtures_host"] = socket.gethostname()
        self._workers_that_may_have_run.add(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """A worker that crashes says nothing, and after Ctrl-C this is not called at all."""
        output = getattr(node, "workeroutput", {})
        self._notes += output.get("dbfixtures_notes", [])
        if not output.get("dbfixtures_ran", True):
            self._workers_that_may_have_run.discard(node)

    @pytest.hookimpl(wrapper=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output.update(dbfixtures_ran=_RUN_MODULE in sys.modules, dbfixtures_notes=self._notes)
        try:
            yield
        finally:
            self._end_run()

    def _end_run(self) -> None:
        if self._workers_that_may_have_run:
            from dbfixtures._goldens.cleanup import after_workers

            after_workers()
        if runs := sys.modules.get(_RUN_MODULE):
            # A worker leaves the run's goldens for slower ones, if the controller can clean up.
            controller = getattr(self._config, "workerinput", {}).get("dbfixtures_host")
            runs.end(only=self.run_id, more_to_come=controller == socket.gethostname(), wait=False)

    def wait_for_servers(self) -> None:
        """This comes last, so that they go while pytest reports and collects its garbage."""
        if runs := sys.modules.get(_RUN_MODULE):
            runs.last_waits.close()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, object, object]:
        self._earlier = set(self._loans)
        self._is_migration_test = item.get_closest_marker("dbfixtures_migration") is not None
        try:
            return (yield)
        finally:
            self._earlier, self._is_migration_test = set(), False

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]"
    ) -> Generator[None, object, object]:
        earlier, is_migration_test = set(self._loans), self._is_migration_test
        # A wider fixture also serves unmarked tests, so each test is judged as it starts.
        self._is_migration_test &= fixturedef.scope == "function"
        try:
            return (yield)
        finally:
            self._is_migration_test = is_migration_test
            for loan in set(self._loans) - earlier:
                self._loans[loan] = self._loans[loan] or fixturedef.argname

    def _loans_of(self, item: pytest.Item) -> list[Loan]:
        """The clones that were made for this test, and those of a wider scope that it asks for."""
        asked = getattr(item, "funcargs", None) or {}
        # The request also knows what `getfixturevalue` has asked for, which is pytest-django's way.
        names = asked["request"].fixturenames if "request" in asked else asked
        return [
            loan
            for loan, fixture in self._loans.copy().items()
            if loan not in self._earlier
            or fixture in names
            or any(loan.database is value for value in (*asked.values(), *self._shared))
        ]

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        for loan in self._loans_of(item) if self._is_migration_test else ():
            if loan.is_current and loan.database not in self._shared:
                pytest.fail(_refusal(loan.golden), pytrace=False)
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        # Now, before any teardown has flushed or reset them.
        if report.failed and report.when != "teardown" and (loans := self._loans_of(item)):
            from dbfixtures._common.reports import add_section

            add_section(report, "dbfixtures", "\n".join(loan.keep(item.nodeid) for loan in loans))
        return report


def _refusal(golden: str) -> str:
    return (
        f"this is a migration test, and golden {golden!r} is current, so nothing would be "
        "migrated. Start from a golden declared with superseded=, or from an empty database."
    )
