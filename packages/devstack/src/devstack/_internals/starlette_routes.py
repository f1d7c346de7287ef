"""Where Starlette and FastAPI keep mounted apps and lifespans, and what contextlib wraps."""

import contextlib
import inspect
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from starlette.applications import Starlette
from starlette.routing import Host, Mount, Router
from starlette.types import Receive, Scope, Send

STATES = "devstack.states"
"""The key of a request's scope that holds the lifespan states, by the id of each `core_of`."""

_WRAPPED = ("app", "asgi_app", "application", "other_asgi_app", "_app")


def core_of(app: Any) -> Any:
    """Return the Starlette app or router behind some middleware, or else the app itself."""
    found = [app]
    for each in found:
        if isinstance(each, Starlette | Router):
            return each
        inside = [getattr(each, "__dict__", {}).get(name) for name in _WRAPPED]
        if isinstance(each, partial):
            inside += [each.func, *each.args, *each.keywords.values()]
        inside += closure_of(each).values()
        found += [one for one in inside if callable(one) and not any(one is f for f in found)]
    return app


def closure_of(function: Any) -> dict[str, Any]:
    values = {}
    if inspect.isfunction(function):
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        for name, cell in cells:
            with contextlib.suppress(ValueError):  # It has no value yet.
                values[name] = cell.cell_contents
    return values


def router_of(core: Any) -> Router | None:
    router = core.router if isinstance(core, Starlette) else core
    return router if isinstance(router, Router) else None


def mounts_of(core: Any) -> Iterator[Mount | Host]:
    """Yield an app's mounts. FastAPI serves copies of an included router's, so both come."""
    if (router := router_of(core)) is None:
        return
    expand = getattr(sys.modules.get("fastapi.routing"), "iter_route_contexts", None)
    for route in router.routes:
        if isinstance(route, Mount | Host):
            yield route
        elif expand and (originals := list(mounts_of(getattr(route, "original_router", None)))):
            copies = (context._effective_route for context in expand([route]))
            yield from (copy for copy in copies if isinstance(copy, Mount | Host))
            yield from originals


def pass_state_through(route: Mount | Host) -> None:
    """Make a route add its app's state to a request. It does nothing under another server."""
    if not isinstance(route.handle, _WithState):
        route.handle = _WithState(route.handle, core_of(route.app))  # type: ignore[method-assign]


class _WithState:
    def __init__(self, handle: Callable[..., Any], core: Any) -> None:
        self._handle = handle
        self._core = core

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        own = scope.get(STATES, {}).get(id(self._core), {})
        # In place, because outer middleware reads what a handler has put in the state.
        state = scope.get("state", {})
        hidden = {key: state[key] for key in own if key in state}
        state.update(own)
        try:
            await self._handle(scope, receive, send)
        finally:
            state.update(hidden)


class _Observed:
    def __init__(self, lifespan: Any, tell: Callable[[Any], None]) -> None:
        self.lifespan = lifespan
        self._tell = tell

    @contextlib.asynccontextmanager
    async def __call__(self, app: Any) -> Any:
        async with self.lifespan(app) as state:
            self._tell(state)
            yield state


@contextlib.contextmanager
def observing(router: Router, tell: Callable[[Any], None]) -> Iterator[None]:
    """Call `tell` with the state, if anyone starts a router's lifespan meanwhile."""
    router.lifespan_context = observed = _Observed(router.lifespan_context, tell)
    try:
        yield
    finally:
        if router.lifespan_context is observed:
            router.lifespan_context = observed.lifespan


@contextlib.contextmanager
def without_lifespan(router: Router) -> Iterator[None]:
    lifespan, router.lifespan_context = router.lifespan_context, lambda _: contextlib.nullcontext()
    try:
        yield
    finally:
        router.lifespan_context = lifespan


def lifespans_of(router: Router) -> list[Any]:
    """Return the functions that the user gave a router for starting up, its own first."""

    def parts(lifespan: Any) -> list[Any]:
        if isinstance(lifespan, _Observed):
            return parts(lifespan.lifespan)
        merged = closure_of(getattr(lifespan, "__wrapped__", None))
        if merged.keys() == {"original_context", "nested_context"}:
            return parts(merged["original_context"]) + parts(merged["nested_context"])
        if type(lifespan).__name__ == "_DefaultLifespan":
            return [lifespan] if getattr(lifespan._router, "on_startup", None) else []
        return [] if getattr(lifespan, "__name__", "") == "_lifespan_dependencies" else [lifespan]

    return parts(router.lifespan_context)


def generator_of(manager: object) -> Any:
    """Return the generator of an `asynccontextmanager`, or None for another context manager."""
    generator = getattr(manager, "gen", None)
    return generator if inspect.isasyncgen(generator) else None


def handlers_of(app: Any, seen: set[int] | None = None) -> Iterator[Any]:
    """Yield an app, and the endpoints, dependencies and lifespans in it. Flask's views count."""
    seen = set() if seen is None else seen
    if id(app) in seen:
        return
    seen.add(id(app))
    yield app
    yield from getattr(app, "__dict__", {}).get("view_functions", {}).values()
    if (router := router_of(core_of(app))) is None:
        return
    yield from lifespans_of(router)
    for route in router.routes:
        dependants = [route.dependant] if hasattr(route, "dependant") else []
        for dependant in dependants:
            dependants += dependant.dependencies
            yield dependant.call
        for name in ("original_router", "endpoint", "app"):
            if (inner := getattr(route, name, None)) is not None:
                yield from handlers_of(inner, seen)
                break
