"""The stack that callers hold, from any thread or loop."""

import asyncio
import contextlib
import threading
import traceback
from collections.abc import Awaitable, Callable, Iterator
from functools import partial
from types import TracebackType
from typing import TYPE_CHECKING, Any, ParamSpec, Self, TypeVar, overload

from devstack._engine.loops import LoopThread
from devstack._engine.supervisor import Supervisor
from devstack._engine.threads import StuckLoopError, refuse_to_block, run_blocking, run_on
from devstack._model.declarations import Key, Layer, Slot, name_of
from devstack._model.errors import note, unknown_layer
from devstack._model.health import Health
from devstack._model.plan import Plan, Step, table

if TYPE_CHECKING:
    import httpx2

__tracebackhide__ = True  # pytest then shows the layer's own frames, and not the plumbing.

P = ParamSpec("P")
T = TypeVar("T")


class _NoSuchLayerError(KeyError):
    def __str__(self) -> str:
        return str(self.args[0])  # KeyError would put the sentence in quotes.


class Stack:
    """The layers of one plan. `Assembly.assemble` makes one; ``with`` or ``async with`` opens it.

    ``with`` runs it on a loop thread of its own, and ``async with`` on the caller's loop. A stack
    that shares layers runs on the loop of the stack that lends them. It opens once.
    """

    def __init__(self, plan: Plan, config: Any, lender: "Stack | None") -> None:
        self.plan = plan
        self.config = config
        self._lender = lender
        self._supervisor: Supervisor = Supervisor(
            plan, {"config": config, "stack": self}, None if lender is None else lender._supervisor
        )
        self._loop: asyncio.AbstractEventLoop | None = None
        self._thread: LoopThread | None = None
        self._closed = False
        self._close_lock = threading.Lock()

    # Reading layers

    @overload
    def __getitem__(self, key: Layer[T] | Slot[T]) -> T: ...
    @overload
    def __getitem__(self, key: str) -> Any: ...
    def __getitem__(self, key: Key) -> Any:
        step = self._step(key)
        if step.action == "absent":
            raise _NoSuchLayerError(f"layer {step.name!r} is absent: {step.why}")
        if step.action == "override":
            return step._value
        owner = self._supervisor.owner(step.name)
        if owner is None or owner.seconds is None:
            raise RuntimeError(
                f"layer {step.name!r} has not started; open the stack with `with` or `async with`"
            )
        return owner.value

    @overload
    def get(self, key: Layer[T] | Slot[T]) -> T | None: ...
    @overload
    def get(self, key: str) -> Any: ...
    def get(self, key: Key) -> Any:
        """Return a layer's value, or None if it is absent. An unknown name is still an error."""
        return None if self.why(key) else self[key]

    def why(self, key: Key) -> str | None:
        """Return the reason that a layer is absent, or None if it is there."""
        return self._step(key).why

    def __contains__(self, key: Key) -> bool:
        return name_of(key) in self.plan.steps and self.why(key) is None

    def _step(self, key: Key) -> Step:
        name = name_of(key)
        if name not in self.plan.steps:
            raise _NoSuchLayerError(unknown_layer(name, self.plan.steps))
        return self.plan.steps[name]

    def describe(self) -> str:
        """Return the plan as a table, with the time that each layer took to start."""
        rows = []
        for name, step in self.plan.steps.items():
            owner = self._supervisor.owner(name)
            seconds = None if owner is None else owner.seconds
            took = "" if seconds is None else f"{seconds * 1000:7.1f} ms"
            rows.append((name, took, step._remark()))
        return table(rows)

    def __repr__(self) -> str:
        return f"<Stack of {', '.join(name for name in self.plan.steps if name in self)}>"

    # Opening and closing

    def __enter__(self) -> Self:
        self._check_unused()
        if self._lender is None:
            self._thread = LoopThread()
            self._loop = self._thread.loop
        else:
            self._loop = self._lender._blockable_loop("`with`", "`async with`")
        patience = max((layer._start_timeout for layer in self._layers()), default=None)
        try:
            run_blocking(self._loop, self._supervisor.open, stuck_after=patience)
        except BaseException as error:
            self._close(error)
            raise
        return self

    async def __aenter__(self) -> Self:
        self._check_unused()
        self._loop = self._lender._open_loop() if self._lender else asyncio.get_running_loop()
        try:
            await run_on(self._loop, self._supervisor.open)
        except BaseException as error:
            await self._aclose(error)
            raise
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        self._close(error)

    async def __aexit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        trace: TracebackType | None,
    ) -> None:
        await self._aclose(error)

    def close(self) -> None:
        """Close the layers, last first. Raise an exception group of all that went wrong."""
        self._close(None)

    async def aclose(self) -> None:
        """Like `close`, from async code."""
        await self._aclose(None)

    def _close(self, pending: BaseException | None) -> None:
        if self._loop_if_open() is None:
            return
        loop = self._blockable_loop("stack.close()", "`await stack.aclose()`")
        with self._close_lock:
            if self._loop_if_open() is None:  # Another thread has just closed it.
                return
            patience = max((layer._close_timeout for layer in self._layers()), default=None)
            close = partial(run_blocking, loop, self._supervisor.close, stuck_after=patience)
            with self._finishing(pending):
                try:
                    close()
                except StuckLoopError:
                    raise
                except BaseException:
                    close()  # A first Ctrl-C still lets the layers close in order.
                    raise

    async def _aclose(self, pending: BaseException | None) -> None:
        if (loop := self._loop_if_open()) is not None:
            if self._thread is not None:
                refuse_to_block(loop, "closing the stack from here", "`with` to close it")
            with self._finishing(pending):
                await run_on(loop, self._supervisor.close)

    @contextlib.contextmanager
    def _finishing(self, pending: BaseException | None) -> Iterator[None]:
        interruption = None
        try:
            yield
        except BaseException as error:
            interruption = error
            raise
        finally:
            self._closed = True
            if self._thread is not None:
                self._thread.close(wait=not isinstance(interruption, StuckLoopError))
            self._report(interruption or pending)

    def _layers(self) -> list[Layer[Any]]:
        return [s._layer for s in self.plan.steps.values() if s._layer and s.action == "build"]

    def check(self) -> None:
        """Raise an exception group if a layer has crashed. Closing will not raise these again."""
        self._report(None)

    def _report(self, pending: BaseException | None) -> None:
        """Raise the layers' errors, unless that would hide one that is already on its way."""
        __tracebackhide__ = False  # pytest 9.0 crashes on a group whose frames are all hidden.
        failures = self._supervisor.take_errors()
        errors = [error for errors in failures.values() for error in errors]
        if errors and pending is None:
            raise BaseExceptionGroup(f"layers failed: {', '.join(failures)}", errors)
        for error in errors:
            if pending is not None and error is not pending:
                note(pending, "also:\n" + "".join(traceback.format_exception(error)))

    def _check_unused(self) -> None:
        if self._loop is not None:
            raise RuntimeError("a stack opens only once; call assemble() again for another")

    def _loop_if_open(self) -> asyncio.AbstractEventLoop | None:
        return None if self._closed else self._loop

    def _open_loop(self) -> asyncio.AbstractEventLoop:
        if (loop := self._loop_if_open()) is None:
            state = "is closed" if self._closed else "is not open; use `with` or `async with`"
            raise RuntimeError(f"the stack {state}")
        return loop

    def _blockable_loop(self, call: str, instead: str) -> asyncio.AbstractEventLoop:
        loop = self._open_loop()
        refuse_to_block(loop, call, instead)
        if self._thread is None and not loop.is_running():
            raise RuntimeError(f"{call} needs the stack's event loop, which is not running now")
        return loop

    # Using the stack

    def call(self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs) -> T:
        """Run a coroutine function on the stack's loop, and wait for its result."""
        loop = self._blockable_loop("stack.call()", "`await stack.async_call()`")
        return run_blocking(loop, partial(function, *args, **kwargs))

    async def async_call(
        self, function: Callable[P, Awaitable[T]], /, *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `call`, from async code on any loop."""
        return await run_on(self._open_loop(), partial(function, *args, **kwargs))

    def health(self) -> dict[str, Health]:
        """Ask every layer how it is, as ``/readyz`` does."""
        loop = self._blockable_loop("stack.health()", "`await stack.async_health()`")
        return run_blocking(loop, self._supervisor.health)

    async def async_health(self) -> dict[str, Health]:
        """Like `health`, from async code."""
        return await self.async_call(self._supervisor.health)

    def stopped(self, key: Key) -> "_Outage":
        """Take a layer away for the length of a ``with`` or ``async with`` block."""
        step = self._step(key)
        if step.action in ("absent", "override"):
            raise RuntimeError(f"layer {step.name!r} cannot be stopped, as it is {step._remark()}")
        return _Outage(self, step.name)

    def client(self, **options: Any) -> "httpx2.Client":
        """Return a client for the layer "http", which is an `HttpServer` or a `Process`."""
        client: httpx2.Client = self["http"].client(**options)
        return client

    def async_client(self, **options: Any) -> "httpx2.AsyncClient":
        """Like `client`, for async code on any loop."""
        client: httpx2.AsyncClient = self["http"].async_client(**options)
        return client


class _Outage:
    def __init__(self, stack: Stack, name: str) -> None:
        self._stack = stack
        self._stop = partial(stack._supervisor.stop, name)
        self._restart = partial(stack._supervisor.restart, name)

    def __enter__(self) -> None:
        loop = self._stack._blockable_loop("`with stack.stopped()`", "`async with`")
        run_blocking(loop, self._stop)

    def __exit__(self, *exception: object) -> None:
        if not self._stack._closed:
            self._stack.call(self._restart)

    async def __aenter__(self) -> None:
        await self._stack.async_call(self._stop)

    async def __aexit__(self, *exception: object) -> None:
        if not self._stack._closed:
            await self._stack.async_call(self._restart)
