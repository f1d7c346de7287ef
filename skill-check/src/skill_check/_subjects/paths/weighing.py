"""How much the evidence about an absent path is worth.

Absence alone is worth nothing: nearly every absent path is an example, a generated file or another
project's. The rules here were chosen by reading their findings on public repositories. A strong
one is right at least nine times in ten, and a weak one about half the time or more.
"""

import posixpath
import re
from collections.abc import Sequence
from enum import IntEnum

from skill_check._repository.audience import Audience
from skill_check._subjects.mention import Mention, Role, Tone
from skill_check._subjects.paths.evidence import Evidence

_PLACEHOLDER = re.compile(
    r"(?i:(^|/)path(/|$)|path[_-]to|(^|/)(test_)?(foo|bar|baz|something)\d?([._/]|$)"
    r"|(\b|_)(xxx+|xyz|yyy+\w*|nn+|x\.y)\b)|Name(Here)?\b|\[|\bv?[XN]\b"
)
_MADE_UP = re.compile(
    r"(?i:(^|[/_-])(my|your|specific)([_./-]|$)|(^|[/_-])my(app|cmd|command|component|feature|file"
    r"|group|model|module|package|plugin|project|provider|script|service|skill|test|tool|view))"
    r"|(^|/)([mM]y|[yY]our|[nN]ew|[sS]ome)[A-Z]"
)
"""A page may well have such a name, so these are placeholders only outside a link."""
_COULD_BE_ONE = re.compile(
    r"(?i)(^|/)(test_)?((my|your|new|some)[_-]\w+|example|sample|other|file|module|feature|component"
    r"|script|test|\w*name)\d?(\.[\w.]+|/|$)"
)
_IN_ANY_PROJECT = re.compile(
    r"(?i)(setup|main|app|index|run|server|script|manage|conftest|utils|agent|client|example)\.\w+|readme.*|\.env.*"
    r"|(docker-)?compose\.ya?ml|dockerfile|makefile|package(-lock)?\.json|.*\.lock|pnpm-lock\.yaml"
    r"|requirements\.txt|pyproject\.toml|cargo\.toml|go\.mod"
    r"|\w*config\.\w+|\.?mcp\.json|settings\.\w+|(agents|claude|gemini|skill)\.md|vendor|dist|build|bin|src|lib|app|target|out"
    r"|\.[\w.-]+"
)
_OF_A_TOOL = re.compile(r"\.\w|vendor/")
_NOT_HERE_YET = Tone.MADE | Tone.ADDED | Tone.FOREIGN
_MUST_BE_A_FILE = (Role.SCRIPT, Role.MODULE, Role.TEST)


class Weight(IntEnum):
    NONE = 0
    WEAK = 1
    STRONG = 2


def weigh(mentions: Sequence[Mention], gathered: Sequence[Evidence | None]) -> list[Weight]:
    """Weigh the paths of one document. If it is surely wrong about one, it is wrong each time."""
    pairs = zip(mentions, gathered, strict=True)
    weights = [
        _alone(mention, evidence) if evidence else Weight.NONE for mention, evidence in pairs
    ]
    weighed = list(zip(gathered, weights, strict=True))
    stale = {e.removed for e, weight in weighed if e and e.removed and weight is Weight.STRONG}
    doubts = Tone.DENIED | Tone.FOREIGN
    return [
        Weight.STRONG if e and weight and e.removed in stale and not e.tone & doubts else weight
        for e, weight in weighed
    ]


def _alone(mention: Mention, evidence: Evidence) -> Weight:
    if mention.role in (Role.LINK, Role.IMPORT):
        weight = _of_a_link(mention, evidence)
    elif evidence.is_elsewhere:
        weight = _of_one_elsewhere(mention, evidence)
    elif mention.role is Role.ENTRY:
        weight = _of_an_entry(mention, evidence)
    elif evidence.is_exact or evidence.was_cited:
        # The history only adds evidence, so that a shallow clone never fails more than a full one.
        weight = max(_with_history(mention, evidence), _without_history(mention, evidence))
    else:
        weight = _without_history(mention, evidence)
    if Tone.DENIED in evidence.tone and mention.role not in (Role.LINK, Role.IMPORT):
        is_meant = evidence.is_line_unchanged or mention.role in _MUST_BE_A_FILE
        weight = _either(strong=False, weak=is_meant and weight is not Weight.NONE)
    # A record's links are meant to work, though its other paths are of their time.
    if evidence.audience <= (Audience.SAMPLE if mention.role is Role.LINK else Audience.RECORD):
        return Weight.WEAK if weight is Weight.STRONG else Weight.NONE
    return weight


