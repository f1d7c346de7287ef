"""Running a mounted app's lifespan, as the ASGI specification has a server do."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator
from typing import Any

from starlette.applications import Starlette
from starlette.types import ASGIApp, Message

from devstack._engine.background import watch_children_too
from devstack._model.errors import note

log = logging.getLogger("devstack")


@contextlib.asynccontextmanager
async def lifespan(app: ASGIApp, prefix: str, *, nested: bool) -> AsyncIterator[dict[str, Any]]:
    """Give the app's lifespan state. Unlike uvicorn's runner, raise the app's own errors.

    A `nested` app may never have been meant to get anything but requests.
    """
    run = _Run(app, prefix, nested)
    try:
        # An app that ends without an answer does not speak this protocol, and is served anyway.
        supported = await run.ask("startup")
        if not supported:
            if isinstance(app, Starlette):  # It always does, so this is a fault in the app.
                run.raise_error()
            log.info("the app at %r runs without a lifespan: %r", prefix or "/", run.error)
        run.started = supported
        try:
            yield run.state
        finally:
            run.started = False
            if supported and not run.task.done():
                await run.ask("shutdown")
                run.raise_error()
    finally:
        run.task.cancel()


class _Run:
    def __init__(self, app: ASGIApp, prefix: str, nested: bool) -> None:
        self.state: dict[str, Any] = {}
        self.started = False
        self._prefix = prefix
        self._nested = nested
        self._answered = False
        self.error: BaseException | None = None
        self._questions: asyncio.Queue[Message] = asyncio.Queue()
        self._answers: asyncio.Queue[Message | None] = asyncio.Queue()
        self.task = asyncio.create_task(self._call(app))
        watch_children_too(self.task)

    async def _call(self, app: ASGIApp) -> None:
        scope = {
            "type": "lifespan",
            "asgi": {"version": "3.0", "spec_version": "2.0"},
            "state": self.state,
        }
        try:
            await app(scope, self._receive, self._send)
        except BaseException as error:
            note(error, f"in the lifespan of the app at {self._prefix or '/'!r}")
            if self.started:
                raise  # Nobody is asking, so this counts as a crash of the layer.
            self.error = error
        finally:
            self._answers.put_nowait(None)

    async def _receive(self) -> Message:
        if self._nested and self._questions.empty() and not self._answered:
            self._answers.put_nowait(None)  # It has ignored the question, and waits for a body.
        return await self._questions.get()

    async def _send(self, message: Message) -> None:
        self._answered = True
        self._answers.put_nowait(message)

    async def ask(self, phase: str) -> bool:
        self._questions.put_nowait({"type": f"lifespan.{phase}"})
        answer = await self._answers.get()
        if answer is not None and answer["type"] == f"lifespan.{phase}.failed":
            self.raise_error()  # Starlette raises straight after it has answered.
            raise RuntimeError(
                f"the {phase} of the app at {self._prefix or '/'!r} failed: "
                + answer.get("message", "")
            )
        return answer is not None and answer["type"] == f"lifespan.{phase}.complete"

    def raise_error(self) -> None:
        if self.error is not None:
            raise self.error
