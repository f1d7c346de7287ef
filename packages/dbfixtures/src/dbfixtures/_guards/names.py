"""Following a name through imports, assignments and re-exports to all that it may stand for."""

import ast
import collections
from collections.abc import Iterable, Iterator

from dbfixtures._guards.scopes import Module, Scope, dotted

# The bindings being followed, so that a cycle such as ``node = node.parent`` ends.
_Trail = frozenset[tuple[Scope, str]]


class Names:
    def __init__(self, modules: Iterable[Module]) -> None:
        self._modules = collections.defaultdict(list)
        for module in modules:
            self._modules[module.name].append(module)

    def of_expression(self, node: ast.AST, module: Module) -> set[str]:
        """Return the absolute names that an expression may stand for."""
        name = dotted(node)
        return set(self._local(name, module.scope_of[node], frozenset())) if name else set()

    def synonyms(self, name: str) -> set[str]:
        """Return an absolute name, and those that it is a re-export of."""
        return set(self._absolute(name, frozenset()))

    def home(self, name: str) -> tuple[list[Module], str]:
        """Split an absolute name into the known modules that hold it and its name there."""
        prefix = name
        while prefix := prefix.rpartition(".")[0]:
            if prefix in self._modules:
                return self._modules[prefix], name[len(prefix) + 1 :]
        return [], name

    def _local(self, name: str, scope: Scope, trail: _Trail) -> Iterator[str]:
        first = name.partition(".")[0]
        while scope.kind != "module":
            if first in scope.bindings:
                yield from self._bound(name, scope, trail)
                if (
                    scope.kind != "class"
                ):  # A class body sees the outer name until it binds its own.
                    return
            scope = scope.declared_in.get(first) or scope.outer()
        yield f"{scope.module.name}.{name}" if first in scope.bindings else f"builtins.{name}"
        yield from self._bound(name, scope, trail)

    def _absolute(self, name: str, trail: _Trail) -> Iterator[str]:
        yield name
        modules, rest = self.home(name)
        for module in modules:
            yield from self._bound(rest, module.scope, trail)

    def _bound(self, name: str, scope: Scope, trail: _Trail) -> Iterator[str]:
        first, dot, rest = name.partition(".")
        if (scope, first) in trail:
            return
        trail |= {(scope, first)}
        values = scope.bindings.get(first)
        if values is None:
            values = [f"{source}.{first}" for source in scope.module.star_imports]
        for value in dict.fromkeys(values):
            if isinstance(value, str):
                yield from self._absolute(value + dot + rest, trail)
            else:
                yield from self._local(value.name + dot + rest, value.scope, trail)
