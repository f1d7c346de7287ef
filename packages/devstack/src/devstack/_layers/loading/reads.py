"""Working out from a loaded module's source what it took from outside, and has kept.

We walk the code that ran when it was imported. The module is loaded, so the name in a call leads
to the real function or class, and we follow it there. What a function reads only when a request
calls it is not kept, unless the function caches it.

Where the app's code does not show what it calls, we assume the most. A function that is handed
around may be called, and a call on an unknown object may reach any method of that name. A needless
second import costs some time, but a missed one leaves the app on the developer's own database.
"""

import ast
import fnmatch
import inspect
import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import FunctionType, ModuleType
from typing import Any

from devstack._layers.loading.lookups import is_environ, lookup, read_by_call, variables_of_settings
from devstack._layers.loading.scope import MISSING, Scope, Use, attribute, module_of, unwrapped
from devstack._layers.loading.sources import (
    definition_of,
    dotted,
    is_builtin,
    is_foreign,
    is_test,
    loaded,
    memos_in,
    module_imported_by,
    namespace_of,
    outside_functions,
    source_in,
    top_of,
)

_CONSTRUCTORS = ("__new__", "__init__", "__post_init__", "model_post_init")
_IMPLICIT = re.compile(r"__(?!call__)\w+__")
"""The methods that Python calls without any code naming them. A request may come to `__call__`."""
_HOOKS = ("__init_subclass__", "__class_getitem__")
_MOST_CALLS = 500
"""A function that is called with more different arguments than this is taken to get any."""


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
        walk.run(list(nodes), Scope(source, namespace))
    return walk.finish()


def reads_of_call(function: Any, owner: Any, own: str) -> Reads:
    walk = _Walk(own)
    walk.follow(function, owner, [], {})
    return walk.finish()


