"""The tasks of mise, from its TOML files and from its folders of scripts.

mise joins the configuration of the current folder with that of every folder above it.
"""

import glob
import itertools
import posixpath
import re
from collections.abc import Hashable, Iterator
from typing import Any

from skill_check._findings import Verdict
from skill_check._repository import Repository, ancestors, join
from skill_check._subjects.interface import (
    Answer,
    Definition,
    Invocation,
    Runner,
    Word,
    split_options,
)
from skill_check._subjects.runners._tables import TomlFile, strings

_STEMS = (
    *("mise", ".mise", "mise/config", ".mise/config"),
    *(".config/mise", ".config/mise/config", ".config/mise/mise"),
)
_FRAGMENTS = (".config/mise/conf.d/*.toml", ".mise/conf.d/*.toml", "mise/conf.d/*.toml")
_TASK_FOLDERS = ("mise-tasks", ".mise-tasks", "mise/tasks", ".mise/tasks", ".config/mise/tasks")
_WITH_VALUE = {
    *("-C", "--cd", "-E", "--env", "-j", "--jobs", "-o", "--output", "-s", "--shell", "-t"),
    *("--tool", "--timeout", "--allow-env", "--allow-net", "--allow-read", "--allow-write"),
}
_RUN = (["run"], ["r"], *([tasks, run] for tasks in ("tasks", "task", "t") for run in ("run", "r")))
_ALIASES = re.compile(r"(?m)^(?:#|//|::) ?(?:MISE|\[MISE\]|mise) +alias(?:es)? *=(.*)")


def _parse(_: str, arguments: list[Word]) -> list[Invocation]:
    command: list[str] = []
    folder = ""
    for option, word in split_options(arguments, _WITH_VALUE):
        if option in ("--", "-h", "--help"):
            break
        if word and option in ("-C", "--cd"):
            folder = word.text
        elif word and not option and command not in _RUN:
            command.append(word.text)
        elif word and not option:
            # The words after a task are its arguments, up to the next `:::`.
            rest = arguments[arguments.index(word) :]
            names = [word, *(b for a, b in itertools.pairwise(rest) if a.text == ":::")]
            # `//web:build` and `:build` are addresses in a monorepo, and `./x` is a script.
            return [Invocation([n for n in names if not n.text.startswith(tuple("/:."))], folder)]
    return []


class _Tasks:
    def __init__(self, repository: Repository, path: str, folder: str) -> None:
        self._repository = repository
        self._path = path
        self._tasks: dict[str, Definition] = {}
        self._entered: set[str | None] = set()
        """Folders of scripts, since a link may lead back into one."""
        self._doubt = ""
        for place in ancestors(folder):
            self._read_folder(place)

    def _read_folder(self, folder: str) -> None:
        """Read the files of every environment too, since a manual may mean any of them."""
        patterns = [*(f"{s}{env}.toml" for s in _STEMS for env in ("", ".*")), *_FRAGMENTS]
        includes: list[str] = []
        uses_defaults = True
        for path in (path for pattern in patterns for path in self._glob(folder, pattern)):
            file = TomlFile(self._repository, path)
            self._add(file, file.table("tasks"))
            if (listed := file.table("task_config").get("includes")) is not None:
                includes += strings(listed)
                uses_defaults = False
        for include in includes:
            found = self._glob(folder, re.sub(r"\{\{ *config_root *\}\}", ".", include))
            if not found and include not in _TASK_FOLDERS:
                self._doubt = f"{self._path} includes {include}, which is not in the repository"
            for path in found:
                self._read_tasks(path, ())
        for name in _TASK_FOLDERS if uses_defaults else ():
            if self._repository.is_folder(path := join(folder, name)):
                self._read_tasks(path, ())

    def _glob(self, folder: str, pattern: str) -> list[str]:
        found = self._repository.glob(join(glob.escape(folder), pattern))
        return [path for path in found if self._repository.real(path)]

    def _add(self, file: TomlFile, tasks: dict[str, Any]) -> None:
        for name, task in tasks.items():
            settings = task if isinstance(task, dict) else {}
            definition = file.definition(name, "tasks")
            for spelling in (name, *strings(settings.get("alias", settings.get("aliases")))):
                self._tasks.setdefault(spelling, definition._replace(name=spelling))

    def _read_tasks(self, path: str, parts: tuple[str, ...]) -> None:
        """Read a folder of scripts, one script, or a TOML file that holds only tasks."""
        if self._repository.is_folder(path):
            is_new = (real := self._repository.real(path)) not in self._entered
            self._entered.add(real)
            for inner in self._glob(path, "*") if is_new else ():
                self._read_tasks(inner, (*parts, posixpath.basename(inner)))
        elif path.endswith(".toml"):
            file = TomlFile(self._repository, path)
            self._add(file, file.table())
        else:
            for name in self._script_names(path, ":".join(parts) or posixpath.basename(path)):
                self._tasks.setdefault(name, Definition(name, path, 1))

    def _script_names(self, path: str, name: str) -> Iterator[str]:
        yield posixpath.splitext(name)[0].removesuffix(":_default")
        yield name.removesuffix(":_default")
        # A task may be a compiled program, which has no text.
        for listed in _ALIASES.findall(self._repository.read_if_there(path)):
            yield from re.findall(r"""["']([^"']+)["']""", listed)

    def definitions(self) -> list[Definition]:
        return list(self._tasks.values())

    def judge(self, target: str, detail: Hashable) -> Answer:
        if task := self._tasks.get(target):
            return Answer(Verdict.EXISTS, f"defined at {task.path}:{task.line}")
        if self._doubt:
            return Answer(Verdict.UNKNOWN, self._doubt)
        return Answer(Verdict.MISSING, f"no such task in {self._path}")


RUNNER = Runner(
    task_files=(
        *(f"{stem}{kind}.toml" for kind in ("", ".local") for stem in _STEMS),
        *_TASK_FOLDERS,
        *map(posixpath.dirname, _FRAGMENTS),
    ),
    usual_file="mise.toml",
    parse=_parse,
    load=_Tasks,
    searches_upwards=True,
    sample=re.compile(
        r"(?m)^\s*(\[tasks[.\]]|# ?\[?MISE\]? )|\bmise tasks? add\b"
        r"|\b(?i:create|generate)s? an? (new )?`?\.?mise\.toml"
    ),
)
