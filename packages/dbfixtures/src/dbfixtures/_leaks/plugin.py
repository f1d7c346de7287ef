"""The leak check of every test, every fixture and the whole run. Loaded only when it is on.

Whatever ends during a test's teardown is judged together, just after it: the test, its fixtures,
and any wider ones. So one of them may release what another made.
"""

import contextlib
import functools
import inspect
import sys
from collections.abc import Generator
from types import CodeType
from typing import Any

import pytest

from dbfixtures._leaks import verdict
from dbfixtures._leaks.holders import held_by, roots_of
from dbfixtures._leaks.hooks import watching
from dbfixtures._leaks.kinds.threads import Thread
from dbfixtures._leaks.resources import Owner, Resource, serials
from dbfixtures._leaks.rules import Rule, parse_rules

_HANG = "the run cannot exit until these threads end"


class LeakCheck:
    def __init__(self, config: pytest.Config) -> None:
        try:
            self._rules = parse_rules(config.getini("dbfixtures_ignore_leaks"))
            patience = float(config.getini("dbfixtures_leaks_wait"))
        except (TypeError, ValueError) as error:
            raise pytest.UsageError(f"dbfixtures' settings for leaks: {error}") from None
        held = contextlib.ExitStack()
        config.add_cleanup(held.close)
        self._ledger = held.enter_context(watching())
        self._ledger.scan()
        self._ledger.patience = patience
        self._baseline = next(serials)
        self._run = Owner("the run", rules=self._rules)
        held.callback(self._ledger.switch_to, self._ledger.switch_to(self._run))
        self._test = self._run
        self._wider: dict[Owner, tuple[pytest.FixtureDef[Any], type | None]] = {}
        self._identities: dict[pytest.FixtureDef[Any], tuple[str, CodeType | None]] = {}
        self._outer: list[Owner | None] = []
        self._ended: list[Owner] = []
        self._findings: list[str] = []
        self._session: pytest.Session | None = None
        held.callback(self._judge_the_configuration)

    def ignore_connections_to(self, database: Any) -> None:
        """An app keeps its pool for as long as the process lives."""
        if hasattr(database, "port"):
            self._rules += (Rule("socket", f"* -> *[:.]{database.port}"),)
        else:
            self._rules += (Rule("sqlite", str(database.path)), Rule("file", f"{database.path}*"))
        self._run.rules = self._rules

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._ledger.scan()
        code = _code_of(getattr(item, "function", None))
        self._test = Owner(f"test {item.nodeid}", code, self._rules)
        self._ledger.switch_to(self._test)
        try:
            return (yield)
        finally:
            self._ended.append(self._test)

    @pytest.hookimpl(tryfirst=True, specname="pytest_runtest_setup")
    def pytest_runtest_setup_rules(self, item: pytest.Item) -> None:
        for marker in item.iter_markers("dbfixtures_ignore_leaks"):
            if marker.kwargs:
                pytest.fail('give rules as text: dbfixtures_ignore_leaks("name=x")', pytrace=False)
            self._test.rules += parse_rules(marker.args) or (Rule(),)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_fixture_setup(
        self, fixturedef: "pytest.FixtureDef[Any]", request: pytest.FixtureRequest
    ) -> Generator[None, object, object]:
        if (identity := self._identities.get(fixturedef)) is None:
            title = f"fixture {fixturedef.argname!r} ({fixturedef.scope} scope)"
            identity = self._identities[fixturedef] = title, _code_of(fixturedef.func)
        owner = Owner(*identity, self._test.rules)
        # Outside a class, a fixture of class scope lasts for one test.
        if fixturedef.scope != "function" and not isinstance(request.node, pytest.Item):
            self._wider[owner] = fixturedef, request.cls if fixturedef.scope == "class" else None
        # Finalizers run in reverse, so these two enclose its teardown.
        fixturedef.addfinalizer(functools.partial(self._end, owner))
        self._enter(owner)
        try:
            return (yield)
        finally:
            self._leave(owner)
            fixturedef.addfinalizer(functools.partial(self._enter, owner))

    def _enter(self, fixture: Owner) -> None:
        # A scan costs time, and only a wider fixture is judged at another moment than the test.
        if fixture in self._wider:
            self._ledger.scan()
        self._outer.append(self._ledger.switch_to(fixture))

    def _leave(self, fixture: Owner) -> None:
        if fixture in self._wider:
            self._ledger.scan()
        self._ledger.switch_to(self._outer.pop())

    def _end(self, fixture: Owner) -> None:
        self._leave(fixture)
        self._wider.pop(fixture, None)
        self._ended.append(fixture)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, None, None]:
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception) as error:
            self._report(self._judge(), item, error)
            raise
        else:
            self._report(self._judge(), item, None)
        finally:
            self._ledger.switch_to(self._run)

    def _report(self, report: str, item: pytest.Item, error: BaseException | None) -> None:
        """An xfail marker would excuse an error, and a skip or `pytest.fail` may show no notes."""
        if not report:
            return
        if item.get_closest_marker("xfail") or not isinstance(error, Exception | None):
            self._findings.append(report)
        elif error is None:
            pytest.fail(report, pytrace=False)
        else:
            with contextlib.suppress(AttributeError):  # A frozen error takes no notes.
                error.add_note(report)

    def _judge(self) -> str:
        ended, self._ended = self._ended, []
        owned: set[Resource] = set()
        offered: set[Resource] = set()

        def look() -> list[Resource]:
            alive = [resource for resource in self._ledger.scan() if resource.owner in ended]
            owned.update(alive)
            suspects = [resource for resource in alive if verdict.counts(self._ledger, resource)]
            if new := [resource for resource in suspects if resource not in offered]:
                offered.update(new)
                for resource in new:
                    if resource.origin.is_an_import:  # A module's own, whichever test came first.
                        resource.owner = self._run
                self._hand_over([resource for resource in new if resource.owner in ended])
            return [resource for resource in suspects if resource.owner in ended]

        leaks = verdict.settle(look, self._ledger.patience)
        report = "\n".join(
            verdict.report(self._ledger, f"{owner.title} leaked", its)
            for owner in ended
            if (its := [leak for leak in leaks if leak.owner is owner])
        )
        for resource in owned:
            if resource.owner in ended:
                self._ledger.forget(resource)
        return report

    def _hand_over(self, suspects: list[Resource]) -> None:
        for owner, (fixture, cls) in self._wider.items():
            # A fixture does not take over what it left itself, with its previous parameter.
            offered = [r for r in suspects if r.owner and r.owner.title != owner.title]
            # The policy's child watcher leads to every child that asyncio has started.
            if offered and fixture.argname != "event_loop_policy":
                for resource in held_by(roots_of(fixture, cls), offered):
                    resource.owner = owner
                    suspects.remove(resource)

    @pytest.hookimpl(trylast=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self._session = session
        found = [self._judge(), self._judge_the_run(configuration=False)]
        threads = [
            r for r in self._ledger.scan() if isinstance(r, Thread) and r.serial > self._baseline
        ]
        blocking = [t for t in threads if t.blocks_exit() and not _outlives_the_session(t)]
        self._findings += filter(None, [*found, verdict.describe(_HANG, blocking)])
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["dbfixtures_leaks"] = self._findings
        failed = any(not finding.startswith(_HANG) for finding in self._findings)
        if failed and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def _judge_the_run(self, *, configuration: bool) -> str:
        """Its own are what imports and hooks started, and what an owner started after its end."""

        def look() -> list[Resource]:
            return [
                resource
                for resource in self._ledger.scan()
                if resource.serial > self._baseline
                and resource.owner is not None
                and any(frame.is_users for frame in resource.origin.frames)
                and _is_configuration(resource) == configuration
                and verdict.counts(self._ledger, resource)
            ]

        leaks = verdict.settle(look, self._ledger.patience)
        for leak in leaks:
            leak.owner = self._run
        heading = "pytest_configure leaked" if configuration else "the run leaked"
        return verdict.report(self._ledger, heading, leaks)

    def _judge_the_configuration(self) -> None:
        """This runs after pytest_unconfigure, when the summary has been written."""
        if self._session is not None and (report := self._judge_the_run(configuration=True)):
            print(f"dbfixtures: {report}", file=sys.stderr)
            if self._session.exitstatus == pytest.ExitCode.OK:
                self._session.exitstatus = pytest.ExitCode.TESTS_FAILED

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._findings += getattr(node, "workeroutput", {}).get("dbfixtures_leaks", [])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._findings:
            terminalreporter.section("dbfixtures: leaks", red=True)
            terminalreporter.write_line("\n".join(dict.fromkeys(self._findings)))
            terminalreporter.flush()


def _is_configuration(resource: Resource) -> bool:
    """What pytest_configure starts is for pytest_unconfigure to end, after the session."""
    lineage = resource, *resource.ancestors()
    return any(each.origin.passes_through("pytest_configure") for each in lineage)


def _outlives_the_session(resource: Resource) -> bool:
    return resource.origin.is_machinery or _is_configuration(resource)


def _code_of(function: Any) -> CodeType | None:
    return getattr(inspect.unwrap(function), "__code__", None)
