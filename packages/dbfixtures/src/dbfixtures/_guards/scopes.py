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


class Alias(NamedTuple):
    """A dotted name that was assigned to another, and the scope to look it up in."""

    name: str
    scope: Scope


@dataclass(eq=False)
class Scope:
    module: Module
    kind: Literal["module", "class", "function"]
    parent: Scope | None = None
    # A string is the absolute name of something imported. Other values leave the list empty.
    bindings: dict[str, list[str | Alias]] = field(default_factory=dict)
    declared_in: dict[str, Scope] = field(default_factory=dict)

    def bind(self, name: str, *values: str | Alias) -> None:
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


def dotted(node: ast.AST) -> str | None:
    """Return ``a.b.c`` for that expression, and None for one that is not a plain name."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes.insert(0, node.attr)
        node = node.value
    return ".".join([node.id, *attributes]) if isinstance(node, ast.Name) else None


class Module:
    def __init__(self, file: Path, looking_for: str) -> None:
        self.file = file
        self.syntax = parse(file)
        self._package = package_of(file, looking_for)
        own_name = [] if file.stem == "__init__" else [file.stem]
        self.name = ".".join([*self._package, *own_name])
        self.scope = Scope(self, "module")
        self.star_imports: list[str] = []
        self.scope_of: dict[ast.AST, Scope] = {}

        # Not recursive, because a long chain of operators is deeper than Python's stack.
        pending: list[tuple[ast.AST, Scope]] = [(self.syntax, self.scope)]
        while pending:
            node, scope = pending.pop()
            self.scope_of[node] = scope
            self._bind(node, scope)
            pending += reversed(list(_children(node, scope)))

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
            case ast.AnnAssign(value=ast.expr() as value) | ast.NamedExpr(value=value):
                _assign(node.target, value, scope)
            case ast.Global() if scope is not self.scope:
                scope.declared_in |= dict.fromkeys(node.names, self.scope)
            case ast.Nonlocal() if scope is not self.scope:
                scope.declared_in |= dict.fromkeys(node.names, scope.outer())
            case (
                ast.FunctionDef(name=name)
                | ast.AsyncFunctionDef(name=name)
                | ast.ClassDef(name=name)
                | ast.ExceptHandler(name=str(name))
                | ast.MatchAs(name=str(name))
                | ast.MatchStar(name=str(name))
            ):
                scope.bind(name)


def _assign(target: ast.expr, value: ast.expr, scope: Scope) -> None:
    match target, value:
        case ast.Name(id=name), _:
            scope.bind(name, *_aliases(value, scope))
        case (
            (ast.Tuple(elts=targets) | ast.List(elts=targets)),
            (ast.Tuple(elts=values) | ast.List(elts=values)),
        ):
            for pair in zip(targets, values, strict=False):
                _assign(*pair, scope)


def _aliases(value: ast.expr | None, scope: Scope) -> list[Alias]:
    match value:
        case ast.IfExp():
            return _aliases(value.body, scope) + _aliases(value.orelse, scope)
        case ast.BoolOp():
            return [alias for each in value.values for alias in _aliases(each, scope)]
    return [Alias(name, scope)] if value and (name := dotted(value)) else []


def _children(node: ast.AST, scope: Scope) -> Iterator[tuple[ast.AST, Scope]]:
    """Yield each child with the scope that it is evaluated in, opening a new one if need be."""
    inner = scope
    inside: Iterable[ast.AST] = ()
    match node:
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.Lambda():
            inner = Scope(scope.module, "function", scope)
            inside = node.body if isinstance(node.body, list) else [node.body]
            for parameter, default in _parameters(node.args):
                inner.bind(parameter.arg, *_aliases(default, scope))
        case ast.ClassDef():
            inner, inside = Scope(scope.module, "class", scope), node.body
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            inner, inside = Scope(scope.module, "function", scope), ast.iter_child_nodes(node)
    inside = set(inside)
    for child in ast.iter_child_nodes(node):
        yield child, inner if child in inside else scope


def _parameters(arguments: ast.arguments) -> Iterator[tuple[ast.arg, ast.expr | None]]:
    positional = [*arguments.posonlyargs, *arguments.args]
    padding = [None] * (len(positional) - len(arguments.defaults))
    yield from zip(positional, [*padding, *arguments.defaults], strict=True)
    yield from zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True)
    yield from ((each, None) for each in (arguments.vararg, arguments.kwarg) if each)
