"""What one Python module's names stand for, as far as its text can tell."""

import ast
import warnings
from collections import Counter
from typing import Any

HOLE = "\0"
"""Stands, as a value or within a string, for what only running could tell."""

_CHANGES_A_LIST = {
    "append",
    "extend",
    "insert",
    "remove",
    "pop",
    "add",
    "update",
    "sort",
    "reverse",
}
_LONGEST_VALUE = 1000


class Module:
    def __init__(self, path: str, text: str) -> None:
        """Raises `SyntaxError`, or for deep nesting `RecursionError` or `MemoryError`."""
        self.path = path
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(text)
        self.nodes = list(ast.walk(tree))
        self.imports: list[str] = []
        """Dotted, with a leading dot for each level of a relative import."""
        self._aliases: dict[str, str] = {}
        self._constants: dict[str, Any] = {}
        bindings = Counter(filter(None, map(_name_bound_by, self.nodes)))
        for node in self.nodes:
            self._note_import(node)
        for statement in tree.body:
            match statement:
                case ast.Assign([ast.Name(name)], value) | ast.AnnAssign(
                    ast.Name(name), _, ast.expr() as value
                ) if bindings[name] == 1:
                    self._constants[name] = self.value(value)
                    self._aliases[name] = self.dotted(value)

    def _note_import(self, node: ast.AST) -> None:
        if isinstance(node, ast.Import):
            self.imports += (alias.name for alias in node.names)
            self._aliases |= {alias.asname: alias.name for alias in node.names if alias.asname}
        elif isinstance(node, ast.ImportFrom):
            source = "." * node.level + (f"{node.module}." if node.module else "")
            self.imports += (source + alias.name for alias in node.names)
            self._aliases |= {a.asname or a.name: source + a.name for a in node.names}

    def dotted(self, node: ast.AST) -> str:
        """Spell a name as it was imported. Empty for any other expression."""
        if isinstance(node, ast.Attribute):
            return f"{self.dotted(node.value)}.{node.attr}"
        return self._aliases.get(node.id, node.id) if isinstance(node, ast.Name) else ""

    def value(self, node: ast.expr | None) -> Any:
        """A call of `nox.param` is left as its node."""
        found = self._value(node)
        return HOLE if isinstance(found, str | list | tuple) and found[_LONGEST_VALUE:] else found

    def _value(self, node: ast.expr | None) -> Any:
        match node:
            case None:
                return None
            case ast.Constant(constant):
                return constant
            case ast.Name(name):
                return self._constants.get(name, HOLE)
            case ast.List(items) | ast.Set(items):
                return self._items(items)
            case ast.Tuple(items):
                return tuple(self._items(items))
            case ast.JoinedStr(parts):
                return "".join(map(self.value, parts))
            case ast.FormattedValue(inner, -1, None):
                return str(part) if isinstance(part := self.value(inner), str | int) else HOLE
            case ast.BinOp(left, ast.Add(), right):
                first, second = self.value(left), self.value(right)
                if type(first) is type(second) and isinstance(first, str | list | tuple):
                    return first + second
            case ast.Subscript(whole, index):
                return self._item(self.value(whole), index)
            case ast.Call(function) if self.dotted(function).endswith(".param"):
                return node
        return HOLE

    def _items(self, nodes: list[ast.expr]) -> list[Any]:
        items: list[Any] = []
        for node in nodes:
            if isinstance(node, ast.Starred):
                inner = self.value(node.value)
                items += inner if isinstance(inner, list | tuple) else [HOLE]
            else:
                items.append(self.value(node))
        return items

    def _item(self, whole: Any, index: ast.expr) -> Any:
        try:
            is_known = isinstance(whole, list | tuple) and HOLE not in whole
            return whole[ast.literal_eval(index)] if is_known else HOLE
        except (ValueError, TypeError, IndexError):
            return HOLE


def _name_bound_by(node: ast.AST) -> str | None:
    """A name is a constant if this finds it only once."""
    match node:
        case ast.Name(name, ast.Store()) | ast.arg(name):
            return name
        case ast.Subscript(ast.Name(name), _, ast.Store()):
            return name
        case ast.Attribute(ast.Name(name), method) if method in _CHANGES_A_LIST:
            return name
    return None
