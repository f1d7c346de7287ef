"""Starting the apps that are mounted inside other apps, which Starlette does not do.

Many outer apps make up for that in their own lifespan, in one of several ways. So an outer app
starts first, while we watch what it runs, and an inner one starts only if that left it out:

- A router tells us when its lifespan is entered.
- A lifespan function may be called directly, or what it returns may be, as with an MCP server's
  `session_manager.run()`. Either way the same async generator starts, with the same values.
- An app of another framework is running if a new task is inside it with a lifespan scope.
"""

import asyncio
import contextlib
import inspect
import sys
from collections.abc import AsyncIterator, Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from types import CodeType
from typing import Any

from starlette.routing import Mount

from devstack._internals.starlette_routes import (
    core_of,
    generator_of,
    lifespans_of,
    mounts_of,
    observing,
    pass_state_through,
    router_of,
    without_lifespan,
)
from devstack._layers.http.lifespan import lifespan


@dataclass
class _App:
    outermost: Any
    core: Any
    """The same app without the middleware around it."""
    path: str
    served_directly: bool
    containers: dict[int, Any] = field(default_factory=dict)
    others: dict[int, Any] = field(default_factory=dict)
    """Other middleware around it that the server serves directly. Each may have a lifespan too."""


@dataclass
class _Seen:
    """What the lifespans of one server have run while they started."""

    states: dict[int, dict[str, Any]] = field(default_factory=dict)
    generators: list[tuple[CodeType, dict[str, Any]]] = field(default_factory=list)
    tasks: set["asyncio.Task[Any]"] = field(default_factory=set)
    watching: bool = True


_seen: ContextVar[_Seen | None] = ContextVar("devstack_lifespans", default=None)


@contextlib.asynccontextmanager
async def lifespans(apps: Mapping[str, Any]) -> AsyncIterator[dict[int, dict[str, Any]]]:
    """Start some ASGI apps and all that are inside them. Give their states by `id(core_of())`."""
    seen = _Seen()
    states: dict[int, dict[str, Any]] = {}
    async with contextlib.AsyncExitStack() as running:
        # A lifespan may mount more apps, so they are looked for again after each.
        while waiting := [app for app in _find(apps) if id(app.core) not in states]:
            cores = {id(app.core) for app in waiting}
            app = next((a for a in waiting if cores.isdisjoint(a.containers)), waiting[0])
            key = id(app.core)
            if app.containers and _is_running(app, seen):
                states[key] = seen.states.get(key, {})
                continue
            with _watching(seen, [each for each in waiting if each.containers or each.others]):
                start = partial(lifespan, prefix=app.path, nested=not app.served_directly)
                states[key] = await running.enter_async_context(start(app.outermost))
                for other in app.others.values():
                    router = router_of(app.core) if key in seen.states else None
                    with without_lifespan(router) if router else contextlib.nullcontext():
                        states[key] |= await running.enter_async_context(start(other))
                if app.containers and app.core is not app.outermost and key not in seen.states:
                    # The middleware has not passed the lifespan on.
                    states[key] |= await running.enter_async_context(start(app.core))
        seen.watching = False
        seen.generators.clear()
        yield states


def _find(apps: Mapping[str, Any]) -> list[_App]:
    found: dict[int, _App] = {}
    for prefix, app in apps.items():
        core = core_of(app)
        first = found.setdefault(id(core), _App(app, core, prefix, served_directly=True))
        if app is not first.outermost:
            first.others[id(app)] = app

    def look_into(outer: _App, around: dict[int, Any]) -> None:
        around = {**around, id(outer.core): outer.core}
        for route in mounts_of(outer.core):
            pass_state_through(route)
            if id(core := core_of(route.app)) not in around:
                path = outer.path + route.path if isinstance(route, Mount) else route.host
                inner = found.setdefault(id(core), _App(route.app, core, path, False))
                inner.containers |= around
                look_into(inner, around)

    for app in list(found.values()):
        look_into(app, {})
    return list(found.values())


@contextlib.contextmanager
def _watching(seen: _Seen, apps: list[_App]) -> Iterator[None]:
    if not apps:
        yield
        return
    # The hook belongs to the thread, and the loop takes it away again when it stops running.
    hook = sys.get_asyncgen_hooks().firstiter
    if not (isinstance(hook, partial) and hook.func is _note_generator):
        sys.set_asyncgen_hooks(firstiter=partial(_note_generator, hook))
    tasks = asyncio.all_tasks()
    with contextlib.ExitStack() as held:
        held.callback(_seen.reset, _seen.set(seen))
        for app in apps:
            if (router := router_of(app.core)) is not None:
                held.enter_context(observing(router, partial(_note_state, id(app.core))))
        yield
    seen.tasks |= asyncio.all_tasks() - tasks


def _note_state(key: int, state: Mapping[str, Any] | None) -> None:
    if (seen := _seen.get()) is not None:
        seen.states[key] = dict(state or {})


def _note_generator(loops_hook: Any, generator: Any) -> None:
    if (seen := _seen.get()) is not None and seen.watching:
        seen.generators.append((generator.ag_code, dict(generator.ag_frame.f_locals)))
    if loops_hook is not None:
        loops_hook(generator)


def _is_running(app: _App, seen: _Seen) -> bool:
    if (router := router_of(app.core)) is None:
        return any(_is_in_lifespan(task, app.core) for task in seen.tasks)
    if id(app.core) in seen.states:
        return True
    if not (functions := lifespans_of(router)):
        return False
    for outer in filter(None, map(router_of, app.containers.values())):
        if functions[0] in lifespans_of(outer):
            return True
    # This makes the context manager without entering it.
    if (generator := generator_of(functions[0](app.core))) is None:
        return False
    wanted = generator.ag_frame.f_locals
    # The outer app may have passed itself as the argument, or None.
    stand_ins = {id(app.core), id(None), *app.containers}
    return any(
        code is generator.ag_code
        and all(
            id(values.get(name)) in (stand_ins if value is app.core else {id(value)})
            for name, value in wanted.items()
        )
        for code, values in seen.generators
    )


def _is_in_lifespan(task: "asyncio.Task[Any]", app: Any) -> bool:
    coroutine: Any = task.get_coro()
    while inspect.iscoroutine(coroutine) and (frame := coroutine.cr_frame) is not None:
        values = list(frame.f_locals.values())
        inside = frame.f_code is getattr(app, "__code__", None) or any(v is app for v in values[:1])
        if inside and any(type(v) is dict and v.get("type") == "lifespan" for v in values):
            return True
        coroutine = coroutine.cr_await
    return False
