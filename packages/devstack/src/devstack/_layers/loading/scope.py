"""What the names in a loaded module's code stand for, found without running any of it."""

import ast
import functools
import inspect
from dataclasses import dataclass, field
from types import FunctionType
from typing import Any

from devstack._layers.loading.sources import Binding, Source, dotted, loaded, namespace_of

MISSING = object()
_LONGEST_NAME = 200
"""A function that calls itself may make ever longer texts, which are no variable's name."""


@dataclass(frozen=True)
class Use:
    """A value that code took from a module, such as ``("settings", "database")`` of ``config``."""

    module: str
    path: tuple[str, ...]

    def __str__(self) -> str:
        return ".".join((self.module, *self.path))


def module_of(value: Any) -> str:
    kind = value if issubclass(type(value), type | FunctionType) else type(value)
    return str(kind.__module__)


def attribute(owner: Any, name: str) -> Any:
    """Look an attribute up without running any of its owner's code."""
    try:
        return MISSING if owner is MISSING else inspect.getattr_static(owner, name, MISSING)
    except Exception:  # Python 3.13 compares classes here, which runs a metaclass's `__eq__`.
        return MISSING


def unwrapped(value: Any) -> Any:
    """Return what lies under a function's decorators."""
    for _ in range(20):
        if issubclass(type(value), staticmethod | classmethod):
            value = value.__func__
        elif type(value) is property:
            value = value.fget
        elif type(value) is functools.cached_property or type(value) is functools.partial:
            value = value.func
        elif callable(value) and callable(inner := attribute(value, "__wrapped__")):
            value = inner
        else:
            break
    return value


@dataclass
class Scope:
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
            return "".join(map(self.pattern, node.values))[:_LONGEST_NAME]
        if isinstance(node, ast.FormattedValue):
            return self.pattern(node.value)
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            return (self.pattern(node.left) + self.pattern(node.right))[:_LONGEST_NAME]
        if isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute):
            return self.pattern(node.func.value) if node.func.attr == "upper" else "*"
        value = self.find(dotted(node)) if node else None
        return value if type(value) is str else "*"
