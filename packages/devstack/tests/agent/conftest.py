import asyncio
import contextlib
import runpy
import threading
from pathlib import Path

import pytest

from devstack import Assembly, http_server
from devstack.agent import CallTool, Finish, Script, runtime, tool


@pytest.fixture
def boot():
    """Open the runtime until the test ends. Keywords that are not options override layers."""
    with contextlib.ExitStack() as opened:

        def boot(config=None, *, skip=(), drivers=None, **override):
            stack = runtime.assemble(config, skip=skip, drivers=drivers, override=override)
            return opened.enter_context(stack)

        yield boot


@pytest.fixture(scope="session")
def control():
    def control(client, method, **body):
        return client.post(f"/v1/control/{method}", json=body)

    return control


@pytest.fixture(scope="session")
def start(control):
    def start(client, query="ship it"):
        return control(client, "start", query=query).raise_for_status().json()["task_id"]

    return start


@pytest.fixture(scope="session")
def refusal():
    return lambda response: (response.status_code, response.json().get("error"))


@pytest.fixture(scope="session")
def names():
    return lambda stack, **whose: [event.name for event in stack["events"].history(**whose)]


@pytest.fixture
def deployed():
    return []


@pytest.fixture
def gated(deployed):
    """The overrides for an agent that calls one gated tool, and finishes with what it saw."""

    @tool(approval=True)
    def deploy(target: str) -> str:
        deployed.append(target)
        return f"live in {target}"

    steps = CallTool("deploy", {"target": "eu"}), lambda ctx: Finish(ctx.observations[0].text)
    return {"tools": [deploy], "planner": Script(*steps)}


class Latch:
    """A tool that stays in flight until the test lets it go."""

    def __init__(self):
        self.entered = threading.Event()
        self.interrupted = threading.Event()
        self._go = asyncio.Event()

    async def hold(self) -> str:
        self._loop = asyncio.get_running_loop()
        self.entered.set()
        try:
            await self._go.wait()
        except asyncio.CancelledError:
            self.interrupted.set()
            raise
        return "let go"

    def release(self):
        self._loop.call_soon_threadsafe(self._go.set)


@pytest.fixture
def latch():
    return Latch()


@pytest.fixture
def provider():
    """An OAuth server, which is Authlib's, on loopback."""
    program = Path(__file__).parents[1] / "programs" / "oauth_server.py"
    app, server = Assembly(), runpy.run_path(str(program))["OAuthServer"]()
    app.add(http_server({"/": server.app}))
    with app.assemble() as stack:
        server.url = stack["http"].url
        server.browser = stack.client()
        yield server
