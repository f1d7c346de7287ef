"""Whether a file has the test that pytest's id names, or a Go package one that `-run` selects."""

import ast
import difflib
import functools
import re
import warnings
from collections.abc import Iterator, Sequence

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, join
from skill_check._subjects.interface import Answer

_STAND_IN = re.compile(
    r"(?i)(test_?)?(my|your|some|specific|the)?_?(test|function|func|method|class|case|example|foo"
    r"|bar|xxx|xyz|x|something|feature)?_?(name)?|.*(specific|_name$)\w*"
)
_HAS_NO_TESTS = re.compile(r"object|(unittest\.)?(IsolatedAsyncio)?TestCase")


def judge(repository: Repository, places: Sequence[str], part: str) -> Answer | None:
    """Give nothing if one of these places has the test, or if only running could tell."""
    answers = []
    for place in places[:10]:
        try:
            is_go = part.startswith(" -run ")
            answers.append((_in_go if is_go else _in_python)(repository, place, part))
        except UnreadableError:
            return None
    return answers[0] if all(answers) else None


def _in_go(repository: Repository, folder: str, part: str) -> Answer | None:
    wanted = re.fullmatch(r"(\^?)(\w+)(\$?)(/.*)?", part.removeprefix(" -run "))
    files = [name for name in repository.names_in(folder) if name.endswith("_test.go")]
    if not wanted or not files or _STAND_IN.fullmatch(wanted[2]):
        return None
    code = "\n".join(repository.read(join(folder, name)) for name in files)
    names = re.findall(r"(?m)^func ((?:Test|Example|Fuzz|Benchmark)\w*)", code)
    if any(re.search("".join(wanted.groups()[:3]), name) for name in names):
        return None
    return _missing(wanted[2], f"no test in {folder} matches {wanted[2]}", names)


def _in_python(repository: Repository, file: str, part: str) -> Answer | None:
    if not file.endswith(".py") or (module := _parsed(repository.read(file))) is None:
        return None
    scope: ast.AST = module
    where = file
    for name in part.partition("[")[0].split("::")[1:]:
        names = _names(scope, module)
        if not name.isidentifier() or "*" in names:
            return None
        if name not in names:
            is_stand_in = _STAND_IN.fullmatch(name)
            return None if is_stand_in else _missing(name, f"{where} has no {name}", [*names])
        scope, where = names[name], f"{where}::{name}"
        if not isinstance(scope, ast.ClassDef):
            break
    return None


@functools.lru_cache(4)
def _parsed(code: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):  # About the file's own escapes.
            return ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None  # It may be for a newer Python.


def _names(scope: ast.AST, module: ast.AST, depth: int = 0) -> dict[str, ast.AST]:
    """Give what a module or a class defines and inherits. `*` means that there may be more."""
    found: dict[str, ast.AST] = {}
    if isinstance(scope, ast.ClassDef):
        for base in map(ast.unparse, scope.bases):
            parent = _names(module, module).get(base)
            if isinstance(parent, ast.ClassDef) and depth < 5:
                found |= _names(parent, module, depth + 1)
            elif not _HAS_NO_TESTS.fullmatch(base):
                found["*"] = scope
        if scope.keywords or any("mark" not in ast.unparse(d) for d in scope.decorator_list):
            found["*"] = scope
    for node in _in_scope(scope):
        match node:
            case ast.ClassDef(name=name) | ast.FunctionDef(name=name):
                found[name] = node
            case ast.AsyncFunctionDef(name=name) | ast.Name(id=name, ctx=ast.Store()):
                found[name] = node
            case ast.alias(name=name, asname=alias):
                found[alias or name] = node
            case ast.Name(id="globals" | "locals" | "setattr" | "exec" | "scenarios"):
                found["*"] = node
    return found


def _in_scope(scope: ast.AST) -> Iterator[ast.AST]:
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        yield (node := pending.pop())
        if not isinstance(node, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            pending += ast.iter_child_nodes(node)


def _missing(name: str, reason: str, names: list[str]) -> Answer:
    near = tuple(difflib.get_close_matches(name, sorted(names)))
    return Answer(Verdict.MISSING, reason, suggestions=near)
