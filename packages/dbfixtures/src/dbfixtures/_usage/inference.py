"""Inferring from their source what modules read at import, where that was not watched.

It follows the code that runs at import, and by their names the functions that this calls. If any of
that reads files or variables, each of its strings that could name one is taken to do so.
"""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from dbfixtures._usage.syntax import parse, walk
from dbfixtures._usage.watch.causes import Event, stamp

_READS_VARIABLES = re.compile(r"environ|getenv|env|config", re.IGNORECASE)
_READS_FILES = re.compile(r"open|read\w*|load\w*|get_data|from_file|BaseSettings|dotenv_values")
_LISTS_FILES = {"glob", "rglob", "iglob", "listdir", "scandir", "iterdir", "walk"}
_VARIABLE = re.compile(r"[A-Za-z_]\w*")
_PATH = re.compile(r"[\w./-][\w. /-]{0,200}")


class _Code:
    """A module's top level or a function's body, without the functions that it only defines."""

    def __init__(self, file: str, statements: list[ast.stmt]) -> None:
        self.file = file
        self.strings: set[str] = set()
        self.names: set[str] = set()
        self.called: set[str] = set()
        for node, runs in walk(ast.Module(statements, [])):
            if not runs:
                continue
            if isinstance(node, ast.Constant) and isinstance(node.value, str):
                self.strings.add(node.value)
            self.names.add(_name(node))
            if isinstance(node, ast.Call):
                self.called.add(_name(node.func))


def _name(node: ast.AST) -> str:
    return str(getattr(node, "id", None) or getattr(node, "attr", ""))


def inferred(files: Iterable[str], root: str) -> Iterator[Event]:
    trees = {file: parse(file) for file in files}
    functions: dict[str, list[_Code]] = {}
    for file, tree in trees.items():
        for node in ast.walk(tree):
            for child in ast.iter_child_nodes(node):
                if isinstance(child, ast.FunctionDef):
                    name = getattr(node, "name", "") if child.name == "__init__" else child.name
                    functions.setdefault(name, []).append(_Code(file, child.body))
    for file, tree in trees.items():
        reached = [_Code(file, tree.body)]
        followed: set[str] = set()
        for code in reached:
            for name in code.called - followed:
                followed.add(name)
                reached += functions.get(name, [])
        yield from _reads(reached, root)


def _reads(reached: list[_Code], root: str) -> Iterator[Event]:
    names = {name for code in reached for name in code.names}
    strings = {text for code in reached for text in code.strings}
    if any(map(_READS_VARIABLES.fullmatch, names)):
        yield from (
            ("variable", s, None) for s in strings if _VARIABLE.fullmatch(s) and s.isupper()
        )
    if "BaseSettings" in names or ("environ" in names and names & {"items", "keys"}):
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
