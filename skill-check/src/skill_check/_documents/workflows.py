"""The `run` steps of a GitHub or Gitea workflow."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from skill_check._documents.snippets import Line, Page, Snippet, lines_of
from skill_check._repository.yaml_nodes import compose

_EXPRESSION = re.compile(r"\$\{\{.*?\}\}")
_ELSEWHERE = "a checkout of another repository"


def read(path: str, text: str) -> Page:
    root = compose(path, text)
    # An expression has spaces, and must stay one word of the same length.
    lines = lines_of(_EXPRESSION.sub(lambda match: "$" * len(match[0]), text))
    jobs = _mapping(_get(root, "jobs")).values()
    found = {s.start: s for job in jobs for s in _steps(lines, root, job)}  # Aliases repeat steps.
    return Page(list(found.values()), [], [])


def _steps(lines: list[Line], root: Any, job: Any) -> Iterator[Snippet]:
    sequence = _get(job, "steps")
    steps = sequence.value if isinstance(sequence, yaml.SequenceNode) else []
    checkouts = [step for step in steps if "actions/checkout" in _text(step, "uses")]
    foreign = checkouts and all(_get(s, "with", "repository") for s in checkouts)
    for step in steps:
        if isinstance(run := _get(step, "run"), yaml.ScalarNode):
            settings = (step, _get(job, "defaults", "run"), _get(root, "defaults", "run"))
            folder, shell = (
                next(filter(None, (_text(level, key) for level in settings)), "")
                for key in ("working-directory", "shell")
            )
            yield Snippet(
                _script(lines, run),
                run.start_mark.line + 1,
                "python" if shell.startswith(("python", "node")) else "sh",
                is_span=run.style != "|",  # The other styles fold their lines into one.
                folder=_ELSEWHERE if foreign else folder or ".",
            )


def _script(lines: list[Line], node: Any) -> list[Line]:
    start, end = node.start_mark, node.end_mark
    quote = int(node.style in ("'", '"'))
    script = lines[start.line : end.line + 1]
    script[-1] = script[-1]._replace(text=script[-1].text[: end.column - quote])
    script[0] = script[0].from_(start.column + quote)
    return script[1:] if node.style in ("|", ">") else script


def _mapping(node: Any) -> dict[str, Any]:
    pairs = node.value if isinstance(node, yaml.MappingNode) else ()
    return {key.value: value for key, value in pairs if isinstance(key, yaml.ScalarNode)}


def _get(node: Any, *keys: str) -> Any:
    for key in keys:
        node = _mapping(node).get(key)
    return node


def _text(node: Any, key: str) -> str:
    value = _get(node, key)
    return str(value.value) if isinstance(value, yaml.ScalarNode) else ""
