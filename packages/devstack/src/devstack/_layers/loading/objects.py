"""Finding out what an app object depends on, when no string says where it came from."""

import sys
from types import CodeType, FunctionType, MethodType
from typing import Any

from devstack._internals.starlette_routes import closure_of, core_of, handlers_of
from devstack._layers.loading.graph import loaded_in, modules_of
from devstack._layers.loading.reads import Reads, reads_of_call
from devstack._layers.loading.scope import MISSING, unwrapped
from devstack._layers.loading.sources import (
    is_builtin,
    is_foreign,
    is_test,
    loaded,
    namespace_of,
    source_in,
    top_of,
)

_FRAMEWORKS = ("a2wsgi", "django", "fastapi", "flask", "mcp", "starlette", "werkzeug")


class AppObject:
    def __init__(self, app: Any) -> None:
        self._core = core_of(app)
        handlers = _functions_in(handlers_of(app))
        self._held = [value for each in handlers for value in closure_of(each).values()]
        self._functions = handlers + _functions_in(self._held)
        self._homes = [name for name in list(sys.modules) if _holds(name, app, self._core)]
        names = [*self._homes, *(each.__module__ for each in self._functions)]
        self._roots = [name for name in names if not is_test(name)]
        self.package = top_of(next(iter(self._roots), ""))

    def modules(self) -> set[str]:
        """Return the modules that hold the app or its handlers, and all that they import."""
        roots, tests = set(self._roots), set()
        # A test's module imports much that the app has no use for, so only what it names counts.
        for function in self._functions:
            if is_test(function.__module__) and (source := source_in(function.__globals__)):
                names = _names_in(function.__code__)
                for each in source.bindings:
                    if each.name in names:
                        roots |= {each.loads, f"{each.loads}.{each.attribute}"}
                names -= {each.name for each in source.bindings}
                if names & function.__globals__.keys():
                    tests.add(function.__module__)
        return modules_of(roots, self.package) | tests

    def makers(self) -> dict[str, Reads]:
        """Return, by name, the functions and settings classes that have configured the app."""
        if any(not is_test(name) for name in self._homes):
            return {}  # It was made when its module was imported.
        makers = [
            each.__globals__.get(each.__qualname__.partition(".")[0])
            for each in self._functions
            if ".<locals>." in each.__qualname__ and not each.__qualname__.startswith("test")
        ]
        makers = makers or [
            function
            for name in loaded_in(self.package)
            for function in list(namespace_of(loaded(name)).values())
            if type(function) is FunctionType
            and type(self._core).__name__ in function.__code__.co_names
        ]
        state = getattr(getattr(self._core, "state", None), "__dict__", {})
        values = [*self._held, *(v for d in state.values() if type(d) is dict for v in d.values())]
        makers += [type(value) for value in values if hasattr(type(value), "model_fields")]
        return {
            f"{each.__module__}.{each.__name__}": reads_of_call(each, MISSING, self.package)
            for each in makers
            if isinstance(each, FunctionType | type)
        }


def _holds(name: str, *apps: Any) -> bool:
    if is_builtin(name):
        return False
    namespace = namespace_of(loaded(name))
    # Searching every name of every library would take too long.
    keys = ["app", "application"] if is_foreign(namespace, "") else list(namespace)
    return any(namespace.get(key, MISSING) is app for key in keys for app in apps)


def _functions_in(handlers: Any) -> list[FunctionType]:
    found = []
    for each in handlers:
        handler = unwrapped(each.__func__ if type(each) is MethodType else each)
        if type(handler) is not FunctionType and callable(handler):
            handler = type(handler).__call__
        if type(handler) is FunctionType:
            module = handler.__module__ or "builtins"
            if not is_builtin(module) and top_of(module) not in _FRAMEWORKS:
                found.append(handler)
    return found


def _names_in(code: CodeType) -> set[str]:
    inner = [_names_in(each) for each in code.co_consts if isinstance(each, CodeType)]
    return set(code.co_names).union(*inner)
