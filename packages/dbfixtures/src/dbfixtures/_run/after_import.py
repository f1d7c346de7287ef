"""Calling a function as soon as a module has been imported, without importing it."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable
from typing import Any

_waiting: dict[str, Callable[[Any], object]] = {}
_being_found: set[str] = set()


def after_import(name: str, callback: Callable[[Any], object]) -> None:
    if sys.modules.get(name) is not None:
        callback(sys.modules[name])
    _waiting[name] = callback  # It may also be imported again, as after an in-process pytest run.
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> Any:
        if name not in _waiting or name in _being_found or name in sys.modules:
            return None
        _being_found.add(name)
        try:
            spec: Any = importlib.util.find_spec(name)
        finally:
            _being_found.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader)
        return spec


class _Loader:
    def __init__(self, loader: Any) -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        _waiting[module.__spec__.name](module)


_finder = _Finder()
