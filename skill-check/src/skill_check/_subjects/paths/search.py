"""Where a reader would look for a path that a document names.

A document seldom says which folder its paths start from. So its own folder and every one above are
tried, and then any file whose path ends in the same way. A link and a tree are more exact.
"""

import functools
import posixpath
import re
from collections.abc import Sequence
from typing import NamedTuple

from skill_check._repository import Repository, ancestors, join, parent
from skill_check._repository.audience import is_agent_file, is_in_a_site
from skill_check._subjects.mention import Mention, Role

_MODULE_ENDINGS = (".py", "", ".pyx", ".pyi")
_PAGE_ENDINGS = ("", ".md", ".mdx", ".rst", ".html")
_MOST_NAMESAKES = 50
_LEFTOVERS = {"__pycache__", "node_modules", ".DS_Store"}
_IN_AN_AGENTS_FOLDER = re.compile(r"\.(?!github/)\w")
_LANGUAGE = re.compile(r"/[a-z]{2}([-_][A-Za-z]{2,4})?(?=/|$)")
_CODE_ENDINGS = ("", ".ts", ".tsx", ".js", ".jsx", ".py", ".md", ".mdx", ".go", ".rs", ".rst")


class Found(NamedTuple):
    exists: bool
    places: Sequence[str]
    """Where it is, or else where it was looked for. Empty if that is outside the repository."""
    starts: Sequence[str] = ()
    """The folders that those places start from."""
    elsewhere: Sequence[str] = ()
    """The paths that end in the same way, if it is in none of those places."""


class Search:
    def __init__(
        self, repository: Repository, names: Sequence[str], mentions: Sequence[Mention]
    ) -> None:
        self._repository = repository
        self._document = names[0]
        self._homes = list(dict.fromkeys(map(parent, names)))
        self._around = list(dict.fromkeys(f for home in self._homes for f in ancestors(home)))
        trees: dict[int, list[Mention]] = {}
        for mention in mentions:
            if mention.role is Role.ENTRY:
                trees.setdefault(mention.group, []).append(mention)
        self._roots = {group: self._root_of(entries) for group, entries in trees.items()}

    def find(self, mention: Mention) -> Found:
        if mention.role is Role.LINK and not mention.path:
            return Found(True, [self._document])
        if mention.role is Role.INPUT and self._repository.is_called(mention.path.rstrip("/")):
            return Found(True, ["."])  # It is the `cd` into a new clone.
        starts = self._starts(mention)
        path = posixpath.normpath(mention.path.lstrip("/") or ".")
        is_a_web_page = mention.role is Role.LINK and path.endswith(".html")
        if is_a_web_page and is_in_a_site(self._repository, self._document):
            path = join(re.sub(r"(^|/)index$", "", path.removesuffix(".html")) or ".")
        pairs = [(start, join(start, path)) for start in starts]
        pairs = [pair for pair in pairs if not f"{pair[1]}/".startswith("../")]
        endings = self._endings(mention)
        there = [p + end for _, p in pairs for end in endings if self._has(p + end)]
        if there:
            return Found(True, there)
        if pairs and self._may_be_shortened(mention):
            inner = re.sub(r"^(\.\./)+", "", path)
            there = [p for end in endings for p in self._repository.ending_with(inner + end)]
            first, _, rest = path.partition("/")
            if self._repository.is_called(first):  # As seen from outside the checkout.
                there.append(rest or ".")
            there = list(filter(self._has, there[:_MOST_NAMESAKES]))
        return Found(False, [place for _, place in pairs], [start for start, _ in pairs], there)

    def _has(self, path: str) -> bool:
        history = self._repository.history
        if not self._repository.exists(path):
            return path in history.left_out
        return path in history.tracked or path not in history.removed or not self._is_a_husk(path)

    def _is_a_husk(self, path: str) -> bool:
        """git has emptied this folder, and what is left is on this machine alone."""
        names = self._repository.names_in(path) - _LEFTOVERS
        is_folder = self._repository.is_folder(path) and self._repository.real(path) == path
        return is_folder and all(self._is_a_husk(join(path, name)) for name in names)

    def _endings(self, mention: Mention) -> Sequence[str]:
        if mention.role is Role.MODULE:
            return _MODULE_ENDINGS
        if mention.role is Role.LINK:
            return _PAGE_ENDINGS
        return ("",) if mention.path.endswith("/") else _CODE_ENDINGS

    def _may_be_shortened(self, mention: Mention) -> bool:
        is_placed = mention.place.is_certain and mention.role is not Role.MODULE
        return not is_placed and mention.role not in (Role.LINK, Role.IMPORT, Role.ENTRY)

    def _starts(self, mention: Mention) -> list[str]:
        role, place = mention.role, mention.place
        if role is Role.ENTRY:
            return self._roots[mention.group]
        if role is Role.LINK and mention.path.startswith("/"):
            return self._around[::-1]
        if role is Role.LINK:  # An agent reads its manual from the root, and not as a web page.
            is_an_agents = is_agent_file(self._document) or _IN_AN_AGENTS_FOLDER.match(
                self._document
            )
            return self._around if is_an_agents else self._link_starts
        around = ["."] if place.is_exact else self._around
        moved = []
        for folder in place.folders:
            first, _, rest = folder.partition("/")
            if first not in place.cloned:
                moved += [join(start, folder) for start in around]
            if self._repository.is_called(first):
                moved.append(join(rest or "."))
        moved = [folder for folder in moved if self._repository.is_folder(folder)]
        if place.folders and not moved:
            return []
        starts = moved if moved and place.is_certain else [*moved, *around]
        if role is Role.MODULE:
            starts += [join(start, "src") for start in starts]
        return list(dict.fromkeys(starts))

    @functools.cached_property
    def _link_starts(self) -> list[str]:
        """A site shows the default language's page where a translation lacks one."""
        if not is_in_a_site(self._repository, self._document):
            return self._homes
        defaults = (_LANGUAGE.sub(name, home, 1) for home in self._homes for name in ("", "/en"))
        return list(dict.fromkeys([*self._homes, *defaults]))

    def _root_of(self, entries: list[Mention]) -> list[str]:
        """Take the folder under which the most entries of a tree exist, or once did."""
        name = posixpath.normpath(entries[0].place.folders[0])
        named = [
            *(join(start, name) for start in self._around),
            *self._repository.ending_with(name),
        ]
        named = [folder for folder in named if self._repository.is_folder(folder)]
        alike = self._repository.ending_with(posixpath.basename(name))
        beside = (
            found.removesuffix(entry.path.rstrip("/")).rstrip("/") or "."
            for entry in entries[:3]
            for found in self._repository.ending_with(entry.path.rstrip("/"))[:5]
        )
        roots = dict.fromkeys([*named, *self._around, *alike, *beside])
        removed = self._repository.history.removed

        def fit(root: str) -> int:
            places = (join(root, entry.path) for entry in entries)
            return sum(self._has(place) or (root in named and place in removed) for place in places)

        return [max(roots, key=fit)]
