"""A report as SARIF 2.1.0, which code scanning services read."""

import json
import os
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any
from urllib.parse import quote

from skill_check._findings import Citation, Problem, Report
from skill_check._report import message, place

_RULES = {
    "command": "A manual cites a command that does not exist, or that does nothing.",
    "path": "A manual names a file or a folder that does not exist.",
    "script": "A manual runs a script or a module that does not exist.",
    "test": "A manual runs a test that does not exist.",
    "link": "A link or an import leads to no file, or to no heading.",
    "skill-frontmatter": "A skill's frontmatter breaks the Agent Skills specification.",
    "skill-link": "A skill links to a file that does not exist.",
    "undocumented": "No manual mentions a make target.",
    "mended": "The baseline still accepts a finding that has been mended.",
    "unreadable": "A file could not be read.",
}


def as_sarif(report: Report) -> Iterator[str]:
    rules = [{"id": name, "shortDescription": {"text": text}} for name, text in _RULES.items()]
    notes = [{"level": "note", "message": _text(note)} for note in report.notes]
    run = {
        "tool": {
            "driver": {"name": "skill-check", "version": version("skill-check"), "rules": rules}
        },
        "invocations": [
            {"executionSuccessful": report.exit_status != 2, "toolExecutionNotifications": notes}
        ],
        "columnKind": "unicodeCodePoints",
        "results": [
            *(_result(finding, "error") for finding in report.findings),
            *(_result(warning, "warning") for warning in report.warnings),
        ],
    }
    yield json.dumps({"version": "2.1.0", "runs": [run]}, indent=2)


def _result(finding: Citation | Problem, level: str) -> dict[str, Any]:
    path, line, column = place(finding)
    location = {
        "artifactLocation": {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"},
        "region": {"startLine": line, "startColumn": column},
    }
    return {
        "ruleId": finding.kind if isinstance(finding, Citation) else finding.code,
        "level": level,
        "message": _text(message(finding)),
        "locations": [{"physicalLocation": location}],
    }


def _text(text: str) -> dict[str, str]:
    """In a message, brackets can make a link, so those of a manual are escaped."""
    return {"text": text.replace("[", "\\[").replace("]", "\\]")}
