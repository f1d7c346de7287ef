"""Every path that a page names."""

import re
from collections.abc import Container, Iterable, Iterator, Sequence
from urllib.parse import unquote

from skill_check._documents import trees
from skill_check._documents.commands import Command
from skill_check._documents.names import has_extension, is_a_script, path_in
from skill_check._documents.operands import operands
from skill_check._documents.snippets import Line, Link, Page, Snippet
from skill_check._subjects.mention import Mention, Role

_TREE_LANGUAGES = {"", "text", "txt", "plain", "plaintext", "tree", "none", "sh", "bash", "shell"}
_WORD = re.compile(r"""(?<![^\s("'])(@?)([^\s()"',;]*[^\s()"',;.:!?])""")
_NOT_A_FILE = re.compile(r"^([a-zA-Z][\w+.-]*:|//|~|www\.)|[<>{}$*\\`]|\.\.\.")
_COMMENT = re.compile(r"(^|\s)(#|//) ")
_SAYS_TO_RUN = re.compile(r"(?i)\b(run|execute|invoke):? [`*]*$")
_NAME = re.compile(r"\w[\w-]*")
_FOLDER = re.compile(r"`+ (sub-?)?(folder|directory)\b")
_ITEM = re.compile(r"\s*([-*+|]|\d+[.)])\s")


def in_span(snippet: Snippet, lines: Sequence[str]) -> Iterator[Mention]:
    """Read a span of one word. The text of a link is left to the link."""
    whole = snippet.lines[0]
    line = whole.from_(len(whole.text) - len(whole.text.lstrip()))
    is_absolute = line.text.startswith("/")
    text, number, column = line.from_(is_absolute or line.text.startswith("@./"))
    text, end = text.rstrip(), line.column + len(line.text)
    is_a_folder = _NAME.fullmatch(text) and _FOLDER.match(lines[number - 1], end - 1)
    path = text if is_a_folder else path_in(text)
    is_a_route = is_absolute and "/" not in path.rstrip("/") and not has_extension(path)
    if path and not (is_a_route or snippet.is_label):
        part = text[len(path) :]
        is_test = path.endswith(".py") and part.lower().startswith("::test")
        yield Mention(Role.SPAN, path, path, number, column, part=part if is_test else "")


def in_code(
    snippet: Snippet, commands: Iterable[Command], runners: Container[str]
) -> Iterator[Mention]:
    """Read the comments of a block, and its tree or else its commands."""
    is_a_block = not (snippet.is_span or snippet.folder)
    for line in snippet.lines if is_a_block else ():
        if "/" in line.text and (comment := _COMMENT.search(line.text)):
            yield from _in_text(line.from_(comment.end()), has_imports=False)
    could_be_a_tree = is_a_block and snippet.language in _TREE_LANGUAGES
    if could_be_a_tree and (drawn := list(trees.entries(snippet))):
        yield from drawn
    else:
        for command in commands:
            yield from operands(command, is_a_runner=command.program in runners)


def in_prose(page: Page, *, has_imports: bool) -> Iterator[Mention]:
    for line in page.prose:
        yield from _in_text(line, has_imports=has_imports)
    yield from filter(None, map(_link, page.links))


def _in_text(line: Line, *, has_imports: bool) -> Iterator[Mention]:
    for word in _WORD.finditer(line.text):
        path, column = path_in(word[2]), line.column + word.start(2)
        if word[1] and has_imports and path:
            yield Mention(Role.IMPORT, path, path, line.number, column)
        elif not word[1] and "/" in path and (has_extension(path) or word[2][-1] == "/"):
            yield Mention(Role.PROSE, path, path, line.number, column)


def _link(link: Link) -> Mention | None:
    destination, (written, number, column) = link
    # Cursor's rules put `mdc:` before a path from the root.
    skipped = len("mdc:") if destination.startswith("mdc:") else 0
    spelled = re.split(r"[#?]|(?<=\w):\d[\d:+-]*$", destination[skipped:])[0]
    if not destination or _NOT_A_FILE.search(spelled):
        return None
    anchor = "".join(unquote(destination).partition("#")[1:])
    if written != destination:
        return Mention(Role.LINK, unquote(spelled), "", number, column, part=anchor)
    return Mention(Role.LINK, unquote(spelled), spelled, number, column + skipped, part=anchor)


def in_context(mentions: Iterable[Mention], lines: Sequence[str]) -> Iterator[Mention]:
    """Group the paths that begin the items of one list or table, and the others by their line.

    A script that the sentence says to run becomes a command of one word.
    """
    lists: dict[int, int] = {}
    start = 0
    for number, line in enumerate(lines, 1):
        if _ITEM.match(line):
            start = start or number
            lists[number] = start
        elif not line.startswith((" ", "\t")):
            start = 0
    for mention in sorted(mentions, key=lambda mention: (mention.line, mention.column)):
        if mention.role not in (Role.SPAN, Role.PROSE):
            yield mention
            continue
        before = lines[mention.line - 1][max(mention.column - 20, 0) : mention.column - 1]
        is_run = is_a_script(mention.path) and _SAYS_TO_RUN.search(before)
        role = Role.SCRIPT if is_run else mention.role
        yield mention._replace(role=role, group=lists.pop(mention.line, -mention.line))
