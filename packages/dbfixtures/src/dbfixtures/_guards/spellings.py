"""Reading an expression as a dotted name, however it is spelt.

`getattr(a, "b")`, `vars(a)["b"]` and `a.__dict__["b"]` all read as `a.b`. Two marks go beyond
Python's own names: `CALLED` is a part that stands for a call, as in `Client.().send`, and a name
that begins with `ABSOLUTE` is that of a module which the expression itself imports.
"""

import ast

CALLED = "()"
ABSOLUTE = "/"


def dotted(node: ast.AST) -> str | None:
    """Return ``a.b.c`` for that expression, and None for one that is no name."""
    parts: list[str] = []
    while (first := _first_part(node)) is None:
        if (step := _last_step(node)) is None:
            return None
        node, part = step
        parts.append(part)
    return ".".join([first, *reversed(parts)])


def _first_part(node: ast.AST) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=function, args=[ast.Constant(value=str(module)), *more]):
            if _last_word(function) == "import_module":
                return ABSOLUTE + module
            if _last_word(function) == "__import__":  # It gives the top package, unless asked.
                asked = len(more) >= 3 or any(k.arg == "fromlist" for k in node.keywords)
                return ABSOLUTE + (module if asked else module.partition(".")[0])
    match _lookup(node):
        case ast.Call(func=ast.Name(id="globals" | "locals" | "vars"), args=[]), name:
            return name
        case table, module if _last_word(table) == "modules":
            return ABSOLUTE + module
    return None


def _last_step(node: ast.AST) -> tuple[ast.expr, str] | None:
    match _lookup(node):
        case ast.Call(func=ast.Name(id="vars"), args=[holder]), name:
            return holder, name
        case ast.Attribute(value=holder, attr="__dict__"), name:
            return holder, name
    match node:
        case ast.Attribute():
            return node.value, node.attr
        case ast.Call(func=function, args=[holder, ast.Constant(value=str(name)), *_]) if (
            _last_word(function) in ("getattr", "getattr_static")
        ):
            return holder, name
        case ast.Call(
            func=ast.Call(func=maker, args=[ast.Constant(value=str(name)), *_]), args=[holder]
        ) if _last_word(maker) in ("attrgetter", "methodcaller"):
            return holder, name
        case ast.Call():
            return node.func, CALLED
    return None


def _lookup(node: ast.AST) -> tuple[ast.expr, str] | None:
    """Split `table["key"]` or `table.get("key")`."""
    match node:
        case ast.Subscript(value=table, slice=ast.Constant(value=str(key))):
            return table, key
        case ast.Call(
            func=ast.Attribute(value=table, attr="get"), args=[ast.Constant(value=str(key)), *_]
        ):
            return table, key
    return None


def _last_word(node: ast.AST) -> str | None:
    return node.id if isinstance(node, ast.Name) else getattr(node, "attr", None)
