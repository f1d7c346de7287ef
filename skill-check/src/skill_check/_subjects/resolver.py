"""Which task files a command could mean, and what they say together.

A document seldom says where its commands run. So its own folder and every one above are asked, and
a target is missing only if none has it, none is in doubt, and no other task file has it either.
"""

import functools
import re
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, ancestors, join, parent
from skill_check._repository.selection import is_agent_file, is_vendored
from skill_check._subjects.interface import (
    NOT_A_TARGET,
    Answer,
    Definition,
    Invocation,
    Place,
    Runner,
    Tasks,
)

_BEST_FIRST = (Verdict.EXISTS, Verdict.UNKNOWN, Verdict.EMPTY, Verdict.MISSING)
_FOR_DEVELOPERS = re.compile(
    r"(?i)(^|/)(agents|claude|gemini|contributing|development|hacking)\.\w+$"
)


class Site(NamedTuple):
    """A task file, and the folder in which it is run."""

    file: str
    folder: str


class Resolution(NamedTuple):
    answer: Answer
    sites: tuple[Site, ...] = ()

    @property
    def fails(self) -> bool:
        return self.answer.verdict in (Verdict.MISSING, Verdict.EMPTY)


class Resolver:
    def __init__(self, repository: Repository, runner: Runner) -> None:
        self._repository = repository
        self._runner = runner
        self._load = functools.cache(self._read)
        self._judge = functools.cache(self._answer)
        self.nearest = functools.cache(self._nearest)

    def resolve(self, document: str, place: Place, call: Invocation, target: str) -> Resolution:
        if self._runner.is_also_a_word and not self._is_in_use and not call.file:
            return Resolution(NOT_A_TARGET)
        found = self._resolve(document, place, call, target)
        if found.fails and not place.is_exact and self._shows_a_sample(document):
            return _unknown("the document sets up another project, and may mean that one")
        return found

    @functools.cached_property
    def _is_in_use(self) -> bool:
        return bool(self.all_sites(with_parts=True))

    def _shows_a_sample(self, document: str) -> bool:
        """A manual for the repository's own developers would be quoting the real file."""
        sample = self._runner.sample
        if sample is None or _FOR_DEVELOPERS.search(document):
            return False
        return bool(sample.search(self._repository.read(document)))

    def _resolve(self, document: str, place: Place, call: Invocation, target: str) -> Resolution:
        around = list(ancestors(parent(document)))
        moved = place.enter(call.folder) if call.folder else place
        if not moved.folders:
            return self._from_around(document, around, place, call, target)
        starts = ["."] if place.is_exact else around
        folders = self._folders(starts, moved)
        if not folders:
            return _unknown(f"it runs in {moved.folders[-1]}, which is not in the repository")
        found = self._ask(folders, place, call, target)
        if found is None:
            return self._no_task_file(f"{folders[0]} has", call, is_missing=False)
        if found.fails and not moved.is_certain:
            # The manual may have gone back without saying so.
            back = self._ask(around, Place(), call, target)
            if back and back.answer.verdict is Verdict.EXISTS:
                return _unknown(f"it is {back.answer.reason}, but comes after a cd to {folders[0]}")
        return found

    def _from_around(
        self, document: str, around: list[str], place: Place, call: Invocation, target: str
    ) -> Resolution:
        found = self._ask(around, place, call, target)
        if found is not None and not found.fails:
            return found
        if not (call.file or call.is_aimed) and (other := self._unrelated(document, target)):
            return _unknown(f"only an unrelated file has it, at {other.path}:{other.line}")
        # A guide may be about its reader's project. A repository's own agent file is not.
        is_own = is_agent_file(document) and parent(document) in (".", ".github", ".claude")
        return found or self._no_task_file("there is", call, is_missing=is_own and not call.file)

    def _no_task_file(self, subject: str, call: Invocation, *, is_missing: bool) -> Resolution:
        reason = f"{subject} no {call.file or self._runner.task_files[-1]}"
        return Resolution(Answer(Verdict.MISSING if is_missing else Verdict.UNKNOWN, reason))

    def _folders(self, starts: list[str], place: Place) -> list[str]:
        found = []
        for folder in place.folders:
            first, _, rest = folder.partition("/")
            if first in place.cloned:
                found += [join(rest or ".")] if self._is_called(first) else []
            else:
                found += (join(start, folder) for start in starts)
        return [folder for folder in dict.fromkeys(found) if self._repository.is_folder(folder)]

    def _is_called(self, name: str) -> bool:
        """A checkout's folder often has its owner in front, as in `owner__name`."""
        return any(re.search(rf"(?i)(^|__|\+){re.escape(name)}$", own) for own in self._own_names)

    @functools.cached_property
    def _own_names(self) -> set[str]:
        """What a clone of this repository would be called."""
        try:
            config = self._repository.read(".git/config")
        except UnreadableError:
            config = ""
        remotes = re.findall(r"(?m)^\s*url = .*/(.+?)(?:\.git)?/?$", config)
        return {name.lower() for name in (self._repository.root.name, *remotes)}

    def _ask(
        self, folders: list[str], place: Place, call: Invocation, target: str
    ) -> Resolution | None:
        answers, sites = [], []
        for folder in folders:
            site = self._site(folder, call.file)
            if site is not None and site not in sites:
                sites.append(site)
                answers.append(self._judge(site, target, call.detail))
            could_be_generated = (site is None or place.is_configured) and not call.file
            if could_be_generated and (source := self._runner.generator(self._repository, folder)):
                file = self._runner.task_files[-1]
                answers.append(Answer(Verdict.UNKNOWN, f"the {file} is generated, from {source}"))
        best = min(answers, key=lambda answer: _BEST_FIRST.index(answer.verdict), default=None)
        if best is not None and best.verdict is Verdict.MISSING and sites[1:]:
            others = ", ".join(site.file for site in sites[1:])
            best = best._replace(reason=f"{best.reason}, nor in {others}")
        return None if best is None else Resolution(best, tuple(sites))

    def _site(self, folder: str, file: str) -> Site | None:
        if file:
            site = Site(join(folder, file), folder)
            return site if self._repository.exists(site.file) and self._load(site) else None
        for place in ancestors(folder) if self._runner.searches_upwards else [folder]:
            names = self._repository.names_in(place)
            sites = (Site(join(place, n), place) for n in self._runner.task_files if n in names)
            if found := next(filter(self._load, sites), None):
                return found
        return None

    def _read(self, site: Site) -> Tasks | UnreadableError | None:
        try:
            return self._runner.load(self._repository, *site)
        except UnreadableError as error:
            return error

    def _answer(self, site: Site, target: str, detail: Hashable) -> Answer:
        try:
            tasks = self._load(site)
            if isinstance(tasks, UnreadableError):
                raise tasks
            assert tasks is not None
            return tasks.judge(target, detail)
        except UnreadableError as error:
            self._repository.problems.append(error.problem)
            return Answer(Verdict.UNKNOWN, str(error))

    def definitions(self, sites: Sequence[Site], *, quietly: bool = False) -> list[Definition]:
        found: list[Definition] = []
        for tasks in filter(None, map(self._load, sites)):
            if not isinstance(tasks, UnreadableError):
                found += tasks.definitions()
            elif not quietly:
                self._repository.problems.append(tasks.problem)
        return list(dict.fromkeys(found))

    def all_sites(self, *, with_parts: bool = False) -> list[Site]:
        names = re.compile("|".join(map(re.escape, self._runner.task_files)))
        files = self._repository.files((with_parts and self._runner.other_files) or names)
        return [Site(file, parent(file)) for file in files if with_parts or not is_vendored(file)]

    @functools.cached_property
    def _elsewhere(self) -> dict[str, list[Definition]]:
        found: dict[str, list[Definition]] = {}
        for definition in self.definitions(self.all_sites(with_parts=True), quietly=True):
            found.setdefault(definition.name, []).append(definition)
        return found

    def _unrelated(self, document: str, target: str) -> Definition | None:
        fixtures = self._runner.fixtures
        for other in self._elsewhere.get(target, ()):
            if not (fixtures and fixtures.search(other.path)) or fixtures.search(document):
                return other
            if "/".join(other.path.split("/")[-3:-1]) in self._repository.read(document):
                return other
        return None

    def _nearest(self, target: str, sites: tuple[Site, ...]) -> tuple[str, ...]:
        import difflib

        names = {definition.name for definition in self.definitions(sites)} - {target}
        close = difflib.get_close_matches(target, sorted(names))
        words = set(re.split(r"[-_:.]", target))
        sharing = sorted((n for n in names if words <= set(re.split(r"[-_:.]", n))), key=len)
        return tuple(dict.fromkeys([*close, *sharing]))[:3]


def _unknown(reason: str) -> Resolution:
    return Resolution(Answer(Verdict.UNKNOWN, reason))
