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

from dbfixtures._common.inputs import hash_of
from dbfixtures._engines.storage import FORMAT
from dbfixtures._errors import GoldenError
from dbfixtures._goldens.description import describe
from dbfixtures._goldens.inputs import Inputs
from dbfixtures._goldens.usage.facts import Framework
from dbfixtures._goldens.usage.project import Project
from dbfixtures._run import clock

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
    parts: dict[str, Any]
    """What `recipe` is the hash of."""


class Recipe:
    def __init__(
        self,
        declared_in: Path,
        builder: Callable[..., Any],
        *,
        inputs: StrPath | Iterable[StrPath] = (),
        ignore: StrPath | Iterable[StrPath] = (),
        packages: str | Iterable[str] = (),
        cache: bool | None = None,
        options: Mapping[str, object],
        name: str | None = None,
        framework: Framework | None = None,
        uses_its_file: bool = True,
    ) -> None:
        """A builder that only runs commands does not use the file in which it is declared."""
        self.builder = builder
        self.name: str = name or getattr(_innermost(builder), "__name__", type(builder).__name__)
        self.file = declared_in
        self.files = [] if framework or not uses_its_file else [str(declared_in)]
        """The modules that count whatever the build does."""
        self.framework = framework
        self._patterns = listed(inputs)
        self._ignore = listed(ignore)
        self.project = Project(declared_in.parent, self._ignore)
        self._packages = listed(packages)
        self._cache = bool(self._patterns) if cache is None else cache
        self._declared = clock.now()
        # Read now, while the files still hold the code that has been loaded from them.
        self._source = None
        if declared_in.is_file():
            self._source = hash_of(declared_in) if uses_its_file else ""
        self._variant = describe([builder, _innermost(builder), dict(options)], code=True)
        title = str(declared_in), describe([builder, dict(options)], code=False)
        _namesakes[title] += 1
        self.family = _hash([title, _namesakes[title]])[:16]
        """The same for every version of this golden, and for no other golden."""
        self.chosen_key: str | None = None
        """The key of the stored build that was last chosen."""
        self.preferred_key: str | None = None
        """One that another process of this run has chosen, so that it needs no second check."""

    def key(self, engine: str, parent: Key | None) -> Key:
        inputs = Inputs(self.file.parent, self._patterns, self.project.ignores)
        may_last = (
            self._cache
            and (self._source is not None or self.framework is not None)  # Not typed at a prompt.
            and (parent is None or parent.may_last)
            and not inputs.edited_since(self._declared)
        )
        parts = {
            "format": FORMAT,
            "engine": engine,
            "parent": parent and parent.recipe,
            "source": self._source,
            # With no record, only their place tells two copies of one conftest.py apart.
            "place": self.project.name_of(str(self.file)) if may_last else str(self.file),
            "variant": _hash([self._variant, self._ignore]),
            "inputs": inputs.hashes,
            "packages": {name: _version_of(name) for name in self._packages},
        }
        return Key(digest_of(parts), may_last, inputs, parts)

    def difference(self, key: Key, earlier: Mapping[str, Any]) -> str | None:
        """Say how a key differs from the parts of an earlier one."""
        for part, subject in (("inputs", "{}"), ("packages", "the version of {}")):
            if changed := key.parts[part].items() ^ earlier[part].items():
                return f"{subject.format(min(changed)[0])} has changed"
        if key.parts["source"] != earlier["source"]:
            return f"{self.file.name} has changed"
        if key.parts["engine"] != earlier["engine"]:
            return "the database engine has changed"
        return None if key.parts == earlier else "its builder or its options have changed"


def digest_of(parts: Mapping[str, Any]) -> str:
    """Return the `Key.recipe` of some `Key.parts`."""
    return _hash(parts)[:RECIPE_DIGITS]


def listed(given: StrPath | Iterable[StrPath]) -> list[str]:
    several = [given] if isinstance(given, str | os.PathLike) else given
    return [os.fspath(each) for each in several]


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
