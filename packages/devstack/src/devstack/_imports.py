"""Importing ``"pkg.module:attribute"``, if need be as a copy that belongs to one stack."""

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from devstack._errors import suggest


def split_target(target: str) -> tuple[str, str]:
    if not re.fullmatch(r"\w+(\.\w+)*:\w+(\.\w+)*", target):
        raise ValueError(f"{target!r} is not of the form 'package.module:attribute'")
    module, attribute = target.split(":")
    return module, attribute


def import_target(target: str) -> Any:
    module_name, attribute = split_target(target)
    module = importlib.import_module(module_name)
    if not hasattr(module, first := attribute.partition(".")[0]):
        raise ImportError(
            f"module {module_name!r} has no attribute {first!r}.{suggest(first, vars(module))}",
            name=module_name,
        )
    return functools.reduce(getattr, attribute.split("."), module)


@contextlib.contextmanager
def fresh_imports(targets: Sequence[str]) -> Iterator[list[Any]]:
    """Import some apps anew, and forget on leaving the modules of theirs that this loaded.

    An app reads its environment, and makes its engines and caches, when it is imported. Kept in
    `sys.modules`, it would carry the first test's database into every later test.

    Modules that were loaded earlier stay shared. But if a target itself was, its project
    has probably read the wrong environment, so the project's modules are set aside meanwhile.
    """
    modules = {split_target(target)[0] for target in targets}
    stale = {_top(name) for name in modules if name in sys.modules}
    set_aside = _take(list(_belonging_to(stale, sys.modules.keys() - {"__main__"})))
    before = set(sys.modules)
    loaded: dict[str, ModuleType] = {}
    try:
        try:
            apps = [import_target(target) for target in targets]
        finally:
            loaded = _belonging_to({_top(name) for name in modules}, sys.modules.keys() - before)
            # Neighbours that the apps have no use for, such as the tests, go straight back.
            sys.modules.update({n: m for n, m in set_aside.items() if _top(n) not in loaded})
        yield apps
    finally:
        ours = {name for name in loaded if sys.modules.get(name) is loaded[name]}
        # The app's later imports go too, or they would be left without their package.
        _take([name for name in list(sys.modules) if name in ours or _top(name) in ours])
        sys.modules.update({n: m for n, m in set_aside.items() if _top(n) in ours})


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


def _belonging_to(packages: set[str], names: set[str]) -> dict[str, ModuleType]:
    """Pick the modules of these packages, and of their neighbours in a project's own folder."""
    if not packages:
        return {}
    projects = {
        folder
        for package in packages
        if (folder := _folder_of(package)) and not folder.name.endswith("-packages")
    }
    return {
        name: sys.modules[name]
        for name in names
        if _top(name) in packages or _folder_of(_top(name)) in projects
    }


def _folder_of(top_level: str) -> Path | None:
    """Return the entry of `sys.path` in which a module or package was found."""
    members = getattr(sys.modules.get(top_level), "__dict__", {})  # Wakes no lazy module.
    place = next(iter(members.get("__path__") or ()), None) or members.get("__file__")
    return Path(place).parent if isinstance(place, str) else None
