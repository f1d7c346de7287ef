"""Writing steps as a pytest module. No I/O."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from uiqa._promote.journal import Step
from uiqa._promote.source import call, tidy

_FIXTURES = ["uiqa_app", "uiqa_page", "uiqa_events", "uiqa_state"]
_IMPORTS = [
    {"os": "import os", "re": "import re", "Path": "from pathlib import Path"},
    {"pytest": "import pytest", "expect": "from playwright.sync_api import expect"},
    {"assert_accessible": "from uiqa import assert_accessible"},
]


def render(
    steps: Sequence[Step], file: Path, settings: Mapping[str, Any], standing_for: Mapping[str, str]
) -> str:
    """`settings` go in a marker. `standing_for` maps texts to the expressions that replace them."""
    body = tidy("\n".join(_lines(steps, file.parent, standing_for)), standing_for)
    marker = [tidy(call("@pytest.mark.uiqa", **settings))] if settings else []
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    used |= {"uiqa_page", *["pytest"] * len(marker)}
    name = re.sub(r"[^A-Za-z0-9_]", "_", file.stem.removeprefix("test_").removesuffix("_test"))
    groups = [[line for each, line in group.items() if each in used] for group in _IMPORTS]
    imports = "\n\n".join("\n".join(group) for group in groups if group)
    function = [
        *marker,
        f"def test_{name}({', '.join(each for each in _FIXTURES if each in used)}):",
        *(line and f"    {line}" for line in body.split("\n")),
    ]
    return "\n\n\n".join(filter(None, [imports, "\n".join(function)])) + "\n"


def _lines(steps: Sequence[Step], folder: Path, standing_for: Mapping[str, str]) -> Iterator[str]:
    for index, step in enumerate(steps):
        if index and steps[index - 1].asserts and not step.asserts:
            yield ""
        following = next((later for later in steps[index + 1 :] if later.acts or later.waits), None)
        if step.needs_mark and following and following.waits:
            yield "uiqa_events.mark()"
        paths = [
            repr(str(file))  # It is in the app's home, and `tidy` will say so.
            if any(map(file.is_relative_to, standing_for))
            else f"Path(__file__).parent / {os.path.relpath(file, folder)!r}"
            for file in step.files
        ]
        yield f"{step.code}([{', '.join(paths)}])" if paths else step.code
