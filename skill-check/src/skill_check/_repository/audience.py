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
    r"(^|[/-])(contribut\w+|dev|develop(ment|ing|ers?)?|hacking|arch(itecture)?|releas(e|ing)"
    r"|testing|build(ing)?|maintain\w+|internals)(\.\w+$|-guide|/)|(^|/)readme[^/]*$"
    r"|^(\.\w+|agents)/[^/]+$|^\.github/"
)
_USERS = re.compile(
    r"^[^/]+$|(^|/)(docs?|documentation|guides?|manuals?|book|wiki|site|website|examples?|skills"
    r"|agents|\.(claude|cursor))/|(^|/)(install\w*|usage|setup|guide|tutorial|quick-?start)\.\w+$"
)
_SAMPLE = re.compile(
    r"(^|/)-*(test-?data|fixtures?|templates?|golden|snapshots?|scaffold\w*|versioned-docs"
    r"|archived?|i18n|l10n|locales|translations)-*/(?!readme\.md$)"
    r"|(^|/)-*tests?-*/(test-[^/]*|[^/]+/[^/]+)/(?!readme)|(^|/)llms[^/]*$"
    r"|[a-z]-example[.-][^/]*$|([.-](old|backup|bak|orig)|\.(src|in|tmpl))\.\w+$"
    r"|(?<!request)(?<!issue)-template\.\w+$"
)
_RECORD = re.compile(
    r"(^|/)(design|wip|ideas|research|specs|prps?|prds?|issues|investigations?|reports|audits?"
    r"|([\w-]+-)?(notes|fixes)|drafts|implementations?|specification|[a-z]ips|[a-z]eps)/"
    r"|(^|[/-])(audit|investigation|summary|report|prd|spec|design|postmortem|fix(es)?|sources"
    r"|handoff|future|evolution|phase-?\d+|upgrad\w+|migrat\w+-(guide|to|from|v?\d+)"
    r"|(?<![a-z]-)migrat(ion|ing))([.-][^/]*)$|\d{4}-\d\d-\d\d"
)
_OPENS_A_RECORD = re.compile(
    r"(?im)^\W*(status\W+(\w+ )?(complete|done|implemented|superseded|deprecated|draft|propos"
    r"|accepted|approved|archived|resolved|fixed|planned|in.progress|shipped)|(date|created)\W+\d{4}-\d"
    r"|(deprecated|archived|superseded|historical|outdated)\b"
    r"|# .*\b(plan|report|summary|proposal|audit|investigation|retrospective)\W*$)"
)
_OPENS_A_COPY = re.compile(
    r"(?i)auto(matically)?.?generated|(code|file|page|is|was) generated (by|from|with)|do not edit"
    r"|starter kit|bootstrapped with|this template (provides|should)"
)
_SITE_SETTINGS = re.compile(
    r"(docusaurus|astro)\.config\.\w+|\.vitepress|\.vuepress|(docs|mint)\.json|conf\.py|_index\.md"
    r"|(book|hugo|zensical|config)\.toml|(mkdocs|hugo|_config|_toctree)\.ya?ml"
)


class Audience(IntEnum):
    SAMPLE = 0
    """It is a template, a fixture, a copy or generated, so it is not read or not mended here."""
    RECORD = 1
    """It tells of a past or a planned state, as a design or an audit does."""
    UNKNOWN = 2
    """Neither its name nor its folder says that it is a manual."""
    USERS = 3
    """It may be about its reader's project."""
    DEVELOPERS = 4
    """It is mostly about this repository, as are a README, a skill and an agent's rule."""
    MAINTAINERS = 5
    """It is about this repository alone, as are AGENTS.md and CONTRIBUTING.md."""


def is_agent_file(path: str) -> bool:
    return bool(_AGENT_FILE.search(path))


@functools.lru_cache(1)
def audience_of(repository: Repository, path: str) -> Audience:
    plain = path.lower().replace("_", "-")
    # An agent's command may be about templates, and be named so, without being one.
    if _SAMPLE.search(f"{parent(plain)}/" if is_agent_file(path) else plain):
        return Audience.SAMPLE
    if _is_of_an_old_version(repository, path):
        return Audience.RECORD
    if _MAINTAINERS.search(path):
        return Audience.MAINTAINERS
    if is_agent_file(path) or path.upper().startswith("README"):
        return Audience.DEVELOPERS
    opening = "\n".join(line[:200] for line in repository.read(path).split("\n", 12)[:12])
    if _is_generated(repository, path, opening):
        return Audience.SAMPLE
    is_named_so = _RECORD.search(plain) and "readme" not in plain
    if is_named_so or _OPENS_A_RECORD.search(opening):
        return Audience.RECORD
    if _DEVELOPERS.search(plain):
        return Audience.DEVELOPERS
    return Audience.USERS if _USERS.search(plain) else Audience.UNKNOWN


def _is_of_an_old_version(repository: Repository, path: str) -> bool:
    """As `docs/v2/` is, where there is a `docs/v3/`."""
    version = re.match(r"(.*\bdocs/(?:.*/)?)v(\d{1,3})/", path)
    return bool(version and repository.exists(f"{version[1]}v{int(version[2]) + 1}"))


def _is_generated(repository: Repository, path: str, opening: str) -> bool:
    """A program wrote it, or it came with a starter kit, so its faults are not the project's."""
    names = (name for folder in ancestors(parent(path)) for name in repository.names_in(folder))
    has_a_mark = any(name.startswith((".openapi-generator", ".swagger-codegen")) for name in names)
    return has_a_mark or bool(_OPENS_A_COPY.search(opening))


@functools.lru_cache(1)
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
