"""Working out from a loaded module's source what it took from outside, and has kept.

We walk the code that ran when it was imported. The module is loaded, so the name in a call leads
to the real function or class, and we follow it there. What a function reads only when a request
calls it is not kept, unless the function caches it.
"""

import ast
import fnmatch
import functools
import inspect
import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from devstack._layers.loading.sources import (
    Binding,
    Source,
    dotted,
    is_builtin,
    is_foreign,
    loaded,
    module_imported_by,
    namespace_of,
    outside_functions,
    source_in,
    top_of,
)

MISSING = object()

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
_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "model_post_init")


@dataclass(frozen=True)
class Use:
    """A value that code took from a module, such as ``("settings", "database")`` of ``config``."""

    module: str
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.module, *self.path))


@dataclass
class Reads:
    variables: set[str] = field(default_factory=set)
    """Names, in which ``*`` stands for anything."""
    uses: set[Use] = field(default_factory=set)

    def among(self, names: Iterable[str]) -> list[str]:
        patterns = [pattern.upper() for pattern in self.variables]
        return sorted(n for n in names if any(fnmatch.fnmatchcase(n.upper(), p) for p in patterns))


def reads_of(nodes: Iterable[ast.AST], namespace: dict[str, Any], own: str) -> Reads:
    """Follow some statements of a module. `own` is the app's package, which is no library."""
    walk = _Walk(own)
    if (source := source_in(namespace)) is not None:
        walk.run(list(nodes), _Scope(source, namespace))
    return walk.reads


def reads_of_call(function: Any, owner: Any, own: str) -> Reads:
    walk = _Walk(own)
    walk.follow(function, owner, [], {})
    return walk.reads


def attribute(owner: Any, name: str) -> Any:
    """Look an attribute up without running any of its owner's code."""
    return MISSING if owner is MISSING else inspect.getattr_static(owner, name, MISSING)


def unwrapped(value: Any) -> Any:
    """Return what lies under a function's decorators."""
    for _ in range(20):
        if issubclass(type(value), staticmethod | classmethod):
            value = value.__func__
        elif type(value) is property:
            value = value.fget
        elif type(value) in (functools.cached_property, functools.partial):
            value = value.func
        elif callable(value) and callable(inner := attribute(value, "__wrapped__")):
            value = inner
        else:
            break
    return value


