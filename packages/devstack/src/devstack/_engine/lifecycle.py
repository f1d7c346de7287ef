"""Which loop a stack runs on, and opening and closing it there from any thread or loop."""

import asyncio
import contextlib
import threading
import time
import traceback
from collections.abc import Iterator
from functools import partial

from devstack._engine.loops import LoopThread
from devstack._engine.offspring import GRACE
from devstack._engine.supervisor import Supervisor
from devstack._engine.threads import (
    StuckLoopError,
    refuse_to_block,
    run_blocking,
    run_on,
    running_loop,
)
from devstack._model.errors import note
from devstack._model.plan import Blueprint

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.


class Lifecycle:
    """The inside of a `Stack`. `pending` is always an error that is already on its way."""

    def __init__(self, blueprint: Blueprint, lender: "Lifecycle | None") -> None:
        self.blueprint = blueprint
        self.supervisor: Supervisor = Supervisor(blueprint, lender.supervisor if lender else None)
        self.closed = False
        self.lender = lender
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: LoopThread | None = None
        self._close_lock = threading.Lock()

    def open(self, stack: object) -> None:
        """Start the layers. `stack` is what their parameter of that name receives."""
        self._check_unused()
        if self.lender is None:
            self._thread = LoopThread()
            self._loop = self._thread.loop
        else:
            self._loop = self.lender.blockable_loop("`with`", "`async with`")
        patience = max((r.start_timeout for r in self.blueprint.built().values()), default=None)
        try:
            run_blocking(self._loop, partial(self.supervisor.open, stack), stuck_after=patience)
        except BaseException as error:
            self.close(error)
            raise

    async def aopen(self, stack: object) -> None:
        self._check_unused()
        self._loop = self.lender.open_loop() if self.lender else asyncio.get_running_loop()
        try:
            await run_on(self._loop, partial(self.supervisor.open, stack))
        except BaseException as error:
            await self.aclose(error)
            raise

    def close(self, pending: BaseException | None) -> None:
        if self._loop_if_open() is None:
            return
        loop = self.blockable_loop("stack.close()", "`await stack.aclose()`")
        with self._close_lock:
            if self._loop_if_open() is None:  # Another thread has just closed it.
                return
            patience = max((r.close_timeout for r in self.blueprint.built().values()), default=None)
            close = partial(run_blocking, loop, self.supervisor.close, stuck_after=patience)
            with self._finishing(pending):
                try:
                    close()
                except StuckLoopError:
                    raise
                except BaseException:
                    close()  # A first Ctrl-C still lets the layers close in order.
                    raise

    async def aclose(self, pending: BaseException | None) -> None:
        if (loop := self._loop_if_open()) is not None:
            if self._thread is not None:
                refuse_to_block(loop, "closing the stack from here", "`with` to close it")
            with self._finishing(pending):
                await run_on(loop, self.supervisor.close)

    @contextlib.contextmanager
    def _finishing(self, pending: BaseException | None) -> Iterator[None]:
        interruption = None
        try:
            yield
        except BaseException as error:
            interruption = error
            raise
        finally:
            self.closed = True
            if self._thread is not None:
                self._thread.close(wait=not isinstance(interruption, StuckLoopError))
            self.report(interruption or pending)

    def report(self, pending: BaseException | None) -> None:
        """Raise the layers' errors, unless that would hide one that is already on its way."""
        __tracebackhide__ = False  # pytest 9.0 crashes on a group whose frames are all hidden.
        self._let_errors_be_handled()
        failures = self.supervisor.take_errors()
        errors = [error for errors in failures.values() for error in errors]
        if errors and pending is None:
            raise BaseExceptionGroup(f"layers failed: {', '.join(failures)}", errors)
        for error in errors:
            if pending is not None and error is not pending:
                note(pending, "also:\n" + "".join(traceback.format_exception(error)))

    def _let_errors_be_handled(self) -> None:
        loop, deadline = self._loop_if_open(), time.monotonic() + GRACE
        if loop is not None and loop.is_running() and running_loop() is not loop:
            while self.supervisor.in_doubt() and time.monotonic() < deadline:
                time.sleep(0.005)

    def _check_unused(self) -> None:
        if self._loop is not None:
            raise RuntimeError("a stack opens only once; call assemble() again for another")

    def _loop_if_open(self) -> asyncio.AbstractEventLoop | None:
        return None if self.closed else self._loop

    def open_loop(self) -> asyncio.AbstractEventLoop:
        if (loop := self._loop_if_open()) is None:
            state = "is closed" if self.closed else "is not open; use `with` or `async with`"
            raise RuntimeError(f"the stack {state}")
        return loop

    def blockable_loop(self, call: str, instead: str) -> asyncio.AbstractEventLoop:
        loop = self.open_loop()
        refuse_to_block(loop, call, instead)
        if self._thread is None and not loop.is_running():
            raise RuntimeError(f"{call} needs the stack's event loop, which is not running now")
        return loop
