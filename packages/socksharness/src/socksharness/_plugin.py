"""The pytest plugin. It loads in every run, so it imports the rest only once a test asks."""

from collections import deque
from collections.abc import Generator, Iterator
from typing import TYPE_CHECKING

import pytest

from socksharness._observers import watchers

if TYPE_CHECKING:
    from socksharness._listeners.proxy import Proxy

_SEEN = pytest.StashKey[deque[object]]()
_MOST_SHOWN = 10


@pytest.fixture
def socks_proxy() -> Iterator["Proxy"]:
    """A SOCKS proxy on loopback. If the test fails, the report shows what was said to it."""
    from socksharness._listeners.proxy import Proxy

    with Proxy() as proxy:
        yield proxy


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    item.stash[_SEEN] = deque(maxlen=_MOST_SHOWN)
    watchers.append(item.stash[_SEEN])
    try:
        return (yield)
    finally:
        watchers.pop()
        del item.stash[_SEEN]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item,
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if report.failed and (seen := item.stash.get(_SEEN, None)):
        report.sections.append(("socksharness", "\n".join(map(str, seen.copy()))))
    return report
