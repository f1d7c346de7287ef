"""A fault as it is written on the command line: the call from Python, without `Fault.`."""

import ast

from socksharness._sessions.faults import Fault

_KINDS = [name for name, value in vars(Fault).items() if isinstance(value, classmethod)]
_LONGEST = 100_000


def parse_fault(text: str) -> Fault:
    """Nothing is evaluated. The arguments are literals, and a single word needs no quotes."""
    if len(text) > _LONGEST:
        raise ValueError(f"a fault is limited to {_LONGEST:,} characters")
    arguments: list[ast.expr] = []
    keywords: list[ast.keyword] = []
    try:
        match ast.parse(text.strip().removeprefix("Fault."), mode="eval").body:
            case ast.Name(kind):
                pass
            case ast.Call(ast.Name(kind), arguments, keywords):
                pass
            case _:
                raise SyntaxError
        values = [_value(argument) for argument in arguments]
        options = {str(keyword.arg): _value(keyword.value) for keyword in keywords}
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ValueError(
            f"{text!r} is not a fault; write one like latency(0.2, jitter=0.05) or "
            "reset(reply, target='shop.test')"
        ) from None
    if kind not in _KINDS:
        raise ValueError(f"there is no fault {kind!r}, only {', '.join(_KINDS)}")
    try:
        fault: Fault = getattr(Fault, kind)(*values, **options)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{text}: {error}") from None
    return fault


def _value(node: ast.expr) -> object:
    if isinstance(node, ast.Name):
        return {"true": True, "false": False}.get(node.id, node.id)
    if not isinstance(node, ast.Constant | ast.UnaryOp):
        raise SyntaxError
    return ast.literal_eval(node)
