"""Finding and parsing the source of modules, without importing any."""

import ast
import contextlib
import functools
import importlib.util
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any, TypeAlias

Function: TypeAlias = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

_DOTTED = re.compile(r"([A-Za-z_]\w*(?:\.\w+)*)(?::\w+)?")
_IMPORTERS = ("import_module", "__import__", "from_object", "import_string")


@dataclass(frozen=True)
class Binding:
    """What an import statement calls `name`: a module, or one of its attributes."""

    name: str
    module: str
    attribute: str | None
    loads: str
    """Differs from `module` in ``import package.module``, which binds the package."""


class Source:
    def __init__(self, path: str, package: str) -> None:
        self.path = path
        self.package = package
        try:
            self.text = Path(path).read_bytes()
        except OSError:
            self.text = b""

    @functools.cached_property
    def tree(self) -> ast.Module:
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(SyntaxError, ValueError):
            return ast.parse(self.text)
        return ast.Module([], [])

    @functools.cached_property
    def bindings(self) -> list[Binding]:
        """Those of the imports that run with the module."""
        return self.bindings_in(outside_functions(self.tree.body))

    @functools.cached_property
    def imports(self) -> set[str]:
        """All that may be the name of a module which this one loads, at any time."""
        names = set()
        nodes = list(ast.walk(self.tree))
        for binding in self.bindings_in(nodes):
            names.add(binding.loads)
            if binding.attribute:
                names.add(f"{binding.loads}.{binding.attribute}")
        for node in nodes:
            # As in import_module("settings"), or Django's ROOT_URLCONF = "site.urls".
            if isinstance(node, ast.Call) and dotted(node.func)[-1] in _IMPORTERS:
                names.update(_modules_named(node.args, "."))
            elif isinstance(node, ast.Call | ast.Assign | ast.List):
                names.update(_modules_named(ast.iter_child_nodes(node), ""))
        return names

    @functools.cached_property
    def functions(self) -> dict[int, Function]:
        """By the line that a function's code gives as its first."""
        return {
            min(each.lineno for each in [node, *getattr(node, "decorator_list", ())]): node
            for node in reversed(list(ast.walk(self.tree)))
            if isinstance(node, Function)
        }

    def bindings_in(self, nodes: Iterable[ast.AST]) -> list[Binding]:
        found = []
        for node in nodes:
            if isinstance(node, ast.Import):
                for alias in node.names:
                    module = alias.name if alias.asname else top_of(alias.name)
                    found.append(Binding(alias.asname or module, module, None, alias.name))
            elif name := module_imported_by(node):
                found.append(Binding("", name, None, name))
            elif isinstance(node, ast.ImportFrom):
                with contextlib.suppress(ImportError):
                    relative = "." * node.level + (node.module or "")
                    module = importlib.util.resolve_name(relative, self.package)
                    found += [
                        Binding(a.asname or a.name, module, a.name, module) for a in node.names
                    ]
        return found


def module_imported_by(node: ast.AST) -> str | None:
    """Return the name in a call such as ``import_module("settings")``."""
    if isinstance(node, ast.Call) and dotted(node.func)[-1] in _IMPORTERS:
        return next(filter(loaded, _modules_named(node.args[:1], ".")), None)
    return None


def _modules_named(nodes: Iterable[ast.AST], suffix: str) -> Iterator[str]:
    """Without the suffix, only a text with a dot in it counts."""
    for node in nodes:
        text = node.value if isinstance(node, ast.Constant) else None
        if isinstance(text, str) and "." in text + suffix and (match := _DOTTED.fullmatch(text)):
            parts = match[1].split(".")
            yield from (".".join(parts[:end]) for end in range(len(parts), 0, -1)[:3])


