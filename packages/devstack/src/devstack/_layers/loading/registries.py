"""Finding the modules to whose routers, table metadata or lists another module adds at import.

If only the module that adds ran again, its old routes would stay, and come before the new ones.
"""

import ast
import functools
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from devstack._layers.loading.scope import MISSING, Scope, Use, attribute
from devstack._layers.loading.sources import Source, dotted, outside_functions, source_of

_ROUTERS = ("routes", "router", "view_functions")
_ADDERS = ("add", "append", "extend", "insert", "setdefault", "update")


def registries_of(name: str, *, only_routers: bool = False) -> set[str]:
    """The module need not be loaded, but only loaded modules are found."""
    if (source := source_of(name)) is None:
        return set()
    scope = Scope(source, {})
    found = set()
    for path, how in _places(source):
        for end in range(1, len(path) + 1):
            value = scope.find(path[:end])
            if type(value) is ModuleType:
                continue
            is_added_to = (how == "base" and _has(value, "metadata")) or (
                how == "item" and issubclass(type(value), list | dict | set)
            )
            is_router = _has(value, *_ROUTERS) and not issubclass(type(value), type)
            if (is_router or (is_added_to and not only_routers)) and (use := scope.use(path)):
                owner = scope.find(path[: end - 1]) if end > 1 else None
                if type(owner) is ModuleType:
                    use = Use(owner.__name__, path[end - 1 :])
                found.add(_home_of(use.module, "".join(use.path[:1])))
                break
    return found - {name}


@functools.cache
def _places(source: Source) -> list[tuple[tuple[str, ...], str]]:
    places = [each for node in outside_functions(source.tree.body) for each in _changed_by(node)]
    return [each for each in dict.fromkeys(places) if each[0] and each[0][0]]


def _changed_by(node: ast.AST) -> Iterator[tuple[tuple[str, ...], str]]:
    for each in [*getattr(node, "decorator_list", ()), *getattr(node, "bases", ())]:
        yield dotted(each.func if isinstance(each, ast.Call) else each), "base"
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        yield dotted(node.value), "item"
    elif isinstance(node, ast.Call):
        *owner, method = dotted(node.func)
        yield tuple(owner), "item" if method in _ADDERS else "call"
        if method not in ("include_router", "register_blueprint", "mount", "Mount"):
            yield from ((dotted(each), "call") for each in node.args)  # As in add_routes(app).


def _has(value: Any, *names: str) -> bool:
    return any(attribute(value, name) is not MISSING for name in names)


def _home_of(module: str, name: str) -> str:
    for _ in range(10):
        source = source_of(module)
        binding = next((b for b in (source.bindings if source else ()) if b.name == name), None)
        if binding is None or binding.attribute is None:
            break
        module, name = binding.module, binding.attribute
    return module
