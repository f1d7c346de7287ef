"""Which modules a file imports when it runs."""

import ast
from collections.abc import Iterator

from dbfixtures._guards.names import Names
from dbfixtures._guards.scopes import Module


def imports_of(wanted: str, module: Module) -> Iterator[tuple[int, bool]]:
    """Yield the line of each statement that imports a module, and whether it can ever run."""
    names = Names([module])
    pending: list[tuple[ast.AST, bool]] = [(module.syntax, True)]
    while pending:
        node, runs = pending.pop()
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{module.source_of(node)}." if isinstance(node, ast.ImportFrom) else ""
            if any(f"{prefix}{alias.name}.".startswith(f"{wanted}.") for alias in node.names):
                yield node.lineno, runs
        elif isinstance(node, ast.If):
            truth = _truth(node.test, module, names)
            pending += [(child, runs and truth is not False) for child in node.body]
            pending += [(child, runs and truth is not True) for child in node.orelse]
        else:
            pending += [(child, runs) for child in ast.iter_child_nodes(node)]


def _truth(test: ast.expr, module: Module, names: Names) -> bool | None:
    """Return a condition's value at run time, or None if the source does not tell."""
    match test:
        case ast.Constant():
            return bool(test.value)
        case ast.UnaryOp(op=ast.Not()):
            truth = _truth(test.operand, module, names)
            return None if truth is None else not truth
        case ast.BoolOp():
            truths = {_truth(value, module, names) for value in test.values}
            decisive = isinstance(test.op, ast.Or)
            if decisive in truths:
                return decisive
            return None if None in truths else not decisive
    if any(name.endswith(".TYPE_CHECKING") for name in names.of_expression(test, module)):
        return False
    return None
