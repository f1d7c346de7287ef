"""An OpenAI-compatible server on loopback, which answers from a script."""

import asyncio
import inspect
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Self, TypeAlias

from devstack import Stack
from devstack.llm._replies import Reply, SeenRequest

_Step: TypeAlias = str | Reply | Callable[[SeenRequest], str | Reply | Awaitable[str | Reply]]


class ScriptedLLM:
    """Serves ``POST /v1/chat/completions`` for the length of a ``with`` or ``async with`` block.

    Each request takes the next reply: a string, a `Reply`, or a function of the request, sync or
    async, that returns one. ``default`` answers once they have run out. Without it, such a request
    gets a 400, and leaving the block raises AssertionError, as it does if a function raised.
    """

    def __init__(self, *replies: _Step, default: _Step | None = None) -> None:
        # No lock: only the server's loop takes replies, and each change to these is atomic.
        self._script: deque[_Step] = deque()
        self._default = None if default is None else _checked(default)
        self._requests: list[SeenRequest] = []
        self._failures: list[BaseException] = []
        self._stack: Stack | None = None
        self.add(*replies)

    def add(self, *replies: _Step) -> None:
        """Put more replies at the end of the script, from any thread."""
        self._script.extend([_checked(reply) for reply in replies])

    @property
    def url(self) -> str:
        """The base URL to give an SDK. It ends in ``/v1``."""
        if self._stack is None:
            raise RuntimeError("a ScriptedLLM has no URL until `with` or `async with` opens it")
        return f"{self._stack['http'].url}/v1"

    @property
    def requests(self) -> list[SeenRequest]:
        """The requests so far, in order, including those refused for their shape."""
        return list(self._requests)

    @property
    def remaining(self) -> int:
        """How many replies have not been taken."""
        return len(self._script)

    async def _answer(self, request: SeenRequest, refusal: Reply | None) -> Reply:
        self._requests.append(request)
        if refusal is not None:
            return refusal
        number = len(self._requests)
        step = self._script.popleft() if self._script else self._default
        if step is None:
            problem = (
                f"ScriptedLLM has no reply left for request {number}, whose last message is "
                f"{request['messages'][-1]!r:.300}. Add one, or pass default=."
            )
            return self._fail(AssertionError(problem), "script_exhausted")
        try:
            reply: object = step(request) if callable(step) else step
            if inspect.isawaitable(reply):
                reply = await reply
            if not isinstance(reply, str | Reply):
                raise TypeError(f"a reply function must return a str or a Reply, not {reply!r}")
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # Such as pytest.fail's, which a retry would cover up.
            failure = AssertionError(f"ScriptedLLM's reply to request {number} raised {error!r}")
            failure.__cause__ = error
            return self._fail(failure, "script_failed")
        return Reply.text(reply) if isinstance(reply, str) else reply

    def _fail(self, failure: AssertionError, code: str) -> Reply:
        self._failures.append(failure)
        return Reply.error(400, str(failure), code=code)  # A status that no SDK retries.

    def _assemble(self) -> Stack:
        # The server's imports are slow, and most users of the runtime never need them.
        from devstack import Assembly, http_server
        from devstack.llm._app import application

        if self._stack is not None:
            raise RuntimeError("a ScriptedLLM opens only once; make another")
        assembly = Assembly()
        assembly.add(http_server({"/": application(self._answer)}, probes=False, drain_timeout=0))
        self._stack = assembly.assemble()
        return self._stack

    def _report(self, pending: BaseException | None) -> None:
        """Raise the script's first failure, unless that would hide an error already on its way."""
        __tracebackhide__ = True
        if failures := self._failures:
            if pending is None:
                raise failures[0]
            pending.add_note(f"also: {failures[0]}")

    def __enter__(self) -> Self:
        self._assemble().__enter__()
        return self

    async def __aenter__(self) -> Self:
        await self._assemble().__aenter__()
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        assert self._stack is not None
        self._stack.__exit__(kind, error, trace)
        self._report(error)

    async def __aexit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        assert self._stack is not None
        await self._stack.__aexit__(kind, error, trace)
        self._report(error)


def _checked(reply: _Step) -> _Step:
    if isinstance(reply, str | Reply) or callable(reply):
        return reply
    raise TypeError(f"a reply is a str, a Reply or a function of the request, not {reply!r}")
