"""Importing ``"pkg.module:name"`` or ``"pkg.module:factory()"``, if need be anew."""

import contextlib
import functools
import importlib.util
import re
import sys
from collections.abc import Container, Iterator, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from devstack._model.errors import suggest


def split_target(target: str) -> tuple[str, str]:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*(\(\))?", target):
        raise ValueError(f"{target!r} is not of the form 'package.module:attribute'")
    module, attribute = target.split(":")
    return module, attribute


def import_target(target: str) -> Any:
    module_name, attribute = split_target(target)
    attribute, call, _ = attribute.partition("()")
    module = importlib.import_module(module_name)
    if not hasattr(module, first := attribute.partition(".")[0]):
        raise ImportError(
            f"module {module_name!r} has no attribute {first!r}.{suggest(first, vars(module))}",
            name=module_name,
        )
    found: Any = functools.reduce(getattr, attribute.split("."), module)
    return found() if call else found


@contextlib.contextmanager
def fresh_imports(targets: Sequence[str]) -> Iterator[list[Any]]:
    """Import some apps anew, and forget on leaving the modules of theirs that this loaded.

    An app reads its environment, and makes its engines and caches, when it is imported. Kept in
    `sys.modules`, it would carry the first test's database into every later test.

    Modules that were loaded earlier stay shared. But if a target itself was, its project
    has probably read the wrong environment, so the project's modules are set aside meanwhile.
    """
    modules = {split_target(target)[0] for target in targets}
    project = _Project({_top(name) for name in modules})
    stale = not modules.isdisjoint(sys.modules)
    set_aside = _take(project.modules() if stale else [])
    shared = set(sys.modules)
    try:
        apps = [import_target(target) for target in targets]
        # What the apps have no use for, such as the tests, goes straight back.
        unused = {name: set_aside[name] for name in set_aside if _top(name) not in sys.modules}
        sys.modules.update(unused)
        shared.update(unused)
        yield apps
    finally:
        _take(project.modules(excluding=shared))
        sys.modules.update(set_aside)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _take(names: Sequence[str]) -> dict[str, ModuleType]:
    taken = {name: sys.modules.pop(name) for name in names}
    for name, module in taken.items():
        # `from package import module` would still find it on a package that stays.
        parent, _, child = name.rpartition(".")
        if parent in sys.modules and vars(sys.modules[parent]).get(child) is module:
            delattr(sys.modules[parent], child)
    return taken


class _Project:
    """Some top-level packages and, unless they are installed ones, their neighbours."""

    def __init__(self, packages: set[str]) -> None:
        self._packages = packages - sys.stdlib_module_names - {"__main__"}
        folders = {_folder_of(importlib.util.find_spec(name)) for name in self._packages}
        self._folders = {f for f in folders if f is not None and not f.name.endswith("-packages")}

    def modules(self, excluding: Container[str] = ()) -> list[str]:
        return [name for name in list(sys.modules) if name not in excluding and self._has(name)]

    def _has(self, name: str) -> bool:
        # Through __dict__, which wakes no lazy module.
        spec = getattr(sys.modules.get(_top(name)), "__dict__", {}).get("__spec__")
        neighbour = name != "__main__" and _folder_of(spec) in self._folders
        return neighbour or _top(name) in self._packages


def _folder_of(spec: ModuleSpec | None) -> Path | None:
    """Return the entry of `sys.path` in which a top-level module or package lies."""
    if spec is None:
        return None
    place = next(iter(spec.submodule_search_locations or ()), None)
    place = place or (spec.origin if spec.has_location else None)
    return Path(place).parent if place else None
