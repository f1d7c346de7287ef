"""The pytest plugin. It loads in every run, so it imports nothing else until a test needs that."""

import contextlib
from collections import Counter
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from devstack._pytest.llm.endpoint import Endpoint, Scene
    from devstack._pytest.watch import Watch
    from devstack.llm import ScriptedLLM

OPEN_STACKS = pytest.StashKey["list[Watch]"]()
"""The stacks that fixtures hold open now."""

OWN_STACKS = pytest.StashKey["list[Watch]"]()
"""On a test: the stacks that were planned for it alone, whether or not they came to open."""

_LOG_SIZES = pytest.StashKey[dict[Path, int]]()
"""On a test: how long each process's log was when it began."""

_SLOW_STEPS = "devstack_slow_steps"

_LLM = "devstack_llm"

_EARLY_ENDPOINT = pytest.StashKey["Endpoint"]()
"""The scripted model's server, if the settings have it serve the whole run."""

_BESIDE_LLM = pytest.StashKey[set[str]]()
"""The fixtures of the tests that use the scripted model."""

_SCENE = pytest.StashKey["Scene"]()
"""On a test: its script."""


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini(
        _LLM,
        "point OpenAI's and Anthropic's clients at the scripted model for the whole run",
        type="bool",
        default=False,
    )


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if early_config.getini(_LLM):
        from devstack._pytest.llm.endpoint import Endpoint

        held = contextlib.ExitStack()
        early_config.add_cleanup(held.close)
        early_config.stash[_EARLY_ENDPOINT] = endpoint = Endpoint(held)
        held.enter_context(endpoint.redirecting())
    return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "devstack(skip=[...], only=[...], override={...}, drivers={...}): "
        "change the stack that a devstack fixture opens for this test.",
    )
    config.stash[OPEN_STACKS] = []


def pytest_collection_finish(session: pytest.Session) -> None:
    used = (getattr(item, "fixturenames", ()) for item in session.items)
    session.config.stash[_BESIDE_LLM] = {name for names in used if _LLM in names for name in names}


@pytest.fixture(scope="session")
def _devstack_llm_endpoint(pytestconfig: pytest.Config) -> "Iterator[Endpoint]":
    from devstack._pytest.llm.endpoint import Endpoint

    with contextlib.ExitStack() as held:
        yield pytestconfig.stash.get(_EARLY_ENDPOINT, None) or Endpoint(held)


@pytest.fixture
def devstack_llm(request: pytest.FixtureRequest) -> "Iterator[ScriptedLLM]":
    """A scripted model, at which OpenAI's and Anthropic's clients are pointed for this test."""
    scene = _scene_of(request)
    with _endpoint(request).redirecting():  # An earlier fixture may have loaded real keys since.
        yield scene.llm


def _endpoint(request: pytest.FixtureRequest) -> "Endpoint":
    endpoint: Endpoint = request.getfixturevalue("_devstack_llm_endpoint")
    return endpoint


def _scene_of(request: pytest.FixtureRequest) -> "Scene":
    item = request.node
    if _SCENE not in item.stash:
        held = contextlib.ExitStack()
        item.stash[_SCENE] = held.enter_context(_endpoint(request).scene())
        item.addfinalizer(held.close)
    scene: Scene = item.stash[_SCENE]
    return scene


@contextlib.contextmanager
def outliving_a_test(request: pytest.FixtureRequest) -> Iterator[None]:
    """Point what a fixture starts for several tests at the scripted model, if one will use that.

    It adds no key, or a fixture that loads the missing ones for other tests would skip them.
    """
    with contextlib.ExitStack() as held:
        if request.fixturename in request.config.stash.get(_BESIDE_LLM, ()):
            restore = held.enter_context(_endpoint(request).redirecting(add_keys=False))
            if request.scope != "function":
                # A fixture that saves the environment now will put our values back at its end.
                request.addfinalizer(restore)
        yield


@pytest.hookimpl(wrapper=True)
def pytest_fixture_setup(request: pytest.FixtureRequest) -> Generator[None, Any, Any]:
    __tracebackhide__ = True
    if request.scope != "function":
        with outliving_a_test(request):
            return (yield)
    if _LLM in request.fixturenames:  # So the order of a test's fixtures does not matter.
        _scene_of(request)
    return (yield)


def _stacks_of(item: pytest.Item) -> "list[Watch]":
    used = getattr(item, "fixturenames", ())
    wider = [watch for watch in item.config.stash[OPEN_STACKS] if watch.fixture in used]
    return list(dict.fromkeys([*wider, *item.stash.get(OWN_STACKS, [])]))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    for watch in item.config.stash[OPEN_STACKS]:
        watch.begin_test()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    __tracebackhide__ = True
    if item.get_closest_marker("devstack") and _stacks_of(item) and OWN_STACKS not in item.stash:
        pytest.fail(
            "the devstack marker cannot change a stack whose scope is wider than one test",
            pytrace=False,
        )
    for watch in _stacks_of(item):
        item.stash.setdefault(_LOG_SIZES, {}).update(watch.log_sizes())
    # A crash fails the test itself. Left to the teardown, it would follow a test that "passed".
    try:
        yield
    except (Exception, pytest.fail.Exception) as error:
        _report_failures(item, error)
        raise
    _report_failures(item, None)


def _report_failures(item: pytest.Item, pending: BaseException | None) -> None:
    """Raise what went wrong out of the test's sight, or note it on the test's own error."""
    __tracebackhide__ = True
    for watch in _stacks_of(item):
        watch.report_crashes(pending)
    if _SCENE in item.stash:
        item.stash[_SCENE].judge(pending)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed:
        for watch in _stacks_of(item):
            watch.add_evidence(report, item.stash.get(_LOG_SIZES, {}))
        if _SCENE in item.stash:
            item.stash[_SCENE].add_evidence(report)
    if report.when == "teardown" and _SCENE in item.stash:
        del item.stash[_SCENE]
    if report.when == "teardown" and OWN_STACKS in item.stash:
        # An attribute of the report travels with it from an xdist worker.
        steps = [step for watch in item.stash[OWN_STACKS] for step in watch.take_slow_steps()]
        vars(report)[_SLOW_STEPS] = steps
        del item.stash[OWN_STACKS]  # pytest keeps every item until the run ends.
    return report


def pytest_terminal_summary(terminalreporter: "pytest.TerminalReporter") -> None:
    reports = terminalreporter.stats.get("", ())
    steps = Counter(step for report in reports for step in getattr(report, _SLOW_STEPS, ()))
    for step, count in steps.items():
        if count > 1:
            terminalreporter.write_line(f"devstack: after {count} tests, {step}")
