"""Naming a file alike in every checkout and virtual environment, and the user's ignore rules."""

import fnmatch
import functools
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path

_MARKS = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "manage.py")
_SITE = re.compile(r"(.*/(?:site|dist)-packages)/(.*)", re.DOTALL)
_SYSTEM = ("/usr/share/", "/usr/lib/", "/usr/bin/", "/etc/", "/lib/", "/bin/")
_INSTALLED = "site-packages:"
_HOME = "home:"


def site_of(path: str) -> tuple[str, str] | None:
    """Split an installed file's path into its site-packages folder and the rest."""
    found = _SITE.fullmatch(path)
    return (found[1], found[2]) if found else None


class Project:
    """The checkout around the folder in which a golden is declared."""

    def __init__(self, folder: Path, ignore: Sequence[str]) -> None:
        self.folder = str(folder)
        self._variables = [rule[1:] for rule in ignore if rule.startswith("$")]
        self._patterns = [
            os.path.normpath(folder / rule).split(os.sep) for rule in ignore if rule[:1] != "$"
        ]
        self._sites: dict[str, str] = {}

    @functools.cached_property
    def root(self) -> str:
        folders = [Path(self.folder), *Path(self.folder).parents[:-1]]
        for marks in ((".git",), _MARKS):
            for folder in folders:
                if any((folder / mark).exists() for mark in marks):
                    return str(folder)
        return self.folder

    def name_of(self, path: str) -> str:
        if (site := site_of(path)) and self.path_of(_INSTALLED + site[1]) == path:
            return _INSTALLED + site[1]
        for prefix, folder in (("./", self.root), (_HOME, os.path.expanduser("~"))):
            if f"{path}/".startswith(f"{folder}/"):
                return prefix + path[len(folder) + 1 :]
        return path

    def path_of(self, name: str) -> str:
        if name.startswith(_INSTALLED):
            rest = name.removeprefix(_INSTALLED)
            return f"{self._site_with(rest.partition('/')[0])}/{rest}"
        if name.startswith(_HOME):
            return os.path.expanduser(f"~/{name.removeprefix(_HOME)}")
        return self.root + name[1:] if name.startswith("./") else name

    def _site_with(self, entry: str) -> str:
        if entry not in self._sites:
            sites = [site for site in sys.path if site_of(f"{site}/")]
            holders = (site for site in sites if os.path.exists(f"{site}/{entry}"))
            self._sites[entry] = next(holders, sites[0] if sites else os.devnull)
        return self._sites[entry]

    @staticmethod
    def is_local(name: str) -> bool:
        """Whether another checkout might have a file of its own in this one's place."""
        return not name.startswith(("./", _INSTALLED, *_SYSTEM))

    @staticmethod
    def shown(name: str) -> str:
        return name.removeprefix("./").replace(_HOME, "~/", 1).replace(_INSTALLED, "", 1) or "."

    def ignores(self, path: str) -> bool:
        return any(_covers(pattern, path.split(os.sep)) for pattern in self._patterns)

    def ignores_variable(self, name: str) -> bool:
        return any(fnmatch.fnmatchcase(name, rule) for rule in self._variables)


def _covers(pattern: list[str], path: list[str]) -> bool:
    """Whether a glob matches the path, or a folder above it."""
    if not pattern or not path:
        return not pattern
    if pattern[0] == "**":
        return any(_covers(pattern[1:], path[start:]) for start in range(len(path) + 1))
    same = pattern[0] == path[0] or fnmatch.fnmatchcase(path[0], pattern[0])
    return same and _covers(pattern[1:], path[1:])
