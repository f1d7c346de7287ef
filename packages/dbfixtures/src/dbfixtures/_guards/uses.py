"""Telling what a file does with a function that it names: it calls it, hands it on, or neither.

Whoever is handed a function can call it, so every use counts unless it is known to be harmless.
"""

import ast
from typing import Literal

from dbfixtures._guards.names import Names
from dbfixtures._guards.scopes import Module, pairs

Use = Literal["call", "handed on"]

# An attribute that is the function itself by another name.
_ITSELF = ("__call__", "__func__", "__wrapped__")
_ONLY_LOOK = {
    *(f"builtins.{name}" for name in ("callable", "dir", "hasattr", "help", "id", "repr", "type")),
    *(f"builtins.{name}" for name in ("isinstance", "issubclass", "str")),
    *(f"inspect.{name}" for name in ("getdoc", "getsource", "signature")),
    *(f"inspect.is{kind}" for kind in ("class", "coroutinefunction", "function")),
    *(f"typing.{name}" for name in ("NewType", "TypeVar", "get_type_hints")),
    *("asyncio.iscoroutinefunction", "functools.wraps", "unittest.mock.create_autospec"),
}
# These return one argument, and only look at the other.
_RETURNED_ARGUMENT = {"typing.cast": 1, "typing.assert_type": 0, "functools.update_wrapper": 0}


def use_of(node: ast.AST, module: Module, names: Names) -> Use | None:
    """Return None if the function can neither be called nor get away at this place."""
    if not isinstance(getattr(node, "ctx", ast.Load()), ast.Load):
        return None
    followed = True  # Whether `Names` would know the function by a name that this is assigned to.
    while _passes_through(node, parent := module.parent_of[node]):
        if isinstance(parent, ast.NamedExpr) and module.scope_of[parent].kind == "class":
            return "handed on"
        followed &= not isinstance(parent, ast.Attribute | ast.Tuple | ast.List | ast.Set)
        if isinstance(parent, ast.Tuple | ast.List) and _is_unpacked(node, parent, module):
            return None
        node = parent

    if isinstance(parent, ast.keyword):
        parent = module.parent_of[parent]
    match parent:
        case ast.Call() if node is parent.func:
            return "call"
        case ast.Call():
            return None if _only_looks(parent, node, module, names) else "handed on"
        case _ if node in getattr(parent, "decorator_list", ()):
            return "call"
        case ast.FunctionDef() | ast.AsyncFunctionDef():
            harmless = node is parent.returns
        case ast.ClassDef():
            harmless = node in parent.bases
        case ast.Assign(targets=targets):
            harmless = followed and all(_is_a_variable(target, module) for target in targets)
        case ast.AnnAssign():
            harmless = node is parent.annotation or (
                followed and _is_a_variable(parent.target, module)
            )
        case ast.Subscript():  # As in `list[Client]`. A key that is stored can be got out again.
            harmless = isinstance(parent.ctx, ast.Load)
        case ast.comprehension():
            harmless = node in parent.ifs
        case _:
            harmless = isinstance(parent, _LOOKING) or type(parent).__name__ in _NEWER_TYPE_SYNTAX
    return None if harmless else "handed on"


_LOOKING = (
    *(ast.Attribute, ast.Compare, ast.Expr, ast.FormattedValue, ast.UnaryOp),
    *(ast.Assert, ast.If, ast.IfExp, ast.While),
    *(ast.arg, ast.ExceptHandler, ast.MatchClass, ast.MatchValue),
)
_NEWER_TYPE_SYNTAX = ("TypeAlias", "TypeVar")


def _passes_through(node: ast.AST, parent: ast.AST) -> bool:
    """Whether the parent's value is the node's, or holds it. Then the parent's use decides."""
    match parent:
        case ast.IfExp():
            return node is not parent.test
        case ast.Attribute():
            return parent.attr in _ITSELF
        case ast.Subscript():  # A generic class with its arguments, or an item of a container.
            return node is parent.value
        case ast.BinOp():
            return isinstance(parent.op, ast.BitOr)
    return isinstance(parent, ast.BoolOp | ast.NamedExpr | ast.Tuple | ast.List | ast.Set)


def _is_a_variable(target: ast.expr, module: Module) -> bool:
    """A name in a class is not one, because a base class or a framework may call it."""
    return isinstance(target, ast.Name) and module.scope_of[target].kind != "class"


def _is_unpacked(node: ast.AST, values: ast.expr, module: Module) -> bool:
    """Whether it goes straight to a variable, as in `a, b = print, emit`."""
    statement = module.parent_of[values]
    return isinstance(statement, ast.Assign) and all(
        any(value is node and _is_a_variable(name, module) for name, value in pairs(target, values))
        for target in statement.targets
    )


def _only_looks(call: ast.Call, argument: ast.AST, module: Module, names: Names) -> bool:
    for callee in names.of_expression(call.func, module):
        if callee in _ONLY_LOOK:
            return True
        if (index := _RETURNED_ARGUMENT.get(callee)) is not None and argument in call.args:
            return argument not in call.args[index : index + 1]
        if callee == "builtins.getattr" and len(call.args) > 1 and argument is call.args[0]:
            return isinstance(name := call.args[1], ast.Constant) and name.value not in _ITSELF
    return False
