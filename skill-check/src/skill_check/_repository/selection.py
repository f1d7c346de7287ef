"""Which files are manuals of today's repository."""

import posixpath
import re
from collections.abc import Sequence

from skill_check._repository import Repository, ancestors, join, parent
from skill_check._repository.audience import is_agent_file
from skill_check._repository.gitignore import Patterns

_DOCUMENT = re.compile(
    r"(?is).*\.(md|mdx|mdc|markdown|rst|ya?ml)|readme(\.txt)?|\.(cursor|windsurf|cline|roo)rules"
    r"|\.goosehints"
)
_WORKFLOW = re.compile(r"\.(github|gitea|forgejo)/workflows/[^/]+\.ya?ml")

_RECORDS = (
    r"change-?logs?(\.d)?|changes|changesets?|history|news|news-?fragments|whats-?new"
    r"|release-?notes|plans?|planning|roadmap|todos?|backlog|proposals?|rfcs?"
    r"|adrs?|decisions?|decision-(log|record)s?"
)
_RECORD_FOLDER = re.compile(rf"(.*-)?({_RECORDS})|releases|archived?|blog|posts|designs|openspec")
_RECORD_FILE = re.compile(
    rf"({_RECORDS})(-v?[\dx-]+)?|(changelog|release-notes|plan|adr|rfc)-.*"
    r"|.*-(plan|changelog|decisions|roadmap|proposal)|\d{4}-\d\d-\d\d-.*"
)
_VENDORED = re.compile(r"vendor(ed|s)?|third-?party|3rd-?party|extern(als?)?|deps|bower-components")


def is_workflow(path: str) -> bool:
    return bool(_WORKFLOW.fullmatch(path))


def is_vendored(path: str) -> bool:
    return any(_VENDORED.fullmatch(_plain(name)) for name in path.split("/")[:-1])


def documents(repository: Repository, include: Sequence[str], exclude: Sequence[str]) -> list[str]:
    wanted, unwanted = Patterns(include), Patterns(exclude)

    def is_manual(path: str) -> bool:
        if path.endswith((".yml", ".yaml")):
            return is_workflow(path)
        return wanted.cover(path) or not (is_vendored(path) or _is_record(repository, path))

    return [p for p in repository.files(_DOCUMENT) if is_manual(p) and not unwanted.cover(p)]


def _is_record(repository: Repository, path: str) -> bool:
    """It tells of the past or of the future. A skill or a command about planning does neither."""
    if is_agent_file(path):
        return False
    for folder in ancestors(parent(path)):
        if _RECORD_FOLDER.fullmatch(_plain(posixpath.basename(folder))):
            return not repository.exists(join(folder, "SKILL.md"))
    return bool(_RECORD_FILE.fullmatch(_plain(posixpath.splitext(posixpath.basename(path))[0])))


def _plain(name: str) -> str:
    return re.sub(r"[_ ]|\.(?!d$)", "-", name.lower().lstrip("._"))