def _either(*, strong: object, weak: object) -> Weight:
    return Weight.STRONG if strong else Weight.WEAK if weak else Weight.NONE


def _with_history(mention: Mention, e: Evidence) -> Weight:
    is_run = mention.role in _MUST_BE_A_FILE
    is_plain = not (e.is_made or e.tone & (Tone.MADE | Tone.FOREIGN))
    # The line spoke of a file that git had, so it did not tell the reader to make one.
    is_settled = e.is_line_unchanged and e.audience is Audience.MAINTAINERS
    is_plain = is_plain or (is_settled and Tone.FOREIGN not in e.tone)
    name = posixpath.normpath(mention.path)
    if "/" not in name.lstrip("./") and mention.role is not Role.MODULE:
        is_own = e.audience is Audience.MAINTAINERS or mention.path.startswith("./")
        if _IN_ANY_PROJECT.fullmatch(name) and not (e.was_cited and e.is_exact and is_own):
            was_ours = e.was_cited and is_plain and e.audience >= Audience.DEVELOPERS
            return _either(strong=False, weak=e.is_exact and (was_ours or _among_real_ones(e)))
        is_ours = is_run or e.audience >= Audience.DEVELOPERS
        is_clear = is_plain and not e.tone & (Tone.EXAMPLE | Tone.OPTIONAL)
        is_known = e.was_cited or (is_run and e.audience >= Audience.DEVELOPERS)
        return _either(
            strong=e.is_exact and is_known and is_ours and is_clear,
            weak=is_plain and (is_ours or (e.is_exact and e.was_cited)),
        )
    if not e.is_exact:
        return _either(strong=False, weak=is_plain and e.audience >= Audience.DEVELOPERS)
    # A tool's own folder is often empty, and its files are often in the reader's project.
    is_a_tools = bool(_OF_A_TOOL.match(name))
    if e.was_cited:
        is_read = mention.role is not Role.ARGUMENT or e.audience >= Audience.DEVELOPERS
        is_needed = Tone.OPTIONAL not in e.tone and not (is_a_tools and "." not in e.absent_part)
        return _either(
            strong=is_read and is_needed and is_plain,
            weak=not e.is_made or e.audience >= Audience.DEVELOPERS,
        )
    is_ours = e.audience >= Audience.DEVELOPERS and not e.is_about_elsewhere
    is_clear = not e.tone and (e.audience is Audience.MAINTAINERS or not is_a_tools)
    return _either(
        strong=is_plain and ((is_run and (is_ours or e.depth)) or (is_ours and is_clear)),
        weak=is_plain or e.audience is Audience.MAINTAINERS,
    )


def _of_one_elsewhere(mention: Mention, e: Evidence) -> Weight:
    is_run = mention.role in _MUST_BE_A_FILE
    name = posixpath.normpath(mention.path)
    is_exact = is_run or mention.role is Role.INPUT
    if e.is_made or e.tone & ~Tone.ADDED or not (is_exact or "/" in name):
        return Weight.NONE
    is_own = e.audience is Audience.MAINTAINERS
    return _either(
        strong=e.was_cited and e.audience >= Audience.DEVELOPERS,
        weak=e.was_cited or (is_run and is_own),
    )


