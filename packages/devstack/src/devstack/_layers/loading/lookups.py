"""The forms in which code reads an environment variable. In a name, ``*`` stands for anything."""

import ast
import os
import re
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from devstack._layers.loading.scope import Scope, attribute, module_of
from devstack._layers.loading.sources import dotted, top_of

_READERS = re.compile(r"env|config", re.IGNORECASE)
"""Any call like ``env.str("NAME")`` or ``config("NAME")`` is taken to read that variable."""
_WRITERS = {"setenv", "delenv", "putenv", "unsetenv", "update"}
_READS_ALL = {"Dynaconf", "expandvars", "from_prefixed_env"}
_READ_BY_LIBRARY = {
    "aioboto3": "AWS_*",
    "anthropic": "ANTHROPIC_*",
    "boto3": "AWS_*",
    "openai": "OPENAI_*",
    "psycopg": "PG*",
    "psycopg2": "PG*",
    "sentry_sdk": "SENTRY_*",
}
"""These read their variables in C, or too indirectly to follow."""


def read_by_call(call: ast.Call, scope: Scope, *, in_library: bool) -> Iterator[str]:
    """Yield the variables that a call reads, as far as its form alone tells."""
    path = dotted(call.func)
    first = scope.pattern(call.args[0]) if call.args else ""
    named = first.isupper() and path[-1] not in _WRITERS
    if named and not in_library and _is_reader(call.func, scope):
        yield first
        if b"prefix" in scope.source.text:
            yield f"*_{first}"
    if path[-1] in _READS_ALL:
        yield "*"
    if path[-1] == "expanduser" or path[-2:] == ("Path", "home"):
        yield "HOME"
    root = scope.find(path[:1])
    home = attribute(root, "__name__") if type(root) is ModuleType else module_of(root)
    if pattern := _READ_BY_LIBRARY.get(top_of(str(home))):
        yield pattern


def _is_reader(callee: ast.AST, scope: Scope) -> bool:
    kind = type(scope.find(dotted(callee)[:1]))
    return bool(_READERS.search(f"{kind.__name__} {ast.unparse(callee)}"))


def is_environ(path: tuple[str, ...], scope: Scope) -> bool:
    return bool(path) and scope.find(path) is os.environ


def lookup(node: ast.AST, scope: Scope) -> tuple[ast.AST, ast.AST | None] | None:
    """If a node uses one variable, return the part that is `os.environ`, and any name it reads."""
    if isinstance(node, ast.Subscript) and is_environ(dotted(node.value), scope):
        return node.value, node.slice if isinstance(node.ctx, ast.Load) else None
    if isinstance(node, ast.Compare) and is_environ(dotted(node.comparators[0]), scope):
        return node.comparators[0], node.left
    if isinstance(node, ast.Call):
        path = dotted(node.func)
        if is_environ(path[:-1], scope) and path[-1] == "update":
            return node.func, None
        asks = is_environ(path[:-1], scope) and path[-1] in ("get", "pop", "setdefault")
        if asks or scope.find(path) is os.getenv:
            return node.func, next(iter([*node.args, *(k.value for k in node.keywords)]), None)
    return None


def variables_of_settings(kind: Any) -> Iterator[str]:
    """Yield the variables of a pydantic-settings class."""
    if not hasattr(kind, "model_fields"):
        yield "*"
        return
    prefix = kind.model_config.get("env_prefix", "")
    delimiter = kind.model_config.get("env_nested_delimiter")
    for name, info in kind.model_fields.items():
        aliases = getattr(info.validation_alias, "choices", [info.validation_alias])
        names = [str(getattr(alias, "path", [alias])[0]) for alias in aliases if alias]
        for each in [*names, *(prefix + one for one in [name, *names])]:
            yield each
            if delimiter:
                yield f"{each}{delimiter}*"
