"""What a loaded module has kept: from its import, and in the caches of its functions."""

import ast
import contextlib
import enum
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial
from pathlib import PurePath
from types import FunctionType, ModuleType
from typing import Any

from devstack._layers.loading.reads import Reads, reads_of, reads_of_call
from devstack._layers.loading.scope import MISSING, Use, attribute, unwrapped
from devstack._layers.loading.sources import (
    Function,
    definition_of,
    dotted,
    is_foreign,
    is_test,
    loaded,
    memos_in,
    namespace_of,
    source_in,
)

_PLAIN = (str, bytes, int, float, type(None), PurePath)


@dataclass(frozen=True)
class Cache:
    """A place that a function fills at its first call, such as an `lru_cache` or a global."""

    reads: Reads
    prepare: Callable[[], Callable[[], None] | None]
    """Empties it if that is safe. If it is empty then, returns what will empty it again."""


@dataclass(frozen=True)
class Kept:
    at_import: Reads
    caches: list[Cache]


_known: "weakref.WeakKeyDictionary[ModuleType, dict[str, Kept]]" = weakref.WeakKeyDictionary()


def kept_by(module: ModuleType, own: str) -> Kept:
    known = _known.setdefault(module, {})
    if own not in known or module.__name__ == "__main__":
        namespace = namespace_of(module)
        source = source_in(namespace)
        body = _part_that_has_run(source.tree.body if source else [], namespace)
        known[own] = Kept(reads_of(body, namespace, own), list(_caches(namespace, own)))
    return known[own]


def _part_that_has_run(body: list[ast.stmt], namespace: dict[str, Any]) -> list[ast.AST]:
    if not is_test(namespace["__name__"]):
        return list(body)
    # A script is still running, and nothing keeps what a test's annotations name.
    nodes: list[ast.AST] = []
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            nodes += [*node.decorator_list, *node.args.defaults]
        elif namespace["__name__"] != "__main__":
            nodes.append(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            nodes += [node] if getattr(target, "id", None) in namespace else []
    return nodes


def _caches(namespace: dict[str, Any], own: str) -> Iterator[Cache]:
    name = namespace["__name__"]
    for path, value in _callables(namespace, own):
        owner = namespace[path[0]] if len(path) > 1 else MISSING
        reads = cache(partial(reads_of_call, value, owner, own))
        if _cache_clear(value) is not None:
            yield Cache(reads(), partial(_clear, Use(name, path)))
        if (node := definition_of(function := unwrapped(value))) is None:
            continue
        memos = memos_in(node) | ({("self", path[-1])} if type(value) is cached_property else set())
        for memo in memos:
            if memo[0] in ("self", "cls") and len(path) > 1 and len(memo) > 1:
                place = Use(name, (path[0], *memo[1:]))
                is_shared = issubclass(type(attribute(owner, memo[1])), dict | list | set)
                if memo[0] == "self" and issubclass(type(owner), type) and not is_shared:
                    continue  # It fills an instance, which its own module answers for.
            elif memo[0] in namespace and memo[0] not in function.__code__.co_varnames:
                place = Use(name, memo)
            else:
                continue
            given = _is_filled_from_argument(memo, node) and path[-1] != "__init__"
            yield Cache(Reads({"*"}) if given else reads(), partial(_prepare_memo, place))


def _is_filled_from_argument(memo: tuple[str, ...], function: Function) -> bool:
    """As in ``if engine is None: engine = connect(url)``, which keeps its first caller's value."""
    parameters = {each.arg for each in ast.walk(function.args) if isinstance(each, ast.arg)}
    return any(
        getattr(each, "id", None) in parameters - {"self", "cls"}
        for branch in ast.walk(function)
        if isinstance(branch, ast.If) and memo in map(dotted, ast.walk(branch.test))
        for node in ast.walk(function)
        if isinstance(node, ast.Assign) and dotted(node.targets[0]) == memo
        for each in ast.walk(node.value)
    )


def _callables(namespace: dict[str, Any], own: str) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Yield what a module defines, and the methods of its classes and of its objects."""
    source = source_in(namespace)
    imported = {binding.name for binding in source.bindings} if source else set()
    for name, value in list(namespace.items()):
        if name in imported or name.startswith("__"):
            continue
        home = unwrapped(value).__globals__ if type(unwrapped(value)) is FunctionType else namespace
        if home is namespace or _cache_clear(value):
            yield (name,), value
        for kind in (value if issubclass(type(value), type) else type(value)).__mro__:
            if not is_foreign(namespace_of(loaded(kind.__module__)), own):
                yield from (((name, key), method) for key, method in list(vars(kind).items()))


def _cache_clear(value: Any) -> Callable[[], None] | None:
    if issubclass(type(value), staticmethod | classmethod):
        value = value.__func__
    is_cache = attribute(value, "cache_clear") is not MISSING and not issubclass(type(value), type)
    return value.cache_clear if is_cache else None


def _clear(place: Use) -> Callable[[], None]:
    clear = _cache_clear(_at(place)) or (lambda: None)
    clear()
    return clear


def _prepare_memo(place: Use) -> Callable[[], None] | None:
    value, owner = _at(place), _at(Use(place.module, place.path[:-1]))
    if any(type(value) is kind for kind in (dict, list, set)):
        return None if value else value.clear
    if value is None or value is False:
        return partial(setattr, owner, place.path[-1], value)
    if value is MISSING or "property" in type(value).__name__:
        return partial(_forget, owner, place.path[-1], value)
    return None


def _forget(owner: Any, name: str, empty: Any) -> None:
    if attribute(owner, name) is not empty:
        with contextlib.suppress(AttributeError):
            delattr(owner, name)


def _at(use: Use) -> Any:
    value: Any = loaded(use.module) or MISSING
    for name in use.path:
        value = attribute(value, name)
    return value


def value_of(use: Use) -> Any:
    """Return the plain value that a use leads to, or else the first object that is no module."""
    value: Any = loaded(use.module) or MISSING
    first = MISSING
    for name in use.path:
        value = attribute(value, name)
        if is_plain(value):
            return value
        if first is MISSING and not issubclass(type(value), ModuleType):
            first = value
    if first is MISSING and issubclass(type(value), ModuleType):
        return _Contents(value)
    return first


class _Contents:
    """A module that is handed on whole, as in ``app.config.from_object(settings)``."""

    def __init__(self, module: ModuleType) -> None:
        self.values = {n: v for n, v in namespace_of(module).items() if not n.startswith("_")}


def is_same(old: Any, new: Any) -> bool:
    if type(old) is _Contents and type(new) is _Contents:
        return all(is_same(value, new.values.get(name)) for name, value in old.values.items())
    return old is new or (is_plain(old) and is_plain(new) and old == new)


def is_plain(value: Any) -> bool:
    if type(value) is tuple or type(value) is frozenset:
        return all(map(is_plain, value))
    return issubclass(type(value), _PLAIN) and not issubclass(type(value), enum.Enum)