class _Walk:
    def __init__(self, own: str) -> None:
        self.reads = Reads()
        self._own = own
        self._waiting: list[tuple[list[ast.AST], Scope]] = []
        """The bodies of called functions. A long chain of calls would exhaust Python's stack."""
        self._followed: set[tuple[object, ...]] = set()
        self._calls: Counter[FunctionType] = Counter()
        self._classes: dict[int, type] = {}
        """The app's classes, of which the code may have had an instance."""
        self._unknown_methods: set[str] = set()

    def finish(self) -> Reads:
        """Follow every call, and every method that a call on an unknown object may have reached."""
        while True:
            while self._waiting:
                self.run(*self._waiting.pop())
            for kind in list(self._classes.values()):
                for name, method in list(vars(kind).items()):
                    if {name, "*"} & self._unknown_methods and self._is_new(id(kind), name):
                        self._may_call(method, kind)
            if not self._waiting:
                return self.reads

    def _is_library(self, namespace: dict[str, Any]) -> bool:
        return is_foreign(namespace, self._own)

    def _read(self, pattern: str, scope: Scope) -> None:
        # Libraries go through all variables for many reasons, and rarely to configure an app.
        if pattern.strip("*_") or not self._is_library(scope.namespace):
            self.reads.variables.add(pattern)

    def run(self, body: list[ast.AST], scope: Scope) -> None:
        nodes = list(outside_functions(body))
        done: set[ast.AST] = set()
        is_apps = not (self._is_library(scope.namespace) or is_test(scope.namespace["__name__"]))
        for node in self._handed_around(nodes, scope) if is_apps else ():
            if isinstance(node, ast.Lambda):
                self.run([node.body], scope)
            elif (value := scope.find(dotted(node))) is os.getenv:
                self._read("*", scope)
            else:
                self._may_call(value, scope.find(dotted(node)[:-1] or ("",)))
        for node in nodes:
            if node in done:
                continue
            for decorator in getattr(node, "decorator_list", ()):
                self.follow(function := scope.find(dotted(decorator)), MISSING, [], {})
                if is_apps and self._remembers(function):  # As with @singleton or @memoize.
                    inner = [each for each in ast.walk(node) if isinstance(each, ast.FunctionDef)]
                    self.run(
                        [line for each in inner if self._is_new(each) for line in each.body], scope
                    )
            if isinstance(node, ast.ClassDef) and is_apps:
                self._define(scope.find((node.name,)))
            if isinstance(node, ast.Call) and _is_devstacks(scope.find(dotted(node.func)[:1])):
                done.update(ast.walk(node))
            elif isinstance(node, ast.Expr) and dotted(_callee(node))[-1] == "setdefault":
                done.update([node.value, *ast.walk(_callee(node))])  # It only sets a variable.
            elif (found := lookup(node, scope)) is not None:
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

    def _handed_around(self, nodes: list[ast.AST], scope: Scope) -> Iterator[ast.AST]:
        """Yield the names and lambdas that are used as values, and so may be called later.

        A type is not called, and a library keeps what it is given for a request or a query.
        """
        other: set[ast.AST] = set()
        for node in nodes:
            parts = [getattr(node, name, None) for name in ("annotation", "slice")]
            parts += [*getattr(node, "bases", ()), *getattr(node, "decorator_list", ())]
            if isinstance(node, ast.Call):
                other.add(node.func)
                root = scope.find(_root_of(node.func))
                home = root if type(root) is ModuleType else loaded(module_of(root))
                is_installed = self._is_library(namespace_of(home)) and not _is_pythons(home)
                if is_installed or root is isinstance:
                    parts += [*node.args, *node.keywords]
            other.update(inner for part in parts if part for inner in ast.walk(part))
            if isinstance(node, ast.Attribute):
                other.add(node.value)
            is_stored = isinstance(getattr(node, "ctx", None), ast.Store)
            is_value = isinstance(node, ast.Name | ast.Attribute | ast.Lambda) and not is_stored
            if is_value and node not in other:
                yield node

    def _may_call(self, value: Any, owner: Any) -> None:
        target = unwrapped(value)
        is_code = issubclass(type(target), type | FunctionType)
        home = namespace_of(loaded(module_of(target)))
        if is_code and not self._is_library(home) and not _is_async(target):
            self.follow(value, owner, [], {})

    def _define(self, kind: Any) -> None:
        """Follow what a class statement calls."""
        if issubclass(type(kind), type):
            self._may_call(type(kind), MISSING)
            if self._remembers(attribute(type(kind), "__call__")):  # It makes singletons.
                self._may_call(kind, MISSING)
            for base in kind.__mro__[1:]:
                for name in _HOOKS:
                    self._may_call(vars(base).get(name), base)

    def _remembers(self, function: Any) -> bool:
        """Whether one of the app's functions keeps a result in a place that we cannot empty."""
        node = definition_of(function)
        return bool(node and not self._is_library(function.__globals__) and memos_in(node))

    def _name(self, path: tuple[str, ...], scope: Scope, *, stored: bool) -> None:
        if stored and len(path) == 1:
            return
        if is_environ(path, scope) or is_environ(path[:-1], scope):
            self._read("*", scope)
        elif not self._is_library(scope.namespace) and (use := scope.use(path)) is not None:
            self.reads.uses.add(use)
        for end in range(2, len(path) + 1):
            if scope.find(path[:end]) is MISSING and not self._is_library(scope.namespace):
                holder = scope.find(path[: end - 1])
                self._may_call(attribute(holder, "__getattr__"), holder)
            if "property" in type(value := scope.find(path[:end])).__name__:
                self.follow(value, scope.find(path[: end - 1]), [], {})

    def _call(self, call: ast.Call, scope: Scope, around: list[ast.AST]) -> None:
        path = dotted(call.func)
        arguments = [scope.pattern(each) for each in call.args]
        keywords = {each.arg: scope.pattern(each.value) for each in call.keywords if each.arg}
        for pattern in read_by_call(call, scope, in_library=self._is_library(scope.namespace)):
            self._read(pattern, scope)
        if name := module_imported_by(call):
            self.reads.uses.add(Use(name, ()))
        owner = scope.find(path[:-1]) if len(path) > 1 else MISSING
        if isinstance(call.func, ast.Attribute) and isinstance(call.func.value, ast.Call):
            owner = scope.find(dotted(call.func.value.func))  # As in Settings().url().
            callee = attribute(owner, path[-1])
        else:
            callee = scope.find(path)
        self.follow(callee, owner, arguments, keywords)
        if callee is MISSING and not self._is_library(scope.namespace):
            if isinstance(call.func, ast.Attribute):
                self._unknown_methods.add(call.func.attr)
            elif path == ("getattr",) and len(arguments) > 1:
                self._unknown_methods.add(arguments[1])
        for node in around if len(path) == 1 and path[0] in scope.values else ():
            if isinstance(node, ast.FunctionDef) and node.name == path[0] and self._is_new(node):
                self.run(list(node.body), scope)

    def _is_new(self, *key: object) -> bool:
        new = key not in self._followed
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
            self.reads.variables.update(variables_of_settings(kind))
        is_new = self._is_new(id(kind), _CONSTRUCTORS)
        for base in kind.__mro__:
            for name in _CONSTRUCTORS:
                if type(function := unwrapped(vars(base).get(name))) is FunctionType:
                    self._enter(function, [kind, *arguments], keywords)
            if not is_new or self._is_library(namespace_of(loaded(base.__module__))):
                continue
            self._classes[id(base)] = base
            for name, method in list(vars(base).items()):
                if name not in _CONSTRUCTORS and (_IMPLICIT.fullmatch(name) or _validates(method)):
                    self._may_call(method, kind)
            fields = [vars(base).get(n) for n in ("__dataclass_fields__", "__pydantic_fields__")]
            for each in [one for some in fields if isinstance(some, dict) for one in some.values()]:
                if callable(factory := each.default_factory) and self._is_new(id(factory)):
                    self.follow(factory, MISSING, [], {})

    def _enter(self, function: FunctionType, given: list[Any], keywords: dict[str, str]) -> None:
        if self._calls[function] > _MOST_CALLS:
            given = ["*" if type(each) is str else each for each in given]
            keywords = dict.fromkeys(keywords, "*")
        texts = tuple(each if type(each) is str else id(each) for each in given)
        if not self._is_new(function, texts, *keywords.items()):
            return
        self._calls[function] += 1
        namespace = function.__globals__
        if is_builtin(namespace.get("__name__", "")) or not (source := source_in(namespace)):
            return
        if self._is_library(namespace) and not re.search(rb"os\.(environ|getenv)", source.text):
            return
        if (node := source.functions.get(function.__code__.co_firstlineno)) is None:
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
        scope = Scope(source, namespace, values)
        for binding in source.bindings_in(outside_functions(body)):
            scope.values.pop(binding.name, None)
            scope.imports[binding.name] = binding
        self._waiting.append((body, scope))


def _root_of(node: ast.AST) -> tuple[str]:
    """Return the first name in an expression such as ``app.get("/")``."""
    while isinstance(node, ast.Call | ast.Attribute):
        node = node.func if isinstance(node, ast.Call) else node.value
    return (dotted(node)[0],)


def _is_pythons(module: ModuleType | None) -> bool:
    return top_of(namespace_of(module).get("__name__", "builtins")) in sys.stdlib_module_names


def _is_async(function: Any) -> bool:
    # `inspect` would look up attributes, and so run the code of a class's metaclass.
    flags = inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR
    return type(function) is FunctionType and bool(function.__code__.co_flags & flags)


def _validates(method: Any) -> bool:
    """Whether a method has a decorator such as pydantic's, by which making an object calls it."""
    decorators = map(ast.unparse, getattr(definition_of(unwrapped(method)), "decorator_list", ()))
    return any(re.search(r"validat|\.default$", each) for each in decorators)


def _callee(statement: ast.Expr) -> ast.AST:
    return statement.value.func if isinstance(statement.value, ast.Call) else statement


def _is_devstacks(value: Any) -> bool:
    if type(value) is ModuleType:
        return value.__name__ == "devstack"
    return top_of(module_of(value)) == "devstack"
