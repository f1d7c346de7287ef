"""Writing a new path in the way that a document wrote the old one."""

import posixpath
import re
from urllib.parse import quote

from skill_check._subjects.mention import Mention, Role
from skill_check._subjects.paths.search import Found

_NEEDS_NO_QUOTES = re.compile(r"[\w.+][\w./@+-]*")


def respelled(mention: Mention, found: Found, old: str, new: str) -> str:
    """Give what should stand in place of `mention.written`, or nothing if that is not certain."""
    if mention.role is Role.MODULE:
        if new.endswith(".py") != old.endswith(".py"):
            return ""
        old, new = (re.sub(r"(/__(init|main)__)?\.py$", "", path) for path in (old, new))
    if not (new and mention.written and old in found.places):
        return ""
    written, start = mention.written, found.starts[found.places.index(old)]
    if mention.role is Role.ENTRY:  # Only the last names are on its line.
        start = old.removesuffix(written.strip("/"))
    path = posixpath.relpath(f"/{new}", f"/{start}")
    if mention.role is Role.MODULE:
        path = path if written.startswith("src.") else path.removeprefix("src/")
        return path.replace("/", ".") if all(map(str.isidentifier, path.split("/"))) else ""
    if mention.role is Role.ENTRY and path.count("/") != written.strip("/").count("/"):
        return ""
    if path.startswith("../") and mention.role in (Role.SPAN, Role.PROSE) and ".." not in written:
        path = new  # A reader tries the root too.
    is_run = mention.role in (Role.SCRIPT, Role.ARGUMENT) and "/" in written and "/" not in path
    if (written.startswith("./") or is_run) and not path.startswith("../"):
        path = f"./{path}"
    if mention.role is Role.LINK:
        path = quote(path, errors="surrogateescape")
    elif not _NEEDS_NO_QUOTES.fullmatch(path):
        return ""
    return "/" * written.startswith("/") + path + "/" * written.endswith("/")
