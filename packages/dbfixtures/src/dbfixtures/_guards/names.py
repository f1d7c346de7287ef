"""Following a name through imports, assignments and re-exports to all that it may stand for."""

import ast
import collections
import itertools
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from dbfixtures._guards.scopes import Alias, Module, Scope, Value
from dbfixtures._guards.spellings import ABSOLUTE, CALLED, dotted

_SUPER = f"super.{CALLED}."


@dataclass(frozen=True)
class _Trail:
    bindings: frozenset[tuple[Scope, str]] = frozenset()
    """Those being followed, so that a cycle such as ``node = node.parent`` ends."""
    asked: set[tuple[Scope, str]] = field(default_factory=set)
    """Every name that this search has followed, so that it follows none twice."""
    through_classes: bool = True
    """Whether to go on from an instance to its class, and from a class to its bases."""


class Names:
    """An instance has the names of its class: `Client().send` is `Client.send`."""

    def __init__(self, modules: Iterable[Module]) -> None:
        self._modules = collections.defaultdict(list)
        for module in modules:
            self._modules[module.name].append(module)

    def of_expression(self, node: ast.AST, module: Module) -> set[str]:
        """Return the absolute names that an expression may stand for."""
        name = dotted(node)
        found = self._local(name, module.scope_of[node], _Trail()) if name else ()
        return {each.replace(f".{CALLED}.", ".") for each in found}

    def synonyms(self, name: str) -> set[str]:
        """Return an absolute name, and those that it is a re-export of."""
        return set(self._absolute(name, _Trail(through_classes=False)))

    def last_words(self, names: set[str]) -> set[str]:
        """Return each word in which an expression that stands for one of these names can end."""
        bound_to = collections.defaultdict(set)
        for module in itertools.chain(*self._modules.values()):
            for scope in set(module.scope_of.values()):
                for word, values in (*scope.bindings.items(), *scope.attributes.items()):
                    for value in values:
                        name = value if isinstance(value, str) else value.name
                        bound_to[name.rpartition(".")[2]].add(word)
        words = [name.rpartition(".")[2] for name in names]
        for word in words:
            words += bound_to.pop(word, ())
        return set(words)

    def home(self, name: str) -> tuple[list[Module], str]:
        """Split an absolute name into the known modules that hold it and its name there."""
        prefix = name
        while prefix := prefix.rpartition(".")[0]:
            if prefix in self._modules:
                return self._modules[prefix], name[len(prefix) + 1 :]
        return [], name

    def _local(self, name: str, scope: Scope, trail: _Trail) -> Iterator[str]:
        if name.startswith(ABSOLUTE):
            yield from self._absolute(name.removeprefix(ABSOLUTE), trail)
            return
        if name.startswith(_SUPER) and scope.instance and scope.parent:
            yield from self._follow(scope.parent.bases, f".{name.removeprefix(_SUPER)}", trail)
        first = name.partition(".")[0]
        while scope.kind != "module":
            if first in scope.bindings:
                if scope.kind != "class":
                    yield from self._bound(name, scope, trail)
                    return
                yield f"{scope.name}.{name}"
                # A class body also sees the outer name, until it binds its own.
                yield from self._bound(name, scope, trail)
            scope = scope.declared_in.get(first) or scope.outer()
        yield f"{scope.name}.{name}" if first in scope.bindings else f"builtins.{name}"
        yield from self._bound(name, scope, trail)

    def _absolute(self, name: str, trail: _Trail) -> Iterator[str]:
        yield name
        modules, rest = self.home(name)
        for module in modules:
            yield from self._bound(rest, module.scope, trail)

    def _bound(self, name: str, scope: Scope, trail: _Trail) -> Iterator[str]:
        first, dot, rest = name.partition(".")
        if (scope, first) in trail.bindings or (scope, name) in trail.asked:
            return
        trail.asked.add((scope, name))
        trail = replace(trail, bindings=trail.bindings | {(scope, first)})
        yield from self._follow(scope.attributes.get(first, ()), dot + rest, trail)
        if first in scope.bindings:
            yield from self._follow(scope.bindings[first], dot + rest, trail)
        elif scope.kind == "class":
            yield from self._follow(scope.bases if trail.through_classes else (), f".{name}", trail)
        else:
            yield from self._follow(scope.module.star_imports, f".{name}", trail)

    def _follow(self, values: Iterable[Value], rest: str, trail: _Trail) -> Iterator[str]:
        for value in dict.fromkeys(values):
            if isinstance(value, str):
                yield from self._absolute(value + rest, trail)
            elif isinstance(value, Alias):
                if trail.through_classes or CALLED not in value.name:
                    yield from self._local(value.name + rest, value.scope, trail)
            elif member := rest.removeprefix(f".{CALLED}").removeprefix("."):
                yield f"{value.name}.{member}"
                yield from self._bound(member, value, trail)
