"""The pytest plugin. It loads in every run, so it imports the rest only once a test has."""

import contextlib
import os
import socket
import sys
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from dbfixtures._run.session import REUSE_MODES, session

if TYPE_CHECKING:
    from dbfixtures._engines.database import Database

_RUN_ID = "DBFIXTURES_WORKER_OF"
_SWITCHES = {
    "leaks": "fail a test, a fixture or a run that leaves a thread, task, process, file or socket",
    "django": "give each of Django's database aliases a clone of a cached golden",
    "hermetic": "run with an empty home and XDG folders, from before conftest.py is imported",
}
_EARLIER = pytest.StashKey["list[Database]"]()
_WATCH = pytest.StashKey[contextlib.ExitStack]()
_MAY_HAVE_RUN: "pytest.StashKey[set[object]]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("dbfixtures")
    group.addoption(
        "--dbfixtures-rebuild", action="store_true", help="build every golden again, once"
    )
    group.addoption(
        "--dbfixtures-reuse",
        choices=REUSE_MODES,
        help="restore PostgreSQL clones (on), make new ones (off), or check each restore (verify)",
    )
    for name, purpose in _SWITCHES.items():
        group.addoption(f"--dbfixtures-{name}", action="store_true", help=purpose)
        parser.addini(f"dbfixtures_{name}", purpose, type="bool", default=False)
    parser.addini("dbfixtures_ignore_leaks", "rules such as: thread name=cache-*", type="linelist")
    parser.addini("dbfixtures_leaks_wait", "seconds that a leak gets to end", default="0.5")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """Before any conftest.py, which may make a clone as it is imported."""
    outer = dict(vars(session))  # pytest can run inside pytest.
    early_config.add_cleanup(lambda: vars(session).update(outer))
    early_config.add_cleanup(_wait_for_servers)
    session.rebuild_flag = early_config.known_args_namespace.dbfixtures_rebuild
    session.reuse_flag = early_config.known_args_namespace.dbfixtures_reuse
    session.run_id = os.environ.pop(_RUN_ID, None) or os.urandom(8).hex()[:15]
    session.notes = []
    if _is_on(early_config, "django") or _declares_goldens(early_config):
        from dbfixtures._goldens.usage.imports import watched

        watch = early_config.stash[_WATCH] = contextlib.ExitStack()
        watch.enter_context(watched())
        early_config.add_cleanup(watch.close)
    if _is_on(early_config, "hermetic"):
        from dbfixtures._hermetic import hermetic_env

        held = contextlib.ExitStack()
        held.enter_context(hermetic_env())
        early_config.add_cleanup(held.close)
    if _is_on(early_config, "django"):
        from dbfixtures._django.plugin import DjangoPlugin

        early_config.pluginmanager.register(DjangoPlugin(early_config), "dbfixtures-django")
    if _is_on(early_config, "leaks"):
        from dbfixtures._leaks.plugin import LeakCheck

        early_config.pluginmanager.register(LeakCheck(early_config), "dbfixtures-leaks")


def _declares_goldens(config: pytest.Config) -> bool:
    """Only then are imports watched, so that other projects run with no hook of ours."""
    for folder in {config.rootpath, config.invocation_params.dir}:
        for pattern in ("conftest.py", "*/conftest.py", "*/*/conftest.py"):
            for file in folder.glob(pattern):
                with contextlib.suppress(OSError):
                    if b"dbfixtures" in (text := file.read_bytes()) and b"_golden" in text:
                        return True
    return False


def pytest_collection_finish(session: pytest.Session) -> None:
    if _WATCH in session.config.stash:
        session.config.stash[_WATCH].close()


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    for note in dict.fromkeys(session.notes):
        terminalreporter.write_line(note)


def _is_on(config: pytest.Config, switch: str) -> bool:
    name = f"dbfixtures_{switch}"
    return bool(getattr(config.known_args_namespace, name) or config.getini(name))