def _without_history(mention: Mention, e: Evidence) -> Weight:
    if e.is_made or e.tone & _NOT_HERE_YET or _is_a_placeholder(e.absent_part):
        return Weight.NONE
    is_ours = e.audience >= Audience.DEVELOPERS
    is_in_place = e.depth and e.has_parent
    is_clear = not (
        e.tone & ~Tone.DENIED or _COULD_BE_ONE.search(e.absent_part) or e.is_about_elsewhere
    )
    is_bare = "/" not in mention.path.strip("./")
    if mention.role is Role.MODULE:
        return _either(strong=is_in_place and is_ours and is_clear, weak=e.depth and not e.tone)
    if mention.role in _MUST_BE_A_FILE:
        is_own = e.audience is Audience.MAINTAINERS and not _IN_ANY_PROJECT.fullmatch(e.absent_part)
        is_own = is_own and (mention.role is Role.SCRIPT or not is_bare)
        return _either(
            strong=is_clear and ((is_in_place and is_ours) or is_own),
            weak=(is_clear and e.depth) or (is_in_place and is_ours and not e.tone),
        )
    is_shaped = re.search(r"/$|\.[a-z]{1,5}$", mention.path) or mention.role is Role.INPUT
    if not is_clear or not (is_shaped or (e.depth >= 2 and "." not in e.absent_part)):
        return Weight.NONE
    if is_bare:
        is_named = not _IN_ANY_PROJECT.fullmatch(e.absent_part)
        is_listed = mention.group > 0 and _among_real_ones(e)
        is_read = mention.role is Role.INPUT and e.audience is Audience.MAINTAINERS
        is_read = is_read and "." in mention.path
        return _either(
            strong=False, weak=is_ours and is_named and (is_listed or is_read or e.recased)
        )
    is_near = is_in_place or (e.depth and e.audience is Audience.MAINTAINERS)
    # TypeScript imports `./a.ts` as `./a.js`.
    is_named = (
        is_shaped
        and mention.role is not Role.ARGUMENT
        and not re.match(r"\..*/.*\.js$", mention.path)
    )
    is_another_tools = _OF_A_TOOL.match(mention.path) and e.depth < 2 and not e.twins
    return _either(
        strong=is_ours and is_named and e.depth and (e.recased or e.has_another_extension),
        weak=is_near and not is_another_tools and (is_ours or _among_real_ones(e)),
    )


def _of_an_entry(mention: Mention, e: Evidence) -> Weight:
    there, others = e.siblings
    is_plain = not e.tone & (Tone.MADE | Tone.FOREIGN | Tone.OPTIONAL)
    is_ours = e.audience >= Audience.DEVELOPERS
    if not e.has_parent:
        return Weight.NONE  # Its folder is told.
    if not there or there * 2 < others:
        is_stale = e.was_cited and is_plain and is_ours
        return _either(strong=is_stale and e.audience is Audience.MAINTAINERS, weak=is_stale)
    if e.removed:
        return _either(strong=is_plain and (is_ours or e.was_cited), weak=is_plain or is_ours)
    is_clear = is_plain and Tone.EXAMPLE not in e.tone and not _is_a_placeholder(e.absent_part)
    is_ours = is_ours or _among_real_ones(e)
    return _either(
        strong=False, weak=is_clear and is_ours and there >= 2 and there * 3 >= others * 2
    )


def _of_a_link(mention: Mention, e: Evidence) -> Weight:
    path = mention.path
    is_page = path.lower().endswith((".md", ".mdx", ".mdc", ".rst"))
    is_file = bool(re.search(r"\.(?!html?$|com$|org$|io$)\w{1,5}$", path))
    if _PLACEHOLDER.search(e.absent_part) and not e.removed:
        return Weight.NONE
    if e.is_in_a_site or (
        path.startswith("/") and not (is_file and e.depth and path[1:] == e.place)
    ):
        is_relative = not path.startswith("/")
        return _either(
            strong=is_relative
            and (
                (is_file and e.was_cited) or (is_page and not _COULD_BE_ONE.search(e.absent_part))
            ),
            weak=is_page or (e.removed and not e.namesakes),
        )
    if mention.role is Role.IMPORT and not (is_page or e.depth or path.startswith("./")):
        return _either(strong=False, weak=e.was_cited)  # Such as a package, `@scope/name`.
    if e.removed:
        return Weight.STRONG
    is_example = (
        _COULD_BE_ONE.search(e.absent_part)
        or (e.is_for_an_agent and e.tone & (Tone.EXAMPLE | Tone.FOREIGN))
        or (mention.role is Role.IMPORT and Tone.OPTIONAL in e.tone)
    )
    is_path = is_file or path.endswith("/") or (path.isupper() and e.namesakes)
    is_path = is_path or ("/" in path and e.audience >= Audience.DEVELOPERS and ".htm" not in path)
    return _either(strong=is_path and not is_example, weak=is_path or path.isupper())


def _is_a_placeholder(path: str) -> bool:
    return bool(_PLACEHOLDER.search(path) or _MADE_UP.search(path))


def _among_real_ones(evidence: Evidence) -> bool:
    there, others = evidence.siblings
    return there >= 2 and there * 5 >= others * 4
