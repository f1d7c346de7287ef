"""Task, whose file is a Taskfile. Its name is also an English word, and Taskwarrior's program."""

import posixpath
import re
from collections.abc import Hashable, Iterator
from fnmatch import fnmatchcase
from typing import TYPE_CHECKING, NamedTuple

from skill_check._findings import Verdict
from skill_check._repository import Repository, UnreadableError, join, parent
from skill_check._subjects.interface import (
    Answer,
    Definition,
    Invocation,
    Runner,
    Word,
    split_options,
)
from skill_check._subjects.runners._names import names

if TYPE_CHECKING:
    from yaml import Node

_FILES = tuple(
    f"{stem}{dist}.{suffix}"
    for dist in ("", ".dist")
    for suffix in ("yml", "yaml")
    for stem in ("Taskfile", "taskfile")
)
_WITH_VALUE = {
    *("-d", "--dir", "-t", "--taskfile", "-C", "--concurrency", "-I", "--interval", "--sort"),
    *("-o", "--output", "--output-group-begin", "--output-group-end", "--timeout", "--expiry"),
    *("--remote-cache-dir", "--trusted-hosts", "--cacert", "--cert", "--cert-key"),
}
_RUNS_NONE_OF_OURS = {
    *("-g", "--global", "-h", "--help", "-i", "--init", "-l", "--list", "-a", "--list-all"),
    *("--version", "--completion", "--experiments", "--clear-cache"),
}
_ABOUT_A_TASK = names(
    "add annotate complete completed create created delete done edit failed id list modify name"
    " next queue runner show started status undo view"
)
"""After "task", these are more often English, or a command of some to-do list's program."""
_OWN_FOLDER = re.compile(r"\{\{ *\.TASKFILE_DIR *\}\}")
_ROOT_FOLDER = re.compile(r"\{\{ *\.ROOT_DIR *\}\}")
_MOST_NAMES = 50_000
_DEEPEST = 20


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    words, folder, file = [], "", ""
    for option, word in split_options(arguments, _WITH_VALUE):
        if option == "--":
            break
        if option in _RUNS_NONE_OF_OURS:
            return []
        if word is None:
            pass
        elif option in ("-d", "--dir"):
            folder = word.text
        elif option in ("-t", "--taskfile"):
            file = word.text
        elif not option and not re.match(r"\w+=", word.text):
            words.append(word)
    # As in `task = start()` and "task 3". A file `-` is the standard input.
    if file == "-" or not words or not re.match(r"[^\W\d]|\d+[^\W\d]", words[0].text):
        return []
    return [Invocation(words, "" if file else folder, file, words[0].text in _ABOUT_A_TASK)]


class _Task(NamedTuple):
    name: str
    """In its own file. The names by which it is run may be aliases, or have namespaces."""
    path: str
    line: int
    is_internal: bool


class _Names(NamedTuple):
    """What one Taskfile offers, with all that it includes."""

    tasks: dict[str, _Task]
    doubts: dict[str, str]
    """The starts of names that an unread file may have, each with the reason."""


