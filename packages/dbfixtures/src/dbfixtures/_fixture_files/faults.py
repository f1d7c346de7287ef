"""pydantic's errors, traced back to the lines of the document."""

import reprlib
from pathlib import Path

from pydantic_core import ErrorDetails, ValidationError

from dbfixtures._fixture_files.document import Entry, Mapping, Node, Scalar, Sequence
from dbfixtures._fixture_files.scalars import typed, untyped

_SHOWN = 20
_UNKNOWN = ("extra_forbidden", "unexpected_keyword_argument")


def describe(path: Path, root: Node, error: ValidationError) -> str:
    faults = dict.fromkeys(_fault(root, details) for details in error.errors(include_url=False))
    lines = [f"{path}:{line}: {text}" for line, text in sorted(faults, key=lambda fault: fault[0])]
    if len(lines) > _SHOWN:
        lines[_SHOWN:] = [f"and {len(lines) - _SHOWN} more"]
    return "\n".join(lines)


def _fault(node: Node, details: ErrorDetails) -> tuple[int, str]:
    steps = list(details["loc"])
    missing = steps.pop() if steps and details["type"].startswith("missing") else None
    field, line = "", node.line
    # A step that leads nowhere is pydantic's label for a member of a union.
    for step in steps:
        if isinstance(node, Sequence) and isinstance(step, int) and step < len(node.items):
            node = node.items[step]
            field, line = f"{field}[{step}]", node.line
        elif isinstance(node, Mapping) and (entry := _entry(node, step)):
            node = entry.key if steps[-2:] == [step, "[key]"] else entry.value
            field, line = f"{field}.{entry.key.text}", entry.key.line

    problem = details["msg"]
    if missing is not None:
        field += f"[{missing}]" if isinstance(missing, int) else f".{missing}"
        problem = "missing"
    elif details["type"] in _UNKNOWN:
        problem = "unknown key"
    elif isinstance(node, Scalar) and untyped(node) is None:
        problem += ", got null"
        if details["type"] == "string_type":
            problem += f'; write "{node.text}" with the quotes if you mean the text'
    elif isinstance(node, Scalar):
        problem += f", got {reprlib.repr(node.text)}"
    return line, f"{field.removeprefix('.')}: {problem}" if field else problem


def _entry(mapping: Mapping, step: str | int) -> Entry | None:
    if str(step) in mapping.entries:
        return mapping.entries[str(step)]
    for entry in mapping.entries.values():
        if step in (untyped(entry.key), typed(entry.key, {"type": "int"})):
            return entry
    return None
