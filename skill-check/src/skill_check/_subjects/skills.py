"""A SKILL.md's frontmatter, by the Agent Skills specification, and the files that it links to."""

import posixpath
import re
from collections.abc import Iterator
from typing import Any

from skill_check._findings import Citation, Problem, Verdict
from skill_check._repository import join, parent

_FRONTMATTER = re.compile(r"---[ \t]*\n(.*?)^---[ \t]*$", re.S | re.M)
_LONGEST_FRONTMATTER = 20_000
_LONGEST = {"name": 64, "description": 1024, "compatibility": 500}
_NOT_A_FILE = re.compile(r"^/|^[^./]*$")
"""A site's route, or a bare word such as the `url` of an example."""
_INPUT = re.compile(r"(^|/)_*(test-?data|fixtures?)_*/")
CODES = ("skill-frontmatter", "skill-link")


def is_a_skill(path: str) -> bool:
    """One among fixtures or test data is a test's input, and may be wrong on purpose."""
    return posixpath.basename(path) == "SKILL.md" and not _INPUT.search(parent(parent(path)) + "/")


def frontmatter_problems(path: str, text: str) -> Iterator[Problem]:
    for line, message in _frontmatter_faults(text, posixpath.basename(parent(path))):
        yield Problem(path, line, "skill-frontmatter", message)


def link_problem(citation: Citation) -> Problem | None:
    """A skill's linked files are part of it, so one that is missing is a fault of the skill."""
    file = citation.target.partition("#")[0]
    if _NOT_A_FILE.search(file) or join(parent(citation.path), file).startswith("../"):
        return None
    has_a_story = citation.verdict is Verdict.MISSING and not citation.reason.startswith("there is")
    why = f", as {citation.reason}" if has_a_story else ""
    message = f"the link to {file} leads to no file{why}"
    return Problem(citation.path, citation.line, "skill-link", message)


def _frontmatter_faults(text: str, folder: str) -> Iterator[tuple[int, str]]:
    import yaml

    if not (match := _FRONTMATTER.match(text)):
        yield 1, "a skill must begin with frontmatter between two lines of ---"
        return
    if len(match[1]) > _LONGEST_FRONTMATTER:
        yield 1, f"the frontmatter is over the limit of {_LONGEST_FRONTMATTER:,} characters"
        return
    try:
        root = yaml.compose(match[1], yaml.CSafeLoader)
    except yaml.YAMLError as error:
        mark, what = getattr(error, "problem_mark", None), getattr(error, "problem", error)
        hint = "; quote a value that has a colon" if "mapping values" in str(what) else ""
        yield (mark.line + 2 if mark else 1), f"the frontmatter is not YAML: {what}{hint}"
        return
    pairs = root.value if isinstance(root, yaml.MappingNode) else []
    fields = {
        key.value: (key.start_mark.line + 2, node) for key, node in pairs if key.id == "scalar"
    }
    for required in ("name", "description"):
        if required not in fields:
            yield 1, f"the frontmatter has no {required}"
    for key, (line, node) in fields.items():
        if fault := _field_fault(key, node, folder):
            yield line, f"{key} {fault}"


def _field_fault(key: str, node: Any, folder: str) -> str | None:
    if key == "metadata":
        return None if node.id == "mapping" or not node.value else "must be a mapping"
    if key not in _LONGEST:
        return None
    if node.id != "scalar":
        return "must be text"
    value = "" if node.tag.endswith(":null") else node.value.strip()
    if not 1 <= len(value) <= _LONGEST[key]:
        return f"must have 1 to {_LONGEST[key]:,} characters, and has {len(value):,}"
    if key == "name":
        if value != value.lower() or not all(part.isalnum() for part in value.split("-")):
            return f"{value!r} must be lowercase letters, digits and single inner hyphens"
        if folder not in (value, "."):  # The root's name is up to whoever clones it.
            return f"{value!r} must be its folder's name, {folder!r}"
    return None
