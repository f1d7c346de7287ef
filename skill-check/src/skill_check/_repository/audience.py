"""Whom a document is for, which says how likely its paths are to be this repository's."""

import functools
import posixpath
import re
from enum import IntEnum

from skill_check._repository import Repository, ancestors, join, parent

_AGENTS_OWN = r"(AGENTS?|CLAUDE|GEMINI|QWEN|CRUSH|WARP|copilot-instructions)(\.\w+)?\.md"
_AGENT_FILE = re.compile(
    rf"(^|/)({_AGENTS_OWN}|SKILL\.md|[^/]*\.mdc|\.\w+rules(/.*)?|\.goosehints|\.junie/guidelines\.md"
    r"|\.\w+/(commands?|agents?|prompts|rules[\w-]*|instructions|chatmodes|steering|workflows)/.*md)$"
)
_MAINTAINERS = re.compile(
    rf"(^|/)({_AGENTS_OWN}|\.\w+rules|(?i:contributing|development|developing|hacking)\.\w+)$"
)
_DEVELOPERS = re.compile(
    r"(?i)(^|[/_-])(contribut\w+|develop(ment|ing|ers?)?|hacking|arch(itecture)?|releas(e|ing)"
    r"|testing|build(ing)?|maintain\w+|internals)(\.\w+$|[-_]guide|/)|^\.\w+/|(^|/)readme[^/]*$"
)
_SAMPLE = re.compile(
    r"(^|/)-*(test-?data|fixtures?|templates?|golden|snapshots?|scaffold\w*|versioned-docs"
    r"|archived?)-*/|(^|/)-*tests?-*/(test-[^/]*|[^/]+/[^/]+)/(?!readme)"
    r"|[a-z]-example[.-][^/]*$|(?<!request)(?<!issue)-template\.\w+$"
)
_RECORD = re.compile(
    r"(^|/)(design|wip|ideas|research|specs|prps?|prds?|issues|investigations?|reports|audits?"
    r"|([\w-]+-)?notes|drafts)/|\d{4}-\d\d-\d\d"
    r"|(^|[/-])(audit|investigation|summary|report|prd|spec|design|postmortem"
    r"|migrat\w+-(guide|to|from|v?\d+)|((?<=\d-)|(?<![a-z]-))migrat(ion|ing)|upgrad\w+|handoff|future|evolution|phase-?\d+)([.-][^/]*)$"
)
_SITE_SETTINGS = re.compile(
    r"(docusaurus|astro)\.config\.\w+|\.vitepress|\.vuepress|(docs|mint)\.json|conf\.py"
    r"|(book|hugo|zensical|config)\.toml|(mkdocs|hugo|_config|_toctree)\.ya?ml"
)


class Audience(IntEnum):
    SAMPLE = 0
    """It is a template, a fixture or an archived copy, so it belongs somewhere else."""
    RECORD = 1
    """It tells of a past or a planned state, as a design or an audit does."""
    USERS = 2
    """It may be about its reader's project."""
    DEVELOPERS = 3
    """It is mostly about this repository, as are a README, a skill and an agent's rule."""
    MAINTAINERS = 4
    """It is about this repository alone, as are AGENTS.md and CONTRIBUTING.md."""


def is_agent_file(path: str) -> bool:
    return bool(_AGENT_FILE.search(path))


@functools.lru_cache(64)
def audience_of(path: str) -> Audience:
    plain = path.lower().replace("_", "-")
    if _SAMPLE.search(parent(plain) + "/" if is_agent_file(path) else plain):
        return Audience.SAMPLE
    if _MAINTAINERS.search(path):
        return Audience.MAINTAINERS
    if _RECORD.search(plain) and not is_agent_file(path) and "readme" not in plain:
        return Audience.RECORD
    is_for_developers = is_agent_file(path) or _DEVELOPERS.search(path)
    return Audience.DEVELOPERS if is_for_developers else Audience.USERS


def is_in_a_site(repository: Repository, path: str) -> bool:
    """A generator makes a web page of it, so its links may lead to routes and not to files."""
    folders = list(ancestors(parent(path)))[:-1]
    if is_agent_file(path) or posixpath.basename(path) == "README.md":  # Only mdBook renders these.
        return any(repository.exists(join(folder, "book.toml")) for folder in folders[1:])
    for folder in list(folders):
        if posixpath.basename(folder) in ("docs", "doc", "content"):
            if repository.exists(join(folder, "index.md")):  # GitHub would show a README.
                return True
            folders += (join(parent(folder), beside) for beside in (".", "website", "site"))
    names = (name for folder in folders for name in repository.names_in(folder))
    return path.endswith((".mdx", ".rst")) or any(map(_SITE_SETTINGS.fullmatch, names))
