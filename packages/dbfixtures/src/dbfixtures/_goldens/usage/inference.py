"""Inferring from their source what modules read at import, where that was not watched.

It follows the code that runs at import, and the project's functions that this calls. If any of that
reads files or variables, each of its strings that could name one is taken to do so.
"""

import ast
import functools
import inspect
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from dbfixtures._goldens.usage.project import site_of
from dbfixtures._goldens.usage.syntax import parse, walk
from dbfixtures._goldens.usage.watch.causes import Event, is_pythons_own, stamp

_READS_VARIABLES = re.compile(r"environ|getenv|env|config", re.IGNORECASE)
_READS_ALL_VARIABLES = {"BaseSettings", "environ.items", "environ.keys", "environ.copy"}
_READS_FILES = re.compile(r"open|read\w*|\w*load(_\w+)?|get_data|from_file|BaseSettings|dotenv\w*")
_LISTS_FILES = {"glob", "rglob", "iglob", "listdir", "scandir", "iterdir", "walk"}
_VARIABLE = re.compile(r"[A-Z_][A-Z0-9_]*")
_PATH = re.compile(r"[\w./-][\w. /-]{0,200}")


class _Code:
    """A module's top level or a function's body, without the functions that it only defines."""

    def __init__(self, file: str, statements: list[Any], namespace: Mapping[str, Any]) -> None:
        self.file = file
        self.strings: set[str] = set()
        self.names: set[str] = set()
        self.called: set[FunctionType] = set()
        for node, runs in walk(ast.Module(statements, [])):
            if not runs:
                continue
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.strings.add(node.value)
            elif isinstance(node, ast.Name):
                self.names.add(node.id)
            elif isinstance(node, ast.Attribute):
                owner = getattr(node.value, "id", None) or getattr(node.value, "attr", "")
                self.names |= {node.attr, f"{owner}.{node.attr}"}
            elif isinstance(node, ast.Call) and (function := _function(node.func, namespace)):
                self.called.add(function)


def _value(node: ast.AST, namespace: Mapping[str, Any]) -> object:
    if isinstance(node, ast.Attribute):
        return inspect.getattr_static(_value(node.value, namespace), node.attr, None)
    return namespace.get(node.id) if isinstance(node, ast.Name) else None


def _function(node: ast.AST, namespace: Mapping[str, Any]) -> FunctionType | None:
    """Find the project's function that a call runs, without running any code of its objects."""
    value = _value(node, namespace)
    if issubclass(type(value), type):
        value = inspect.getattr_static(value, "__init__", None)
    if issubclass(type(value), classmethod | staticmethod):
        value = value.__func__  # type: ignore[attr-defined]
    for _ in range(5):  # Decorators, such as `functools.cache`.
        if (inner := inspect.getattr_static(value, "__wrapped__", None)) is not None:
            value = inner
    if type(value) is not FunctionType:
        return None
    file = value.__code__.co_filename
    return None if file.startswith("<") or site_of(file) or is_pythons_own(file) else value


def inferred(modules: Mapping[str, ModuleType], root: str) -> Iterator[Event]:
    """Yield the reads that these modules, given by their files, may have made."""
    tree_of = functools.cache(parse)

    @functools.cache
    def code_of(function: FunctionType) -> _Code:
        code, body = function.__code__, []
        for node in ast.walk(tree_of(code.co_filename)):
            if isinstance(node, ast.FunctionDef) and node.name == code.co_name:
                body += [*node.body, node.args]
        return _Code(code.co_filename, body, function.__globals__)

    for file, module in modules.items():
        reached = [_Code(file, tree_of(file).body, vars(module))]
        for code in reached:
            reached += [each for each in map(code_of, code.called) if each not in reached]
        yield from _reads(reached, root)


def _reads(reached: list[_Code], root: str) -> Iterator[Event]:
    names = {name for code in reached for name in code.names}
    strings = {text for code in reached for text in code.strings}
    if any(map(_READS_VARIABLES.fullmatch, names)):
        yield from (("variable", text, None) for text in filter(_VARIABLE.fullmatch, strings))
    if names & _READS_ALL_VARIABLES:
        yield "environment", "", None
    if readers := [code.file for code in reached if any(map(_READS_FILES.fullmatch, code.names))]:
        above = (folder for file in {reached[0].file, *readers} for folder in Path(file).parents)
        bases = {str(folder) for folder in above if folder.is_relative_to(root)} | {os.getcwd()}
        yield from _files_named(strings, bases, reached[0].file, lists=bool(names & _LISTS_FILES))


def _files_named(strings: set[str], bases: set[str], file: str, *, lists: bool) -> Iterator[Event]:
    names = [name for name in strings if _PATH.fullmatch(name) and name.strip("./")]
    folders: set[str] = set()
    for _ in range(3):  # As in `HERE / "data" / "seeds" / "users.csv"`.
        paths = {os.path.normpath(os.path.join(base, name)) for base in bases for name in names}
        yield from (("file", path, stamp(path)) for path in paths if _is_data(path))
        bases = set(filter(os.path.isdir, paths)) - folders
        folders |= bases
    endings = {os.path.splitext(f"x{s}")[1] for s in strings if re.fullmatch(r"(.*\*)?\.\w+", s)}
    for folder in folders | {os.path.dirname(file)} if lists else ():
        for ending in endings or ([""] if folder in folders else []):
            yield "glob", f"{folder}/*{ending}", None
            for path in filter(_is_data, map(str, Path(folder).glob(f"*{ending}"))):
                yield "file", path, stamp(path)


def _is_data(path: str) -> bool:
    return os.path.isfile(path) and not path.endswith(".py") and not path.startswith("/proc/")
