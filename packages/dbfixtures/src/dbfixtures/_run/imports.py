"""Hearing that a module has been imported, before whoever imports it can use it.

An app's Python child loads this file too, so its imports are of the standard library.
"""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable, Container, Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_waiting: dict[str, Callable[[Any], object]] = {}


def after_import(name: str, callback: Callable[[Any], object]) -> None:
    """Call it with the module now, if that is loaded, and each time that it is imported."""
    _waiting[name] = callback  # It may be imported again, as after an in-process pytest run.
    _call_waiting(name)
    if _lasting not in sys.meta_path:
        sys.meta_path.insert(0, _lasting)


def _call_waiting(name: str) -> None:
    if (module := sys.modules.get(name)) is not None:
        _waiting[name](module)


@contextlib.contextmanager
def listening(names: Container[str], imported: Callable[[str], None]) -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Finder(names, imported))
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):  # A test has put back an older list.
            sys.meta_path.remove(finder)


class _Finder:
    """A finder for `sys.meta_path`. It leaves the finding and the loading to the others."""

    def __init__(self, names: Container[str], imported: Callable[[str], None]) -> None:
        self._names = names
        self._imported = imported

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in self._names or self not in sys.meta_path:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                if hasattr(spec.loader, "exec_module"):
                    loader: Any = _Loader(spec, self._imported)
                    spec.loader = loader
                return spec
        return None


class _Loader:
    """It stands in for a module's real loader until the module is run."""

    def __init__(self, spec: ModuleSpec, imported: Callable[[str], None]) -> None:
        self._spec = spec
        self._real: Any = spec.loader
        self._imported = imported

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def exec_module(self, module: ModuleType) -> None:
        __tracebackhide__ = True
        module.__loader__ = self._spec.loader = self._real
        self._real.exec_module(module)
        self._imported(self._spec.name)


_lasting = _Finder(_waiting, _call_waiting)
