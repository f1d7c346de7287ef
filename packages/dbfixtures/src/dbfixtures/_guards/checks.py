"""The public guards. A broken rule is an AssertionError; one that cannot be checked, ValueError."""

import ast
import glob
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from dbfixtures._guards.imports import imports_of
from dbfixtures._guards.names import Names
from dbfixtures._guards.scopes import Module
from dbfixtures._guards.sources import python_files

__tracebackhide__ = True

StrPath = str | os.PathLike[str]


def require_import(file: StrPath, module: str) -> None:
    """Fail unless a file has a statement that imports ``module``, such as "pkg.signals".

    Any form counts, also inside a function. One under ``if TYPE_CHECKING`` does not.
    """
    _check_name(module)
    path = _absolute(file)
    found = dict(imports_of(module, Module(path, module)))
    if any(found.values()):
        return
    if found:
        raise AssertionError(
            f"{path}:{min(found)}: {module} is imported only in a block that never runs, "
            "such as `if TYPE_CHECKING`; move the import out of it"
        )
    raise AssertionError(
        f"{path} does not import {module}; if a linter removed it as unused, "
        f"put back `import {module}  # noqa: F401`"
    )


def forbid_call(tree: StrPath, function: str, *, allow: StrPath | Iterable[StrPath] = ()) -> None:
    """Fail if a Python file under ``tree`` calls ``function``, such as "pkg.emit", by any alias.

    ``allow`` lists the files, folders or globs that may call it, relative to ``tree``.
    """
    _check_name(function)
    if "." not in function:
        raise ValueError(f"give {function!r} with its module, as in 'builtins.print'")
    root = _absolute(tree)
    files = python_files(root)
    entries = [allow] if isinstance(allow, str | os.PathLike) else allow
    allowed = {file for entry in entries for file in _matching(entry, root, files)}
    modules = [Module(file, function) for file in files]
    names = Names(modules)
    forbidden = names.synonyms(function)

    calls = sorted(
        (module.file, callee.lineno, ast.unparse(callee))
        for module in modules
        if module.file not in allowed
        for callee in _callees(module)
        if forbidden & names.of_expression(callee, module)
    )
    if calls:
        listed = ", ".join(sorted(os.path.relpath(file, root) for file in allowed)[:5])
        rule = f"may be called only from {listed}" if allowed else "must not be called"
        places = "".join(f"\n  {file}:{line}: {name}(...)" for file, line, name in calls)
        raise AssertionError(f"{function} {rule}:{places}")

    # With a wrapper, or with the function's own module in the tree, the name must turn up.
    homes, _ = names.home(function)
    if (allowed or homes) and not _is_known(forbidden, modules, names):
        raise ValueError(
            f"nothing in {root} defines or uses {function}; is it misspelt or renamed?"
        )


def _check_name(name: str) -> None:
    if not isinstance(name, str) or not all(part.isidentifier() for part in name.split(".")):
        raise ValueError(f"{name!r} is not an absolute dotted name such as 'pkg.signals'")


def _absolute(path: StrPath) -> Path:
    # Not resolve(): Python names a linked module after the link.
    return Path(os.path.abspath(path))  # noqa: PTH100


def _matching(entry: StrPath, root: Path, files: list[Path]) -> list[Path]:
    for base in root, Path.cwd():
        globbed = glob.glob(os.fspath(entry), root_dir=base, recursive=True)  # noqa: PTH207
        places = {(base / path).resolve() for path in (entry, *globbed)}
        matched = [file for file in files if places & {(real := file.resolve()), *real.parents}]
        if matched:
            return matched
    raise ValueError(f"allow has {os.fspath(entry)!r}, which matches no Python file in {root}")


def _callees(module: Module) -> Iterator[ast.expr]:
    for node in module.scope_of:
        if isinstance(node, ast.Call):
            yield node.func
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from node.decorator_list


def _is_known(synonyms: set[str], modules: list[Module], names: Names) -> bool:
    for homes, name in map(names.home, synonyms):
        if any(name.partition(".")[0] in home.scope.bindings for home in homes):
            return True
    return any(
        synonyms & names.of_expression(node, module)
        for module in modules
        for node in module.scope_of
    )
