"""Choosing the loaded modules on which a build depends.

A module counts if its code ran in the build, if the build imported it, or if a module of the
project that counts imports it. So does a bystander that used one of those as it was imported: a
module that only a test imports may still add a table to the metadata that the builder creates.
"""

import ast
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from dbfixtures._goldens.usage.memo import Memo
from dbfixtures._goldens.usage.project import site_of
from dbfixtures._goldens.usage.syntax import imports, parse, resolved, walk
from dbfixtures._goldens.usage.tracing import Trace
from dbfixtures._goldens.usage.watch.causes import is_pythons_own

_TOOLS = {
    "dbfixtures",
    "pytest",
    "_pytest",
    "pluggy",
    "coverage",
    "xdist",
    "execnet",
    "__mp_main__",
}
_TEST_FILE = re.compile(r"(.*/)?(test_[^/]*|[^/]*_test|tests|conftest)\.py")
_DECLARES_TABLE = re.compile(rb"__table(name)?__|table=True|\bTable\(|models\.Model")


class Modules:
    """The modules that are loaded now, but for Python's own and the test tools'."""

    def __init__(self) -> None:
        self.files: dict[str, str] = {}
        """By their names, in the order in which their imports ended."""
        for name, module in list(sys.modules.items()):
            # Not with getattr, which would make a lazy module load.
            file = _namespace(module).get("__file__")
            if isinstance(file, str) and name.partition(".")[0] not in _TOOLS:
                file = os.path.abspath(file) if file[:1] != "/" or "/." in file else file
                if not is_pythons_own(file):
                    self.files[name] = file

    def used(self, trace: Trace, roots: Iterable[str]) -> set[str]:
        """Name the modules that a build used, given the files that count whatever it did."""
        ran = {os.path.abspath(file) for file in (*trace.ran(), *roots)}
        pending = [name for name, file in self.files.items() if file in ran or not trace.complete]
        return self.with_imports([*pending, *trace.modules])

    def with_imports(self, names: Iterable[str]) -> set[str]:
        order = {name: number for number, name in enumerate(self.files)}
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) in found or name not in self.files:
                continue
            found.add(name)
            pending.append(name.rpartition(".")[0])
            if not site_of(file := self.files[name]):
                package = _namespace(sys.modules.get(name)).get("__package__")
                for target, _, at_import in imports(parse(file), package):
                    # A function's import ran with its module's only if it had ended before.
                    if at_import or order.get(target, len(order)) < order[name]:
                        pending.append(target)
                pending += _origins(name)
        return found

    def bystanders(self, used: set[str], memo: Memo) -> set[str]:
        """Name the project's other modules that touched one of `used` as they were imported."""
        found = set()
        for name, file in self.files.items():
            if name not in used and name != "__main__" and not site_of(file):
                package = _namespace(sys.modules.get(name)).get("__package__")
                for relative in memo.get(_touched, file) or ():
                    if (target := resolved(relative, package)) in used or (
                        target.partition(".")[0] in used and site_of(self.files.get(target, ""))
                    ):
                        found.add(name)
        return found


def _namespace(module: object) -> dict[str, object]:
    is_module = issubclass(type(module), ModuleType)
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _origins(name: str) -> Iterator[str]:
    """The modules that a module holds, which it may have imported by their names."""
    for value in list(_namespace(sys.modules.get(name)).values()):
        held = _namespace(value).get("__name__")
        if isinstance(held, str) and not held.startswith(f"{name}."):
            yield held


def _touched(file: str) -> list[str]:
    """List the modules whose names a file uses as it is imported."""
    if _TEST_FILE.fullmatch(file) and not _DECLARES_TABLE.search(Path(file).read_bytes()):
        return []
    tree = parse(file)
    names = {n.id for n, at_import in walk(tree) if at_import and isinstance(n, ast.Name)}
    return sorted({target for target, bound, _ in imports(tree, None) if bound in names | {"*"}})
