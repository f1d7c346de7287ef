"""The run's one server, and each test's script on it.

The address stays the same for the whole run, so a client or a child process may outlive a test.
"""

import contextlib
from collections.abc import Callable, Iterator

import pytest

from devstack._common.reports import add_section
from devstack._pytest.llm.detour import Detour
from devstack._pytest.llm.variables import agents_not_tracing, setting, variables_for
from devstack.llm._model import ScriptedLLM
from devstack.llm._replies import Reply
from devstack.llm._script import Script
from devstack.llm._server import Server
from devstack.llm._transcript import transcript

__tracebackhide__ = True  # pytest then shows the test's own frames, and not the plumbing.

_NO_SCRIPT = (
    "This request reached devstack's scripted model outside any test that has a script. "
    "Add the fixture `devstack_llm` to the test, and give it a reply. If the test is meant for "
    "the real provider, its client was made during a scripted test; make a new one."
)


class _SharedLLM(ScriptedLLM):
    """Is open from the start, on a server that it does not own."""

    def __init__(self, server: Server, script: Script) -> None:
        self._stack = server.stack
        self._script = script


class Scene:
    """One test's script."""

    def __init__(self, server: Server) -> None:
        self.script = Script()
        self.llm: ScriptedLLM = _SharedLLM(server, self.script)

    def judge(self, pending: BaseException | None) -> None:
        """Fail the test if the script did not play out. `pending` is the test's own error."""
        try:
            self.script.report(pending)
            if pending is None:
                self.script.require_all_used()
        except AssertionError as failure:
            if failure.__cause__ is not None:  # Only a reply's function has frames worth showing.
                raise
            raise pytest.fail.Exception(str(failure), pytrace=False) from None

    def add_evidence(self, report: pytest.TestReport) -> None:
        conversation = transcript(self.script.exchanges.copy())
        add_section(report, "devstack: the conversation with the model", conversation)


class Endpoint:
    def __init__(self, held: contextlib.ExitStack) -> None:
        """Start the server. It stops when `held` closes."""
        self._idle = self._script = Script(Reply.error(400, _NO_SCRIPT, code="no_script"))
        self._server = Server(self._idle)
        self._url = held.enter_context(self._server.stack)["http"].url
        self._detour = Detour(self._url, lambda problem: self._script.fail(problem, "stopped"))
        self._detour.install(held.enter_context(pytest.MonkeyPatch.context()))

    @contextlib.contextmanager
    def redirecting(self, *, add_keys: bool = True) -> Iterator[Callable[[], None]]:
        values = variables_for(self._url, add_keys=add_keys)
        with self._detour.active(), agents_not_tracing(), setting(values) as restore:
            yield restore

    @contextlib.contextmanager
    def scene(self) -> Iterator[Scene]:
        scene = Scene(self._server)
        self._script = scene.script
        try:
            with self._server.serving(scene.script), self.redirecting():
                yield scene
        finally:
            self._script = self._idle
        scene.script.report(None)  # What failed while the test's fixtures were torn down.