@pytest.fixture
def hermetic_home(monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """An empty home for this test, with the tools' caches left where they are."""
    from dbfixtures._hermetic import new_home

    with new_home() as variables:
        # Through monkeypatch, so that the test's own changes to these are undone in order.
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        yield Path(variables["HOME"])


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "dbfixtures_migration: a migration test, which may not use a current golden."
    )
    config.addinivalue_line(
        "markers", "dbfixtures_ignore_leaks(*rules): ignore these leaks, or with no rules all."
    )
    session.rebuild_flag = config.getoption("dbfixtures_rebuild")
    session.reuse_flag = config.getoption("dbfixtures_reuse")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_newgateway(gateway: Any) -> None:
    """A worker's conftest.py may make a clone before the worker has its `workerinput`."""
    gateway.remote_exec(f"import os; os.environ[{_RUN_ID!r}] = {session.run_id!r}").waitclose()


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    node.workerinput["dbfixtures_host"] = socket.gethostname()
    node.config.stash.setdefault(_MAY_HAVE_RUN, set()).add(node)


@pytest.hookimpl(optionalhook=True)
def pytest_testnodedown(node: Any) -> None:
    """A worker that crashes says nothing, and after Ctrl-C this is not called at all."""
    output = getattr(node, "workeroutput", {})
    session.notes += output.get("dbfixtures_notes", [])
    if not output.get("dbfixtures_ran", True):
        node.config.stash[_MAY_HAVE_RUN].discard(node)


@pytest.hookimpl(wrapper=True)
def pytest_sessionfinish(session: pytest.Session) -> Generator[None, None, None]:
    if hasattr(session.config, "workeroutput"):
        session.config.workeroutput["dbfixtures_ran"] = "dbfixtures._run.run" in sys.modules
        session.config.workeroutput["dbfixtures_notes"] = _notes()
    try:
        yield
    finally:
        _end_run(session.config)


def _notes() -> list[str]:
    return session.notes


def _end_run(config: pytest.Config) -> None:
    if config.stash.get(_MAY_HAVE_RUN, None):
        from dbfixtures._goldens.cleanup import after_workers

        after_workers()
    if "dbfixtures._run.run" in sys.modules:
        from dbfixtures._run import run as _run

        # A worker leaves the run's goldens for slower ones, if the controller can clean up.
        controller = getattr(config, "workerinput", {}).get("dbfixtures_host")
        _run.end(only=session.run_id, more_to_come=controller == socket.gethostname(), wait=False)


def _wait_for_servers() -> None:
    """This comes last, so that they are removed while pytest reports and collects its garbage."""
    if (run := sys.modules.get("dbfixtures._run.run")) is not None:
        run.finish()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    item.stash[_EARLIER] = list(session.databases)
    session.migration_test = item.get_closest_marker("dbfixtures_migration") is not None
    try:
        return (yield)
    finally:
        session.migration_test = False
        del item.stash[_EARLIER]


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(fixturedef: "pytest.FixtureDef[Any]") -> Generator[None, object, object]:
    earlier, migration_test = list(session.databases), session.migration_test
    # A fixture of a wider scope also serves unmarked tests, so each test is judged as it starts.
    session.migration_test &= fixturedef.scope == "function"
    try:
        return (yield)
    finally:
        session.migration_test = migration_test
        for database in session.databases:
            if database not in earlier and database._fixture is None:
                database._fixture = fixturedef.argname


def _databases_of(item: pytest.Item) -> "list[Database]":
    """The clones that were made for this test, and those of a wider scope that it asks for."""
    asked = getattr(item, "funcargs", None) or {}
    # The request also knows what `getfixturevalue` has asked for, which is pytest-django's way.
    names = asked["request"].fixturenames if "request" in asked else asked
    earlier = item.stash.get(_EARLIER, [])
    return [
        db
        for db in session.databases
        if db not in earlier or db._fixture in names or any(db is v for v in asked.values())
    ]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    for database in _databases_of(item) if session.migration_test else ():
        if database._current:
            from dbfixtures._goldens.golden import refusal

            pytest.fail(refusal(database._golden_name), pytrace=False)
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    # Now, before any teardown has flushed or reset them.
    if report.failed and report.when != "teardown" and (databases := _databases_of(item)):
        from dbfixtures._goldens.evidence import keep

        text = "\n".join(keep(database, item.nodeid) for database in databases)
        if hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection("dbfixtures", text)  # type: ignore[union-attr]
        else:
            report.sections.append(("dbfixtures", text))
    return report
