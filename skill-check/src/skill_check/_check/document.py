"""The citations of one document."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from skill_check._check.commands import Commands
from skill_check._check.judged import Judged
from skill_check._documents import anchors, markdown, mentions
from skill_check._documents.commands import commands
from skill_check._documents.ignoring import IgnoreComments
from skill_check._documents.sentences import Sentences
from skill_check._documents.snippets import Page
from skill_check._findings import Citation, Edit, Kind, Verdict
from skill_check._repository import Repository, UnreadableError, selection
from skill_check._repository.audience import is_agent_file
from skill_check._subjects.mention import Mention, Role
from skill_check._subjects.paths import NO_EVIDENCE, Paths
from skill_check._subjects.paths.anchors import NO_SUCH_ANCHOR
from skill_check._subjects.runners import RUNNERS

_EVERY_RUNNER = {program for programs in RUNNERS.values() for program in programs}
_KINDS = {
    Role.SCRIPT: Kind.SCRIPT,
    Role.MODULE: Kind.SCRIPT,
    Role.TEST: Kind.TEST,
    Role.IMPORT: Kind.LINK,
    Role.LINK: Kind.LINK,
}


def read_page(path: str, text: str) -> Page:
    if selection.is_workflow(path):
        from skill_check._documents import workflows  # PyYAML is slow to import.

        return workflows.read(path, text)
    if path.lower().endswith(".rst"):
        from skill_check._documents import rest

        return rest.read(text)
    return markdown.read(text)


class Judge:
    def __init__(self, repository: Repository, runners: Sequence[str]) -> None:
        self._repository = repository
        self.commands = Commands(repository, runners)
        self._paths = Paths(repository, self._anchors_in)

    def citations(
        self, names: Sequence[str], text: str, page: Page, kinds: Sequence[str]
    ) -> list[Judged]:
        """`names` are the document's path, and those of the symbolic links to it."""
        document, lines = names[0], text.split("\n")
        sentences = Sentences(lines, page.snippets)
        found: list[Judged] = []
        named = list(mentions.in_prose(page, has_imports=is_agent_file(document)))
        for snippet in page.snippets:
            if snippet.is_one_word:
                named += mentions.in_span(snippet, lines)
                continue
            run = list(commands(snippet, _EVERY_RUNNER))
            named += mentions.in_code(snippet, run, _EVERY_RUNNER)
            for command in run if Kind.COMMAND in kinds else ():
                found += self.commands.judge(document, snippet, command, sentences)
        if set(kinds) - {Kind.COMMAND}:
            paths = self._judge_paths(
                names, list(mentions.in_context(named, lines)), lines, sentences
            )
            found += (judged for judged in paths if judged.citation.kind in kinds)
        comments = IgnoreComments(text, page.snippets)
        found = [
            judged for judged in dict.fromkeys(found) if not comments.cover(judged.citation.line)
        ]
        return sorted(found, key=lambda judged: (judged.citation.line, judged.citation.column))

    def _judge_paths(
        self, names: Sequence[str], named: list[Mention], lines: list[str], sentences: Sentences
    ) -> Iterator[Judged]:
        answers = self._paths.judge(names, named, lambda m: sentences.tone(m.line, m.column))
        for mention, answer in zip(named, answers, strict=True):
            is_test = mention.part.startswith("::")
            kind = Kind.TEST if is_test else _KINDS.get(mention.role, Kind.PATH)
            name = mention.written if mention.role is Role.MODULE else mention.path
            citation = Citation(
                *(names[0], mention.line, mention.column, kind.value, name + mention.part),
                *(answer.verdict, answer.reason, answer.suggestions),
                kind=kind,
                text=mention.command or (mention.written or mention.path) + mention.part,
            )
            is_heading = mention.role is not Role.LINK and sentences.is_heading(mention.line)
            line = lines[mention.line - 1]
            edits = _edits(mention, answer.replacement, line, is_heading=is_heading)
            is_there = answer.verdict is Verdict.EXISTS or answer.reason.endswith(NO_SUCH_ANCHOR)
            yield Judged(
                citation,
                answer.is_sure,
                tuple(edits),
                is_reported=answer is not NO_EVIDENCE,
                is_broken_link=mention.role is Role.LINK and not is_there,
            )

    def _anchors_in(self, file: str) -> list[str] | None:
        try:
            return anchors.anchors(self._repository.read(file))
        except UnreadableError:
            return None


def _edits(mention: Mention, new: str, line: str, *, is_heading: bool) -> Iterator[Edit]:
    # Links may lead to a heading's anchor, which is made of its words.
    if not new or is_heading or not line.startswith(mention.written, mention.column - 1):
        return
    yield Edit(mention.line, mention.column, mention.written, new)
    # The text of a link often repeats its path, or the end of it.
    label = re.search(
        r"\[`?([^`\[\]]+)`?\]\((mdc:)?$", line[max(mention.column - 400, 0) : mention.column - 1]
    )
    for shorten in (str, lambda path: re.sub(r"^(\.\.?/)+", "", path), posixpath.basename):
        if label and label[1] == shorten(mention.written) != shorten(new):
            column = mention.column - (len(label.string) - label.start(1))
            yield Edit(mention.line, column, label[1], shorten(new))
            break