class _Taskfile:
    def __init__(self, repository: Repository, path: str) -> None:
        self._repository = repository
        self._path = path
        self._done: dict[str, _Names] = {}
        self._names = self._read(path, ())

    def _read(self, path: str, outer: tuple[str, ...]) -> _Names:
        if path in outer:
            raise UnreadableError(outer[-1], f"includes {path}, which makes a cycle")
        if len(outer) > _DEEPEST:
            raise UnreadableError(path, f"is included deeper than the limit of {_DEEPEST}")
        if path in self._done:
            return self._done[path]
        # Most documents that say "task" have no Taskfile, and need not wait for PyYAML.
        from skill_check._repository.yaml_nodes import compose

        root = _mapping(path, compose(path, self._repository.read(path)), "its top level")
        found = self._done[path] = _Names({}, {})
        for name, (line, node) in _mapping(path, _value(root, "tasks"), "tasks").items():
            settings = _mapping(path, node)
            task = _Task(name, path, line, _is_true(settings, "internal"))
            found.tasks.update(dict.fromkeys([name, *_texts(settings, "aliases")], task))
        for namespace, (_, node) in _mapping(path, _value(root, "includes"), "includes").items():
            self._include(found, namespace, node, (*outer, path))
            if len(found.tasks) + len(found.doubts) > _MOST_NAMES:
                raise UnreadableError(path, f"has more than the limit of {_MOST_NAMES:,} tasks")
        return found

    def _include(self, found: _Names, space: str, node: "Node", outer: tuple[str, ...]) -> None:
        path = outer[-1]
        settings = _mapping(path, node) or {"taskfile": (0, node)}
        spaces = [space, *_texts(settings, "aliases")]
        prefixes = [""] if _is_true(settings, "flatten") else [f"{name}:" for name in spaces]
        written = "".join(_texts(settings, "taskfile"))
        if (file := self._locate(written, path)) is None:
            doubt = f"{path} includes {written}, which is not in the repository"
            found.doubts.update(dict.fromkeys(prefixes, doubt))
            return
        inner = self._read(file, outer)
        excluded = [inner.tasks.get(name) for name in _texts(settings, "excludes")]
        is_internal = _is_true(settings, "internal")
        for name, task in inner.tasks.items():
            if task not in excluded:
                for spelling in _spellings(name, prefixes):
                    hidden = task._replace(is_internal=task.is_internal or is_internal)
                    found.tasks.setdefault(spelling, hidden)
        found.doubts.update(
            {p + start: why for p in prefixes for start, why in inner.doubts.items()}
        )

    def _locate(self, written: str, path: str) -> str | None:
        here = parent(path)
        top = posixpath.relpath(f"/{parent(self._path)}", f"/{here}")
        written = _ROOT_FOLDER.sub(lambda _: top, _OWN_FOLDER.sub(".", written))
        return _file_at(self._repository, join(here, written)) if written else None

    def definitions(self) -> list[Definition]:
        tasks = self._names.tasks.items()
        return [Definition(name, t.path, t.line) for name, t in tasks if not t.is_internal]

    def judge(self, target: str, detail: Hashable) -> Answer:
        tasks = self._names.tasks
        matching = (n for n in tasks if "*" in n and fnmatchcase(target, n.replace("[", "[[]")))
        if task := tasks.get(target) or tasks.get(next(matching, "")):
            where = f"{task.path}:{task.line}"
            if task.is_internal:
                reason = f"it is internal, at {where}, so Task refuses to run it"
                return Answer(Verdict.MISSING, reason, is_final=True)
            return Answer(Verdict.EXISTS, f"defined at {where}")
        for start, doubt in self._names.doubts.items():
            if f"{target}:".startswith(start):
                return Answer(Verdict.UNKNOWN, doubt)
        if detail:
            return Answer(
                Verdict.UNKNOWN, "it is no task, but may be English or a command of Taskwarrior"
            )
        return Answer(Verdict.MISSING, f"no such task in {self._path}")


def _spellings(name: str, prefixes: list[str]) -> Iterator[str]:
    """A leading colon leaves the namespace, and a namespace alone runs its `default`."""
    for prefix in prefixes:
        yield name[1:] if prefix and name.startswith(":") else prefix + name
        if prefix and name == "default":
            yield prefix[:-1]


_Mapping = dict[str, tuple[int, "Node"]]
"""The line and the value of each key."""


def _mapping(path: str, node: "Node | None", required: str = "") -> _Mapping:
    """Read a mapping, with those that `<<` merges into it. Anything else counts as empty."""
    if required and node and node.value not in ("", "~", "null") and not _is(node, "mapping"):
        raise UnreadableError(path, f"must have a mapping at {required}", node.start_mark.line + 1)
    found: _Mapping = {}
    nodes = [node] if node else []
    for current in nodes:
        for key, value in current.value if _is(current, "mapping") else ():
            if key.value == "<<":
                merged = value.value if _is(value, "sequence") else [value]
                nodes += [other for other in merged if other not in nodes]
            elif _is(key, "scalar"):
                found.setdefault(key.value, (key.start_mark.line + 1, value))
    return found


def _is(node: "Node", kind: str) -> bool:
    return getattr(node, "id", None) == kind


def _value(mapping: _Mapping, key: str) -> "Node | None":
    return mapping[key][1] if key in mapping else None


def _texts(mapping: _Mapping, key: str) -> list[str]:
    node = _value(mapping, key)
    items = [] if node is None else node.value if _is(node, "sequence") else [node]
    return [item.value for item in items if _is(item, "scalar")]


def _is_true(mapping: _Mapping, key: str) -> bool:
    return "".join(_texts(mapping, key)).lower() in ("true", "yes", "on")


def _file_at(repository: Repository, path: str) -> str | None:
    """A folder stands for the Taskfile in it."""
    files = [join(path, name) for name in _FILES] if repository.is_folder(path) else [path]
    return next((file for file in files if repository.exists(file) and repository.real(file)), None)


def _load(repository: Repository, path: str, folder: str) -> _Taskfile | None:
    file = _file_at(repository, path)
    return _Taskfile(repository, file) if file else None


RUNNER = Runner(
    task_files=_FILES,
    usual_file="Taskfile.yml",
    parse=_parse,
    load=_load,
    searches_upwards=True,
    sample=re.compile(r"(?m)^\s*version: *['\"]?3['\"]?\n(.*\n){0,30}?\s*(tasks|includes):"),
    is_also_a_word=True,
)
