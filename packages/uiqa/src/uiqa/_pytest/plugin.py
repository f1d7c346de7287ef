"""The pytest plugin. It loads in every run, so it imports little until a test wants an app."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from playwright.sync_api import Page, Playwright

    from uiqa._components.components import Components
    from uiqa._events.log import Events
    from uiqa._instance.instance import App
    from uiqa._instance.states import State
    from uiqa._pytest.apps import Lease, Suite
    from uiqa._pytest.components import ComponentSuite, Turn

pytest_plugins = ["uiqa._pytest.fixture_sets"]

_LEASE: "pytest.StashKey[Lease]" = pytest.StashKey()
_TURN: "pytest.StashKey[Turn]" = pytest.StashKey()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("uiqa")
    group.addoption(
        "--uiqa-config", metavar="FILE", help="in place of the uiqa.toml nearest to each test"
    )
    group.addoption(
        "--uiqa-no-trace", action="store_true", help="record no trace to keep after a failure"
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "uiqa(seed=..., config=..., ...): run the app with another config file, or with other "
        "values for keys of [app].",
    )


def _their_playwright(request: pytest.FixtureRequest) -> "Playwright | None":
    """A thread can run only one. Asked for here, pytest-playwright's stops after our browser."""
    theirs = request.config.pluginmanager.hasplugin("playwright")
    return request.getfixturevalue("playwright") if theirs else None


@pytest.fixture(scope="session")
def _uiqa_suite(request: pytest.FixtureRequest) -> "Iterator[Suite]":
    from uiqa._pytest.apps import Suite

    suite = Suite(_their_playwright(request))
    yield suite
    suite.close()


@pytest.fixture
def uiqa_app(request: pytest.FixtureRequest, _uiqa_suite: "Suite") -> "Iterator[App]":
    """The running app, in its starting state. Each xdist worker has its own."""
    from uiqa._errors import UiqaError

    try:
        lease = _uiqa_suite.lend(request.node)
    except UiqaError as error:
        raise pytest.fail.Exception(f"uiqa: {error}", pytrace=False) from None
    request.node.stash[_LEASE] = lease
    yield lease.app
    del request.node.stash[_LEASE]
    lease.end()


@pytest.fixture
def uiqa_page(uiqa_app: "App") -> "Page":
    """A Playwright page that shows the app, and shares nothing with other tests."""
    return uiqa_app.page


@pytest.fixture
def uiqa_events(uiqa_app: "App", uiqa_page: "Page") -> "Events":
    """What the backend has pushed to the page during this test."""
    return uiqa_app.events


@pytest.fixture
def uiqa_state(uiqa_app: "App") -> "State":
    """Saves and restores the app's data, and runs SQL on it."""
    return uiqa_app.state


@pytest.fixture(scope="session")
def _uiqa_component_suite(request: pytest.FixtureRequest) -> "Iterator[ComponentSuite]":
    from uiqa._pytest.components import ComponentSuite

    suite = ComponentSuite(_their_playwright(request))
    yield suite
    suite.close()


@pytest.fixture
def uiqa_components(
    request: pytest.FixtureRequest, _uiqa_component_suite: "ComponentSuite"
) -> "Iterator[Components]":
    """Mounts the frontend's components in a fresh frame, with no app behind them."""
    from uiqa._errors import UiqaError

    with ExitStack() as stack:
        try:
            turn = stack.enter_context(_uiqa_component_suite.lend(request.node))
        except UiqaError as error:
            raise pytest.fail.Exception(f"uiqa: {error}", pytrace=False) from None
        request.node.stash[_TURN] = turn
        yield turn.components
        del request.node.stash[_TURN]


def _in_use(item: pytest.Item) -> "list[Lease | Turn]":
    return [each for each in (item.stash.get(_LEASE, None), item.stash.get(_TURN, None)) if each]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    yield
    if problems := [problem for each in _in_use(item) if (problem := each.problem())]:
        pytest.fail("\n".join(problems), pytrace=False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    for each in _in_use(item) if report.failed else ():
        evidence = each.keep_evidence()
        if add_section := getattr(report.longrepr, "addsection", None):
            add_section("uiqa", evidence)  # There, it also reaches a JUnit file.
        else:
            report.sections.append(("uiqa", evidence))
    return report