def outside_functions(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walk what runs when these statements do, which leaves out the bodies of their functions."""
    for node in nodes:
        yield node
        if isinstance(node, Function):
            yield from outside_functions([node.args, *getattr(node, "decorator_list", ())])
        elif (isinstance(node, ast.If) and dotted(node.test)[-1] == "TYPE_CHECKING") or (
            isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'"
        ):
            yield from outside_functions(node.orelse)
        else:
            yield from outside_functions(ast.iter_child_nodes(node))


def memos_in(function: ast.AST) -> set[tuple[str, ...]]:
    """Return the places that a function fills only if they are empty, as in ``if x is None``."""
    tested: set[str] = set()
    stored: set[tuple[str, ...]] = set()
    declared: set[str] = set()
    for node in ast.walk(function):
        if isinstance(node, ast.Global | ast.Nonlocal):
            declared.update(node.names)
        elif isinstance(node, ast.If | ast.IfExp | ast.BoolOp | ast.Try):
            guards = node.body[:1] if isinstance(node, ast.Try) else [getattr(node, "test", node)]
            tested.update(dotted(each)[-1] for guard in guards for each in ast.walk(guard))
        elif isinstance(node, ast.Call) and (path := dotted(node.func))[-1] == "setdefault":
            tested.update(path)
            stored.add(path[:-1])
        elif isinstance(getattr(node, "ctx", None), ast.Store):
            path = dotted(node.value if isinstance(node, ast.Subscript) else node)
            if not isinstance(node, ast.Name) or node.id in declared:
                stored.add(path)
    for node in ast.walk(function):  # As in: found = cache.get(key); if found is None: ...
        if isinstance(node, ast.Assign) and dotted(node.targets[0])[-1] in tested:
            tested.update(dotted(each)[-1] for each in ast.walk(node.value))
    return {path for path in stored if path and path[0] and path[-1] in tested}


def dotted(node: ast.AST) -> tuple[str, ...]:
    """Return the parts of ``a.b.c``. The first is empty if the expression begins with no name."""
    if isinstance(node, ast.Attribute):
        return (*dotted(node.value), node.attr)
    return (node.id if isinstance(node, ast.Name) else "",)


def top_of(name: str) -> str:
    return name.partition(".")[0]


def loaded(name: str) -> ModuleType | None:
    module = sys.modules.get(name)
    return module if issubclass(type(module), ModuleType) else None


def namespace_of(module: ModuleType | None) -> dict[str, Any]:
    """Unlike `vars`, this wakes no lazy module."""
    return {} if module is None else object.__getattribute__(module, "__dict__")


def spec_of(name: str) -> ModuleSpec | None:
    if name in sys.modules:
        return namespace_of(loaded(name)).get("__spec__")
    if not (parent := name.rpartition(".")[0]):
        return importlib.util.find_spec(name)
    folders = getattr(spec_of(parent), "submodule_search_locations", None)
    try:
        return PathFinder.find_spec(name, list(folders)) if folders else None
    except KeyError:  # A folder without __init__.py, whose parent is not loaded.
        inside = [os.path.join(each, name.rpartition(".")[2]) for each in folders or ()]  # noqa: PTH118
        spec = ModuleSpec(name, None)
        spec.submodule_search_locations = inside
        return spec


def source_of(name: str) -> Source | None:
    if (module := loaded(name)) is not None:
        return source_in(namespace_of(module))
    spec = spec_of(name)
    return _source_at(spec.origin, spec.parent) if spec else None


def source_in(namespace: dict[str, Any]) -> Source | None:
    return _source_at(namespace.get("__file__"), namespace.get("__package__"))


def definition_of(function: object) -> Function | None:
    if type(function) is FunctionType and (source := source_in(function.__globals__)):
        return source.functions.get(function.__code__.co_firstlineno)
    return None


def _source_at(path: object, package: str | None) -> Source | None:
    if not (isinstance(path, str) and path.endswith(".py")):
        return None
    try:
        status = os.stat(path)  # noqa: PTH116
    except OSError:
        return None
    return _cached_source(path, package or "", status.st_mtime_ns, status.st_size)


@functools.cache
def _cached_source(path: str, package: str, *_version: int) -> Source:
    return Source(path, package)


def is_builtin(name: str) -> bool:
    """Whether a module belongs to Python or to devstack, and so to no app."""
    return name != "__main__" and (
        top_of(name) in sys.stdlib_module_names or top_of(name) == "devstack"
    )


def is_installed(path: str) -> bool:
    return f"-packages{os.sep}" in path


def is_test(name: str) -> bool:
    """Whether a module is a script or one of pytest's, and so must never run a second time."""
    last = name.rpartition(".")[2]
    return last in ("__main__", "conftest") or last.startswith("test_") or last.endswith("_test")


def is_foreign(namespace: dict[str, Any], own: str) -> bool:
    """Whether a module belongs to Python, to devstack or to an installed package but `own`."""
    name = namespace.get("__name__", "builtins")
    installed = is_installed(str(namespace.get("__file__")))
    return is_builtin(name) or (installed and top_of(name) != own)
