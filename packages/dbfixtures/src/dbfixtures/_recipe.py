"""How a golden is made, and the key that changes whenever the result could."""

import contextlib
import enum
import functools
import hashlib
import importlib.metadata
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from dbfixtures._errors import GoldenError
from dbfixtures._inputs import Inputs, hash_of

FORMAT = 1
"""Part of every key and of the cache's path. Raise it when a stored golden's meaning changes."""

StrPath = str | os.PathLike[str]


@dataclass(frozen=True)
class Key:
    text: str
    lasting: bool
    """Whether the golden may be kept for later runs."""
    inputs: Inputs


class Recipe:
    def __init__(
        self,
        declared_in: Path,
        builder: Callable[..., Any],
        *,
        inputs: StrPath | Iterable[StrPath],
        packages: str | Iterable[str],
        options: Mapping[str, object],
    ) -> None:
        self.builder = builder
        self.name: str = getattr(_innermost(builder), "__name__", type(builder).__name__)
        self.file = declared_in
        listed = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
        self._patterns = [os.fspath(pattern) for pattern in listed]
        self._packages = [packages] if isinstance(packages, str) else list(packages)
        # Read now, while the files still hold the code that has been loaded from them.
        files = [declared_in, *filter(None, map(_file_of, [builder, *options.values()]))]
        self._sources = [hash_of(file) if file.is_file() else None for file in files]
        self._variant = _describe([builder, dict(options)])

    @property
    def family(self) -> str:
        """The same for every version of this golden, and for no other golden."""
        return _hash([str(self.file), self._variant])[:16]

    def key(self, engine: str, parent: Key | None) -> Key:
        inputs = Inputs(self.file.parent, self._patterns)
        lasting = (
            bool(self._patterns)
            and self._sources[0] is not None  # Not typed at a prompt.
            and (parent is None or parent.lasting)
            and not inputs.loaded_before_an_edit()
        )
        parts = {
            "format": FORMAT,
            "engine": engine,
            "parent": parent and parent.text,
            "sources": self._sources,
            "variant": self._variant,
            # Tells apart two lambdas, or two functions of one name, in the same file.
            "line": getattr(
                getattr(_innermost(self.builder), "__code__", None), "co_firstlineno", 0
            ),
            "inputs": inputs.hashes,
            "packages": {name: _version_of(name) for name in self._packages},
        }
        return Key(_hash(parts)[:32], lasting, inputs)


def _hash(parts: object) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()


def _version_of(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        raise GoldenError(f"packages: no distribution named {package!r} is installed") from None


def _innermost(function: Any) -> Any:
    while isinstance(function, functools.partial):
        function = function.func
    return inspect.unwrap(function)


def _file_of(function: object) -> Path | None:
    code = getattr(_innermost(function), "__code__", None)
    return None if code is None else Path(code.co_filename)


# Containers as first seen. One that a builder appends to is still the same argument.
_first_seen: dict[int, tuple[object, str]] = {}


def _describe(value: Any, inside: tuple[int, ...] = ()) -> str:
    """Describe a value alike in every process, with what a function has captured.

    One function can serve many goldens, as in ``def at(version): return golden(lambda ...)``.
    """
    if id(value) in inside:
        return "..."
    describe = functools.partial(_describe, inside=(*inside, id(value)))
    if value is None or isinstance(value, str | bytes | int | float | PurePath | enum.Enum):
        return repr(value)
    if isinstance(value, list | tuple | set | frozenset | dict):
        if id(value) not in _first_seen:
            members = [*value.items()] if isinstance(value, dict) else value
            texts = [describe(member) for member in members]
            ordered = sorted(texts) if isinstance(value, set | frozenset) else texts
            _first_seen[id(value)] = value, f"[{', '.join(ordered)}]"
        return _first_seen[id(value)][1]
    if isinstance(value, functools.partial):
        return describe((value.func, value.args, value.keywords))
    if inspect.ismethod(value):
        return describe((value.__func__, value.__self__))
    if inspect.isfunction(value):
        captured = []
        for cell in value.__closure__ or ():
            with contextlib.suppress(ValueError):  # Not yet assigned.
                captured.append(cell.cell_contents)
        return value.__qualname__ + describe((captured, value.__defaults__, value.__kwdefaults__))
    if inspect.isclass(value) or inspect.ismodule(value):
        return str(value.__name__)
    if " at 0x" not in repr(value):
        return repr(value)  # A date, a decimal, a dataclass, a model.
    public = {k: v for k, v in getattr(value, "__dict__", {}).items() if not k.startswith("_")}
    return type(value).__qualname__ + (describe(public) if len(inside) < 8 else "")
