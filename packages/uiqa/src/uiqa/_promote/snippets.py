"""The Python of `uiqa run`: reading it, and making it fit into a spec. No I/O."""

import ast
import functools
import io
import itertools
import re
import textwrap
import tokenize
import traceback
from collections.abc import Mapping, Set
from typing import NamedTuple

from uiqa._errors import UiqaError
from uiqa._promote.source import variable

FILE = "<uiqa run>"
_GETTERS = ("os.getenv", "os.environ.get")
_IN_A_SPEC = {"page": "uiqa_page", "context": "uiqa_page.context", "app": "uiqa_app"}


class Snippet(NamedTuple):
    source: str
    tree: ast.Module

    @property
    def texts(self) -> set[str]:
        constants = (node.value for node in ast.walk(self.tree) if isinstance(node, ast.Constant))
        return {each for each in constants if isinstance(each, str)}

    @property
    def variables(self) -> set[str]:
        """Those that it reads from the environment by name."""
        named: list[ast.expr] = []
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Subscript) and ast.unparse(node.value) == "os.environ":
                named.append(node.slice)
            elif isinstance(node, ast.Call) and ast.unparse(node.func) in _GETTERS:
                named += node.args[:1]
        return {str(node.value) for node in named if isinstance(node, ast.Constant)}

    @property
    def names(self) -> set[str]:
        return {node.id for node in ast.walk(self.tree) if isinstance(node, ast.Name)}

    @property
    def asserts(self) -> bool:
        """A function that it only defines checks nothing."""
        used = {None, *self.names}
        run = (each for each in self.tree.body if getattr(each, "name", None) in used)
        return any(_is_check(node) for each in run for node in ast.walk(each))

    @property
    def only_asserts(self) -> bool:
        return all(map(_is_check, self.tree.body))

    def hiding(self, variables: Mapping[str, str], inside: Set[str]) -> "Snippet":
        """Read each secret from its variable. Some are looked for `inside` strings too."""
        if not variables:
            return self
        tree = _Hider(variables, inside).visit(ast.parse(self.source))
        return parse(ast.unparse(tree))  # This also drops the comments, which may have them.

    def for_spec(self) -> str:
        """As written, unless it has strings that could not be indented or replaced."""
        tokens = tokenize.generate_tokens(io.StringIO(self.source).readline)
        kept = [each for each in tokens if each.type not in (tokenize.NL, tokenize.COMMENT)]
        is_awkward = any(each.start[0] != each.end[0] for each in kept) or any(
            one.type == other.type == tokenize.STRING for one, other in itertools.pairwise(kept)
        )
        # After `pass`, a string is no docstring, and so is written on one line.
        plain = ast.unparse(ast.Module([ast.Pass(), *self.tree.body], [])).removeprefix("pass\n")
        used = self.names
        lines = [f"{name} = {value}" for name, value in _IN_A_SPEC.items() if name in used]
        return "\n".join([*lines, plain if is_awkward else self.source])


class _Hider(ast.NodeTransformer):
    def __init__(self, variables: Mapping[str, str], inside: Set[str]) -> None:
        self._variables = variables
        self._inside = "|".join(map(re.escape, sorted(inside, key=len, reverse=True))) or "(?!)"

    def visit_Constant(self, node: ast.Constant) -> ast.expr:
        if not isinstance(text := node.value, str):
            return node
        pieces = [text] if text in self._variables else re.split(f"({self._inside})", text)
        return _sum([self._piece(each) for each in pieces if each] or [node])

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.expr:
        """No variable can stand in an f-string's own text, so it becomes a sum."""
        if not re.search(self._inside, ast.unparse(node)):
            return node
        parts = map(self.visit, node.values)
        return _sum([ast.JoinedStr([p]) if isinstance(p, ast.FormattedValue) else p for p in parts])

    def _piece(self, text: str) -> ast.expr:
        if name := self._variables.get(text):
            return ast.parse(variable(name), mode="eval").body
        return ast.Constant(text)


def _sum(parts: list[ast.expr]) -> ast.expr:
    return functools.reduce(lambda left, right: ast.BinOp(left, ast.Add(), right), parts)


def parse(code: str) -> Snippet:
    source = textwrap.dedent(code.replace("\r\n", "\n")).strip()
    try:
        tree = ast.parse(source, FILE)
        compile(tree, FILE, "exec")  # Only this finds an `await` or a `return`.
    except (SyntaxError, ValueError, RecursionError) as error:
        where = f" in line {error.lineno}" if isinstance(error, SyntaxError) else ""
        raise UiqaError(
            f"that is not Python{where}: {getattr(error, 'msg', error)}. `run` takes Playwright's "
            'sync API, as in page.get_by_text("Save").click(). For JavaScript, use `eval`'
        ) from None
    if not tree.body:
        raise UiqaError("there is no code to run")
    return Snippet(source, tree)


def failure_of_handler(error: Exception) -> str | None:
    """Playwright raises the error of an event's handler in its next call, which is a later step."""
    if not any(frame.filename == FILE for frame in traceback.extract_tb(error.__traceback__)):
        return None
    return (
        f"a handler that `uiqa run` set up has failed during this step: {type(error).__name__}: "
        f"{error}. `uiqa restart --fresh` removes it"
    )


def _is_check(node: ast.AST) -> bool:
    match node:
        case ast.Assert():
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Call(ast.Name("expect"))))):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("app"), "expect"))):
            return True
    return False
