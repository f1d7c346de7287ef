"""How much the evidence about an absent path is worth.

Absence alone is worth nothing: nearly every absent path is an example, a generated file or another
project's. The rules here were chosen by reading their findings on public repositories. Each is for
one situation, and says what makes the evidence strong there, and what makes it weak. After a change
to one, read its findings again on repositories that it was not made for.
"""

import posixpath
import re
from collections.abc import Sequence
from enum import IntEnum

from skill_check._repository.audience import Audience
from skill_check._subjects.mention import Mention, Role, Tone
from skill_check._subjects.paths import shapes
from skill_check._subjects.paths.evidence import Evidence

_RUN = (Role.SCRIPT, Role.MODULE, Role.TEST)
_LINKED = (Role.LINK, Role.IMPORT)


class Weight(IntEnum):
    NONE = 0
    WEAK = 1
    STRONG = 2


def weigh(mentions: Sequence[Mention], gathered: Sequence[Evidence | None]) -> list[Weight]:
    """Weigh the paths of one document. If it is surely wrong about one, it is wrong each time."""
    pairs = zip(mentions, gathered, strict=True)
    weighed = [(e, _alone(mention, e) if e else Weight.NONE) for mention, e in pairs]
    stale = {e.removed for e, weight in weighed if e and e.removed and weight is Weight.STRONG}
    doubts = Tone.DENIED | Tone.FOREIGN
    return [
        Weight.STRONG if e and weight and e.removed in stale and not e.tone & doubts else weight
        for e, weight in weighed
    ]


def _alone(mention: Mention, e: Evidence) -> Weight:
    is_run = mention.role in _RUN
    if mention.role in _LINKED:
        weight = _link(mention, e)
    elif e.is_elsewhere:
        weight = _found_in_another_folder(mention, e)
    elif mention.role is Role.ENTRY:
        weight = _entry_of_a_tree(e)
    else:
        # The history only adds evidence, so that a shallow clone never fails more than a full one.
        weight = max(_once_there(mention, e), _never_there(mention, e))
    if Tone.DENIED in e.tone and mention.role not in _LINKED:
        weight = min(weight, Weight.WEAK if e.is_line_unchanged or is_run else Weight.NONE)
    if mention.place.is_exact and not is_run:  # An earlier step of a workflow may make it.
        weight = min(weight, Weight.WEAK)
    if e.audience < Audience.USERS:  # It is no manual of today's repository.
        return Weight.WEAK if weight is Weight.STRONG else Weight.NONE
    return weight


def _either(*, strong: object = False, weak: object) -> Weight:
    return Weight.STRONG if strong else Weight.WEAK if weak else Weight.NONE


def _once_there(mention: Mention, e: Evidence) -> Weight:
    if not (e.is_exact or e.was_cited):  # Some folder had a file of that name, at some time.
        is_particular = not shapes.is_in_any_project(e.absent_part) and "." in e.absent_part
        is_clear = not (e.tone or e.is_made or shapes.could_be_a_placeholder(e.absent_part))
        return _either(weak=e.removed and is_particular and is_clear and e.is_for_maintainers)
    # A line that spoke of a file while git had it did not tell the reader to make that file.
    is_settled = e.is_line_unchanged and e.is_for_maintainers
    is_made = (e.is_made or Tone.MADE in e.tone) and not is_settled
    is_plain = not is_made and Tone.FOREIGN not in e.tone
    if shapes.is_bare(mention.path) and mention.role is not Role.MODULE:
        return _bare_name_once_there(mention, e, is_plain=is_plain)
    if not e.is_exact:
        return _either(weak=is_plain and e.is_for_developers)
    is_run, is_a_tools = mention.role in _RUN, shapes.is_a_tools(mention.path)
    if e.was_cited:
        doubts = Tone.OPTIONAL if is_run or is_settled else Tone.OPTIONAL | Tone.EXAMPLE
        is_read = mention.role is not Role.ARGUMENT or e.is_for_developers
        may_be_empty = is_a_tools and not posixpath.splitext(e.place)[1]
        # A site for users names their files, and what they import.
        may_be_theirs = not e.is_for_developers and (is_a_tools or (e.is_in_a_site and not is_run))
        return _either(
            strong=is_plain and is_read and not (e.tone & doubts or may_be_empty or may_be_theirs),
            weak=not e.is_made or e.is_for_developers,
        )
    # It was written after the removal, so it may be deliberate.
    is_ours = e.is_for_developers and not e.is_about_elsewhere
    is_clear = not e.tone and (e.is_for_maintainers or (e.is_a_first_read and not is_a_tools))
    return _either(
        strong=is_plain and ((is_run and (is_ours or e.depth)) or (is_ours and is_clear)),
        weak=is_plain or e.is_for_maintainers,
    )


