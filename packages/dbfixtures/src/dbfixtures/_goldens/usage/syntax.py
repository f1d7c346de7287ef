"""Reading a module's source for what happens as it is imported."""

import ast
import contextlib
import importlib.util
import warnings
from collections.abc import Iterator
from pathlib import Path

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)


def parse(file: str) -> ast.Module:
    with contextlib.suppress(OSError, SyntaxError, ValueError), warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Python has warned of a bad escape already.
        return ast.parse(Path(file).read_bytes() if file.endswith(".py") else "")
    return ast.parse("")


def walk(node: ast.AST, at_import: bool = True) -> Iterator[tuple[ast.AST, bool]]:
    """Yield each node but for annotations, and whether it runs as its module is imported."""
    yield node, at_import
    if isinstance(node, ast.If) and ast.unparse(node.test).endswith("TYPE_CHECKING"):
        node = ast.Module(node.orelse, [])
    for name, value in ast.iter_fields(node):
        if name not in ("annotation", "returns"):
            runs = at_import and not (name == "body" and isinstance(node, _FUNCTIONS))
            for child in value if isinstance(value, list) else [value]:
                if isinstance(child, ast.AST):
                    yield from walk(child, runs)


def imports(tree: ast.AST, package: object) -> Iterator[tuple[str, str, bool]]:
    """Yield what may be a module, the name that it is bound to, and whether that is at import."""
    for node, at_import in walk(tree):
        if isinstance(node, ast.Import):
            for alias in node.names:
                yield alias.name, alias.asname or alias.name.partition(".")[0], at_import
        elif isinstance(node, ast.ImportFrom):
            base = "." * node.level + (node.module or "")
            for alias in node.names:
                member = f"{base}.{alias.name}" if node.module else base + alias.name
                for target in (base, member):
                    yield resolved(target, package), alias.asname or alias.name, at_import


def resolved(name: str, package: object) -> str:
    with contextlib.suppress(ImportError):
        return importlib.util.resolve_name(name, package) if isinstance(package, str) else name
    return name
