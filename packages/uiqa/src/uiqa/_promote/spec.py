"""Writing steps as a pytest module. No I/O."""

import ast
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from uiqa._engines.tabs import LONG_TIMERS, SHORT_TIMERS, Pace
from uiqa._promote.journal import Step
from uiqa._promote.source import call, tidy

_FIXTURES = ["uiqa_app", "uiqa_page", "uiqa_events", "uiqa_state"]
_IMPORTS = [
    {"os": "import os", "re": "import re", "Path": "from pathlib import Path"},
    {"pytest": "import pytest", "expect": "from playwright.sync_api import expect"},
    {"assert_accessible": "from uiqa import assert_accessible"},
]


def render(
    steps: Sequence[Step],
    file: Path,
    settings: Mapping[str, Any],
    standing_for: Mapping[str, str],
    timeout: float,
) -> str:
    """`settings` go in a marker. `standing_for` maps texts to the expressions that replace them."""
    body = tidy("\n".join(_lines(steps, file.parent, standing_for, timeout)), standing_for)
    marker = [tidy(call("@pytest.mark.uiqa", **settings))] if settings else []
    used = {node.id for node in ast.walk(ast.parse(body)) if isinstance(node, ast.Name)}
    used |= {"uiqa_page", *["pytest"] * len(marker)}
    name = re.sub(r"[^A-Za-z0-9_]", "_", subject_of(file))
    groups = [[line for each, line in group.items() if each in used] for group in _IMPORTS]
    imports = "\n\n".join("\n".join(group) for group in groups if group)
    function = [
        *marker,
        f"def test_{name}({', '.join(each for each in _FIXTURES if each in used)}):",
        *(line and f"    {line}" for line in body.split("\n")),
    ]
    return "\n\n\n".join(filter(None, [imports, "\n".join(function)])) + "\n"


def subject_of(file: Path) -> str:
    return file.stem.removeprefix("test_").removesuffix("_test")


def code_of(step: Step, folder: Path, standing_for: Mapping[str, str]) -> str:
    """For a spec in this folder."""
    paths = [
        repr(str(file))  # It is in the app's home, and `tidy` will say so.
        if any(map(file.is_relative_to, standing_for))
        else f"Path(__file__).parent / {os.path.relpath(file, folder)!r}"
        for file in step.files
    ]
    return f"{step.code}([{', '.join(paths)}])" if paths else step.code


def _lines(
    steps: Sequence[Step], folder: Path, standing_for: Mapping[str, str], timeout: float
) -> Iterator[str]:
    for index, (step, waits) in enumerate(zip(steps, _waits(steps, timeout), strict=True)):
        if index and steps[index - 1].asserts and not step.asserts:
            yield ""
        yield from waits
        following = next((later for later in steps[index + 1 :] if later.acts or later.waits), None)
        if step.needs_mark and following and following.waits:
            yield "uiqa_events.mark()"
        yield code_of(step, folder, standing_for)


def _waits(steps: Sequence[Step], timeout: float) -> Iterator[list[str]]:
    """The lines before each step. A call of `pace` waits at once, and after each later action.

    So a wait is made shorter before the action that it follows, and longer only after that action.
    """

    def line(pace: Pace) -> str:
        return call(
            "uiqa_app.pace",
            requests=None if pace.requests == timeout else pace.requests,
            timers=None if pace.timers == SHORT_TIMERS else pace.timers,
        )

    present: Pace | None = None
    drained = 0.0  # Since the last action.
    for index, step in enumerate(steps):
        lines, need, wanted = [], step.need, step.need.pace(present)
        is_owed = steps[index - 1].acts and not steps[index - 1].paced
        if present is None or is_owed or _shorter(present, wanted) != wanted:
            lines.append(line(present := wanted))
        if need.drained > drained:
            drained = need.drained
            lines.append(call("uiqa_app.settle", timers=drained if drained > LONG_TIMERS else None))
        if step.paced and index + 1 < len(steps):
            afterwards = _shorter(present, steps[index + 1].need.pace(present))
            if afterwards != present:
                lines.append(line(present := afterwards))
        drained *= not step.acts
        yield lines


def _shorter(one: Pace, other: Pace) -> Pace:
    return Pace(min(one.requests, other.requests), min(one.timers, other.timers))