@dataclass
class _Scope:
    source: Source
    namespace: dict[str, Any]
    values: dict[str, Any] = field(default_factory=dict)
    """Local names. An argument that is text stands here as a pattern."""
    imports: dict[str, Binding] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.imports = {binding.name: binding for binding in self.source.bindings}

    def use(self, path: tuple[str, ...]) -> Use | None:
        if not path[0] or path[0] in self.values:
            return None
        if (binding := self.imports.get(path[0])) is None:
            for each in self.source.bindings:
                if each.name == "*" and path[0] in namespace_of(loaded(each.module)):
                    return Use(each.module, path)
            return Use(self.namespace.get("__name__", ""), path)
        return Use(binding.module, (*filter(None, [binding.attribute]), *path[1:]))

    def find(self, path: tuple[str, ...]) -> Any:
        value = self.values.get(path[0], self.namespace.get(path[0], MISSING))
        if path[0] in self.imports and (use := self.use(path)) is not None:
            value, path = loaded(use.module) or MISSING, ("", *use.path)
        for name in path[1:]:
            value = attribute(value, name)
        return value

    def local(self, node: ast.AST) -> Any:
        """Return what is known of a value that a function gives a name."""
        if isinstance(node, ast.Call) and issubclass(
            type(kind := self.find(dotted(node.func))), type
        ):
            return kind  # It has the methods of its instance.
        return self.find(dotted(node)) if (text := self.pattern(node)) == "*" else text

    def pattern(self, node: ast.AST | None) -> str:
        if isinstance(node, ast.Constant):
            return str(node.value)
        if isinstance(node, ast.JoinedStr):
            return "".join(map(self.pattern, node.values))
        if isinstance(node, ast.FormattedValue):
            return self.pattern(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return self.pattern(node.left) + self.pattern(node.right)
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return self.pattern(node.func.value) if node.func.attr == "upper" else "*"
        value = self.find(dotted(node)) if node else None
        return value if type(value) is str else "*"


class _Walk:
    def __init__(self, own: str) -> None:
        self.reads = Reads()
        self._own = own
        self._followed: set[tuple[object, ...]] = set()

    def _is_library(self, namespace: dict[str, Any]) -> bool:
        return is_foreign(namespace, self._own)

    def _read(self, pattern: str, scope: _Scope) -> None:
        # Libraries go through all variables for many reasons, and rarely to configure an app.
        if pattern.strip("*_") or not self._is_library(scope.namespace):
            self.reads.variables.add(pattern)

    def run(self, body: list[ast.AST], scope: _Scope) -> None:
        nodes = list(outside_functions(body))
        done: set[ast.AST] = set()
        for node in nodes:
            if node in done:
                continue
            for decorator in getattr(node, "decorator_list", ()):
                self.follow(scope.find(dotted(decorator)), MISSING, [], {})
            if isinstance(node, ast.Call) and _is_devstacks(scope.find(dotted(node.func)[:1])):
                done.update(ast.walk(node))
            elif isinstance(node, ast.Expr) and dotted(_callee(node))[-1] == "setdefault":
                done.update([node.value, *ast.walk(_callee(node))])  # It only sets a variable.
            elif (found := _lookup(node, scope)) is not None:
                done.update(ast.walk(found[0]))
                if found[1] is not None:
                    self._read(scope.pattern(found[1]), scope)
            elif isinstance(node, ast.Assign) and dotted(node.targets[0])[0] in scope.values:
                if isinstance(target := node.targets[0], ast.Name):
                    scope.values[target.id] = scope.local(node.value)
            elif isinstance(node, ast.Call):
                self._call(node, scope, nodes)
            elif isinstance(node, ast.Name | ast.Attribute) and (path := dotted(node))[0]:
                done.update(ast.walk(node))
                self._name(path, scope, stored=isinstance(node.ctx, ast.Store))

    def _name(self, path: tuple[str, ...], scope: _Scope, *, stored: bool) -> None:
        if stored and len(path) == 1:
            return
        if _is_environ(path, scope) or _is_environ(path[:-1], scope):
            self._read("*", scope)
        elif not self._is_library(scope.namespace) and (use := scope.use(path)) is not None:
            self.reads.uses.add(use)
        for end in range(2, len(path) + 1):
            if "property" in type(value := scope.find(path[:end])).__name__:
                self.follow(value, scope.find(path[: end - 1]), [], {})

    def _call(self, call: ast.Call, scope: _Scope, around: list[ast.AST]) -> None:
        path = dotted(call.func)
        arguments = [scope.pattern(each) for each in call.args]
        keywords = {each.arg: scope.pattern(each.value) for each in call.keywords if each.arg}
        named = arguments and arguments[0].isupper() and path[-1] not in _WRITERS
        if named and _is_reader(call.func, scope) and not self._is_library(scope.namespace):
            self._read(arguments[0], scope)
            if b"prefix" in scope.source.text:
                self._read(f"*_{arguments[0]}", scope)
        if name := module_imported_by(call):
            self.reads.uses.add(Use(name, ()))
        if path[-1] in _READS_ALL:
            self._read("*", scope)
        root = scope.find(path[:1])
        home = attribute(root, "__name__") if type(root) is ModuleType else _module_of(root)
        if pattern := _READ_BY_LIBRARY.get(top_of(str(home))):
            self._read(pattern, scope)
        owner = scope.find(path[:-1]) if len(path) > 1 else MISSING
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
            owner = scope.find(dotted(call.func.value.func))  # As in Settings().url().
            self.follow(attribute(owner, path[-1]), owner, arguments, keywords)
        else:
            self.follow(scope.find(path), owner, arguments, keywords)
        for node in around if len(path) == 1 and path[0] in scope.values else ():
            if isinstance(node, ast.FunctionDef) and node.name == path[0] and self._is_new(node):
                self.run(list(node.body), scope)

    def _is_new(self, *key: object) -> bool:
        new = key not in self._followed and len(self._followed) < 2000
        self._followed.add(key)
        return new

    def follow(
        self, callee: Any, owner: Any, arguments: list[str], keywords: dict[str, str]
    ) -> None:
        is_method = not (issubclass(type(owner), ModuleType) or type(callee) is staticmethod)
        callee = unwrapped(callee)
        if issubclass(type(callee), type):
            self._construct(callee, arguments, keywords)
        elif type(callee) is FunctionType:
            first = [owner] if is_method and owner is not MISSING else []
            self._enter(callee, [*first, *arguments], keywords)
        elif type(method := attribute(callee, "__call__")) is FunctionType:
            self._enter(method, [callee, *arguments], keywords)

    def _construct(self, kind: type, arguments: list[str], keywords: dict[str, str]) -> None:
        if any(base.__name__ == "BaseSettings" for base in kind.__mro__):
            self.reads.variables.update(_variables_of_settings(kind))
        for base in kind.__mro__:
            namespace = namespace_of(loaded(base.__module__))
            for name in _CONSTRUCTORS:
                if type(function := unwrapped(vars(base).get(name))) is FunctionType:
                    self._enter(function, [kind, *arguments], keywords)
            if self._is_library(namespace):
                continue
            fields = [vars(base).get(n) for n in ("__dataclass_fields__", "__pydantic_fields__")]
            for each in [one for some in fields if isinstance(some, dict) for one in some.values()]:
                if callable(factory := each.default_factory) and self._is_new(id(factory)):
                    self.follow(factory, MISSING, [], {})

    def _enter(self, function: FunctionType, given: list[Any], keywords: dict[str, str]) -> None:
        namespace = function.__globals__
        if is_builtin(namespace.get("__name__", "")) or not (source := source_in(namespace)):
            return
        if self._is_library(namespace) and not re.search(rb"os\.(environ|getenv)", source.text):
            return
        texts = tuple(each if type(each) is str else id(each) for each in given)
        node = source.functions.get(function.__code__.co_firstlineno)
        if node is None or not self._is_new(node, texts, *keywords.items()):
            return
        body: list[ast.AST] = [node.body] if isinstance(node, ast.Lambda) else list(node.body)
        code = function.__code__
        positional = code.co_varnames[: code.co_argcount]
        values: dict[str, Any] = dict.fromkeys(
            (*code.co_varnames, *code.co_cellvars, *code.co_freevars), MISSING
        )
        values |= zip(reversed(positional), reversed(function.__defaults__ or ()), strict=False)
        values |= (function.__kwdefaults__ or {}) | dict(zip(positional, given, strict=False))
        values |= {name: keywords[name] for name in keywords if name in values}
        scope = _Scope(source, namespace, values)
        for binding in source.bindings_in(outside_functions(body)):
            scope.values.pop(binding.name, None)
            scope.imports[binding.name] = binding
        self.run(body, scope)


def _callee(statement: ast.Expr) -> ast.AST:
    return statement.value.func if isinstance(statement.value, ast.Call) else statement


def _is_reader(callee: ast.AST, scope: _Scope) -> bool:
    kind = type(scope.find(dotted(callee)[:1]))
    return bool(_READERS.search(f"{kind.__name__} {ast.unparse(callee)}"))


def _module_of(value: Any) -> str:
    kind = value if issubclass(type(value), type | FunctionType) else type(value)
    return str(kind.__module__)


def _is_devstacks(value: Any) -> bool:
    if type(value) is ModuleType:
        return value.__name__ == "devstack"
    return top_of(_module_of(value)) == "devstack"


def _is_environ(path: tuple[str, ...], scope: _Scope) -> bool:
    return bool(path) and scope.find(path) is os.environ


def _lookup(node: ast.AST, scope: _Scope) -> tuple[ast.AST, ast.AST | None] | None:
    """If a node uses one variable, return the part that is `os.environ`, and any name it reads."""
    if isinstance(node, ast.Subscript) and _is_environ(dotted(node.value), scope):
        return node.value, node.slice if isinstance(node.ctx, ast.Load) else None
    if isinstance(node, ast.Compare) and _is_environ(dotted(node.comparators[0]), scope):
        return node.comparators[0], node.left
    if isinstance(node, ast.Call):
        path = dotted(node.func)
        if _is_environ(path[:-1], scope) and path[-1] == "update":
            return node.func, None
        asks = _is_environ(path[:-1], scope) and path[-1] in ("get", "pop", "setdefault")
        if asks or scope.find(path) is os.getenv:
            return node.func, next(iter([*node.args, *(k.value for k in node.keywords)]), None)
    return None


def _variables_of_settings(kind: Any) -> Iterator[str]:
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
