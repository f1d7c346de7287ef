"""How a golden is made, and the key that changes whenever the result could."""

import collections
import functools
import hashlib
import importlib.metadata
import inspect
import json
import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dbfixtures import _clock
from dbfixtures._description import describe
from dbfixtures._errors import GoldenError
from dbfixtures._inputs import Inputs, hash_of

FORMAT = 1
"""Part of every key and of the cache's path. Raise it when a stored golden's meaning changes."""

RECIPE_DIGITS = 24

StrPath = str | os.PathLike[str]

_namesakes: collections.Counter[tuple[str, str]] = collections.Counter()


@dataclass(frozen=True)
class Key:
    recipe: str
    """A hash of all that is known before the build. Every stored build's key begins with it."""
    may_last: bool
    """Whether the golden may be kept for later runs, if its build allows that too."""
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
        self._declared = _clock.now()
        # Read now, while the files still hold the code that has been loaded from them.
        self._source = hash_of(declared_in) if declared_in.is_file() else None
        self._variant = describe([builder, _innermost(builder), dict(options)], code=True)
        name = str(declared_in), describe([builder, dict(options)], code=False)
        _namesakes[name] += 1
        self.family = _hash([name, _namesakes[name]])[:16]
        """The same for every version of this golden, and for no other golden."""

    def key(self, engine: str, parent: Key | None) -> Key:
        inputs = Inputs(self.file.parent, self._patterns)
        lasting = (
            bool(self._patterns)
            and self._source is not None  # Not typed at a prompt.
            and (parent is None or parent.may_last)
            and not inputs.read_before_an_edit(self._declared)
        )
        parts = {
            "format": FORMAT,
            "engine": engine,
            "parent": parent and parent.recipe,
            "source": self._source,
            # With no inputs, only their place tells two copies of one conftest.py apart.
            "place": None if lasting else str(self.file),
            "variant": self._variant,
            "inputs": inputs.hashes,
            "packages": {name: _version_of(name) for name in self._packages},
        }
        return Key(_hash(parts)[:RECIPE_DIGITS], lasting, inputs)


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
