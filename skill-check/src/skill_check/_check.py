"""One check of one repository."""

import functools
import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from skill_check import _baseline
from skill_check._documents import markdown, wording
from skill_check._documents.commands import Command, commands
from skill_check._documents.context import COMMENT_MARK, Context
from skill_check._documents.snippets import Snippet
from skill_check._findings import CheckError, Citation, Problem, Report, Verdict
from skill_check._repository import Repository, UnreadableError, find_root, selection
from skill_check._settings import load_settings
from skill_check._subjects import skills
from skill_check._subjects.interface import NOT_A_TARGET, Definition
from skill_check._subjects.resolver import Resolver
from skill_check._subjects.runners import RUNNERS, load_runner


def check(
    *paths: str | os.PathLike[str], strict: bool = False, undocumented: bool = False
) -> Report:
    """Check the repository that holds ``paths``, or the working directory.

    If the paths are all files, only those documents are read. ``strict`` makes an unknown verdict a
    finding, and ``undocumented`` a make target that no manual mentions.
    """
    return Check(paths, strict=strict, undocumented=undocumented).run()


class Check:
    def __init__(
        self, paths: Sequence[str | os.PathLike[str]], *, strict: bool, undocumented: bool
    ) -> None:
        given = [Path(path) for path in paths] or [Path()]
        root, *others = dict.fromkeys(map(find_root, given))
        if others:
            raise CheckError(f"{root} and {others[0]} are two repositories; check one at a time")
        self.repository = Repository(root)
        self.settings = load_settings(self.repository)
        self.is_narrowed = not any(path.is_dir() for path in given)
        self._named = [os.path.relpath(p.absolute().parent.resolve() / p.name, root) for p in given]
        self._strict = strict or self.settings.strict
        self._undocumented = (undocumented or self.settings.undocumented) and not self.is_narrowed
        self._programs = {p: name for name in self.settings.runners for p in RUNNERS[name]}
        self._resolver = functools.cache(lambda name: Resolver(self.repository, load_runner(name)))
        self._cited: set[str] = set()
        """Every span, and every make target, in a manual."""

    def run(self, *, with_baseline: bool = True) -> Report:
        citations: list[Citation] = []
        problems: list[Problem] = []
        documents = self._documents()
        for path in documents:
            try:
                text = self.repository.read(path)
                citations += self._citations(path, text)
                if posixpath.basename(path) == "SKILL.md":
                    problems += skills.problems(self.repository, path, text, markdown.links(text))
            except UnreadableError as error:
                problems.append(error.problem)
        if self._undocumented:
            problems += self._never_mentioned()
        problems = sorted({*problems, *self.repository.problems})
        passing = {Verdict.EXISTS} if self._strict else {Verdict.EXISTS, Verdict.UNKNOWN}
        failing: list[Citation | Problem] = [c for c in citations if c.verdict not in passing]
        findings = failing = sorted([*failing, *problems], key=lambda f: (f.path, f.line))
        if with_baseline:
            findings = _baseline.subtract(self.repository, self.settings.baseline, failing)
        accepted = len(failing) - len(findings)
        return Report(len(documents), tuple(citations), tuple(problems), tuple(findings), accepted)

    def _documents(self) -> list[str]:
        """A link gives way to what it leads to, so that each document is read once."""
        include = [*self.settings.include, *(["*"] if self.is_narrowed else [])]
        found = selection.documents(self.repository, include, self.settings.exclude)
        if self.is_narrowed and not (found := [path for path in found if path in self._named]):
            raise CheckError("none of those files is a document that the settings let through")
        by_content: dict[str, str] = {}
        for path in found:
            is_link = (self.repository.root / path).is_symlink()
            real = self.repository.real(path) if is_link else path
            if real is not None and (real == path or real not in by_content):
                by_content[real] = path
        return sorted(by_content.values())

    def _citations(self, path: str, text: str) -> list[Citation]:
        is_workflow = selection.is_workflow(path)
        programs = _mentioned(self._programs, text)
        if not programs and not self._undocumented:
            return []
        snippets = _snippets(path, text, [""] if self._undocumented else [*programs, COMMENT_MARK])
        context = Context(text, snippets)
        found: list[Citation] = []
        for snippet in snippets:
            code = "\n".join(line.text for line in snippet.lines)
            for command in commands(snippet, programs) if _mentioned(programs, code) else ():
                found += (
                    citation
                    for citation in self._judge(path, command)
                    if not context.ignores(snippet, citation.line)
                    and (citation.verdict is Verdict.EXISTS or not context.denies(snippet))
                )
            if self._undocumented and not is_workflow:
                self._cited.update(re.findall(r"[\w./-]+", code))
        return found

    def _judge(self, path: str, command: Command) -> Iterator[Citation]:
        name = self._programs[command.program]
        resolver = self._resolver(name)
        shown = "make" if name == "make" else command.program
        for call in load_runner(name).parse(command.program, command.arguments):
            words = [word for word in call.targets if not wording.is_pattern(word.text)]
            found = [resolver.resolve(path, command.place, call, word.text) for word in words]
            exist = [resolution.answer.verdict is Verdict.EXISTS for resolution in found]
            texts = [word.text for word in words]
            is_prose = (wording.is_sentence(texts) and not all(exist)) or (
                wording.could_be_sentence(texts) and not any(exist)
            )
            for word, resolution, exists in zip(words, found, exist, strict=True):
                answer, sites = resolution
                if answer is NOT_A_TARGET:
                    continue
                is_example = is_prose or (not exists and wording.is_stand_in(word.text))
                if not is_example and not self._is_ignored(shown, word.text):
                    near = resolver.nearest(word.text, sites) if resolution.fails else ()
                    place = (path, word.line, word.column)
                    yield Citation(*place, shown, word.text, answer.verdict, answer.reason, near)

    def _is_ignored(self, runner: str, target: str) -> bool:
        spellings = (target, f"{runner} {target}")
        return any(fnmatchcase(s, glob) for glob in self.settings.ignore for s in spellings)

    def definitions(self) -> Iterator[tuple[str, Definition]]:
        for name in self.settings.runners:
            resolver = self._resolver(name)
            yield from ((name, found) for found in resolver.definitions(resolver.all_sites()))

    def _never_mentioned(self) -> Iterator[Problem]:
        """Only the root's, and only names that look like commands rather than files."""
        resolver = self._resolver("make")
        sites = [site for site in resolver.all_sites() if site.folder == "."]
        for name, path, line in resolver.definitions(sites):
            is_command = re.fullmatch(r"[a-zA-Z][\w-]*", name) and name != "FORCE"
            if is_command and name not in self._cited and not self._is_ignored("make", name):
                yield Problem(path, line, "undocumented", f"no manual mentions make {name}")


def _mentioned(programs: Iterable[str], text: str) -> list[str]:
    return [p for p in programs if p in text and re.search(rf"{p}(?:@\S+)?\s", text)]


def _snippets(path: str, text: str, needles: Sequence[str]) -> list[Snippet]:
    """Snippets that hold none of the needles may be left out."""
    if selection.is_workflow(path):
        from skill_check._documents import workflows  # PyYAML is slow to import.

        return workflows.snippets(path, text)
    if path.lower().endswith(".rst"):
        from skill_check._documents import rest

        return rest.snippets(text)
    return markdown.snippets(text, needles)
