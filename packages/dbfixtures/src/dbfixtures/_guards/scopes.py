"""What each name in a module is bound to, scope by scope.

The order of statements is ignored: a name stands for all that its scope ever binds it to. So a
doubtful call is reported, not missed.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from dbfixtures._guards.sources import package_of, parse
from dbfixtures._guards.spellings import CALLED, dotted


class Alias(NamedTuple):
    """A dotted name that was assigned to another, and the scope to look it up in."""

    name: str
    scope: Scope


@dataclass(eq=False)
class Scope:
    module: Module
    kind: Literal["module", "class", "function", "comprehension"]
    parent: Scope | None = None
    name: str = ""
    """The absolute name of a module or a class."""
    # A value that cannot be followed leaves the list empty.
    bindings: dict[str, list[Value]] = field(default_factory=dict)
    declared_in: dict[str, Scope] = field(default_factory=dict)
    bases: list[Alias] = field(default_factory=list)
    """Those of a class."""
    attributes: dict[str, list[Value]] = field(default_factory=dict)
    """What the methods of a class assign to `self`."""
    instance: str | None = None
    """What a method calls `self`."""

    def bind(self, name: str, *values: Value) -> None:
        if name in self.declared_in:
            self.declared_in[name].bind(name, *values)
        else:
            self.bindings.setdefault(name, []).extend(values)

    def outer(self) -> Scope:
        """Return where a name is looked up next. Class bodies are invisible from within."""
        scope = self.parent
        while scope and scope.kind == "class":
            scope = scope.parent
        return scope or self.module.scope


Value = str | Alias | Scope
"""The absolute name of something imported, another name, or the body of a class."""


class Module:
    def __init__(self, file: Path, looking_for: str) -> None:
        self.file = file
        self.syntax = parse(file)
        self._package = package_of(file, looking_for)
        own_name = [] if file.stem == "__init__" else [file.stem]
        self.name = ".".join([*self._package, *own_name])
        self.scope = Scope(self, "module", name=self.name)
        self.star_imports: list[str] = []
        self.scope_of: dict[ast.AST, Scope] = {}
        self.parent_of: dict[ast.AST, ast.AST] = {}

        # Not recursive, because a long chain of operators is deeper than Python's stack.
        pending: list[tuple[ast.AST, Scope]] = [(self.syntax, self.scope)]
        while pending:
            node, scope = pending.pop()
            self.scope_of[node] = scope
            self._bind(node, scope)
            children = list(_children(node, scope))
            self.parent_of.update((child, node) for child, _ in children)
            pending += reversed(children)

    def source_of(self, node: ast.ImportFrom) -> str:
        """Return the absolute name of the module in ``from module import ...``."""
        if node.level > len(self._package):
            return "." * node.level + (node.module or "")
        base = self._package[: len(self._package) - node.level + 1] if node.level else []
        return ".".join([*base, node.module] if node.module else base)

    def _bind(self, node: ast.AST, scope: Scope) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Store()):
                scope.bind(name)
            case ast.Import():
                for alias in node.names:
                    top = alias.name.partition(".")[0]
                    scope.bind(alias.asname or top, alias.name if alias.asname else top)
            case ast.ImportFrom(names=[ast.alias(name="*")]):
                self.star_imports.append(self.source_of(node))
            case ast.ImportFrom():
                for alias in node.names:
                    scope.bind(alias.asname or alias.name, f"{self.source_of(node)}.{alias.name}")
            case ast.Assign():
                for target in node.targets:
                    _assign(target, node.value, scope)
            case ast.AnnAssign():
                _bind_target(node.target, scope, _instances(node.annotation, scope))
                _bind_target(node.target, scope, _aliases(node.value, scope))
            case ast.NamedExpr():
                if scope.kind == "comprehension":  # It binds its name outside.
                    outer = scope.outer()
                    while outer.kind == "comprehension":
                        outer = outer.outer()
                    scope.declared_in[node.target.id] = outer
                _assign(node.target, node.value, scope)
            case ast.withitem(optional_vars=ast.expr() as target):
                _assign(target, node.context_expr, scope)
            case ast.Global() if scope is not self.scope:
                scope.declared_in |= dict.fromkeys(node.names, self.scope)
            case ast.Nonlocal() if scope is not self.scope:
                scope.declared_in |= dict.fromkeys(node.names, scope.outer())
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
            ):
                scope.bind(name)


def pairs(target: ast.expr, value: ast.expr) -> Iterator[tuple[ast.expr, ast.expr]]:
    """Yield each target of an assignment with its value, as far as they can be matched up."""
    match target, value:
        case (
            (ast.Tuple(elts=targets) | ast.List(elts=targets)),
            (ast.Tuple(elts=values) | ast.List(elts=values)),
        ):
            for pair in zip(targets, values, strict=False):
                if any(isinstance(each, ast.Starred) for each in pair):
                    break
                yield from pairs(*pair)
        case _:
            yield target, value


def _assign(target: ast.expr, value: ast.expr, scope: Scope) -> None:
    for one_target, its_value in pairs(target, value):
        _bind_target(one_target, scope, _aliases(its_value, scope))


def _bind_target(target: ast.expr, scope: Scope, values: list[Alias]) -> None:
    match target:
        case ast.Name(id=name):
            scope.bind(name, *values)
        case ast.Attribute(value=ast.Name(id=name)) if name == scope.instance and scope.parent:
            scope.parent.attributes.setdefault(target.attr, []).extend(values)


def _aliases(value: ast.expr | None, scope: Scope) -> list[Alias]:
    aliases, pending = [], [value] if value else []
    for node in pending:
        if name := dotted(node):
            aliases.append(Alias(name, scope))
        match node:
            case ast.IfExp():
                pending += node.body, node.orelse
            case ast.BoolOp():
                pending += node.values
            case ast.BinOp(op=ast.BitOr()):
                pending += node.left, node.right
            case ast.NamedExpr() | ast.Subscript():
                pending.append(node.value)
    return aliases


def _instances(annotation: ast.expr | None, scope: Scope) -> list[Alias]:
    """A name that is annotated with a class stands for an instance of it."""
    match annotation:
        case ast.Constant(value=str(text)):
            return [Alias(f"{name.strip()}.{CALLED}", scope) for name in text.split("|")]
        case ast.Subscript(value=form, slice=ast.Tuple(elts=[inner, *_]) | inner) if (
            dotted(form) or ""
        ).endswith(("Optional", "Annotated")):
            return _instances(inner, scope)
    return [Alias(f"{name}.{CALLED}", scope) for name, _ in _aliases(annotation, scope)]


def _children(node: ast.AST, scope: Scope) -> Iterator[tuple[ast.AST, Scope]]:
    """Yield each child with the scope that it is evaluated in, opening a new one if need be."""
    inner = scope
    inside: Iterable[ast.AST] = ()
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            inner = Scope(scope.module, "function", scope)
            inside = node.body if isinstance(node.body, list) else [node.body]
            for parameter, default in _parameters(node.args):
                annotated = _instances(parameter.annotation, scope)
                inner.bind(parameter.arg, *_aliases(default, scope), *annotated)
            if scope.kind == "class" and (name := _instance_of(node)):
                inner.instance = name
                inner.bind(name, scope)
        case ast.ClassDef():
            inner, inside = Scope(scope.module, "class", scope), node.body
            inner.name = f"{scope.name}.{node.name}"
            inner.bases = [alias for base in node.bases for alias in _aliases(base, scope)]
            scope.bind(node.name, inner)
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            inner, inside = Scope(scope.module, "comprehension", scope), ast.iter_child_nodes(node)
    inside = set(inside)
    for child in ast.iter_child_nodes(node):
        yield child, inner if child in inside else scope


def _instance_of(method: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> str | None:
    positional = [*method.args.posonlyargs, *method.args.args]
    is_static = "staticmethod" in map(dotted, getattr(method, "decorator_list", ()))
    return positional[0].arg if positional and not is_static else None


def _parameters(arguments: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    padding = [None] * (len(positional) - len(arguments.defaults))
    yield from zip(positional, [*padding, *arguments.defaults], strict=True)
    yield from zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    yield from ((each, None) for each in (arguments.vararg, arguments.kwarg) if each)