def _bare_name_once_there(mention: Mention, e: Evidence, *, is_plain: bool) -> Weight:
    """Many a repository once had a file with the name of some other project's."""
    is_run, was_this = mention.role in _RUN, e.is_exact and e.was_cited
    is_own = was_this and (e.is_for_maintainers or mention.path.startswith("./"))
    if shapes.is_in_any_project(posixpath.normpath(mention.path)) and not is_own:
        was_ours = was_this and is_plain and e.is_for_developers
        is_listed = e.is_among_real_ones or (e.is_for_maintainers and not (e.tone or e.is_made))
        return _either(weak=was_ours or (e.is_exact and is_listed))
    is_ours = is_run or e.is_for_developers
    is_known = was_this or (e.is_exact and is_run and e.is_for_developers)
    is_known = is_known and (e.was_moved or is_run or not shapes.is_a_setting_or_an_asset(e.place))
    return _either(
        strong=is_plain and is_ours and is_known and not e.tone & (Tone.EXAMPLE | Tone.OPTIONAL),
        weak=is_plain and (is_ours or was_this),
    )


def _found_in_another_folder(mention: Mention, e: Evidence) -> Weight:
    """A reader finds a file by its name, but a command does not."""
    is_run = mention.role in _RUN
    is_needed = is_run or mention.role is Role.INPUT
    is_findable = shapes.is_bare(mention.path) and not (is_needed or e.is_another_file)
    if is_findable or e.is_made or e.tone & ~Tone.ADDED:
        return Weight.NONE
    return _either(
        strong=is_needed and e.was_cited and e.is_for_developers,
        weak=e.was_cited or (is_run and e.is_for_maintainers),
    )


def _never_there(mention: Mention, e: Evidence) -> Weight:
    """Go by what is there now."""
    is_to_come = e.is_made or e.tone & (Tone.MADE | Tone.ADDED | Tone.FOREIGN)
    if is_to_come or shapes.is_a_placeholder(e.absent_part):
        return Weight.NONE
    is_doubtful = e.tone & ~Tone.DENIED or shapes.could_be_a_placeholder(e.absent_part)
    is_clear = not (is_doubtful or e.is_about_elsewhere)
    if mention.role in _RUN:
        return _run_and_never_there(mention, e, is_clear=is_clear)
    if not is_clear:
        return _either(weak=e.is_in_a_real_folder and e.is_among_real_ones and e.is_for_developers)
    return _named_and_never_there(mention, e)


def _run_and_never_there(mention: Mention, e: Evidence, *, is_clear: bool) -> Weight:
    is_ours = e.is_in_a_real_folder and e.is_for_developers
    if mention.role is Role.MODULE:
        return _either(strong=is_clear and is_ours, weak=e.depth and not e.tone)
    is_a_filter = mention.role is Role.TEST and not e.depth  # Or an example of how to run one.
    is_a_files_name = is_a_filter and e.is_for_maintainers and shapes.is_a_compound(e.absent_part)
    is_own = e.is_for_maintainers and not (is_a_filter or shapes.is_in_any_project(e.absent_part))
    return _either(
        strong=is_clear and (is_ours or is_own),
        weak=(is_clear and (e.depth or is_a_files_name)) or (is_ours and not e.tone),
    )


