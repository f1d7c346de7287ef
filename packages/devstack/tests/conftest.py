import socket
import sys
import textwrap
from pathlib import Path

import psutil
import pytest

from devstack import Assembly


@pytest.fixture
def app():
    return Assembly()


@pytest.fixture
def spared_modules():
    """Set up before pytester, so that these are put back after it has unloaded them."""
    spared = {}
    yield spared
    sys.modules.update(spared)


@pytest.fixture
def pytester(spared_modules, pytester, monkeypatch):
    """Forget only the modules that a test wrote, and not the libraries that it first imported.

    httpx2 remembers httpcore2's exception classes, and would miss those of a second import.
    """
    # LangChain brings this plugin, whose import would take most of each run's time.
    monkeypatch.setenv("PYTEST_ADDOPTS", "-pno:langsmith_plugin")
    yield pytester
    written = {path.stem for path in pytester.path.iterdir()}
    for name, module in sys.modules.copy().items():
        if name.partition(".")[0] not in written:
            spared_modules[name] = module


@pytest.fixture
def events():
    return []


@pytest.fixture
def declare(app, events):
    """Declare a layer that records its opening and closing, and whose value is its name."""

    def declare(name, *needs, **options):
        @app.layer(name=name, needs=needs, **options)
        async def layer():
            events.append(f"open {name}")
            yield name
            events.append(f"close {name}")

        return layer

    return declare


@pytest.fixture(scope="session")
def python():
    """The argv that runs some code."""
    return lambda code, *arguments: [sys.executable, "-c", textwrap.dedent(code), *arguments]


@pytest.fixture(scope="session")
def tcp_server():
    """The argv of a program that listens on {port}, and greets each client with its pid."""
    return [sys.executable, str(Path(__file__).with_name("programs") / "greeter.py"), "{port}"]


@pytest.fixture(scope="session")
def accepts():
    def accepts(port):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    return accepts


@pytest.fixture(scope="session")
def alive():
    def alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return alive


@pytest.fixture
def anyio_backend():
    return "asyncio"