def _named_and_never_there(mention: Mention, e: Evidence) -> Weight:
    path, is_read = mention.path, mention.role is Role.INPUT
    is_shaped = is_read or re.search(r"/$|\.[a-z]{1,5}$", path)
    is_a_package = e.depth and e.is_for_maintainers and "_" in e.absent_part
    if not is_shaped and ("." in e.absent_part or not (e.depth >= 2 or is_a_package)):
        return Weight.NONE  # Such as a branch, a route or a Go symbol.
    if shapes.is_bare(path):
        is_listed = mention.group > 0 and e.is_among_real_ones
        is_hinted = is_listed or e.recased or (is_read and e.is_for_maintainers and "." in path)
        is_hinted = is_hinted or (e.is_for_maintainers and shapes.is_a_compound(path))
        is_particular = not shapes.is_in_any_project(e.absent_part)
        return _either(weak=is_hinted and is_particular and e.is_for_developers)
    is_an_import = re.match(r"\..*/.*\.js$", path)  # TypeScript imports `./a.ts` as `./a.js`.
    is_meant = is_shaped and e.depth and mention.role is not Role.ARGUMENT and not is_an_import
    is_a_tools = shapes.is_a_tools(path)
    is_retyped = e.has_another_extension and (not is_a_tools or path.startswith(".github/"))
    is_shortened = e.has_a_likely_folder and mention.role is Role.SPAN and not e.depth
    is_near = e.is_in_a_real_folder or (e.is_for_maintainers and bool(e.depth or is_shortened))
    is_near = is_near or (is_shortened and path.strip("/").count("/") >= 2)
    is_near = is_near and (not is_a_tools or e.depth >= 2 or bool(e.twins))
    return _either(
        strong=is_meant and e.is_for_developers and (e.recased or is_retyped),
        weak=is_near and (e.is_for_developers or e.is_among_real_ones),
    )


def _entry_of_a_tree(e: Evidence) -> Weight:
    if not e.has_parent:
        return Weight.NONE  # Its folder is told.
    there, others = e.siblings
    is_plain = not e.tone & (Tone.MADE | Tone.FOREIGN | Tone.OPTIONAL)
    if not there or there * 2 < others:  # The tree may well be of another project.
        is_stale = e.was_cited and is_plain and e.is_for_developers
        return _either(strong=is_stale and e.is_for_maintainers, weak=is_stale)
    if e.removed:
        return _either(
            strong=is_plain and (e.is_for_developers or e.was_cited),
            weak=is_plain or e.is_for_developers,
        )
    is_example = Tone.EXAMPLE in e.tone or shapes.is_a_placeholder(e.absent_part)
    is_ours = e.is_among_real_ones or (e.is_for_developers and there >= max(2, others * 2 / 3))
    return _either(weak=is_plain and is_ours and not is_example)


def _link(mention: Mention, e: Evidence) -> Weight:
    path, is_an_import = mention.path, mention.role is Role.IMPORT
    if shapes.is_a_placeholder(e.absent_part, in_a_link=True) and not e.removed:
        return Weight.NONE
    is_page = path.lower().endswith((".md", ".mdx", ".mdc", ".rst"))
    is_file = re.search(r"\.(?!html?$|com$|org$|io$)\w{1,5}$", path)
    is_example = shapes.could_be_a_placeholder(e.absent_part)
    is_example = is_example or (e.is_about_elsewhere and not e.is_for_maintainers)
    # npm shows a package's README with its links led from the repository's root.
    is_example = is_example or (e.is_in_a_readme and posixpath.normpath(path) in e.namesakes)
    is_absolute = path.startswith("/")
    if e.is_in_a_site or (is_absolute and not (is_file and e.depth and path[1:] == e.place)):
        is_broken = (is_file and e.was_cited) or (is_page and not is_example)
        return _either(  # Anything else may be a route.
            strong=is_broken and not is_absolute, weak=is_page or (e.removed and not e.namesakes)
        )
    if is_an_import and not (is_page or e.depth or path.startswith("./")):
        return _either(weak=e.was_cited)  # It may be a package, as in `@scope/name`.
    doubts = Tone.EXAMPLE | Tone.FOREIGN | (Tone.OPTIONAL if is_an_import else Tone.PLAIN)
    is_example = is_example or (e.is_for_an_agent and bool(e.tone & doubts))
    is_a_folder = path.endswith("/") and e.is_for_developers  # In a guide it is often a route.
    is_path = is_file or is_a_folder or (path.isupper() and e.namesakes)
    is_path = is_path or ("/" in path and e.is_for_developers and ".htm" not in path)
    return _either(
        strong=e.removed or (is_path and not is_example),
        weak=is_path or path.isupper() or path.endswith("/"),
    )
